package judge_test

import (
	"fmt"
	"strings"
	"testing"

	"kiln/agent/objects"
	"kiln/e2e/judge"
)

// object returns a manifest. The name may have a namespace before it.
func object(kind objects.Kind, path, spec string) string { return annotated(kind, path, "", spec) }

func annotated(kind objects.Kind, path, annotations, spec string) string {
	key := kind.At(path)
	return fmt.Sprintf("{kind: %s, metadata: {name: %s, namespace: '%s', annotations: {%s}}, spec: {%s}}", kind, key.Name, key.Namespace,
		annotations, spec)
}

func subnet(name, spec string) string { return object(objects.KindSubnet, name, spec) }
func vpc(name, spec string) string    { return object(objects.KindVpc, name, spec) }

func expect(t *testing.T, got, prefix string, parts ...string) {
	t.Helper()
	if !strings.HasPrefix(got, prefix) {
		t.Errorf("got %q, want %q at its start", got, prefix)
	}
	for _, part := range parts {
		if !strings.Contains(got, part) {
			t.Errorf("%q is missing from %q", part, got)
		}
	}
}

const (
	onlyFriend = "podSelector: {matchLabels: {app: web}}, ingress: [{from: [{podSelector: {matchLabels: {app: friend}}}]}]"
	prefix     = "ovn.kubernetes.io/"
	outside    = "203.0.113.9"
)

func TestAPodSendsOnlyFromItsOwnAddresses(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		c.Apply(object(objects.KindNetworkPolicy, "ns/web", onlyFriend))
		c.Pod("ns/web", "b", "")
		c.Pod("ns/rogue", "a", prefix+"port_security: 'false'")
		friend := strings.Split(c.Pod("ns/friend", "a", ""), ",")
		host := c.Get(objects.KindNode.Named("b")).Metadata().Annotations[objects.AnnotationIPAddress]
		forged := []judge.Packet{
			{From: "ns/rogue", To: "ns/web", Source: friend[0]},
			{From: "ns/rogue", To: "ns/web", Source: friend[1], IPv6: true},
			{From: "ns/rogue", To: "ns/web", Source: strings.Split(host, ",")[0]},
			{From: "ns/rogue", To: outside, Source: "10.16.9.9"},
		}
		expectForged := func(passes bool) {
			t.Helper()
			for _, p := range forged {
				c.Expect(p, passes)
			}
		}
		c.Allows("ns/friend", "ns/web")
		c.Allows("ns/rogue", outside)
		expectForged(false)
		expect(t, c.Problems(), `Pod "ns/rogue": `+prefix+"port_security is without effect", "(notice)")

		t.Log("an operator's route lets it forward, and so does its Subnet")
		c.Apply(vpc("ovn-cluster", "staticRoutes: [{cidr: 192.0.2.0/24, nextHopIP: "+c.Address("ns/rogue")+"}]"))
		expectForged(true)
		c.Expect(judge.Packet{From: "ns/friend", To: outside, Source: "10.16.9.9"}, false)
		c.Apply(vpc("ovn-cluster", ""))
		expectForged(false)
		c.Apply(annotated(objects.KindSubnet, "ovn-default", prefix+"port_security: 'false'", "cidrBlock: '10.16.0.0/16,fd00:16::/64'"))
		expectForged(true)
	})
}

func allocated(subnet, ip, cidr string) string {
	return fmt.Sprintf("%sallocated: 'true', %[1]slogical_switch: %s, %[1]sip_address: %[3]s, %[1]scidr: %[4]s, %[1]smac_address: "+
		"'02:00:00:00:00:77'",
		prefix, subnet, ip, cidr)
}

func TestABoundSubnetOrVpcTakesOnlyItsOwnPods(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		c.Apply(
			vpc("red", "namespaces: [red]"), subnet("red-one", "vpc: red, default: true, cidrBlock: 10.1.0.0/24"),
			subnet("red-two", "vpc: red, cidrBlock: 10.2.0.0/24"), subnet("blue", "cidrBlock: 10.3.0.0/24, namespaces: [blue]"),
			subnet("picked", "cidrBlock: 10.4.0.0/24, namespaceSelectors: [{matchLabels: {kubernetes.io/metadata.name: blue}}]"),
			subnet("open", "cidrBlock: 10.5.0.0/24"), subnet("side", "cidrBlock: 10.6.0.0/24, provider: side.blue.ovn, namespaces: [side]"))
		names := prefix + "logical_switch: "
		for i, pod := range []struct{ namespace, annotations, want string }{
			{"red", "", "10.1."}, {"red", names + "red-two", "10.2."}, {"blue", names + "picked", "10.4."},
			{"blue", names + "open", "10.5."}, {"other", names + "open", "10.5."},
			{"other", names + "red-one", "NotAllowed"}, {"other", names + "red-two", "NotAllowed"}, {"other", names + "blue", "NotAllowed"},
			{"other", names + "picked", "NotAllowed"}, {"red", names + "ovn-default", "NotAllowed"},
			{"other", names + "join", "InvalidRequest"},
			{"other", allocated("join", "100.64.0.9", "100.64.0.0/16"), "InvalidRequest"},
			{"other", allocated("red-one", "10.1.0.9", "10.1.0.0/24"), "NotAllowed"},
		} {
			expect(t, c.Pod(fmt.Sprint(pod.namespace, "/p", i), "a", pod.annotations), pod.want)
		}
		for namespace, want := range map[string]bool{"side": true, "other": false} {
			c.Pod(namespace+"/two", "a", "k8s.v1.cni.cncf.io/networks: blue/side")
			if got := len(c.Get(objects.PodKey(namespace, "two")).(*objects.Pod).Ports()) == 2; got != want {
				t.Errorf("a Pod of %s has its second interface: %v", namespace, got)
			}
		}

		t.Log("nor can another object lead into it, or a typo out of it")
		c.Apply(vpc("green", "namespaces: [green], defaultSubnet: blue"), subnet("typo", "cidrBlock: 10.7.0.0/24, namespace: [typo]"),
			vpc("grey", "namespace: [grey]"))
		expect(t, c.Ready(objects.KindVpc.Named("green")), "Invalid", "another Vpc")
		for _, namespace := range []string{"green", "typo", "grey"} {
			expect(t, c.Pod(namespace+"/p", "a", ""), "Subnet")
		}

		t.Log("a Pod that came before the binding stays, and is named")
		c.Apply(subnet("open", "cidrBlock: 10.5.0.0/24, namespaces: [blue]"))
		c.Restart()
		c.Allows("other/p4", "blue/p3")
		expect(t, c.Problems(), "", `Pod "other/p4": the Subnet open is bound to other namespaces`)
	})
}

func TestABoundIPPoolIsForItsNamespaces(t *testing.T) {
	t.Parallel()
	c := judge.New(t, judge.Central)
	c.Apply(object(objects.KindIPPool, "few", "subnet: ovn-default, ips: [10.16.5.0/24], namespaces: [own]"))
	expect(t, c.Pod("own/a", "a", ""), "10.16.5.0")
	expect(t, c.Pod("other/b", "a", prefix+"ip_pool: few"), "NotAllowed")
	expect(t, c.Pod("other/c", "a", prefix+"ip_address: 10.16.5.9"), "NotAllowed")
	expect(t, c.Pod("other/d", "a", prefix+"ip_address: 10.16.6.9"), "10.16.6.9")
}

func TestAnnotationsAreNoAllocation(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		c.Apply(subnet("blue", "cidrBlock: 10.3.0.0/24"))
		victim := c.Pod("ns/victim", "a", prefix+"logical_switch: blue")
		own := c.Pod("ns/rogue", "a", "")
		for _, forged := range []string{
			allocated("blue", victim, "10.3.0.0/24"), allocated("blue", "10.3.0.9", "10.3.0.0/24"), prefix + "allocated: ''",
		} {
			expect(t, c.Pod("ns/rogue", "a", forged), own)
		}

		// Its name comes before its victim's, which is how a tie would be decided.
		expect(t, c.Pod("ns/a-thief", "a", allocated("blue", victim, "10.3.0.0/24")), "AddressInUse")
		c.LoseDatabases()
		c.Settle()
		expect(t, c.Addresses("ns/victim"), victim)
		expect(t, c.Addresses("ns/a-thief"), "AddressInUse")
		c.Allows("ns/rogue", "ns/victim")
		if c.Mode == judge.Central {
			c.LoseDatabases()
			expect(t, c.Pod("ns/rogue", "a", allocated("blue", victim, "10.3.0.0/24")), own)
		}
	})
}

func TestASubnetCannotCutTheHostsOff(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		for cidr, want := range map[string]string{
			"198.51.100.0/25": "Overlap", "198.51.100.128/25": "Overlap", "198.51.0.0/16": "Overlap", "10.96.8.0/24": "Overlap",
			"198.51.101.0/24": "Ready",
		} {
			c.Apply(subnet("new", "cidrBlock: "+cidr))
			key := objects.KindSubnet.Named("new")
			expect(t, c.Ready(key), want)
			if _, isInForce := c.Get(key).(*objects.Subnet).InForce(); isInForce != (want == "Ready") {
				t.Errorf("%s is in force: %v", cidr, isInForce)
			}
			c.Delete(key)
		}
		c.Apply(vpc("red", ""), subnet("apart", "vpc: red, cidrBlock: 198.51.100.0/25"))
		expect(t, c.Ready(objects.KindSubnet.Named("apart")), "Ready")
		c.Apply(subnet("transit", "vpc: red, cidrBlock: 100.88.0.0/24"))
		expect(t, c.Ready(objects.KindSubnet.Named("transit")),
			map[judge.Mode]string{judge.Central: "Ready", judge.Zones: "Overlap"}[c.Mode])

		t.Log("a later network on the side of one host takes no Subnet from the others")
		c.Apply(subnet("blue", "cidrBlock: 10.50.0.0/24"))
		c.Apply("{kind: Node, metadata: {name: b, annotations: {kiln/networks: '198.51.100.2/24,10.50.0.1/24'}}}")
		expect(t, c.Ready(objects.KindSubnet.Named("blue")), "Overlap")
		expect(t, c.Pod("ns/blue", "a", prefix+"logical_switch: blue"), "10.50.0.")
	})
}

func TestNoTwoObjectsShareAPort(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		c.Apply(vpc("x", ""), vpc("x-y", ""), vpc("a", ""), subnet("y-z", "vpc: x, cidrBlock: 10.1.0.0/24"))
		c.Apply(subnet("z", "vpc: x-y, cidrBlock: 10.2.0.0/24"), subnet("node", "vpc: a, cidrBlock: 10.3.0.0/24"))
		c.Restart()
		expect(t, c.Ready(objects.KindSubnet.Named("y-z")), "Ready")
		expect(t, c.Ready(objects.KindSubnet.Named("z")), "Conflict", "x-y-z", `Subnet "y-z"`)
		expect(t, c.Ready(objects.KindSubnet.Named("node")), "Conflict", `Node "a"`)

		peering := func(name, remote string, end int) string {
			return vpc(name, fmt.Sprintf("vpcPeerings: [{remoteVpc: %s, localConnectIP: 169.254.0.%d/30}]", remote, end))
		}
		c.Apply(peering("x", "y-z", 1), peering("y-z", "x", 2))
		expect(t, c.Ready(objects.KindVpc.Named("x")), "Conflict")
		expect(t, c.Ready(objects.KindSubnet.Named("y-z")), "Ready")
		c.Delete(objects.KindSubnet.Named("z"))
		c.Delete(objects.KindSubnet.Named("y-z"))
		expect(t, c.Ready(objects.KindVpc.Named("x")), "Ready")
	})
}

func TestVpcsKeepTheirOutsideAddressesWithoutTheDatabases(t *testing.T) {
	t.Parallel()
	c := judge.New(t, judge.Central)
	c.Apply(object(objects.KindVlan, "flat", "provider: ext"), subnet("external", "cidrBlock: 172.20.0.0/24, vlan: flat"))
	addresses := func() string {
		return fmt.Sprint(c.Get(objects.KindVpc.Named("late")).(*objects.Vpc).Status.ExternalIPs,
			c.Get(objects.KindVpc.Named("early")).(*objects.Vpc).Status.ExternalIPs)
	}
	c.Apply(vpc("late", "enableExternal: true"))
	c.Apply(vpc("early", "enableExternal: true"))
	expect(t, addresses(), "[172.20.0.2] [172.20.0.3]")
	c.LoseDatabases()
	c.Settle()
	expect(t, addresses(), "[172.20.0.2] [172.20.0.3]")
}

func TestNoPodGetsTheAddressOfAHost(t *testing.T) {
	t.Parallel()
	c := judge.New(t, judge.Central)
	c.Apply(object(objects.KindVlan, "flat", "provider: ext"),
		subnet("lan", "cidrBlock: 198.51.100.0/24, gateway: 198.51.100.254, vlan: flat, namespaces: [lan]"))
	expect(t, c.Pod("lan/drawn", "a", ""), "198.51.100.3")
	expect(t, c.Pod("lan/asked", "a", prefix+"ip_address: 198.51.100.2"), "AddressInUse")
}

func TestANextHopIsKeptForItsNamespace(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		const hop = "10.16.0.2"
		route := vpc("ovn-cluster", "staticRoutes: [{cidr: 192.0.2.0/24, nextHopIP: "+hop+"}]")
		c.Apply(route)
		expect(t, c.Problems(), "", "any tenant may ask for its next hop")
		for _, host := range []string{"a", "b"} {
			c.Pod("bad/lucky-"+host, host, "")
			if c.Address("bad/lucky-"+host) == hop {
				t.Error("a Pod drew the next hop's address")
			}
		}
		expect(t, c.Pod("ops/router", "a", prefix+"ip_address: "+hop), hop)
		for range 2 {
			c.Delete(objects.KindPod.At("ops/router"))
			c.Restart()
			expect(t, c.Pod("bad/thief", "a", prefix+"ip_address: "+hop), "NotAllowed")
			expect(t, c.Pod("ops/router", "a", prefix+"ip_address: "+hop), hop)
		}
		c.Delete(objects.KindPod.At("ops/router"))
		c.Apply(vpc("ovn-cluster", ""))
		expect(t, c.Addresses("bad/thief"), hop)
	})
}
