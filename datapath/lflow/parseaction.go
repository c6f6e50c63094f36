package lflow

import (
	"fmt"
	"slices"
	"strings"
)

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
	if action := p.special(name, field{}); action != nil {
		return action
	}
	switch {
	case name == "icmp4.frag_mtu" || name == "icmp6.frag_mtu":
		p.advance()
		p.expect("=")
		return pathMTU{name, p.integer()}
	case p.symbols[name] != nil && p.peek() != ";":
		return p.assignment()
	case p.peek() == "(" && name == string(Next):
		return p.jump()
	case p.peek() == "(":
		return p.call(field{})
	case name == "ct_commit":
		p.advance()
		return &block{name: name}
	case !slices.Contains([]keyword{Next, Output, Drop, CTClear, MACCacheUse, SNATToVIP, IGMP, FloodRemote}, keyword(name)):
		p.fail("the action %.40s is not supported", name)
	}
	p.advance()
	return keyword(name)
}

// special reads the actions that have a syntax of their own, and else returns nil.
func (p *parser) special(name string, result field) Action {
	var parse func() Action
	hasResult := false
	switch name {
	case "ct_next", "ct_commit_nat", "ct_commit_to_zone":
		parse = func() Action { return p.track(name) }
	case "ct_dnat", "ct_snat", "ct_dnat_in_czone", "ct_snat_in_czone":
		parse = func() Action { return p.translate(name) }
	case "ct_lb_mark", "ct_lb":
		parse = p.balance
	case "commit_lb_aff":
		parse = p.affinity
	case "log":
		parse = p.log
	case "trigger_event":
		parse = p.event
	case "set_meter":
		parse = p.rateLimit
	case "set_queue":
		parse = p.queue
	case "bind_vport":
		parse = p.bindVirtual
	case "select":
		parse = func() Action { return p.selection(result) }
		hasResult = true
	case "check_pkt_larger":
		parse = func() Action { return p.lengthCheck(result) }
		hasResult = true
	case "put_dhcp_opts", "put_dhcpv6_opts", "put_nd_ra_opts", "dns_lookup":
		parse = func() Action { return p.question(name, result) }
		hasResult = true
	default:
		return nil
	}
	if hasResult != (result.symbol != nil) || hasResult && name != "select" && result.width != 1 {
		p.fail("%s does not have a result of that width", name)
	}
	p.advance()
	return parse()
}

func (p *parser) word() string {
	defer p.advance()
	if p.kind != nameToken {
		p.unexpected("a name")
	}
	return p.text
}

func (p *parser) quoted() string {
	defer p.advance()
	if p.kind != constantToken || p.constant.form != formString {
		p.unexpected("a string")
	}
	return p.constant.text
}

func (p *parser) number(bits int) uint64 {
	defer p.advance()
	if c := p.constant; p.kind != constantToken || c.form > formHex || c.masked || c.bitLen() > bits {
		p.unexpected(fmt.Sprintf("a number of %d bits", bits))
	}
	return p.constant.value.Lo
}

// upTo takes the text after the token, up to one of the marks, as it stands. It
// is for addresses with ports, which are no tokens.
func (p *parser) upTo(marks string) string {
	end := strings.IndexAny(p.rest, marks)
	if end < 0 {
		p.fail("expected one of %q at the end", marks)
		return ""
	}
	text := p.rest[:end]
	p.rest = p.rest[end:]
	p.advance()
	return strings.TrimSpace(text)
}

// settings reads (key = value, ...), and has value read each value.
func (p *parser) settings(value func(key string)) {
	for p.expect("("); p.err == nil && !p.accept(")"); p.accept(",") {
		key := p.word()
		p.expect("=")
		value(key)
	}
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
			j.hasPipeline = true
			if p.accept("egress") {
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
	} else {
		p.expect("=")
		if p.kind == constantToken {
			return p.load(dst)
		}
		action := p.special(p.text, dst)
		if action != nil {
			return action
		}
		if p.peek() == "(" {
			return p.call(dst)
		}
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
	} else if value.form == formVariable {
		p.fail("the template variable %s has no value", value.text)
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
		c.args = append(c.args, p.field())
		if c.args[i].width != a.width && a.width != anyWidth || c.args[i].symbol.expansion != nil {
			p.fail("%v does not suit argument %d of %s", c.args[i], i+1, c.name)
		}
	}
	p.expect(")")
	if hasResult := f.resultWidth() > 0; hasResult != (result.symbol != nil) || hasResult && result.place().Width != f.resultWidth() {
		p.fail("%s does not have a result of that width", c.name)
	}
	return c
}
