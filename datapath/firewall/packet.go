package firewall

import (
	"bytes"
	"encoding/binary"
	"net"
	"net/netip"

	"golang.org/x/sys/unix"

	"kiln/datapath/host"
)

// A Packet stands for the first packets of a kind of connection. It has no mark.
type Packet struct {
	Hook    Hook
	In, Out host.Link
	// From and To hold the addresses, and must be valid.
	From, To netip.Prefix
	Protocol uint8
	// Port is the destination's, or zero for any.
	Port uint16
	// ConnectionMark is set if the destination has been translated.
	ConnectionMark uint32
}

func (p Packet) family() uint8 {
	if p.From.Addr().Is4() {
		return unix.NFPROTO_IPV4
	}
	return unix.NFPROTO_IPV6
}

// truth is ordered, so that min is "and" and max is "or".
type truth int

const (
	no truth = iota
	maybe
	yes
)

func truthOf(holds bool) truth {
	if holds {
		return yes
	}
	return no
}

func (t truth) invertedIf(isInverted bool) truth {
	if isInverted {
		return yes - t
	}
	return t
}

// A field is some bytes, of which only the bits in known count.
type field struct{ value, known []byte }

func exactly(value ...byte) field { return field{value, bytes.Repeat([]byte{0xff}, len(value))} }

func unknown(size int) field { return field{make([]byte, size), make([]byte, size)} }

func word(n uint32) field { return exactly(binary.NativeEndian.AppendUint32(nil, n)...) }

func within(network netip.Prefix) field {
	return field{network.Masked().Addr().AsSlice(), net.CIDRMask(network.Bits(), network.Addr().BitLen())}
}

func linkName(link host.Link) field {
	name := make([]byte, unix.IFNAMSIZ)
	copy(name, link.Name)
	return exactly(name...)
}

// part is unknown if it is not all within the field.
func (f field) part(offset, size int) field {
	if offset+size > len(f.value) {
		return unknown(size)
	}
	return field{f.value[offset : offset+size], f.known[offset : offset+size]}
}

func (f field) put(offset int, part field) {
	copy(f.value[offset:], part.value)
	copy(f.known[offset:], part.known)
}

// matches compares the bits of a mask.
func (f field) matches(want, mask []byte) truth {
	result := yes
	for i := range want {
		if (f.value[i]^want[i])&f.known[i]&mask[i] != 0 {
			return no
		}
		if mask[i]&^f.known[i] != 0 {
			result = maybe
		}
	}
	return result
}

func (f field) equals(want []byte) truth { return f.matches(want, exactly(want...).known) }

func (f field) bounds() (least, most []byte) {
	for i, b := range f.value {
		least = append(least, b&f.known[i])
		most = append(most, b|^f.known[i])
	}
	return least, most
}

func (f field) atLeast(bound []byte) truth {
	least, most := f.bounds()
	return either(bytes.Compare(least, bound) >= 0, bytes.Compare(most, bound) >= 0)
}

func (f field) atMost(bound []byte) truth {
	least, most := f.bounds()
	return either(bytes.Compare(most, bound) <= 0, bytes.Compare(least, bound) <= 0)
}

func either(always, sometimes bool) truth {
	if sometimes && !always {
		return maybe
	}
	return truthOf(always)
}

func (p Packet) networkHeader() field {
	protocolAt, sourceAt := 9, 12
	if p.From.Addr().Is6() {
		protocolAt, sourceAt = 6, 8
	}
	size := p.From.Addr().BitLen() / 8
	header := unknown(sourceAt + 2*size)
	header.put(protocolAt, exactly(p.Protocol))
	header.put(sourceAt, within(p.From))
	header.put(sourceAt+size, within(p.To))
	return header
}

const sourcePortAt, portAt, tcpFlagsAt = 0, 2, 13

func (p Packet) transportHeader() field {
	const syn = 2
	header := unknown(tcpFlagsAt + 1)
	if p.Port != 0 {
		header.put(portAt, exactly(binary.BigEndian.AppendUint16(nil, p.Port)...))
	}
	if p.Protocol == unix.IPPROTO_TCP {
		header.put(tcpFlagsAt, exactly(syn))
	}
	return header
}
