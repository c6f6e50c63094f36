package derive

import (
	"fmt"
	"iter"
)

// Table is a keyed collection that one stage fills and later stages read.
type Table[K comparable, V any] struct {
	engine   *Engine
	name     string
	rank     rank
	slots    map[K]*slot[K, V]
	size     int
	equal    func(a, b V) bool
	subject  func(K) string
	watchers []func(Change[K, V])
	rules    []*rule[K, V]
}

type slot[K comparable, V any] struct {
	cell
	tasks   *task
	key     K
	value   V
	present bool
}

// Pair is the key of a relation between two things.
type Pair[L, R comparable] struct {
	Left  L
	Right R
}

// Change is what became of one key in one round.
type Change[K comparable, V any] struct {
	Key      K
	Old, New V
	// Had and Has say whether Old and New hold a value.
	Had, Has bool
}

func newTable[K comparable, V any](e *Engine, name string, settle func()) *Table[K, V] {
	return &Table[K, V]{
		engine:  e,
		name:    name,
		rank:    e.addStage(settle),
		slots:   map[K]*slot[K, V]{},
		equal:   equalityOf[V](),
		subject: func(key K) string { return fmt.Sprintf("%s %v", name, key) },
	}
}

// Get returns the value at key. The run is repeated when that value changes,
// appears or goes.
func (t *Table[K, V]) Get(r *Run, key K) (V, bool) {
	r.mustFollow(t.rank, t.name)
	s := t.slots[key]
	if s == nil {
		s = &slot[K, V]{key: key}
		s.vacate = func() { delete(t.slots, key) }
		t.slots[key] = s
	}
	r.read(&s.cell)
	return s.value, s.present
}

// Has is Get for tables whose values do not matter.
func (t *Table[K, V]) Has(r *Run, key K) bool {
	_, ok := t.Get(r, key)
	return ok
}

// Peek returns the value at key without recording a read. It is for sinks,
// between rounds: a rule that peeks goes stale.
func (t *Table[K, V]) Peek(key K) (V, bool) {
	if s := t.slots[key]; s != nil {
		return s.value, s.present
	}
	var none V
	return none, false
}

// Len returns the number of keys. Like Peek, it is not for rules.
func (t *Table[K, V]) Len() int { return t.size }

// All yields every entry, in no order. Like Peek, it is not for rules.
func (t *Table[K, V]) All() iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		for key, s := range t.slots {
			if s.present && !yield(key, s.value) {
				return
			}
		}
	}
}

// Watch has the engine call watcher during each round, once for each key whose
// value differs from the round before. It is how a sink learns what to write.
func (t *Table[K, V]) Watch(watcher func(Change[K, V])) {
	if t.engine.started {
		panic("derive: " + t.name + " was watched after the first round")
	}
	t.watchers = append(t.watchers, watcher)
}

// Describe sets the words by which problems name a key of this table, and of
// the tables mapped from it.
func (t *Table[K, V]) Describe(subject func(K) string) { t.subject = subject }

// Subject returns the words by which problems name key.
func (t *Table[K, V]) Subject(key K) string { return t.subject(key) }

// put and remove belong to the table's stage, which calls them at most once
// for a key in a round. Watchers and tasks rely on that.
func (t *Table[K, V]) put(key K, value V) {
	s := t.slots[key]
	if s == nil {
		s = &slot[K, V]{key: key}
		t.slots[key] = s
	} else if s.present && t.equal(s.value, value) {
		return
	}
	change := Change[K, V]{Key: key, Old: s.value, Had: s.present, New: value, Has: true}
	if !s.present {
		t.size++
	}
	s.value, s.present, s.vacate = value, true, nil
	t.announce(s, change)
}

func (t *Table[K, V]) remove(key K) {
	s := t.slots[key]
	if s == nil || !s.present {
		return
	}
	change := Change[K, V]{Key: key, Old: s.value, Had: true}
	t.size--
	s.value, s.present = change.New, false
	s.vacate = func() { delete(t.slots, key) }
	t.announce(s, change)
	s.vacateIfUnread()
}

func (t *Table[K, V]) update(key K, value V, present bool) {
	if present {
		t.put(key, value)
	} else {
		t.remove(key)
	}
}

func (t *Table[K, V]) announce(s *slot[K, V], change Change[K, V]) {
	s.invalidate()
	for _, ru := range t.rules {
		ru.follow(s)
	}
	for _, watcher := range t.watchers {
		watcher(change)
	}
}
