package traffic

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.zx2c4.com/wireguard/wgctrl"
	"golang.zx2c4.com/wireguard/wgctrl/wgtypes"

	"kiln/datapath/wireguard"
	"kiln/e2e/eventually"
	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

var hasWireGuard = flag.Bool("wireguard", false, "the kernel has WireGuard and Open vSwitch's datapath, as that of `make test-vm` does")

func needWireGuard(t *testing.T) {
	t.Helper()
	if !*hasWireGuard {
		t.Skip("it runs with -wireguard")
	}
}

// The parts that keep a host's tunnels off the wire, each with what removes it.
const (
	removeTable  = "nft delete table inet kiln-encryption"
	removeRule   = "ip rule del priority 10"
	removeDevice = "ip link del kiln-wg"
)

func encryptionState(h *lab.Host) func() string {
	return func() string {
		return h.Shell("nft list tables; ip rule; ip -6 rule; ip route show table all; ip -6 route show table all; ip link")
	}
}

func awaitEncryption(l *lab.Lab, h *lab.Host, enabled bool, count string) {
	l.Await(func() error {
		out, err := h.TryKiln("get tunnelencryption default")
		row := strings.Join(strings.Fields(out), " ")
		if err == nil && (!strings.Contains(row, fmt.Sprintf("default %t %s ", enabled, count)) || !strings.HasSuffix(row, " Ready")) {
			err = fmt.Errorf("expected %s hosts to encrypt:\n%s", count, out)
		}
		return err
	})
}

// exchangeDatagram expects one of a size to arrive whole, at the first try.
func exchangeDatagram(l *lab.Lab, from, to *lab.Workload, size int) {
	var receiver *net.UDPConn
	l.Check(to.Do(func() (err error) { receiver, err = net.ListenUDP("udp", nil); return err }))
	defer receiver.Close()
	sender, err := from.Open(fmt.Sprintf("udp %v:%d", to.IPs()[0], receiver.LocalAddr().(*net.UDPAddr).Port))
	l.Check(err)
	_, err = sender.Write(make([]byte, size))
	l.Check(err)
	l.Check(receiver.SetReadDeadline(time.Now().Add(eventually.Patience)))
	got, err := receiver.Read(make([]byte, size+1))
	if err != nil || got != size {
		l.Check(fmt.Errorf("of a datagram of %d bytes from %s, %d arrived: %w", size, from.Name, got, err))
	}
}

func TestAHostThatCannotEncryptHasNoTunnels(t *testing.T) {
	if lab.Datapath() == "system" {
		t.Skip("it needs the userspace datapath")
	}
	fixture.InBothModes(t, func(t *testing.T, l *lab.Lab) {
		hosts := l.Cluster("", "a", "b")
		a := hosts[0]
		here, near, far := a.Attach("here", ""), a.Attach("near", ""), hosts[1].Attach("far", "")
		tap := l.Tap()
		here.Reaches(far)
		tap.ExpectClear()
		hosts[1].Itself().Serve(8080)
		here.Hears("tcp "+hosts[1].TunnelIP+":8080", "b sees "+here.IPs()[0].String())
		store := cmp.Or(l.Store, a)
		a.Kiln("encryption off")
		awaitEncryption(l, a, false, "0/2")
		store.Kiln("db backup " + store.Path("backup"))
		a.Kiln("encryption on")
		a.AwaitOutput("get tunnelencryption default", "these Nodes cannot encrypt, and have no tunnels: a, b")
		for _, h := range hosts {
			h.AwaitOutput("status", "this host cannot encrypt")
			fixture.AwaitText(l, func() string { return h.Stock("ovs-appctl dpif/show") }, "!geneve")
		}
		fixture.ExpectText(t, a.Kiln("encryption status"), "setting: on", "unable")
		tap.Take()
		here.CannotReach(far)
		here.Reaches(near)

		t.Log("neither a restore, nor the loss of the object, nor a restart opens them")
		store.Kiln("db restore " + store.Path("backup"))
		a.AwaitReady()
		fixture.ExpectText(t, a.Kiln("get tunnelencryption default -o yaml"), "enabled: true")
		here.CannotReach(far)
		a.Kiln("delete tunnelencryption default")
		a.Agent.Stop()
		a.StartKiln()
		a.AwaitReady()
		a.AwaitOutput("status", "this host cannot encrypt")
		here.CannotReach(far)
		tap.ExpectNoneInClear()

		a.Kiln("encryption off")
		awaitEncryption(l, a, false, "0/2")
		here.Reaches(far)
	})
}

func TestEncryptionGoesOnAndOffUnderTraffic(t *testing.T) {
	needWireGuard(t)
	fixture.InBothModes(t, checkEncryptionUnderTraffic)
}

func checkEncryptionUnderTraffic(t *testing.T, l *lab.Lab) {
	manifest := fixture.DualStack("natOutgoing: true") +
		fixture.Object("Service", "ns/web",
			"type: NodePort, clusterIP: 10.96.0.9, selector: {app: web}, ports: [{port: 80, nodePort: 30080}]") +
		fixture.Object("EgressIP", "fixed",
			"egressIPs: [198.51.100.50], podSelector: {matchLabels: {app: client}}, "+fixture.Selecting("ns"))
	hosts := l.ClusterWith(map[string]string{"b": "node-labels: [k8s.ovn.org/egress-assignable=]"}, manifest, "a", "b")
	a, b, outside := hosts[0], hosts[1], fixture.NeighborOf(l, "outside", 100)
	for _, h := range hosts {
		h.Sysctl("ipv4/conf/all/rp_filter", "1")
	}
	client, web := a.Pod("ns/client", "client", ""), b.Pod("ns/web", "web", "")
	web.Serve(80)
	b.Itself().Serve(8080)
	plain := a.Attach("plain", "")
	direct, greeting := fixture.At(web.IPs()[0], 80), "web sees "+client.IPs()[0].String()
	tap := l.Tap()
	// Each way between the hosts must show on the underlay, where it is readable unless it is encrypted.
	useEveryWay := func(check func()) {
		t.Helper()
		for _, use := range []func(){
			func() { client.Hears(direct, greeting) },
			func() { client.Hears(fixture.At(web.IPs()[1], 80), "web sees "+client.IPs()[1].String()) },
			func() { client.Hears("tcp 10.96.0.9:80", greeting) },
			func() { plain.Hears("tcp "+b.TunnelIP+":8080", "b sees "+plain.IPs()[0].String()) },
			func() { client.Hears(fixture.Far, "outside sees 198.51.100.50") },
			func() {
				fixture.AwaitText(l, func() string { return outside.Ask("tcp " + a.Address + ":30080") }, "web sees")
			},
			func() { fixture.AwaitText(l, func() string { return a.Itself().Ask(direct) }, "web sees") },
		} {
			use()
			check()
		}
	}
	expectReadable := func() {
		if c := tap.ExpectClear(); c.Readable == 0 {
			t.Fatalf("the answer did not cross the underlay: %+v", c)
		}
	}
	useEveryWay(expectReadable)

	t.Log("turning it on loses no packet")
	finishTalk, finishPings := client.KeepTalking(direct, greeting), client.KeepPinging(web.IPs()[0])
	a.Kiln("encryption on")
	awaitEncryption(l, a, true, "2/2")
	t.Log(finishPings(), "pings were answered")
	finishTalk()
	tap.Take()
	useEveryWay(func() { tap.ExpectEncrypted() })
	if info, err := os.Stat(a.Path("data/encryption.json")); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("the key's file: %v, %v", info, err)
	}

	t.Log("a Pod that ran before sends what fits, and takes what does not")
	const headers = 28
	for _, w := range []*lab.Workload{client, web} {
		for _, to := range []string{"10.16.0.99", "10.96.0.9", "fd00:16::99", "2001:db8:1::100"} {
			fixture.AwaitText(l, func() string { return w.IP("route get " + to) }, "mtu 1382")
		}
	}
	exchangeDatagram(l, client, web, 1382-headers)
	exchangeDatagram(l, client, web, 1400-headers)
	if c := tap.ExpectEncrypted(); c.Fragments > 0 {
		t.Errorf("a Pod's packets were fragmented on the wire: %+v", c)
	}
	exchangeDatagram(l, a.Itself(), web, 1400-headers)
	if c := tap.Take(); c.Fragments == 0 || c.Clear > 0 {
		t.Errorf("expected the host's full packet in encrypted fragments: %+v", c)
	}
	fixture.AwaitHealth(l, a)

	t.Log("new keys lose no connection")
	finishTalk = client.KeepTalking(direct, greeting)
	for generation := 1; generation <= 3; generation++ {
		before := strings.Fields(a.Kiln("encryption status"))
		a.Kiln("encryption rotate-key")
		a.AwaitOutput("encryption status", fmt.Sprint("key generation ", generation))
		awaitEncryption(l, a, true, "2/2")
		fixture.AwaitText(l, func() string { return a.Kiln("encryption status") }, "!"+before[len(before)-1])
		client.Reaches(web)
	}
	finishTalk()
	tap.ExpectEncrypted()

	t.Log("a restart loses no packet")
	finishPings = client.KeepPinging(web.IPs()[0])
	b.Agent.Kill()
	b.StartKiln()
	b.AwaitReady()
	a.AwaitReady()
	finishPings()
	tap.ExpectEncrypted()

	t.Log("a restart of ovs-vswitchd loses no connection")
	finishTalk = client.KeepTalking(direct, greeting)
	b.StartVSwitchd()
	client.Reaches(web)
	finishTalk()
	tap.ExpectEncrypted()

	t.Log("a blocked port is named")
	unblock := b.BlockUDP(wireguard.Port)
	fixture.AwaitDiagnosis(l, a, true, `UDP port 6082 \(WireGuard\) is blocked`)
	client.CannotReach(web)
	unblock()
	client.Reaches(web)
	tap.ExpectEncrypted()

	t.Log("a firewall must pass the tunnel twice, and is named until it does")
	b.Shell(`nft 'add table inet own; add chain inet own input { type filter hook input priority 0; policy drop; }; ` +
		`add rule inet own input meta l4proto != udp accept; add rule inet own input iifname "ovn0" accept'`)
	for _, port := range []string{"6082", "6081"} {
		b.AwaitOutput("status", "udp dport "+port+" accept")
		client.CannotReach(web)
		b.Shell("nft add rule inet own input udp dport " + port + " accept")
	}
	client.Reaches(web)
	fixture.AwaitText(l, func() string { return b.Kiln("status") }, "!firewall")
	tap.ExpectEncrypted()

	t.Log("turning it off loses no packet, and leaves nothing")
	finishTalk, finishPings = client.KeepTalking(direct, greeting), client.KeepPinging(web.IPs()[0])
	a.Kiln("encryption off")
	awaitEncryption(l, a, false, "0/2")
	t.Log(finishPings(), "pings were answered")
	finishTalk()
	for _, h := range hosts {
		fixture.AwaitText(l, encryptionState(h), "!kiln-wg", "!kiln-encryption", "!7077887")
	}
	fixture.AwaitText(l, func() string { return client.IP("route", "route show table all") }, "!mtu")
	useEveryWay(expectReadable)
}

// encryptedPair returns a site whose two hosts encrypt by the time that the Northbound's client is answered.
func encryptedPair(t *testing.T) (s fixture.Site, a, b *lab.Workload, tap *lab.Tap) {
	needWireGuard(t)
	t.Parallel()
	s = fixture.AllKiln.Build(t)
	s.NB("ls-add blue")
	a, b = s.HV1.Plug("blue", "a", "10.0.0.1/24"), s.HV2.Plug("blue", "b", "10.0.0.2/24")
	tap = s.Lab.Tap()
	a.Reaches(b)
	tap.ExpectClear()
	s.NB("--wait=hv set NB_Global . ipsec=true")
	tap.Take()
	a.Reaches(b)
	tap.ExpectEncrypted()
	return s, a, b, tap
}

func TestEncryptionOutlastsKilnAndIsRepaired(t *testing.T) {
	s, a, b, tap := encryptedPair(t)
	whileStopped := func(h *lab.Host, removals string, check func()) {
		t.Helper()
		h.Agent.Signal(syscall.SIGSTOP)
		h.Shell(removals)
		check()
		h.Agent.Signal(syscall.SIGCONT)
		fixture.AwaitText(s.Lab, encryptionState(h), "kiln-encryption", "dport 6081", "default dev kiln-wg")
		a.Reaches(b)
	}
	t.Log("no part that is removed alone lets a packet out in clear")
	whileStopped(s.HV1, removeTable, func() { a.Reaches(b) })
	whileStopped(s.HV1, removeRule, func() { a.CannotReach(b) })
	whileStopped(s.HV1, removeDevice+"; "+removeTable, func() { a.CannotReach(b) })
	tap.ExpectEncrypted()

	t.Log("a host's errors do not quote what it has decrypted")
	refused := func() lab.Capture {
		const rejecting = "add table inet wall; add chain inet wall in { type filter hook input priority 5; }; " +
			"add rule inet wall in udp dport 6081 counter reject"
		s.HV2.Shell("nft '" + rejecting + "'")
		defer s.HV2.Shell("nft delete table inet wall")
		conn := fixture.Must(a.Open("udp 10.0.0.2:9"))
		defer conn.Close()
		s.Lab.Await(func() error {
			_, _ = conn.Write([]byte("a sees b")) // an earlier one may have been refused
			if strings.Contains(s.HV2.Shell("nft list table inet wall"), "packets 0") {
				return errors.New("nothing has been refused")
			}
			return nil
		})
		return tap.Take()
	}
	if c := refused(); c.Readable > 0 {
		t.Errorf("an error has quoted a packet: %+v", c)
	}
	whileStopped(s.HV2, removeTable, func() {
		eventually.True(t, "it does without the table", func() bool { return refused().Readable > 0 })
	})

	t.Log("a packet in clear is dropped")
	whileStopped(s.HV1, removeTable+"; "+removeRule, func() {
		if a.Delivers("10.0.0.1", b, "10.0.0.2") {
			t.Error("a packet in clear was delivered")
		}
		tap.ExpectClear()
		s.HV2.Agent.Signal(syscall.SIGSTOP)
		s.HV2.Shell(removeTable)
		eventually.True(t, "it is delivered without the table", func() bool { return a.Delivers("10.0.0.1", b, "10.0.0.2") })
		s.HV2.Agent.Signal(syscall.SIGCONT)
	})

	t.Log("a host that boots without a Southbound encrypts before it restores its flows")
	s.HV1.Agent.Stop()
	s.Agent.Stop()
	s.HV1.StartVSwitchd()
	a.CannotReach(b)
	s.HV1.Shell(removeTable + "; " + removeRule + "; " + removeDevice)
	tap.Take()
	finish := a.KeepSending(b, "10.0.0.2:9")
	s.HV1.StartKiln()
	a.Reaches(b)
	finish()
	tap.ExpectEncrypted()

	t.Log("so does one that has lost its key")
	s.StartKiln()
	s.HV1.Agent.Stop()
	s.Lab.Check(os.Remove(s.HV1.Path("data/encryption.json")))
	s.HV1.StartKiln()
	s.HV1.AwaitReady()
	a.Reaches(b)
	tap.ExpectEncrypted()

	t.Log("a host that offloads its tunnels has none")
	s.HV1.Stock("ovs-vsctl --no-wait set open . other_config:hw-offload=true")
	s.HV1.AwaitOutput("status", "with hw-offload")
	s.HV2.AwaitOutput("status", "it cannot encrypt")
	a.CannotReach(b)
	s.HV1.Stock("ovs-vsctl --no-wait remove open . other_config hw-offload")
	a.Reaches(b)
	tap.ExpectEncrypted()

	s.NB("set NB_Global . ipsec=false")
	fixture.AwaitText(s.Lab, encryptionState(s.HV1), "!kiln-wg")
	a.Reaches(b)
	tap.ExpectClear()
}

func TestEncryptionCoversEveryKindOfTunnel(t *testing.T) {
	s, a, b, tap := encryptedPair(t)
	finish := a.KeepSending(b, "10.0.0.2:9")
	for _, tunnel := range []struct {
		kind     string
		endpoint func(*lab.Host) string
	}{
		{"geneve", (*lab.Host).TunnelIPv6},
		{"vxlan", (*lab.Host).TunnelIPv6},
		{"vxlan", func(h *lab.Host) string { return h.TunnelIP }},
	} {
		for _, h := range []*lab.Host{s.HV1, s.HV2} {
			h.Stock(`ovs-vsctl set open . external_ids:ovn-encap-type=%s 'external_ids:ovn-encap-ip="%s"'`, tunnel.kind, tunnel.endpoint(h))
		}
		s.Eventually(s.HV1.Stock, "ovs-vsctl --columns=options find interface type="+tunnel.kind, `remote_ip="`+tunnel.endpoint(s.HV2))
		s.Sync()
		a.Reaches(b)
		exchangeDatagram(s.Lab, a, b, 1372)
		tap.ExpectEncrypted()
	}

	t.Log("a port that takes its packets at a further endpoint")
	const further = "192.0.2.102"
	s.HV2.IP("addr add " + further + "/24 dev br-phy")
	s.HV1.Stock("ovs-vsctl set open . external_ids:ovn-encap-type=geneve")
	s.HV2.Stock(`ovs-vsctl set open . external_ids:ovn-encap-type=geneve 'external_ids:ovn-encap-ip="%s,%s"' `+
		"-- set interface b external_ids:encap-ip=%[2]s", s.HV2.TunnelIP, further)
	s.Eventually(s.HV1.Stock, "ovs-vsctl --columns=options find interface type=geneve", further)
	s.Sync()
	a.Reaches(b)
	fixture.ExpectText(t, s.HV1.Stock("ovs-appctl dpctl/dump-flows"), "dst="+further)
	finish()
	tap.ExpectEncrypted()
}

func TestEncryptionWithPeersThatComeAndGo(t *testing.T) {
	s, a, b, tap := encryptedPair(t)
	peers := func() (count int) { return len(wireGuardPeers(s.Lab, s.HV1)) }

	t.Log("a new host sends nothing in clear, and its key goes with it")
	third := s.Chassis("hv3", lab.Kiln)
	c := third.Plug("blue", "c", "10.0.0.3/24")
	c.Reaches(a)
	tap.ExpectEncrypted()
	eventually.True(t, "hv1 has two peers", func() bool { return peers() == 2 })
	third.Agent.Stop()
	s.SB("chassis-del hv3")
	eventually.True(t, "hv1 has one peer", func() bool { return peers() == 1 })
	c.CannotReach(a)

	t.Log("an ovn-controller is named, and there is no tunnel to it or from it")
	s.NB("set NB_Global . ipsec=false options:kiln-encryption=true")
	stock := s.Chassis("hv4", lab.Stock)
	d := stock.Plug("blue", "d", "10.0.0.4/24")
	s.HV1.AwaitOutput("status", "it has no WireGuard key")
	a.CannotReach(d)
	d.CannotReach(a)
	a.Reaches(b)
	tap.ExpectEncrypted()

	t.Log("it does not keep the others in clear, and they lose no packet while they wait for it")
	s.NB("set NB_Global . options:kiln-encryption=false")
	fixture.AwaitText(s.Lab, encryptionState(s.HV1), "!kiln-wg")
	a.Reaches(d)
	finish := a.KeepPinging(b.IPs()[0])
	s.NB("set NB_Global . options:kiln-encryption=true")
	for _, stage := range []string{"sending", "on"} {
		for _, h := range []*lab.Host{s.HV1, s.HV2} {
			h.AwaitOutput("status -o json", `"encryption": "`+stage+`"`)
		}
	}
	finish()
	fixture.AwaitText(s.Lab, func() string { return stock.Stock("ovs-appctl dpif/show") }, "!geneve")
	tap.Take()
	a.Reaches(b)
	a.CannotReach(d)
	d.CannotReach(a)
	tap.ExpectEncrypted()
}

func TestEncryptionBetweenJoinedClusters(t *testing.T) {
	needWireGuard(t)
	t.Parallel()
	l := lab.New(t)
	east, west := joinedClusters(l)
	here, there := east[0].Attach("here", ""), west[0].Attach("there", "")
	tap := l.Tap()
	here.Reaches(there)
	tap.ExpectClear()

	t.Log("a cluster that does not encrypt is cut off")
	west[0].Kiln("encryption on")
	for _, stage := range []string{"sending", "on"} {
		west[0].AwaitOutput("status -o json", `"encryption": "`+stage+`"`)
	}
	west[0].AwaitOutput("status", "it has no WireGuard key")
	east[1].AwaitOutput("status", "it takes only encrypted packets")
	here.CannotReach(there)

	east[0].Kiln("encryption on")
	awaitEncryption(l, east[0], true, "3/3")
	tap.Take()
	here.Reaches(there)
	there.Reaches(here)
	tap.ExpectEncrypted()
}

func wireGuardPeers(l *lab.Lab, h *lab.Host) (peers []wgtypes.Peer) {
	l.Check(h.Do(func() error {
		client, err := wgctrl.New()
		if err != nil {
			return err
		}
		defer client.Close()
		device, err := client.Device(wireguard.Link)
		if err == nil {
			peers = device.Peers
		}
		return err
	}))
	return peers
}
