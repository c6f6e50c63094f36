package judge_test

import (
	"fmt"
	"strings"
	"testing"

	"kiln/agent/objects"
	"kiln/agent/plan"
	"kiln/e2e/judge"
)

const (
	ownSubnet = "cidrBlock: 10.1.0.0/24, namespaces: [ns], "
	toWeb     = "subject: {pods: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: ns}}, podSelector: {matchLabels: " +
		"{app: web}}}}, "
	strangers = "from: [{pods: {namespaceSelector: {}, podSelector: {matchLabels: {app: stranger}}}}]"
)

// populate makes a tenant whose Pods are on a Subnet of their own, and another tenant.
func populate(c *judge.Cluster) {
	c.Apply(subnet("own", ownSubnet), subnet("far", "cidrBlock: 10.2.0.0/24, namespaces: [far]"))
	c.Pod("ns/web", "b", "")
	c.Pod("ns/friend", "a", "")
	c.Pod("far/stranger", "a", "")
	c.Pod("far/web", "b", "")
}

func TestAnInvalidEditLeavesTheWholeLastSpec(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		populate(c)
		const drop = "acls: [{direction: to-lport, priority: 2500, action: drop, match: 'ip4.src == 10.2.0.0/24 && tcp.dst == {80, 443}'}]"
		const route = "policyRoutes: [{priority: 32000, action: drop, match: 'ip4.src == 10.2.0.0/24 && ip4.dst == 10.1.0.0/24'}]"
		const deny = "priority: 1, " + toWeb + "ingress: [{action: Deny, " + strangers + "}]"
		for _, each := range []struct {
			key          objects.Key
			valid, plain string
			edits        []string
		}{
			{objects.KindSubnet.Named("own"), ownSubnet + drop, ownSubnet, []string{
				ownSubnet + strings.Replace(drop, "443}", "443", 1), ownSubnet + strings.Replace(drop, "acls", "acl", 1),
				ownSubnet + "mtu: 5", ownSubnet + "private: 7", "cidrBlock: 10.2.0.0/16", "cidrBlock: 10.1.0.0/24, vpc: none",
			}},
			{objects.KindVpc.Named("ovn-cluster"), route, " ", []string{strings.Replace(route, "&&", "&", 1), "staticRoutes: [{cidr: x}]"}},
			{objects.KindAdminPolicy.Named("deny"), deny, "", []string{strings.Replace(deny, "Deny", "Allow, port: 1", 1), "priority: 1"}},
			{
				objects.KindNetworkPolicy.At("ns/web"), onlyFriend, "", []string{
					"podSelector: {matchLabel: {app: web}}", onlyFriend + ", policyTypes: [ingress]",
				},
			},
		} {
			valid := object(each.key.Kind, each.key.Path(), each.valid)
			drafts := []judge.Draft{{Key: each.key, Spec: `{"spe`}}
			for _, edit := range each.edits {
				draft, err := judge.Parse(object(each.key.Kind, each.key.Path(), edit))
				if err != nil {
					t.Fatal(err)
				}
				drafts = append(drafts, draft)
			}
			for i, draft := range drafts {
				c.Apply(valid)
				expect(t, c.Ready(each.key), "Ready")
				if i%2 == 0 {
					c.Kill()
				}
				c.Store(draft)
				for _, step := range []func(){c.Settle, c.Restart} {
					step()
					c.Blocks("far/stranger", "ns/web")
					c.Allows("ns/friend", "ns/web")
					c.Allows("far/stranger", "far/web")
				}
				if c.Ready(each.key) == "Ready" || !strings.Contains(c.Problems(), each.key.String()) {
					t.Errorf("with %s, %v is Ready or has no problem", draft.Spec, each.key)
				}
			}
			if each.plain == "" {
				c.Delete(each.key)
			} else {
				c.Apply(object(each.key.Kind, each.key.Path(), each.plain))
			}
			c.Allows("far/stranger", "ns/web")
		}
	})
}

func TestANewRestrictionThatIsInvalidClosesItsSubjects(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		populate(c)
		const in, out = "in", "out"
		admin, network := objects.KindAdminPolicy.Named("new"), objects.KindNetworkPolicy.At("ns/new")
		for _, each := range []struct {
			key          objects.Key
			spec, closes string
		}{
			{admin, toWeb + "ingress: [{action: Deny, " + strangers + ", port: [{portNumber: {port: 22}}]}]", in},
			{admin, toWeb + "ingress: [{acton: Deny, " + strangers + "}]", in},
			{admin, toWeb + "ingres: [{action: Deny, " + strangers + "}]", in + out},
			{admin, toWeb + "egress: [{action: Deny, to: [{networks: [10.0.0.0/33]}]}]", out},
			{admin, toWeb + "egress: 7", out},
			{admin, toWeb + "ingress: [{action: Allow, form: []}]", ""},
			{admin, "subject: {namespaces: {matchLables: {a: b}}}, ingress: [{action: Deny, " + strangers + "}]", ""},
			{network, "podSelector: {matchExpressions: [{key: app, operator: Is, values: [web]}]}", in},
			{network, "podSelector: {matchLabels: {app: web}}, ingress: [{form: []}]", in},
			{network, "podSelector: {matchLabels: {app: web}}, egres: []", in + out},
			{objects.KindEgressFirewall.At("ns/default"), "egress: [{type: Deny, to: {cidrSelector: 1.2.3}}]", out},
			{objects.KindEgressFirewall.At("ns/default"), "egress: [{type: Deny, to: {dnsName: '*.bad.test'}}]", out},
		} {
			c.Apply(object(each.key.Kind, each.key.Path(), each.spec))
			c.Restart()
			expect(t, c.Ready(each.key), "Invalid")
			c.Expect(judge.Packet{From: "far/stranger", To: "ns/web", Port: 80}, !strings.Contains(each.closes, in))
			c.Expect(judge.Packet{From: "ns/web", To: outside, Port: 80}, !strings.Contains(each.closes, out))
			c.Allows("far/stranger", "far/web")
			c.Allows("far/stranger", outside)
			c.Delete(each.key)
		}

		t.Log("a Subnet takes no Pods, and a Vpc routes nothing")
		c.Apply(subnet("typo", "cidrBlock: 10.3.0.0/24, namespaces: [typo], privat: true"))
		expect(t, c.Pod("typo/web", "a", ""), "SubnetInvalid")
		c.Apply(vpc("red", "policyRoutes: [{action: drop, match: 'ip4.src =='}]"),
			subnet("one", "vpc: red, cidrBlock: 10.1.0.0/24, namespaces: [one]"), subnet("two",
				"vpc: red, cidrBlock: 10.2.0.0/24, namespaces: [two]"))
		c.Pod("one/p", "a", "")
		c.Pod("two/p", "b", "")
		c.Blocks("one/p", "two/p")
		c.Apply(vpc("red", ""))
		c.Allows("one/p", "two/p")
	})
}

func TestRowsStayWhenNothingOfTheirObjectCanBeRead(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		populate(c)
		c.Apply(object(objects.KindNetworkPolicy, "ns/web", onlyFriend),
			object(objects.KindNetworkPolicy, "far/open", "podSelector: {}, ingress: [{}]"))
		ports := c.Rows("Logical_Switch_Port")
		c.Kill()
		for _, key := range []objects.Key{objects.KindNetworkPolicy.At("ns/web"), objects.KindSubnet.Named("own")} {
			c.Store(judge.Draft{Key: key, Spec: "\x01"})
			c.StoreStatus(key, "\x01")
		}
		c.Apply(object(objects.KindNetworkPolicy, "far/open", "podSelector: {}"))
		c.Restart()
		c.Allows("ns/friend", "ns/web")
		c.Blocks("far/stranger", "ns/web")
		c.Blocks("far/stranger", "far/web")
		if got := c.Rows("Logical_Switch_Port"); got != ports {
			t.Errorf("there are %d ports, and were %d", got, ports)
		}
		p, err := c.Model().Plan(t.Context(), plan.Change{})
		if err != nil || strings.Contains(fmt.Sprint(p.Notes), `NOT EXACT for NetworkPolicy "ns/web"`) != (c.Mode == judge.Zones) {
			t.Errorf("a plan's notes are %q: %v", p.Notes, err)
		}
	})
}

func TestAStatusThatHasOnlyTheAddressingStillCounts(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		populate(c)
		key := objects.KindSubnet.Named("own")
		c.Kill()
		c.StoreStatus(key, `{"inForce": {"vpc": "ovn-cluster", "cidrBlock": "10.1.0.0/24", "gateway": "10.1.0.1"}}`)
		c.Apply(subnet("own", ownSubnet+"private: true, mtu: 5"))
		c.Restart()
		c.Blocks("far/stranger", "ns/web")
		c.Allows("ns/friend", "ns/web")
	})
}

func TestDenyRulesCountWhenATiersPrioritiesRunOut(t *testing.T) {
	t.Parallel()
	c := judge.New(t, judge.Central)
	populate(c)
	rules := strings.Repeat("{action: Allow, from: [{namespaces: {}}]}, {action: Deny, from: [{namespaces: {}}]}, ", 16400)
	c.Apply(object(objects.KindAdminPolicy, "many", fmt.Sprintf("subject: {namespaces: {matchLabels: {a: b}}}, ingress: [%s]", rules)),
		object(objects.KindAdminPolicy, "last", "priority: 9, "+toWeb+"ingress: [{action: Deny, "+strangers+"}]"))
	c.Blocks("far/stranger", "ns/web")
	c.Allows("ns/friend", "ns/web")
	expect(t, c.Ready(objects.KindAdminPolicy.Named("last")), "RestrictionNotEnforced")
}

func TestAPolicyWhoseRulePanicsKeepsItsDropsAndSaysSo(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		populate(c)
		key := objects.KindAdminPolicy.Named("deny")
		deny := func(selector string) string {
			return object(key.Kind, key.Name, toWeb+"ingress: [{action: Deny, from: [{namespaces: "+selector+"}]}]")
		}
		c.Apply(deny("{matchLabels: {kubernetes.io/metadata.name: far}}"))
		c.Panics = func(_, rule, subject string) bool { return rule == "policy's ACLs" && subject == key.String() }
		c.Apply(deny("{}"))
		for range 2 {
			c.Blocks("far/stranger", "ns/web")
			c.Allows("ns/friend", "ns/web")
			expect(t, c.Ready(key), "RestrictionNotEnforced", "internal error")
			c.Restart()
		}
		c.Panics = nil
		c.Restart()
		c.Blocks("ns/friend", "ns/web")
		expect(t, c.Ready(key), "Ready")
	})
}

func TestAStatusIsWrittenOnceThoughAPanicHidesIt(t *testing.T) {
	t.Parallel()
	c := judge.New(t, judge.Central)
	c.Pod("ns/web", "a", "")
	c.Pod("ns/client", "a", "")
	c.Apply(object(objects.KindNetworkPolicy, "ns/shut", "podSelector: {}"))
	c.Panics = func(_, rule, subject string) bool {
		return rule == "last valid spec" && strings.Contains(subject, "ns/shut")
	}
	// This fails if the controller does not stop writing.
	c.Apply(object(objects.KindNetworkPolicy, "ns/shut", "podSelector: {}, ingress: [{}]"))
	expect(t, c.Ready(objects.KindNetworkPolicy.At("ns/shut")), "RestrictionNotEnforced", "internal error")
	c.Blocks("ns/client", "ns/web")
	c.Panics = nil
	c.Restart()
	c.Allows("ns/client", "ns/web")
}

func TestAnEditThatNamesAMissingSetKeepsTheDrop(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		apply := func(route, acl string) {
			c.Apply(vpc("ovn-cluster", "policyRoutes: [{priority: 31500, action: drop, match: '"+route+"'}]"),
				subnet("blue", "cidrBlock: 10.1.0.0/24, namespaces: [blue], acls: [{direction: to-lport, priority: 2500, action: "+
					"drop, match: '"+acl+"'}]"))
		}
		apply("tcp.dst == 22", "tcp.dst == 23")
		c.Pod("blue/web", "b", "")
		c.Pod("ns/client", "a", "")
		apply("ip4.src == $typo", "ip4.src == $typo")
		for range 2 {
			for port, passes := range map[uint16]bool{22: false, 23: false, 80: true} {
				c.Expect(judge.Packet{From: "ns/client", To: "blue/web", Port: port}, passes)
			}
			expect(t, c.Problems(), "", "typo")
			c.Restart()
		}
	})
}

func TestRowsOfACustomKindStayWhenNothingOfItsObjectCanBeRead(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		populate(c)
		key := objects.KindEgressQoS.At("ns/default")
		c.Apply(object(key.Kind, key.Path(), "egress: [{dscp: 7}]"))
		marks := c.Rows("QoS")
		c.Kill()
		c.Store(judge.Draft{Key: key, Spec: "\x01"})
		c.StoreStatus(key, "\x01")
		c.Restart()
		if got := c.Rows("QoS"); got != marks || marks == 0 {
			t.Errorf("there are %d marks, and were %d", got, marks)
		}
		c.Delete(key)
		if got := c.Rows("QoS"); got != 0 {
			t.Errorf("%d marks outlast their object", got)
		}
	})
}
