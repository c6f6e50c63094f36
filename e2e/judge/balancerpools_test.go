package judge_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"kiln/agent/derive"
	"kiln/agent/derive/derivetest"
	"kiln/agent/objects"
	"kiln/agent/objects/admit"
	"kiln/agent/objects/feed"
	"kiln/e2e/judge"
)

func addressPool(name, spec string) string { return object(objects.KindBalancerPool, name, spec) }

func balanced(path, annotations, spec string) string {
	return annotated(objects.KindService, path, annotations, "type: LoadBalancer, ports: [{port: 80}], "+spec)
}

// expectIngress checks the addresses in a Service's status, and its condition Ready.
func expectIngress(t *testing.T, c *judge.Cluster, path, ips, ready string, parts ...string) {
	t.Helper()
	key := objects.KindService.At(path)
	if got := objects.JoinAddrs(c.Get(key).(*objects.Service).PoolIPs()); got != ips {
		t.Errorf("%s has %q, want %q; it says %s", path, got, ips, c.Ready(key))
	}
	expect(t, c.Ready(key), ready, parts...)
}

func poolRow(c *judge.Cluster, name string) string {
	return strings.Join(objects.Cells(c.Get(objects.KindBalancerPool.Named(name))), " ")
}

// leaseOnAHost returns a Service's first lease as a host reads it.
func leaseOnAHost(c *judge.Cluster, path string) admit.Lease {
	e := derive.New(derivetest.Problems{})
	f := feed.New(e)
	all := admit.Leases(e, feed.Read[*objects.IP](f, objects.KindIP))
	f.Pull(c.Objects().View().Objects)
	e.Settle(time.Now())
	leases, _ := all.Peek(objects.KindService.At(path))
	return append(leases, admit.Lease{})[0]
}

func noteOnNode(c *judge.Cluster, name, annotations string) {
	c.Apply(annotated(objects.KindNode, name, annotations, ""))
}

func TestPoolsGiveServicesTheirAddresses(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		c.Apply(balanced("ns/web", "", "selector: {app: web}"))
		expectIngress(t, c, "ns/web", "", "Ready")

		c.Apply(addressPool("lan", "addresses: [198.51.100.50-198.51.100.51]"))
		c.Pod("ns/web", "a", "")
		c.Pod("ns/client", "b", "")
		expectIngress(t, c, "ns/web", "198.51.100.50", "Ready")
		c.Allows("ns/client", "198.51.100.50")
		expect(t, entriesOnAHost(c, "ns/web"), "[198.51.100.50:80/TCP]")
		expect(t, poolRow(c, "lan"), "lan 198.51.100.50-198.51.100.51 Layer2 1 1 api Ready")
		if problems := c.Problems(); problems != "" {
			t.Errorf("a healthy cluster has the problems %q", problems)
		}

		c.Apply(addressPool("spare", "addresses: [198.51.100.64/30], autoAssign: false"),
			addressPool("team", "addresses: [198.51.100.70], namespaces: [team]"))
		for i, each := range []struct{ namespace, annotations, spec, ips, ready, cause string }{
			{"ns", "", "loadBalancerClass: example.com/other", "", "Ready", ""},
			{"ns", "kiln/addresses: 203.0.113.9", "", "", "Ready", ""},
			{"ns", "", "loadBalancerIP: 198.51.100.50", "", "AddressInUse", `Service "ns/web"`},
			{"ns", "", "loadBalancerIP: 198.51.100.99", "", "NoPool", "no LoadBalancerPool has"},
			{"ns", "", "loadBalancerIP: 198.51.100.70", "", "NotAllowed", "not for its namespace"},
			{"ns", "", "loadBalancerIP: nonsense", "", "InvalidRequest", "nonsense"},
			{"ns", "kiln/load-balancer-ips: '2001:db8::1'", "", "198.51.100.51", "InvalidRequest", "that IP family"},
			{"ns", "kiln/load-balancer-ips: 198.51.100.64", "loadBalancerIP: 198.51.100.65", "", "InvalidRequest", "among those"},
			{"ns", "kiln/load-balancer-pool: none", "", "", "NoPool", `"none"`},
			{"ns", "", "", "", "PoolFull", `"lan"`},
			{"team", "", "loadBalancerClass: kiln", "198.51.100.70", "Ready", ""},
			{"ns", "metallb.io/address-pool: spare", "", "198.51.100.64", "Ready", ""},
			{"ns", "metallb.io/loadBalancerIPs: 198.51.100.67", "", "198.51.100.67", "Ready", ""},
			{"ns", "", "loadBalancerIP: 198.51.100.66", "198.51.100.66", "Ready", ""},
		} {
			path := fmt.Sprint(each.namespace, "/s", i)
			c.Apply(balanced(path, each.annotations, each.spec))
			expectIngress(t, c, path, each.ips, each.ready, each.cause)
		}

		t.Log("a Service that waits turns to a new pool, and gets an address that is let go")
		c.Apply(addressPool("more", "addresses: [198.51.100.80]"))
		expectIngress(t, c, "ns/s9", "198.51.100.80", "Ready")
		c.Apply(service("ns/web", "selector: {app: web}"))
		expectIngress(t, c, "ns/web", "", "Ready")
		expectIngress(t, c, "ns/s2", "198.51.100.50", "Ready")

		t.Log("it keeps its address until it can have the one that it asks for")
		c.Apply(balanced("ns/s13", "", "loadBalancerIP: 198.51.100.67"))
		expectIngress(t, c, "ns/s13", "198.51.100.66", "AddressInUse")
		c.Delete(objects.KindService.At("ns/s12"))
		expectIngress(t, c, "ns/s13", "198.51.100.67", "Ready")

		t.Log("it outlasts the databases, and the loss of its record")
		c.LoseDatabases()
		record := admit.RecordLeases(objects.KindService.At("ns/s9"), nil).Key()
		c.Delete(record)
		expectIngress(t, c, "ns/s9", "198.51.100.80", "Ready")
		expectIngress(t, c, "ns/s11", "198.51.100.64", "Ready")
		if c.Get(record) == nil {
			t.Error("the record is not made again")
		}
	})
}

func TestNoEditOfAPoolTakesAnAddressAway(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		lan := objects.KindBalancerPool.Named("lan")
		c.Apply(addressPool("lan", "addresses: [198.51.100.50..198.51.100.59]"), balanced("ns/web", "", ""))
		for spec, cause := range map[string]string{
			"addresses: []": "is required", "addresses: [198.51.100.50/24]": "not the start", "addresses: [0.0.0.0/0]": "not routable",
			"addresses: [198.51.100.9-198.51.100.1]": "lower to a higher", "addresses: [198.51.100.9], announce: Loud": "none of",
			"addresses: [198.51.100.9], namespace: [ns]": "no such field",
		} {
			c.Apply(addressPool("lan", spec))
			c.Restart()
			expect(t, poolRow(c, "lan"), "lan 198.51.100.50..198.51.100.59 Layer2 1 9 api Invalid", cause, "last valid spec stays")
		}

		c.Apply(addressPool("lan", "addresses: [198.51.100.55], namespaces: [other]"), balanced("other/late", "", ""))
		c.Restart()
		expectIngress(t, c, "ns/web", "198.51.100.50", "Ready")
		expectIngress(t, c, "other/late", "198.51.100.55", "Ready")
		expect(t, poolRow(c, "lan"), "lan 198.51.100.55 Layer2 2 0 api Ready")
		expect(t, c.Problems(), "", "Services keep 1 addresses that it no longer has, such as 198.51.100.50")

		c.Delete(lan)
		c.Delete(objects.KindService.At("other/late"))
		c.Apply(balanced("other/later", "", ""))
		expect(t, c.Ready(lan), "Terminating")
		expectIngress(t, c, "ns/web", "198.51.100.50", "Ready")
		expectIngress(t, c, "other/later", "", "NoPool")

		t.Log("a pool that has its addresses takes its Services over")
		c.Apply(addressPool("heir", "addresses: [198.51.100.50], namespaces: [ns]"))
		expectIngress(t, c, "ns/web", "198.51.100.50", "Ready")
		if c.Get(lan) != nil {
			t.Errorf("the deleted pool stays: %s", poolRow(c, "lan"))
		}
	})
}

func TestAPoolAndOthersKeepTheirOwnAddresses(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		egress := func(name, ip string) string {
			return object(objects.KindEgressIP, name, "namespaceSelector: {}, egressIPs: ["+ip+"]")
		}
		noteOnNode(c, "a", "kiln/reserved: '198.51.100.3:0/'")
		c.Apply(egress("early", "198.51.100.4"), service("old/early", "externalIPs: [198.51.100.5]"))
		c.Apply(addressPool("lan", "addresses: [198.51.100.0/29]"), balanced("ns/web", "", ""))
		c.Restart()
		expectIngress(t, c, "ns/web", "198.51.100.6", "Ready")
		expect(t, entriesOnAHost(c, "old/early"), "[198.51.100.5:80/TCP]")
		expect(t, poolRow(c, "lan"), "lan 198.51.100.0/29 Layer2 1 1 api Ready")
		skipped := c.Get(objects.KindBalancerPool.Named("lan")).(*objects.BalancerPool).Status.Result.Skipped
		expect(t, strings.Join(skipped, "\n"), "198.51.100.0 is no host's", ".2 is an address of the Node b", ".3 is a gateway",
			`.4 is an address of the EgressIP "early"`, `.5 is an address of the Service "old/early"`)
		c.Apply(balanced("ns/greedy", "", "loadBalancerIP: 198.51.100.3"), egress("late", "198.51.100.6"))
		expectIngress(t, c, "ns/greedy", "", "AddressInUse", "a gateway")
		expect(t, c.Ready(objects.KindEgressIP.Named("late")), "AddressInUse", `Service "ns/web"`)

		for addresses, owner := range map[string]string{
			"10.16.9.0/24": "the Subnet ovn-default", "10.96.9.0/24": "service-cidr", "198.51.100.7": "the LoadBalancerPool lan",
		} {
			c.Apply(addressPool("rival", "addresses: ["+addresses+", 198.51.100.99], autoAssign: false"))
			expect(t, poolRow(c, "rival"), "rival", " Layer2 0 1 api Overlap", owner)
		}

		t.Log("a tenant names an address that is given out, and one that is free")
		for i, ip := range []string{"198.51.100.6", "198.51.100.7"} {
			for j, manifest := range []func(path string) string{
				func(path string) string { return service(path, "externalIPs: ["+ip+"]") },
				func(path string) string { return service(path, "clusterIP: "+ip) },
				func(path string) string { return balanced(path, "kiln/addresses: "+ip, "") },
			} {
				path := fmt.Sprintf("bad/s%d%d", i, j)
				c.Apply(manifest(path))
				c.Restart()
				expect(t, c.Ready(objects.KindService.At(path)), "AddressInUse", ip)
				expect(t, entriesOnAHost(c, path), "[]")
			}
		}
		expect(t, entriesOnAHost(c, "ns/web"), "[198.51.100.6:80/TCP]")
		c.Apply(balanced("ns/next", "", ""))
		expectIngress(t, c, "ns/next", "198.51.100.7", "Ready")
		expect(t, entriesOnAHost(c, "ns/next"), "[198.51.100.7:80/TCP]")

		t.Log("nor does it keep one that it has had from the pool")
		c.Apply(service("ns/next", "externalIPs: [198.51.100.7]"))
		expectIngress(t, c, "ns/next", "", "AddressInUse", "belongs to a LoadBalancerPool")
		expect(t, poolRow(c, "lan"), "lan 198.51.100.0/29 Layer2 1 1 ")
	})
}

func TestAnAddressIsHeldByASoundNodeThatCanServeIt(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		expectNodes := func(path, holders, standby string) admit.Lease {
			t.Helper()
			l := leaseOnAHost(c, path)
			if strings.Join(l.Holders, ",") != holders || l.Standby != standby {
				t.Errorf("%s has %+v, want %q and the standby %q", path, l, holders, standby)
			}
			return l
		}
		const local, routed = "selector: {app: web}, externalTrafficPolicy: Local", "kiln/load-balancer-pool: routed"
		c.Apply(addressPool("lan", "addresses: [198.51.100.50/31]"), addressPool("routed", "addresses: [203.0.113.0/24], announce: BGP"),
			balanced("ns/local", "", local), balanced("ns/far", routed, ""), balanced("ns/far-local", routed, local))
		expectNodes("ns/local", "", "")
		expectIngress(t, c, "ns/local", "198.51.100.50", "Ready")
		expect(t, c.Ready(objects.KindService.At("ns/far")), "NoGateway", "a BGP session")
		noteOnNode(c, "a", "kiln/speaks: IPv4")
		noteOnNode(c, "b", "kiln/speaks: 'IPv4,IPv6'")
		c.Pod("ns/web", "b", "")
		expectNodes("ns/local", "b", "")
		expectNodes("ns/far-local", "b", "")
		c.Apply("{kind: Pod, metadata: {name: second, namespace: ns, labels: {app: web}}, spec: {nodeName: a}}")
		c.Restart()
		first, far := expectNodes("ns/local", "b", "a"), expectNodes("ns/far", "a,b", "")

		for _, drain := range []string{"kiln/drained", "kiln/cordoned"} {
			noteOnNode(c, "b", drain+": 'true'")
			expectNodes("ns/local", "a", "b")
			expectNodes("ns/far", "a", "b")
			noteOnNode(c, "b", drain+": ''")
			expectNodes("ns/local", "a", "b")
			noteOnNode(c, "a", drain+": 'true'")
			noteOnNode(c, "a", drain+": ''")
		}
		moved := expectNodes("ns/local", "b", "a")
		if moved.Term != first.Term+4*admit.TermStep || expectNodes("ns/far", "a,b", "").Term != far.Term {
			t.Errorf("four drains lead from %+v to %+v, or stir the routes", first, moved)
		}
		noteOnNode(c, "a", "kiln/silent: b/agent")
		expectNodes("ns/local", "a", "b")
		if after := expectNodes("ns/far", "a", "b"); after.Term <= far.Term {
			t.Errorf("the route of %+v does not beat that of the dead Node", after)
		}

		c.Apply("{kind: Node, metadata: {name: a, labels: {" + objects.ExcludeLabel + ": ''}}}")
		expectNodes("ns/local", "b", "")
		c.Apply(addressPool("lan", "addresses: [198.51.100.50/31], nodeSelector: {matchLabels: {edge: 'yes'}}"))
		expectNodes("ns/local", "", "")
		expectIngress(t, c, "ns/local", "198.51.100.50", "NoGateway", "nodeSelector")
	})
}

func TestOneMoreLoadBalancerCostsTheSameAmongMany(t *testing.T) {
	t.Parallel()
	c := judge.New(t, judge.Central)
	c.Apply(addressPool("lan", "addresses: [198.51.100.0/24]"))
	runs := 0
	c.Panics = func(role, _, _ string) bool {
		if role == "controller" {
			runs++
		}
		return false
	}
	var costs []int
	for _, count := range []int{5, 200} {
		var many []string
		for i := range count {
			many = append(many, balanced(fmt.Sprintf("ns/s%d", i), "", ""))
		}
		c.Apply(many...)
		runs = 0
		c.Apply(balanced("ns/last", "", ""))
		c.Delete(objects.KindService.At("ns/last"))
		costs = append(costs, runs)
	}
	if costs[0] == 0 || costs[1] > costs[0] {
		t.Errorf("among 5 and among 200 Services, one more costs %v runs", costs)
	}
	expect(t, poolRow(c, "lan"), "lan 198.51.100.0/24 Layer2 200 52 ")
	var holders []string
	for _, record := range objects.ListOf[*objects.IP](c.Objects().View(), objects.KindIP) {
		if strings.HasPrefix(record.Name, "balancer-") {
			holders = append(holders, record.Spec.NodeName)
		}
	}
	if onA := len(slices.DeleteFunc(holders, func(node string) bool { return node != "a" })); onA < 70 || onA > 130 {
		t.Errorf("a holds %d of 200 addresses", onA)
	}
}
