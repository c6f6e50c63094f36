// Package bfd is single-hop Bidirectional Forwarding Detection (RFC 5880 and 5881):
// a session over any transport, and the host's own sockets as one.
package bfd

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
)

// Port takes control packets.
const Port = 3784

// Packet is a control packet.
type Packet = layers.BFD

// Settings are those of one end.
type Settings struct {
	Discriminator uint32
	MinTx, MinRx  time.Duration
	Multiplier    uint8
}

// Parse refuses what is malformed, or authenticated.
func Parse(payload []byte) (p Packet, ok bool) {
	const authenticated = 0x04
	ok = len(payload) >= 2 && payload[1]&authenticated == 0 && p.DecodeFromBytes(payload, gopacket.NilDecodeFeedback) == nil
	return p, ok && p.Version == 1 && p.DetectMultiplier != 0 && p.MyDiscriminator != 0
}

type session struct {
	Settings
	state layers.BFDState
	// remote is the peer's last packet.
	remote Packet
}

func microseconds(n layers.BFDTimeInterval) time.Duration { return time.Duration(n) * time.Microsecond }

// Run runs a session until ctx ends. One that was up before a restart gets time to
// come back: the first state that is reported is up, or follows a few seconds of grace.
func (settings Settings) Run(ctx context.Context, packets <-chan Packet, send func(*Packet), report func(layers.BFDState)) {
	const slowestPeer = 3 * time.Second
	s := session{Settings: settings, state: layers.BFDStateDown}
	due := time.NewTimer(0)
	silence := time.NewTimer(time.Hour)
	grace := time.After(slowestPeer + time.Duration(s.Multiplier)*s.MinRx)
	for reported := layers.BFDStateAdminDown; ; {
		select {
		case p := <-packets:
			before := s.state
			s.receive(p)
			if p.Poll || s.state != before {
				send(s.packet(p.Poll))
			}
			silence.Reset(time.Duration(p.DetectMultiplier) * max(s.MinRx, microseconds(p.DesiredMinTxInterval)))
		case <-due.C:
			send(s.packet(false))
			interval := max(s.MinTx, microseconds(s.remote.RequiredMinRxInterval), time.Millisecond)
			due.Reset(interval*9/10 - rand.N(interval*3/20))
		case <-silence.C:
			s.state, s.remote = layers.BFDStateDown, Packet{}
		case <-grace:
			grace = nil
		case <-ctx.Done():
			return
		}
		if s.state != reported && (grace == nil || s.state == layers.BFDStateUp) {
			reported, grace = s.state, nil
			report(s.state)
		}
	}
}

func (s *session) receive(p Packet) {
	if p.YourDiscriminator != 0 && uint32(p.YourDiscriminator) != s.Discriminator {
		return
	}
	s.remote = p
	switch {
	case p.State == layers.BFDStateAdminDown, p.State == layers.BFDStateDown && s.state == layers.BFDStateUp:
		s.state = layers.BFDStateDown
	case p.State == layers.BFDStateDown:
		s.state = layers.BFDStateInit
	case p.State == layers.BFDStateInit || s.state == layers.BFDStateInit:
		s.state = layers.BFDStateUp
	}
}

func (s *session) packet(final bool) *Packet {
	return &Packet{
		Version: 1, State: s.state, Final: final, DetectMultiplier: layers.BFDDetectMultiplier(s.Multiplier),
		MyDiscriminator: layers.BFDDiscriminator(s.Discriminator), YourDiscriminator: s.remote.MyDiscriminator,
		DesiredMinTxInterval:  layers.BFDTimeInterval(s.MinTx.Microseconds()),
		RequiredMinRxInterval: layers.BFDTimeInterval(s.MinRx.Microseconds()),
	}
}
