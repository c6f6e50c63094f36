package packetin

import (
	"encoding/binary"
	"net"
	"net/netip"
	"slices"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"

	"kiln/datapath/ether"
)

// The functions here make the packets that ovn-sb(5) describes for its actions.
// They return no packet where a protocol forbids an answer.

const ethernetHeader = 14

// A cause is the IP packet that a flow sent.
type cause struct {
	srcMAC, dstMAC net.HardwareAddr
	// src is not valid if the packet is malformed.
	src, dst netip.Addr
	protocol layers.IPProtocol
	// whole starts at the IP header, and payload after any extension headers.
	whole, payload []byte
	// mtu goes into an ICMP error.
	mtu uint16
}

func decode(frame []byte) cause {
	c := cause{dstMAC: frame[:6], srcMAC: frame[6:12]}
	var (
		ip4        layers.IPv4
		ip6        layers.IPv6
		extensions layers.IPv6ExtensionSkipper
	)
	const vlanType, vlanHeader = 0x8100, 4
	c.whole = frame[ethernetHeader:]
	if binary.BigEndian.Uint16(frame[12:]) == vlanType {
		c.whole = c.whole[min(vlanHeader, len(c.whole)):]
	}
	switch {
	case len(c.whole) == 0:
	case c.whole[0]>>4 == 4 && ip4.DecodeFromBytes(c.whole, gopacket.NilDecodeFeedback) == nil:
		c.src = addrOf(ip4.SrcIP)
		c.dst = addrOf(ip4.DstIP)
		c.protocol = ip4.Protocol
		c.payload = ip4.Payload
		c.whole = c.whole[:len(ip4.Contents)+len(ip4.Payload)]
	case c.whole[0]>>4 == 6 && ip6.DecodeFromBytes(c.whole, gopacket.NilDecodeFeedback) == nil:
		c.src = addrOf(ip6.SrcIP)
		c.dst = addrOf(ip6.DstIP)
		c.protocol = ip6.NextHeader
		c.payload = ip6.Payload
		if ip6.HopByHop != nil {
			c.protocol = ip6.HopByHop.NextHeader
		}
		for layers.LayerClassIPv6Extension.Contains(c.protocol.LayerType()) && extensions.DecodeFromBytes(c.payload,
			gopacket.NilDecodeFeedback) == nil {
			c.protocol, c.payload = extensions.NextHeader, extensions.Payload
		}
	}
	return c
}

func addrOf(ip net.IP) netip.Addr {
	addr, _ := netip.AddrFromSlice(ip)
	return addr
}

// build makes a frame with the cause's addresses around the given layers.
func (c cause) build(protocol layers.IPProtocol, content ...gopacket.SerializableLayer) ([]byte, error) {
	if !c.src.IsValid() {
		return nil, errMalformed
	}
	type network interface {
		gopacket.NetworkLayer
		gopacket.SerializableLayer
	}
	eth := &layers.Ethernet{SrcMAC: c.srcMAC, DstMAC: c.dstMAC, EthernetType: layers.EthernetTypeIPv6}
	var ip network = &layers.IPv6{Version: 6, HopLimit: 255, NextHeader: protocol, SrcIP: c.src.AsSlice(), DstIP: c.dst.AsSlice()}
	if c.src.Is4() {
		eth.EthernetType = layers.EthernetTypeIPv4
		ip = &layers.IPv4{
			Version: 4, TTL: 255, Flags: layers.IPv4DontFragment, Protocol: protocol, SrcIP: c.src.AsSlice(), DstIP: c.dst.AsSlice(),
		}
	}
	if summed, ok := content[0].(interface {
		SetNetworkLayerForChecksum(gopacket.NetworkLayer) error
	}); ok {
		if err := summed.SetNetworkLayerForChecksum(ip); err != nil {
			return nil, err
		}
	}
	return serialize(append([]gopacket.SerializableLayer{eth, ip}, content...)...)
}

func serialize(all ...gopacket.SerializableLayer) ([]byte, error) {
	buffer := gopacket.NewSerializeBuffer()
	err := gopacket.SerializeLayers(buffer, gopacket.SerializeOptions{FixLengths: true, ComputeChecksums: true}, all...)
	return buffer.Bytes(), err
}

// datagram returns the UDP header and content of the cause.
func (c cause) datagram() (udp layers.UDP, ok bool) {
	ok = c.protocol == layers.IPProtocolUDP && udp.DecodeFromBytes(c.payload, gopacket.NilDecodeFeedback) == nil
	return udp, ok
}

// refill gives a datagram another content.
func (c cause) refill(udp layers.UDP, content []byte) ([]byte, error) {
	return c.build(layers.IPProtocolUDP, &layers.UDP{SrcPort: udp.SrcPort, DstPort: udp.DstPort}, gopacket.Payload(content))
}

// between starts a packet that has no cause.
func between(from ether.MAC, src netip.Addr, to ether.MAC, dst netip.Addr) cause {
	return cause{srcMAC: from[:], dstMAC: to[:], src: src, dst: dst}
}

func toAllNodes(from ether.MAC, src netip.Addr) cause {
	return between(from, src, ether.ForIPv6Group(netip.IPv6LinkLocalAllNodes()), netip.IPv6LinkLocalAllNodes())
}

func icmp6(kind, code uint8) *layers.ICMPv6 {
	return &layers.ICMPv6{TypeCode: layers.CreateICMPv6TypeCode(kind, code)}
}

func solicit(c cause, hop netip.Addr) ([]byte, error) {
	if hop.Is4() && !c.src.Is4() {
		c.src = netip.IPv4Unspecified() // the flow fills it in
	}
	if hop.Is4() {
		return serialize(&layers.Ethernet{SrcMAC: c.srcMAC, DstMAC: c.dstMAC, EthernetType: layers.EthernetTypeARP}, &layers.ARP{
			AddrType: layers.LinkTypeEthernet, Protocol: layers.EthernetTypeIPv4, Operation: layers.ARPRequest,
			SourceHwAddress: c.srcMAC, SourceProtAddress: c.src.AsSlice(), DstHwAddress: make([]byte, 6), DstProtAddress: hop.AsSlice(),
		})
	}
	c.src = ether.MAC(c.srcMAC).LinkLocal()
	c.dst = ether.SolicitedNode(hop)
	group := ether.ForIPv6Group(c.dst)
	c.dstMAC = group[:]
	return c.build(layers.IPProtocolICMPv6, icmp6(layers.ICMPv6TypeNeighborSolicitation, 0), &layers.ICMPv6NeighborSolicitation{
		TargetAddress: hop.AsSlice(), Options: layers.ICMPv6Options{{Type: layers.ICMPv6OptSourceAddress, Data: c.srcMAC}},
	})
}

func advertise(c cause, isRouter bool) ([]byte, error) {
	const router, solicited, override, targetAt = 0x80, 0x40, 0x20, 8
	if !c.src.Is6() || len(c.payload) < targetAt+16 {
		return nil, errMalformed
	}
	flags := uint8(solicited | override)
	target := addrOf(c.payload[targetAt:][:16])
	c.srcMAC, c.dstMAC, c.src, c.dst = c.dstMAC, c.srcMAC, target, c.src
	if c.dst.IsUnspecified() { // duplicate address detection
		flags, c.dst = override, netip.IPv6LinkLocalAllNodes()
	}
	if isRouter {
		flags |= router
	}
	return c.build(layers.IPProtocolICMPv6, icmp6(layers.ICMPv6TypeNeighborAdvertisement, 0), &layers.ICMPv6NeighborAdvertisement{
		Flags: flags, TargetAddress: target.AsSlice(), Options: layers.ICMPv6Options{{Type: layers.ICMPv6OptTargetAddress, Data: c.srcMAC}},
	})
}

// complain quotes as much as RFC 1812 and RFC 4443 allow, and never answers an error.
func complain(c cause) ([]byte, error) {
	return unreachable(c, layers.ICMPv4CodeHost, layers.ICMPv6CodeAdminProhibited)
}

func unreachable(c cause, code4, code6 uint8) ([]byte, error) {
	const quote4, quote6 = 576 - 28, 1280 - 48
	if len(c.payload) > 0 && (c.protocol == layers.IPProtocolICMPv6 && c.payload[0] < 128 ||
		c.protocol == layers.IPProtocolICMPv4 && slices.Contains([]byte{3, 4, 5, 11, 12}, c.payload[0])) {
		return nil, nil
	}
	if c.src.Is4() {
		header := &layers.ICMPv4{TypeCode: layers.CreateICMPv4TypeCode(layers.ICMPv4TypeDestinationUnreachable, code4), Seq: c.mtu}
		return c.build(layers.IPProtocolICMPv4, header, gopacket.Payload(c.whole[:min(len(c.whole), quote4)]))
	}
	return c.build(layers.IPProtocolICMPv6, icmp6(layers.ICMPv6TypeDestinationUnreachable, code6),
		gopacket.Payload(append(binary.BigEndian.AppendUint32(nil, uint32(c.mtu)), c.whole[:min(len(c.whole), quote6)]...)))
}

// reject answers in the name of the packet's destination, which a group cannot have.
func reject(c cause) ([]byte, error) {
	if c.dst.IsMulticast() || ether.MAC(c.dstMAC).IsMulticast() {
		return nil, nil
	}
	c.srcMAC, c.dstMAC, c.src, c.dst = c.dstMAC, c.srcMAC, c.dst, c.src
	switch c.protocol {
	case layers.IPProtocolTCP:
		return reset(c)
	case layers.IPProtocolSCTP:
		return abort(c)
	case layers.IPProtocolUDP:
		return unreachable(c, layers.ICMPv4CodePort, layers.ICMPv6CodePortUnreachable)
	}
	return complain(c)
}

func reset(c cause) ([]byte, error) {
	var in layers.TCP
	if err := in.DecodeFromBytes(c.payload, gopacket.NilDecodeFeedback); err != nil || in.RST {
		return nil, err
	}
	out := &layers.TCP{SrcPort: in.DstPort, DstPort: in.SrcPort, RST: true, Seq: in.Ack}
	if !in.ACK {
		out.Seq, out.ACK, out.Ack = 0, true, in.Seq+uint32(len(in.Payload))
		if in.SYN || in.FIN {
			out.Ack++
		}
	}
	return c.build(layers.IPProtocolTCP, out)
}

// abort answers an INIT with its own tag, and reflects that of anything else (RFC 9260, 8.4).
func abort(c cause) ([]byte, error) {
	const header, initChunk, abortChunk, reflected = 12, 1, 6, 1
	if len(c.payload) < header+4 {
		return nil, errMalformed
	}
	kind, tag, flags := c.payload[header], c.payload[4:], byte(reflected)
	if kind == abortChunk {
		return nil, nil
	}
	if kind == initChunk && len(c.payload) >= header+8 {
		tag, flags = c.payload[header+4:], 0
	}
	return c.build(layers.IPProtocolSCTP, &layers.SCTP{
		SrcPort: layers.SCTPPort(binary.BigEndian.Uint16(c.payload[2:])), DstPort: layers.SCTPPort(binary.BigEndian.Uint16(c.payload)),
		VerificationTag: binary.BigEndian.Uint32(tag),
	}, gopacket.Payload{abortChunk, flags, 0, 4})
}
