package objects

import (
	"errors"
	"fmt"
	"net/netip"
)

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

const mostFirewallRules, mostQoSRules = 8000, 1000

func (FirewallSpec) kind() Kind { return KindEgressFirewall }

func (s FirewallSpec) check(m *Meta, errs *fieldErrors) {
	errs.addChoice("metadata.name", m.Name, "default")
	errs.addLimit("spec.egress", len(s.Egress), mostFirewallRules)
	s.parse(errs)
}

func (errs *fieldErrors) addLimit(field string, count, most int) {
	if count > most {
		errs.add(field, fmt.Errorf("has more than %d entries", most))
	}
}

// Rules returns those of a spec that is valid. One that allows has the verdict Pass, as policies may still refuse.
func (s FirewallSpec) Rules() []Rule { return s.parse(new(fieldErrors)) }

func (s FirewallSpec) parse(errs *fieldErrors) (rules []Rule) {
	for i, own := range s.Egress {
		place, rule := fmt.Sprintf("spec.egress[%d]", i), Rule{Verdict: map[string]Verdict{"Allow": Pass, "Deny": Deny}[own.Type], AnyPort: len(own.Ports) == 0}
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
		if errs.addSelector(place+".to.nodeSelector", own.To.Nodes); own.To.Nodes != nil {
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

// EgressQoS marks what leaves a namespace's Pods.
type EgressQoS = Custom[QoSSpec, Outcome]

// QoSSpec is the rules, of which the first that applies decides.
type QoSSpec struct {
	Egress []QoSRule `json:"egress,omitempty"`
}

// QoSRule gives some packets a DSCP.
type QoSRule struct {
	DSCP        int64    `json:"dscp" range:"0,63"`
	Destination string   `json:"dstCIDR,omitempty"`
	PodSelector Selector `json:"podSelector,omitzero"`
}

// To returns the destinations.
func (r QoSRule) To() []netip.Prefix {
	if network, err := parseDestination(r.Destination); err == nil {
		return []netip.Prefix{network}
	}
	return Everywhere
}

// Everywhere is all addresses of both IP families.
var Everywhere = []netip.Prefix{netip.PrefixFrom(netip.IPv4Unspecified(), 0), netip.PrefixFrom(netip.IPv6Unspecified(), 0)}

func (QoSSpec) kind() Kind { return KindEgressQoS }

func (s QoSSpec) check(m *Meta, errs *fieldErrors) {
	errs.addChoice("metadata.name", m.Name, "default")
	errs.addLimit("spec.egress", len(s.Egress), mostQoSRules)
	for i, rule := range s.Egress {
		place := fmt.Sprintf("spec.egress[%d]", i)
		if rule.DSCP < 0 || rule.DSCP > 63 {
			errs.add(place+".dscp", errors.New("is not from 0 to 63"))
		}
		if _, err := parseDestination(rule.Destination); rule.Destination != "" {
			errs.add(place+".dstCIDR", err)
		}
		errs.addSelector(place+".podSelector", &rule.PodSelector)
	}
}
