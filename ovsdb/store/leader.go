package store

import (
	"context"
	json "github.com/go-json-experiment/json/v1"
	"slices"
	"sync"

	"kiln/ovsdb"
)

// Leader decides requests, each against the result of the one before. It is
// good for as long as every entry that it makes is committed.
type Leader struct {
	store *Store
	wake  chan struct{}

	mu      sync.Mutex
	heads   map[string]*ovsdb.Snapshot
	links   map[string]*Link // by member
	locks   map[lockName][]contender
	pending []decision
	last    ovsdb.UUID
	closed  bool
}

type lockName struct{ scope, name string }

// A contender holds a lock if it is the first in the lock's queue.
type contender struct {
	link    *Link
	session SessionID
	stole   bool
}

// Lead makes this member the leader. The log must be applied to its end.
func (r *Replica) Lead() *Leader {
	l := &Leader{
		store: r.store, wake: make(chan struct{}, 1), last: r.lastEntry(),
		heads: map[string]*ovsdb.Snapshot{}, links: map[string]*Link{}, locks: map[lockName][]contender{},
	}
	r.store.setComputed(map[ovsdb.UUID]*ovsdb.Snapshot{})
	for _, db := range r.store.Databases() {
		l.heads[db.name] = db.Latest().Data
		if !db.logged.Load() {
			l.decide(decision{kind: created, id: ovsdb.NewUUID(), name: db.name, payload: db.Schema().JSON()})
		}
	}
	return l
}

func (s *Store) setComputed(computed map[ovsdb.UUID]*ovsdb.Snapshot) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.computed = computed
}

// Close ends the leadership. Members send again what was not committed.
func (l *Leader) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	l.store.setComputed(nil)
}

// Next waits for decisions, and returns them as the next entry for the log.
func (l *Leader) Next(ctx context.Context) ([]byte, error) {
	for {
		select {
		case <-l.wake:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
		l.mu.Lock()
		e := entry{id: ovsdb.NewUUID(), predecessor: l.last, decisions: l.pending}
		l.pending = nil
		if len(e.decisions) > 0 {
			l.last = e.id
			l.mu.Unlock()
			return e.encode(), nil
		}
		l.mu.Unlock()
	}
}

func (l *Leader) decide(d decision) {
	l.pending = append(l.pending, d)
	ovsdb.Wake(l.wake)
}

// Link is the leader's end of one member's link.
type Link struct {
	leader *Leader
	member string
	id     ovsdb.UUID
}

// Accept starts a link with the ID of a member's Outbox, and ends its last one.
func (l *Leader) Accept(member string, id ovsdb.UUID) *Link {
	l.mu.Lock()
	defer l.mu.Unlock()
	if old := l.links[member]; old != nil {
		old.end()
	}
	l.links[member] = &Link{leader: l, member: member, id: id}
	l.decide(decision{kind: opened, id: id})
	return l.links[member]
}

// HasLink reports whether a member has a link.
func (l *Leader) HasLink(member string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.links[member] != nil
}

// Close ends the link, and passes its locks on.
func (k *Link) Close() {
	k.leader.mu.Lock()
	defer k.leader.mu.Unlock()
	if k.leader.links[k.member] == k {
		k.end()
	}
}

func (k *Link) end() {
	delete(k.leader.links, k.member)
	for name, queue := range k.leader.locks {
		k.leader.setQueue(name, slices.DeleteFunc(slices.Clone(queue), func(c contender) bool { return c.link == k }))
	}
}

// Submit decides a request. The answer reaches the member through the log.
func (k *Link) Submit(r Request) error {
	l := k.leader
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed || l.links[k.member] != k {
		return ErrLinkClosed
	}
	answer := decision{kind: answered, id: k.id, number: r.Number}
	switch r.Kind {
	case Transact:
		answer.kind, answer.payload = k.transact(r)
	case Convert, Replace:
		answer.kind, answer.payload = l.replace(r)
	default:
		k.changeLock(r)
		if k.holds(r, r.Lock) {
			answer.name = r.Lock
		}
	}
	l.decide(answer)
	return nil
}

func (k *Link) transact(r Request) (decisionKind, []byte) {
	l := k.leader
	head := l.heads[r.Database]
	if head == nil {
		return refusal(&ovsdb.TxnError{
			Op: ovsdb.AtCommit, Name: ovsdb.UnknownDatabase, Details: "the leader has no database " + r.Database,
		})
	}
	env := ovsdb.Env{Waited: r.Waited, NoResults: !r.WantsResult, Holds: func(lock string) bool { return k.holds(r, lock) }}
	if r.WantsResult {
		env.Limits = l.store.Limits(r.Limited != "").Limits
	}
	if r.Text != nil && r.schema != head.Schema() {
		r.ops = env.Limits.DecodeOps(head.Schema(), r.Text)
	}
	if r.Limited != "" {
		judge := l.store.Policy(Client{Name: r.Limited, Role: r.Role}, head)
		env.Permit, env.Accept = judge.Permit, judge.Accept
	}
	outcome := ovsdb.Execute(head, r.ops, env)
	if outcome.Data != head {
		l.advance(decision{kind: changed, id: ovsdb.NewUUID(), name: r.Database, payload: ovsdb.AppendChange(nil, head, outcome.Data)},
			outcome.Data)
	}
	switch {
	case outcome.Blocked:
		return blocked, nil
	case r.WantsResult:
		return answered, outcome.AppendJSON(nil)
	case outcome.Err != nil:
		return refusal(outcome.Err)
	}
	return answered, nil
}

func (l *Leader) advance(d decision, head *ovsdb.Snapshot) {
	l.heads[d.name] = head
	l.store.mu.Lock()
	l.store.computed[d.id] = head
	l.store.mu.Unlock()
	l.decide(d)
}

func refusal(err *ovsdb.TxnError) (decisionKind, []byte) {
	payload, _ := json.Marshal(err) // only strings and a number
	return refused, payload
}

func (c contender) is(link *Link, session SessionID) bool {
	return c.link == link && c.session == session
}

func (k *Link) holds(r Request, lock string) bool {
	queue := k.leader.locks[lockName{r.LockScope, lock}]
	return len(queue) > 0 && queue[0].is(k, r.Session)
}

func (k *Link) changeLock(r Request) {
	name := lockName{r.LockScope, r.Lock}
	queue := slices.Clone(k.leader.locks[name])
	isCaller := func(c contender) bool { return c.is(k, r.Session) }
	switch {
	case r.Kind == Unlock:
		queue = slices.DeleteFunc(queue, isCaller)
	case r.Kind == Steal:
		queue = slices.DeleteFunc(queue, func(c contender) bool { return c.stole || isCaller(c) })
		queue = slices.Insert(queue, 0, contender{k, r.Session, true})
	case !slices.ContainsFunc(queue, isCaller):
		queue = append(queue, contender{k, r.Session, false})
	}
	k.leader.setQueue(name, queue)
}

func (l *Leader) setQueue(name lockName, queue []contender) {
	var before, after contender
	if old := l.locks[name]; len(old) > 0 {
		before = old[0]
	}
	delete(l.locks, name)
	if len(queue) > 0 {
		l.locks[name], after = queue, queue[0]
	}
	if before.link != nil && before != after {
		l.decide(decision{kind: revoked, id: before.link.id, number: uint64(before.session), name: name.name})
	}
	if after.link != nil && before != after {
		l.decide(decision{kind: granted, id: after.link.id, number: uint64(after.session), name: name.name})
	}
}

// Serve passes this member's own requests to its leader until the link ends.
func (l *Leader) Serve(ctx context.Context, member string, outbox *Outbox) error {
	link := l.Accept(member, outbox.ID)
	defer link.Close()
	for {
		requests, err := outbox.Next(ctx)
		if err != nil {
			return err
		}
		for _, r := range requests {
			if err := link.Submit(r); err != nil {
				return err
			}
		}
	}
}
