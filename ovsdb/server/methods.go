package server

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"kiln/ovsdb"
	"kiln/ovsdb/jsonrpc"
	"kiln/ovsdb/quota"
)

const maxSchema = 4 << 20

var emptyObject = []byte("{}")

// start runs on the reader. What must reach the leader in order leaves here.
func (c *client) start(ctx context.Context, m *jsonrpc.Message) job {
	if c.isLimited() && slices.Contains([]string{"lock", "steal", "convert"}, m.Method) {
		return c.refusal(m, &jsonrpc.Error{Name: ovsdb.PermissionError, Details: m.Method + " needs full rights"})
	}
	switch {
	case m.ID == nil:
		// A cancel, which has no reply.
	case m.HasExcess:
		return c.refusal(m, exhausted("the request is over the limit of %d operations or parameters", c.limits.Operations))
	case m.Method == "convert" && m.Size > maxSchema:
		return c.refusal(m, exhausted("the schema is over the limit of %s", quota.Size(maxSchema)))
	}
	switch m.Method {
	case "transact":
		return c.startTransaction(ctx, m)
	case "lock", "steal", "unlock":
		return c.startLock(m)
	case "convert":
		return c.startConversion(m)
	case "cancel":
		return job{finish: func(context.Context) error { c.cancel(m.Params); return nil }}
	}
	return job{finish: func(context.Context) error {
		result, err := c.call(m)
		return c.answer(m.ID, err, result...)
	}}
}

func (c *client) refusal(m *jsonrpc.Message, err error) job {
	id := m.ID.Clone() // so that the message can go
	return job{finish: func(context.Context) error { return c.answer(id, err) }}
}

func (c *client) call(m *jsonrpc.Message) ([][]byte, error) {
	switch m.Method {
	case "list_dbs":
		var names []jsontext.Value
		for _, name := range slices.Concat([]string{statusName}, c.server.config.Databases) {
			names = append(names, jsonrpc.AppendString(nil, name))
		}
		return jsonrpc.Array(names...), nil
	case "get_schema":
		db, err := c.server.named(m.Params)
		if err != nil {
			return nil, err
		}
		return [][]byte{db.Latest().Data.Schema().JSON()}, nil
	case "get_server_id":
		return [][]byte{quote(c.server.id)}, nil
	case "set_db_change_aware":
		if len(m.Params) != 1 || m.Params[0].Kind() != 't' && m.Params[0].Kind() != 'f' {
			return nil, errors.New("set_db_change_aware takes true or false")
		}
		c.changeAware = m.Params[0].Kind() == 't'
		return [][]byte{emptyObject}, nil
	case "monitor":
		return c.monitor(m.Params, update1)
	case "monitor_cond":
		return c.monitor(m.Params, update2)
	case "monitor_cond_since":
		return c.monitor(m.Params, update3)
	case "monitor_cond_change":
		return [][]byte{emptyObject}, c.changeMonitor(m.Params)
	case "monitor_cancel":
		return [][]byte{emptyObject}, c.cancelMonitor(m.Params)
	}
	return nil, &jsonrpc.Error{Name: "unknown method"}
}

func quote(id ovsdb.UUID) []byte { return append(id.Append([]byte{'"'}), '"') }

// named returns the database that a request's first parameter names.
func (s *Server) named(params []jsontext.Value) (database, error) {
	if len(params) == 0 || params[0].Kind() != '"' {
		return nil, errors.New("the first parameter must be the name of a database")
	}
	name, _ := jsonrpc.String(params[0])
	if db := s.database(name); db != nil {
		return db, nil
	}
	if slices.Contains(s.status.names, name) {
		return nil, &jsonrpc.Error{Name: "database not available", Details: name + ": " + s.config.Store.Cluster().Reason}
	}
	return nil, &jsonrpc.Error{Name: ovsdb.UnknownDatabase, Details: fmt.Sprintf("there is no database %.100q here", name)}
}

// keyOf makes a map key of an id, which may be any JSON value.
func keyOf(id jsontext.Value) string {
	if len(id) > maxID {
		return "" // nothing has such an id
	}
	canonical := id.Clone()
	if id.Kind() == '0' || canonical.Canonicalize() != nil {
		return string(id)
	}
	return string(canonical)
}

// maxLocks bounds the locks that one client may ask for.
const maxLocks = 1024

func (c *client) startLock(m *jsonrpc.Message) job {
	var name string
	if len(m.Params) == 1 {
		name, _ = jsonrpc.String(m.Params[0])
	}
	unlock := m.Method == "unlock"
	switch {
	case len(name) > maxID:
		return c.refusal(m, exhausted("the name of the lock is over the limit of %d bytes", maxID))
	case !ovsdb.IsIdentifier(name):
		return c.refusal(m, fmt.Errorf("%s takes the name of a lock", m.Method))
	case c.claimed[name] != unlock:
		return c.refusal(m, fmt.Errorf("lock %s: lock or steal must alternate with unlock", name))
	case unlock:
		delete(c.claimed, name)
		return job{call: c.session.Unlock(name), finish: func(context.Context) error {
			delete(c.told, name)
			return c.conn.Reply(m.ID, emptyObject)
		}}
	case len(c.claimed) >= maxLocks:
		return c.refusal(m, fmt.Errorf("a client may ask for at most %d locks", maxLocks))
	}
	c.claimed[name] = true
	call := c.session.Lock(name, m.Method == "steal")
	return job{call: call, finish: func(ctx context.Context) error {
		c.told[name] = call.Wait(ctx).Granted
		if err := c.flush(); err != nil {
			return err
		}
		if err := c.conn.Reply(m.ID, fmt.Appendf(nil, `{"locked":%t}`, c.told[name])); err != nil {
			return err
		}
		ovsdb.Wake(c.alert) // it may have changed hands since
		return nil
	}}
}

func (c *client) flushLocks() error {
	for name, told := range c.told {
		held, wanted := c.session.LockState(name)
		if held == told || !wanted {
			continue
		}
		method := "stolen"
		c.told[name] = held
		if held {
			method = "locked"
		}
		// The new holder must first see all that the last one wrote.
		if err := errors.Join(c.flush(), c.conn.Notify(method, jsonrpc.Array(jsonrpc.AppendString(nil, name))...)); err != nil {
			return err
		}
	}
	return nil
}
