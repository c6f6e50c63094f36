package pods

import (
	"cmp"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

// findings returns what diagnose prints, whether or not it finds something.
func findings(h *lab.Host) func() string {
	return func() string { out, _ := h.TryKiln("diagnose"); return out }
}

func TestRunningPodsOutliveTheStore(t *testing.T) {
	fixture.InBothModes(t, checkRunningPodsOutliveTheStore)
}

func checkRunningPodsOutliveTheStore(t *testing.T, l *lab.Lab) {
	hosts := l.Cluster(fixture.DualStack("")+fixture.Object("Subnet", "lan", "cidrBlock: 172.20.0.0/24, provider: lan.ns")+
		fixture.Object("NetworkPolicy", "ns/friends",
			"podSelector: {matchLabels: {app: web}}, ingress: [{from: [{podSelector: {matchLabels: {app: friend}}}]}]"),
		"a", "b", "c")
	a, b, c := hosts[0], hosts[1], hosts[2]
	store, backup := cmp.Or(l.Store, a), l.Dir+"/backup"
	old, gone := a.Pod("ns/old", "", ""), b.Pod("ns/gone", "", "")
	store.Kiln("db backup " + backup)
	b.Detach(gone)
	// The heir has an address that the backup gives to a Pod which is gone.
	heir := b.Pod("ns/heir", "friend", fmt.Sprintf(`"ovn.kubernetes.io/ip_address": "%v"`, gone.IPs()[0]))
	web, absent := a.Pod("ns/web", "web", `"note": "kept"`), c.Pod("ns/absent", "", "")
	web.Serve(80)
	// This asks only for addresses, as macvlan would.
	_, err := l.Try(fmt.Sprintf(`{"cniVersion": "1.0.0", "name": "lan", "type": "macvlan", "ipam": {"type": "kiln", "provider": `+
		`"lan.ns", "socket": %q}}`,
		a.Path("kiln.sock")), []string{
		"CNI_COMMAND=ADD", "CNI_CONTAINERID=lan", "CNI_NETNS=" + old.Path(), "CNI_IFNAME=net1", "CNI_PATH=/",
	},
		"nsenter", "--net="+a.Namespace.Path(), lab.Binary())
	l.Check(err)
	pods := func() string { return store.Kiln("get pods -o yaml") }
	holds := func() {
		t.Helper()
		fixture.AwaitText(l, pods, "note: kept", "name: heir", "name: lan", "!name: gone")
		heir.Reaches(web)
		old.Reaches(heir)
		old.Hears(fixture.At(web.IPs()[0], 80), "silence")
	}

	t.Log("an older backup")
	store.Kiln("db restore " + backup)
	fresh := a.Pod("ns/fresh", "", "")
	holds()
	fresh.Reaches(absent)
	for _, w := range []*lab.Workload{old, heir, web, absent} {
		if w.IPs()[0] == fresh.IPs()[0] {
			t.Errorf("the address of %s was given again", w.Name)
		}
	}

	if l.HasZones {
		t.Log("a store that is lost, to which the hosts come back in another order")
		l.Manager.Stop()
		store.Agent.Stop()
		a.Agent.Stop()
		l.Check(os.RemoveAll(store.Path("data")))
		store.StartKiln()
		l.StartManager()
		fixture.AwaitText(l, func() string { out, _ := store.TryKiln("get pods"); return out }, "heir", "absent")
		a.StartKiln()
		holds()
		return
	}

	t.Log("a host that was away finds its Pod's address taken")
	c.Agent.Stop()
	a.AwaitReady()
	store.Kiln("db restore " + backup)
	holds()
	rival := a.Pod("ns/rival", "", fmt.Sprintf(`"ovn.kubernetes.io/ip_address": "%v"`, absent.IPs()[0]))
	c.StartKiln()
	fixture.AwaitText(l, findings(c), `Pod "ns/absent"`, "the store has lost its address", "is in use")
	a.Detach(rival)
	absent.Reaches(old) // the other way, old could still learn the rival's MAC
	fixture.AwaitText(l, findings(c), "!ns/absent")
}

func TestARestoreOpensNoNewerPolicy(t *testing.T) {
	fixture.InBothModes(t, checkARestoreOpensNoNewerPolicy)
}

func checkARestoreOpensNoNewerPolicy(t *testing.T, l *lab.Lab) {
	lenient := fixture.Object("NetworkPolicy", "ns/lenient", "podSelector: {}, ingress: [{}]")
	h := l.Cluster(lenient, "solo")[0]
	secret, stranger, friend := h.Pod("ns/secret", "secret", ""), h.Pod("ns/stranger", "", ""), h.Pod("ns/friend", "friend", "")
	holders := slices.Compact([]*lab.Host{cmp.Or(l.Store, h), h})
	for _, holder := range holders {
		holder.Kiln("db backup " + holder.Path("backup"))
	}
	stranger.Reaches(secret)
	holders[0].Publish(fixture.Object("NetworkPolicy", "ns/strict",
		"podSelector: {matchLabels: {app: secret}}, ingress: [{from: [{podSelector: {matchLabels: {app: friend}}}]}]"))
	fixture.AwaitText(l, func() string { return holders[0].Kiln("get networkpolicies") }, "strict", "!lenient")
	h.Detach(h.Pod("ns/fresh", "", ""))
	stranger.CannotReach(secret)
	finish := stranger.KeepSending(secret, netip.AddrPortFrom(secret.IPs()[0], 5000).String())
	for _, holder := range holders {
		files, err := filepath.Glob(holder.Path("backup/*.db"))
		l.Check(err)
		for _, file := range append(files, holder.Path("backup")) {
			holder.Kiln("db restore " + file)
			// A new Pod runs only once all roles have caught up.
			h.Detach(h.Pod("ns/fresh", "", ""))
			friend.Reaches(secret)
		}
	}
	t.Log("into empty databases, before the manifests are read")
	if l.HasZones {
		l.Manager.Stop()
		l.Store.Agent.Stop()
		l.Check(os.RemoveAll(l.Store.Path("data")))
		l.Store.StartKiln()
		fixture.AwaitText(l, func() string { out, _ := l.Store.TryKiln("get nodes"); return out }, "solo")
		l.Store.Kiln("db restore " + l.Store.Path("backup"))
		fixture.AwaitText(l, func() string { out, _ := h.TryKiln("status"); return out }, "are a backup's")
		l.StartManager()
	} else {
		h.Agent.Stop()
		l.Check(os.RemoveAll(h.Path("data")))
		h.StartKiln("--config", h.Path("kiln.yaml"), "--role=db,northd,node", "--manifests=")
		fixture.AwaitText(l, func() string { out, _ := h.TryKiln("chassis list"); return out }, h.TunnelIP)
		h.Kiln("db restore " + h.Path("backup"))
		fixture.AwaitText(l, func() string { out, _ := h.TryKiln("status"); return out }, "restored backup")
		h.Agent.Stop()
		h.StartKiln("--config", h.Path("kiln.yaml"))
	}
	h.AwaitReady()
	friend.Reaches(secret)
	if arrived := finish(); arrived > 0 {
		t.Errorf("%d datagrams passed a policy that was in the manifests all the time", arrived)
	}
}

func TestAVethThatIsDownIsMendedOrNamed(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	h := l.Cluster("", "solo")[0]
	outer, inner, peer := h.Pod("ns/outer", "", ""), h.Pod("ns/inner", "", ""), h.Pod("ns/peer", "", "")
	veth := strings.TrimSpace(h.Stock("ovs-vsctl --bare --columns=name find Interface external_ids:iface-id=outer.ns"))
	h.IP("link set " + veth + " down")
	inner.IP("link set eth0 down")
	fixture.AwaitText(l, func() string { out, _ := h.TryKiln("status"); return out }, `Pod "ns/inner"`, "!ns/outer")
	fixture.ExpectText(t, findings(h)(), "eth0 is down inside the container")
	peer.Reaches(outer)
	inner.IP("link set eth0 up")
	fixture.AwaitText(l, findings(h), "!ns/inner")

	h.Stock("ovs-vsctl remove Interface %s external_ids iface-id", veth)
	fixture.AwaitText(l, findings(h), `Pod "ns/outer"`, "has lost external_ids:iface-id")
	h.Stock("ovs-vsctl set Interface %s external_ids:iface-id=outer.ns", veth)
	fixture.AwaitText(l, findings(h), "!ns/outer")
}

func TestAnothersWrongEncapLeavesAHostOnJoin(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	h := l.Cluster("", "solo")[0]
	pod := h.Pod("ns/a", "", "")
	const own = "100.64.0.2"
	addresses := func() string { return h.IP("address show dev ovn0") }
	fixture.AwaitText(l, addresses, own+"/16")
	h.Stock("ovn-sbctl chassis-add wrong geneve %s", own)
	fixture.AwaitText(l, findings(h), "the tunnel endpoint "+own)
	fixture.AwaitText(l, addresses, own+"/32")
	fixture.AwaitText(l, func() string { return h.IP("route") }, "10.16.0.0/16 via")
	h.Itself().Pings(pod.IPs()[0].String())
}
