package judge_test

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"kiln/agent/node/hostnet"
	"kiln/agent/objects"
	of "kiln/datapath/openflow"
	"kiln/e2e/judge"
)

const (
	withProbes    = objects.AnnotationHealthCheck + ": 'true'"
	checksTable   = "Load_Balancer_Health_Check"
	bothAddresses = "clusterIPs: [10.96.0.9, 'fd00:96::9']"
)

func shopPod(c *judge.Cluster, path, host string) {
	key := objects.KindPod.At(path)
	c.Apply(fmt.Sprintf("{kind: Pod, metadata: {name: %s, namespace: %s, labels: {app: shop}}, spec: {nodeName: %s}}",
		key.Name, key.Namespace, host))
}

func expectChecks(t *testing.T, c *judge.Cluster, want int) {
	t.Helper()
	if got := c.Rows(checksTable); got != want {
		t.Errorf("there are %d health checks, not %d", got, want)
	}
}

func TestAServiceHasItsBackendsProbed(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		key := objects.KindService.At("ns/shop")
		ask := func(value string) {
			c.Apply(annotated(objects.KindService, "ns/shop", objects.AnnotationHealthCheck+": '"+value+"'",
				bothAddresses+", type: NodePort, selector: {app: shop}, ports: [{port: 80, nodePort: 30080}]"))
		}
		expectBackends := func(want string) {
			t.Helper()
			for _, p := range []judge.Packet{
				{From: "ns/client", To: "10.96.0.9", Port: 80},
				{From: "ns/client", To: "fd00:96::9", Port: 80, IPv6: true},
				{From: "ns/client", To: hostB, Port: 30080},
				{From: outsider, To: hostA, Port: 30080, Via: "a"},
			} {
				if got := reached(c, p); got != want {
					t.Errorf("%+v gets %s, not %s\n%s", p, got, want, c.Problems())
				}
			}
		}
		shopPod(c, "ns/one", "a")
		shopPod(c, "ns/two", "b")
		c.Pod("ns/client", "a", "")
		ask("true")
		expectBackends("one,two")
		if c.Mode == judge.Zones {
			expect(t, c.Ready(key), string(objects.ReasonNotInZones), "no backend is probed")
			expectChecks(t, c, 0)
			return
		}
		expect(t, c.Ready(key), "Ready")
		for _, upset := range []func(){func() {}, c.Restart, c.LoseDatabases} {
			upset()
			c.Settle()
			c.FailProbes("ns/one")
			expectBackends("two")
		}
		if problems := c.Problems(); problems != "" {
			t.Errorf("a healthy cluster has the problems %q", problems)
		}

		c.Apply(annotated(objects.KindService, "ns/local", withProbes,
			"type: LoadBalancer, externalTrafficPolicy: Local, selector: {app: shop}, ports: [{port: 80}]"))
		expect(t, c.Problems(), "", "ns/local", "still get failed backends")
		c.Delete(objects.KindService.At("ns/local"))

		t.Log("a bad value leaves it served")
		ask("yes")
		expect(t, c.Ready(key), "InvalidRequest", `"yes"`)
		expectBackends("one,two")
		expectChecks(t, c, 0)
		ask("false")
		expect(t, c.Ready(key), "Ready")
	})
}

func TestATenantsProbesAreBounded(t *testing.T) {
	t.Parallel()
	c := judge.New(t, judge.Central)
	wide := func(path string, count int) objects.Key {
		var ports []string
		for i := range count {
			ports = append(ports, fmt.Sprintf("{name: p%d, port: %[1]d}", i+1))
		}
		c.Apply(annotated(objects.KindService, path, withProbes, "selector: {app: shop}, ports: ["+strings.Join(ports, ",")+"]"))
		return objects.KindService.At(path)
	}
	shopPod(c, "ns/one", "a")
	shopPod(c, "other/one", "a")
	older := wide("ns/older", 0)
	expect(t, c.Ready(wide("ns/first", 100)), "Ready")
	wide("ns/older", 29)
	expect(t, c.Ready(older), "NotAllowed", "limit of 256")
	expect(t, c.Ready(wide("other/own", 29)), "Ready")
	expectChecks(t, c, 129)
	expect(t, c.Ready(wide("ns/older", 28)), "Ready")
	for _, path := range []string{"ns/older", "ns/first", "other/own"} {
		c.Delete(objects.KindService.At(path))
	}

	t.Log("only its own Pods are probed")
	listed := objects.KindService.At("ns/listed")
	c.Apply(annotated(objects.KindService, "ns/listed", withProbes, "clusterIP: 10.96.0.9, ports: [{port: 80}]"))
	own := "{addresses: [" + c.Address("ns/one") + "]}, "
	for _, each := range []struct {
		backend, ready string
		monitors       int
	}{{c.Address("other/one"), "NotAllowed", 1}, {"192.0.2.66", "InvalidRequest", 0}, {"10.16.9.9", "Ready", 1}} {
		c.Apply(endpoints("ns/listed", own+"{addresses: ["+each.backend+"]}"))
		expect(t, c.Ready(listed), each.ready)
		if _, south := c.Databases(); south.Len("Service_Monitor") != each.monitors {
			t.Errorf("with %s, %d backends are probed", each.backend, south.Len("Service_Monitor"))
		}
	}
	expectReached(t, c, "other/one", "10.96.0.9", 80, "one")
}

func atVip(path, ips, spec string) string {
	return annotated(objects.KindService, path, objects.AnnotationSwitchVip+": '"+ips+"'", "selector: {app: web}, "+spec)
}

func TestAServiceHasTheAddressOfAVip(t *testing.T) {
	c := withPublicNetwork(t, judge.Central)
	const port80 = "ports: [{port: 80}]"
	ready := func(path string) string { return c.Ready(objects.KindService.At(path)) }
	vip := func(name, spec string) string { return object(objects.KindVip, name, "type: switch_lb_vip, "+spec) }
	c.Pod("red/client", "b", "")
	c.Pod("blue/client", "b", "")
	c.Apply(atVip("red/late", "", port80), subnet("theirs", "cidrBlock: 10.3.0.0/24, namespaces: [other]"),
		vip("front", "subnet: red-net, v4ip: 10.1.0.80, v6ip: 'fd01::80'"),
		vip("named", "subnet: ovn-default, namespace: other, v4ip: 10.16.0.80"), vip("bound", "subnet: theirs, v4ip: 10.3.0.80"),
		vip("outer", "subnet: external, v4ip: 172.20.0.80"), object(objects.KindVip, "movable", "subnet: ovn-default, v4ip: 10.16.0.81"),
		atVip("red/web", "10.1.0.80,fd01::80", "clusterIP: None, "+port80))
	c.Apply(atVip("red/late", "10.1.0.80", "ports: [{name: a, port: 80}, {name: b, port: 81}]"),
		object(objects.KindSwitchLBRule, "late", "vip: 10.1.0.80, namespace: red, selector: ['app: client'], "+port80),
		object(objects.KindSwitchLBRule, "first", "vip: 10.1.0.80, namespace: red, "+webPorts))
	c.Apply(atVip("red/last", "10.1.0.80", "ports: [{port: 8080}]"))
	for _, upset := range []func(){func() {}, c.Restart, c.LoseDatabases} {
		upset()
		c.Settle()
		expect(t, ready("red/web"), "Ready")
		expect(t, ready("red/late"), "Conflict", "red/web", "tcp 10.1.0.80:80")
		expect(t, ready("red/last"), "Conflict", `SwitchLBRule "first"`)
		expect(t, c.Ready(objects.KindSwitchLBRule.Named("late")), "Conflict", "red/web")
		expectReached(t, c, "red/client", "10.1.0.80", 80, "web")
		expectReached(t, c, "red/client", "10.1.0.80", 81, "web")
		c.Expect(judge.Packet{From: "red/client", To: "fd01::80", Port: 80, IPv6: true}, true)
		c.Blocks("blue/client", "10.1.0.80")
	}

	t.Log("an address that is not given to its namespace")
	c.Pod("ns/web", "a", "")
	c.Pod("ns/client", "b", "")
	for ip, reason := range map[string]string{
		"10.16.0.80": "NotAllowed", "10.3.0.80": "NotAllowed", "10.16.0.81": "VipNotFound", "10.1.0.80": "VipNotFound",
		"192.0.2.80": "VipNotFound", c.Address("ns/client"): "VipNotFound", "172.20.0.80": "SubnetInvalid", "nonsense": "InvalidRequest",
	} {
		c.Apply(atVip("ns/web", ip, "clusterIP: 10.96.0.9, "+port80))
		expect(t, ready("ns/web"), reason, "switch_lb_vip")
		expectReached(t, c, "ns/client", "10.96.0.9", 80, "web")
		if ip != "nonsense" && reached(c, judge.Packet{From: "ns/client", To: ip, Port: 80}) == "web" {
			t.Errorf("it has taken %s", ip)
		}
	}
	c.Pod("other/web", "a", "")
	c.Apply(atVip("other/web", "10.16.0.80", port80))
	expectReached(t, c, "ns/client", "10.16.0.80", 80, "web")
	c.Delete(objects.KindVip.Named("named"))
	expect(t, c.Ready(objects.KindVip.Named("named")), "Terminating")

	t.Log("a port that is given up goes to the next")
	c.Delete(objects.KindService.At("red/web"))
	expect(t, c.Ready(objects.KindSwitchLBRule.Named("late")), "Ready")
}

func TestZonesGiveAServiceNoVip(t *testing.T) {
	t.Parallel()
	c := judge.New(t, judge.Zones)
	c.Pod("ns/web", "a", "")
	c.Pod("ns/client", "b", "")
	c.Apply(atVip("ns/web", "10.16.0.80", "clusterIP: 10.96.0.9, ports: [{port: 80}]"))
	expect(t, c.Ready(objects.KindService.At("ns/web")), string(objects.ReasonNotInZones))
	expectReached(t, c, "ns/client", "10.96.0.9", 80, "web")
}

// onPhysicalNetwork puts the host a, and not b, on the underlay Subnet lan.
func onPhysicalNetwork(c *judge.Cluster, settings string) {
	c.Apply(object(objects.KindVlan, "flat", "provider: ext"), subnet("lan", "cidrBlock: '172.20.0.0/24,fd20::/64', vlan: flat, "+
		"excludeIps: [172.20.0.1..172.20.0.99, 'fd20::1..fd20::99'], "+settings))
	noteOnNode(c, "a", "kiln/networks: '198.51.100.1/24,2001:db8:1::1/64,172.20.0.2/24,fd20::2/64,172.21.0.2/24'")
}

func TestAServiceNamesTheSubnetOfItsAddress(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		const from, by = objects.AnnotationExternalSubnet + ": ", objects.AnnotationExternalProvider + ": "
		onPhysicalNetwork(c, "")
		c.Pod("ns/web", "b", "")
		c.Apply(subnet("macvlan", "cidrBlock: 172.21.0.0/24, provider: lb.infra, excludeIps: [172.21.0.1..172.21.0.99]"),
			balanced("ns/web", from+"lan", "selector: {app: web}, "+bothAddresses))
		expectIngress(t, c, "ns/web", "", "NoPool", `Subnet "lan"`)
		c.Apply(addressPool("usual", "addresses: [198.51.100.50-198.51.100.59]"),
			addressPool("lan", "addresses: [172.20.0.50-172.20.0.59, 'fd20::50/124'], autoAssign: false, namespaces: [ns]"),
			addressPool("macvlan", "addresses: [172.21.0.50-172.21.0.59], autoAssign: false"),
			balanced("ns/attached", by+"lb.infra", ""), balanced("ns/plain", "", ""))
		expectIngress(t, c, "ns/web", "172.20.0.50,fd20::50", "Ready")
		expectIngress(t, c, "ns/attached", "172.21.0.50", "Ready")
		expectIngress(t, c, "ns/plain", "198.51.100.50", "Ready")
		c.Expect(judge.Packet{From: "node/a", To: "172.20.0.50", Port: 80}, true)

		t.Log("what it cannot have leaves it the address that it has")
		for _, each := range []struct{ annotations, reason, part string }{
			{from + "none", "SubnetNotFound", `"none"`},
			{from + "ovn-default", "NoPool", "excludeIps"},
			{from + "lan, " + by + "lb.infra", "SubnetNotFound", "provider"},
			{from + "lan, " + by + "'', kiln/load-balancer-pool: usual", "NoPool", "outside"},
			{from + "lan, kiln/load-balancer-pool: '', kiln/load-balancer-ips: 198.51.100.55", "InvalidRequest", "outside"},
		} {
			c.Apply(balanced("ns/plain", each.annotations, ""))
			expectIngress(t, c, "ns/plain", "198.51.100.50", each.reason, each.part)
		}
		c.Apply(balanced("ns/plain", "kiln/load-balancer-ips: ''", ""), balanced("other/web", from+"lan", ""),
			annotated(objects.KindService, "ns/inner", from+"lan", "ports: [{port: 80}]"))
		expectIngress(t, c, "ns/plain", "172.20.0.51", "Ready")
		expectIngress(t, c, "other/web", "", "NoPool", "its namespace")
		expectIngress(t, c, "ns/inner", "", "InvalidRequest", "LoadBalancer")
	})
}

func TestAHostKeepsTheClientOfAnUnderlaysAddress(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		expectKept := func(host, from, to string, want bool) {
			t.Helper()
			client := netip.AddrPortFrom(netip.MustParseAddr(from), 40000)
			ways := hostnet.NewModel(c.Objects().View().Objects).Receive(host, false, of.TCP, client, netip.MustParseAddrPort(to))
			if len(ways) != 1 || ways[0].End != hostnet.Outward || ways[0].Owner.Name != "web" || (ways[0].From == client) != want {
				t.Errorf("from %s to %s by %s, keeping the client should be %v: %+v", from, to, host, want, ways)
			}
		}
		onPhysicalNetwork(c, "namespaces: [ns]")
		c.Pod("ns/web", "b", "")
		c.Apply(annotated(objects.KindService, "ns/web", "kiln/addresses: '172.20.0.50,fd20::50,198.51.100.50'",
			bothAddresses+", type: LoadBalancer, selector: {app: web}, ports: [{port: 80, nodePort: 30080}]"))
		expectKept("a", outside, "172.20.0.50:80", false)
		onPhysicalNetwork(c, "namespaces: [ns], enableExternalLBAddress: true")
		expect(t, c.Ready(objects.KindSubnet.Named("lan")), "Ready")
		// The backend's host still runs an earlier release.
		expectKept("a", outside, "172.20.0.50:80", false)
		noteOnNode(c, "b", objects.AnnotationKeepsClients+": 'true,last-hops'")
		noteOnNode(c, "a", objects.AnnotationKeepsClients+": 'true,last-hops'")
		expectKept("a", outside, "172.20.0.50:80", true)
		expectKept("a", "2001:db8:9::1", "[fd20::50]:80", true)

		t.Log("the answers would miss the host")
		expectKept("b", outside, "172.20.0.50:80", false)
		expectKept("a", c.Address("ns/web"), "172.20.0.50:80", false)
		expectKept("a", outside, "198.51.100.50:80", false)
		expectKept("a", outside, hostA+":30080", false)
		c.Delete(objects.KindPod.At("ns/web"))
		c.Apply(endpoints("ns/web", "{addresses: [172.20.0.9], nodeName: b}"))
		expectKept("a", outside, "172.20.0.50:80", false)

		c.Apply(subnet("overlay", "cidrBlock: 10.1.0.0/24, enableExternalLBAddress: true"))
		expect(t, c.Ready(objects.KindSubnet.Named("overlay")), "Invalid", "needs vlan")
		expect(t, c.Pod("other/web", "a", prefix+"logical_switch: overlay"), "10.1.0.")
	})
}
