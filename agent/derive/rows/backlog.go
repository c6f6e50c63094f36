package rows

import (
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
type backlog struct {
	site
	reporter derive.Reporter
	keys     tickets
	subject  func(derive.Ticket) string
	isWanted func(derive.Ticket) bool
	// seal ends the collector of what the rules want.
	seal func()
	// plan appends the writes that would put the key right.
	plan func([]write, derive.Ticket) []write

	troubles map[derive.Ticket]*trouble
	// untrimmed is how many keys the last trim left.
	untrimmed int
}

// tickets is a derive.Backlog of any type. A key's Tries are the writes that the database has taken.
type tickets interface {
	Len() int
	Progress(derive.Ticket) *derive.Progress
	Sift(stays func(derive.Ticket) bool)
}

// An item is one of the keys that a backlog has planned.
type item struct {
	site *backlog
	at   derive.Ticket
}

// trouble is a key whose writes have failed.
type trouble struct {
	// pauses is nil until it has failed, and again once the rules have changed at the key.
	pauses           *backoff.ExponentialBackOff
	notBefore        time.Time
	subject, message string
}

// collect appends the writes that are due, until there are enough, and returns when the next one is.
func (b *backlog) collect(writes []write, now time.Time, enough int) (_ []write, next time.Time) {
	b.untrimmed = 0
	b.keys.Sift(func(key derive.Ticket) bool {
		first := len(writes)
		if first >= enough {
			return true
		}
		writes = b.plan(writes, key)
		if len(writes) == first {
			b.forget(key)
			return false
		}
		progress := b.keys.Progress(key)
		if progress.Tries >= futileWrites {
			progress.Tries = futileWrites - 1
			b.setAside(key, now, "the database accepts the change, but something undoes it")
		}
		if t := b.troubles[key]; t != nil && now.Before(t.notBefore) {
			writes = writes[:first]
			next = wait.Earlier(next, t.notBefore)
		}
		for i := first; i < len(writes); i++ {
			writes[i].item = item{b, key}
			writes[i].isInherited = !progress.IsRenewed
		}
		return true
	})
	return writes, next
}

// renew gives a key at which the rules have changed a fresh start.
func (b *backlog) renew(key derive.Ticket) {
	if t := b.troubles[key]; t != nil {
		t.pauses, t.notBefore = nil, time.Time{}
	}
}

func (b *backlog) forget(key derive.Ticket) {
	if t := b.troubles[key]; t != nil {
		b.clearProblem(t)
		delete(b.troubles, key)
	}
}

func (it item) accept() { it.site.keys.Progress(it.at).Tries++ }

func (it item) refuse(cause string) { it.site.setAside(it.at, time.Now(), cause) }

// setAside delays the key. The first failure is not reported, as most are a
// race with another writer that the next snapshot resolves.
func (b *backlog) setAside(key derive.Ticket, now time.Time, cause string) {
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

func (b *backlog) clearProblem(t *trouble) {
	if t.message != "" {
		b.reporter.Clear(t.subject, t.message)
		t.message = ""
	}
}
