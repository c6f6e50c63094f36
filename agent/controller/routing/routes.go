// Package routing makes the routes and policies of the Vpcs' routers, and holds the order of precedence among those.
package routing

import (
	"fmt"
	"net/netip"
	"slices"

	"kiln/agent/controller/address"
	"kiln/agent/controller/hosts"
	"kiln/agent/controller/network"
	"kiln/agent/controller/owned"
	"kiln/agent/controller/site"
	"kiln/agent/controller/transit"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
	"kiln/config"
	"kiln/datapath/lflow"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

// Routes is what each Vpc's router does with a packet.
type Routes struct {
	ByVpc *derive.Table[string, Routing]
	// filledTables holds the named tables that have a route.
	filledTables *derive.Table[owned.RouteTable, struct{}]
	// Leading takes, for each custom Vpc and IP family that has a way out, addresses of its router.
	Leading     *derive.Collector[VpcFamily, netip.Addr]
	sessionRows *derive.Index[owned.Session, ovsdb.UUID, nb.BFD]

	engine      *derive.Engine
	north       *rows.Feed
	site        site.Site
	clusters    config.Interconnect
	vpcs        *derive.Table[string, *objects.Vpc]
	writers     *owned.Northbound
	routers     *owned.Routers
	subnets     *network.Subnets
	paths       *transit.Paths
	peerings    *derive.Table[string, network.Peerings]
	assignments *address.Assignments
	everyHost   *derive.Index[rows.Only, string, hosts.Host]
}

// New checks and makes the routes and policies of each Vpc.
func New(engine *derive.Engine, north *rows.Feed, site site.Site, clusters config.Interconnect, vpcs *derive.Table[string, *objects.Vpc],
	writers *owned.Northbound, subnets *network.Subnets, paths *transit.Paths, peerings *derive.Table[string, network.Peerings],
	assignments *address.Assignments, everyHost *derive.Index[rows.Only, string, hosts.Host],
) *Routes {
	rs := &Routes{
		engine: engine, north: north, site: site, clusters: clusters, vpcs: vpcs, writers: writers, routers: writers.Routers,
		subnets: subnets, paths: paths, peerings: peerings, assignments: assignments, everyHost: everyHost,
	}
	rs.Leading = derive.NewCollector[VpcFamily, netip.Addr](rs.engine, "Vpc's way out")
	rs.sessionRows = rs.readSessions()
	rs.declareRoutings()
	derive.Each(rs.ByVpc, "routes", func(r *derive.Run, name string, g Routing) {
		v := rs.vpcs.Must(r, name)
		rs.paths.AddTableTransits(r, v)
		for _, route := range g.Routes {
			if session, isWatched := g.watch.sessions[route]; isWatched {
				rs.addWatchedRoute(r, v, g, route, session)
			} else if slices.Contains(rs.paths.Nearest(r, name, g.equalHops[destinationOf(route)]), route.Via) {
				rs.addOwnRoute(r, v, route)
			}
		}
		for _, subnet := range g.watch.probed {
			rs.addProber(r, v.Key(), subnet, g.watch.port)
		}
		for _, p := range g.policies {
			rs.AddPolicy(r, name, v.Key(), p.priority, p.match, p.action, rs.paths.Nearest(r, name, p.hops)...)
		}
		if v.IsClosed() {
			rs.AddPolicyFor(r, name, v.Key(), "it is invalid", closedRouter, lflow.IsIP, "drop")
		}
		if name == objects.DefaultVpc {
			rs.addBuiltInRoutes(r, g)
			return
		}
		for _, gateway := range g.rerouting {
			rs.Leading.Emit(r, VpcFamily{Vpc: name, Family: lflow.FamilyOf(gateway)}, gateway)
		}
	})
	return rs
}

func (rs *Routes) addRoute(r *derive.Run, vpc objects.Key, route objects.Route) {
	rs.AddRouteOn(r, vpc.Name, vpc, route)
}

func (rs *Routes) AddRouteOn(r *derive.Run, router string, owner objects.Key, route objects.Route) {
	rs.addRouteBy(r, router, owner, route, "", rs.paths.Toward(r, router, route.Via))
}

// addRouteBy takes the port, if it matters, and the address by which this router reaches the next hop.
func (rs *Routes) addRouteBy(r *derive.Run, router string, owner objects.Key, route objects.Route, port string, via netip.Addr) {
	columns := columnsOf(route, via)
	if port != "" {
		columns = append(columns, nb.LogicalRouterStaticRouteTable.OutputPort.Is(port))
	}
	rs.routers.AddStaticRoute(r, router, owner, columns...)
}

func columnsOf(route objects.Route, via netip.Addr) []ovsdb.Field {
	t, policy := nb.LogicalRouterStaticRouteTable, nb.LogicalRouterStaticRoutePolicyDstIP
	if route.BySource {
		policy = nb.LogicalRouterStaticRoutePolicySrcIP
	}
	columns := []ovsdb.Field{
		t.IPPrefix.Is(route.To.String()), t.Nexthop.Is(via.String()), t.Policy.Is(policy), t.RouteTable.Is(route.Table),
	}
	if route.BySource {
		columns = append(columns, t.Options.Is(map[string]string{objects.LastResortOption: "true"}))
	}
	return columns
}

func (rs *Routes) AddPolicy(r *derive.Run, vpc string, owner objects.Key, priority int64, match lflow.Match, action string,
	hops ...netip.Addr,
) {
	rs.AddPolicyFor(r, vpc, owner, "", priority, match, action, hops...)
}

func (rs *Routes) AddPolicyFor(r *derive.Run, vpc string, owner objects.Key, rule string, priority int64, match lflow.Match, action string,
	hops ...netip.Addr,
) {
	t, reached := nb.LogicalRouterPolicyTable, []netip.Addr(nil)
	for _, hop := range hops {
		reached = append(reached, rs.paths.Toward(r, vpc, hop))
	}
	rs.routers.AddPolicy(r, vpc, owner, rule, t.Priority.Is(priority), t.Match.Is(match.String()), t.Action.Is(action),
		t.Nexthops.Is(owned.Texts(reached)...))
}

// addOwnRoute makes one of the operator's.
func (rs *Routes) addOwnRoute(r *derive.Run, v *objects.Vpc, route objects.Route) {
	port, via := rs.paths.TableTransitToward(r, v, route)
	rs.addRouteBy(r, v.Name, v.Key(), route, port, via)
}

// AddDefaultRoutes gives one to each of the chosen tables that lacks its own.
func (rs *Routes) AddDefaultRoutes(r *derive.Run, vpc string, via netip.Addr, chooses func(RouteTable) bool) {
	g := rs.ByVpc.OrZero(r, vpc)
	everywhere := netip.PrefixFrom(via, 0).Masked()
	for _, table := range g.tables {
		if chooses(table) && !g.hasDefault(table.Name, everywhere) {
			rs.addRoute(r, objects.KindVpc.Named(vpc), objects.Route{To: everywhere, Via: via, Table: table.Name})
		}
	}
}

// addBuiltInRoutes lets every packet of the default Vpc through routing, so that the
// policies can lead it out. Those leave alone what the operator's own routes take.
func (rs *Routes) addBuiltInRoutes(r *derive.Run, g Routing) {
	const vpc = objects.DefaultVpc
	for _, table := range g.tables {
		for _, route := range g.Routes {
			if route.Table == table.Name {
				rs.AddPolicy(r, vpc, owned.DefaultVpc, ToRouted, lflow.And(rs.usersOf(r, g, table), takenBy(route)), "allow")
			}
		}
	}
	peers := rs.peerings.OrZero(r, vpc)
	for _, l := range peers.Links {
		rs.AddPolicy(r, vpc, owned.DefaultVpc, ToRouted, owned.InNetworks(lflow.Family.Dst, l.Networks()...), "allow")
	}
	blocks := rs.subnets.Blocks.OrZero(r, objects.JoinSubnet)
	for _, b := range blocks {
		rs.AddDefaultRoutes(r, vpc, b.Gateway, func(RouteTable) bool { return true })
	}
	rs.AddPolicy(r, vpc, owned.DefaultVpc, fromHost, lflow.Inport.Is(vpc+"-"+objects.JoinSubnet), "drop")
}

func takenBy(route objects.Route) lflow.Match {
	if route.BySource {
		return lflow.FamilyOf(route.Via).Src().In(route.To)
	}
	return lflow.FamilyOf(route.Via).Dst().In(route.To)
}

// usersOf matches the packets that the default Vpc routes by a table.
func (rs *Routes) usersOf(r *derive.Run, g Routing, table RouteTable) lflow.Match {
	const vpc = objects.DefaultVpc
	if len(g.tables) == 1 {
		return lflow.True
	}
	var ports []string
	for _, subnet := range table.subnets {
		ports = append(ports, vpc+"-"+subnet)
	}
	ports = append(ports, rs.paths.TransitPortsOf(owned.RouteTable{Vpc: vpc, Table: table.Name})...)
	if table.Name != "" {
		return lflow.Inport.In(ports...)
	}
	peers := rs.peerings.OrZero(r, vpc)
	for _, l := range peers.Links {
		ports = append(ports, vpc+"-"+l.Remote)
	}
	for _, id := range rs.interconnectLinksOf(vpc) {
		ports = append(ports, fmt.Sprint(vpc, "-interconnect_", id))
	}
	if len(ports) == 0 {
		return lflow.False
	}
	return lflow.Inport.In(ports...)
}
