package derive

import (
	"iter"
	"slices"
)

// Index groups the entries of a table by a value computed from each. An entry
// is in at most one group; for more, emit a relation and index that.
type Index[I, K comparable, V any] struct {
	table  *Table[K, V]
	by     func(K, V) (I, bool)
	order  func(a, b K) int
	groups map[I]*group[K]
	// stuck holds the keys at which by has panicked, and where each has stayed.
	stuck map[K]membership[I]
	// watchers are called while the key is in its group, on joining and on
	// leaving alike, so that a Join of an index with itself sees (key, key).
	watchers []func(at I, key K, joined bool)
}

// NewIndex declares an index of table. An entry for which by returns false is
// left out.
func NewIndex[I, K comparable, V any](table *Table[K, V], by func(key K, value V) (I, bool)) *Index[I, K, V] {
	x := &Index[I, K, V]{table: table, by: by, order: orderOf[K](), groups: map[I]*group[K]{}, stuck: map[K]membership[I]{}}
	table.Watch(x.follow)
	return x
}

// ByLeft indexes a relation by the left half of its keys.
func ByLeft[L, R comparable, V any](relation *Table[Pair[L, R], V]) *Index[L, Pair[L, R], V] {
	return NewIndex(relation, func(key Pair[L, R], _ V) (L, bool) { return key.Left, true })
}

// ByRight indexes a relation by the right half of its keys.
func ByRight[L, R comparable, V any](relation *Table[Pair[L, R], V]) *Index[R, Pair[L, R], V] {
	return NewIndex(relation, func(key Pair[L, R], _ V) (R, bool) { return key.Right, true })
}

// Keys returns the keys of a group, in order. The run is repeated when a key
// joins or leaves the group, but not when a value changes.
func (x *Index[I, K, V]) Keys(r *Run, at I) []K {
	keys := slices.Clone(x.read(r, at).keys)
	slices.SortFunc(keys, x.order)
	return keys
}

// Count returns the size of a group, with the same dependency as Keys.
func (x *Index[I, K, V]) Count(r *Run, at I) int { return len(x.read(r, at).keys) }

// All yields the entries of a group in order of key. The run depends on the
// group and on each value that it is given.
func (x *Index[I, K, V]) All(r *Run, at I) iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		for _, key := range x.Keys(r, at) {
			if value := x.table.OrZero(r, key); !yield(key, value) {
				return
			}
		}
	}
}

// First returns the entry of a group that has the least key. It suits an index
// that is meant to be unique.
func (x *Index[I, K, V]) First(r *Run, at I) (key K, value V, ok bool) {
	if keys := x.read(r, at).keys; len(keys) > 0 {
		key = slices.MinFunc(keys, x.order)
		value, ok = x.table.Get(r, key)
	}
	return key, value, ok
}

func (x *Index[I, K, V]) read(r *Run, at I) *group[K] {
	r.mustFollow(x.table.rank, x.table.name)
	g := x.groups[at]
	if g == nil {
		g = &group[K]{}
		g.vacate = func() { delete(x.groups, at) }
		x.groups[at] = g
	}
	r.read(&g.cell)
	return g
}

type membership[I comparable] struct {
	group I
	isIn  bool
}

func (x *Index[I, K, V]) follow(c Change[K, V]) {
	from, wasStuck := x.stuck[c.Key]
	if c.Had && !wasStuck {
		from.group, from.isIn, _ = x.groupOf(c.Key, c.Old)
	}
	var to membership[I]
	var failure string
	if c.Has {
		to.group, to.isIn, failure = x.groupOf(c.Key, c.New)
	}
	if failure != "" {
		x.stuck[c.Key] = from
		x.report(c.Key, failure)
		return
	}
	if wasStuck {
		delete(x.stuck, c.Key)
		x.report(c.Key, "")
	}
	if from == to {
		return
	}
	if from.isIn {
		x.leave(from.group, c.Key)
	}
	if to.isIn {
		x.join(to.group, c.Key)
	}
}

func (x *Index[I, K, V]) groupOf(key K, value V) (at I, ok bool, failure string) {
	defer func() {
		if cause := recover(); cause != nil {
			failure = describePanic("index of "+x.table.name, cause)
		}
	}()
	at, ok = x.by(key, value)
	return at, ok, ""
}

func (x *Index[I, K, V]) report(key K, failure string) {
	var problems []problem
	if failure != "" {
		problems = []problem{{subject: x.table.subject(key), message: failure, isPanic: true}}
	}
	x.table.engine.problems.replace(Pair[*Index[I, K, V], K]{x, key}, problems)
}

func (x *Index[I, K, V]) join(at I, key K) {
	g := x.groups[at]
	if g == nil {
		g = &group[K]{}
		x.groups[at] = g
	}
	g.vacate = nil
	g.add(key)
	g.invalidate()
	for _, watcher := range x.watchers {
		watcher(at, key, true)
	}
}

func (x *Index[I, K, V]) leave(at I, key K) {
	for _, watcher := range x.watchers {
		watcher(at, key, false)
	}
	g := x.groups[at]
	g.drop(key)
	g.invalidate()
	if len(g.keys) == 0 {
		g.vacate = func() { delete(x.groups, at) }
		g.vacateIfUnread()
	}
}

func (x *Index[I, K, V]) members(at I) []K {
	if g := x.groups[at]; g != nil {
		return g.keys
	}
	return nil
}

// A group is a set of keys. Most hold one or two, so only a large one pays for
// a map.
type group[K comparable] struct {
	cell
	keys     []K
	position map[K]int
}

const largeGroup = 16

func (g *group[K]) add(key K) {
	if g.position == nil && len(g.keys) == largeGroup {
		g.position = make(map[K]int, 2*largeGroup)
		for i, k := range g.keys {
			g.position[k] = i
		}
	}
	if g.position != nil {
		g.position[key] = len(g.keys)
	}
	g.keys = append(g.keys, key)
}

func (g *group[K]) drop(key K) {
	last := len(g.keys) - 1
	at, mapped := g.position[key]
	if mapped {
		g.position[g.keys[last]] = at
		delete(g.position, key)
	} else {
		at = slices.Index(g.keys, key)
	}
	g.keys[at] = g.keys[last]
	g.keys = slices.Delete(g.keys, last, last+1)
}
