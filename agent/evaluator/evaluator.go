// Package evaluator checks assertions and tries staged policies, beside the active controller or manager.
//
// It has a goroutine of its own and works on snapshots, so the controller never waits for it. It only publishes
// findings: the controller writes them to the objects. While no object asks for it, it holds no database and no model.
package evaluator

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"runtime/debug"
	"time"

	"kiln/agent/objects"
	"kiln/agent/observe"
	"kiln/agent/plan"
	"kiln/agent/wait"
	"kiln/ovsdb"
)

const (
	// tick is how often it looks for changes. It waits for them to end, but for no longer than longestWait.
	tick, longestWait = 250 * time.Millisecond, 2 * time.Second
	// restFactor is how much longer it rests than it has computed. So it takes a fifth of the time at most.
	restFactor = 4
	// patience bounds one computation, and retryPause follows one that has failed.
	patience, retryPause = 2 * time.Minute, 30 * time.Second
)

// Config is what it needs.
type Config struct {
	Log      *slog.Logger
	Settings plan.Settings
	Objects  objects.Store
	// A manager has neither. The network is then computed from the objects alone.
	NB, SB   ovsdb.Opener
	IsActive func() bool
	Observe  observe.Gatherer
	Publish  func(map[objects.Key]objects.Finding)
}

// An Evaluator is not safe for concurrent use.
type Evaluator struct {
	Config
	inputs
	model    model
	schedule schedule
	findings map[objects.Key]objects.Finding
	// checked is the version of the inputs that the assertions' findings are for. retryAt is set if that check fell short.
	checked uint64
	retryAt time.Time
	// exactAt is when a network that was too complex is next analyzed as it is.
	exactAt time.Time
	// worked is the time of computing that it has not rested for yet.
	worked time.Duration
}

// New returns one that has seen nothing.
func New(cfg Config) *Evaluator {
	return &Evaluator{Config: cfg, inputs: newInputs(), schedule: newSchedule(), findings: map[objects.Key]objects.Finding{}}
}

// Run runs until ctx ends.
func (e *Evaluator) Run(ctx context.Context) {
	defer e.disconnect()
	wake := make(chan struct{}, 1)
	defer e.Objects.Notify(wake)()
	var waitingSince time.Time
	for wait.Pause(ctx, max(tick, restFactor*e.worked)) {
		e.worked = 0
		before := e.version
		if !e.look() {
			// Nothing tells it that the controller has become active, or that a database is back.
			wait.For(ctx, wake, time.Now().Add(longestWait))
			continue
		}
		if waitingSince.IsZero() {
			waitingSince = time.Now()
		}
		if e.version != before && time.Since(waitingSince) < longestWait {
			continue
		}
		waitingSince = time.Time{}
		e.work(ctx, time.Now())
	}
}

// Step does what is due at a time, for a caller that has no use for Run.
func (e *Evaluator) Step(ctx context.Context, now time.Time) {
	if e.look() {
		e.work(ctx, now)
	}
}

// look takes in the changes, and reports whether there is anything to evaluate, and all that is needed for that.
func (e *Evaluator) look() bool {
	view := e.Objects.View()
	if !e.IsActive() {
		e.retire()
		e.inputs = newInputs()
		return false
	}
	if !view.Current || view.IsRestored {
		return false
	}
	e.pullObjects(view.Objects)
	if len(e.assertions)+len(e.staged) == 0 {
		e.retire()
		return false
	}
	return e.pullDatabases(e.NB, e.SB)
}

// retire lets go of all but the objects. Findings that stayed could be stale by the time that this controller is active again.
func (e *Evaluator) retire() {
	e.disconnect()
	e.model = model{}
	e.checked = 0
	if len(e.findings)+len(e.schedule.turns) > 0 {
		e.schedule = newSchedule()
		clear(e.findings)
		e.publish()
	}
}

// work puts the assertions first, and then gives one namespace its turn.
func (e *Evaluator) work(ctx context.Context, now time.Time) {
	isRetryDue := !e.retryAt.IsZero() && now.After(e.retryAt)
	if len(e.assertions) > 0 && (e.checked != e.version || isRetryDue) {
		e.checkAssertions(ctx, now)
		e.publish()
	}
	if t := e.schedule.next(e.staged, now); t != nil {
		e.takeTurn(ctx, t, now)
		e.publish()
	}
	if len(e.staged) == 0 && e.hasDatabases() && !now.Before(e.exactAt) {
		e.model = model{}
	}
}

func (e *Evaluator) publish() {
	maps.DeleteFunc(e.findings, func(key objects.Key, _ objects.Finding) bool { return e.assertions[key] == nil && e.staged[key] == nil })
	e.Publish(maps.Clone(e.findings))
}

// compute bounds and counts the time of some work. Not even a panic there may harm the controller.
func (e *Evaluator) compute(ctx context.Context, body func(context.Context) error) (err error) {
	start := time.Now()
	ctx, cancel := context.WithTimeoutCause(ctx, patience, fmt.Errorf("it takes longer than %v", patience))
	defer cancel()
	defer func() {
		if failure := recover(); failure != nil {
			e.Log.Error("the evaluator has panicked", "cause", failure, "stack", string(debug.Stack()))
			err = errors.New("a bug in kiln has stopped it, of which the log has more")
		}
		if err != nil && !isPastBudget(err) {
			e.model = model{} // it may be halfway through a trial
		}
		if err != nil && ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		e.worked += time.Since(start)
	}()
	return body(ctx)
}
