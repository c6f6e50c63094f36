package reach

import (
	"kiln/datapath/lflow"
)

// programs has the texts of flows, each parsed once, and only if a packet comes to it.
type programs struct {
	matches map[string]lflow.Match
	actions map[placedActions]*program
}

type placedActions struct {
	at   lflow.Place
	text string
}

// A program is a flow's actions. One that is not valid has no steps.
type program struct {
	text    string
	steps   []lflow.Step
	needs   lflow.Match
	isValid bool
}

func newPrograms() programs {
	return programs{matches: map[string]lflow.Match{}, actions: map[placedActions]*program{}}
}

// match returns nil for one that is not valid.
func (p programs) match(text string) lflow.Match {
	m, isKnown := p.matches[text]
	if isKnown {
		return m
	}
	m, err := lflow.ParseMatch(text)
	if err != nil {
		m = nil
	}
	p.matches[text] = m
	return m
}

func (p programs) program(at lflow.Place, text string) *program {
	key := placedActions{at, text}
	if known := p.actions[key]; known != nil {
		return known
	}
	parsed := &program{text: text}
	actions, err := lflow.ParseActions(text)
	if err == nil {
		parsed = &program{text: text, steps: actions.Steps(at), needs: actions.Prerequisite(), isValid: true}
	}
	p.actions[key] = parsed
	return parsed
}
