package database

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"kiln/e2e/eventually"
	"kiln/e2e/fixture"
	"kiln/e2e/guide"
	"kiln/e2e/lab"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

func newSwitch(name string) ovsdb.Op {
	return ovsdb.Insert("Logical_Switch", ovsdb.NewUUID(), nb.LogicalSwitchTable.Name.Is(name))
}

func nbctl(h *lab.Host, command string) string {
	return h.Stock("ovn-nbctl --timeout=60 --no-leader-only %s", command)
}

// keepWriting fails the test if any write through a host does.
func keepWriting(t *testing.T, h *lab.Host) (finish func() (written int)) {
	conn, count := connect(t, nb.Name, lab.Sockets(fixture.NBSocket, h)), 0
	ctx, stop := context.WithCancel(t.Context())
	var writer sync.WaitGroup
	t.Cleanup(writer.Wait)
	writer.Go(func() {
		for ; ctx.Err() == nil && count < 20000; count++ {
			if err := conn.Transact(t.Context(), newSwitch("load")); err != nil {
				t.Errorf("a write on %s: %v", h.Name, err)
				return
			}
		}
	})
	return func() int { stop(); writer.Wait(); return count }
}

func TestGrowFromOneAndReplaceEveryMemberUnderLoad(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	hosts := []*lab.Host{l.Host("a"), l.Host("b"), l.Host("c")}
	hosts[0].StartKiln("--role=db")
	hosts[0].AwaitReady()
	nbctl(hosts[0], "ls-add first")
	hosts[0].Agent.Stop()
	hosts[0].StartMember()
	hosts[0].AwaitReady()
	finish := keepWriting(t, hosts[0])
	hosts[0].Kiln("db compact")
	for _, h := range hosts[1:] {
		h.StartMember()
		h.AwaitOutput("status", "kiln cluster join")
	}
	hosts[1].Kiln("cluster join " + hosts[0].RaftAddr())
	hosts[1].Kiln("cluster join " + hosts[2].RaftAddr())
	hosts[2].AwaitOutput("cluster status", fixture.Healthy)
	hosts[0].Kiln("cluster transfer c")
	hosts[2].AwaitOutput("status", "leader in term")
	written := 1 + finish()

	for i, old := range hosts {
		fresh, stays := l.Host("new-"+old.Name), hosts[(i+1)%len(hosts)]
		finish := keepWriting(t, stays)
		fresh.StartMember()
		fresh.AwaitOutput("status", "kiln cluster join")
		fresh.Kiln("cluster join " + stays.RaftAddr())
		old.Kiln("cluster leave")
		old.AwaitOutput("status", "not ready")
		old.Agent.Stop()
		hosts[i], written = fresh, written+finish()
	}
	hosts[0].AwaitOutput("cluster status", fixture.Healthy)
	conn := connect(t, nb.Name, lab.Sockets(fixture.NBSocket, hosts[2]))
	eventually.True(t, fmt.Sprintf("all %d writes are there", written), func() bool {
		return conn.View().Data.Len("Logical_Switch") == written
	})

	t.Log("ovs-appctl sees the cluster, and cannot kick it out of its majority")
	leader, followers := lab.Leader(hosts...)
	appctl := "ovs-appctl -t " + leader.Path("ovnnb_db.ctl") + " "
	fixture.ExpectText(t, leader.Stock("%scluster/status OVN_Northbound", appctl), "Status: cluster member\nRole: leader\n", "Leader: self",
		"at tcp:"+followers[0].RaftAddr())
	fixture.ExpectText(t, leader.Stock("%sovsdb-server/compact", appctl)+leader.Stock("%slist-commands", appctl)+leader.Stock("%sversion",
		appctl)+
		leader.Stock("%sovsdb-server/get-db-storage-status OVN_Northbound", appctl), "cluster/kick", "kiln v", "status: ok")
	followers[0].Agent.Kill()
	_, err := leader.TryStock("%scluster/kick OVN_Northbound tcp:%s", appctl, followers[1].RaftAddr())
	fixture.ExpectText(t, fmt.Sprint(err), "no majority")
	leader.Stock("%scluster/kick OVN_Northbound tcp:%s", appctl, followers[0].RaftAddr())
	leader.AwaitOutput("cluster status", fixture.Healthy)
	followers[0].StartKiln()
	followers[0].AwaitOutput("cluster status", "it was removed")
}

func TestOutdatedPeersFoundNoSecondClusterAndAHalfJoinedMemberWaits(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	a := l.Members([]string{"a"})[0] // its raft-peers names only itself
	others := []*lab.Host{l.Host("b"), l.Host("c"), l.Host("d"), l.Host("e")}
	for _, h := range others {
		h.StartMember()
		h.AwaitOutput("status", "kiln cluster join")
		h.Kiln("cluster join " + a.RaftAddr())
	}
	conn := connect(t, nb.Name, lab.Sockets(fixture.NBSocket, others[0]))
	for range 100 {
		l.Check(conn.Transact(t.Context(), newSwitch(strings.Repeat("x", 50<<10))))
	}
	for _, h := range others {
		h.Kiln("db compact")
	}
	a.Agent.Kill()
	l.Check(os.RemoveAll(a.Path("data")))
	a.StartKiln()
	a.AwaitOutput("status", "but it has no data: run `kiln cluster join`")

	t.Log("the link is cut, and the leader dies, within the transfer of a snapshot")
	restore := a.Throttle()
	var joining sync.WaitGroup
	defer joining.Wait()
	joining.Go(func() {
		if _, err := a.TryKiln("cluster join " + others[0].RaftAddr()); err != nil {
			t.Error(err)
		}
	})
	eventually.True(t, "the snapshot is under way", func() bool {
		files, _ := filepath.Glob(a.Path("data/snapshots/*.tmp"))
		return len(files) > 0
	})
	reconnect := a.Isolate()
	leader, rest := lab.Leader(others...)
	leader.Agent.Kill()
	lab.Leader(rest...)
	out, err := a.TryStock("ovsdb-client --timeout=20 dump unix:%s OVN_Northbound", a.Path(fixture.NBSocket))
	if status, _ := a.Status(); status.Ready || status.Raft.State != "follower" || err == nil {
		t.Errorf("the half-joined member has %+v, and serves %.100q", status.Raft, out)
	}
	restore()
	reconnect()
	leader.StartKiln()
	a.AwaitOutput("cluster status", fixture.Healthy)
	l.Check(sameRows(conn.View().Data, connect(t, nb.Name, lab.Sockets(fixture.NBSocket, a)).View().Data))
}

// damage changes each copy of some text in a file.
func damage(l *lab.Lab, pattern, text string) {
	files, _ := filepath.Glob(pattern)
	for _, file := range files {
		content, err := os.ReadFile(file)
		l.Check(err)
		l.Check(os.WriteFile(file, bytes.ReplaceAll(content, []byte(text), []byte(strings.ToUpper(text))), 0o600))
	}
}

func TestDamagedWipedAndLostMembers(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	hosts := l.Members([]string{"a", "b", "c"})
	a, b, c := hosts[0], hosts[1], hosts[2]
	g := guide.Open(l, "recovery.md")
	nbctl(c, "ls-add precious")
	for round, file := range []string{"data/raft.db", "data/snapshots/*/state.bin"} {
		c.Agent.Stop()
		damage(l, c.Path(file), "precious")
		c.StartKiln()
		l.Await(func() error {
			return fixture.Lacks(fmt.Sprint(strings.Count(c.Agent.Log(), "the data is damaged, and was left as it is")),
				fmt.Sprint(round+1))
		})

		g.With(".damaged", fmt.Sprint(".damaged", round)).Follow("A member's data is damaged or gone")
		fixture.ExpectText(t, nbctl(c, "ls-list"), "precious")
		c.Kiln("db compact")
	}

	t.Log("the one survivor says that it is cut off, and is recovered")
	daemon := a.Path("nbctl.ctl")
	a.Stock("ovn-nbctl --detach --pidfile=%s --unixctl=%s --no-leader-only", a.Path("nbctl.pid"), daemon)
	l.Adopt(a.Path("nbctl.pid"))
	viaDaemon := func(command string) (string, error) {
		return a.TryStock("ovn-nbctl -u %s --timeout=5 %s", daemon, command)
	}
	l.Await(func() error { _, err := viaDaemon("--may-exist ls-add before"); return err })
	b.Agent.Kill()
	c.Agent.Kill()
	a.AwaitOutput("cluster status", "only 1 of 3 voters")
	l.Await(func() error {
		return fixture.Lacks(a.Stock("ovsdb-client -f csv dump unix:%s _Server Database connected name", a.Path(fixture.NBSocket)),
			"false,OVN_Northbound")
	})
	_, err := a.TryKiln("db backup " + a.Path("backup"))
	fixture.ExpectText(t, fmt.Sprint(err), "may lack acknowledged writes")
	a.Kiln("db backup --allow-stale " + a.Path("backup"))
	g.Follow("The majority is gone for good")
	l.Await(func() error { _, err := viaDaemon("--may-exist ls-add after"); return err })
	fixture.ExpectText(t, nbctl(a, "ls-list"), "precious", "before", "after")

	t.Log("an old member cannot disturb the new cluster")
	b.StartKiln()
	b.AwaitOutput("cluster status", "a: it belongs to another cluster")
	a.AwaitOutput("cluster status", fixture.Healthy)
}

func TestAFullDiskStopsOneMemberAndLosesNothing(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	hosts := l.Members([]string{"a", "b"})
	small := l.Host("small")
	l.Check(os.Mkdir(small.Path("data"), 0o700))
	l.Run("mount", "-t", "tmpfs", "-o", "size=3m", "tmpfs", small.Path("data"))
	t.Cleanup(func() { _ = syscall.Unmount(small.Path("data"), syscall.MNT_DETACH) })
	small.StartMember()
	small.AwaitOutput("status", "kiln cluster join")
	small.Kiln("cluster join " + hosts[0].RaftAddr())
	small.Kiln("cluster transfer small")

	conn := connect(t, nb.Name, lab.Sockets(fixture.NBSocket, hosts[0]))
	for range 10 {
		l.Check(conn.Transact(t.Context(), newSwitch(strings.Repeat("x", 500<<10))))
	}
	l.Await(func() error { return fixture.Lacks(small.Agent.Log(), "if the disk is full, make room") })
	l.Run("mount", "-o", "remount,size=200m", small.Path("data"))
	small.StartKiln()
	small.AwaitReady()
	l.Check(sameRows(conn.View().Data, connect(t, nb.Name, lab.Sockets(fixture.NBSocket, small)).View().Data))
}

func TestAHugeTransactionAndACrowdCostNoLeader(t *testing.T) {
	l := lab.New(t)
	leader, followers := lab.Leader(l.Members([]string{"a", "b", "c"})...)
	before, err := leader.Status()
	l.Check(err)
	ops := make([]ovsdb.Op, 3000)
	for i := range ops {
		ops[i] = newSwitch(fmt.Sprint("s", i))
	}
	conn := connect(t, nb.Name, lab.Sockets(fixture.NBSocket, followers[0]))
	l.Check(conn.Transact(t.Context(), ops...))
	var crowd sync.WaitGroup
	for range 200 {
		crowd.Go(func() {
			if _, err := leader.TryStock("ovn-nbctl ls-list"); err != nil {
				t.Error(err)
			}
		})
	}
	crowd.Wait()

	// The race detector makes the work ten times as long, and Raft's timeouts stay as they are.
	ops = ops[:1000]
	if lab.BuiltWith("-race") {
		ops = ops[:100]
	}
	for i := range ops {
		ops[i] = newSwitch(strings.Repeat("x", 100<<10))
	}
	// The client leaves a server that does not answer its echoes.
	l.Check(conn.Transact(t.Context(), ops...))
	leader.Kiln("db compact")
	if after, err := leader.Status(); err != nil || after.Raft.Term != before.Raft.Term {
		t.Errorf("the term went from %d to %+v, %v", before.Raft.Term, after.Raft, err)
	}
}
