package raft

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	hraft "github.com/hashicorp/raft"

	"kiln/ovsdb"
)

// announceDelay gives the next entry a chance to carry the news for nothing.
const announceDelay = time.Millisecond

// A commitNotifier tells followers of commits. The library would do so only with the next entry, or on a slow timer.
type commitNotifier struct {
	committed atomic.Uint64
	// urgent means that some follower's client waits for an answer.
	urgent atomic.Bool
	wake   chan struct{}
}

func (h *commitNotifier) note(index uint64) {
	h.committed.Store(index)
	ovsdb.Wake(h.wake)
}

func (m *Member) announce(ctx context.Context, r *hraft.Raft, h *commitNotifier) {
	var messengers sync.WaitGroup
	defer messengers.Wait()
	wakes := map[hraft.Server]chan struct{}{}
	for {
		select {
		case <-h.wake:
		case <-ctx.Done():
			return
		}
		members := membersOf(r)
		if len(members) > 1 && !h.urgent.Swap(false) {
			pause(ctx, announceDelay)
			if r.LastIndex() > h.committed.Load() {
				continue
			}
		}
		for _, s := range members {
			if string(s.ID) == m.disk.identity().Name {
				continue
			}
			if wakes[s] == nil {
				wake := make(chan struct{}, 1)
				wakes[s] = wake
				messengers.Go(func() { m.announceTo(ctx, s, h, wake) })
			}
			ovsdb.Wake(wakes[s])
		}
	}
}

func (m *Member) announceTo(ctx context.Context, s hraft.Server, h *commitNotifier, wake <-chan struct{}) {
	// A follower refuses the news of an entry that it does not have yet.
	const attempts = 5
	for {
		select {
		case <-wake:
		case <-ctx.Done():
			return
		}
		for attempt := 0; attempt < attempts && m.isRefused(ctx, s, h.committed.Load()); attempt++ {
			pause(ctx, announceDelay<<attempt)
		}
	}
}

// isRefused sends what the library would: a request with no entries, which counts
// only if the follower's log ends as it says.
func (m *Member) isRefused(ctx context.Context, s hraft.Server, index uint64) bool {
	var entry hraft.Log
	if m.disk.logs.GetLog(index, &entry) != nil {
		return false
	}
	t, self := m.network.transport.Load(), hraft.ServerID(m.disk.identity().Name)
	request := &hraft.AppendEntriesRequest{
		RPCHeader: hraft.RPCHeader{ProtocolVersion: hraft.ProtocolVersionMax, ID: []byte(self), Addr: t.EncodePeer(self, t.LocalAddr())},
		Term:      entry.Term, PrevLogEntry: index, PrevLogTerm: entry.Term, LeaderCommitIndex: index,
	}
	// The call ends by rpcTimeout, which a change of leader must not wait for.
	refused := make(chan bool, 1)
	go func() {
		var response hraft.AppendEntriesResponse
		refused <- t.NetworkTransport.AppendEntries(s.ID, s.Address, request, &response) == nil && !response.Success
	}()
	select {
	case is := <-refused:
		return is
	case <-ctx.Done():
		return false
	}
}
