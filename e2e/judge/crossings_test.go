package judge_test

import (
	"testing"

	"kiln/agent/objects"
	"kiln/e2e/judge"
)

func TestASubnetsDropStandsAtItsPriorityAcrossNodes(t *testing.T) {
	judge.InBothModes(t, func(_ *testing.T, c *judge.Cluster) {
		drop := func(priority, match string) {
			c.Apply(subnet("ovn-default", "cidrBlock: '10.16.0.0/16,fd00:16::/64', "+
				"acls: [{direction: to-lport, action: drop, priority: "+priority+", match: '"+match+"'}]"))
		}
		six := "{ipVersion: ipv6, priority: 9, policy: allow, remoteType: address, remoteAddress: '::/0'}"
		c.Apply(group("open", ingress(allowAny, six)), subnet("other", "cidrBlock: 10.1.0.0/16, namespaces: [far]"))
		c.Pod("ns/client", "a", "")
		c.Pod("ns/member", "b", inGroups("open"))
		c.Pod("ns/plain", "b", "")
		c.Pod("ns/web", "b", "")
		c.Pod("far/member", "b", inGroups("open"))
		c.Apply(object(objects.KindNetworkPolicy, "ns/web", "podSelector: {matchLabels: {app: web}}, ingress: [{}]"))
		serveEach(c, "ns/member", "ns/plain")
		expectOpen := func(to string, passes bool) {
			c.Expect(judge.Packet{From: "ns/client", To: to, Port: 80}, passes)
			c.Expect(judge.Packet{From: "ns/client", To: to, Port: 80, IPv6: true}, passes)
		}
		drop("100", "tcp.dst == 80 && (ip4.src == 10.16.0.0/16 || ip6.src == fd00:16::/64)")
		expectOpen("ns/member", true)
		expectOpen("ns/web", true)
		expectOpen("ns/plain", false)
		c.Blocks("ns/client", "far/member")
		c.Blocks("ns/client", outside)
		c.Allows("ns/client", "10.96.0.1")
		c.Blocks("ns/client", "10.96.0.2")
		drop("20000", "tcp.dst == 80")
		expectOpen("ns/member", false)
		drop("100", `inport == "client.ns"`)
		expectOpen("ns/plain", false)
		c.Allows("ns/web", "ns/client")
	})
}
