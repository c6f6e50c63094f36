package operations

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"kiln/e2e/fixture"
	"kiln/e2e/guide"
	"kiln/e2e/lab"
)

var tokenPattern = regexp.MustCompile(`kiln1\.\S+`)

// founder runs init, with the tunnels on a network of their own, and returns the token for central hosts and that for a worker.
func founder(l *lab.Lab, flags string) (h *lab.Host, central, worker string) {
	h = l.Server("a")
	tokens := tokenPattern.FindAllString(h.Setup(fmt.Sprintf("init --address %s --encap-ip %s %s", h.Address, h.TunnelIP, flags)), -1)
	return h, tokens[0], tokens[1]
}

func joiner(l *lab.Lab, name, arguments string) *lab.Host {
	h := l.Server(name)
	h.Setup("join " + arguments)
	return h
}

// failedSetup returns all that a command says, which must fail.
func failedSetup(t *testing.T, h *lab.Host, command string) string {
	t.Helper()
	out, err := h.TrySetup(command)
	if err == nil {
		t.Fatalf("kiln %s succeeded:\n%s", command, out)
	}
	_, said, _ := strings.Cut(err.Error(), "\n")
	return said
}

// filesOf returns the content of each regular file below some of a host's paths.
func filesOf(h *lab.Host, paths ...string) map[string]string {
	files := map[string]string{}
	for _, root := range paths {
		_ = filepath.WalkDir(h.Path(root), func(path string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Type().IsRegular() {
				content, _ := os.ReadFile(path)
				files[strings.TrimPrefix(path, h.Dir+"/")] = string(content)
			}
			return nil
		})
	}
	return files
}

// remember returns a check that the host is as it is now, but for its backups.
func remember(l *lab.Lab, h *lab.Host) (isAsBefore func()) {
	state := func() []string {
		lines := stateOf(h)
		for name, content := range filesOf(h, "etc", "data", "openvswitch", "kiln.pid") {
			if !strings.HasPrefix(name, "data/backups/") {
				lines = append(lines, fmt.Sprintf("the file %s of %d bytes", name, len(content)))
			}
		}
		return lines
	}
	l.AwaitSettledAddresses()
	before := state()
	return func() { l.Await(func() error { return differences(before, state()) }) }
}

func TestHostsJoinAndLeave(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	a := l.Server("a")
	g := guide.Open(l, "install.md")
	g.Skip("apt-get")
	tokens := tokenPattern.FindAllString(g.Follow("1. Install the package", "2. Found the cluster"), -1)
	central, worker := tokens[0], tokens[1]
	web := l.ReserveNamespace("web")
	g = g.With("CENTRAL_TOKEN", central, "WORKER_TOKEN", worker,
		"add web", "add "+web, "netns/web", "netns/"+web, "exec web", "exec "+web, "delete web", "delete "+web)
	b, c, w1, w2 := l.Server("b"), l.Server("c"), l.Server("w1"), l.Server("w2")
	w1.Write("etc/kiln.yaml", fixture.Must(l.Try("", nil, lab.Binary(), "config", "template")))
	w1.Stock("ovs-vsctl set open . external_ids:system-id=made-up")
	isBAsBefore, isW1AsBefore, isW2AsBefore := remember(l, b), remember(l, w1), remember(l, w2)
	onA := a.Attach("on-a", "")

	expectText(t, g.Follow("3. Add the second central host"), "two central hosts are not yet safe", "b is ready")
	a.AwaitOutput("status", "not yet safe")
	expectText(t, g.Follow("4. Add the third central host"), "!not yet safe", "c is ready")
	fixture.AwaitText(l, func() string { return a.Kiln("status") }, "!not yet safe")
	expectText(t, g.Follow("5. Add workers"), "w1 is ready", "!fault")
	g.Follow("6. Check the cluster", "7. Attach a workload", "8. Prepare for the loss of all central hosts")
	onW1 := w1.Attach("on-w1", "")
	onW1.Reaches(onA)
	if lab.Datapath() == "system" {
		expectText(t, strings.Join(strings.Fields(a.Kiln("encryption status")), " "),
			"setting: on", " a on ", " b on ", " c on ", " w1 on ")
	}
	expectText(t, filesOf(w1, "etc")["etc/kiln.yaml"], "role: node", "encap-ip: "+w1.TunnelIP, "# node: the tunnel endpoint")

	revoked := b.Kiln("token create")
	b.Kiln("token revoke " + revoked)
	expired := b.Kiln("token create --ttl 1ms")
	fresh := b.Kiln("token create")
	fixture.AwaitText(l, func() string { return a.Kiln("token list") }, "2 of 2", "used up", "expired", "good", "!kiln1")
	for arguments, cause := range map[string]string{
		worker:                        "used up",
		"--central " + central:        "used up",
		revoked:                       "does not know the token",
		expired:                       "the token expired",
		fresh[:len(fresh)-9]:          "damaged or cut short",
		"secret":                      "that is no token",
		"--central " + fresh:          "the token is a worker's",
		"--name w1 " + fresh:          "has a host w1 already",
		"--name b " + fresh:           "has a host b already",
		"--role all " + fresh:         "a worker has only the role node",
		"--name x:y " + fresh:         "cannot name a host",
		"--sb tcp:1.2.3.4:1 " + fresh: "sb is given",
	} {
		expectText(t, failedSetup(t, w2, "join "+arguments), cause, "!"+fresh[20:60])
	}
	isW2AsBefore()

	// Commands that are repeated change nothing.
	files := filesOf(w1, "etc", "kiln.pid")
	expectText(t, w1.Setup("join "+worker), "joined already", "w1 is ready")
	expectText(t, a.Setup("init"), "founded its cluster already", "a is ready")
	expectText(t, failedSetup(t, a, "init --pod-cidr 10.9.0.0/16"), "its setting pod-cidr is not what")
	expectText(t, failedSetup(t, w1, "init"), "has joined a cluster")
	expectText(t, failedSetup(t, w1, "join --central "+central), "this host is a worker")
	if fmt.Sprint(files) != fmt.Sprint(filesOf(w1, "etc", "kiln.pid")) {
		t.Error("a second join has changed the host")
	}

	// The founder's loss does not lose the authority, and the others are then needed.
	a.Systemctl("stop")
	w2.KilnEnv = []string{"KILN_TOKEN=" + fresh}
	w2.Setup("join")
	onW2 := w2.Attach("on-w2", "")
	onW2.Reaches(onW1)
	expectText(t, failedSetup(t, b, "leave"), "this host stays", "majority")
	expectText(t, b.Kiln("chassis list"), "!drained")
	// Without its data, it must not found a second cluster under the same authority.
	l.Check(os.RemoveAll(a.Path("data")))
	a.Systemctl("start")
	a.AwaitOutput("status", "it has no data")
	a.Kiln("cluster join " + b.RaftAddr())
	a.AwaitReady()

	b.Kiln("db backup " + b.Path("backup"))
	for _, h := range l.Hosts() {
		for name, content := range filesOf(h, "etc", "data", "backup", "kiln.log") {
			hasKey := strings.Contains(content, "PRIVATE KEY") && name != "etc/pki/host.key"
			if hasKey || strings.Contains(content, central[15:40]) || strings.Contains(content, fresh[15:40]) {
				t.Errorf("%s of %s has a secret", name, h.Name)
			}
		}
	}

	expectText(t, failedSetup(t, w1, "leave"), "workloads would lose their network", "on-w1")
	onW2.Reaches(onW1)
	w1.Detach(onW1)
	expectText(t, w1.Setup("leave"), "w1 has left")
	isW1AsBefore()
	expectText(t, w1.Setup("leave"), "nothing to this host")
	b.Setup("leave")
	isBAsBefore()
	c.Setup("leave")
	for _, command := range []string{"chassis list", "get nodes", "cluster status"} {
		fixture.AwaitText(l, func() string { return "\n" + a.Kiln(command) }, "\na ", "!\nw1 ", "!\nb ", "!\nc ")
	}
	expectText(t, failedSetup(t, a, "leave --force"), "the last copy of the database")

	// A name is free again, and w2 follows the central hosts, whichever its settings name.
	w1.Setup("join --token-file " + w1.Write("token", "\ufeff"+a.Kiln("token create")+"\r\n"))
	w1.Attach("again", "").Reaches(onW2)
	fixture.AwaitHealth(l, a)
}

func TestInitAndJoinSayWhatAHostLacks(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	bare := l.Host("bare")
	bare.InstallUnit()
	expectText(t, failedSetup(t, bare, "init"), "Open vSwitch does not answer", "install the package", "nothing was changed")

	a := l.Server("a")
	isAsBefore := remember(l, a)
	expectText(t, failedSetup(t, a, "init"), "several addresses", "--address "+a.Address, "--address "+a.TunnelIP)
	expectText(t, failedSetup(t, a, "init --address 203.0.113.9"), "no address of this host")
	start := "init --address " + a.TunnelIP
	expectText(t, failedSetup(t, a, start+" --pod-cidr 192.0.2.0/23 --backup-dir /proc/x --http-addr "+a.TunnelIP+":6642"),
		"give another --pod-cidr", "backup-dir /proc/x cannot be written", "its own port")
	var listener net.Listener
	l.Check(a.Do(func() (err error) { listener, err = net.Listen("tcp", ":6643"); return err }))
	a.Stock("ovs-vsctl set open . external_ids:ovn-remote=tcp:127.0.0.1:6642")
	expectText(t, failedSetup(t, a, start), ":6643 (address already in use)", "ovn-remote")
	a.Stock("ovs-vsctl remove open . external_ids ovn-remote")
	// Without the check, kiln itself fails, and the steps are taken back.
	expectText(t, failedSetup(t, a, start+" --ignore ports"), "kiln has stopped", "the host is as it was")
	l.Check(listener.Close())
	isAsBefore()
	out := a.Setup(start)
	if lab.Datapath() != "system" {
		expectText(t, out, "the tunnels will NOT be encrypted")
	}
	token := tokenPattern.FindAllString(out, -1)[1]

	w := l.Server("w")
	w.Stock("ovs-vsctl set interface br-phy mtu_request=1400")
	expectText(t, failedSetup(t, w, "join "+token), "br-phy has the MTU 1400, and a has 1500")
	w.Stock("ovs-vsctl set interface br-phy mtu_request=1500")

	// Another cluster at the token's address is an impostor.
	expectText(t, failedSetup(t, a, "leave"), "last copy")
	a.Setup("leave --destroy")
	isAsBefore()
	own := tokenPattern.FindAllString(a.Setup(start), -1)[1]
	expectText(t, failedSetup(t, w, "join "+token), "another authority than the token names")
	expectText(t, w.Setup("join --chassis-selector rack=1 "+own), "is no chassis", "w is ready")
	w.Setup("leave")
	a.BlockUDP(6081)
	a.BlockUDP(6082)
	expectText(t, w.Setup("join "+a.Kiln("token create")), "is blocked between it and a", "w is ready")

	// The only gateway of a port cannot slip away by being down.
	a.Stock("ovn-nbctl --db=unix:%s --wait=sb lr-add r -- lrp-add r rp 02:00:00:00:00:01 203.0.113.1/24 -- lrp-set-gateway-chassis rp w",
		a.Path("ovnnb_db.sock"))
	expectText(t, failedSetup(t, w, "leave"), "would strand")
	w.Systemctl("stop")
	expectText(t, failedSetup(t, w, "leave"), "the only gateway of")
	w.Setup("leave --force")
}

func TestASetupThatIsKilledAtEachStep(t *testing.T) {
	t.Parallel()
	joinSteps := []string{"asking the cluster", "checking this host", "getting a certificate", "writing ", "starting kiln"}
	for kind, steps := range map[string][]string{"": joinSteps, "--central": append(joinSteps[2:], "getting a vote")} {
		t.Run("join "+kind, func(t *testing.T) {
			t.Parallel()
			l := lab.New(t)
			a, _, _ := founder(l, "")
			h := l.Server("h")
			isAsBefore := remember(l, h)
			for n, step := range steps {
				join := fmt.Sprintf("join %s %s", kind, a.Kiln("token create "+kind))
				// An interrupt leaves nothing, and not even a used token.
				if !strings.Contains(h.BreakSetup(join, step, syscall.SIGINT), "h is ready") {
					isAsBefore()
					expectText(t, a.Kiln("pki status")+a.Kiln("cluster status")+a.Kiln("chassis list"), "!\nh ")
					h.BreakSetup(join, step, syscall.SIGKILL)
				}
				expectText(t, h.Setup(join), "h is ready")
				a.AwaitOutput("chassis list", "\nh ")
				h.BreakSetup("leave", []string{"draining", "leaving the", "stopping kiln"}[n%3], syscall.SIGKILL)
				h.Setup("leave")
				isAsBefore()
			}
			fixture.AwaitHealth(l, a)
		})
	}
	t.Run("init", func(t *testing.T) {
		t.Parallel()
		l := lab.New(t)
		a := l.Server("a")
		isAsBefore := remember(l, a)
		a.BreakSetup("init --address "+a.TunnelIP, "making the", syscall.SIGKILL)
		a.Setup("leave --destroy")
		isAsBefore()
		a.BreakSetup("init --address "+a.TunnelIP, "making the", syscall.SIGHUP)
		isAsBefore()
		for _, step := range []string{"making the", "writing ", "starting kiln", "sealing the"} {
			a.BreakSetup("init --address "+a.TunnelIP, step, syscall.SIGKILL)
			expectText(t, a.Setup("init --address "+a.TunnelIP), "a is ready")
			a.Kiln("token create")
			expectText(t, fmt.Sprint(filesOf(a, "etc/pki")), "host.key", "!cluster.key")
			a.Setup("leave --destroy")
			isAsBefore()
		}
	})
}

func TestAllCentralHostsAreReplacedAtOnce(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	a, central, token := founder(l, "")
	b, c, away := joiner(l, "b", "--central "+central), joiner(l, "c", "--central "+central), joiner(l, "away", token)
	away.Systemctl("stop")
	d := joiner(l, "d", "--central "+a.Kiln("token create --central"))
	outcomes := make(chan error)
	for _, h := range []*lab.Host{a, b, c} {
		go func() {
			_, err := h.TrySetup("leave")
			outcomes <- err
		}()
	}
	l.Check(errors.Join(<-outcomes, <-outcomes, <-outcomes))
	fixture.AwaitText(l, func() string { return d.Kiln("cluster status") + d.Kiln("chassis list") }, "\nd ", "!\na ", "!\nb ", "!\nc ")
	away.Systemctl("start")
	away.AwaitOutput("status", "with a new token")
	away.Setup("join " + d.Kiln("token create"))
	away.Attach("one", "").Reaches(d.Attach("two", ""))
}

func TestZonesJoin(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	store := l.Server("store")
	store.Setup("init --role db,manager --address " + store.TunnelIP)
	token := store.Kiln("token create --uses 2")
	z1, z2 := joiner(l, "z1", token), l.Server("z2")
	isAsBefore := remember(l, z2)
	if lab.Datapath() == "system" {
		// It learns from the other hosts that they encrypt.
		store.Kiln("delete tunnelencryption default")
	}
	z2.Setup("join " + token)
	expectText(t, filesOf(z2, "etc")["etc/kiln.yaml"], "zone: true")
	z1.Attach("one", "").Reaches(z2.Attach("two", ""))
	z2.Setup("leave --force")
	fixture.AwaitText(l, func() string { return store.Kiln("get nodes") }, "z1", "!z2")
	isAsBefore()
}
