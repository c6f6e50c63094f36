package reach

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"kiln/agent/reach/bdd"
	"kiln/agent/trace"
	"kiln/datapath/lflow"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

// A packet goes the same way in two networks until it meets a flow that they do not share. So after a change
// of ACLs only the packets that meet such a flow are walked again, from the first table at which one does.

// An aclChange is a difference between two networks after which each way that delivers a packet in both leads to the same port.
type aclChange struct {
	flows map[ovsdb.UUID]bool
	// sets has the names of address sets and port groups, as a match writes them.
	sets map[string]bool
}

// aclChangeOf returns nil if more has changed.
func aclChangeOf(before, after *topology) *aclChange {
	if before.hosts != after.hosts || !haveSamePorts(before.network.North, after.network.North) {
		return nil
	}
	change := &aclChange{flows: map[ovsdb.UUID]bool{}, sets: map[string]bool{}}
	for _, table := range after.network.South.Schema().Tables {
		for c := range ovsdb.Changes(before.network.South, after.network.South, table.Name) {
			if !change.add(c.Old, c.New) {
				return nil
			}
		}
	}
	for _, flows := range after.tables {
		for _, f := range flows {
			if change.touchesSetOf(f) && !f.isForACLs() {
				return nil
			}
		}
	}
	return change
}

func (c *aclChange) add(old, now *ovsdb.Row) (isForACLs bool) {
	for _, row := range []*ovsdb.Row{old, now} {
		if row == nil {
			continue
		}
		switch row.Table().Name {
		case sb.AddressSetTable.Table.Name:
			c.sets["$"+sb.AddressSet{Row: row}.Name()] = true
		case sb.PortGroupTable.Table.Name:
			c.sets["@"+groupName(sb.PortGroup{Row: row})] = true
		case sb.LogicalFlowTable.Name:
			f := flow{row: sb.LogicalFlow{Row: row}}
			if !f.isForACLs() {
				return false
			}
			c.flows[row.UUID()] = true
		case sb.LogicalDPGroupTable.Name:
			return old == nil || now == nil
		default:
			return false
		}
	}
	return true
}

// haveSamePorts reports whether two Northbounds agree in all that says who answers for an address.
func haveSamePorts(before, after *ovsdb.Snapshot) bool {
	if before == nil || after == nil {
		return before == after
	}
	ignored := []string{
		nb.ACLTable.Table.Name, nb.PortGroupTable.Table.Name, nb.AddressSetTable.Table.Name, nb.LogicalSwitchTable.Table.Name,
		nb.CoppTable.Table.Name, // each policy has its record there
	}
	for _, table := range after.Schema().Tables {
		for range ovsdb.Changes(before, after, table.Name) {
			if !slices.Contains(ignored, table.Name) {
				return false
			}
		}
	}
	return true
}

func (c *aclChange) touchesSetOf(f *flow) bool {
	isNameless := func(r rune) bool { return strings.ContainsRune(" \t\r\n(){},&|!=<>/", r) }
	for rest := f.match; len(c.sets) > 0; {
		start := strings.IndexAny(rest, "$@")
		if start < 0 {
			break
		}
		rest = rest[start:]
		end := 1 + strings.IndexFunc(rest[1:]+" ", isNameless)
		if c.sets[rest[:end]] {
			return true
		}
		rest = rest[end:]
	}
	return false
}

func (f *flow) isForACLs() bool {
	stage := f.stage()
	return strings.Contains(stage, "_acl_") && !strings.Contains(stage, "pre_acl")
}

// A stride is a walk as it was before it ran a table.
type stride struct {
	at      place
	state   state
	waiting map[place][]state
	// These are the lengths of the walk's lists.
	arrivals, losses, visits int
}

func (w *walk) noteStride(at place, s state) {
	waiting := maps.Clone(w.waiting)
	for to, states := range waiting {
		waiting[to] = slices.Clip(states)
	}
	w.strides = append(w.strides, stride{
		at: at, state: s, waiting: waiting, arrivals: len(w.arrivals), losses: len(w.losses), visits: len(w.visited),
	})
}

// inherit gives the causes the numbers that they have in an earlier topology.
func (t *topology) inherit(old *topology) {
	t.causeList = causeList{causes: slices.Clone(old.causes), numbers: maps.Clone(old.numbers)}
	for n, d := range old.datapaths {
		t.datapaths[n].responders = d.responders
	}
	if t.network.North == nil {
		return
	}
	for c := range ovsdb.Changes(old.network.North, t.network.North, nb.ACLTable.Table.Name) {
		hint := trace.HintOf(cmp.Or(c.New, c.Old))
		n, isKnown := t.numbers[hint]
		if isKnown && c.New != nil {
			t.causes[n] = t.causeAt(hint)
		}
	}
}

// follow does the work of start and finish, from a walk of all packets before a change.
func (w *walk) follow(ctx context.Context, old *walk, change *aclChange) {
	w.inheritSenders(old)
	first, focus := w.meeting(old, change)
	w.focus = focus
	w.arrivals = slices.Clone(old.arrivals)
	w.losses = slices.Clone(old.losses)
	if focus == bdd.Empty {
		return
	}
	for i := first.arrivals; i < len(w.arrivals); i++ {
		w.arrivals[i].packets = w.Minus(w.arrivals[i].packets, focus)
	}
	for i := first.losses; i < len(w.losses); i++ {
		w.losses[i].packets = w.Minus(w.losses[i].packets, focus)
	}
	for _, place := range old.visited[:first.visits] {
		w.choiceAt(place)
	}
	w.send(first.at, first.state.only(w.And(first.state.packets, focus)))
	for to, states := range first.waiting {
		for _, s := range states {
			w.send(to, s.only(w.And(s.packets, focus)))
		}
	}
	w.finish(ctx)
}

func (w *walk) inheritSenders(old *walk) {
	w.senders = old.senders
	w.private = old.private
	w.inside = old.inside
	w.outsides = old.outsides
	w.zeros = old.zeros
	for n, e := range old.origins {
		senders := slices.Clone(e.senders)
		for i, s := range senders {
			senders[i].port = w.port(s.number)
		}
		w.origins[n] = &entry{senders: senders}
	}
}

// meeting returns the packets that a changed flow takes on one side only, by any of their ways.
func (w *walk) meeting(old *walk, change *aclChange) (first stride, _ set) {
	changed := map[lflow.Place][2][]*flow{}
	for side, t := range []*topology{old.topology, w.topology} {
		for at, flows := range t.tables {
			both := changed[at]
			for _, f := range flows {
				if change.flows[f.row.UUID()] || change.touchesSetOf(f) {
					both[side] = append(both[side], f)
				}
			}
			changed[at] = both
		}
	}
	focus := bdd.Empty
	for _, s := range old.strides {
		both := changed[s.at.logical()]
		was, is := old.hits(s, both[0]), w.hits(s, both[1])
		var sets []set
		for id := range joined(was, is) {
			a, b := was[id], is[id]
			if change.flows[id] {
				sets = append(sets, a, b)
			} else {
				sets = append(sets, w.Minus(a, b), w.Minus(b, a))
			}
		}
		if focus == bdd.Empty {
			first = s
		}
		focus = w.Or(focus, w.And(w.Union(sets...), s.state.packets))
	}
	return first, w.Forget(focus, choiceVariables)
}

func joined(a, b map[ovsdb.UUID]set) map[ovsdb.UUID]set {
	all := maps.Clone(a)
	maps.Copy(all, b)
	return all
}

// hits returns the packets of each flow, as if there were no other.
func (w *walk) hits(at stride, flows []*flow) map[ovsdb.UUID]set {
	found := map[ovsdb.UUID]set{}
	for _, f := range flows {
		scope := w.scopesAt(&at.state)[f.scope]
		if scope != bdd.Empty {
			packets, _ := logic{w, &at.state}.matching(at.at.logical(), f)
			found[f.row.UUID()] = w.And(packets, scope)
		}
	}
	return found
}
