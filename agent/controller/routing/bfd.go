package routing

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"kiln/agent/controller/owned"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/ipam"
	"kiln/agent/objects"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

// A watch is the BFD that a Vpc's routes ask for, as far as it can run.
type watch struct {
	sessions map[objects.Route]owned.Session
	// probed holds the Subnets on which the Vpc's bfdPort is needed.
	probed []string
	port   objects.BFDPort
}

// takeWatch comes after takeRoutes. A route that cannot be watched stays in force without.
func (rs *Routes) takeWatch(r *derive.Run, g *Routing, v *objects.Vpc, neighbors neighborhoods) (first status.Refusal) {
	port, errs := v.Spec.BFDPort()
	if len(errs) > 0 {
		first = status.Refuse(objects.ReasonInvalid, "%s; the port is left out", objects.Summarize(errs))
	}
	g.watch = watch{sessions: map[objects.Route]owned.Session{}, port: port}
	for i, written := range v.Spec.StaticRoutes {
		route, isValid := written.Parse()
		hops := g.equalHops[destinationOf(route)]
		isAsked := written.BFDID != "" || v.Spec.EnableBFD && len(hops) > 1
		if !isValid || !isAsked || !slices.Contains(hops, route.Via) || neighbors.check(route.Via).IsRefused() {
			continue
		}
		n := neighbors.find(route.Via)
		fault := rs.checkWatch(r, port, route.Via, neighbors)
		switch {
		case fault.IsRefused():
			first = cmp.Or(first, fault.At(fmt.Sprintf("spec.staticRoutes[%d] is used without BFD", i)))
		case n.gatewayPort != "":
			g.watch.sessions[route] = owned.Session{Port: n.gatewayPort, Hop: route.Via}
		default:
			g.watch.sessions[route] = owned.Session{Port: proberPortOn(n.subnet), Hop: route.Via}
			if !slices.Contains(g.watch.probed, n.subnet) {
				g.watch.probed = append(g.watch.probed, n.subnet)
			}
		}
	}
	return first
}

// checkWatch takes a next hop that has passed check.
func (rs *Routes) checkWatch(r *derive.Run, port objects.BFDPort, hop netip.Addr, neighbors neighborhoods) status.Refusal {
	n := neighbors.find(hop)
	source := ipam.OfFamily(port.IPs, hop.Is4())
	switch {
	case rs.site.IsSplit():
		return status.Refuse(objects.ReasonNotInZones, "each Node has its own router, and would not learn what another's BFD finds")
	case n.gatewayPort != "":
		return status.Refusal{}
	case n.subnet == "" || n.subnet == objects.JoinSubnet || rs.subnets.Layouts.Must(r, n.subnet).Vlan != "":
		return status.Refuse(objects.ReasonBadNextHop, "%v is neither on an external Subnet of the Vpc nor among its overlay's Pods", hop)
	case !source.IsValid():
		return status.Refuse(objects.ReasonBadNextHop, "to watch %v, the Vpc needs a bfdPort with an address of that IP family", hop)
	case slices.ContainsFunc(neighbors, func(n neighborhood) bool { return !n.isDoubtful && n.router.Contains(source) }):
		return status.Refuse(objects.ReasonOverlap, "spec.bfdPort.ip %v must be outside the Vpc's networks, or a Pod could have it", source)
	case len(rs.proberNodes(r, n.subnet, port)) == 0:
		return status.Refuse(objects.ReasonNoGateway, "spec.bfdPort.nodeSelector finds no Node")
	}
	return status.Refusal{}
}

func (rs *Routes) readSessions() *derive.Index[owned.Session, ovsdb.UUID, nb.BFD] {
	return derive.NewIndex(rows.Read(rs.north, nb.BFDTable.Table), func(_ ovsdb.UUID, row nb.BFD) (owned.Session, bool) {
		return owned.SessionOf(row)
	})
}

// stateOf is empty for a session that northd has not seen yet.
func (rs *Routes) stateOf(r *derive.Run, session owned.Session) string {
	_, row, exists := rs.sessionRows.First(r, session)
	if !exists {
		return ""
	}
	state, _ := row.Status()
	return state
}

// addWatchedRoute makes a route that northd takes away while its next hop is dead. If it took all of a destination's, the packets
// would follow a shorter route, such as the way out. So the last that lives, or else each, is there without BFD too.
func (rs *Routes) addWatchedRoute(r *derive.Run, v *objects.Vpc, g Routing, route objects.Route, session owned.Session) {
	row := rs.writers.Sessions.Add(r, v.Key(), session)
	rs.routers.AddStaticRoute(r, v.Name, v.Key(), append(columnsOf(route, route.Via), nb.LogicalRouterStaticRouteTable.BFD.Is(row))...)
	othersLive := slices.ContainsFunc(g.equalHops[destinationOf(route)], func(hop netip.Addr) bool {
		other := route
		other.Via = hop
		its, isWatched := g.watch.sessions[other]
		return hop != route.Via && (!isWatched || rs.stateOf(r, its) == nb.BFDStatusUp)
	})
	if !othersLive {
		rs.addOwnRoute(r, v, route)
	}
}

// CheckNextHops names the first of a Vpc's that does not answer BFD.
func (rs *Routes) CheckNextHops(r *derive.Run, g Routing) status.Refusal {
	for _, route := range g.Routes {
		session, isWatched := g.watch.sessions[route]
		if isWatched && slices.Contains([]string{nb.BFDStatusDown, nb.BFDStatusInit}, rs.stateOf(r, session)) {
			return status.Refuse(objects.ReasonNextHopDown, "the next hop %v does not answer BFD", route.Via)
		}
	}
	return status.Refusal{}
}
