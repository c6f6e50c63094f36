package northd

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/datapath/ether"
	"kiln/datapath/lflow"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

// routeKind breaks the tie between prefixes of one length: the higher wins.
type routeKind int

const (
	bySource routeKind = iota
	byDestination
	connected
	routeKinds
)

type routeKey struct {
	router ovsdb.UUID
	prefix netip.Prefix
	kind   routeKind
	// inport keeps a link-local route to its link.
	inport string
}

// A hop is where a route leads. With no port, the route discards.
type hop struct {
	// via is not valid if the destination itself is the next hop.
	via, source netip.Addr
	port        string
	mac         ether.MAC
	origin      ovsdb.UUID
}

func (n *northd) declareRoutes() {
	routes := derive.NewCollector[routeKey, hop](n.engine, "route")
	derive.Each(n.routerPorts, "connected route", func(r *derive.Run, id ovsdb.UUID, p routerPort) {
		for _, network := range p.IPs {
			key := routeKey{router: p.router, prefix: network.Masked(), kind: connected}
			if network.Addr().Is6() && network.Addr().IsLinkLocalUnicast() {
				key.inport = p.name
			}
			routes.Emit(r, key, hop{source: network.Addr(), port: p.name, mac: p.MAC, origin: id})
		}
	})
	n.declareStaticRoutes(routes)
	chosen := derive.Merge(routes, func(key routeKey, hops []hop) (hop, error) {
		if slices.ContainsFunc(hops, func(h hop) bool { return h.via != hops[0].via || h.port != hops[0].port }) {
			return hops[0], fmt.Errorf("%v has several next hops, and ECMP is not implemented: only that on %q is used", key.prefix, hops[0].port)
		}
		return hops[0], nil
	})
	chosen.Describe(func(key routeKey) string { return n.datapaths.Subject(key.router) })

	n.onEvery(routerKind, "no route", func(f flowSet) { f.add(routerRoute, 0, lflow.True, lflow.Drop) })
	derive.Each(chosen, "route flow", func(r *derive.Run, key routeKey, h hop) { addRoute(n.flowsOn(r, key.router, h.origin), key, h) })
}

func (n *northd) declareStaticRoutes(routes *derive.Collector[routeKey, hop]) {
	routeRows := rows.Read(n.nb, nb.LogicalRouterStaticRouteTable.Table)
	members := rows.ReadMembers(n.nb, nb.LogicalRouterTable.Table, nb.LogicalRouterTable.StaticRoutes)
	portsOf := derive.NewIndex(n.routerPorts, func(_ ovsdb.UUID, p routerPort) (ovsdb.UUID, bool) { return p.router, true })
	derive.Each(members, "static route", func(r *derive.Run, member derive.Pair[ovsdb.UUID, ovsdb.UUID], _ struct{}) {
		row, ok := routeRows.Get(r, member.Right)
		if !ok || !n.bound.Has(r, member.Left) {
			return
		}
		key, h, err := parseRoute(row)
		if err == nil && row.Nexthop() != "discard" {
			var ports []routerPort
			for _, p := range portsOf.All(r, member.Left) {
				ports = append(ports, p)
			}
			err = h.choosePort(ports, key.prefix)
		}
		if key.router = member.Left; err != nil {
			r.Problem("the route to %q is left out: %v", row.IPPrefix(), err)
			return
		}
		routes.Emit(r, key, h)
	})
}

func parseRoute(row nb.LogicalRouterStaticRoute) (key routeKey, h hop, err error) {
	if row.RouteTable() != "" {
		return key, h, errors.New("route tables are not implemented")
	}
	prefix, err := ether.ParseIP(row.IPPrefix())
	if err != nil {
		return key, h, err
	}
	key, h = routeKey{prefix: prefix.Masked(), kind: byDestination}, hop{origin: row.UUID()}
	if policy, _ := row.Policy(); policy == nb.LogicalRouterStaticRoutePolicySrcIP {
		key.kind = bySource
	}
	if row.Nexthop() == "discard" {
		return key, h, nil
	}
	if h.port, _ = row.OutputPort(); row.Nexthop() == "" && h.port != "" {
		return key, h, nil
	}
	via, err := ether.ParseIP(row.Nexthop())
	if h.via = via.Addr(); err == nil && (!via.IsSingleIP() || h.via.Is4() != prefix.Addr().Is4()) {
		err = fmt.Errorf("the next hop %s is not one address of the route's IP family", row.Nexthop())
	}
	return key, h, err
}

// choosePort finds the network that has the next hop. On a port that the route
// names, any network of the family will do.
func (h *hop) choosePort(ports []routerPort, to netip.Prefix) error {
	named, best := h.port, -2
	for _, p := range ports {
		for _, network := range p.IPs {
			length := network.Bits()
			if !network.Contains(h.via) {
				length = -1
			}
			if length > best && network.Addr().Is4() == to.Addr().Is4() && (p.name == named || named == "" && length >= 0) {
				h.port, h.mac, h.source, best = p.name, p.MAC, network.Addr(), length
			}
		}
	}
	switch {
	case h.source.IsValid():
		return nil
	case named != "":
		return fmt.Errorf("the router has no port %q with an address of that IP family", named)
	}
	return fmt.Errorf("the next hop %v is on none of the router's networks", h.via)
}

func addRoute(f flowSet, key routeKey, h hop) {
	family := lflow.FamilyOf(key.prefix.Addr())
	match, priority := family.Dst().In(key.prefix), 1+key.prefix.Bits()*int(routeKinds)+int(key.kind)
	if key.kind == bySource {
		match = family.Src().In(key.prefix)
	}
	if key.inport != "" {
		match = lflow.And(lflow.Inport.Is(key.inport), match)
	}
	if h.port == "" {
		f.add(routerRoute, priority, match, lflow.Drop)
		return
	}
	actions := lflow.Actions{lflow.DecTTL, lflow.Move(nextHop(family), family.Dst())}
	if h.via.IsValid() {
		actions[1] = lflow.Set(nextHop(family), h.via)
	}
	if family == lflow.IPv4 {
		actions = append(actions, lflow.Set(arpSource, h.source))
	} else if h.via.IsValid() {
		addSolicitation(f, h.via)
	}
	f.add(routerRoute, priority, match, append(actions,
		lflow.Set(lflow.EthSrc, h.mac), lflow.Set(lflow.Outport, h.port), lflow.Set(lflow.FlagsLoopback, true), lflow.Next)...)
}
