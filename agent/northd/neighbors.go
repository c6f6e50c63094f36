package northd

import (
	"net/netip"

	"kiln/agent/derive"
	"kiln/agent/northd/pipeline"
	"kiln/datapath/ether"
	"kiln/datapath/lflow"
	"kiln/ovsdb"
)

var unresolved = lflow.EthDst.Is(ether.MAC{})

// declareNeighbors gives a routed packet its next hop's MAC: from the Northbound
// if the address is there, else from what the router has learned, else by asking.
func (n *northd) declareNeighbors() {
	n.claimOptions("Logical_Router", "dynamic_neigh_routers always_learn_from_arp_request")
	n.declareKnownNeighbors()
	n.declareLearning()
	n.onEvery(routerKind, "resolution", func(f flowSet) {
		for _, family := range families {
			f.add(pipeline.RouterInARPResolve, 1, pipeline.HopIs(family), family.GetNeighbor(lflow.Outport, pipeline.NextHop(family)),
				lflow.Next)
		}
		// The last output is for the packet itself, once the answer has come.
		f.limited("arp-resolve").add(pipeline.RouterInARPRequest, 100, lflow.And(unresolved, pipeline.HopIs(lflow.IPv4)), lflow.ARP(
			lflow.Set(lflow.EthDst, ether.Broadcast), lflow.Move(lflow.ARPSPA, pipeline.ARPSource), lflow.Move(lflow.ARPTPA,
				pipeline.NextHop(lflow.IPv4)),
			lflow.Set(lflow.ARPOp, arpRequest), lflow.Output), lflow.Output)
		f.limited("nd-ns-resolve").add(pipeline.RouterInARPRequest, 100, lflow.And(unresolved, pipeline.HopIs(lflow.IPv6)),
			lflow.NDNS(lflow.Move(lflow.NDTarget, pipeline.NextHop(lflow.IPv6)), lflow.Output), lflow.Output)
		f.add(pipeline.RouterInARPRequest, 0, lflow.True, lflow.Output)
	})
}

// addSolicitation is for ovn-controller, which would otherwise solicit in the
// multicast group of the packet's destination rather than of its next hop.
func addSolicitation(f flowSet, via netip.Addr) {
	group := ether.SolicitedNode(via)
	f.origin, f.backups = ovsdb.UUID{}, nil // one flow for all routes by this hop
	f.limited("nd-ns-resolve").add(pipeline.RouterInARPRequest, 200,
		lflow.And(unresolved, pipeline.HopIs(lflow.IPv6), pipeline.NextHop(lflow.IPv6).Is(via)), lflow.NDNS(
			lflow.Set(lflow.EthDst, ether.ForIPv6Group(group)), lflow.Set(lflow.IP6Dst, group), lflow.Set(lflow.NDTarget, via),
			lflow.Output),
		lflow.Output)
}

func (n *northd) declareKnownNeighbors() {
	know := func(neighbors, links *derive.Index[ovsdb.UUID, ovsdb.UUID, switchPort]) {
		derive.Each(derive.Join(neighbors, links, "port behind a router"), "known neighbour", func(r *derive.Run, pair link, _ ovsdb.UUID) {
			neighbor := n.switchPorts.OrZero(r, pair.Left)
			l := n.switchPorts.OrZero(r, pair.Right)
			_, out, _ := n.routerPortsByName.First(r, l.peer)
			if neighbor.kind == routerLink {
				neighbor.stations = []ether.Station{neighbor.gateway}
			}
			if pair.Left != pair.Right {
				addNeighbors(n.flowsOn(r, out.router, pair.Left), out.name, neighbor.stations...)
			}
		})
	}
	know(n.residents, n.links)
	told := derive.Map(n.switchPorts, "link to a router that knows others",
		func(r *derive.Run, _ ovsdb.UUID, l switchPort) (switchPort, bool) {
			if l.peer == "" {
				return l, false
			}
			_, p, ok := n.routerPortsByName.First(r, l.peer)
			router := n.routers.OrZero(r, p.router)
			return l, ok && !router.asksRouters
		})
	know(n.links, derive.NewIndex(told, func(_ ovsdb.UUID, l switchPort) (ovsdb.UUID, bool) { return l.onSwitch, true }))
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
			addNeighbor(f, 100, port, ip.Addr(), station.MAC)
		}
	}
}

func addNeighbor(f flowSet, priority int, port string, ip netip.Addr, mac ether.MAC) {
	family := lflow.FamilyOf(ip)
	f.add(pipeline.RouterInARPResolve, priority, lflow.And(lflow.Outport.Is(port), pipeline.HopIs(family), pipeline.NextHop(family).Is(ip)),
		lflow.Set(lflow.EthDst, mac), lflow.Next)
}

var (
	lookupARP = lflow.LookupARP(pipeline.NeighborKnown, lflow.Inport, lflow.ARPSPA, lflow.ARPSHA)
	learn     = lflow.Set(pipeline.WorthLearning, true)
	lookupNS  = lflow.LookupND(pipeline.NeighborKnown, lflow.Inport, lflow.IP6Src, lflow.NDSLL)
	lookupNA  = lflow.LookupND(pipeline.NeighborKnown, lflow.Inport, lflow.NDTarget, lflow.NDTLL)
)

// declareLearning records whoever answers or asks. A router that learns only if
// it is asked does no more than correct what it knows from requests for others.
func (n *northd) declareLearning() {
	n.onEvery(routerKind, "neighbour learning", func(f flowSet) {
		f.add(pipeline.RouterInLookupNeighbor, 100, lflow.ARPOp.Is(arpReply), lookupARP, learn, lflow.Next)
		f.add(pipeline.RouterInLookupNeighbor, 100, lflow.IsNDNA, lookupNA, learn, lflow.Next)
		f.add(pipeline.RouterInLookupNeighbor, 100, lflow.IsNDNS, lookupNS, learn, lflow.Next)
		f.add(pipeline.RouterInLookupNeighbor, 0, lflow.True, lflow.MACCacheUse, pipeline.JumpTo(pipeline.RouterInIPInput))

		f.add(pipeline.RouterInLearnNeighbor, 100, lflow.Or(pipeline.NeighborKnown, pipeline.WorthLearning.Is(false)), lflow.Next)
		f.limited("nd-na").add(pipeline.RouterInLearnNeighbor, 95, lflow.NDTLL.Is(ether.MAC{}),
			lflow.PutND(lflow.Inport, lflow.NDTarget, lflow.EthSrc), lflow.Next)
		f.add(pipeline.RouterInLearnNeighbor, 95,
			lflow.And(lflow.IsNDNS, lflow.Or(lflow.IP6Src.Is(netip.IPv6Unspecified()), lflow.NDSLL.Is(ether.MAC{}))), lflow.Next)
		f.limited("arp").add(pipeline.RouterInLearnNeighbor, 90, lflow.IsARP, lflow.PutARP(lflow.Inport, lflow.ARPSPA, lflow.ARPSHA),
			lflow.Next)
		f.limited("nd-na").add(pipeline.RouterInLearnNeighbor, 90, lflow.IsNDNA, lflow.PutND(lflow.Inport, lflow.NDTarget, lflow.NDTLL),
			lflow.Next)
		f.limited("nd-ns").add(pipeline.RouterInLearnNeighbor, 90, lflow.IsNDNS, lflow.PutND(lflow.Inport, lflow.IP6Src, lflow.NDSLL),
			lflow.Next)
	})
	n.onSome(derive.Where(n.routers, "reluctant router", func(o routerOptions) bool {
		return o.learnsOnlyIfAsked
	}), "reluctant learning", func(f flowSet) {
		f.add(pipeline.RouterInLookupNeighbor, 105, lflow.IsNDNS, lookupNS,
			lflow.LookupNDIP(pipeline.WorthLearning, lflow.Inport, lflow.IP6Src), lflow.Next)
		f.add(pipeline.RouterInLookupNeighbor, 105, lflow.And(lflow.IsNDNA, lflow.EthMcast), lookupNA,
			lflow.LookupNDIP(pipeline.WorthLearning, lflow.Inport, lflow.NDTarget), lflow.Next)
	})
	n.eachRouterPort("learning from requests", func(f flowSet, p routerPort) {
		router := n.routers.OrZero(f.run, p.router)
		for _, network := range p.IPs {
			if network.Addr().Is6() {
				continue
			}
			request := lflow.And(lflow.Inport.Is(p.name), lflow.ARPOp.Is(arpRequest), lflow.ARPSPA.In(network), p.here())
			if router.learnsOnlyIfAsked {
				f.add(pipeline.RouterInLookupNeighbor, 100, request, lookupARP,
					lflow.LookupARPIP(pipeline.WorthLearning, lflow.Inport, lflow.ARPSPA), lflow.Next)
				request = lflow.And(request, lflow.ARPTPA.Is(network.Addr()))
			}
			f.add(pipeline.RouterInLookupNeighbor, 110, request, lookupARP, learn, lflow.Next)
		}
	})
}
