package agent

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"testing"

	"kiln/agent/health"
	"kiln/config"
)

func TestAFailedTaskStopsTheOthersFromLastToFirst(t *testing.T) {
	var stopped []string
	lasting := func(name string) task {
		return func(ctx context.Context) error {
			<-ctx.Done()
			stopped = append(stopped, name)
			return nil
		}
	}
	broken := errors.New("broken")
	err := runInOrder(t.Context(), []task{lasting("db"), func(context.Context) error { return broken }, lasting("node"), lasting("http")})
	if !errors.Is(err, broken) || !slices.Equal(stopped, []string{"http", "node", "db"}) {
		t.Errorf("they stopped as %v: %v", stopped, err)
	}

	stopped = nil
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	err = runInOrder(ended, []task{lasting("db"), lasting("node")})
	if err != nil || !slices.Equal(stopped, []string{"node", "db"}) {
		t.Errorf("when asked to, they stopped as %v: %v", stopped, err)
	}
}

func TestAReloadTakesAllThatCanChangeOrNothing(t *testing.T) {
	log := slog.New(slog.DiscardHandler)
	a := &agent{Config: &config.Config{Name: "a"}, Process: Process{Level: new(slog.LevelVar)}, log: log}
	a.live.Store(a.Config)
	unreadable := errors.New("unreadable")
	a.Load = func() (*config.Config, error) { return nil, unreadable }
	_, err := a.reload()
	if !errors.Is(err, unreadable) || a.settings() != a.Config || len(a.status().Problems) != 1 || a.status().Faults() != 0 {
		t.Errorf("after a failure the status is %+v: %v", a.status(), err)
	}

	fresh := &config.Config{Name: "a", LogLevel: slog.LevelDebug}
	a.Load = func() (*config.Config, error) { return fresh, nil }
	needRestart, err := a.reload()
	if err != nil || len(needRestart) > 0 || a.settings() != fresh || a.Level.Level() != slog.LevelDebug || len(a.status().Problems) > 0 {
		t.Errorf("the level is %v, %v need a restart, and the status is %+v: %v", a.Level, needRestart, a.status(), err)
	}
}

func TestAStatusNamesTheFirstObstacleAndCountsOnlyFaults(t *testing.T) {
	problems := []health.Problem{{Severity: health.Fault}, {Severity: health.Notice}}
	status := Status{Problems: problems, Roles: []health.Report{{Role: "db", Ready: true, Problems: problems}}}
	if status.Obstacle() != "" || status.Faults() != 2 {
		t.Errorf("there are %d faults, and the obstacle %q", status.Faults(), status.Obstacle())
	}
	waiting := health.Report{Role: "node", Conditions: []health.Condition{{Name: "Connected", Message: "refused"}}}
	status.Roles = append(status.Roles, waiting, health.Report{Role: "northd"})
	if status.Obstacle() != "node is not ready: Connected: refused" {
		t.Errorf("the obstacle is %q", status.Obstacle())
	}
}
