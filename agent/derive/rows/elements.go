package rows

import (
	"kiln/agent/derive"
	"kiln/ovsdb"
)

// Members is the members of a set column that the sink owns.
type Members[T ovsdb.Scalar] struct {
	wanted[derive.Pair[ovsdb.UUID, T], struct{}]
}

// OwnMembers declares that the sink owns those members of a set column for
// which mine returns true. It adds and removes them one by one, so others may
// share the set and a change costs the same in a set of any size.
func OwnMembers[R any, T ovsdb.Scalar](s *Sink, table ovsdb.Table[R], column ovsdb.SetColumn[T],
	mine func(data *ovsdb.Snapshot, owner R, member T) bool,
) *Members[T] {
	m := &Members[T]{}
	declareElements(s, &m.wanted, table, string(column), mine, nil)
	return m
}

// Add asks that the set in the row owner hold member.
func (m *Members[T]) Add(r *derive.Run, owner ovsdb.UUID, member T) {
	if !m.sink.discards {
		m.collector.Emit(r, derive.Pair[ovsdb.UUID, T]{Left: owner, Right: member}, struct{}{})
	}
}

// Keys is the keys of a map column that the sink owns.
type Keys[K, V ovsdb.Scalar] struct {
	wanted[derive.Pair[ovsdb.UUID, K], V]
}

// OwnKeys is OwnMembers for the keys of a map column. A key that a rule sets is
// written even if mine disowns it; it is only never removed.
func OwnKeys[R any, K, V ovsdb.Scalar](s *Sink, table ovsdb.Table[R], column ovsdb.MapColumn[K, V],
	mine func(data *ovsdb.Snapshot, owner R, key K) bool,
) *Keys[K, V] {
	k := &Keys[K, V]{}
	declareElements(s, &k.wanted, table, string(column), mine, ovsdb.AtomOf[V])
	return k
}

// Set asks that the map in the row owner hold value under key.
func (k *Keys[K, V]) Set(r *derive.Run, owner ovsdb.UUID, key K, value V) {
	k.collector.Emit(r, derive.Pair[ovsdb.UUID, K]{Left: owner, Right: key}, value)
}

// declareElements serves sets and maps. For a set, atomOf is nil.
func declareElements[R any, K ovsdb.Scalar, V any](s *Sink, w *wanted[derive.Pair[ovsdb.UUID, K], V],
	table ovsdb.Table[R], column string, mine func(*ovsdb.Snapshot, R, K) bool, atomOf func(V) ovsdb.Atom,
) {
	type element = derive.Pair[ovsdb.UUID, K]
	describe := func(e element) string { return s.feed.describe(table.Name, e.Left) }
	w.declare(s, table.Name, column, describe, func(writes []write, e element, value V, isWanted bool) []write {
		change := write{verb: changeElement, row: e.Left}
		pair := ovsdb.Pair{Key: ovsdb.AtomOf(e.Right)}
		row := s.feed.data.Row(table.Name, e.Left)
		held, present := row.Get(column).Lookup(pair.Key)
		if isWanted {
			if atomOf != nil {
				pair.Value = atomOf(value)
			}
			change.add = !present || held != pair.Value
			change.remove = present && change.add
		} else {
			change.remove = present && mine(s.feed.data, table.View(row), e.Right)
		}
		if !change.add && !change.remove {
			return writes
		}
		change.content = ovsdb.PackElement(pair)
		return append(writes, change)
	})
	s.feed.follow(table.Name, func(c ovsdb.RowChange) {
		removed, added := difference(c, column)
		for _, changed := range []ovsdb.Datum{removed, added} {
			for key := range changed.Keys() {
				w.mark(element{Left: c.UUID(), Right: ovsdb.As[K](key)})
			}
		}
	})
}
