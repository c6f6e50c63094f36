package server

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"kiln/ovsdb"
	"kiln/ovsdb/jsonrpc"
	"kiln/ovsdb/store"
)

// notification is the method by which a monitor reports changes.
type notification string

const (
	update1 notification = "update"
	update2 notification = "update2"
	update3 notification = "update3"
)

// maxMonitors bounds the monitors of one client.
const maxMonitors, maxLimitedMonitors = 256, 16

type monitor struct {
	id     jsontext.Value
	db     database
	method notification
	client *client
	// mu guards the tables' conditions and sent, which the dispatcher reads and advances.
	mu     sync.Mutex
	tables []*tableMonitor
	// sent is the version that the client has.
	sent store.Version
	stop func()
}

// cost is about the memory that the monitor holds.
func (m *monitor) cost() (size int) {
	const perTable = 512
	for _, t := range m.tables {
		size += perTable + t.where.cost()
	}
	return size
}

func (m *monitor) isStatus() bool {
	_, ok := m.db.(*statusDatabase)
	return ok
}

var objectStart, objectEnd, arrayEnd, comma = []byte("{"), []byte("}"), []byte("]"), []byte(",")

var errDuplicateMonitor = errors.New("duplicate monitor ID")

var errLongMonitorID = exhausted("the id of the monitor is over the limit of %d bytes", maxID)

func (c *client) monitor(params []jsontext.Value, method notification) ([][]byte, error) {
	db, err := c.server.named(params)
	if err != nil {
		return nil, err
	}
	limit := maxMonitors
	if c.isLimited() {
		limit = maxLimitedMonitors
	}
	since, err := sinceOf(params, method)
	switch {
	case err != nil:
		return nil, err
	case len(params[1]) > maxID:
		return nil, errLongMonitorID
	case c.monitors[keyOf(params[1])] != nil:
		return nil, errDuplicateMonitor
	case len(c.monitors) >= limit:
		return nil, fmt.Errorf("a client may have at most %d monitors", limit)
	}
	known := db.At(since)
	m := &monitor{id: params[1].Clone(), db: db, client: c, method: method, sent: db.Latest()}
	if m.tables, err = parseTableMonitors(m.sent.Data.Schema(), params[2], method); err != nil {
		return nil, err
	}
	if err := c.accounts.standing.Take(m.cost()); err != nil {
		return nil, exhausted("the monitor is %v", err)
	}
	if known != nil && known.Schema() != m.sent.Data.Schema() {
		known = nil
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stop = func() {}
	if !m.isStatus() {
		m.stop = c.server.dispatcherOf(db).add(m)
		ovsdb.Wake(c.wake) // for a commit since Latest
	}
	c.monitors[keyOf(m.id)] = m

	updates, _ := m.assemble(func(t *tableMonitor) [][]byte { return c.server.cache.encode(t, known, m.sent.Data) })
	if method != update3 {
		return updates, nil
	}
	updates[0] = fmt.Appendf(nil, "[%t,%s,", known != nil, quote(m.sent.TxnID))
	return append(updates, arrayEnd), nil
}

func sinceOf(params []jsontext.Value, method notification) (ovsdb.UUID, error) {
	if method == update3 && len(params) == 4 {
		text, _ := jsonrpc.String(params[3])
		return ovsdb.ParseUUID(text)
	}
	if method == update3 || len(params) != 3 {
		return ovsdb.UUID{}, errors.New("a monitor takes a database, an id, requests and, to resume, a transaction id")
	}
	return ovsdb.UUID{}, nil
}

// assemble makes one object of the tables' updates, without copying them.
// The first fragment is empty, for the caller's own.
func (m *monitor) assemble(encode func(*tableMonitor) [][]byte) (fragments [][]byte, found bool) {
	fragments = append(make([][]byte, 0, 8), nil, objectStart)
	for _, t := range m.tables {
		if rows := encode(t); rows != nil {
			if found {
				fragments = append(fragments, comma)
			}
			fragments = append(fragments, rows...)
			found = true
		}
	}
	return append(fragments, objectEnd), found
}

var errSchemaChanged = errors.New("the schema of a monitored database changed")

func (c *client) update(m *monitor) (sent bool, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	before, latest := m.sent.Data, m.db.Latest()
	if latest.Data == before {
		return false, nil
	}
	if latest.Data.Schema() != before.Schema() {
		c.forget(m)
		if !c.changeAware {
			return false, errSchemaChanged
		}
		return true, c.conn.Notify("monitor_canceled", jsonrpc.Array(m.id)...)
	}
	m.sent = latest
	return c.notify(m, func(t *tableMonitor) [][]byte { return c.server.cache.encode(t, before, latest.Data) })
}

func (c *client) notify(m *monitor, encode func(*tableMonitor) [][]byte) (sent bool, err error) {
	updates, found := m.assemble(encode)
	if !found {
		return false, nil
	}
	updates[0] = append(append(append(make([]byte, 0, 64), '['), m.id...), ',')
	if m.method == update3 {
		updates[0] = append(m.sent.TxnID.Append(append(updates[0], '"')), `",`...)
	}
	return true, c.conn.Notify(string(m.method), append(updates, arrayEnd)...)
}

func (c *client) forget(m *monitor) {
	m.stop()
	c.accounts.standing.Give(m.cost())
	delete(c.monitors, keyOf(m.id))
}

func (c *client) cancelMonitor(params []jsontext.Value) error {
	if len(params) != 1 {
		return &jsonrpc.Error{Name: "invalid parameters"}
	}
	m := c.monitors[keyOf(params[0])]
	if m == nil {
		return &jsonrpc.Error{Name: "unknown monitor"}
	}
	c.forget(m)
	return nil
}

func (c *client) changeMonitor(params []jsontext.Value) error {
	if len(params) != 3 || params[2].Kind() != '{' {
		return errors.New("monitor_cond_change takes the monitor's id, its new id and an object of requests")
	}
	if len(params[1]) > maxID {
		return errLongMonitorID
	}
	if err := c.flush(); err != nil {
		return err
	}
	m := c.monitors[keyOf(params[0])]
	if m == nil || m.method == update1 {
		return errors.New("there is no conditional monitor with that id")
	}
	if other := c.monitors[keyOf(params[1])]; other != nil && other != m {
		return errDuplicateMonitor
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	changed, err := m.parseChanges(params[2])
	if err != nil {
		return err
	}
	growth := 0
	for t, change := range changed {
		growth += change.growth(t.where)
	}
	if err := c.accounts.standing.Take(growth); err != nil {
		return exhausted("the monitor is %v", err)
	}
	delete(c.monitors, keyOf(m.id))
	m.id = params[1].Clone()
	c.monitors[keyOf(m.id)] = m
	_, err = c.notify(m, func(t *tableMonitor) [][]byte {
		if change, ok := changed[t]; ok {
			return t.changeCondition(change, m.sent.Data, &c.server.indexes)
		}
		return nil
	})
	return err
}

func (m *monitor) parseChanges(requests jsontext.Value) (map[*tableMonitor]conditionChange, error) {
	changed := map[*tableMonitor]conditionChange{}
	for name, list := range jsonrpc.Members(requests) {
		at := slices.IndexFunc(m.tables, func(t *tableMonitor) bool { return t.table.Name == name })
		if at < 0 || list.Kind() != '[' {
			return nil, fmt.Errorf("table %.100q is not monitored, or its requests are no array", name)
		}
		for request := range jsonrpc.Elements(list) {
			var err error
			if changed[m.tables[at]], err = m.tables[at].parseChange(request); err != nil {
				return nil, err
			}
		}
	}
	return changed, nil
}
