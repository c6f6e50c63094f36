package ovsdb

import (
	"cmp"
	"encoding/binary"
	"math"
	"strconv"
	"strings"

	"kiln/ovsdb/jsonrpc"
)

// Kind is an atomic type.
type Kind uint8

// The atomic types. Their numbers are part of the stored format.
const (
	NoKind Kind = iota
	IntegerKind
	RealKind
	BooleanKind
	StringKind
	UUIDKind
)

var kindNames = []string{"nothing", "integer", "real", "boolean", "string", "uuid"}

func (k Kind) String() string { return kindNames[k] }

// Scalar is the Go types that an atom can hold.
type Scalar interface {
	int64 | float64 | bool | string | UUID
}

// Atom is one scalar. Atoms can be compared with ==.
type Atom struct {
	text string
	bits UUID // a UUID, or a number in the first half
	kind Kind
}

// AtomOf returns the atom that holds value.
func AtomOf[T Scalar](value T) Atom {
	switch v := any(value).(type) {
	case int64:
		return numberAtom(IntegerKind, uint64(v))
	case float64:
		if v != 0 { // minus zero equals zero
			return numberAtom(RealKind, math.Float64bits(v))
		}
		return Atom{kind: RealKind}
	case bool:
		if v {
			return numberAtom(BooleanKind, 1)
		}
		return Atom{kind: BooleanKind}
	case string:
		return Atom{kind: StringKind, text: v}
	}
	return Atom{kind: UUIDKind, bits: any(value).(UUID)}
}

func numberAtom(kind Kind, bits uint64) Atom {
	a := Atom{kind: kind}
	binary.BigEndian.PutUint64(a.bits[:], bits)
	return a
}

// As returns what an atom holds, or the zero value if it is of another type.
func As[T Scalar](a Atom) (value T) {
	switch p := any(&value).(type) {
	case *string:
		*p = a.text
	case *UUID:
		if a.kind == UUIDKind {
			*p = a.bits
		}
	case *int64:
		if a.kind == IntegerKind {
			*p = a.integer()
		}
	case *float64:
		if a.kind == RealKind {
			*p = a.real()
		}
	case *bool:
		*p = a.kind == BooleanKind && a.integer() != 0
	}
	return value
}

func (a Atom) integer() int64 { return int64(binary.BigEndian.Uint64(a.bits[:])) }
func (a Atom) real() float64  { return math.Float64frombits(binary.BigEndian.Uint64(a.bits[:])) }

// Compare orders atoms by type, then by value.
func (a Atom) Compare(b Atom) int {
	switch {
	case a.kind != b.kind:
		return cmp.Compare(a.kind, b.kind)
	case a.kind == StringKind:
		return strings.Compare(a.text, b.text)
	case a.kind == UUIDKind:
		return a.bits.Compare(b.bits)
	case a.kind == RealKind:
		return cmp.Compare(a.real(), b.real())
	}
	return cmp.Compare(a.integer(), b.integer())
}

func (a Atom) String() string {
	if a.kind == UUIDKind {
		return a.bits.String()
	}
	return string(a.appendJSON(nil))
}

func (a Atom) appendJSON(b []byte) []byte {
	switch a.kind {
	case IntegerKind:
		return strconv.AppendInt(b, a.integer(), 10)
	case RealKind:
		return strconv.AppendFloat(b, a.real(), 'g', -1, 64)
	case BooleanKind:
		return strconv.AppendBool(b, a.integer() != 0)
	case UUIDKind:
		return append(a.bits.Append(append(b, `["uuid","`...)), `"]`...)
	}
	return jsonrpc.AppendString(b, a.text)
}
