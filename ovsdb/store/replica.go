package store

import (
	"bytes"
	"errors"
	"fmt"
	json "github.com/go-json-experiment/json/v1"

	"kiln/ovsdb"
)

// ErrSkipped means that an entry was computed on one that did not commit. It
// had no effect, and the Leader that made it must be replaced.
var ErrSkipped = errors.New("the entry's predecessor was not committed")

// Replica is the handle by which a log drives a store. Apply, Capture and
// Restore must not run at the same time.
type Replica struct {
	store *Store
	// Guarded by store.mu.
	last ovsdb.UUID
	// link is the last link of this member that opened. Its answers may still
	// arrive after it has closed.
	link ovsdb.UUID
}

func (r *Replica) lastEntry() ovsdb.UUID {
	r.store.mu.Lock()
	defer r.store.mu.Unlock()
	return r.last
}

// Apply takes in a committed entry. After any error but ErrSkipped the store
// cannot follow the log any further.
func (r *Replica) Apply(data []byte) error {
	e, err := decodeEntry(data)
	if err != nil {
		return err
	}
	if e.predecessor != r.lastEntry() {
		return ErrSkipped
	}
	for _, d := range e.decisions {
		switch d.kind {
		case created:
			err = r.create(d)
		case changed, replaced:
			err = r.change(d)
		case opened, answered, refused, blocked, granted, revoked:
			r.deliver(d)
		default:
			err = fmt.Errorf("the log holds a decision of kind %d, which this kiln does not know", d.kind)
		}
		if err != nil {
			return err
		}
	}
	r.store.mu.Lock()
	defer r.store.mu.Unlock()
	r.last = e.id
	return nil
}

func (r *Replica) create(d decision) error {
	schema, err := r.store.schemaOf(d.payload)
	if err == nil {
		r.store.publish(Version{Data: ovsdb.NewSnapshot(schema), Index: 1, TxnID: d.id}, 0)
	}
	return err
}

// schemaOf keeps a schema's identity for as long as its text is the same.
func (s *Store) schemaOf(text []byte) (*ovsdb.Schema, error) {
	for _, db := range s.Databases() {
		if bytes.Equal(db.Schema().JSON(), text) {
			return db.Schema(), nil
		}
	}
	return ovsdb.ParseSchema(text)
}

func (s *Store) publish(v Version, changeSize int) {
	s.mu.Lock()
	db, known := s.databases[v.Data.Schema().Name]
	if !known {
		db = newDatabase(v.Data.Schema())
		s.databases[db.name] = db
	}
	s.mu.Unlock()
	if converted := db.publish(v, changeSize); converted || !known {
		s.watchers.wake()
	}
}

func (r *Replica) change(d decision) (err error) {
	s := r.store
	s.mu.Lock()
	db, data := s.databases[d.name], s.computed[d.id]
	delete(s.computed, d.id)
	s.mu.Unlock()
	if db == nil {
		return fmt.Errorf("the log changes the database %s, which it never made", d.name)
	}
	before := db.Latest()
	if data == nil && d.kind == replaced {
		data, err = s.decodeWhole(d.payload)
	} else if data == nil {
		data, err = ovsdb.ApplyChange(before.Data, d.payload)
	}
	if err != nil {
		return fmt.Errorf("database %s: %w", d.name, err)
	}
	s.publish(Version{Data: data, Index: max(before.Index+1, d.number), TxnID: d.id}, len(d.payload))
	return nil
}

func (r *Replica) deliver(d decision) {
	s := r.store
	s.mu.Lock()
	defer s.mu.Unlock()
	isCurrent := s.outbox != nil && s.outbox.ID == d.id
	switch {
	case d.kind == opened && isCurrent:
		r.link = d.id
		s.outbox.open()
	case (d.kind == granted || d.kind == revoked) && isCurrent:
		if session := s.sessions[SessionID(d.number)]; session != nil {
			session.setHeld(d.name, d.kind == granted)
		}
	case d.id != r.link:
	case d.kind == answered || d.kind == blocked:
		s.finish(s.calls[d.number], Answer{Result: d.payload, Blocked: d.kind == blocked, Granted: d.name != ""})
	case d.kind == refused:
		refusal := &ovsdb.TxnError{Op: ovsdb.AtCommit, Name: ovsdb.GeneralError}
		if err := json.Unmarshal(d.payload, refusal); err != nil {
			refusal.Details = err.Error()
		}
		s.finish(s.calls[d.number], Answer{Err: refusal})
	}
}

// SetCluster records the member's standing.
func (r *Replica) SetCluster(c Cluster) {
	s := r.store
	s.mu.Lock()
	same := s.cluster == c
	s.cluster = c
	if c.Connected && !s.isReady() {
		close(s.ready)
	}
	s.mu.Unlock()
	if !same {
		s.watchers.wake()
	}
}

// Close fails all calls, present and future.
func (r *Replica) Close() {
	s := r.store
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	s.giveUpSent()
	for _, call := range s.calls {
		s.finish(call, Answer{Err: ErrClosed})
	}
}

// giveUpSent needs s.mu. It is for when answers in the log may be missed.
func (s *Store) giveUpSent() {
	s.dropLink()
	for _, call := range s.calls {
		if call.sent {
			s.finish(call, Answer{Err: ErrOutcomeUnknown})
		}
	}
}
