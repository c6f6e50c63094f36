package rows

import (
	"fmt"
	"slices"

	"kiln/agent/derive"
	"kiln/ovsdb"
)

// wanted is what rules want under each key, and where the database may differ.
type wanted[K comparable, V any] struct {
	backlog[K]
	sink      *Sink
	collector *derive.Collector[K, V]
	// complete is the server's table once it is known to have all columns of the layout, which has so many.
	complete derive.Pair[*ovsdb.TableSchema, int]
	peeked   []V
}

func (w *wanted[K, V]) declare(s *Sink, table, column string, subject func(K) string, plan func([]write, K) []write) {
	w.backlog = backlog[K]{
		site: site{table: table, column: column, outcomes: w}, reporter: s.reporter, subject: subject, plan: plan,
		troubles: map[K]*trouble{},
	}
	w.sink = s
	w.collector = derive.NewCollector[K, V](s.feed.engine, table+" "+column)
	s.targets = append(s.targets, w)
}

func (w *wanted[K, V]) seal() {
	derive.Drain(w.collector, w.subject, func(key K, values []V) error {
		w.renew(key, !w.sink.feed.engine.HasNewPanic())
		if len(values) < 2 {
			return nil
		}
		if packed, ok := any(values).([]ovsdb.Packed); ok {
			return derive.Conflict([][]ovsdb.Field{w.layout.Unpack(nil, packed[0]), w.layout.Unpack(nil, packed[1])})
		}
		return derive.Conflict(values)
	})
}

func (w *wanted[K, V]) peek(key K) (value V, ok bool) {
	w.peeked = w.collector.Peek(w.peeked[:0], key)
	if len(w.peeked) == 0 {
		return value, false
	}
	return w.peeked[0], true
}

// put appends the write that makes a row exist and hold the columns, if any.
func (w *wanted[K, V]) put(writes []write, id ovsdb.UUID, content ovsdb.Packed) []write {
	data := w.sink.feed.data
	change := write{verb: updateRow, row: id, content: content}
	row := data.Row(w.table, id)
	table := data.Schema().Table(w.table)
	if row == nil {
		change.verb = insertRow
		if w.isComplete(table) {
			return append(writes, change)
		}
	}
	fields := slices.DeleteFunc(w.layout.Unpack(make([]ovsdb.Field, 0, usualFields), content), func(f ovsdb.Field) bool {
		return f.Value.Equal(row.Get(f.Column)) || w.sink.lacks(table, f.Column)
	})
	if row != nil && len(fields) == 0 {
		return writes
	}
	change.content = w.layout.Pack(fields)
	return append(writes, change)
}

func (w *wanted[K, V]) isComplete(table *ovsdb.TableSchema) bool {
	now := derive.Pair[*ovsdb.TableSchema, int]{Left: table, Right: len(w.layout.Columns())}
	if now != w.complete && table != nil && !slices.ContainsFunc(w.layout.Columns(), func(name string) bool {
		return table.Column(name) == nil
	}) {
		w.complete = now
	}
	return now == w.complete
}

// lacks reports, once, a column that the server's schema does not have.
func (s *Sink) lacks(table *ovsdb.TableSchema, name string) bool {
	if table == nil || table.Column(name) != nil {
		return false
	}
	if column := (derive.Pair[string, string]{Left: table.Name, Right: name}); !s.lacking[column] {
		s.lacking[column] = true
		s.reporter.Raise(table.Name, fmt.Sprintf("the server's schema has no column %s, so it is not written", name))
	}
	return true
}

func (w *wanted[K, V]) remove(writes []write, id ovsdb.UUID) []write {
	if w.sink.feed.data.Row(w.table, id) == nil {
		return writes
	}
	return append(writes, write{verb: deleteRow, row: id})
}
