package objects

import (
	"cmp"
	"errors"
	"strconv"
)

const KindVlan Kind = "Vlan"

var _ = define(Descriptor[*Vlan]{
	Kind: KindVlan, Group: KubeOVNGroup, Versions: v1, Plural: "vlans",
	Declarable: true, Verbs: []string{"get", "patch"},
	Printed: []PrinterColumn{
		{"ID", "integer", ".spec.id"},
		{"Provider", "string", ".spec.provider"},
	},
	New: func() *Vlan { return new(Vlan) },
	Columns: []Column[*Vlan]{
		nameColumn[*Vlan](),
		{"PROVIDER", func(o *Vlan) string { return o.Spec.Wire().Network }},
		{"ID", func(o *Vlan) string { return strconv.Itoa(o.Spec.Wire().Tag) }},
		sourceColumn[*Vlan](),
		statusColumn[*Vlan](),
	},
})

// Vlan is a tag on a physical network.
type Vlan = Custom[VlanSpec, VlanResult]

// VlanSpec is what the operator asks of a Vlan. Each field has an older name too.
type VlanSpec struct {
	ID          int    `json:"id,omitzero" range:"0,4095"`
	Provider    string `json:"provider,omitempty"`
	OldID       int    `json:"vlanId,omitzero" range:"0,4095"`
	OldProvider string `json:"providerInterfaceName,omitempty"`
}

// VlanResult is what the controller reports about a Vlan.
type VlanResult struct {
	Subnets  []string `json:"subnets,omitempty"`
	Conflict bool     `json:"conflict,omitzero"`
}

// A Wire is a physical network and a tag on it, which is zero for none.
type Wire struct {
	Network string
	Tag     int
}

// Wire returns what the Vlan names.
func (s VlanSpec) Wire() Wire { return Wire{cmp.Or(s.Provider, s.OldProvider), cmp.Or(s.ID, s.OldID)} }

func (VlanSpec) kind() Kind { return KindVlan }

func (s VlanSpec) check(_ *Meta, errs *fieldErrors) {
	if tag := s.Wire().Tag; tag < 0 || tag > 4095 {
		errs.add("spec.id", errors.New("is not from 0 to 4095"))
	}
	errs.add("spec.provider", checkWord(s.Wire().Network))
}
