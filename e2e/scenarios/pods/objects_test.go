package pods

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/insomniacslk/dhcp/dhcpv4"

	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

func TestHostsAndTheWayOut(t *testing.T) { fixture.InBothModes(t, checkHostsAndTheWayOut) }

func checkHostsAndTheWayOut(t *testing.T, l *lab.Lab) {
	hosts := l.Cluster(fixture.DualStack("natOutgoing: true"), "a", "b", "c")
	outside, pod := fixture.OutsideOf(l), hosts[0].Pod("ns/pod", "", "")
	const far, far6 = "tcp 198.51.100.4:80", "tcp [2001:db8:1::4]:80"
	for _, h := range hosts {
		h.Itself().Pings(pod.IPs()[0].String(), pod.IPs()[1].String())
		pod.Pings(h.TunnelIP)
	}
	pod.Hears(far, "outside sees 198.51.100.1")
	pod.Hears(far6, "outside sees 2001:db8:1::1")

	t.Log("what others remove comes back")
	l.Run("ip", "netns", "exec", hosts[0].Namespace.Name, "nft", "flush ruleset")
	hosts[0].IP("route flush dev ovn0")
	pod.Hears(far, "outside sees 198.51.100.1")

	t.Log("without translation")
	outside.IP("route add 10.16.0.0/16 via 198.51.100.1")
	fixture.Publish(hosts,
		fixture.DualStack("natOutgoing: true, natOutgoingPolicyRules: [{match: {dstIPs: 198.51.100.4/32}, action: forward}]"))
	pod.Hears(far, "outside sees "+pod.IPs()[0].String())
	pod.Hears(far6, "outside sees 2001:db8:1::1")

	t.Log("centralized")
	// A gateway without a default route would report itself.
	for _, h := range hosts {
		h.IP("route add default via 198.51.100.4")
	}
	const centralized = `natOutgoing: true, gatewayType: centralized, gatewayNode: "b,c"`
	fixture.Publish(hosts, fixture.DualStack(centralized+", enableEcmp: true"))
	pod.Hears(far, "outside sees 198.51.100.2", "outside sees 198.51.100.3")
	fixture.Publish(hosts, fixture.DualStack(centralized))
	fixture.AwaitText(l, func() string { return hosts[0].Kiln("get subnet ovn-default -o yaml") }, "!enableEcmp")
	if strings.Contains(hosts[0].Kiln("get subnet ovn-default -o yaml"), "activateGateway: c") {
		hosts[1], hosts[2] = hosts[2], hosts[1]
	}
	pod.Hears(far, "outside sees "+hosts[1].Address)
	hosts[1].Agent.Kill()
	hosts[1].SetUnderlay(false)
	cut := time.Now()
	hosts[0].AwaitOutput("get subnet ovn-default -o yaml", "activateGateway: "+hosts[2].Name)
	t.Logf("the other gateway was chosen after %v", time.Since(cut))
	pod.Hears(far, "outside sees "+hosts[2].Address)
	pod.Hears(far6, "outside sees 2001:db8:1::"+strings.TrimPrefix(hosts[2].Address, "198.51.100."))
}

func TestServiceObjects(t *testing.T) { fixture.InBothModes(t, checkServiceObjects) }

func checkServiceObjects(t *testing.T, l *lab.Lab) {
	service := func(name string, n int, spec string) string {
		return fixture.Object("Service", "ns/"+name, fmt.Sprintf(`clusterIPs: [10.96.0.%d, "fd00:96::%[1]d"], type: NodePort, %s,
  ports: [{name: t, port: 80, targetPort: 8080, nodePort: 3000%[1]d}, {name: u, protocol: UDP, port: 80, targetPort: 8080, nodePort: `+
			`3000%[1]d}]`, n, spec))
	}
	hosts := l.Cluster(fixture.DualStack("natOutgoing: true")+service("web", 1,
		"selector: {app: web}, externalIPs: [203.0.113.1]")+service("none",
		2, "selector: {app: none}")+
		service("local", 3, "selector: {app: web}, externalTrafficPolicy: Local, internalTrafficPolicy: Local")+
		service("sticky", 4, "selector: {app: web}, sessionAffinity: ClientIP")+service("self", 5, "selector: {app: client}"), "a", "b",
		"c")
	outside := fixture.OutsideOf(l)
	client, one, two := hosts[0].Pod("ns/client", "client", ""), hosts[0].Pod("ns/one", "web", ""), hosts[1].Pod("ns/two", "web", "")
	for _, w := range []*lab.Workload{client, one, two} {
		w.Serve(8080)
	}
	both := func(from any) []string { return []string{fmt.Sprint("one sees ", from), fmt.Sprint("two sees ", from)} }
	client.Hears("tcp 10.96.0.1:80", both(client.IPs()[0])...)
	client.Hears("udp [fd00:96::1]:80", both(client.IPs()[1])...)
	client.Hears("tcp 10.96.0.2:80", "refused")
	client.Hears("tcp 10.96.0.3:80", both(client.IPs()[0])[0])
	client.Hears("tcp 10.96.0.5:80", "client sees 10.96.0.5")
	fixture.AwaitOneBackend(l, client, "tcp 10.96.0.4:80")

	t.Log("from hosts, and from outside")
	onJoin := strings.Fields(strings.ReplaceAll(hosts[2].IP("addr show dev ovn0"), "/", " "))
	joinIP := onJoin[slices.Index(onJoin, "inet")+1]
	hosts[2].Itself().Hears("tcp 10.96.0.1:80", both(joinIP)...)
	outside.Hears("tcp 198.51.100.3:30001", both("198.51.100.4")...)
	outside.Hears("udp 198.51.100.3:30001", both("198.51.100.4")...)
	client.Hears("tcp 198.51.100.3:30001", both(client.IPs()[0])...)
	client.Hears("tcp 198.51.100.3:30005", "client sees 10.96.0.5")
	fixture.AwaitOneBackend(l, client, "tcp 198.51.100.3:30004")
	fixture.AwaitOneBackend(l, outside, "tcp 198.51.100.3:30004")
	outside.IP("route add 203.0.113.1 via 198.51.100.3")
	outside.Hears("tcp 203.0.113.1:80", both("198.51.100.4")...)
	outside.Hears("tcp 198.51.100.2:30003", "two sees 198.51.100.4")
	outside.Hears("tcp [2001:db8:1::2]:30003", "two sees 2001:db8:1::4")
	outside.Hears("tcp 198.51.100.3:30003", "silence")

	hosts[1].Detach(two)
	client.Hears("tcp 10.96.0.1:80", both(client.IPs()[0])[0])
}

func TestServicesComeAndGoWithoutCostingAPacket(t *testing.T) {
	t.Parallel()
	// With many routes, a reload of them in Open vSwitch lasts long enough to meet a ping.
	const count, step, rounds = 200, 20, 8
	addresses := func(n int) (v4, v6 netip.Addr) {
		return netip.AddrFrom4([4]byte{10, 96, byte(n / 100), byte(n%100 + 1)}), netip.MustParseAddr(fmt.Sprint("fd00:96::1:", n))
	}
	manifest := func(first int) string {
		return fixture.DualStack("") + fixture.ListOf(count, "", func(i int) string {
			v4, v6 := addresses(first + i - 1)
			return fixture.Object("Service", fmt.Sprint("ns/s", first+i-1),
				fmt.Sprintf(`clusterIPs: [%v, "%v"], selector: {app: web}, ports: [{port: 80}]`, v4, v6))
		})
	}
	l := lab.New(t)
	hosts := l.Cluster(manifest(0), "a", "b")
	h, client, web := hosts[0], hosts[0].Pod("ns/client", "", ""), hosts[1].Pod("ns/web", "web", "")
	web.Serve(80)
	expectServed := func(n int) {
		v4, v6 := addresses(n)
		fixture.AwaitText(l, func() string { return h.Itself().Ask(fixture.At(v4, 80)) }, "web sees 100.64.")
		fixture.AwaitText(l, func() string { return h.Itself().Ask(fixture.At(v6, 80)) }, "web sees fd00:64:")
	}
	routes := func() string { return h.IP("route show table all dev ovn0") }
	expectServed(0)

	t.Log("a route in the main table stays there, until its Service goes")
	h.Agent.Stop()
	h.IP("route flush table all 10.96.0.1/32", "route add 10.96.0.1 via 100.64.0.1 proto 107")
	h.StartKiln()
	h.AwaitReady()
	h.IP("route flush table all 10.96.0.2/32")
	expectServed(1)
	fixture.ExpectText(t, h.IP("route show dev ovn0"), "10.96.0.1 via")

	finish := client.KeepPinging(web.IPs()[0])
	for first := step; first <= rounds*step; first += step {
		fixture.Publish(hosts, manifest(first)+fixture.Object("Service", "ns/s0",
			"clusterIP: 10.96.0.1, selector: {app: web}, ports: [{port: 80}]"))
		expectServed(first + count - 1)
	}
	finish()
	fixture.Publish(hosts, manifest(count))
	fixture.AwaitText(l, routes, "10.96.2.1 via", "!10.96.0.", "!10.96.1.", "!fd00:96::1:0 ")

	t.Log("the rules come back")
	l.Run("ip", "-n", h.Namespace.Name, "-4", "rule", "flush", "priority", "32765")
	l.Run("ip", "-n", h.Namespace.Name, "-6", "rule", "flush", "priority", "32765")
	expectServed(count)
}

func TestVpcsAndTheirSubnets(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	subnet := func(name, vpc, cidr, more string) string {
		return fixture.Object("Subnet", name, fmt.Sprintf("vpc: %s, cidrBlock: %s, namespaces: [%s], %s", vpc, cidr, name, more))
	}
	common := subnet("red", "east", "10.1.0.0/24", "") + subnet("twin", "west", "10.1.0.0/24", "") + subnet("blue", "west", "10.2.0.0/24",
		"") +
		fixture.Object("IPPool", "few", "subnet: red, ips: [10.1.0.50]") + subnet("open", "east", "10.4.0.0/24", "")
	hosts := l.Cluster(common+fixture.Object("Vpc", "east", "")+fixture.Object("Vpc", "west", "")+subnet("shut", "east", "10.3.0.0/24",
		"private: true, allowSubnets: [10.4.0.0/24]"), "solo")
	h := hosts[0]
	red, twin, blue := h.Pod("red/red", "", `"ovn.kubernetes.io/ip_pool": "few"`),
		h.Pod("twin/twin", "", `"ovn.kubernetes.io/ip_address": "10.1.0.50"`), h.Pod("blue/blue", "", "")
	shut, open := h.Pod("shut/shut", "", ""),
		h.Pod("open/open", "", `"ovn.kubernetes.io/routes": "[{\"dst\": \"10.9.0.0/16\", \"gw\": \"10.4.0.254\"}]"`)
	fixture.ExpectText(t, open.IP("route"), "10.9.0.0/16 via 10.4.0.254")
	red.Serve(80)
	twin.Serve(80)
	blue.Hears("tcp 10.1.0.50:80", "twin sees 10.2.0.2")
	open.Hears("tcp 10.1.0.50:80", "red sees 10.4.0.2")
	open.Reaches(shut)
	red.CannotReach(shut)
	open.CannotReach(blue)

	peer := func(name, other string, own, far int, cidr string) string {
		return fixture.Object("Vpc", name,
			fmt.Sprintf("vpcPeerings: [{remoteVpc: %s, localConnectIP: 169.254.0.%d/30}], staticRoutes: [{cidr: "+
				"%s, nextHopIP: 169.254.0.%d}]", other, own, cidr, far))
	}
	fixture.Publish(hosts, common+peer("east", "west", 1, 2, "10.2.0.0/24")+peer("west", "east", 2, 1, "10.4.0.0/24")+
		subnet("shut", "east", "10.3.0.0/24",
			`acls: [{direction: to-lport, priority: 2000, match: "ip4.src == 10.4.0.0/24", action: drop}]`))
	open.Reaches(blue)
	red.Reaches(shut)
	open.CannotReach(shut)
}

func TestAPodsOptionsAndItsSubnetsDHCP(t *testing.T) {
	t.Parallel()
	h := lab.New(t).Cluster(fixture.DualStack("enableDHCP: true, mtu: 1300"), "solo")[0]
	const key = `"ovn.kubernetes.io/`
	free, slow, held := h.Pod("ns/free", "", ""), h.Pod("ns/slow", "", key+`ingress_rate": "1"`),
		h.Pod("ns/held", "", key+`port_security": "true"`)
	fixture.ExpectText(t, fixture.AskDHCPv4(free, dhcpv4.MessageTypeDiscover), "your IP: "+free.IPs()[0].String(), "Router: 10.16.0.1")
	fixture.ExpectText(t, free.IP("link show eth0"), "mtu 1300")

	// The ping after each batch keeps the queues on the way from overflowing. All of them are 20 s of the limit.
	const batches, batch = 100, 20
	arrive := func(from, to *lab.Workload) uint64 {
		out, before := from.Wire(), to.Received()
		for range batches {
			for range batch {
				out.SendIP(to.MAC, from.IPs()[0].String(), to.IPs()[0].String(), layers.IPProtocolUDP, &layers.UDP{SrcPort: 9, DstPort: 9},
					gopacket.Payload(make([]byte, 1200)))
			}
			from.Pings("10.16.0.1")
		}
		return to.Received() - before
	}
	if unlimited, limited := arrive(slow, free), arrive(free, slow); limited < batch || limited > unlimited*3/4 {
		t.Errorf("%d packets pass with the limit, and %d without", limited, unlimited)
	}
	for _, w := range []*lab.Workload{slow, held} {
		w.Reaches(free)
		w.IP("addr add 10.16.7.7/32 dev eth0")
		if w.Delivers("10.16.7.7", free, free.IPs()[0].String()) {
			t.Errorf("%s may send from another address", w.Name)
		}
	}
}
