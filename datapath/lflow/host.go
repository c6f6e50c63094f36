package lflow

import (
	"slices"
	"strings"

	of "kiln/datapath/openflow"
)

// A Host is an Env for one pipeline of a real chassis. With it, the compiler leaves out the ports whose
// packets never take that pipeline here, and leaves large sets as names, for the caller to join with their members.
type Host interface {
	Env
	Pipeline() Pipeline
	// IsElsewhere reports whether a port's own pipelines run only on other chassis.
	IsElsewhere(port string) bool
	// LocalPorts is PortGroup without those.
	LocalPorts(group string) []string
	IsLarge(SetPart) bool
}

// A SetPart is a set, or only the local ports of a port group.
type SetPart struct {
	SetName
	IsLocal bool
}

// A SetTest takes the packets whose field is in any of some sets.
type SetTest struct {
	Field SetField
	Sets  []SetPart
}

// A SetField makes the flows of a set's members. They test nothing else, so all the matches that have it share them.
type SetField struct {
	symbol *symbol
	// ordinal is not zero if the product tests the field again, since no flow may serve two clauses of a conjunction.
	ordinal uint8
}

// setFields are those that a large set is not spelt out for, each with the Ethernet type that it needs.
var setFields = map[string]uint16{
	"inport": 0, "outport": 0, "eth.src": 0, "eth.dst": 0,
	"ip4.src": 0x800, "ip4.dst": 0x800, "ip6.src": 0x86dd, "ip6.dst": 0x86dd, "arp.spa": 0x806, "arp.tpa": 0x806,
}

// mostSetTests bounds those of one product.
const mostSetTests = 8

// Name tells the field from any other.
func (f SetField) Name() string { return f.symbol.name + string(rune('0'+f.ordinal)) }

func (f SetField) place() of.Field { return f.symbol.place.Field }

func (f SetField) prerequisite() of.Match {
	if ethType := setFields[f.symbol.name]; ethType != 0 {
		return of.Match{}.With(of.EthType, of.Number(ethType))
	}
	return nil
}

// Port returns the match of a port group's member.
func (f SetField) Port(base of.Match, key uint32) of.Match {
	return f.member(base, pattern{of.Number(key), of.Ones(32)})
}

// Address returns the match of an address set's member.
func (f SetField) Address(base of.Match, text string) (of.Match, error) {
	whole := field{symbol: f.symbol, width: f.symbol.width}
	member, err := scanMember(text)
	if err == nil {
		err = whole.admits(member)
	}
	if err != nil {
		return nil, err
	}
	return f.member(base, member.pattern(whole)), nil
}

func (f SetField) member(base of.Match, p pattern) of.Match {
	m, _ := base.And(f.prerequisite())
	if f.ordinal > 0 || p.mask.IsZero() {
		// The bits above a zone's number are always zero, so a test of them only makes the flow another.
		m = m.WithMasked(DNATZoneField, of.Value{}, of.Number(uint32(f.ordinal)<<24|uint32(f.place())<<16))
	}
	return m.WithMasked(f.place(), p.value, p.mask)
}

// CompileOn is Compile for a chassis. A product with Sets takes the packets that pass those tests too. It has no clause only if
// its one test is all that it adds to base. With one clause, the alternatives are whole matches.
func CompileOn(host Host, base of.Match, m Match, effect Effect) (products []Product, skipped, err error) {
	c := newCompiler(host, effect)
	c.host, c.namesSets = host, true
	products = c.compile(base, m)
	if c.err != nil && c.hasNamed {
		// Many sets on each side make fewer products when they are spelt out.
		c = newCompiler(host, effect)
		c.host = host
		products = c.compile(base, m)
	}
	if c.err != nil {
		return nil, nil, c.err
	}
	return products, c.skipped, nil
}

// ownPort returns the field that names the port whose pipeline this is.
func (p Pipeline) ownPort() field {
	if p == Egress {
		return Outport.field
	}
	return Inport.field
}

func isOwnPort(host Host, f field) bool { return host != nil && f == host.Pipeline().ownPort() }

// Demands is what a match asks of a chassis before it looks at any packet.
type Demands struct {
	// Group, if not empty, must have a port whose pipeline runs there.
	Group string
	// Residents must be bound there.
	Residents []string
}

// MayDemand reports whether a match with this text could have any, without parsing it.
func MayDemand(text string) bool {
	return strings.Contains(text, "@") || strings.Contains(text, "is_chassis_resident")
}

// DemandsOf returns those that stand at the top of a match.
func DemandsOf(m Match, in Pipeline) (d Demands) {
	terms := []Match{m}
	if j, isJunction := m.(*junction); isJunction && j.all {
		terms = j.operands
	}
	for _, term := range terms {
		switch term := term.(type) {
		case chassisResident:
			d.Residents = append(d.Residents, term.port)
		case *comparison:
			if term.field == in.ownPort() && term.relation == equal && len(term.values) == 1 && term.values[0].form == formPortGroup {
				d.Group = term.values[0].text
			}
		}
	}
	return d
}

// IsElsewhere reports whether a match is only for ports whose pipeline does not run on a host. It reads no other set.
func IsElsewhere(host Host, m Match) bool {
	switch m := m.(type) {
	case *comparison:
		return m.relation == equal && isOwnPort(host, m.field) && !slices.ContainsFunc(m.values, func(value constant) bool {
			set, isSet := value.setName()
			if !isSet {
				return !host.IsElsewhere(value.text)
			}
			return !set.IsPortGroup || host.IsLarge(SetPart{SetName: set, IsLocal: true}) || len(host.LocalPorts(set.Name)) > 0
		})
	case *junction:
		return slices.ContainsFunc(m.operands, func(operand Match) bool { return IsElsewhere(host, operand) == m.all }) == m.all
	}
	return false
}

// nameLargeSets returns a test of a comparison's large sets, if it has any, and a comparison with its other values.
func (c *compiler) nameLargeSets(m *comparison) (tests []Product, rest *comparison) {
	if _, takesSets := setFields[m.field.symbol.name]; !c.namesSets || !takesSets || m.field.width != m.field.symbol.width {
		return nil, m
	}
	var large []SetPart
	var others []constant
	for _, value := range m.values {
		set, isSet := value.setName()
		part := SetPart{SetName: set, IsLocal: isOwnPort(c.host, m.field)}
		if isSet && set.IsPortGroup == (m.field.width == 0) && c.host.IsLarge(part) {
			large = append(large, part)
		} else {
			others = append(others, value)
		}
	}
	if len(large) == 0 {
		return nil, m
	}
	c.hasNamed = true
	test := SetTest{Field: SetField{symbol: m.field.symbol}, Sets: large}
	return []Product{{Sets: []SetTest{test}}}, &comparison{field: m.field, relation: m.relation, values: others}
}

// uniteSets makes one product of those that differ only in the sets of their one test.
func uniteSets(products []Product) (united []Product) {
	type kind struct {
		base  string
		field SetField
	}
	positions := map[kind]int{}
	for _, p := range products {
		if len(p.Sets) != 1 || len(p.Clauses) > 0 {
			united = append(united, p)
			continue
		}
		test := p.Sets[0]
		k := kind{base: p.Base.Key(), field: test.Field}
		at, isKnown := positions[k]
		if !isKnown {
			at = len(united)
			positions[k] = at
			united = append(united, Product{Base: p.Base, Sets: []SetTest{{Field: test.Field}}})
		}
		united[at].Sets[0].Sets = append(united[at].Sets[0].Sets, test.Sets...)
	}
	return united
}

// finishSets gives a product with sets the form that CompileOn describes.
func (c *compiler) finishSets(p Product, base of.Match) Product {
	if len(p.Sets) > mostSetTests {
		c.err = errExplodes
	}
	p.Sets = slices.Clone(p.Sets)
	for i, test := range p.Sets {
		place := test.Field.place()
		tests := func(m of.Match) bool { return !m.Term(place).Mask.IsZero() }
		isRepeated := tests(p.Base) ||
			slices.ContainsFunc(p.Clauses, func(clause []of.Match) bool { return slices.ContainsFunc(clause, tests) }) ||
			slices.ContainsFunc(p.Sets[:i], func(earlier SetTest) bool { return earlier.Field.place() == place })
		if isRepeated {
			p.Sets[i].Field.ordinal = uint8(i + 1)
		}
		c.spend(len(test.Sets))
	}
	if len(p.Sets) == 1 && len(p.Clauses) == 1 && len(p.Clauses[0]) == 1 {
		bare, _ := base.And(p.Sets[0].Field.prerequisite())
		if slices.Equal(bare, p.Clauses[0][0]) {
			p.Clauses = nil
		}
	}
	return p
}

// Prerequisites returns the terms of a match that Open vSwitch may ask for before it takes a flow's actions.
func Prerequisites(m of.Match) of.Match {
	return slices.DeleteFunc(slices.Clone(m), func(t of.Term) bool {
		return !isProtocol(t.Field) && t.Field != DatapathField && t.Field != of.CTState && t.Field != of.VLANTCI && t.Field != of.IPFrag
	})
}
