package lflow

import "slices"

// ParseActions reads actions in the syntax of ovn-sb(5).
func ParseActions(text string) (Actions, error) {
	p := symbols.newParser(text)
	list := p.actions()
	if p.kind != endToken {
		p.unexpected("an action")
	}
	if p.err != nil {
		return nil, p.err
	}
	return list, nil
}

func (p *parser) actions() (list Actions) {
	defer p.descend()()
	for p.kind == nameToken {
		list = append(list, p.action())
		p.expect(";")
	}
	if len(list) > 1 && slices.Contains(list, Action(Drop)) {
		p.fail("drop must be the only action")
	}
	return list
}

func (p *parser) action() Action {
	name := p.text
	if _, isBlock := blocks[name]; isBlock && p.peek() == "{" {
		p.advance()
		p.expect("{")
		defer p.expect("}")
		return &block{name, p.actions()}
	}
	switch {
	case p.symbols[name] != nil:
		return p.assignment()
	case p.peek() == "(" && name == string(Next):
		return p.jump()
	case p.peek() == "(":
		return p.call(field{})
	case name == "ct_commit":
		p.advance()
		return &block{name: name}
	case !slices.Contains([]keyword{Next, Output, Drop, CTClear, MACCacheUse, CTNext, CTLBMark, CTCommitNAT}, keyword(name)):
		p.fail("the action %.40s is not supported", name)
	}
	p.advance()
	return keyword(name)
}

func (p *parser) peek() string {
	ahead := p.lexer
	ahead.advance()
	return ahead.text
}

func (p *parser) jump() Action {
	var j jump
	p.advance()
	p.expect("(")
	for more := true; more; more = p.accept(",") {
		if p.accept("pipeline") {
			p.expect("=")
			if j.hasPipeline = true; p.accept("egress") {
				j.pipeline = Egress
			} else {
				p.expect("ingress")
			}
			continue
		}
		if p.accept("table") {
			p.expect("=")
		}
		j.table, j.hasTable = p.integer(), true
	}
	p.expect(")")
	return j
}

func (p *parser) writable() field {
	f := p.field()
	if f.symbol.readOnly {
		p.fail("%v cannot be changed", f)
	}
	return f
}

func (p *parser) assignment() Action {
	dst := p.writable()
	if dst.symbol.name == "ip.ttl" && p.accept("--") {
		return DecTTL
	}
	m := &move{dst: dst, exchange: p.accept("<->")}
	if m.exchange {
		m.src = p.writable()
	} else if p.expect("="); p.kind == constantToken {
		return p.load(dst)
	} else if p.peek() == "(" {
		return p.call(dst)
	} else {
		m.src = p.field()
	}
	if m.src.width != dst.width || m.src.symbol.expansion != nil {
		p.fail("%v and %v are not fields of one width", dst, m.src)
	}
	return m
}

func (p *parser) load(dst field) Action {
	value := p.constant
	if err := dst.admits(value); err != nil {
		p.fail("%w", err)
	} else if value.form == formAddressSet || value.form == formPortGroup {
		p.fail("%v cannot be given a set", dst)
	}
	p.advance()
	return &load{dst, value}
}

func (p *parser) call(result field) Action {
	c := &call{name: p.text, result: result}
	f, known := functions[c.name]
	if !known {
		p.fail("the action %.40s is not supported", c.name)
	}
	p.advance()
	p.expect("(")
	for i, a := range f.arguments {
		if i > 0 {
			p.expect(",")
		}
		if c.args = append(c.args, p.field()); c.args[i].width != a.width || c.args[i].symbol.expansion != nil {
			p.fail("%v does not suit argument %d of %s", c.args[i], i+1, c.name)
		}
	}
	p.expect(")")
	if hasResult := f.result.Width > 0; hasResult != (result.symbol != nil) || hasResult && result.place().Width != f.result.Width {
		p.fail("%s does not have a result of that width", c.name)
	}
	return c
}
