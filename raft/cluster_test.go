package raft_test

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"slices"
	"sync"
	"testing"

	"kiln/e2e/eventually"
	"kiln/ovsdb"
	"kiln/ovsdb/declare"
	"kiln/ovsdb/store"
	"kiln/raft"
)

const declaration = `
database Test 1.0.0
table Item root index(name)
	name string
	text string`

var (
	itemName = ovsdb.Column[string]("name")
	itemText = ovsdb.Column[string]("text")
)

type member struct {
	t      *testing.T
	config raft.Config
	raft   *raft.Member
	store  *store.Store
	conn   ovsdb.Conn
	stop   func()
}

// newCluster gives each member a loopback address of its own, so that a port
// stays free while its member is down.
func newCluster(t *testing.T, size int) (members []*member) {
	peers := map[string]netip.AddrPort{}
	network := [2]byte{byte(1 + rand.N(250)), byte(rand.N(250))}
	for i := range size {
		name := string(rune('a' + i))
		peers[name] = netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, network[0], network[1], byte(i + 1)}), 6643)
		log := slog.New(slog.NewTextHandler(t.Output(), nil)).With("member", name)
		members = append(members,
			&member{t: t, config: raft.Config{Log: log, Name: name, Dir: t.TempDir(), Addr: peers[name], Peers: peers, SnapshotEvery: 64}})
	}
	return members
}

func startThree(t *testing.T) []*member {
	members := newCluster(t, 3)
	for _, m := range members {
		m.start()
	}
	for _, m := range members {
		m.awaitCurrent()
	}
	return members
}

func (m *member) start() {
	m.t.Helper()
	if err := m.tryStart(); err != nil {
		m.t.Fatal(err)
	}
}

func (m *member) tryStart() error {
	s, replica := store.New(declare.MustSchema(declaration))
	r, err := raft.Open(m.config, replica)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	result := make(chan error)
	go func() { result <- r.Run(ctx) }()
	m.raft, m.store, m.conn = r, s, s.Open(ovsdb.Subscription{Database: "Test"})
	m.stop = sync.OnceFunc(func() {
		cancel()
		if err := <-result; err != nil {
			m.t.Error(err)
		}
	})
	m.t.Cleanup(m.stop)
	return nil
}

func (m *member) awaitCurrent() {
	m.t.Helper()
	eventually.Succeeds(m.t, func() error {
		if view := m.conn.View(); !view.Current {
			return fmt.Errorf("%s is not current: %s", m.config.Name, view.Reason)
		}
		return nil
	})
}

func insert(name string) ovsdb.Op { return ovsdb.Insert("Item", ovsdb.NewUUID(), itemName.Is(name)) }

func (m *member) write(ops ...ovsdb.Op) {
	m.t.Helper()
	ctx, cancel := context.WithTimeout(m.t.Context(), eventually.Patience)
	defer cancel()
	if err := m.conn.Transact(ctx, ops...); err != nil {
		m.t.Errorf("write on %s: %v", m.config.Name, err)
	}
}

func (m *member) awaitItems(count int) {
	m.t.Helper()
	eventually.Succeeds(m.t, func() error {
		if got := m.conn.View().Data.Len("Item"); got != count {
			return fmt.Errorf("%s has %d items, want %d", m.config.Name, got, count)
		}
		return nil
	})
}

func leaderOf(t *testing.T, members []*member) (leader *member, followers []*member) {
	t.Helper()
	at := -1
	eventually.True(t, "there is a leader", func() bool {
		at = slices.IndexFunc(members, func(m *member) bool { return m.store.Cluster().Leader })
		return at >= 0
	})
	return members[at], slices.Delete(slices.Clone(members), at, at+1)
}
