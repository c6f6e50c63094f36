// Package wait is the pause at the end of a role's loop.
package wait

import (
	"context"
	"time"
)

// For blocks until wake fires or the earliest of the deadlines passes. A zero
// deadline is none. It returns false if ctx has ended.
func For(ctx context.Context, wake <-chan struct{}, deadlines ...time.Time) bool {
	var first time.Time
	for _, deadline := range deadlines {
		first = Earlier(first, deadline)
	}
	var due <-chan time.Time
	if !first.IsZero() {
		timer := time.NewTimer(time.Until(first))
		defer timer.Stop()
		due = timer.C
	}
	select {
	case <-ctx.Done():
	case <-wake:
	case <-due:
	}
	return ctx.Err() == nil
}

// Pause is For with only a duration.
func Pause(ctx context.Context, d time.Duration) bool { return For(ctx, nil, time.Now().Add(d)) }

// Earlier returns the first of two deadlines, of which either may be zero.
func Earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
