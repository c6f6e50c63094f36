package derive_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"kiln/agent/derive"
	"kiln/agent/derive/derivetest"
)

type edge = derive.Pair[int, int]

// A program uses every operator, with rules that miss, fail and change what they read.
type program struct {
	engine   *derive.Engine
	problems derivetest.Problems
	nodes    *derive.Input[int, int]
	edges    *derive.Input[edge, struct{}]
	// seen is what watchers were told, as a sink would know it.
	seen map[string]string
}

func follow[K comparable, V any](p *program, name string, table *derive.Table[K, V]) {
	table.Watch(func(c derive.Change[K, V]) {
		key := fmt.Sprint(name, " ", c.Key)
		if old, had := p.seen[key]; had != c.Had || had && old != fmt.Sprint(c.Old) {
			panic("a watcher was told of a value that it never saw: " + key)
		}
		delete(p.seen, key)
		if c.Has {
			p.seen[key] = fmt.Sprint(c.New)
		}
	})
}

func newProgram() *program {
	p := &program{problems: derivetest.Problems{}, seen: map[string]string{}}
	e := derive.New(p.problems)
	p.engine, p.nodes, p.edges = e, derive.NewInput[int, int](e, "node"), derive.NewInput[edge, struct{}](e, "edge")
	sums, roots := derive.NewCollector[int, int](e, "sum"), derive.NewSet[int](e, "root")
	chased := derive.Map(p.nodes.Table, "chase", func(r *derive.Run, key, value int) (int, bool) {
		for range value % 3 {
			value = p.nodes.OrZero(r, value)
		}
		sums.Emit(r, value%4, key)
		if value == 7 {
			panic("seven")
		}
		if value == 5 {
			r.Problem("five")
		}
		if value < 3 && !r.Passed(time.Unix(int64(key*20), 0)) {
			roots.Add(r, key)
		}
		return value, value != 4
	})
	byValue := derive.NewIndex(chased, func(_, value int) (int, bool) { return value / 2, value != 1 })
	pairs := derive.Join(byValue, derive.ByLeft(p.edges.Table), "pair")
	reached := derive.Reach(derive.Distinct(roots), p.edges.Table, "reached")
	follow(p, "sum", derive.Merge(sums, func(_ int, keys []int) ([]int, error) { return keys, nil }))
	follow(p, "twins", derive.Join(byValue, byValue, "twins"))
	follow(p, "reached", reached)
	follow(p, "group", derive.Map(pairs, "group", func(r *derive.Run, key derive.Pair[int, edge], group int) (string, bool) {
		first, _, _ := byValue.First(r, key.Right.Right)
		return fmt.Sprint(byValue.Keys(r, group), first), reached.Has(r, key.Left)
	}))
	return p
}

func TestAnyChangesLeaveWhatAFreshComputationGives(t *testing.T) {
	for seed := range uint64(20) {
		compared := 0
		r, p := rand.New(rand.NewPCG(seed, 0)), newProgram()
		for step := range 200 {
			for range 1 + r.IntN(5) {
				switch a, b := r.IntN(12), r.IntN(12); r.IntN(8) {
				case 0:
					p.nodes.Delete(a)
				case 1, 2:
					p.nodes.Set(a, b)
				case 3:
					p.edges.Set(edge{a, b}, struct{}{})
				default:
					p.edges.Delete(edge{a, b})
				}
			}
			now, fresh := time.Unix(int64(step), 0), newProgram()
			p.engine.Settle(now)
			fresh.nodes.Replace(maps.Collect(p.nodes.All()))
			fresh.edges.Replace(maps.Collect(p.edges.All()))
			fresh.engine.Settle(now)
			// What a key keeps while it panics depends on its past.
			if fresh.engine.HasPanicked() && maps.Equal(fresh.problems, p.problems) {
				continue
			}
			compared++
			if !maps.Equal(fresh.seen, p.seen) || !maps.Equal(fresh.problems, p.problems) ||
				fresh.engine.NextDeadline() != p.engine.NextDeadline() {
				t.Fatalf("seed %d, step %d (-fresh +incremental):\n%s%s", seed, step, cmp.Diff(fresh.seen, p.seen),
					cmp.Diff(fresh.problems, p.problems))
			}
		}
		if compared < 20 {
			t.Errorf("seed %d: only %d steps were compared", seed, compared)
		}
	}
}

func TestOnlyReadersRunAgainAndAPanicCostsOneKey(t *testing.T) {
	p := newProgram()
	for key := range 1000 {
		p.nodes.Set(100+key, 3000+6*key)
	}
	p.engine.Settle(time.Now())
	before := p.engine.Runs()
	p.nodes.Set(0, 7)
	p.nodes.Set(7, 7)
	p.nodes.Set(100, 3000) // as it was
	p.engine.Settle(time.Now())
	if runs := p.engine.Runs() - before; runs != 2 ||
		!strings.Contains(p.problems.String(), `node 7: internal error in rule "chase" at derive_test.go`) {
		t.Errorf("%d rules ran, with the problems:\n%v", runs, p.problems)
	}
	if _, ok := p.seen["sum 3"]; ok || p.seen["sum 0"] == "" {
		t.Error("a run that panicked has outputs, or the others have none")
	}
}

func TestAPanicKeepsTheLastOutputsOfEachOperator(t *testing.T) {
	e := derive.New(derivetest.Problems{})
	in, emitted := derive.NewInput[string, int](e, "in"), derive.NewCollector[string, int](e, "emitted")
	inverse := func(n, but int) int { return 12 / (n - but) }
	mapped := derive.Map(in.Table, "map", func(r *derive.Run, key string, n int) (int, bool) {
		emitted.Emit(r, key, n)
		return inverse(n, 0), true
	})
	merged := derive.Merge(emitted, func(_ string, list []int) (int, error) { return inverse(list[0], 1), nil })
	index := derive.NewIndex(in.Table, func(_ string, n int) (int, bool) { return inverse(n, 0), true })
	counts := derive.Map(in.Table, "count", func(r *derive.Run, _ string, _ int) (int, bool) { return index.Count(r, 4), true })
	for _, step := range []struct {
		n           int
		want        string
		hasPanicked bool
	}{{3, "4 6 1", false}, {0, "4 6 1", true}, {1, "12 6 0", true}, {2, "6 12 0", false}} {
		in.Set("key", step.n)
		e.Settle(time.Now())
		a, _ := mapped.Peek("key")
		b, _ := merged.Peek("key")
		c, _ := counts.Peek("key")
		if got := fmt.Sprint(a, b, c); got != step.want || e.HasPanicked() != step.hasPanicked {
			t.Errorf("with %d the outputs are %s, not %s; panicked: %v", step.n, got, step.want, e.HasPanicked())
		}
	}
}

func TestAllocationsAreUniqueStickyAndComplete(t *testing.T) {
	type claim = derive.Claim[int, int]
	const size = 8
	for seed := range uint64(30) {
		r, e := rand.New(rand.NewPCG(seed, 0)), derive.New(derivetest.Problems{})
		claims, spaces := derive.NewInput[int, claim](e, "claim"), derive.NewInput[int, derive.Range[int]](e, "space")
		grants := derive.Allocate(claims.Table, spaces.Table, "grant")
		spaces.Set(0, derive.Range[int]{First: 1, Last: size})
		for step := range 300 {
			key, before := r.IntN(12), maps.Collect(grants.All())
			c, _ := claims.Peek(key)
			switch kind := r.IntN(6); {
			case kind < 2:
				claims.Delete(key)
			case kind < 4: // the output catches up
				c.Held = before[key].ID
				claims.Set(key, c)
			default:
				c = claim{Want: r.IntN(size + 2), Need: derive.Need(r.IntN(4))}
				claims.Set(key, c)
			}
			e.Settle(time.Now())
			var ids []int
			exhausted := false
			for other, grant := range grants.All() {
				exhausted = exhausted || grant.Refusal == derive.Exhausted
				if grant.Refusal == derive.Granted {
					ids = append(ids, grant.ID)
				}
				now, _ := claims.Peek(other)
				if other != key && now.Need == derive.AnyID && now.Held != 0 && now.Held == before[other].ID && grant.ID != now.Held &&
					c.Need != derive.Preferably {
					t.Fatalf("seed %d, step %d: claim %d lost the id that it held", seed, step, other)
				}
			}
			taken := map[int]bool{}
			for _, c := range claims.All() {
				taken[c.Held] = true // an id that the output still shows is not free
			}
			for _, id := range ids {
				taken[id] = true
			}
			delete(taken, 0)
			slices.Sort(ids)
			if len(slices.Compact(slices.Clone(ids))) != len(ids) || exhausted && len(taken) < size || grants.Len() != claims.Len() {
				t.Fatalf("seed %d, step %d: the claims %v got %v", seed, step, maps.Collect(claims.All()), maps.Collect(grants.All()))
			}
		}
	}
}
