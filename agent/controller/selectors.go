package controller

import (
	"github.com/go-json-experiment/json"

	"kiln/agent/derive"
	"kiln/agent/objects"
)

// A query is a selector, as text, among the things of one namespace or of none.
type query struct{ scope, selector string }

// A labelled thing is what a query may find.
type labelled struct {
	scope  string
	labels map[string]string
}

// A matcher finds what selectors select. A selector meets only the things that
// have a label which it demands, so neither side is ever scanned for the other.
type matcher struct {
	engine *derive.Engine
	asked  *derive.Collector[query, objects.Selector]
}

func (c *controller) newMatcher() matcher {
	return matcher{c.engine, derive.NewCollector[query, objects.Selector](c.engine, "selector")}
}

func textOf(value any) string {
	text, _ := json.Marshal(value, json.Deterministic(true))
	return string(text)
}

func (m matcher) ask(r *derive.Run, scope string, selector objects.Selector) query {
	q := query{scope, textOf(selector)}
	m.asked.Emit(r, q, selector)
	return q
}

// resolve answers all that has been asked, and ends the asking.
func resolve[K comparable](m matcher, tables ...*derive.Table[K, labelled]) *derive.Index[query, derive.Pair[query, K], struct{}] {
	return find(m.engine, m.endAsking(), tables...)
}

func (m matcher) endAsking() *derive.Table[query, objects.Selector] {
	return derive.Merge(m.asked, func(_ query, same []objects.Selector) (objects.Selector, error) { return same[0], nil })
}

func find[K comparable](e *derive.Engine, selectors *derive.Table[query, objects.Selector], tables ...*derive.Table[K, labelled]) *derive.Index[query, derive.Pair[query, K], struct{}] {
	type anchor struct{ scope, label string }
	offered, demanded := derive.NewSet[derive.Pair[anchor, K]](e, "label"), derive.NewSet[derive.Pair[anchor, query]](e, "demanded label")
	for _, things := range tables {
		derive.Each(things, "label", func(r *derive.Run, key K, thing labelled) {
			offered.Add(r, derive.Pair[anchor, K]{Left: anchor{scope: thing.scope}, Right: key})
			for name, value := range thing.labels {
				offered.Add(r, derive.Pair[anchor, K]{Left: anchor{thing.scope, name + "=" + value}, Right: key})
			}
		})
	}
	derive.Each(selectors, "demanded label", func(r *derive.Run, q query, selector objects.Selector) {
		labels := selector.Anchors()
		if len(labels) == 0 {
			labels = []string{""}
		}
		for _, label := range labels {
			demanded.Add(r, derive.Pair[anchor, query]{Left: anchor{q.scope, label}, Right: q})
		}
	})
	matches := derive.NewSet[derive.Pair[query, K]](e, "match")
	derive.Each(derive.Join(derive.ByLeft(derive.Distinct(demanded)), derive.ByLeft(derive.Distinct(offered)), "candidate"), "match",
		func(r *derive.Run, pair derive.Pair[derive.Pair[anchor, query], derive.Pair[anchor, K]], _ anchor) {
			selector, _ := selectors.Get(r, pair.Left.Right)
			for _, things := range tables {
				if thing, ok := things.Get(r, pair.Right.Right); ok {
					if selector.Matches(thing.labels) {
						matches.Add(r, derive.Pair[query, K]{Left: pair.Left.Right, Right: pair.Right.Right})
					}
					return
				}
			}
		})
	return derive.ByLeft(derive.Distinct(matches))
}

// eachMatch runs a rule for each pair of one who asked and a thing that was found.
func eachMatch[A, K comparable](askers derive.Set[derive.Pair[query, A]], found *derive.Index[query, derive.Pair[query, K], struct{}], name string, body func(*derive.Run, A, K)) {
	eachMatchOf(derive.Distinct(askers), found, name, body)
}

func eachMatchOf[A, K comparable](askers *derive.Table[derive.Pair[query, A], struct{}], found *derive.Index[query, derive.Pair[query, K], struct{}], name string, body func(*derive.Run, A, K)) {
	derive.Each(derive.Join(derive.ByLeft(askers), found, name), name, func(r *derive.Run, pair derive.Pair[derive.Pair[query, A], derive.Pair[query, K]], _ query) {
		body(r, pair.Left.Right, pair.Right.Right)
	})
}

// askForPods returns the queries that find the Pods of each set.
func askForPods[A comparable](c *controller, sets *derive.Table[A, objects.PodSet]) derive.Set[derive.Pair[query, A]] {
	namespaces, byNamespace, byPod := c.newMatcher(), derive.NewSet[derive.Pair[query, A]](c.engine, "set's namespaces"), derive.NewSet[derive.Pair[query, A]](c.engine, "set's Pods")
	derive.Each(sets, "set's namespaces", func(r *derive.Run, id A, set objects.PodSet) {
		byNamespace.Add(r, derive.Pair[query, A]{Left: namespaces.ask(r, "", set.Namespaces), Right: id})
	})
	eachMatch(byNamespace, resolve(namespaces, c.namespaces), "set's Pods", func(r *derive.Run, id A, namespace string) {
		set, _ := sets.Get(r, id)
		byPod.Add(r, derive.Pair[query, A]{Left: c.podMatcher.ask(r, namespace, set.Pods), Right: id})
	})
	return byPod
}

// A selector is one of an object's PodSets, and a selection their queries.
type selector struct {
	owner objects.Key
	index int
}

type selection = derive.Set[derive.Pair[query, selector]]

func selectPods[S any](c *controller, specs *derive.Table[objects.Key, accepted[S]], setsOf func(S) []objects.PodSet) selection {
	sets := derive.NewCollector[selector, objects.PodSet](c.engine, "selector")
	derive.Each(specs, "selector", func(r *derive.Run, key objects.Key, a accepted[S]) {
		for i, set := range setsOf(a.spec) {
			sets.Emit(r, selector{key, i}, set)
		}
	})
	return askForPods(c, derive.Unique(sets))
}
