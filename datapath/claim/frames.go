package claim

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"os"
	"slices"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"golang.org/x/net/bpf"

	"kiln/datapath/ether"
)

const (
	// termType is the EtherType for local experiments. kiln's frames of it have termMagic, and then addresses with their terms.
	termType  = 0x88b5
	termMagic = "kiln"
	termSize  = 16 + 8
	// A frame with so many fits any link that carries IPv6.
	termsInFrame = 53
	longestFrame = 1514
)

// frames passes ARP, terms and neighbour solicitations.
var frames = []bpf.Instruction{
	bpf.LoadAbsolute{Off: 12, Size: 2},
	bpf.JumpIf{Val: uint32(layers.EthernetTypeARP), SkipTrue: 6},
	bpf.JumpIf{Val: termType, SkipTrue: 5},
	bpf.JumpIf{Val: uint32(layers.EthernetTypeIPv6), SkipFalse: 5},
	bpf.LoadAbsolute{Off: 20, Size: 1},
	bpf.JumpIf{Val: uint32(layers.IPProtocolICMPv6), SkipFalse: 3},
	bpf.LoadAbsolute{Off: 54, Size: 1},
	bpf.JumpIf{Val: layers.ICMPv6TypeNeighborSolicitation, SkipFalse: 1},
	bpf.RetConstant{Val: longestFrame},
	bpf.RetConstant{},
}

type term struct {
	ip     netip.Addr
	number int64
}

// A message is a question for an address, or a host's terms, or neither.
type message struct {
	from          ether.MAC
	asker, target netip.Addr
	terms         []term
}

func parse(frame []byte) (m message) {
	packet := gopacket.NewPacket(frame, layers.LayerTypeEthernet, gopacket.NoCopy)
	link, isEthernet := packet.LinkLayer().(*layers.Ethernet)
	if !isEthernet {
		return m
	}
	m.from = ether.MAC(link.SrcMAC)
	if link.EthernetType == termType {
		m.terms = parseTerms(link.Payload)
		return m
	}
	var sender, target []byte
	if arp, ok := packet.Layer(layers.LayerTypeARP).(*layers.ARP); ok && arp.Operation == layers.ARPRequest {
		sender, target = arp.SourceProtAddress, arp.DstProtAddress
	}
	if ns, ok := packet.Layer(layers.LayerTypeICMPv6NeighborSolicitation).(*layers.ICMPv6NeighborSolicitation); ok {
		sender, target = packet.NetworkLayer().NetworkFlow().Src().Raw(), ns.TargetAddress
	}
	if len(sender) == len(target) {
		m.asker, _ = netip.AddrFromSlice(sender)
		m.target, _ = netip.AddrFromSlice(target)
	}
	return m
}

func parseTerms(payload []byte) (terms []term) {
	rest, isOurs := bytes.CutPrefix(payload, []byte(termMagic))
	for ; isOurs && len(rest) >= termSize; rest = rest[termSize:] {
		number := int64(binary.BigEndian.Uint64(rest[16:]))
		if number != 0 {
			terms = append(terms, term{netip.AddrFrom16([16]byte(rest)).Unmap(), number})
		}
	}
	return terms
}

// A wire sends frames on a link.
type wire struct {
	tap *os.File
	own ether.MAC
}

func (w wire) sendTerms(terms []term) {
	for some := range slices.Chunk(terms, termsInFrame) {
		payload := []byte(termMagic)
		for _, t := range some {
			ip := t.ip.As16()
			payload = binary.BigEndian.AppendUint64(append(payload, ip[:]...), uint64(t.number))
		}
		w.send(ether.Broadcast, termType, gopacket.Payload(payload))
	}
}

// announce tells everybody where an address is.
func (w wire) announce(ip netip.Addr) { w.answer(ip, ether.Broadcast, netip.Addr{}) }

func (w wire) answer(ip netip.Addr, to ether.MAC, asker netip.Addr) {
	if ip.Is4() {
		arp := &layers.ARP{
			AddrType: layers.LinkTypeEthernet, Protocol: layers.EthernetTypeIPv4, Operation: layers.ARPReply,
			SourceHwAddress: w.own[:], SourceProtAddress: ip.AsSlice(), DstHwAddress: to[:], DstProtAddress: asker.AsSlice(),
		}
		if !asker.IsValid() {
			arp.Operation, arp.DstHwAddress, arp.DstProtAddress = layers.ARPRequest, make([]byte, len(to)), ip.AsSlice()
		}
		w.send(to, layers.EthernetTypeARP, arp)
		return
	}
	const solicited, override = 0x40, 0x20
	flags := uint8(solicited | override)
	if !asker.IsValid() || asker.IsUnspecified() {
		flags = override
		asker = netip.IPv6LinkLocalAllNodes()
		to = ether.ForIPv6Group(netip.IPv6LinkLocalAllNodes())
	}
	header := &layers.IPv6{Version: 6, NextHeader: layers.IPProtocolICMPv6, HopLimit: 255, SrcIP: ip.AsSlice(), DstIP: asker.AsSlice()}
	icmp := &layers.ICMPv6{TypeCode: layers.CreateICMPv6TypeCode(layers.ICMPv6TypeNeighborAdvertisement, 0)}
	_ = icmp.SetNetworkLayerForChecksum(header)
	w.send(to, layers.EthernetTypeIPv6, header, icmp, &layers.ICMPv6NeighborAdvertisement{
		Flags: flags, TargetAddress: ip.AsSlice(), Options: layers.ICMPv6Options{{Type: layers.ICMPv6OptTargetAddress, Data: w.own[:]}},
	})
}

// send may lose a frame, as the link may.
func (w wire) send(to ether.MAC, kind layers.EthernetType, content ...gopacket.SerializableLayer) {
	buffer := gopacket.NewSerializeBuffer()
	all := append([]gopacket.SerializableLayer{&layers.Ethernet{SrcMAC: w.own[:], DstMAC: to[:], EthernetType: kind}}, content...)
	if gopacket.SerializeLayers(buffer, gopacket.SerializeOptions{FixLengths: true, ComputeChecksums: true}, all...) == nil {
		_, _ = w.tap.Write(buffer.Bytes())
	}
}
