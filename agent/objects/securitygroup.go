package objects

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"kiln/datapath/lflow"
)

const KindSecurityGroup Kind = "SecurityGroup"

// It does not restrict: the members of one that is absent are closed.
var _ = define(Descriptor[*SecurityGroup]{
	Kind: KindSecurityGroup, Group: KubeOVNGroup, Versions: v1, Plural: "security-groups", ShortNames: []string{"sg"},
	Declarable: true, Concerns: HostsOfPods, Verbs: []string{"get", "patch"},
	New: func() *SecurityGroup { return new(SecurityGroup) },
	Columns: []Column[*SecurityGroup]{
		nameColumn[*SecurityGroup](),
		{"TIER", func(o *SecurityGroup) string { return fmt.Sprint(o.shownSpec().Tier) }},
		{"INGRESS", func(o *SecurityGroup) string { return fmt.Sprint(len(o.shownSpec().Ingress)) }},
		{"EGRESS", func(o *SecurityGroup) string { return fmt.Sprint(len(o.shownSpec().Egress)) }},
		sourceColumn[*SecurityGroup](),
		statusColumn[*SecurityGroup](),
	},
})

// SecurityGroup opens the interfaces that name it, which are otherwise closed in both directions.
type SecurityGroup = Custom[SecurityGroupSpec, SecurityGroupResult]

// SecurityGroupSpec is a group's rules.
type SecurityGroupSpec struct {
	Ingress       []groupRule `json:"ingressRules,omitempty"`
	Egress        []groupRule `json:"egressRules,omitempty"`
	AllowsMembers bool        `json:"allowSameGroupTraffic,omitzero"`
	Tier          int         `json:"tier,omitzero" range:"0,1"`
	// Namespaces, unless it is empty, has the only ones whose Pods may join.
	Namespaces []string `json:"namespaces,omitempty"`
}

// SecurityGroupResult is in Kube-OVN's words.
type SecurityGroupResult struct {
	AllowsMembers    bool `json:"allowSameGroupTraffic,omitzero"`
	IsIngressInForce bool `json:"ingressLastSyncSuccess,omitzero"`
	IsEgressInForce  bool `json:"egressLastSyncSuccess,omitzero"`
}

type groupRule struct {
	IPVersion     string `json:"ipVersion" enum:"ipv4,ipv6"`
	Priority      int    `json:"priority" range:"1,16384"`
	Policy        string `json:"policy,omitempty"`
	Protocol      string `json:"protocol,omitempty"`
	FirstPort     int    `json:"portRangeMin,omitzero"`
	LastPort      int    `json:"portRangeMax,omitzero"`
	RemoteType    string `json:"remoteType" enum:"address,securityGroup"`
	RemoteAddress string `json:"remoteAddress,omitempty"`
	RemoteGroup   string `json:"remoteSecurityGroup,omitempty"`
	LocalAddress  string `json:"localAddress,omitempty"`
	FirstSource   int    `json:"sourcePortRangeMin,omitzero"`
	LastSource    int    `json:"sourcePortRangeMax,omitzero"`
}

// A GroupRule is one of a SecurityGroup that is valid.
type GroupRule struct {
	// Place is its path in the spec.
	Place     string
	Direction Direction
	Priority  int
	Verdict   Verdict
	Family    lflow.Family
	// The other end is in Remote, or else a member of RemoteGroup. Local is not valid if any address of the member will do.
	Remote, Local netip.Prefix
	RemoteGroup   string
	IsICMP        bool
	// From and To have no protocol if any port will do.
	From, To PortRange
	// Remarks name what it says to no effect, or perhaps by mistake.
	Remarks []string
}

// The limits of security groups.
const (
	LastGroupPriority = 16384
	mostGroupRules    = 1000
	MostGroupsOfAPort = 32
)

func (SecurityGroupSpec) kind() Kind { return KindSecurityGroup }

func (s SecurityGroupSpec) check(_ *Meta, errs *fieldErrors) {
	errs.addRange("spec.tier", s.Tier, 0, 1)
	errs.addNames("spec.namespaces", s.Namespaces)
	errs.addLimit("spec.ingressRules", len(s.Ingress), mostGroupRules)
	errs.addLimit("spec.egressRules", len(s.Egress), mostGroupRules)
	s.parse(errs)
}

// Rules returns those of a spec that is valid.
func (s SecurityGroupSpec) Rules() []GroupRule { return s.parse(new(fieldErrors)) }

// Admits reports whether a namespace's Pods may join.
func (s SecurityGroupSpec) Admits(namespace string) bool {
	return len(s.Namespaces) == 0 || slices.Contains(s.Namespaces, namespace)
}

func (s SecurityGroupSpec) parse(errs *fieldErrors) (rules []GroupRule) {
	for i, own := range s.Ingress {
		rules = append(rules, own.parse(errs, Ingress, fmt.Sprintf("spec.ingressRules[%d]", i)))
	}
	for i, own := range s.Egress {
		rules = append(rules, own.parse(errs, Egress, fmt.Sprintf("spec.egressRules[%d]", i)))
	}
	for _, rule := range rules {
		if rule.Verdict == Pass && s.Tier == 1 {
			errs.add(rule.Place+".policy", errors.New("cannot be pass in tier 1, which is the last"))
		}
	}
	return rules
}

func (g groupRule) parse(errs *fieldErrors, direction Direction, place string) GroupRule {
	rule := GroupRule{Place: place, Direction: direction, Priority: g.Priority, Verdict: Verdict(g.Policy), Family: lflow.IPv4}
	errs.addRange(place+".priority", g.Priority, 1, LastGroupPriority)
	errs.addChoice(place+".ipVersion", g.IPVersion, "ipv4", "ipv6")
	if g.IPVersion == "ipv6" {
		rule.Family = lflow.IPv6
	}
	if rule.Verdict != Allow && rule.Verdict != Pass {
		rule.Verdict = Deny
	}
	if rule.Verdict == Deny && g.Policy != "deny" && g.Policy != "drop" {
		rule.Remarks = append(rule.Remarks, fmt.Sprintf("it drops, as its policy %.40q is neither allow nor pass", g.Policy))
	}
	g.parseEnds(errs, &rule)
	g.parsePorts(errs, &rule)
	return rule
}

func (g groupRule) parseEnds(errs *fieldErrors, rule *GroupRule) {
	network := func(field, text string) netip.Prefix {
		network, err := parseDestination(text)
		if err == nil && lflow.FamilyOf(network.Addr()) != rule.Family {
			err = fmt.Errorf("%s is not of the rule's ipVersion", text)
		}
		errs.add(rule.Place+field, err)
		return network
	}
	errs.addChoice(rule.Place+".remoteType", g.RemoteType, "address", "securityGroup")
	switch g.RemoteType {
	case "address":
		rule.Remote = network(".remoteAddress", g.RemoteAddress)
	case "securityGroup":
		rule.RemoteGroup = g.RemoteGroup
		errs.add(rule.Place+".remoteSecurityGroup", checkDNSName(g.RemoteGroup))
	}
	if g.RemoteAddress != "" && g.RemoteGroup != "" {
		rule.Remarks = append(rule.Remarks, "of remoteAddress and remoteSecurityGroup, only the one that remoteType names counts")
	}
	if g.LocalAddress != "" {
		rule.Local = network(".localAddress", g.LocalAddress)
	}
}

func (g groupRule) parsePorts(errs *fieldErrors, rule *GroupRule) {
	const lastPort = 1<<16 - 1
	protocol := strings.ToLower(cmp.Or(g.Protocol, "all"))
	errs.addChoice(rule.Place+".protocol", protocol, "all", "icmp", "tcp", "udp")
	ports := func(field string, first, last int) PortRange {
		errs.addRange(rule.Place+field+"Min", first, 1, lastPort)
		errs.addRange(rule.Place+field+"Max", last, max(1, min(first, lastPort)), lastPort)
		return PortRange{Protocol: Protocol(strings.ToUpper(protocol)), First: uint16(first), Last: uint16(last)}
	}
	narrows := func(first, last int) bool { return first > 1 || last != 0 && last != lastPort }
	rule.IsICMP = protocol == "icmp"
	if protocol != "tcp" && protocol != "udp" {
		if narrows(g.FirstPort, g.LastPort) || narrows(g.FirstSource, g.LastSource) {
			rule.Remarks = append(rule.Remarks, "its ports are without effect, as its protocol is neither tcp nor udp")
		}
		return
	}
	rule.To = ports(".portRange", g.FirstPort, g.LastPort)
	switch {
	case g.LocalAddress != "":
		rule.From = ports(".sourcePortRange", g.FirstSource, g.LastSource)
	case narrows(g.FirstSource, g.LastSource):
		rule.Remarks = append(rule.Remarks, "its source ports are without effect, as it has no localAddress")
	}
}

// NamesSecurityGroups reports whether an annotation's key is that with the groups of some interface.
func NamesSecurityGroups(key string) bool {
	return strings.HasSuffix(key, providerSuffix+"security_groups")
}
