package derive

// Join returns the table of all pairs of a left and a right key that are in
// groups of the same name; that name is the value. A rule over it runs once a
// pair, so a key that joins a group costs only its own pairs.
func Join[I, L, R comparable, LV, RV any](left *Index[I, L, LV], right *Index[I, R, RV], name string) *Table[Pair[L, R], I] {
	// Each change is paired with the other side as it stands at that moment,
	// and the input holds the net effect back until both sides have settled.
	pairs := NewInput[Pair[L, R], I](left.table.engine, name)
	pairs.subject = func(key Pair[L, R]) string { return left.table.subject(key.Left) }
	stage := func(pair Pair[L, R], at I, joined bool) {
		if joined {
			pairs.Set(pair, at)
		} else {
			pairs.Delete(pair)
		}
	}
	left.watchers = append(left.watchers, func(name, key ref, joined bool) {
		at := left.names.key(name)
		other, _ := right.names.find(at)
		for _, r := range right.keysOf(right.lists.get(other)) {
			stage(Pair[L, R]{left.table.keys.key(key), right.table.keys.key(r)}, at, joined)
		}
	})
	right.watchers = append(right.watchers, func(name, key ref, joined bool) {
		at := right.names.key(name)
		other, _ := left.names.find(at)
		for _, l := range left.keysOf(left.lists.get(other)) {
			stage(Pair[L, R]{left.table.keys.key(l), right.table.keys.key(key)}, at, joined)
		}
	})
	return pairs.Table
}
