package ovsdb

import (
	"io"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"kiln/ovsdb/jsonrpc"
)

// result is what one operation returned. Its verb says in what form.
type result struct {
	verb    verb
	id      UUID
	count   int
	rows    []*Row
	columns []*ColumnSchema
}

// AppendJSON appends the result of the transact request.
func (o *Outcome) AppendJSON(b []byte) []byte {
	return o.appendJSON(b, func(b []byte) []byte { return b })
}

// WriteJSON is AppendJSON in little memory, for a writer that keeps its first error.
func (o *Outcome) WriteJSON(w io.Writer) {
	const chunk = 32 << 10
	_, _ = w.Write(o.appendJSON(nil, func(b []byte) []byte {
		if len(b) < chunk {
			return b
		}
		// The last byte stays, as it tells whether a comma is due.
		last := len(b) - 1
		_, _ = w.Write(b[:last])
		return append(b[:0], b[last])
	}))
}

func (o *Outcome) appendJSON(b []byte, spill func([]byte) []byte) []byte {
	b = append(b, '[')
	for _, r := range o.results {
		b = spill(append(r.appendMembers(append(Separate(b), '{'), spill), '}'))
	}
	if o.Err != nil {
		b = jsonrpc.AppendString(AppendMember(append(Separate(b), '{'), "error"), o.Err.Name)
		b = append(jsonrpc.AppendString(AppendMember(b, "details"), o.Err.Details), '}')
		for range o.ops - len(o.results) - 1 {
			b = spill(append(b, ",null"...))
		}
	}
	return append(b, ']')
}

func (r result) appendMembers(b []byte, spill func([]byte) []byte) []byte {
	switch r.verb {
	case insertOp:
		return AtomOf(r.id).appendJSON(AppendMember(b, "uuid"))
	case updateOp:
		return strconv.AppendInt(AppendMember(b, "count"), int64(r.count), 10)
	case selectOp:
		b = append(AppendMember(b, "rows"), '[')
		for _, row := range r.rows {
			b = spill(appendSelected(Separate(b), row, r.columns))
		}
		return append(b, ']')
	}
	return b
}

func appendSelected(b []byte, row *Row, columns []*ColumnSchema) []byte {
	b = append(b, '{')
	for _, c := range columns {
		b = c.AppendJSON(AppendMember(b, c.Name), row.Value(c))
	}
	return append(b, '}')
}

// ResultError returns the error in the result of a transaction of so many
// operations, or nil.
func ResultError(results jsontext.Value, ops int) *TxnError {
	at := 0
	for element := range jsonrpc.Elements(results) {
		refusal := TxnError{Op: at}
		for name, value := range jsonrpc.Members(element) {
			switch name {
			case "error":
				refusal.Name, _ = jsonrpc.String(value)
			case "details":
				refusal.Details, _ = jsonrpc.String(value)
			}
		}
		at++
		if refusal.Name != "" {
			if refusal.Op >= ops {
				refusal.Op = AtCommit
			}
			return &refusal
		}
	}
	return nil
}
