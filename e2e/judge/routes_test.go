package judge_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"kiln/agent/objects"
	"kiln/agent/trace"
	"kiln/e2e/judge"
)

// expectLed checks the ports at which all the ways of a packet end. A way that ends at none counts as "lost".
func expectLed(t *testing.T, c *judge.Cluster, from, to string, want ...string) {
	t.Helper()
	var ports, summaries []string
	for _, path := range c.Trace(judge.Packet{From: from, To: to, Port: 80, IPv6: strings.Contains(to, ":")}) {
		if path.Verdict != trace.Delivered {
			path.Port = "lost"
		}
		ports, summaries = append(ports, path.Port), append(summaries, path.Summary)
	}
	slices.Sort(ports)
	if !slices.Equal(slices.Compact(ports), want) {
		t.Errorf("from %s to %s: want %v, got %q\n%s", from, to, want, summaries, c.Problems())
	}
}

// withRouters gives a Vpc a client on a, and on a Subnet of their own the Pods near on a and far on b. The result fills in their addresses.
func withRouters(c *judge.Cluster, name string) *strings.Replacer {
	c.Apply(vpc(name, ""),
		subnet("own", "cidrBlock: '10.1.0.0/24,fd01::/64', namespaces: [ns], vpc: "+name),
		subnet("hops", "cidrBlock: '10.2.0.0/20,fd02::/64', namespaces: [ops], vpc: "+name))
	c.Pod("ns/client", "a", "")
	near, far := strings.Split(c.Pod("ops/near", "a", ""), ","), strings.Split(c.Pod("ops/far", "b", ""), ",")
	return strings.NewReplacer("NEAR", near[0], "FAR6", "'"+far[1]+"'", "FAR", far[0])
}

func inBothVpcs(t *testing.T, test func(t *testing.T, c *judge.Cluster, name string, apply func(spec string) (ready string))) {
	t.Parallel()
	for _, name := range []string{"ovn-cluster", "red"} {
		t.Run(name, func(t *testing.T) {
			judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
				addresses := withRouters(c, name)
				test(t, c, name, func(spec string) string {
					t.Log(spec)
					c.Apply(vpc(name, addresses.Replace(spec)))
					return c.Ready(objects.KindVpc.Named(name))
				})
			})
		})
	}
}

func TestRoutesAsUsersWriteThemWork(t *testing.T) {
	inBothVpcs(t, func(t *testing.T, c *judge.Cluster, _ string, apply func(string) string) {
		const reroute = "policyRoutes: [{priority: 29700, action: reroute, "
		for _, each := range []struct{ spec, to string }{
			{"staticRoutes: [{cidr: 203.0.113.9, nextHopIP: FAR}]", outside},
			{"staticRoutes: [{cidr: 203.0.113.77/24, nextHopIP: FAR}]", outside},
			{"staticRoutes: [{cidr: 0.0.0.0/0, nextHopIP: FAR}]", outside},
			{"staticRoutes: [{cidr: '2001:db8::9', nextHopIP: FAR6}]", "2001:db8::9"},
			{"staticRoutes: [{cidr: 10.1.0.0/24, policy: policySrc, nextHopIP: FAR}, {cidr: 0.0.0.0/0, nextHopIP: NEAR}]", outside},
			{"staticRoutes: [{cidr: 10.1.0.0/24, policy: policySrc, nextHopIP: FAR}, " +
				"{cidr: 10.1.0.0/16, policy: policySrc, nextHopIP: NEAR}]", outside},
			{"staticRoutes: [{cidr: 10.1.0.0/24, policy: policySrc, nextHopIP: NEAR}, {cidr: 203.0.0.0/8, nextHopIP: FAR}]", outside},
			{reroute + "match: 'ip4.dst == 203.0.113.9', nextHopIP: FAR}]", outside},
			{reroute + "match: 'ip6.dst == 2001:db8::9', nextHopIP: FAR6}]", "2001:db8::9"},
			{
				reroute + "match: 'ip4.dst == 203.0.113.9', nextHopIP: FAR}], staticRoutes: [{cidr: 0.0.0.0/0, nextHopIP: 10.1.0.1}]",
				outside,
			},
			{reroute + "match: 'ip4.dst == 192.0.2.9', nextHopIP: NEAR}], " +
				"staticRoutes: [{cidr: 10.1.0.0/24, policy: policySrc, nextHopIP: FAR}]", outside},
		} {
			expect(t, apply(each.spec), "Ready")
			expectLed(t, c, "ns/client", each.to, "far.ops")
			c.Allows("ns/client", "ops/near")
			c.Allows("ns/client", "ops/far")
		}

		for _, equal := range []string{
			"staticRoutes: [{cidr: 203.0.113.0/24, nextHopIP: NEAR}, {cidr: 203.0.113.0/24, nextHopIP: FAR}]",
			reroute + "match: 'ip4.dst == 203.0.113.9', nextHopIP: 'NEAR,FAR'}]",
		} {
			expect(t, apply(equal), "Ready")
			if c.Mode == judge.Zones {
				expectLed(t, c, "ns/client", outside, "near.ops")
			} else {
				expectLed(t, c, "ns/client", outside, "far.ops", "near.ops")
			}
		}
	})
}

func TestARouteThatCannotWorkIsRefusedAndStopsNoOther(t *testing.T) {
	inBothVpcs(t, func(t *testing.T, c *judge.Cluster, name string, apply func(string) string) {
		const drop = "{priority: 32000, action: drop, match: 'tcp.dst == 22'}"
		for _, each := range []struct{ route, policy, reason, cause string }{
			{route: "cidr: 0.0.0.0/0, nextHopIP: 172.31.0.1", reason: "BadNextHop", cause: "172.31.0.1 is on no Subnet"},
			{route: "cidr: 192.0.2.0/24, nextHopIP: 172.31.0.1", reason: "BadNextHop", cause: "staticRoutes[1]"},
			{route: "cidr: 192.0.2.0/24, nextHopIP: 10.1.0.1", reason: "BadNextHop", cause: "router itself"},
			{route: "cidr: 192.0.2.0/24, nextHopIP: 10.1.0.255", reason: "BadNextHop", cause: "broadcast"},
			{route: "cidr: 10.1.0.0/24, nextHopIP: NEAR", reason: "NeverApplies", cause: "the Subnet own"},
			{route: "cidr: 192.0.2.0/24, nextHopIP: NEAR, routeTable: typo", reason: "NeverApplies", cause: `routeTable "typo"`},
			{route: "cidr: 192.0.2.0/24, nextHopIP: FAR6", reason: "Invalid", cause: "IP family"},
			{policy: "priority: 31500, action: reroute, match: ip4, nextHopIP: 172.31.0.1", reason: "BadNextHop", cause: "policyRoutes[1]"},
			{policy: "priority: 31500, action: drop, match: 'ip4 && ip6'", reason: "NeverApplies", cause: "no packet"},
			{
				policy: "priority: 31500, action: allow, match: 'ip4 && tcp.dst == 22'", reason: "NeverApplies",
				cause: "policyRoutes[0] takes",
			},
			{policy: "action: drop, match: 'ip4.src == 10.1.0.200 && ip4.dst == 10.1.0.201'", reason: "NeverApplies", cause: "acls"},
		} {
			routes, policies := "{cidr: 192.0.2.0/24, nextHopIP: FAR}", drop
			if each.route != "" {
				routes += ", {" + each.route + "}"
			} else {
				policies += ", {" + each.policy + "}"
			}
			expect(t, apply("staticRoutes: ["+routes+"], policyRoutes: ["+policies+"]"), each.reason, each.cause)
			expectLed(t, c, "ns/client", "192.0.2.9", "far.ops")
			c.Allows("ns/client", "ops/far")
			c.Expect(judge.Packet{From: "ns/client", To: "ops/far", Port: 22}, false)
			c.Expect(judge.Packet{From: "ns/client", To: outside}, name == "ovn-cluster")
		}

		t.Log("a route to the router itself, or to nobody, drops")
		for _, hop := range []string{"10.1.0.1", "172.31.0.1"} {
			expect(t, apply("staticRoutes: [{cidr: 0.0.0.0/0, nextHopIP: FAR}, {cidr: 192.0.2.0/24, nextHopIP: "+hop+"}]"), "BadNextHop")
			c.Blocks("ns/client", "192.0.2.9")
			c.Allows("ns/client", outside)
		}
	})
}

func TestTheDefaultVpcsOwnPoliciesAndRoutes(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		withRouters(c, "ovn-cluster")
		key := objects.KindVpc.Named("ovn-cluster")
		for _, each := range []struct {
			priority    int
			network, to string
			neededAbove string
		}{
			{1000, "10.2.0.0/20", c.Address("ops/far"), "31000"},
			{30999, "10.2.0.0/20", c.Address("ops/far"), "31000"},
			{31001, "10.2.0.0/20", c.Address("ops/far"), ""},
			{1000, "203.0.113.0/24", outside, "31000"},
			{29400, "203.0.113.0/24", outside, ""},
			{29400, "198.51.100.1", "198.51.100.1", "30000"},
			{30001, "198.51.100.1", "198.51.100.1", ""},
		} {
			const drop = "policyRoutes: [{priority: %d, action: drop, match: 'ip4.dst == %s'}]"
			c.Apply(vpc(key.Name, fmt.Sprintf(drop, each.priority, each.network)))
			c.Expect(judge.Packet{From: "ns/client", To: each.to}, each.neededAbove != "")
			if each.neededAbove == "" {
				expect(t, c.Ready(key), "Ready")
			} else {
				expect(t, c.Ready(key), "NeverApplies", "above "+each.neededAbove)
			}
		}

		t.Log("as Kube-OVN exports it")
		c.Apply(vpc(key.Name, "staticRoutes: [{cidr: 0.0.0.0/0, nextHopIP: 100.64.0.1, policy: policyDst}]"))
		expect(t, c.Ready(key), "Ready")
		expectLed(t, c, "ns/client", outside, "node-a")
	})
}

func TestARouteTableHoldsAcrossNodes(t *testing.T) {
	inBothVpcs(t, func(t *testing.T, c *judge.Cluster, name string, apply func(string) string) {
		c.Apply(subnet("apart", "cidrBlock: '10.3.0.0/24,fd03::/64', namespaces: [apart], routeTable: t, vpc: "+name))
		c.Pod("apart/client", "a", "")
		expect(t, apply(`staticRoutes: [{cidr: 192.0.2.0/24, nextHopIP: FAR, routeTable: t}, {cidr: 192.0.2.0/24, nextHopIP: NEAR},
			{cidr: '2001:db8::/32', nextHopIP: FAR6, routeTable: t}, {cidr: 203.0.113.0/24, nextHopIP: NEAR}]`), "Ready")
		wayOut := "lost"
		if name == "ovn-cluster" {
			wayOut = "node-a"
		}
		for range 2 {
			expect(t, c.Ready(objects.KindSubnet.Named("apart")), "Ready")
			expectLed(t, c, "apart/client", "192.0.2.9", "far.ops")
			expectLed(t, c, "apart/client", "2001:db8::9", "far.ops")
			expectLed(t, c, "apart/client", outside, wayOut)
			expectLed(t, c, "ns/client", "192.0.2.9", "near.ops")
			expectLed(t, c, "ns/client", "2001:db8::9", wayOut)
			c.Allows("apart/client", "ops/far")
			c.Restart()
		}
		if problems := c.Problems(); problems != "" {
			t.Errorf("the problems are %s", problems)
		}
	})
}

func peer(name, remote, address, routes string) string {
	return vpc(name, fmt.Sprintf("vpcPeerings: [{remoteVpc: %s, localConnectIP: '%s'}], staticRoutes: [%s]", remote, address, routes))
}

func TestAPeeringWorksOrIsRefused(t *testing.T) {
	inBothVpcs(t, func(t *testing.T, c *judge.Cluster, name string, _ func(string) string) {
		c.Apply(vpc("west", ""), subnet("west-a", "vpc: west, cidrBlock: '10.9.0.0/16,fd09::/64', namespaces: [west]"))
		c.Pod("west/web", "b", "")
		key := objects.KindVpc.Named(name)
		const own, far = "169.254.0.1/30,fd99::1/126", "169.254.0.2/30,fd99::2/126"
		const back = "{cidr: 10.1.0.0/24, nextHopIP: 169.254.0.1}, {cidr: 'fd01::/64', nextHopIP: 'fd99::1'}"
		forth := "{cidr: 10.9.0.0/16, nextHopIP: 169.254.0.2}, {cidr: 'fd09::/64', nextHopIP: 'fd99::2'}, " +
			"{cidr: 10.1.0.0/24, policy: policySrc, nextHopIP: " + c.Address("ops/near") + "}"
		expectLinked := func(isLinked bool) {
			t.Helper()
			for _, inIPv6 := range []bool{false, true} {
				c.Expect(judge.Packet{From: "ns/client", To: "west/web", IPv6: inIPv6}, isLinked)
				c.Expect(judge.Packet{From: "west/web", To: "ns/client", IPv6: inIPv6}, isLinked)
			}
			c.Allows("ns/client", "ops/far")
			expectLed(t, c, "ns/client", outside, "near.ops")
		}
		for _, each := range []struct{ own, far, reason, cause string }{
			{"169.254.0.1/30", "169.254.1.2/30", "Invalid", "different networks"},
			{"169.254.0.1/30", "fd99::2/126", "Invalid", "different networks"},
			{"169.254.0.1/30", "169.254.0.1/30", "Conflict", "169.254.0.1 too"},
			{"10.2.0.1/30", "10.2.0.2/30", "Overlap", "the Subnet hops"},
			{"10.9.0.1/30", "10.9.0.2/30", "Overlap", "the Subnet west-a"},
			{own, far, "Ready", ""},
		} {
			c.Apply(peer(name, "west", each.own, forth), peer("west", name, each.far, back))
			expect(t, c.Ready(key), each.reason, each.cause)
			expect(t, c.Ready(objects.KindVpc.Named("west")), each.reason, each.cause)
			expectLinked(each.reason == "Ready")
		}

		t.Log("what comes later does not take the link's addresses")
		c.Apply(subnet("late", "vpc: west, cidrBlock: 169.254.0.0/24"), peer("north", "west", "169.254.0.2/30", ""))
		expect(t, c.Ready(objects.KindSubnet.Named("late")), "Overlap", "peering")
		c.Apply(vpc("west", fmt.Sprintf(`staticRoutes: [%s],
			vpcPeerings: [{remoteVpc: north, localConnectIP: 169.254.0.1/30}, {remoteVpc: %s, localConnectIP: '%s'}]`, back, name, far)))
		c.Restart()
		expect(t, c.Ready(objects.KindVpc.Named("west")), "Overlap", "vpcPeerings[0]")
		expectLinked(true)

		c.Apply(peer(name, "west", "169.254.0.1/24", "{cidr: 10.9.0.0/16, nextHopIP: 169.254.0.9}"))
		expect(t, c.Ready(key), "BadNextHop", "not the localConnectIP")
	})
}
