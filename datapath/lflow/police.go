package lflow

import (
	"encoding/binary"
	"fmt"
	"strings"

	of "kiln/datapath/openflow"
)

// Log has the agent write a line about the packet.
type Log struct {
	Name, Severity, Verdict string
	// Meter names the row that limits the lines, if any.
	Meter string
}

func (l *Log) appendAction(b []byte) []byte {
	b = append(b, "log("...)
	if l.Name != "" {
		b = append(appendQuoted(append(b, "name="...), l.Name), ", "...)
	}
	b = append(append(b, "severity="...), l.Severity...)
	if l.Verdict != "" {
		b = append(append(b, ", verdict="...), l.Verdict...)
	}
	if l.Meter != "" {
		b = appendQuoted(append(b, ", meter="...), l.Meter)
	}
	return append(b, ')')
}

func (p *parser) log() Action {
	l := &Log{Severity: "info"}
	p.settings(func(key string) {
		switch key {
		case "name":
			l.Name = p.quoted()
		case "meter":
			l.Meter = p.quoted()
		case "severity":
			l.Severity = p.word()
		case "verdict":
			l.Verdict = p.word()
		default:
			p.fail("log has no setting %q", key)
		}
	})
	return l
}

func (l *Log) compile(c *actionCompiler) {
	parameters := strings.Join([]string{c.at.Pipeline.String(), l.Severity, l.Verdict, l.Name}, " ")
	c.out = c.out.Controller(Request{Service: ServiceLog, Parameters: []byte(parameters)}.Userdata(), false, c.env.NamedMeter(l.Meter))
}

// ParseLog reads the parameters of ServiceLog.
func ParseLog(parameters []byte) (l Log, pipeline string) {
	parts := append(strings.SplitN(string(parameters), " ", 4), "", "", "")
	return Log{Severity: parts[1], Verdict: parts[2], Name: parts[3]}, parts[0]
}

// RateLimit drops what is beyond a rate, in kilobits. The burst may be zero.
type RateLimit of.Band

func (r *RateLimit) appendAction(b []byte) []byte {
	if r.Burst == 0 {
		return fmt.Appendf(b, "set_meter(%d)", r.Rate)
	}
	return fmt.Appendf(b, "set_meter(%d, %d)", r.Rate, r.Burst)
}

func (p *parser) rateLimit() Action {
	p.expect("(")
	r := &RateLimit{Rate: uint32(p.number(32))}
	if p.accept(",") {
		r.Burst = uint32(p.number(32))
	}
	p.expect(")")
	return r
}

func (r *RateLimit) compile(c *actionCompiler) {
	c.out = c.out.Meter(c.env.RateMeter(of.Limit(false, of.Band(*r))))
}

// Queue has the packet leave by a queue of its interface.
type Queue uint32

func (q Queue) appendAction(b []byte) []byte { return fmt.Appendf(b, "set_queue(%d)", q) }
func (q Queue) compile(c *actionCompiler)    { c.out = c.out.Queue(uint32(q)) }

func (p *parser) queue() Action {
	p.expect("(")
	defer p.expect(")")
	return Queue(p.number(16))
}

type lengthCheck struct {
	result field
	size   uint16
}

// CheckLarger stores in larger whether the frame is longer than size.
func CheckLarger(larger Flag, size uint16) Action { return lengthCheck{larger.field, size} }

func (l lengthCheck) appendAction(b []byte) []byte {
	return fmt.Appendf(l.result.appendTo(b), " = check_pkt_larger(%d)", l.size)
}

func (l lengthCheck) compile(c *actionCompiler) { c.out = c.out.CheckLarger(c.use(l.result), l.size) }

func (p *parser) lengthCheck(result field) Action {
	p.expect("(")
	defer p.expect(")")
	return lengthCheck{result, uint16(p.number(16))}
}

// BindVirtual makes the inport the parent of the virtual port of this name.
type BindVirtual string

func (v BindVirtual) appendAction(b []byte) []byte {
	return append(appendQuoted(append(b, "bind_vport("...), string(v)), ", inport)"...)
}

func (v BindVirtual) compile(c *actionCompiler) {
	if key, ok := c.env.PortKey(string(v)); ok {
		c.ask(Request{Service: ServiceBindVirtual, Parameters: binary.BigEndian.AppendUint32(nil, key)}, false)
	}
}

func (p *parser) bindVirtual() Action {
	p.expect("(")
	name := p.quoted()
	p.expect(",")
	p.expect("inport")
	p.expect(")")
	return BindVirtual(name)
}
