package trace

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
	"kiln/ovsdb/sb"
)

// An entrance is where a physical network delivers an address.
type entrance struct {
	localnet sb.PortBinding
	responder
	// isAnswered is false for an address of that network which nothing here has.
	isAnswered bool
}

// entranceFor prefers whoever has the address on its own network, and of routers to which a route must lead, that on the chassis via.
func (n *Network) entranceFor(ip netip.Addr, via string) (entrance, bool) {
	var routed, vacant entrance
	for _, localnet := range n.localnets {
		for _, port := range n.portsOn[localnet.Datapath()] {
			r, isAnswered := n.responderAt(port, ip)
			found := entrance{localnet: localnet, responder: r, isAnswered: isAnswered}
			switch {
			case isAnswered && !r.isRouted:
				return found, true
			case isAnswered && (!routed.isAnswered || via != "" && n.holder(r.resident) == via):
				routed = found
			case !isAnswered && isOnLink(n.ports[port.Options().Get("peer")], ip):
				vacant = found
			}
		}
	}
	if routed.isAnswered {
		return routed, true
	}
	// A host may answer for a Service's address.
	return vacant, vacant.localnet.Row != nil && !n.isBalanced(ip)
}

// traceFromPhysical starts at a localnet port. It returns false unless a client outside dials an address behind one.
func (n *Network) traceFromPhysical(q Query, targets []netip.Addr) (_ Result, isFromPhysical bool) {
	src, err := netip.ParseAddr(q.From)
	if err != nil || len(n.portsWith(src)) > 0 {
		return Result{}, false
	}
	_, dst, err := chooseAddresses(q, []netip.Addr{src}, targets)
	if err != nil {
		return Result{}, false
	}
	at, exists := n.entranceFor(dst, q.Via)
	if !exists {
		return Result{}, false
	}
	if hosts := n.hosts(); hosts != nil && (hosts.IsInside(src) || hosts.NodeWith(src) != "" || hosts.NodeWith(dst) != "") {
		return Result{}, false
	}
	src = cmp.Or(q.Source, src)
	p := firstPacket(q.Protocol, unknownMAC, at.mac, netip.AddrPortFrom(src, sourcePort), netip.AddrPortFrom(dst, q.Port))
	result := newResult(q, src.String(), p.Endpoint(lflow.DNATZone))
	start := place{Network: n, on: at.localnet.Datapath(), chassis: n.holder(at.resident)}
	w := walker{place: start, result: result, budget: new(mostSteps), protocol: q.Protocol}
	if at.resident.Row == nil {
		w.chassis = cmp.Or(q.Via, n.anyChassis())
	}
	switch network := at.localnet.Options().Get("network_name"); {
	case !at.isAnswered:
		w.end(Dropped, Origin{}, fmt.Sprintf("dropped: no router or port on the physical network %s has the address %v", network, dst))
	case w.chassis == "" && at.resident.Row != nil:
		w.endUnbound(at.resident)
	default:
		w.enter(p, at.localnet)
	}
	return *result, true
}

func (n *Network) anyChassis() string {
	var names []string
	for chassis := range sb.ChassisTable.All(n.south) {
		names = append(names, chassis.Name())
	}
	if len(names) == 0 {
		return ""
	}
	return slices.Min(names)
}

// crossPhysical goes on with a packet that has left by a localnet port, if that network takes it to another chassis.
func (w *walker) crossPhysical(p lflow.Packet, localnet sb.PortBinding) (hasCrossed bool) {
	r, isAnswered := w.responderFor(w.on, p.Endpoint(lflow.DNATZone).Addr())
	holder := w.holder(r.resident)
	if !isAnswered || holder == "" || holder == w.chassis || p[of.EthDst] != of.Number(r.mac.Uint64()) {
		return false
	}
	w.say("by the physical network %s to %s", localnet.Options().Get("network_name"), holder)
	w.chassis = holder
	arriving := maps.Clone(p)
	delete(arriving, of.PacketMark)
	w.enter(arriving, localnet)
	return true
}
