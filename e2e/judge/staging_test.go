package judge_test

import (
	"fmt"
	"strings"
	"testing"

	"kiln/agent/objects"
	"kiln/e2e/judge"
)

// A stageable is a policy of one kind that blocks ns/client from some destination. Its manifest takes a mode.
type stageable struct {
	key      objects.Key
	to, spec string
}

func (s stageable) manifest(mode string) string {
	return fmt.Sprintf("{kind: %s, metadata: {name: %s, namespace: '%s', annotations: {kiln/mode: %s}}, spec: %s}",
		s.key.Kind, s.key.Name, s.key.Namespace, mode, s.spec)
}

const denyInNs = "subject: {namespaces: {}}, ingress: [{action: Deny, from: [{namespaces: {}}]}]"

var stageables = []stageable{
	{key: objects.KindNetworkPolicy.At("ns/none"), to: "ns/web", spec: "{podSelector: {}}"},
	{key: objects.KindAdminPolicy.Named("none"), to: "ns/web", spec: "{priority: 1, " + denyInNs + "}"},
	{key: objects.KindBaselinePolicy.Named("default"), to: "ns/web", spec: "{" + denyInNs + "}"},
	{key: objects.KindClusterPolicy.Named("none"), to: "ns/web", spec: "{tier: Admin, priority: 1, " + denyInNs + "}"},
	{key: objects.KindEgressFirewall.At("ns/default"), to: "203.0.113.9", spec: "{egress: [{type: Deny, to: {cidrSelector: 0.0.0.0/0}}]}"},
}

func expectReady(t *testing.T, c *judge.Cluster, key objects.Key, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if got := c.Ready(key); !strings.Contains(got, part) {
			t.Errorf("%v is %q, which lacks %q", key, got, part)
		}
	}
}

func TestAStagedPolicyIsNotEnforcedAndNeverLiftsOneInForce(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		c.Pod("ns/client", "a", "")
		c.Pod("ns/web", "b", "")
		for _, s := range stageables {
			c.Apply(s.manifest("staged"))
			c.Restart()
			c.Allows("ns/client", s.to)
			expectReady(t, c, s.key, "Staged", "NOT ENFORCED")
			if c.Problems() != "" {
				t.Errorf("staging %v is a problem: %s", s.key, c.Problems())
			}
			c.Apply(s.manifest("enforced"))
			c.Blocks("ns/client", s.to)
			expectReady(t, c, s.key, "Ready")

			// The judge writes as an API server without kiln's admission policy does.
			c.Apply(s.manifest("staged"))
			c.Blocks("ns/client", s.to)
			// Each zone is then as one that joins late.
			c.LoseDatabases()
			c.Settle()
			c.Blocks("ns/client", s.to)
			expectReady(t, c, s.key, "never lifts")

			c.Delete(s.key)
			c.Apply(s.manifest("stagd"))
			c.Blocks("ns/client", s.to)
			expectReady(t, c, s.key, `"stagd"`, "ENFORCED")
			c.Delete(s.key)
			c.Allows("ns/client", s.to)
		}
	})
}

func TestStagingOpensNothing(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		c.Pod("ns/client", "a", "")
		c.Pod("ns/web", "b", "")
		closed := stageables[0]
		open := stageable{key: objects.KindNetworkPolicy.At("ns/open"), spec: "{podSelector: {}, ingress: [{}]}"}
		admin := stageable{key: objects.KindAdminPolicy.Named("open"), spec: "{" + strings.Replace(denyInNs, "Deny", "Allow", 1) + "}"}
		c.Apply(closed.manifest("enforced"), open.manifest("staged"), admin.manifest("staged"))
		c.Blocks("ns/client", "ns/web")

		// An edit that comes with the annotation does not count either, even if no controller saw it come.
		closed.spec = open.spec
		c.Kill()
		c.Apply(closed.manifest("staged"))
		c.Blocks("ns/client", "ns/web")
		c.Restart()
		c.Blocks("ns/client", "ns/web")

		c.Apply(open.manifest("enforced"))
		c.Allows("ns/client", "ns/web")
	})
}

func TestAStagedPolicyThatIsInvalidOrHasAnothersStatusClosesNothing(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		c.Pod("ns/client", "a", "")
		c.Pod("ns/web", "b", "")
		invalid := stageable{key: objects.KindNetworkPolicy.At("ns/invalid"), spec: "{podSelector: {}, ingres: []}"}
		c.Apply(invalid.manifest("staged"), stageables[0].manifest("staged"))
		c.StoreStatus(stageables[0].key, `{"conditions": [{"type": "Ready", "status": "True"}], "enforcedUID": "the original's"}`)
		c.Restart()
		c.Allows("ns/client", "ns/web")
		if !strings.Contains(c.Problems(), "spec.ingres") {
			t.Errorf("the typo is not among the problems: %s", c.Problems())
		}
		c.Apply(invalid.manifest("enforced"))
		c.Blocks("ns/client", "ns/web")
	})
}

func TestASecurityGroupSaysThatItCannotBeStaged(t *testing.T) {
	c := judge.New(t, judge.Central)
	group := stageable{key: objects.KindSecurityGroup.Named("closed"), spec: "{}"}
	c.Apply(group.manifest("staged"))
	c.Pod("ns/client", "a", "")
	c.Pod("ns/open", "b", "")
	c.Pod("ns/web", "b", "ovn.kubernetes.io/security_groups: closed")
	c.Blocks("ns/client", "ns/web")
	c.Allows("ns/client", "ns/open")
	if got := objects.ConditionsOf(c.Get(group.key)).Get(objects.ConditionSupported); !strings.Contains(got.Message, "IN FORCE") {
		t.Errorf("its condition is %+v", got)
	}
}

// loosened is the same policy with a spec that blocks nothing.
func (s stageable) loosened() stageable {
	s.spec = strings.NewReplacer("Deny", "Allow", "{podSelector: {}}", "{podSelector: {}, ingress: [{}]}").Replace(s.spec)
	return s
}

// expectInForce checks a policy whose staging is refused: that it holds, that all hear of it, and that its author can still lift it.
func expectInForce(t *testing.T, c *judge.Cluster, s stageable) {
	t.Helper()
	// The analysis goes by the objects, which do not show it until the manager has heard.
	c.ChecksReach = c.Mode == judge.Central
	c.Blocks("ns/client", s.to)
	c.Allows("free/client", "203.0.113.9")
	c.ReportFaults()
	c.ChecksReach = true
	expectReady(t, c, s.key, "never lifts")
	c.Restart()
	c.Blocks("ns/client", s.to)
	// Each zone is then as one that joins late.
	c.LoseDatabases()
	c.Settle()
	c.Blocks("ns/client", s.to)

	c.Apply(s.loosened().manifest("enforced"))
	c.Allows("ns/client", s.to)
	expectReady(t, c, s.key, "Ready")
	c.Delete(s.key)
}

func openNs(c *judge.Cluster) {
	c.Pod("ns/client", "a", "")
	c.Pod("ns/web", "b", "")
	c.Pod("free/client", "a", "")
}

func TestStagingLiftsNoPolicyThatHasHadNoStatus(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		openNs(c)
		for _, s := range stageables {
			c.Apply(s.manifest("enforced"))
			c.Kill()
			c.StoreStatus(s.key, "{}")
			c.Apply(s.loosened().manifest("staged"))
			expectInForce(t, c, s)
		}
	})
}

func TestStagingLiftsNoPolicyWhenTheStoreIsBuiltAnew(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		openNs(c)
		neverEnforced := stageable{key: objects.KindEgressFirewall.At("free/default"), spec: stageables[4].spec}
		c.Apply(neverEnforced.manifest("staged"))
		for i, s := range stageables {
			c.Apply(s.manifest("enforced"))
			c.Apply(s.loosened().manifest("staged"))
			// A zone may well outlive the store.
			if i%2 == 0 {
				c.Kill()
			}
			c.RebuildStore()
			expectInForce(t, c, s)
			expectReady(t, c, neverEnforced.key, "Staged")
		}
	})
}

func TestAPolicyThatIsDeletedCanComeBackStagedUnseen(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		openNs(c)
		s := stageables[0]
		c.Apply(s.manifest("enforced"))
		c.StoreStatus(s.key, "{}")
		c.Kill()
		c.Apply(s.manifest("staged"))
		c.ReportFaults()
		c.Blocks("ns/client", s.to)

		// The zones' reports, and their records, still speak of the first.
		err := c.Objects().Delete(t.Context(), s.key, "")
		if err != nil {
			t.Fatal(err)
		}
		c.Apply(s.manifest("staged"))
		c.Allows("ns/client", s.to)
		expectReady(t, c, s.key, "Staged")
	})
}
