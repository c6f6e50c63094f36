// Package client follows a database on another server, kiln's or stock's. It
// keeps a replica, finds a member that is fit to serve it, and after losing one
// resumes at the next from the last transaction that it saw.
package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v5"

	"kiln/ovsdb"
	"kiln/ovsdb/jsonrpc"
	"kiln/ovsdb/trust"
)

// The pause after every remote has failed starts short, as an election is.
const (
	firstPause = 25 * time.Millisecond
	lastPause  = time.Second
	// absentPause is for servers that lack the database, which is unlikely to change.
	absentPause = 20 * time.Second
)

// ErrNotConnected means that a transaction was not sent.
var ErrNotConnected = errors.New("not connected to the database")

var errNoDatabase = errors.New("the server has no database")

// Opener returns the opener for the members of one cluster, as in
// "tcp:10.0.0.1:6642,tcp:10.0.0.2:6642". Only ssl remotes need an identity.
func Opener(log *slog.Logger, identity *trust.Identity, remotes ...string) (ovsdb.Opener, error) {
	return Following(log, identity, func() []jsonrpc.Remote { return nil }, remotes...)
}

// Following is Opener for a cluster whose members change. It also tries those that more returns.
func Following(log *slog.Logger, identity *trust.Identity, more func() []jsonrpc.Remote, remotes ...string) (ovsdb.Opener, error) {
	parsed, err := jsonrpc.ParseRemotes(remotes...)
	if err != nil {
		return nil, err
	}
	if identity == nil && slices.ContainsFunc(parsed, jsonrpc.Remote.TLS) {
		return nil, errors.New("an ssl remote needs tls-cert, tls-key and tls-ca")
	}
	return func(sub ovsdb.Subscription) ovsdb.Conn {
		ctx, cancel := context.WithCancel(context.Background())
		c := &conn{
			log: log.With("database", sub.Database), identity: identity, sub: sub, cancel: cancel, where: sub.Where,
			whereWake: make(chan struct{}, 1),
		}
		c.view.Reason = "connecting to " + strings.Join(remotes, ",")
		c.running.Go(func() { c.run(ctx, parsed, more) })
		return c
	}, nil
}

type conn struct {
	log       *slog.Logger
	identity  *trust.Identity
	sub       ovsdb.Subscription
	cancel    context.CancelFunc
	running   sync.WaitGroup
	whereWake chan struct{}

	// replica belongs to the session that is running.
	replica replica

	mu      sync.Mutex
	view    ovsdb.View
	session *session // nil unless the view is current
	where   ovsdb.Where
	// wanted counts the calls to SetWhere, and served is the last one in effect.
	wanted, served uint64
}

func (c *conn) View() ovsdb.View {
	c.mu.Lock()
	defer c.mu.Unlock()
	view := c.view
	view.Complete = view.Data != nil && c.wanted == c.served
	return view
}

func (c *conn) change(apply func()) {
	c.mu.Lock()
	apply()
	c.mu.Unlock()
	ovsdb.Wake(c.sub.Wake)
}

func (c *conn) SetWhere(where ovsdb.Where) {
	c.mu.Lock()
	c.where = where
	c.wanted++
	c.mu.Unlock()
	ovsdb.Wake(c.whereWake)
}

func (c *conn) Transact(ctx context.Context, ops ...ovsdb.Op) error {
	c.mu.Lock()
	s, view := c.session, c.view
	c.mu.Unlock()
	if s == nil {
		return fmt.Errorf("%w: %s", ErrNotConnected, view.Reason)
	}
	params := jsonrpc.AppendString([]byte{'['}, c.sub.Database)
	result, err := s.call(ctx, "transact", append(ovsdb.AppendOps(params, view.Data.Schema(), ops), ']'), nil)
	if err != nil {
		return err
	}
	if refusal := ovsdb.ResultError(result, len(ops)); refusal != nil {
		return refusal
	}
	return nil
}

func (c *conn) Close() {
	c.cancel()
	c.running.Wait()
}

// inTurn returns each remote once, in an order of the client's own, so that clients spread over the members.
func inTurn(seed maphash.Seed, remotes []jsonrpc.Remote) []jsonrpc.Remote {
	slices.SortFunc(remotes, func(a, b jsonrpc.Remote) int {
		return cmp.Compare(maphash.Comparable(seed, a), maphash.Comparable(seed, b))
	})
	return slices.Compact(remotes)
}

func (c *conn) run(ctx context.Context, given []jsonrpc.Remote, more func() []jsonrpc.Remote) {
	seed := maphash.MakeSeed()
	failures := map[jsonrpc.Remote]string{}
	// The pauses are from half to all of the time that they stand for.
	pauses := &backoff.ExponentialBackOff{
		InitialInterval: firstPause * 3 / 4, Multiplier: 2, MaxInterval: lastPause * 3 / 4, RandomizationFactor: 1.0 / 3,
	}
	for {
		absent := true
		remotes := inTurn(seed, slices.Concat(given, more()))
		maps.DeleteFunc(failures, func(remote jsonrpc.Remote, _ string) bool { return !slices.Contains(remotes, remote) })
		for _, remote := range remotes {
			start := time.Now()
			err := c.follow(ctx, remote)
			if ctx.Err() != nil {
				return
			}
			if c.View().Current {
				c.log.Info("lost the database", "remote", remote, "cause", err)
				clear(failures)
				if time.Since(start) > lastPause {
					pauses.Reset()
				}
			}
			absent = absent && errors.Is(err, errNoDatabase)
			failures[remote] = fmt.Sprintf("%s: %v", remote, err)
			reasons := slices.Sorted(maps.Values(failures))
			c.change(func() {
				c.session = nil
				c.view = ovsdb.View{Data: c.view.Data, Reason: strings.Join(reasons, "; ")}
			})
		}
		pause := pauses.NextBackOff()
		if absent {
			pause = absentPause
			pauses.Reset()
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return
		}
	}
}
