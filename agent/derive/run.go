package derive

import "fmt"

// Run is a rule's handle on one of its runs. It must not outlive the run.
type Run struct {
	engine   *Engine
	schedule *schedule
	serial   uint64
	reads    []*cell
	emitted  []emission
	problems []problem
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

func (r *Run) mustFollow(table rank, name string) {
	if table >= r.schedule.rank {
		panic("it reads " + name + ", which is declared after it")
	}
}

func (r *Run) read(c *cell) {
	if c.lastRead != r.serial {
		c.lastRead, r.reads = r.serial, append(r.reads, c)
	}
}

// end makes the run's reads, outputs and problems the task's. A run that panicked leaves
// the last outputs in place, and keeps its reads, so that it is tried again when they change.
func (r *Run) end(t *task, hasPanicked bool) {
	t.readFrom(r.reads)
	if hasPanicked {
		retract(r.emitted)
	} else {
		// The new emissions are counted already, so one that is repeated never
		// drops to zero and its key is not merged again.
		retract(t.emitted)
		clear(t.emitted)
		t.emitted = append(t.emitted[:0], r.emitted...)
	}
	if t.troubled || len(r.problems) > 0 {
		r.engine.problems.replace(t, r.problems)
		t.troubled = len(r.problems) > 0
	}
	r.reads = drain(r.reads)
	r.emitted = drain(r.emitted)
	r.problems = nil
}
