package store

import (
	"context"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"kiln/ovsdb"
)

// SessionID names a session within its store.
type SessionID uint64

// SessionConfig describes one client.
type SessionConfig struct {
	// LockScope is the name of the database whose locks the client takes. The
	// protocol's lock requests name none, so it is that of the client's listener.
	LockScope string
	// Limited, unless empty, names a client that may write only what the store's Policy allows.
	Limited string
	// Role is as in Client.
	Role string
	// Slots, if set, holds one for each unanswered transaction. Sessions that share it cannot crowd out the others.
	Slots chan struct{}
	// Wake gets a non-blocking send when the session gains or loses a lock.
	Wake chan<- struct{}
}

// Session is one client's ordered stream of transactions, and its locks. It is
// safe for concurrent use.
type Session struct {
	store  *Store
	id     SessionID
	config SessionConfig

	// Guarded by store.mu.
	claims map[string]*claim
	closed bool
}

// A claim is a session's standing request for a lock.
type claim struct{ held, stealing bool }

// NewSession starts a session, which the caller must close.
func (s *Store) NewSession(config SessionConfig) *Session {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lastSession++
	session := &Session{store: s, id: s.lastSession, config: config, claims: map[string]*claim{}}
	s.sessions[session.id] = session
	return session
}

// Close releases the session's locks. Transactions that were begun still run,
// unless the leader changes first.
func (s *Session) Close() {
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	for name := range s.claims {
		s.send(Request{Kind: Unlock, Lock: name})
	}
	s.closed, s.claims = true, map[string]*claim{}
	delete(s.store.sessions, s.id)
}

// Txn is a transaction on one database.
type Txn struct {
	Database *Database
	Ops      []ovsdb.Op
	// Text is what Ops were decoded from, if a client sent them. The answer then
	// carries the result for that client.
	Text []jsontext.Value

	waited time.Duration
}

// Begin sends a transaction on its way, behind the session's earlier ones. It
// blocks only while too many are unanswered.
func (s *Session) Begin(ctx context.Context, txn Txn) (*Call, error) {
	if s.config.Slots != nil {
		select {
		case s.config.Slots <- struct{}{}:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	select {
	case s.store.slots <- struct{}{}:
	case <-ctx.Done():
		s.freeSlot()
		return nil, ctx.Err()
	}
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	return s.send(Request{
		Kind: Transact, Database: txn.Database.name, Text: txn.Text, WantsResult: txn.Text != nil, Waited: txn.waited,
		ops: txn.Ops, schema: txn.Database.Schema(),
	}), nil
}

func (s *Session) freeSlot() {
	if s.config.Slots != nil {
		<-s.config.Slots
	}
}

// Run is Begin and then Wait. An answer that says Blocked needs Resume.
func (s *Session) Run(ctx context.Context, txn Txn) Answer {
	call, err := s.Begin(ctx, txn)
	if err != nil {
		return Answer{Err: err}
	}
	return call.Wait(ctx)
}

// Resume carries on with a transaction that was begun at start and is blocked.
// It troubles the leader only when the local data would let it pass.
// The end of waiting stops it only while it is blocked, and so had no effect.
func (s *Session) Resume(ctx, waiting context.Context, txn Txn, start time.Time) Answer {
	env := ovsdb.Env{Holds: s.Holds, NoResults: true, Limits: s.store.Limits(s.config.Limited != "").Limits}
	for {
		if _, err := Await(waiting, txn.Database, txn.Ops, env, start); err != nil {
			return Answer{Err: err}
		}
		txn.waited = time.Since(start)
		if answer := s.Run(ctx, txn); !answer.Blocked {
			return answer
		}
	}
}

// Source is a database that changes.
type Source interface {
	Latest() Version
	Watch(wake chan<- struct{}) (stop func())
}

// Await tries a transaction on each new version of a database until it is not
// blocked. It commits nothing.
func Await(ctx context.Context, db Source, ops []ovsdb.Op, env ovsdb.Env, start time.Time) (ovsdb.Outcome, error) {
	wake := make(chan struct{}, 1)
	defer db.Watch(wake)()
	for {
		env.Waited = time.Since(start)
		outcome := ovsdb.Execute(db.Latest().Data, ops, env)
		if !outcome.Blocked {
			return outcome, nil
		}
		var timeout <-chan time.Time
		if outcome.Timeout != ovsdb.Forever {
			timeout = time.After(outcome.Timeout - env.Waited)
		}
		select {
		case <-wake:
		case <-timeout:
		case <-ctx.Done():
			return outcome, ctx.Err()
		}
	}
}

// Lock asks for a lock, or steals it. A thief that loses it does not queue.
func (s *Session) Lock(name string, steal bool) *Call {
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	s.claims[name] = &claim{stealing: steal}
	if steal {
		return s.send(Request{Kind: Steal, Lock: name})
	}
	return s.send(Request{Kind: Lock, Lock: name})
}

// Unlock gives a lock up, or the wait for it.
func (s *Session) Unlock(name string) *Call {
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	delete(s.claims, name)
	return s.send(Request{Kind: Unlock, Lock: name})
}

// Holds reports whether the session has a lock, as far as this member knows.
// Only an assert in a transaction makes sure.
func (s *Session) Holds(name string) bool {
	held, _ := s.LockState(name)
	return held
}

// LockState is Holds, and also tells whether the lock was not given up.
func (s *Session) LockState(name string) (held, wanted bool) {
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	c := s.claims[name]
	return c != nil && c.held, c != nil
}

// setHeld needs store.mu.
func (s *Session) setHeld(name string, held bool) {
	c := s.claims[name]
	if c == nil || c.held == held {
		return
	}
	c.held = held
	ovsdb.Wake(s.config.Wake)
}

// send needs store.mu.
func (s *Session) send(request Request) *Call {
	call := s.newCall(request)
	if s.closed || s.store.closed {
		s.store.finish(call, Answer{Err: ErrClosed})
	} else if o := s.store.outbox; o != nil && o.isOpen {
		o.push(call)
	}
	return call
}

func (s *Session) newCall(request Request) *Call {
	s.store.lastCall++
	request.Number, request.Session, request.LockScope = s.store.lastCall, s.id, s.config.LockScope
	request.Limited, request.Role = s.config.Limited, s.config.Role
	call := &Call{session: s, request: request, done: make(chan struct{})}
	s.store.calls[request.Number] = call
	return call
}
