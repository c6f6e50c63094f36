package wait_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"kiln/agent/wait"
)

// The clock is synctest's, so the times are exact and take none.
func TestAWaitEndsAtWhateverComesFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		expect := func(what string, isRight bool, want time.Duration) {
			t.Helper()
			if !isRight || time.Since(start) != want {
				t.Errorf("%s: the result is right: %t, and it came at %v, want %v", what, isRight, time.Since(start), want)
			}
		}
		wake := make(chan struct{}, 1)
		wake <- struct{}{}
		expect("a wake", wait.For(ctx, wake, start.Add(time.Minute)), 0)
		expect("deadlines", wait.For(ctx, wake, start.Add(time.Minute), start.Add(time.Second), time.Time{}), time.Second)
		expect("a past deadline", wait.For(ctx, wake, start), time.Second)
		expect("a pause", wait.Pause(ctx, time.Second), 2*time.Second)
		expect("no deadline", !wait.For(ctx, wake, time.Time{}), time.Hour)
		wake <- struct{}{}
		expect("a wake after the end", !wait.For(ctx, wake), time.Hour)
	})
}
