package judge_test

import (
	"testing"

	"kiln/agent/objects"
	"kiln/e2e/judge"
)

func TestMatchesNameAnIPPool(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		const own = "cidrBlock: '10.1.0.0/16,fd01::/64', namespaces: [web]"
		pool := func(name, ips, more string) string {
			return object(objects.KindIPPool, name, "subnet: ovn-default, ips: ["+ips+"], "+more)
		}
		const ips = "10.16.9.3..10.16.9.9, 'fd00:16::900/120'"
		c.Apply(subnet("own", own), pool("the-guests", ips, "namespaces: [guests]"))
		c.Apply(subnet("own", own+", acls: [{direction: to-lport, priority: 5, action: drop, "+
			"match: 'tcp.dst == 80 && (ip4.src == $the.guests_ip4 || ip6.src == $the.guests_ip6)'}]"))
		expect(t, c.Ready(objects.KindSubnet.Named("own")), "Invalid", "there is no address set the.guests_ip4")
		c.Apply(pool("the-guests", ips, "namespaces: [guests], enableAddressSet: true"))
		if c.Mode == judge.Zones {
			expect(t, c.Ready(objects.KindIPPool.Named("the-guests")), "NotPossibleInZones")
			return
		}
		expect(t, c.Ready(objects.KindSubnet.Named("own")), "Ready")
		c.Pod("guests/guest", "a", "")
		c.Pod("ns/other", "a", "")
		c.Pod("web/web", "b", "")
		for _, isIPv6 := range []bool{false, true} {
			c.Expect(judge.Packet{From: "guests/guest", To: "web/web", Port: 80, IPv6: isIPv6}, false)
			c.Expect(judge.Packet{From: "guests/guest", To: "web/web", Port: 81, IPv6: isIPv6}, true)
			c.Expect(judge.Packet{From: "ns/other", To: "web/web", Port: 80, IPv6: isIPv6}, true)
		}

		t.Log("Kube-OVN's name, in a policyRoute; a younger pool cannot add to the set")
		c.Apply(pool("lab-net", "10.16.8.0/24", "namespaces: [lab], enableAddressSet: true"),
			pool("lab.net", "10.16.7.0/24", "namespaces: [rival], enableAddressSet: true"),
			vpc("ovn-cluster", "policyRoutes: [{priority: 32000, action: drop, match: 'ip4.src == $lab.net'}]"))
		expect(t, c.Problems(), "", "the older IPPool lab-net has the address set lab.net")
		c.Pod("lab/pod", "a", "")
		c.Pod("rival/pod", "a", "")
		c.Blocks("lab/pod", "web/web")
		c.Allows("rival/pod", "web/web")

		t.Log("a drop outlasts its pool")
		c.Apply(pool("the-guests", ips, "namespaces: [guests]"))
		c.Blocks("guests/guest", "web/web")
		c.Allows("ns/other", "web/web")
	})
}
