package lflow

import "strconv"

// symbol is a name in the language: a field, a subfield or a predicate.
type symbol struct {
	name  string
	width int // 0 for a string
	traits
	prerequisite Match // implied by any use of the symbol; may be nil

	parent    field // of a subfield
	expansion Match // of a predicate
}

type traits struct {
	nominal bool // only whole, and only for equality
	hex     bool // printed in hexadecimal
}

func header(name string, width int, prerequisite Match) field {
	return field{symbol: &symbol{name: name, width: width, prerequisite: prerequisite}, width: width}
}

func predicate(name string) Match { return Flag{header(name, 1, nil)} }

// Metadata.
var (
	Inport  = PortField{header("inport", 0, nil)}
	Outport = PortField{header("outport", 0, nil)}
	// Flags holds every flag; FlagsLoopback lets a packet leave by the port on which it came.
	Flags         = NumberField{header("flags", 32, nil)}
	FlagsLoopback = Flag{header("flags.loopback", 1, nil)}
	// FlagsTunnelRx marks an ICMP error that the tunnel's path sent back.
	FlagsTunnelRx = Flag{header("flags.tunnel_rx", 1, nil)}
	PktMark       = NumberField{header("pkt.mark", 32, nil)}
)

// Reg returns one of the 32-bit registers reg0 to reg9.
func Reg(n int) NumberField { return NumberField{header("reg"+strconv.Itoa(n), 32, nil)} }

// XReg returns one of the 64-bit registers xreg0 to xreg4. Each overlays two of 32 bits.
func XReg(n int) NumberField { return NumberField{header("xreg"+strconv.Itoa(n), 64, nil)} }

// XXReg returns xxreg0, which overlays reg0 to reg3, or xxreg1, which overlays reg4 to reg7.
func XXReg(n int) NumberField { return NumberField{header("xxreg"+strconv.Itoa(n), 128, nil)} }

// Fields.
var (
	EthSrc    = MACField{header("eth.src", 48, nil)}
	EthDst    = MACField{header("eth.dst", 48, nil)}
	EthType   = NumberField{header("eth.type", 16, nil)}
	IPProto   = NumberField{header("ip.proto", 8, nil)}
	IPTTL     = NumberField{header("ip.ttl", 8, nil)}
	IP4Src    = IPField{header("ip4.src", 32, nil)}
	IP4Dst    = IPField{header("ip4.dst", 32, nil)}
	IP6Src    = IPField{header("ip6.src", 128, nil)}
	IP6Dst    = IPField{header("ip6.dst", 128, nil)}
	ICMP4Type = NumberField{header("icmp4.type", 8, nil)}
	ICMP4Code = NumberField{header("icmp4.code", 8, nil)}
	ICMP6Type = NumberField{header("icmp6.type", 8, nil)}
	ICMP6Code = NumberField{header("icmp6.code", 8, nil)}
	ARPOp     = NumberField{header("arp.op", 16, nil)}
	ARPSPA    = IPField{header("arp.spa", 32, nil)}
	ARPTPA    = IPField{header("arp.tpa", 32, nil)}
	ARPSHA    = MACField{header("arp.sha", 48, nil)}
	ARPTHA    = MACField{header("arp.tha", 48, nil)}
	RARPOp    = NumberField{header("rarp.op", 16, nil)}
	NDTarget  = IPField{header("nd.target", 128, nil)}
	NDSLL     = MACField{header("nd.sll", 48, nil)}
	NDTLL     = MACField{header("nd.tll", 48, nil)}
	TCPSrc    = NumberField{header("tcp.src", 16, nil)}
	TCPDst    = NumberField{header("tcp.dst", 16, nil)}
	TCPFlags  = NumberField{header("tcp.flags", 12, nil)}
	UDPSrc    = NumberField{header("udp.src", 16, nil)}
	UDPDst    = NumberField{header("udp.dst", 16, nil)}
)

// Predicates.
var (
	EthBcast     = predicate("eth.bcast")
	EthMcast     = predicate("eth.mcast")
	EthMcastV6   = predicate("eth.mcastv6")
	VLANPresent  = predicate("vlan.present")
	IsIP         = predicate("ip")
	IsIP4        = predicate("ip4")
	IsIP6        = predicate("ip6")
	IP4Mcast     = predicate("ip4.mcast")
	IP4SrcMcast  = predicate("ip4.src_mcast")
	IP6Mcast     = predicate("ip6.mcast")
	IP6McastRsvd = predicate("ip6.mcast_rsvd")
	IPIsFrag     = predicate("ip.is_frag")
	IPFirstFrag  = predicate("ip.first_frag")
	IPLaterFrag  = predicate("ip.later_frag")
	IsICMP       = predicate("icmp")
	IsICMP4      = predicate("icmp4")
	IsICMP6      = predicate("icmp6")
	IsARP        = predicate("arp")
	IsRARP       = predicate("rarp")
	IsND         = predicate("nd")
	IsNDNS       = predicate("nd_ns")
	IsNDNSMcast  = predicate("nd_ns_mcast")
	IsNDNA       = predicate("nd_na")
	IsNDRS       = predicate("nd_rs")
	IsNDRA       = predicate("nd_ra")
	IsTCP        = predicate("tcp")
	IsUDP        = predicate("udp")
	IsSCTP       = predicate("sctp")
)
