package flows

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/node/exchange"
	"kiln/datapath/ether"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

// exchangeTables are those of dynamic routing. All but Announced and Heard are by routing table.
type exchangeTables struct {
	VRFs       *derive.Table[uint32, exchange.VRF]
	Announced  *derive.Table[exchange.Offer, struct{}]
	Heard      *derive.Input[exchange.Heard, struct{}]
	ReadTables *derive.Input[uint32, struct{}]
}

// An exchangePort is a port of a router with dynamic routing, whose gateway is this host.
type exchangePort struct {
	// row is the port's own binding, and not its gateway's.
	row, datapath    ovsdb.UUID
	vrf, learnsAt    string
	makesVRF, learns bool
}

// An exchangeRouter is a router with such a port.
type exchangeRouter struct {
	table      uint32
	via4, via6 netip.Addr
}

// The metrics of a route whose address is on this host, and of any other.
const nearMetric, farMetric = 100, 1000

func (n *Rules) declareExchange() {
	inUse := derive.NewSet[ovsdb.UUID](n.Engine, "router that exchanges routes")
	ports := derive.Map(n.hosted, "port that exchanges routes", func(r *derive.Run, id ovsdb.UUID, _ struct{}) (exchangePort, bool) {
		p := n.Ports.OrZero(r, id)
		if !p.exchanges {
			return exchangePort{}, false
		}
		inUse.Add(r, p.datapath)
		get := func(key string) string { return n.BindingRows.OrZero(r, id).Options().Get("dynamic-routing-" + key) }
		e := exchangePort{
			row: id, datapath: p.datapath, vrf: get("vrf-name"), learnsAt: get("port-name"),
			makesVRF: ovsdb.IsTrue(get("maintain-vrf")), learns: !ovsdb.IsTrue(get("no-learning")),
		}
		if p.kind == redirectPort {
			e.row, _, _ = n.portsByName.First(r, p.peer)
		}
		return e, true
	})
	byRouter := derive.NewIndex(ports, func(_ ovsdb.UUID, p exchangePort) (ovsdb.UUID, bool) { return p.datapath, true })
	bindings := rows.Read(n.South, sb.DatapathBindingTable.Table)
	wanted := derive.Distinct(inUse)
	wanted.Describe(bindings.Subject)
	vrfs := derive.NewCollector[uint32, exchange.VRF](n.Engine, "VRF")
	routers := derive.Map(wanted, "routing table", func(r *derive.Run, id ovsdb.UUID, _ struct{}) (exchangeRouter, bool) {
		n.needs.Add(r, needOf(sb.AdvertisedRouteTable.Name, sb.AdvertisedRouteTable.Datapath, id))
		n.needs.Add(r, needOf(sb.LearnedRouteTable.Name, sb.LearnedRouteTable.Datapath, id))
		router, isUsable := parseExchangeRouter(r, bindings.OrZero(r, id))
		if !isUsable {
			return router, false
		}
		var vrf exchange.VRF
		for _, p := range byRouter.All(r, id) {
			vrf.Learns = vrf.Learns || p.learns
			if p.makesVRF {
				vrf.Name = nameOfVRF(r, p.vrf, router.table)
			}
		}
		vrfs.Emit(r, router.table, vrf)
		return router, true
	})
	n.VRFs = derive.Merge(vrfs, func(_ uint32, all []exchange.VRF) (vrf exchange.VRF, _ error) {
		for _, one := range all {
			vrf = exchange.VRF{Name: cmp.Or(vrf.Name, one.Name), Learns: vrf.Learns || one.Learns}
		}
		return vrf, nil
	})
	n.declareOffers(routers)
	n.declareLearnedRoutes(routers, ports, byRouter)
}

func parseExchangeRouter(r *derive.Run, row sb.DatapathBinding) (router exchangeRouter, isUsable bool) {
	get := func(key string) string { return row.ExternalIDs().Get("dynamic-routing-" + key) }
	id, err := strconv.ParseUint(get("vrf-id"), 10, 32)
	if err != nil {
		id = 0 // northd reports it
	}
	router.table = cmp.Or(uint32(id), uint32(row.TunnelKey()))
	if exchange.IsOwnTable(router.table) {
		r.Problem("it exchanges no routes: the host needs the routing table %d, so give it another by options:dynamic-routing-vrf-id",
			router.table)
		return router, false
	}
	for family, via := range map[string]*netip.Addr{"v4": &router.via4, "v6": &router.via6} {
		text := get(family + "-prefix-nexthop")
		ip, err := netip.ParseAddr(text)
		if err == nil && (family == "v4" || ip.Is6()) {
			*via = ip
		} else if text != "" {
			r.Problem("options:dynamic-routing-%s-prefix-nexthop %q is without effect: it is no next hop for such routes", family, text)
		}
	}
	return router, true
}

func nameOfVRF(r *derive.Run, wanted string, table uint32) string {
	const longest = 15
	usual := fmt.Sprint("ovnvrf", table)
	if len(wanted) > longest {
		r.Problem("its VRF is called %s, as %q is longer than %d bytes", usual, wanted, longest)
		return usual
	}
	return cmp.Or(wanted, usual)
}

// isHere reports whether a port's packets can be delivered on this host without a tunnel.
func (n *Rules) isHere(r *derive.Run, id ovsdb.UUID) bool {
	p, exists := n.Ports.Get(r, id)
	if exists && p.kind == patchPort && p.redirect == "" {
		return n.datapaths.Has(r, p.datapath)
	}
	return exists && n.isResident(r, cmp.Or(p.redirect, p.Name))
}

func (n *Rules) declareOffers(routers *derive.Table[ovsdb.UUID, exchangeRouter]) {
	offers := derive.NewSet[exchange.Offer](n.Engine, "route to announce")
	derive.Each(rows.Read(n.South, sb.AdvertisedRouteTable.Table), "route to announce",
		func(r *derive.Run, _ ovsdb.UUID, row sb.AdvertisedRoute) {
			router, isOurs := routers.Get(r, row.Datapath())
			if !isOurs || !n.isHere(r, row.LogicalPort()) {
				return
			}
			prefix, err := ether.ParseIP(row.IPPrefix())
			if err != nil {
				r.Problem("it is not announced: %v", err)
				return
			}
			offer := exchange.Offer{Table: router.table, To: prefix.Masked(), Via: router.via6, Metric: farMetric}
			if prefix.Addr().Is4() {
				offer.Via = router.via4
			}
			tracked, isTracked := row.TrackedPort()
			options := n.BindingRows.OrZero(r, row.LogicalPort()).Options()
			if isTracked && n.isHere(r, tracked) {
				offer.Metric = nearMetric
			} else if isTracked && ovsdb.IsTrue(options.Get("dynamic-routing-redistribute-local-only")) {
				return
			}
			offers.Add(r, offer)
		})
	n.Announced = derive.Distinct(offers)
}

// A learnedKey is a Learned_Route.
type learnedKey struct {
	datapath, port  ovsdb.UUID
	prefix, nexthop string
}

// Spelling implements rows.Speller.
func (k learnedKey) Spelling() string {
	return fmt.Sprint(k.datapath, k.port, k.prefix, " ", k.nexthop)
}

// A learner takes the routes of a table whose next hops are on its networks, or else those by one link.
type learner struct {
	exchangePort
	table    uint32
	link     string
	isOn     bool
	networks []netip.Prefix
}

func (l learner) isOnLink(ip netip.Addr) bool {
	return ip.IsLinkLocalUnicast() || slices.ContainsFunc(l.networks, func(network netip.Prefix) bool { return network.Contains(ip) })
}

// declareLearnedRoutes makes the rows of a port its gateway's, whichever chassis has written them.
func (n *Rules) declareLearnedRoutes(routers *derive.Table[ovsdb.UUID, exchangeRouter], ports *derive.Table[ovsdb.UUID, exchangePort],
	byRouter *derive.Index[ovsdb.UUID, ovsdb.UUID, exchangePort],
) {
	n.Heard = derive.NewInput[exchange.Heard, struct{}](n.Engine, "route of the host")
	n.ReadTables = derive.NewInput[uint32, struct{}](n.Engine, "routing table that is read")
	learners := derive.Map(ports, "port that learns routes", func(r *derive.Run, _ ovsdb.UUID, p exchangePort) (learner, bool) {
		router, isUsable := routers.Get(r, p.datapath)
		l := learner{exchangePort: p, table: router.table, isOn: p.learns}
		for _, station := range stationsOf(n.BindingRows.OrZero(r, p.row)) {
			l.networks = append(l.networks, station.IPs...)
		}
		if p.learnsAt != "" {
			named, _, _ := n.portsByName.First(r, p.learnsAt)
			l.link = cmp.Or(n.Settings.OrZero(r, rows.Only{}).Links[p.learnsAt], n.Plugged.OrZero(r, named).device)
		}
		// Once any of a router's ports has its own link, a port without one learns nothing.
		for _, other := range byRouter.All(r, p.datapath) {
			l.isOn = l.isOn && (other.learnsAt == "" || l.link != "")
		}
		return l, isUsable && n.ReadTables.Has(r, router.table)
	})
	keys := derive.NewSet[learnedKey](n.Engine, "learned route")
	byTable := derive.NewIndex(learners, func(_ ovsdb.UUID, l learner) (uint32, bool) { return l.table, l.isOn })
	heard := derive.NewIndex(n.Heard.Table, func(h exchange.Heard, _ struct{}) (uint32, bool) { return h.Table, true })
	derive.EachPair(byTable, heard, "learned route", func(r *derive.Run, id ovsdb.UUID, h exchange.Heard) {
		if l := learners.OrZero(r, id); l.link == "" && l.isOnLink(h.Via) || l.link != "" && l.link == h.Link {
			keys.Add(r, learnedKey{datapath: l.datapath, port: l.row, prefix: h.To.String(), nexthop: h.Via.String()})
		}
	})
	table, wanted := sb.LearnedRouteTable, derive.Distinct(keys)
	keyOf := func(row sb.LearnedRoute) learnedKey {
		prefix, _ := ether.ParseIP(row.IPPrefix())
		return learnedKey{datapath: row.Datapath(), port: row.LogicalPort(), prefix: prefix.String(), nexthop: row.Nexthop()}
	}
	present := rows.Read(n.South, table.Table)
	byKey := derive.NewIndex(present, func(_ ovsdb.UUID, row sb.LearnedRoute) (learnedKey, bool) { return keyOf(row), true })
	byPort := derive.NewIndex(learners, func(_ ovsdb.UUID, l learner) (ovsdb.UUID, bool) { return l.row, true })
	// The node owns no row by itself, since one must outlast it for as long as the port's gateway is unknown.
	added := rows.Own(n.Status, table.Table, func(row sb.LearnedRoute) (learnedKey, bool) { return keyOf(row), false })
	added.UseRandomIDs()
	derive.Each(wanted, "new learned route", func(r *derive.Run, key learnedKey, _ struct{}) {
		if byKey.Count(r, key) == 0 {
			added.Want(r, key, table.Datapath.Is(key.datapath), table.LogicalPort.Is(key.port), table.IPPrefix.Is(key.prefix),
				table.Nexthop.Is(key.nexthop))
		}
	})
	stale := rows.Prune(n.Status, table.Table)
	derive.Each(present, "stale learned route", func(r *derive.Run, id ovsdb.UUID, row sb.LearnedRoute) {
		if byPort.Count(r, row.LogicalPort()) > 0 && !wanted.Has(r, keyOf(row)) {
			stale.Delete(r, id)
		}
	})
}
