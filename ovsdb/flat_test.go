package ovsdb

import (
	"math/rand/v2"
	"testing"
)

func TestTheDifferenceOfSmallValuesHasWhatTheOtherLacks(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(isMap bool) Datum {
		var pairs []Pair
		for range random.IntN(8) {
			p := Pair{Key: AtomOf(random.Int64N(9) - 4)}
			if isMap {
				p.Value = AtomOf(random.IntN(2) == 0)
			}
			pairs = append(pairs, p)
		}
		return fromSorted(sortPairs(pairs))
	}
	lacking := func(d, other Datum) Datum { return d.filter(func(k, v Atom) bool { return !other.hasPair(k, v) }) }
	for round := range 2000 {
		before, after := pick(round%2 == 0), pick(round%2 == 0)
		if removed, added := Difference(before, after); removed != lacking(before, after) || added != lacking(after, before) {
			t.Fatalf("from %v to %v, %v go and %v come", before, after, removed, added)
		}
	}
}
