package objects

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
)

const KindNATGateway Kind = "VpcNatGateway"

var _ = define(Descriptor[*NATGateway]{
	Kind: KindNATGateway, Group: KubeOVNGroup, Versions: v1, Plural: "vpc-nat-gateways", ShortNames: []string{"vpc-nat-gw"},
	Declarable: true, IsReadByNodes: true, Concerns: AllHosts, Verbs: []string{"get", "patch"},
	Printed: []PrinterColumn{{"Vpc", "string", ".spec.vpc"}, {"Subnet", "string", ".spec.subnet"}, {"LanIP", "string", ".status.lanIp"}},
	New:     func() *NATGateway { return new(NATGateway) },
	Columns: []Column[*NATGateway]{
		nameColumn[*NATGateway](),
		{"VPC", func(o *NATGateway) string { return o.shownSpec().Vpc }},
		{"ADDRESS", func(o *NATGateway) string { return o.Status.Result.LanIP }},
		{"NODES", func(o *NATGateway) string { return strings.Join(o.Status.Result.Workload.Nodes, ",") }},
		sourceColumn[*NATGateway](),
		statusColumn[*NATGateway](),
	},
})

// NATGateway is a VpcNatGateway: a router between a Vpc and a physical network, which passes only what its rules translate.
type NATGateway = Custom[NATGatewaySpec, NATGatewayResult]

// NATGatewaySpec is what the operator asks.
type NATGatewaySpec struct {
	Vpc             string   `json:"vpc"`
	Subnet          string   `json:"subnet"`
	LanIP           string   `json:"lanIp,omitempty"`
	ExternalSubnets []string `json:"externalSubnets,omitempty"`
	Selector        []string `json:"selector,omitempty"`
	InternalSubnets []string `json:"internalSubnets,omitempty"`
	InternalCIDRs   []string `json:"internalCIDRs,omitempty"`
	Routes          []struct {
		To  string `json:"cidr"`
		Via string `json:"nextHopIP"`
	} `json:"routes,omitempty"`
	Policy  string     `json:"qosPolicy,omitempty"`
	Speaker BGPSpeaker `json:"bgpSpeaker,omitzero"`
	Other   Fields     `json:",embed"`
}

// NATGatewayResult is what it has been given.
type NATGatewayResult struct {
	Ready     bool        `json:"ready"`
	LanIP     string      `json:"lanIp,omitempty"`
	Policy    string      `json:"qosPolicy,omitempty"`
	Announced []Announced `json:"announced,omitempty"`
	// Workload has the Nodes that may hold it, the preferred one first.
	Workload struct {
		Nodes []string `json:"nodes,omitempty"`
	} `json:"workload,omitzero"`
}

const usualGatewaySubnet = "ovn-vpc-external-network"

func (NATGatewaySpec) kind() Kind { return KindNATGateway }

// Others implements Extensible. One router that fails over needs no Pods, replicas or BFD of its own.
func (s NATGatewaySpec) Others() (Fields, map[string]OtherField) {
	table := OtherField{Type: MapField, IsOthers: true}
	return s.Other, map[string]OtherField{
		"namespace": {IsOthers: true}, "tolerations": {Type: ListField, IsOthers: true}, "annotations": table, "bfd": table,
		"replicas": {Type: IntField, IsOthers: true}, "affinity": {Type: MapField}, "noDefaultEIP": {Type: BoolField},
	}
}

func (s NATGatewaySpec) check(_ *Meta, errs *fieldErrors) {
	const mostEntries = 1000
	errs.add("spec.vpc", checkDNSName(s.Vpc))
	errs.add("spec.subnet", checkDNSName(s.Subnet))
	_, err := parseAddrs(s.LanIP)
	errs.add("spec.lanIp", err)
	errs.addNames("spec.externalSubnets", s.ExternalSubnets)
	errs.addLimit("spec.externalSubnets", len(s.ExternalSubnets), 1)
	errs.addNames("spec.internalSubnets", s.InternalSubnets)
	errs.addLimit("spec.internalSubnets", len(s.InternalSubnets), mostEntries)
	errs.addNetworks("spec.internalCIDRs", s.InternalCIDRs)
	errs.addLimit("spec.internalCIDRs", len(s.InternalCIDRs), mostEntries)
	errs.addLimit("spec.routes", len(s.Routes), mostEntries)
	errs.addPairs("spec.selector", s.Selector)
	s.Speaker.parse(errs)
	if len(s.Speaker.ExtraArgs) > 0 {
		errs.add("spec.bgpSpeaker.extraArgs", errors.New("are for a program that kiln does not run"))
	}
	s.parseRoutes(errs)
}

// ExternalSubnet returns the one that it is on.
func (s NATGatewaySpec) ExternalSubnet() string {
	if len(s.ExternalSubnets) == 0 {
		return usualGatewaySubnet
	}
	return s.ExternalSubnets[0]
}

// Senders returns the networks of internalCIDRs.
func (s NATGatewaySpec) Senders() []netip.Prefix {
	return new(fieldErrors).addNetworks("", s.InternalCIDRs)
}

// Nodes selects those that may hold it.
func (s NATGatewaySpec) Nodes() Selector { return new(fieldErrors).addPairs("", s.Selector) }

// OwnRoutes returns its routes. One that leads to the gateway of its Subnet has no next hop.
func (s NATGatewaySpec) OwnRoutes() []Route { return s.parseRoutes(new(fieldErrors)) }

func (s NATGatewaySpec) parseRoutes(errs *fieldErrors) (routes []Route) {
	for i, own := range s.Routes {
		var route Route
		var err error
		route.To, err = parseDestination(own.To)
		errs.add(fmt.Sprintf("spec.routes[%d].cidr", i), err)
		if err == nil && own.Via != "gateway" {
			route.Via, err = parseAddr(own.Via)
			if err == nil && route.Via.Is4() != route.To.Addr().Is4() {
				err = fmt.Errorf("%v and %v are of different IP families", route.To, route.Via)
			}
			errs.add(fmt.Sprintf("spec.routes[%d].nextHopIP", i), err)
		}
		routes = append(routes, route)
	}
	return routes
}
