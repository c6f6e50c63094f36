// Package bdd holds sets of bit strings as reduced, ordered binary decision diagrams.
// Equal sets are equal numbers, and an operation costs as much as the diagrams, however many strings they stand for.
package bdd

import (
	"errors"
	"math"
)

// A Set belongs to the Store that made it.
type Set uint32

// Every Store has these.
const (
	Empty Set = iota
	All
)

// A Level numbers a bit. The smallest is tested first.
type Level uint32

const bottom Level = math.MaxUint32

// ErrFull is the panic of a Store that has reached its limit.
var ErrFull = errors.New("too many distinct sets")

type node struct {
	level     Level
	low, high Set
	// parent is the first node of which this is the younger child.
	parent Set
}

func (n *node) equals(other node) bool {
	return n.level == other.level && n.low == other.low && n.high == other.high
}

type operation uint32

const (
	and operation = iota + 1
	or
	minus
	apart
)

type result struct {
	op      operation
	a, b, r Set
}

// A Store frees nothing until it is dropped. It is not safe for concurrent use.
type Store struct {
	nodes []node
	// unique finds by their content the nodes that are no child's parent. Those are few, and each search there misses the CPU's cache.
	unique []Set
	listed int
	// results forgets an operation when another needs its place.
	results []result
	limit   int
}

// New returns a Store for at most so many nodes, of about 30 bytes each.
func New(limit int) *Store {
	const first = 1 << 12
	s := &Store{nodes: make([]node, 2, first), unique: make([]Set, first), results: make([]result, first), limit: limit}
	s.nodes[Empty].level = bottom
	s.nodes[All].level = bottom
	return s
}

// SetLimit replaces the one that New was given.
func (s *Store) SetLimit(limit int) { s.limit = limit }

// Size counts the nodes.
func (s *Store) Size() int { return len(s.nodes) }

func hash(a, b, c uint32) uint64 {
	h := (uint64(a)<<32|uint64(b))*0x9e3779b97f4a7c15 + uint64(c)*0xc2b2ae3d27d4eb4f
	return (h ^ h>>31) * 0xbf58476d1ce4e5b9 >> 32
}

func (s *Store) growUnique() {
	s.unique = make([]Set, 2*len(s.unique))
	for id := All + 1; int(id) < len(s.nodes); id++ {
		n := s.nodes[id]
		if s.nodes[max(n.low, n.high)].parent != id {
			s.unique[s.slotOf(n)] = id
		}
	}
}

func (s *Store) growNodes() {
	const mostResults = 1 << 18
	s.nodes = append(make([]node, 0, min(4*len(s.nodes), s.limit)), s.nodes...)
	if len(s.results) < mostResults {
		s.results = make([]result, 4*len(s.results))
	}
}

func (s *Store) slotOf(n node) uint64 {
	mask := uint64(len(s.unique) - 1)
	slot := hash(uint32(n.low), uint32(n.high), uint32(n.level)) & mask
	for s.unique[slot] != Empty && !s.nodes[s.unique[slot]].equals(n) {
		slot = (slot + 1) & mask
	}
	return slot
}

func (s *Store) make(level Level, low, high Set) Set {
	if low == high {
		return low
	}
	n := node{level: level, low: low, high: high}
	child := max(low, high)
	id := s.nodes[child].parent
	if id == Empty {
		id = s.add(n)
		s.nodes[child].parent = id
		return id
	}
	if s.nodes[id].equals(n) {
		return id
	}
	slot := s.slotOf(n)
	if s.unique[slot] != Empty {
		return s.unique[slot]
	}
	id = s.add(n)
	s.unique[slot] = id
	s.listed++
	if 2*s.listed > len(s.unique) {
		s.growUnique()
	}
	return id
}

func (s *Store) add(n node) Set {
	if len(s.nodes) >= s.limit {
		panic(ErrFull)
	}
	if len(s.nodes) == cap(s.nodes) {
		s.growNodes()
	}
	s.nodes = append(s.nodes, n)
	return Set(len(s.nodes) - 1)
}

// halves returns what is left of a set if the bit is 0, and if it is 1. No earlier bit may matter to it.
func (s *Store) halves(set Set, level Level) (low, high Set) {
	n := s.nodes[set]
	if n.level != level {
		return set, set
	}
	return n.low, n.high
}

func (s *Store) place(op operation, a, b Set) *result {
	return &s.results[hash(uint32(a), uint32(b), uint32(op))&uint64(len(s.results)-1)]
}

// And returns the intersection.
func (s *Store) And(a, b Set) Set {
	switch {
	case a == Empty || b == All || a == b:
		return a
	case b == Empty || a == All:
		return b
	}
	return s.apply(and, min(a, b), max(a, b))
}

// Or returns the union.
func (s *Store) Or(a, b Set) Set {
	switch {
	case a == All || b == Empty || a == b:
		return a
	case b == All || a == Empty:
		return b
	}
	return s.apply(or, min(a, b), max(a, b))
}

// Minus returns what a has and b lacks.
func (s *Store) Minus(a, b Set) Set {
	switch {
	case a == Empty || b == All || a == b:
		return Empty
	case b == Empty:
		return a
	}
	return s.apply(minus, a, b)
}

func (s *Store) apply(op operation, a, b Set) Set {
	if known := s.place(op, a, b); known.op == op && known.a == a && known.b == b {
		return known.r
	}
	level := min(s.nodes[a].level, s.nodes[b].level)
	a0, a1 := s.halves(a, level)
	b0, b1 := s.halves(b, level)
	var r Set
	switch op {
	case and:
		r = s.make(level, s.And(a0, b0), s.And(a1, b1))
	case or:
		r = s.make(level, s.Or(a0, b0), s.Or(a1, b1))
	default:
		r = s.make(level, s.Minus(a0, b0), s.Minus(a1, b1))
	}
	*s.place(op, a, b) = result{op, a, b, r}
	return r
}

// Meet reports whether two sets have a member in common, and makes no node.
func (s *Store) Meet(a, b Set) bool {
	switch {
	case a == Empty || b == Empty:
		return false
	case a == All || b == All || a == b:
		return true
	}
	if known := s.place(apart, a, b); known.op == apart && known.a == a && known.b == b {
		return false
	}
	level := min(s.nodes[a].level, s.nodes[b].level)
	a0, a1 := s.halves(a, level)
	b0, b1 := s.halves(b, level)
	if s.Meet(a0, b0) || s.Meet(a1, b1) {
		return true
	}
	*s.place(apart, a, b) = result{op: apart, a: a, b: b}
	return false
}

// Forget returns the strings that are in a set for some value of a variable.
func (s *Store) Forget(set Set, v Variable) Set {
	known := map[Set]Set{}
	var forget func(Set) Set
	forget = func(set Set) Set {
		n := s.nodes[set]
		if n.level >= v.end() {
			return set
		}
		r, isKnown := known[set]
		if isKnown {
			return r
		}
		if n.level >= v.First {
			r = s.Or(forget(n.low), forget(n.high))
		} else {
			r = s.make(n.level, forget(n.low), forget(n.high))
		}
		known[set] = r
		return r
	}
	return forget(set)
}
