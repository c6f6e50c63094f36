package ovsdb

import "encoding/binary"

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

// A flatCursor is at one element of a flat value, or past the last.
type flatCursor struct {
	Pair
	rest          string
	isMap, isDone bool
}

func startOf(flat string) flatCursor {
	head, rest := cutNumber(flat)
	c := flatCursor{rest: rest, isMap: head&1 != 0}
	c.advance()
	return c
}

func (c *flatCursor) advance() {
	c.isDone = c.rest == ""
	if c.isDone {
		return
	}
	c.rest = c.Key.cut(c.rest)
	if c.isMap {
		c.rest = c.Value.cut(c.rest)
	}
}

// flatDifference walks two values, which are not empty, side by side.
func flatDifference(before, after string) (removed, added Datum) {
	gone, come := make([]Pair, 0, 8), make([]Pair, 0, 8)
	for was, is := startOf(before), startOf(after); !was.isDone || !is.isDone; {
		switch {
		case !was.isDone && !is.isDone && was.Pair == is.Pair:
			was.advance()
			is.advance()
		case is.isDone || !was.isDone && was.Key.Compare(is.Key) <= 0:
			gone = append(gone, was.Pair)
			was.advance()
		default:
			come = append(come, is.Pair)
			is.advance()
		}
	}
	return fromSorted(gone), fromSorted(come)
}
