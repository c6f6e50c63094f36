package server

import (
	"slices"
	"sync"
	"time"

	"kiln/ovsdb"
	"kiln/ovsdb/store"
)

// A dispatcher wakes the clients that a commit concerns. Most commits concern few
// of a thousand chassis, and to pass one over costs far less than to wake it.
type dispatcher struct {
	mu       sync.Mutex
	monitors []*monitor
	// stop ends the goroutine, which runs while there are monitors.
	stop func()
}

// largeCommit is the number of rows from which every client had better look for itself.
const largeCommit = 256

func (s *Server) dispatcherOf(db database) *dispatcher {
	d, _ := s.dispatchers.LoadOrStore(db, new(dispatcher))
	return d.(*dispatcher)
}

func (d *dispatcher) add(m *monitor) (remove func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.monitors = append(slices.Clip(d.monitors), m)
	if d.stop == nil {
		wake, done := make(chan struct{}, 1), make(chan struct{})
		var worker sync.WaitGroup
		unwatch := m.db.Watch(wake)
		seen := m.db.Latest()
		worker.Go(func() { d.run(m.db, seen, wake, done) })
		d.stop = func() { unwatch(); close(done); worker.Wait() }
	}
	return func() {
		stop := func() {}
		d.mu.Lock()
		d.monitors = slices.DeleteFunc(slices.Clone(d.monitors), func(other *monitor) bool { return other == m })
		if len(d.monitors) == 0 {
			stop, d.stop = d.stop, nil
		}
		d.mu.Unlock()
		stop()
	}
}

func (d *dispatcher) list() []*monitor {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.monitors
}

func (d *dispatcher) run(db database, seen store.Version, wake, done <-chan struct{}) {
	var indexDue <-chan time.Time
	for {
		select {
		case <-wake:
			latest := db.Latest()
			changes, isSmall := changesOf(seen.Data, latest.Data)
			for _, m := range d.list() {
				if !isSmall || !m.passOver(seen, latest, changes) {
					ovsdb.Wake(m.client.wake)
				}
			}
			seen = latest
			if indexDue == nil {
				indexDue = time.After(indexDelay)
			}
		case <-indexDue:
			indexDue = nil
			for _, m := range d.list() {
				ovsdb.Wake(m.client.alert)
			}
		case <-done:
			return
		}
	}
}

type tableChanges struct {
	table *ovsdb.TableSchema
	rows  []ovsdb.RowChange
}

func changesOf(from, to *ovsdb.Snapshot) (changes []tableChanges, isSmall bool) {
	if from.Schema() != to.Schema() {
		return nil, false
	}
	count := 0
	for _, t := range to.Schema().Tables {
		if from.VersionOf(t) == to.VersionOf(t) {
			continue
		}
		c := tableChanges{table: t}
		for row := range ovsdb.Changes(from, to, t.Name) {
			c.rows = append(c.rows, row)
			count = count + 1
			if count == largeCommit {
				return nil, false
			}
		}
		changes = append(changes, c)
	}
	return changes, true
}

// passOver takes an idle monitor to the next version, if its client need not hear of that.
func (m *monitor) passOver(from, to store.Version, changes []tableChanges) bool {
	if !m.mu.TryLock() {
		return false
	}
	defer m.mu.Unlock()
	if m.sent.Data != from.Data {
		return false
	}
	for _, c := range changes {
		for _, t := range m.tables {
			concerns := func(row ovsdb.RowChange) bool { return t.where.selects(row.Old) || t.where.selects(row.New) }
			if t.table == c.table && (t.where.isCostly(len(c.rows)) || slices.ContainsFunc(c.rows, concerns)) {
				return false
			}
		}
	}
	m.sent = to
	return true
}
