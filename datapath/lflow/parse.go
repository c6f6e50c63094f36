package lflow

import "slices"

// maxDepth bounds the nesting of a match or of actions.
const maxDepth = 100

type parser struct {
	lexer
	symbols symbolTable
	depth   int
}

func (t symbolTable) newParser(text string) *parser {
	p := &parser{lexer: lexer{rest: text}, symbols: t}
	p.advance()
	return p
}

// ParseMatch reads a match in the syntax of ovn-sb(5).
func ParseMatch(text string) (Match, error) { return symbols.parseMatch(text) }

func (t symbolTable) parseMatch(text string) (Match, error) {
	p := t.newParser(text)
	m := p.expression(false)
	if p.kind != endToken {
		p.unexpected("&&, || or the end")
	}
	if p.err != nil {
		return nil, p.err
	}
	return m, nil
}

func (p *parser) descend() (ascend func()) {
	p.depth++
	if p.depth > maxDepth {
		p.fail("nested more than %d deep", maxDepth)
	}
	return func() { p.depth-- }
}

// expression is told whether it stands under an odd number of negations.
func (p *parser) expression(negated bool) Match {
	defer p.descend()()
	operands := []Match{p.operand(negated)}
	operator := p.text
	if operator != "&&" && operator != "||" {
		return operands[0]
	}
	for p.accept(operator) {
		operands = append(operands, p.operand(negated))
	}
	if p.text == "&&" || p.text == "||" {
		p.fail("&& and || need parentheses when they are used together")
	}
	return join(operator == "&&", operands)
}

func (p *parser) operand(negated bool) Match {
	if !p.accept("!") {
		return p.primary(negated)
	}
	isGroup := p.text == "("
	m := p.primary(!negated)
	if _, relational := m.(*comparison); relational && !isGroup {
		p.fail("! needs parentheses around a comparison")
	}
	return Not(m)
}

func (p *parser) primary(negated bool) Match {
	switch {
	case p.accept("("):
		defer p.expect(")")
		return p.expression(negated)
	case p.accept("is_chassis_resident"):
		p.expect("(")
		port := p.constant
		if p.kind != constantToken || port.form != formString {
			p.unexpected("the name of a port")
		}
		p.advance()
		p.expect(")")
		return IsChassisResident(port.text)
	case p.kind == nameToken:
		f := p.field()
		if r, ok := p.relation(); ok {
			values, isSet := p.constants()
			return p.comparison(f, r, values, isSet, negated)
		}
		if f.width != 1 {
			p.fail("%v is no single bit, so it needs a comparison", f)
		}
		p.comparison(f, equal, []constant{numberConstant(1)}, false, negated)
		return Flag{f}
	}
	return p.constantFirst(negated)
}

func (p *parser) constantFirst(negated bool) Match {
	values, isSet := p.constants()
	left, ok := p.relation()
	if !ok && !isSet && len(values) == 1 && values[0].form == formVariable {
		return variableTerm{values[0].text}
	}
	if !ok {
		if isSet || len(values) != 1 || values[0] != numberConstant(0) && values[0] != numberConstant(1) {
			p.unexpected("a comparison")
			return False
		}
		return literal(values[0] == numberConstant(1))
	}
	f := p.field()
	turned := [...]relation{equal, notEqual, greater, lessOrEqual, less, greaterOrEqual}[left]
	m := p.comparison(f, turned, values, isSet, negated)
	right, ok := p.relation()
	if !ok {
		return m
	}
	isRising := func(r relation) bool { return r == less || r == lessOrEqual }
	if left <= notEqual || right <= notEqual || isRising(left) != isRising(right) {
		p.fail("a range must be like 1 < x < 5 or 5 > x > 1")
	}
	values, isSet = p.constants()
	return And(m, p.comparison(f, right, values, isSet, negated))
}

func (p *parser) relation() (relation, bool) {
	for r := range lessOrEqual + 1 {
		if p.accept(r.String()) {
			return r, true
		}
	}
	return 0, false
}

// field returns some field even after an error, so that callers need not check.
func (p *parser) field() field {
	s := p.symbols[p.text]
	if s == nil {
		p.unexpected("the name of a field")
		return field{symbol: &symbol{}}
	}
	p.advance()
	f := field{symbol: s, width: s.width}
	if !p.accept("[") {
		return f
	}
	low := p.integer()
	high := low
	if p.accept("..") {
		high = p.integer()
	}
	p.expect("]")
	if low > high || high >= s.width || s.nominal && high-low+1 != s.width {
		p.fail("%s has no bits %d to %d that can be used apart", s.name, low, high)
		return f
	}
	return f.bits(low, high)
}

func (p *parser) integer() int {
	c := p.constant
	if p.kind != constantToken || c.form != formDecimal || c.masked || c.value.Lo > 1<<16 {
		p.unexpected("a small number")
		return 0
	}
	p.advance()
	return int(c.value.Lo)
}

func (p *parser) constants() (values []constant, isSet bool) {
	isSet = p.accept("{")
	for p.err == nil {
		if p.kind != constantToken {
			p.unexpected("a constant")
			break
		}
		p.constant.isBraced = isSet && p.constant.form == formVariable
		values = append(values, p.constant)
		p.advance()
		if !isSet {
			break
		}
		p.accept(",")
		if p.accept("}") {
			break
		}
	}
	return values, isSet
}

func (p *parser) comparison(f field, r relation, values []constant, isSet, negated bool) Match {
	if p.err != nil {
		return False
	}
	for _, c := range values {
		if err := f.admits(c); err != nil {
			p.fail("%w", err)
		}
	}
	first := values[0]
	switch isPredicate := f.symbol.expansion != nil; {
	case r > notEqual && (f.symbol.nominal || isPredicate):
		p.fail("%v can be compared only with == and !=", f)
	case r > notEqual && (isSet || first.masked || first.form == formAddressSet):
		p.fail("a set or a mask can be compared only with == and !=")
	case isPredicate && (len(values) > 1 || first.masked || first.form > formString):
		p.fail("the predicate %v can be compared only with 0 or 1", f)
	case f.symbol.nominal && isPredicate && (r == equal) != negated != !first.value.IsZero(),
		f.symbol.nominal && !isPredicate && (r == equal) == negated:
		p.fail("%v cannot be tested for inequality, as Open vSwitch cannot match its bits apart", f)
	}
	return &comparison{field: f, relation: r, values: slices.Clip(values)}
}
