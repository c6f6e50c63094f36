package lflow

import (
	"fmt"
	"slices"
	"strings"
)

// A SetName is an address set or a port group that a match names.
type SetName struct {
	Name        string
	IsPortGroup bool
}

func (s SetName) String() string {
	if s.IsPortGroup {
		return "port group " + s.Name
	}
	return "address set " + s.Name
}

func (c constant) setName() (SetName, bool) {
	return SetName{Name: c.text, IsPortGroup: c.form == formPortGroup}, c.form == formAddressSet || c.form == formPortGroup
}

// Sets returns those that a match names, as often as it does.
func Sets(m Match) (names []SetName) {
	switch m := m.(type) {
	case *comparison:
		for _, value := range m.values {
			if name, ok := value.setName(); ok {
				names = append(names, name)
			}
		}
	case negation:
		return Sets(m.operand)
	case *junction:
		for _, operand := range m.operands {
			names = append(names, Sets(operand)...)
		}
	}
	return names
}

// CheckMember returns why a text can be in no address set, whichever field it is compared with.
func CheckMember(text string) error {
	_, err := scanMember(text)
	return err
}

func scanMember(text string) (constant, error) {
	trimmed := strings.TrimSpace(text)
	member, size, err := scanNumber(trimmed)
	if err != nil || size != len(trimmed) {
		return member, fmt.Errorf("%.60q is no address", text)
	}
	return member, nil
}

// Effect is what a flow does to the packets that it takes. It decides which way doubt goes.
type Effect uint8

const (
	// Permits is any effect but Restricts. Nothing is known to be outside a set that is missing.
	Permits Effect = iota
	// Restricts means that the flow drops or rejects. A set that is missing exempts nothing.
	Restricts
)

// WithoutSets returns a match that does not name the missing sets, and means what the compiler would make of them.
func WithoutSets(m Match, missing []SetName, effect Effect) Match {
	if len(missing) == 0 {
		return m
	}
	return setRemover{missing: missing, effect: effect}.rewrite(m, false)
}

type setRemover struct {
	missing []SetName
	effect  Effect
}

// rewrite pushes negation down, since a prerequisite is never negated.
func (s setRemover) rewrite(m Match, negated bool) Match {
	switch m := m.(type) {
	case negation:
		return s.rewrite(m.operand, !negated)
	case *junction:
		operands := make([]Match, len(m.operands))
		for i, operand := range m.operands {
			operands[i] = s.rewrite(operand, negated)
		}
		return join(m.all != negated, operands)
	case *comparison:
		if slices.ContainsFunc(m.values, s.isMissing) {
			return s.compare(m, negated)
		}
	}
	if negated {
		return Not(m)
	}
	return m
}

func (s setRemover) isMissing(value constant) bool {
	name, isSet := value.setName()
	return isSet && slices.Contains(s.missing, name)
}

func (s setRemover) compare(m *comparison, negated bool) Match {
	rest := &comparison{field: m.field, relation: m.relation, values: slices.DeleteFunc(slices.Clone(m.values), s.isMissing)}
	if negated {
		rest.relation ^= 1
	}
	switch {
	case rest.relation == notEqual && s.effect == Permits:
		return False
	case len(rest.values) > 0:
		return rest
	case rest.relation == notEqual:
		return m.field.prerequisite()
	}
	return False
}

// prerequisite matches the packets that have the field.
func (f field) prerequisite() Match {
	if f.symbol.prerequisite == nil {
		return True
	}
	return f.symbol.prerequisite
}
