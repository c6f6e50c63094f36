// Package server speaks OVSDB (RFC 7047 and ovsdb-server(7)) for the databases
// of a store.
//
// A connection has no queue of updates. Each monitor remembers the snapshot
// that its client has, and sends the difference to the latest whenever the
// client can take it. So a slow client gets fewer, larger updates, and delays
// nobody. Clients that need the same difference share one encoding of it.
package server

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"kiln/ovsdb"
	"kiln/ovsdb/jsonrpc"
	"kiln/ovsdb/quota"
	"kiln/ovsdb/store"
	"kiln/ovsdb/trust"
)

// Config says what one group of listeners offers.
type Config struct {
	Log   *slog.Logger
	Store *store.Store
	// Databases are the ones that clients can reach. Locks belong to the first.
	Databases []string
	// Unlisted are reached by name too, but left out of list_dbs, so that tools
	// still find a default database.
	Unlisted []string
	// Budget may be shared with other servers. Without it the server has its own.
	Budget *Budget
	// Remote bounds the connections over TCP. Without it they get an eighth of the descriptors, as the local ones do.
	Remote *quota.Pool
}

// Server serves any number of listeners.
type Server struct {
	config  Config
	local   *quota.Pool
	id      ovsdb.UUID
	status  *statusDatabase
	cache   updateCache
	indexes indexes
	// dispatchers holds one for each database.
	dispatchers sync.Map
	refusals    rate.Sometimes
	clients     atomic.Int64
}

// New returns a server.
func New(config Config) *Server {
	names := slices.Concat(config.Databases, config.Unlisted)
	const parts = 8
	if config.Budget == nil {
		config.Budget = NewBudget(config.Store.Memory)
	}
	if config.Remote == nil {
		config.Remote = quota.Share(parts)
	}
	return &Server{
		config: config, local: quota.Share(parts), id: ovsdb.NewUUID(), status: newStatusDatabase(config.Store, names),
		refusals: rate.Sometimes{First: 10, Interval: time.Second},
	}
}

// Rights is what a client may do. The zero value is everything. Any other may
// neither take locks nor convert.
type Rights struct {
	ReadOnly bool
	// Limited and Role are as in store.SessionConfig.
	Limited, Role string
}

func (r Rights) isFull() bool { return !r.ReadOnly && r.Limited == "" }

// Terms are those on which a client is served.
type Terms struct {
	Rights
	// Peer is the name in the certificate. Without full rights, its connections share their limits.
	Peer string
	// Patience returns for how long the client may be silent over TCP. Without it, that is DefaultPatience.
	Patience func() time.Duration
}

// patience leaves a client time to get a probe, and to answer it.
func (t Terms) patience() time.Duration {
	if t.Patience == nil {
		return DefaultPatience
	}
	return max(t.Patience(), 2*probeInterval)
}

// A Gate finds out who a client is. It closes a connection that it refuses.
type Gate func(context.Context, net.Conn) (net.Conn, Terms, error)

// Open is the Gate that gives everyone all rights.
func Open(_ context.Context, conn net.Conn) (net.Conn, Terms, error) { return conn, Terms{}, nil }

// Serve accepts clients until ctx ends, and then closes them and the listener.
func (s *Server) Serve(ctx context.Context, listener net.Listener, gate Gate) {
	var clients sync.WaitGroup
	defer clients.Wait()
	defer context.AfterFunc(ctx, func() { listener.Close() })()
	pool := s.config.Remote
	if listener.Addr().Network() == "unix" {
		pool = s.local
	}
	for {
		stream, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			s.config.Log.Warn("cannot accept a client", "listener", listener.Addr(), "error", err)
			select {
			case <-time.After(acceptRetry):
			case <-ctx.Done():
			}
			continue
		}
		place, err := pool.Admit(stream)
		if err != nil {
			s.turnAway(stream, err)
			continue
		}
		clients.Go(func() { s.welcome(ctx, place, pool, gate) })
	}
}

func (s *Server) welcome(ctx context.Context, place *quota.Conn, pool *quota.Pool, gate Gate) {
	stream, terms, err := gate(ctx, place)
	if errors.Is(err, trust.ErrVisit) {
		return
	}
	if err != nil {
		s.logRefusal(place, err)
		return
	}
	p, leave, err := s.config.Budget.join(terms, pool)
	if err != nil {
		s.turnAway(stream, err)
		return
	}
	defer leave()
	s.clients.Add(1)
	defer s.clients.Add(-1)
	s.serveClient(ctx, stream, terms, p, place.Prove)
}

// turnAway tells a client of the limit. The socket is new, so its buffer has room.
func (s *Server) turnAway(stream net.Conn, cause error) {
	s.logRefusal(stream, cause)
	_ = stream.SetWriteDeadline(time.Now().Add(time.Second))
	_ = jsonrpc.NewConn(stream, 0).Refuse([]byte("null"), exhausted("%v", cause))
	stream.Close()
}

func (s *Server) logRefusal(stream net.Conn, cause error) {
	s.refusals.Do(func() { s.config.Log.Warn("refused a client", "client", stream.RemoteAddr(), "cause", cause) })
}

// Clients returns how many are connected.
func (s *Server) Clients() int64 { return s.clients.Load() }

const acceptRetry = 500 * time.Millisecond

// database is what a client can read.
type database interface {
	store.Source
	At(txn ovsdb.UUID) *ovsdb.Snapshot
}

// database returns nil until the member has caught up: what it holds before
// that could make a client throw away rows that exist.
func (s *Server) database(name string) database {
	if name == statusName {
		return s.status
	}
	if !slices.Contains(s.status.names, name) || !s.isReady() {
		return nil
	}
	if db := s.config.Store.Database(name); db != nil {
		return db
	}
	return nil
}

func (s *Server) isReady() bool {
	select {
	case <-s.config.Store.Ready():
		return true
	default:
		return false
	}
}
