package derive

import (
	"iter"
	"slices"
)

// Index groups the entries of a table by a value computed from each. An entry
// is in at most one group; for more, emit a relation and index that.
type Index[I, K comparable, V any] struct {
	groups
	table *Table[K, V]
	names *keySpace[I]
}

// NewIndex declares an index of table. An entry for which by returns false is
// left out.
func NewIndex[I, K comparable, V any](table *Table[K, V], by func(key K, value V) (I, bool)) *Index[I, K, V] {
	x := &Index[I, K, V]{table: table, names: newKeySpace[I](table.engine)}
	x.groups = groups{
		source: &table.stage, names: &x.names.refs, cells: table.engine.newCells(&x.names.refs), compare: orderIn(&table.keys.keys),
		stuck: map[ref]bool{},
	}
	nameOf := func(key ref) ref {
		value, isPresent := table.valueAt(table.places.get(key))
		if !isPresent {
			return 0
		}
		name, isIn := by(table.keys.key(key), value)
		if !isIn {
			return 0
		}
		return x.names.intern(name)
	}
	table.mustNotHaveStarted()
	table.indexes = append(table.indexes, func(key ref) { x.place(key, nameOf) })
	return x
}

// ByLeft indexes a relation by the left half of its keys.
func ByLeft[L, R comparable, V any](relation *Table[Pair[L, R], V]) *Index[L, Pair[L, R], V] {
	return NewIndex(relation, func(key Pair[L, R], _ V) (L, bool) { return key.Left, true })
}

// ByRight indexes a relation by the right half of its keys.
func ByRight[L, R comparable, V any](relation *Table[Pair[L, R], V]) *Index[R, Pair[L, R], V] {
	return NewIndex(relation, func(key Pair[L, R], _ V) (R, bool) { return key.Right, true })
}

// Keys returns the keys of a group, in order. The run is repeated when a key
// joins or leaves the group, but not when a value changes.
func (x *Index[I, K, V]) Keys(r *Run, at I) []K { return x.keysAt(x.inOrder(r, x.names.intern(at))) }

func (x *Index[I, K, V]) keysAt(members []ref) []K {
	keys := slices.Grow([]K(nil), len(members))
	for _, key := range members {
		keys = append(keys, x.table.keys.key(key))
	}
	return keys
}

// Peek is Keys for sinks, between rounds.
func (x *Index[I, K, V]) Peek(at I) []K {
	name, _ := x.names.find(at)
	members := x.keysOf(x.lists.get(name))
	slices.SortFunc(members, x.compare)
	return x.keysAt(members)
}

// PeekAny is Peek for one key, whichever is at hand.
func (x *Index[I, K, V]) PeekAny(at I) (key K, ok bool) {
	name, _ := x.names.find(at)
	first := x.lists.get(name).first
	if first == 0 {
		return key, false
	}
	return x.table.keys.key(first), true
}

// Count returns the size of a group, with the same dependency as Keys.
func (x *Index[I, K, V]) Count(r *Run, at I) int { return int(x.read(r, x.names.intern(at)).size) }

// All yields the entries of a group in order of key. The run depends on the
// group and on each value that it is given.
func (x *Index[I, K, V]) All(r *Run, at I) iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		for _, key := range x.inOrder(r, x.names.intern(at)) {
			value, _ := x.table.valueAt(x.table.read(r, key))
			if !yield(x.table.keys.key(key), value) {
				return
			}
		}
	}
}

// First returns the entry of a group that has the least key. It suits an index
// that is meant to be unique.
func (x *Index[I, K, V]) First(r *Run, at I) (key K, value V, ok bool) {
	least := x.least(r, x.names.intern(at))
	if least == 0 {
		return key, value, false
	}
	value, ok = x.table.valueAt(x.table.read(r, least))
	return x.table.keys.key(least), value, ok
}
