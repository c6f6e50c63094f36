package derive

import "slices"

// groups is the part of an index that is free of type parameters: which of a table's keys are under which name.
type groups struct {
	source  *stage
	names   *refs
	cells   *cells
	lists   column[group]
	members column[member]
	compare func(a, b ref) int
	// stuck holds the keys whose group could not be found for a panic. Each stays where it was.
	stuck map[ref]bool
	// watchers are called while the key is in its group, on joining and on
	// leaving alike, so that a Join of an index with itself sees (key, key).
	watchers []func(name, key ref, joined bool)
}

// A group is a list of members.
type group struct {
	first     ref
	size      int32
	changedIn uint64
}

type member struct{ group, previous, next ref }

func (g *groups) read(r *Run, name ref) group {
	r.read(g.cells, name)
	r.mustFollow(g.source)
	return g.lists.get(name)
}

// keysOf returns those of a group in no order.
func (g *groups) keysOf(list group) []ref {
	g.source.engine.steps += uint64(list.size)
	keys := make([]ref, 0, list.size)
	for key := list.first; key != 0; key = g.members.known(key).next {
		keys = append(keys, key)
	}
	return keys
}

func (g *groups) inOrder(r *Run, name ref) []ref {
	keys := g.keysOf(g.read(r, name))
	slices.SortFunc(keys, g.compare)
	return keys
}

// least returns zero for an empty group.
func (g *groups) least(r *Run, name ref) ref {
	list := g.read(r, name)
	if list.size < 2 {
		return list.first
	}
	return slices.MinFunc(g.keysOf(list), g.compare)
}

// place puts a key into the group that nameOf returns, or into none for zero.
func (g *groups) place(key ref, nameOf func(key ref) ref) {
	to, failure := g.attempt(key, nameOf)
	if failure != "" {
		g.stuck[key] = true
		g.report(key, []problem{{subject: g.source.subjectAt(key), message: failure, isPanic: true}})
		return
	}
	if g.stuck[key] {
		delete(g.stuck, key)
		g.report(key, nil)
	}
	from := g.members.get(key).group
	if from != 0 && from != to {
		g.leave(key)
	}
	if to != 0 && from != to {
		g.join(to, key)
	}
}

func (g *groups) attempt(key ref, nameOf func(ref) ref) (name ref, failure string) {
	defer func() {
		if cause := recover(); cause != nil {
			failure = describePanic("index of "+g.source.name, cause)
		}
	}()
	return nameOf(key), ""
}

func (g *groups) report(key ref, problems []problem) {
	g.source.engine.problems.replace(Pair[*groups, ref]{g, key}, problems)
}

func (g *groups) join(name, key ref) {
	list := g.lists.at(name)
	*g.members.at(key) = member{group: name, next: list.first}
	if list.first != 0 {
		g.members.known(list.first).previous = key
	}
	list.first = key
	list.size++
	g.names.hold(name)
	g.announce(name, key, true)
}

func (g *groups) leave(key ref) {
	m := *g.members.known(key)
	g.announce(m.group, key, false)
	list := g.lists.known(m.group)
	if m.next != 0 {
		g.members.known(m.next).previous = m.previous
	}
	if m.previous != 0 {
		g.members.known(m.previous).next = m.next
	} else {
		list.first = m.next
	}
	list.size--
	g.members.zero(key)
	g.names.release(m.group)
}

// announce walks a group's readers once in a round, however many members come and go.
func (g *groups) announce(name, key ref, joined bool) {
	e := g.source.engine
	if list := g.lists.known(name); list.changedIn != e.round {
		list.changedIn = e.round
		e.invalidate(g.cells, name)
	}
	for _, watcher := range g.watchers {
		watcher(name, key, joined)
	}
}
