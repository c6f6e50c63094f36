// Package claim answers ARP and neighbour solicitations for addresses that no interface has.
//
// So a host answers only while its kiln runs. Each says on the link which terms it holds, and
// is silent while it hears a later one. That makes a host give way that has not been told of a
// move, and lets a standby take over from a dead holder with nobody's help.
package claim

import (
	"errors"
	"net/netip"
	"os"
	"sync"
	"time"

	"kiln/datapath/ether"
	"kiln/datapath/host"
)

const (
	beat = 200 * time.Millisecond
	// After it has heard a later term, a holder is silent for so many beats, and a standby for so many.
	// They are counted and not timed, so a host that was stalled first reads what has come meanwhile.
	holderDeference, standbyDeference = 15, 5
	announcements                     = 3
)

// A Claim is a host's right to an address.
type Claim struct {
	Term int64
	// IsStandby makes it listen for a holder first. Its term must be below that one's.
	IsStandby bool
}

type state struct {
	Claim
	// silence is the beats that it has yet to wait, and owed the announcements that it has yet to make.
	silence, owed int
}

func (s *state) giveWay() {
	s.silence, s.owed = holderDeference, announcements
	if s.IsStandby {
		s.silence = standbyDeference
	}
}

// A Responder answers for all of a host's addresses on one link.
type Responder struct {
	wire
	reader sync.WaitGroup

	mu      sync.Mutex
	claims  map[netip.Addr]*state
	groups  memberships
	failure error
}

// Open starts one, which the caller must close.
func Open(link host.Link) (*Responder, error) {
	tap, err := host.Tap(link.Name, frames...)
	if err != nil {
		return nil, err
	}
	r := &Responder{wire: wire{tap: tap, own: link.MAC}, claims: map[netip.Addr]*state{}, groups: newMemberships(link.Index)}
	r.reader.Go(func() {
		err := r.serve()
		r.mu.Lock()
		defer r.mu.Unlock()
		r.failure = err
	})
	return r, nil
}

// Close ends all answers.
func (r *Responder) Close() {
	r.tap.Close()
	r.reader.Wait()
	r.groups.close()
}

// Err returns why it has ceased to answer, if it has.
func (r *Responder) Err() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.failure
}

// Put starts to answer for an address. It does nothing if the claim is as it was.
func (r *Responder) Put(ip netip.Addr, c Claim) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	old := r.claims[ip]
	if old != nil && old.Claim == c {
		return nil
	}
	if old == nil && ip.Is6() {
		err := r.groups.join(ether.SolicitedNode(ip))
		if err != nil {
			return err
		}
	}
	s := &state{Claim: c, owed: announcements}
	r.claims[ip] = s
	if c.IsStandby {
		s.giveWay()
		return nil
	}
	r.sendTerms([]term{{ip, c.Term}})
	r.announce(ip)
	return nil
}

// Remove ceases to answer for an address.
func (r *Responder) Remove(ip netip.Addr) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.claims[ip] != nil && ip.Is6() {
		r.groups.leave(ether.SolicitedNode(ip))
	}
	delete(r.claims, ip)
}

func (r *Responder) serve() error {
	buffer := make([]byte, longestFrame)
	for {
		_ = r.tap.SetReadDeadline(time.Now().Add(beat))
		size, err := r.tap.Read(buffer)
		for err == nil {
			r.hear(parse(buffer[:size]))
			size, err = r.tap.Read(buffer)
		}
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return err
		}
		r.beat()
	}
}

func (r *Responder) beat() {
	r.mu.Lock()
	defer r.mu.Unlock()
	var terms []term
	for ip, s := range r.claims {
		s.silence = max(0, s.silence-1)
		if s.silence > 0 {
			continue
		}
		terms = append(terms, term{ip, s.Term})
		if s.owed > 0 {
			s.owed--
			r.announce(ip)
		}
	}
	r.sendTerms(terms)
}

func (r *Responder) hear(m message) {
	if m.from == r.own {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if s := r.claims[m.target]; s != nil && s.silence == 0 && m.asker != m.target {
		r.answer(m.target, m.from, m.asker)
	}
	var outdated []term
	for _, heard := range m.terms {
		switch s := r.claims[heard.ip]; {
		case s == nil:
		case heard.number > s.Term:
			s.giveWay()
		case heard.number < s.Term && s.silence == 0:
			s.owed = announcements // that host may have drawn the address to itself
			outdated = append(outdated, term{heard.ip, s.Term})
		}
	}
	r.sendTerms(outdated)
}
