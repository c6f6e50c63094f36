package objects

import "net/netip"

const KindSwitchLBRule Kind = "SwitchLBRule"

var _ = define(Descriptor[*SwitchLBRule]{
	Kind: KindSwitchLBRule, Group: KubeOVNGroup, Versions: v1, Plural: "switch-lb-rules", ShortNames: []string{"slr"},
	Declarable: true, Concerns: AllHosts, Printed: balancerPrinted,
	New:     func() *SwitchLBRule { return new(SwitchLBRule) },
	Columns: balancerColumns[SwitchLBSpec](),
})

// SwitchLBRule is a load balancer that only its Vpc sees.
type SwitchLBRule = Custom[SwitchLBSpec, BalancerResult]

// SwitchLBSpec is what the operator asks.
type SwitchLBSpec struct {
	Vip       string `json:"vip"`
	Balancing `json:",embed"`
}

func (SwitchLBSpec) kind() Kind { return KindSwitchLBRule }

func (SwitchLBSpec) annotations() []string {
	return []string{AnnotationHealthCheck, AnnotationVpc, AnnotationSubnet}
}

func (s SwitchLBSpec) check(_ *Meta, errs *fieldErrors) {
	errs.addPair("spec.vip", s.Vip, errs.addHostOf)
	s.Balancing.check(errs)
}

// IPs is for a spec that is valid.
func (s SwitchLBSpec) IPs() []netip.Addr {
	ips, _ := parseAddrs(s.Vip)
	return ips
}
