package main

import (
	"context"
	"slices"
	"testing"
)

func TestARunCleansUpInReverseHoweverItEnds(t *testing.T) {
	interrupted, cancel := context.WithCancel(t.Context())
	cancel()
	for want, r := range map[string]*run{
		"":                {ctx: t.Context()},
		"failed: no host": {ctx: t.Context()},
		"interrupted; all that was made is removed": {ctx: interrupted},
	} {
		var removed []string
		hasFinished := false
		r.do(func() {
			r.Cleanup(func() { removed = append(removed, "lab") })
			r.Cleanup(func() { removed = append(removed, "host") })
			if want != "" {
				r.Fatalf("no %s", "host")
			}
			hasFinished = true
		})
		if r.failure != want || r.Failed() == hasFinished || !slices.Equal(removed, []string{"host", "lab"}) {
			t.Errorf("got %q, want %q; finished: %v, removed: %v", r.failure, want, hasFinished, removed)
		}
	}
}
