package ovsdb

import "slices"

// Row is one version of one row. It never changes.
type Row struct {
	table       *TableSchema
	id, version UUID
	values      []Datum
}

// Field is a value for a column.
type Field struct {
	Column string
	Value  Datum
}

// NewRow returns a row whose columns have their defaults.
func NewRow(table *TableSchema, id UUID) *Row {
	r := &Row{table: table, id: id, values: make([]Datum, len(table.Columns))}
	for i, c := range table.Columns {
		r.values[i] = c.initial
	}
	return r
}

// UUID returns the row's UUID.
func (r *Row) UUID() UUID { return r.id }

// Table returns the row's table.
func (r *Row) Table() *TableSchema { return r.table }

// Get returns the value of a column. It is empty if the table has no such
// column or the row is nil, so code can read a schema older than its own.
func (r *Row) Get(column string) Datum {
	if r != nil {
		if c := r.table.byName[column]; c != nil {
			return r.Value(c)
		}
	}
	return Datum{}
}

// Value returns the value of a column of the row's own table.
func (r *Row) Value(c *ColumnSchema) Datum {
	switch c.position {
	case uuidPosition:
		return single(AtomOf(r.id))
	case versionPosition:
		return single(AtomOf(r.version))
	}
	return r.values[c.position]
}

// With returns the row with other values, which it does not check. It skips a
// field whose column the table lacks.
func (r *Row) With(fields ...Field) *Row {
	changed := r.clone()
	for _, f := range fields {
		if c := r.table.byName[f.Column]; c != nil && c.position >= 0 {
			changed.values[c.position] = f.Value
		}
	}
	return changed
}

func (r *Row) clone() *Row {
	other := *r
	other.values = slices.Clone(r.values)
	return &other
}

// SameValues reports whether two rows of one table differ in no declared column.
func (r *Row) SameValues(other *Row) bool {
	return slices.EqualFunc(r.values, other.values, Datum.Equal)
}
