// Package claim answers ARP and neighbour solicitations for an address that no interface has.
//
// So a host answers only while its kiln runs. One that runs, and has not heard that the address
// has moved, gives way to the new holder: each says on the link which term it holds.
package claim

import (
	"context"
	"encoding/binary"
	"errors"
	"net"
	"net/netip"
	"os"
	"slices"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"golang.org/x/net/bpf"

	"kiln/datapath/ether"
	"kiln/datapath/host"
)

const (
	// termType is the EtherType for local experiments, and termMagic starts kiln's frames of it.
	termType  = 0x88b5
	termMagic = "kiln"

	beat = 500 * time.Millisecond
	// A holder is silent for so long after it has heard a later term.
	deference     = 6 * beat
	announcements = 3
)

// Claim is an address on a link.
type Claim struct {
	Link host.Link
	IP   netip.Addr
	Term int64
}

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
	bpf.RetConstant{Val: 256},
	bpf.RetConstant{},
}

// Hold answers until ctx ends, or the link fails.
func (c Claim) Hold(ctx context.Context) error {
	wire, err := host.Tap(c.Link.Name, frames...)
	if err != nil {
		return err
	}
	defer wire.Close()
	defer context.AfterFunc(ctx, func() { wire.Close() })()
	if c.IP.Is6() {
		member, err := net.ListenMulticastUDP("udp6", &net.Interface{Index: c.Link.Index, Name: c.Link.Name}, &net.UDPAddr{IP: ether.SolicitedNode(c.IP).AsSlice()})
		if err != nil {
			return err
		}
		defer member.Close()
	}
	var nextBeat, silentUntil time.Time
	for owed, buffer := announcements, make([]byte, 256); err == nil || errors.Is(err, os.ErrDeadlineExceeded); {
		if now := time.Now(); now.After(nextBeat) {
			if nextBeat = now.Add(beat); now.After(silentUntil) {
				c.send(wire, ether.Broadcast, termType, gopacket.Payload(binary.BigEndian.AppendUint64(c.termPrefix(), uint64(c.Term))))
				if owed--; owed >= 0 {
					c.answer(wire, ether.Broadcast, netip.Addr{})
				}
			}
		}
		var size int
		_ = wire.SetReadDeadline(nextBeat)
		size, err = wire.Read(buffer)
		switch from, asker, term, ok := c.parse(buffer[:size]); {
		case !ok:
		case term > c.Term:
			silentUntil, owed = time.Now().Add(deference), announcements
		case term != 0:
			owed = announcements // an earlier holder may have drawn the address back
		case time.Now().After(silentUntil):
			c.answer(wire, from, asker)
		}
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func (c Claim) termPrefix() []byte { ip := c.IP.As16(); return append([]byte(termMagic), ip[:]...) }

// parse finds another's question for the address, or its term.
func (c Claim) parse(frame []byte) (from ether.MAC, asker netip.Addr, term int64, ok bool) {
	packet := gopacket.NewPacket(frame, layers.LayerTypeEthernet, gopacket.NoCopy)
	link, isEthernet := packet.LinkLayer().(*layers.Ethernet)
	if !isEthernet || ether.MAC(link.SrcMAC) == c.Link.MAC {
		return from, asker, 0, false
	}
	from, prefix := ether.MAC(link.SrcMAC), c.termPrefix()
	if link.EthernetType == termType && len(link.Payload) >= len(prefix)+8 && slices.Equal(link.Payload[:len(prefix)], prefix) {
		term = int64(binary.BigEndian.Uint64(link.Payload[len(prefix):]))
		return from, asker, term, term != 0
	}
	var sender, target []byte
	if arp, is := packet.Layer(layers.LayerTypeARP).(*layers.ARP); is && arp.Operation == layers.ARPRequest {
		sender, target = arp.SourceProtAddress, arp.DstProtAddress
	} else if ns, is := packet.Layer(layers.LayerTypeICMPv6NeighborSolicitation).(*layers.ICMPv6NeighborSolicitation); is {
		sender, target = packet.NetworkLayer().NetworkFlow().Src().Raw(), ns.TargetAddress
	}
	asker, _ = netip.AddrFromSlice(sender)
	return from, asker, 0, slices.Equal(target, c.IP.AsSlice()) && asker != c.IP
}

// answer tells an asker, or without one everybody, where the address is.
func (c Claim) answer(wire *os.File, to ether.MAC, asker netip.Addr) {
	if c.IP.Is4() {
		arp := &layers.ARP{
			AddrType: layers.LinkTypeEthernet, Protocol: layers.EthernetTypeIPv4, Operation: layers.ARPReply,
			SourceHwAddress: c.Link.MAC[:], SourceProtAddress: c.IP.AsSlice(), DstHwAddress: to[:], DstProtAddress: asker.AsSlice(),
		}
		if !asker.IsValid() {
			arp.Operation, arp.DstHwAddress, arp.DstProtAddress = layers.ARPRequest, make([]byte, len(to)), c.IP.AsSlice()
		}
		c.send(wire, to, layers.EthernetTypeARP, arp)
		return
	}
	const solicited, override = 0x40, 0x20
	flags := uint8(solicited | override)
	if !asker.IsValid() || asker.IsUnspecified() {
		flags, asker, to = override, netip.IPv6LinkLocalAllNodes(), ether.ForIPv6Group(netip.IPv6LinkLocalAllNodes())
	}
	ip := &layers.IPv6{Version: 6, NextHeader: layers.IPProtocolICMPv6, HopLimit: 255, SrcIP: c.IP.AsSlice(), DstIP: asker.AsSlice()}
	icmp := &layers.ICMPv6{TypeCode: layers.CreateICMPv6TypeCode(layers.ICMPv6TypeNeighborAdvertisement, 0)}
	_ = icmp.SetNetworkLayerForChecksum(ip)
	c.send(wire, to, layers.EthernetTypeIPv6, ip, icmp, &layers.ICMPv6NeighborAdvertisement{
		Flags: flags, TargetAddress: c.IP.AsSlice(), Options: layers.ICMPv6Options{{Type: layers.ICMPv6OptTargetAddress, Data: c.Link.MAC[:]}},
	})
}

// send may lose a frame, as the link may.
func (c Claim) send(wire *os.File, to ether.MAC, kind layers.EthernetType, content ...gopacket.SerializableLayer) {
	buffer, header := gopacket.NewSerializeBuffer(), &layers.Ethernet{SrcMAC: c.Link.MAC[:], DstMAC: to[:], EthernetType: kind}
	if gopacket.SerializeLayers(buffer, gopacket.SerializeOptions{FixLengths: true, ComputeChecksums: true}, append([]gopacket.SerializableLayer{header}, content...)...) == nil {
		_, _ = wire.Write(buffer.Bytes())
	}
}
