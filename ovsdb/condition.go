package ovsdb

import (
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"kiln/ovsdb/jsonrpc"
)

// Function is the test that a condition makes, by its name in the protocol.
type Function string

// The functions. Always and Never ignore the column and the value.
const (
	Equal          Function = "=="
	NotEqual       Function = "!="
	Less           Function = "<"
	LessOrEqual    Function = "<="
	Greater        Function = ">"
	GreaterOrEqual Function = ">="
	Includes       Function = "includes"
	Excludes       Function = "excludes"
	Always         Function = "true"
	Never          Function = "false"
)

// Condition is a test of one column of a row.
type Condition struct {
	Column   string
	Function Function
	Value    Datum
}

// HasUUID is the condition that selects one row.
func HasUUID(id UUID) Condition { return Condition{"_uuid", Equal, single(AtomOf(id))} }

// Matches reports whether row passes the test.
func (c Condition) Matches(row *Row) bool {
	value := row.Get(c.Column)
	switch c.Function {
	case Always, Never:
		return c.Function == Always
	case Equal, NotEqual:
		return value.Equal(c.Value) == (c.Function == Equal)
	case Includes, Excludes:
		for k, v := range c.Value.walk {
			if value.hasPair(k, v) != (c.Function == Includes) {
				return false
			}
		}
		return true
	}
	if value.Len() == 0 {
		return false
	}
	switch order := value.First().Compare(c.Value.First()); c.Function {
	case Less:
		return order < 0
	case LessOrEqual:
		return order <= 0
	case Greater:
		return order > 0
	default:
		return order >= 0
	}
}

// monitorValues is Limits.Values for the conditions on one table of a monitor.
const monitorValues = 1 << 20

// DecodeWhere reads a list of conditions on a table.
func DecodeWhere(t *TableSchema, text jsontext.Value) ([]Condition, error) {
	return decodeWhere(t, text, &decoding{limit: monitorValues})
}

func decodeWhere(t *TableSchema, text jsontext.Value, scope *decoding) (where []Condition, err error) {
	if text.Kind() != '[' {
		return nil, refuse(SyntaxError, "where must be an array of conditions")
	}
	for clause := range jsonrpc.Elements(text) {
		if kind := clause.Kind(); kind == 't' || kind == 'f' {
			if err := scope.charge(1); err != nil {
				return nil, err
			}
			where = append(where, Condition{Function: Function(clause)})
			continue
		}
		column, function, value, err := decodeTriple(t, clause)
		if err != nil {
			return nil, err
		}
		c := Condition{Column: column.Name, Function: Function(function)}
		if column, err = operandOf(column, c.Function); err != nil {
			return nil, err
		}
		if c.Value, err = column.decode(value, scope); err != nil {
			return nil, err
		}
		where = append(where, c)
	}
	return where, nil
}

// decodeTriple reads the form that conditions and mutations share.
func decodeTriple(t *TableSchema, text jsontext.Value) (column *ColumnSchema, verb string, value jsontext.Value, err error) {
	parts := make([]jsontext.Value, 0, 4)
	for part := range jsonrpc.Elements(text) {
		parts = append(parts, part)
		if len(parts) > 3 {
			break
		}
	}
	if len(parts) != 3 || parts[0].Kind() != '"' || parts[1].Kind() != '"' {
		return nil, "", nil, refuse(SyntaxError, "expected a column, an operator and a value, not %.200s", text)
	}
	name, _ := jsonrpc.String(parts[0])
	verb, _ = jsonrpc.String(parts[1])
	column, err = t.mustHave(name)
	return column, verb, parts[2], err
}

func (t *TableSchema) mustHave(column string) (*ColumnSchema, error) {
	if c := t.byName[column]; c != nil {
		return c, nil
	}
	return nil, refuse(UnknownColumn, "table %s has no column %.100s", t.Name, column)
}

// operandOf returns the type of the value that a column is compared with.
func operandOf(c *ColumnSchema, f Function) (*ColumnSchema, error) {
	switch {
	case slices.Contains([]Function{Less, LessOrEqual, Greater, GreaterOrEqual}, f):
		if c.Max != 1 || c.IsMap() || c.Key.Kind != IntegerKind && c.Key.Kind != RealKind {
			return nil, refuse(SyntaxError, "%s needs a single number, which column %s is not", f, c.Name)
		}
		return c.sized(1, 1), nil
	case f != Equal && f != NotEqual && f != Includes && f != Excludes:
		return nil, refuse(UnknownFunction, "there is no function %.100s", f)
	case f == Includes && !c.isScalar():
		return c.sized(0, c.Max), nil
	case f == Excludes && !c.isScalar():
		return c.sized(0, unlimited), nil
	}
	return c, nil
}

// AppendWhere appends a list of conditions on a table.
func AppendWhere(b []byte, t *TableSchema, where []Condition) []byte {
	b = append(b, '[')
	for _, c := range where {
		b = Separate(b)
		if c.Function == Always || c.Function == Never {
			b = append(b, c.Function...)
		} else {
			b = appendTriple(b, c.Column, string(c.Function), c.Value, t.holdsMap(c.Column, c.Value))
		}
	}
	return append(b, ']')
}

func appendTriple(b []byte, column, verb string, value Datum, asMap bool) []byte {
	b = append(jsonrpc.AppendString(append(b, '['), column), ',')
	b = append(jsonrpc.AppendString(b, verb), ',')
	return append(value.appendJSON(b, asMap), ']')
}

// holdsMap tells an empty map from an empty set. The table may be nil.
func (t *TableSchema) holdsMap(column string, value Datum) bool {
	if t == nil || t.byName[column] == nil {
		return value.isMap()
	}
	return t.byName[column].IsMap()
}
