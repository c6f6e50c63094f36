package reach

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"kiln/agent/reach/bdd"
	"kiln/datapath/lflow"
)

// A branch is the flows of one priority that do the same.
type branch struct {
	*program
	role    role
	packets set
	// hits has each flow's own packets, and its cause.
	hits  []alternative
	stage string
}

// cause returns the number of each packet's.
func (b *branch) cause() *word {
	w := choose(b.hits)
	if w.choice != nil {
		w.choice.overlaps = true
	}
	return w
}

// A run is one table, for the packets of one state. Until the end its sets may hold
// other packets too: the state's own set is large, and a flow's match small.
type run struct {
	logic
	at      place
	next    map[place][]state
	choices choice
}

func (w *walk) runTable(at place, s state) {
	r := &run{logic: logic{w, &s}, at: at, next: map[place][]state{}, choices: w.choiceAt(fmt.Sprint(at))}
	flows, scopes := w.flowsFor(at, &s)
	covered := bdd.Empty
	for len(flows) > 0 && covered != bdd.All {
		end := 1
		for end < len(flows) && flows[end].priority == flows[0].priority {
			end++
		}
		covered = r.runPriority(r.branches(flows[:end], scopes), covered)
		flows = flows[end:]
	}
	w.drop(&s, w.Minus(bdd.All, covered), loss{stage: "of which no flow takes it"})
	for _, to := range slices.SortedFunc(maps.Keys(r.next), place.compare) {
		merged := w.merge(r.next[to])
		w.send(to, merged.only(w.And(merged.packets, s.packets)))
	}
}

// flowsFor returns the flows of the datapaths that have packets, the highest priority first, and each scope's packets.
func (w *walk) flowsFor(at place, s *state) (flows []*flow, scopes map[int]set) {
	scopes = w.scopesAt(s)
	for _, f := range w.tables[at.logical()] {
		if scopes[f.scope] != bdd.Empty {
			flows = append(flows, f)
		}
	}
	return flows, scopes
}

func (w *walk) scopesAt(s *state) map[int]set {
	datapath := s.get(lflow.DatapathField)
	if w.scopes[datapath] == nil {
		w.scopes[datapath] = w.scopesOf(datapath)
	}
	return w.scopes[datapath]
}

func (w *walk) scopesOf(datapath *word) map[int]set {
	live := slices.DeleteFunc(values(datapath), func(n uint64) bool { return n == 0 })
	numbers := map[int][]uint64{}
	for _, n := range live {
		for _, scope := range w.datapaths[n].scopes {
			numbers[scope] = append(numbers[scope], n)
		}
	}
	scopes := map[int]set{}
	for scope, list := range numbers {
		scopes[scope] = bdd.All
		if len(list) < len(live) {
			sets := make([]set, len(list))
			for i, n := range list {
				sets[i] = w.is(datapath, n)
			}
			scopes[scope] = w.Union(sets...)
		}
	}
	return scopes
}

func (r *run) branches(flows []*flow, scopes map[int]set) (list []*branch) {
	type key struct {
		*program
		role
	}
	byKey := map[key]*branch{}
	for _, f := range flows {
		packets, p := r.matching(r.at.logical(), f)
		if r.focus != bdd.Empty && !r.Meet(packets, r.packets) {
			continue
		}
		packets = r.And(packets, scopes[f.scope])
		if packets == bdd.Empty {
			continue
		}
		cause := r.causeOf(f)
		k := key{p, r.causes[cause].role}
		if byKey[k] == nil {
			byKey[k] = &branch{program: p, role: k.role, stage: f.stage()}
			list = append(list, byKey[k])
		}
		byKey[k].hits = append(byKey[k].hits, alternative{when: packets, value: number(cause)})
	}
	// The order decides between two that overlap, and so must not depend on which others have packets.
	slices.SortFunc(list, func(a, b *branch) int { return cmp.Or(cmp.Compare(a.text, b.text), cmp.Compare(a.role, b.role)) })
	for _, b := range list {
		sets := make([]set, len(b.hits))
		for i, hit := range b.hits {
			sets[i] = hit.when
		}
		b.packets = r.Union(sets...)
	}
	return list
}

// separate returns the packets of all branches. Open vSwitch may take any of two that overlap, and here the first does.
func (r *run) separate(list []*branch) set {
	if len(list) == 1 {
		return list[0].packets
	}
	sets := make([]set, len(list))
	for i, b := range list {
		sets[i] = b.packets
	}
	if all, areApart := r.UnionApart(sets...); areApart {
		return all
	}
	early, late := r.separate(list[:len(list)/2]), r.separate(list[len(list)/2:])
	if r.Meet(early, late) {
		for _, b := range list[len(list)/2:] {
			b.packets = r.Minus(b.packets, early)
		}
	}
	return r.Or(early, late)
}

// runPriority takes the packets of the higher ones, and adds its own.
func (r *run) runPriority(list []*branch, covered set) set {
	if len(list) == 0 {
		return covered
	}
	open := r.Minus(r.separate(list), covered)
	if !r.Meet(open, r.packets) {
		return r.Or(covered, open)
	}
	next := map[place][]state{}
	for _, b := range list {
		for _, e := range r.runBranch(b, open) {
			next[e.to] = append(next[e.to], e.state)
		}
	}
	for to, states := range next {
		merged := r.merge(states)
		r.next[to] = append(r.next[to], merged.only(r.And(merged.packets, open)))
	}
	return r.Or(covered, open)
}

// An emission is a copy of a packet that goes on.
type emission struct {
	to place
	state
}

func (r *run) runBranch(b *branch, open set) []emission {
	if !r.Meet(b.packets, r.packets) {
		return nil
	}
	s := r.only(b.packets)
	switch b.role {
	case allows:
		s.put(allowerField, b.cause())
	case refuses, balances:
		s.put(refuserField, b.cause())
	}
	e := execution{run: r, branch: b}
	e.execute(b.steps, s)
	if len(e.emissions) == 0 {
		r.drop(r.state, r.And(b.packets, open), loss{stage: b.stage, hint: b.cause(), end: e.end})
	}
	for i := range e.emissions {
		e.emissions[i].packets = r.And(b.packets, r.way(&r.choices, i, len(e.emissions)))
	}
	return e.emissions
}

// A place is a table of one pipeline, or the output after it. Hop counts the datapaths before.
type place struct {
	hop      int
	pipeline lflow.Pipeline
	table    int
}

const output = 1 << 16

func (p place) logical() lflow.Place { return lflow.Place{Pipeline: p.pipeline, Table: p.table} }

func (p place) compare(other place) int {
	return cmp.Or(cmp.Compare(p.hop, other.hop), cmp.Compare(p.pipeline, other.pipeline), cmp.Compare(p.table, other.table))
}
