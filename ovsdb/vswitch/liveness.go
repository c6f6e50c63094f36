package vswitch

import (
	"context"
	"errors"
	"fmt"
)

// silentChecks is how many liveness checks in a row an echo may stay unanswered.
const silentChecks = 5

var errSilent = errors.New("Open vSwitch's ovsdb-server does not answer") //nolint:staticcheck // it begins with a name

// setSilent leaves the session open, so that a server which was only held up need not send everything again.
func (db *DB) setSilent(isSilent bool) {
	db.mu.Lock()
	defer db.mu.Unlock()
	if isSilent == (db.down != nil) {
		return
	}
	db.down = nil
	if isSilent {
		db.down = fmt.Errorf("%w at %s", errSilent, db.socket)
	}
	db.announce()
}

// exchange runs a call until it ends or the server counts as silent. libovsdb cannot give up
// on a full socket, so the call may outlast it; no other is begun until the server answers.
func exchange[T any](ctx context.Context, db *DB, call func(context.Context) (T, error)) (none T, _ error) {
	type result struct {
		value T
		err   error
	}
	ctx, cancel := context.WithTimeoutCause(ctx, commitTimeout, errSilent)
	defer cancel()
	done := make(chan result, 1)
	go func() {
		value, err := call(ctx)
		done <- result{value: value, err: err}
	}()
	for {
		changed := db.Changed()
		err := db.Err()
		if err != nil {
			return none, err
		}
		select {
		case r := <-done:
			return r.value, r.err
		case <-ctx.Done():
			return none, context.Cause(ctx)
		case <-changed:
		}
	}
}
