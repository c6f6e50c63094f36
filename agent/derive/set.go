package derive

// Set is a collector of keys alone.
type Set[K comparable] struct {
	*counter
	keys *keySpace[K]
}

// A counter has the number of emissions of each key.
type counter struct {
	gate
	refs   *refs
	counts column[int32]
	dirty  []ref
}

// NewSet declares a set.
func NewSet[K comparable](e *Engine, name string) Set[K] {
	keys := newKeySpace[K](e)
	c := &counter{refs: &keys.refs}
	c.gate = e.newGate(name, c.retract)
	return Set[K]{counter: c, keys: keys}
}

// Add contributes key.
func (s Set[K]) Add(r *Run, key K) {
	s.admit(r)
	s.count(r, s.keys.intern(key))
}

func (c *counter) count(r *Run, key ref) {
	count := c.counts.at(key)
	*count++
	if *count == 1 {
		c.refs.hold(key)
		c.touch(key)
	}
	r.emit(c.id, key)
}

func (c *counter) retract(key ref) {
	count := c.counts.known(key)
	*count--
	if *count == 0 {
		c.refs.release(key)
		c.touch(key)
	}
}

func (c *counter) touch(key ref) {
	c.dirty = append(c.dirty, key)
	c.engine.due[c.merged] = true
}

// Distinct returns the table of the keys that at least one rule adds.
func Distinct[K comparable](s Set[K]) (out *Table[K, struct{}]) {
	out = newTable[K, struct{}](s.keys, s.name, func() {
		for _, key := range s.dirty {
			out.update(key, struct{}{}, s.counts.get(key) > 0)
		}
		s.dirty = drain(s.dirty)
	})
	s.close(out.rank)
	return out
}
