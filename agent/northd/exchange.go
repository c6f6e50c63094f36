package northd

import (
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/northd/pipeline"
	"kiln/datapath/ether"
	"kiln/datapath/lflow"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

// An exchange is how a router, or one of its ports, takes part in dynamic routing.
type exchange struct {
	isOn                                 bool
	advertises                           routeSources
	isLocalOnly, ignoresRoutes, makesVRF bool
	// vrf and learnsAt are for the chassis, which may leave them empty.
	vrf, learnsAt string
}

type routeSources struct{ networks, hosts, static, nat, vips bool }

const vrfNameOption = "dynamic-routing-vrf-name"

var exchangeOptionsOfDatapath = []string{"dynamic-routing-vrf-id", "dynamic-routing-v4-prefix-nexthop", "dynamic-routing-v6-prefix-nexthop"}

// with lets the options that are set take the place of those that e has.
func (e exchange) with(r *derive.Run, options ovsdb.Map[string, string]) exchange {
	for key, flag := range map[string]*bool{
		"redistribute-local-only": &e.isLocalOnly, "no-learning": &e.ignoresRoutes, "maintain-vrf": &e.makesVRF,
	} {
		if value := options.Get("dynamic-routing-" + key); ovsdb.IsTrue(value) || ovsdb.IsFalse(value) {
			*flag = ovsdb.IsTrue(value)
		}
	}
	e.learnsAt = options.Get("dynamic-routing-port-name")
	list, isSet := options.Lookup("dynamic-routing-redistribute")
	if !isSet {
		return e
	}
	e.advertises = routeSources{}
	from := &e.advertises
	sources := map[string]*bool{
		"connected": &from.networks, "connected-as-host": &from.hosts, "static": &from.static, "nat": &from.nat, "lb": &from.vips,
	}
	for _, name := range ether.SplitList(list) {
		if sources[name] == nil {
			r.Problem("options:dynamic-routing-redistribute: %q is none of connected, connected-as-host, static, nat and lb", name)
			continue
		}
		*sources[name] = true
	}
	return e
}

// forAnyPort and forBoundPort add what a chassis needs to the options of a binding.
func (e exchange) forAnyPort(options ovsdb.Map[string, string]) ovsdb.Map[string, string] {
	if e.isLocalOnly {
		options = options.With("dynamic-routing-redistribute-local-only", "true")
	}
	if e.ignoresRoutes {
		options = options.With("dynamic-routing-no-learning", "true")
	}
	return options
}

func (e exchange) forBoundPort(options ovsdb.Map[string, string]) ovsdb.Map[string, string] {
	if e.isOn {
		options = options.With("dynamic-routing", "true")
	}
	if e.makesVRF {
		options = options.With("dynamic-routing-maintain-vrf", "true")
	}
	if e.vrf != "" {
		options = options.With(vrfNameOption, e.vrf)
	}
	if e.learnsAt != "" {
		options = options.With("dynamic-routing-port-name", e.learnsAt)
	}
	return options
}

// declareLearnedRoutes passes over a route whose next hop is not on its port's network: ovn-controller writes each for all ports.
func (n *northd) declareLearnedRoutes(routes *derive.Collector[routeKey, route]) {
	const shared = "dynamic-routing-redistribute dynamic-routing-redistribute-local-only dynamic-routing-no-learning"
	n.claimOptions("Logical_Router", "dynamic-routing "+vrfNameOption+" "+shared)
	for _, option := range exchangeOptionsOfDatapath {
		n.claimOptions("Logical_Router", option)
	}
	n.claimOptions("Logical_Router_Port", "dynamic-routing-maintain-vrf dynamic-routing-port-name "+shared)
	bindings := rows.Read(n.sb, sb.PortBindingTable.Table)
	stale := rows.Prune(n.toSB, sb.LearnedRouteTable.Table)
	derive.Each(rows.Read(n.sb, sb.LearnedRouteTable.Table), "learned route", func(r *derive.Run, id ovsdb.UUID, row sb.LearnedRoute) {
		_, p, _ := n.routerPortsByName.First(r, bindings.OrZero(r, row.LogicalPort()).LogicalPort())
		if !p.exchange.isOn || p.exchange.ignoresRoutes || n.bound.OrZero(r, p.router).binding != row.Datapath() {
			stale.Delete(r, id)
			return
		}
		prefix, err := ether.ParseIP(row.IPPrefix())
		var way hop
		if err == nil {
			way, err = n.findHop(r, p.router, row.Nexthop(), p.name, lflow.FamilyOf(prefix.Addr()))
		}
		if err != nil && !way.via.IsValid() {
			r.Problem("it is left out: %v", err)
		}
		if err == nil && p.enabled && (p.isOnLink(way.via) || p.exchange.learnsAt != "") {
			routes.Emit(r, routeKey{router: p.router, prefix: prefix.Masked(), kind: learned}, route{hop: way, origin: id})
		}
	})
}

// declareRoutingDaemons leads a router port's routing protocols to a daemon on its switch, which has the port's addresses too.
func (n *northd) declareRoutingDaemons() {
	n.claimOptions("Logical_Router_Port", "routing-protocol-redirect routing-protocols")
	const bgpPort = 179
	protocols := map[string]lflow.Match{
		"BGP": lflow.Or(lflow.TCPDst.Is(bgpPort), lflow.TCPSrc.Is(bgpPort)),
		"BFD": lflow.Or(lflow.UDPDst.Is(bfdPort), lflow.UDPSrc.Is(bfdPort)),
	}
	derive.Each(n.routerPortRows, "routing daemon", func(r *derive.Run, id ovsdb.UUID, row nb.LogicalRouterPort) {
		name := row.Options().Get("routing-protocol-redirect")
		if name == "" || !n.routerPorts.Has(r, id) {
			return
		}
		p := n.routerPorts.OrZero(r, id)
		_, l, isLinked := n.linksByPeer.First(r, p.name)
		_, daemon, exists := n.switchPortsByName.First(r, name)
		wanted := ether.SplitList(row.Options().Get("routing-protocols"))
		if !isLinked || !exists || daemon.onSwitch != l.onSwitch || daemon.kind == routerLink || len(wanted) == 0 {
			r.Problem("options:routing-protocol-redirect is without effect: it needs routing-protocols, and a port on the same switch")
			return
		}
		f := n.flowsOn(r, l.onSwitch, id)
		// The router alone answers for the addresses, and both hear the answers of others.
		f.add(pipeline.SwitchInCheckPortSec, 95, lflow.And(lflow.Inport.Is(name),
			lflow.Or(lflow.ARPOp.Is(arpReply), lflow.IsNDNA, lflow.IsNDRA)),
			lflow.Drop)
		toBoth := then(lflow.Actions{lflow.Clone(outputTo(name)...)}, outputTo(n.deliveredAs(r, l))...)
		for _, network := range p.IPs {
			ip := network.Addr()
			toRouter := lflow.FamilyOf(ip).Dst().Is(ip)
			for _, protocol := range wanted {
				if protocols[protocol] != nil {
					f.add(pipeline.SwitchInL2Lookup, 100, lflow.And(toRouter, protocols[protocol], n.facesNetwork(r, p)), outputTo(name)...)
				}
			}
			answer := lflow.And(toRouter, lflow.IsNDNA)
			if ip.Is4() {
				answer = lflow.And(lflow.ARPOp.Is(arpReply), lflow.ARPTPA.Is(ip))
			}
			f.add(pipeline.SwitchInL2Lookup, 100, lflow.And(answer, n.facesNetwork(r, p)), toBoth...)
		}
	})
}
