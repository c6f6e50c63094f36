package objects

const KindIptablesDnatRule Kind = "IptablesDnatRule"

var _ = define(Descriptor[*IptablesDnatRule]{
	Kind: KindIptablesDnatRule, Group: KubeOVNGroup, Versions: v1, Plural: "iptables-dnat-rules", ShortNames: []string{"dnat"},
	Declarable: true, Concerns: AllHosts, Printed: iptablesRulePrinted,
	New:     func() *IptablesDnatRule { return new(IptablesDnatRule) },
	Columns: iptablesRuleColumns[IptablesDnatSpec](),
})

// IptablesDnatRule is an OvnDnatRule on a VpcNatGateway.
type IptablesDnatRule = Custom[IptablesDnatSpec, IptablesRuleResult]

func (IptablesDnatSpec) kind() Kind { return KindIptablesDnatRule }

func (s IptablesDnatSpec) check(_ *Meta, errs *fieldErrors) { s.parse(errs) }

// Translation is for a spec that is valid.
func (s IptablesDnatSpec) Translation() Translation { return s.parse(new(fieldErrors)) }

// IptablesDnatSpec is what the operator asks.
type IptablesDnatSpec struct {
	Address   string `json:"eip"`
	Inner     string `json:"internalIp"`
	Forwarded `json:",embed"`
	Type      string `json:"type,omitempty" enum:"exclusive,share,"`
}

func (s IptablesDnatSpec) parse(errs *fieldErrors) Translation {
	errs.addChoice("spec.type", s.Type, "", "exclusive", "share")
	t := iptablesRuleOf(errs, PortForward, s.Address)
	t.Inner = errs.addPair("spec.internalIp", s.Inner, errs.addHostOf)
	t.IsShared = s.Type == "share"
	s.Forwarded.parse(errs, &t)
	return t
}
