package rows

import (
	"context"
	"time"
)

// Wait blocks until wake fires or the earliest of the deadlines passes. A zero
// deadline is none. It returns false if ctx has ended.
func Wait(ctx context.Context, wake <-chan struct{}, deadlines ...time.Time) bool {
	var first time.Time
	for _, deadline := range deadlines {
		first = earlier(first, deadline)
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

func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
