package ovsdb

import (
	"encoding/binary"
	"slices"
	"strings"
)

// Row is one version of one row. It never changes.
type Row struct {
	table       *TableSchema
	id, version UUID
	// flat has each column's flat value behind its length, or else largeMark.
	flat  string
	large []*largeDatum
}

// largeMark is shorter than any flat value but the empty one.
const largeMark = "+"

// Field is a value for a column.
type Field struct {
	Column string
	Value  Datum
}

// usualColumns is room enough to take most rows apart without allocating.
const usualColumns = 24

// NewRow returns a row whose other columns have their defaults. Like With, it checks nothing.
func NewRow(table *TableSchema, id UUID, fields ...Field) *Row {
	return (&Row{table: table, id: id}).With(fields...)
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
	flat, rest := cutText(r.flat)
	large := 0
	for range c.position {
		if len(flat) == len(largeMark) {
			large++
		}
		flat, rest = cutText(rest)
	}
	if len(flat) == len(largeMark) {
		return Datum{large: r.large[large]}
	}
	return Datum{flat: flat}
}

// Values appends the value of each column, in the order of the table's. A row
// that is still being made has the defaults.
func (r *Row) Values(values []Datum) []Datum {
	rest, large := r.flat, r.large
	for _, c := range r.table.Columns {
		value := c.initial
		if r.flat != "" {
			value.flat, rest = cutText(rest)
			if len(value.flat) == len(largeMark) {
				value = Datum{large: large[0]}
				large = large[1:]
			}
		}
		values = append(values, value)
	}
	return values
}

func (r *Row) withValues(values []Datum) *Row {
	other := &Row{table: r.table, id: r.id, version: r.version, flat: joinFlat("", values)}
	for _, value := range values {
		if value.isLarge() {
			other.large = append(other.large, value.large)
		}
	}
	return other
}

// joinFlat returns a row's text behind a prefix, in one allocation of the right size.
func joinFlat(prefix string, values []Datum) string {
	var length [binary.MaxVarintLen64]byte
	size := len(prefix)
	for _, value := range values {
		size += binary.PutUvarint(length[:], uint64(len(value.inRow()))) + len(value.inRow())
	}
	var text strings.Builder
	text.Grow(size)
	text.WriteString(prefix)
	for _, value := range values {
		flat := value.inRow()
		if len(flat) < 0x80 {
			text.WriteByte(byte(len(flat)))
		} else {
			text.Write(binary.AppendUvarint(length[:0], uint64(len(flat))))
		}
		text.WriteString(flat)
	}
	return text.String()
}

func (d Datum) inRow() string {
	if d.isLarge() {
		return largeMark
	}
	return d.flat
}

// With returns the row with other values, which it does not check. It skips a
// field whose column the table lacks.
func (r *Row) With(fields ...Field) *Row {
	values := r.Values(make([]Datum, 0, usualColumns))
	for _, f := range fields {
		if c := r.table.byName[f.Column]; c != nil && c.position >= 0 {
			values[c.position] = f.Value
		}
	}
	return r.withValues(values)
}

// SameValues reports whether two rows of one table differ in no declared column.
func (r *Row) SameValues(other *Row) bool {
	return r.flat == other.flat && slices.EqualFunc(r.large, other.large, func(a, b *largeDatum) bool {
		return Datum{large: a}.Equal(Datum{large: b})
	})
}
