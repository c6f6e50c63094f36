package northd

import (
	"net/netip"

	"kiln/agent/derive"
	"kiln/agent/northd/pipeline"
	"kiln/datapath/ether"
	"kiln/datapath/lflow"
	"kiln/ovsdb"
)

// A routerAddress is one for which a router answers on a port: its own, NAT's or a VIP.
type routerAddress struct {
	port string
	ip   netip.Addr
}

// declareRouterAddresses answers for the addresses of NAT and load balancers, and
// has each switch take requests to the one router that they concern.
func (n *northd) declareRouterAddresses() {
	all := derive.NewSet[routerAddress](n.engine, "router's address")
	n.eachRouterPort("router's own address", func(f flowSet, p routerPort) {
		for _, ip := range p.IPs {
			all.Add(f.run, routerAddress{p.name, ip.Addr()})
		}
		n.keepFromRouters(f.run, p, p.MAC)
	})
	derive.Each(n.nats, "NAT address", func(r *derive.Run, m link, t nat) {
		f := n.flowsOn(r, m.Left, m.Left)
		asked := asksFor(t.external)
		f.answer(pipeline.RouterInIPInput, 88, asked, t.family(), fromInport, true)
		if !t.gateway.isGateway {
			for _, a := range n.attachmentsFor(r, m.Left, t.external) {
				p := n.routerPorts.OrZero(r, a.port)
				all.Add(r, routerAddress{p.name, t.external})
			}
			return
		}
		all.Add(r, routerAddress{t.gateway.name, t.external})
		// From inside, it is translated only after a loop through the gateway port.
		f.add(pipeline.RouterInECMPStateful, 210, t.family().Dst().Is(t.external), lflow.Next)
		asked = lflow.And(lflow.Inport.Is(t.gateway.name), asked)
		f.answer(pipeline.RouterInIPInput, 92, lflow.And(asked, t.here()), t.family(), from(t.mac()), true)
		f.add(pipeline.RouterInIPInput, 89, asked, lflow.Drop)
		if _, l, isLinked := n.linksByPeer.First(r, t.gateway.name); t.floats && isLinked {
			n.admit(f, t.gateway, lflow.And(lflow.EthDst.Is(t.floatingMAC), t.here()))
			n.flowsOn(r, l.onSwitch, m.Right).add(pipeline.SwitchInL2Lookup, 55, lflow.And(lflow.EthDst.Is(t.floatingMAC), t.here()),
				outputTo(l.name)...)
			n.keepFromRouters(r, t.gateway, t.floatingMAC)
		}
	})
	n.declareVIPAddresses(all)
	n.routerAddresses = derive.Distinct(all)
	derive.Each(n.routerAddresses, "request for a router", func(r *derive.Run, a routerAddress, _ struct{}) {
		if id, l, ok := n.linksByPeer.First(r, a.port); ok && l.enabled {
			n.flowsOn(r, l.onSwitch, id).add(pipeline.SwitchInL2Lookup, 80, lflow.And(lflow.EthMcast, asksFor(a.ip)),
				then(lflow.Actions{lflow.Clone(outputTo(n.deliveredAs(r, l))...)}, outputTo(hostPorts.name)...)...)
		}
	})
}

// keepFromRouters spares the other routers on a switch the requests and announcements that one sends.
// They need neither: a chassis corrects their MAC bindings when it announces an address.
func (n *northd) keepFromRouters(r *derive.Run, p routerPort, mac ether.MAC) {
	if id, l, ok := n.linksByPeer.First(r, p.name); ok {
		match := lflow.And(lflow.EthMcast, lflow.EthSrc.Is(mac), lflow.Or(isSolicitation, lflow.IsNDNA))
		n.flowsOn(r, l.onSwitch, id).add(pipeline.SwitchInL2Lookup, 75, match, outputTo(hostPorts.name)...)
	}
}

func (n *northd) declareVIPAddresses(all derive.Set[routerAddress]) {
	answer := func(r *derive.Run, id ovsdb.UUID, ip netip.Addr) {
		p := n.routerPorts.OrZero(r, id)
		all.Add(r, routerAddress{p.name, ip})
		f := n.flowsOn(r, p.router, p.router)
		f.answer(pipeline.RouterInIPInput, 86, asksFor(ip), lflow.FamilyOf(ip), fromInport, true)
		if p.isGateway {
			f.add(pipeline.RouterInIPInput, 87, lflow.And(lflow.Inport.Is(p.name), asksFor(ip), lflow.Not(p.here())), lflow.Drop)
		}
	}
	routersOf := derive.ByLeft(n.audiences)
	scopes := n.declareSearchScopes(routersOf)
	derive.Each(n.vips, "VIP's address", func(r *derive.Run, _ vipKey, v vip) {
		switch ip := v.address.Addr(); {
		case v.routers.IsZero():
		case v.responder == "all":
			for _, member := range routersOf.Keys(r, v.routers) {
				for _, id := range n.portsOfRouter.Keys(r, member.Right) {
					answer(r, id, ip)
				}
			}
		case v.responder == "reachable":
			for _, scope := range scopes.OrZero(r, v.routers) {
				for _, a := range n.attachmentsFor(r, scope, ip) {
					if p := n.routerPorts.OrZero(r, a.port); n.audiences.Has(r, link{Left: v.routers, Right: p.router}) {
						answer(r, a.port, ip)
					}
				}
			}
		}
	})
}

// declareSearchScopes says for each audience where to look for the ports on a VIP's network. That is each of its routers
// if those are few, as hundreds of others may share the network. Otherwise it is all routers at once.
func (n *northd) declareSearchScopes(routersOf *derive.Index[ovsdb.UUID, link, struct{}]) *derive.Table[ovsdb.UUID, []ovsdb.UUID] {
	const few = 4
	audiences := derive.NewSet[ovsdb.UUID](n.engine, "audience with members")
	derive.Each(n.audiences, "audience with members", func(r *derive.Run, member link, _ struct{}) { audiences.Add(r, member.Left) })
	return derive.Map(derive.Distinct(audiences), "search scopes", func(r *derive.Run, id ovsdb.UUID, _ struct{}) ([]ovsdb.UUID, bool) {
		if routersOf.Count(r, id) > few {
			return []ovsdb.UUID{{}}, true
		}
		var routers []ovsdb.UUID
		for _, member := range routersOf.Keys(r, id) {
			routers = append(routers, member.Right)
		}
		return routers, true
	})
}
