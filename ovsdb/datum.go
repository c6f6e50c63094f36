package ovsdb

import (
	"iter"
	"slices"
	"strings"
)

// Datum is a column's value: a set of atoms or a map between them, in order of
// key. A single value is a set of one. The zero value is empty.
type Datum struct{ c *content }

// content is never empty. It is flat while it is small, and otherwise a tree
// that later versions share.
type content struct {
	flat  []Atom // the keys, and then a map's values
	large *tree[Atom, Atom]
	isMap bool
}

const largestFlat = 32

// Pair is an element of a map. In a set, Value is the zero Atom.
type Pair struct{ Key, Value Atom }

// SetOf returns the set of the given atoms.
func SetOf(atoms ...Atom) Datum {
	if len(atoms) == 1 {
		return single(atoms[0])
	}
	pairs := make([]Pair, len(atoms))
	for i, atom := range atoms {
		pairs[i].Key = atom
	}
	return fromSorted(sortPairs(pairs))
}

// MapOf returns the map of the given pairs. Of two with one key, the first counts.
func MapOf(pairs ...Pair) Datum { return fromSorted(sortPairs(slices.Clone(pairs))) }

func single(atom Atom) Datum {
	both := &struct { // one allocation
		content
		atom [1]Atom
	}{atom: [1]Atom{atom}}
	both.flat = both.atom[:]
	return Datum{&both.content}
}

func sortPairs(pairs []Pair) []Pair {
	slices.SortStableFunc(pairs, func(a, b Pair) int { return a.Key.Compare(b.Key) })
	return slices.CompactFunc(pairs, func(a, b Pair) bool { return a.Key == b.Key })
}

func fromSorted(pairs []Pair) Datum {
	if len(pairs) == 0 {
		return Datum{}
	}
	isMap := pairs[0].Value.kind != NoKind
	if len(pairs) == 1 && !isMap {
		return single(pairs[0].Key)
	}
	c := &content{isMap: isMap}
	if len(pairs) > largestFlat {
		c.large = new(tree[Atom, Atom])
		o := new(owner)
		for _, p := range pairs {
			c.large.put(o, p.Key, p.Value)
		}
		return Datum{c}
	}
	if c.flat = make([]Atom, len(pairs)); isMap {
		c.flat = make([]Atom, 2*len(pairs))
	}
	for i, p := range pairs {
		if c.flat[i] = p.Key; isMap {
			c.flat[len(pairs)+i] = p.Value
		}
	}
	return Datum{c}
}

// Len returns the number of elements.
func (d Datum) Len() int {
	switch {
	case d.c == nil:
		return 0
	case d.c.large != nil:
		return d.c.large.size
	case d.c.isMap:
		return len(d.c.flat) / 2
	}
	return len(d.c.flat)
}

func (d Datum) isMap() bool   { return d.c != nil && d.c.isMap }
func (d Datum) isLarge() bool { return d.c != nil && d.c.large != nil }

// Pairs yields the elements in order.
func (d Datum) Pairs() iter.Seq2[Atom, Atom] {
	return func(yield func(Atom, Atom) bool) {
		if d.isLarge() {
			d.c.large.root.walk(nil, yield)
			return
		}
		for i := range d.Len() {
			if !yield(d.c.flat[i], d.flatValue(i)) {
				return
			}
		}
	}
}

func (d Datum) flatValue(i int) Atom {
	if d.c.isMap {
		return d.c.flat[len(d.c.flat)/2+i]
	}
	return Atom{}
}

// Keys yields a set's members or a map's keys, in order.
func (d Datum) Keys() iter.Seq[Atom] {
	return func(yield func(Atom) bool) {
		for key := range d.Pairs() {
			if !yield(key) {
				return
			}
		}
	}
}

// First returns the least key, or the zero Atom.
func (d Datum) First() Atom {
	if d.c != nil && d.c.large == nil {
		return d.c.flat[0]
	}
	for key := range d.Keys() {
		return key
	}
	return Atom{}
}

// Lookup returns the value under key, and whether the key is there.
func (d Datum) Lookup(key Atom) (Atom, bool) {
	switch {
	case d.c == nil:
	case d.c.large != nil:
		return d.c.large.get(key)
	default:
		if at, ok := slices.BinarySearchFunc(d.c.flat[:d.Len()], key, Atom.Compare); ok {
			return d.flatValue(at), true
		}
	}
	return Atom{}, false
}

// Has reports whether key is a member of the set or a key of the map.
func (d Datum) Has(key Atom) bool {
	_, ok := d.Lookup(key)
	return ok
}

func (d Datum) hasPair(key, value Atom) bool {
	held, ok := d.Lookup(key)
	return ok && held == value
}

// Equal reports whether two datums have the same elements.
func (d Datum) Equal(other Datum) bool {
	switch {
	case d.c == other.c:
		return true
	case d.Len() != other.Len():
		return false
	case !d.isLarge():
		return slices.Equal(d.c.flat, other.c.flat)
	}
	equal := true
	diff(*d.c.large, *other.c.large, func(Atom, *Atom, *Atom) bool {
		equal = false
		return false
	})
	return equal
}

// Compare orders datums by size, and then element by element.
func (d Datum) Compare(other Datum) int {
	if d.Len() != other.Len() {
		return d.Len() - other.Len()
	}
	return slices.CompareFunc(d.list(), other.list(), func(a, b Pair) int {
		if a.Key != b.Key {
			return a.Key.Compare(b.Key)
		}
		return a.Value.Compare(b.Value)
	})
}

func (d Datum) list() []Pair {
	pairs := make([]Pair, 0, d.Len())
	for key, value := range d.Pairs() {
		pairs = append(pairs, Pair{key, value})
	}
	return pairs
}

func (d Datum) filter(keep func(key, value Atom) bool) Datum {
	var kept []Pair
	for key, value := range d.Pairs() {
		if keep(key, value) {
			kept = append(kept, Pair{key, value})
		}
	}
	if len(kept) == d.Len() {
		return d
	}
	return fromSorted(kept)
}

// edit returns d less the keys of remove, and then with all elements of put.
func (d Datum) edit(remove, put Datum) Datum {
	if remove.c == nil && put.c == nil {
		return d
	}
	if d.c == nil {
		return put
	}
	if !d.isLarge() {
		pairs := put.list()
		for key, value := range d.Pairs() {
			if !remove.Has(key) {
				pairs = append(pairs, Pair{key, value})
			}
		}
		return fromSorted(sortPairs(pairs))
	}
	large, o := *d.c.large, new(owner)
	for key := range remove.Keys() {
		large.remove(o, key)
	}
	for key, value := range put.Pairs() {
		large.put(o, key, value)
	}
	edited := Datum{&content{large: &large, isMap: d.c.isMap}}
	if large.size <= largestFlat {
		return fromSorted(edited.list())
	}
	return edited
}

// Difference returns the elements that only before has, and those that only
// after has. A key whose value changed is in both. If one datum was made from
// the other, the cost is that of the difference.
func Difference(before, after Datum) (removed, added Datum) {
	switch {
	case before.c == after.c:
		return Datum{}, Datum{}
	case before.c == nil || after.c == nil:
		return before, after
	case !before.isLarge() || !after.isLarge():
		return before.filter(func(k, v Atom) bool { return !after.hasPair(k, v) }),
			after.filter(func(k, v Atom) bool { return !before.hasPair(k, v) })
	}
	var gone, come []Pair
	diff(*before.c.large, *after.c.large, func(key Atom, was, is *Atom) bool {
		if was != nil {
			gone = append(gone, Pair{key, *was})
		}
		if is != nil {
			come = append(come, Pair{key, *is})
		}
		return true
	})
	return fromSorted(gone), fromSorted(come)
}

func (d Datum) String() string {
	var parts []string
	for key, value := range d.Pairs() {
		if d.isMap() {
			parts = append(parts, key.String()+"="+value.String())
		} else {
			parts = append(parts, key.String())
		}
	}
	switch {
	case d.isMap():
		return "{" + strings.Join(parts, ", ") + "}"
	case len(parts) == 1:
		return parts[0]
	}
	return "[" + strings.Join(parts, ", ") + "]"
}
