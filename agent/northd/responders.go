package northd

import (
	"net/netip"

	"kiln/agent/derive"
	"kiln/agent/northd/pipeline"
	"kiln/datapath/ether"
	"kiln/datapath/lflow"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

const arpRequest, arpReply = 1, 2

var isSolicitation = lflow.Or(lflow.ARPOp.Is(arpRequest), lflow.IsNDNS)

// declareResponders has the switch answer ARP and neighbour solicitations for
// the addresses that it knows, so that they need not be flooded.
func (n *northd) declareResponders() {
	n.claimOptions("Logical_Switch", "broadcast-arps-to-all-routers")
	n.claimOptions("Logical_Switch_Port", "arp_proxy disable_arp_nd_rsp")
	n.eachSwitchPort("responder", func(f flowSet, p switchPort) {
		if p.kind == localnetPort { // or every chassis would answer
			f.add(pipeline.SwitchInARPResponse, 100, lflow.Inport.Is(p.name), lflow.Next)
		}
		addProxy(f, p.proxy)
		// An answer would lack the tag that the question had.
		if s := n.switches.OrZero(f.run, p.onSwitch); p.unknown || p.silent || s.passesTags || p.kind == virtualPort ||
			p.kind == externalPort {
			return
		}
		if !n.global(f.run).answersIfDown && p.kind != localPort && !n.upPorts.Has(f.run, f.origin) {
			return
		}
		for ip, mac := range p.eachAddress {
			// Unicast is left to the owner: the sender wants to know that it is alive.
			asked := lflow.And(asksFor(ip), lflow.EthBcast)
			if ip.Is6() {
				asked = lflow.And(asksFor(ip), lflow.EthMcastV6, lflow.IP6Dst.Is(ether.SolicitedNode(ip)))
			}
			// An owner that asks is looking for a duplicate, and must not find itself.
			f.onlyAt(p.name).add(pipeline.SwitchInARPResponse, 100, lflow.And(lflow.Inport.Is(p.name), asked), lflow.Next)
			f.answer(pipeline.SwitchInARPResponse, 50, asked, lflow.FamilyOf(ip), from(mac), p.kind == routerLink)
		}
	})
	n.declareVirtualPorts()
	n.declareExternalPorts()
}

func addProxy(f flowSet, proxy ether.Station) {
	for _, network := range proxy.IPs {
		asked := lflow.And(lflow.ARPOp.Is(arpRequest), lflow.ARPTPA.In(network))
		if network.Addr().Is6() {
			asked = lflow.And(lflow.IsNDNS, lflow.NDTarget.In(network))
			// A workload that checks its own address must not find it taken.
			f.add(pipeline.SwitchInARPResponse, 31, lflow.And(asked, lflow.IP6Src.Is(netip.IPv6Unspecified())), lflow.Next)
		}
		// A request that is sent to a neighbour's own MAC is for that to answer.
		asked = lflow.And(pipeline.FromRouter.Is(false), asked, lflow.Or(lflow.EthMcast, lflow.EthDst.Is(proxy.MAC)))
		f.answer(pipeline.SwitchInARPResponse, 30, asked, lflow.FamilyOf(network.Addr()), from(proxy.MAC), true)
	}
}

func asksFor(ip netip.Addr) lflow.Match {
	if ip.Is4() {
		return lflow.And(lflow.ARPOp.Is(arpRequest), lflow.ARPTPA.Is(ip))
	}
	return lflow.And(lflow.IsNDNS, lflow.NDTarget.Is(ip))
}

// A macSource fills a field with the MAC that an answer gives.
type macSource func(lflow.MACField) lflow.Action

func from(mac ether.MAC) macSource {
	return func(to lflow.MACField) lflow.Action { return lflow.Set(to, mac) }
}

func fromInport(to lflow.MACField) lflow.Action { return lflow.Move(to, pipeline.InportMAC) }

// answer adds the flow that answers a request for a neighbour.
func (s flowSet) answer(at pipeline.Stage, priority int, asked lflow.Match, f lflow.Family, mac macSource, isRouter bool) {
	if f == lflow.IPv4 {
		s.add(at, priority, asked, sendBack(lflow.Move(lflow.EthDst, lflow.EthSrc), mac(lflow.EthSrc), lflow.Set(lflow.ARPOp, arpReply),
			lflow.Move(lflow.ARPTHA, lflow.ARPSHA), mac(lflow.ARPSHA), lflow.Swap(lflow.ARPTPA, lflow.ARPSPA))...)
		return
	}
	advertise := lflow.NDNA
	if isRouter {
		advertise = lflow.NDNARouter
	}
	s.limited("nd-na").add(at, priority, asked,
		advertise(sendBack(mac(lflow.EthSrc), lflow.Move(lflow.IP6Src, lflow.NDTarget), mac(lflow.NDTLL))...))
}

// declareVirtualPorts binds a virtual port to the parent that claims its address.
func (n *northd) declareVirtualPorts() {
	n.claimOptions("Logical_Switch_Port", "virtual-ip virtual-parents")
	derive.Each(n.switchPortRows, "virtual port", func(r *derive.Run, id ovsdb.UUID, row nb.LogicalSwitchPort) {
		if portKind(row.Type()) != virtualPort {
			return
		}
		p, ok := n.switchPorts.Get(r, id)
		address, err := ether.ParseIP(row.Options().Get("virtual-ip"))
		if !ok {
			return
		} else if err != nil {
			r.Problem("options:virtual-ip: %v", err)
			return
		}
		ip := address.Addr()
		for _, name := range ether.SplitList(row.Options().Get("virtual-parents")) {
			if _, parent, _ := n.switchPortsByName.First(r, name); parent.onSwitch == p.onSwitch {
				n.flowsOn(r, p.onSwitch, id).onlyAt(name).add(pipeline.SwitchInARPResponse, 105,
					lflow.And(lflow.Inport.Is(name), claimsTo(ip)),
					lflow.BindVirtual(p.name), lflow.Next)
			}
		}
	})
}

// claimsTo matches what a machine sends as it takes an address.
func claimsTo(ip netip.Addr) lflow.Match {
	if ip.Is4() {
		return lflow.And(lflow.ARPSPA.Is(ip), lflow.Or(lflow.ARPOp.Is(arpReply), asksFor(ip)))
	}
	looksForDuplicate := lflow.And(lflow.IsNDNS, lflow.IP6Src.Is(netip.IPv6Unspecified()))
	return lflow.And(lflow.Or(lflow.IsNDNA, looksForDuplicate), lflow.NDTarget.Is(ip))
}

// declareExternalPorts lets only the chassis that has an external port be its router.
func (n *northd) declareExternalPorts() {
	externals := derive.NewIndex(n.switchPorts, func(_ ovsdb.UUID, p switchPort) (ovsdb.UUID, bool) {
		return p.onSwitch, p.kind == externalPort
	})
	derive.Each(derive.Join(externals, n.links, "external port"), "external port", func(r *derive.Run, pair link, onSwitch ovsdb.UUID) {
		p := n.switchPorts.OrZero(r, pair.Left)
		router := n.switchPorts.OrZero(r, pair.Right)
		forRouter := []lflow.Match{lflow.EthDst.Is(router.gateway.MAC)}
		for _, ip := range router.gateway.IPs {
			forRouter = append(forRouter, asksFor(ip.Addr()))
		}
		for _, station := range p.stations {
			elsewhere := lflow.And(n.fromLocalnet(r, onSwitch), lflow.EthSrc.Is(station.MAC), lflow.Not(lflow.IsChassisResident(p.name)))
			n.flowsOn(r, onSwitch, pair.Left).add(pipeline.SwitchInL2Lookup, 120, lflow.And(elsewhere, lflow.Or(forRouter...)), lflow.Drop)
		}
	})
}

func (n *northd) fromLocalnet(r *derive.Run, onSwitch ovsdb.UUID) lflow.Match {
	var names []string
	for _, p := range n.localnets.All(r, onSwitch) {
		names = append(names, p.name)
	}
	return lflow.Inport.In(names...)
}
