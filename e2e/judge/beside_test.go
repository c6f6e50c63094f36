package judge_test

import (
	"fmt"
	"strings"
	"testing"

	"kiln/agent/objects"
	"kiln/e2e/judge"
)

const (
	onBlue       = "k8s.v1.cni.cncf.io/networks: blue"
	blueNotes    = "blue.ns.ovn.kubernetes.io/"
	leftToOthers = "LeftToAnother"
)

var (
	blueSubnet = subnet("blue", "cidrBlock: 10.7.0.0/16, provider: blue.ns.ovn")
	webKey     = objects.KindNetworkPolicy.At("ns/web")
)

func leave(c *judge.Cluster, left objects.Left) {
	c.Left = left
	c.Restart()
}

// passesOnBlue judges a packet between the further interfaces of two Pods. Only a port's own zone knows its name, so the sender is on a.
func passesOnBlue(c *judge.Cluster, from, to string) bool {
	address := c.Get(objects.PodKey("ns", to)).Metadata().Annotations[blueNotes+"ip_address"]
	return c.Passes(judge.Packet{From: from + ".ns.blue.ns.ovn", To: address, Port: 80})
}

func expectOnBlue(t *testing.T, c *judge.Cluster, from, to string, passes bool) {
	t.Helper()
	if passesOnBlue(c, from, to) != passes {
		t.Errorf("from %s to %s on blue: expected it to pass: %v\n%s", from, to, passes, c.Problems())
	}
}

func expectNoProblems(t *testing.T, c *judge.Cluster) {
	t.Helper()
	if problems := c.Problems(); problems != "" {
		t.Errorf("there are problems:\n%s", problems)
	}
}

func TestPoliciesAreLeftToAnotherAndTakenBack(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		admin := objects.KindAdminPolicy.Named("deny")
		onlyBlue := objects.KindNetworkPolicy.At("ns/blue")
		c.Apply(blueSubnet, object(webKey.Kind, "ns/web", onlyFriend),
			annotated(onlyBlue.Kind, "ns/blue", prefix+"network_policy_for: ns/blue", "podSelector: {matchLabels: {app: friend}}"),
			object(admin.Kind, admin.Name, `priority: 1, subject: {pods: {namespaceSelector: {}, podSelector: {matchLabels: {app: db}}}},
				ingress: [{action: Deny, from: [{namespaces: {}}]}]`),
			subnet("guarded", "cidrBlock: 10.8.0.0/16, "+
				"acls: [{direction: to-lport, priority: 2500, action: drop, match: 'tcp.dst == 80'}]"),
			object(objects.KindSecurityGroup, "closed", ""),
			object(objects.KindEgressFirewall, "ns/default", "egress: [{type: Deny, to: {cidrSelector: "+outside+"/32}}]"))
		c.Pod("ns/web", "b", onBlue)
		c.Pod("ns/friend", "a", onBlue)
		c.Pod("ns/stranger", "a", onBlue)
		c.Pod("ns/db", "b", "")
		c.Pod("ns/grouped", "b", prefix+"security_groups: closed")
		c.Pod("ns/guarded", "b", prefix+"logical_switch: guarded")
		c.Apply(object(webKey.Kind, "ns/chooser", "podSelector: {matchLabels: {app: chooser}}"))
		c.Pod("ns/chooser", "b", "v1.multus-cni.io/default-network: ns/blue")
		expectClosed := func() {
			t.Helper()
			for _, pod := range []string{"ns/grouped", "ns/guarded", "ns/chooser", outside} {
				c.Blocks("ns/stranger", pod)
			}
			c.Allows("ns/stranger", "203.0.113.10")
			expectOnBlue(t, c, "stranger", "web", false)
			expectOnBlue(t, c, "stranger", "friend", false)
			expectOnBlue(t, c, "friend", "web", true)
			expect(t, c.Ready(onlyBlue), "Ready")
			expectNoProblems(t, c)
		}

		c.Left = objects.Left{Policies: true}
		c.Kill()
		// A model of zones shows where they come to rest, and not the rounds before.
		c.ChecksReach = c.Mode == judge.Central
		for isBusy := true; isBusy; {
			isShown := c.Ready(webKey) == "Ready"
			isBusy = c.Round()
			if isShown && c.Passes(judge.Packet{From: "ns/stranger", To: "ns/web", Port: 80}) {
				t.Fatal("the policy's ACLs went before its status said so")
			}
		}
		c.Allows("ns/stranger", "ns/web")
		c.Allows("ns/stranger", "ns/db")
		expect(t, c.Ready(webKey), leftToOthers, "only on other interfaces")
		expect(t, c.Ready(admin), leftToOthers)
		if row := rowOf(c, webKey); strings.Contains(row, "Ready") {
			t.Errorf("kiln get shows %s", row)
		}
		expectClosed()

		t.Log("the other plugin's conditions stay")
		c.StoreStatus(admin, `{"conditions": [{"type": "Enforced", "status": "True"}]}`)
		c.Settle()
		expect(t, string(objects.ConditionsOf(c.Get(admin)).Get("Enforced").Status), "True")
		expect(t, c.Ready(admin), leftToOthers)

		leave(c, objects.Left{})
		c.Blocks("ns/stranger", "ns/web")
		c.Blocks("ns/stranger", "ns/db")
		c.Allows("ns/friend", "ns/web")
		expect(t, c.Ready(webKey), "Ready")
		expect(t, c.Ready(admin), "Ready")
		expectClosed()
	})
}

func TestServicesAreLeftToAnotherAndTakenBack(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		key := objects.KindService.At("ns/web")
		c.Apply(object(key.Kind, "ns/web",
			"type: NodePort, clusterIP: 10.96.0.9, selector: {app: web}, ports: [{port: 80, nodePort: 30080}]"),
			object(webKey.Kind, "ns/web", onlyFriend))
		c.Pod("ns/web", "b", "")
		c.Pod("ns/friend", "a", "")
		c.Pod("ns/stranger", "a", "")

		leave(c, objects.Left{Services: true})
		expect(t, c.Ready(key), leftToOthers)
		expectReached(t, c, "ns/friend", "10.96.0.9", 80, "node-a")
		expectReached(t, c, outsider, hostA, 30080, "node-a")
		expect(t, fmt.Sprint(c.Rows("Load_Balancer")), "0")
		expect(t, c.Ready(webKey), "Ready")
		c.Allows("ns/friend", "ns/web")
		c.Blocks("ns/stranger", "ns/web")
		expectNoProblems(t, c)

		t.Log("a status that its tenant has written does not make hosts serve it")
		c.StoreStatus(key, `{"vpc": "ovn-cluster"}`)
		expect(t, entriesOnAHost(c, "ns/web"), "[]")

		leave(c, objects.Left{})
		expect(t, c.Ready(key), "Ready")
		expectReached(t, c, "ns/friend", "10.96.0.9", 80, "web")
	})
}

func TestTheDefaultNetworkIsLeftToAnotherAndTakenBack(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		firewall := objects.KindEgressFirewall.At("ns/default")
		c.Apply(blueSubnet, object(objects.KindSecurityGroup, "closed", ""), object(firewall.Kind, "ns/default", "egress: []"),
			object(webKey.Kind, "ns/web", onlyFriend), object(webKey.Kind, "ns/old", "podSelector: {matchLabels: {app: old}}"))
		old := c.Pod("ns/old", "b", "")
		c.Pod("ns/older", "a", "")

		leave(c, objects.Left{DefaultNetwork: true, Services: true})
		const foreign = "kiln/foreign-address: 10.244.1.5, "
		c.Pod("ns/plain", "a", foreign)
		c.Pod("ns/web", "b", foreign+onBlue)
		c.Pod("ns/friend", "a", onBlue)
		c.Pod("ns/stranger", "a", onBlue)
		c.Pod("ns/grouped", "b", onBlue+", "+blueNotes+"security_groups: closed")
		for _, upset := range []func(){c.Settle, c.LoseDatabases} {
			upset()
			c.Settle()
			for _, name := range []string{"plain", "web"} {
				pod := c.Get(objects.PodKey("ns", name)).(*objects.Pod)
				for key := range pod.Annotations {
					if strings.HasPrefix(key, prefix) {
						t.Errorf("%s has the annotation %s", name, key)
					}
				}
				if len(pod.Status.Conditions) > 0 || c.Get(objects.KindIP.Named(name+".ns")) != nil {
					t.Errorf("%s has an IP, or the status %v", name, pod.Status)
				}
			}
			expectOnBlue(t, c, "friend", "web", true)
			expectOnBlue(t, c, "stranger", "web", false)
			expectOnBlue(t, c, "friend", "grouped", false)
			expect(t, c.Addresses("ns/old"), old)
			c.Allows("ns/old", "ns/older")
			c.Blocks("ns/older", "ns/old")
			expectNoProblems(t, c)
		}
		expect(t, c.Ready(webKey), leftToOthers, "default network")
		expect(t, c.Ready(firewall), leftToOthers)
		expect(t, rowOf(c, objects.PodKey("ns", "plain")), "", "another plugin's network")

		t.Log("what would take the other's network, or asks in vain")
		c.Apply(subnet("grab", "cidrBlock: 10.244.0.0/16"))
		expect(t, c.Ready(objects.KindSubnet.Named("grab")), "Overlap", "another plugin has Pods")
		c.Pod("ns/hopeful", "a", prefix+"security_groups: closed")
		expect(t, rowOf(c, objects.PodKey("ns", "hopeful")), "", "security_groups is NOT IN FORCE")
		expect(t, c.Pod("ns/chooser", "a", "v1.multus-cni.io/default-network: ns/blue"), "10.7.")

		t.Log("back, a policy is Ready once its Pods have been made again")
		leave(c, objects.Left{})
		expect(t, c.Ready(webKey), leftToOthers, `"ns/web"`)
		expect(t, c.Ready(webKey.Kind.At("ns/old")), "Ready")
		c.Delete(objects.PodKey("ns", "web"))
		expect(t, c.Pod("ns/web", "b", ""), "10.16.")
		expect(t, c.Ready(webKey), "Ready")
		c.Blocks("ns/older", "ns/web")
	})
}

func TestEgressObjectsAreNotReadyWithoutTheDefaultNetwork(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		marks := objects.KindEgressQoS.At("ns/default")
		out, astray := objects.KindEgressIP.Named("out"), objects.KindEgressIP.Named("astray")
		c.Apply(fmt.Sprintf("{kind: Node, metadata: {name: a, labels: {%s: ''}}}", objects.EgressLabel))
		c.Apply(blueSubnet, object(marks.Kind, marks.Path(), "egress: [{dscp: 7}]"),
			object(out.Kind, out.Name, "namespaceSelector: {}, egressIPs: [198.51.100.70]"))
		expect(t, c.Ready(marks), "Ready")
		expect(t, c.Ready(out), "Ready")

		leave(c, objects.Left{DefaultNetwork: true, Services: true})
		c.Pod("ns/web", "b", onBlue)
		expect(t, c.Ready(marks), leftToOthers, "default network")
		expect(t, c.Ready(out), leftToOthers, "default network")
		expectNoProblems(t, c)
		if c.Rows("QoS") == 0 {
			t.Error("the further interface has no mark")
		}

		t.Log("that hides no fault")
		c.Apply(object(astray.Kind, astray.Name, "namespaceSelector: {}, egressIPs: [203.0.113.70]"))
		expect(t, c.Ready(astray), "NoGateway")

		leave(c, objects.Left{})
		expect(t, c.Ready(marks), "Ready")
		expect(t, c.Ready(out), "Ready")
	})
}

func TestAVirtualMachineMigratesOnAFurtherInterfaceAlone(t *testing.T) {
	t.Parallel()
	c := judge.New(t, judge.Central)
	leave(c, objects.Left{DefaultNetwork: true, Services: true})
	c.Apply(blueSubnet, object(objects.KindVirtualMachine, "ns/vm", ""), object(objects.KindMigration, "ns/m", "phase: Scheduling"))
	launch := func(name, host, label string) string {
		c.Apply(fmt.Sprintf(`{kind: Pod, metadata: {name: %s, namespace: ns, labels: {%s},
			annotations: {kiln/machine: vm, kiln/instance: one, %s}}, spec: {nodeName: %s}}`, name, label, onBlue, host))
		return c.Get(objects.PodKey("ns", name)).Metadata().Annotations[blueNotes+"ip_address"]
	}
	place := func() string { return c.Port("vm.ns.blue.ns.ovn").Options().Get("requested-chassis") + ";" }
	migration := objects.KindMigration.At("ns/m")
	address := launch("first", "a", "")
	expect(t, address, "10.7.")
	expect(t, launch("second", "b", objects.MigrationLabel+": "+string(c.Get(migration).Metadata().UID)), address)
	expect(t, place(), "a,b;")
	c.Apply(object(migration.Kind, "ns/m", "phase: Succeeded"))
	c.Delete(migration)
	expect(t, place(), "b;")
}
