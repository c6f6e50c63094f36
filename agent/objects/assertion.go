package objects

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/netip"
)

const KindAssertion Kind = "Assertion"

// It has no namespace, so that only an operator writes and reads one: its status names the Pods of any tenant.
var _ = define(Descriptor[*Assertion]{
	Kind: KindAssertion, Group: KilnGroup, Versions: v1, Plural: "assertions", Declarable: true,
	Printed: []PrinterColumn{
		{"Expect", "string", ".spec.expect"},
	},
	New: func() *Assertion { return new(Assertion) },
	Columns: []Column[*Assertion]{
		nameColumn[*Assertion](),
		{"EXPECT", func(o *Assertion) string { return o.shownSpec().Expect }},
		sourceColumn[*Assertion](),
		statusColumn[*Assertion](),
	},
})

// Assertion says that some connections are all allowed, or all blocked. It changes no verdict, and is Ready while it holds.
type Assertion = Custom[AssertionSpec, AssertionVerdict]

// What an Assertion can expect.
const (
	ExpectAllowed = "Allowed"
	ExpectBlocked = "Blocked"
)

// Why an Assertion is not Ready.
const (
	ReasonBroken         Reason = "Broken"
	ReasonSelectsNothing Reason = "SelectsNothing"
	ReasonNotChecked     Reason = "NotChecked"
	// ReasonPending is no fault. It lasts until the evaluator's next turn.
	ReasonPending Reason = "Pending"
)

// How the messages of two of those start. A role's problem has only its message to tell them by.
const (
	BrokenPrefix     = "it is broken by "
	NotCheckedPrefix = "it cannot be checked: "
)

// AssertionSpec selects connections. An empty From or To is everything, and no Ports are all ports of all protocols.
type AssertionSpec struct {
	Expect     string          `json:"expect" enum:"Allowed,Blocked"`
	From       []AssertionPeer `json:"from,omitempty"`
	ExceptFrom []AssertionPeer `json:"exceptFrom,omitempty"`
	To         []AssertionPeer `json:"to,omitempty"`
	ExceptTo   []AssertionPeer `json:"exceptTo,omitempty"`
	Ports      []AssertionPort `json:"ports,omitempty"`
}

// An AssertionPeer selects ends in one way. The first three fields go together, and select Pods and machines.
type AssertionPeer struct {
	Namespace         string    `json:"namespace,omitempty"`
	NamespaceSelector *Selector `json:"namespaceSelector,omitzero"`
	PodSelector       *Selector `json:"podSelector,omitzero"`
	NodeSelector      *Selector `json:"nodeSelector,omitzero"`
	// Networks selects the addresses outside that are in them, and the ends that have an address there.
	Networks []string `json:"networks,omitempty"`
	// Outside selects all addresses that are no port's.
	Outside bool `json:"outside,omitzero"`
	// These are names in the Northbound, for the rows of other programs.
	LogicalPort   string `json:"logicalPort,omitempty"`
	LogicalSwitch string `json:"logicalSwitch,omitempty"`
	PortGroup     string `json:"portGroup,omitempty"`
}

// An AssertionPort without a Port is all of its protocol. ICMP is echo requests, in both IP families.
type AssertionPort struct {
	Protocol Protocol `json:"protocol,omitempty" enum:"TCP,UDP,SCTP,ICMP"`
	Port     *uint16  `json:"port,omitzero"`
	EndPort  *uint16  `json:"endPort,omitzero"`
}

// Range returns the first and the last number, which are 0 and 65535 if it has no Port.
func (p AssertionPort) Range() (first, last uint16) {
	if p.Port == nil {
		return 0, math.MaxUint16
	}
	return *p.Port, *cmp.Or(p.EndPort, p.Port)
}

// ProtocolICMP is only for assertions.
const ProtocolICMP Protocol = "ICMP"

// An AssertionVerdict is the outcome of checking one spec.
type AssertionVerdict struct {
	Generation int64 `json:"observedGeneration,omitzero"`
	// Outcome is OutcomeHolds, or the reason why the assertion is not Ready. Message says more.
	Outcome Reason `json:"outcome,omitempty"`
	Message string `json:"message,omitempty"`
	// Example is a connection that breaks it.
	Example *Counterexample `json:"example,omitzero"`
}

// OutcomeHolds is that of an assertion which is true.
const OutcomeHolds Reason = "Holds"

// A Counterexample names its ends as `kiln trace` takes them.
type Counterexample struct {
	From     string `json:"from"`
	To       string `json:"to"`
	Source   string `json:"source"`
	Dialled  string `json:"dialled"`
	Protocol string `json:"protocol"`
	Port     uint16 `json:"port,omitzero"`
	Why      string `json:"why"`
}

const mostAssertionItems = 100

func (AssertionSpec) kind() Kind { return KindAssertion }

func (s AssertionSpec) check(_ *Meta, errs *fieldErrors) {
	errs.addChoice("spec.expect", s.Expect, ExpectAllowed, ExpectBlocked)
	if len(s.From)+len(s.To) == 0 {
		errs.add("spec", errors.New("needs from, to or both"))
	}
	errs.addAssertionPeers("spec.from", s.From)
	errs.addAssertionPeers("spec.exceptFrom", s.ExceptFrom)
	errs.addAssertionPeers("spec.to", s.To)
	errs.addAssertionPeers("spec.exceptTo", s.ExceptTo)
	errs.addLimit("spec.ports", len(s.Ports), mostAssertionItems)
	for i, port := range s.Ports {
		place := fmt.Sprintf("spec.ports[%d]", i)
		errs.addChoice(place+".protocol", string(port.Protocol.OrTCP()), "TCP", "UDP", "SCTP", string(ProtocolICMP))
		switch {
		case port.Port == nil:
		case port.Protocol == ProtocolICMP:
			errs.add(place+".port", errors.New("is not for ICMP"))
		case *port.Port == 0:
			errs.add(place+".port", errors.New("0 is no port: leave the field out to mean all ports"))
		}
		if port.EndPort != nil && (port.Port == nil || *port.EndPort < *port.Port) {
			errs.add(place+".endPort", errors.New("needs a port that is no greater"))
		}
	}
}

func (errs *fieldErrors) addAssertionPeers(field string, peers []AssertionPeer) {
	errs.addLimit(field, len(peers), mostAssertionItems)
	for i, p := range peers {
		place := fmt.Sprintf("%s[%d]", field, i)
		ways := 0
		for _, isSet := range []bool{
			p.SelectsPods(), p.NodeSelector != nil, len(p.Networks) > 0, p.Outside,
			p.LogicalPort != "", p.LogicalSwitch != "", p.PortGroup != "",
		} {
			if isSet {
				ways++
			}
		}
		if ways != 1 {
			errs.add(place, errors.New("needs exactly one of: namespace, namespaceSelector and podSelector, which go together; "+
				"nodeSelector; networks; outside; logicalPort; logicalSwitch; portGroup"))
		}
		if p.Namespace != "" {
			errs.add(place+".namespace", checkDNSName(p.Namespace))
		}
		errs.addSelector(place+".namespaceSelector", p.NamespaceSelector)
		errs.addSelector(place+".podSelector", p.PodSelector)
		errs.addSelector(place+".nodeSelector", p.NodeSelector)
		errs.addLimit(place+".networks", len(p.Networks), mostAssertionItems)
		errs.addNetworks(place+".networks", p.Networks)
	}
}

// SelectsPods reports whether it has any of the fields for Pods.
func (p AssertionPeer) SelectsPods() bool {
	return p.Namespace != "" || p.NamespaceSelector != nil || p.PodSelector != nil
}

// Prefixes returns those of the Networks that are valid.
func (p AssertionPeer) Prefixes() []netip.Prefix { return new(fieldErrors).addNetworks("", p.Networks) }
