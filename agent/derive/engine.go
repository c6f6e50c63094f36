package derive

import (
	"hash/maphash"
	"sync"
	"time"
)

// Engine holds the stages of one program and brings them up to date.
type Engine struct {
	// BeforeRun, if set, is called within each run of a rule. Tests use it to make one panic.
	BeforeRun func(rule, subject string)
	// OnProgress, if set, is called after each so many runs.
	OnProgress func()

	// stages and due are by rank. Only a stage that is due has anything to do.
	stages   []func()
	due      []bool
	run      Run
	clock    clock
	problems problemBook
	seed     maphash.Seed

	// These three are by the ids that edges and emissions have.
	rules       []*schedule
	cells       []*cells
	retractions []func(share ref)

	edges     slab[edge]
	emissions slab[emission]
	// unswept holds the key spaces that may have keys to forget.
	unswept     []*refs
	unsweptLock sync.Mutex

	round               uint64
	runs, steps, merged uint64
}

// New returns an empty engine that tells reporter about problems.
func New(reporter Reporter) *Engine {
	e := &Engine{problems: problemBook{reporter: reporter, standing: map[problemSource][]problem{}}}
	e.run.engine = e
	// No stage has the rank zero.
	e.addStage(nil)
	e.seed = maphash.MakeSeed()
	e.clock.start(e)
	return e
}

// rank is a stage's place in the order of declaration.
type rank int

func (e *Engine) addStage(settle func()) rank {
	if e.round > 0 {
		panic("derive: a stage was declared after the first round")
	}
	e.stages = append(e.stages, settle)
	e.due = append(e.due, false)
	return rank(len(e.stages) - 1)
}

// Settle runs one round. It takes in the changes made to the inputs since the
// last round, all at once, and leaves every table as a fresh computation at
// the time now would.
func (e *Engine) Settle(now time.Time) {
	e.round++
	e.problems.hasNewPanic = false
	e.clock.advance(now)
	for i := range e.due {
		if e.due[i] {
			e.due[i] = false
			e.stages[i]()
		}
	}
	for _, keys := range e.unswept {
		keys.sweep()
	}
	e.unswept = drain(e.unswept)
}

func (e *Engine) sweepLater(keys *refs) {
	e.unsweptLock.Lock()
	defer e.unsweptLock.Unlock()
	e.unswept = append(e.unswept, keys)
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

// Runs returns how many times a rule has run.
func (e *Engine) Runs() uint64 { return e.runs }

// Steps counts all work: runs, reads, emissions, changed keys, and the members and values that
// were visited. Tests use it to show that the cost of a change does not depend on the size of the input.
func (e *Engine) Steps() uint64 { return e.runs + e.steps + e.merged }

// Merged is the part of Steps that went into the lists of collectors. A key with many values costs them all at each change.
func (e *Engine) Merged() uint64 { return e.merged }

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
