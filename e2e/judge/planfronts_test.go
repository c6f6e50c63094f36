package judge_test

import (
	"net/netip"
	"strings"
	"testing"

	"kiln/agent/assertion"
	"kiln/agent/objects"
	"kiln/agent/observe"
	"kiln/agent/plan"
	"kiln/e2e/fixture"
	"kiln/e2e/judge"
)

func planOf(t *testing.T, c *judge.Cluster, key objects.Key, spec string) plan.Plan {
	t.Helper()
	p, err := c.Model().Plan(t.Context(), plan.Change{Proposal: proposalOf(key, spec)})
	if err != nil || len(p.Refused) > 0 {
		t.Fatal(err, p.Refused)
	}
	return p
}

func TestAPlanOfTheWaysThatHostsDecide(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		populate(c)
		key := objects.KindService.At("ns/front")
		const service = "type: LoadBalancer, selector: {app: web}, ports: [{port: 8000, targetPort: 80, nodePort: 30080}], "
		const guarded = service + "loadBalancerSourceRanges: [203.0.113.0/24]"
		c.Apply(addressPool("lan", "addresses: [198.51.100.200]"), object(key.Kind, key.Path(), guarded))

		local := planOf(t, c, key, guarded+", externalTrafficPolicy: Local")
		fixture.ExpectText(t, describe(local.Closes), "outside → ns/web  tcp/30080", "has no backend on the Node that is dialled")
		if len(local.Opens) > 0 {
			t.Errorf("it opens %s", describe(local.Opens))
		}

		moved := planOf(t, c, key, service+"loadBalancerSourceRanges: [198.51.100.0/24]")
		fixture.ExpectText(t, describe(moved.Opens), "node/a", "node/b")
		client := observe.End{Address: netip.MustParseAddr("203.0.113.9")}
		web := observe.End{Kind: "Pod", Namespace: "ns", Name: "web", Address: netip.MustParseAddr(c.Address("ns/web")), Port: 80}
		moved.MarkSeen([]observe.Record{{Verdict: observe.Allowed, Protocol: "tcp", From: client, To: web, Count: 3}})
		if len(moved.Closes) == 0 || moved.Closes[0].Seen != 3 {
			t.Errorf("a client outside is not marked in %s", describe(moved.Closes))
		}

		for spec, want := range map[string]objects.Reason{
			"from: [{networks: [192.0.2.9/32]}], to: [{networks: [198.51.100.200/32]}]":   objects.OutcomeHolds,
			"from: [{networks: [203.0.113.9/32]}], to: [{networks: [198.51.100.200/32]}]": objects.ReasonBroken,
			"from: [{networks: [198.51.100.1/32]}], to: [{namespace: far}]":               objects.ReasonBroken,
		} {
			c.Apply(object(objects.KindAssertion, "closed", "expect: Blocked, "+spec))
			all := c.Network().Objects
			got := assertion.NewChecker(c.Analysis(), all).Check(assertion.All(all)[0])
			if got.Outcome != want {
				t.Errorf("%s: %s %s", spec, got.Outcome, got.Message)
			}
		}
	})
}

func TestAVirtualAddressHasALineOfItsOwn(t *testing.T) {
	t.Parallel()
	c := judge.New(t, judge.Central)
	c.Apply(subnet("net", "cidrBlock: 10.1.0.0/24, namespaces: [ns], vips: [10.1.0.50]"))
	c.Pod("ns/client", "a", "")
	c.Pod("ns/web", "a", "")
	c.Pod("ns/holder", "b", prefix+"port_vips: 10.1.0.50")
	c.Claim("net/10.1.0.50", "holder.ns")
	p := planOf(t, c, objects.KindNetworkPolicy.At("ns/shut"), "podSelector: {matchLabels: {app: client}}, policyTypes: [Egress]")
	fixture.ExpectText(t, describe(p.Closes), "→ ns/holder  all ports, by the addresses 10.1.0.50")
	if strings.Count(describe(p.Closes), "by the addresses") != 1 {
		t.Errorf("got %s", describe(p.Closes))
	}
}
