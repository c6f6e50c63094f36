package northd

import (
	"fmt"
	"net/netip"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/datapath/ether"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

// An advertisedKey has the bindings of a route's router and port, and of the port whose chassis is nearest to its address, if any.
type advertisedKey struct {
	datapath, port, tracked ovsdb.UUID
	prefix                  string
}

// Spelling implements rows.Speller.
func (k advertisedKey) Spelling() string { return fmt.Sprint(k.datapath, k.port, k.tracked, k.prefix) }

// advertise asks a port's chassis to announce a prefix.
func (n *northd) advertise(r *derive.Run, p routerPort, prefix netip.Prefix, tracked string) {
	port, isBound := n.boundPorts.Get(r, p.name)
	if !isBound || !p.enabled || prefix.Addr().Is6() && prefix.Addr().IsLinkLocalUnicast() {
		return
	}
	key := advertisedKey{
		datapath: n.bound.OrZero(r, p.router).binding, port: port.binding, tracked: n.boundPorts.OrZero(r, tracked).binding,
		prefix: prefix.Masked().String(),
	}
	if prefix.IsSingleIP() {
		key.prefix = prefix.Addr().String()
	}
	table := sb.AdvertisedRouteTable
	n.advertised.Want(r, key, table.Datapath.Is(key.datapath), table.LogicalPort.Is(key.port), table.IPPrefix.Is(key.prefix),
		table.TrackedPort.IsOrUnset(key.tracked))
}

func (n *northd) advertiseAddress(r *derive.Run, p routerPort, ip netip.Addr, tracked string) {
	n.advertise(r, p, netip.PrefixFrom(ip, ip.BitLen()), tracked)
}

// A neighborRouter is one whose NAT and VIPs a port advertises: its own, or else another that has the port facing on its link.
type neighborRouter struct {
	port, router ovsdb.UUID
	facing       string
}

func (n *northd) declareAdvertisedRoutes() {
	n.advertised = rows.Own(n.toSB, sb.AdvertisedRouteTable.Table, func(row sb.AdvertisedRoute) (advertisedKey, bool) {
		tracked, _ := row.TrackedPort()
		return advertisedKey{datapath: row.Datapath(), port: row.LogicalPort(), tracked: tracked, prefix: row.IPPrefix()}, true
	})
	neighbors := derive.NewSet[neighborRouter](n.engine, "router to advertise")
	meet := func(r *derive.Run, id ovsdb.UUID, p routerPort, name string) {
		_, other, exists := n.routerPortsByName.First(r, name)
		if !exists {
			return
		}
		if other.router != p.router {
			neighbors.Add(r, neighborRouter{port: id, router: other.router, facing: other.name})
		}
		for _, network := range other.IPs {
			if p.exchange.advertises.hosts {
				n.advertiseAddress(r, p, network.Addr(), other.name)
			}
		}
	}
	switches := derive.Map(n.routerPorts, "advertising port", func(r *derive.Run, id ovsdb.UUID, p routerPort) (ovsdb.UUID, bool) {
		from := p.exchange.advertises
		if from == (routeSources{}) {
			return ovsdb.UUID{}, false
		}
		for _, network := range p.IPs {
			if from.networks && !from.hosts {
				n.advertise(r, p, network, "")
			}
		}
		neighbors.Add(r, neighborRouter{port: id, router: p.router})
		meet(r, id, p, p.name)
		meet(r, id, p, p.peer)
		_, l, isLinked := n.linksByPeer.First(r, p.name)
		return l.onSwitch, isLinked && (from.hosts || from.nat || from.vips)
	})
	bySwitch := derive.NewIndex(switches, func(_, onSwitch ovsdb.UUID) (ovsdb.UUID, bool) { return onSwitch, true })
	derive.EachPair(bySwitch, n.links, "advertised router", func(r *derive.Run, id, other ovsdb.UUID) {
		meet(r, id, n.routerPorts.OrZero(r, id), n.switchPorts.OrZero(r, other).peer)
	})
	withHosts := derive.Map(switches, "port that advertises hosts", func(r *derive.Run, id, onSwitch ovsdb.UUID) (ovsdb.UUID, bool) {
		return onSwitch, n.routerPorts.OrZero(r, id).exchange.advertises.hosts
	})
	hostsBySwitch := derive.NewIndex(withHosts, func(_, onSwitch ovsdb.UUID) (ovsdb.UUID, bool) { return onSwitch, true })
	derive.EachPair(hostsBySwitch, n.residents, "advertised host", func(r *derive.Run, id, other ovsdb.UUID) {
		host := n.switchPorts.OrZero(r, other)
		for ip := range host.eachAddress {
			n.advertiseAddress(r, n.routerPorts.OrZero(r, id), ip, host.name)
		}
	})
	all := derive.Distinct(neighbors)
	asking := func(wants func(routeSources) bool) *derive.Index[ovsdb.UUID, neighborRouter, struct{}] {
		wanted := derive.Map(all, "router to advertise", func(r *derive.Run, key neighborRouter, _ struct{}) (struct{}, bool) {
			return struct{}{}, wants(n.routerPorts.OrZero(r, key.port).exchange.advertises)
		})
		return derive.NewIndex(wanted, func(key neighborRouter, _ struct{}) (ovsdb.UUID, bool) { return key.router, true })
	}
	n.advertiseNAT(asking(func(from routeSources) bool { return from.nat }))
	n.advertiseVIPs(asking(func(from routeSources) bool { return from.vips }))
}

func (n *northd) advertiseNAT(routers *derive.Index[ovsdb.UUID, neighborRouter, struct{}]) {
	derive.EachPair(routers, n.natsOfRouter, "advertised NAT", func(r *derive.Run, at neighborRouter, rule link) {
		t := n.nats.OrZero(r, rule)
		tracked := t.gateway.name
		if t.floats {
			tracked = t.floatingPort
		}
		n.advertiseAddress(r, n.routerPorts.OrZero(r, at.port), t.external, tracked)
	})
}

func (n *northd) advertiseVIPs(routers *derive.Index[ovsdb.UUID, neighborRouter, struct{}]) {
	type listener = derive.Pair[ovsdb.UUID, neighborRouter]
	listeners := derive.NewSet[listener](n.engine, "advertised audience")
	derive.EachPair(routers, n.audiencesOf, "advertised audience", func(r *derive.Run, at neighborRouter, member link) {
		listeners.Add(r, listener{Left: member.Left, Right: at})
	})
	byAudience := derive.ByLeft(derive.Distinct(listeners))
	derive.EachPair(byAudience, n.vipsOfRouters, "advertised VIP", func(r *derive.Run, l listener, key vipKey) {
		at := l.Right
		p := n.routerPorts.OrZero(r, at.port)
		address, _ := ether.ParseEndpoint(key.Right) // a VIP that is in force has been parsed
		if n.gatewayPorts.Count(r, at.router) == 0 {
			n.advertiseAddress(r, p, address.Addr(), at.facing)
		}
		for _, gateway := range n.gatewayPorts.All(r, at.router) {
			n.advertiseAddress(r, p, address.Addr(), gateway.name)
		}
	})
}
