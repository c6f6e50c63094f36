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

// reached returns the Pods that a packet may get to, or how else it ends.
func reached(c *judge.Cluster, p judge.Packet) string {
	var ends []string
	for _, path := range c.Trace(p) {
		name, _, _ := strings.Cut(path.Port, ".")
		if path.Verdict != trace.Delivered {
			name = string(path.Verdict)
		}
		ends = append(ends, name)
	}
	slices.Sort(ends)
	return strings.Join(slices.Compact(ends), ",")
}

func expectReached(t *testing.T, c *judge.Cluster, from, to string, port uint16, want string) {
	t.Helper()
	if got := reached(c, judge.Packet{From: from, To: to, Port: port}); got != want {
		t.Errorf("%s dials %s:%d and gets %s, not %s", from, to, port, got, want)
	}
}

func endpoints(path, list string) string {
	key := objects.KindService.At(path)
	return fmt.Sprintf(`{kind: EndpointSlice, metadata: {name: %s, namespace: %s, labels: {kubernetes.io/service-name: %[1]s}},
		spec: {addressType: IPv4, ports: [{port: 80}], endpoints: [%[3]s]}}`, key.Name, key.Namespace, list)
}

const outsider, hostA, hostB = "198.51.100.3", "198.51.100.1", "198.51.100.2"

func TestAFirewallSeesTheBackendBehindEveryAddress(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		c.Apply(subnet("plain", "cidrBlock: 10.1.0.0/24, enableLb: false"),
			object(objects.KindService, "ns/relay",
				"type: NodePort, clusterIP: 10.96.0.9, externalIPs: [203.0.113.9], ports: [{port: 80, nodePort: 30080}]"),
			object(objects.KindEgressFirewall, "ns/default", "egress: [{type: Deny, to: {cidrSelector: 192.0.2.66/32}}]"))
		c.Pod("ns/usual", "a", "")
		c.Pod("ns/plain", "a", prefix+"logical_switch: plain")
		for backend, want := range map[string]string{"192.0.2.66": "dropped", "192.0.2.67": "node-a"} {
			c.Apply(endpoints("ns/relay", "{addresses: ["+backend+"]}"))
			for _, client := range []string{"ns/usual", "ns/plain"} {
				for to, port := range map[string]uint16{
					"10.96.0.9": 80, "203.0.113.9": 80, hostA: 30080, hostB: 30080, "100.64.0.3": 30080,
				} {
					expectReached(t, c, client, to, port, want)
				}
			}
		}
	})
}

func TestADenyToNodesCoversAllTheirAddresses(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		c.Apply(annotated(objects.KindNode, "b", "kiln/external-addresses: 203.0.113.2", ""))
		c.Pod("ns/client", "a", "")
		for _, peer := range []string{"nodes: {}", "networks: [198.51.100.0/30, 203.0.113.2/32, '2001:db8:1::/126']"} {
			c.Apply(object(objects.KindAdminPolicy, "guard",
				"priority: 1, subject: {namespaces: {}}, egress: [{action: Deny, to: [{"+peer+"}]}]"))
			for _, to := range []string{hostA, hostB, "203.0.113.2", "2001:db8:1::2", "node/a", "100.64.0.2", "100.64.0.3"} {
				c.Blocks("ns/client", to)
			}
			c.Allows("ns/client", "203.0.113.3")
		}
	})
}

func TestAServiceServesTheVpcOfItsPods(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		key, inBlue := objects.KindService.At("ns/web"), prefix+"logical_switch: blue"
		c.Apply(vpc("own", ""), subnet("blue", "vpc: own, cidrBlock: 10.16.0.0/16"))
		c.Pod("ns/twin", "a", "")
		c.Pod("ns/web", "a", inBlue)
		c.Pod("ns/client", "b", inBlue)
		c.Pod("ns/outsider", "b", "")
		c.Apply(service("ns/web", "clusterIP: 10.96.0.9, selector: {app: web}"))
		expect(t, c.Ready(key), "Ready")
		expectReached(t, c, "ns/client", "10.96.0.9", 80, "web")
		expectReached(t, c, "ns/outsider", "10.96.0.9", 80, "node-b")

		t.Log("it stays there without Pods, and says what a custom Vpc lacks")
		c.Delete(objects.KindPod.At("ns/web"))
		c.Restart()
		expectReached(t, c, "ns/client", "10.96.0.9", 80, "rejected")
		c.Apply(service("ns/web", "clusterIP: 10.96.0.9, selector: {app: web}, externalIPs: [203.0.113.9]"))
		expect(t, c.Ready(key), "NotAllowed", "only its cluster address")
		expect(t, entriesOnAHost(c, "ns/web"), "[]")
		c.Pod("ns/web", "a", "")
		expect(t, c.Ready(key), "Ready")
		expectReached(t, c, "ns/outsider", "203.0.113.9", 80, "web")
	})
}

func TestWhichBackendsServe(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		c.Apply("{kind: Node, metadata: {name: a, labels: {topology.kubernetes.io/zone: east}}}")
		c.Pod("ns/client", "a", "")
		c.Pod("ns/other", "b", "")
		for name, host := range map[string]string{"one": "a", "two": "b"} {
			c.Pod("ns/"+name, host, "")
		}
		const terminating, gone = "conditions: {ready: false, terminating: true}", "conditions: {ready: false, serving: false}"
		for _, row := range []struct{ spec, one, two, onA, onB string }{
			{"", "", "", "one,two", "one,two"},
			{"", terminating, "", "two", "two"},
			{"", terminating, gone, "one", "one"},
			{"", gone, gone, "rejected", "rejected"},
			{"trafficDistribution: PreferSameNode", "", "", "one", "two"},
			{"trafficDistribution: PreferSameNode", terminating, "", "two", "two"},
			{"trafficDistribution: PreferClose", "zone: west", "zone: east", "two", "one,two"},
			{"", "hints: {forZones: [{name: east}]}", "hints: {forZones: [{name: west}]}", "one", "one,two"},
			{"", "hints: {forZones: [{name: east}]}", "", "one,two", "one,two"},
		} {
			c.Apply(object(objects.KindService, "ns/web",
				"type: NodePort, clusterIP: 10.96.0.9, ports: [{port: 80, nodePort: 30080}], "+row.spec),
				endpoints("ns/web", fmt.Sprintf("{addresses: [%s], nodeName: a, %s}, {addresses: [%s], nodeName: b, %s}",
					c.Address("ns/one"), row.one, c.Address("ns/two"), row.two)))
			t.Logf("%+v", row)
			expectReached(t, c, "ns/client", "10.96.0.9", 80, row.onA)
			expectReached(t, c, "ns/client", hostB, 30080, row.onA)
			expectReached(t, c, outsider, hostA, 30080, row.onA)
			expectReached(t, c, "ns/other", "10.96.0.9", 80, row.onB)
			expectReached(t, c, outsider, hostB, 30080, row.onB)
		}
		expectReached(t, c, "ns/client", "10.96.0.9", 81, "rejected")

		c.Apply(`{kind: Service, metadata: {name: web, namespace: ns, labels: {service.kubernetes.io/service-proxy-name: ""}},
			spec: {type: NodePort, clusterIP: 10.96.0.9, ports: [{port: 80, nodePort: 30080}]}}`)
		expectReached(t, c, "ns/client", "10.96.0.9", 80, "node-a")
		expectReached(t, c, outsider, hostA, 30080, "node-a")
	})
}

func TestSourceRangesHoldForPodsToo(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		for _, name := range []string{"web", "friend", "stranger"} {
			c.Pod("ns/"+name, "a", "")
		}
		c.Apply(annotated(objects.KindService, "ns/web", "kiln/addresses: 198.18.0.9",
			fmt.Sprintf(`type: LoadBalancer, clusterIP: 10.96.0.9,
			selector: {app: web}, ports: [{port: 80}], loadBalancerSourceRanges: [%s/32, ' %s/32']`, outsider, c.Address("ns/friend"))))
		for client, want := range map[string]string{
			"ns/friend": "web", outsider: "web", "ns/stranger": "dropped", "198.51.100.4": "dropped",
		} {
			expectReached(t, c, client, "198.18.0.9", 80, want)
			expectReached(t, c, client, "10.96.0.9", 80, "web")
		}
	})
}

func TestAHostPortTakesNothingFromOthers(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		c.Apply(annotated(objects.KindNode, "a", "kiln/reserved: '"+hostA+":6443/TCP'", ""),
			object(objects.KindService, "ns/web", "type: NodePort, selector: {app: web}, ports: [{port: 80, nodePort: 30080}]"),
			object(objects.KindService, "bad/api", "type: NodePort, selector: {app: late}, ports: [{port: 80, nodePort: 6443}]"))
		ports := func(numbers ...int) string {
			var list []string
			for _, number := range numbers {
				list = append(list, fmt.Sprintf(`{"hostPort": %d, "containerPort": 80}`, number))
			}
			return "kiln/host-ports: '[" + strings.Join(list, ",") + "]'"
		}
		c.Pod("ns/web", "a", ports(8080))
		c.Pod("bad/late", "a", ports(8080, 8081, 30080, 6443))
		c.Pod("ns/client", "b", "")
		for _, client := range []string{"ns/client", outsider} {
			for port, want := range map[uint16]string{8080: "web", 8081: "late", 30080: "web", 6443: "node-a"} {
				expectReached(t, c, client, hostA, port, want)
			}
			expectReached(t, c, client, hostB, 8080, "node-b")
		}
		expect(t, c.Problems(), "", "its hostPort 30080 is left out", "its hostPort 8080 is left out")
	})
}
