package bfd

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/gopacket/gopacket/layers"
)

var settings = Settings{Discriminator: 7, MinTx: time.Second, MinRx: time.Second, Multiplier: 3}

func TestParseRefusesWhatTheRFCDiscards(t *testing.T) {
	valid := func() []byte { return []byte{0x20, 0xc0, 3, 24, 7: 9, 23: 0} }
	p, ok := Parse(valid())
	if !ok || p.State != layers.BFDStateUp || p.MyDiscriminator != 9 {
		t.Errorf("got %+v, %v", p, ok)
	}
	with := func(at int, value byte) []byte {
		payload := valid()
		payload[at] = value
		return payload
	}
	for fault, payload := range map[string][]byte{
		"no bytes": nil, "too few bytes": valid()[:23], "version 2": with(0, 0x40), "authentication": with(1, 0xc4),
		"no multiplier": with(2, 0), "no discriminator": with(7, 0),
	} {
		_, ok := Parse(payload)
		if ok {
			t.Errorf("a packet with %s is taken", fault)
		}
	}
}

func TestStatesFollowThePeerButNotAStranger(t *testing.T) {
	const adminDown, down, starting, up = layers.BFDStateAdminDown, layers.BFDStateDown, layers.BFDStateInit, layers.BFDStateUp
	for own, after := range map[layers.BFDState]map[layers.BFDState]layers.BFDState{
		down:     {adminDown: down, down: starting, starting: up, up: down},
		starting: {adminDown: down, down: starting, starting: up, up: up},
		up:       {adminDown: down, down: down, starting: up, up: up},
	} {
		for heard, want := range after {
			s := session{Settings: settings, state: own}
			s.receive(Packet{State: heard, YourDiscriminator: 8})
			if s.state != own {
				t.Errorf("%v becomes %v by another session's packet", own, s.state)
			}
			s.receive(Packet{State: heard, YourDiscriminator: 7})
			if s.state != want {
				t.Errorf("%v hears %v and becomes %v, want %v", own, heard, s.state, want)
			}
		}
	}
}

func TestASessionAnswersAPollAndGoesDownInSilence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		packets := make(chan Packet)
		finals := make(chan *Packet, 1)
		states := make(chan layers.BFDState, 2)
		send := func(p *Packet) {
			if p.Final {
				finals <- p
			}
		}
		go settings.Run(t.Context(), packets, send, func(state layers.BFDState) { states <- state })
		packets <- Packet{State: layers.BFDStateInit, Poll: true, DetectMultiplier: 3, MyDiscriminator: 9}
		final := <-finals
		if final.State != layers.BFDStateUp || final.MyDiscriminator != 7 || final.YourDiscriminator != 9 {
			t.Errorf("the answer is %+v", final)
		}
		for _, want := range []layers.BFDState{layers.BFDStateUp, layers.BFDStateDown} {
			got := <-states
			if got != want {
				t.Errorf("it reports %v, want %v", got, want)
			}
		}
	})
}
