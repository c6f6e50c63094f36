package judge_test

import (
	"fmt"
	"strings"
	"testing"

	"kiln/agent/objects"
	"kiln/e2e/judge"
)

var webPolicy = objects.KindNetworkPolicy.At("ns/web")

func applyWebPolicy(c *judge.Cluster, annotations, spec string) (ready string) {
	c.Delete(webPolicy)
	c.Apply(annotated(objects.KindNetworkPolicy, "ns/web", annotations, spec))
	return c.Ready(webPolicy)
}

func TestAPolicyIsForSomeNetworks(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		c.Apply(subnet("blue", "provider: blue.ns.ovn, cidrBlock: '10.1.0.0/16,fd01::/64'"))
		const further = "k8s.v1.cni.cncf.io/networks: blue"
		c.Pod("ns/web", "b", further)
		c.Pod("ns/friend", "a", further)
		c.Pod("ns/stranger", "a", further)
		onBlue := c.Get(objects.KindPod.At("ns/web")).Metadata().List("blue.ns.ovn.kubernetes.io/ip_address")
		expectOpen := func(first, blue string) {
			t.Helper()
			for _, name := range []string{"friend", "stranger"} {
				for i, ip := range onBlue {
					c.Expect(judge.Packet{From: "ns/" + name, To: "ns/web", Port: 80, IPv6: i == 1}, strings.Contains(first, name))
					c.Expect(judge.Packet{From: name + ".ns.blue.ns.ovn", To: ip, Port: 80, IPv6: i == 1}, strings.Contains(blue, name))
				}
			}
		}
		apply := func(networks string) string {
			return applyWebPolicy(c, prefix+"network_policy_for: '"+networks+"'", onlyFriend)
		}
		if len(onBlue) != 2 {
			t.Fatalf("the further interface has %v", onBlue)
		}
		expect(t, apply("ovn"), "Ready")
		expectOpen("friend", "friend stranger")
		expect(t, apply("ns/blue"), "Ready")
		expectOpen("friend stranger", "friend")
		c.Blocks("ns/friend", onBlue[0])
		expect(t, apply("OVN, ns/blue"), "Ready")
		expectOpen("friend", "friend")

		t.Log("a typo lifts no isolation")
		for networks, reason := range map[string]string{"blue": "Invalid", ",": "Invalid", "ns/bleu": "SubnetNotFound"} {
			expect(t, apply(networks), reason, "network_policy_for")
			expectOpen("friend", "friend")
		}
		t.Log("and opens nothing that another policy closes")
		c.Apply(object(objects.KindNetworkPolicy, "ns/none", "podSelector: {}"))
		expectOpen("", "")
		expect(t, apply("ovn,ns/bleu"), "SubnetNotFound", "bleu.ns.ovn")
		expectOpen("friend", "")
	})
}

func TestABadOptionLeavesAPolicyInForce(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		c.Pod("ns/web", "b", "")
		c.Pod("ns/friend", "a", "")
		c.Pod("ns/stranger", "a", "")
		for key, good := range map[string]string{
			objects.AnnotationEnforcement: "lax", objects.AnnotationStateless: "false", objects.AnnotationLogRate: "7",
			objects.AnnotationLogActions: "allow, drop",
		} {
			for value, ready := range map[string]string{good: "Ready", "-1": "Invalid: " + key} {
				expect(t, applyWebPolicy(c, key+": '"+value+"'", onlyFriend), ready)
				c.Allows("ns/friend", "ns/web")
				c.Blocks("ns/stranger", "ns/web")
			}
		}
	})
}

func TestANamespaceHasFewMeters(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		c.Pod("ns/web", "b", "")
		expectMeters := func(want int) {
			t.Helper()
			if c.Rows("Meter") != want || c.Rows("Meter_Band") != want {
				t.Errorf("got %d meters and %d bands, want %d", c.Rows("Meter"), c.Rows("Meter_Band"), want)
			}
		}
		for _, rate := range []int{1, 20, 21, 49, 500, 1 << 40} {
			annotations := fmt.Sprintf("%senable_log: 'true', %s: '%d'", prefix, objects.AnnotationLogRate, rate)
			c.Apply(annotated(objects.KindNetworkPolicy, fmt.Sprint("ns/at", rate), annotations, "podSelector: {}"))
		}
		expectMeters(3)
		t.Log("what the Namespace logs, no policy can slow down")
		c.Apply(annotated(objects.KindNamespace, "ns", `k8s.ovn.org/acl-logging: '{"deny": "alert", "alow": "info"}'`, ""))
		expectMeters(1)
		expect(t, c.Problems(), "", `Namespace "ns"`, "acl-logging")
		c.Apply(annotated(objects.KindNamespace, "ns", `k8s.ovn.org/acl-logging: deny`, ""))
		expectMeters(3)
		c.Pod("ns/client", "a", "")
		c.Blocks("ns/client", "ns/web")
		c.Allows("ns/web", outside)
	})
}

func TestAStatelessPolicyWeakensNoOther(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		c.Pod("ns/web", "b", "")
		c.Pod("ns/friend", "a", "")
		c.Pod("ns/stranger", "a", "")
		const spec = "podSelector: {matchLabels: {app: web}}, " +
			"ingress: [{from: [{podSelector: {matchLabels: {app: friend}}}], ports: [{port: 80}]}]"
		applyWebPolicy(c, "", spec)
		stateful := c.Rows("ACL")
		const stateless = objects.AnnotationStateless + ": 'true'"
		expect(t, applyWebPolicy(c, stateless, spec), "Ready")
		if got := c.Rows("ACL"); got != stateful+2 || c.Problems() != "" {
			t.Errorf("there are %d ACLs, and %d without the annotation\n%s", got, stateful, c.Problems())
		}
		c.Allows("ns/friend", "ns/web")
		c.Blocks("ns/stranger", "ns/web")

		c.Apply(group("closed", ""))
		c.Pod("ns/web", "b", inGroups("closed"))
		c.Blocks("ns/friend", "ns/web")
		expect(t, c.Problems(), "", "acl-stateless in a namespace with members of security groups")
		c.Pod("ns/web", "b", inGroups(""))
		c.Apply(object(objects.KindClusterPolicy, "admin",
			"tier: Admin, priority: 0, subject: {namespaces: {}}, ingress: [{action: Deny, from: [{namespaces: {}}]}]"))
		c.Blocks("ns/friend", "ns/web")
		expect(t, c.Problems(), "", "acl-stateless in a namespace that an admin policy selects")
		c.Delete(objects.KindClusterPolicy.Named("admin"))
		expect(t, applyWebPolicy(c, stateless, onlyFriend), "Ready")
		c.Allows("ns/friend", "ns/web")
		expect(t, c.Problems(), "", "acl-stateless for spec.ingress[0]")
	})
}
