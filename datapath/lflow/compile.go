package lflow

import (
	"fmt"

	of "kiln/datapath/openflow"
)

// Env resolves the names in a flow, for one datapath on one chassis.
type Env interface {
	// PortKey returns the tunnel key of a port or a multicast group.
	PortKey(name string) (uint32, bool)
	AddressSet(name string) (addresses []string, ok bool)
	PortGroup(name string) (ports []string, ok bool)
	IsResident(port string) bool
}

// Product is the packets that match Base and, in each clause, one alternative.
// In a compiled match it has no clause, or else several that make a conjunctive
// match, and each alternative with Base is a valid OpenFlow match.
type Product struct {
	Base    of.Match
	Clauses [][]of.Match
	// Sets come only from CompileOn.
	Sets []SetTest
}

// A logical flow may become MaxFlows OpenFlow flows, and flowsPerMember more for each
// value that it lists, up to MostFlows. So a large set fits, and a match that explodes does not.
const (
	MaxFlows       = 200_000
	flowsPerMember = 4
	MostFlows      = 1_000_000
)

var errExplodes = fmt.Errorf("the match needs more than %d OpenFlow flows and %d for each of its values, or more than %d",
	MaxFlows, flowsPerMember, MostFlows)

// Compile returns products that together take the packets which match both base and m.
// It returns skipped too: an address set that is missing, or a member that it had to leave out.
func Compile(base of.Match, m Match, effect Effect, env Env) (products []Product, skipped, err error) {
	c := newCompiler(env, effect)
	products = c.compile(base, m)
	if c.err != nil {
		return nil, nil, c.err
	}
	return products, c.skipped, nil
}

// workBudget bounds the pairs of matches that one compilation may try, at flowWork for each
// flow that it may make. Reading the member of a set is as much work as memberWork pairs.
const flowWork, workBudget, memberWork = 100, flowWork * MaxFlows, 20

type compiler struct {
	env Env
	// host is nil, or else the same as env.
	host                Host
	namesSets, hasNamed bool
	effect              Effect
	budget              int
	// flows is how many the match may become, and growth by how many its values can still raise that.
	flows, growth int
	// doubts counts the sets that were missing, and the members that made no sense.
	doubts       int
	skipped, err error
}

func newCompiler(env Env, effect Effect) compiler {
	return compiler{env: env, effect: effect, budget: workBudget, flows: MaxFlows, growth: MostFlows - MaxFlows}
}

func (c *compiler) compile(base of.Match, m Match) (products []Product) {
	for _, p := range c.expand(m, false) {
		if len(p.Clauses)+len(p.Sets) > 0 {
			products = append(products, c.finish(p.within(base))...)
		} else if whole, ok := p.Base.And(base); ok {
			products = append(products, Product{Base: whole})
		}
	}
	flows := 0
	for i, p := range products {
		flows += 1 + p.sum()
		if len(p.Sets) > 0 {
			products[i] = c.finishSets(p, base)
		}
	}
	if c.err == nil && flows > c.flows {
		c.err = errExplodes
	}
	return products
}

func (c *compiler) readMembers(count int) bool {
	more := min(flowsPerMember*count, c.growth)
	c.growth -= more
	c.flows += more
	c.budget += flowWork * more
	return c.spend(memberWork * count)
}

func (c *compiler) spend(work int) bool {
	c.budget -= work
	if c.budget < 0 && c.err == nil {
		c.err = errExplodes
	}
	return c.err == nil
}

var bitSet = []constant{numberConstant(1)}

func truth(holds bool) []Product {
	if holds {
		return []Product{{}}
	}
	return nil
}

// expand pushes negation down to the comparisons. A prerequisite is never
// negated: !(tcp.dst == 80) takes only TCP.
func (c *compiler) expand(m Match, negated bool) []Product {
	if !c.spend(1) {
		return nil
	}
	switch m := m.(type) {
	case literal:
		return truth(bool(m) != negated)
	case chassisResident:
		return truth(c.env.IsResident(m.port) != negated)
	case variableTerm:
		return truth(c.effect == Restricts)
	case negation:
		return c.expand(m.operand, !negated)
	case Flag:
		if m.symbol.expansion != nil && !negated {
			return m.symbol.compiled()
		}
		return c.compare(&comparison{m.field, equal, bitSet}, negated)
	case *comparison:
		return c.compare(m, negated)
	}
	j := m.(*junction)
	var result []Product
	for i, operand := range j.operands {
		next := c.expand(operand, negated)
		if j.all == negated {
			result = append(result, next...)
			continue
		}
		if i > 0 {
			next = c.both(result, next)
		}
		result = next
		if len(result) == 0 {
			break
		}
	}
	return result
}

func (c *compiler) compare(m *comparison, negated bool) []Product {
	s, r := m.field.symbol, m.relation
	if negated {
		r ^= 1 // opposites are declared in pairs
	}
	if s.expansion != nil {
		return c.expand(s.expansion, (r == equal) == m.values[0].value.IsZero())
	}
	if s.nominal && r != equal {
		c.err = fmt.Errorf("%v cannot be tested for inequality", m.field)
		return nil
	}
	result := c.productsOf(m, r)
	if s.prerequisite != nil {
		return c.both(s.compiled(), result)
	}
	return result
}

func (c *compiler) productsOf(m *comparison, r relation) (products []Product) {
	place := m.field.place()
	matchOf := func(p pattern) of.Match {
		return of.Match(nil).WithMasked(place.Field, p.value.Shl(place.Offset), p.mask.Shl(place.Offset))
	}
	if r == equal && len(m.values) == 1 && m.values[0].form < formString {
		return []Product{{Base: matchOf(m.values[0].pattern(m.field))}}
	}
	if r == equal {
		products, m = c.nameLargeSets(m)
	}
	var alternatives []of.Match
	for _, p := range c.patterns(m, r, place.Width) {
		alternatives = append(alternatives, matchOf(p))
	}
	return append(products, c.simplify(Product{Clauses: [][]of.Match{alternatives}})...)
}

// A pattern is the values whose bits under mask are those of value.
type pattern struct{ value, mask of.Value }

func (c *compiler) patterns(m *comparison, r relation, width int) []pattern {
	var set []pattern
	doubts := c.doubts
	for _, value := range m.values {
		before := len(set)
		set = c.appendMembers(set, m.field, value)
		if !c.readMembers(len(set) - before) {
			return nil
		}
	}
	switch r {
	case equal:
		return set
	case notEqual:
		if c.doubts > doubts && c.effect == Permits {
			return nil
		}
		return c.complement(nil, set, pattern{}, width)
	}
	if len(set) == 0 && c.effect == Restricts {
		return []pattern{{}}
	} else if len(set) == 0 {
		return nil
	}
	// A smaller value has the same high bits, and then a 0 where the bound has a 1.
	bound, isGreater := set[0].value, r == greater || r == greaterOrEqual
	var patterns []pattern
	lowest := 0
	if r == lessOrEqual || r == greaterOrEqual {
		// The bound and its neighbours are one pattern, if it is at the end of a block.
		for lowest < width && bound.And(of.Ones(1).Shl(lowest)).IsZero() == isGreater {
			lowest++
		}
		block := of.PrefixMask(width-lowest, width)
		patterns = append(patterns, pattern{bound.And(block), block})
	}
	for n := lowest; n < width; n++ {
		bit := of.Ones(1).Shl(n)
		above := of.PrefixMask(width-n-1, width)
		if bound.And(bit).IsZero() == isGreater {
			patterns = append(patterns, pattern{bound.And(above).Or(bound.Not().And(bit)), above.Or(bit)})
		}
	}
	return patterns
}

func (c *compiler) appendMembers(set []pattern, f field, value constant) []pattern {
	switch value.form {
	case formString:
		if isOwnPort(c.host, f) && c.host.IsElsewhere(value.text) {
			break
		}
		if key, ok := c.env.PortKey(value.text); ok || value.text == "none" {
			set = append(set, pattern{of.Number(key), of.Ones(32)})
		}
	case formVariable:
		// It has no value here, and so is like a set that is missing.
		c.doubts++
	case formPortGroup:
		for _, port := range c.portsOf(value.text, f) {
			set = c.appendMembers(set, f, stringConstant(port))
		}
	case formAddressSet:
		addresses, ok := c.env.AddressSet(value.text)
		if !ok {
			c.doubts++
			c.skipped = fmt.Errorf("there is no address set %s", value.text)
		}
		for _, text := range addresses {
			member, err := scanMember(text)
			if err != nil {
				c.doubts++
			} else {
				err = f.admits(member)
			}
			if err != nil {
				c.skipped = fmt.Errorf("address set %s: %w", value.text, err)
			} else {
				set = c.appendMembers(set, f, member)
			}
		}
	default:
		set = append(set, value.pattern(f))
	}
	return set
}

func (c *compiler) portsOf(group string, f field) []string {
	if isOwnPort(c.host, f) {
		return c.host.LocalPorts(group)
	}
	// A datapath has no row for a group with none of its ports.
	ports, _ := c.env.PortGroup(group)
	return ports
}

func (c constant) pattern(f field) pattern {
	if c.masked {
		return pattern{c.value, c.mask}
	}
	return pattern{c.value, of.Ones(f.width)}
}

// complement appends patterns for the values in region that set lacks. All of
// set overlaps region, whose bits from width up are decided.
func (c *compiler) complement(out, set []pattern, region pattern, width int) []pattern {
	if !c.spend(len(set) + 50) {
		return nil
	}
	if len(set) == 0 {
		return append(out, region)
	}
	var tested of.Value
	for _, p := range set {
		if p.mask.And(of.Ones(width)).IsZero() {
			return out
		}
		tested = tested.Or(p.mask.And(of.Ones(width)))
	}
	n := tested.BitLen() - 1
	bit := of.Ones(1).Shl(n)
	for _, value := range []of.Value{{}, bit} {
		var half []pattern
		for _, p := range set {
			if p.mask.And(bit).IsZero() || p.value.And(bit) == value {
				half = append(half, p)
			}
		}
		out = c.complement(out, half, pattern{region.value.Or(value), region.mask.Or(bit)}, n)
	}
	return out
}
