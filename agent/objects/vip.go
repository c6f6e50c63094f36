package objects

import (
	"errors"
	"net/netip"
)

const KindVip Kind = "Vip"

var _ = define(Descriptor[*Vip]{
	Kind: KindVip, Group: KubeOVNGroup, Versions: v1, Plural: "vips",
	Declarable: true, Concerns: AllHosts, Verbs: []string{"get", "patch"},
	Printed: []PrinterColumn{{"V4IP", "string", ".status.v4ip"}, {"V6IP", "string", ".status.v6ip"}, {"Subnet", "string", ".spec.subnet"}},
	New:     func() *Vip { return new(Vip) },
	Columns: []Column[*Vip]{
		nameColumn[*Vip](),
		{"SUBNET", func(o *Vip) string { return o.shownSpec().Subnet }},
		{"TYPE", func(o *Vip) string { return string(o.shownSpec().Type) }},
		{"ADDRESS", func(o *Vip) string { return joinSet(o.Status.Result.V4, o.Status.Result.V6) }},
		sourceColumn[*Vip](),
		statusColumn[*Vip](),
	},
})

// Vip is an address of a Subnet that belongs to no Pod.
type Vip = Custom[VipSpec, VipResult]

// A VipType says who answers for the address.
type VipType string

// The types.
const (
	// Movable is held by whichever of its Pods has announced it last.
	Movable VipType = ""
	// ForBalancer is answered by the router, so that a load balancer can have it.
	ForBalancer VipType = "switch_lb_vip"
	// ForMachine is a port that a host plugs in by hand.
	ForMachine VipType = "kube_host_vm_vip"
)

// VipSpec is what the operator asks.
type VipSpec struct {
	Subnet    string   `json:"subnet"`
	Namespace string   `json:"namespace,omitempty"`
	Type      VipType  `json:"type,omitempty" enum:"switch_lb_vip,kube_host_vm_vip,"`
	V4        string   `json:"v4ip,omitempty"`
	V6        string   `json:"v6ip,omitempty"`
	MAC       string   `json:"macAddress,omitempty"`
	Selector  []string `json:"selector,omitempty"`
	Other     Fields   `json:",embed"`
}

// VipResult is what it has been given.
type VipResult struct {
	Type VipType `json:"type,omitempty"`
	V4   string  `json:"v4ip,omitempty"`
	V6   string  `json:"v6ip,omitempty"`
	MAC  string  `json:"mac,omitempty"`
}

func (VipSpec) kind() Kind { return KindVip }

// Others implements Extensible.
func (s VipSpec) Others() (Fields, map[string]OtherField) {
	return s.Other, map[string]OtherField{"attachSubnets": {Type: ListField}}
}

func (VipSpec) annotations() []string { return nil }

func (s VipSpec) check(_ *Meta, errs *fieldErrors) {
	errs.addChoice("spec.type", string(s.Type), "", string(ForBalancer), string(ForMachine))
	errs.addRequest("spec.subnet", "ip", s.Subnet, s.V4, s.V6, s.MAC)
	errs.addPairs("spec.selector", s.Selector)
	switch {
	case s.Namespace != "":
		errs.add("spec.namespace", checkDNSName(s.Namespace))
	case s.Type == ForMachine || len(s.Selector) > 0:
		errs.add("spec.namespace", errors.New("is required with a selector, and for the type "+string(ForMachine)))
	}
}

// Request is for a spec that is valid.
func (s VipSpec) Request() Request {
	return new(fieldErrors).addRequest("", "", s.Subnet, s.V4, s.V6, s.MAC)
}

// Pods selects those of its namespace that may hold it.
func (s VipSpec) Pods() Selector { return new(fieldErrors).addPairs("", s.Selector) }

// IPs returns the addresses that it has.
func (r VipResult) IPs() []netip.Addr { return validAddrs([]string{r.V4, r.V6}) }

// VirtualAddresses returns those of a Subnet's vips that can be read, and why another cannot.
func (s SubnetSpec) VirtualAddresses() ([]netip.Addr, error) { return parseList(s.VirtualIPs) }
