package derive

import "time"

// Engine holds the stages of one program and brings them up to date.
type Engine struct {
	// BeforeRun, if set, is called within each run of a rule. Tests use it to make one panic.
	BeforeRun func(rule, subject string)

	stages   []func()
	started  bool
	run      Run
	clock    clock
	problems problemBook
}

// New returns an empty engine that tells reporter about problems.
func New(reporter Reporter) *Engine {
	e := &Engine{problems: problemBook{reporter: reporter, standing: map[problemSource][]problem{}}}
	e.run.engine = e
	e.clock.alarms = map[int64]*alarm{}
	return e
}

// rank is a stage's place in the order of declaration.
type rank int

func (e *Engine) addStage(settle func()) rank {
	if e.started {
		panic("derive: a stage was declared after the first round")
	}
	e.stages = append(e.stages, settle)
	return rank(len(e.stages))
}

// Settle runs one round. It takes in the changes made to the inputs since the
// last round, all at once, and leaves every table as a fresh computation at
// the time now would.
func (e *Engine) Settle(now time.Time) {
	e.started, e.problems.hasNewPanic = true, false
	e.clock.advance(now)
	for _, settle := range e.stages {
		settle()
	}
}

// HasPanicked reports whether the last run at some key was a panic. If that was the key's
// first, the outputs lack what an earlier process made of it, and sinks must not delete that.
func (e *Engine) HasPanicked() bool { return e.problems.panics > 0 }

// Panics returns the message of such a panic for each subject that has one.
func (e *Engine) Panics() map[string]string {
	if !e.HasPanicked() {
		return nil
	}
	found := map[string]string{}
	for _, problems := range e.problems.standing {
		for _, p := range problems {
			if p.isPanic {
				found[p.subject] = max(found[p.subject], p.message)
			}
		}
	}
	return found
}

// HasNewPanic reports whether such a panic has begun in this round. What
// the round withdraws may be what the rule that panicked was to replace.
func (e *Engine) HasNewPanic() bool { return e.problems.hasNewPanic }

// Runs returns how many times a rule has run. Tests use it to show that the
// cost of a change does not depend on the size of the input.
func (e *Engine) Runs() uint64 { return e.run.serial }

// drain empties a work list and returns it for reuse, unless a burst made it
// too large to be worth keeping.
func drain[T any](list []T) []T {
	if cap(list) > keptScratch {
		return nil
	}
	clear(list)
	return list[:0]
}

const keptScratch = 256
