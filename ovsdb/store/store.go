package store

import (
	"errors"
	"maps"
	"slices"
	"sync"

	"kiln/ovsdb"
	"kiln/ovsdb/quota"
)

// Errors of a request that the cluster did not decide.
var (
	// ErrOutcomeUnknown means that the request was sent and may yet take
	// effect, or may have. A server must close its client's connection.
	ErrOutcomeUnknown = errors.New("contact with the leader was lost, so the outcome is unknown")
	// ErrClosed means that the session or the store was closed before the request was sent.
	ErrClosed = errors.New("the database is closed")
)

// Cluster is how this member stands in its cluster. It holds for all databases.
type Cluster struct {
	// Connected means that the member follows, or is, a leader with a quorum,
	// and has caught up. It stays true through a short election.
	Connected bool
	Leader    bool
	// ClusterID is zero until the member has founded or joined a cluster.
	ClusterID ovsdb.UUID
	ServerID  ovsdb.UUID
	// Reason says why the member is not connected.
	Reason string
}

// Store is the set of live databases. It is safe for concurrent use.
type Store struct {
	// Policy judges each transaction of a limited client. It must be set before the
	// store is used, on every member alike, if there are such clients.
	Policy func(client Client, base *ovsdb.Snapshot) Judge
	// Memory is what the process may use, and scales the Limits.
	Memory int

	ready    chan struct{}
	slots    chan struct{} // one for each unanswered transaction
	watchers watchers

	// mu guards the rest, and all that sessions can change.
	mu          sync.Mutex
	cluster     Cluster
	databases   map[string]*Database
	sessions    map[SessionID]*Session
	lastSession SessionID
	lastCall    uint64
	calls       map[uint64]*Call // unanswered
	outbox      *Outbox          // nil between links
	// computed holds what this member's Leader made of each transaction that is
	// on its way through the log, so that both share one copy of the rows.
	computed map[ovsdb.UUID]*ovsdb.Snapshot
	closed   bool
}

// maxUnanswered bounds the transactions on their way through the log.
const maxUnanswered = 4096

// New returns a store, and the handle by which a log drives it. Each schema
// gives an empty database, which stands in until the log supplies the real one.
func New(schemas ...*ovsdb.Schema) (*Store, *Replica) {
	s := &Store{
		Memory:    quota.Memory(),
		ready:     make(chan struct{}),
		slots:     make(chan struct{}, maxUnanswered),
		cluster:   Cluster{Reason: "the database is starting"},
		databases: map[string]*Database{},
		sessions:  map[SessionID]*Session{},
		calls:     map[uint64]*Call{},
	}
	for _, schema := range schemas {
		s.databases[schema.Name] = newDatabase(schema)
	}
	return s, &Replica{store: s}
}

// Ready is closed when the member has first caught up with a leader. Until then
// its databases may be empty or far behind, and no client should be shown them.
func (s *Store) Ready() <-chan struct{} { return s.ready }

func (s *Store) isReady() bool {
	select {
	case <-s.ready:
		return true
	default:
		return false
	}
}

// Database returns the database of that name, or nil. A database is never
// removed or replaced, though its schema can change.
func (s *Store) Database(name string) *Database {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.databases[name]
}

// Databases returns all databases, in order of name.
func (s *Store) Databases() []*Database {
	s.mu.Lock()
	defer s.mu.Unlock()
	var all []*Database
	for _, name := range slices.Sorted(maps.Keys(s.databases)) {
		all = append(all, s.databases[name])
	}
	return all
}

// Cluster returns the member's present standing.
func (s *Store) Cluster() Cluster {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.cluster
}

// Watch makes a non-blocking send on wake whenever Cluster, the set of
// databases or a schema changes, until stop is called.
func (s *Store) Watch(wake chan<- struct{}) (stop func()) { return s.watchers.add(wake) }
