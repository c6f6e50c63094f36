package lflow

import (
	"hash/crc32"
	"slices"
	"strconv"
	"strings"

	of "kiln/datapath/openflow"
)

// Salvage returns a match for every packet that a faulty text may have been meant
// for. It keeps the terms that can be parsed and that isSound accepts.
func Salvage(text string, isSound func(Match) bool) Match {
	const deepest = 8
	return salvage(text, isSound, deepest)
}

func salvage(text string, isSound func(Match) bool, depth int) Match {
	alternatives, isBalanced := splitOutsideParentheses(text, "||")
	var matches []Match
	for _, alternative := range alternatives {
		terms, _ := splitOutsideParentheses(alternative, "&&")
		var kept []Match
		for _, term := range terms {
			m, err := ParseMatch(term)
			inner, isGroup := insideParentheses(term)
			switch {
			case !isBalanced && strings.HasPrefix(strings.TrimSpace(term), "!"):
				// The negation may have been meant for the terms after it too.
			case err == nil && isSound(m):
				kept = append(kept, m)
			case depth > 0 && isGroup:
				kept = append(kept, salvage(inner, isSound, depth-1))
			default:
				kept = append(kept, protocolOfTerm(term))
			}
		}
		if And(kept...) == True {
			return True
		}
		matches = append(matches, And(kept...))
	}
	return Or(matches...)
}

// insideParentheses takes a term that is one group, whether or not that ends.
func insideParentheses(term string) (inner string, ok bool) {
	inner, ok = strings.CutPrefix(strings.TrimSpace(term), "(")
	if _, staysOpen := splitOutsideParentheses(inner, "&&"); staysOpen {
		return inner, ok
	}
	return strings.TrimSuffix(inner, ")"), ok
}

// splitOutsideParentheses also reports whether each closing parenthesis has an opening one.
func splitOutsideParentheses(text, operator string) (parts []string, isBalanced bool) {
	depth, start, inString := 0, 0, false
	isBalanced = true
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case inString && c == '\\':
			i++
		case c == '"':
			inString = !inString
		case inString:
		case c == '(':
			depth++
		case c == ')' && depth == 0:
			isBalanced = false
		case c == ')':
			depth--
		case depth == 0 && strings.HasPrefix(text[i:], operator):
			parts = append(parts, text[start:i])
			start = i + len(operator)
			i = start - 1
		}
	}
	return append(parts, text[start:]), isBalanced
}

// protocolOfTerm returns the prerequisite of the field with which a faulty term
// begins, unless the term may say more than that field's value.
func protocolOfTerm(term string) Match {
	term = strings.TrimSpace(term)
	first := symbols[term[:nameLength(term)]]
	rest := term[nameLength(term):]
	words := strings.FieldsFunc(rest, func(c rune) bool { return c > 0x7f || nameLength(string(c)) == 0 })
	namesAnother := slices.ContainsFunc(words, func(word string) bool { return symbols[word] != nil })
	if first == nil || namesAnother || strings.ContainsAny(rest, "|()") {
		return True
	}
	return field{symbol: first}.prerequisite()
}

// CheckSize returns an error if a match is too large for a chassis, however small its sets are.
func CheckSize(m Match) error {
	_, _, err := Compile(nil, m, Restricts, tinySets{})
	return err
}

// tinySets is an Env in which each name stands for one value.
type tinySets struct{}

func (tinySets) PortKey(name string) (uint32, bool)     { return crc32.ChecksumIEEE([]byte(name)), true }
func (tinySets) PortGroup(name string) ([]string, bool) { return []string{name}, true }
func (tinySets) IsResident(string) bool                 { return true }

func (tinySets) AddressSet(name string) ([]string, bool) {
	return []string{strconv.Itoa(int(crc32.ChecksumIEEE([]byte(name)) & 0xff))}, true
}

// Closure returns few products that take all the packets of a match which cannot be
// compiled or installed. They test those of its conditions that are cheap.
func Closure(base of.Match, matchText string, env Env) []Product {
	return closure(base, matchText, env, func(Match) bool { return false })
}

// StatelessClosure is a Closure for the start of a pipeline, where registers and conntrack say nothing yet.
func StatelessClosure(base of.Match, matchText string, env Env) []Product {
	return closure(base, matchText, env, readsState)
}

func readsState(m Match) bool {
	switch m := m.(type) {
	case Flag:
		return readsState(m.Is(true))
	case *comparison:
		isPrefix := func(prefix string) bool { return strings.HasPrefix(m.field.symbol.name, prefix) }
		return slices.ContainsFunc([]string{"reg", "xreg", "xxreg", "flags", "ct"}, isPrefix)
	case negation:
		return readsState(m.operand)
	case *junction:
		return slices.ContainsFunc(m.operands, readsState)
	}
	return false
}

func closure(base of.Match, matchText string, env Env, isUnusable func(Match) bool) []Product {
	const mostTerms, budget = 64, workBudget / 20
	m, err := ParseMatch(matchText)
	if err != nil {
		m = Salvage(matchText, func(Match) bool { return true })
	}
	terms := []Match{m}
	if all, ok := m.(*junction); ok && all.all {
		terms = slices.Clone(all.operands)
	}
	terms = slices.DeleteFunc(terms, func(term Match) bool { return isUnusable(term) || FirstVariable(term.String()) != "" })
	// The ports come first, as they keep one tenant's fault from the others.
	ports := slices.DeleteFunc(slices.Clone(terms), func(term Match) bool { return !readsPort(term) })
	terms = append(ports, slices.DeleteFunc(terms, readsPort)...)

	kept := Match(True)
	products := []Product{{Base: base}}
	for _, term := range terms[:min(len(terms), mostTerms)] {
		choices := []Match{term}
		if c, ok := term.(*comparison); ok {
			choices = append(choices, c.field.prerequisite())
		}
		for _, choice := range choices {
			c := compiler{env: env, effect: Restricts, budget: budget, flows: closureFlows}
			narrower := c.compile(base, And(kept, choice))
			if c.err == nil {
				kept = And(kept, choice)
				products = narrower
				break
			}
		}
	}
	return products
}

// closureFlows bounds the OpenFlow flows of a Closure.
const closureFlows = 10_000

func readsPort(m Match) bool { return Reads(m, Inport) || Reads(m, Outport) }

// EffectOf tells from a flow's text whether it drops or rejects, at once or by an ACL's
// verdict, which kiln's northd and ovn-northd both keep in reg8. The text need not be valid.
func EffectOf(actionsText string) Effect {
	if strings.TrimSpace(actionsText) == "" {
		return Restricts
	}
	for statement := range strings.SplitSeq(actionsText, ";") {
		statement = strings.TrimSpace(statement)
		switch statement {
		case "drop", "reg8[17] = 1", "reg8[18] = 1", "reg8[16..17] = 2", "reg8[16..17] = 3":
			return Restricts
		}
		if strings.HasPrefix(statement, "reject ") {
			return Restricts
		}
	}
	return Permits
}
