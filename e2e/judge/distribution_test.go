package judge_test

import (
	"testing"

	"kiln/e2e/judge"
)

func TestASelectorsBackendsFollowTheirNodesZones(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		place := func(node, zone string) {
			c.Apply("{kind: Node, metadata: {name: " + node + ", labels: {topology.kubernetes.io/zone: " + zone + "}}}")
		}
		c.Pod("ns/client", "a", "")
		for name, host := range map[string]string{"one": "a", "two": "b"} {
			c.Apply("{kind: Pod, metadata: {name: " + name + ", namespace: ns, labels: {app: web}}, spec: {nodeName: " + host + "}}")
		}
		place("a", "east")
		for _, row := range []struct{ distribution, zoneOfB, want string }{
			{"PreferClose", "west", "one"},
			{"PreferSameZone", "west", "one"},
			{"PreferSameZone", "east", "one,two"},
			{"PreferSameNode", "east", "one"},
			{"PreferNothing", "west", "one,two"},
		} {
			place("b", row.zoneOfB)
			c.Apply(service("ns/web", "selector: {app: web}, clusterIP: 10.96.0.9, trafficDistribution: "+row.distribution))
			expectReached(t, c, "ns/client", "10.96.0.9", 80, row.want)
		}
	})
}
