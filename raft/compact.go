package raft

import (
	"context"
	"errors"

	hraft "github.com/hashicorp/raft"
)

// compactBySize makes up for the library, which counts only entries.
func (m *Member) compactBySize(ctx context.Context) {
	for {
		select {
		case <-m.fsm.overgrown:
			if err := m.Compact(ctx); err != nil && ctx.Err() == nil {
				m.log.Warn("cannot take a snapshot", "error", err)
			}
		case <-ctx.Done():
			return
		}
	}
}

// Compact takes a snapshot now, and drops the log before it.
func (m *Member) Compact(ctx context.Context) error {
	r := m.raft.Load()
	if r == nil {
		return errors.New("this member belongs to no cluster")
	}
	// The usual tail of the log may be most of what is to be freed.
	const shortTail = 64
	m.compacting.Lock()
	defer m.compacting.Unlock()
	usual := r.ReloadableConfig()
	short := usual
	short.TrailingLogs = min(usual.TrailingLogs, shortTail)
	if err := r.ReloadConfig(short); err != nil {
		return err
	}
	defer func() { _ = r.ReloadConfig(usual) }() // it was valid before
	if err := await(ctx, r.Snapshot()); !errors.Is(err, hraft.ErrNothingNewToSnapshot) {
		return err
	}
	return nil
}
