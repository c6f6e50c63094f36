package objects

const KindOvnDnatRule Kind = "OvnDnatRule"

var _ = define(Descriptor[*OvnDnatRule]{
	Kind: KindOvnDnatRule, Group: KubeOVNGroup, Versions: v1, Plural: "ovn-dnat-rules", ShortNames: []string{"odnat"},
	Declarable: true, Concerns: AllHosts, Printed: ovnRulePrinted,
	New:     func() *OvnDnatRule { return new(OvnDnatRule) },
	Columns: ovnRuleColumns[OvnDnatSpec](),
})

// OvnDnatRule forwards one port of a public address.
type OvnDnatRule = Custom[OvnDnatSpec, OvnRuleResult]

func (OvnDnatSpec) kind() Kind { return KindOvnDnatRule }

func (s OvnDnatSpec) check(_ *Meta, errs *fieldErrors) { s.parse(errs) }

// Translation is for a spec that is valid.
func (s OvnDnatSpec) Translation() Translation { return s.parse(new(fieldErrors)) }

// OvnDnatSpec is what the operator asks.
type OvnDnatSpec struct {
	OvnTarget `json:",embed"`
	Forwarded `json:",embed"`
}

func (s OvnDnatSpec) parse(errs *fieldErrors) Translation {
	t := s.OvnTarget.parse(errs, PortForward)
	s.Forwarded.parse(errs, &t)
	return t
}
