package objects

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"

	"github.com/go-json-experiment/json"
)

const KindExternalRoute Kind = "AdminPolicyBasedExternalRoute"

var _ = define(Descriptor[*ExternalRoute]{
	Kind: KindExternalRoute, Group: OVNKubernetesGroup, Versions: v1, Plural: "adminpolicybasedexternalroutes",
	ShortNames: []string{"apbexternalroute"}, Declarable: true, IsReadByNodes: true, Concerns: AllHosts,
	New: func() *ExternalRoute { return new(ExternalRoute) },
	Columns: []Column[*ExternalRoute]{
		nameColumn[*ExternalRoute](),
		{"NEXT-HOPS", func(o *ExternalRoute) string {
			return joinBy(o.Status.Result.NextHops, func(hop NextHop) string { return hop.IP.String() })
		}},
		sourceColumn[*ExternalRoute](),
		statusColumn[*ExternalRoute](),
	},
})

// ExternalRoute is an AdminPolicyBasedExternalRoute: it sends what leaves some namespaces to routers on the hosts' networks.
type ExternalRoute = Custom[ExternalRouteSpec, ExternalRouteResult]

// ExternalRouteSpec is what the operator asks of an ExternalRoute.
type ExternalRouteSpec struct {
	From struct {
		NamespaceSelector *Selector `json:"namespaceSelector"`
	} `json:"from"`
	NextHops struct {
		Static []struct {
			IP  string `json:"ip"`
			BFD bool   `json:"bfdEnabled,omitzero"`
		} `json:"static,omitempty"`
		Dynamic []DynamicHop `json:"dynamic,omitempty"`
	} `json:"nextHops"`
}

// A DynamicHop is Pods that route.
type DynamicHop struct {
	PodSelector       *Selector `json:"podSelector"`
	NamespaceSelector *Selector `json:"namespaceSelector"`
	Attachment        string    `json:"networkAttachmentName,omitempty"`
	BFD               bool      `json:"bfdEnabled,omitzero"`
}

// Pods returns those that it selects.
func (d DynamicHop) Pods() PodSet { return PodSet{orAll(d.NamespaceSelector), orAll(d.PodSelector)} }

// ExternalRouteResult has the next hops as they are now.
type ExternalRouteResult struct {
	Outcome  `json:",embed"`
	NextHops []NextHop `json:"nextHops,omitempty"`
}

// NextHop is a router outside the cluster.
type NextHop struct {
	IP  netip.Addr `json:"ip"`
	BFD bool       `json:"bfdEnabled,omitzero"`
}

// StaticHops returns those that the spec names.
func (s ExternalRouteSpec) StaticHops() (hops []NextHop) {
	for _, hop := range s.NextHops.Static {
		ip, _ := parseAddr(hop.IP)
		hops = append(hops, NextHop{ip, hop.BFD})
	}
	return hops
}

// Pods returns those that it leads out.
func (s ExternalRouteSpec) Pods() PodSet { return PodSet{Namespaces: orAll(s.From.NamespaceSelector)} }

func (ExternalRouteSpec) kind() Kind { return KindExternalRoute }

func (s ExternalRouteSpec) check(_ *Meta, errs *fieldErrors) {
	errs.needSelector("spec.from.namespaceSelector", s.From.NamespaceSelector)
	if len(s.NextHops.Static)+len(s.NextHops.Dynamic) == 0 {
		errs.add("spec.nextHops", errors.New("needs a static or a dynamic one"))
	}
	for i, hop := range s.NextHops.Static {
		errs.add(fmt.Sprintf("spec.nextHops.static[%d].ip", i), checkUnicast(hop.IP))
	}
	for i, hop := range s.NextHops.Dynamic {
		errs.needSelector(fmt.Sprintf("spec.nextHops.dynamic[%d].podSelector", i), hop.PodSelector)
		errs.needSelector(fmt.Sprintf("spec.nextHops.dynamic[%d].namespaceSelector", i), hop.NamespaceSelector)
	}
}

// AddressesOn returns those that Multus reports for one of the Pod's attachments.
func (p *Pod) AddressesOn(attachment string) (ips []netip.Addr) {
	var list []struct {
		Name string   `json:"name"`
		IPs  []string `json:"ips"`
	}
	_ = json.Unmarshal([]byte(p.Annotations[AnnotationNetworkStatus]), &list)
	for _, entry := range list {
		if entry.Name == attachment || strings.TrimPrefix(entry.Name, p.Namespace+"/") == attachment {
			ips = append(ips, validAddrs(entry.IPs)...)
		}
	}
	return ips
}
