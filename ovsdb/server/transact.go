package server

import (
	"context"
	"errors"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"kiln/ovsdb"
	"kiln/ovsdb/jsonrpc"
	"kiln/ovsdb/store"
)

// maxBlocked bounds the transactions of one client that wait for a change.
// Each is tried again at every commit, so a client without full rights has few.
const maxBlocked, maxLimitedBlocked = 256, 8

func (c *client) startTransaction(ctx context.Context, m *jsonrpc.Message) job {
	db, err := c.server.named(m.Params)
	if err != nil {
		return c.refusal(m, err)
	}
	start := time.Now()
	ops := c.limits.DecodeOps(db.Latest().Data.Schema(), m.Params[1:])
	replicated, ok := db.(*store.Database)
	if !ok || c.rights.ReadOnly || ovsdb.OnlyReads(ops) {
		return job{finish: func(ctx context.Context) error { return c.readLocally(ctx, m, db, ops, start) }}
	}
	txn := store.Txn{Database: replicated, Ops: ops, Text: m.Params[1:]}
	call, err := c.session.Begin(ctx, txn)
	if err != nil {
		return job{finish: func(context.Context) error { return err }}
	}
	return job{call: call, finish: func(ctx context.Context) error {
		if answer := call.Wait(ctx); !answer.Blocked {
			return c.finishTransaction(m.ID, answer)
		}
		return c.block(ctx, m, func(waiting context.Context) store.Answer { return c.session.Resume(ctx, waiting, txn, start) })
	}}
}

func (c *client) readLocally(ctx context.Context, m *jsonrpc.Message, db database, ops []ovsdb.Op, start time.Time) error {
	env := ovsdb.Env{ReadOnly: true, Holds: c.session.Holds, Limits: c.limits.Limits, Streams: true}
	outcome := ovsdb.Execute(db.Latest().Data, ops, env)
	if !outcome.Blocked {
		if err := c.flush(); err != nil {
			return err
		}
		return c.conn.ReplyFrom(m.ID, outcome.WriteJSON)
	}
	env.Streams = false
	return c.block(ctx, m, func(waiting context.Context) store.Answer {
		outcome, err := store.Await(waiting, db, ops, env, start)
		return store.Answer{Result: outcome.AppendJSON(nil), Err: err}
	})
}

// block lets a transaction wait aside, while the client's other requests go on.
func (c *client) block(ctx context.Context, m *jsonrpc.Message, wait func(waiting context.Context) store.Answer) error {
	id := m.ID
	key := keyOf(m.ID)
	cost := m.Size + m.Values*valueSize
	limit := maxBlocked
	if c.isLimited() {
		limit = maxLimitedBlocked
	}
	if c.blocked[key] != nil {
		return c.answer(id, errors.New("a waiting transaction has the same request id"))
	}
	if len(c.blocked) >= limit {
		return c.answer(id, exhausted("over the limit of %d waiting transactions", limit))
	}
	if err := c.accounts.standing.Take(cost); err != nil {
		return c.answer(id, exhausted("the transaction is %v", err))
	}
	waiting, cancel := context.WithCancel(ctx)
	c.blocked[key] = cancel
	c.workers.Go(func() {
		defer cancel()
		answer := wait(waiting)
		_ = c.enqueue(ctx, job{finish: func(ctx context.Context) error {
			delete(c.blocked, key)
			c.accounts.standing.Give(cost)
			if errors.Is(answer.Err, context.Canceled) && ctx.Err() == nil {
				return c.conn.Refuse(id, &jsonrpc.Error{Name: "canceled"})
			}
			return c.finishTransaction(id, answer)
		}})
	})
	return nil
}

func (c *client) cancel(params []jsontext.Value) {
	if len(params) == 1 && c.blocked[keyOf(params[0])] != nil {
		c.blocked[keyOf(params[0])]()
	}
}

// finishTransaction sends the updates first: clients read their cache as soon
// as they have the reply. An unknown outcome ends the connection, as only that
// makes a client look before it tries again.
func (c *client) finishTransaction(id jsontext.Value, answer store.Answer) error {
	if _, refused := errors.AsType[*ovsdb.TxnError](answer.Err); answer.Err != nil && !refused {
		return answer.Err
	}
	if err := c.flush(); err != nil {
		return err
	}
	return c.answer(id, answer.Err, answer.Result)
}

func (c *client) startConversion(m *jsonrpc.Message) job {
	db, err := c.server.named(m.Params)
	if err != nil {
		return c.refusal(m, err)
	}
	replicated, ok := db.(*store.Database)
	if !ok || len(m.Params) != 2 {
		return c.refusal(m, errors.New("convert takes a database other than _Server, and a schema"))
	}
	schema, err := ovsdb.ParseSchema(m.Params[1])
	if err != nil {
		return c.refusal(m, err)
	}
	call := c.session.Convert(replicated, schema)
	return job{call: call, finish: func(ctx context.Context) error {
		answer := call.Wait(ctx)
		answer.Result = emptyObject
		return c.finishTransaction(m.ID, answer)
	}}
}
