package judge_test

import (
	"fmt"
	"testing"

	"kiln/agent/objects"
	"kiln/e2e/judge"
)

func TestAMachineIsAPodToAllOtherKinds(t *testing.T) {
	c := withPublicNetwork(t, judge.Central)
	const id = "09b11c53-8b5c-4eeb-8f00-d84eaa0aaa4f"
	key := objects.KindMachine.At("red/db")
	declare := func(spec string) {
		c.Apply(fmt.Sprintf("{kind: Machine, metadata: {name: db, namespace: red, labels: {app: db}}, spec: {interfaceID: %s, %s}}",
			id, spec))
	}
	declare("nodeName: a, addresses: [10.1.0.30]")
	c.Apply(service("red/db", "clusterIP: 10.96.0.30, selector: {app: db}"), object(objects.KindOvnEip, "db", "v4Ip: 172.20.0.50"),
		object(objects.KindOvnFip, "db", "ovnEip: db, ipName: db.red"))
	first := rowOf(c, key)
	expect(t, first, "", "10.1.0.30,fd01::", id, "Ready")
	expect(t, c.Pod("red/db", "a", ""), "Conflict")
	for _, upset := range []func(){c.Restart, c.LoseDatabases} {
		upset()
		c.Settle()
		expect(t, rowOf(c, key), first)
		expectReached(t, c, "red/web", "10.96.0.30", 80, id)
		expectSource(t, c, id, "172.20.0.50")
	}
	if _, hasDHCP := c.Port(id).DHCPv4Options(); !hasDHCP {
		t.Error("it has no DHCP")
	}

	declare("nodeName: a, addresses: [10.1.0.31], securityGroups: [none]")
	expect(t, c.Ready(key), "InUse", "it keeps 10.1.0.30")
	expectReached(t, c, "red/web", "10.1.0.30", 80, "dropped")
	declare("nodeName: a, migratingTo: c")
	expect(t, c.Ready(key), "NodeNotReady", "no Node c")
	c.Apply(object(key.Kind, "blue/rival", "nodeName: a, interfaceID: "+id),
		object(key.Kind, "blue/astray", "nodeName: a, subnet: red-net"))
	expect(t, c.Ready(key.Kind.At("blue/rival")), "Conflict", id)
	expect(t, c.Ready(key.Kind.At("blue/astray")), "NotAllowed")
	expectReached(t, c, "red/web", "10.1.0.30", 80, id)
}

// A guest is a VirtualMachine of KubeVirt, whose objects the test makes.
type guest struct {
	*judge.Cluster
	t       *testing.T
	address string
	starts  int
}

// launch makes a launcher Pod, for a migration if one is named.
func (g *guest) launch(name, host, instance, migration string) {
	g.t.Helper()
	var label string
	if migration != "" {
		g.setPhase(migration, "Scheduling")
		label = objects.MigrationLabel + ": " + string(g.Get(objects.KindMigration.At("ns/"+migration)).Metadata().UID)
	}
	g.Apply(fmt.Sprintf(`{kind: Pod, metadata: {name: %s, namespace: ns, labels: {%s}, annotations: {kiln/machine: vm, kiln/instance: %s}},
		spec: {nodeName: %s}}`, name, label, instance, host))
	if g.address == "" {
		g.address = g.Addresses("ns/" + name)
	}
	expect(g.t, g.Addresses("ns/"+name), g.address)
}

func (g *guest) setPhase(migration, phase string) {
	g.Apply(object(objects.KindMigration, "ns/"+migration, "phase: "+phase))
}

func (g *guest) expectAt(chassis string) {
	g.t.Helper()
	port := g.Port("vm.ns")
	expect(g.t, port.Options().Get("requested-chassis")+";"+port.Options().Get("activation-strategy")+";", chassis)
	expect(g.t, g.Get(objects.KindIP.Named("vm.ns")).(*objects.IP).Spec.IPAddress, g.address)
}

func TestAVirtualMachineKeepsItsAddresses(t *testing.T) {
	t.Parallel()
	g := &guest{Cluster: judge.New(t, judge.Central), t: t}
	machine := objects.KindVirtualMachine.At("ns/vm")
	g.Apply(object(machine.Kind, "ns/vm", ""))
	g.launch("first", "a", "one", "")
	mac := g.Get(objects.PodKey("ns", "first")).Metadata().MAC(objects.AnnotationMACAddress)
	g.expectAt("a;;")
	g.Pod("ns/waiting", "a", prefix+"ip_address: '"+g.address+"'")
	expect(t, g.Pod("ns/vm", "a", ""), "Conflict")

	t.Log("a migration fails, and the next succeeds")
	g.launch("failing", "b", "one", "m1")
	g.expectAt("a,b;rarp;")
	g.setPhase("m1", "Failed")
	g.expectAt("a;;")
	g.launch("second", "b", "one", "m2")
	g.Restart()
	g.expectAt("a,b;rarp;")
	g.setPhase("m2", "Succeeded")
	g.expectAt("b;;")
	g.Delete(objects.KindMigration.At("ns/m2"))
	g.expectAt("b;;")

	t.Log("it stops, and starts again")
	for _, name := range []string{"first", "failing", "second"} {
		g.Delete(objects.PodKey("ns", name))
	}
	for _, upset := range []func(){g.Restart, g.LoseDatabases} {
		upset()
		g.Settle()
		g.expectAt(";;")
		expect(t, g.Addresses("ns/waiting"), "AddressInUse")
	}
	g.launch("third", "a", "two", "")
	g.expectAt("a;;")
	expect(t, g.Port("vm.ns").Options().Get("iface-id-ver"), "two")
	expect(t, g.Get(objects.PodKey("ns", "third")).Metadata().MAC(objects.AnnotationMACAddress).String(), mac.String())

	g.Delete(machine)
	g.expectAt("a;;")
	g.Delete(objects.PodKey("ns", "third"))
	expect(t, g.Addresses("ns/waiting"), g.address)
}

func TestInZonesALauncherIsAPod(t *testing.T) {
	t.Parallel()
	g := &guest{Cluster: judge.New(t, judge.Zones), t: t}
	g.launch("first", "a", "one", "")
	g.Pod("ns/client", "b", "")
	expectReached(t, g.Cluster, "ns/client", g.Address("ns/first"), 80, "vm")
	expect(t, g.Problems(), "", "last only as long as this Pod")
}
