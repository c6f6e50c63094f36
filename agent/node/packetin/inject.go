package packetin

import (
	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"

	of "kiln/datapath/openflow"
)

// given is the fields of a packet. The others are zero.
type given of.Match

func (g given) number(f of.Field) uint64 { return of.Match(g).Term(f).Value.Lo }

func (g given) bytes(f of.Field) []byte {
	all := of.Match(g).Term(f).Value.Bytes()
	return all[len(all)-f.Bits()/8:]
}

// Compose makes a frame that has some fields.
func Compose(fields of.Match) ([]byte, error) {
	g := given(fields)
	ethType := layers.EthernetType(g.number(of.EthType))
	eth := &layers.Ethernet{SrcMAC: g.bytes(of.EthSrc), DstMAC: g.bytes(of.EthDst), EthernetType: ethType}
	all := []gopacket.SerializableLayer{eth}
	if tci := g.number(of.VLANTCI); tci&of.VLANPresent != 0 {
		eth.EthernetType = layers.EthernetTypeDot1Q
		all = append(all, &layers.Dot1Q{Priority: uint8(tci >> 13), VLANIdentifier: uint16(tci & 0xfff), Type: ethType})
	}
	protocol, ttl := layers.IPProtocol(g.number(of.IPProto)), uint8(g.number(of.IPTTL))
	class := uint8(g.number(of.IPDSCP)<<2 | g.number(of.IPECN))
	switch ethType {
	case layers.EthernetTypeARP:
		all = append(all, &layers.ARP{
			AddrType: layers.LinkTypeEthernet, Protocol: layers.EthernetTypeIPv4, Operation: uint16(g.number(of.ARPOp)),
			SourceHwAddress: g.bytes(of.ARPSHA), SourceProtAddress: g.bytes(of.ARPSPA),
			DstHwAddress: g.bytes(of.ARPTHA), DstProtAddress: g.bytes(of.ARPTPA),
		})
	case layers.EthernetTypeIPv4:
		ip := &layers.IPv4{Version: 4, TOS: class, TTL: ttl, Protocol: protocol, SrcIP: g.bytes(of.IPv4Src), DstIP: g.bytes(of.IPv4Dst)}
		all = append(append(all, ip), g.transport(protocol, ip)...)
	case layers.EthernetTypeIPv6:
		ip := &layers.IPv6{
			Version: 6, TrafficClass: class, FlowLabel: uint32(g.number(of.IPv6Label)), HopLimit: ttl, NextHeader: protocol,
			SrcIP: g.bytes(of.IPv6Src), DstIP: g.bytes(of.IPv6Dst),
		}
		all = append(append(all, ip), g.transport(protocol, ip)...)
	}
	return serialize(all...)
}

func (g given) transport(protocol layers.IPProtocol, ip gopacket.NetworkLayer) []gopacket.SerializableLayer {
	// Setting the layer for a checksum fails only for one that is not IP.
	switch protocol {
	case layers.IPProtocolTCP:
		has := func(bit int) bool { return g.number(of.TCPFlags)>>bit&1 != 0 }
		tcp := &layers.TCP{
			SrcPort: layers.TCPPort(g.number(of.TCPSrc)), DstPort: layers.TCPPort(g.number(of.TCPDst)),
			FIN: has(0), SYN: has(1), RST: has(2), PSH: has(3), ACK: has(4), URG: has(5), ECE: has(6), CWR: has(7),
		}
		_ = tcp.SetNetworkLayerForChecksum(ip)
		return []gopacket.SerializableLayer{tcp}
	case layers.IPProtocolUDP:
		udp := &layers.UDP{SrcPort: layers.UDPPort(g.number(of.UDPSrc)), DstPort: layers.UDPPort(g.number(of.UDPDst))}
		_ = udp.SetNetworkLayerForChecksum(ip)
		return []gopacket.SerializableLayer{udp}
	case layers.IPProtocolSCTP:
		sctp := &layers.SCTP{SrcPort: layers.SCTPPort(g.number(of.SCTPSrc)), DstPort: layers.SCTPPort(g.number(of.SCTPDst))}
		return []gopacket.SerializableLayer{sctp}
	case layers.IPProtocolICMPv4:
		kind := layers.CreateICMPv4TypeCode(uint8(g.number(of.ICMPv4Type)), uint8(g.number(of.ICMPv4Code)))
		return []gopacket.SerializableLayer{&layers.ICMPv4{TypeCode: kind}}
	case layers.IPProtocolICMPv6:
		header := icmp6(uint8(g.number(of.ICMPv6Type)), uint8(g.number(of.ICMPv6Code)))
		_ = header.SetNetworkLayerForChecksum(ip)
		rest := make([]byte, 4)
		if !of.Match(g).Term(of.NDTarget).Mask.IsZero() {
			rest = append(rest, g.bytes(of.NDTarget)...)
		}
		return []gopacket.SerializableLayer{header, gopacket.Payload(rest)}
	}
	return nil
}
