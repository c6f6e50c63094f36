package derive

// A stage is the part of a table that is free of type parameters: which keys it has, and who depends on them.
type stage struct {
	engine *Engine
	name   string
	rank   rank
	refs   *refs
	cells  *cells
	// The entries have no gaps from 1 to size. places has each key's place, and owners each place's key.
	size           ref
	places, owners column[ref]
	subjectAt      func(key ref) string

	rules   []*schedule
	indexes []func(key ref)
}

func (s *stage) start(keys *refs, name string, settle func()) {
	e := keys.engine
	s.engine, s.name, s.refs = e, name, keys
	s.rank = e.addStage(settle)
	s.cells = e.newCells(keys)
}

// wake has the stage run in this round, or in the next if its turn is past.
func (s *stage) wake() { s.engine.due[s.rank] = true }

// Len returns the number of keys. Like Peek, it is not for rules.
func (s *stage) Len() int { return int(s.size) }

// read returns the key's place, or zero.
func (s *stage) read(r *Run, key ref) ref {
	r.read(s.cells, key)
	r.mustFollow(s)
	return s.places.get(key)
}

// add returns the key's place.
func (s *stage) add(key ref) ref {
	s.size++
	*s.owners.at(s.size) = key
	*s.places.at(key) = s.size
	s.refs.hold(key)
	return s.size
}

// remove gives the key's place to the last entry, and returns where that was.
func (s *stage) remove(key ref) (last ref) {
	place, moved := *s.places.known(key), *s.owners.known(s.size)
	*s.owners.known(place) = moved
	*s.places.known(moved) = place
	s.places.zero(key)
	s.refs.release(key)
	s.size--
	return s.size + 1
}

func (s *stage) announce(key ref) {
	s.engine.steps++
	s.engine.invalidate(s.cells, key)
	for _, rule := range s.rules {
		rule.enqueue(key)
	}
	for _, follow := range s.indexes {
		follow(key)
	}
}

func (s *stage) mustNotHaveStarted() {
	if s.engine.round > 0 {
		panic("derive: " + s.name + " was watched after the first round")
	}
}
