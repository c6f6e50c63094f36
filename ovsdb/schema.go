package ovsdb

import (
	"math"
	"strings"
	"unicode/utf8"
)

// Schema describes a database.
type Schema struct {
	Name    string
	Version string
	// Tables are in order of name.
	Tables []*TableSchema

	byName map[string]*TableSchema
	text   []byte
}

// Table returns the table of that name, or nil.
func (s *Schema) Table(name string) *TableSchema { return s.byName[name] }

// JSON returns the schema as a client is given it. It must not be changed.
func (s *Schema) JSON() []byte { return s.text }

// MarshalJSON implements json.Marshaler.
func (s *Schema) MarshalJSON() ([]byte, error) { return s.text, nil }

// TableSchema describes a table.
type TableSchema struct {
	Name string
	// Columns are in order of name, and leave out _uuid and _version.
	Columns []*ColumnSchema
	// Root is false if rows last only while a strong reference leads to them.
	Root    bool
	MaxRows int
	Indexes [][]*ColumnSchema

	position  int
	byName    map[string]*ColumnSchema
	referring []*ColumnSchema
}

// Column returns the column of that name, which may be _uuid or _version, or nil.
func (t *TableSchema) Column(name string) *ColumnSchema { return t.byName[name] }

// HasReferences reports whether any column refers to rows.
func (t *TableSchema) HasReferences() bool { return len(t.referring) > 0 }

// ColumnSchema describes a column.
type ColumnSchema struct {
	Name string
	Key  BaseType
	// Value has NoKind unless the column is a map.
	Value    BaseType
	Min, Max int
	Mutable  bool

	position int
	initial  Datum
}

const unlimited = math.MaxInt

// The positions of the two columns that every table has.
const (
	uuidPosition    = -1
	versionPosition = -2
)

// BaseType is the type of a column's keys or values.
type BaseType struct {
	Kind Kind
	// Refers is the table that a UUID must name a row of, if any.
	Refers *TableSchema
	Weak   bool

	enum                   Datum
	minInteger, maxInteger int64 // also of a string's length
	minReal, maxReal       float64
}

// IsMap reports whether the column is a map.
func (c *ColumnSchema) IsMap() bool { return c.Value.Kind != NoKind }

func (c *ColumnSchema) isScalar() bool { return c.Min == 1 && c.Max == 1 && !c.IsMap() }

// Default returns the value that the column has until it is written.
func (c *ColumnSchema) Default() Datum { return c.initial }

// sized returns the column with other bounds on the number of elements.
func (c *ColumnSchema) sized(least, most int) *ColumnSchema {
	other := *c
	other.Min, other.Max = least, most
	return &other
}

// check tests a value's size, types and constraints.
func (c *ColumnSchema) check(d Datum) error {
	if err := c.checkSize(d, SyntaxError); err != nil {
		return err
	}
	return c.checkElements(d)
}

func (c *ColumnSchema) checkSize(d Datum, errorName string) error {
	switch n := d.Len(); {
	case n < c.Min:
		return refuse(errorName, "column %s needs at least %d elements, and has %d", c.Name, c.Min, n)
	case n > c.Max:
		return refuse(errorName, "column %s takes at most %d elements, and has %d", c.Name, c.Max, n)
	}
	return nil
}

func (c *ColumnSchema) checkElements(d Datum) error {
	if d.Len() == 0 {
		return nil
	}
	if d.Len() == 1 && !d.isMap() && !c.IsMap() {
		return c.Key.check(c.Name, d.First())
	}
	for key, value := range d.walk {
		if err := c.Key.check(c.Name, key); err != nil {
			return err
		}
		if err := c.Value.check(c.Name, value); err != nil {
			return err
		}
	}
	return nil
}

func (b *BaseType) check(column string, a Atom) error {
	switch {
	case a.kind != b.Kind:
		return refuse(SyntaxError, "column %s takes %v, not %v", column, b.Kind, a.kind)
	case b.enum.Len() > 0 && !b.enum.Has(a):
		return refuse(ConstraintViolation, "column %s: %.200v is not one of %v", column, a, b.enum)
	case a.kind == IntegerKind && (a.integer() < b.minInteger || a.integer() > b.maxInteger):
		return refuse(ConstraintViolation, "column %s: %v is not in the range %d to %d", column, a, b.minInteger, b.maxInteger)
	case a.kind == RealKind && !(a.real() >= b.minReal && a.real() <= b.maxReal):
		return refuse(ConstraintViolation, "column %s: %v is not in the range %g to %g", column, a, b.minReal, b.maxReal)
	case a.kind == StringKind:
		return b.checkString(column, a.text)
	}
	return nil
}

func (b *BaseType) checkString(column, text string) error {
	// Stock clients drop a connection on which either arrives.
	if strings.IndexByte(text, 0) >= 0 || !utf8.ValidString(text) {
		return refuse(ConstraintViolation, "column %s: %.200q has a zero byte or is not UTF-8", column, text)
	}
	if b.minInteger <= 0 && int64(len(text)) <= b.maxInteger {
		return nil
	}
	if length := int64(utf8.RuneCountInString(text)); length < b.minInteger || length > b.maxInteger {
		return refuse(ConstraintViolation, "column %s: the length of %.200q is not in the range %d to %d", column, text,
			max(b.minInteger, 0), b.maxInteger)
	}
	return nil
}
