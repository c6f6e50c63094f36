package recorder

import (
	"maps"
	"slices"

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

// A dial is a client's latest connections to one backend.
type dial struct {
	service     service
	sourcePorts [8]uint16
	// isCounted means that there have been so many that their ports are not known.
	isCounted bool
}

// dialMemory remembers for which Service the connections of this host's clients were.
type dialMemory struct{ memory[observe.DialID, dial] }

func newDialMemory() *dialMemory {
	const mostDials = 8192
	return &dialMemory{memory[observe.DialID, dial]{half: mostDials / 2}}
}

// note takes a connection that a client here has opened. With isCounted, the bridge will only count the next ones.
func (m *dialMemory) note(f finding, isCounted bool) {
	ends, sourcePort := f.dial().Split()
	now := service{party: f.facts.service.Value(), port: f.facts.servicePort}
	d, _ := m.get(ends)
	if d.service != now {
		d = dial{service: now}
	}
	d.isCounted = isCounted
	if sourcePort != 0 && d.sourcePorts[0] != sourcePort {
		copy(d.sourcePorts[1:], d.sourcePorts[:])
		d.sourcePorts[0] = sourcePort
	}
	m.put(ends, d)
}

// find returns nothing for a connection that went to the backend's own address, as far as that can be told.
func (m *dialMemory) find(id observe.DialID) (service, bool) {
	ends, sourcePort := id.Split()
	d, exists := m.get(ends)
	if !exists || sourcePort != 0 && !d.isCounted && !slices.Contains(d.sourcePorts[:], sourcePort) {
		return service{}, false
	}
	return d.service, true
}
