package derive

import "fmt"

// Each declares a rule that runs once for each key of source, and whose only
// outputs are what it emits to collectors.
func Each[K comparable, V any](source *Table[K, V], name string, body func(r *Run, key K, value V)) {
	ru := &rule[K, V]{source: source, body: body, done: func(K, bool) {}}
	ru.start(name, source.engine.addStage(ru.settle))
}

// Map declares a rule that runs once for each key of source, and returns the
// table of its results under the same keys. A run that returns false has no
// result. The rule may emit to collectors as well.
func Map[K comparable, V, W any](source *Table[K, V], name string, body func(r *Run, key K, value V) (W, bool)) *Table[K, W] {
	ru := &rule[K, V]{source: source}
	out := newTable[K, W](source.engine, name, ru.settle)
	out.subject = source.Subject

	var result, none W
	var ok bool
	ru.body = func(r *Run, key K, value V) { result, ok = body(r, key, value) }
	ru.done = func(key K, completed bool) {
		out.update(key, result, completed && ok)
		result = none
	}
	ru.start(name, out.rank)
	return out
}

// schedule is the part of a rule that its tasks need, free of type parameters.
type schedule struct {
	name  string
	rank  rank
	queue []*task
}

type rule[K comparable, V any] struct {
	schedule
	source *Table[K, V]
	body   func(r *Run, key K, value V)
	// done follows each run of a key, and the key's end.
	done func(key K, completed bool)
}

// A task is one rule at one key. Nothing indexes tasks: one lives as a reader
// of its key's slot, and ends when it wakes to find that slot empty.
type task struct {
	schedule *schedule
	slot     any // *slot[K, V] of the rule's source
	reads    []edge
	emitted  []emission
	queued   bool
	troubled bool
}

func (t *task) enqueue() {
	if !t.queued {
		t.queued = true
		t.schedule.queue = append(t.schedule.queue, t)
	}
}

func (ru *rule[K, V]) start(name string, at rank) {
	ru.name, ru.rank = name, at
	ru.source.Watch(func(c Change[K, V]) {
		if !c.Had {
			(&task{schedule: &ru.schedule, slot: ru.source.slots[c.Key]}).enqueue()
		}
	})
}

func (ru *rule[K, V]) settle() {
	r := &ru.source.engine.run
	for _, t := range ru.queue {
		t.queued = false
		s := t.slot.(*slot[K, V])
		r.begin(t)
		completed := false
		if s.present {
			r.read(&s.cell)
			completed = ru.attempt(r, s)
		}
		for i := range r.problems {
			if r.problems[i].subject == "" {
				r.problems[i].subject = ru.source.subject(s.key)
			}
		}
		r.end(completed)
		ru.done(s.key, completed)
	}
	ru.queue = drain(ru.queue)
}

func (ru *rule[K, V]) attempt(r *Run, s *slot[K, V]) (completed bool) {
	defer func() {
		if cause := recover(); cause != nil {
			r.Problem("%s", describePanic(ru.name, cause))
		}
	}()
	ru.body(r, s.key, s.value)
	return true
}

// Run is a rule's handle on one of its runs. It must not outlive the run.
type Run struct {
	engine *Engine
	task   *task
	serial uint64
	// kept counts the edges of the task that this run has made or confirmed.
	kept     int
	unlinked []*cell
	emitted  []emission
	problems []problem
}

// Problem reports something wrong with the key that the rule is running on.
func (r *Run) Problem(format string, args ...any) { r.ProblemWith("", format, args...) }

// ProblemWith reports something wrong with another thing than the rule's key.
func (r *Run) ProblemWith(subject, format string, args ...any) {
	r.problems = append(r.problems, problem{subject: subject, message: fmt.Sprintf(format, args...)})
}

func (r *Run) begin(t *task) {
	r.task, r.kept = t, 0
	r.serial++
}

func (r *Run) mustFollow(table rank, name string) {
	if table >= r.task.schedule.rank {
		panic("it reads " + name + ", which is declared after it")
	}
}

// read records an edge. A run mostly reads what the last one did, in the same
// order, and then the edges stay as they are.
func (r *Run) read(c *cell) {
	if c.lastRead == r.serial {
		return
	}
	c.lastRead = r.serial
	t, i := r.task, r.kept
	r.kept++
	switch {
	case i == len(t.reads):
		t.reads = append(t.reads, edge{})
	case t.reads[i].cell == c:
		return
	default:
		r.unlinked = append(r.unlinked, t.unlink(i))
	}
	t.link(i, c)
}

// end makes the run's reads, outputs and problems the task's. A run that did
// not complete keeps its reads, so that it is tried again when they change.
func (r *Run) end(completed bool) {
	t := r.task
	for i := r.kept; i < len(t.reads); i++ {
		r.unlinked = append(r.unlinked, t.unlink(i))
	}
	t.reads = t.reads[:r.kept]
	for _, c := range r.unlinked {
		c.vacateIfUnread()
	}

	// The new emissions are counted already, so one that is repeated never
	// drops to zero and its key is not merged again.
	retract(t.emitted)
	clear(t.emitted)
	t.emitted = t.emitted[:0]
	if completed {
		t.emitted = append(t.emitted, r.emitted...)
	} else {
		retract(r.emitted)
	}

	if t.troubled || len(r.problems) > 0 {
		r.engine.problems.replace(t, r.problems)
		t.troubled = len(r.problems) > 0
	}
	r.task, r.unlinked, r.emitted, r.problems = nil, drain(r.unlinked), drain(r.emitted), nil
}
