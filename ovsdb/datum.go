package ovsdb

import (
	"encoding/binary"
	"iter"
	"slices"
	"strings"
)

// Datum is a column's value: a set of atoms or a map between them, in order of
// key. A single value is a set of one. The zero value is empty.
type Datum struct {
	// A value is flat while it is small, and otherwise a tree that later versions share.
	flat  string
	large *largeDatum
}

type largeDatum struct {
	tree[Atom, Atom]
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
func MapOf(pairs ...Pair) Datum { return fromSorted(sortPairs(append(make([]Pair, 0, 4), pairs...))) }

func single(atom Atom) Datum {
	return Datum{flat: string(appendFlatAtom(appendFlatHead(make([]byte, 0, 192), 1, false), atom))}
}

func singleString(text []byte) Datum {
	head := binary.AppendUvarint(append(appendFlatHead(make([]byte, 0, 16), 1, false), byte(StringKind)), uint64(len(text)))
	return Datum{flat: string(head) + string(text)}
}

func sortPairs(pairs []Pair) []Pair {
	byKey := func(a, b Pair) int { return a.Key.Compare(b.Key) }
	// Which of two equal members counts matters only in a map, and a stable sort is slow.
	if len(pairs) > 0 && pairs[0].Value.kind == NoKind {
		slices.SortFunc(pairs, byKey)
	} else {
		slices.SortStableFunc(pairs, byKey)
	}
	return slices.CompactFunc(pairs, func(a, b Pair) bool { return a.Key == b.Key })
}

func flatten(pairs []Pair) string {
	b := appendFlatHead(make([]byte, 0, 512), len(pairs), pairs[0].Value.kind != NoKind)
	for _, p := range pairs {
		b = appendFlatPair(b, p.Key, p.Value)
	}
	return string(b)
}

func fromSorted(pairs []Pair) Datum {
	switch {
	case len(pairs) == 0:
		return Datum{}
	case len(pairs) <= largestFlat:
		return Datum{flat: flatten(pairs)}
	}
	keys, values := make([]Atom, len(pairs)), make([]Atom, len(pairs))
	for i, p := range pairs {
		keys[i], values[i] = p.Key, p.Value
	}
	return Datum{large: &largeDatum{tree: treeOf(keys, values), isMap: pairs[0].Value.kind != NoKind}}
}

// Len returns the number of elements.
func (d Datum) Len() int {
	switch {
	case d.flat != "":
		return int(d.flat[0] / 2)
	case d.large != nil:
		return d.large.size
	}
	return 0
}

func (d Datum) isMap() bool {
	return d.flat != "" && d.flat[0]&1 != 0 || d.large != nil && d.large.isMap
}
func (d Datum) isLarge() bool { return d.large != nil }

// HasUUIDs reports whether the keys or the values are UUIDs.
func (d Datum) HasUUIDs() bool {
	if d.flat != "" && !d.isMap() {
		return Kind(d.flat[1]) == UUIDKind
	}
	for key, value := range d.walk {
		return key.kind == UUIDKind || value.kind == UUIDKind
	}
	return false
}

// Pairs yields the elements in order.
func (d Datum) Pairs() iter.Seq2[Atom, Atom] { return d.walk }

func (d Datum) walk(yield func(Atom, Atom) bool) {
	if d.large != nil {
		d.large.root.walk(nil, yield)
	} else {
		walkFlat(d.flat, yield)
	}
}

func (d Datum) elements(yield func(Pair) bool) {
	d.walk(func(key, value Atom) bool { return yield(Pair{key, value}) })
}

// Keys yields a set's members or a map's keys, in order.
func (d Datum) Keys() iter.Seq[Atom] {
	return func(yield func(Atom) bool) {
		for key := range d.walk {
			if !yield(key) {
				return
			}
		}
	}
}

// First returns the least key, or the zero Atom.
func (d Datum) First() (first Atom) {
	if d.flat != "" {
		first.cut(d.flat[1:])
		return first
	}
	for key := range d.walk {
		return key
	}
	return first
}

// Lookup returns the value under key, and whether the key is there.
func (d Datum) Lookup(key Atom) (value Atom, ok bool) {
	if d.large != nil {
		return d.large.get(key)
	}
	for other, value := range d.walk {
		if other == key {
			return value, true
		}
	}
	return value, false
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
	case d == other:
		return true
	case !d.isLarge() || d.Len() != other.Len():
		return false
	}
	equal := true
	diff(d.large.tree, other.large.tree, func(Atom, *Atom, *Atom) bool {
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
	for key, value := range d.walk {
		pairs = append(pairs, Pair{key, value})
	}
	return pairs
}

func (d Datum) filter(keep func(key, value Atom) bool) Datum {
	kept := make([]Pair, 0, 8)
	for key, value := range d.walk {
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
	if remove.Len() == 0 && put.Len() == 0 {
		return d
	}
	if d.Len() == 0 {
		return put
	}
	if !d.isLarge() {
		pairs := slices.AppendSeq(make([]Pair, 0, 2*largestFlat), put.elements)
		for key, value := range d.walk {
			if !remove.Has(key) {
				pairs = append(pairs, Pair{key, value})
			}
		}
		return fromSorted(sortPairs(pairs))
	}
	large, o := *d.large, new(owner)
	for key := range remove.Keys() {
		large.remove(o, key)
	}
	for key, value := range put.walk {
		large.put(o, key, value)
	}
	edited := Datum{large: &large}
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
	case before == after:
		return Datum{}, Datum{}
	case before.Len() == 0 || after.Len() == 0:
		return before, after
	case !before.isLarge() && !after.isLarge():
		return flatDifference(before.flat, after.flat)
	case !before.isLarge() || !after.isLarge():
		return before.filter(func(k, v Atom) bool { return !after.hasPair(k, v) }),
			after.filter(func(k, v Atom) bool { return !before.hasPair(k, v) })
	}
	var gone, come []Pair
	diff(before.large.tree, after.large.tree, func(key Atom, was, is *Atom) bool {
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
	for key, value := range d.walk {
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
