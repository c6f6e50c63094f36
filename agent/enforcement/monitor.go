package enforcement

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	"kiln/agent/objects"
	"kiln/agent/wait"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

const (
	// answerGrace is how long a roll call may go unanswered, and callPause the least time between two to one host.
	answerGrace, callPause = 4 * time.Second, 5 * time.Second
	// mostCalls bounds those of one tick.
	mostCalls = 8
	// lookBack is how long a host may have been deaf before that shows: a connection
	// that is cut takes 11 s to be given up, and the witness some more.
	lookBack = 20 * time.Second
)

const (
	silentHost   = "it does not answer, so its kiln is stopped, hangs or is cut off"
	silentNorthd = "none is at work"
)

// A Monitor reads the hosts' reports for a controller or a manager.
type Monitor struct {
	Board   *Board
	Objects objects.Store
	// NB and SB are nil for the manager of zones.
	NB, SB ovsdb.Opener
	// IsActive says whether this is the instance that writes.
	IsActive func() bool
	// HasWitness and HasNorthd say whether this process has such a role at work. Without, it must ask whether any is.
	HasWitness, HasNorthd func() bool

	list  nodeList
	hosts map[string]*host
	// blindUntil is when the reports were last out of reach, so that no host could answer.
	blindUntil time.Time
}

// A host is what the monitor remembers of one.
type host struct {
	text   string
	report Report
	Standing
	suspectedAt time.Time
}

// Run posts on the board until ctx ends.
func (m *Monitor) Run(ctx context.Context) {
	read := zonesIn(m.Objects)
	if m.SB != nil {
		north := m.NB(ovsdb.Subscription{Database: nb.Name, Tables: []string{nb.NBGlobalTable.Table.Name}})
		defer north.Close()
		tables := []string{sb.SBGlobalTable.Name, sb.ChassisPrivateTable.Table.Name}
		south := m.SB(ovsdb.Subscription{Database: sb.Name, Tables: tables})
		defer south.Close()
		read = chassisIn(north, south)
	}
	for wait.Pause(ctx, tick) {
		m.step(ctx, read)
	}
}

func (m *Monitor) step(ctx context.Context, read roster) {
	view := m.Objects.View()
	north, lastEdit := m.Board.shown()
	entries, isCurrent := read(m.list.get(view))
	if !isCurrent || !view.Current || north == nil && m.SB != nil {
		if m.hosts != nil {
			m.blindUntil = time.Now()
		}
		return
	}
	news := &News{Standings: map[string]Standing{}}
	owners := &owners{north: north}
	// A kiln that makes no reports would not answer a roll call either.
	count := len(entries)
	entries = slices.DeleteFunc(entries, func(e entry) bool { return e.host != Northd && e.report == "" })
	news.HasOlderHosts = len(entries) < count
	hosts := map[string]*host{}
	for _, e := range entries {
		h := cmp.Or(m.hosts[e.host], &host{})
		h.read(e, owners)
		h.judge(e, m.blindUntil)
		hosts[e.host] = h
		if h.Obstacle != "" || len(h.Faults) > 0 {
			news.Standings[e.host] = h.Standing
		}
	}
	m.hosts = hosts
	m.Board.post(news)
	due := m.dueCalls(entries, lastEdit)
	if !m.IsActive() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, writePatience)
	defer cancel()
	for _, e := range due[:min(len(due), mostCalls)] {
		_ = e.call(ctx, strconv.FormatInt(time.Now().UnixMilli(), 10)) // or the next step does
	}
}

func (h *host) read(e entry, owners *owners) {
	if h.text != e.report {
		h.text = e.report
		h.report = ParseReport(e.report)
		h.Faults = owners.trace(causesIn(h.report.Faults)).byObject()
		h.report.Faults = nil
	}
	if e.host == Northd {
		// What a northd that has ended last said of itself says nothing of the next.
		h.report.RollCall, h.report.Obstacle = e.heard, ""
	}
}

// calledAt reads a roll call, which is its own time. So another controller can go on from there.
func (l letter) calledAt() time.Time {
	milliseconds, _ := strconv.ParseInt(l.rollCall, 10, 64)
	return time.UnixMilli(milliseconds)
}

func (h *host) isAwaited(e entry) bool { return e.rollCall != "" && e.rollCall != h.report.RollCall }

func (h *host) judge(e entry, blindUntil time.Time) {
	obstacle, noticed := h.report.Obstacle, time.Now()
	if h.isAwaited(e) {
		isLate := time.Since(e.calledAt()) > answerGrace && time.Since(blindUntil) > answerGrace
		if !isLate {
			return
		}
		obstacle, noticed = silentHost, e.calledAt()
		if e.host == Northd {
			obstacle = silentNorthd
		}
	}
	h.Obstacle = obstacle
	if obstacle == "" {
		h.Since = time.Time{}
	} else if h.Since.IsZero() {
		h.Since = noticed.Add(-lookBack)
	}
}

// dueCalls returns those to call, the one that has waited longest first. A suspect is called at once, and after each edit.
// Where this process cannot vouch for a witness, so is one other host, which can, and more as those prove silent.
func (m *Monitor) dueCalls(entries []entry, lastEdit time.Time) (due []entry) {
	suspects, spotChecks := map[string]bool{}, 1
	for _, h := range m.hosts {
		for _, name := range h.report.Silent {
			suspects[name] = true
		}
		if h.Obstacle != "" {
			spotChecks += 3
		}
	}
	if m.HasWitness() {
		spotChecks = 0
	}
	for _, e := range entries {
		h, isInDoubt := m.hosts[e.host], true
		switch {
		case e.host == Northd:
			isInDoubt = !m.HasNorthd()
		case suspects[e.host]:
			h.suspectedAt = cmp.Or(h.suspectedAt, time.Now())
		default:
			h.suspectedAt = time.Time{}
			isInDoubt = spotChecks > 0 && h.Obstacle == ""
			if isInDoubt {
				spotChecks--
			}
		}
		last := e.calledAt()
		hasNews := last.Before(lastEdit) || last.Before(h.suspectedAt.Truncate(time.Millisecond))
		if isInDoubt && hasNews && !h.isAwaited(e) && time.Since(last) > callPause {
			due = append(due, e)
		}
	}
	slices.SortStableFunc(due, func(a, b entry) int { return a.calledAt().Compare(b.calledAt()) })
	return due
}
