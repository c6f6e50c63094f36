package derive

// Join returns the table of all pairs of a left and a right key that are in
// groups of the same name; that name is the value. A rule over it runs once a
// pair, so a key that joins a group costs only its own pairs.
func Join[I, L, R comparable, LV, RV any](left *Index[I, L, LV], right *Index[I, R, RV], name string) *Table[Pair[L, R], I] {
	// Each change is paired with the other side as it stands at that moment,
	// and the input holds the net effect back until both sides have settled.
	pairs := NewInput[Pair[L, R], I](left.table.engine, name)
	pairs.subject = func(key Pair[L, R]) string { return left.table.subject(key.Left) }
	left.watchers = append(left.watchers, func(at I, l L, joined bool) {
		for _, r := range right.members(at) {
			pairs.stage(Pair[L, R]{l, r}, pendingValue[I]{at, joined})
		}
	})
	right.watchers = append(right.watchers, func(at I, r R, joined bool) {
		for _, l := range left.members(at) {
			pairs.stage(Pair[L, R]{l, r}, pendingValue[I]{at, joined})
		}
	})
	return pairs.Table
}
