package reach

import (
	"slices"

	"kiln/agent/reach/bdd"
	of "kiln/datapath/openflow"
)

// A word is the value of a field, as a function of the packet that was sent. It never changes.
type word struct {
	// constant has the bits that are in no part.
	constant of.Value
	parts    []part
	// choice is set if the word is just that.
	choice *operand
}

// A part is the bits under a mask. They are an operand's, shifted left.
type part struct {
	*operand
	shift int
	mask  of.Value
}

// An operand is a variable of the packet, or else a choice.
type operand struct {
	variable bdd.Variable
	// alternatives cover the packets that have come this way. Their sets may hold others too.
	alternatives []alternative
	// overlaps means that the first one with a packet counts. Such a choice is only split, and never tested.
	overlaps bool

	groups []*group
	// constants finds the groups by their bits under a mask.
	constants map[of.Value]map[of.Value][]*group
	variables []*group
	tested    map[pattern]set
	unions    map[[2]int]set
}

type alternative struct {
	when  set
	value *word
}

// A group is the alternatives with one value.
type group struct {
	value *word
	sets  []set
}

type pattern struct{ value, mask of.Value }

var zero = &word{}

func constant(value of.Value) *word { return &word{constant: value} }

func number(n uint64) *word { return constant(of.Number(n)) }

func variable(v bdd.Variable) *word {
	return &word{parts: []part{{operand: &operand{variable: v}, mask: of.Ones(v.Width)}}}
}

func (w *word) isConstant() bool { return len(w.parts) == 0 }

func (w *word) equals(other *word) bool {
	return w == other || w.constant == other.constant && slices.Equal(w.parts, other.parts)
}

func shift(v of.Value, left int) of.Value {
	if left < 0 {
		return v.Shr(-left)
	}
	return v.Shl(left)
}

// masked keeps some bits, and moves them left.
func (w *word) masked(mask of.Value, left int) *word {
	all := w.constant
	for _, p := range w.parts {
		all = all.Or(p.mask)
	}
	if left == 0 && all.And(mask) == all {
		return w
	}
	result := constant(shift(w.constant.And(mask), left))
	for _, p := range w.parts {
		if kept := p.mask.And(mask); !kept.IsZero() {
			result.parts = append(result.parts, part{operand: p.operand, shift: p.shift + left, mask: shift(kept, left)})
		}
	}
	return result
}

// or takes words that have no bit in common.
func (w *word) or(other *word) *word {
	switch {
	case w.equals(zero):
		return other
	case other.equals(zero):
		return w
	}
	return &word{constant: w.constant.Or(other.constant), parts: slices.Concat(w.parts, other.parts)}
}

func differing(a, b of.Value) of.Value { return a.And(b.Not()).Or(b.And(a.Not())) }

// choose computes nothing yet, so a field that no flow reads costs little. The bits on which all agree stay as they are.
func choose(alternatives []alternative) *word {
	first := alternatives[0].value
	if !slices.ContainsFunc(alternatives, func(a alternative) bool { return !a.value.equals(first) }) {
		return first
	}
	shared := slices.Clone(first.parts)
	for _, a := range alternatives {
		shared = slices.DeleteFunc(shared, func(p part) bool { return !slices.Contains(a.value.parts, p) })
	}
	var mask of.Value
	for _, a := range alternatives {
		mask = mask.Or(differing(first.constant, a.value.constant))
		for _, p := range a.value.parts {
			if !slices.Contains(shared, p) {
				mask = mask.Or(p.mask)
			}
		}
	}
	choice := &operand{alternatives: alternatives}
	return &word{constant: first.constant.And(mask.Not()), parts: append(shared, part{operand: choice, mask: mask}), choice: choice}
}

func (o *operand) grouped() []*group {
	if o.groups != nil {
		return o.groups
	}
	byValue, byWord := make(map[of.Value]*group, len(o.alternatives)), map[*word]*group{}
	for _, a := range o.alternatives {
		g := byWord[a.value]
		if a.value.isConstant() {
			g = byValue[a.value.constant]
		}
		if g == nil {
			g = &group{value: a.value}
			o.groups = append(o.groups, g)
			if a.value.isConstant() {
				byValue[a.value.constant] = g
			} else {
				byWord[a.value] = g
				o.variables = append(o.variables, g)
			}
		}
		g.sets = append(g.sets, a.when)
	}
	return o.groups
}

func (s *Space) when(g *group) set {
	if len(g.sets) > 1 {
		g.sets = []set{s.Union(g.sets...)}
	}
	return g.sets[0]
}

// where returns the packets for which a word has a value's bits under a mask.
func (s *Space) where(w *word, value, mask of.Value) set {
	fixed := mask
	for _, p := range w.parts {
		fixed = fixed.And(p.mask.Not())
	}
	if w.constant.And(fixed) != value.And(fixed) {
		return bdd.Empty
	}
	result := bdd.All
	for _, p := range w.parts {
		if tested := mask.And(p.mask); !tested.IsZero() && result != bdd.Empty {
			result = s.And(result, s.test(p.operand, pattern{shift(value.And(tested), -p.shift), shift(tested, -p.shift)}))
		}
	}
	return result
}

func (s *Space) is(w *word, n uint64) set { return s.where(w, of.Number(n), of.Ones(128)) }

func (s *Space) test(o *operand, p pattern) set {
	result, isKnown := o.tested[p]
	if isKnown {
		return result
	}
	if o.alternatives == nil {
		result = s.Masked(o.variable, p.value, p.mask)
	} else {
		var sets []set
		for _, g := range o.constantsUnder(p.mask)[p.value] {
			sets = append(sets, s.when(g))
		}
		for _, g := range o.variables {
			if inner := s.where(g.value, p.value, p.mask); inner != bdd.Empty {
				sets = append(sets, s.And(s.when(g), inner))
			}
		}
		result = s.Union(sets...)
	}
	if o.tested == nil {
		o.tested = map[pattern]set{}
	}
	o.tested[p] = result
	return result
}

func (o *operand) constantsUnder(mask of.Value) map[of.Value][]*group {
	index, isKnown := o.constants[mask]
	if isKnown {
		return index
	}
	index = map[of.Value][]*group{}
	for _, g := range o.grouped() {
		if g.value.isConstant() {
			bits := g.value.constant.And(mask)
			index[bits] = append(index[bits], g)
		}
	}
	if o.constants == nil {
		o.constants = map[of.Value]map[of.Value][]*group{}
	}
	o.constants[mask] = index
	return index
}

// The rest is for words that only ever choose among numbers, such as ports.

// translate returns a function of a word.
func translate(w *word, f func(uint64) uint64) *word {
	known := map[*word]*word{}
	var visit func(*word) *word
	visit = func(w *word) *word {
		if w.choice == nil {
			return number(f(w.constant.Lo))
		}
		if known[w] == nil {
			alternatives := slices.Clone(w.choice.alternatives)
			for i, a := range alternatives {
				alternatives[i].value = visit(a.value)
			}
			known[w] = choose(alternatives)
		}
		return known[w]
	}
	return visit(w)
}

// values returns all that a word may have, each once.
func values(w *word) (list []uint64) {
	isListed := map[uint64]bool{}
	translate(w, func(n uint64) uint64 {
		if !isListed[n] {
			list = append(list, n)
		}
		isListed[n] = true
		return 0
	})
	return list
}

// expand returns the union of each value's packets with what f makes of that value.
func (s *Space) expand(w *word, f func(uint64) set) set {
	known := map[*word]set{}
	var visit func(*word) set
	visit = func(w *word) set {
		if w.choice == nil {
			return f(w.constant.Lo)
		}
		result, isKnown := known[w]
		if isKnown {
			return result
		}
		var sets []set
		for _, g := range w.choice.grouped() {
			if inner := visit(g.value); inner != bdd.Empty {
				sets = append(sets, s.And(s.when(g), inner))
			}
		}
		known[w] = s.Union(sets...)
		return known[w]
	}
	return visit(w)
}

// split divides packets by a word's value. A value may come more than once.
func (s *Space) split(w *word, packets set, yield func(uint64, set)) {
	if w.choice == nil {
		yield(w.constant.Lo, packets)
		return
	}
	o := w.choice
	var visit func(first, end int)
	visit = func(first, end int) {
		if !s.Meet(packets, s.unionOf(o, first, end)) {
			return
		}
		if o.overlaps && s.Size() > s.namesUntil {
			taken := s.And(packets, s.unionOf(o, first, end))
			packets = s.Minus(packets, taken)
			yield(manyCauses, taken)
			return
		}
		if middle := (first + end) / 2; middle > first {
			visit(first, middle)
			visit(middle, end)
			return
		}
		g := o.grouped()[first]
		taken := s.And(packets, s.when(g))
		if o.overlaps {
			packets = s.Minus(packets, taken)
		}
		s.split(g.value, taken, yield)
	}
	visit(0, len(o.grouped()))
}

func (s *Space) unionOf(o *operand, first, end int) set {
	middle := (first + end) / 2
	if middle == first {
		return s.when(o.grouped()[first])
	}
	if o.unions == nil {
		o.unions = map[[2]int]set{}
	}
	union, isKnown := o.unions[[2]int{first, end}]
	if !isKnown {
		union = s.Or(s.unionOf(o, first, middle), s.unionOf(o, middle, end))
		o.unions[[2]int{first, end}] = union
	}
	return union
}
