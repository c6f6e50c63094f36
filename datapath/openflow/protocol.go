package openflow

import "net/netip"

// Protocol is a transport protocol with ports, by its IP number. Zero is any.
type Protocol uint8

// The protocols.
const (
	TCP  Protocol = 6
	UDP  Protocol = 17
	SCTP Protocol = 132
)

// ProtocolNamed returns the protocol of a name in lower case, or zero.
func ProtocolNamed(name string) Protocol {
	return map[string]Protocol{"tcp": TCP, "udp": UDP, "sctp": SCTP}[name]
}

func (p Protocol) String() string {
	return map[Protocol]string{TCP: "tcp", UDP: "udp", SCTP: "sctp"}[p]
}

// Ports returns the fields of the protocol's ports.
func (p Protocol) Ports() (src, dst Field) {
	switch p {
	case UDP:
		return UDPSrc, UDPDst
	case SCTP:
		return SCTPSrc, SCTPDst
	}
	return TCPSrc, TCPDst
}

// IPOf returns the match of an address's IP family, and the family's fields.
func IPOf(addr netip.Addr) (family Match, src, dst Field) {
	if addr.Is4() {
		return Match{}.With(EthType, Number(0x800)), IPv4Src, IPv4Dst
	}
	return Match{}.With(EthType, Number(0x86dd)), IPv6Src, IPv6Dst
}

// Toward returns the match of packets to an address and, unless it is zero, a port.
func (p Protocol) Toward(to netip.AddrPort) Match {
	m, _, dst := IPOf(to.Addr())
	m = m.With(dst, Address(to.Addr()))
	if to.Port() == 0 {
		return m
	}
	_, port := p.Ports()
	return m.With(IPProto, Number(p)).With(port, Number(to.Port()))
}
