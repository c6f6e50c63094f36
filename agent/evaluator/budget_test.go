package evaluator

import (
	"strings"
	"testing"

	"kiln/agent/objects"
)

const guardOfDB = "{podSelector: {matchLabels: {app: db}}, ingress: [{from: [{podSelector: {matchLabels: {app: web}}}]}]}"

func newTenants(t *testing.T) *cluster {
	t.Parallel()
	c := newCluster(t, pod("shop/web", "web", "a"), pod("shop/db", "db", "b"), pod("loud/x", "x", "a"), pod("loud/y", "y", "b"))
	c.see("loud/y", "shop/db", 22)
	c.see("shop/web", "loud/y", 22)
	return c
}

func expectTrial(t *testing.T, e *Evaluator, path string, drops int, caveat string) {
	t.Helper()
	trial := e.findings[objects.KindNetworkPolicy.At(path)].Trial
	caveats := ""
	if trial != nil {
		caveats = strings.Join(trial.Caveats, "; ")
	}
	if trial == nil || len(trial.WouldDrop) != drops || !strings.Contains(caveats, caveat) || caveat == "" && caveats != "" {
		t.Errorf("%s: got %+v, want %d drops and the caveat %q", path, trial, drops, caveat)
	}
}

func TestATrialPastItsBudgetSaysSoAndHoldsUpNoOther(t *testing.T) {
	c := newTenants(t)
	c.apply(
		policy("loud/a-tangled", objects.ModeStaged, tangle("x", 500)), policy("loud/b-huge", objects.ModeStaged, tangle("x", 2000)),
		policy("loud/c-plain", objects.ModeStaged, tangle("y", 10)), policy("shop/db", objects.ModeStaged, guardOfDB))
	e := c.evaluator(true)
	c.step(e)
	if e.model.Model == nil {
		t.Error("one tenant has cost all others the model")
	}
	for range 4 {
		c.step(e)
	}
	expectTrial(t, e, "loud/a-tangled", 0, "it cannot be tried: it is too complex")
	expectTrial(t, e, "loud/b-huge", 0, "it cannot be tried: it is too complex")
	expectTrial(t, e, "loud/c-plain", 2, "")
	expectTrial(t, e, "shop/db", 1, "")

	e.worked = 0
	c.step(e)
	c.step(e)
	if e.worked > 0 {
		t.Error("it tries again, though nothing has changed")
	}
}

func TestOneTenantsPoliciesLeaveTheOthersChecked(t *testing.T) {
	c := newTenants(t)
	const shop, loud = "[{namespace: shop}]", "[{namespace: loud}]"
	const db = "[{namespace: shop, podSelector: {matchLabels: {app: db}}}]"
	cases := map[string]struct {
		spec           string
		tangled, plain objects.Reason
	}{
		"a": {"expect: Blocked, from: " + loud + ", to: " + db, objects.OutcomeHolds, objects.OutcomeHolds},
		"b": {"expect: Blocked, to: " + db, objects.ReasonBroken, objects.ReasonBroken},
		"c": {"expect: Allowed, from: " + shop + ", to: " + shop, objects.OutcomeHolds, objects.OutcomeHolds},
		"d": {"expect: Allowed, from: " + loud + ", to: " + db, objects.ReasonBroken, objects.ReasonBroken},
		"e": {"expect: Blocked, from: " + shop + ", to: " + loud, objects.ReasonNotChecked, objects.ReasonBroken},
	}
	for name, each := range cases {
		c.apply(promise(name, each.spec))
	}
	c.apply(policy("shop/db", objects.ModeEnforced, guardOfDB),
		policy("shop/out", objects.ModeStaged, "{podSelector: {}, policyTypes: [Egress]}"),
		policy("loud/x", objects.ModeEnforced, tangle("x", 2200)))
	ready := objects.ConditionsOf(c.View().Objects.Get(objects.KindNetworkPolicy.At("loud/x"))).Get(objects.ConditionReady)
	if ready.Status != objects.True {
		t.Fatalf("the policy is not within its namespace's budget: %+v", ready)
	}
	evaluators := []*Evaluator{c.evaluator(true), c.evaluator(false)}
	for _, e := range evaluators {
		c.step(e)
		for name, each := range cases {
			verdict := e.findings[objects.KindAssertion.Named(name)].Verdict
			namesCause := verdict.Outcome != objects.ReasonNotChecked || strings.Contains(verdict.Message, "the policies of loud")
			if verdict.Outcome != each.tangled || !namesCause || strings.Contains(verdict.Message, "stand-in") {
				t.Errorf("%s: got %+v", each.spec, verdict)
			}
		}
		expectTrial(t, e, "shop/out", 1, "taken to allow all")
	}

	c.apply(policy("loud/x", objects.ModeEnforced, tangle("x", 1)))
	for _, e := range evaluators {
		c.step(e)
		for name, each := range cases {
			if verdict := e.findings[objects.KindAssertion.Named(name)].Verdict; verdict.Outcome != each.plain {
				t.Errorf("afterwards, %s: got %+v", each.spec, verdict)
			}
		}
		expectTrial(t, e, "shop/out", 1, "")
	}
}
