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
	Log     map[Verdict]string
	Options PolicyOptions
}

// A PolicyObject is a *NetworkPolicy or a *ClusterPolicy.
type PolicyObject interface {
	Revertible
	// Policy closes the subjects of one that is invalid.
	Policy() Policy
	Report() Report
	// Statuses returns the one that it has, and the one with the given conditions and trial that, if told to, records its spec.
	Statuses(conditions Conditions, trial *Trial, records bool) (now, next Status)
}

// PolicyStatus is what the controller reports about a policy.
type PolicyStatus[S any] struct {
	Report  `json:",embed"`
	InForce *S `json:"inForce,omitzero"`
	// EnforcedUID is a NetworkPolicy's own, once that has been in force.
	EnforcedUID UID    `json:"enforcedUID,omitempty"`
	Staged      *Trial `json:"staged,omitzero"`
}

func nextStatus[S any](conditions Conditions, trial *Trial, spec S, records bool) PolicyStatus[S] {
	status := PolicyStatus[S]{Report: Report{conditions}, Staged: trial}
	if records {
		status.InForce = &spec
	}
	return status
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
	// Excepted holds what has been cut out of some of the Networks.
	Excepted []netip.Prefix
	Domains  []Domain
	Ports    []PortRange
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
