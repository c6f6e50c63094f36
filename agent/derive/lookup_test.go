package derive_test

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"kiln/agent/derive"
	"kiln/agent/derive/derivetest"
	"kiln/agent/derive/rows"
)

func TestOrZeroFollowsAKeyThatComesAndGoes(t *testing.T) {
	e := derive.New(derivetest.Problems{})
	sizes := derive.NewInput[string, int](e, "size")
	read := derive.Map(rows.Once(e), "read", func(r *derive.Run, _ rows.Only, _ struct{}) (int, bool) { return sizes.OrZero(r, "a"), true })
	for _, entries := range []map[string]int{{"b": 1}, {"a": 2}, nil} {
		sizes.Replace(entries)
		e.Settle(time.Now())
		got, exists := read.Peek(rows.Only{})
		if !exists || got != entries["a"] {
			t.Errorf("of %v it reads %d, %t", entries, got, exists)
		}
	}
}

func TestMustReportsAMissAndRecoversWhenTheKeyIsBack(t *testing.T) {
	problems := derivetest.Problems{}
	e := derive.New(problems)
	sizes := derive.NewInput[string, int](e, "size")
	sizes.Describe(func(name string) string { return "size of " + name })
	read := derive.Map(rows.Once(e), "read", func(r *derive.Run, _ rows.Only, _ struct{}) (int, bool) { return sizes.Must(r, "a"), true })
	expect := func(want int, isMissing bool) {
		t.Helper()
		e.Settle(time.Now())
		got, _ := read.Peek(rows.Only{})
		if got != want || e.HasPanicked() != isMissing || strings.Contains(problems.String(), "there is no size of a") != isMissing {
			t.Errorf("it reads %d, want %d, and the problems are: %v", got, want, problems)
		}
	}
	sizes.Set("a", 1)
	expect(1, false)
	sizes.Delete("a")
	expect(1, true)
	sizes.Set("a", 0)
	expect(0, false)
}

func TestWhereSparesItsReadersOtherChanges(t *testing.T) {
	e := derive.New(derivetest.Problems{})
	sizes := derive.NewInput[string, int](e, "size")
	large := derive.Where(sizes.Table, "large", func(size int) bool { return size > 10 })
	runs := 0
	derive.Each(large, "reader", func(*derive.Run, string, struct{}) { runs++ })
	expect := func(a, b int, want string, wantRuns int) {
		t.Helper()
		sizes.Replace(map[string]int{"a": a, "b": b})
		e.Settle(time.Now())
		_, has := large.Peek(want)
		if !has || large.Len() != 1 || runs != wantRuns {
			t.Errorf("the keys are %v after %d runs, want %s after %d", maps.Collect(large.All()), runs, want, wantRuns)
		}
	}
	expect(11, 1, "a", 1)
	expect(12, 2, "a", 1)
	expect(2, 12, "b", 2)
}

func TestEachPairRunsOnceForEachPairOfAGroup(t *testing.T) {
	e := derive.New(derivetest.Problems{})
	left := derive.NewInput[string, int](e, "left")
	right := derive.NewInput[string, int](e, "right")
	byGroup := func(_ string, group int) (int, bool) { return group, true }
	lefts := derive.NewIndex(left.Table, byGroup)
	rights := derive.NewIndex(right.Table, byGroup)
	met := derive.NewSet[string](e, "met")
	runs := 0
	derive.EachPair(lefts, rights, "pair", func(r *derive.Run, a, b string) {
		runs++
		met.Add(r, a+b)
	})
	pairs := derive.Distinct(met)
	expect := func(want string, wantRuns int) {
		t.Helper()
		e.Settle(time.Now())
		got := strings.Join(slices.Sorted(maps.Keys(maps.Collect(pairs.All()))), " ")
		if got != want || runs != wantRuns {
			t.Errorf("the pairs are %q after %d runs, want %q after %d", got, runs, want, wantRuns)
		}
	}
	left.Replace(map[string]int{"a": 1, "b": 1, "c": 2})
	right.Replace(map[string]int{"x": 1, "y": 3})
	expect("ax bx", 2)
	right.Set("y", 2)
	expect("ax bx cy", 3)
	left.Delete("a")
	expect("bx cy", 3)
}
