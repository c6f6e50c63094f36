package recorder

import (
	"encoding/binary"
	"net/netip"
	"strconv"
	"time"

	"kiln/agent/observe"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
)

// A pattern is what a packet and its repeats have in common.
type pattern struct {
	Hook
	class                     class
	origin                    origin
	datapath, inport, outport uint32
	isARP                     bool
	protocol                  of.Protocol
	from                      netip.Addr
	to                        netip.AddrPort
	// dialled is the destination before its translation, if it has had one in this pipeline.
	dialled netip.AddrPort
}

// A sighting is one packet, or some that TableRepeats has counted. Those have no source port.
type sighting struct {
	pattern
	sourcePort                  uint16
	metering                    metering
	isFragment, isLaterFragment bool
	count                       uint64
	at                          time.Time
}

func parseSighting(p of.PacketIn, at time.Time) (s sighting, ok bool) {
	bitsOf := func(bits of.Subfield) uint64 { return p.Get(bits.Field).Shr(bits.Offset).And(of.Ones(bits.Width)).Lo }
	s.Hook = Hook{Event: Event(bitsOf(eventBits)), IsEgress: bitsOf(egressBit) == 1, Rule: RuleID(p.Get(ruleField).Lo)}
	s.class = class(bitsOf(classBits))
	s.datapath = uint32(p.Get(lflow.DatapathField).Lo)
	s.inport = uint32(p.Get(lflow.InportField).Lo)
	s.outport = uint32(p.Get(lflow.OutportField).Lo)
	s.origin = origin(p.Get(originField).Lo)
	s.count = 1
	s.at = at
	ok = s.class < classCount && s.parseFrame(p.Packet)
	isReply := bitsOf(of.CTState.Bit(3)) == 1
	if ok && !s.isARP && bitsOf(translateBit) == 1 && !isReply {
		s.dialled = originalDestination(&p, s.from.Is4())
	}
	if !s.hasPorts() {
		s.dialled = netip.AddrPortFrom(s.dialled.Addr(), 0)
	}
	return s, ok
}

func originalDestination(p *of.PacketIn, isIPv4 bool) netip.AddrPort {
	port := uint16(p.Get(of.CTDstPort).Lo)
	if isIPv4 {
		bytes := p.Get(of.CTIPv4Dst).Bytes()
		return netip.AddrPortFrom(netip.AddrFrom4([4]byte(bytes[12:])), port)
	}
	return netip.AddrPortFrom(netip.AddrFrom16(p.Get(of.CTIPv6Dst).Bytes()), port)
}

// parseFrame needs only the headers. A later fragment has no ports.
func (s *sighting) parseFrame(frame []byte) bool {
	const typeAt, tagSize, customerTag, serviceTag = 12, 4, 0x8100, 0x88a8
	for len(frame) >= typeAt+2 {
		rest := frame[typeAt+2:]
		switch binary.BigEndian.Uint16(frame[typeAt:]) {
		case customerTag, serviceTag:
			frame = frame[tagSize:]
			continue
		case typeIPv4:
			return s.parseIPv4(rest)
		case typeIPv6:
			return s.parseIPv6(rest)
		case typeARP:
			return s.parseARP(rest)
		}
		break
	}
	return false
}

func (s *sighting) parseARP(b []byte) bool {
	const senderAt, targetAt, size = 14, 24, 28
	if len(b) < size {
		return false
	}
	s.isARP = true
	s.from = netip.AddrFrom4([4]byte(b[senderAt:]))
	s.setDestination(netip.AddrFrom4([4]byte(b[targetAt:])), nil)
	return true
}

func (s *sighting) parseIPv4(b []byte) bool {
	const fragmentAt, protocolAt, sourceAt, destinationAt, leastSize, offsetMask = 6, 9, 12, 16, 20, 0x1fff
	if len(b) < leastSize {
		return false
	}
	s.protocol = of.Protocol(b[protocolAt])
	s.from = netip.AddrFrom4([4]byte(b[sourceAt:]))
	const moreBit = 0x2000
	s.isFragment = binary.BigEndian.Uint16(b[fragmentAt:])&(moreBit|offsetMask) != 0
	payload := b[min(4*int(b[0]&0xf), len(b)):]
	if binary.BigEndian.Uint16(b[fragmentAt:])&offsetMask != 0 {
		payload = nil
		s.isLaterFragment = true
	}
	s.setDestination(netip.AddrFrom4([4]byte(b[destinationAt:])), payload)
	return true
}

func (s *sighting) parseIPv6(b []byte) bool {
	const nextAt, sourceAt, destinationAt, size, unit = 6, 8, 24, 40, 8
	const hopByHop, routing, fragment, options = 0, 43, 44, 60
	if len(b) < size {
		return false
	}
	next, payload := b[nextAt], b[size:]
	for len(payload) >= unit && (next == hopByHop || next == routing || next == fragment || next == options) {
		length := unit * (1 + int(payload[1]))
		if next == fragment {
			length = unit
			s.isFragment = true
		}
		if next == fragment && binary.BigEndian.Uint16(payload[2:])>>3 != 0 {
			length = len(payload)
			s.isLaterFragment = true
		}
		next, payload = payload[0], payload[min(length, len(payload)):]
	}
	s.protocol = of.Protocol(next)
	s.from = netip.AddrFrom16([16]byte(b[sourceAt:]))
	s.setDestination(netip.AddrFrom16([16]byte(b[destinationAt:])), payload)
	return true
}

func (s *sighting) setDestination(address netip.Addr, payload []byte) {
	var port uint16
	if s.hasPorts() && len(payload) >= 4 {
		s.sourcePort = binary.BigEndian.Uint16(payload)
		port = binary.BigEndian.Uint16(payload[2:])
	}
	s.to = netip.AddrPortFrom(address, port)
}

func (p pattern) hasPorts() bool {
	return p.protocol == of.TCP || p.protocol == of.UDP || p.protocol == of.SCTP
}

func (p pattern) protocolName() string {
	const icmp, icmp6 = 1, 58
	switch {
	case p.isARP:
		return "arp"
	case p.hasPorts():
		return p.protocol.String()
	case p.protocol == icmp:
		return "icmp"
	case p.protocol == icmp6:
		return "icmp6"
	}
	return strconv.Itoa(int(p.protocol))
}

func (s sighting) dial() observe.DialID {
	return observe.DialOf(s.protocolName(), netip.AddrPortFrom(s.from, s.sourcePort), s.to)
}

// match takes the pattern's packets, if those are IP.
func (p pattern) match() of.Match {
	family, source, destination := of.IPOf(p.from)
	m := both(family, both(ofEvent(p.Event), p.origin.match(p.class))).WithBit(egressBit, p.IsEgress).
		With(ruleField, of.Number(p.Rule)).With(lflow.DatapathField, of.Number(p.datapath)).
		With(lflow.InportField, of.Number(p.inport)).With(lflow.OutportField, of.Number(p.outport)).
		With(source, of.Address(p.from)).With(destination, of.Address(p.to.Addr())).With(of.IPProto, of.Number(p.protocol)).
		WithBit(translateBit, p.dialled.IsValid())
	if p.hasPorts() {
		_, port := p.protocol.Ports()
		m = m.With(port, of.Number(p.to.Port()))
	}
	if !p.dialled.IsValid() {
		return m
	}
	original := of.CTIPv6Dst
	if p.from.Is4() {
		original = of.CTIPv4Dst
	}
	m = m.With(original, of.Address(p.dialled.Addr()))
	if p.hasPorts() {
		m = m.With(of.CTDstPort, of.Number(p.dialled.Port()))
	}
	return m
}
