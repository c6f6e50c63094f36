package ovsdb

import (
	"bytes"
	"math"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"kiln/ovsdb/jsonrpc"
)

// opMembers lists the members that each operation must have, and may have.
var opMembers = map[verb]struct{ required, optional []string }{
	insertOp:  {[]string{"table", "row"}, []string{"uuid", "uuid-name"}},
	selectOp:  {[]string{"table", "where"}, []string{"columns", "sort"}},
	updateOp:  {[]string{"table", "where", "row"}, nil},
	mutateOp:  {[]string{"table", "where", "mutations"}, nil},
	deleteOp:  {[]string{"table", "where"}, nil},
	waitOp:    {[]string{"table", "where", "until", "rows"}, []string{"columns", "timeout"}},
	commitOp:  {[]string{"durable"}, nil},
	abortOp:   {},
	commentOp: {[]string{"comment"}, nil},
	assertOp:  {[]string{"lock"}, nil},
}

// DecodeOps reads the operations of a transact request, and gives each named
// UUID its value. An operation that is malformed fails when it is executed.
func DecodeOps(schema *Schema, texts []jsontext.Value) []Op { return Limits{}.DecodeOps(schema, texts) }

// DecodeOps takes the operation at which the values pass their limit for malformed.
func (l Limits) DecodeOps(schema *Schema, texts []jsontext.Value) []Op {
	d := opDecoder{
		schema: schema, decoding: &decoding{names: symbols{}, limit: l.Values},
		inserted: map[string]bool{}, members: map[string]jsontext.Value{},
	}
	size := 0
	for _, text := range texts {
		d.declareChosenUUID(text)
		size += len(text)
	}
	const smallOp = 32
	ops := make([]Op, 0, min(len(texts), size/smallOp))
	for i, text := range texts {
		d.split(text)
		ops = append(ops, Op{details: new(details)})
		op := &ops[i]
		op.invalid = d.decode(op)
		if op.invalid != nil {
			op.unread = len(texts) - len(ops)
			break
		}
		if op.verb == commentOp || op.verb == commitOp || op.verb == abortOp {
			op.details = &noDetails
		}
	}
	return ops
}

type opDecoder struct {
	schema *Schema
	*decoding
	inserted map[string]bool
	members  map[string]jsontext.Value // of the current operation
}

func (d *opDecoder) split(text jsontext.Value) {
	clear(d.members)
	for name, value := range jsonrpc.Members(text) {
		d.members[name] = value
		// No operation takes so many, so one of these is already wrong.
		const tooMany = 16
		if len(d.members) == tooMany {
			break
		}
	}
}

func (d *opDecoder) text(member string) string {
	s, _ := jsonrpc.String(d.members[member])
	return s
}

// declareChosenUUID runs ahead of decoding, as a name may precede its insert.
func (d *opDecoder) declareChosenUUID(text jsontext.Value) {
	if !bytes.Contains(text, []byte(`"uuid-name"`)) {
		return
	}
	d.split(text)
	if _, declared := d.names[d.text("uuid-name")]; d.members["uuid"] != nil && !declared {
		d.names[d.text("uuid-name")], _ = ParseUUID(d.text("uuid"))
	}
}

func (d *opDecoder) decode(op *Op) error {
	op.verb = verb(d.text("op"))
	op.table = d.text("table")
	op.lock = d.text("lock")
	if err := d.checkMembers(op.verb); err != nil {
		return err
	}
	switch durable := d.members["durable"].Kind(); {
	case op.verb == commitOp && durable != 't' && durable != 'f':
		return refuse(SyntaxError, "durable must be true or false")
	case op.verb == commentOp && d.members["comment"].Kind() != '"':
		return refuse(SyntaxError, "a comment must be a string")
	case op.verb == assertOp && !IsIdentifier(op.lock):
		return refuse(SyntaxError, "%.100s is not the name of a lock", d.members["lock"])
	case d.members["table"] == nil:
		return nil
	}
	t, err := d.schema.mustHave(op.table)
	if err != nil {
		return err
	}
	return d.decodeTableOp(op, t)
}

func (s *Schema) mustHave(table string) (*TableSchema, error) {
	if t := s.byName[table]; t != nil {
		return t, nil
	}
	return nil, refuse(SyntaxError, "database %s has no table %.100q", s.Name, table)
}

func (d *opDecoder) checkMembers(v verb) error {
	allowed, known := opMembers[v]
	if !known {
		return refuse(SyntaxError, "an operation must be an object with a known op, not %.100q", v)
	}
	for _, name := range allowed.required {
		if d.members[name] == nil {
			return refuse(SyntaxError, "%s needs the member %q", v, name)
		}
	}
	for name := range d.members {
		if name != "op" && !slices.Contains(allowed.required, name) && !slices.Contains(allowed.optional, name) {
			return refuse(SyntaxError, "%s takes no member %.100q", v, name)
		}
	}
	return nil
}

func (d *opDecoder) decodeTableOp(op *Op, t *TableSchema) (err error) {
	// In this order ovsdb-server finds the first of several mistakes.
	steps := []struct {
		member string
		decode func(text jsontext.Value) error
	}{
		{"row", func(text jsontext.Value) error { return d.decodeWrittenRow(op, t, text) }},
		{"mutations", func(text jsontext.Value) error { op.mutations, err = decodeMutations(t, text, d.decoding); return err }},
		{"where", func(text jsontext.Value) error { op.where, err = decodeWhere(t, text, d.decoding); return err }},
		{"columns", func(text jsontext.Value) error { op.columns, err = DecodeColumns(t, text); return err }},
		{"sort", func(text jsontext.Value) error { op.sortBy, err = DecodeColumns(t, text); return err }},
		{"rows", func(text jsontext.Value) error { return d.decodeWait(op, t, text) }},
	}
	for _, step := range steps {
		if text := d.members[step.member]; text != nil {
			if err := step.decode(text); err != nil {
				return err
			}
		}
	}
	return nil
}

func (d *opDecoder) decodeWrittenRow(op *Op, t *TableSchema, text jsontext.Value) (err error) {
	if op.verb == insertOp {
		if op.id, err = d.insertedID(); err != nil {
			return err
		}
	}
	if op.fields, err = d.decodeRow(t, text); err != nil || op.verb == insertOp {
		return err
	}
	for _, f := range op.fields {
		if !t.byName[f.Column].Mutable {
			return refuse(ConstraintViolation, "column %s cannot be changed", f.Column)
		}
	}
	return nil
}

func (d *opDecoder) insertedID() (id UUID, err error) {
	if d.members["uuid"] != nil {
		if id, err = ParseUUID(d.text("uuid")); err != nil {
			return id, err
		}
	}
	switch name := d.text("uuid-name"); {
	case d.members["uuid-name"] == nil && d.members["uuid"] == nil:
		return NewUUID(), nil
	case d.members["uuid-name"] == nil:
		return id, nil
	case !IsIdentifier(name):
		return id, refuse(SyntaxError, "%.100s cannot be a uuid-name", d.members["uuid-name"])
	case d.inserted[name]:
		return id, refuse(DuplicateName, "an earlier insert has the name %s", name)
	default:
		d.inserted[name] = true
		return d.names.resolve(name), nil
	}
}

func (d *opDecoder) decodeRow(t *TableSchema, text jsontext.Value) (fields []Field, err error) {
	if text.Kind() != '{' {
		return nil, refuse(SyntaxError, "a row must be an object")
	}
	for name, value := range jsonrpc.Members(text) {
		c, err := t.mustHave(name)
		if err != nil {
			return nil, err
		}
		datum, err := c.decode(value, d.decoding)
		if err != nil {
			return nil, err
		}
		fields = append(fields, Field{c.Name, datum})
	}
	return fields, nil
}

// DecodeColumns reads a list of column names. The result is not nil.
func DecodeColumns(t *TableSchema, text jsontext.Value) ([]string, error) {
	if text.Kind() != '[' {
		return nil, refuse(SyntaxError, "expected an array of column names")
	}
	columns := []string{}
	for element := range jsonrpc.Elements(text) {
		name, _ := jsonrpc.String(element)
		if t.byName[name] == nil {
			return nil, refuse(SyntaxError, "table %s has no column %.100s", t.Name, element)
		}
		if !slices.Contains(columns, name) {
			columns = append(columns, name)
		}
	}
	return columns, nil
}

func (d *opDecoder) decodeWait(op *Op, t *TableSchema, rows jsontext.Value) error {
	until := Function(d.text("until"))
	op.untilEqual = until == Equal
	if !op.untilEqual && until != NotEqual || rows.Kind() != '[' {
		return refuse(SyntaxError, "until must be == or !=, and rows an array")
	}
	op.timeout = Forever
	if d.members["timeout"] != nil {
		milliseconds, ok := decodeInteger(d.members["timeout"])
		if !ok || milliseconds < 0 {
			return refuse(SyntaxError, "a timeout must be a whole number of milliseconds, 0 or more")
		}
		op.timeout = time.Duration(min(milliseconds, math.MaxInt32)) * time.Millisecond
	}
	for text := range jsonrpc.Elements(rows) {
		if err := d.charge(1); err != nil {
			return err
		}
		row, err := d.decodeRow(t, text)
		if err != nil {
			return err
		}
		op.rows = append(op.rows, row)
	}
	return nil
}
