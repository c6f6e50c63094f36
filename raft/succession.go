package raft

import (
	"cmp"
	"context"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	hraft "github.com/hashicorp/raft"

	"kiln/ovsdb"
)

// The library's timers take up to three times ElectionTimeout to replace a leader, and the member whose timer
// ends first may have too short a log to win. So the members that miss the leader ask each other. If they are a
// majority, and nobody answers as leader, the one with the longest log stands at once.
const (
	// A leader is heard at least every 200 ms. Ticks are counted, and not time, so that
	// a member which was stalled itself does not take that for the leader's silence.
	silenceTick = 100 * time.Millisecond
	silentTicks = 5

	firstCanvassPause = 10 * time.Millisecond
	// canvassPatience and votingPatience are for the first tries, and grow with further ones.
	canvassPatience, votingPatience = 100 * time.Millisecond, 150 * time.Millisecond
)

// A stance is what a member tells another that asks about the leadership.
type stance struct {
	IsLeader     bool `json:"isLeader,omitzero"`
	MissesLeader bool `json:"missesLeader,omitzero"`
	// ExcusesLeader means that it has sent the leader so much that a silence is to be expected.
	ExcusesLeader bool `json:"excusesLeader,omitzero"`
	// The end of its log.
	LastTerm  uint64 `json:"lastTerm,omitzero"`
	LastIndex uint64 `json:"lastIndex,omitzero"`

	name hraft.ServerID
}

// compare puts the better candidate first.
func (s stance) compare(other stance) int {
	return cmp.Or(cmp.Compare(other.LastTerm, s.LastTerm), cmp.Compare(other.LastIndex, s.LastIndex), cmp.Compare(s.name, other.name))
}

// succession is a member's reasons to miss its leader.
type succession struct {
	// ended is a leader whose port refuses connections, or that is back with no data.
	ended atomic.Pointer[leaderTerm]
	// silentSince is the last contact, once that is some ticks old.
	silentSince atomic.Pointer[time.Time]
	// excusedUntil ends the time that the leader may need to take in a large message.
	excusedUntil atomic.Pointer[time.Time]
	wake         chan struct{}
}

// excusingWriter is a follower's link. The leader's decoder copies a large message as a whole, and its process may stand still meanwhile.
type excusingWriter struct {
	io.Writer
	succession *succession
}

func (w excusingWriter) Write(message []byte) (int, error) {
	const largeMessage = 8 << 20
	if len(message) < largeMessage {
		return w.Writer.Write(message)
	}
	w.succession.excusedUntil.Store(new(time.Now().Add(linkPatience)))
	n, err := w.Writer.Write(message)
	w.succession.excusedUntil.Store(new(time.Now().Add(ElectionTimeout)))
	return n, err
}

func (s *succession) excusesLeader() bool {
	until := s.excusedUntil.Load()
	return until != nil && time.Now().Before(*until) && s.ended.Load() == nil
}

func (s *succession) noteEnd(of leaderTerm) {
	s.ended.Store(&of)
	ovsdb.Wake(s.wake)
}

func (s *succession) missesLeader(r *hraft.Raft) bool {
	if r.State() == hraft.Leader {
		return false
	}
	now := reignOf(r)
	ended, silentSince := s.ended.Load(), s.silentSince.Load()
	return ended != nil && (now == *ended || now.leader == "") || silentSince != nil && silentSince.Equal(r.LastContact())
}

// stance is nil for a member that has no vote.
func (m *Member) stance() *stance {
	r, self := m.raft.Load(), m.disk.identity()
	if r == nil || self.Joining {
		return nil
	}
	s := &stance{IsLeader: r.State() == hraft.Leader, MissesLeader: m.succession.missesLeader(r), LastIndex: r.LastIndex()}
	s.ExcusesLeader = m.succession.excusesLeader()
	var last hraft.Log
	if m.disk.logs.GetLog(s.LastIndex, &last) == nil {
		s.LastTerm = last.Term
	} else if snapshots, _ := m.disk.snapshots.List(); len(snapshots) > 0 {
		s.LastTerm = snapshots[0].Term
	}
	return s
}

// watchLeader runs until ctx ends.
func (m *Member) watchLeader(ctx context.Context, r *hraft.Raft) {
	// Without a port there is nobody else.
	if !m.config.Addr.IsValid() {
		return
	}
	ticker := time.NewTicker(silenceTick)
	defer ticker.Stop()
	var contact time.Time
	for quiet := 0; ; {
		select {
		case <-ticker.C:
			quiet++
		case <-m.succession.wake:
		case <-ctx.Done():
			return
		}
		if latest := r.LastContact(); !latest.Equal(contact) || r.State() == hraft.Leader {
			contact, quiet = latest, 0
		}
		if quiet >= silentTicks {
			m.succession.silentSince.Store(new(contact))
		}
		m.fillVacancy(ctx, r)
		m.succession.ended.Store(nil)
		m.succession.silentSince.Store(nil)
	}
}

// fillVacancy returns once the member no longer misses a leader.
func (m *Member) fillVacancy(ctx context.Context, r *hraft.Raft) {
	again, voting := firstCanvassPause, votingPatience
	for ctx.Err() == nil && m.succession.missesLeader(r) {
		wait := again
		again = min(again*3/2, ElectionTimeout)
		if m.isSuccessor(ctx, r, max(canvassPatience, again)) && m.succession.missesLeader(r) {
			m.log.Info("a majority misses the leader, so this member stands for election")
			m.network.startElection(m.network.transport.Load())
			wait = voting
			voting = min(2*voting, 2*ElectionTimeout)
		}
		for end := time.Now().Add(wait); ctx.Err() == nil && time.Now().Before(end) && m.succession.missesLeader(r); {
			pause(ctx, min(retryPause, time.Until(end)))
		}
	}
}

func (m *Member) isSuccessor(ctx context.Context, r *hraft.Raft, patience time.Duration) bool {
	self := m.disk.identity()
	voters := slices.DeleteFunc(slices.Clone(membersOf(r)), func(s hraft.Server) bool { return s.Suffrage != hraft.Voter })
	if !slices.ContainsFunc(voters, func(s hraft.Server) bool { return string(s.ID) == self.Name }) {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	stances := make([]stance, len(voters))
	var asking sync.WaitGroup
	for i, voter := range voters {
		asking.Go(func() {
			answer := m.stance()
			if string(voter.ID) != self.Name {
				peer, _ := m.network.probe(ctx, string(voter.Address)) // one that does not answer has no stance
				answer = peer.Stance
			}
			if answer != nil {
				stances[i] = *answer
				stances[i].name = voter.ID
			}
		})
	}
	asking.Wait()
	if slices.ContainsFunc(stances, func(s stance) bool { return s.IsLeader || s.ExcusesLeader }) {
		return false
	}
	stances = slices.DeleteFunc(stances, func(s stance) bool { return !s.MissesLeader })
	return len(stances) > len(voters)/2 && string(slices.MinFunc(stances, stance.compare).name) == self.Name
}
