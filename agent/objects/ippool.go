package objects

import (
	"errors"
	"fmt"
	"math/big"
	"strings"

	"go4.org/netipx"
)

const KindIPPool Kind = "IPPool"

var _ = define(Descriptor[*IPPool]{
	Kind: KindIPPool, Group: KubeOVNGroup, Versions: v1, Plural: "ippools",
	Declarable: true, Restricts: true, IsRequired: true, Verbs: []string{"get", "patch"},
	Printed: []PrinterColumn{
		{"Subnet", "string", ".spec.subnet"},
		{"IPs", "string", ".spec.ips"},
		{"V4Used", "number", ".status.v4UsingIPs"},
		{"V4Available", "number", ".status.v4AvailableIPs"},
		{"V6Used", "number", ".status.v6UsingIPs"},
	},
	New: func() *IPPool { return new(IPPool) },
	Columns: []Column[*IPPool]{
		nameColumn[*IPPool](),
		{"SUBNET", func(o *IPPool) string { return o.Spec.Subnet }},
		{"USED", func(o *IPPool) string { return counts(o.Status.V4UsingIPs, o.Status.V6UsingIPs) }},
		{"AVAILABLE", func(o *IPPool) string { return counts(o.Status.V4AvailableIPs, o.Status.V6AvailableIPs) }},
		sourceColumn[*IPPool](),
		statusColumn[*IPPool](),
	},
})

// IPPool is addresses of a Subnet that are set aside for some Pods.
type IPPool struct {
	Meta   `json:"metadata"`
	Spec   IPPoolSpec   `json:"spec"`
	Status IPPoolStatus `json:"status,omitzero"`
}

// IPPoolSpec is what the operator asks of an IPPool.
type IPPoolSpec struct {
	Subnet string `json:"subnet"`
	// IPs holds addresses, ranges "a..b" and networks.
	IPs        []string `json:"ips"`
	Namespaces []string `json:"namespaces,omitempty"`
	// EnableAddressSet lets matches name the addresses.
	EnableAddressSet bool   `json:"enableAddressSet,omitzero"`
	Other            Fields `json:",embed"`
}

// PoolSetName returns Kube-OVN's name for an IPPool's address set. A match cannot name one with a dash.
func PoolSetName(pool string) string { return strings.ReplaceAll(pool, "-", ".") }

// IPPoolStatus is what the controller reports about an IPPool.
type IPPoolStatus struct {
	Conditions     Conditions  `json:"conditions,omitempty"`
	InForce        *IPPoolSpec `json:"inForce,omitzero"`
	V4AvailableIPs *Count      `json:"v4AvailableIPs,omitempty"`
	V4UsingIPs     *Count      `json:"v4UsingIPs,omitempty"`
	V6AvailableIPs *Count      `json:"v6AvailableIPs,omitempty"`
	V6UsingIPs     *Count      `json:"v6UsingIPs,omitempty"`
}

// Count is a number of addresses. It is a float, as Kubernetes stores a large number as one.
type Count float64

// CountOf returns the nearest Count.
func CountOf(n *big.Int) *Count {
	f, _ := n.Float64()
	return new(Count(f))
}

func (IPPoolStatus) isStatus() {}

// Key implements Object.
func (p *IPPool) Key() Key { return KindIPPool.Named(p.Name) }

// MarshalJSON implements Object.
func (p *IPPool) MarshalJSON() ([]byte, error) {
	type plain IPPool
	return marshalObject(KindIPPool, (*plain)(p))
}

// Ranges returns the addresses in order. They are of use only if there are no errors.
func (s IPPoolSpec) Ranges() ([]netipx.IPRange, []FieldError) {
	var errs fieldErrors
	var builder netipx.IPSetBuilder
	for i, text := range s.IPs {
		r, err := parseRange(text)
		if strings.Contains(text, "/") {
			network, prefixErr := parsePrefix(text)
			r = netipx.RangeOfPrefix(network)
			err = prefixErr
		}
		errs.add(fmt.Sprintf("spec.ips[%d]", i), err)
		builder.AddRange(r)
	}
	if len(s.IPs) == 0 {
		errs.add("spec.ips", errors.New("is required"))
	}
	set, _ := builder.IPSet()
	return set.Ranges(), errs
}

// Validate implements Object.
func (p *IPPool) Validate() []FieldError {
	var errs fieldErrors
	_, errs = p.Spec.Ranges()
	errs.add("metadata.name", checkDNSName(p.Name))
	errs.add("spec.subnet", checkDNSName(p.Spec.Subnet))
	errs.addNames("spec.namespaces", p.Spec.Namespaces)
	return errs
}

// Unsupported implements Object.
func (p *IPPool) Unsupported() []Unsupported {
	return p.Spec.Other.unsupported("spec", nil)
}

// EdgeLabel is on the IPs that have any of those last four fields, which are all that hosts and zones need to follow.
const EdgeLabel = "kiln/edge"

// plainObject is embedded by the kinds that no operator writes for kiln.
type plainObject struct{}

// Validate implements Object.
func (plainObject) Validate() []FieldError { return nil }

// Unsupported implements Object.
func (plainObject) Unsupported() []Unsupported { return nil }

// Recorded implements Revertible.
func (p *IPPool) Recorded() Object {
	if p.Status.InForce == nil {
		return nil
	}
	return p.WithSpecOf(&IPPool{Spec: *p.Status.InForce})
}

// WithSpecOf implements Revertible.
func (p *IPPool) WithSpecOf(other Object) Object {
	copied := *p
	copied.Spec = other.(*IPPool).Spec
	return &copied
}

// Report returns the conditions.
func (p *IPPool) Report() Report { return Report{Conditions: p.Status.Conditions} }

func (p *IPPool) misspelt() []FieldError { return p.Spec.Other.Check("spec", nil) }
