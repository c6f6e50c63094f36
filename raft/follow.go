package raft

import (
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"kiln/ovsdb/store"
)

const (
	linkPing     = 500 * time.Millisecond
	linkPatience = 6 * time.Second
)

// linkMessage is what a follower sends, empty if it has nothing to ask.
type linkMessage struct {
	Requests []store.Request
	CaughtUp bool
}

func (m *Member) follow(ctx context.Context, now leaderTerm) error {
	outbox := m.replica.Connect()
	defer outbox.Close()
	conn, peer, err := m.network.dial(ctx, string(now.address), greeting{Purpose: forLink, Link: outbox.ID})
	if errors.Is(err, syscall.ECONNREFUSED) || peer.Refusal != "" && peer.ClusterID.IsZero() {
		m.succession.noteEnd(now)
	}
	if err != nil {
		return err
	}
	ctx, end := context.WithCancelCause(ctx)
	var workers sync.WaitGroup
	var caughtUp atomic.Bool
	workers.Go(func() { end(forward(ctx, outbox, excusingWriter{conn, &m.succession}, &caughtUp)) })
	workers.Go(func() {
		// Answers come through the log, so all that can be read is the end.
		_, err := io.Copy(io.Discard, conn)
		end(errors.Join(errors.New("the leader closed the link"), err))
	})
	select {
	case <-outbox.Opened():
		if self := m.disk.identity(); self.Joining {
			self.Joining = false
			if err := m.disk.save(self); err != nil {
				m.disk.fail(err)
				break
			}
		}
		caughtUp.Store(true)
		m.standing.linked(false)
		m.log.Info("following", "leader", now.leader, "term", now.term)
	case <-ctx.Done():
	}
	<-ctx.Done()
	conn.Close()
	workers.Wait()
	return context.Cause(ctx)
}

func forward(ctx context.Context, outbox *store.Outbox, conn io.Writer, caughtUp *atomic.Bool) error {
	for encoder := gob.NewEncoder(conn); ctx.Err() == nil; {
		waiting, cancel := context.WithTimeout(ctx, linkPing)
		requests, err := outbox.Next(waiting)
		cancel()
		if errors.Is(err, store.ErrLinkClosed) {
			return err
		}
		for i := range requests {
			requests[i] = requests[i].Portable()
		}
		if err := encoder.Encode(linkMessage{requests, caughtUp.Load()}); err != nil {
			return fmt.Errorf("forward to the leader: %w", err)
		}
	}
	return nil
}
