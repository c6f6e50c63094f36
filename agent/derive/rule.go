package derive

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
	ru.done = func(key K, isPresent bool) {
		out.update(key, result, isPresent && ok)
		result = none
	}
	ru.start(name, out.rank)
	return out
}

// Fold is Map for a rule that is also given its own last result at the key, if there is one.
// That makes the result depend on history, so it is only for keeping what was.
func Fold[K comparable, V, W any](source *Table[K, V], name string, body func(r *Run, key K, value V, last *W) W) *Table[K, W] {
	var out *Table[K, W]
	out = Map(source, name, func(r *Run, key K, value V) (W, bool) {
		last, ok := out.Peek(key)
		if !ok {
			return body(r, key, value, nil), true
		}
		return body(r, key, value, &last), true
	})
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
	// done follows each run of a key that does not panic, and the key's end.
	done func(key K, isPresent bool)
	// fresh holds the slots that have changed and have no task.
	fresh []*slot[K, V]
}

// A task is what one rule's run at one key left behind, if it read or emitted
// anything. It hangs on the key's slot.
type task struct {
	schedule *schedule
	slot     any // *slot[K, V] of the rule's source
	sibling  *task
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
	ru.source.rules = append(ru.source.rules, ru)
}

// follow has the rule run again on a slot that has changed.
func (ru *rule[K, V]) follow(s *slot[K, V]) {
	for t := s.tasks; t != nil; t = t.sibling {
		if t.schedule == &ru.schedule {
			t.enqueue()
			return
		}
	}
	ru.fresh = append(ru.fresh, s)
}

func (ru *rule[K, V]) settle() {
	for _, t := range ru.queue {
		t.queued = false
		ru.run(t.slot.(*slot[K, V]), t)
	}
	for _, s := range ru.fresh {
		ru.run(s, nil)
	}
	ru.queue = drain(ru.queue)
	ru.fresh = drain(ru.fresh)
}

func (ru *rule[K, V]) run(s *slot[K, V], t *task) {
	r := &ru.source.engine.run
	r.schedule = &ru.schedule
	r.serial++
	hasPanicked := s.present && !ru.attempt(r, s)
	for i := range r.problems {
		if r.problems[i].subject == "" {
			r.problems[i].subject = ru.source.subject(s.key)
		}
	}
	leavesTrace := len(r.reads)+len(r.emitted)+len(r.problems) > 0
	if t == nil && leavesTrace {
		t = &task{schedule: &ru.schedule, slot: s, sibling: s.tasks}
		s.tasks = t
	}
	if t != nil {
		r.end(t, hasPanicked)
		if !leavesTrace {
			s.drop(t)
		}
	}
	if !hasPanicked {
		ru.done(s.key, s.present)
	}
}

func (s *slot[K, V]) drop(t *task) {
	at := &s.tasks
	for *at != t {
		at = &(*at).sibling
	}
	*at = t.sibling
}

func (ru *rule[K, V]) attempt(r *Run, s *slot[K, V]) (completed bool) {
	defer func() {
		if cause := recover(); cause != nil {
			r.problems = append(r.problems, problem{message: describePanic(ru.name, cause), isPanic: true})
		}
	}()
	if r.engine.BeforeRun != nil {
		r.engine.BeforeRun(ru.name, ru.source.subject(s.key))
	}
	ru.body(r, s.key, s.value)
	return true
}
