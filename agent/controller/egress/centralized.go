package egress

import (
	"net/netip"
	"slices"
	"strings"

	"kiln/agent/controller/hosts"
	"kiln/agent/controller/match"
	"kiln/agent/controller/network"
	"kiln/agent/controller/routing"
	"kiln/agent/controller/site"
	"kiln/agent/derive"
	"kiln/agent/ipam"
	"kiln/agent/objects"
	"kiln/datapath/ether"
	"kiln/datapath/lflow"
)

// centralCandidates is the Nodes that may lead centralized Subnets out.
type centralCandidates struct {
	bySubnet *derive.Table[string, []string]

	engine    *derive.Engine
	subnets   *network.Subnets
	nodeHosts *hosts.Hosts
	watchlist *hosts.Watchlist
}

// newCentralCandidates finds the Nodes that may lead each centralized Subnet out, the preferred first.
func newCentralCandidates(engine *derive.Engine, subnets *network.Subnets, nodeHosts *hosts.Hosts, watchlist *hosts.Watchlist,
) *centralCandidates {
	c := &centralCandidates{engine: engine, subnets: subnets, nodeHosts: nodeHosts, watchlist: watchlist}
	nodes := match.NewMatcher(c.engine)
	queries := derive.Map(c.subnets.Layouts, "gateway selectors",
		func(r *derive.Run, name string, l *objects.Layout) (queries []match.Query, _ bool) {
			spec := c.subnets.Specs.OrZero(r, name)
			for _, selector := range spec.GatewayNodeSelectors {
				queries = append(queries, nodes.Ask(r, "", selector))
			}
			return queries, spec.IsCentralized() && l.Vpc == objects.DefaultVpc && l.LeadsOutByHosts()
		})
	found := match.Resolve(nodes, c.nodeHosts.Labels)
	c.bySubnet = derive.Map(queries, "gateway candidates",
		func(r *derive.Run, name string, queries []match.Query) (names []string, _ bool) {
			spec := c.subnets.Specs.OrZero(r, name)
			for _, g := range spec.Gateways() {
				names = append(names, g.Node)
			}
			if len(names) == 0 {
				for _, q := range queries {
					names = append(names, found.Of(r, q)...)
				}
				names = slices.Compact(slices.Sorted(slices.Values(names)))
			}
			names = slices.DeleteFunc(names, func(name string) bool { return !c.nodeHosts.ByName.Has(r, name) })
			for _, name := range names {
				c.watchlist.Watch(r, hosts.Target{Node: name})
			}
			return names, true
		})
	return c
}

// Centralized is the Nodes by which centralized Subnets lead out.
type Centralized struct {
	// BySubnet holds the Nodes by which each centralized Subnet leads out.
	BySubnet *derive.Table[string, []string]

	site          site.Site
	subnetObjects *derive.Table[string, *objects.Subnet]
	subnets       *network.Subnets
	hostsByName   *derive.Table[string, hosts.Host]
	routes        *routing.Routes
	central       *centralCandidates
	liveness      *hosts.Liveness
}

// newCentralized uses the candidates that the fewest Nodes have found silent.
func newCentralized(site site.Site, subnetObjects *derive.Table[string, *objects.Subnet], subnets *network.Subnets,
	hostsByName *derive.Table[string, hosts.Host], routes *routing.Routes, central *centralCandidates, liveness *hosts.Liveness,
) *Centralized {
	c := &Centralized{
		site: site, subnetObjects: subnetObjects, subnets: subnets, hostsByName: hostsByName, routes: routes, central: central,
		liveness: liveness,
	}
	c.BySubnet = derive.Map(c.central.bySubnet, "active gateways", func(r *derive.Run, name string, names []string) ([]string, bool) {
		if !c.site.Decides {
			s := c.subnetObjects.Must(r, name)
			return ether.SplitList(s.Status.ActivateGateway), true
		}
		best := c.liveness.Healthiest(r, names, false)
		// Connections would not survive going back to a gateway that has returned.
		if spec := c.subnets.Specs.OrZero(r, name); !spec.EnableECMP && len(best) > 1 {
			s := c.subnetObjects.Must(r, name)
			best = []string{best[max(0, slices.Index(best, s.Status.ActivateGateway))]}
		}
		return best, true
	})
	derive.Each(c.BySubnet, "way to a gateway", func(r *derive.Run, name string, gateways []string) {
		blocks := c.subnets.Blocks.OrZero(r, name)
		for _, b := range blocks {
			family := lflow.FamilyOf(b.Gateway)
			hops := []netip.Addr(nil)
			for _, gateway := range gateways {
				h := c.hostsByName.OrZero(r, gateway)
				hops = append(hops, ipam.InFamily(h.Hops, family)...)
			}
			c.routes.AddWay(r, routing.Way{
				Vpc: objects.DefaultVpc, Owner: objects.KindSubnet.Named(name), Priority: routing.ViaGateway,
				Words: "its gateway " + strings.Join(gateways, ","),
			}, family.Src().In(b.CIDR), hops...)
		}
	})
	return c
}
