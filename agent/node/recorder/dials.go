package recorder

import (
	"maps"
	"net/netip"
	"slices"
	"time"
	"unique"

	"kiln/agent/observe"
)

// A service is what a client has dialled.
type service struct {
	party party
	port  uint16
}

// A memory forgets the older half of its entries when it is full.
type memory[K comparable, V any] struct {
	half           int
	recent, before map[K]V
}

func (m *memory[K, V]) get(key K) (V, bool) {
	value, ok := m.recent[key]
	if !ok {
		value, ok = m.before[key]
	}
	return value, ok
}

func (m *memory[K, V]) put(key K, value V) {
	if _, has := m.recent[key]; m.recent == nil || !has && len(m.recent) >= m.half {
		m.before, m.recent = m.recent, map[K]V{}
	}
	m.recent[key] = value
}

func (m *memory[K, V]) all() map[K]V {
	entries := map[K]V{}
	maps.Copy(entries, m.before)
	maps.Copy(entries, m.recent)
	return entries
}

const (
	mostSpells = 8
	// countLag is how late the packets that the bridge counts become known.
	countLag = time.Second + tick
	// clockSlack is how far the clocks of two hosts may differ.
	clockSlack = 500 * time.Millisecond
)

// A spell is the connections to one backend that dialled the same address and port within some time.
type spell struct {
	service              unique.Handle[service]
	first, last          time.Time
	packets, connections uint64
	// unclaimed counts the latest packets, until a record of this host has them.
	unclaimed  uint64
	sourcePort uint16
}

// A dial is a client's connections to one backend. The spells are in order of their last packet.
type dial struct{ spells []spell }

// dialMemory remembers for which Services the connections of this host's clients were.
type dialMemory struct{ memory[observe.DialID, dial] }

func newDialMemory() *dialMemory {
	const mostDials = 8192
	return &dialMemory{memory[observe.DialID, dial]{half: mostDials / 2}}
}

// note takes the first packets of connections that a client here has opened.
func (m *dialMemory) note(s sighting, dialled service) {
	ends, _ := s.dial().Split()
	d, _ := m.get(ends)
	next := spell{
		service: unique.Make(dialled), first: s.at, last: s.at, packets: s.count, connections: s.count, unclaimed: s.count,
		sourcePort: s.sourcePort,
	}
	if s.sourcePort == 0 && s.hasPorts() {
		next.first = s.at.Add(-countLag)
	}
	// Until a connection is answered, each of its packets is a first one. The store counts them in the same way.
	if s.sourcePort != 0 && len(d.spells) > 0 && d.spells[len(d.spells)-1].sourcePort == s.sourcePort {
		next.connections = 0
	}
	d.spells = append(d.makeRoom(), next)
	m.put(ends, d)
}

// makeRoom joins the two spells of one Service that are closest in time. If there are none, the oldest goes.
func (d dial) makeRoom() []spell {
	if len(d.spells) < mostSpells {
		return d.spells
	}
	var earlier, later int
	var least time.Duration
	for i, a := range d.spells {
		for j := i + 1; j < len(d.spells); j++ {
			gap := d.spells[j].first.Sub(a.last)
			if d.spells[j].service == a.service && (later == 0 || gap < least) {
				earlier, later, least = i, j, gap
			}
		}
	}
	if later > 0 {
		d.spells[later].absorb(d.spells[earlier])
	}
	return slices.Delete(d.spells, earlier, earlier+1)
}

func (s *spell) absorb(earlier spell) {
	s.packets += earlier.packets
	s.connections += earlier.connections
	if s.last.Sub(earlier.last) <= countLag {
		s.unclaimed += earlier.unclaimed
	}
	if earlier.first.Before(s.first) {
		s.first = earlier.first
	}
}

// A portion is those of a sighting's packets that dialled the same. The zero service is for the backend's own address.
type portion struct {
	service service
	count   uint64
}

// claim divides a sighting by what a client on this host has just dialled.
func (m *dialMemory) claim(s sighting) (portions []portion) {
	ends, _ := s.dial().Split()
	d, _ := m.get(ends)
	rest := s.count
	for i := len(d.spells) - 1; i >= 0 && rest > 0; i-- {
		own := &d.spells[i]
		isOther := s.sourcePort != 0 && s.sourcePort != own.sourcePort
		if isOther || own.unclaimed == 0 || s.at.Sub(own.last) > countLag {
			continue
		}
		count := min(rest, own.unclaimed)
		own.unclaimed -= count
		rest -= count
		portions = append(portions, portion{service: own.service.Value(), count: count})
	}
	if rest > 0 {
		portions = append(portions, portion{count: rest})
	}
	return portions
}

// ways returns what was dialled in the time of another host's record.
func (m *dialMemory) ways(id observe.DialID, span observe.Span) (ways []observe.Way) {
	ends, _ := id.Split()
	d, _ := m.get(ends)
	first, last := span.Times()
	sums := map[unique.Handle[service]]spell{}
	for _, s := range d.spells {
		if s.last.Before(first.Add(-clockSlack)) || s.first.After(last.Add(clockSlack)) {
			continue
		}
		earlier, exists := sums[s.service]
		if exists {
			s.absorb(earlier)
		}
		sums[s.service] = s
	}
	for _, s := range sums {
		dialled := s.service.Value()
		ways = append(ways, observe.Way{
			Service: dialled.party.end(dialled.port), Span: observe.SpanOf(s.first, s.last), Packets: s.packets,
			Connections: s.connections, SourcePort: s.sourcePort,
		})
	}
	return ways
}

// has reports whether an address in a network was dialled.
func (m *dialMemory) has(network netip.Prefix) bool {
	isIn := func(s spell) bool { return network.Contains(s.service.Value().party.address) }
	for _, d := range m.all() {
		if slices.ContainsFunc(d.spells, isIn) {
			return true
		}
	}
	return false
}
