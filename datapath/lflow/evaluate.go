package lflow

import of "kiln/datapath/openflow"

// A Logic has sets of packets, of the type S.
type Logic[S comparable] interface {
	Truth(holds bool) S
	And(a, b S) S
	Or(sets ...S) S
	Not(S) S
	// Is returns the packets whose field has the value's bits under the mask.
	Is(field of.Subfield, value, mask of.Value) S
	IsPort(field of.Subfield, name string) S
	InPortGroup(field of.Subfield, name string) S
	// InAddressSet is not sure if the set is missing, or has a member that makes no sense.
	InAddressSet(field of.Subfield, name string) (_ S, isSure bool)
	IsResident(port string) S
}

// Evaluate returns all packets that a chassis's flows for a match would take. It fails where Compile does, except for size.
func Evaluate[S comparable](m Match, effect Effect, logic Logic[S]) (packets S, ok bool) {
	e := evaluator[S]{Logic: logic, effect: effect, none: logic.Truth(false)}
	packets = e.evaluate(m, false)
	return packets, !e.hasFailed
}

// Member reads one of an address set. ok is false if it is no number, and fits if the field is too narrow for it.
func Member(text string, field of.Subfield) (value, mask of.Value, fits, ok bool) {
	c, err := scanMember(text)
	mask = of.Ones(field.Width)
	if c.masked {
		mask = c.mask
	}
	return c.value, mask, err == nil && c.bitLen() <= field.Width, err == nil
}

type evaluator[S comparable] struct {
	Logic[S]
	effect    Effect
	none      S
	hasFailed bool
}

func (e *evaluator[S]) evaluate(m Match, negated bool) S {
	switch m := m.(type) {
	case literal:
		return e.Truth(bool(m) != negated)
	case chassisResident:
		return e.negate(e.IsResident(m.port), negated)
	case variableTerm:
		return e.Truth(e.effect == Restricts)
	case negation:
		return e.evaluate(m.operand, !negated)
	case Flag:
		return e.compare(&comparison{m.field, equal, bitSet}, negated)
	case *comparison:
		return e.compare(m, negated)
	}
	j := m.(*junction)
	if j.all == negated {
		sets := make([]S, len(j.operands))
		for i, operand := range j.operands {
			sets[i] = e.evaluate(operand, negated)
		}
		return e.Or(sets...)
	}
	// Most flows are for another protocol, which shows at no cost.
	for _, operand := range j.operands {
		c, isComparison := operand.(*comparison)
		if isComparison && c.field.symbol.prerequisite != nil && e.evaluate(c.field.symbol.prerequisite, false) == e.none {
			return e.none
		}
	}
	set := e.Truth(true)
	for _, operand := range j.operands {
		set = e.And(set, e.evaluate(operand, negated))
		if set == e.none {
			break
		}
	}
	return set
}

func (e *evaluator[S]) negate(set S, negated bool) S {
	if negated {
		return e.Not(set)
	}
	return set
}

func (e *evaluator[S]) compare(m *comparison, negated bool) S {
	s, r := m.field.symbol, m.relation
	if negated {
		r ^= 1
	}
	if s.expansion != nil {
		return e.evaluate(s.expansion, (r == equal) == m.values[0].value.IsZero())
	}
	if s.nominal && r != equal {
		e.hasFailed = true
		return e.none
	}
	needed := e.Truth(true)
	if s.prerequisite != nil {
		needed = e.evaluate(s.prerequisite, false)
	}
	if needed == e.none {
		return needed
	}
	return e.And(needed, e.relate(m, r))
}

func (e *evaluator[S]) relate(m *comparison, r relation) S {
	place := m.field.place()
	if r != equal && r != notEqual {
		c := newCompiler(tinySets{}, e.effect)
		var sets []S
		for _, p := range c.patterns(m, r, place.Width) {
			sets = append(sets, e.Is(place, p.value, p.mask))
		}
		return e.Or(sets...)
	}
	set, isSure := e.in(m.field, m.values)
	if r == notEqual && !isSure && e.effect == Permits {
		return e.none
	}
	return e.negate(set, r == notEqual)
}

func (e *evaluator[S]) in(f field, values []constant) (_ S, isSure bool) {
	if len(values) > 1 {
		a, isSureOfA := e.in(f, values[:len(values)/2])
		b, isSureOfB := e.in(f, values[len(values)/2:])
		return e.Or(a, b), isSureOfA && isSureOfB
	}
	switch value := values[0]; value.form {
	case formString:
		return e.IsPort(f.place(), value.text), true
	case formPortGroup:
		return e.InPortGroup(f.place(), value.text), true
	case formAddressSet:
		return e.InAddressSet(f.place(), value.text)
	case formVariable:
		return e.none, false
	}
	p := values[0].pattern(f)
	return e.Is(f.place(), p.value, p.mask), true
}

// Names calls visit with the name of each field, predicate and address set in a match. A set's name begins with $.
func Names(m Match, visit func(string)) {
	switch m := m.(type) {
	case Flag:
		visit(m.symbol.name)
	case *comparison:
		visit(m.field.symbol.name)
		for _, value := range m.values {
			if value.form == formAddressSet {
				visit("$" + value.text)
			}
		}
	case negation:
		Names(m.operand, visit)
	case *junction:
		for _, operand := range m.operands {
			Names(operand, visit)
		}
	}
}
