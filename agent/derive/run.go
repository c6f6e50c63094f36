package derive

import "fmt"

// Run is a rule's handle on one of its runs. It must not outlive the run.
type Run struct {
	engine   *Engine
	schedule *schedule
	key      ref
	// reads and emitted are the starts of lists.
	reads, emitted ref
	problems       []problem
}

// Problem reports a fault: something wrong with the rule's key that changes what the output does.
func (r *Run) Problem(format string, args ...any) { r.ProblemWith("", format, args...) }

// ProblemWith reports something wrong with another thing than the rule's key.
func (r *Run) ProblemWith(subject, format string, args ...any) {
	r.problems = append(r.problems, problem{subject: subject, message: fmt.Sprintf(format, args...)})
}

// Notice reports something about the rule's key that is worth knowing, and does no harm.
func (r *Run) Notice(format string, args ...any) { r.NoticeWith("", format, args...) }

// NoticeWith is Notice about another thing than the rule's key.
func (r *Run) NoticeWith(subject, format string, args ...any) {
	r.problems = append(r.problems, problem{subject: subject, message: fmt.Sprintf(format, args...), isNotice: true})
}

func (r *Run) mustFollow(table *stage) {
	if table.rank >= r.schedule.rank {
		panic("it reads " + table.name + ", which is declared after it")
	}
}

// Visit counts work that the engine cannot see, such as a walk over a set's members, towards [Engine.Steps].
func (r *Run) Visit(items int) { r.engine.steps += uint64(items) }

func (r *Run) begin(s *schedule, key ref) {
	const runsPerSign = 1024
	r.engine.runs++
	if r.engine.runs%runsPerSign == 0 && r.engine.OnProgress != nil {
		r.engine.OnProgress()
	}
	r.engine.unlink(s.tasks.known(key).reads)
	*r = Run{engine: r.engine, schedule: s, key: key}
}

// end makes the run's reads, outputs and problems the task's. A run that panicked leaves
// the last outputs in place, and keeps its reads, so that it is tried again when they change.
func (r *Run) end(hasPanicked bool) {
	t := r.schedule.tasks.known(r.key)
	t.reads, t.queued = r.reads, false
	if hasPanicked {
		r.engine.retract(r.emitted)
	} else {
		// The new emissions are counted already, so one that is repeated never
		// drops to zero and its key is not merged again.
		r.engine.retract(t.emitted)
		t.emitted = r.emitted
	}
	if t.troubled || len(r.problems) > 0 {
		r.engine.problems.replace(Pair[*schedule, ref]{r.schedule, r.key}, r.problems)
		t.troubled = len(r.problems) > 0
	}
}
