package judge_test

import (
	"testing"

	"kiln/agent/objects"
	"kiln/e2e/judge"
)

func rowOf(c *judge.Cluster, key objects.Key) string {
	return objects.TextOf(objects.Cells(c.Get(key)))
}

func TestOnlyAVipsOwnPodsMayHoldIt(t *testing.T) {
	t.Parallel()
	c := judge.New(t, judge.Central)
	c.Apply(subnet("net", "cidrBlock: 10.1.0.0/24, namespaces: [ns, other], vips: [10.1.0.2, 10.9.9.9]"),
		object(objects.KindVip, "gate", "subnet: net, namespace: ns, v4ip: 10.1.0.50, selector: ['app: one']"),
		object(objects.KindVip, "rival", "subnet: net, v4ip: 10.1.0.50"))
	expect(t, c.Ready(objects.KindVip.Named("rival")), "AddressInUse", "10.1.0.50")
	c.Delete(objects.KindVip.Named("rival"))
	const holds = prefix + "aaps: gate"
	if got := c.Pod("ns/peer", "b", ""); got == "10.1.0.2" {
		t.Error("a Pod has drawn one of its Subnet's vips")
	}
	expect(t, c.Pod("ns/thief", "a", prefix+"ip_address: 10.1.0.2"), "AddressInUse")
	for _, each := range []struct {
		pod, annotation, source string
		passes                  bool
	}{
		{"ns/one", holds, "10.1.0.50", true},
		{"ns/two", holds, "10.1.0.50", false},
		{"other/one", holds, "10.1.0.50", false},
		{"ns/three", prefix + "port_vips: 10.1.0.2", "10.1.0.2", true},
		{"ns/four", prefix + "port_vips: 10.1.0.50", "10.1.0.50", false},
		{"ns/five", prefix + "port_vips: 10.9.9.9", "10.9.9.9", false},
	} {
		c.Pod(each.pod, "a", each.annotation)
		c.Expect(judge.Packet{From: each.pod, To: "ns/peer", Port: 80, Source: each.source}, each.passes)
		c.Allows(each.pod, "ns/peer")
	}
	expect(t, c.Port("net/10.1.0.50").Options().Get("virtual-parents")+";", "one.ns;")
	expect(t, c.Problems(), "", "selector of the", "another namespace", "not among the vips", "10.9.9.9 is left out")

	c.Delete(objects.KindVip.Named("gate"))
	expect(t, c.Ready(objects.KindVip.Named("gate")), "Terminating")
	c.Delete(objects.PodKey("ns", "one"))
	if c.Get(objects.KindVip.Named("gate")) != nil {
		t.Error("a Vip outlasts its last Pod")
	}
}

func TestAPodTakesAVipForItsOwnAddress(t *testing.T) {
	t.Parallel()
	c := judge.New(t, judge.Central)
	const takes, address = prefix + "vip: fixed", "10.16.5.5,fd00:16::55"
	c.Pod("ns/peer", "b", "")
	expect(t, c.Pod("ns/first", "a", takes), "VipNotFound")
	c.Apply(object(objects.KindVip, "fixed", "subnet: ovn-default, namespace: ns, v4ip: 10.16.5.5, v6ip: 'fd00:16::55'"))
	expect(t, c.Addresses("ns/first"), address)
	expect(t, c.Pod("ns/second", "b", takes), "AddressInUse")
	expect(t, c.Pod("other/stranger", "b", takes), "NotAllowed")
	expect(t, c.Pod("other/forger", "b", allocated("ovn-default", "10.16.5.5", "10.16.0.0/16")), "AddressInUse")
	c.Pod("ns/first", "a", prefix+"vip: ''")
	for _, upset := range []func(){c.Restart, c.LoseDatabases} {
		upset()
		c.Settle()
		expect(t, c.Addresses("ns/first"), address)
		expect(t, c.Ready(objects.KindVip.Named("fixed")), "Ready")
		c.Allows("ns/peer", "ns/first")
	}
	c.Delete(objects.PodKey("ns", "first"))
	expect(t, c.Addresses("ns/second"), address)
	c.Allows("ns/peer", "ns/second")
}

func TestZonesRefuseWhatNeedsAnAddressToMove(t *testing.T) {
	t.Parallel()
	c := judge.New(t, judge.Zones)
	const ports = "selector: ['app: web'], ports: [{port: 80}]"
	for key, spec := range map[objects.Key]string{
		objects.KindVip.Named("v"):          "subnet: ovn-default",
		objects.KindMachine.At("ns/m"):      "nodeName: a",
		objects.KindSwitchLBRule.Named("s"): "vip: 192.0.2.1, " + ports,
		objects.KindRouterLBRule.Named("r"): "ovnEip: e, vpc: red, " + ports,
		objects.KindVpcDNS.Named("d"):       "vpc: red",
		objects.KindQoSPolicy.Named("q"):    "bindingType: EIP",
	} {
		c.Apply(object(key.Kind, key.Path(), spec))
		expect(t, c.Ready(key), "NotPossibleInZones")
	}
}

func TestADenialCoversAPodsVirtualAddresses(t *testing.T) {
	const holder = "{pods: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: far}}, podSelector: {}}}"
	rules := groupRule(1, "drop", "shunned") + ", " + groupRule(2, "allow", anywhere)
	for name, denial := range map[string]string{
		"admin policy": object(objects.KindAdminPolicy, "deny", "priority: 1, subject: {namespaces: {}}, "+
			"ingress: [{action: Deny, from: ["+holder+"]}], egress: [{action: Deny, to: ["+holder+"]}]"),
		"security group": group("guard", ingress(rules)+egress(rules)),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := judge.New(t, judge.Central)
			open := ingress(groupRule(1, "allow", anywhere)) + egress(groupRule(1, "allow", anywhere))
			c.Apply(subnet("net", "cidrBlock: 10.1.0.0/24, namespaces: [ns, far], vips: [10.1.0.50, 10.1.0.51]"),
				group("shunned", open), group("guard", open))
			c.Pod("ns/web", "a", inGroups("guard"))
			c.Pod("far/holder", "a", inGroups("shunned")+", "+prefix+"port_vips: 10.1.0.50")
			c.Pod("ns/friend", "a", prefix+"port_vips: 10.1.0.51")
			fromHolder := judge.Packet{From: "far/holder", To: "ns/web", Port: 80, Source: "10.1.0.50"}
			if !c.Passes(fromHolder) {
				t.Fatal("nothing passes from the virtual address")
			}
			c.Apply(denial)
			if c.Passes(fromHolder) {
				t.Error("a Pod gets past a denial by its virtual address")
			}
			if !c.Passes(judge.Packet{From: "ns/friend", To: "ns/web", Port: 80, Source: "10.1.0.51"}) {
				t.Error("another Pod's virtual address is denied too")
			}
		})
	}
}
