package objects

const KindRouterLBRule Kind = "RouterLBRule"

var _ = define(Descriptor[*RouterLBRule]{
	Kind: KindRouterLBRule, Group: KubeOVNGroup, Versions: v1, Plural: "router-lb-rules", ShortNames: []string{"rlr"},
	Declarable: true, Concerns: AllHosts, Printed: balancerPrinted,
	New:     func() *RouterLBRule { return new(RouterLBRule) },
	Columns: balancerColumns[RouterLBSpec](),
})

// RouterLBRule is a load balancer at a public address.
type RouterLBRule = Custom[RouterLBSpec, BalancerResult]

// RouterLBSpec is what the operator asks.
type RouterLBSpec struct {
	Address   string `json:"ovnEip"`
	Vpc       string `json:"vpc"`
	Balancing `json:",embed"`
}

func (RouterLBSpec) kind() Kind { return KindRouterLBRule }

func (RouterLBSpec) annotations() []string { return []string{AnnotationHealthCheck} }

func (s RouterLBSpec) check(_ *Meta, errs *fieldErrors) {
	errs.add("spec.ovnEip", checkDNSName(s.Address))
	errs.add("spec.vpc", checkDNSName(s.Vpc))
	s.Balancing.check(errs)
}
