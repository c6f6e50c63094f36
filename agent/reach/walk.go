package reach

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math/bits"
	"net/netip"
	"slices"

	"kiln/agent/reach/bdd"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
)

// An Analysis is the fate of all first packets in one Network.
type Analysis struct {
	*Space
	*topology
	walks [len(families)]*walk
	// base has walked all packets, if this has walked only those that a change of ACLs concerns.
	base *Analysis
}

// Analyze follows all packets.
func (s *Space) Analyze(ctx context.Context, n Network) (_ *Analysis, err error) {
	defer catch(&err)
	a := s.newAnalysis(n, newHosts(n.Objects))
	a.walkAll(ctx)
	return a, nil
}

// Then analyzes a later state of the same network in the same Space. It keeps what is still true.
func (a *Analysis) Then(ctx context.Context, n Network) (_ *Analysis, err error) {
	if !haveSameHosts(a.network.Objects, n.Objects) {
		return a.Analyze(ctx, n)
	}
	if n.North == a.network.North && haveSameRows(a.network.South, n.South) {
		a.network = n
		return a, nil
	}
	defer catch(&err)
	next := a.newAnalysis(n, a.hosts)
	base := cmp.Or(a.base, a)
	change := aclChangeOf(base.topology, next.topology)
	if change == nil {
		next.walkAll(ctx)
		return next, nil
	}
	next.base = base
	next.inherit(base.topology)
	for i, w := range next.walks {
		w.follow(ctx, base.walks[i], change)
	}
	return next, nil
}

func haveSameRows(a, b *ovsdb.Snapshot) bool {
	for _, table := range b.Schema().Tables {
		for range ovsdb.Changes(a, b, table.Name) {
			return false
		}
	}
	return true
}

func (s *Space) newAnalysis(n Network, h *hosts) *Analysis {
	a := &Analysis{Space: s, topology: newTopology(s, n, h)}
	for i := range families {
		a.walks[i] = &walk{
			Space: s, topology: a.topology, family: &families[i], waiting: map[place][]state{},
			memberships: map[membership]members{}, scopes: map[*word]map[int]set{}, zeros: map[*word]set{}, origins: map[uint64]*entry{},
			outsides: map[address]set{}, listedOutsides: map[address]set{}, visits: map[string]int{},
			drafts: map[set][]draftKey{},
		}
	}
	return a
}

func (a *Analysis) walkAll(ctx context.Context) {
	for _, w := range a.walks {
		w.start()
		w.finish(ctx)
	}
}

// A walk takes the packets of one IP family through the network, a table at a time.
type walk struct {
	*Space
	*topology
	*family
	waiting map[place][]state
	// runs counts the tables that it has run, and visits the choices at each place.
	runs   int
	visits map[string]int
	// strides and visited are its history, from which a later walk can go on. focus is the packets of such a one.
	strides []stride
	visited []string
	focus   set

	memberships map[membership]members
	scopes      map[*word]map[int]set
	zeros       map[*word]set

	// origins has the entries by number, and senders all that they send from.
	origins map[uint64]*entry
	senders set
	// inside has the networks that no end outside has. Of those, private are on no physical network.
	private, inside []netip.Prefix
	outsides        map[address]set
	listedOutsides  map[address]set
	drafts          map[set][]draftKey
	census          census
	hostPortList    []*port
	arrivals        []arrival
	losses          []loss
}

// An arrival is packets with the ports that get them.
type arrival struct {
	state
	// target is the number of each packet's port.
	target *word
}

// mostHops is more datapaths than any way without a loop has.
const mostHops = 32

func (w *walk) send(to place, s state) {
	switch {
	case s.packets == bdd.Empty:
	case to.hop > mostHops:
		w.drop(&s, bdd.All, loss{words: "dropped, as it goes round in a loop"})
	default:
		w.waiting[to] = append(w.waiting[to], s)
	}
}

func (w *walk) finish(ctx context.Context) {
	for len(w.waiting) > 0 {
		w.runs++
		if ctx.Err() != nil {
			panic(stop{context.Cause(ctx)})
		} else if w.runs > mostTables {
			giveUp("the logical flows lead round in a loop")
		}
		at := slices.MinFunc(slices.Collect(maps.Keys(w.waiting)), place.compare)
		s := w.merge(w.waiting[at])
		delete(w.waiting, at)
		switch {
		case at.table != output:
			w.noteStride(at, s)
			w.runTable(at, s)
		case at.pipeline == lflow.Ingress:
			w.leave(at, s)
		default:
			w.deliver(at, s)
		}
	}
}

// A choice is a place at which packets may have several ways. It gets its variable once one has.
type choice struct {
	place    string
	variable bdd.Variable
}

// choiceAt names it so that it has the same variable in all analyses.
func (w *walk) choiceAt(place string) choice {
	w.visits[place]++
	w.visited = append(w.visited, place)
	return choice{place: fmt.Sprint(place, " ", w.visits[place])}
}

// way returns the packets that take one of some ways.
func (w *walk) way(c *choice, i, count int) set {
	if count == 1 {
		return bdd.All
	}
	if c.variable.Width == 0 {
		n := w.choices.of(c.place)
		if n > mostTables {
			giveUp("packets have a choice of ways at more than %d places", mostTables)
		}
		c.variable = bdd.Variable{First: choiceVariables.First + bdd.Level((n-1)*choiceBits), Width: choiceBits}
	}
	used := bdd.Variable{First: c.variable.First, Width: bits.Len(uint(count - 1))}
	if used.Width > choiceBits {
		giveUp("a packet has %d ways at one place, which are too many to follow", count)
	}
	if i == count-1 {
		return w.Between(used, of.Number(i), of.Ones(used.Width))
	}
	return w.Is(used, of.Number(i))
}

// drop notes the packets of a state that are in a set.
func (w *walk) drop(s *state, packets set, l loss) {
	if w.Meet(packets, s.packets) {
		l.state = s.only(s.packets)
		l.among = packets
		w.losses = append(w.losses, l)
	}
}

func (w *walk) arrive(s state, target *word) {
	if s.packets != bdd.Empty {
		w.arrivals = append(w.arrivals, arrival{state: s, target: target})
	}
}

// take removes from a state the packets that are in a set, and returns them.
func (w *walk) take(s *state, packets set) state {
	taken := s.only(w.And(s.packets, packets))
	s.packets = w.Minus(s.packets, taken.packets)
	return taken
}
