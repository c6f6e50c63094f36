package reach

import (
	"fmt"
	"net/netip"
	"slices"

	"kiln/agent/reach/bdd"
	"kiln/datapath/ether"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
)

// ofPorts returns a function of a word that is a port's number. It is zero for a name that no port has.
func (w *walk) ofPorts(ports *word, f func(*port) uint64) *word {
	return translate(ports, func(n uint64) uint64 {
		if p := w.port(n); p != nil {
			return f(p)
		}
		return 0
	})
}

func (w *walk) kindsOf(ports *word) *word {
	return w.ofPorts(ports, func(p *port) uint64 { return uint64(p.kind) })
}

func (w *walk) ofKinds(kinds *word, wanted ...portKind) set {
	sets := make([]set, len(wanted))
	for i, kind := range wanted {
		sets[i] = w.is(kinds, uint64(kind))
	}
	return w.Union(sets...)
}

// enter starts the ingress pipeline.
func (w *walk) enter(hop int, s state, inport *word) {
	s.put(lflow.InportField, inport)
	s.put(lflow.DatapathField, w.ofPorts(inport, func(p *port) uint64 { return p.datapath }))
	s.clear(lflow.FlagsField, lflow.OutportField, of.CTState, of.CTMark, of.CTLabel, refuserField)
	s.startPipeline(w.family)
	w.send(place{hop: hop, pipeline: lflow.Ingress}, s)
}

// leave takes packets to the chassis of their ports, and starts the egress pipeline.
func (w *walk) leave(at place, s state) {
	outport := s.get(lflow.OutportField)
	kinds := w.kindsOf(outport)
	w.flood(at, w.take(&s, w.ofKinds(kinds, noPort)))
	outport = w.ofPorts(outport, func(p *port) uint64 { return p.egressAs })
	w.take(&s, w.returning(&s, outport))
	everywhere := w.take(&s, w.ofKinds(kinds, patchPort, localnetPort, localPort))
	// A verdict must not depend on whether the two ends share a chassis, so all are taken to cross a tunnel.
	s.put(chassisField, w.ofPorts(s.get(lflow.OutportField), func(p *port) uint64 { return p.chassis }))
	s.clear(lflow.FlagsField, of.CTState, of.PacketMark)
	for _, s := range []state{s, everywhere} {
		s.put(lflow.OutportField, outport)
		s.startPipeline(w.family)
		w.send(place{hop: at.hop, pipeline: lflow.Egress}, s)
	}
}

// returning finds the packets that would go back by the link that they came by.
func (w *walk) returning(s *state, outport *word) set {
	forbidden := w.is(s.read(lflow.LoopbackBit), 0)
	if forbidden == bdd.Empty {
		return forbidden
	}
	return w.And(forbidden, w.expand(s.get(lflow.InportField), func(n uint64) set {
		if p := w.port(n); p != nil && p.kind != workloadPort && p.kind != hostPort {
			return w.is(outport, n)
		}
		return bdd.Empty
	}))
}

// flood takes the packets for multicast groups. Each copy is a way of its own.
func (w *walk) flood(at place, s state) {
	if s.packets == bdd.Empty {
		return
	}
	choices := w.choiceAt(fmt.Sprint(at))
	datapath := s.get(lflow.DatapathField)
	outport := s.get(lflow.OutportField)
	var copies []state
	for _, name := range values(outport) {
		for _, g := range w.multicastGroups[name] {
			packets := w.And(w.is(outport, name), w.is(datapath, g.datapath))
			for i, member := range g.members {
				copied := s.only(w.And(packets, w.way(&choices, i, len(g.members))))
				copied.put(lflow.OutportField, number(member))
				copies = append(copies, copied)
			}
		}
	}
	if len(copies) > 0 {
		merged := w.merge(copies)
		w.send(at, merged.only(w.take(&s, merged.packets).packets))
	}
	w.drop(&s, bdd.All, loss{stage: "l2_"})
}

func (w *walk) deliver(at place, s state) {
	outport := s.get(lflow.OutportField)
	kinds := w.kindsOf(outport)
	unclaimed := w.take(&s, w.ofKinds(kinds, noPort, virtualPort))
	w.drop(&unclaimed, bdd.All, loss{stage: "l2_"})
	w.enter(at.hop+1, w.take(&s, w.ofKinds(kinds, patchPort, gatewayPort)), w.ofPorts(outport, func(p *port) uint64 { return p.peer }))
	w.passHost(at.hop+1, w.take(&s, w.ofKinds(kinds, hostPort)), fromInside)
	w.crossPhysical(at.hop+1, w.take(&s, w.ofKinds(kinds, localnetPort)))
	remote := w.take(&s, w.ofKinds(kinds, remotePort))
	remote.put(premiseField, w.premise("the rules of the cluster on the other side"))
	w.arrive(remote, outport)
	w.arrive(s, outport)
}

// crossPhysical goes on with the packets that a physical network takes to another chassis. The rest are outside.
func (w *walk) crossPhysical(hop int, s state) {
	if s.packets == bdd.Empty {
		return
	}
	outport := s.get(lflow.OutportField)
	var ways []state
	for _, n := range values(outport) {
		p := w.port(n)
		if p == nil || p.kind != localnetPort {
			continue
		}
		for _, r := range w.respondersOn(p.datapath) {
			if r.chassis != 0 && !r.IsRouted && w.has(r.IP) {
				packets := w.And(w.in(s.get(w.dstField), single(r.IP)), w.is(s.get(of.EthDst), r.MAC.Uint64()))
				way := s.only(w.And(packets, w.is(outport, n)))
				way.put(chassisField, number(r.chassis))
				ways = append(ways, way)
			}
		}
	}
	if len(ways) > 0 {
		merged := w.merge(ways)
		merged.clear(of.PacketMark)
		w.enter(hop, merged.only(w.take(&s, merged.packets).packets), outport)
	}
	w.goOut(s, w.private)
}

// goOut takes the networks that nothing will translate any more.
func (w *walk) goOut(s state, private []netip.Prefix) {
	if s.packets == bdd.Empty {
		return
	}
	untranslated := w.take(&s, w.in(s.get(w.srcField), private...))
	untranslated.put(premiseField, w.premise("a route back, as nothing translates the source"))
	w.arrive(untranslated, number(untranslatedTarget))
	w.arrive(s, number(outsideTarget))
}

func (w *walk) toOutside() set {
	return w.Or(w.toTarget(outsideTarget), w.toTarget(untranslatedTarget))
}

// unknownMAC stands for that of a neighbour which the databases do not know.
var unknownMAC = number(0x02fffffffffe)

// A table of MACs has those of some packets.
type macs []alternative

func (w *walk) or(table macs, otherwise *word) *word {
	if len(table) == 0 {
		return otherwise
	}
	sets := make([]set, len(table))
	for i, a := range table {
		sets[i] = a.when
	}
	return w.either(w.Union(sets...), choose(table), otherwise)
}

// answering returns the MACs that a neighbour on a switch would find for an address.
func (w *walk) answering(datapath uint64, address *word) (table macs) {
	for _, r := range w.respondersOn(datapath) {
		if w.has(r.IP) && !r.IsRouted {
			if packets := w.in(address, single(r.IP)); packets != bdd.Empty {
				table = append(table, alternative{packets, number(r.MAC.Uint64())})
			}
		}
	}
	return table
}

// neighbors takes for granted that one which is not known yet would answer.
func (e *execution) neighbors(outport, address *word) *word {
	var table macs
	for _, n := range values(outport) {
		p := e.port(n)
		packets := e.is(outport, n)
		if p == nil || !e.Meet(packets, e.packets) {
			continue
		}
		mac := unknownMAC
		if link := e.port(p.peer); link != nil {
			mac = e.or(e.answering(link.datapath, address), mac)
		}
		var learned macs
		for _, b := range e.bindings[n] {
			if packets := e.in(address, single(b.ip)); packets != bdd.Empty {
				learned = append(learned, alternative{packets, number(b.mac.Uint64())})
			}
		}
		table = append(table, alternative{packets, e.or(learned, mac)})
	}
	return e.or(table, unknownMAC)
}

// insecure returns the packets that the security of the port at one end forbids.
func (e *execution) insecure(s *state, end lflow.Zone) set {
	portField, macField, ipField := lflow.OutportField, of.EthDst, e.dstField
	if end == lflow.SNATZone {
		portField, macField, ipField = lflow.InportField, of.EthSrc, e.srcField
	}
	if end == lflow.SNATZone && e.at.hop == 0 {
		return e.is(s.get(insecureField), 1)
	}
	mac, ip := s.get(macField), s.get(ipField)
	return e.expand(s.get(portField), func(n uint64) set {
		p := e.port(n)
		if p == nil || len(p.security) == 0 {
			return bdd.Empty
		}
		forbidden := bdd.All
		for _, station := range p.security {
			ips := bdd.All
			if len(station.IPs) > 0 {
				ips = e.in(ip, securedNetworks(station)...)
			}
			forbidden = e.Minus(forbidden, e.And(ips, e.is(mac, station.MAC.Uint64())))
		}
		return forbidden
	})
}

// securedNetworks takes an address with host bits for only itself.
func securedNetworks(station ether.Station) []netip.Prefix {
	networks := slices.Clone(station.IPs)
	for i, network := range networks {
		if network != network.Masked() {
			networks[i] = single(network.Addr())
		}
	}
	return networks
}
