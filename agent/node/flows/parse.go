package flows

import (
	"fmt"

	"kiln/datapath/lflow"
)

// A memo remembers the latest results of a parser. Parsed flows are many times
// the size of their text, so only those that several datapaths share are worth keeping.
type memo[T any] struct {
	what           string
	parse          func(string) (T, error)
	recent, before map[string]T
}

func (m *memo[T]) get(text string) (parsed T, err error) {
	const generation = 512
	parsed, ok := m.recent[text]
	if ok {
		return parsed, nil
	}
	parsed, ok = m.before[text]
	if !ok {
		if parsed, err = m.parse(text); err != nil {
			return parsed, fmt.Errorf("%s %.200q: %w", m.what, text, err)
		}
	}
	if m.recent == nil || len(m.recent) == generation {
		m.before, m.recent = m.recent, make(map[string]T, generation)
	}
	m.recent[text] = parsed
	return parsed, nil
}

type parsers struct {
	matches memo[lflow.Match]
	actions memo[lflow.Actions]
}

func newParsers() *parsers {
	return &parsers{
		memo[lflow.Match]{what: "match", parse: lflow.ParseMatch}, memo[lflow.Actions]{what: "actions", parse: lflow.ParseActions},
	}
}
