package server

import (
	"context"
	"fmt"
	"math"
	"sync"
	"time"

	"kiln/ovsdb"
	"kiln/ovsdb/jsonrpc"
	"kiln/ovsdb/quota"
)

const (
	// The limits of a peer without full rights, over all its connections.
	peerConnections = 32
	peerMemory      = 64 << 20
	peerWrites      = 4
	peerSenders     = 4
	// turnPatience is how long a connection waits behind others of its peer that are not read.
	turnPatience = 10 * time.Second

	// allowance is what a peer may hold however much the others do.
	allowance = 512 << 10
	// valueSize is about what a JSON value can take once it is decoded.
	valueSize = 96
	// A message of more than smallMessage is not read while its connection has a window of unanswered ones.
	smallMessage, window = 64 << 10, 16 << 20
)

// accounts hold the memory of requests in progress, and that of monitors and blocked transactions.
type accounts struct{ requests, standing *quota.Account }

func (a accounts) below(whose string, limit, allowance int) accounts {
	return accounts{
		requests: &quota.Account{Name: "the requests in progress of " + whose, Limit: limit, Parent: a.requests, Allowance: allowance},
		standing: &quota.Account{Name: "the monitors and waits of " + whose, Limit: limit, Parent: a.standing, Allowance: allowance},
	}
}

// Budget is the memory that the clients of some servers share. Those with full
// rights have their own, so the others cannot keep them out.
type Budget struct {
	full, limited accounts

	mu    sync.Mutex
	peers map[string]*peer
}

// NewBudget returns the budget of a process that has so much memory.
func NewBudget(memory int) *Budget {
	b := &Budget{peers: map[string]*peer{}}
	b.full = accounts{}.below("all clients", max(memory/8, peerMemory), 0)
	b.limited = accounts{}.below("all clients without full rights", max(memory/8, 2*peerMemory), 0)
	b.full.standing.Limit *= 2
	b.limited.standing.Limit *= 2
	return b
}

// A peer is all connections with one certificate, or else a single one.
type peer struct {
	accounts
	// writes and senders have a slot for each that may go on at once. They are nil with full rights.
	writes, senders chan struct{}
	connections     int // guarded by Budget.mu
}

// join returns the peer of a new connection, and what to call at its end.
func (b *Budget) join(terms Terms, pool *quota.Pool) (p *peer, leave func(), err error) {
	if terms.isFull() {
		return &peer{accounts: b.full.below("one client", math.MaxInt, allowance)}, func() {}, nil
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	p = b.peers[terms.Peer]
	if p == nil {
		p = &peer{
			accounts: b.limited.below("one client without full rights", peerMemory, allowance),
			writes:   make(chan struct{}, peerWrites), senders: make(chan struct{}, peerSenders),
		}
	}
	limit := min(peerConnections, pool.Limit()/2)
	if p.connections >= limit {
		return nil, nil, fmt.Errorf("%s is over the limit of %d connections for one chassis", terms.Peer, limit)
	}
	p.connections++
	if terms.Peer != "" {
		b.peers[terms.Peer] = p
	}
	return p, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		p.connections--
		if p.connections == 0 {
			delete(b.peers, terms.Peer)
		}
	}, nil
}

var errNoTurn = fmt.Errorf("%w: its peer is at the limit of %d connections that do not read", jsonrpc.ErrLimit, peerSenders)

// inTurn bounds the replies and updates that are held for a peer that does not read them.
func (p *peer) inTurn(ctx context.Context, send func() error) error {
	if p.senders == nil {
		return send()
	}
	select {
	case p.senders <- struct{}{}:
	case <-time.After(turnPatience):
		return errNoTurn
	case <-ctx.Done():
		return ctx.Err()
	}
	defer func() { <-p.senders }()
	return send()
}

// meter charges the message that is being read.
func (c *client) meter(ctx context.Context, size, values int) error {
	if c.isLimited() {
		size += values * valueSize
	}
	return c.charge(ctx, size)
}

// chargeDecoding keeps several dense transactions from being decoded at once. One alone always fits.
func (c *client) chargeDecoding(ctx context.Context, m *jsonrpc.Message) error {
	if c.isLimited() || m.Method != "transact" || m.HasExcess {
		return nil
	}
	const denseValue = valueSize / 3
	return c.charge(ctx, max(m.Size, min(m.Size+m.Values*denseValue, c.limits.Message/4*3)))
}

// charge makes cost that of the latest message. Rather than refuse it, it waits for the connection's earlier requests.
func (c *client) charge(ctx context.Context, cost int) error {
	for {
		queued := c.queued.Load()
		if cost <= smallMessage || queued < window {
			err := c.accounts.requests.Take(cost - c.reading)
			if err == nil {
				c.reading = cost
			}
			if err == nil || queued == 0 {
				return err
			}
		}
		select {
		case <-c.dequeued:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// release takes back what meter charged for a request.
func (c *client) release(cost int) {
	c.accounts.requests.Give(cost)
	c.queued.Add(-int64(cost))
	ovsdb.Wake(c.dequeued)
}

func exhausted(format string, args ...any) *jsonrpc.Error {
	return &jsonrpc.Error{Name: ovsdb.ResourcesExhausted, Details: fmt.Sprintf(format, args...)}
}
