package objects

const KindIptablesSnatRule Kind = "IptablesSnatRule"

var _ = define(Descriptor[*IptablesSnatRule]{
	Kind: KindIptablesSnatRule, Group: KubeOVNGroup, Versions: v1, Plural: "iptables-snat-rules", ShortNames: []string{"snat"},
	Declarable: true, Concerns: AllHosts, Printed: iptablesRulePrinted,
	New:     func() *IptablesSnatRule { return new(IptablesSnatRule) },
	Columns: iptablesRuleColumns[IptablesSnatSpec](),
})

// IptablesSnatRule is an OvnSnatRule on a VpcNatGateway.
type IptablesSnatRule = Custom[IptablesSnatSpec, IptablesRuleResult]

func (IptablesSnatSpec) kind() Kind { return KindIptablesSnatRule }

func (s IptablesSnatSpec) check(_ *Meta, errs *fieldErrors) { s.parse(errs) }

// Translation is for a spec that is valid.
func (s IptablesSnatSpec) Translation() Translation { return s.parse(new(fieldErrors)) }

// IptablesSnatSpec is what the operator asks.
type IptablesSnatSpec struct {
	Address string `json:"eip"`
	Inner   string `json:"internalCIDR"`
}

func (s IptablesSnatSpec) parse(errs *fieldErrors) Translation {
	t := iptablesRuleOf(errs, SourceOnly, s.Address)
	t.Inner = errs.addPair("spec.internalCIDR", s.Inner, errs.addNetworkOf)
	return t
}
