package derive

// Input is a table that the caller fills, between rounds.
type Input[K comparable, V any] struct {
	*Table[K, V]
	pending pending
	// coming is by the places in pending.
	coming column[V]
}

// pending is the keys that change in the next round.
type pending struct {
	changes []pendingChange
	// places has each key's place in changes, counted from 1.
	places column[ref]
}

type pendingChange struct {
	key       ref
	isPresent bool
}

func (p *pending) add(s *stage, key ref, isPresent bool) ref {
	place := p.places.at(key)
	if *place == 0 {
		p.changes = append(p.changes, pendingChange{key: key})
		*place = ref(len(p.changes))
		s.refs.hold(key)
		s.wake()
	}
	p.changes[*place-1].isPresent = isPresent
	return *place
}

func (p *pending) commit(s *stage, update func(key, place ref, isPresent bool)) {
	// A watcher may add more.
	for done := 0; done < len(p.changes); {
		change := p.changes[done]
		done++
		p.places.zero(change.key)
		update(change.key, ref(done), change.isPresent)
		s.refs.release(change.key)
	}
	p.changes = drain(p.changes)
}

// NewInput declares an empty input.
func NewInput[K comparable, V any](e *Engine, name string) *Input[K, V] {
	in := &Input[K, V]{}
	in.Table = newTable[K, V](newKeySpace[K](e), name, in.commit)
	return in
}

// CompareBy replaces the test by which Set finds that a value is unchanged.
func (in *Input[K, V]) CompareBy(equal func(a, b V) bool) { in.equal = equal }

// Set gives key a value from the next round on.
func (in *Input[K, V]) Set(key K, value V) {
	*in.coming.at(in.pending.add(&in.stage, in.keys.intern(key), true)) = value
}

// Delete removes key from the next round on.
func (in *Input[K, V]) Delete(key K) {
	if at, _ := in.keys.find(key); at != 0 {
		in.pending.add(&in.stage, at, false)
	}
}

// Withdraw is Delete, unless the key has been set since the last round: it
// suits a key that may have passed to another owner.
func (in *Input[K, V]) Withdraw(key K) {
	if at, _ := in.keys.find(key); in.pending.places.get(at) == 0 {
		in.Delete(key)
	}
}

// Replace makes entries the whole content from the next round on. It costs as
// much as the table is large, so it suits small inputs only.
func (in *Input[K, V]) Replace(entries map[K]V) {
	for i := range in.pending.changes {
		in.pending.changes[i].isPresent = false
	}
	for key := range in.All() {
		in.Delete(key)
	}
	for key, value := range entries {
		in.Set(key, value)
	}
}

func (in *Input[K, V]) commit() {
	in.pending.commit(&in.stage, func(key, place ref, isPresent bool) {
		value := *in.coming.at(place)
		in.coming.zero(place)
		in.update(key, value, isPresent)
	})
	in.coming.truncate(0)
}
