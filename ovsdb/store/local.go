package store

import (
	"context"
	"fmt"

	"kiln/ovsdb"
)

// Open is the ovsdb.Opener for roles in this process. They see the store's very
// rows, so Tables and Where do not matter, and locks are exclusive on any member.
// The database must be one that the store was made with.
func (s *Store) Open(sub ovsdb.Subscription) ovsdb.Conn {
	c := &localConn{
		db:      s.Database(sub.Database),
		lock:    sub.Lock,
		session: s.NewSession(SessionConfig{LockScope: sub.Database, Wake: sub.Wake}),
	}
	if c.db == nil {
		panic(fmt.Sprintf("store: there is no database %s", sub.Database))
	}
	c.stops = []func(){c.session.Close, c.db.Watch(sub.Wake), s.Watch(sub.Wake)}
	if sub.Lock != "" {
		c.session.Lock(sub.Lock, false)
	}
	ovsdb.Wake(sub.Wake)
	return c
}

type localConn struct {
	db      *Database
	session *Session
	lock    string
	stops   []func()
}

func (c *localConn) View() ovsdb.View {
	// The lock first: the data must be no older than its grant.
	cluster := c.session.store.Cluster()
	view := ovsdb.View{Current: cluster.Connected, Reason: cluster.Reason, Complete: true, Locked: c.session.Holds(c.lock)}
	if c.session.store.isReady() {
		view.Data = c.db.Latest().Data
	}
	return view
}

func (c *localConn) Transact(ctx context.Context, ops ...ovsdb.Op) error {
	return c.session.Run(ctx, Txn{Database: c.db, Ops: ops}).Err
}

func (c *localConn) SetWhere(ovsdb.Where) {}

func (c *localConn) Close() {
	for _, stop := range c.stops {
		stop()
	}
}
