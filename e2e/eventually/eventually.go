// Package eventually lets tests wait on a condition instead of sleeping.
package eventually

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// Patience is how long a condition may take. It is ample for a busy machine,
// as no test measures speed.
const Patience = 40 * time.Second

// Poll calls check until it returns nil, and gives up with its last error.
func Poll(ctx context.Context, check func() error) error {
	deadline := time.Now().Add(Patience)
	pauses := &backoff.ExponentialBackOff{InitialInterval: time.Millisecond, Multiplier: 2, MaxInterval: 50 * time.Millisecond}
	for {
		err := check()
		if err == nil {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("after %v: %w", Patience, err)
		}
		select {
		case <-time.After(pauses.NextBackOff()):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Succeeds ends the test unless check comes to return nil.
func Succeeds(t testing.TB, check func() error) {
	t.Helper()
	if err := Poll(context.Background(), check); err != nil {
		t.Fatal(err)
	}
}

// True ends the test unless the condition, which what describes, comes to hold.
func True(t testing.TB, what string, holds func() bool) {
	t.Helper()
	Succeeds(t, func() error {
		if holds() {
			return nil
		}
		return fmt.Errorf("still waiting until %s", what)
	})
}
