package client

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"kiln/ovsdb/jsonrpc"
)

const (
	maxMessage    = 1<<31 - 1
	dialTimeout   = 2 * time.Second
	probeInterval = 3 * time.Second
	probePatience = 8 * time.Second
	// loadPatience applies while a server builds the first reply: a stock one
	// answers nothing else meanwhile.
	loadPatience = 2 * time.Minute
)

// A session is one connection to one server.
type session struct {
	rpc     *jsonrpc.Conn
	done    <-chan struct{}
	cause   func() error
	loading atomic.Bool

	mu      sync.Mutex
	lastID  int
	pending map[string]func(*jsonrpc.Message) error
}

// follow returns why the server no longer serves.
func (c *conn) follow(ctx context.Context, remote jsonrpc.Remote) error {
	stream, err := c.dial(ctx, remote)
	if err != nil {
		return err
	}
	ctx, end := context.WithCancelCause(ctx)
	s := &session{
		rpc: jsonrpc.NewConn(stream, maxMessage), done: ctx.Done(), cause: func() error { return context.Cause(ctx) },
		pending: map[string]func(*jsonrpc.Message) error{},
	}
	f := &follower{conn: c, session: s}
	var workers sync.WaitGroup
	workers.Go(func() { end(s.read(f.notified)) })
	workers.Go(func() { end(s.keepAlive(ctx, c.sub.Probe)) })
	end(f.run(ctx))
	workers.Wait()
	return s.cause()
}

func (c *conn) dial(ctx context.Context, remote jsonrpc.Remote) (net.Conn, error) {
	dialing, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	stream, err := remote.Dial(dialing)
	if err != nil || !remote.TLS() {
		return stream, err
	}
	stream, server, err := c.identity.Connect(ctx, stream)
	if err == nil && !c.identity.MayServe(server) {
		stream.Close()
		return nil, fmt.Errorf("the server is %s, whose certificate is not a central one, and which tls-central does not list", server.Name)
	}
	return stream, err
}

func (s *session) patience() time.Duration {
	if s.loading.Load() {
		return loadPatience
	}
	return probePatience
}

func (s *session) read(notified func(*jsonrpc.Message) error) error {
	for {
		m, err := s.rpc.Read()
		switch {
		case err != nil:
			return fmt.Errorf("the connection ended: %w", err)
		case m.Method == "echo" && m.ID != nil:
			err = s.rpc.Reply(m.ID, jsonrpc.Array(m.Params...)...)
		case m.Method != "":
			err = s.rpc.Handle(func() error { return notified(m) })
		case m.ID == nil:
			err = fmt.Errorf("the server ends the connection: %w", m.Error)
		default:
			s.mu.Lock()
			handle := s.pending[string(m.ID)]
			delete(s.pending, string(m.ID))
			s.mu.Unlock()
			if handle != nil {
				err = s.rpc.Handle(func() error { return handle(m) })
			}
		}
		if err != nil {
			return err
		}
	}
}

// call makes a request. The reader runs inOrder, which may be nil, on the
// result before it looks at any later message.
func (s *session) call(ctx context.Context, method string, params []byte, inOrder func(result jsontext.Value) error,
) (jsontext.Value, error) {
	reply := make(chan *jsonrpc.Message, 1)
	s.mu.Lock()
	s.lastID++
	id := strconv.Itoa(s.lastID)
	s.pending[id] = func(m *jsonrpc.Message) error {
		if inOrder != nil && m.Error == nil {
			if err := inOrder(m.Result); err != nil {
				return err
			}
		}
		reply <- m
		return nil
	}
	s.mu.Unlock()
	if err := s.rpc.Request([]byte(id), method, params); err != nil {
		return nil, errors.Join(s.cause(), err)
	}
	select {
	case m := <-reply:
		if m.Error != nil {
			return nil, fmt.Errorf("%s: %w", method, m.Error)
		}
		return m.Result, nil
	case <-s.done:
		return nil, s.cause()
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
}
