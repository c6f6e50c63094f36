package derive

import (
	"errors"
	"fmt"
	"slices"
)

// Collector gathers what any number of rules emit under a key. It becomes
// readable through Merge, Unique, Distinct or Drain, declared after all those
// rules. An emission lasts until the run that made it is repeated without it.
type Collector[K comparable, C any] struct {
	engine *Engine
	name   string
	merged rank
	equal  func(a, b C) bool
	order  func(a, b C) int
	// shares has the first of each key.
	shares   map[K]*share[K, C]
	dirty    []*share[K, C]
	troubled map[K]bool
}

// A share counts one distinct value under one key, so the ten thousandth
// emission of a value costs no more than the second.
type share[K comparable, C any] struct {
	collector *Collector[K, C]
	next      *share[K, C]
	key       K
	value     C
	count     int32
	dirty     bool
}

type emission interface{ retract() }

func retract(emissions []emission) {
	for _, e := range emissions {
		e.retract()
	}
}

// NewCollector declares a collector.
func NewCollector[K comparable, C any](e *Engine, name string) *Collector[K, C] {
	return &Collector[K, C]{
		engine: e, name: name, equal: equalityOf[C](), order: orderOf[C](), shares: map[K]*share[K, C]{}, troubled: map[K]bool{},
	}
}

// Emit contributes value to key.
func (c *Collector[K, C]) Emit(r *Run, key K, value C) {
	if c.merged <= r.schedule.rank {
		panic("it emits to " + c.name + ", which is not merged after it")
	}
	first := c.shares[key]
	s := first
	for s != nil && !c.equal(s.value, value) {
		s = s.next
	}
	if s == nil {
		s = &share[K, C]{collector: c, next: first, key: key, value: value}
		c.shares[key] = s
		s.touch()
	}
	s.count++
	r.emitted = append(r.emitted, s)
}

func (s *share[K, C]) retract() {
	s.count--
	if s.count == 0 {
		s.touch()
	}
}

func (s *share[K, C]) touch() {
	if !s.dirty {
		s.dirty = true
		s.collector.dirty = append(s.collector.dirty, s)
	}
}

// settle visits each key whose values have changed, with those in order. The
// slice lasts until visit returns, with what is wrong at the key.
func (c *Collector[K, C]) settle(subject func(K) string, visit func(key K, values []C) error) {
	var values []C
	for _, s := range c.dirty {
		if !s.dirty {
			continue
		}
		values = c.sweep(s.key, values[:0])
		slices.SortFunc(values, c.order)
		if err := visit(s.key, values); err != nil {
			_, isPanic := errors.AsType[panicError](err)
			found := problem{subject: subject(s.key), message: err.Error(), isPanic: isPanic}
			c.engine.problems.replace(Pair[*Collector[K, C], K]{c, s.key}, []problem{found})
			c.troubled[s.key] = true
		} else if c.troubled[s.key] {
			c.engine.problems.replace(Pair[*Collector[K, C], K]{c, s.key}, nil)
			delete(c.troubled, s.key)
		}
	}
	c.dirty = drain(c.dirty)
}

// sweep drops a key's shares that no run holds, and appends the others' values.
func (c *Collector[K, C]) sweep(key K, values []C) []C {
	before := c.shares[key]
	first, kept := before, (*share[K, C])(nil)
	for s := first; s != nil; s = s.next {
		s.dirty = false
		switch {
		case s.count > 0:
			values = append(values, s.value)
			kept = s
		case kept == nil:
			first = s.next
		default:
			kept.next = s.next
		}
	}
	if first == nil {
		delete(c.shares, key)
	} else if first != before {
		c.shares[key] = first
	}
	return values
}

func (c *Collector[K, C]) close(at rank) {
	if c.merged != 0 {
		panic("derive: " + c.name + " is merged twice")
	}
	c.merged = at
}

// Drain ends a collector that only a sink reads, without the cost of a table. In
// each round it calls changed with the distinct values, in order, of each key where
// those may differ. An error from that is reported as a problem.
func Drain[K comparable, C any](c *Collector[K, C], subject func(K) string, changed func(key K, values []C) error) {
	c.close(c.engine.addStage(func() { c.settle(subject, changed) }))
}

// Peek appends the distinct values at key, in order. It is for sinks, between rounds.
func (c *Collector[K, C]) Peek(values []C, key K) []C {
	for s := c.shares[key]; s != nil; s = s.next {
		values = append(values, s.value)
	}
	slices.SortFunc(values, c.order)
	return values
}

// Conflict is the error of values that should agree, if there are several.
func Conflict[V any](values []V) error {
	if len(values) > 1 {
		return fmt.Errorf("conflicting values: %v is used, and %v is not", values[0], values[1])
	}
	return nil
}
