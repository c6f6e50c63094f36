package ovsdb

import (
	"math"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"kiln/ovsdb/jsonrpc"
)

type mutator string

const (
	insertMutator mutator = "insert"
	deleteMutator mutator = "delete"
)

type mutation struct {
	column  string
	mutator mutator
	value   Datum
}

func decodeMutations(t *TableSchema, text jsontext.Value, scope *decoding) (mutations []mutation, err error) {
	if text.Kind() != '[' {
		return nil, refuse(SyntaxError, "mutations must be an array")
	}
	for element := range jsonrpc.Elements(text) {
		column, verb, value, err := decodeTriple(t, element)
		if err != nil {
			return nil, err
		}
		m := mutation{column: column.Name, mutator: mutator(verb)}
		tag, _ := tagged(value)
		if column, err = m.operand(column, tag == "map"); err != nil {
			return nil, err
		}
		if m.value, err = column.decode(value, scope); err != nil {
			if m.mutator == deleteMutator && column.IsMap() && AsRefusal(err).Name != ResourcesExhausted {
				// It is then neither a map nor a set of keys, as ovsdb-server sees it.
				return nil, refuse(SyntaxError, "%s", AsRefusal(err).Details)
			}
			return nil, err
		}
		mutations = append(mutations, m)
	}
	return mutations, nil
}

// operand returns the type of the value that the mutation of a column takes.
func (m mutation) operand(c *ColumnSchema, givenMap bool) (*ColumnSchema, error) {
	arithmetic := slices.Contains([]mutator{"+=", "-=", "*=", "/=", "%="}, m.mutator)
	switch {
	case !c.Mutable:
		return nil, refuse(ConstraintViolation, "column %s cannot be changed", c.Name)
	case !arithmetic && m.mutator != insertMutator && m.mutator != deleteMutator:
		return nil, refuse(UnknownMutator, "there is no mutator %.100s", m.mutator)
	case arithmetic && !c.IsMap() && (c.Key.Kind == IntegerKind || c.Key.Kind == RealKind && m.mutator != "%="):
		free := BaseType{
			Kind: c.Key.Kind, minInteger: math.MinInt64, maxInteger: math.MaxInt64, minReal: -math.MaxFloat64, maxReal: math.MaxFloat64,
		}
		return &ColumnSchema{Name: c.Name, Key: free, Min: 1, Max: 1}, nil
	case arithmetic || c.isScalar():
		return nil, refuse(SyntaxError, "%s does not apply to column %s", m.mutator, c.Name)
	case m.mutator == insertMutator:
		return c.sized(0, c.Max), nil
	}
	operand := c.sized(0, unlimited)
	if !givenMap {
		operand.Value = BaseType{}
	}
	return operand, nil
}

func (m mutation) apply(c *ColumnSchema, d Datum) (Datum, error) {
	switch m.mutator {
	case insertMutator:
		d = d.edit(Datum{}, m.value.filter(func(key, _ Atom) bool { return !d.Has(key) }))
	case deleteMutator:
		d = d.edit(m.value.filter(func(key, value Atom) bool { return !m.value.isMap() || d.hasPair(key, value) }), Datum{})
	default:
		return m.calculate(c, d)
	}
	return d, c.checkSize(d, ConstraintViolation)
}

func (m mutation) calculate(c *ColumnSchema, d Datum) (Datum, error) {
	var results []Atom
	for x := range d.Keys() {
		calculate := calculateInteger
		if x.kind == RealKind {
			calculate = calculateReal
		}
		if (m.mutator == "/=" || m.mutator == "%=") && m.value.First().integer() == 0 {
			return d, refuse(DomainError, "column %s: division by zero", c.Name)
		}
		result, ok := calculate(m.mutator, x, m.value.First())
		if !ok {
			return d, refuse(RangeError, "column %s: the result of %v %s %v is out of range", c.Name, x, m.mutator, m.value)
		}
		results = append(results, result)
	}
	d = SetOf(results...)
	if d.Len() < len(results) {
		return d, refuse(ConstraintViolation, "column %s: %s would make two elements equal", c.Name, m.mutator)
	}
	return d, c.checkElements(d)
}

func calculateInteger(m mutator, left, right Atom) (_ Atom, ok bool) {
	x, y := left.integer(), right.integer()
	switch m {
	case "+=":
		return AtomOf(x + y), (x+y > x) == (y > 0)
	case "-=":
		return AtomOf(x - y), (x-y < x) == (y > 0)
	case "*=":
		return AtomOf(x * y), x == 0 || x*y/x == y && (x != -1 || y != math.MinInt64)
	case "/=":
		return AtomOf(x / y), x != math.MinInt64 || y != -1
	}
	return AtomOf(x % y), x != math.MinInt64 || y != -1
}

func calculateReal(m mutator, left, right Atom) (_ Atom, ok bool) {
	x, y := left.real(), right.real()
	switch m {
	case "+=":
		x += y
	case "-=":
		x -= y
	case "*=":
		x *= y
	default:
		x /= y
	}
	return AtomOf(x), !math.IsInf(x, 0)
}
