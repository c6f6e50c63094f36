package traffic

import (
	"testing"

	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

func TestASubnetsExternalGateway(t *testing.T) { fixture.InBothModes(t, checkASubnetsExternalGateway) }

func checkASubnetsExternalGateway(t *testing.T, l *lab.Lab) {
	const beyond, beyond6 = "tcp 203.0.113.1:80", "tcp [2001:db8:9::1]:80"
	const hops = `externalEgressGateway: "198.51.100.101,2001:db8:1::101", `
	manifest := func(settings string) string {
		return fixture.DualStack("natOutgoing: true") +
			fixture.Object("Subnet", "led", `cidrBlock: "10.1.0.0/24,fd01::/64", namespaces: [led], `+settings)
	}
	hosts := l.ClusterWith(map[string]string{"b": "node-labels: [k8s.ovn.org/egress-assignable=]"}, manifest(""), "a", "b")
	a := hosts[0]
	// Both routers have the addresses beyond, so an answer names the way that was taken.
	usual, gateway := fixture.NeighborOf(l, "usual", 100), fixture.NeighborOf(l, "gateway", 101)
	for _, router := range []*lab.Workload{usual, gateway} {
		router.IP("addr add 203.0.113.1/32 dev eth0", "addr add 2001:db8:9::1/128 dev eth0 nodad",
			"route add 10.1.0.0/24 via 198.51.100.1", "route add fd01::/64 via 2001:db8:1::1")
	}
	for _, h := range hosts {
		h.IP("route add 203.0.113.0/24 via 198.51.100.100", "route add 2001:db8:9::/64 via 2001:db8:1::100")
	}
	pod, other := a.Pod("led/pod", "", ""), a.Pod("ns/other", "", "")
	own, own6 := pod.IPs()[0].String(), pod.IPs()[1].String()
	pod.Hears(beyond, "usual sees "+own)
	routing := func() string {
		return a.IP("rule", "route show table all") + l.Run("ip", "-n", a.Namespace.Name, "-6", "rule")
	}

	fixture.Publish(hosts, manifest(hops+"policyRoutingPriority: 1000, policyRoutingTableID: 70000"))
	pod.Hears(beyond, "gateway sees "+own)
	pod.Hears(beyond6, "gateway sees "+own6)
	other.Hears(beyond, "usual sees 198.51.100.1")
	pod.Reaches(other)
	fixture.ExpectText(t, routing(), "1000:", "lookup 70000", "via 198.51.100.101 dev mgmt table 70000", "via 2001:db8:1::101")

	t.Log("neither the main table nor one that the host uses is taken over")
	a.IP("route add default via 198.51.100.100 table 9", "route add ::/0 via 2001:db8:1::100 table 9")
	for table, cause := range map[string]string{"254": "the table 254 is reserved", "9": "the routing table 9 has another use"} {
		fixture.Publish(hosts, manifest(hops+"policyRoutingTableID: "+table))
		a.AwaitOutput("get subnet led", cause)
		fixture.AwaitText(l, routing, "!70000", "!lookup 9 ", "default via 198.51.100.100 dev mgmt table 9")
		pod.Hears(beyond, "gateway sees "+own)
		other.Hears(beyond, "usual sees 198.51.100.1")
	}

	t.Log("a centralized Subnet goes there from its gateway Node, and an EgressIP goes first")
	gateway.IP("route replace 10.1.0.0/24 via 198.51.100.2")
	fixture.Publish(hosts, manifest(hops+"gatewayType: centralized, gatewayNode: b"))
	a.AwaitOutput("get subnet led -o yaml", "activateGateway: b")
	pod.Hears(beyond, "gateway sees "+own)
	fixture.Publish(hosts, manifest(hops)+fixture.Object("EgressIP", "fixed", "egressIPs: [198.51.100.50], "+fixture.Selecting("led")))
	pod.Hears(beyond, "usual sees 198.51.100.50")

	t.Log("a next hop that the host cannot reach does not open the host's own way")
	fixture.Publish(hosts, manifest("externalEgressGateway: 203.0.113.7"))
	a.AwaitOutput("get subnet led", "on the host a: its externalEgressGateway: the next hop 203.0.113.7 is on none")
	pod.Hears(beyond, "silence")
	pod.Hears(beyond6, "usual sees "+own6)

	t.Log("nor does a typo")
	fixture.Publish(hosts, manifest("externalEgressGateway: 198.51.100.1o1"))
	a.AwaitOutput("get subnet led", "so the Subnet has no way out")
	pod.Hears(beyond6, "silence")
	pod.Hears(beyond, "silence")

	fixture.Publish(hosts, manifest(""))
	pod.Hears(beyond, "usual sees "+own)
	fixture.AwaitText(l, routing, "!fwmark", "!via 198.51.100.101")
}
