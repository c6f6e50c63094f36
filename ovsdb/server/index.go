package server

import (
	"slices"
	"sync"

	"kiln/ovsdb"
)

// indexes find the rows that have an atom in a column, so that a new clause of a
// monitor costs as much as the rows that it selects. One is made when it is first
// needed, and brought up to date by difference whenever it is used.
type indexes struct {
	mu      sync.Mutex
	columns map[columnName]*columnIndex
}

type columnName struct{ database, table, column string }

type columnIndex struct {
	data *ovsdb.Snapshot
	rows map[ovsdb.Atom][]ovsdb.UUID
}

// smallTable is one that is quicker to scan.
const smallTable = 256

// candidates returns, in order, all rows that meet any of the clauses and perhaps more.
func (x *indexes) candidates(data *ovsdb.Snapshot, table string, clauses []ovsdb.Condition) (rows []*ovsdb.Row) {
	if data.Len(table) < smallTable || slices.ContainsFunc(clauses, func(c ovsdb.Condition) bool { return !needsAtom(c) }) {
		return slices.Collect(data.Rows(table))
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	var ids []ovsdb.UUID
	for _, c := range clauses {
		if c.Column == "_uuid" {
			ids = append(ids, ovsdb.As[ovsdb.UUID](c.Value.First()))
		} else if c.Function != ovsdb.Never {
			ids = append(ids, x.on(data, table, c.Column).rows[c.Value.First()]...)
		}
	}
	slices.SortFunc(ids, ovsdb.UUID.Compare)
	for _, id := range slices.Compact(ids) {
		if row := data.Row(table, id); row != nil {
			rows = append(rows, row)
		}
	}
	return rows
}

// needsAtom reports whether a row can meet the clause only if it has the value's first key.
func needsAtom(c ovsdb.Condition) bool {
	return c.Function == ovsdb.Never || (c.Function == ovsdb.Equal || c.Function == ovsdb.Includes) && c.Value.Len() > 0
}

func (x *indexes) on(data *ovsdb.Snapshot, table, column string) *columnIndex {
	name := columnName{data.Schema().Name, table, column}
	index := x.columns[name]
	if x.columns == nil {
		x.columns = map[columnName]*columnIndex{}
	}
	if index == nil || index.data.Schema() != data.Schema() {
		index = &columnIndex{rows: map[ovsdb.Atom][]ovsdb.UUID{}}
		x.columns[name] = index
	}
	for change := range ovsdb.Changes(index.data, data, table) {
		id := change.UUID()
		removed, added := ovsdb.Difference(change.Old.Get(column), change.New.Get(column))
		for key := range removed.Keys() {
			index.rows[key] = slices.DeleteFunc(index.rows[key], func(other ovsdb.UUID) bool { return other == id })
			if len(index.rows[key]) == 0 {
				delete(index.rows, key)
			}
		}
		for key := range added.Keys() {
			index.rows[key] = append(index.rows[key], id)
		}
	}
	index.data = data
	return index
}
