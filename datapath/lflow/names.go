package lflow

import (
	"strconv"

	"kiln/datapath/openflow"
)

func named(name string) field { return field{symbol: symbols[name], width: symbols[name].width} }

func predicate(name string) Match { return Flag{named(name)} }

// Metadata.
var (
	Inport  = PortField{named("inport")}
	Outport = PortField{named("outport")}
	// Flags holds every flag; FlagsLoopback lets a packet leave by the port on which it came.
	Flags         = NumberField{named("flags")}
	FlagsLoopback = Flag{named("flags.loopback")}
	// FlagsTunnelRx marks an ICMP error that the tunnel's path sent back.
	FlagsTunnelRx  = Flag{named("flags.tunnel_rx")}
	FlagsLocalOnly = Flags.Bit(4)
	// These say which source address a router gives a packet whose destination it changed.
	FlagsForceSNATForDNAT = Flag{named("flags.force_snat_for_dnat")}
	FlagsForceSNATForLB   = Flag{named("flags.force_snat_for_lb")}
	FlagsSkipSNATForLB    = Flag{named("flags.skip_snat_for_lb")}
	FlagsICMPSNAT         = Flag{named("flags.icmp_snat")}
	FlagsLocalnet         = Flag{named("flags.localnet")}
	// FlagsFromAgent marks the answer of DNSLookup.
	FlagsFromAgent = Flag{named("flags.from_ctrl")}
	PktMark        = NumberField{named("pkt.mark")}
)

// Reg returns one of the 32-bit registers reg0 to reg9.
func Reg(n int) NumberField { return NumberField{named("reg" + strconv.Itoa(n))} }

// XReg returns one of the 64-bit registers xreg0 to xreg4. Each overlays two of 32 bits.
func XReg(n int) NumberField { return NumberField{named("xreg" + strconv.Itoa(n))} }

// XXReg returns xxreg0, which overlays reg0 to reg3, or xxreg1, which overlays reg4 to reg7.
func XXReg(n int) NumberField { return NumberField{named("xxreg" + strconv.Itoa(n))} }

// Fields.
var (
	EthSrc    = MACField{named("eth.src")}
	EthDst    = MACField{named("eth.dst")}
	EthType   = NumberField{named("eth.type")}
	IPProto   = NumberField{named("ip.proto")}
	IPDSCP    = NumberField{named("ip.dscp")}
	IPTTL     = NumberField{named("ip.ttl")}
	IP4Src    = IPField{named("ip4.src")}
	IP4Dst    = IPField{named("ip4.dst")}
	IP6Src    = IPField{named("ip6.src")}
	IP6Dst    = IPField{named("ip6.dst")}
	ICMP4Type = NumberField{named("icmp4.type")}
	ICMP4Code = NumberField{named("icmp4.code")}
	ICMP6Type = NumberField{named("icmp6.type")}
	ICMP6Code = NumberField{named("icmp6.code")}
	ARPOp     = NumberField{named("arp.op")}
	ARPSPA    = IPField{named("arp.spa")}
	ARPTPA    = IPField{named("arp.tpa")}
	ARPSHA    = MACField{named("arp.sha")}
	ARPTHA    = MACField{named("arp.tha")}
	RARPOp    = NumberField{named("rarp.op")}
	NDTarget  = IPField{named("nd.target")}
	NDSLL     = MACField{named("nd.sll")}
	NDTLL     = MACField{named("nd.tll")}
	TCPSrc    = NumberField{named("tcp.src")}
	TCPDst    = NumberField{named("tcp.dst")}
	TCPFlags  = NumberField{named("tcp.flags")}
	UDPSrc    = NumberField{named("udp.src")}
	UDPDst    = NumberField{named("udp.dst")}
)

// Connection tracking. CTBlocked is a bit of the connection's mark.
var (
	CTNew         = Flag{named("ct.new")}
	CTEstablished = Flag{named("ct.est")}
	CTRelated     = Flag{named("ct.rel")}
	CTReply       = Flag{named("ct.rpl")}
	CTInvalid     = Flag{named("ct.inv")}
	CTBlocked     = Flag{named("ct_mark.blocked")}
	CTTracked     = Flag{named("ct.trk")}
	CTDNATed      = Flag{named("ct.dnat")}
	CTSNATed      = Flag{named("ct.snat")}
	CTBalanced    = Flag{named("ct_mark.natted")}
	CTSkipSNAT    = Flag{named("ct_mark.skip_snat")}
	CTForceSNAT   = Flag{named("ct_mark.force_snat")}
	CTLabel       = NumberField{named("ct_label")}
	CTACLLabel    = NumberField{named("ct_label.label")}
	// The port and the neighbour by which a connection came, and its replies go.
	CTReplyPort = NumberField{named("ct_mark.ecmp_reply_port")}
	CTReplyMAC  = MACField{named("ct_label.ecmp_reply_eth")}
)

// Predicates.
var (
	EthBcast      = predicate("eth.bcast")
	EthMcast      = predicate("eth.mcast")
	EthMcastV6    = predicate("eth.mcastv6")
	VLANPresent   = predicate("vlan.present")
	IsIP          = predicate("ip")
	IsIP4         = predicate("ip4")
	IsIP6         = predicate("ip6")
	IP4Mcast      = predicate("ip4.mcast")
	IP4SrcMcast   = predicate("ip4.src_mcast")
	IP6Mcast      = predicate("ip6.mcast")
	IP6McastRsvd  = predicate("ip6.mcast_rsvd")
	IPIsFrag      = predicate("ip.is_frag")
	IPFirstFrag   = predicate("ip.first_frag")
	IPLaterFrag   = predicate("ip.later_frag")
	IsICMP        = predicate("icmp")
	IsICMP4       = predicate("icmp4")
	IsICMP6       = predicate("icmp6")
	IsIGMP        = predicate("igmp")
	IP6McastFlood = predicate("ip6.mcast_flood")
	IsARP         = predicate("arp")
	IsRARP        = predicate("rarp")
	IsND          = predicate("nd")
	IsNDNS        = predicate("nd_ns")
	IsNDNSMcast   = predicate("nd_ns_mcast")
	IsNDNA        = predicate("nd_na")
	IsNDRS        = predicate("nd_rs")
	IsNDRA        = predicate("nd_ra")
	IsMLDv1       = predicate("mldv1")
	IsMLDv2       = predicate("mldv2")
	IsTCP         = predicate("tcp")
	IsUDP         = predicate("udp")
	IsSCTP        = predicate("sctp")
)

// Transport returns the predicate of a protocol, and the fields of its ports.
func Transport(p openflow.Protocol) (is Match, src, dst NumberField) {
	return predicate(p.String()), NumberField{named(p.String() + ".src")}, NumberField{named(p.String() + ".dst")}
}
