package northd

import (
	"net/netip"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/datapath/ether"
	"kiln/datapath/lflow"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

var unresolved = lflow.EthDst.Is(ether.MAC{})

// declareNeighbors gives a routed packet its next hop's MAC: from the Northbound
// if the address is there, else from what the router has learned, else by asking.
func (n *northd) declareNeighbors() {
	n.declareKnownNeighbors()
	n.declareLearning()
	n.onEvery(routerKind, "resolution", func(f flowSet) {
		for _, family := range families {
			f.add(routerResolve, 1, family.IsIP(), family.GetNeighbor(lflow.Outport, nextHop(family)), lflow.Next)
		}
		f.add(routerResolve, 0, lflow.True, lflow.Drop)
		// The last output is for the packet itself, once the answer has come.
		f.add(routerSolicit, 100, lflow.And(unresolved, lflow.IsIP4), lflow.ARP(
			lflow.Set(lflow.EthDst, ether.Broadcast), lflow.Move(lflow.ARPSPA, arpSource), lflow.Move(lflow.ARPTPA, nextHop(lflow.IPv4)),
			lflow.Set(lflow.ARPOp, arpRequest), lflow.Output), lflow.Output)
		f.add(routerSolicit, 100, lflow.And(unresolved, lflow.IsIP6), lflow.NDNS(lflow.Move(lflow.NDTarget, nextHop(lflow.IPv6)), lflow.Output), lflow.Output)
		f.add(routerSolicit, 0, lflow.True, lflow.Output)
	})
}

// addSolicitation is for ovn-controller, which would otherwise solicit in the
// multicast group of the packet's destination rather than of its next hop.
func addSolicitation(f flowSet, via netip.Addr) {
	group := ether.SolicitedNode(via)
	f.origin = ovsdb.UUID{} // one flow for all routes by this hop
	f.add(routerSolicit, 200, lflow.And(unresolved, lflow.IsIP6, nextHop(lflow.IPv6).Is(via)), lflow.NDNS(
		lflow.Set(lflow.EthDst, ether.ForIPv6Group(group)), lflow.Set(lflow.IP6Dst, group), lflow.Set(lflow.NDTarget, via), lflow.Output), lflow.Output)
}

func (n *northd) declareKnownNeighbors() {
	links := derive.NewIndex(n.switchPorts, func(_ ovsdb.UUID, p switchPort) (ovsdb.UUID, bool) { return p.onSwitch, p.peer != "" })
	ports := derive.NewIndex(n.switchPorts, func(_ ovsdb.UUID, p switchPort) (ovsdb.UUID, bool) { return p.onSwitch, true })
	derive.Each(derive.Join(ports, links, "port behind a router"), "known neighbour", func(r *derive.Run, pair derive.Pair[ovsdb.UUID, ovsdb.UUID], _ ovsdb.UUID) {
		if pair.Left == pair.Right {
			return
		}
		neighbor, _ := n.switchPorts.Get(r, pair.Left)
		link, _ := n.switchPorts.Get(r, pair.Right)
		_, out, _ := n.routerPortsByName.First(r, link.peer)
		if neighbor.toRouter {
			neighbor.stations = []ether.Station{neighbor.gateway}
		}
		addNeighbors(n.flowsOn(r, out.router, pair.Left), out.name, neighbor.stations...)
	})
	n.eachRouterPort("peer router", func(f flowSet, p routerPort) {
		if p.peer == "" {
			return
		}
		if _, peer, ok := n.routerPortsByName.First(f.run, p.peer); ok {
			addNeighbors(f, p.name, peer.Station)
		} else {
			f.run.Problem("its peer %q is no port of a working router", p.peer)
		}
	})
}

func addNeighbors(f flowSet, port string, stations ...ether.Station) {
	for _, station := range stations {
		for _, ip := range station.IPs {
			family := lflow.FamilyOf(ip.Addr())
			f.add(routerResolve, 100, lflow.And(lflow.Outport.Is(port), family.IsIP(), nextHop(family).Is(ip.Addr())), lflow.Set(lflow.EthDst, station.MAC), lflow.Next)
		}
	}
}

func (n *northd) declareLearning() {
	lookupARP := lflow.LookupARP(neighborKnown, lflow.Inport, lflow.ARPSPA, lflow.ARPSHA)
	n.onEvery(routerKind, "neighbour learning", func(f flowSet) {
		f.add(routerLookupNeighbor, 100, lflow.ARPOp.Is(arpReply), lookupARP, lflow.Next)
		f.add(routerLookupNeighbor, 100, lflow.IsNDNA, lflow.LookupND(neighborKnown, lflow.Inport, lflow.NDTarget, lflow.NDTLL), lflow.Next)
		f.add(routerLookupNeighbor, 100, lflow.IsNDNS, lflow.LookupND(neighborKnown, lflow.Inport, lflow.IP6Src, lflow.NDSLL), lflow.Next)
		f.add(routerLookupNeighbor, 0, lflow.True, lflow.Set(neighborKnown, true), lflow.Next)

		f.add(routerLearnNeighbor, 100, neighborKnown, lflow.Next)
		f.add(routerLearnNeighbor, 95, lflow.NDTLL.Is(ether.MAC{}), lflow.PutND(lflow.Inport, lflow.NDTarget, lflow.EthSrc), lflow.Next)
		f.add(routerLearnNeighbor, 95, lflow.And(lflow.IsNDNS, lflow.Or(lflow.IP6Src.Is(netip.IPv6Unspecified()), lflow.NDSLL.Is(ether.MAC{}))), lflow.Next)
		f.add(routerLearnNeighbor, 90, lflow.IsARP, lflow.PutARP(lflow.Inport, lflow.ARPSPA, lflow.ARPSHA), lflow.Next)
		f.add(routerLearnNeighbor, 90, lflow.IsNDNA, lflow.PutND(lflow.Inport, lflow.NDTarget, lflow.NDTLL), lflow.Next)
		f.add(routerLearnNeighbor, 90, lflow.IsNDNS, lflow.PutND(lflow.Inport, lflow.IP6Src, lflow.NDSLL), lflow.Next)
		f.add(routerLearnNeighbor, 0, lflow.True, lflow.Drop)
	})
	n.eachRouterPort("learning from requests", func(f flowSet, p routerPort) {
		for _, network := range p.IPs {
			if network.Addr().Is4() {
				f.add(routerLookupNeighbor, 100, lflow.And(lflow.Inport.Is(p.name), lflow.ARPOp.Is(arpRequest), lflow.ARPSPA.In(network)), lookupARP, lflow.Next)
			}
		}
	})

	stale := rows.Prune(n.toSB, sb.MACBindingTable.Table)
	derive.Each(rows.Read(n.sb, sb.MACBindingTable.Table), "stale MAC binding", func(r *derive.Run, id ovsdb.UUID, row sb.MACBinding) {
		port, _ := n.boundPorts.Get(r, row.LogicalPort())
		if datapath, _ := n.bound.Get(r, port.datapath); datapath.binding != row.Datapath() {
			stale.Delete(r, id)
		}
	})
}
