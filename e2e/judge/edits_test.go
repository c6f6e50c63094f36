package judge_test

import (
	"fmt"
	"strings"
	"testing"

	"kiln/agent/objects"
	"kiln/e2e/judge"
)

func subnetIn(c *judge.Cluster, name string) *objects.Subnet {
	return c.Get(objects.KindSubnet.Named(name)).(*objects.Subnet)
}

// expectWhole checks that Pods reach each other, a Service of each, their hosts and the outside.
func expectWhole(c *judge.Cluster, pods ...string) {
	for _, from := range pods {
		for i, to := range pods {
			if from != to {
				c.Allows(from, to)
				c.Allows(from, fmt.Sprint("10.96.0.", i+1))
			}
		}
		c.Allows(from, "198.51.100.2")
		c.Allows(from, outside)
		c.Allows("node-a", from)
	}
}

func serveEach(c *judge.Cluster, pods ...string) {
	for i, pod := range pods {
		_, app, _ := strings.Cut(pod, "/")
		c.Apply(service(pod, fmt.Sprintf("selector: {app: %s}, clusterIP: 10.96.0.%d", app, i+1)))
	}
}

func TestAnEditWorksForOldAndNewPodsOrIsRefused(t *testing.T) {
	const cidr = "cidrBlock: 10.1.4.0/24, "
	own := func(spec string) string { return subnet("own", "namespaces: [ns], "+spec) }
	join := func(spec string) string { return subnet("join", spec) }
	const dualJoin = "cidrBlock: '100.64.0.0/16,fd00:64::/64'"
	table := vpc("ovn-cluster", "staticRoutes: [{cidr: 192.0.2.0/24, nextHopIP: 10.16.0.9, routeTable: t}]")
	edits := []struct{ name, manifest, reason, cause string }{
		{"wider", own("cidrBlock: 10.1.4.0/22"), "Ready", ""},
		{"wider downwards", own("cidrBlock: 10.1.0.0/16, gateway: 10.1.4.1"), "Ready", ""},
		{"wider, and so another gateway", own("cidrBlock: 10.1.0.0/16"), "InUse", "its gateway 10.1.4.1"},
		{"narrower", own("cidrBlock: 10.1.4.0/25"), "Ready", ""},
		{"too narrow", own("cidrBlock: 10.1.4.0/30"), "InUse", "its address"},
		{"elsewhere", own("cidrBlock: 10.7.0.0/24"), "InUse", "its address"},
		{"a second family", own("cidrBlock: '10.1.4.0/24,fd01::/64'"), "Ready", ""},
		{"the other family", own("cidrBlock: 'fd01::/64'"), "InUse", "its address"},
		{"gateway", own(cidr + "gateway: 10.1.4.254"), "InUse", "its gateway"},
		{"excludeIps", own(cidr + "excludeIps: [10.1.4.2..10.1.4.3, 10.1.4.16..10.1.4.20]"), "Ready", ""},
		{"vpc", own(cidr + "vpc: red"), "InUse", "another vpc"},
		{"vlan", own(cidr + "vlan: flat"), "InUse", "another vpc or vlan"},
		{"another plugin's provider", own(cidr + "provider: net.ns"), "InUse", "its gateway"},
		{"kiln's provider", own(cidr + "provider: net.ns.ovn"), "Ready", ""},
		{"mtu", own(cidr + "mtu: 1300"), "InUse", objects.AnnotationMixedMTU},
		{"mtu, knowingly", annotated(objects.KindSubnet, "own", "kiln/mixed-mtu: 'true'", cidr+"namespaces: [ns], mtu: 1300"), "Ready", ""},
		{"natOutgoing", own(cidr + "natOutgoing: true"), "Ready", ""},
		{"private", own(cidr + "private: true, natOutgoing: true"), "Ready", ""},
		{"gatewayType", own(cidr + "gatewayType: centralized, gatewayNode: b"), "Ready", ""},
		{"routeTable", own(cidr + "routeTable: t"), "Ready", ""},
		{"an empty routeTable", own(cidr + "routeTable: none"), "NeverApplies", `no route in the table "none"`},
		{"namespaces", subnet("own", cidr+"namespaces: [other]"), "Ready", ""},
		{"DHCP", own(cidr + "enableDHCP: true, enableIPv6RA: true"), "Ready", ""},
		{"enableLb", own(cidr + "enableLb: false"), "Ready", ""},
		{"join elsewhere", join("cidrBlock: '100.65.0.0/24,fd00:65::/64'"), "Ready", ""},
		{"join's gateway", join(dualJoin + ", gateway: 100.64.0.2"), "Ready", ""},
		{"join's excludeIps", join(dualJoin + ", excludeIps: [100.64.0.2..100.64.0.9]"), "Ready", ""},
		{"join too narrow", join("cidrBlock: '100.64.0.0/30,fd00:64::/64'"), "InUse", "only 1 of the 2 Nodes"},
		{"join without a family that is used", join("cidrBlock: 'fd00:64::/64'"), "InUse", "way out in IPv4"},
		{"join without one that is not", join("cidrBlock: 100.64.0.0/16"), "Ready", ""},
	}
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		pods := []string{"ns/old-a", "ns/new-b", "ns/old-b"}
		c.Apply(own(cidr), table, vpc("red", ""), object(objects.KindVlan, "flat", "provider: ext"))
		serveEach(c, pods[:2]...)
		for _, edit := range edits {
			t.Log(edit.name)
			before := c.Pod("ns/old-a", "a", "") + c.Pod("ns/old-b", "b", "")
			c.Apply(edit.manifest)
			c.Pod("ns/new-b", "b", "")
			draft, _ := judge.Parse(edit.manifest)
			expect(t, c.Ready(draft.Key), edit.reason, edit.cause)
			if after := c.Addresses("ns/old-a") + c.Addresses("ns/old-b"); after != before {
				t.Errorf("the addresses were %s, and are %s", before, after)
			}
			if edit.reason == "InUse" && subnetIn(c, "own").Accepted().MTU != 0 {
				t.Error("a refused mtu is in force")
			}
			expectWhole(c, pods[:2]...)
			c.Allows("ns/old-b", "ns/new-b")
			c.Allows("ns/new-b", "ns/old-b")
			for _, pod := range pods {
				c.Delete(objects.KindPod.At(pod))
			}
			c.Apply(join(dualJoin), annotated(objects.KindSubnet, "own", "kiln/mixed-mtu: 'false'", "cidrBlock: 10.8.0.0/24"))
			c.Apply(own(cidr))
		}
	})
}

func TestNoPodDrawsAnOldPodsBroadcastAddress(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		c.Apply(subnet("own", "namespaces: [ns], cidrBlock: 10.1.0.0/30"))
		expect(t, c.Pod("ns/old", "a", ""), "10.1.0.2")
		c.Apply(subnet("own", "namespaces: [ns], cidrBlock: 10.1.0.0/24"))
		c.Restart()
		if got := c.Pod("ns/new", "a", ""); !strings.HasPrefix(got, "10.1.0.") || got == "10.1.0.3" {
			t.Errorf("the new Pod has %s", got)
		}
		c.Allows("ns/old", "ns/new")
		expect(t, fmt.Sprint(subnetIn(c, "own").Status.FormerNetworks), "[10.1.0.0/30]")
		c.Delete(objects.KindPod.At("ns/old"))
		c.Delete(objects.KindPod.At("ns/new"))
		expect(t, fmt.Sprint(subnetIn(c, "own").Status.FormerNetworks), "[]")
	})
}

func TestASubnetThatShrinksToOneBlockIsReachedFromEveryNode(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		c.Apply(subnet("own", "namespaces: [ns], cidrBlock: 10.1.0.0/16"))
		c.Pod("ns/old", "a", "")
		c.Pod("far/client", "b", "")
		c.Apply(subnet("own", "namespaces: [ns], cidrBlock: 10.1.0.0/28"))
		expect(t, c.Ready(objects.KindSubnet.Named("own")), "Ready")
		c.Allows("far/client", "ns/old")
		c.Allows("ns/old", "far/client")
	})
}

func TestAFurtherInterfaceOutlastsAnEditOfItsSubnet(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		c.Apply(subnet("side", "cidrBlock: 10.1.0.0/24, provider: net.ns.ovn"))
		c.Pod("ns/old", "a", "k8s.v1.cni.cncf.io/networks: net")
		ports := c.Rows("Logical_Switch_Port")
		for spec, cause := range map[string]string{
			"cidrBlock: 10.1.0.0/24, provider: other.ns.ovn": "the provider net.ns.ovn",
			"cidrBlock: 10.1.0.0/23, provider: net.ns.ovn":   "no default route",
		} {
			c.Apply(subnet("side", spec))
			c.Restart()
			expect(t, c.Ready(objects.KindSubnet.Named("side")), "InUse", cause)
			if got := c.Rows("Logical_Switch_Port"); got != ports {
				t.Errorf("with %s there are %d ports, and were %d", spec, got, ports)
			}
		}
	})
}

func TestAnUnderlayMayGrowButNotShrinkUnderItsPods(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		lan := func(bits int) string {
			return subnet("lan", fmt.Sprintf("vlan: flat, namespaces: [lan], cidrBlock: 172.20.0.0/%d", bits))
		}
		c.Apply(object(objects.KindVlan, "flat", "provider: ext"), lan(23))
		expect(t, c.Pod("lan/old", "a", ""), "172.20.0.")
		c.Apply(lan(24))
		expect(t, c.Ready(objects.KindSubnet.Named("lan")), "InUse", "physical network")
		c.Apply(lan(22))
		expect(t, c.Ready(objects.KindSubnet.Named("lan")), "Ready")
	})
}

func TestPodsOutlastAnEditOfTheirIPPoolOrVpc(t *testing.T) {
	t.Parallel()
	c := judge.New(t, judge.Central)
	pool := func(spec string) string { return object(objects.KindIPPool, "few", spec) }
	c.Apply(subnet("other", "cidrBlock: 10.2.0.0/24"), vpc("red", ""), pool("subnet: ovn-default, namespaces: [ns], ips: [10.16.5.0/28]"))
	before := c.Pod("ns/old", "a", "")
	serveEach(c, "ns/old", "ns/new")
	for _, edit := range []string{
		pool("subnet: ovn-default, namespaces: [ns], ips: [10.16.6.0/28]"),
		pool("subnet: ovn-default, namespaces: [others], ips: [10.16.5.0/28]"),
		pool("subnet: other, namespaces: [ns], ips: [10.2.0.16/28]"),
		pool("subnet: other, ips: [10.2.0.16/28]"),
		vpc("ovn-cluster", "defaultSubnet: other, namespaces: [ns]"),
	} {
		c.Apply(edit)
		c.Restart()
		c.Pod("ns/new", "b", "")
		expect(t, c.Addresses("ns/old"), before)
		expectWhole(c, "ns/old", "ns/new")
		c.Delete(objects.KindPod.At("ns/new"))
	}
}

func TestAPrivateSubnetWithNATHasAWayOutAndStaysPrivate(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		const shut = "cidrBlock: '10.1.0.0/24,fd01::/64', namespaces: [ns], private: true, "
		c.Apply(subnet("own", shut))
		c.Pod("ns/vault", "a", "")
		c.Blocks("ns/vault", outside)
		c.Apply(subnet("own", shut+"natOutgoing: true"))
		c.Apply(subnet("later", "cidrBlock: '10.2.0.0/24,fd02::/64', namespaces: [far]"))
		c.Pod("far/stranger", "b", "")
		c.Allows("ns/vault", outside)
		c.Expect(judge.Packet{From: "ns/vault", To: "2001:db8::9", IPv6: true}, true)
		for _, inIPv6 := range []bool{false, true} {
			c.Expect(judge.Packet{From: "ns/vault", To: "far/stranger", IPv6: inIPv6}, false)
			c.Expect(judge.Packet{From: "far/stranger", To: "ns/vault", IPv6: inIPv6}, false)
		}
		c.Expect(judge.Packet{From: "node-a", To: "ns/vault", Source: outside}, false)
		c.Allows("node-a", "ns/vault")
		if problems := c.Problems(); problems != "" {
			t.Errorf("the problems are %s", problems)
		}
	})
}
