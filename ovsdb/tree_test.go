package ovsdb

import (
	"maps"
	"math/rand/v2"
	"testing"
)

func TestTreeVersionsStayAsTheyWereAndDiffExactly(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var current tree[Atom, int]
	trees, models := []tree[Atom, int]{current}, []map[Atom]int{{}}
	for round := range 120 {
		model, o := maps.Clone(models[round]), new(owner)
		for range random.IntN(400) {
			// Grow first, then shrink to nothing.
			if key := AtomOf(random.Int64N(2500)); random.IntN(60) >= round {
				model[key] = random.IntN(3)
				current.put(o, key, model[key])
			} else {
				delete(model, key)
				current.remove(o, key)
			}
		}
		trees, models = append(trees, current), append(models, model)
	}
	for i, model := range models {
		if got := maps.Collect(trees[i].all()); !maps.Equal(got, model) || trees[i].size != len(model) {
			t.Fatalf("version %d differs from its model", i)
		}
		from := random.IntN(len(trees))
		patched := maps.Clone(models[from])
		diff(trees[from], trees[i], func(key Atom, was, is *int) bool {
			if old, had := patched[key]; had != (was != nil) || had && (old != *was || is != nil && *is == old) {
				t.Fatalf("diff from %d to %d is wrong at %v", from, i, key)
			}
			delete(patched, key)
			if is != nil {
				patched[key] = *is
			}
			return true
		})
		if !maps.Equal(patched, model) {
			t.Fatalf("diff from %d to %d misses a change", from, i)
		}
	}
}
