package controller

import (
	"net/netip"
	"slices"

	"go4.org/netipx"

	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
)

type vpcFamily = derive.Pair[string, lflow.Family]

// outsideSets names a pair of address sets.
func outsideSets(vpc string) string { return nameFor("kiln_outside_", vpc) }

func outsideOf(vpc string, family lflow.Family) lflow.Match {
	match, _ := family.Dst().InSet(outsideSets(vpc) + lflow.Pick(family, "_ip4", "_ip6"))
	return match
}

// isPrivateWithWayOut reports whether a private Subnet has natOutgoing, where that has an effect.
func (c *controller) isPrivateWithWayOut(r *derive.Run, subnet string) bool {
	spec, _ := c.specs.Get(r, subnet)
	l, isInForce := c.layouts.Get(r, subnet)
	if !isInForce || !spec.Private || !spec.NATOutgoing || subnet == objects.JoinSubnet {
		return false
	}
	if l.Vpc == objects.DefaultVpc {
		return l.LeadsOutByHosts()
	}
	v, exists := c.vpcs.Get(r, l.Vpc)
	return exists && l.IsRouted() && len(v.Externals()) > 0
}

// declareOutside says by addresses what is outside a Vpc. In a custom one, policies that
// let the rest pass, as the default Vpc has, would override the operator's own.
func (c *controller) declareOutside() {
	leading := derive.Merge(c.leading, func(_ vpcFamily, ips []netip.Addr) (netip.Addr, error) { return ips[0], nil })
	asking := derive.NewSet[string](c.engine, "Vpc with an outside")
	derive.Each(leading, "way to the policies", func(r *derive.Run, key vpcFamily, router netip.Addr) {
		asking.Add(r, key.Left)
		c.leadToPolicies(r, key, router)
	})
	derive.Each(c.layouts, "private Subnet's outside", func(r *derive.Run, name string, l *objects.Layout) {
		if c.isPrivateWithWayOut(r, name) {
			asking.Add(r, l.Vpc)
		}
	})
	derive.Each(derive.Distinct(asking), "outside", func(r *derive.Run, vpc string, _ struct{}) {
		var builder netipx.IPSetBuilder
		for _, network := range objects.Everywhere {
			builder.AddPrefix(network)
		}
		for _, network := range c.insideOf(r, vpc) {
			builder.RemovePrefix(network)
		}
		set, _ := builder.IPSet()
		c.addNetworks(r, outsideSets(vpc), objects.KindVpc.Named(vpc), set.Prefixes()...)
	})
}

func (c *controller) insideOf(r *derive.Run, vpc string) (networks []netip.Prefix) {
	for _, l := range c.subnetsIn.All(r, vpc) {
		if l.IsRouted() || vpc == objects.DefaultVpc {
			networks = append(networks, l.Networks()...)
		}
	}
	for _, j := range c.joints.All(r, vpc) {
		networks = append(networks, j.taken...)
	}
	peers, _ := c.peerings.Get(r, vpc)
	for _, l := range peers.links {
		networks = append(networks, l.networks()...)
	}
	g, _ := c.routings.Get(r, vpc)
	for _, route := range g.routes {
		if !route.BySource && route.To.Bits() > 0 {
			networks = append(networks, route.To)
		}
	}
	if vpc == objects.DefaultVpc {
		for _, h := range c.everyHybrid.All(r, all{}) {
			networks = append(networks, h.networks...)
		}
	}
	return networks
}

// leadToPolicies gives a custom Vpc default routes to its own router, as a packet meets the policies only if it has a route.
func (c *controller) leadToPolicies(r *derive.Run, key vpcFamily, router netip.Addr) {
	vpc, family := key.Left, key.Right
	g, exists := c.routings.Get(r, vpc)
	if !exists {
		return
	}
	everywhere, hasExternal := netip.PrefixFrom(router, 0).Masked(), c.externalDefaults.Has(r, key)
	c.addDefaultRoutes(r, vpc, router, func(t routeTable) bool { return !hasExternal || t.name != "" && !t.hasNAT })
	// What no policy takes is lost at the router anyway. A drop only names the cause, so it must be in nobody's way.
	hasOtherWay := func(route objects.Route) bool { return route.BySource || route.To == everywhere }
	isAsLow := func(p policyRoute) bool { return p.priority == nowhere }
	if !hasExternal && !slices.ContainsFunc(g.routes, hasOtherWay) && !slices.ContainsFunc(g.policies, isAsLow) {
		c.addWay(r, way{vpc: vpc, owner: objects.KindVpc.Named(vpc), priority: nowhere}, outsideOf(vpc, family))
	}
}
