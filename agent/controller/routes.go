package controller

import (
	"fmt"
	"net/netip"
	"slices"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

type routeTables struct {
	routes, policies     nameless
	routesOf, policiesOf *rows.Members[ovsdb.UUID]
	routings             *derive.Table[string, routing]
	// filledTables holds the named tables that have a route.
	filledTables *derive.Table[vpcTable, struct{}]
}

func (c *controller) addRoute(r *derive.Run, vpc objects.Key, route objects.Route) {
	c.addRouteOn(r, vpc.Name, vpc, route)
}

func (c *controller) addRouteOn(r *derive.Run, router string, owner objects.Key, route objects.Route) {
	c.addRouteBy(r, router, owner, route, "", c.toward(r, router, route.Via))
}

// addRouteBy takes the port, if it matters, and the address by which this router reaches the next hop.
func (c *controller) addRouteBy(r *derive.Run, router string, owner objects.Key, route objects.Route, port string, via netip.Addr) {
	t, policy := nb.LogicalRouterStaticRouteTable, nb.LogicalRouterStaticRoutePolicyDstIP
	if route.BySource {
		policy = nb.LogicalRouterStaticRoutePolicySrcIP
	}
	columns := []ovsdb.Field{t.IPPrefix.Is(route.To.String()), t.Nexthop.Is(via.String()), t.Policy.Is(policy), t.RouteTable.Is(route.Table)}
	if route.BySource {
		columns = append(columns, t.Options.Is(map[string]string{objects.LastResortOption: "true"}))
	}
	if port != "" {
		columns = append(columns, t.OutputPort.Is(port))
	}
	c.routesOf.Add(r, c.routers.Ref(r, router), c.routes.want(r, owner, columns...))
}

func (c *controller) addPolicy(r *derive.Run, vpc string, owner objects.Key, priority int64, match lflow.Match, action string, hops ...netip.Addr) {
	c.addPolicyFor(r, vpc, owner, "", priority, match, action, hops...)
}

func (c *controller) addPolicyFor(r *derive.Run, vpc string, owner objects.Key, rule string, priority int64, match lflow.Match, action string, hops ...netip.Addr) {
	t, reached := nb.LogicalRouterPolicyTable, []netip.Addr(nil)
	for _, hop := range hops {
		reached = append(reached, c.toward(r, vpc, hop))
	}
	c.policiesOf.Add(r, c.routers.Ref(r, vpc), c.policies.wantFor(r, owner, rule, t.Priority.Is(priority), t.Match.Is(match.String()), t.Action.Is(action), t.Nexthops.Is(textsOf(reached)...)))
}

func (c *controller) declareRoutes() {
	staticTable, policyTable := nb.LogicalRouterStaticRouteTable.Name, nb.LogicalRouterPolicyTable.Name
	c.routes, c.routesOf = c.ownByContent(staticTable), c.ownMembers(routerTable, nb.LogicalRouterTable.StaticRoutes, staticTable)
	c.policies, c.policiesOf = c.ownByContent(policyTable), c.ownMembers(routerTable, nb.LogicalRouterTable.Policies, policyTable)
	c.declareRoutings()
	derive.Each(c.routings, "routes", func(r *derive.Run, name string, g routing) {
		v, _ := c.vpcs.Get(r, name)
		c.addTableTransits(r, v)
		for _, route := range g.routes {
			if slices.Contains(c.nearest(r, name, g.equalHops[destinationOf(route)]), route.Via) {
				c.addOwnRoute(r, v, route)
			}
		}
		for _, p := range g.policies {
			c.addPolicy(r, name, v.Key(), p.priority, p.match, p.action, c.nearest(r, name, p.hops)...)
		}
		if v.IsClosed() {
			c.addPolicyFor(r, name, v.Key(), "it is invalid", closedRouter, lflow.IsIP, "drop")
		}
		if name == objects.DefaultVpc {
			c.addBuiltInRoutes(r, g)
			return
		}
		for _, gateway := range g.rerouting {
			c.leading.Emit(r, vpcFamily{Left: name, Right: lflow.FamilyOf(gateway)}, gateway)
		}
	})
}

// addOwnRoute makes one of the operator's.
func (c *controller) addOwnRoute(r *derive.Run, v *objects.Vpc, route objects.Route) {
	port, via := c.tableTransitToward(r, v, route)
	c.addRouteBy(r, v.Name, v.Key(), route, port, via)
}

// addDefaultRoutes gives one to each of the chosen tables that lacks its own.
func (c *controller) addDefaultRoutes(r *derive.Run, vpc string, via netip.Addr, chooses func(routeTable) bool) {
	g, _ := c.routings.Get(r, vpc)
	everywhere := netip.PrefixFrom(via, 0).Masked()
	for _, table := range g.tables {
		if chooses(table) && !g.hasDefault(table.name, everywhere) {
			c.addRoute(r, objects.KindVpc.Named(vpc), objects.Route{To: everywhere, Via: via, Table: table.name})
		}
	}
}

// addBuiltInRoutes lets every packet of the default Vpc through routing, so that the
// policies can lead it out. Those leave alone what the operator's own routes take.
func (c *controller) addBuiltInRoutes(r *derive.Run, g routing) {
	const vpc = objects.DefaultVpc
	for _, table := range g.tables {
		for _, route := range g.routes {
			if route.Table == table.name {
				c.addPolicy(r, vpc, defaultVpc, toRouted, lflow.And(c.usersOf(r, g, table), takenBy(route)), "allow")
			}
		}
	}
	peers, _ := c.peerings.Get(r, vpc)
	for _, l := range peers.links {
		c.addPolicy(r, vpc, defaultVpc, toRouted, inNetworks(lflow.Family.Dst, l.networks()...), "allow")
	}
	blocks, _ := c.segments.Get(r, objects.JoinSubnet)
	for _, b := range blocks {
		c.addDefaultRoutes(r, vpc, b.Gateway, func(routeTable) bool { return true })
	}
	c.addPolicy(r, vpc, defaultVpc, fromHost, lflow.Inport.Is(vpc+"-"+objects.JoinSubnet), "drop")
}

func takenBy(route objects.Route) lflow.Match {
	if route.BySource {
		return lflow.FamilyOf(route.Via).Src().In(route.To)
	}
	return lflow.FamilyOf(route.Via).Dst().In(route.To)
}

// usersOf matches the packets that the default Vpc routes by a table.
func (c *controller) usersOf(r *derive.Run, g routing, table routeTable) lflow.Match {
	const vpc = objects.DefaultVpc
	if len(g.tables) == 1 {
		return lflow.True
	}
	var ports []string
	for _, subnet := range table.subnets {
		ports = append(ports, vpc+"-"+subnet)
	}
	if c.isZone() {
		ports = append(ports, vpc+"-"+vpcTable{vpc, table.name}.transit())
	}
	if table.name != "" {
		return lflow.Inport.In(ports...)
	}
	peers, _ := c.peerings.Get(r, vpc)
	for _, l := range peers.links {
		ports = append(ports, vpc+"-"+l.remote)
	}
	for _, id := range c.interconnectLinksOf(vpc) {
		ports = append(ports, fmt.Sprint(vpc, "-interconnect_", id))
	}
	if len(ports) == 0 {
		return lflow.False
	}
	return lflow.Inport.In(ports...)
}
