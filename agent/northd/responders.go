package northd

import (
	"net/netip"

	"kiln/datapath/ether"
	"kiln/datapath/lflow"
)

// declareResponders has the switch answer ARP and neighbour solicitations for
// the addresses that it knows, so that they need not be flooded.
func (n *northd) declareResponders() {
	n.onEvery(switchKind, "no responder", func(f flowSet) { f.add(switchRespond, 0, lflow.True, lflow.Next) })
	n.eachSwitchPort("responder", func(f flowSet, p switchPort) {
		if p.unknown || p.silent {
			return
		}
		for _, station := range p.stations {
			for _, ip := range station.IPs {
				// Unicast is left to the owner: the sender wants to know that it is alive.
				asked := lflow.And(asksFor(ip.Addr()), lflow.EthBcast)
				if ip.Addr().Is6() {
					asked = lflow.And(asksFor(ip.Addr()), lflow.EthMcastV6, lflow.IP6Dst.Is(ether.SolicitedNode(ip.Addr())))
				}
				// An owner that asks is looking for a duplicate, and must not find itself.
				f.onlyAt(p.name).add(switchRespond, 100, lflow.And(lflow.Inport.Is(p.name), asked), lflow.Next)
				f.add(switchRespond, 50, asked, answer(station.MAC, ip.Addr(), p.toRouter)...)
			}
		}
	})
}

const arpRequest, arpReply = 1, 2

func asksFor(ip netip.Addr) lflow.Match {
	if ip.Is4() {
		return lflow.And(lflow.ARPOp.Is(arpRequest), lflow.ARPTPA.Is(ip))
	}
	return lflow.And(lflow.IsNDNS, lflow.NDTarget.Is(ip))
}

func answer(mac ether.MAC, ip netip.Addr, isRouter bool) []lflow.Action {
	if ip.Is4() {
		return sendBack(
			lflow.Move(lflow.EthDst, lflow.EthSrc), lflow.Set(lflow.EthSrc, mac), lflow.Set(lflow.ARPOp, arpReply),
			lflow.Move(lflow.ARPTHA, lflow.ARPSHA), lflow.Set(lflow.ARPSHA, mac),
			lflow.Move(lflow.ARPTPA, lflow.ARPSPA), lflow.Set(lflow.ARPSPA, ip))
	}
	advertise := lflow.NDNA
	if isRouter {
		advertise = lflow.NDNARouter
	}
	return lflow.Actions{advertise(sendBack(
		lflow.Set(lflow.EthSrc, mac), lflow.Set(lflow.IP6Src, ip), lflow.Set(lflow.NDTarget, ip), lflow.Set(lflow.NDTLL, mac))...)}
}
