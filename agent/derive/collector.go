package derive

import (
	"fmt"
	"slices"
)

// Collector gathers what any number of rules emit under a key. It becomes
// readable through Merge, Unique or NewBacklog, declared after all those
// rules. An emission lasts until the run that made it is repeated without it.
type Collector[K comparable, C any] struct {
	tally
	keys *keySpace[K]
	// values is by share.
	values column[C]
}

// NewCollector declares a collector.
func NewCollector[K comparable, C any](e *Engine, name string) *Collector[K, C] {
	c := &Collector[K, C]{keys: newKeySpace[K](e)}
	equal := equalityOf[C]()
	c.tally = tally{
		gate: e.newGate(name, c.retract), refs: &c.keys.refs, several: map[ref][]ref{},
		compare: orderIn(&c.values), forget: c.values.zero, isSearchable: !hasOwnEquality[C](),
		equal: func(a, b ref) bool { return equal(*c.values.known(a), *c.values.known(b)) },
	}
	return c
}

// Emit contributes value to key.
func (c *Collector[K, C]) Emit(r *Run, key K, value C) {
	c.admit(r)
	fresh := c.shares.add(share{key: c.keys.intern(key)})
	*c.values.at(fresh) = value
	c.count(r, fresh)
}

func (c *Collector[K, C]) appendValues(values []C, key ref) []C {
	shares := c.sharesOf(make([]ref, 0, shortList), key)
	values = slices.Grow(values, len(shares))
	for _, share := range shares {
		values = append(values, *c.values.known(share))
	}
	return values
}

// Peek appends the distinct values at key, in order. It is for sinks, between rounds.
func (c *Collector[K, C]) Peek(values []C, key K) []C {
	at, _ := c.keys.find(key)
	return c.appendValues(values, at)
}

// Conflict is the error of values that should agree, if there are several.
func Conflict[V any](values []V) error {
	if len(values) > 1 {
		return fmt.Errorf("conflicting values: %v is used, and %v is not", values[0], values[1])
	}
	return nil
}
