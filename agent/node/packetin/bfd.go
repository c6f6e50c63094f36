package packetin

import (
	"context"
	"math/rand/v2"
	"net/netip"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"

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

type bfdPacket = layers.BFD

const bfdPort = 3784

var bfdStatuses = map[layers.BFDState]string{layers.BFDStateDown: sb.BFDStatusDown, layers.BFDStateInit: sb.BFDStatusInit, layers.BFDStateUp: sb.BFDStatusUp}

// bfdState is a session's variables.
type bfdState struct {
	BFDSession
	state layers.BFDState
	// remote is the peer's last packet.
	remote bfdPacket
}

func microseconds(n layers.BFDTimeInterval) time.Duration { return time.Duration(n) * time.Microsecond }

func (s *Service) runBFD(ctx context.Context, row ovsdb.UUID, session BFDSession) {
	b, packets := bfdState{BFDSession: session, state: layers.BFDStateDown}, make(chan bfdPacket, 4)
	peer := Neighbor{b.Port, b.Peer}
	s.sessions.Put(peer, packets, true)
	defer s.sessions.Put(peer, nil, false)
	defer s.BFDStatus.put(row, nil)
	send := s.sender(entering(b.Port, false))
	// A session that was up before a restart gets time to come back, and keeps its routes.
	const slowestPeer = 3 * time.Second
	due, silence, grace := time.NewTimer(0), time.NewTimer(time.Hour), time.After(slowestPeer+time.Duration(b.Multiplier)*b.MinRx)
	for reported := ""; ; {
		select {
		case p := <-packets:
			before := b.state
			if b.receive(p); p.Poll || b.state != before {
				send(b.packet(p.Poll))
			}
			silence.Reset(time.Duration(p.DetectMultiplier) * max(b.MinRx, microseconds(p.DesiredMinTxInterval)))
		case <-due.C:
			send(b.packet(false))
			interval := max(b.MinTx, microseconds(b.remote.RequiredMinRxInterval), time.Millisecond)
			due.Reset(interval*9/10 - rand.N(interval*3/20))
		case <-silence.C:
			b.state, b.remote = layers.BFDStateDown, bfdPacket{}
		case <-grace:
			grace = nil
		case <-ctx.Done():
			return
		}
		if status := bfdStatuses[b.state]; status != reported && (grace == nil || b.state == layers.BFDStateUp) {
			reported, grace = status, nil
			s.BFDStatus.put(row, &status)
		}
	}
}

func (b *bfdState) receive(p bfdPacket) {
	if p.YourDiscriminator != 0 && uint32(p.YourDiscriminator) != b.Discriminator {
		return
	}
	switch b.remote = p; {
	case p.State == layers.BFDStateAdminDown, p.State == layers.BFDStateDown && b.state == layers.BFDStateUp:
		b.state = layers.BFDStateDown
	case p.State == layers.BFDStateDown:
		b.state = layers.BFDStateInit
	case p.State == layers.BFDStateInit || b.state == layers.BFDStateInit:
		b.state = layers.BFDStateUp
	}
}

// packet is addressed to the router, which finds the peer's MAC.
func (b *bfdState) packet(final bool) ([]byte, error) {
	return between(b.MAC, b.Source, ether.Broadcast, b.Peer).build(layers.IPProtocolUDP, &layers.UDP{SrcPort: layers.UDPPort(b.SourcePort), DstPort: bfdPort}, &layers.BFD{
		Version: 1, State: b.state, Final: final, DetectMultiplier: layers.BFDDetectMultiplier(b.Multiplier),
		MyDiscriminator: layers.BFDDiscriminator(b.Discriminator), YourDiscriminator: b.remote.MyDiscriminator,
		DesiredMinTxInterval: layers.BFDTimeInterval(b.MinTx.Microseconds()), RequiredMinRxInterval: layers.BFDTimeInterval(b.MinRx.Microseconds()),
	})
}

func (s *Service) passToSession(from Port, c cause) error {
	const authenticated = 0x04
	var p bfdPacket
	udp, ok := c.datagram()
	if !ok || len(udp.Payload) < 2 || udp.Payload[1]&authenticated != 0 || p.DecodeFromBytes(udp.Payload, gopacket.NilDecodeFeedback) != nil ||
		p.Version != 1 || p.DetectMultiplier == 0 || p.MyDiscriminator == 0 {
		return errMalformed
	}
	if packets, ok := s.sessions.get(Neighbor{from, c.src}); !ok || !offerTo(packets, p) {
		return errUnknownPort
	}
	return nil
}
