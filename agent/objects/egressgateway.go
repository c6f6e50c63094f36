package objects

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strings"
)

const KindEgressGateway Kind = "VpcEgressGateway"

var _ = define(Descriptor[*EgressGateway]{
	Kind: KindEgressGateway, Group: KubeOVNGroup, Versions: v1, Plural: "vpc-egress-gateways", ShortNames: []string{"veg"},
	Namespaced: true, Declarable: true, IsReadByNodes: true, Concerns: AllHosts, Verbs: []string{"get", "patch"},
	Printed: []PrinterColumn{
		{"Vpc", "string", ".spec.vpc"},
		{"Addresses", "string", ".status.externalIPs"},
		{"Nodes", "string", ".status.workload.nodes"},
	},
	New: func() *EgressGateway { return new(EgressGateway) },
	Columns: []Column[*EgressGateway]{
		nameColumn[*EgressGateway](),
		{"ADDRESSES", func(o *EgressGateway) string { return strings.Join(o.Status.Result.ExternalIPs, ";") }},
		{"NODES", func(o *EgressGateway) string { return strings.Join(o.Status.Result.Workload.Nodes, ",") }},
		sourceColumn[*EgressGateway](),
		statusColumn[*EgressGateway](),
	},
})

// EgressGateway is a VpcEgressGateway: routers between a Vpc and a physical network.
type EgressGateway = Custom[EgressGatewaySpec, EgressGatewayResult]

// EgressGatewaySpec is what the operator asks of an EgressGateway.
type EgressGatewaySpec struct {
	Vpc            string   `json:"vpc,omitempty"`
	Replicas       *int     `json:"replicas,omitzero" range:"0,10"`
	ExternalSubnet string   `json:"externalSubnet"`
	InternalSubnet string   `json:"internalSubnet,omitempty"`
	ExternalIPs    []string `json:"externalIPs,omitempty"`
	InternalIPs    []string `json:"internalIPs,omitempty"`
	ExternalIPPool string   `json:"externalIPPool,omitempty"`
	InternalIPPool string   `json:"internalIPPool,omitempty"`

	Policies  []EgressPolicy `json:"policies,omitempty"`
	Selectors []struct {
		Namespaces Selector `json:"namespaceSelector,omitzero"`
		Pods       Selector `json:"podSelector,omitzero"`
	} `json:"selectors,omitempty"`
	TrafficPolicy string `json:"trafficPolicy,omitempty" enum:"Cluster,Local,"`
	// NodeSelector has terms of which a Node must pass one.
	NodeSelector []NodeTerm `json:"nodeSelector,omitempty"`
	// Bandwidth is each replica's, in Mbit/s.
	Bandwidth struct {
		Ingress int64 `json:"ingress,omitzero" range:"0,4294967"`
		Egress  int64 `json:"egress,omitzero" range:"0,4294967"`
	} `json:"bandwidth,omitzero"`
	BgpConf string `json:"bgpConf,omitempty"`
	Other   Fields `json:",embed"`
}

// An EgressPolicy chooses senders by their addresses.
type EgressPolicy struct {
	SNAT     bool     `json:"snat,omitzero"`
	IPBlocks []string `json:"ipBlocks,omitempty"`
	Subnets  []string `json:"subnets,omitempty"`
}

// Blocks returns those that are valid.
func (p EgressPolicy) Blocks() []netip.Prefix { return new(fieldErrors).addNetworks("", p.IPBlocks) }

// A NodeTerm tests a Node's labels and its name.
type NodeTerm struct {
	Selector `json:",embed"`
	Fields   []Requirement `json:"matchFields,omitempty"`
}

// EgressGatewayResult has an entry in each list for each replica.
type EgressGatewayResult struct {
	Ready       bool        `json:"ready"`
	Phase       string      `json:"phase,omitempty"`
	Replicas    int         `json:"replicas"`
	InternalIPs []string    `json:"internalIPs,omitempty"`
	ExternalIPs []string    `json:"externalIPs,omitempty"`
	Announced   []Announced `json:"announced,omitempty"`
	Workload    struct {
		Nodes []string `json:"nodes,omitempty"`
	} `json:"workload,omitzero"`
}

// Count returns the number of replicas.
func (s EgressGatewaySpec) Count() int {
	if s.Replicas == nil {
		return 1
	}
	return *s.Replicas
}

// Suits reports whether a Node may have a replica.
func (s EgressGatewaySpec) Suits(node string, labels map[string]string) bool {
	return len(s.NodeSelector) == 0 || slices.ContainsFunc(s.NodeSelector, func(t NodeTerm) bool {
		return t.Matches(labels) && Selector{MatchExpressions: t.Fields}.Matches(map[string]string{"metadata.name": node})
	})
}

func (EgressGatewaySpec) kind() Kind { return KindEgressGateway }

// Others implements Extensible. What describes Pods, or their BFD, is not needed: there are none.
func (s EgressGatewaySpec) Others() (Fields, map[string]OtherField) {
	text := OtherField{IsOthers: true}
	table := OtherField{Type: MapField, IsOthers: true}
	return s.Other, map[string]OtherField{
		"prefix": text, "image": text, "podAntiAffinity": text, "tolerations": {Type: ListField, IsOthers: true}, "resources": table,
		"bfd":           table,
		"observability": {Type: MapField}, "evpnConf": {},
	}
}

func (s EgressGatewaySpec) check(_ *Meta, errs *fieldErrors) {
	errs.add("spec.externalSubnet", checkDNSName(s.ExternalSubnet))
	errs.addChoice("spec.trafficPolicy", s.TrafficPolicy, "", "Cluster", "Local")
	const mostMegabits = math.MaxUint32 / 1000
	errs.addRange("spec.bandwidth.ingress", int(s.Bandwidth.Ingress), 0, mostMegabits)
	errs.addRange("spec.bandwidth.egress", int(s.Bandwidth.Egress), 0, mostMegabits)
	if s.Count() < 0 || s.Count() > 10 {
		errs.add("spec.replicas", errors.New("is not from 0 to 10"))
	}
	for i, list := range [][]string{s.InternalIPs, s.ExternalIPs} {
		field := []string{"spec.internalIPs", "spec.externalIPs"}[i]
		if len(list) > 0 && len(list) < s.Count() {
			errs.add(field, errors.New("has fewer entries than there are replicas"))
		}
		for j, text := range list {
			_, err := parseAddrs(text)
			errs.add(fmt.Sprintf("%s[%d]", field, j), err)
		}
	}
	if len(s.Policies)+len(s.Selectors) == 0 {
		errs.add("spec.policies", errors.New("or selectors is required"))
	}
	for i, p := range s.Policies {
		errs.addNetworks(fmt.Sprintf("spec.policies[%d].ipBlocks", i), p.IPBlocks)
		errs.addNames(fmt.Sprintf("spec.policies[%d].subnets", i), p.Subnets)
	}
	for i, selector := range s.Selectors {
		errs.addSelector(fmt.Sprintf("spec.selectors[%d].namespaceSelector", i), &selector.Namespaces)
		errs.addSelector(fmt.Sprintf("spec.selectors[%d].podSelector", i), &selector.Pods)
	}
	for i, term := range s.NodeSelector {
		errs.addSelector(fmt.Sprintf("spec.nodeSelector[%d]", i),
			&Selector{MatchExpressions: slices.Concat(term.MatchExpressions, term.Fields)})
	}
}
