package ovsdb

import (
	"encoding/binary"
	"slices"
	"strings"
)

// Packed is some fields in little memory. Two of one Layout are equal if they
// have the same fields in the same order, and joined they have the fields of both.
type Packed string

// A Layout gives the columns in Packed values their names. The zero value is ready.
type Layout struct {
	names []string
	// table is set if PackRow may use the form of its rows.
	table *TableSchema
}

// wholeRow begins a Packed value whose rest is a row's own text. No column has so high a number.
const wholeRow = "\x7f"

// LayoutOf returns one whose PackRow gives all columns of a table a value.
func LayoutOf(t *TableSchema) Layout {
	l := Layout{table: t}
	for _, c := range t.Columns {
		l.names = append(l.names, c.Name)
	}
	return l
}

// PackRow is Pack, in a form that the table's rows can share if the layout is that of one.
func (l *Layout) PackRow(fields []Field) Packed {
	if l.table == nil {
		return l.Pack(fields)
	}
	values := (&Row{table: l.table}).Values(make([]Datum, 0, usualColumns))
	for _, f := range fields {
		c := l.table.byName[f.Column]
		if c == nil || f.Value.isLarge() {
			return l.Pack(fields)
		}
		values[c.position] = f.Value
	}
	return Packed(joinFlat(wholeRow, values))
}

// rowText returns what a row of a table would hold, if the value is all of that.
func (l *Layout) rowText(p Packed, t *TableSchema) (flat string, ok bool) {
	flat, ok = strings.CutPrefix(string(p), wholeRow)
	hasName := func(c *ColumnSchema, name string) bool { return c.Name == name }
	return flat, ok && (t == l.table || slices.EqualFunc(t.Columns, l.names, hasName))
}

// IsRow reports, at little cost, that a row has just the value's fields. It may be false although that is so.
func (l *Layout) IsRow(p Packed, row *Row) bool {
	flat, ok := l.rowText(p, row.table)
	return ok && flat == row.flat
}

// PackElement returns one element of a set or a map, which needs no layout.
func PackElement(p Pair) Packed {
	return Packed(appendFlatAtom(appendFlatAtom(make([]byte, 0, 256), p.Key), p.Value))
}

// Element is the inverse of PackElement.
func (p Packed) Element() (element Pair) {
	element.Value.cut(element.Key.cut(string(p)))
	return element
}

// Columns returns the names of all that have been packed.
func (l *Layout) Columns() []string { return l.names }

// Pack returns the fields in a form that Unpack reads.
func (l *Layout) Pack(fields []Field) Packed {
	b := make([]byte, 0, 1024)
	for i, f := range fields {
		// Most callers give the same columns every time.
		if i >= len(l.names) || l.names[i] != f.Column {
			i = slices.Index(l.names, f.Column)
			if i < 0 {
				i = len(l.names)
				l.names = append(l.names, f.Column)
			}
		}
		flat := f.Value.flat
		if f.Value.isLarge() {
			flat = flatten(f.Value.list())
		}
		b = append(binary.AppendUvarint(binary.AppendUvarint(b, uint64(i)), uint64(len(flat))), flat...)
	}
	return Packed(b)
}

// Unpack appends the fields to a list.
func (l *Layout) Unpack(fields []Field, p Packed) []Field {
	if rest, isRow := strings.CutPrefix(string(p), wholeRow); isRow {
		for _, c := range l.table.Columns {
			var value Datum
			value.flat, rest = cutText(rest)
			fields = append(fields, Field{c.Name, value})
		}
		return fields
	}
	for rest := string(p); rest != ""; {
		var at uint64
		var value Datum
		at, rest = cutNumber(rest)
		value.flat, rest = cutText(rest)
		if value.flat != "" && value.flat[0] > 2*largestFlat+1 {
			value = fromSorted(slices.Collect(value.elements))
		}
		fields = append(fields, Field{l.names[at], value})
	}
	return fields
}
