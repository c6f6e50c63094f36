package ovsdb

import (
	"maps"
	"slices"
)

// find returns the rows that meet all conditions.
func (x *execution) find(t *TableSchema, where []Condition) (rows []*Row, err error) {
	for _, c := range where {
		if c.Function != Always && c.Function != Never {
			if _, err := t.mustHave(c.Column); err != nil {
				return nil, err
			}
		}
	}
	consider := func(row *Row) {
		if row != nil && !slices.ContainsFunc(where, func(c Condition) bool { return !c.Matches(row) }) {
			rows = append(rows, row)
		}
	}
	ids, isNarrowed := x.candidates(t, where)
	if !isNarrowed {
		ids, isNarrowed, err = x.searchAgain(t, where)
	}
	if err != nil {
		return nil, err
	}
	tried := len(ids)
	if !isNarrowed {
		tried = x.data.Len(t.Name)
	}
	if err := x.chargeSearch(where, tried); err != nil {
		return nil, err
	}
	if isNarrowed {
		for _, id := range ids {
			consider(x.Row(t, id))
		}
		return rows, nil
	}
	for row := range x.data.Rows(t.Name) {
		consider(row)
	}
	return rows, nil
}

// Find returns the row that has the values of a unique index, or nil. It walks
// a table that an Editor has changed, such as a replica's, as that has no indexes.
func (s *Snapshot) Find(table string, where ...Condition) *Row {
	t := s.schema.Table(table)
	if t == nil {
		return nil
	}
	x := execution{commit: commit{Editor: &Editor{data: s}, base: s}}
	rows, _ := x.find(t, where) // a column that is not there has no row
	if len(rows) == 0 {
		return nil
	}
	return rows[0]
}

// candidates narrows a search down, if the conditions fix the UUID or an index.
func (x *execution) candidates(t *TableSchema, where []Condition) ([]UUID, bool) {
	fixed := func(column string) (Datum, bool) {
		for _, c := range where {
			if c.Column == column && c.Function == Equal {
				return c.Value, true
			}
		}
		return Datum{}, false
	}
	if id, ok := fixed("_uuid"); ok {
		return []UUID{As[UUID](id.First())}, true
	}
	if x.base.tables[t.position].isEdited {
		return nil, false
	}
	for i, index := range t.Indexes {
		var key []byte
		complete := true
		for _, c := range index {
			value, ok := fixed(c.Name)
			key = appendDatum(key, value)
			complete = complete && ok
		}
		if complete {
			ids := x.writtenWith(t, indexedKey{i, indexKey(key)})
			if id, ok := x.base.tables[t.position].indexes[i].get(indexKey(key)); ok && !x.written[t][id] {
				ids = append(ids, id)
			}
			return ids, true
		}
	}
	return nil, false
}

type indexedKey struct {
	index int
	key   indexKey
}

// A writtenIndex has the rows that a transaction wrote under each key that they have had.
// Without it, each search of a batch would try all rows that the batch wrote before.
type writtenIndex struct{ rows map[indexedKey][]UUID }

func (w *writtenIndex) add(row *Row) {
	if w == nil || row == nil {
		return
	}
	for i, index := range row.table.Indexes {
		at := indexedKey{i, keyOf(row, index)}
		w.rows[at] = append(w.rows[at], row.id)
	}
}

// writtenWith returns the written rows that may have a key.
func (x *execution) writtenWith(t *TableSchema, at indexedKey) []UUID {
	if len(x.written[t]) == 0 {
		return nil
	}
	if x.rekeyed == nil {
		x.rekeyed = map[*TableSchema]*writtenIndex{}
	}
	w := x.rekeyed[t]
	if w == nil {
		w = &writtenIndex{rows: map[indexedKey][]UUID{}}
		x.rekeyed[t] = w
		for id := range x.written[t] {
			w.add(x.Row(t, id))
		}
	}
	ids := w.rows[at]
	if len(ids) > 1 {
		slices.SortFunc(ids, UUID.Compare)
		ids = slices.Compact(ids)
		w.rows[at] = ids
	}
	return slices.Clip(ids)
}

func (x *execution) wait(t *TableSchema, op *Op, rows []*Row) error {
	columns := t.project(op.columns)
	found, expected := map[indexKey]bool{}, map[indexKey]bool{}
	for _, row := range rows {
		found[keyOf(row, columns)] = true
	}
	for _, fields := range op.rows {
		row := NewRow(t, UUID{}, fields...)
		for _, f := range fields {
			switch f.Column {
			case "_uuid":
				row.id = f.Value.First().bits
			case "_version":
				row.version = f.Value.First().bits
			}
		}
		expected[keyOf(row, columns)] = true
	}
	switch {
	case maps.Equal(found, expected) == op.untilEqual:
		return nil
	case op.timeout == Forever || x.env.Waited < op.timeout:
		return errBlocked
	}
	return refuse(TimedOut, "the rows of %s were not as the wait demands within %v", t.Name, op.timeout)
}

// project returns the named columns, or all of them for nil.
func (t *TableSchema) project(names []string) (columns []*ColumnSchema) {
	if names == nil {
		return append([]*ColumnSchema{t.byName["_uuid"], t.byName["_version"]}, t.Columns...)
	}
	for _, name := range names {
		columns = append(columns, t.byName[name])
	}
	return columns
}

func selection(t *TableSchema, op *Op, rows []*Row) result {
	columns := t.project(op.columns)
	if !slices.Contains(columns, t.byName["_uuid"]) {
		seen := map[indexKey]bool{}
		rows = slices.DeleteFunc(rows, func(row *Row) bool {
			key := keyOf(row, columns)
			repeated := seen[key]
			seen[key] = true
			return repeated
		})
		rows = slices.Clone(rows) // a few may be left of many
	}
	slices.SortStableFunc(rows, func(a, b *Row) int {
		for _, column := range op.sortBy {
			if order := a.Get(column).Compare(b.Get(column)); order != 0 {
				return order
			}
		}
		return 0
	})
	return result{verb: selectOp, rows: rows, columns: columns}
}
