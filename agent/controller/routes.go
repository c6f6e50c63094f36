package controller

import (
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
}

func (c *controller) addRoute(r *derive.Run, vpc objects.Key, route objects.Route) {
	c.addRouteOn(r, vpc.Name, vpc, route)
}

func (c *controller) addRouteOn(r *derive.Run, router string, owner objects.Key, route objects.Route) {
	t, policy := nb.LogicalRouterStaticRouteTable, nb.LogicalRouterStaticRoutePolicyDstIP
	if route.BySource {
		policy = nb.LogicalRouterStaticRoutePolicySrcIP
	}
	c.routesOf.Add(r, c.routers.Ref(r, router), c.routes.want(r, owner, t.IPPrefix.Is(route.To.String()), t.Nexthop.Is(c.toward(r, router, route.Via).String()), t.Policy.Is(policy), t.RouteTable.Is(route.Table)))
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
	routeTable, policyTable := nb.LogicalRouterStaticRouteTable.Name, nb.LogicalRouterPolicyTable.Name
	c.routes, c.routesOf = c.ownByContent(routeTable), c.ownMembers(routerTable, nb.LogicalRouterTable.StaticRoutes, routeTable)
	c.policies, c.policiesOf = c.ownByContent(policyTable), c.ownMembers(routerTable, nb.LogicalRouterTable.Policies, policyTable)
	derive.Each(c.vpcs, "routes", func(r *derive.Run, name string, v *objects.Vpc) {
		for _, route := range v.Routes() {
			c.addRoute(r, v.Key(), route)
		}
		for _, p := range v.Spec.PolicyRoutes {
			if hops, errs := p.NextHops(""); len(errs) == 0 {
				match, _ := lflow.ParseMatch(p.Match)
				c.addPolicy(r, name, v.Key(), p.Priority, match, p.Action, hops...)
			}
		}
		if v.IsClosed() {
			c.addPolicyFor(r, name, v.Key(), "it is invalid", closedRouter, lflow.IsIP, "drop")
		}
		if name == objects.DefaultVpc {
			c.addDefaultRoutes(r, v.Routes())
		}
	})
}

// addDefaultRoutes lets every packet through routing, so that the policies can lead it
// out. Those leave alone what the operator's own routes take.
func (c *controller) addDefaultRoutes(r *derive.Run, own []objects.Route) {
	for _, route := range own {
		field := lflow.FamilyOf(route.Via).Dst()
		if route.BySource {
			field = lflow.FamilyOf(route.Via).Src()
		}
		if route.Table == "" {
			c.addPolicy(r, objects.DefaultVpc, defaultVpc, toRouted, field.In(route.To), "allow")
		}
	}
	blocks, _ := c.segments.Get(r, objects.JoinSubnet)
	for _, b := range blocks {
		everywhere := netip.PrefixFrom(b.Gateway, 0).Masked()
		if !slices.ContainsFunc(own, func(route objects.Route) bool { return route.IsDefault(everywhere) }) {
			c.addRoute(r, defaultVpc, objects.Route{To: everywhere, Via: b.Gateway})
		}
	}
	c.addPolicy(r, objects.DefaultVpc, defaultVpc, fromHost, lflow.Inport.Is(objects.DefaultVpc+"-"+objects.JoinSubnet), "drop")
}
