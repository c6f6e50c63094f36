package raft

import (
	"context"
	"encoding/gob"
	"errors"
	"net"
	"sync"
	"time"

	hraft "github.com/hashicorp/raft"

	"kiln/ovsdb/store"
)

// inFlight bounds the entries that are proposed and not yet committed. While
// it is reached, decisions gather into the next entry.
const inFlight = 4

type leadership struct {
	*store.Leader
	commitNotifier *commitNotifier
	done           <-chan struct{}
}

// lead runs the pipeline until an entry fails, since all later ones then will.
func (m *Member) lead(ctx context.Context, r *hraft.Raft) error {
	// Leadership is announced before the old log is applied.
	if err := await(ctx, r.Barrier(0)); err != nil {
		return err
	}
	if err := m.updateOwnAddress(ctx, r); err != nil {
		return err
	}
	leader, outbox := m.replica.Lead(), m.replica.Connect()
	defer leader.Close()
	defer outbox.Close()

	ctx, end := context.WithCancelCause(ctx)
	proposed := make(chan hraft.ApplyFuture, inFlight-1)
	var workers sync.WaitGroup
	h := &commitNotifier{wake: make(chan struct{}, 1)}
	workers.Go(func() { m.announce(ctx, r, h) })
	workers.Go(func() { end(leader.Serve(ctx, m.disk.identity().Name, outbox)) })
	workers.Go(func() { end(m.propose(ctx, r, leader, proposed)) })
	workers.Go(func() { end(confirm(ctx, h, proposed)) })
	select {
	case <-outbox.Opened():
		// Followers come second, so that the roles beside the leader get the locks.
		m.leadership.Store(&leadership{leader, h, ctx.Done()})
		workers.Go(func() { m.yieldIfUnreachable(ctx, r, leader) })
		m.standing.linked(true)
		m.log.Info("leading the cluster", "term", r.CurrentTerm())
	case <-ctx.Done():
	}
	workers.Wait()
	m.leadership.Store(nil)
	m.fsm.proposed.Store(nil)
	return context.Cause(ctx)
}

// yieldIfUnreachable ends a one-way partition in which the leader reaches the
// others, so Raft is content, but most cannot bring it their clients' writes.
func (m *Member) yieldIfUnreachable(ctx context.Context, r *hraft.Raft, leader *store.Leader) {
	const strikes = 3
	for failed := 0; ctx.Err() == nil; pause(ctx, time.Second) {
		voters, linked := 0, 0
		for _, s := range membersOf(r) {
			if s.Suffrage == hraft.Voter {
				voters++
				if leader.HasLink(string(s.ID)) {
					linked++
				}
			}
		}
		failed++
		if linked > voters/2 {
			failed = 0
		} else if failed > strikes {
			m.log.Warn("most members cannot connect to this leader, so it hands over", "linked", linked, "voters", voters)
			m.handOver(r)
			failed = 0
		}
	}
}

// updateOwnAddress lets a cluster of one open a port, or move, before it grows.
func (m *Member) updateOwnAddress(ctx context.Context, r *hraft.Raft) error {
	address := hraft.ServerAddress(m.network.Addr().String())
	if members := membersOf(r); len(members) == 1 && members[0].Address != address {
		return await(ctx, r.AddVoter(members[0].ID, address, 0, 0))
	}
	return nil
}

func (m *Member) propose(ctx context.Context, r *hraft.Raft, leader *store.Leader, proposed chan<- hraft.ApplyFuture) error {
	for {
		entry, err := leader.Next(ctx)
		if err != nil {
			return err
		}
		for part := range partsOf(entry) {
			if len(entry) > partSize {
				m.fsm.proposed.Store(&proposal{tag: part[2:10], entry: entry})
			}
			select {
			case proposed <- r.Apply(part, 0):
			case <-ctx.Done():
				return nil
			}
		}
	}
}

func confirm(ctx context.Context, h *commitNotifier, proposed chan hraft.ApplyFuture) error {
	for {
		select {
		case future := <-proposed:
			if err := await(ctx, future); err != nil {
				return err
			}
			if err, failed := future.Response().(error); failed {
				return err
			}
			h.note(future.Index())
		case <-ctx.Done():
			return nil
		}
	}
}

// acceptLink passes a follower's requests to the pipeline.
func (m *Member) acceptLink(conn net.Conn, peer greeting) {
	l := m.leadership.Load()
	if l == nil || !isMember(m.raft.Load(), peer.Name) {
		return
	}
	link := l.Accept(peer.Name, peer.Link)
	defer link.Close()
	finished := make(chan struct{})
	var closer sync.WaitGroup
	defer closer.Wait()
	defer close(finished)
	closer.Go(func() {
		select {
		case <-l.done:
			conn.Close()
		case <-finished:
		}
	})
	for decoder := gob.NewDecoder(conn); ; {
		var batch linkMessage
		// A follower that is cut off must not keep its locks.
		err := errors.Join(conn.SetReadDeadline(time.Now().Add(linkPatience)), decoder.Decode(&batch))
		if !isMember(m.raft.Load(), peer.Name) {
			err = errors.New("it was removed")
		} else if batch.CaughtUp {
			m.promote(peer.Name)
		}
		for i := 0; i < len(batch.Requests) && err == nil; i++ {
			l.commitNotifier.urgent.Store(true)
			err = link.Submit(batch.Requests[i])
		}
		if err != nil {
			m.log.Debug("a follower's link ended", "member", peer.Name, "cause", err)
			return
		}
	}
}
