package ovsdb

import (
	"iter"
	"maps"
	"slices"
)

// Table is a handle on a table whose rows are read through the view R.
type Table[R any] struct {
	Name string
	View func(*Row) R
}

// All yields the table's rows in a snapshot.
func (t Table[R]) All(s *Snapshot) iter.Seq[R] {
	return func(yield func(R) bool) {
		for row := range s.Rows(t.Name) {
			if !yield(t.View(row)) {
				return
			}
		}
	}
}

// Column is a handle on a column that holds one value.
type Column[T Scalar] string

// Of returns the column's value in a row.
func (c Column[T]) Of(r *Row) T { return As[T](r.Get(string(c)).First()) }

// Is returns the field that gives the column a value.
func (c Column[T]) Is(value T) Field { return Field{string(c), single(AtomOf(value))} }

// Equals returns the condition that the column has a value.
func (c Column[T]) Equals(value T) Condition { return c.Is(value).condition(Equal) }

// OptionalColumn is a handle on a column that holds one value or none.
type OptionalColumn[T Scalar] string

// Of returns the column's value in a row, and whether it has one.
func (c OptionalColumn[T]) Of(r *Row) (T, bool) {
	d := r.Get(string(c))
	return As[T](d.First()), d.Len() > 0
}

// Is returns the field that gives the column a value.
func (c OptionalColumn[T]) Is(value T) Field { return Column[T](c).Is(value) }

// IsOrUnset is Is, except that the zero value empties the column.
func (c OptionalColumn[T]) IsOrUnset(value T) Field {
	var zero T
	if value == zero {
		return c.Unset()
	}
	return c.Is(value)
}

// Unset returns the field that empties the column.
func (c OptionalColumn[T]) Unset() Field { return Field{Column: string(c)} }

// SetColumn is a handle on a column that holds a set.
type SetColumn[T Scalar] string

// Of returns the column's value in a row.
func (c SetColumn[T]) Of(r *Row) Set[T] { return Set[T]{r.Get(string(c))} }

// Is returns the field that gives the column exactly these members.
func (c SetColumn[T]) Is(members ...T) Field {
	atoms := make([]Atom, len(members))
	for i, member := range members {
		atoms[i] = AtomOf(member)
	}
	return Field{string(c), SetOf(atoms...)}
}

// MapColumn is a handle on a column that holds a map.
type MapColumn[K, V Scalar] string

// Of returns the column's value in a row.
func (c MapColumn[K, V]) Of(r *Row) Map[K, V] { return Map[K, V]{r.Get(string(c))} }

// Is returns the field that gives the column exactly these entries.
func (c MapColumn[K, V]) Is(entries map[K]V) Field {
	pairs := slices.Grow(make([]Pair, 0, 8), len(entries))
	for key, value := range entries {
		pairs = append(pairs, Pair{AtomOf(key), AtomOf(value)})
	}
	return Field{string(c), fromSorted(sortPairs(pairs))}
}

// Holds is Is for entries that are a Map already.
func (c MapColumn[K, V]) Holds(entries Map[K, V]) Field { return Field{string(c), entries.Datum} }

// Includes returns the condition that the map has a value under a key.
func (c MapColumn[K, V]) Includes(key K, value V) Condition {
	return Condition{string(c), Includes, MapOf(Pair{AtomOf(key), AtomOf(value)})}
}

func (f Field) condition(test Function) Condition { return Condition{f.Column, test, f.Value} }

// Set is a typed view of a set.
type Set[T Scalar] struct{ Datum Datum }

// Len returns the number of members.
func (s Set[T]) Len() int { return s.Datum.Len() }

// Has reports whether member is in the set.
func (s Set[T]) Has(member T) bool { return s.Datum.Has(AtomOf(member)) }

// All yields the members in order.
func (s Set[T]) All() iter.Seq[T] {
	return func(yield func(T) bool) {
		for key := range s.Datum.Keys() {
			if !yield(As[T](key)) {
				return
			}
		}
	}
}

// Slice returns the members in order.
func (s Set[T]) Slice() []T { return slices.Collect(s.All()) }

// Map is a typed view of a map.
type Map[K, V Scalar] struct{ Datum Datum }

// Len returns the number of entries.
func (m Map[K, V]) Len() int { return m.Datum.Len() }

// Lookup returns the value under key, and whether there is one.
func (m Map[K, V]) Lookup(key K) (V, bool) {
	value, ok := m.Datum.Lookup(AtomOf(key))
	return As[V](value), ok
}

// Get returns the value under key, or the zero value.
func (m Map[K, V]) Get(key K) V {
	value, _ := m.Lookup(key)
	return value
}

// All yields the entries in order of key.
func (m Map[K, V]) All() iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		for key, value := range m.Datum.Pairs() {
			if !yield(As[K](key), As[V](value)) {
				return
			}
		}
	}
}

// With returns the map with one entry added or replaced.
func (m Map[K, V]) With(key K, value V) Map[K, V] {
	return Map[K, V]{m.Datum.edit(Datum{}, MapOf(Pair{AtomOf(key), AtomOf(value)}))}
}

// Clone returns the entries as a Go map, which is never nil.
func (m Map[K, V]) Clone() map[K]V { return maps.Collect(m.All()) }
