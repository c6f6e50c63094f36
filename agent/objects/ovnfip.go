package objects

const KindOvnFip Kind = "OvnFip"

var _ = define(Descriptor[*OvnFip]{
	Kind: KindOvnFip, Group: KubeOVNGroup, Versions: v1, Plural: "ovn-fips", ShortNames: []string{"ofip"},
	Declarable: true, Concerns: AllHosts, Printed: ovnRulePrinted,
	New:     func() *OvnFip { return new(OvnFip) },
	Columns: ovnRuleColumns[OvnFipSpec](),
})

// OvnFip gives one inner address a public one, both ways.
type OvnFip = Custom[OvnFipSpec, OvnRuleResult]

func (OvnFipSpec) kind() Kind { return KindOvnFip }

func (s OvnFipSpec) check(_ *Meta, errs *fieldErrors) { s.parse(errs) }

// Translation is for a spec that is valid.
func (s OvnFipSpec) Translation() Translation { return s.parse(new(fieldErrors)) }

// OvnFipSpec is what the operator asks.
type OvnFipSpec struct {
	OvnTarget `json:",embed"`
	Type      string `json:"type,omitempty" enum:"distributed,centralized,"`
}

func (s OvnFipSpec) parse(errs *fieldErrors) Translation {
	errs.addChoice("spec.type", s.Type, "", "distributed", "centralized")
	t := s.OvnTarget.parse(errs, Floating)
	t.IsDistributed = s.Type == "distributed"
	return t
}
