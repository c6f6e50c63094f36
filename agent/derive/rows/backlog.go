package rows

import (
	"time"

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
	reporter derive.Reporter
	items    map[K]*item
	subject  func(K) string
	// plan returns the writes that would put the key right.
	plan func(K) []write
}

// item is how writing one key has gone.
type item struct {
	reporter  derive.Reporter
	accepted  int
	delay     time.Duration
	notBefore time.Time
	// subject is set while the key has writes.
	subject func() string
	problem struct{ subject, message string }
}

// mark notes that the database changed at key.
func (b *backlog[K]) mark(key K) *item {
	it := b.items[key]
	if it == nil {
		if b.items == nil {
			b.items = map[K]*item{}
		}
		it = &item{reporter: b.reporter}
		b.items[key] = it
	}
	return it
}

// renew notes that the rules changed at key, which earns it a fresh start.
func (b *backlog[K]) renew(key K) {
	it := b.mark(key)
	it.accepted, it.delay, it.notBefore = 0, 0, time.Time{}
}

// collect appends the writes that are due, and returns when the next one is.
func (b *backlog[K]) collect(writes []write, now time.Time) (_ []write, next time.Time) {
	// A new map, since walking one costs as much as it ever held.
	var left map[K]*item
	for key, it := range b.items {
		planned := b.plan(key)
		if len(planned) == 0 {
			it.clearProblem()
			continue
		}
		if left == nil {
			left = map[K]*item{}
		}
		left[key] = it
		it.subject = func() string { return b.subject(key) }
		if it.accepted >= futileWrites {
			it.accepted = futileWrites - 1
			it.setAside(now, "the database accepts the change, but something undoes it")
		}
		if now.Before(it.notBefore) {
			next = wait.Earlier(next, it.notBefore)
			continue
		}
		for _, w := range planned {
			w.item = it
			writes = append(writes, w)
		}
	}
	b.items = left
	return writes, next
}

// setAside delays the key. The first failure is not reported, as most are a
// race with another writer that the next snapshot resolves.
func (it *item) setAside(now time.Time, cause string) {
	if it.delay > 0 {
		subject := it.subject()
		it.reporter.Raise(subject, cause)
		it.clearProblem()
		it.problem.subject, it.problem.message = subject, cause
	}
	it.delay = min(max(2*it.delay, firstDelay), lastDelay)
	it.notBefore = now.Add(it.delay)
}

func (it *item) clearProblem() {
	if it.problem.message != "" {
		it.reporter.Clear(it.problem.subject, it.problem.message)
		it.problem.message = ""
	}
}
