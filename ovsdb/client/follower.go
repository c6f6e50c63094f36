package client

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"kiln/ovsdb"
	"kiln/ovsdb/declare"
	"kiln/ovsdb/jsonrpc"
)

// The ids of a session's two monitors.
const (
	statusMonitor = `"status"`
	dataMonitor   = `"data"`
)

// statusDeclaration is the part of _Server that a client reads.
const statusDeclaration = `
database _Server 1.0.0
table Database root
	name      string
	model     string
	connected boolean
	leader    boolean
	schema    optional string
	cid       optional uuid
	index     optional integer`

// A follower is the conversation of one session.
type follower struct {
	conn    *conn
	session *session
	// refusesEdits means that the server takes conditions only whole, as stock's does.
	refusesEdits bool

	// Of the session's reader.
	status     *ovsdb.Snapshot
	schemaText string
}

func (f *follower) run(ctx context.Context) error {
	c, s := f.conn, f.session
	f.status = ovsdb.NewSnapshot(declare.MustSchema(statusDeclaration))
	request := `["_Server",` + statusMonitor + `,{"Database":[{"columns":["name","model","connected","leader","schema","cid","index"]}]}]`
	if _, err := s.call(ctx, "monitor_cond", []byte(request), f.takeStatus); err != nil {
		return err
	}
	if _, err := s.call(ctx, "set_db_change_aware", []byte("[true]"), nil); err != nil {
		return err
	}
	if err := f.load(ctx); err != nil {
		return err
	}
	if c.sub.Lock != "" {
		_, err := s.call(ctx, "lock", append(jsonrpc.AppendString([]byte{'['}, c.sub.Lock), ']'), func(result jsontext.Value) error {
			for name, value := range jsonrpc.Members(result) {
				f.setLocked(name == "locked" && value.Kind() == 't')
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	for {
		if err := f.narrow(ctx); err != nil {
			return err
		}
		select {
		case <-c.whereWake:
		case <-ctx.Done():
			return nil
		}
	}
}

func (f *follower) setLocked(held bool) { f.conn.change(func() { f.conn.view.Locked = held }) }

// takeStatus ends the session as soon as the server is unfit to serve it.
func (f *follower) takeStatus(updates jsontext.Value) (err error) {
	if f.status, err = applyUpdates(f.status, nil, updates); err != nil {
		return err
	}
	for row := range f.status.Rows("Database") {
		if ovsdb.Column[string]("name").Of(row) == f.conn.sub.Database {
			return f.judge(row)
		}
	}
	return fmt.Errorf("%w %s", errNoDatabase, f.conn.sub.Database)
}

func (f *follower) judge(row *ovsdb.Row) error {
	r := &f.conn.replica
	text := ovsdb.Column[string]("schema").Of(row)
	cluster := ovsdb.Column[ovsdb.UUID]("cid").Of(row)
	index := ovsdb.Column[int64]("index").Of(row)
	switch {
	case text == "" || !ovsdb.Column[bool]("connected").Of(row):
		return errors.New("the server is not connected to its cluster")
	case f.conn.sub.LeaderOnly && !ovsdb.Column[bool]("leader").Of(row):
		return errors.New("the server is not the leader")
	case cluster == r.cluster && index < r.index:
		return errors.New("the server is behind what this client has seen")
	case f.schemaText != "" && f.schemaText != text:
		return errors.New("the schema changed")
	}
	r.cluster, r.index = cluster, index
	if f.schemaText != "" {
		return nil
	}
	f.schemaText = text
	return r.useSchema(text)
}

// load resumes under the conditions that the replica was built with.
func (f *follower) load(ctx context.Context) error {
	c, r := f.conn, &f.conn.replica
	if r.lastTxn.IsZero() {
		c.mu.Lock()
		r.where, r.whereNumber = c.where, c.wanted
		c.mu.Unlock()
	}
	params := fmt.Appendf(jsonrpc.AppendString([]byte{'['}, c.sub.Database), ",%s,{", dataMonitor)
	for _, t := range r.tablesOf(c.sub.Tables) {
		params = append(ovsdb.AppendMember(params, t.Name), `[{"columns":[`...)
		for _, column := range t.Columns {
			params = jsonrpc.AppendString(ovsdb.Separate(params), column.Name)
		}
		params = append(appendWhere(append(params, ']'), t, r.where), "}]"...)
	}
	f.session.loading.Store(true)
	defer f.session.loading.Store(false)
	_, err := f.session.call(ctx, "monitor_cond_since", fmt.Appendf(params, `},"%v"]`, r.lastTxn), func(result jsontext.Value) error {
		parts, _ := jsonrpc.List(result)
		if len(parts) != 3 {
			return errors.New("the reply to monitor_cond_since is malformed")
		}
		if err := r.apply(parts[0].Kind() == 't', parts[1], parts[2]); err != nil {
			return err
		}
		c.change(func() {
			c.session = f.session
			c.served = r.whereNumber
			c.view = ovsdb.View{Data: r.data, Current: true}
		})
		return nil
	})
	return err
}

func (f *follower) notified(m *jsonrpc.Message) error {
	c := f.conn
	switch {
	case m.Method == "locked" || m.Method == "stolen":
		f.setLocked(m.Method == "locked")
	case m.Method == "monitor_canceled":
		return errors.New("the server canceled the monitor")
	case m.Method == "update2" && len(m.Params) == 2 && string(m.Params[0]) == statusMonitor:
		return f.takeStatus(m.Params[1])
	case m.Method == "update3" && len(m.Params) == 3 && c.replica.data != nil:
		if err := c.replica.apply(true, m.Params[1], m.Params[2]); err != nil {
			return err
		}
		c.change(func() { c.view.Data = c.replica.data })
	}
	return nil
}
