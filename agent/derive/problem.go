package derive

import (
	"fmt"
	"path"
	"runtime"
	"slices"
	"strings"
)

// Reporter is told when a problem begins and when it ends. Two keys may raise
// the same problem; each then clears it.
type Reporter interface {
	Raise(subject, message string)
	Clear(subject, message string)
	// A notice is a problem that does not change what the program's output does.
	RaiseNotice(subject, message string)
	ClearNotice(subject, message string)
}

type problem struct {
	subject, message  string
	isNotice, isPanic bool
}

// problemSource identifies what raised a problem: a task, or an operator's key.
type problemSource any

type problemBook struct {
	reporter Reporter
	standing map[problemSource][]problem
	// panics counts the standing problems that are one.
	panics int
	// hasNewPanic means that, in this round, something has panicked that did not before.
	hasNewPanic bool
}

// replace raises before it clears, so that a problem that lasts is never seen
// to end.
func (b *problemBook) replace(source problemSource, problems []problem) {
	for _, p := range problems {
		if p.isPanic {
			b.panics++
			b.hasNewPanic = b.hasNewPanic || !slices.ContainsFunc(b.standing[source], func(old problem) bool { return old.isPanic })
		}
		if p.isNotice {
			b.reporter.RaiseNotice(p.subject, p.message)
		} else {
			b.reporter.Raise(p.subject, p.message)
		}
	}
	for _, p := range b.standing[source] {
		if p.isPanic {
			b.panics--
		}
		if p.isNotice {
			b.reporter.ClearNotice(p.subject, p.message)
		} else {
			b.reporter.Clear(p.subject, p.message)
		}
	}
	if len(problems) == 0 {
		delete(b.standing, source)
	} else {
		b.standing[source] = problems
	}
}

// A panicError is what a merge reports of a fold that panicked.
type panicError string

func (e panicError) Error() string { return string(e) }

// describePanic is called while recovering. It names the line that panicked,
// since no stack trace is printed.
func describePanic(stage string, cause any) string {
	var callers [16]uintptr
	const skipToPanic = 3 // Callers, this function and the deferred one
	frames := runtime.CallersFrames(callers[:runtime.Callers(skipToPanic, callers[:])])
	frame, more := frames.Next()
	for more && strings.HasPrefix(frame.Function, "runtime.") {
		frame, more = frames.Next()
	}
	return fmt.Sprintf("internal error in rule %q at %s:%d, so what it last made stays: %v", stage, path.Base(frame.File), frame.Line,
		cause)
}
