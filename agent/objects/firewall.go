package objects

import (
	"errors"
	"fmt"
	"net/netip"
)

const KindEgressFirewall Kind = "EgressFirewall"

var _ = define(Descriptor[*EgressFirewall]{
	Kind: KindEgressFirewall, Group: OVNKubernetesGroup, Versions: v1, Plural: "egressfirewalls", Namespaced: true,
	Declarable: true, Restricts: true, Concerns: HostsOfNamespace,
	New: func() *EgressFirewall { return new(EgressFirewall) },
	Columns: []Column[*EgressFirewall]{
		nameColumn[*EgressFirewall](),
		sourceColumn[*EgressFirewall](),
		statusColumn[*EgressFirewall](),
	},
})

// EgressFirewall decides what a namespace's Pods may reach outside their Vpc.
type EgressFirewall = Custom[FirewallSpec, Outcome]

// FirewallSpec is the rules, of which the first that applies decides.
type FirewallSpec struct {
	Egress []firewallRule `json:"egress,omitempty"`
}

type firewallRule struct {
	Type string `json:"type" enum:"Allow,Deny"`
	To   struct {
		CIDR  string    `json:"cidrSelector,omitempty"`
		Name  string    `json:"dnsName,omitempty"`
		Nodes *Selector `json:"nodeSelector,omitzero"`
	} `json:"to"`
	Ports []numbers `json:"ports,omitempty"`
}

const mostFirewallRules = 8000

func (FirewallSpec) kind() Kind { return KindEgressFirewall }

func (FirewallSpec) annotations() []string { return []string{AnnotationMode} }

func (s FirewallSpec) check(m *Meta, errs *fieldErrors) {
	errs.addChoice("metadata.name", m.Name, "default")
	errs.addLimit("spec.egress", len(s.Egress), mostFirewallRules)
	s.parse(errs)
}

// Rules returns those of a spec that is valid. One that allows has the verdict Pass, as policies may still refuse.
func (s FirewallSpec) Rules() []Rule { return s.parse(new(fieldErrors)) }

func (s FirewallSpec) parse(errs *fieldErrors) (rules []Rule) {
	for i, own := range s.Egress {
		place := fmt.Sprintf("spec.egress[%d]", i)
		rule := Rule{Verdict: map[string]Verdict{"Allow": Pass, "Deny": Deny}[own.Type], AnyPort: len(own.Ports) == 0}
		errs.addChoice(place+".type", own.Type, "Allow", "Deny")
		if own.To.CIDR != "" {
			network, err := parseDestination(own.To.CIDR)
			errs.add(place+".to.cidrSelector", err)
			rule.Networks = []netip.Prefix{network}
		}
		if own.To.Name != "" {
			domain, err := parseDomain(own.To.Name, oneLabel)
			if rule.Verdict == Deny {
				domain, err = parseDeniedDomain(own.To.Name)
			}
			errs.add(place+".to.dnsName", err)
			rule.Domains = []Domain{domain}
		}
		errs.addSelector(place+".to.nodeSelector", own.To.Nodes)
		if own.To.Nodes != nil {
			rule.Nodes = []Selector{*own.To.Nodes}
		}
		if len(rule.Networks)+len(rule.Domains)+len(rule.Nodes) != 1 {
			errs.add(place+".to", errors.New("needs exactly one of cidrSelector, dnsName and nodeSelector"))
		}
		for j, port := range own.Ports {
			if port.Port+port.Start+port.End == 0 {
				port.Start, port.End = 1, 1<<16-1
			}
			rule.Ports = append(rule.Ports, port.parse(errs, fmt.Sprintf("%s.ports[%d]", place, j)))
		}
		rules = append(rules, rule)
	}
	return rules
}
