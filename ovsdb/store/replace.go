package store

import (
	"context"
	"encoding/binary"
	"errors"
	"time"

	"kiln/ovsdb"
)

// leapIndex is an index above any that a client can have seen, of this cluster
// or of one before it: none commits a million times a second. Clients refuse a
// server whose index is lower than the highest that they know.
func leapIndex() uint64 { return uint64(time.Now().UnixMicro()) }

// Convert gives a database another schema, and its data with it.
func (s *Session) Convert(db *Database, schema *ovsdb.Schema) *Call {
	s.store.mu.Lock()
	defer s.store.mu.Unlock()
	return s.send(Request{Kind: Convert, Database: db.name, Payload: schema.JSON()})
}

// Replace makes data the whole content of its database, under the database's
// own schema. It refuses data that does not fit, or that would be cut down.
func (s *Store) Replace(ctx context.Context, data *ovsdb.Snapshot) error {
	db := s.Database(data.Schema().Name)
	if db == nil {
		return errors.New("there is no database " + data.Schema().Name)
	}
	schema := db.Schema()
	if err := ovsdb.Loses(data, schema); err != nil {
		return err
	}
	data, err := ovsdb.Convert(data, schema)
	if err != nil {
		return err
	}
	request := Request{Kind: Replace, Database: db.name, Payload: encodeWhole(data)}
	session := s.NewSession(SessionConfig{})
	defer session.Close()
	s.mu.Lock()
	call := session.send(request)
	s.mu.Unlock()
	return call.Wait(ctx).Err
}

// encodeWhole returns the schema after its length, and a record of all rows.
func encodeWhole(data *ovsdb.Snapshot) []byte {
	text := data.Schema().JSON()
	return ovsdb.AppendChange(append(binary.AppendUvarint(nil, uint64(len(text))), text...), ovsdb.NewSnapshot(data.Schema()), data)
}

func (s *Store) decodeWhole(payload []byte) (*ovsdb.Snapshot, error) {
	text, record, ok := cutField(payload)
	if !ok {
		return nil, errDamagedEntry
	}
	schema, err := s.schemaOf(text)
	if err != nil {
		return nil, err
	}
	return ovsdb.ApplyChange(ovsdb.NewSnapshot(schema), record)
}

// replace decides Convert and Replace.
func (l *Leader) replace(r Request) (decisionKind, []byte) {
	head := l.heads[r.Database]
	d := decision{kind: replaced, id: ovsdb.NewUUID(), name: r.Database, payload: r.Payload}
	var data *ovsdb.Snapshot
	var err error
	if r.Kind == Replace {
		d.number = leapIndex()
		data, err = l.store.decodeWhole(r.Payload)
	} else if schema, parseErr := l.store.schemaOf(r.Payload); parseErr != nil {
		err = parseErr
	} else if data, err = ovsdb.Convert(head, schema); err == nil {
		d.payload = encodeWhole(data)
	}
	if err == nil && (head == nil || data.Schema().Name != r.Database) {
		err = errors.New("the schema is not that of the database " + r.Database)
	}
	if err != nil {
		return refusal(ovsdb.AsRefusal(err))
	}
	l.advance(d, data)
	return answered, nil
}

// Leap makes the image that of a new history, which clients of the old accept.
func (image *Image) Leap() {
	for i, v := range image.versions {
		image.versions[i].Index, image.versions[i].TxnID = max(v.Index+1, leapIndex()), ovsdb.NewUUID()
	}
}

// Versions returns the image's databases.
func (image *Image) Versions() []Version { return image.versions }
