package objects

const KindIptablesFIPRule Kind = "IptablesFIPRule"

var _ = define(Descriptor[*IptablesFIPRule]{
	Kind: KindIptablesFIPRule, Group: KubeOVNGroup, Versions: v1, Plural: "iptables-fip-rules", ShortNames: []string{"fip"},
	Declarable: true, Concerns: AllHosts, Printed: iptablesRulePrinted,
	New:     func() *IptablesFIPRule { return new(IptablesFIPRule) },
	Columns: iptablesRuleColumns[IptablesFIPSpec](),
})

// IptablesFIPRule is an OvnFip on a VpcNatGateway.
type IptablesFIPRule = Custom[IptablesFIPSpec, IptablesRuleResult]

func (IptablesFIPSpec) kind() Kind { return KindIptablesFIPRule }

func (s IptablesFIPSpec) check(_ *Meta, errs *fieldErrors) { s.parse(errs) }

// Translation is for a spec that is valid.
func (s IptablesFIPSpec) Translation() Translation { return s.parse(new(fieldErrors)) }

// IptablesFIPSpec is what the operator asks.
type IptablesFIPSpec struct {
	Address string `json:"eip"`
	Inner   string `json:"internalIp"`
}

func (s IptablesFIPSpec) parse(errs *fieldErrors) Translation {
	t := iptablesRuleOf(errs, Floating, s.Address)
	t.Inner = errs.addPair("spec.internalIp", s.Inner, errs.addHostOf)
	return t
}
