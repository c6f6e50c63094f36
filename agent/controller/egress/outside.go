package egress

import (
	"net/netip"

	"go4.org/netipx"

	"kiln/agent/controller/hybrid"
	"kiln/agent/controller/interconnect"
	"kiln/agent/controller/network"
	"kiln/agent/controller/owned"
	"kiln/agent/controller/routing"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
)

// outside says what is outside each Vpc.
type outside struct {
	engine      *derive.Engine
	groups      *owned.Groups
	subnets     *network.Subnets
	peerings    *derive.Table[string, network.Peerings]
	routes      *routing.Routes
	hybridNodes *derive.Index[rows.Only, string, hybrid.Node]
	activeLinks *derive.Index[string, int, interconnect.Link]
	externals   *Externals
}

// declareOutside says by addresses what is outside a Vpc. In a custom one, policies that
// let the rest pass, as the default Vpc has, would override the operator's own.
func declareOutside(engine *derive.Engine, groups *owned.Groups, subnets *network.Subnets, peerings *derive.Table[string, network.Peerings],
	routes *routing.Routes, hybridNodes *derive.Index[rows.Only, string, hybrid.Node],
	activeLinks *derive.Index[string, int, interconnect.Link], externals *Externals,
) {
	o := &outside{
		engine: engine, groups: groups, subnets: subnets, peerings: peerings, routes: routes, hybridNodes: hybridNodes,
		activeLinks: activeLinks, externals: externals,
	}
	leading := derive.Merge(o.routes.Leading, func(_ routing.VpcFamily, ips []netip.Addr) (netip.Addr, error) { return ips[0], nil })
	asking := derive.NewSet[string](o.engine, "Vpc with an outside")
	derive.Each(leading, "way to the policies", func(r *derive.Run, key routing.VpcFamily, router netip.Addr) {
		asking.Add(r, key.Vpc)
		o.routes.LeadToPolicies(r, key, router, o.externals.externalDefaults.Has(r, key))
	})
	derive.Each(o.subnets.Layouts, "private Subnet's outside", func(r *derive.Run, name string, l *objects.Layout) {
		if o.subnets.IsPrivateWithWayOut(r, name) {
			asking.Add(r, l.Vpc)
		}
	})
	derive.Each(derive.Distinct(asking), "outside", func(r *derive.Run, vpc string, _ struct{}) {
		var builder netipx.IPSetBuilder
		for _, network := range objects.Everywhere {
			builder.AddPrefix(network)
		}
		for _, network := range o.insideOf(r, vpc) {
			builder.RemovePrefix(network)
		}
		set, _ := builder.IPSet()
		o.groups.AddNetworks(r, routing.OutsideSets(vpc), objects.KindVpc.Named(vpc), set.Prefixes()...)
	})
}

func (o *outside) insideOf(r *derive.Run, vpc string) (networks []netip.Prefix) {
	for _, l := range o.subnets.InVpc.All(r, vpc) {
		if l.IsRouted() || vpc == objects.DefaultVpc {
			networks = append(networks, l.Networks()...)
		}
	}
	for _, j := range o.activeLinks.All(r, vpc) {
		networks = append(networks, j.Taken...)
	}
	peers := o.peerings.OrZero(r, vpc)
	for _, l := range peers.Links {
		networks = append(networks, l.Networks()...)
	}
	g := o.routes.ByVpc.OrZero(r, vpc)
	for _, route := range g.Routes {
		if !route.BySource && route.To.Bits() > 0 {
			networks = append(networks, route.To)
		}
	}
	if vpc == objects.DefaultVpc {
		for _, h := range o.hybridNodes.All(r, rows.Only{}) {
			networks = append(networks, h.Networks...)
		}
	}
	return networks
}
