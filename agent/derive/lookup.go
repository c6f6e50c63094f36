package derive

import "fmt"

// OrZero is Get for a table in which a key without an entry means the same as one with the zero value: none, or nothing yet.
func (t *Table[K, V]) OrZero(r *Run, key K) V {
	value, _ := t.Get(r, key)
	return value
}

// Must is Get for a key that earlier rules have made sure of. A miss is a fault of the program, and is reported as a panic.
func (t *Table[K, V]) Must(r *Run, key K) V {
	value, exists := t.Get(r, key)
	if !exists {
		panic(fmt.Sprintf("derive: there is no %s", t.Subject(key)))
	}
	return value
}

// Where returns the keys whose values pass a test, which spares its readers their other changes.
func Where[K comparable, V any](table *Table[K, V], name string, test func(V) bool) *Table[K, struct{}] {
	return Map(table, name, func(_ *Run, _ K, value V) (struct{}, bool) { return struct{}{}, test(value) })
}

// EachPair declares a rule over the Join of two indexes, which runs once for each left key with each right key of its group.
func EachPair[I, L, R comparable, LV, RV any](left *Index[I, L, LV], right *Index[I, R, RV], name string, body func(*Run, L, R)) {
	Each(Join(left, right, name), name, func(r *Run, pair Pair[L, R], _ I) { body(r, pair.Left, pair.Right) })
}
