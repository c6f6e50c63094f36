package health

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestAFloodDoesNotHideOtherProblems(t *testing.T) {
	var problems []Problem
	for i := range 5000 {
		problems = append(problems, Problem{
			Subject: fmt.Sprintf(`Service "a/s%d"`, i), Message: fmt.Sprintf(`port "p%d" is %d`, i, 70000+i),
		})
	}
	others := []Problem{{Subject: `Service "a/z"`, Message: "it has no address"}, {Subject: `Service "z/web"`, Message: `port "p" is 0`}}
	sample := Sample(append(problems, others...), 10)
	if len(sample) != 10 || !slices.Equal(sample[8:], others) {
		t.Errorf("got %v", sample)
	}
}

func TestARoleIsReadyOnlyWhileItsWritesSucceed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		role := NewRole("northd", slog.New(slog.DiscardHandler))
		expect := func(ready bool, cause string) {
			t.Helper()
			report := role.Report()
			if report.Ready != ready || !ready && !strings.Contains(report.Obstacle(), cause) {
				t.Fatalf("expected ready=%t and %q: %+v", ready, cause, report)
			}
		}
		writes, refusal := role.NewWrites(), errors.New("no room")
		expect(false, "has not computed")
		writes.Record(refusal)
		expect(false, "no room")
		writes.Record(nil)
		expect(true, "")

		writes.Record(refusal)
		expect(true, "")
		time.Sleep(failurePatience)
		writes.Record(refusal)
		expect(false, "no room")
		writes.Record(nil)
		expect(true, "")
	})
}

func TestARoleInOneRoundForTooLongIsNotReady(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		role := NewRole("northd", slog.New(slog.DiscardHandler))
		role.Set("Connected", true, "")
		role.Work()
		if !role.Readiness().Ready {
			t.Error("a round that has just begun counts against it")
		}
		time.Sleep(slowRound + time.Second)
		report := role.Readiness()
		if report.Ready || !strings.HasPrefix(report.Obstacle(), Responsive) {
			t.Errorf("got %+v", report)
		}
		role.Rest()
		if !role.Readiness().Ready {
			t.Error("it is not ready after the round")
		}
	})
}

func TestALongRoundIsStalledOnlySinceItsLastProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		role := NewRole("northd", slog.New(slog.DiscardHandler))
		expect := func(want time.Duration) {
			t.Helper()
			if got := role.Stalled(); got != want {
				t.Errorf("it has stalled for %v, not %v", got, want)
			}
		}
		time.Sleep(time.Hour)
		role.Work()
		time.Sleep(time.Minute)
		expect(time.Minute)
		role.Advance()
		time.Sleep(time.Second)
		expect(time.Second)
		role.Rest()
		expect(0)
	})
}
