// Package raft replicates the databases of a store. All of them share one Raft
// group, on hashicorp/raft and bbolt; a single host is a group of one.
//
// The leader turns its store's decisions into log entries. Every member, the
// leader too, keeps one link to it for its own clients' requests. Raft's traffic
// and the links share one port, on which peers first prove their cluster.
package raft

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	hraft "github.com/hashicorp/raft"

	"kiln/ovsdb/store"
	"kiln/ovsdb/trust"
)

// Config describes one member.
type Config struct {
	Log *slog.Logger
	// Name is the member's id. The one that is stored in Dir wins over it.
	Name string
	Dir  string
	// Addr is where peers reach the member. Without it no port is open.
	Addr netip.AddrPort
	// Peers are the members that found the cluster, this one included.
	Peers map[string]netip.AddrPort
	// Join has members of a cluster, which this one joins while it has no data.
	Join []netip.AddrPort
	// TLS, if set, protects the port. Only central hosts and members may use it.
	TLS *trust.Identity
	// Schemas has the version of each database that this program would serve.
	Schemas map[string]string
	// SnapshotEvery, if not zero, replaces the number of entries between snapshots.
	SnapshotEvery uint64
	// Applying, if set, is told when the application of each entry begins and ends.
	Applying Timer

	// isRecovery opens the directory without a write, and accepts that its last one may be lost.
	isRecovery bool
}

// A Timer times pieces of work.
type Timer interface {
	Work()
	Rest()
}

const (
	// ElectionTimeout can be long, for a busy machine: a leader that dies or falls
	// silent is replaced sooner, as succession.go says.
	ElectionTimeout = 1500 * time.Millisecond
	// connectedGrace is how long an election may last before clients are told.
	connectedGrace = 3 * time.Second
	retryPause     = 50 * time.Millisecond
	snapshotEvery  = 8192
)

// Member is one member of a cluster.
type Member struct {
	config  Config
	log     *slog.Logger
	replica *store.Replica
	disk    *disk
	network *network
	fsm     *stateMachine
	opened  time.Time
	// compacting keeps two changes of the library's settings apart.
	compacting sync.Mutex

	// founding keeps founding and joining apart.
	founding sync.Mutex
	deciding sync.Mutex
	// raft is nil until the member belongs to a cluster.
	raft atomic.Pointer[hraft.Raft]
	// leadership is set while the member takes links from followers.
	leadership atomic.Pointer[leadership]
	standing   standing
	succession succession
}

// Open opens the member's directory and port. The caller must then call Run.
func Open(config Config, replica *store.Replica) (*Member, error) {
	d, err := openDisk(config)
	if errors.Is(err, ErrInUse) {
		return nil, err
	} else if err != nil {
		return nil, unreadable{err}
	}
	m := &Member{config: config, log: config.Log, replica: replica, disk: d, fsm: newStateMachine(replica), opened: time.Now()}
	m.succession.wake = make(chan struct{}, 1)
	m.fsm.timer = config.Applying
	m.standing = standing{replica: replica, identity: d.identity}
	if m.network, err = openNetwork(config, d.identity, m.Knows, m.stance); err != nil {
		return nil, errors.Join(err, d.close())
	}
	return m, nil
}

// Run takes part in the cluster until ctx ends or the member cannot go on.
func (m *Member) Run(ctx context.Context) (err error) {
	defer func() { err = errors.Join(err, m.disk.close()) }()
	defer m.replica.Close()

	// The port outlasts ctx, as handing the leadership over needs it.
	running, stop := context.WithCancel(context.WithoutCancel(ctx))
	var workers sync.WaitGroup
	defer workers.Wait()
	defer stop()
	workers.Go(func() { m.network.serve(running, m.acceptLink, m.acceptOrder) })

	if err := m.found(ctx); err != nil || ctx.Err() != nil {
		return err
	}
	t := newTransport(m, libraryLogger(m.log))
	workers.Go(func() { t.screen(running) })
	r, err := m.startRaft(t)
	if err != nil {
		return err
	}
	workers.Go(func() { m.keepLinked(running, r) })
	workers.Go(func() { m.watchLeader(running, r) })
	workers.Go(func() { m.compactBySize(running) })
	select {
	case <-ctx.Done():
		m.handOver(r)
	case err = <-m.fsm.failed:
	case err = <-m.disk.failed:
	}
	stop()
	return errors.Join(err, r.Shutdown().Error())
}

func (m *Member) startRaft(t *transport) (*hraft.Raft, error) {
	c := hraft.DefaultConfig()
	c.LocalID = hraft.ServerID(m.disk.identity().Name)
	c.Logger = libraryLogger(m.log)
	c.HeartbeatTimeout, c.ElectionTimeout, c.LeaderLeaseTimeout = ElectionTimeout, ElectionTimeout, ElectionTimeout
	c.CommitTimeout = 100 * time.Millisecond
	c.BatchApplyCh, c.MaxAppendEntries = true, 64
	c.ShutdownOnRemove = false
	c.SnapshotInterval, c.SnapshotThreshold = 5*time.Second, snapshotEvery
	if m.config.SnapshotEvery != 0 {
		c.SnapshotInterval, c.SnapshotThreshold = retryPause, m.config.SnapshotEvery
	}
	c.TrailingLogs = c.SnapshotThreshold / 2

	if err := m.disk.bootstrap(c, t); err != nil {
		return nil, errors.Join(err, t.Close())
	}
	r, err := hraft.NewRaft(c, m.fsm, m.disk.logs, m.disk.stable, m.disk.snapshots, t)
	if err != nil {
		return nil, errors.Join(fmt.Errorf("start Raft from %s: %w", m.config.Dir, err), t.Close())
	}
	m.raft.Store(r)
	if members := membersOf(r); len(members) > 1 && !m.config.Addr.IsValid() {
		err := fmt.Errorf("%s holds a member of a cluster of %d, which needs raft-addr", m.config.Dir, len(members))
		return nil, errors.Join(err, r.Shutdown().Error())
	} else if len(members) == 1 && members[0].ID == c.LocalID {
		m.network.startElection(t)
	}
	m.network.transport.Store(t)
	return r, nil
}

func membersOf(r *hraft.Raft) []hraft.Server { return r.GetConfiguration().Configuration().Servers }

// Knows reports whether a name is that of a member. Until the cluster is
// founded, the members are the configured peers.
func (m *Member) Knows(name string) bool {
	if r := m.raft.Load(); r != nil && !m.disk.identity().Joining {
		return isMember(r, name)
	}
	_, isPeer := m.config.Peers[name]
	return isPeer
}

func isMember(r *hraft.Raft, name string) bool {
	return slices.ContainsFunc(membersOf(r), func(s hraft.Server) bool { return string(s.ID) == name })
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

// await waits for a future. The library may never answer one that is pending at
// shutdown, and its goroutine then ends with the process.
func await(ctx context.Context, f hraft.Future) error {
	result := make(chan error, 1)
	go func() { result <- f.Error() }()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// handOver spares the others an election.
func (m *Member) handOver(r *hraft.Raft) {
	if r.State() != hraft.Leader || len(membersOf(r)) < 2 {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), surveyPatience+ElectionTimeout)
	defer cancel()
	if err := m.transfer(ctx, r, ""); err != nil {
		m.log.Info("no member took the leadership over", "cause", err)
	}
}
