package traffic

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

func namespace(name, metadata string) string {
	return fmt.Sprintf("---\n{apiVersion: v1, kind: Namespace, metadata: {name: %s, %s}}\n", name, metadata)
}

func hostState(l *lab.Lab, h *lab.Host) func() string {
	return func() string {
		return l.Run("ip", "netns", "exec", h.Namespace.Name, "nft", "list ruleset") + h.IP("rule", "route show table all", "link") +
			h.Stock("ovsdb-client dump unix:%s OVN_Northbound", h.Path("ovnnb_db.sock"))
	}
}

func TestEgressIPs(t *testing.T) { fixture.InBothModes(t, checkEgressIPs) }

func checkEgressIPs(t *testing.T, l *lab.Lab) {
	base := fixture.DualStack("natOutgoing: true")
	hosts := l.ClusterWith(map[string]string{
		"b": "node-labels: [k8s.ovn.org/egress-assignable=]", "c": "node-labels: [k8s.ovn.org/egress-assignable=]",
	}, base, "a", "b", "c")
	a, b, c, outside := hosts[0], hosts[1], hosts[2], fixture.NeighborOf(l, "outside", 100)
	chosen, other := a.Pod("ns/chosen", "web", ""), a.Pod("ns/other", "db", "")
	const address = "198.51.100.50"
	fixed := base + fixture.Object("EgressIP", "fixed",
		`egressIPs: [198.51.100.50, "2001:db8:1::50"], podSelector: {matchLabels: {app: web}}, `+fixture.Selecting("ns"))
	fixture.Publish(hosts, fixed)
	chosen.Hears(fixture.Far, "outside sees "+address)
	chosen.Hears(fixture.Far6, "outside sees 2001:db8:1::50")
	other.Hears(fixture.Far, "outside sees 198.51.100.1")
	chosen.Reaches(other)
	fixture.ExpectText(t, a.Kiln("trace ns/chosen 198.51.100.100 tcp 80"), "the way out was chosen by EgressIP fixed")

	t.Log("a rival and an address that fits nowhere change nothing")
	fixture.Publish(hosts, fixed+fixture.Object("EgressIP", "rival",
		"egressIPs: [198.51.100.50], "+fixture.Selecting("ns"))+fixture.Object("EgressIP", "astray",
		"egressIPs: [203.0.113.9], "+fixture.Selecting("ns")))
	a.AwaitOutput("get egressip rival", `EgressIP "fixed" has the address`)
	a.AwaitOutput("get egressip astray", "no Node is left for 203.0.113.9")
	other.Hears(fixture.Far, "outside sees 198.51.100.1")

	moves := func(to *lab.Host, cause func()) {
		t.Helper()
		began := time.Now()
		cause()
		a.AwaitOutput("get egressip fixed", " "+to.Name+","+to.Name+" ")
		t.Logf("it moved to %s after %v", to.Name, time.Since(began))
		chosen.Hears(fixture.Far, "outside sees "+address)
		chosen.Hears(fixture.Far6, "outside sees 2001:db8:1::50")
		l.Await(func() error {
			if macs := fixture.Answering(outside, address); len(macs) != 1 ||
				!strings.Contains(to.IP("link show mgmt"), strings.ReplaceAll(macs[0], " ", ":")) {
				return fmt.Errorf("%q answer, and not only %s", macs, to.Name)
			}
			return nil
		})
	}
	moves(b, func() { c.Kiln("chassis drain c") })
	moves(c, func() { c.Kiln("chassis undrain c"); b.Kiln("chassis drain b") })
	b.Kiln("chassis undrain b")

	t.Log("the holder's kiln hangs, while its kernel and Open vSwitch go on")
	moves(b, func() { c.Agent.Signal(syscall.SIGSTOP) })
	c.Agent.Signal(syscall.SIGCONT)
	c.AwaitReady()

	t.Log("the holder is cut off from the cluster, and not from the outside")
	fixture.AwaitText(l, func() string { return a.Kiln("get nodes -o yaml") }, "!kiln/silent")
	moves(c, func() {
		b.SetUnderlay(false)
		b.IP("route add blackhole "+a.Address, "route add blackhole "+c.Address, "route add blackhole "+cmp.Or(l.Store, b).Address)
	})
	b.SetUnderlay(true)
	b.IP("route flush type blackhole")

	fixture.Publish(hosts, base)
	chosen.Hears(fixture.Far, "outside sees 198.51.100.1")
	fixture.AwaitText(l, hostState(l, c), "!"+address, "!kiln_exit")
}

func TestEgressFirewallsNamesAndMarks(t *testing.T) {
	fixture.InBothModes(t, checkEgressFirewallsNamesAndMarks)
}

func checkEgressFirewallsNamesAndMarks(t *testing.T, l *lab.Lab) {
	base := fixture.DualStack("natOutgoing: true") + fixture.Object("Service", "ns/web",
		"clusterIP: 10.96.0.1, selector: {app: web}, ports: [{port: 80}]")
	hosts := l.ClusterWith(map[string]string{"solo": "dns-servers: 198.51.100.100"}, base, "solo")
	h, one, _, _ := hosts[0], fixture.NeighborOf(l, "one", 100), fixture.NeighborOf(l, "two", 101), fixture.NeighborOf(l, "three", 102)
	const two, three = "tcp 198.51.100.101:80", "tcp 198.51.100.102:80"
	records := one.ServeDNS()
	records("api.example. 1 A 198.51.100.101", "a.wild.example. 1 A 198.51.100.102", "b.a.wild.example. 1 AAAA 2001:db8:1::102")
	pod, web, free := h.Pod("ns/pod", "", ""), h.Pod("ns/web", "web", ""), h.Pod("other/free", "", "")
	web.Serve(80)
	one.Serve(81)
	h.Itself().Serve(80)
	const denyAll = `{type: Deny, to: {cidrSelector: 0.0.0.0/0}}, {type: Deny, to: {cidrSelector: "::/0"}}`
	firewall := func(rules string) string {
		return base + fixture.Object("EgressFirewall", "ns/default", "egress: ["+rules+denyAll+"]")
	}
	fixture.Publish(hosts,
		firewall(`{type: Deny, to: {cidrSelector: 198.51.100.100/32}, ports: [{protocol: TCP, port: 81}]}, {type: Allow, to: `+
			`{cidrSelector: 198.51.100.100/32}},
  {type: Allow, to: {dnsName: API.example.}}, {type: Allow, to: {dnsName: "*.wild.example"}}, {type: Allow, to: {nodeSelector: {}}},`))
	pod.Hears(three, "silence")
	pod.Hears(two, "two sees 198.51.100.1")
	pod.Hears(fixture.Far, "one sees 198.51.100.1")
	pod.Hears("tcp 198.51.100.100:81", "silence")
	pod.Hears(fixture.Far6, "silence")
	free.Hears(fixture.Far6, "one sees 2001:db8:1::1")
	pod.Hears("tcp 10.96.0.1:80", "web sees "+pod.IPs()[0].String())
	pod.Hears("tcp "+strings.Fields(strings.ReplaceAll(h.Kiln("get node solo"), ",", " "))[6]+":80", "solo sees "+pod.IPs()[0].String())
	fixture.ExpectText(t, h.Kiln("trace ns/pod 198.51.100.100 tcp 81"), "dropped by EgressFirewall ns/default (egress[0])")
	h.AwaitOutput("get egressfirewalls -o yaml", "EgressFirewall Rules applied")

	t.Log("a wildcard covers one label, once a Pod has asked")
	pod.Lookup("198.51.100.100", "b.a.wild.example.")
	pod.Lookup("198.51.100.100", "a.wild.example.")
	pod.Hears(three, "three sees 198.51.100.1")
	pod.Hears("tcp [2001:db8:1::102]:80", "silence")

	t.Log("a record changes")
	records("api.example. 1 AAAA 2001:db8:1::100", "b.a.wild.example. 1 AAAA 2001:db8:1::102")
	pod.Hears(fixture.Far6, "one sees 2001:db8:1::1")
	pod.Hears(two, "silence")

	t.Log("an admin policy's names, which cannot open the firewall")
	admin := fixture.Object("AdminNetworkPolicy", "names", `priority: 1, subject: {namespaces: {}}, egress: [
  {action: Allow, to: [{domainNames: ["*.wild.example"]}, {networks: [198.51.100.100/32]}]}, {action: Deny, to: [{networks: [0.0.0.0/0, `+
		`"::/0"]}]}]`)
	fixture.Publish(hosts, firewall("")+admin)
	free.Hears(fixture.Far6, "silence")
	h.AwaitOutput("get node solo -o yaml", "**.wild.example")
	l.Await(func() error {
		free.Lookup("198.51.100.100", "b.a.wild.example.")
		if got := free.Ask("tcp [2001:db8:1::102]:80"); got != "three sees 2001:db8:1::1" {
			return fmt.Errorf("it hears %s", got)
		}
		return nil
	})
	pod.Hears(fixture.Far, "silence")

	t.Log("marks")
	fixture.Publish(hosts, base+fixture.Object("EgressQoS", "ns/default",
		"egress: [{dscp: 46, dstCIDR: 198.51.100.100/32, podSelector: {matchLabels: {app: web}}}, {dscp: 10}]"))
	wire := one.Wire()
	marks := func(from *lab.Workload, to string, words ...string) {
		wire.Sees(func() { from.Ask(strings.Replace(to, "tcp", "udp", 1)) }, append(words, "DstPort=80")...)
	}
	marks(web, fixture.Far, "TOS=184 ")
	marks(pod, fixture.Far, "TOS=40 ")
	marks(web, fixture.Far6, "TrafficClass=40 ")
	wire.Count()
	marks(free, fixture.Far, "TOS=0 ")
	fixture.Publish(hosts, base)
	fixture.AwaitText(l, hostState(l, h), "!EgressQoS", "!EgressFirewall", "!kiln_names", "!kiln_inside")
	fixture.AwaitText(l, func() string { return h.Kiln("get node solo -o yaml") }, "!example")
}

// routerTo makes a neighbour of the hosts answer for the far addresses, as a router in front of them would.
func routerTo(w *lab.Workload, host int) {
	w.IP("addr add 203.0.113.1/32 dev lo", "addr add 2001:db8:9::1/128 dev lo",
		fmt.Sprintf("route add 10.16.0.0/16 via 198.51.100.%d", host), fmt.Sprintf("route add fd00:16::/64 via 2001:db8:1::%d", host))
}

func TestExternalGateways(t *testing.T) { fixture.InBothModes(t, checkExternalGateways) }

func checkExternalGateways(t *testing.T, l *lab.Lab) {
	base := fixture.DualStack("natOutgoing: true")
	hosts := l.Cluster(base, "solo")
	h, one, two := hosts[0], fixture.NeighborOf(l, "one", 100), fixture.NeighborOf(l, "two", 101)
	var daemons []*lab.Process
	for _, w := range []*lab.Workload{one, two} {
		routerTo(w, 1)
		daemons = append(daemons, w.StartFRR("bfdd",
			"bfd\n peer 198.51.100.1\n !\n peer 2001:db8:1::1 local-address "+w.IPs()[1].String()+"\n !\n"))
	}
	pod, free := h.Pod("ns/pod", "", ""), h.Pod("other/free", "", "")
	pod.Serve(80)
	var hops []string
	for _, ip := range slices.Concat(one.IPs(), two.IPs()) {
		hops = append(hops, fmt.Sprintf(`{ip: "%v", bfdEnabled: true}`, ip))
	}
	policy := func(name string) string {
		return fixture.Object("AdminPolicyBasedExternalRoute", name,
			"from: {"+fixture.Selecting("ns")+"}, nextHops: {static: ["+strings.Join(hops, ",")+"]}")
	}
	fixture.Publish(hosts, base+policy("first"))
	const beyond, beyond6 = "tcp 203.0.113.1:80", "tcp [2001:db8:9::1]:80"
	v4, v6 := " sees "+pod.IPs()[0].String(), " sees "+pod.IPs()[1].String()
	pod.Hears(beyond, "one"+v4, "two"+v4)
	pod.Hears(beyond6, "one"+v6, "two"+v6)
	free.Hears(fixture.Far, "one sees 198.51.100.1")
	pod.Reaches(free)
	fixture.ExpectText(t, h.Kiln("trace ns/pod 203.0.113.1 tcp 80"), "chosen by AdminPolicyBasedExternalRoute first")

	t.Log("answers go back the way that the question came")
	for _, w := range []*lab.Workload{one, two} {
		w.IP("route replace 10.16.0.0/16 via 198.51.100.1 src 203.0.113.1")
		w.Hears(fixture.At(pod.IPs()[0], 80), "pod sees 203.0.113.1")
		for range 8 {
			fixture.ExpectText(t, w.Ask(fixture.At(pod.IPs()[0], 80)), "pod sees")
		}
	}
	fixture.Publish(hosts, base+policy("first")+policy("second"))
	h.AwaitOutput("get adminpolicybasedexternalroute second", "the policy first has the namespace ns already")

	t.Log("a gateway whose BFD ends is dropped, though it still routes")
	daemons[0].Kill()
	h.AwaitOutput("status", "the next hop 198.51.100.100 does not answer BFD")
	pod.Hears(beyond, "two"+v4)
	h.AwaitOutput("status", "the next hop 2001:db8:1::100 does not answer BFD")
	pod.Hears(beyond6, "two"+v6)
	daemons[1].Kill()
	pod.Hears(fixture.Far, "silence")

	fixture.Publish(hosts, base)
	pod.Hears(fixture.Far, "one sees 198.51.100.1")
	fixture.AwaitText(l, hostState(l, h), "!fwmark", "!chain steer", "!via 198.51.100.10", "!kiln_exit")
}

// TestTheOrderOfWaysOut gives one Pod all of them, and takes them away from the first to the last.
func TestTheOrderOfWaysOut(t *testing.T) { fixture.InBothModes(t, checkTheOrderOfWaysOut) }

func checkTheOrderOfWaysOut(t *testing.T, l *lab.Lab) {
	hosts := l.ClusterWith(map[string]string{"b": "node-labels: [k8s.ovn.org/egress-assignable=]"}, fixture.DualStack("natOutgoing: true"),
		"a",
		"b")
	outside := fixture.NeighborOf(l, "outside", 100)
	routerTo(outside, 1)
	l.Physical("ext", hosts...).Outsider("router", "172.20.0.1/24", "198.51.100.100/32").Serve(80)
	pod := hosts[0].Pod("ns/pod", "", "")
	steps := []struct{ manifest, answer, decider string }{
		{
			fixture.Object("EgressFirewall", "ns/default", "egress: [{type: Deny, to: {cidrSelector: 0.0.0.0/0}}]"), "silence",
			"dropped by EgressFirewall",
		},
		{fixture.Object("NetworkPolicy", "ns/shut", "podSelector: {}, policyTypes: [Egress]"), "silence", "dropped by NetworkPolicy"},
		{
			fixture.Object("EgressIP", "fixed", "egressIPs: [198.51.100.50], "+fixture.Selecting("ns")), "outside sees 198.51.100.50",
			"chosen by EgressIP",
		},
		{
			fixture.Object("AdminPolicyBasedExternalRoute", "hops",
				"from: {"+fixture.Selecting("ns")+"}, nextHops: {static: [{ip: 198.51.100.100}]}"),
			"outside sees " + pod.IPs()[0].String(), "chosen by AdminPolicyBased",
		},
		{fixture.Object("Vlan", "flat", "provider: ext") + fixture.Object("Subnet", "external", "cidrBlock: 172.20.0.0/24, vlan: flat") +
			fixture.Object("VpcEgressGateway", "ns/gw",
				"externalSubnet: external, externalIPs: [172.20.0.9], selectors: [{"+fixture.Selecting("ns")+"}]"),
			"router sees 172.20.0.9", "chosen by VpcEgressGateway"},
		{
			fixture.DualStack("natOutgoing: true, gatewayType: centralized, gatewayNode: b"), "outside sees 198.51.100.2",
			"chosen by Subnet ovn-default",
		},
		{"", "outside sees 198.51.100.1", "chosen by Node a"},
	}
	for i, step := range steps {
		manifest := ""
		for _, rest := range steps[i:] {
			manifest += rest.manifest
		}
		if manifest == "" {
			manifest = fixture.DualStack("natOutgoing: true")
		}
		fixture.Publish(hosts, manifest)
		hosts[0].AwaitOutput("trace ns/pod 198.51.100.100 tcp 80", step.decider)
		pod.Hears(fixture.Far, step.answer)
	}
}
