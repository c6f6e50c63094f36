package objects

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
)

const KindOvnEip Kind = "OvnEip"

var _ = define(Descriptor[*OvnEip]{
	Kind: KindOvnEip, Group: KubeOVNGroup, Versions: v1, Plural: "ovn-eips", ShortNames: []string{"oeip"},
	Declarable: true, Verbs: []string{"get", "patch"},
	Printed: []PrinterColumn{{"V4IP", "string", ".status.v4Ip"}, {"V6IP", "string", ".status.v6Ip"}, {"Nat", "string", ".status.nat"}},
	New:     func() *OvnEip { return new(OvnEip) },
	Columns: []Column[*OvnEip]{
		nameColumn[*OvnEip](),
		{"ADDRESS", func(o *OvnEip) string { return joinSet(o.Status.Result.V4, o.Status.Result.V6) }},
		{"RULES", func(o *OvnEip) string { return o.Status.Result.Rules }},
		sourceColumn[*OvnEip](),
		statusColumn[*OvnEip](),
	},
})

// OvnEip is an address on a physical network, for the rules of one Vpc's router.
type OvnEip = Custom[OvnEipSpec, OvnEipResult]

// OvnEipSpec is what the operator asks.
type OvnEipSpec struct {
	Subnet string `json:"externalSubnet,omitempty"`
	V4     string `json:"v4Ip,omitempty"`
	V6     string `json:"v6Ip,omitempty"`
	MAC    string `json:"macAddress,omitempty"`
	Type   string `json:"type,omitempty" enum:"nat,lrp,lsp,"`
}

// OvnEipResult is what it has been given.
type OvnEipResult struct {
	Ready bool       `json:"ready"`
	Type  AddressUse `json:"type,omitempty"`
	// Rules lists the types of those that name it.
	Rules string `json:"nat,omitempty"`
	V4    string `json:"v4Ip,omitempty"`
	V6    string `json:"v6Ip,omitempty"`
	MAC   string `json:"macAddress,omitempty"`
}

func (OvnEipSpec) kind() Kind { return KindOvnEip }

func (s OvnEipSpec) check(m *Meta, errs *fieldErrors) {
	if a := s.parse(errs); a.Use == ForRouter && !strings.HasSuffix(m.Name, "-"+a.Subnet) {
		errs.add("metadata.name", fmt.Errorf("must be VPC-%s for the type lrp", a.Subnet))
	}
}

// Address is for a spec that is valid.
func (s OvnEipSpec) Address() PublicAddress { return s.parse(new(fieldErrors)) }

func (s OvnEipSpec) parse(errs *fieldErrors) PublicAddress {
	errs.addChoice("spec.type", s.Type, "", string(ForRules), string(ForRouter), string(ForNode))
	a := errs.addAddress("Ip", cmp.Or(s.Subnet, usualExternalSubnet), s.V4, s.V6, s.MAC)
	a.Use = cmp.Or(AddressUse(s.Type), ForRules)
	if a.Use == ForRouter && s.MAC != "" {
		errs.add("spec.macAddress", errors.New("cannot be set for the type lrp"))
	}
	return a
}
