package eventually

import (
	"context"
	"errors"
	"io"
	"testing"
	"testing/synctest"
)

func TestWaitingEndsAsSoonAsTheConditionHolds(t *testing.T) {
	calls := 0
	True(t, "the third call", func() bool {
		calls++
		return calls >= 3
	})
	if calls != 3 {
		t.Errorf("it asked %d times", calls)
	}
}

func TestPollGivesUpWithItsCause(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		never := func() error { return io.EOF }
		if err := Poll(t.Context(), never); !errors.Is(err, io.EOF) {
			t.Errorf("out of patience: %v", err)
		}
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		if err := Poll(ctx, never); !errors.Is(err, context.Canceled) {
			t.Errorf("canceled: %v", err)
		}
	})
}
