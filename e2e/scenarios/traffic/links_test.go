package traffic

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

// annotate edits an object in the built-in store, as kubectl would in Kubernetes. An empty value removes the annotation.
func annotate(l *lab.Lab, h *lab.Host, kind, name, key, value string) {
	mutations := fmt.Sprintf(`["annotations", "delete", ["set", [%q]]]`, key)
	if value != "" {
		mutations += fmt.Sprintf(`, ["annotations", "insert", ["map", [[%q, %q]]]]`, key, value)
	}
	l.Run(lab.StockProgram("ovsdb-client"), "transact", "unix:"+cmp.Or(l.Store, h).Path("ovnsb_db.sock"), fmt.Sprintf(
		`["Kiln", {"op": "mutate", "table": "Object", "where": [["kind", "==", %q], ["name", "==", %q]], "mutations": [%s]}]`,
		kind, name, mutations))
}

const annotationPrefix = "ovn.kubernetes.io/"

// kernelCan reports whether some commands work on the two ends of a veth, named near and far.
func kernelCan(l *lab.Lab, program string, args ...string) bool {
	trial := l.Namespace("trial")
	defer trial.Delete()
	trial.IP("link add name near type veth peer name far")
	_, err := l.Try("", nil, program, append([]string{"-n", trial.Name}, args...)...)
	return err == nil
}

func TestAPodsLinkIsMirroredAndImpaired(t *testing.T) { fixture.InBothModes(t, checkAPodsLink) }

func checkAPodsLink(t *testing.T, l *lab.Lab) {
	h := l.Cluster(fixture.DualStack(""), "solo")[0]
	watched := h.Pod("ns/watched", "", `"ovn.kubernetes.io/mirror": "true"`)
	peer, third := h.Pod("ns/peer", "", ""), h.Pod("ns/third", "", "")
	mirrors := func() string { return h.Stock("ovs-vsctl --columns=name list Mirror") + h.IP("link show up") }
	fixture.AwaitText(l, mirrors, "kiln-mirror0", "mirror0: <")
	sniffer := l.Workload("sniffer")
	h.IP("link add link mirror0 name copies netns " + sniffer.Namespace.Name + " type macvlan mode passthru")
	sniffer.IP("link set copies name eth0", "link set eth0 arp off up")
	copies := sniffer.Wire()
	for _, ip := range watched.IPs() {
		copies.Sees(func() { peer.Pings(ip.String()) }, "DstIP="+ip.String())
		copies.Sees(func() { peer.Pings(ip.String()) }, "SrcIP="+ip.String())
	}
	peer.Reaches(third)
	if count := copies.Count("DstIP=" + third.IPs()[0].String()); count > 0 {
		t.Errorf("mirror0 has %d packets of Pods that are not mirrored", count)
	}
	annotate(l, h, "Pod", "watched", annotationPrefix+"mirror", "false")
	fixture.AwaitText(l, mirrors, "!kiln-mirror0")

	t.Log("a namespace's share of delayed packets")
	annotate(l, h, "Pod", "watched", annotationPrefix+"latency", "300")
	annotate(l, h, "Pod", "third", annotationPrefix+"limit", "9500")
	annotate(l, h, "Pod", "third", annotationPrefix+"latency", "300")
	annotate(l, h, "Pod", "peer", annotationPrefix+"loss", "lots")
	status := func() string { return h.Kiln("status") }
	fixture.AwaitText(l, status, "may add up to 10000 packets")
	h.AwaitOutput("get pods -o yaml", "is not a number of percent")
	peer.Reaches(third)

	if !kernelCan(l, "tc", "qdisc", "add", "dev", "near", "root", "netem") {
		fixture.AwaitText(l, status, "lacks the module sch_netem")
		peer.Reaches(watched)
		annotate(l, h, "Pod", "watched", annotationPrefix+"latency", "")
		annotate(l, h, "Pod", "third", annotationPrefix+"latency", "")
		annotate(l, h, "Pod", "third", annotationPrefix+"limit", "")
		fixture.AwaitText(l, status, "!sch_netem")
		return
	}
	awaitDelay := func(isSlow bool) {
		t.Helper()
		l.Await(func() error {
			began := time.Now()
			answer, err := peer.Ping(watched.IPs()[0], 64, 2*time.Second)
			if took := time.Since(began); err != nil || !strings.Contains(answer, "reply") || took >= 300*time.Millisecond != isSlow {
				return fmt.Errorf("a ping gets %q after %v: %w", answer, took, err)
			}
			return nil
		})
	}
	awaitDelay(true)
	annotate(l, h, "Pod", "watched", annotationPrefix+"loss", "100")
	fixture.AwaitText(l, func() string { return l.Run("tc", "-n", h.Namespace.Name, "qdisc") }, "loss 100%")
	peer.CannotPing(watched.IPs()[0].String())
	annotate(l, h, "Pod", "watched", annotationPrefix+"latency", "")
	annotate(l, h, "Pod", "watched", annotationPrefix+"loss", "")
	awaitDelay(false)
}

func TestANodeChoosesItsTunnelEndpoints(t *testing.T) {
	fixture.InBothModes(t, checkANodesTunnelEndpoints)
}

func checkANodesTunnelEndpoints(t *testing.T, l *lab.Lab) {
	hosts := l.Cluster(fixture.DualStack("")+fixture.Object("ProviderNetwork", "fast", "defaultInterface: eth1")+
		fixture.Object("Subnet", "storage", `cidrBlock: "10.1.0.0/24,fd01::/64", namespaces: [storage], nodeNetwork: fast`), "a", "b")
	a, b := hosts[0], hosts[1]
	l.Cable("fast", hosts...)
	for i, h := range hosts {
		h.IP(fmt.Sprintf("addr add 172.20.0.%d/24 dev eth1", i+1))
	}
	near, far := a.Pod("ns/near", "", ""), b.Pod("ns/far", "", "")
	disk, client := a.Pod("storage/disk", "", ""), b.Pod("storage/client", "", "")
	a.AwaitOutput("get providernetwork fast -o yaml", "ready: true")
	client.Reaches(disk)

	t.Log("a network that is routed to a host keeps its addresses")
	outside := fixture.NeighborOf(l, "outside", 100)
	outside.IP("route add 10.16.0.0/16 via " + a.Address)
	annotate(l, a, "Node", "a", "k8s.ovn.org/node-ingress-snat-exclude-subnets", `["198.51.100.100/32"]`)
	far.Serve(80)
	outside.Hears(fixture.At(far.IPs()[0], 80), "far sees 198.51.100.100")

	for i, h := range hosts {
		annotate(l, a, "Node", h.Name, annotationPrefix+"node_networks", fmt.Sprintf(`{"fast": "172.20.0.%d"}`, i+1))
	}
	if l.HasZones {
		a.AwaitOutput("get subnet storage", "a zone has one tunnel endpoint")
		fixture.AwaitText(l, func() string { return a.Kiln("status") }, `"fast" is left out, as a zone has one`)
	}
	a.SetUnderlay(false)
	if !l.HasZones {
		client.Reaches(disk)
	}
	far.CannotReach(near)

	t.Log("all tunnels move, and a bad edit leaves them there")
	for _, h := range hosts {
		annotate(l, a, "Node", h.Name, annotationPrefix+"tunnel_interface", "eth1")
		annotate(l, a, "Node", h.Name, annotationPrefix+"node_networks", "")
	}
	far.Reaches(near)
	annotate(l, a, "Node", "a", annotationPrefix+"tunnel_interface", "eth9")
	fixture.AwaitText(l, func() string { return a.Kiln("status") }, `no interface "eth9"`, "at 172.20.0.1;")
	if !l.HasZones {
		a.AwaitOutput("get subnet storage", `has no network "fast"`)
	}
	far.Reaches(near)
	fixture.AwaitText(l, func() string { return a.Kiln("get nodes -o yaml") }, "!not implemented")
}
