package packetin

import (
	"context"
	"math/rand/v2"
	"net/netip"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"

	"kiln/agent/wait"
	"kiln/datapath/ether"
)

// Announcement tells a physical network that an address is now behind a port of this host.
type Announcement struct {
	Port
	MAC ether.MAC
	// Without a valid IP, only the MAC is announced.
	IP       netip.Addr
	IsRouter bool
}

// announce repeats itself over half a minute, as a switch may be slow to forward.
func (s *Service) announce(ctx context.Context, a Announcement, _ struct{}) {
	const firstPause, lastPause = 125 * time.Millisecond, 16 * time.Second
	pauses := &backoff.ExponentialBackOff{InitialInterval: firstPause, Multiplier: 2, MaxInterval: 2 * lastPause}
	for {
		s.sender(entering(a.Port, false))(a.packet())
		if pause := pauses.NextBackOff(); pause > lastPause || !wait.Pause(ctx, pause) {
			return
		}
	}
}

func (a Announcement) packet() ([]byte, error) {
	if a.IP.Is6() {
		const router, override = 0x80, 0x20
		flags := uint8(override)
		if a.IsRouter {
			flags |= router
		}
		return toAllNodes(a.MAC, a.IP).build(layers.IPProtocolICMPv6, icmp6(layers.ICMPv6TypeNeighborAdvertisement, 0),
			&layers.ICMPv6NeighborAdvertisement{
				Flags: flags, TargetAddress: a.IP.AsSlice(), Options: layers.ICMPv6Options{
					{Type: layers.ICMPv6OptTargetAddress, Data: a.MAC[:]},
				},
			})
	}
	eth := &layers.Ethernet{SrcMAC: a.MAC[:], DstMAC: ether.Broadcast[:], EthernetType: layers.EthernetTypeARP}
	arp := &layers.ARP{
		AddrType: layers.LinkTypeEthernet, Protocol: layers.EthernetTypeIPv4, Operation: layers.ARPRequest,
		SourceHwAddress: a.MAC[:], SourceProtAddress: a.IP.AsSlice(), DstHwAddress: make([]byte, 6), DstProtAddress: a.IP.AsSlice(),
	}
	if !a.IP.IsValid() {
		const reverseType, reverseRequest = 0x8035, 3
		eth.EthernetType, arp.Operation = reverseType, reverseRequest
		arp.DstHwAddress, arp.SourceProtAddress, arp.DstProtAddress = a.MAC[:], make([]byte, 4), make([]byte, 4)
	}
	return serialize(eth, arp)
}

// Advertisement is what a router sends unasked, by the switch port that leads to it.
type Advertisement struct {
	MAC         ether.MAC
	Body        string
	Least, Most time.Duration
	// Everywhere lets it leave this host, which is then the port's gateway.
	Everywhere bool
}

func (s *Service) keepAdvertising(ctx context.Context, from Port, a Advertisement) {
	// The first few come sooner (RFC 4861, 6.2.4).
	const eager, eagerPause = 3, 16 * time.Second
	for sent := 0; ; sent++ {
		s.sender(entering(from, !a.Everywhere))(routerAdvertisement(toAllNodes(a.MAC, a.MAC.LinkLocal()), []byte(a.Body)))
		delay := a.Least + rand.N(max(a.Most-a.Least, 1))
		if sent < eager {
			delay = min(delay, eagerPause)
		}
		if !wait.Pause(ctx, delay) {
			return
		}
	}
}

func routerAdvertisement(c cause, body []byte) ([]byte, error) {
	return c.build(layers.IPProtocolICMPv6, icmp6(layers.ICMPv6TypeRouterAdvertisement, 0), gopacket.Payload(body))
}

func answerSolicitation(c cause, body []byte) []byte {
	if !c.src.Is6() || c.protocol != layers.IPProtocolICMPv6 || len(c.payload) == 0 || c.payload[0] != layers.ICMPv6TypeRouterSolicitation {
		return nil
	}
	if c.src.IsUnspecified() { // the flow sends the answer to the source
		c.src = netip.IPv6LinkLocalAllNodes()
	}
	reply, _ := routerAdvertisement(c, body)
	return reply
}
