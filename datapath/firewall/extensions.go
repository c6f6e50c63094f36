package firewall

import (
	"encoding/binary"
	"math"

	"golang.org/x/sys/unix"
)

// addMatch adds one of iptables' extensions, whose data is a C struct.
func (r *rule) addMatch(name string, revision uint32, info []byte) {
	if name == "comment" {
		r.comment = unix.ByteSliceToString(info)
		return
	}
	if name == "set" && len(info) >= 2 {
		r.ipSets = append(r.ipSets, binary.NativeEndian.Uint16(info))
	}
	// No struct that is read here is longer.
	padded := make([]byte, math.MaxUint8)
	copy(padded, info)
	r.tests = append(r.tests, func(e *evaluation) truth { return e.match(name, revision, padded) })
}

func (p Packet) match(name string, revision uint32, info []byte) truth {
	const isNew = 1 << 3
	switch {
	case name == "tcp":
		flags := p.transportHeader().part(tcpFlagsAt, 1).matches(info[10:11], info[9:10])
		return min(p.matchPorts(info, info[11]), flags.invertedIf(info[11]&4 != 0), either(info[8] == 0, true))
	case name == "udp":
		return p.matchPorts(info, info[8])
	case name == "multiport" && revision == 1:
		return p.matchMultiport(info)
	case name == "state":
		return truthOf(binary.NativeEndian.Uint32(info)&isNew != 0)
	case name == "conntrack" && revision >= 2:
		const byState, byAlias, isRedirected = 1, 1 << 13, 1 << 7
		flags := binary.NativeEndian.Uint16(info[146:])
		inverted := binary.NativeEndian.Uint16(info[148:])
		states := binary.NativeEndian.Uint16(info[150:])
		hasState := truthOf(states&isNew != 0 || states&isRedirected != 0 && p.ConnectionMark != 0).invertedIf(inverted&byState != 0)
		return min(max(hasState, truthOf(flags&byState == 0)), either(flags&^(byState|byAlias) == 0, true))
	case name == "mark" && revision == 1:
		return matchMark(0, info)
	case name == "connmark" && revision == 1:
		return matchMark(p.ConnectionMark, info)
	}
	return maybe
}

func matchMark(mark uint32, info []byte) truth {
	return truthOf(mark&binary.NativeEndian.Uint32(info[4:]) == binary.NativeEndian.Uint32(info)).invertedIf(info[8] != 0)
}

func (p Packet) matchPorts(info []byte, inverted byte) truth {
	source := p.portBetween(sourcePortAt, info, info[2:]).invertedIf(inverted&1 != 0)
	destination := p.portBetween(portAt, info[4:], info[6:]).invertedIf(inverted&2 != 0)
	return min(source, destination)
}

func (p Packet) matchMultiport(info []byte) truth {
	const ofDestination, most, portsAt, isRangeAt, invertedAt = 1, 15, 2, 32, 47
	if info[0] != ofDestination {
		return maybe
	}
	result := no
	for i := 0; i < min(int(info[1]), most); i++ {
		first := info[portsAt+2*i:]
		if info[isRangeAt+i] != 0 {
			i++
		}
		result = max(result, p.portBetween(portAt, first, info[portsAt+2*i:]))
	}
	return result.invertedIf(info[invertedAt] != 0)
}

// portBetween takes its bounds in the machine's byte order.
func (p Packet) portBetween(offset int, first, last []byte) truth {
	onWire := func(port []byte) []byte { return binary.BigEndian.AppendUint16(nil, binary.NativeEndian.Uint16(port)) }
	port := p.transportHeader().part(offset, 2)
	return min(port.atLeast(onWire(first)), port.atMost(onWire(last)))
}

func actionOfTarget(name string) action {
	switch name {
	case "REJECT":
		return drop
	case "NFQUEUE":
		return accept
	}
	return next
}
