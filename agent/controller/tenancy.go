package controller

import (
	"slices"

	"kiln/agent/derive"
	"kiln/agent/objects"
)

// A binding lets a namespace into a Subnet or a Vpc.
type binding struct {
	to        objects.Key
	namespace string
}

type tenancyTables struct {
	bindings *derive.Table[binding, struct{}]
	// exclusiveSubnets and exclusiveVpcs hold those that are bound to any namespaces.
	exclusiveSubnets, exclusiveVpcs *derive.Table[string, struct{}]
	// announced holds the Subnets, and trusted the namespaces, for which an operator has said so.
	announced, trusted *derive.Table[string, struct{}]
}

// where returns the keys whose values pass a test, which spares its readers their other changes.
func where[K comparable, V any](table *derive.Table[K, V], name string, test func(V) bool) *derive.Table[K, struct{}] {
	return derive.Map(table, name, func(_ *derive.Run, _ K, value V) (struct{}, bool) { return struct{}{}, test(value) })
}

func (c *controller) declareTenancy(bindings *derive.Table[binding, struct{}]) {
	c.bindings = bindings
	c.isVpc = where(c.vpcs, "Vpc exists", func(*objects.Vpc) bool { return true })
	c.exclusiveSubnets = where(c.specs, "bound Subnet", func(s objects.SubnetSpec) bool { return len(s.Namespaces)+len(s.NamespaceSelectors) > 0 })
	c.exclusiveVpcs = where(c.vpcs, "bound Vpc", func(v *objects.Vpc) bool { return len(v.Spec.Namespaces)+len(v.Flaws) > 0 })
	c.announced = where(c.subnets, "announced Subnet", func(s *objects.Subnet) bool { return s.Announcement() != objects.NotAnnounced })
}

// checkAccess refuses a Subnet that is not for a namespace's Pods, by whatever means they ask for it.
func (c *controller) checkAccess(r *derive.Run, namespace, subnet string) refusal {
	own := c.subnetsOf(r, namespace)
	if slices.Contains(own, subnet) || c.bindings.Has(r, binding{objects.KindSubnet.Named(subnet), namespace}) {
		return refusal{}
	}
	if c.exclusiveSubnets.Has(r, subnet) {
		return refuse(objects.ReasonNotAllowed, "the Subnet %s is bound to other namespaces than %s", subnet, namespace)
	}
	l, isInForce := c.layouts.Get(r, subnet)
	if !isInForce || c.bindings.Has(r, binding{objects.KindVpc.Named(l.Vpc), namespace}) {
		return refusal{}
	}
	if c.exclusiveVpcs.Has(r, l.Vpc) {
		return refuse(objects.ReasonNotAllowed, "the Subnet %s is in the Vpc %s, which is bound to other namespaces than %s", subnet, l.Vpc, namespace)
	}
	// A Subnet with a provider is on offer for further interfaces, whatever the Vpc of the first.
	mayLeave := l.Provider != "" || slices.ContainsFunc(own, func(name string) bool {
		home, ok := c.layouts.Get(r, name)
		return ok && (home.Vpc == l.Vpc || home.Vpc == objects.DefaultVpc)
	})
	if !mayLeave && c.bound.Has(r, namespace) {
		return refuse(objects.ReasonNotAllowed, "the namespace %s is bound to another Vpc than %s, in which the Subnet %s is", namespace, l.Vpc, subnet)
	}
	return refusal{}
}

// checkRequest refuses an IPPool, or an address, that is set aside for others.
func (c *controller) checkRequest(r *derive.Run, namespace string, p placement) refusal {
	pools := []string{p.pool}
	for _, ip := range p.IPs {
		pools = append(pools, c.poolOf(r, p.Subnet, ip).name)
		l, _ := c.layouts.Get(r, p.Subnet)
		if use, ok := c.networks.Find(r, l.Vpc, ip); ok && use.IsHost {
			return refuse(objects.ReasonAddressInUse, "%v is an address of the %v", ip, use.Owner)
		}
		if refused := c.checkNextHop(r, namespace, vpcAddress{l.Vpc, ip}); refused.reason != "" {
			return refused
		}
	}
	for _, name := range pools {
		if name == "" {
			continue
		}
		if v, _ := c.reservations.Get(r, name); len(v.namespaces) > 0 && !slices.Contains(v.namespaces, namespace) {
			return refuse(objects.ReasonNotAllowed, "the IPPool %s is bound to other namespaces than %s", name, namespace)
		}
	}
	return refusal{}
}

// announcementOf returns a tenant's annotation for BGP if it counts: where an operator has one of its Subnets announced, or trusts it.
func (c *controller) announcementOf(r *derive.Run, meta *objects.Meta, subnets ...string) string {
	text := meta.Annotations[objects.AnnotationBGP]
	if meta.Announcement() == objects.NotAnnounced || c.trusted.Has(r, meta.Namespace) {
		return text
	}
	if slices.ContainsFunc(subnets, func(name string) bool { return c.announced.Has(r, name) }) {
		return text
	}
	r.Notice("%s is without effect: it needs the same on its Subnet, or %s on its Namespace", objects.AnnotationBGP, objects.AnnotationTrusted)
	return ""
}
