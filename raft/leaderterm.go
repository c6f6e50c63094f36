package raft

import (
	"context"
	"sync"
	"time"

	hraft "github.com/hashicorp/raft"
)

// keepLinked leads or follows, as Raft decides, until ctx ends.
func (m *Member) keepLinked(ctx context.Context, r *hraft.Raft) {
	changes := make(chan hraft.Observation, 1)
	r.RegisterObserver(hraft.NewObserver(changes, false, func(o *hraft.Observation) bool {
		switch o.Data.(type) {
		case hraft.LeaderObservation, hraft.RaftState:
			return true
		}
		return false
	}))
	defer m.standing.stop()
	// The first tries are quick: they tell a dead leader from a lost link, or find a new one that is just ready.
	const firstPause = 2 * time.Millisecond
	wait := firstPause
	for ctx.Err() == nil {
		leaderTerm, start := reignOf(r), time.Now()
		m.standing.unlinked(m.obstacle(r, leaderTerm))
		err := during(ctx, changes, func() bool { return reignOf(r) == leaderTerm }, func(ctx context.Context) error {
			switch leaderTerm.leader {
			case "":
				<-ctx.Done()
				return nil
			case hraft.ServerID(m.disk.identity().Name):
				return m.lead(ctx, r)
			}
			return m.follow(ctx, leaderTerm)
		})
		if reignOf(r) != leaderTerm || time.Since(start) > 4*retryPause {
			wait = firstPause
		}
		if reignOf(r) == leaderTerm {
			m.standing.unlinked(m.obstacle(r, leaderTerm))
			m.log.Debug("the link to the leader ended", "leader", leaderTerm.leader, "cause", err)
			pause(ctx, wait)
			wait = min(2*wait, retryPause)
		}
	}
}

// A leaderTerm is one leader's term, as a member sees it.
type leaderTerm struct {
	leader  hraft.ServerID
	address hraft.ServerAddress
	term    uint64
}

const wasRemoved = "it was removed from the cluster; to return, it needs an empty data-dir and `kiln cluster join`"

// obstacle says why a member without a link has none.
func (m *Member) obstacle(r *hraft.Raft, now leaderTerm) string {
	switch self := m.disk.identity(); {
	case self.Joining:
		return "it is joining the cluster, and fetching its data"
	case !isMember(r, self.Name):
		return wasRemoved
	case now.leader == "":
		return "no leader is known; a majority of the members must be running"
	}
	return "catching up with the leader, " + string(now.leader)
}

func reignOf(r *hraft.Raft) (now leaderTerm) {
	now.address, now.leader = r.LeaderWithID()
	if now.leader != "" {
		now.term = r.CurrentTerm()
	}
	return now
}

// during runs work with a context that ends when holds no longer does.
func during(ctx context.Context, changes <-chan hraft.Observation, holds func() bool, work func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer cancel()
	watcher.Go(func() {
		defer cancel()
		for holds() && ctx.Err() == nil {
			select {
			case <-changes:
			case <-ctx.Done():
			}
		}
	})
	return work(ctx)
}
