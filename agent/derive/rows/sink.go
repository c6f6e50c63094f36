package rows

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"kiln/agent/derive"
	"kiln/agent/wait"
	"kiln/ovsdb"
)

// Sink writes the difference between what rules want and what its feed shows.
type Sink struct {
	feed            *Feed
	reporter        derive.Reporter
	targets         []*backlog
	last            []string
	lacking         map[derive.Pair[string, string]]bool
	retry           time.Time
	clean, discards bool
	hasFlushed      bool
	written         uint64
	keeper          Keeper
}

// Writer is the part of a connection that a sink needs.
type Writer interface {
	Transact(ctx context.Context, ops ...ovsdb.Op) error
}

// NewSink returns a sink for the database of feed. It tells reporter of the
// writes that the database refuses.
func NewSink(feed *Feed, reporter derive.Reporter) *Sink {
	s := &Sink{feed: feed, reporter: reporter, lacking: map[derive.Pair[string, string]]bool{}}
	feed.sinks = append(feed.sinks, s)
	return s
}

// WriteLast keeps the writes to a table from being committed before any other
// that the database accepts. It is for counters that vouch for the rest.
func (s *Sink) WriteLast(table string) { s.last = append(s.last, table) }

// MayLack names columns that do no harm by their absence from an older server's schema.
func (s *Sink) MayLack(table string, columns ...string) {
	for _, column := range columns {
		s.lacking[derive.Pair[string, string]{Left: table, Right: column}] = true
	}
}

// Seal ends the declarations. Call it after the last rule that wants anything.
func (s *Sink) Seal() {
	for _, t := range s.targets {
		t.seal()
	}
}

// NextRetry returns when Flush is due even if nothing changes, or the zero
// time. It tells each time once, so a caller that may not write does not spin.
func (s *Sink) NextRetry() time.Time {
	retry := s.retry
	if !retry.After(time.Now()) {
		s.retry = time.Time{}
	}
	return retry
}

// Clean reports whether the last Flush found nothing to write, apart from what
// the database refuses.
func (s *Sink) Clean() bool { return s.clean }

// Written returns how many rows, and members of sets, the sink has changed.
func (s *Sink) Written() uint64 { return s.written }

// Flush commits the difference in one transaction that begins with guards. If
// the database refuses it, Flush sets the offending key aside and sends the
// rest. An error means that a guard failed or that the outcome is unknown, and
// the next Flush makes up for it. Call Flush only on a settled engine whose
// inputs are complete, since it deletes what no rule wants.
func (s *Sink) Flush(ctx context.Context, db Writer, guards ...ovsdb.Op) error {
	s.retry, s.clean = time.Time{}, false
	if s.feed.data == nil {
		return nil
	}
	s.hasFlushed = true
	size := 0
	for _, t := range s.targets {
		size += t.keys.Len()
	}
	writes, now := make([]write, 0, size), time.Now()
	for _, t := range s.targets {
		if t.keys.Len() == 0 {
			continue
		}
		var next time.Time
		writes, next = t.collect(writes, now, math.MaxInt)
		s.retry = wait.Earlier(s.retry, next)
	}
	if len(writes) > 0 {
		writes = feasible(s.feed.data, s.withoutKept(writes))
	}
	s.clean = len(writes) == 0
	if s.clean {
		return nil
	}
	if err := s.commit(ctx, db, guards, writes); err != nil {
		s.retry = time.Now().Add(firstDelay)
		return err
	}
	s.retry = time.Now() // to see that the writes took effect
	return nil
}

// FlushAhead commits a piece of a large difference, and reports whether it has. The piece has all writes
// to the tables before the last, and some to that. It is for rows that do nothing until Flush has written the rest.
func (s *Sink) FlushAhead(ctx context.Context, db Writer, tables []string, guards ...ovsdb.Op) (bool, error) {
	const piece = 16384
	var writes []write
	last := tables[len(tables)-1]
	isLarge := func(t *backlog) bool { return t.table == last && t.keys.Len() > piece }
	if s.feed.data == nil || !slices.ContainsFunc(s.targets, isLarge) {
		return false, nil
	}
	for _, table := range tables {
		enough := math.MaxInt
		if table == last {
			enough = len(writes) + piece
		}
		for _, t := range s.targets {
			if t.table == table {
				writes, _ = t.collect(writes, time.Now(), enough)
			}
		}
	}
	writes = feasible(s.feed.data, slices.DeleteFunc(writes, func(w write) bool { return w.verb == deleteRow }))
	// Those that cannot be written yet would fill each later piece too.
	if len(writes) < piece/2 {
		return false, nil
	}
	s.hasFlushed, s.clean, s.retry = true, false, time.Now()
	err := s.commit(ctx, db, guards, writes)
	if err != nil {
		s.retry = time.Now().Add(firstDelay)
	}
	return true, err
}

func (s *Sink) commit(ctx context.Context, db Writer, guards []ovsdb.Op, writes []write) error {
	// A write that waits for a quorum must not keep its role from saying so.
	ctx, cancel := context.WithTimeout(ctx, writePatience)
	defer cancel()
	for len(writes) > 0 {
		txn := assemble(guards, writes)
		err := db.Transact(ctx, txn.ops...)
		if err == nil {
			for i, w := range writes {
				if i == 0 || w.item != writes[i-1].item {
					w.accept()
				}
			}
			s.written += uint64(len(writes))
			return nil
		}
		refusal, ok := errors.AsType[*ovsdb.TxnError](err)
		if !ok || refusal.Op >= 0 && refusal.Op < len(guards) {
			return err
		}
		writes = s.without(writes, txn.suspects(refusal), refusal)
	}
	return nil
}

// without returns the writes to try next. Of several suspects it leaves half
// for a later Flush, so that the one at fault is found by bisection.
func (s *Sink) without(writes []write, suspects []item, refusal *ovsdb.TxnError) []write {
	if len(suspects) > 1 {
		rest := s.omit(writes, suspects[len(suspects)/2:])
		rest = slices.DeleteFunc(rest, func(w write) bool { return slices.Contains(s.last, w.site.table) })
		rest = feasible(s.feed.data, rest)
		if len(rest) > 0 {
			return rest
		}
	}
	for _, it := range suspects {
		it.refuse("the database refuses the change: " + refusal.Error())
	}
	return feasible(s.feed.data, s.omit(writes, suspects))
}

func (s *Sink) omit(writes []write, items []item) []write {
	omitted := make(map[item]bool, len(items))
	for _, it := range items {
		omitted[it] = true
	}
	return slices.DeleteFunc(slices.Clone(writes), func(w write) bool { return omitted[w.item] })
}
