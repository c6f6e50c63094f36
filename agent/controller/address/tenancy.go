package address

import (
	"slices"

	"kiln/agent/controller/endpoint"
	"kiln/agent/controller/match"
	"kiln/agent/controller/network"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/objects"
)

// Tenancy says which namespaces may use which Subnets, Vpcs and IPPools.
type Tenancy struct {
	bindings *derive.Table[binding, struct{}]
	// exclusiveSubnets and exclusiveVpcs hold those that are bound to any namespaces.
	exclusiveSubnets *derive.Table[string, struct{}]
	exclusiveVpcs    *derive.Table[string, struct{}]
	// announced holds the Subnets, and trusted the namespaces, for which an operator has said so.
	announced  *derive.Table[string, struct{}]
	Bound      *derive.Table[string, []string]
	boundPools *derive.Table[string, []source]
	IsVpc      *derive.Table[string, struct{}]

	engine         *derive.Engine
	vpcs           *derive.Table[string, *objects.Vpc]
	subnetObjects  *derive.Table[string, *objects.Subnet]
	defaultSubnets *derive.Table[string, string]
	allocations    *derive.Table[objects.Key, endpoint.Allocation]
	namespaces     *endpoint.Namespaces
	subnets        *network.Subnets
	nextHops       *NextHops
	pools          *Pools
}

func newTenancy(engine *derive.Engine, vpcs *derive.Table[string, *objects.Vpc], subnetObjects *derive.Table[string, *objects.Subnet],
	defaultSubnets *derive.Table[string, string], allocations *derive.Table[objects.Key, endpoint.Allocation],
	namespaces *endpoint.Namespaces, subnets *network.Subnets, nextHops *NextHops, pools *Pools,
) *Tenancy {
	t := &Tenancy{
		engine: engine, vpcs: vpcs, subnetObjects: subnetObjects, defaultSubnets: defaultSubnets, allocations: allocations,
		namespaces: namespaces, subnets: subnets, nextHops: nextHops, pools: pools,
	}
	t.declareBindings()
	return t
}

// declareBindings finds each namespace's Subnets: those that are bound to it, or else its Vpc's default.
func (t *Tenancy) declareBindings() {
	type choice struct {
		viaVpc bool
		subnet string
	}
	choices := derive.NewCollector[string, choice](t.engine, "Subnet of a namespace")
	namespaces := match.NewMatcher(t.engine)
	askers := derive.NewSet[match.Question[string]](t.engine, "Subnet's selector")
	admitted := derive.NewSet[binding](t.engine, "binding")
	bind := func(r *derive.Run, subnet, namespace string) {
		admitted.Add(r, binding{objects.KindSubnet.Named(subnet), namespace})
		if spec := t.subnets.Specs.OrZero(r, subnet); subnet != objects.JoinSubnet && objects.IsOwnProvider(spec.Provider) {
			choices.Emit(r, namespace, choice{subnet: subnet})
		}
	}
	derive.Each(t.subnets.Specs, "Subnet bindings", func(r *derive.Run, name string, spec objects.SubnetSpec) {
		for _, namespace := range slices.Concat(spec.Namespaces, spec.Other.Misspelt("namespaces")) {
			bind(r, name, namespace)
		}
		for _, selector := range spec.NamespaceSelectors {
			askers.Add(r, match.Question[string]{Query: namespaces.Ask(r, "", selector), Asker: name})
		}
	})
	match.EachMatch(derive.Distinct(askers), match.Resolve(namespaces, t.namespaces.Labels), "selected namespace", bind)
	derive.Each(t.vpcs, "Vpc bindings", func(r *derive.Run, name string, v *objects.Vpc) {
		subnet := t.defaultSubnets.OrZero(r, name)
		for _, namespace := range v.Spec.Other.Misspelt("namespaces") {
			choices.Emit(r, namespace, choice{viaVpc: true})
		}
		for _, namespace := range v.Spec.Namespaces {
			admitted.Add(r, binding{v.Key(), namespace})
			choices.Emit(r, namespace, choice{true, subnet})
		}
	})
	t.Bound = derive.Merge(choices, func(_ string, all []choice) (subnets []string, _ error) {
		for i, each := range all {
			if i == 0 || !each.viaVpc {
				subnets = append(subnets, each.subnet)
			}
		}
		return subnets, nil
	})
	pools := derive.NewCollector[string, source](t.engine, "IPPool of a namespace")
	derive.Each(t.pools.Reservations, "IPPool bindings", func(r *derive.Run, name string, v Reservation) {
		for _, namespace := range v.namespaces {
			pools.Emit(r, namespace, source{v.Subnet, name})
		}
	})
	t.boundPools = derive.Merge(pools, func(_ string, all []source) ([]source, error) { return all, nil })
	t.declareTenancy(derive.Distinct(admitted))
}

// A binding lets a namespace into a Subnet or a Vpc.
type binding struct {
	to        objects.Key
	namespace string
}

func (t *Tenancy) declareTenancy(bindings *derive.Table[binding, struct{}]) {
	t.bindings = bindings
	t.IsVpc = derive.Where(t.vpcs, "Vpc exists", func(*objects.Vpc) bool { return true })
	t.exclusiveSubnets = derive.Where(t.subnets.Specs, "bound Subnet", func(s objects.SubnetSpec) bool {
		return len(s.Namespaces)+len(s.NamespaceSelectors) > 0
	})
	t.exclusiveVpcs = derive.Where(t.vpcs, "bound Vpc", func(v *objects.Vpc) bool { return len(v.Spec.Namespaces)+len(v.Flaws) > 0 })
	t.announced = derive.Where(t.subnetObjects, "announced Subnet", func(s *objects.Subnet) bool {
		return s.Announcement() != objects.NotAnnounced
	})
}

// CheckAccess refuses a Subnet that is not for a namespace's Pods, by whatever means they ask for it.
func (t *Tenancy) CheckAccess(r *derive.Run, namespace, subnet string) status.Refusal {
	own := t.SubnetsOf(r, namespace)
	if slices.Contains(own, subnet) || t.bindings.Has(r, binding{objects.KindSubnet.Named(subnet), namespace}) {
		return status.Refusal{}
	}
	if t.exclusiveSubnets.Has(r, subnet) {
		return status.Refuse(objects.ReasonNotAllowed, "the Subnet %s is bound to other namespaces than %s", subnet, namespace)
	}
	l, isInForce := t.subnets.Layouts.Get(r, subnet)
	if !isInForce || t.bindings.Has(r, binding{objects.KindVpc.Named(l.Vpc), namespace}) {
		return status.Refusal{}
	}
	if t.exclusiveVpcs.Has(r, l.Vpc) {
		return status.Refuse(objects.ReasonNotAllowed, "the Subnet %s is in the Vpc %s, which is bound to other namespaces than %s", subnet,
			l.Vpc, namespace)
	}
	// A Subnet with a provider is on offer for further interfaces, whatever the Vpc of the first.
	mayLeave := l.Provider != "" || slices.ContainsFunc(own, func(name string) bool {
		home, ok := t.subnets.Layouts.Get(r, name)
		return ok && (home.Vpc == l.Vpc || home.Vpc == objects.DefaultVpc)
	})
	if !mayLeave && t.Bound.Has(r, namespace) {
		return status.Refuse(objects.ReasonNotAllowed, "the namespace %s is bound to another Vpc than %s, in which the Subnet %s is",
			namespace, l.Vpc, subnet)
	}
	return status.Refusal{}
}

// checkRequest refuses an IPPool, or an address, that is set aside for others.
func (t *Tenancy) checkRequest(r *derive.Run, namespace string, p Placement) status.Refusal {
	pools := []string{p.pool}
	for _, ip := range p.IPs {
		pools = append(pools, t.pools.poolOf(r, p.Subnet, ip).name)
		l := t.subnets.Layouts.Must(r, p.Subnet)
		if use, ok := t.subnets.Networks.Find(r, l.Vpc, ip); ok && use.IsHost {
			return status.Refuse(objects.ReasonAddressInUse, "%v is an address of the %v", ip, use.Owner)
		}
		if virtual, _ := t.subnets.Specs.OrZero(r, p.Subnet).VirtualAddresses(); slices.Contains(virtual, ip) {
			return status.Refuse(objects.ReasonAddressInUse, "%v is among the vips of the Subnet %s", ip, p.Subnet)
		}
		if refused := t.nextHops.checkNextHop(r, namespace, VpcAddress{l.Vpc, ip}); refused.IsRefused() {
			return refused
		}
	}
	for _, name := range pools {
		if name == "" {
			continue
		}
		if v := t.pools.Reservations.OrZero(r, name); len(v.namespaces) > 0 && !slices.Contains(v.namespaces, namespace) {
			return status.Refuse(objects.ReasonNotAllowed, "the IPPool %s is bound to other namespaces than %s", name, namespace)
		}
	}
	return status.Refusal{}
}

// AnnouncementOf returns a tenant's annotation for BGP if it counts: where an operator has one of its Subnets announced, or trusts it.
func (t *Tenancy) AnnouncementOf(r *derive.Run, meta *objects.Meta, subnets ...string) string {
	text := meta.Annotations[objects.AnnotationBGP]
	if meta.Announcement() == objects.NotAnnounced || t.namespaces.Trusted.Has(r, meta.Namespace) {
		return text
	}
	if slices.ContainsFunc(subnets, func(name string) bool { return t.announced.Has(r, name) }) {
		return text
	}
	r.Notice("%s is without effect: it needs the same on its Subnet, or %s on its Namespace", objects.AnnotationBGP,
		objects.AnnotationTrusted)
	return ""
}

func (t *Tenancy) SubnetsOf(r *derive.Run, namespace string) []string {
	if subnets, ok := t.Bound.Get(r, namespace); ok {
		return subnets
	}
	return []string{objects.DefaultSubnet}
}
