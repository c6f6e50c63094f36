package derive

import "hash/maphash"

// A keySpace gives each key a ref. A table shares its space with those that are mapped
// from it, so a key is stored and hashed once, however many rules follow it.
type keySpace[K comparable] struct {
	refs
	keys column[K]
}

func newKeySpace[K comparable](e *Engine) *keySpace[K] {
	s := &keySpace[K]{}
	s.engine = e
	s.forget = s.keys.zero
	return s
}

func (s *keySpace[K]) key(at ref) K { return *s.keys.known(at) }

// find returns zero for a key that the space lacks, and in any case its hash.
func (s *keySpace[K]) find(key K) (at ref, hash uint32) {
	hash = uint32(maphash.Comparable(s.engine.seed, key))
	if s.size == 0 {
		return 0, hash
	}
	mask := uint32(len(s.buckets) - 1)
	for i := hash & mask; ; i = (i + 1) & mask {
		b := s.buckets[i]
		if b.key == 0 || b.hash == hash && *s.keys.known(b.key) == key {
			return b.key, hash
		}
	}
}

// intern adds the key if need be. The caller must see that something holds it.
func (s *keySpace[K]) intern(key K) ref {
	at, hash := s.find(key)
	if at == 0 {
		at = s.add(hash)
		*s.keys.at(at) = key
	}
	return at
}

// refFor is intern for a key that is to be held, and find for one that is not.
func (s *keySpace[K]) refFor(key K, isHeld bool) ref {
	if isHeld {
		return s.intern(key)
	}
	at, _ := s.find(key)
	return at
}

// refs is the part of a key space that is free of type parameters. It counts what needs each key: values,
// readers and emissions. A key that nothing needs goes at the end of the round, so its ref is good until then.
type refs struct {
	engine *Engine
	// buckets is a hash table with linear probing, whose size is a power of two.
	buckets []bucket
	size    int
	uses    slab[use]
	loose   []ref
	forget  func(ref)
}

type bucket struct {
	hash uint32
	key  ref
}

type use struct {
	hash    uint32
	holders int32
}

// forgotten stands for the holders of a key that has gone.
const forgotten = -1

func (s *refs) add(hash uint32) ref {
	const fewest = 8
	if 4*s.size >= 3*len(s.buckets) {
		old := s.buckets
		s.buckets = make([]bucket, max(fewest, 2*len(old)))
		for _, b := range old {
			if b.key != 0 {
				s.place(b)
			}
		}
	}
	key := s.uses.add(use{hash: hash})
	s.place(bucket{hash: hash, key: key})
	s.size++
	return key
}

func (s *refs) place(b bucket) {
	mask := uint32(len(s.buckets) - 1)
	i := b.hash & mask
	for s.buckets[i].key != 0 {
		i = (i + 1) & mask
	}
	s.buckets[i] = b
}

func (s *refs) hold(key ref) { s.uses.known(key).holders++ }

func (s *refs) release(key ref) {
	u := s.uses.known(key)
	u.holders--
	if u.holders > 0 {
		return
	}
	if len(s.loose) == 0 {
		s.engine.sweepLater(s)
	}
	s.loose = append(s.loose, key)
}

func (s *refs) sweep() {
	for _, key := range s.loose {
		if s.uses.known(key).holders == 0 {
			s.remove(key)
		}
	}
	s.loose = drain(s.loose)
}

// remove closes the gap that it leaves, so that no search ends early.
func (s *refs) remove(key ref) {
	s.forget(key)
	mask := uint32(len(s.buckets) - 1)
	gap := s.uses.known(key).hash & mask
	for s.buckets[gap].key != key {
		gap = (gap + 1) & mask
	}
	for i := (gap + 1) & mask; s.buckets[i].key != 0; i = (i + 1) & mask {
		fromHome := (i - s.buckets[i].hash) & mask
		if fromHome >= (i-gap)&mask {
			s.buckets[gap] = s.buckets[i]
			gap = i
		}
	}
	s.buckets[gap] = bucket{}
	s.uses.drop(key)
	s.uses.known(key).holders = forgotten
	s.size--
}
