// Package vswitch reads and writes the host's own Open_vSwitch database.
//
// A DB keeps a mirror of the few columns that matter, in which each interface
// is joined with its port and bridge. Readers look things up in the mirror, or
// take its differences from a Watcher. Writers describe what should be true
// with Edits; an Edit that is true already costs no transaction.
//
// The maps and slices in the values that the package returns are shared, and
// must not be changed.
package vswitch

import (
	"context"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// ErrNotConnected is the result of a write while ovsdb-server is unreachable.
var ErrNotConnected = errors.New("not connected to Open vSwitch's ovsdb-server")

// Host is the one row of the Open_vSwitch table.
type Host struct {
	ExternalIDs, OtherConfig map[string]string
	// DatapathTypes and InterfaceTypes are empty until ovs-vswitchd has started.
	DatapathTypes  []string
	InterfaceTypes []string
	// Version is empty unless Open vSwitch's start script has set it.
	Version string
}

// The types of datapath.
const (
	Kernel    = "system"
	Userspace = "netdev"
)

// Bridge is a row of the Bridge table.
type Bridge struct {
	Name string
	// DatapathType is Userspace, Kernel, or empty for Kernel.
	DatapathType string
	ExternalIDs  map[string]string
	// IsSecure means that it forwards nothing while it has no flows. Edits ignore it.
	IsSecure bool
}

// Interface is a row of the Interface table, with the port and bridge that hold it.
type Interface struct {
	Name, Port, Bridge string
	Type               string
	// OFPort is 0 until ovs-vswitchd has attached the interface, and if it cannot.
	OFPort uint32
	// MTU is the one that was asked for, or zero.
	MTU int
	// Error is ovs-vswitchd's reason for not attaching the interface.
	Error           string
	Options         map[string]string
	ExternalIDs     map[string]string
	PortExternalIDs map[string]string
	// BFD holds the settings, and BFDUp says that they are on and the peer answers.
	BFD   map[string]string
	BFDUp bool
}

// Equal reports whether i and other are the same in every field.
func (i Interface) Equal(other Interface) bool {
	return i.Name == other.Name && i.Port == other.Port && i.Bridge == other.Bridge &&
		i.Type == other.Type && i.OFPort == other.OFPort && i.Error == other.Error && i.MTU == other.MTU &&
		maps.Equal(i.Options, other.Options) && maps.Equal(i.ExternalIDs, other.ExternalIDs) &&
		maps.Equal(i.PortExternalIDs, other.PortExternalIDs) && maps.Equal(i.BFD, other.BFD) && i.BFDUp == other.BFDUp
}

// DB is the host's Open_vSwitch database. It is safe for concurrent use. While
// it is disconnected, it goes on showing what it last saw.
type DB struct {
	socket string

	// writing makes comparing with the mirror and committing one step.
	writing sync.Mutex

	mu       sync.Mutex
	session  *session // nil while disconnected
	down     error    // why session is nil, or does not answer
	mirror   *mirror
	changed  chan struct{}
	watchers []*Watcher
}

// New returns the database whose socket, db.sock, is in runDir. It connects once Run is called.
func New(runDir string) *DB {
	db := &DB{
		socket:  filepath.Join(runDir, "db.sock"),
		down:    ErrNotConnected,
		changed: make(chan struct{}),
	}
	db.mirror = newMirror(db.interfaceChanged)
	return db
}

// Err returns nil while the database is connected and loaded, and else the reason.
func (db *DB) Err() error {
	db.mu.Lock()
	defer db.mu.Unlock()
	return db.down
}

// Host returns the host's settings.
func (db *DB) Host() Host {
	db.mu.Lock()
	defer db.mu.Unlock()
	return db.mirror.hostValue()
}

// Interface returns the interface of that name.
func (db *DB) Interface(name string) (Interface, bool) {
	db.mu.Lock()
	defer db.mu.Unlock()
	found, ok := db.mirror.joined[name]
	return found.Interface, ok
}

// Interfaces returns the interfaces of all bridges that have the given key in
// their external_ids, in order of name. It scans them all.
func (db *DB) Interfaces(key string) []Interface {
	db.mu.Lock()
	defer db.mu.Unlock()
	var found []Interface
	for _, joined := range db.mirror.joined {
		if _, ok := joined.ExternalIDs[key]; ok {
			found = append(found, joined.Interface)
		}
	}
	slices.SortFunc(found, func(a, b Interface) int { return strings.Compare(a.Name, b.Name) })
	return found
}

// Changed returns a channel that is closed at the next change of the contents
// or of the connection. Call it before reading, so as to miss nothing.
func (db *DB) Changed() <-chan struct{} {
	db.mu.Lock()
	defer db.mu.Unlock()
	return db.changed
}

// Wait returns once done is true. It calls done at first and after each change.
func (db *DB) Wait(ctx context.Context, done func() bool) error {
	for {
		changed := db.Changed()
		if done() {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// announce wakes all who wait. The caller holds mu.
func (db *DB) announce() {
	close(db.changed)
	db.changed = make(chan struct{})
	for _, w := range db.watchers {
		select {
		case w.wake <- struct{}{}:
		default:
		}
	}
}

func (db *DB) interfaceChanged(name string) {
	for _, w := range db.watchers {
		w.dirty[name] = struct{}{}
	}
}

// Watcher hands one reader the changes since it last asked. It holds names
// rather than events, so a slow reader costs a bounded amount.
type Watcher struct {
	db    *DB
	wake  chan<- struct{}
	dirty map[string]struct{} // guarded by db.mu
}

// Update is the state of the database, with the interfaces as a difference.
type Update struct {
	// Err is as DB.Err returns it.
	Err     error
	Host    Host
	Bridges map[string]Bridge
	Changed []Interface
	Removed []string
}

// Watch returns a Watcher that makes a non-blocking
// send on wake whenever there may be something new.
func (db *DB) Watch(wake chan<- struct{}) *Watcher {
	db.mu.Lock()
	defer db.mu.Unlock()
	w := &Watcher{db: db, wake: wake, dirty: map[string]struct{}{}}
	for name := range db.mirror.joined {
		w.dirty[name] = struct{}{}
	}
	db.watchers = append(db.watchers, w)
	return w
}

// Close ends the watch.
func (w *Watcher) Close() {
	w.db.mu.Lock()
	defer w.db.mu.Unlock()
	w.db.watchers = slices.DeleteFunc(w.db.watchers, func(other *Watcher) bool { return other == w })
}

// Next returns the current state without waiting.
func (w *Watcher) Next() Update {
	w.db.mu.Lock()
	defer w.db.mu.Unlock()
	m := w.db.mirror
	update := Update{Err: w.db.down, Host: m.hostValue(), Bridges: m.bridgeValues()}
	for name := range w.dirty {
		if joined, ok := m.joined[name]; ok {
			update.Changed = append(update.Changed, joined.Interface)
		} else {
			update.Removed = append(update.Removed, name)
		}
	}
	if len(w.dirty) > 0 {
		w.dirty = map[string]struct{}{} // a cleared map would still cost its old size to walk
	}
	return update
}
