package derive

import (
	"errors"
	"fmt"
	"slices"
)

// Collector gathers what any number of rules emit under a key. It becomes
// readable through Merge, Unique or Distinct, declared after all those rules.
// An emission lasts until the run that made it is repeated without it.
type Collector[K comparable, C any] struct {
	engine  *Engine
	name    string
	merged  rank
	equal   func(a, b C) bool
	buckets map[K]*bucket[K, C]
	dirty   []*bucket[K, C]
}

// A bucket counts each distinct value emitted under its key, so the ten
// thousandth emission of one value costs no more than the second.
type bucket[K comparable, C any] struct {
	collector *Collector[K, C]
	key       K
	shares    []*share[K, C]
	dirty     bool
	troubled  bool
}

type share[K comparable, C any] struct {
	bucket *bucket[K, C]
	value  C
	count  int
}

type emission interface{ retract() }

func retract(emissions []emission) {
	for _, e := range emissions {
		e.retract()
	}
}

// NewCollector declares a collector.
func NewCollector[K comparable, C any](e *Engine, name string) *Collector[K, C] {
	return &Collector[K, C]{engine: e, name: name, equal: equalityOf[C](), buckets: map[K]*bucket[K, C]{}}
}

// Emit contributes value to key.
func (c *Collector[K, C]) Emit(r *Run, key K, value C) {
	if c.merged <= r.task.schedule.rank {
		panic("it emits to " + c.name + ", which is not merged after it")
	}
	b := c.buckets[key]
	if b == nil {
		b = &bucket[K, C]{collector: c, key: key}
		c.buckets[key] = b
	}
	at := slices.IndexFunc(b.shares, func(s *share[K, C]) bool { return c.equal(s.value, value) })
	if at < 0 {
		at = len(b.shares)
		b.shares = append(b.shares, &share[K, C]{bucket: b, value: value})
		b.touch()
	}
	b.shares[at].count++
	r.emitted = append(r.emitted, b.shares[at])
}

func (s *share[K, C]) retract() {
	if s.count--; s.count == 0 {
		b := s.bucket
		at := slices.Index(b.shares, s)
		b.shares = slices.Delete(b.shares, at, at+1)
		b.touch()
	}
}

func (b *bucket[K, C]) touch() {
	if !b.dirty {
		b.dirty = true
		b.collector.dirty = append(b.collector.dirty, b)
	}
}

// Merge returns the table that holds, for each key with an emission, what fold
// makes of the distinct values emitted there. They come in order, in a slice
// that fold may keep. An error from fold is reported as a problem, and the
// value that came with it stands.
func Merge[K comparable, C, V any](c *Collector[K, C], fold func(key K, values []C) (V, error)) *Table[K, V] {
	if c.merged != 0 {
		panic("derive: " + c.name + " is merged twice")
	}
	m := &merger[K, C, V]{collector: c, order: orderOf[C](), fold: fold}
	m.out = newTable[K, V](c.engine, c.name, m.settle)
	c.merged = m.out.rank
	return m.out
}

// Unique merges a collector whose rules should agree. Where they do not, the
// least value wins and the conflict is reported.
func Unique[K comparable, V any](c *Collector[K, V]) *Table[K, V] {
	return Merge(c, func(_ K, values []V) (V, error) {
		if len(values) > 1 {
			return values[0], fmt.Errorf("conflicting values: %v is used, and %v is not", values[0], values[1])
		}
		return values[0], nil
	})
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

type merger[K comparable, C, V any] struct {
	collector *Collector[K, C]
	order     func(a, b C) int
	fold      func(K, []C) (V, error)
	out       *Table[K, V]
}

func (m *merger[K, C, V]) settle() {
	c := m.collector
	for _, b := range c.dirty {
		b.dirty = false
		var problems []problem
		if len(b.shares) == 0 {
			delete(c.buckets, b.key)
			m.out.remove(b.key)
		} else {
			value, completed, err := m.attempt(b)
			m.out.update(b.key, value, completed)
			if err != nil {
				problems = []problem{{m.out.subject(b.key), err.Error()}}
			}
		}
		if b.troubled || problems != nil {
			c.engine.problems.replace(b, problems)
			b.troubled = problems != nil
		}
	}
	c.dirty = drain(c.dirty)
}

func (m *merger[K, C, V]) attempt(b *bucket[K, C]) (value V, completed bool, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = errors.New(describePanic("merge of "+m.collector.name, cause))
		}
	}()
	values := make([]C, len(b.shares))
	for i, s := range b.shares {
		values[i] = s.value
	}
	slices.SortFunc(values, m.order)
	value, err = m.fold(b.key, values)
	return value, true, err
}
