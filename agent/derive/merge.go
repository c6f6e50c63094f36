package derive

import "slices"

// Merge returns the table that holds, for each key with an emission, what fold
// makes of the distinct values emitted there. They come in order, in a slice
// that fold may keep. An error from fold is reported as a problem, and the
// value that came with it stands.
func Merge[K comparable, C, V any](c *Collector[K, C], fold func(key K, values []C) (V, error)) *Table[K, V] {
	return merge(c, func(key K, values []C) (V, error) { return fold(key, slices.Clone(values)) })
}

// Unique merges a collector whose rules should agree. Where they do not, the
// least value wins and the conflict is reported.
func Unique[K comparable, V any](c *Collector[K, V]) *Table[K, V] {
	return merge(c, func(_ K, values []V) (V, error) { return values[0], Conflict(values) })
}

func merge[K comparable, C, V any](c *Collector[K, C], fold func(K, []C) (V, error)) (out *Table[K, V]) {
	var values []C
	visit := func(key ref) (err error) {
		values = c.appendValues(drain(values), key)
		var value V
		defer func() {
			if cause := recover(); cause != nil {
				err = panicError(describePanic("merge of "+c.name, cause))
			}
		}()
		if len(values) > 0 {
			value, err = fold(c.keys.key(key), values)
		}
		out.update(key, value, len(values) > 0)
		return err
	}
	out = newTable[K, V](c.keys, c.name, func() { c.settle(out.subjectAt, visit) })
	c.close(out.rank)
	return out
}
