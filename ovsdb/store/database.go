package store

import (
	"sync"
	"sync/atomic"

	"kiln/ovsdb"
)

// Version is a database as one transaction left it. Index and TxnID are the
// same on every member.
type Version struct {
	Data *ovsdb.Snapshot
	// Index counts the database's commits, and never goes down.
	Index uint64
	TxnID ovsdb.UUID
}

// Database is one live database. It is safe for concurrent use.
type Database struct {
	name     string
	latest   atomic.Pointer[Version]
	watchers watchers
	// logged is false while the database only stands in for the log's.
	logged atomic.Bool

	mu      sync.Mutex
	history history
}

func newDatabase(schema *ovsdb.Schema) *Database {
	d := &Database{name: schema.Name}
	d.latest.Store(&Version{Data: ovsdb.NewSnapshot(schema)})
	return d
}

// Name returns the name in the database's schema.
func (d *Database) Name() string { return d.name }

// Schema returns the schema of the latest version. The pointer changes only
// when the schema does.
func (d *Database) Schema() *ovsdb.Schema { return d.Latest().Data.Schema() }

// Latest returns the last committed version that this member has applied.
func (d *Database) Latest() Version { return *d.latest.Load() }

// At returns the data as the given transaction left it, or nil if that is
// unknown, forgotten or of an earlier schema. A Latest that is called afterwards
// is never older.
func (d *Database) At(txn ovsdb.UUID) *ovsdb.Snapshot {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.history.at(txn)
}

// Watch makes a non-blocking send on wake after each change of Latest, until
// stop is called. Watchers are woken before the transaction's caller is answered.
func (d *Database) Watch(wake chan<- struct{}) (stop func()) { return d.watchers.add(wake) }

// publish reports whether the schema changed.
func (d *Database) publish(v Version, changeSize int) (converted bool) {
	d.mu.Lock()
	converted = v.Data.Schema() != d.Schema()
	if converted {
		d.history = history{}
	}
	d.latest.Store(&v)
	d.logged.Store(true)
	d.history.add(v, changeSize)
	d.mu.Unlock()
	d.watchers.wake()
	return converted
}

// Forget drops the history. A client that resumes from it then fetches all rows.
func (d *Database) Forget() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.history = history{}
	d.history.add(d.Latest(), 0)
}
