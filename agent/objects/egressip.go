package objects

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
)

const KindEgressIP Kind = "EgressIP"

var _ = define(Descriptor[*EgressIP]{
	Kind: KindEgressIP, Group: OVNKubernetesGroup, Versions: v1, Plural: "egressips", ShortNames: []string{"eip"},
	Declarable: true, IsReadByNodes: true, Concerns: AllHosts,
	Printed: []PrinterColumn{
		{"Addresses", "string", ".spec.egressIPs"},
		{"Node", "string", ".status.items[*].node"},
	},
	New: func() *EgressIP { return new(EgressIP) },
	Columns: []Column[*EgressIP]{
		nameColumn[*EgressIP](),
		{"ADDRESSES", func(o *EgressIP) string {
			return joinBy(o.Status.Result.Items, func(t Tenure) string { return t.IP.String() })
		}},
		{"NODES", func(o *EgressIP) string {
			return joinBy(o.Status.Result.Items, func(t Tenure) string { return t.Node })
		}},
		sourceColumn[*EgressIP](),
		statusColumn[*EgressIP](),
	},
})

// EgressLabel, with any value, lets a Node hold the addresses of EgressIPs.
const EgressLabel = "k8s.ovn.org/egress-assignable"

// EgressIP gives some Pods fixed addresses toward the outside.
type EgressIP = Custom[EgressIPSpec, EgressIPResult]

// EgressIPSpec is what the operator asks of an EgressIP.
type EgressIPSpec struct {
	IPs               []string  `json:"egressIPs"`
	NamespaceSelector *Selector `json:"namespaceSelector"`
	PodSelector       Selector  `json:"podSelector,omitzero"`
}

// EgressIPResult lists the addresses that have a Node.
type EgressIPResult struct {
	Items []Tenure `json:"items,omitempty"`
}

// A Tenure is an address on a Node. Of two hosts that answer for it, the one with the lower Term gives way.
type Tenure struct {
	Node string     `json:"node"`
	IP   netip.Addr `json:"egressIP"`
	Term int64      `json:"term,omitzero"`
}

// Addresses returns each once.
func (s EgressIPSpec) Addresses() []netip.Addr {
	return slices.Compact(slices.SortedFunc(slices.Values(validAddrs(s.IPs)), netip.Addr.Compare))
}

// Pods returns those that it selects.
func (s EgressIPSpec) Pods() PodSet { return PodSet{orAll(s.NamespaceSelector), s.PodSelector} }

func orAll(s *Selector) Selector {
	if s == nil {
		return Selector{}
	}
	return *s
}

func (EgressIPSpec) kind() Kind { return KindEgressIP }

var errRequired = errors.New("is required")

func (s EgressIPSpec) check(_ *Meta, errs *fieldErrors) {
	if len(s.IPs) == 0 {
		errs.add("spec.egressIPs", errRequired)
	}
	for i, text := range s.IPs {
		errs.add(fmt.Sprintf("spec.egressIPs[%d]", i), checkUnicast(text))
	}
	errs.needSelector("spec.namespaceSelector", s.NamespaceSelector)
	errs.addSelector("spec.podSelector", &s.PodSelector)
}

func checkUnicast(text string) error {
	ip, err := parseAddr(text)
	if err == nil && !ip.IsGlobalUnicast() {
		return fmt.Errorf("%v is not the address of one host", ip)
	}
	return err
}

func (errs *fieldErrors) needSelector(field string, s *Selector) {
	errs.addSelector(field, s)
	if s == nil {
		errs.add(field, errRequired)
	}
}
