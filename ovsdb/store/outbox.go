package store

import (
	"context"
	"errors"
	"maps"
	"slices"

	"kiln/ovsdb"
	"kiln/ovsdb/jsonrpc"
)

// ErrLinkClosed means that a link has ended, and the member needs a new one.
var ErrLinkClosed = errors.New("the link to the leader is closed")

// Outbox is a member's end of one link to the leader.
type Outbox struct {
	// ID is to be given to the leader's Accept.
	ID ovsdb.UUID

	store          *Store
	wake           chan struct{}
	opened, closed chan struct{}

	// Guarded by store.mu.
	isOpen bool
	queue  []*Call
}

// Connect starts a link, and ends the one before.
func (r *Replica) Connect() *Outbox {
	s := r.store
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dropLink()
	s.outbox = &Outbox{
		ID: ovsdb.NewUUID(), store: s, wake: make(chan struct{}, 1), opened: make(chan struct{}), closed: make(chan struct{}),
	}
	return s.outbox
}

// Opened is closed once this member has applied the start of the link, and so
// has caught up with the leader.
func (o *Outbox) Opened() <-chan struct{} { return o.opened }

// Next waits for requests to pass to the leader, in order.
func (o *Outbox) Next(ctx context.Context) ([]Request, error) {
	for {
		if requests := o.take(); len(requests) > 0 {
			return requests, nil
		}
		select {
		case <-o.wake:
		case <-o.closed:
			return nil, ErrLinkClosed
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (o *Outbox) take() (requests []Request) {
	o.store.mu.Lock()
	defer o.store.mu.Unlock()
	for _, call := range o.queue {
		if o.store.calls[call.request.Number] != nil {
			call.sent = true
			requests = append(requests, call.request)
		}
	}
	o.queue = nil
	return requests
}

// Portable returns the request in a form that can go to another process.
func (r Request) Portable() Request {
	if r.Text == nil && r.ops != nil {
		r.Text, _ = jsonrpc.List(append(ovsdb.AppendOps([]byte("[0"), r.schema, r.ops), ']'))
		r.Text = r.Text[1:]
	}
	return r
}

// Close ends the link, and with it the locks of this member's sessions.
func (o *Outbox) Close() {
	o.store.mu.Lock()
	defer o.store.mu.Unlock()
	if o.store.outbox == o {
		o.store.dropLink()
	}
}

// push, open and dropLink need store.mu.
func (o *Outbox) push(call *Call) {
	o.queue = append(o.queue, call)
	ovsdb.Wake(o.wake)
}

// open sends again whatever is unanswered: no earlier link can commit it now.
func (o *Outbox) open() {
	s := o.store
	unanswered := slices.Sorted(maps.Keys(s.calls))
	for _, session := range s.sessions {
		for name, c := range session.claims {
			if !c.stealing {
				o.push(session.newCall(Request{Kind: Lock, Lock: name}))
			}
		}
	}
	for _, number := range unanswered {
		if call := s.calls[number]; call.abandoned || call.session.closed {
			s.finish(call, Answer{Err: ErrClosed})
		} else {
			call.sent = false
			o.push(call)
		}
	}
	o.isOpen = true
	close(o.opened)
}

func (s *Store) dropLink() {
	if s.outbox == nil {
		return
	}
	close(s.outbox.closed)
	s.outbox.queue, s.outbox = nil, nil
	for _, session := range s.sessions {
		for name := range session.claims {
			session.setHeld(name, false)
		}
	}
}
