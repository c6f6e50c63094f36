package packetin

import (
	"context"
	"net/netip"
	"time"

	"github.com/gopacket/gopacket/layers"

	"kiln/datapath/bfd"
	"kiln/datapath/ether"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

// BFDSession watches a next hop of a router's port (RFC 5880 and 5881).
type BFDSession struct {
	Port
	MAC           ether.MAC
	Source, Peer  netip.Addr
	SourcePort    uint16
	Discriminator uint32
	MinTx, MinRx  time.Duration
	Multiplier    uint8
}

var bfdStatuses = map[layers.BFDState]string{
	layers.BFDStateDown: sb.BFDStatusDown, layers.BFDStateInit: sb.BFDStatusInit, layers.BFDStateUp: sb.BFDStatusUp,
}

func (s *Service) runBFD(ctx context.Context, row ovsdb.UUID, b BFDSession) {
	peer := Neighbor{b.Port, b.Peer}
	packets := make(chan bfd.Packet, 4)
	s.sessions.Put(peer, packets, true)
	defer s.sessions.Put(peer, nil, false)
	defer s.BFDStatus.put(row, nil)
	send := s.sender(entering(b.Port, false))
	bfd.Settings{Discriminator: b.Discriminator, MinTx: b.MinTx, MinRx: b.MinRx, Multiplier: b.Multiplier}.Run(ctx, packets,
		func(p *bfd.Packet) {
			// It is addressed to the router, which finds the peer's MAC.
			send(between(b.MAC, b.Source, ether.Broadcast, b.Peer).
				build(layers.IPProtocolUDP, &layers.UDP{SrcPort: layers.UDPPort(b.SourcePort), DstPort: bfd.Port}, p))
		}, func(state layers.BFDState) { s.BFDStatus.put(row, new(bfdStatuses[state])) })
}

func (s *Service) passToSession(from Port, c cause) error {
	udp, ok := c.datagram()
	if !ok {
		return errMalformed
	}
	p, ok := bfd.Parse(udp.Payload)
	if !ok {
		return errMalformed
	}
	if packets, ok := s.sessions.get(Neighbor{from, c.src}); !ok || !offerTo(packets, p) {
		return errUnknownPort
	}
	return nil
}
