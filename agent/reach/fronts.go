package reach

import (
	"fmt"
	"net/netip"
	"slices"

	"kiln/agent/objects/balance"
	"kiln/agent/reach/bdd"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
)

// balanceOnHost takes the packets for the fronts out of a state, and gives them their backends.
func (w *walk) balanceOnHost(s *state, hop int, from whence) state {
	dst := s.get(w.dstField)
	_, toHosts := w.hostAddresses(dst)
	choices := w.choiceAt(fmt.Sprint("host ", hop, from))
	var ways []state
	kept := w.keptByHosts(s)
	taken := kept
	for _, f := range w.hosts.fronts {
		if !w.has(f.At.Addr()) {
			continue
		}
		packets := toHosts
		if !f.At.Addr().IsUnspecified() {
			packets = w.in(dst, single(f.At.Addr()))
		}
		packets = w.Minus(w.And(packets, w.toPort(s, of.ProtocolNamed(f.Protocol.Lower()), f.At.Port())), taken)
		if w.Meet(packets, s.packets) {
			taken = w.Or(taken, packets)
			ways = append(ways, w.waysOf(f, s, packets, from, &choices)...)
		}
	}
	all := w.take(s, w.Minus(taken, kept))
	if len(ways) == 0 {
		return all.only(bdd.Empty)
	}
	merged := w.merge(ways)
	return merged.only(w.And(merged.packets, all.packets))
}

// waysOf leads some packets to each of a front's backends. Those that it refuses are lost on their way there.
func (w *walk) waysOf(f balance.Front, s *state, packets set, from whence, choices *choice) (ways []state) {
	owner := w.owner(f.Owner)
	admitted := w.admittedBy(f, s, from)
	served := make([]set, len(f.Backends))
	for i, backend := range f.Backends {
		served[i] = w.servedBy(f, backend, s, from)
	}
	unserved := w.Minus(bdd.All, w.Union(served...))
	for i, backend := range f.Backends {
		way := s.only(w.And(packets, w.way(choices, i, len(f.Backends))))
		w.translateEnd(&way, lflow.DNATZone, backend, owner)
		refused := way.only(s.packets)
		w.drop(&refused, w.Minus(way.packets, admitted), loss{hint: owner, end: unadmitted})
		w.drop(&refused, w.And(way.packets, unserved), loss{hint: owner, end: notOnHost})
		ways = append(ways, way.only(w.And(way.packets, w.And(admitted, served[i]))))
	}
	return ways
}

// admittedBy lets a Node send from any of its addresses.
func (w *walk) admittedBy(f balance.Front, s *state, from whence) set {
	if !f.IsGuarded {
		return bdd.All
	}
	if from != fromHost {
		return w.in(s.get(w.srcField), f.Sources...)
	}
	isAdmitted := func(ip netip.Addr) bool {
		return w.has(ip) && slices.ContainsFunc(f.Sources, func(network netip.Prefix) bool { return network.Contains(ip) })
	}
	senders := w.ofPorts(s.get(lflow.OutportField), func(p *port) uint64 { return oneIf(slices.ContainsFunc(p.Addresses, isAdmitted)) })
	return w.is(senders, 1)
}

// servedBy returns the packets that may get a backend. At a node port, the address that is dialled says which host chooses.
func (w *walk) servedBy(f balance.Front, backend netip.AddrPort, s *state, from whence) set {
	if f.NodeOf == nil || from == fromInside || !f.At.Addr().IsUnspecified() {
		return bdd.All
	}
	toHost := func(p *port) set {
		var own []netip.Prefix
		for _, ip := range p.Addresses {
			own = append(own, single(ip))
		}
		return w.in(s.get(w.dstField), own...)
	}
	var sets []set
	for _, p := range w.hostPorts() {
		if p.Name == f.NodeOf[backend] {
			sets = append(sets, toHost(p))
		} else if from == fromHost {
			sets = append(sets, w.And(toHost(p), w.is(s.get(lflow.OutportField), p.number)))
		}
	}
	return w.Union(sets...)
}

func (w *walk) keptByHosts(s *state) set {
	var sets []set
	for _, p := range w.hostPorts() {
		for _, entry := range w.hosts.kept[p.Name] {
			ips := p.Addresses
			if entry.At.Addr().IsValid() {
				ips = []netip.Addr{entry.At.Addr()}
			}
			ports := bdd.All
			if entry.At.Port() != 0 {
				ports = w.toPort(s, of.ProtocolNamed(entry.Protocol.Lower()), entry.At.Port())
			}
			for _, ip := range ips {
				sets = append(sets, w.And(w.in(s.get(w.dstField), single(ip)), ports))
			}
		}
	}
	return w.Union(sets...)
}
