package server

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"kiln/ovsdb"
	"kiln/ovsdb/jsonrpc"
)

// events is a set of the things that can happen to a row.
type events uint8

const (
	initial events = 1 << iota
	inserted
	deleted
	modified
	allEvents = initial | inserted | deleted | modified
)

var eventNames = map[string]events{"initial": initial, "insert": inserted, "delete": deleted, "modify": modified}

// tableMonitor is what one monitor wants of one table.
type tableMonitor struct {
	table   *ovsdb.TableSchema
	columns []monitoredColumn
	events  events
	where   *condition
	// legacy means whole rows, as the method update sends them.
	legacy bool
	// signature is the same for monitors whose updates are.
	signature [sha256.Size]byte
}

type monitoredColumn struct {
	*ovsdb.ColumnSchema
	events events
}

func parseTableMonitors(schema *ovsdb.Schema, text jsontext.Value, method notification) (tables []*tableMonitor, err error) {
	if text.Kind() != '{' {
		return nil, errors.New("the monitor requests must be an object")
	}
	for name, value := range jsonrpc.Members(text) {
		t := &tableMonitor{table: schema.Table(name), legacy: method == update1}
		if t.table == nil {
			return nil, fmt.Errorf("database %s has no table %.100q", schema.Name, name)
		}
		requests := jsonrpc.Elements(value)
		if value.Kind() != '[' {
			requests = slices.Values([]jsontext.Value{value})
		}
		for request := range requests {
			if err := t.parseRequest(request); err != nil {
				return nil, err
			}
		}
		t.sign()
		tables = append(slices.DeleteFunc(tables, func(other *tableMonitor) bool { return other.table == t.table }), t)
	}
	return tables, nil
}

func (t *tableMonitor) parseRequest(request jsontext.Value) (err error) {
	if request.Kind() != '{' {
		return errors.New("a monitor request must be an object")
	}
	var columns []string
	selected := allEvents
	for name, value := range jsonrpc.Members(request) {
		switch {
		case name == "columns":
			columns, err = ovsdb.DecodeColumns(t.table, value)
		case name == "select":
			selected, err = parseEvents(value)
		case name == "where" && !t.legacy:
			t.where, err = parseCondition(t.table, value)
		default:
			err = fmt.Errorf("a monitor request takes no member %.100q", name)
		}
		if err != nil {
			return err
		}
	}
	if columns == nil {
		columns = []string{"_version"}
		for _, c := range t.table.Columns {
			columns = append(columns, c.Name)
		}
	}
	for _, name := range columns {
		if name == "_uuid" || slices.ContainsFunc(t.columns, func(c monitoredColumn) bool { return c.Name == name }) {
			return fmt.Errorf("column %s cannot be monitored, or is named twice", name)
		}
		t.columns = append(t.columns, monitoredColumn{t.table.Column(name), selected})
	}
	t.events |= selected
	return nil
}

func parseEvents(text jsontext.Value) (events, error) {
	selected, valid := allEvents, text.Kind() == '{'
	for name, value := range jsonrpc.Members(text) {
		valid = valid && eventNames[name] != 0 && (value.Kind() == 't' || value.Kind() == 'f')
		if value.Kind() == 'f' {
			selected &^= eventNames[name]
		}
	}
	if !valid {
		return 0, errors.New("select takes initial, insert, delete and modify, each true or false")
	}
	return selected, nil
}

func (t *tableMonitor) sign() {
	text := fmt.Appendf(nil, "%s %t %d", t.table.Name, t.legacy, t.events)
	for _, c := range t.columns {
		text = fmt.Appendf(text, " %s %d", c.Name, c.events)
	}
	if t.where != nil {
		text = append(text, t.where.digest[:]...)
	}
	t.signature = sha256.Sum256(text)
}

// encode returns the table's member of an update, or nil if it has none. With
// no snapshot to start from, the rows are the initial ones.
func (t *tableMonitor) encode(from, to *ovsdb.Snapshot) [][]byte {
	var text tableText
	arrival := inserted
	if from == nil {
		arrival = initial
	}
	for change := range ovsdb.Changes(from, to, t.table.Name) {
		text.add(t.appendChange(text.last, change, t.where.selects(change.Old), t.where.selects(change.New), arrival))
	}
	return text.close()
}

// A tableText is a table's member of an update, in pieces. Growing one large
// slice would take twice the memory, and each copy would hold the whole process up.
type tableText struct {
	pieces [][]byte
	last   []byte
}

// add takes the last piece, with one more row.
func (t *tableText) add(last []byte) {
	const pieceSize, rowRoom = 120 << 10, 8 << 10
	t.last = last
	if end := len(last) - 1; end >= pieceSize {
		// The next row needs to see how this one ends.
		t.pieces = append(t.pieces, last[:end])
		t.last = append(make([]byte, 0, pieceSize+rowRoom), last[end])
	}
}

func (t *tableText) close() [][]byte {
	if t.last == nil {
		return nil
	}
	return append(t.pieces, append(t.last, '}'))
}

func (t *tableMonitor) appendChange(b []byte, change ovsdb.RowChange, was, is bool, arrival events) []byte {
	var event events
	switch {
	case is && !was:
		event = arrival
	case was && !is:
		event = deleted
	case is && slices.ContainsFunc(t.columns, func(c monitoredColumn) bool { return c.differs(change) }):
		event = modified
	}
	if t.events&event == 0 {
		return b
	}
	if b == nil {
		b = append(jsonrpc.AppendString(nil, t.table.Name), ":{"...)
	}
	b = append(change.UUID().Append(append(ovsdb.Separate(b), '"')), `":{`...)
	if t.legacy {
		return append(t.appendWholeRows(b, change, event), '}')
	}
	return append(t.appendDifference(b, change, event), '}')
}

func (c monitoredColumn) differs(change ovsdb.RowChange) bool {
	return c.events&modified != 0 && !change.Old.Value(c.ColumnSchema).Equal(change.New.Value(c.ColumnSchema))
}

func (t *tableMonitor) appendWholeRows(b []byte, change ovsdb.RowChange, event events) []byte {
	if event == deleted || event == modified {
		b = t.appendRow(b, "old", event, func(c monitoredColumn) (ovsdb.Datum, bool) {
			return change.Old.Value(c.ColumnSchema), event == deleted || c.differs(change)
		})
	}
	if event != deleted {
		b = t.appendRow(b, "new", event, func(c monitoredColumn) (ovsdb.Datum, bool) { return change.New.Value(c.ColumnSchema), true })
	}
	return b
}

func (t *tableMonitor) appendDifference(b []byte, change ovsdb.RowChange, event events) []byte {
	name := "insert"
	switch event {
	case deleted:
		return append(b, `"delete":null`...)
	case modified:
		return t.appendRow(b, "modify", event, func(c monitoredColumn) (ovsdb.Datum, bool) {
			return c.Diff(change.Old.Value(c.ColumnSchema), change.New.Value(c.ColumnSchema)), c.differs(change)
		})
	case initial:
		name = "initial"
	}
	return t.appendRow(b, name, event, func(c monitoredColumn) (ovsdb.Datum, bool) {
		value := change.New.Value(c.ColumnSchema)
		return value, !value.Equal(c.Default())
	})
}

func (t *tableMonitor) appendRow(b []byte, name string, event events, valueOf func(monitoredColumn) (ovsdb.Datum, bool)) []byte {
	b = append(ovsdb.AppendMember(b, name), '{')
	for _, c := range t.columns {
		if value, ok := valueOf(c); ok && c.events&event != 0 {
			b = c.AppendJSON(ovsdb.AppendMember(b, c.Name), value)
		}
	}
	return append(b, '}')
}
