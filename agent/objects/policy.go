package objects

import (
	"net/netip"
	"strings"
)

// Policy is a policy of any kind, in one form.
type Policy struct {
	Tier Tier
	// Priority orders those of a cluster-wide tier, the lowest first.
	Priority int
	Subject  PodSet
	// Rules holds the rules by direction. A NetworkPolicy isolates its subject in each direction that has a key.
	Rules map[Direction][]Rule
	// Log holds a severity for each verdict that is logged.
	Log map[Verdict]string
}

// A PolicyObject is a *NetworkPolicy or a *ClusterPolicy.
type PolicyObject interface {
	Object
	// Policy fails closed on whatever is invalid or unknown.
	Policy() Policy
	Report() Report
}

// Tier orders policies. Its numbers are those of the Northbound's ACLs.
type Tier int64

// The tiers.
const (
	// GuardTier only refuses, or passes on.
	GuardTier Tier = iota
	AdminTier
	NamespaceTier
	BaselineTier
)

// Direction is as the subject sees it.
type Direction string

// The directions.
const (
	Ingress Direction = "Ingress"
	Egress  Direction = "Egress"
)

// Verdict is what a rule does.
type Verdict string

// The verdicts.
const (
	Allow Verdict = "allow"
	Deny  Verdict = "deny"
	Pass  Verdict = "pass"
)

// A Rule applies to what has any of its peers, and any of its ports.
type Rule struct {
	Name    string
	Verdict Verdict
	// AnyPeer and AnyPort make the lists needless.
	AnyPeer, AnyPort bool
	Pods             []PodSet
	Nodes            []Selector
	Networks         []netip.Prefix
	Domains          []Domain
	Ports            []PortRange
}

// failClosed is for a rule that is not understood whole: it may allow nothing, and must deny all.
func (r *Rule) failClosed() {
	if r.Verdict == Allow {
		*r = Rule{Name: r.Name, Verdict: Allow}
	} else {
		*r = Rule{Name: r.Name, Verdict: Deny, AnyPeer: true, AnyPort: true}
	}
}

// A PodSet is the Pods that pass one selector, in the namespaces that pass another.
type PodSet struct{ Namespaces, Pods Selector }

// InNamespace selects one namespace.
func InNamespace(name string) Selector {
	return Selector{MatchLabels: map[string]string{NameLabel: name}}
}

// A PortRange has a name, or else numbers. A named one may lack the protocol.
type PortRange struct {
	Protocol    Protocol
	Name        string
	First, Last uint16
}

// Lower returns the protocol as OVN and nftables spell it.
func (p Protocol) Lower() string { return strings.ToLower(string(p.OrTCP())) }
