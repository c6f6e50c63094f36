package derive

import (
	"fmt"
	"iter"
)

// Table is a keyed collection that one stage fills and later stages read.
type Table[K comparable, V any] struct {
	stage
	keys *keySpace[K]
	// values is by place.
	values   column[V]
	equal    func(a, b V) bool
	subject  func(K) string
	watchers []func(Change[K, V])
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

func newTable[K comparable, V any](keys *keySpace[K], name string, settle func()) *Table[K, V] {
	t := &Table[K, V]{keys: keys, equal: equalityOf[V]()}
	t.start(&keys.refs, name, settle)
	t.subject = func(key K) string { return fmt.Sprintf("%s %v", name, key) }
	t.subjectAt = func(key ref) string { return t.subject(keys.key(key)) }
	return t
}

// Get returns the value at key. The run is repeated when that value changes,
// appears or goes.
func (t *Table[K, V]) Get(r *Run, key K) (V, bool) { return t.valueAt(t.read(r, t.keys.intern(key))) }

func (t *Table[K, V]) valueAt(place ref) (value V, ok bool) {
	if place == 0 {
		return value, false
	}
	return *t.values.known(place), true
}

// Has is Get for tables whose values do not matter.
func (t *Table[K, V]) Has(r *Run, key K) bool {
	return t.read(r, t.keys.intern(key)) != 0
}

// Peek returns the value at key without recording a read. It is for sinks,
// between rounds: a rule that peeks goes stale.
func (t *Table[K, V]) Peek(key K) (V, bool) {
	at, _ := t.keys.find(key)
	return t.valueAt(t.places.get(at))
}

// All yields every entry, in no order. Like Peek, it is not for rules.
func (t *Table[K, V]) All() iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		for place := ref(1); place <= t.size; place++ {
			if !yield(t.keys.key(*t.owners.known(place)), *t.values.known(place)) {
				return
			}
		}
	}
}

// Watch has the engine call watcher during each round, once for each key whose
// value differs from the round before. It is how a sink learns what to write.
func (t *Table[K, V]) Watch(watcher func(Change[K, V])) {
	t.mustNotHaveStarted()
	t.watchers = append(t.watchers, watcher)
}

// Describe sets the words by which problems name a key of this table, and of
// the tables mapped from it.
func (t *Table[K, V]) Describe(subject func(K) string) { t.subject = subject }

// Subject returns the words by which problems name key.
func (t *Table[K, V]) Subject(key K) string { return t.subject(key) }

// update belongs to the table's stage, which must not change a key twice
// in a round. Watchers rely on that.
func (t *Table[K, V]) update(key ref, value V, isPresent bool) {
	place := t.places.get(key)
	old, wasPresent := t.valueAt(place)
	switch {
	case !wasPresent && !isPresent:
		return
	case !wasPresent:
		*t.values.at(t.add(key)) = value
	case !isPresent:
		last := t.remove(key)
		*t.values.known(place) = *t.values.known(last)
		t.values.zero(last)
		t.values.truncate(last)
		value = *new(V)
	case t.equal(old, value):
		return
	default:
		*t.values.known(place) = value
	}
	t.announce(key)
	for _, watcher := range t.watchers {
		watcher(Change[K, V]{Key: t.keys.key(key), Old: old, New: value, Had: wasPresent, Has: isPresent})
	}
}
