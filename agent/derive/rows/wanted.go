package rows

import (
	"fmt"
	"slices"

	"kiln/agent/derive"
	"kiln/ovsdb"
)

// wanted is what rules want under each key, and where the database may differ.
type wanted[K comparable, V any] struct {
	target
	collector *derive.Collector[K, V]
	changed   *derive.Backlog[K, V]
}

// A target is one thing that a sink owns.
type target struct {
	backlog
	sink *Sink
	// complete is the server's table once it is known to have all columns of the layout, which has so many.
	complete derive.Pair[*ovsdb.TableSchema, int]
}

// A planner appends the writes that would put a key right. value is the zero value unless the key is wanted.
type planner[K comparable, V any] func(writes []write, key K, value V, isWanted bool) []write

func (w *wanted[K, V]) declare(s *Sink, table, column string, subject func(K) string, plan planner[K, V]) {
	w.sink = s
	w.collector = derive.NewCollector[K, V](s.feed.engine, table+" "+column)
	w.backlog = backlog{site: site{table: table, column: column}, reporter: s.reporter, troubles: map[derive.Ticket]*trouble{}}
	w.subject = func(at derive.Ticket) string {
		key, _ := w.changed.At(at)
		return subject(key)
	}
	w.isWanted = func(at derive.Ticket) bool {
		_, values := w.changed.At(at)
		return len(values) > 0
	}
	w.plan = func(writes []write, at derive.Ticket) []write {
		key, values := w.changed.At(at)
		if len(values) == 0 {
			return plan(writes, key, *new(V), false)
		}
		return plan(writes, key, values[0], true)
	}
	w.seal = func() {
		w.changed = derive.NewBacklog(w.collector, subject, w.check)
		w.keys = w.changed
	}
	s.targets = append(s.targets, &w.backlog)
}

// mark notes that the database changed at key.
func (w *wanted[K, V]) mark(key K) { w.changed.Add(key) }

func (w *wanted[K, V]) check(at derive.Ticket, values []V) error {
	w.renew(at)
	if len(values) < 2 {
		return nil
	}
	if packed, ok := any(values).([]ovsdb.Packed); ok {
		return derive.Conflict([][]ovsdb.Field{w.layout.Unpack(nil, packed[0]), w.layout.Unpack(nil, packed[1])})
	}
	return derive.Conflict(values)
}

// put appends the write that makes a row exist and hold the columns, if any.
func (w *target) put(writes []write, id ovsdb.UUID, content ovsdb.Packed) []write {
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
	if row != nil && w.layout.IsRow(content, row) {
		return writes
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

func (w *target) isComplete(table *ovsdb.TableSchema) bool {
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

func (w *target) remove(writes []write, id ovsdb.UUID) []write {
	if w.sink.feed.data.Row(w.table, id) == nil {
		return writes
	}
	return append(writes, write{verb: deleteRow, row: id})
}
