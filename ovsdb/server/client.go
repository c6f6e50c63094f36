package server

import (
	"context"
	"errors"
	"io"
	"net"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"kiln/ovsdb"
	"kiln/ovsdb/jsonrpc"
	"kiln/ovsdb/store"
)

const (
	maxMessage = 512 << 20
	// maxLimitedMessage is for a client without all rights.
	maxLimitedMessage = 64 << 20
	// maxQueued bounds the requests that are read but not yet answered.
	maxQueued = 128
	// indexDelay is how long a client may go without hearing of a new index.
	indexDelay    = 3 * time.Second
	probeInterval = 5 * time.Second
)

// DefaultPatience is long, since a stock client answers nothing while it computes.
const DefaultPatience = 3 * time.Minute

// A client is one connection. Its reader starts requests in order, and its
// writer finishes them in that order and sends the updates.
type client struct {
	server  *Server
	rights  Rights
	conn    *jsonrpc.Conn
	session *store.Session
	jobs    chan job
	wake    chan struct{} // data changed
	alert   chan struct{} // a lock or the cluster changed
	workers sync.WaitGroup

	// Of the reader.
	claimed map[string]bool

	// Of the writer.
	monitors    map[string]*monitor
	told        map[string]bool // whether the client thinks that it holds each lock
	blocked     map[string]context.CancelFunc
	changeAware bool
}

// A job is the part of a request that the writer does, once call is done.
type job struct {
	call   *store.Call
	finish func(ctx context.Context) error
}

func (s *Server) serveClient(ctx context.Context, stream net.Conn, terms Terms) {
	limit, rights := maxMessage, terms.Rights
	if rights != (Rights{}) {
		limit = maxLimitedMessage
	}
	c := &client{
		server: s, rights: rights, conn: jsonrpc.NewConn(stream, limit),
		jobs: make(chan job, maxQueued), wake: make(chan struct{}, 1), alert: make(chan struct{}, 1),
		claimed: map[string]bool{}, monitors: map[string]*monitor{}, told: map[string]bool{}, blocked: map[string]context.CancelFunc{},
	}
	c.session = s.config.Store.NewSession(store.SessionConfig{LockScope: s.config.Databases[0], Limited: rights.Limited, Wake: c.alert})
	defer c.session.Close()
	defer s.config.Store.Watch(c.alert)()

	ctx, end := context.WithCancelCause(ctx)
	context.AfterFunc(ctx, func() { c.conn.Close() })
	c.workers.Go(func() {
		err := c.read(ctx)
		if errors.Is(err, jsonrpc.ErrProtocol) {
			// There is no id to answer, but a person who reads the stream learns why it ends.
			_ = stream.SetWriteDeadline(time.Now().Add(time.Second))
			_ = c.conn.Refuse([]byte("null"), &jsonrpc.Error{Name: ovsdb.SyntaxError, Details: err.Error()})
		}
		if errors.Is(err, io.EOF) && c.drain(ctx) {
			return
		}
		end(err)
	})
	if stream.LocalAddr().Network() != "unix" {
		c.workers.Go(func() { end(c.conn.KeepAlive(ctx, probeInterval, terms.patience)) })
	}
	end(c.write(ctx))
	c.workers.Wait()
	for _, m := range c.monitors {
		m.stop()
	}
	if cause := context.Cause(ctx); errors.Is(cause, jsonrpc.ErrProtocol) {
		s.config.Log.Warn("dropped a client", "client", stream.RemoteAddr(), "cause", cause)
	} else {
		s.config.Log.Debug("a client left", "client", stream.RemoteAddr(), "cause", cause)
	}
}

// drain gives a client that has only closed its sending side its replies.
func (c *client) drain(ctx context.Context) (done bool) {
	const patience = 2 * time.Second
	if c.enqueue(ctx, job{finish: func(context.Context) error { return io.EOF }}) != nil {
		return true
	}
	select {
	case <-ctx.Done():
		return true
	case <-time.After(patience):
		return false
	}
}

func (c *client) read(ctx context.Context) error {
	for {
		m, err := c.conn.Read()
		switch {
		case err != nil:
			return err
		case m.Method == "":
			// The reply to a probe.
		case m.Method == "echo" && m.ID != nil:
			// Not through the writer, which may be building a large reply.
			err = c.conn.Reply(m.ID, jsonrpc.Array(m.Params...)...)
		case m.ID != nil || m.Method == "cancel":
			err = c.enqueue(ctx, c.start(ctx, m))
		}
		if err != nil {
			return err
		}
	}
}

func (c *client) enqueue(ctx context.Context, j job) error {
	select {
	case c.jobs <- j:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *client) write(ctx context.Context) (err error) {
	var current job
	jobs, done := c.jobs, (<-chan struct{})(nil)
	for err == nil {
		select {
		case current = <-jobs:
			if current.call != nil {
				jobs, done = nil, current.call.Done()
			} else {
				err = current.finish(ctx)
			}
		case <-done:
			jobs, done = c.jobs, nil
			err = current.finish(ctx)
		case <-c.wake:
			err = c.flush()
		case <-c.alert:
			err = errors.Join(c.flush(), c.flushStatus(), c.flushLocks())
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	return err
}

// flush brings all monitors of data up to date.
func (c *client) flush() error {
	spoke := false
	for _, m := range c.monitors {
		if m.isStatus() {
			continue
		}
		sent, err := c.update(m)
		if spoke = spoke || sent; err != nil {
			return err
		}
	}
	if spoke {
		return c.flushStatus()
	}
	return nil
}

func (c *client) flushStatus() error {
	for _, m := range c.monitors {
		if m.isStatus() {
			if _, err := c.update(m); err != nil {
				return err
			}
		}
	}
	return nil
}

// answer sends a result, or the error if there is one.
func (c *client) answer(id jsontext.Value, err error, result ...[]byte) error {
	if err == nil {
		return c.conn.Reply(id, result...)
	}
	if plain, ok := errors.AsType[*jsonrpc.Error](err); ok {
		return c.conn.Refuse(id, plain)
	}
	refusal := ovsdb.AsRefusal(err)
	return c.conn.Refuse(id, &jsonrpc.Error{Name: refusal.Name, Details: refusal.Details})
}
