package raft_test

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"kiln/e2e/eventually"
	"kiln/ovsdb"
	"kiln/ovsdb/store"
	"kiln/raft"
)

func TestOneHostKeepsItsDataAndIndex(t *testing.T) {
	m := newCluster(t, 1)[0]
	m.config.Addr, m.config.Peers = netip.AddrPort{}, nil
	m.start()
	for i := range 200 {
		m.write(insert(fmt.Sprint(i)))
		if i == 150 {
			if err := m.raft.Compact(t.Context()); err != nil {
				t.Fatal(err)
			}
		}
	}
	before := m.store.Database("Test").Latest()

	_, replica := store.New()
	if _, err := raft.Open(m.config, replica); err == nil || !strings.Contains(err.Error(), "in use") {
		t.Errorf("a second process on the directory got %v", err)
	}
	m.stop()
	m.start()
	m.awaitCurrent()
	if after := m.store.Database("Test").Latest(); after.Data.Len("Item") != 200 || after.Index != before.Index ||
		after.TxnID != before.TxnID {
		t.Errorf("after a restart: %d items at index %d, want 200 at %d", after.Data.Len("Item"), after.Index, before.Index)
	}
}

func TestFollowersForwardWritesAndRefusals(t *testing.T) {
	members := startThree(t)
	_, followers := leaderOf(t, members)
	large := strings.Repeat("x", 3<<20) // many parts
	followers[0].write(ovsdb.Insert("Item", ovsdb.NewUUID(), itemName.Is("one"), itemText.Is(large)))
	if followers[0].conn.View().Data.Len("Item") != 1 {
		t.Error("the writer does not see its own write")
	}
	err := followers[1].conn.Transact(t.Context(), insert("one"))
	if refusal, ok := errors.AsType[*ovsdb.TxnError](err); !ok || refusal.Name != ovsdb.ConstraintViolation {
		t.Errorf("a duplicate got %v", err)
	}
	for row := range followers[1].conn.View().Data.Rows("Item") {
		if itemText.Of(row) != large {
			t.Error("the large value changed on its way")
		}
	}
}

// The unique index would refuse a write that was applied twice.
func TestWritesSurviveLeadersThatStopExactlyOnce(t *testing.T) {
	members := startThree(t)
	total := 0
	for round := range 3 {
		leader, followers := leaderOf(t, members)
		var writers sync.WaitGroup
		for w := range 8 {
			writers.Go(func() {
				for i := range 25 {
					followers[w%2].write(insert(fmt.Sprint(round, w, i)))
				}
			})
		}
		eventually.True(t, "writes are under way", func() bool { return leader.conn.View().Data.Len("Item") > total+20 })
		leader.stop()
		writers.Wait()
		total += 200
		leader.start() // behind the others' snapshots
		for _, m := range members {
			m.awaitItems(total)
		}
	}
}

func TestALockHasOneHolderAndOutlivesIt(t *testing.T) {
	members := startThree(t)
	conns := map[*member]ovsdb.Conn{}
	for _, m := range members {
		conns[m] = m.store.Open(ovsdb.Subscription{Database: "Test", Lock: "job"})
	}
	for round := range 2 {
		var holder *member
		eventually.True(t, "a member holds the lock", func() bool {
			for m, conn := range conns {
				if conn.View().Locked && conn.Transact(t.Context(), ovsdb.Assert("job"), insert(fmt.Sprint(round))) == nil {
					holder = m
				}
			}
			return holder != nil
		})
		delete(conns, holder)
		for m, conn := range conns {
			if err := conn.Transact(t.Context(), ovsdb.Assert("job")); err == nil || !strings.Contains(err.Error(), ovsdb.NotOwner) {
				t.Errorf("%s asserted the lock of %s and got %v", m.config.Name, holder.config.Name, err)
			}
		}
		holder.stop()
	}
}

func TestAWholeClusterComesBackOnlyWithAQuorum(t *testing.T) {
	members := startThree(t)
	members[0].write(insert("kept"))
	for _, m := range members {
		m.stop()
	}
	members[2].start()
	eventually.True(t, "the lone member says why it waits", func() bool {
		return strings.Contains(members[2].conn.View().Reason, "majority")
	})
	if view := members[2].conn.View(); view.Data != nil || view.Current {
		t.Error("a member without a quorum shows its data as if it were whole")
	}
	members[1].start()
	members[2].awaitItems(1)
}

func TestFoundingNeedsEveryPeerAndNoOldData(t *testing.T) {
	members := newCluster(t, 3)
	members[0].start()
	members[1].start()
	eventually.True(t, "a says that it waits for c", func() bool {
		return strings.Contains(members[0].conn.View().Reason, "c does not answer")
	})
	members[2].start()
	members[2].write(insert("one"))

	members[2].stop()
	members[2].config.Dir = t.TempDir()
	members[2].start()
	eventually.True(t, "the wiped member waits", func() bool { return strings.Contains(members[2].conn.View().Reason, "already belongs") })
	members[0].write(insert("two"))
	members[1].awaitItems(2)
}

func TestDamageIsRefusedOrHarmless(t *testing.T) {
	m := newCluster(t, 1)[0]
	m.config.Addr, m.config.Peers, m.config.Log = netip.AddrPort{}, nil, slog.New(slog.DiscardHandler)
	m.config.SnapshotEvery = 0
	m.start()
	for i := range 150 {
		m.write(insert(fmt.Sprint(i)))
		if i == 100 {
			if err := m.raft.Compact(t.Context()); err != nil {
				t.Fatal(err)
			}
		}
	}
	m.stop()
	original, r, refused := m.config.Dir, rand.New(rand.NewPCG(3, 3)), 0
	for round := range 60 {
		m.config.Dir = t.TempDir()
		if err := os.CopyFS(m.config.Dir, os.DirFS(original)); err != nil {
			t.Fatal(err)
		}
		files, _ := filepath.Glob(m.config.Dir + "/snapshots/*/*")
		file := files[r.IntN(len(files))]
		if round%4 > 0 {
			file = m.config.Dir + "/raft.db"
		}
		content, _ := os.ReadFile(file)
		if at := r.IntN(len(content)); round%3 == 0 {
			content = content[:at]
		} else {
			copy(content[at:], bytes.Repeat([]byte{0xa5}, 600))
		}
		if err := os.WriteFile(file, content, 0o600); err != nil {
			t.Fatal(err)
		}
		if err := m.tryStart(); err == nil {
			m.awaitItems(150)
			m.stop()
		} else {
			refused++
			if !strings.Contains(err.Error(), "damaged") {
				t.Errorf("round %d: %v", round, err)
			}
		}
	}
	if refused < 10 {
		t.Errorf("only %d kinds of damage were found", refused)
	}
}
