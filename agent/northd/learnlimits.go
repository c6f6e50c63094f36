package northd

import (
	"cmp"
	"slices"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/ovsdb"
)

// A port may have taught the Southbound mostLearned rows of a kind. One more cuts them
// down to keptLearned, so that a flood is sorted once for many rows.
const mostLearned, keptLearned = 4096, 3584

// A learnedEntry is what a learned row says of the port P.
type learnedEntry[P comparable] struct {
	port P
	mac  string
	at   int64
}

// limitLearned deletes first the rows of the MAC that has the most, as that is who floods,
// and otherwise the oldest. An address that is still needed is then only learned again.
func limitLearned[P comparable, R any](e *derive.Engine, learned *derive.Table[ovsdb.UUID, R], stale *rows.Pruned,
	read func(R) learnedEntry[P],
) {
	byPort := derive.NewIndex(learned, func(_ ovsdb.UUID, row R) (P, bool) { return read(row).port, true })
	ports := derive.NewSet[P](e, "port that has learned")
	derive.Each(learned, "port that has learned", func(r *derive.Run, _ ovsdb.UUID, row R) { ports.Add(r, read(row).port) })
	derive.Each(derive.Distinct(ports), "too much learned", func(r *derive.Run, port P, _ struct{}) {
		if byPort.Count(r, port) <= mostLearned {
			return
		}
		entries, shares := map[ovsdb.UUID]learnedEntry[P]{}, map[string]int{}
		for id, row := range byPort.All(r, port) {
			entries[id] = read(row)
			shares[entries[id].mac]++
		}
		ids := byPort.Keys(r, port)
		slices.SortStableFunc(ids, func(a, b ovsdb.UUID) int {
			return cmp.Or(cmp.Compare(shares[entries[a].mac], shares[entries[b].mac]), cmp.Compare(entries[b].at, entries[a].at))
		})
		for _, id := range ids[keptLearned:] {
			stale.Delete(r, id)
		}
	})
}
