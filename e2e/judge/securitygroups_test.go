package judge_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"kiln/agent/objects"
	"kiln/e2e/judge"
)

func group(name, spec string) string { return object(objects.KindSecurityGroup, name, spec) }
func inGroups(names string) string   { return prefix + "security_groups: '" + names + "'" }

// groupRule is for IPv4 and port 80. The other end is a network, or else a group.
func groupRule(priority int, policy, remote string) string {
	end := "remoteType: securityGroup, remoteSecurityGroup: " + remote
	if strings.Contains(remote, ".") {
		end = "remoteType: address, remoteAddress: " + remote
	}
	return fmt.Sprintf("{ipVersion: ipv4, priority: %d, policy: %s, protocol: tcp, portRangeMin: 80, portRangeMax: 80, %s}",
		priority, policy, end)
}

func ingress(rules ...string) string { return "ingressRules: [" + strings.Join(rules, ", ") + "], " }
func egress(rules ...string) string  { return "egressRules: [" + strings.Join(rules, ", ") + "], " }

const anywhere = "0.0.0.0/0"

var allowAny = groupRule(9, "allow", anywhere)

func faultOf(c *judge.Cluster, pod string) string {
	condition := objects.ConditionsOf(c.Get(objects.KindPod.At(pod))).Get(objects.ConditionValidated)
	return string(condition.Reason) + ": " + condition.Message
}

func TestAMemberIsClosedUntilAllItsGroupsOpenIt(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		c.Apply(group("open", ingress(allowAny)+egress(allowAny)))
		c.Pod("ns/other", "a", "")
		expectClosed := func(names, fault string, parts ...string) {
			t.Helper()
			c.Pod("ns/web", "b", inGroups(names))
			c.Blocks("ns/other", "ns/web")
			c.Blocks("ns/web", "ns/other")
			c.Blocks("node/b", "ns/web")
			expect(t, faultOf(c, "ns/web"), fault, parts...)
		}
		expectClosed("open, later", "SecurityGroupNotFound", `"later"`)
		expectClosed(strings.Repeat("open,", 33), "Invalid", "more than 32")
		c.Apply(group("later", ingress(groupRule(0, "drop", anywhere))), group("theirs", "namespaces: [far]"))
		expect(t, c.Ready(objects.KindSecurityGroup.Named("later")), "Invalid", "ingressRules[0].priority", "are closed")
		expectClosed("open,later", "SecurityGroupNotFound")
		expectClosed("open,theirs", "NotAllowed", "theirs")

		c.Apply(group("later", ""))
		c.Pod("ns/web", "b", inGroups("later"))
		c.Blocks("ns/other", "ns/web")
		c.Blocks("ns/web", "ns/other")
		c.Allows("node/b", "ns/web")
		c.Pod("ns/web", "b", inGroups("open,later"))
		c.Allows("ns/other", "ns/web")
		c.Allows("ns/web", "ns/other")
		c.Expect(judge.Packet{From: "ns/other", To: "ns/web", Port: 81}, false)
		c.Expect(judge.Packet{From: "ns/other", To: "ns/web", Port: 80, IPv6: true}, false)
		expect(t, c.Trace(judge.Packet{From: "ns/web", To: outside, Port: 81})[0].Summary, "dropped", "no security group allows it")

		t.Log("a bad edit, a restart and a deletion leave it as it is")
		c.Apply(group("open", "ingresRules: []"))
		c.Restart()
		c.Delete(objects.KindSecurityGroup.Named("open"))
		c.Allows("ns/other", "ns/web")
		c.Pod("ns/web", "b", inGroups(""))
		c.Expect(judge.Packet{From: "ns/other", To: "ns/web", Port: 81}, true)
		if c.Get(objects.KindSecurityGroup.Named("open")) != nil || c.Problems() != "" {
			t.Errorf("the group outlasts its last member, or there are problems: %s", c.Problems())
		}
	})
}

func TestGroupsNameGroupsWithinAVpc(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		for _, name := range []string{"red", "blue"} {
			c.Apply(vpc(name, "namespaces: ["+name+"]"),
				subnet(name+"-net", "default: true, cidrBlock: '10.1.0.0/16,fd01::/64', vpc: "+name))
		}
		six := strings.Replace(groupRule(1, "allow", "app"), "ipv4", "ipv6", 1)
		c.Apply(group("db", "allowSameGroupTraffic: true, "+ingress(groupRule(1, "allow", "app"), six)))
		expect(t, c.Ready(objects.KindSecurityGroup.Named("db")), "SecurityGroupNotFound", "ingressRules[0]", `"app"`)
		c.Apply(group("app", egress(groupRule(1, "allow", "db"), strings.Replace(six, "app}", "db}", 1))))
		expect(t, c.Ready(objects.KindSecurityGroup.Named("db")), "Ready")
		if app, twin := c.Pod("red/app", "a", inGroups("app")), c.Pod("blue/twin", "a", ""); app != twin {
			t.Fatalf("the Vpcs' first Pods have %s and %s", app, twin)
		}
		c.Pod("red/db", "b", inGroups("db"))
		c.Pod("red/replica", "a", inGroups("db"))
		c.Pod("blue/db", "b", inGroups("db"))
		c.Allows("red/app", "red/db")
		c.Expect(judge.Packet{From: "red/app", To: "red/db", Port: 80, IPv6: true}, true)
		c.Expect(judge.Packet{From: "red/replica", To: "red/db", Port: 5432, IPv6: true}, true)
		c.Expect(judge.Packet{From: "red/app", To: "red/db", Port: 5432}, false)
		c.Blocks("red/db", "red/app")
		c.Blocks("blue/twin", "blue/db")

		t.Log("a Pod leaves its group, and groups that name each other go together")
		c.Pod("red/app", "a", inGroups(""))
		c.Blocks("red/app", "red/db")
		c.Delete(objects.KindSecurityGroup.Named("app"))
		expect(t, c.Ready(objects.KindSecurityGroup.Named("app")), "Terminating")
		for _, pod := range []string{"red/db", "red/replica", "blue/db"} {
			c.Delete(objects.KindPod.At(pod))
		}
		c.Delete(objects.KindSecurityGroup.Named("db"))
		if c.Get(objects.KindSecurityGroup.Named("app")) != nil || c.Get(objects.KindSecurityGroup.Named("db")) != nil {
			t.Error("a group is left")
		}
	})
}

func TestAGroupJudgesAServiceByItsBackend(t *testing.T) {
	judge.InBothModes(t, func(_ *testing.T, c *judge.Cluster) {
		c.Apply(group("client", egress(groupRule(1, "allow", "web"))), group("web", ingress(allowAny)))
		c.Pod("ns/client", "a", inGroups("client"))
		c.Pod("ns/web", "b", inGroups("web"))
		c.Pod("ns/db", "b", "")
		serveEach(c, "ns/web", "ns/db")
		c.Allows("ns/client", "10.96.0.1")
		c.Blocks("ns/client", "10.96.0.2")
	})
}

// A drawnRule is one of a group that takes every packet of the test.
type drawnRule struct {
	tier, priority int
	policy         string
}

// verdictOfGroups is the order as the manual states it.
func verdictOfGroups(rules []drawnRule) bool {
	strictestFirst := []string{"drop", "pass", "allow"}
	slices.SortFunc(rules, func(a, b drawnRule) int {
		return cmp.Or(a.priority-b.priority, slices.Index(strictestFirst, a.policy)-slices.Index(strictestFirst, b.policy))
	})
	for tier := range 2 {
		first := slices.IndexFunc(rules, func(r drawnRule) bool { return r.tier == tier })
		if first < 0 || rules[first].policy != "pass" {
			return first >= 0 && rules[first].policy == "allow"
		}
	}
	return false
}

func TestGroupsStandBetweenAdminPoliciesAndAllOthers(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		x := &trial{Cluster: c, Rand: rand.New(rand.NewPCG(20, 1)), t: t}
		c.Pod("ns/web", "b", inGroups("one,two,last"))
		c.Pod("ns/plain", "b", "")
		c.Pod("far/client", "a", "")
		cluster := func(name, tier, action string) string {
			return object(objects.KindClusterPolicy, name, fmt.Sprintf(
				"tier: %s, priority: 0, subject: {namespaces: {}}, ingress: [{action: %s, from: [{namespaces: {}}]}]", tier, action))
		}
		for range 80 {
			admin := pick(x, "Accept", "Deny", "Pass", "Pass", "Pass", "Pass")
			baseline := pick(x, "Accept", "Deny")
			isolation := pick(x, "policyTypes: [Egress]", "ingress: []", "ingress: [{}]")
			manifests := []string{
				cluster("admin", "Admin", admin), cluster("baseline", "Baseline", baseline),
				object(objects.KindNetworkPolicy, "ns/all", "podSelector: {}, "+isolation),
			}
			var drawn []drawnRule
			for i, name := range []string{"one", "two", "last"} {
				var rules []string
				for range x.IntN(3) {
					r := drawnRule{tier: i / 2, priority: pick(x, 1, 2, 2, 16384), policy: pick(x, "allow", "drop")}
					if r.tier == 0 {
						r.policy = pick(x, r.policy, "pass")
					}
					drawn = append(drawn, r)
					rules = append(rules, groupRule(r.priority, r.policy, anywhere))
				}
				manifests = append(manifests, group(name, fmt.Sprint(ingress(rules...), "tier: ", i/2)))
			}
			c.Apply(manifests...)
			byPolicies := isolation == "ingress: [{}]" || isolation != "ingress: []" && baseline == "Accept"
			for pod, passes := range map[string]bool{"ns/web": verdictOfGroups(drawn), "ns/plain": byPolicies} {
				c.Expect(judge.Packet{From: "far/client", To: pod, Port: 80}, admin == "Accept" || admin == "Pass" && passes)
			}
			if t.Failed() {
				t.Fatal(strings.Join(manifests, "\n"))
			}
		}
	})
}

func TestAGroupsRuleIsCheckedFieldByField(t *testing.T) {
	t.Parallel()
	c := judge.New(t, judge.Central)
	valid := groupRule(1, "allow", "10.0.0.0/8")
	for _, edit := range [][3]string{
		{"ipv4", "ipv6", "remoteAddress"},
		{"ipv4", "4", "ipVersion"},
		{"priority: 1", "priority: 16385", "priority"},
		{"tcp", "gre", "protocol"},
		{"Min: 80", "Min: 81", "portRangeMax"},
		{"Min: 80", "Min: 0", "portRangeMin"},
		{"Max: 80", "Max: 65536", "portRangeMax"},
		{"remoteType: address", "remoteType: securityGroup", "remoteSecurityGroup"},
		{"10.0.0.0/8", "'10.0.0.1 || 1'", "remoteAddress"},
		{"tcp", "tcp, localAddress: 10.0.0.1", "sourcePortRangeMin"},
		{"allow", "pass", "policy"},
	} {
		c.Apply(group("g", "tier: 1, "+ingress(strings.Replace(valid, edit[0], edit[1], 1))))
		expect(t, c.Ready(objects.KindSecurityGroup.Named("g")), "Invalid", "spec.ingressRules[0]."+edit[2])
	}
	c.Apply(group("g", ingress(strings.Replace(valid, "allow", "Allow", 1), groupRule(2, "allow", anywhere))))
	c.Pod("ns/web", "a", inGroups("g"))
	c.Pod("ns/other", "a", "")
	c.Blocks("ns/other", "ns/web")
	expect(t, c.Problems(), "", `it drops, as its policy "Allow"`)
}

func TestAFurtherInterfaceHasGroupsOfItsOwn(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		c.Apply(subnet("back", "cidrBlock: 10.5.0.0/16, provider: back.ns.ovn"), subnet("lan", "cidrBlock: 10.6.0.0/16, provider: lan.ns"),
			group("db", ingress(groupRule(1, "allow", "app"))), group("app", egress(allowAny)))
		const attached = "k8s.v1.cni.cncf.io/networks: back, back.ns.ovn.kubernetes.io/security_groups: "
		c.Pod("ns/db", "b", attached+"db")
		c.Pod("ns/app", "a", attached+"app")
		c.Pod("ns/first", "a", "v1.multus-cni.io/default-network: ns/back, back.ns.ovn.kubernetes.io/security_groups: app")
		c.Pod("ns/other", "a", "")
		further := c.Get(objects.KindPod.At("ns/db")).(*objects.Pod).Ports()[1].IPs()[0].String()
		c.Allows("ns/other", "ns/db")
		c.Blocks("ns/other", further)
		c.Allows("app.ns.back.ns.ovn", further)
		c.Allows("ns/first", further)

		c.Pod("ns/macvlan", "a", "k8s.v1.cni.cncf.io/networks: lan, lan.ns.kubernetes.io/security_groups: db")
		expect(t, c.Problems(), "", "security groups cannot hold on the Subnet lan")
	})
}
