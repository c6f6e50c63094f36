// Package match finds what label selectors select, at a cost that follows the matches.
package match

import (
	"kiln/agent/derive"
	"kiln/agent/objects"
)

// A Query is a selector, as text, among the things of one namespace or of none.
type Query struct{ Scope, selector string }

// A labelled thing is what a query may find.
type Labelled struct {
	Scope  string
	Labels map[string]string
}

// A Matcher finds what selectors select. A selector meets only the things that
// have a label which it demands, so neither side is ever scanned for the other.
type Matcher struct {
	engine *derive.Engine
	asked  *derive.Collector[Query, objects.Selector]
}

// NewMatcher returns one that has not been asked yet.
func NewMatcher(e *derive.Engine) Matcher {
	return Matcher{engine: e, asked: derive.NewCollector[Query, objects.Selector](e, "selector")}
}

// Ask returns the query for a selector among the things of a scope.
func (m Matcher) Ask(r *derive.Run, scope string, selector objects.Selector) Query {
	q := Query{scope, objects.TextOf(selector)}
	m.asked.Emit(r, q, selector)
	return q
}

// An answer is one thing that a query has found.
type answer[K comparable] struct {
	query Query
	found K
}

// Answers holds all that some queries have found.
type Answers[K comparable] struct {
	byQuery *derive.Index[Query, answer[K], struct{}]
}

// Of returns what a query has found, in order.
func (a Answers[K]) Of(r *derive.Run, q Query) (found []K) {
	for _, each := range a.byQuery.Keys(r, q) {
		found = append(found, each.found)
	}
	return found
}

// Count returns how many things a query has found.
func (a Answers[K]) Count(r *derive.Run, q Query) int { return a.byQuery.Count(r, q) }

// A Question is a query, and who has asked it.
type Question[A comparable] struct {
	Query Query
	Asker A
}

// Resolve answers all that has been asked, and ends the asking.
func Resolve[K comparable](m Matcher, tables ...*derive.Table[K, Labelled]) Answers[K] {
	return Find(m.engine, m.EndAsking(), tables...)
}

// EndAsking returns all that has been asked.
func (m Matcher) EndAsking() *derive.Table[Query, objects.Selector] {
	return derive.Merge(m.asked, func(_ Query, same []objects.Selector) (objects.Selector, error) { return same[0], nil })
}

// An anchor is where selectors and things meet: a label as name=value, or an empty one that all things have.
type anchor struct{ scope, label string }

type anchored[K comparable] struct {
	anchor anchor
	key    K
}

func byAnchor[K comparable](set derive.Set[anchored[K]]) *derive.Index[anchor, anchored[K], struct{}] {
	return derive.NewIndex(derive.Distinct(set), func(a anchored[K], _ struct{}) (anchor, bool) { return a.anchor, true })
}

// Find answers queries whose asking has ended. A key that is in several tables counts as in the first.
func Find[K comparable](e *derive.Engine, selectors *derive.Table[Query, objects.Selector], tables ...*derive.Table[K, Labelled],
) Answers[K] {
	offered := derive.NewSet[anchored[K]](e, "label")
	for _, things := range tables {
		derive.Each(things, "label", func(r *derive.Run, key K, thing Labelled) {
			offered.Add(r, anchored[K]{anchor: anchor{scope: thing.Scope}, key: key})
			for name, value := range thing.Labels {
				offered.Add(r, anchored[K]{anchor: anchor{scope: thing.Scope, label: name + "=" + value}, key: key})
			}
		})
	}
	demanded := derive.NewSet[anchored[Query]](e, "demanded label")
	derive.Each(selectors, "demanded label", func(r *derive.Run, q Query, selector objects.Selector) {
		labels := selector.Anchors()
		if len(labels) == 0 {
			labels = []string{""}
		}
		for _, label := range labels {
			demanded.Add(r, anchored[Query]{anchor: anchor{scope: q.Scope, label: label}, key: q})
		}
	})
	found := derive.NewSet[answer[K]](e, "match")
	derive.EachPair(byAnchor(demanded), byAnchor(offered), "match", func(r *derive.Run, demand anchored[Query], offer anchored[K]) {
		candidate := answer[K]{query: demand.key, found: offer.key}
		for _, things := range tables {
			thing, exists := things.Get(r, candidate.found)
			if !exists {
				continue
			}
			if selectors.Must(r, candidate.query).Matches(thing.Labels) {
				found.Add(r, candidate)
			}
			return
		}
	})
	return Answers[K]{byQuery: derive.NewIndex(derive.Distinct(found), func(a answer[K], _ struct{}) (Query, bool) {
		return a.query, true
	})}
}

// EachMatch runs a rule for each pair of one who asked and a thing that was found.
func EachMatch[A, K comparable](questions *derive.Table[Question[A], struct{}], found Answers[K], name string, body func(*derive.Run, A, K),
) {
	byQuery := derive.NewIndex(questions, func(q Question[A], _ struct{}) (Query, bool) { return q.Query, true })
	derive.EachPair(byQuery, found.byQuery, name, func(r *derive.Run, q Question[A], a answer[K]) { body(r, q.Asker, a.found) })
}
