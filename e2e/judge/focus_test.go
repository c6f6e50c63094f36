package judge_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"kiln/agent/objects"
	"kiln/agent/reach"
	"kiln/e2e/judge"
)

func TestAnAnalysisThatFollowsAChangeEqualsAFreshOne(t *testing.T) {
	t.Parallel()
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { followRandomChanges(t, seed) })
	}
}

func followRandomChanges(t *testing.T, seed uint64) {
	x := &planTrial{Rand: rand.New(rand.NewPCG(seed, 24)), Cluster: withPublicNetwork(t, judge.Central)}
	populate(x.Cluster)
	x.Apply(group("group", ""))
	x.Pod("ns/grouped", "a", inGroups("group"))
	x.Apply(object(objects.KindService, "ns/front", "selector: {app: web}, externalIPs: [198.51.100.80], ports: [{port: 80}]"))
	followed := x.Analysis()
	for changes := 0; changes < 12; {
		key, spec := x.randomObject()
		if key.Kind == objects.KindService || key.Kind == objects.KindVpc || key.Kind == objects.KindOvnFip {
			continue
		}
		changes++
		if key.Kind == objects.KindNetworkPolicy && x.IntN(3) == 0 {
			x.Delete(key)
		} else {
			x.Apply(object(key.Kind, key.Path(), spec))
		}
		var err error
		followed, err = followed.Then(t.Context(), x.Network())
		if err != nil {
			t.Fatal(err)
		}
		got, want := allAnswers(t, followed), allAnswers(t, x.Analysis())
		if !slices.Equal(got, want) {
			t.Fatalf("after %v {%s}, it has\n%s\nand a fresh one\n%s", key, spec, linesNotIn(got, want), linesNotIn(want, got))
		}
	}
}

func allAnswers(t *testing.T, a *reach.Analysis) (lines []string) {
	t.Helper()
	q := reach.Question{From: reach.Everything, To: reach.Everything}
	for _, answer := range []func(reach.Question) ([]reach.Group, error){a.Allowed, a.Blocked, a.BlockedBehind} {
		groups, err := answer(q)
		if err != nil {
			t.Fatal(err)
		}
		lines = append(lines, strings.Split(describe(groups), "\n")...)
	}
	slices.Sort(lines)
	return lines
}

func linesNotIn(all, others []string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(all), func(line string) bool { return slices.Contains(others, line) }), "\n")
}
