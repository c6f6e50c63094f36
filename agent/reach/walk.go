package reach

import (
	"context"
	"maps"
	"net/netip"
	"slices"

	"kiln/agent/reach/bdd"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
)

// An Analysis is the fate of all first packets in one Network.
type Analysis struct {
	*Space
	*topology
	walks [len(families)]*walk
}

// Analyze follows all packets.
func (s *Space) Analyze(ctx context.Context, n Network) (_ *Analysis, err error) {
	defer catch(&err)
	a := &Analysis{Space: s, topology: newTopology(s, n)}
	for i := range families {
		a.walks[i] = &walk{
			Space: s, topology: a.topology, family: &families[i], waiting: map[place][]state{},
			memberships: map[membership]members{}, scopes: map[*word]map[int]set{}, zeros: map[*word]set{}, origins: map[uint64]*entry{},
			outsides: map[bdd.Variable]set{},
		}
		a.walks[i].start()
		a.walks[i].finish(ctx)
	}
	return a, nil
}

// AnalyzeBoth is for two states of one network that are to be compared.
func AnalyzeBoth(ctx context.Context, old, now Network) (before, after *Analysis, err error) {
	s := NewSpace()
	before, err = s.Analyze(ctx, old)
	if err == nil {
		after, err = s.Analyze(ctx, now)
	}
	return before, after, err
}

// A walk takes the packets of one IP family through the network, a table at a time.
type walk struct {
	*Space
	*topology
	*family
	waiting map[place][]state
	// runs counts the tables that it has run, and choices the variables that it has used.
	runs, choices int

	memberships map[membership]members
	scopes      map[*word]map[int]set
	zeros       map[*word]set

	// origins has the entries by number, and senders all that they send from.
	origins map[uint64]*entry
	senders set
	// inside has the networks that no end outside has.
	inside   []netip.Prefix
	outsides map[bdd.Variable]set
	census   census
	// delivered is the packets of all arrivals, whichever way they took.
	delivered set
	arrivals  []arrival
	losses    []loss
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
			w.runTable(at, s)
		case at.pipeline == lflow.Ingress:
			w.leave(at, s)
		default:
			w.deliver(at, s)
		}
	}
	var sets []set
	for i := range w.arrivals {
		a := &w.arrivals[i]
		a.packets = w.And(a.packets, w.expand(a.target, func(port uint64) set { return w.Is(targetVariable, of.Number(port)) }))
		sets = append(sets, w.Forget(a.packets, choiceVariables))
	}
	w.delivered = w.Union(sets...)
}

func (w *walk) newChoice() bdd.Variable {
	w.choices++
	if w.choices > mostTables {
		giveUp("packets have a choice of ways at more than %d places", mostTables)
	}
	return bdd.Variable{First: choiceVariables.First + bdd.Level((w.choices-1)*choiceBits), Width: choiceBits}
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
