package lflow

import (
	"errors"
	"fmt"
	"strings"

	"kiln/datapath/ether"
)

// A variableTerm is a whole condition that each chassis fills in.
type variableTerm struct{ name string }

func (v variableTerm) appendMatch(b []byte) []byte { return append(append(b, '^'), v.name...) }
func (v variableTerm) String() string              { return printMatch(v) }

// scanVariable takes a prefix length along, as in ^network/24.
func scanVariable(s string) (c constant, size int, err error) {
	size = 1 + nameLength(s[1:])
	if size == 1 {
		return c, 0, errors.New("^ needs a name after it")
	}
	if size+1 < len(s) && s[size] == '/' && isDigit(s[size+1]) {
		size += 1 + nameLength(s[size+1:])
	}
	return constant{form: formVariable, text: s[1:size]}, size, nil
}

// Variables gives a chassis's value of each template variable.
type Variables func(name string) (value string, isDefined bool)

// Expand fills in a text's variables. It also returns the first that has no value, unless that is in a string.
func (v Variables) Expand(text string) (expanded, undefined string) {
	if !strings.Contains(text, "^") {
		return text, ""
	}
	var out strings.Builder
	inString := false
	for text != "" {
		size := 1
		switch text[0] {
		case '\\':
			size = min(2, len(text))
		case '"':
			inString = !inString
		case '^':
			size += nameLength(text[1:])
		}
		part := text[:size]
		text = text[size:]
		if part[0] == '^' {
			if value, isDefined := v(part[1:]); isDefined {
				part = value
			} else if !inString && undefined == "" {
				undefined = part[1:]
			}
		}
		out.WriteString(part)
	}
	return out.String(), undefined
}

// ExpandVIP is Expand for a key of a load balancer's vips, in which an IPv6 address lacks its brackets.
func (v Variables) ExpandVIP(text string) string {
	address, port, hasPort := strings.Cut(text, ":")
	if hasPort && strings.HasPrefix(address, "^") {
		address, _ = v.Expand(address)
		if strings.Contains(address, ":") {
			address = "[" + address + "]"
		}
		text = address + ":" + port
	}
	text, _ = v.Expand(text)
	return text
}

// An Operand is an address or a number, or a variable that stands for one.
type Operand struct{ constant constant }

// Equals matches if the field has the operand's value.
func (f field) Equals(o Operand) Match { return &comparison{f, equal, []constant{o.constant}} }

// Assign gives a field an operand's value.
func Assign[T any](f Field[T], o Operand) Action { return &load{f.operand(), o.constant} }

// A Template is a VIP or a backend, whose address and port may be variables. A backend's address may stand for a list.
type Template struct {
	Address, Port Operand
	HasPort       bool
}

// ParseTemplate reads one such as ^vip:80, 10.0.0.1:^port or ^backends.
func (f Family) ParseTemplate(text string) (t Template, err error) {
	refusal := fmt.Errorf("%.60q is not an IPv%d address or a ^variable, with perhaps a port or another after a colon", text, f)
	rest := text
	if at := strings.LastIndex(text, ":^"); at >= 0 {
		t.Port.constant, t.HasPort, rest = constant{form: formVariable, text: text[at+2:]}, true, text[:at]
		if !IsName(t.Port.constant.text) {
			return t, refusal
		}
	}
	if name, isVariable := strings.CutPrefix(rest, "^"); isVariable {
		name = name[:nameLength(name)]
		t.Address.constant = constant{form: formVariable, text: name}
		rest = Pick(f, "0.0.0.0", "[::]") + rest[1+len(name):]
		if name == "" {
			return t, refusal
		}
	}
	given, err := ether.ParseEndpoint(rest)
	if err != nil || FamilyOf(given.Addr()) != f || t.HasPort && given.Port() != 0 {
		return t, refusal
	}
	if t.Address.constant.form != formVariable {
		t.Address.constant = addrConstant(given.Addr())
	}
	if given.Port() != 0 {
		t.Port.constant, t.HasPort = numberConstant(uint64(given.Port())), true
	}
	return t, nil
}

func (t Template) String() string {
	address := t.Address.constant.String()
	switch {
	case !t.HasPort:
		return address
	case t.Address.constant.form == formIPv6:
		address = "[" + address + "]"
	}
	return address + ":" + t.Port.constant.String()
}

// FirstVariable returns the name of the first that is outside a string, if any.
func FirstVariable(text string) string {
	_, name := Variables(func(string) (string, bool) { return "", false }).Expand(text)
	return name
}
