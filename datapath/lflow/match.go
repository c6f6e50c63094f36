package lflow

import "slices"

// Match is a Boolean expression over a packet and its metadata. String returns
// it in the syntax of Logical_Flow's match column.
type Match interface {
	String() string
	appendMatch(b []byte) []byte
}

// True matches every packet, and False none.
const (
	True  = literal(true)
	False = literal(false)
)

type literal bool

// relation is a comparison operator.
type relation uint8

const (
	equal relation = iota
	notEqual
	less
	greaterOrEqual
	greater
	lessOrEqual
)

func (r relation) String() string { return [...]string{"==", "!=", "<", ">=", ">", "<="}[r] }

// comparison relates a field to one constant or, for == and !=, to a set.
type comparison struct {
	field    field
	relation relation
	values   []constant
}

// junction is two or more operands joined by && or by ||.
type junction struct {
	all      bool
	operands []Match
}

type negation struct{ operand Match }

type chassisResident struct{ port string }

// And matches what all of its operands match. With none, it is True.
func And(operands ...Match) Match { return join(true, operands) }

// Or matches what any of its operands matches. With none, it is False.
func Or(operands ...Match) Match { return join(false, operands) }

func join(all bool, operands []Match) Match {
	flat := make([]Match, 0, len(operands))
	for _, m := range operands {
		if inner, ok := m.(*junction); ok && inner.all == all {
			flat = append(flat, inner.operands...)
		} else if l, ok := m.(literal); !ok || bool(l) != all {
			flat = append(flat, m)
		}
	}
	switch len(flat) {
	case 0:
		return literal(all)
	case 1:
		return flat[0]
	}
	return &junction{all: all, operands: flat}
}

// Not matches what m does not. OpenFlow cannot test that a nominal field (a
// port, eth.type, ip.proto, ip.ttl, an ICMP type) differs from a value, so a
// chassis refuses a match that negates one.
func Not(m Match) Match {
	switch m := m.(type) {
	case literal:
		return !m
	case negation:
		return m.operand
	}
	return negation{m}
}

// IsChassisResident is true on the chassis to which the logical port is bound.
func IsChassisResident(port string) Match { return chassisResident{port} }

func (l literal) appendMatch(b []byte) []byte {
	if l {
		return append(b, '1')
	}
	return append(b, '0')
}

func (c *comparison) appendMatch(b []byte) []byte {
	b = append(c.field.appendTo(b), ' ')
	b = append(append(b, c.relation.String()...), ' ')
	return appendConstants(b, c.values)
}

func appendConstants(b []byte, values []constant) []byte {
	if len(values) == 1 && !values[0].isBraced {
		return values[0].appendTo(b)
	}
	b = append(b, '{')
	for i, value := range values {
		if i > 0 {
			b = append(b, ", "...)
		}
		b = value.appendTo(b)
	}
	return append(b, '}')
}

func (j *junction) appendMatch(b []byte) []byte {
	operator := " || "
	if j.all {
		operator = " && "
	}
	for i, m := range j.operands {
		if i > 0 {
			b = append(b, operator...)
		}
		if _, nested := m.(*junction); nested {
			b = append(m.appendMatch(append(b, '(')), ')')
		} else {
			b = m.appendMatch(b)
		}
	}
	return b
}

func (n negation) appendMatch(b []byte) []byte {
	switch n.operand.(type) {
	case Flag, chassisResident:
		return n.operand.appendMatch(append(b, '!'))
	}
	return append(n.operand.appendMatch(append(b, "!("...)), ')')
}

func (r chassisResident) appendMatch(b []byte) []byte {
	return append(appendQuoted(append(b, "is_chassis_resident("...), r.port), ')')
}

func (f Flag) appendMatch(b []byte) []byte { return f.appendTo(b) }

func printMatch(m Match) string { return string(m.appendMatch(make([]byte, 0, 128))) }

func (l literal) String() string         { return printMatch(l) }
func (c *comparison) String() string     { return printMatch(c) }
func (j *junction) String() string       { return printMatch(j) }
func (n negation) String() string        { return printMatch(n) }
func (r chassisResident) String() string { return printMatch(r) }

// InSet matches if the field is in the named address set. It fails if the
// language cannot write that name.
func (f IPField) InSet(name string) (Match, bool) {
	return &comparison{f.field, equal, []constant{{form: formAddressSet, text: name}}}, IsName(name)
}

// IsName reports whether the language can name a set so.
func IsName(name string) bool { return name != "" && nameLength(name) == len(name) }

// Reads reports whether a match depends on a port field.
func Reads(m Match, f PortField) bool {
	switch m := m.(type) {
	case *comparison:
		return m.field == f.field
	case negation:
		return Reads(m.operand, f)
	case *junction:
		return slices.ContainsFunc(m.operands, func(operand Match) bool { return Reads(operand, f) })
	}
	return false
}

// IsImpossible reports whether the literals of a match alone show that no packet meets it.
func IsImpossible(m Match) bool {
	j, isJunction := m.(*junction)
	switch {
	case !isJunction:
		return m == False
	case j.all:
		return slices.ContainsFunc(j.operands, IsImpossible)
	}
	return !slices.ContainsFunc(j.operands, func(operand Match) bool { return !IsImpossible(operand) })
}
