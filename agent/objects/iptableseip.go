package objects

import "cmp"

const KindIptablesEIP Kind = "IptablesEIP"

// Kube-OVN's short name for it, eip, is EgressIP's.
var _ = define(Descriptor[*IptablesEIP]{
	Kind: KindIptablesEIP, Group: KubeOVNGroup, Versions: v1, Plural: "iptables-eips", ShortNames: []string{"ieip"},
	Declarable: true, Verbs: []string{"get", "patch"},
	Printed: []PrinterColumn{{"IP", "string", ".status.ip"}, {"Nat", "string", ".status.nat"}, {"NatGwDp", "string", ".spec.natGwDp"}},
	New:     func() *IptablesEIP { return new(IptablesEIP) },
	Columns: []Column[*IptablesEIP]{
		nameColumn[*IptablesEIP](),
		{"GATEWAY", func(o *IptablesEIP) string { return o.shownSpec().Gateway }},
		{"ADDRESS", func(o *IptablesEIP) string { return o.Status.Result.IPs }},
		{"RULES", func(o *IptablesEIP) string { return o.Status.Result.Rules }},
		sourceColumn[*IptablesEIP](),
		statusColumn[*IptablesEIP](),
	},
})

// IptablesEIP is an address on a physical network, for the rules of a VpcNatGateway.
type IptablesEIP = Custom[IptablesEIPSpec, IptablesEIPResult]

// IptablesEIPSpec is what the operator asks.
type IptablesEIPSpec struct {
	Gateway string `json:"natGwDp"`
	Subnet  string `json:"externalSubnet,omitempty"`
	V4      string `json:"v4ip,omitempty"`
	V6      string `json:"v6ip,omitempty"`
	MAC     string `json:"macAddress,omitempty"`
	Policy  string `json:"qosPolicy,omitempty"`
	Other   Fields `json:",embed"`
}

// IptablesEIPResult is what it has been given.
type IptablesEIPResult struct {
	Ready bool   `json:"ready"`
	IPs   string `json:"ip,omitempty"`
	// Rules lists the types of those that name it.
	Rules  string `json:"nat,omitempty"`
	Policy string `json:"qosPolicy,omitempty"`
}

func (IptablesEIPSpec) kind() Kind { return KindIptablesEIP }

// Others implements Extensible. The namespace is that of a Pod, and there is none.
func (s IptablesEIPSpec) Others() (Fields, map[string]OtherField) {
	return s.Other, map[string]OtherField{"namespace": {IsOthers: true}}
}

func (s IptablesEIPSpec) check(_ *Meta, errs *fieldErrors) { s.parse(errs) }

// Address is for a spec that is valid.
func (s IptablesEIPSpec) Address() PublicAddress { return s.parse(new(fieldErrors)) }

func (s IptablesEIPSpec) parse(errs *fieldErrors) PublicAddress {
	errs.add("spec.natGwDp", checkDNSName(s.Gateway))
	a := errs.addAddress("ip", cmp.Or(s.Subnet, usualGatewaySubnet), s.V4, s.V6, s.MAC)
	a.Use = ForRules
	a.Gateway = s.Gateway
	a.Policy = s.Policy
	return a
}
