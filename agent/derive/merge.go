package derive

import (
	"slices"
)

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
	visit := func(key K, values []C) (err error) {
		var value V
		defer func() {
			if cause := recover(); cause != nil {
				err = panicError(describePanic("merge of "+c.name, cause))
			}
		}()
		if len(values) > 0 {
			value, err = fold(key, values)
		}
		out.update(key, value, len(values) > 0)
		return err
	}
	out = newTable[K, V](c.engine, c.name, func() { c.settle(out.subject, visit) })
	c.close(out.rank)
	return out
}

// Set is a collector of keys alone.
type Set[K comparable] struct{ collector *Collector[K, struct{}] }

// NewSet declares a set.
func NewSet[K comparable](e *Engine, name string) Set[K] {
	return Set[K]{NewCollector[K, struct{}](e, name)}
}

// Add contributes key.
func (s Set[K]) Add(r *Run, key K) { s.collector.Emit(r, key, struct{}{}) }

// Distinct returns the table of the keys that at least one rule adds.
func Distinct[K comparable](s Set[K]) *Table[K, struct{}] { return Unique(s.collector) }
