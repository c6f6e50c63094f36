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

// The priorities of the default Vpc's own policies, beside which a Vpc's policyRoutes stand.
const (
	toSubnet     = 31000
	toNode       = 30000
	toRouted     = 29600
	fromHost     = 29500
	viaGateway   = 29001
	viaLocalHost = 29000
)

type routeTables struct {
	routes, policies     nameless
	routesOf, policiesOf *rows.Members[ovsdb.UUID]
}

func (c *controller) addRoute(r *derive.Run, vpc objects.Key, route objects.Route) {
	t, policy := nb.LogicalRouterStaticRouteTable, nb.LogicalRouterStaticRoutePolicyDstIP
	if route.BySource {
		policy = nb.LogicalRouterStaticRoutePolicySrcIP
	}
	c.routesOf.Add(r, c.routers.Ref(r, vpc.Name), c.routes.want(r, vpc, t.IPPrefix.Is(route.To.String()), t.Nexthop.Is(route.Via.String()), t.Policy.Is(policy), t.RouteTable.Is(route.Table)))
}

func (c *controller) addPolicy(r *derive.Run, vpc string, owner objects.Key, priority int64, match lflow.Match, action string, hops ...netip.Addr) {
	t, texts := nb.LogicalRouterPolicyTable, []string(nil)
	for _, hop := range hops {
		texts = append(texts, hop.String())
	}
	c.policiesOf.Add(r, c.routers.Ref(r, vpc), c.policies.want(r, owner, t.Priority.Is(priority), t.Match.Is(match.String()), t.Action.Is(action), t.Nexthops.Is(texts...)))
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
		if !slices.ContainsFunc(own, func(route objects.Route) bool { return route.To == everywhere && !route.BySource && route.Table == "" }) {
			c.addRoute(r, defaultVpc, objects.Route{To: everywhere, Via: b.Gateway})
		}
	}
	c.addPolicy(r, objects.DefaultVpc, defaultVpc, fromHost, lflow.Inport.Is(objects.DefaultVpc+"-"+objects.JoinSubnet), "drop")
}
