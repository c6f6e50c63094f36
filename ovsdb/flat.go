package ovsdb

import (
	"encoding/binary"
	"slices"
)

// Small values are held as text, which is compact, is compared at once, and has
// no pointers for the collector to follow. It is never stored:
//
//	flat = (2*count + isMap):uvarint (key:atom value:atom?)*
//	atom = kind:byte (length:uvarint string | uuid | number:uvarint)

func appendFlatHead(b []byte, count int, isMap bool) []byte {
	count *= 2
	if isMap {
		count++
	}
	return binary.AppendUvarint(b, uint64(count))
}

func appendFlatAtom(b []byte, a Atom) []byte { return appendAtom(append(b, byte(a.kind)), a) }

func appendFlatPair(b []byte, key, value Atom) []byte {
	b = appendFlatAtom(b, key)
	if value.kind != NoKind {
		return appendFlatAtom(b, value)
	}
	return b
}

func cutNumber(s string) (n uint64, rest string) {
	for i := 0; ; i++ {
		n |= uint64(s[i]&0x7f) << (7 * i)
		if s[i] < 0x80 {
			return n, s[i+1:]
		}
	}
}

func cutText(s string) (text, rest string) {
	n, s := cutNumber(s)
	return s[:n], s[n:]
}

// cut reads the atom from the start of s, and returns the rest.
func (a *Atom) cut(s string) string {
	*a = Atom{kind: Kind(s[0])}
	s = s[1:]
	switch a.kind {
	case NoKind:
	case StringKind:
		a.text, s = cutText(s)
	case UUIDKind:
		s = s[copy(a.bits[:], s):]
	default:
		var n uint64
		n, s = cutNumber(s)
		binary.BigEndian.PutUint64(a.bits[:], n)
	}
	return s
}

func walkFlat(flat string, yield func(key, value Atom) bool) {
	if flat == "" {
		return
	}
	head, rest := cutNumber(flat)
	for key, value := (Atom{}), (Atom{}); rest != ""; {
		rest = key.cut(rest)
		if head&1 != 0 {
			rest = value.cut(rest)
		}
		if !yield(key, value) {
			return
		}
	}
}

// Packed is some fields in little memory. Two of one Layout are equal if they
// have the same fields in the same order, and joined they have the fields of both.
type Packed string

// A Layout gives the columns in Packed values their names. The zero value is ready.
type Layout struct{ names []string }

// Columns returns the names of all that have been packed.
func (l Layout) Columns() []string { return l.names }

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
func (l Layout) Unpack(fields []Field, p Packed) []Field {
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
