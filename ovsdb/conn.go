package ovsdb

import (
	"context"
	"time"
)

// Opener starts a connection to a database, in this process or in another. It
// returns at once: the connection keeps itself up until it is closed.
type Opener func(Subscription) Conn

// Subscription is what a role wants of a database.
type Subscription struct {
	Database string
	// Tables are the tables to follow, or nil for all. A view may hold more.
	Tables []string
	// Where narrows tables down at first; see Conn.SetWhere.
	Where Where
	// Lock is the name of a lock to ask for, if any.
	Lock string
	// LeaderOnly keeps a remote connection to the cluster's leader, where alone
	// a stock server's locks are exclusive.
	LeaderOnly bool
	// Probe, if it is set and says so, gives the silence after which a remote server is probed. Zero means never.
	Probe func() (interval time.Duration, isSet bool)
	// Wake gets a non-blocking send whenever the view may have changed.
	Wake chan<- struct{}
}

// Where selects, in each table that it names, the rows that meet any of the
// conditions: with none, no row.
type Where map[string][]Condition

// View is a database as a connection last saw it.
type View struct {
	// Data is nil until the first contact. Afterwards it may be old, but it is
	// always a state that the database has had.
	Data *Snapshot
	// Current means that Data follows a working database. Reason says why not.
	Current bool
	Reason  string
	// Complete means that Data holds all rows that the last SetWhere asked for.
	Complete bool
	// Locked means that the connection holds the subscription's lock.
	Locked bool
}

// Conn is a role's connection to one database. It is safe for concurrent use.
type Conn interface {
	View() View
	// Transact commits the operations, and returns once View shows the result.
	// After a *TxnError nothing has changed; after any other error it may have.
	Transact(ctx context.Context, ops ...Op) error
	// SetWhere says which rows are needed. It saves transfer and is no filter:
	// a view may hold other rows too.
	SetWhere(Where)
	Close()
}

// Wake makes a non-blocking send, as Subscription.Wake gets. ch may be nil.
func Wake(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}
