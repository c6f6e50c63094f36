package judge_test

import (
	"fmt"
	"testing"

	"kiln/agent/objects"
	"kiln/e2e/judge"
)

// restart replaces the launcher by one with some annotations, and returns its addresses, or why it has none.
func (g *guest) restart(annotations string) string {
	g.Delete(objects.PodKey("ns", fmt.Sprint("launcher", g.starts)))
	g.starts++
	name := fmt.Sprint("launcher", g.starts)
	return g.Pod("ns/"+name, "a", fmt.Sprintf("kiln/machine: vm, kiln/instance: %s, %s", name, annotations))
}

func TestAMachineGivesUpItsAddressOnlyForOneThatItCanHave(t *testing.T) {
	t.Parallel()
	g := &guest{Cluster: judge.New(t, judge.Central), t: t}
	g.Apply(object(objects.KindVirtualMachine, "ns/vm", ""), subnet("shared", "cidrBlock: 10.7.0.0/24"),
		object(objects.KindIPPool, "few", "subnet: shared, ips: [10.7.0.200]"),
		object(objects.KindVip, "fixed", "subnet: shared, namespace: ns, v4ip: 10.7.0.100"))
	const shared = prefix + "logical_switch: shared, "
	expect(t, g.restart(shared+prefix+"ip_address: 10.7.0.5"), "10.7.0.5")
	g.Pod("other/taken", "b", shared+prefix+"ip_address: 10.7.0.6")
	g.Pod("other/waiting", "b", shared+prefix+"ip_address: 10.7.0.5")
	for wish, reason := range map[string]string{
		prefix + "logical_switch: none": "SubnetNotFound", shared + prefix + "ip_address: 10.7.0.6": "AddressInUse",
		shared + prefix + "ip_address: 10.9.0.6": "InvalidRequest", prefix + "vip: none": "VipNotFound",
		prefix + "ip_address: nonsense": "InvalidRequest", prefix + "logical_switch: join": "InvalidRequest",
	} {
		expect(t, g.restart(wish), reason)
		g.Restart()
		expect(t, g.Port("vm.ns").Options().Get("iface-id-ver"), "stopped")
		expect(t, g.Addresses("other/waiting"), "AddressInUse")
	}
	expect(t, g.restart(prefix+"mac_address: '02:00:00:00:00:77'"), "10.7.0.5")
	expect(t, g.Port("vm.ns").Addresses().Slice()[0], "02:00:00:00:00:77")
	expect(t, g.restart(prefix+"ip_pool: few"), "10.7.0.200")
	expect(t, g.Addresses("other/waiting"), "10.7.0.5")
	expect(t, g.restart(prefix+"vip: fixed"), "10.7.0.100")
	expect(t, g.restart(prefix+"vip: fixed"), "10.7.0.100")
	expect(t, g.restart(shared), "10.7.0.101")

	t.Log("its Subnet is given to others")
	g.Apply(subnet("shared", "cidrBlock: 10.7.0.0/24, namespaces: [other]"))
	expect(t, g.restart(shared), "NotAllowed")
	expect(t, g.restart(""), "10.16.")
}

func TestAMigrationPlugsInANewInterface(t *testing.T) {
	t.Parallel()
	g := &guest{Cluster: judge.New(t, judge.Central), t: t}
	g.Apply(subnet("side", "cidrBlock: 10.8.0.0/24, provider: side.ns.ovn"),
		object(objects.KindNetworkPolicy, "ns/closed", "podSelector: {}, policyTypes: [Egress]"))
	g.launch("first", "a", "one", "")
	g.launch("second", "b", "one", "m")
	g.Apply(fmt.Sprintf(`{kind: Pod, metadata: {name: second, namespace: ns, labels: {%s: %s}, annotations: {%s: side}},
  spec: {nodeName: b}}`,
		objects.MigrationLabel, g.Get(objects.KindMigration.At("ns/m")).Metadata().UID, objects.AnnotationAttachments))
	side := func() string {
		return g.Get(objects.PodKey("ns", "second")).Metadata().Annotations["side.ns.ovn.kubernetes.io/ip_address"]
	}
	expect(t, side(), "10.8.0.2")
	g.setPhase("m", "Succeeded")
	expect(t, side(), "10.8.0.2")
	g.expectAt("b;;")
}

func TestEditsTakeNothingFromWhatIsInUse(t *testing.T) {
	c := withPublicNetwork(t, judge.Central)
	const one, two = "09b11c53-8b5c-4eeb-8f00-d84eaa0aaa41", "09b11c53-8b5c-4eeb-8f00-d84eaa0aaa42"
	machine := func(path, id string) objects.Key {
		c.Apply(object(objects.KindMachine, path, "nodeName: a, interfaceID: "+id))
		return objects.KindMachine.At(path)
	}
	old, young := machine("red/old", one), machine("blue/young", two)
	expect(t, c.Ready(machine("red/old", two)), "Conflict", "it keeps "+one)
	expect(t, c.Ready(young), "Ready")
	c.Delete(young)
	expect(t, rowOf(c, old), "", "10.1.0.", two, "Ready")

	c.Apply(object(objects.KindVip, "front", "subnet: red-net, type: switch_lb_vip, v4ip: 10.1.0.80"))
	c.Apply(object(objects.KindVip, "front", "subnet: red-net, v4ip: 10.1.0.80"), object(objects.KindOvnEip, "e", ""),
		object(objects.KindOvnFip, "f", "ovnEip: e, ipType: vip, ipName: front"))
	expect(t, c.Ready(objects.KindVip.Named("front")), "InUse", "keeps the type")
	expect(t, c.Pod("red/eager", "a", prefix+"vip: front"), "InvalidRequest")
	expect(t, c.Ready(objects.KindOvnFip.Named("f")), "NeverApplies", "RouterLBRule")

	c.Apply(service("ns/outer", "externalIPs: [192.168.7.8]"))
	c.Apply(object(objects.KindSwitchLBRule, "late", "vip: 192.168.7.8, "+webPorts))
	expect(t, c.Ready(objects.KindSwitchLBRule.Named("late")), "AddressInUse", "ns/outer")
}

func TestKilnsOwnAddressesFollowTheirSubnets(t *testing.T) {
	t.Parallel()
	c := judge.New(t, judge.Central)
	rule := objects.KindSwitchLBRule.Named("web")
	c.Apply(vpc("red", ""), subnet("net", "vpc: red, cidrBlock: 10.6.0.0/24, excludeIps: [10.6.0.2..10.6.0.200]"),
		object(objects.KindVpcDNS, "red", "vpc: red"),
		object(rule.Kind, "web", "vip: '192.0.2.1,fd99::1', namespace: ns, "+webPorts))
	const placed = prefix + "logical_switch: net, " + prefix + "ip_address: 10.6.0.5"
	c.Pod("ns/web", "a", placed)
	c.Apply(subnet("net", "vpc: red, cidrBlock: '10.6.0.0/28,fd06::/64'"), subnet("join", "cidrBlock: '100.65.0.0/16,fd00:65::/64'"))
	expect(t, c.Ready(objects.KindSubnet.Named("net")), "Ready")
	expect(t, c.Ready(objects.KindSubnet.Named("join")), "Ready")
	expect(t, c.Get(objects.KindIP.Named("red.vpc.dns.cluster")).(*objects.IP).Spec.IPAddress, "100.65.")

	t.Log("and a rule stays in its Vpc while it has no Pod")
	c.Delete(objects.PodKey("ns", "web"))
	expect(t, rowOf(c, rule), `["web","red"`)
	c.Pod("ns/web", "a", placed)
	c.Pod("ns/client", "b", prefix+"logical_switch: net")
	expect(t, c.Ready(rule), "Ready")
	expectReached(t, c, "ns/client", "fd99::1", 8080, "web")
}
