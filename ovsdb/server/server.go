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
	"kiln/ovsdb/store"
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
}

// Server serves any number of listeners.
type Server struct {
	config  Config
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
	return &Server{config: config, id: ovsdb.NewUUID(), status: newStatusDatabase(config.Store, names), refusals: rate.Sometimes{First: 10, Interval: time.Second}}
}

// Rights is what a client may do. The zero value is everything. Any other may
// neither take locks nor convert.
type Rights struct {
	ReadOnly bool
	// Limited is as in store.SessionConfig.
	Limited string
}

// Terms are those on which a client is served.
type Terms struct {
	Rights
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
		clients.Go(func() {
			if admitted, terms, err := gate(ctx, stream); err == nil {
				s.clients.Add(1)
				defer s.clients.Add(-1)
				s.serveClient(ctx, admitted, terms)
			} else {
				s.refusals.Do(func() { s.config.Log.Warn("refused a client", "client", stream.RemoteAddr(), "cause", err) })
			}
		})
	}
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
