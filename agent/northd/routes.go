package northd

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/northd/pipeline"
	"kiln/agent/objects"
	"kiln/datapath/ether"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

// routeKind breaks the tie between prefixes of one length: the higher wins.
type routeKind int

const (
	bySource routeKind = iota
	// learned is a route of a routing protocol.
	learned
	byDestination
	// learnedConnected is another zone's network, which like a connected one is in every table.
	learnedConnected
	connected
	routeKinds
)

// These are above every route.
const (
	replyPriority  = 10300
	streamPriority = 10450
)

type routeKey struct {
	router ovsdb.UUID
	prefix netip.Prefix
	kind   routeKind
	table  string
	// inport keeps a link-local route to its link.
	inport string
	// isLastResort puts a route by source below all by destination but the default, as Kube-OVN's northd does.
	isLastResort bool
}

func (k routeKey) priority() int {
	const longestPrefix = 128
	priority := 1 + k.prefix.Bits()*int(routeKinds) + int(k.kind)
	switch {
	case k.prefix.Bits() == 0:
		return priority
	case k.isLastResort:
		return int(routeKinds) + k.prefix.Bits()
	}
	return longestPrefix + priority
}

// A hop is where a route or a policy leads. With no port, the route discards.
type hop struct {
	port string
	// via is not valid if the destination itself is the next hop.
	via, source netip.Addr
	mac         ether.MAC
	// backup is the static route that gave the hop.
	backup backup
}

type route struct {
	hop
	symmetric  bool
	hashFields []string
	origin     ovsdb.UUID
}

func (n *northd) declareRoutes() {
	n.claimColumns("Logical_Router", "static_routes")
	n.claimOptions("Logical_Router_Port", "route_table")
	n.claimColumns("Logical_Router_Static_Route", "ip_prefix nexthop policy output_port route_table bfd selection_fields")
	n.claimOptions("Logical_Router_Static_Route", "ecmp_symmetric_reply origin kiln-last-resort")
	sessions := n.openBFD()
	routes := derive.NewCollector[routeKey, route](n.engine, "route")
	derive.Each(n.routerPorts, "connected route", func(r *derive.Run, id ovsdb.UUID, p routerPort) {
		for _, network := range p.IPs {
			key := routeKey{router: p.router, prefix: network.Masked(), kind: connected}
			if network.Addr().Is6() && network.Addr().IsLinkLocalUnicast() {
				key.inport = p.name
			}
			routes.Emit(r, key, route{hop: hop{port: p.name, source: network.Addr(), mac: p.MAC}, origin: id})
		}
	})
	n.declareStaticRoutes(routes, sessions)
	n.declareLearnedRoutes(routes)
	choices := derive.Merge(routes, func(key routeKey, list []route) ([]route, error) {
		list = slices.CompactFunc(list, func(a, b route) bool { return a.port == b.port && a.via == b.via })
		if len(list) > 1 && list[0].port == "" {
			return list[1:], fmt.Errorf("%v is both discarded and routed, and is routed", key.prefix)
		}
		return list, nil
	})
	choices.Describe(func(key routeKey) string { return n.datapaths.Subject(key.router) })
	n.onEvery(routerKind, "no route", func(f flowSet) { f.add(pipeline.RouterInIPRouting, 0, lflow.True, lflow.Drop) })
	derive.Each(choices, "route flows", n.addRoute)
	n.declarePolicies(sessions)
	sessions.declare()
}

func (n *northd) declareStaticRoutes(routes *derive.Collector[routeKey, route], sessions bfdSessions) {
	routeRows := rows.Read(n.nb, nb.LogicalRouterStaticRouteTable.Table)
	members := rows.ReadMembers(n.nb, nb.LogicalRouterTable.Table, nb.LogicalRouterTable.StaticRoutes)
	members.Describe(func(m link) string { return routeRows.Subject(m.Right) })
	derive.Each(members, "static route", func(r *derive.Run, m link, _ struct{}) {
		row, ok := routeRows.Get(r, m.Right)
		if !ok || !n.bound.Has(r, m.Left) {
			return
		}
		kind := rowKind[nb.LogicalRouterStaticRoute]{
			view: nb.LogicalRouterStaticRouteTable.View,
			check: func(row nb.LogicalRouterStaticRoute) error {
				_, _, err := n.parseRoute(r, m.Left, row)
				return err
			},
			restricts: func(row nb.LogicalRouterStaticRoute) bool { return row.Nexthop() == discard },
		}
		for _, v := range inForce(n, r, kind, row.Row) {
			key, way, _ := n.parseRoute(r, m.Left, v.row)
			way.backup = v.backup
			if v.closes {
				for _, key.prefix = range halvesOf(v.row.IPPrefix()) {
					routes.Emit(r, key, way)
				}
				continue
			}
			if router := n.routers.OrZero(r, m.Left); way.symmetric && router.chassis == "" {
				r.Problem("ecmp_symmetric_reply on the route to %v is without effect unless options:chassis is set", key.prefix)
				way.symmetric = false
			}
			if session, _ := v.row.BFD(); sessions.allows(r, way.via, session) {
				routes.Emit(r, key, way)
				if _, p, _ := n.routerPortsByName.First(r, way.port); p.exchange.advertises.static {
					n.advertise(r, p, key.prefix, "")
				}
			}
		}
	})
}

const discard = "discard"

// halvesOf returns prefixes that win over just the default route, in the family of a faulty one.
func halvesOf(faulty string) []netip.Prefix {
	if strings.Contains(faulty, ":") {
		return []netip.Prefix{netip.MustParsePrefix("::/1"), netip.MustParsePrefix("8000::/1")}
	}
	return []netip.Prefix{netip.MustParsePrefix("0.0.0.0/1"), netip.MustParsePrefix("128.0.0.0/1")}
}

func (n *northd) parseRoute(r *derive.Run, router ovsdb.UUID, row nb.LogicalRouterStaticRoute) (routeKey, route, error) {
	prefix, err := ether.ParseIP(row.IPPrefix())
	key := routeKey{router: router, prefix: prefix.Masked(), kind: byDestination, table: row.RouteTable()}
	if policy, _ := row.Policy(); policy == nb.LogicalRouterStaticRoutePolicySrcIP {
		key.kind = bySource
		key.isLastResort = ovsdb.IsTrue(row.Options().Get(objects.LastResortOption))
	} else if row.Options().Get("origin") == "connected" {
		key.kind, key.table = learnedConnected, ""
	}
	way := route{
		symmetric: ovsdb.IsTrue(row.Options().Get("ecmp_symmetric_reply")), hashFields: row.SelectionFields().Slice(), origin: row.UUID(),
	}
	if port, _ := row.OutputPort(); err == nil && row.Nexthop() != discard {
		way.hop, err = n.findHop(r, router, row.Nexthop(), port, lflow.FamilyOf(prefix.Addr()))
	}
	if err != nil {
		return key, way, fmt.Errorf("the route to %q: %w", row.IPPrefix(), err)
	}
	return key, way, nil
}

// findHop finds the network that has the next hop. On a port that is named, any
// network of the family will do.
func (n *northd) findHop(r *derive.Run, router ovsdb.UUID, nexthop, port string, family lflow.Family) (h hop, err error) {
	if nexthop != "" || port == "" {
		via, err := ether.ParseIP(nexthop)
		h.via = via.Addr()
		if err != nil || !via.IsSingleIP() {
			return h, fmt.Errorf("the next hop %q is not one IP address", nexthop)
		}
		family = lflow.FamilyOf(h.via)
	}
	if port == "" {
		for _, a := range n.attachmentsFor(r, router, h.via) {
			p := n.routerPorts.OrZero(r, a.port)
			return hop{port: p.name, via: h.via, source: a.address.Addr(), mac: p.MAC}, nil
		}
		return h, fmt.Errorf("the next hop %v is on none of the router's networks", h.via)
	}
	_, p, _ := n.routerPortsByName.First(r, port)
	h.port = p.name
	h.mac = p.MAC
	h.source = p.address(family)
	if at := slices.IndexFunc(p.IPs, func(network netip.Prefix) bool { return network.Contains(h.via) }); at >= 0 {
		h.source = p.IPs[at].Addr()
	}
	if p.router != router || !h.source.IsValid() {
		return h, fmt.Errorf("the router has no port %q with an address of that IP family", port)
	}
	return h, nil
}

// take returns the actions that send a packet to the hop.
func (h hop) take(f flowSet) lflow.Actions {
	family := lflow.FamilyOf(h.source)
	actions := lflow.Actions{lflow.Move(pipeline.NextHop(family), family.Dst()), lflow.Set(pipeline.HopIsIPv4, family == lflow.IPv4)}
	if h.via.IsValid() {
		actions[0] = lflow.Set(pipeline.NextHop(family), h.via)
	}
	if family == lflow.IPv4 {
		actions = append(actions, lflow.Set(pipeline.ARPSource, h.source))
	} else if h.via.IsValid() {
		addSolicitation(f, h.via)
	}
	return append(actions, lflow.Set(lflow.EthSrc, h.mac), lflow.Set(lflow.Outport, h.port), lflow.Set(lflow.FlagsLoopback, true))
}

// A fork is a stage that may choose among hops, and the two that follow it.
type fork struct{ choose, take, past pipeline.Stage }

// add needs no number for a set of hops: the second stage finds it by the same match.
func (k fork) add(f flowSet, priority int, match lflow.Match, first lflow.Actions, hops []hop, selection []string) {
	if len(hops) == 1 {
		f.backing(hops[0].backup).add(k.choose, priority, match,
			slices.Concat(first, hops[0].take(f), lflow.Actions{pipeline.JumpTo(k.past)})...)
		return
	}
	for i, h := range hops {
		f.backing(h.backup).add(k.take, priority, lflow.And(match, pipeline.ChosenHop.Is(uint64(i+1))), append(h.take(f), lflow.Next)...)
	}
	if slices.Contains(selection, "tp_src") || slices.Contains(selection, "tp_dst") {
		// A field that the packet lacks is left out of the hash.
		selection = slices.Concat([]string{"ip_proto"}, hashFields(selection, of.TCP), hashFields(selection, of.UDP),
			hashFields(selection, of.SCTP))
		slices.Sort(selection)
	}
	f.add(k.choose, priority, match, then(first, lflow.Select(pipeline.ChosenHop, len(hops), slices.Compact(selection)...))...)
}

func (n *northd) addRoute(r *derive.Run, key routeKey, ways []route) {
	f := n.flowsOn(r, key.router, ways[0].origin)
	family := lflow.FamilyOf(key.prefix.Addr())
	near, far := family.Src(), family.Dst()
	if key.kind == bySource {
		near, far = far, near
	}
	match := far.In(key.prefix)
	priority := key.priority()
	if key.inport != "" {
		match = lflow.And(lflow.Inport.Is(key.inport), match)
	}
	if names, hasTables := n.routeTables.Get(r, key.router); key.table != "" && !slices.Contains(names, key.table) {
		return
	} else if hasTables && key.kind < learnedConnected {
		match = lflow.And(pipeline.RouteTable.Is(numberIn(names, key.table)), match)
	}
	if ways[0].port == "" {
		f.backing(ways[0].backup).add(pipeline.RouterInIPRouting, priority, match, lflow.Drop)
		return
	}
	var hops []hop
	var selection []string
	for _, way := range ways {
		hops = append(hops, way.hop)
		if len(selection) == 0 {
			selection = slices.Clone(way.hashFields)
		}
		if way.symmetric {
			n.addSymmetry(f, way.hop, match, near.In(key.prefix))
		}
	}
	fork{pipeline.RouterInIPRouting, pipeline.RouterInIPRoutingECMP, pipeline.RouterInPolicy}.add(f, priority, match,
		lflow.Actions{lflow.DecTTL}, hops, selection)
}

// addSymmetry notes in a connection the neighbour that it came by, and sends its answers there.
func (n *northd) addSymmetry(f flowSet, h hop, outward, inward lflow.Match) {
	port := n.boundPorts.OrZero(f.run, h.port)
	noted := lflow.CTReplyPort.Is(uint64(cmp.Or(port.key, 1<<16-1)))
	inward = lflow.And(lflow.Inport.Is(h.port), inward)
	f.add(pipeline.RouterInDefrag, 90, lflow.Or(inward, outward), lflow.CTNext(lflow.DNATZone))
	f.add(pipeline.RouterInECMPStateful, 100, lflow.And(inward, lflow.Or(lflow.CTNew, lflow.CTEstablished)),
		lflow.CTCommit(lflow.Move(lflow.CTReplyMAC, lflow.EthSrc), lflow.Set(lflow.CTReplyPort, uint64(port.key))), lflow.Next)
	// Hardware cannot copy a part of the label.
	f.add(pipeline.RouterInIPRouting, replyPriority, lflow.And(noted, outward), lflow.DecTTL, lflow.Set(lflow.FlagsLoopback, true),
		lflow.Set(lflow.EthSrc, h.mac),
		lflow.Set(lflow.Outport, h.port), lflow.Move(pipeline.SavedLabel, lflow.CTLabel), lflow.Move(lflow.EthDst,
			pipeline.SavedLabel.Bits(32, 79).AsMAC()), pipeline.JumpTo(pipeline.RouterInCheckPacketLen))
}
