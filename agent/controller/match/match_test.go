package match

import (
	"maps"
	"strings"
	"testing"
	"time"

	"kiln/agent/derive"
	"kiln/agent/derive/derivetest"
	"kiln/agent/objects"
)

func TestAQueryFollowsTheLabelsWithinItsScope(t *testing.T) {
	e := derive.New(derivetest.Problems{})
	things := derive.NewInput[string, Labelled](e, "thing")
	fallback := derive.NewInput[string, Labelled](e, "fallback")
	selectors := derive.NewInput[string, objects.Selector](e, "selector")
	m := NewMatcher(e)
	queries := derive.Map(selectors.Table, "query", func(r *derive.Run, _ string, s objects.Selector) (Query, bool) {
		return m.Ask(r, "shop", s), true
	})
	answers := Resolve(m, things.Table, fallback.Table)
	found := derive.Map(queries, "found", func(r *derive.Run, _ string, q Query) (string, bool) {
		return strings.Join(answers.Of(r, q), " "), true
	})
	expect := func(want map[string]string) {
		t.Helper()
		e.Settle(time.Now())
		got := maps.Collect(found.All())
		if !maps.Equal(got, want) {
			t.Errorf("got %q, not %q", got, want)
		}
	}
	web := map[string]string{"app": "web"}
	selectors.Set("all", objects.Selector{})
	selectors.Set("web", objects.Selector{MatchLabels: web})
	selectors.Set("rest", objects.Selector{
		MatchExpressions: []objects.Requirement{{Key: "app", Operator: "NotIn", Values: []string{"web"}}},
	})
	things.Set("a", Labelled{Scope: "shop", Labels: web})
	things.Set("b", Labelled{Scope: "shop"})
	things.Set("elsewhere", Labelled{Scope: "bank", Labels: web})
	expect(map[string]string{"all": "a b", "web": "a", "rest": "b"})

	// The first table that has a key decides.
	fallback.Set("b", Labelled{Scope: "shop", Labels: web})
	expect(map[string]string{"all": "a b", "web": "a", "rest": "b"})
	things.Delete("b")
	expect(map[string]string{"all": "a b", "web": "a b", "rest": ""})
}
