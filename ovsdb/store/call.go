package store

import (
	"context"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"kiln/ovsdb"
)

// RequestKind is what a member asks of the leader.
type RequestKind uint8

// The kinds of request. Their numbers are part of the protocol between members.
const (
	Transact RequestKind = iota + 1
	Lock
	Steal
	Unlock
	Convert
	Replace
)

// Request is one message on a link.
type Request struct {
	Number    uint64
	Kind      RequestKind
	Session   SessionID
	LockScope string
	Limited   string
	Role      string
	Lock      string

	Database    string
	Text        []jsontext.Value
	WantsResult bool
	Waited      time.Duration
	// Payload is the schema of Convert, or the content of Replace.
	Payload []byte

	// ops spare a leader in the same process the decoding of Text.
	ops    []ovsdb.Op
	schema *ovsdb.Schema
}

// Answer is how a call ended.
type Answer struct {
	// Result is the reply for a client, if the transaction came as text.
	Result []byte
	// Err is a *ovsdb.TxnError if the database refused the transaction.
	Err error
	// Blocked means that a wait is not satisfied yet; see Session.Resume.
	Blocked bool
	// Granted means that a request for a lock got it at once.
	Granted bool
}

// Call is a request on its way through the log.
type Call struct {
	session *Session
	request Request
	done    chan struct{}
	answer  Answer

	// Guarded by store.mu.
	sent, abandoned bool
}

// Done is closed when the call has its answer, and this member shows its effect.
func (c *Call) Done() <-chan struct{} { return c.done }

// Wait returns the answer. If ctx ends first, the request may still take
// effect, but is not sent to another leader.
func (c *Call) Wait(ctx context.Context) Answer {
	select {
	case <-c.done:
		return c.answer
	case <-ctx.Done():
	}
	s := c.session.store
	s.mu.Lock()
	defer s.mu.Unlock()
	c.abandoned = true
	if !c.sent {
		s.finish(c, Answer{Err: ctx.Err()})
	}
	return Answer{Err: ctx.Err()}
}

// finish needs s.mu.
func (s *Store) finish(c *Call, answer Answer) {
	if c == nil || s.calls[c.request.Number] == nil {
		return
	}
	delete(s.calls, c.request.Number)
	if c.request.Kind == Transact {
		<-s.slots
		c.session.freeSlot()
	}
	c.answer = answer
	close(c.done)
}
