package rows

import (
	"maps"
	"time"

	"github.com/cenkalti/backoff/v5"

	"kiln/agent/derive"
	"kiln/agent/wait"
)

const (
	firstDelay    = 50 * time.Millisecond
	lastDelay     = 30 * time.Second
	writePatience = time.Minute
	// futileWrites is how often in a row a write may be accepted and yet not
	// show, before the sink stops racing whatever undoes it.
	futileWrites = 5
)

// A backlog is the keys of one target at which the database may differ from
// what the rules want. A key leaves it only when it is seen to be right.
type backlog[K comparable] struct {
	site
	reporter derive.Reporter
	subject  func(K) string
	// plan appends the writes that would put the key right.
	plan func([]write, K) []write

	marks    map[K]mark
	troubles map[K]*trouble
	// planned holds the keys of the writes that were last collected.
	planned []K
	// untrimmed is how many keys the last trim left.
	untrimmed int
}

type mark struct {
	// accepted counts the writes that the database has taken.
	accepted int8
	// isRenewed means that the rules have changed at the key, in a round in which none began to panic.
	isRenewed bool
}

// An item is one of the keys that a backlog has planned.
type item struct {
	site *site
	at   int32
}

type outcomes interface {
	accept(at int32)
	refuse(at int32, cause string)
}

// trouble is a key whose writes have failed.
type trouble struct {
	// pauses is nil until it has failed.
	pauses           *backoff.ExponentialBackOff
	notBefore        time.Time
	subject, message string
}

// mark notes that the database changed at key.
func (b *backlog[K]) mark(key K) {
	if b.marks == nil {
		b.marks = map[K]mark{}
	}
	if _, ok := b.marks[key]; !ok {
		b.marks[key] = mark{}
	}
}

// renew notes that the rules changed at key, which earns it a fresh start.
func (b *backlog[K]) renew(key K, isSound bool) {
	if b.marks == nil {
		b.marks = map[K]mark{}
	}
	b.marks[key] = mark{isRenewed: isSound}
	if t := b.troubles[key]; t != nil {
		t.pauses, t.notBefore = nil, time.Time{}
	}
}

func (b *backlog[K]) size() int { return len(b.marks) }

// collect appends the writes that are due, and returns when the next one is.
func (b *backlog[K]) collect(writes []write, now time.Time) (_ []write, next time.Time) {
	before := len(b.marks)
	b.planned, b.untrimmed = nil, 0
	for key, m := range b.marks {
		first := len(writes)
		writes = b.plan(writes, key)
		if len(writes) == first {
			b.forget(key)
			continue
		}
		if m.accepted >= futileWrites {
			m.accepted = futileWrites - 1
			b.marks[key] = m
			b.setAside(key, now, "the database accepts the change, but something undoes it")
		}
		if t := b.troubles[key]; t != nil && now.Before(t.notBefore) {
			writes = writes[:first]
			next = wait.Earlier(next, t.notBefore)
			continue
		}
		for i := first; i < len(writes); i++ {
			writes[i].item = item{&b.site, int32(len(b.planned))}
			writes[i].isInherited = !m.isRenewed
		}
		b.planned = append(b.planned, key)
	}
	// Walking a map costs as much as it ever held.
	if len(b.marks) < before/2 || len(b.marks) == 0 {
		left := b.marks
		b.marks = nil
		if len(left) > 0 {
			b.marks = maps.Collect(maps.All(left))
		}
	}
	return writes, next
}

func (b *backlog[K]) forget(key K) {
	delete(b.marks, key)
	if t := b.troubles[key]; t != nil {
		b.clearProblem(t)
		delete(b.troubles, key)
	}
}

func (b *backlog[K]) accept(at int32) {
	m := b.marks[b.planned[at]]
	m.accepted++
	b.marks[b.planned[at]] = m
}

func (b *backlog[K]) refuse(at int32, cause string) { b.setAside(b.planned[at], time.Now(), cause) }

// setAside delays the key. The first failure is not reported, as most are a
// race with another writer that the next snapshot resolves.
func (b *backlog[K]) setAside(key K, now time.Time, cause string) {
	t := b.troubles[key]
	if t == nil {
		t = new(trouble)
		b.troubles[key] = t
	}
	if t.pauses != nil {
		subject := b.subject(key)
		b.reporter.Raise(subject, cause)
		b.clearProblem(t)
		t.subject, t.message = subject, cause
	}
	if t.pauses == nil {
		t.pauses = &backoff.ExponentialBackOff{InitialInterval: firstDelay, Multiplier: 2, MaxInterval: lastDelay}
	}
	t.notBefore = now.Add(t.pauses.NextBackOff())
}

func (b *backlog[K]) clearProblem(t *trouble) {
	if t.message != "" {
		b.reporter.Clear(t.subject, t.message)
		t.message = ""
	}
}
