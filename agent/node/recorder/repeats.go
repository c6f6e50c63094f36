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
	mostRepeats, mostRepeatsOfOrigin = 2048, 128
	// mostApart is the number of each class's meters for loud senders. Each takes a request to the bridge at the start.
	mostApart, mostApartOfOrigin = 16, 4
	// idleLife is how long a flow stays that is not needed. Each change has the bridge look over its datapath's flows.
	idleLife = 30 * time.Second
	// Open vSwitch reads its datapath's counts twice a second, and credits a new flow with all packets since the last time.
	// creditLag is how long ago that is on average, and debtLife is when the credit has surely come.
	creditLag, debtLife = 250 * time.Millisecond, 2 * time.Second
)

// A source is a sender as a flow can tell it: an origin, among many senders also a port, and behind a router also an address.
type source struct {
	class            class
	origin           origin
	datapath, inport uint32
	address          netip.Addr
}

func (s source) match() of.Match {
	m := s.origin.match(s.class)
	if s.datapath != 0 {
		m = m.With(lflow.DatapathField, of.Number(s.datapath)).With(lflow.InportField, of.Number(s.inport))
	}
	if !s.address.IsValid() {
		return m
	}
	family, field, _ := of.IPOf(s.address)
	return both(m, family).With(field, of.Address(s.address))
}

// A purpose is what a flow of TableRepeats is for, and also its priority.
type purpose uint16

const (
	// moving gives a loud source a meter apart.
	moving purpose = 100
	// excusing takes a source's connections to one workload out of the class allowed.
	excusing purpose = 150
	// counting takes the packets of a pattern.
	counting purpose = 200
)

// A tally is a flow of TableRepeats.
type tally struct {
	key     of.FlowKey
	purpose purpose
	source  source
	pattern pattern
	meter   of.MeterID
	packets uint64
	usedAt  time.Time
	// debt is the packets that were recorded one by one, and with which the flow will be credited too.
	debt   uint64
	madeAt time.Time
}

// A quota counts the flows of one purpose, of one origin or of all.
type quota struct {
	purpose purpose
	class   class
	origin  origin
	isOfAll bool
}

func (p purpose) quotas(from source) (own, all quota) {
	all = quota{purpose: p, isOfAll: true}
	if p == moving {
		all.class = from.class
	}
	return quota{purpose: p, class: from.class, origin: from.origin}, all
}

// repeats keeps a busy sender's repeats from using up its meter, and a loud sender from using up that of others.
type repeats struct {
	// These count the packets of the present second.
	ofSource  map[source]int
	ofPattern map[pattern]int
	// lately has the times of each pattern's packets.
	lately map[pattern][]time.Time

	tallies    map[uint32]*tally
	keys       map[of.FlowKey]bool
	counted    map[pattern]*tally
	taken      map[of.MeterID]bool
	used       map[quota]int
	lastCookie uint32
	// unsent are the flows that the bridge does not have yet.
	unsent map[of.FlowKey]of.Flow
}

func newRepeats() *repeats {
	return &repeats{
		ofSource: map[source]int{}, ofPattern: map[pattern]int{}, lately: map[pattern][]time.Time{},
		tallies: map[uint32]*tally{}, keys: map[of.FlowKey]bool{}, counted: map[pattern]*tally{}, taken: map[of.MeterID]bool{},
		used: map[quota]int{}, unsent: map[of.FlowKey]of.Flow{},
	}
}

// hasRoom goes by origin, as a sender may have any number of addresses.
func (r *repeats) hasRoom(p purpose, from source) bool {
	own, all := p.quotas(from)
	if p == moving {
		return r.used[own] < mostApartOfOrigin && r.used[all] < mostApart
	}
	return r.used[own] < mostRepeatsOfOrigin && r.used[all] < mostRepeats
}

func take() of.Actions { return of.Actions(nil).Load(takenBit, of.Number(1)) }

func (r *repeats) note(s sighting, from source) {
	r.ofSource[from]++
	r.ofPattern[s.pattern]++
	if s.metering == shared && r.ofSource[from] >= loud && r.hasRoom(moving, from) {
		r.move(from, s.at)
	}
	counter := r.counted[s.pattern]
	if counter != nil {
		counter.debt++
		return
	}
	r.lately[s.pattern] = append(r.lately[s.pattern], s.at)
	if r.ofSource[from] >= busy && r.ofPattern[s.pattern] > 1 && !s.isARP && r.hasRoom(counting, from) {
		// The first of them has made the datapath's flow, and is credited at once.
		debt := len(withinLag(r.lately[s.pattern], s.at)) - 1
		delete(r.lately, s.pattern)
		t := &tally{purpose: counting, source: from, pattern: s.pattern, usedAt: s.at, madeAt: s.at, debt: uint64(debt)}
		if r.add(t, s.match(), take()) {
			r.counted[s.pattern] = t
		}
	}
}

func (r *repeats) move(from source, now time.Time) {
	free := uint32(0)
	for r.taken[apartMeter.id(from.class, free)] {
		free++
	}
	t := &tally{purpose: moving, source: from, meter: apartMeter.id(from.class, free), usedAt: now}
	if r.add(t, from.match(), append(take(), apart.report(t.meter)...)) {
		r.taken[t.meter] = true
	}
}

func (r *repeats) mayExcuse(from source) bool {
	return r.ofSource[from] >= busy && r.hasRoom(excusing, from)
}

// excuse is for a connection that its receiver's host records. Here it only tells what was dialled, so to miss it loses no record.
func (r *repeats) excuse(s sighting, from source) {
	family, _, destination := of.IPOf(s.to.Addr())
	match := both(from.match(), both(family, ofEvent(Sent))).
		With(lflow.DatapathField, of.Number(s.datapath)).With(destination, of.Address(s.to.Addr()))
	again := of.Actions(nil).Load(classBits, of.Number(dials)).Resubmit(lflow.TableRepeats)
	r.add(&tally{purpose: excusing, source: from, pattern: s.pattern, usedAt: s.at}, match, again)
}

func withinLag(times []time.Time, now time.Time) []time.Time {
	return slices.DeleteFunc(times, func(at time.Time) bool { return now.Sub(at) > creditLag })
}

// add reports whether the flow is new.
func (r *repeats) add(t *tally, match of.Match, actions of.Actions) bool {
	t.key = of.FlowKey{Table: lflow.TableRepeats, Priority: uint16(t.purpose), Match: match.Key()}
	if r.keys[t.key] {
		return false
	}
	r.keys[t.key] = true
	r.lastCookie++
	r.tallies[r.lastCookie] = t
	r.unsent[t.key] = of.Flow{Actions: string(actions), Cookie: r.lastCookie}
	own, all := t.purpose.quotas(t.source)
	r.used[own]++
	r.used[all]++
	return true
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
func (r *repeats) collect(conn bridge, now time.Time, isForWorkload func(pattern) bool) (found []sighting, _ error) {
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
		if more > 0 && t.purpose == counting {
			found = append(found, sighting{pattern: t.pattern, count: more, at: now})
		}
		if more >= busy || more > 0 && t.purpose != moving {
			t.usedAt = now
		}
		if !exists || now.Sub(t.usedAt) > idleLife || t.purpose == excusing && !isForWorkload(t.pattern) {
			idle = append(idle, t.key)
			r.forget(cookie, t)
		}
	}
	return found, conn.Change(nil, idle)
}

func (r *repeats) forget(cookie uint32, t *tally) {
	delete(r.tallies, cookie)
	delete(r.keys, t.key)
	delete(r.taken, t.meter)
	if t.purpose == counting {
		delete(r.counted, t.pattern)
	}
	own, all := t.purpose.quotas(t.source)
	for _, q := range []quota{own, all} {
		r.used[q]--
		if r.used[q] == 0 {
			delete(r.used, q)
		}
	}
}
