package policy

import (
	"slices"
	"testing"

	"kiln/agent/controller/podset"
	"kiln/agent/objects"
)

// Stored rows carry it, so it may never change.
func TestTheSetOfAVpcsNetworksKeepsItsName(t *testing.T) {
	got := insideSet("red")
	if got != "kiln_inside_4bc9274d87588867a8c071a6" {
		t.Errorf("got %s", got)
	}
}

func TestRulesInARowWithOneVerdictShareALevel(t *testing.T) {
	got := levelsOf([]objects.Rule{{Verdict: objects.Allow}, {Verdict: objects.Allow}, {Verdict: objects.Pass}, {Verdict: objects.Allow}})
	if !slices.Equal(got, []int{0, 0, 1, 2}) {
		t.Errorf("got %v", got)
	}
}

func TestAWidePolicyMovesOnlyThoseAfterIt(t *testing.T) {
	for name, c := range map[string]struct {
		bands []band
		want  []int
	}{
		"usual": {bands: []band{{priority: 1, levels: 32}}, want: []int{32767, 32735, 32703}},
		"wide":  {bands: []band{{priority: 1, levels: 40}, {priority: 1, levels: 50}}, want: []int{32767, 32735, 32685}},
		// There is then no room to spare for priorities that nobody uses.
		"too wide": {bands: []band{{priority: 0, levels: 2}, {priority: 1, levels: 900}}, want: []int{32767, 32765, 31865}},
	} {
		l := newPriorityLayout(c.bands)
		got := []int{l.top(0), l.top(1), l.top(2)}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: got %v, not %v", name, got, c.want)
		}
	}
}

func TestANamespacePaysForASelectorOnce(t *testing.T) {
	const cost = namespaceBudget * 2 / 3
	bill := func(name string, set podset.ID) policyCost {
		return policyCost{cost: cost + 1, policy: objects.Key{Name: name}, selectors: []selectorCost{{set: set, cost: cost}}}
	}
	got, _ := overBudget("shop", []policyCost{bill("first", "web"), bill("other", "db"), bill("same", "web")})
	if !slices.Equal(got, []objects.Key{{Name: "other"}}) {
		t.Errorf("%v are over the budget", got)
	}
}
