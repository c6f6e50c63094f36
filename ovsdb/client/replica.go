package client

import (
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"kiln/ovsdb"
	"kiln/ovsdb/jsonrpc"
)

// replica is what a client carries from one session to the next.
type replica struct {
	schema     *ovsdb.Schema
	schemaText string
	data       *ovsdb.Snapshot
	lastTxn    ovsdb.UUID
	cluster    ovsdb.UUID
	index      int64

	where       ovsdb.Where
	whereNumber uint64
	// changing means that data may be of these conditions or of newer ones.
	changing bool
}

func (r *replica) useSchema(text string) error {
	if r.changing {
		r.lastTxn, r.changing = ovsdb.UUID{}, false
	}
	if text == r.schemaText {
		return nil
	}
	schema, err := ovsdb.ParseSchema([]byte(text))
	if err == nil {
		r.schema = schema
		r.schemaText = text
		r.data = nil
		r.lastTxn = ovsdb.UUID{}
	}
	return err
}

// tablesOf leaves out the tables that an older server does not have.
func (r *replica) tablesOf(names []string) (tables []*ovsdb.TableSchema) {
	if names == nil {
		return r.schema.Tables
	}
	for _, name := range names {
		if t := r.schema.Table(name); t != nil {
			tables = append(tables, t)
		}
	}
	return tables
}

// apply takes in a difference, or else the whole content.
func (r *replica) apply(isDifference bool, txn, updates jsontext.Value) error {
	base, previous := r.data, (*ovsdb.Snapshot)(nil)
	if !isDifference || base == nil {
		base = ovsdb.NewSnapshot(r.schema)
		previous = r.data
	}
	data, err := applyUpdates(base, previous, updates)
	r.lastTxn = (ovsdb.UUID{})
	if err != nil {
		return err
	}
	id, _ := jsonrpc.String(txn)
	r.data = data
	r.lastTxn, _ = ovsdb.ParseUUID(id)
	return nil
}

// applyUpdates applies table-updates2. A row that equals the one in previous,
// which may be nil, keeps its identity, so that a reload looks like no change.
func applyUpdates(base, previous *ovsdb.Snapshot, updates jsontext.Value) (*ovsdb.Snapshot, error) {
	edit := base.Edit()
	for name, rows := range jsonrpc.Members(updates) {
		t := base.Schema().Table(name)
		if t == nil {
			return nil, fmt.Errorf("the server sent rows of the unknown table %.100q", name)
		}
		for text, update := range jsonrpc.Members(rows) {
			id, err := ovsdb.ParseUUID(text)
			if err != nil {
				return nil, err
			}
			row, err := updateRow(t, id, edit.Row(t, id), update)
			switch old := previous.Row(name, id); {
			case err != nil:
				return nil, fmt.Errorf("%s row %v: %w", name, id, err)
			case row == nil:
				edit.Delete(t, id)
			case old != nil && old.SameValues(row):
				edit.Put(old)
			default:
				edit.Put(row)
			}
		}
	}
	return edit.Done(), nil
}

func updateRow(t *ovsdb.TableSchema, id ovsdb.UUID, row *ovsdb.Row, update jsontext.Value) (*ovsdb.Row, error) {
	for event, columns := range jsonrpc.Members(update) {
		switch {
		case event == "delete":
			return nil, nil
		case event == "modify" && row == nil:
			return nil, fmt.Errorf("the server changed a row that it never sent")
		}
		fields := make([]ovsdb.Field, 0, 16)
		for name, text := range jsonrpc.Members(columns) {
			c := t.Column(name)
			if c == nil {
				return nil, fmt.Errorf("the server sent the unknown column %.100q", name)
			}
			value, err := c.Decode(text)
			if err != nil {
				return nil, err
			}
			if event == "modify" {
				value = c.ApplyDiff(row.Value(c), value)
			}
			fields = append(fields, ovsdb.Field{Column: c.Name, Value: value})
		}
		if event == "modify" {
			row = row.With(fields...)
		} else {
			row = ovsdb.NewRow(t, id, fields...)
		}
	}
	return row, nil
}
