package bdd

import (
	"iter"

	of "kiln/datapath/openflow"
)

// A Variable is some adjacent bits, with the most significant first.
type Variable struct {
	First Level
	Width int
}

func (v Variable) end() Level { return v.First + Level(v.Width) }

// Next returns the variable that follows.
func (v Variable) Next(width int) Variable { return Variable{First: v.end(), Width: width} }

func bitOf(value of.Value, n int) bool {
	if n >= 64 {
		return value.Hi>>(n-64)&1 == 1
	}
	return value.Lo>>n&1 == 1
}

// Masked returns the strings in which a variable has the value's bits under the mask.
func (s *Store) Masked(v Variable, value, mask of.Value) Set {
	return s.MaskedAbove(All, v, value, mask)
}

// MaskedAbove is Masked within a set, to which only later bits matter.
func (s *Store) MaskedAbove(set Set, v Variable, value, mask of.Value) Set {
	if set == Empty {
		return set
	}
	for n := range v.Width {
		level := v.end() - 1 - Level(n)
		switch {
		case !bitOf(mask, n):
		case bitOf(value, n):
			set = s.make(level, Empty, set)
		default:
			set = s.make(level, set, Empty)
		}
	}
	return set
}

// Is returns the strings in which a variable has a value.
func (s *Store) Is(v Variable, value of.Value) Set { return s.Masked(v, value, of.Ones(v.Width)) }

// Between includes both ends.
func (s *Store) Between(v Variable, first, last of.Value) Set {
	above, below := All, All
	for n := range v.Width {
		level := v.end() - 1 - Level(n)
		if bitOf(first, n) {
			above = s.make(level, Empty, above)
		} else {
			above = s.make(level, above, All)
		}
		if bitOf(last, n) {
			below = s.make(level, All, below)
		} else {
			below = s.make(level, below, Empty)
		}
	}
	return s.And(above, below)
}

// A Span is the values of a variable from First to Last, with which the later bits are all in Rest.
type Span struct {
	First, Last of.Value
	Rest        Set
}

// Spans yields a set in order of a variable, before which no bit may matter to it. Neighbours differ in their Rest.
func (s *Store) Spans(set Set, v Variable) iter.Seq[Span] {
	return func(yield func(Span) bool) {
		var open Span
		var visit func(set Set, prefix of.Value, left int) bool
		visit = func(set Set, prefix of.Value, left int) bool {
			if s.nodes[set].level < v.end() {
				low, high := s.halves(set, v.end()-Level(left))
				return visit(low, prefix, left-1) && visit(high, prefix.Or(of.Ones(1).Shl(left-1)), left-1)
			}
			last := prefix.Or(of.Ones(left))
			if set == open.Rest {
				open.Last = last
				return true
			}
			closed := open
			open = Span{First: prefix, Last: last, Rest: set}
			return closed.Rest == Empty || yield(closed)
		}
		if visit(set, of.Value{}, v.Width) && open.Rest != Empty {
			yield(open)
		}
	}
}

// At returns the later bits that a set has with one value of a variable, before which no bit may matter to it.
func (s *Store) At(set Set, v Variable, value of.Value) Set {
	for n := s.nodes[set]; n.level < v.end(); n = s.nodes[set] {
		set = n.low
		if bitOf(value, int(v.end()-1-n.level)) {
			set = n.high
		}
	}
	return set
}

// Parts divides a set by what follows a variable, before which no bit may matter to it. It returns each
// different set of later bits, in order of appearance, with the set of the variable's values that lead to it.
func (s *Store) Parts(set Set, v Variable) (rests []Set, heads map[Set]Set) {
	type head struct{ rest, values Set }
	known := map[Set][]head{}
	var visit func(Set) []head
	visit = func(set Set) []head {
		n := s.nodes[set]
		if set == Empty {
			return nil
		} else if n.level >= v.end() {
			return []head{{set, All}}
		} else if list, isKnown := known[set]; isKnown {
			return list
		}
		low, high := visit(n.low), visit(n.high)
		highs := make(map[Set]Set, len(high))
		for _, h := range high {
			highs[h.rest] = h.values
		}
		var list []head
		for _, h := range low {
			list = append(list, head{h.rest, s.make(n.level, h.values, highs[h.rest])})
			delete(highs, h.rest)
		}
		for _, h := range high {
			if highs[h.rest] != Empty {
				list = append(list, head{h.rest, s.make(n.level, Empty, h.values)})
			}
		}
		known[set] = list
		return list
	}
	heads = map[Set]Set{}
	for _, h := range visit(set) {
		rests = append(rests, h.rest)
		heads[h.rest] = h.values
	}
	return rests, heads
}
