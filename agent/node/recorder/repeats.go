package recorder

import (
	"maps"
	"net/netip"
	"slices"
	"time"

	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
)

const (
	// A sender is busy, and one that shares its meter is loud, from this many packets in a second.
	busy, loud = 20, 50
	// The bounds on the flows of TableRepeats.
	mostRepeats, mostRepeatsOfOne, mostLoud = 2048, 128, 512
	// idleLife is how long a flow stays that is not needed. Each change has the bridge look over its datapath's flows.
	idleLife = 30 * time.Second
	// Open vSwitch reads its datapath's counts twice a second, and credits a new flow with all packets since the last time.
	// creditLag is how long ago that is on average, and debtLife is when the credit has surely come.
	creditLag, debtLife = 250 * time.Millisecond, 2 * time.Second
)

// A source is a sender as a flow can tell it: a port, and unless that is an interface also an address.
type source struct {
	class            class
	datapath, inport uint32
	address          netip.Addr
}

func (s source) match() of.Match {
	m := ofClass(s.class).With(lflow.DatapathField, of.Number(s.datapath)).With(lflow.InportField, of.Number(s.inport))
	if !s.address.IsValid() {
		return m
	}
	family, field, _ := of.IPOf(s.address)
	return both(m, family).With(field, of.Address(s.address))
}

// A tally is a flow of TableRepeats. It counts a pattern, unless it is that of a loud source.
type tally struct {
	key     of.FlowKey
	source  source
	pattern pattern
	isLoud  bool
	packets uint64
	usedAt  time.Time
	// debt is the packets that were recorded one by one, and with which the flow will be credited too.
	debt   uint64
	madeAt time.Time
}

// repeats keeps a busy sender's repeats from using up its meter, and a loud sender from using up that of others.
type repeats struct {
	// These count the packets of the present second.
	ofSource  map[source]int
	ofPattern map[pattern]int
	// lately has the times of each pattern's packets.
	lately map[pattern][]time.Time

	tallies    map[uint32]*tally
	counted    map[pattern]*tally
	countedOf  map[source]int
	apart      map[source]bool
	lastCookie uint32
	// unsent are the flows that the bridge does not have yet.
	unsent map[of.FlowKey]of.Flow
}

func newRepeats() *repeats {
	return &repeats{
		ofSource: map[source]int{}, ofPattern: map[pattern]int{}, tallies: map[uint32]*tally{}, counted: map[pattern]*tally{},
		countedOf: map[source]int{}, apart: map[source]bool{}, unsent: map[of.FlowKey]of.Flow{},
		lately: map[pattern][]time.Time{},
	}
}

func (r *repeats) note(s sighting, from source) {
	take := of.Actions(nil).Load(takenBit, of.Number(1))
	r.ofSource[from]++
	r.ofPattern[s.pattern]++
	counting := r.counted[s.pattern]
	if counting == nil {
		r.lately[s.pattern] = append(r.lately[s.pattern], s.at)
	} else {
		counting.debt++
	}
	if s.sharesMeter && r.ofSource[from] >= loud && !r.apart[from] && len(r.apart) < mostLoud {
		meter := bucket(s.class, firstLoudBucket+r.nextLoud())
		r.apart[from] = true
		r.add(tally{source: from, isLoud: true, usedAt: s.at}, 100, from.match(), take.Report(listener, ownMeter, meter))
	}
	hasRoom := len(r.counted) < mostRepeats && r.countedOf[from] < mostRepeatsOfOne
	if hasRoom && r.ofSource[from] >= busy && r.ofPattern[s.pattern] > 1 && counting == nil && !s.isARP {
		// The first of them has made the datapath's flow, and is credited at once.
		debt := len(withinLag(r.lately[s.pattern], s.at)) - 1
		delete(r.lately, s.pattern)
		r.countedOf[from]++
		t := tally{source: from, pattern: s.pattern, usedAt: s.at, madeAt: s.at, debt: uint64(debt)}
		r.add(t, 200, s.match(), of.Actions(nil).Load(takenBit, of.Number(1)))
		r.counted[s.pattern] = r.tallies[r.lastCookie]
	}
}

func withinLag(times []time.Time, now time.Time) []time.Time {
	return slices.DeleteFunc(times, func(at time.Time) bool { return now.Sub(at) > creditLag })
}

func (r *repeats) nextLoud() int { return len(r.apart) % loudBuckets }

func (r *repeats) add(t tally, priority uint16, match of.Match, actions of.Actions) {
	r.lastCookie++
	t.key = of.FlowKey{Table: lflow.TableRepeats, Priority: priority, Match: match.Key()}
	r.tallies[r.lastCookie] = &t
	r.unsent[t.key] = of.Flow{Actions: string(actions), Cookie: r.lastCookie}
}

func (r *repeats) send(conn bridge) error {
	defer clear(r.unsent)
	return conn.Change(r.unsent, nil)
}

// isBusy reports whether a meter may have dropped a packet lately.
func (r *repeats) isBusy() bool {
	packets := 0
	for count := range maps.Values(r.ofSource) {
		packets += count
	}
	return packets >= busy
}

// endSecond starts the counts of packets again.
func (r *repeats) endSecond(now time.Time) {
	r.ofSource, r.ofPattern = map[source]int{}, map[pattern]int{}
	for p, times := range r.lately {
		r.lately[p] = withinLag(times, now)
		if len(r.lately[p]) == 0 {
			delete(r.lately, p)
		}
	}
}

// collect returns what the bridge has counted, and removes the flows that are of no more use.
func (r *repeats) collect(conn bridge, now time.Time) (found []sighting, _ error) {
	if len(r.tallies) == 0 {
		return nil, nil
	}
	counts, err := conn.PacketsByCookie(lflow.TableRepeats)
	if err != nil {
		return nil, err
	}
	var idle []of.FlowKey
	for cookie, t := range r.tallies {
		packets, exists := counts[cookie]
		more := packets - min(packets, t.packets)
		t.packets = packets
		repaid := min(more, t.debt)
		more -= repaid
		t.debt -= repaid
		if now.Sub(t.madeAt) > debtLife {
			t.debt = 0
		}
		if more > 0 && !t.isLoud {
			found = append(found, sighting{pattern: t.pattern, count: more, at: now})
		}
		if more >= busy || more > 0 && !t.isLoud {
			t.usedAt = now
		}
		if !exists || now.Sub(t.usedAt) > idleLife {
			idle = append(idle, t.key)
			r.forget(cookie, t)
		}
	}
	return found, conn.Change(nil, idle)
}

func (r *repeats) forget(cookie uint32, t *tally) {
	delete(r.tallies, cookie)
	if t.isLoud {
		delete(r.apart, t.source)
		return
	}
	delete(r.counted, t.pattern)
	r.countedOf[t.source]--
	if r.countedOf[t.source] == 0 {
		delete(r.countedOf, t.source)
	}
}
