package server

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"kiln/ovsdb"
	"kiln/ovsdb/jsonrpc"
	"kiln/ovsdb/store"
)

const (
	// maxID bounds the id of a request or a monitor, and the name of a lock.
	maxID = 4 << 10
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
	server   *Server
	rights   Rights
	limits   store.Limits
	peer     *peer
	accounts accounts
	conn     *jsonrpc.Conn
	session  *store.Session
	jobs     chan job
	wake     chan struct{} // data changed
	alert    chan struct{} // a lock or the cluster changed
	workers  sync.WaitGroup
	// queued is the cost of the requests that are read but not yet answered.
	queued   atomic.Int64
	dequeued chan struct{}

	// Of the reader.
	reading int // the cost of the message so far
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
	cost   int
}

func (c *client) isLimited() bool { return !c.rights.isFull() }

func (s *Server) serveClient(ctx context.Context, stream net.Conn, terms Terms, p *peer, spoke func()) {
	limits := s.config.Store.Limits(!terms.isFull())
	c := &client{
		server: s, rights: terms.Rights, limits: limits, conn: jsonrpc.NewConn(stream, limits.Message),
		peer: p, accounts: p.below("one connection", math.MaxInt, 0), dequeued: make(chan struct{}, 1),
		jobs: make(chan job, maxQueued), wake: make(chan struct{}, 1), alert: make(chan struct{}, 1),
		claimed: map[string]bool{}, monitors: map[string]*monitor{}, told: map[string]bool{}, blocked: map[string]context.CancelFunc{},
	}
	defer c.accounts.requests.Close()
	defer c.accounts.standing.Close()
	c.session = s.config.Store.NewSession(store.SessionConfig{
		LockScope: s.config.Databases[0], Limited: terms.Limited, Role: terms.Role, Slots: p.writes, Wake: c.alert,
	})
	defer c.session.Close()
	defer s.config.Store.Watch(c.alert)()

	ctx, end := context.WithCancelCause(ctx)
	context.AfterFunc(ctx, func() { c.conn.Close() })
	c.conn.Limit(1+limits.Operations, func(size, values int) error { return c.meter(ctx, size, values) })
	c.workers.Go(func() {
		err := c.read(ctx, spoke)
		if errors.Is(err, jsonrpc.ErrProtocol) {
			c.explain(stream, err)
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
		s.refusals.Do(func() { s.config.Log.Warn("dropped a client", "client", stream.RemoteAddr(), "cause", cause) })
	} else {
		s.config.Log.Debug("a client left", "client", stream.RemoteAddr(), "cause", cause)
	}
}

// explain has no id to answer, but a person who reads the stream learns why it ends.
func (c *client) explain(stream net.Conn, cause error) {
	const patience = time.Second
	refusal := &jsonrpc.Error{Name: ovsdb.SyntaxError, Details: cause.Error()}
	isLimit := errors.Is(cause, jsonrpc.ErrLimit)
	if isLimit {
		refusal.Name = ovsdb.ResourcesExhausted
	}
	c.conn.Discard()
	c.accounts.requests.Give(c.reading)
	_ = stream.SetDeadline(time.Now().Add(patience))
	_ = c.conn.Refuse([]byte("null"), refusal)
	// Closing on a client that still sends would reset the connection, and lose the reason.
	half, ok := stream.(interface{ CloseWrite() error })
	if ok && isLimit && half.CloseWrite() == nil {
		_ = stream.SetDeadline(time.Now().Add(5 * patience))
		_, _ = io.Copy(io.Discard, stream)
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

func (c *client) read(ctx context.Context, spoke func()) error {
	spoke = sync.OnceFunc(spoke)
	for {
		m, err := c.conn.Read()
		if err != nil {
			return err
		}
		spoke()
		if err := c.take(ctx, m); err != nil {
			return err
		}
	}
}

func (c *client) take(ctx context.Context, m *jsonrpc.Message) error {
	if len(m.ID) > maxID {
		return fmt.Errorf("%w: the id is longer than the limit of %d bytes", jsonrpc.ErrLimit, maxID)
	}
	crowded := c.chargeDecoding(ctx, m)
	cost := c.reading
	c.reading = 0
	c.queued.Add(int64(cost))
	switch {
	case m.Method == "":
		// The reply to a probe.
	case crowded != nil && m.ID != nil:
		j := c.refusal(m, exhausted("the transaction is %v", crowded))
		c.release(cost)
		return c.enqueue(ctx, j)
	case m.Method == "echo" && m.ID != nil && !m.HasExcess:
		// Not through the writer, which may be building a large reply.
		defer c.release(cost)
		if m.AllParams == nil {
			m.AllParams = []byte("[]")
		}
		return c.conn.Reply(m.ID, m.AllParams)
	case m.ID != nil || m.Method == "cancel":
		j := c.start(ctx, m)
		j.cost = cost
		return c.enqueue(ctx, j)
	}
	c.release(cost)
	return nil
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
	finish := func() error {
		err := current.finish(ctx)
		c.release(current.cost)
		current = job{} // it may hold a large request
		return err
	}
	flushAll := func() error { return errors.Join(c.flush(), c.flushStatus(), c.flushLocks()) }
	for err == nil {
		select {
		case current = <-jobs:
			if current.call != nil {
				jobs, done = nil, current.call.Done()
			} else {
				err = c.peer.inTurn(ctx, finish)
			}
		case <-done:
			jobs, done = c.jobs, nil
			err = c.peer.inTurn(ctx, finish)
		case <-c.wake:
			err = c.peer.inTurn(ctx, c.flush)
		case <-c.alert:
			err = c.peer.inTurn(ctx, flushAll)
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
		spoke = spoke || sent
		if err != nil {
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
