package derive

import (
	"errors"
	"slices"
)

// A tally is the part of a collector that is free of type parameters: which shares each key has, and how often each is emitted.
type tally struct {
	gate
	refs   *refs
	states column[keyState]
	shares slab[share]
	// several has the shares of the keys with more than one. A list that is longer than shortList is in order.
	several map[ref][]ref
	dirty   []ref

	// These three are about the shares' values. isSearchable means that equal ones are next to each other in order.
	compare      func(a, b ref) int
	equal        func(a, b ref) bool
	forget       func(share ref)
	isSearchable bool
}

type keyState struct {
	only                          ref
	hasSeveral, isDirty, troubled bool
}

// A share counts one distinct value under one key, so the ten thousandth
// emission of a value costs no more than the second.
type share struct {
	key   ref
	count int32
}

const shortList = 8

// count takes a new share, whose value is in place, and drops it again if its key has an equal one.
func (t *tally) count(r *Run, fresh ref) {
	key := t.shares.known(fresh).key
	state := t.states.at(key)
	found := state.only
	switch {
	case state.hasSeveral:
		found = t.findOrAdd(key, t.several[key], fresh)
	case found == 0:
		found, state.only = fresh, fresh
		t.refs.hold(key)
	case !t.equal(found, fresh):
		t.several[key] = []ref{found, fresh}
		found, state.only, state.hasSeveral = fresh, 0, true
	}
	if found != fresh {
		t.drop(fresh)
	}
	s := t.shares.known(found)
	s.count++
	if s.count == 1 {
		t.touch(key)
	}
	r.emit(t.id, found)
}

func (t *tally) findOrAdd(key ref, list []ref, fresh ref) ref {
	place, alike := len(list), list
	if len(list) == shortList {
		slices.SortFunc(list, t.compare)
	}
	if len(list) >= shortList {
		place, _ = slices.BinarySearchFunc(list, fresh, t.compare)
	}
	if len(list) >= shortList && t.isSearchable {
		end := place
		for end < len(list) && t.compare(list[end], fresh) == 0 {
			end++
		}
		alike = list[place:end]
	}
	for _, other := range alike {
		t.engine.merged++
		if t.equal(other, fresh) {
			return other
		}
	}
	t.several[key] = slices.Insert(list, place, fresh)
	return fresh
}

func (t *tally) drop(share ref) {
	t.forget(share)
	t.shares.drop(share)
}

func (t *tally) retract(at ref) {
	s := t.shares.known(at)
	s.count--
	if s.count == 0 {
		t.touch(s.key)
	}
}

func (t *tally) touch(key ref) {
	state := t.states.known(key)
	if !state.isDirty {
		state.isDirty = true
		t.dirty = append(t.dirty, key)
		t.engine.due[t.merged] = true
	}
}

// settle visits each key whose values have changed. visit returns what is wrong at the key.
func (t *tally) settle(subject func(key ref) string, visit func(key ref) error) {
	for _, key := range t.dirty {
		t.sweep(key)
		var problems []problem
		if err := visit(key); err != nil {
			_, isPanic := errors.AsType[panicError](err)
			problems = []problem{{subject: subject(key), message: err.Error(), isPanic: isPanic}}
		}
		state := t.states.known(key)
		if state.troubled || problems != nil {
			t.engine.problems.replace(Pair[*tally, ref]{t, key}, problems)
		}
		state.isDirty, state.troubled = false, problems != nil
	}
	t.dirty = drain(t.dirty)
}

// sweep drops a key's shares that no run holds.
func (t *tally) sweep(key ref) {
	drops := func(at ref) bool {
		t.engine.merged++
		isUnheld := t.shares.known(at).count == 0
		if isUnheld {
			t.drop(at)
		}
		return isUnheld
	}
	state := t.states.known(key)
	if state.hasSeveral {
		list := slices.DeleteFunc(t.several[key], drops)
		if len(list) > 1 {
			t.several[key] = list
			return
		}
		delete(t.several, key)
		state.hasSeveral = false
		if len(list) == 1 {
			state.only = list[0]
		}
	} else if drops(state.only) {
		state.only = 0
	}
	if state.only == 0 {
		t.refs.release(key)
	}
}

// sharesOf appends those of a key, in order.
func (t *tally) sharesOf(list []ref, key ref) []ref {
	state := t.states.get(key)
	if state.only != 0 {
		return append(list, state.only)
	}
	if !state.hasSeveral {
		return list
	}
	list = append(list, t.several[key]...)
	if len(list) <= shortList {
		slices.SortFunc(list, t.compare)
	}
	return list
}
