package vswitch

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"kiln/e2e/stock"
)

// fixture is a DB and the directory of a stock ovsdb-server, with no ovs-vswitchd.
type fixture struct {
	*DB
	t   *testing.T
	dir string
}

func newFixture(t *testing.T) *fixture {
	f := &fixture{t: t, dir: t.TempDir()}
	stock.Run(t, "ovsdb-tool", "create", filepath.Join(f.dir, "conf.db"), stock.VSwitchSchema(t))
	f.offline(`{"op":"insert","table":"Open_vSwitch","row":{}}`)
	f.DB = New(f.dir)
	var running sync.WaitGroup
	running.Go(func() { f.Run(t.Context()) })
	t.Cleanup(running.Wait)
	return f
}

func (f *fixture) offline(op string) {
	stock.Run(f.t, "ovsdb-tool", "transact", filepath.Join(f.dir, "conf.db"), `["Open_vSwitch",`+op+`]`)
}

func (f *fixture) serve() (stop func()) {
	cmd := exec.Command(stock.Program(f.t, "ovsdb-server"), filepath.Join(f.dir, "conf.db"),
		"--remote=punix:"+f.socket, "--unixctl=none")
	if err := cmd.Start(); err != nil {
		f.t.Fatal(err)
	}
	stop = sync.OnceFunc(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	f.t.Cleanup(stop)
	f.await("a connection", func() bool { return f.Err() == nil })
	return stop
}

func (f *fixture) vsctl(command string) string {
	f.t.Helper()
	return stock.Run(f.t, "ovs-vsctl", append([]string{"--no-wait", "--db=unix:" + f.socket}, strings.Fields(command)...)...)
}

func (f *fixture) await(what string, done func() bool) {
	f.t.Helper()
	ctx, cancel := context.WithTimeout(f.t.Context(), time.Minute)
	defer cancel()
	if err := f.Wait(ctx, done); err != nil {
		f.t.Fatalf("waiting for %s: %v (connection: %v)", what, err, f.Err())
	}
}

func (f *fixture) apply(edits ...Edit) {
	f.t.Helper()
	if err := f.Apply(f.t.Context(), edits...); err != nil {
		f.t.Fatal(err)
	}
}

func (f *fixture) expect(command, want string) {
	f.t.Helper()
	if got := strings.Join(strings.Fields(f.vsctl(command)), " "); got != want {
		f.t.Errorf("ovs-vsctl %s = %s, want %s", command, got, want)
	}
}

func TestEditsReachTheDatabaseAndAreThenFree(t *testing.T) {
	f := newFixture(t)
	f.serve()
	f.vsctl("set open . external_ids:keep=1 external_ids:change=1 external_ids:drop=1")
	f.await("the keys", func() bool { return len(f.Host().ExternalIDs) == 3 })
	tunnel := Port{
		Name: "tun", Bridge: "br-int", Type: "geneve",
		Options: map[string]string{"remote_ip": "192.0.2.1"}, PortExternalIDs: map[string]string{"peer": "b"},
	}
	edits := []Edit{
		EnsureSecureBridge("br-int", "netdev"),
		SetHostIDs(Keys{Set: map[string]string{"change": "2"}, Remove: []string{"drop", "absent"}}),
		EnsurePort(tunnel),
		SetBridgeIDs("br-int", Keys{Set: map[string]string{"a": "b"}}),
		SetInterfaceIDs("tun", Keys{Set: map[string]string{"odd": "x"}}),
		RemovePort("absent"),
	}
	for _, edit := range edits {
		f.apply(edit)
	}
	f.expect("get open . external_ids", `{change="2", keep="1"}`)
	f.expect("get bridge br-int fail_mode datapath_type other_config external_ids",
		`secure netdev {disable-in-band="true"} {a=b, kiln-made="true"}`)
	f.expect("get interface tun type options external_ids -- get port tun external_ids", `geneve {remote_ip="192.0.2.1"} {odd=x} {peer=b}`)
	if _, txn, err := f.plan(edits); err != nil || len(txn.ops) != 0 {
		t.Errorf("edits that are true need operations %v, error %v", txn.ops, err)
	}

	tunnel.Options = nil
	f.apply(EnsurePort(tunnel))
	f.expect("get interface tun options", "{}")
	f.apply(RemovePort("tun"))
	if _, ok := f.Interface("tun"); ok {
		t.Error("a removed port still shows")
	}
	f.expect("list-ports br-int", "")
}

func TestBadEditsAreErrors(t *testing.T) {
	f := newFixture(t)
	if err := f.Apply(t.Context(), RemovePort("a")); !errors.Is(err, ErrNotConnected) {
		t.Errorf("write with no server: %v", err)
	}
	f.serve()
	f.apply(EnsureSecureBridge("one", ""), EnsureSecureBridge("two", ""))
	f.apply(EnsurePort(Port{Name: "a", Bridge: "one"}))
	for want, edits := range map[string][]Edit{
		"there is no bridge three": {EnsurePort(Port{Name: "b", Bridge: "three"})},
		"it is on bridge one":      {EnsurePort(Port{Name: "a", Bridge: "two"})},
		"constraint violation":     {EnsurePort(Port{Name: "b", Bridge: "one"}), EnsurePort(Port{Name: "b", Bridge: "two"})},
	} {
		if err := f.Apply(t.Context(), edits...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestWatcherFollowsChangesAcrossARestart(t *testing.T) {
	f := newFixture(t)
	watcher := f.Watch(make(chan struct{}, 1))
	seen := map[string]string{}
	expect := func(want ...string) {
		t.Helper()
		f.await(fmt.Sprint(want), func() bool {
			update := watcher.Next()
			for _, i := range update.Changed {
				seen[i.Name] = fmt.Sprintf("%s/%s/%d/%s", i.Bridge, i.Name, i.OFPort, i.ExternalIDs["id"])
			}
			for _, name := range update.Removed {
				delete(seen, name)
			}
			return slices.Equal(slices.Sorted(maps.Values(seen)), want)
		})
	}
	stop := f.serve()
	f.vsctl("add-br x -- add-br y -- add-port x a -- set interface a external_ids:id=1 ofport=7 -- add-bond y bond b c")
	expect("x/a/7/1", "x/x/0/", "y/b/0/", "y/c/0/", "y/y/0/")
	f.vsctl("del-port a -- add-port y a -- set interface a ofport=-1 -- del-port bond")
	expect("x/x/0/", "y/a/0/", "y/y/0/")

	f.vsctl("set interface a external_ids:id=2")
	f.await("the key", func() bool { return len(f.Interfaces("id")) == 1 })
	if update := watcher.Next(); len(update.Changed) != 1 {
		t.Errorf("one interface changed, but the watcher was given %v", update.Changed)
	}

	stop()
	f.await("the loss", func() bool { return f.Err() != nil })
	if _, ok := f.Interface("a"); !ok {
		t.Error("the contents went with the connection")
	}
	f.offline(`{"op":"update","table":"Open_vSwitch","where":[],"row":{"bridges":["set",[]]}}`)
	f.serve()
	expect()
}
