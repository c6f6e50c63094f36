package recorder

import (
	"context"
	"log/slog"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"kiln/agent/health"
	"kiln/agent/objects"
	"kiln/agent/observe"
	"kiln/ovsdb"
)

// Config is what a Recorder needs.
type Config struct {
	Log    *slog.Logger
	Health *health.Role
	// Host names this one in its records.
	Host   string
	IsZone bool
	// Scope is the host's own setting.
	Scope observe.Scope
	// Objects returns nil while there is no store.
	Objects func() objects.Store
	// File, if set, gets the records as lines of JSON.
	File string
}

// A Recorder has the records for as long as the process runs. It is safe for concurrent use.
type Recorder struct {
	Config
	since        time.Time
	rules        *rules
	rulesChanged chan struct{}
	visits       chan visit
	hostDrops    chan hostDrop
	missed       [classCount]atomic.Uint64
	packets      *prometheus.CounterVec
	// file is nil without one.
	file *file

	mu             sync.Mutex
	drops, allowed *store
	dials          *dialMemory
	scope          observe.Scope
	allowedSince   time.Time
	namespaces     map[string]time.Time
}

// New registers its metrics.
func New(cfg Config) *Recorder {
	r := &Recorder{
		Config: cfg, since: time.Now(), rules: newRules(), rulesChanged: make(chan struct{}, 1), visits: make(chan visit),
		drops: newStore(mostDrops), allowed: newStore(mostAllowed), dials: newDialMemory(), scope: observe.OnlyDrops,
		namespaces: map[string]time.Time{}, hostDrops: make(chan hostDrop, queueLength),
	}
	if !r.IsOn() {
		r.scope = observe.Off
	}
	if cfg.File != "" {
		r.file = newFile(cfg.File, cfg.Host)
	}
	r.registerMetrics()
	return r
}

// IsOn is false for nil too.
func (r *Recorder) IsOn() bool { return r != nil && r.Scope != observe.Off }

// PutRule takes a rule before its flows are in the bridge.
func (r *Recorder) PutRule(id RuleID, rule Rule, exists bool) {
	r.rules.put(id, rule, exists)
	ovsdb.Wake(r.rulesChanged)
}

// SetScope takes what the bridge has come to record.
func (r *Recorder) SetScope(scope observe.Scope) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if scope == r.scope {
		return
	}
	r.scope, r.allowedSince = scope, time.Now()
	if scope == observe.OnlyDrops {
		r.allowedSince = time.Time{}
	}
}

// PutNamespace takes one whose allowed connections the bridge has come to record, or has ceased to.
func (r *Recorder) PutNamespace(name string, _ struct{}, isWatched bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.namespaces[name] = time.Now()
	if !isWatched {
		delete(r.namespaces, name)
	}
}

// forgetNode is for one that starts afresh, and will put again what it has.
func (r *Recorder) forgetNode() {
	r.rules.leaveAll()
	r.SetScope(observe.OnlyDrops)
	r.mu.Lock()
	defer r.mu.Unlock()
	clear(r.namespaces)
}

// keep needs the lock.
func (r *Recorder) keep(f finding) {
	into := r.allowed
	if f.facts.verdict != observe.Allowed {
		into = r.drops
	}
	f.count = into.add(f)
	r.packets.WithLabelValues(string(f.facts.verdict), string(f.facts.cause)).Add(float64(f.count))
	if r.file != nil && f.count > 0 {
		r.file.add(f)
	}
}

// losses needs the lock.
func (r *Recorder) losses() observe.Losses {
	return observe.Losses{
		Drops: r.missed[drops].Load(), Allowed: r.missed[allowed].Load(), EvictedDrops: r.drops.evicted, EvictedAllowed: r.allowed.evicted,
	}
}

// Answer is this host's part of a report.
func (r *Recorder) Answer(ctx context.Context, q observe.Query) observe.Answer {
	if len(q.Dials) == 0 && r.IsOn() {
		r.readCounters(ctx, q.Rules)
	}
	since := q.Since
	if q.Within > 0 {
		since = time.Now().Add(-q.Within)
	}
	answer, entries := r.look(q, since)
	if q.Rules {
		answer.Rules = r.rules.counts(q.Filter)
	}
	q.Host = "" // the asker has chosen the hosts, by the names that it knows them by
	for _, e := range entries {
		record := e.record(r.Host)
		if q.MayTake(record) {
			answer.Records = append(answer.Records, record)
		}
	}
	answer.Records, answer.Omitted = observe.Newest(answer.Records, q.Room())
	return answer
}

// readCounters gives up on a bridge that does not answer. The counts are then those that were read last.
func (r *Recorder) readCounters(ctx context.Context, readsRules bool) {
	const patience = 2 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	v := visit{readsRules: readsRules, done: make(chan struct{})}
	select {
	case r.visits <- v:
	case <-ctx.Done():
	}
	select {
	case <-v.done:
	case <-ctx.Done():
	}
}

func (r *Recorder) look(q observe.Query, since time.Time) (answer observe.Answer, entries []entry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	answer.Host = observe.Host{
		Name: r.Host, Since: r.since, Scope: r.scope, AllowedSince: r.allowedSince, Namespaces: maps.Clone(r.namespaces),
		Missed: r.losses(),
	}
	answer.HasDialled = q.Address.IsValid() && r.dials.has(q.Address)
	answer.Ways = map[int][]observe.Way{}
	for i := range min(len(q.Dials), len(q.Spans)) {
		ways := r.dials.ways(q.Dials[i], q.Spans[i])
		if len(ways) > 0 {
			answer.Ways[i] = ways
		}
	}
	if q.Rules || len(q.Dials) > 0 {
		return answer, nil
	}
	return answer, append(r.drops.since(since), r.allowed.since(since)...)
}
