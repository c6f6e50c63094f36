package judge_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"kiln/agent/controller"
	"kiln/agent/evaluator"
	"kiln/agent/objects"
	"kiln/agent/objects/manifest"
	"kiln/agent/observe"
	"kiln/agent/plan"
	"kiln/e2e/judge"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

// An evaluation is an evaluator beside a cluster, with hosts that answer from a list of records.
type evaluation struct {
	*judge.Cluster
	t         *testing.T
	evaluator *evaluator.Evaluator
	now       time.Time
	report    observe.Report
	// asked has the namespaces whose records were fetched, opened counts connections to the databases, and published findings.
	asked             []string
	opened, published int
}

// A liveDatabase is one of a cluster's.
type liveDatabase struct {
	ovsdb.Memory
	read func() *ovsdb.Snapshot
}

func (d *liveDatabase) View() ovsdb.View { return ovsdb.View{Data: d.read(), Current: true} }

func newEvaluation(t *testing.T, c *judge.Cluster) *evaluation {
	e := &evaluation{Cluster: c, t: t, now: time.Now()}
	e.start()
	return e
}

func (e *evaluation) start() {
	cfg := evaluator.Config{
		Log: slog.Default(), Objects: e.Objects(), IsActive: func() bool { return true }, Observe: e.gather,
		Settings: plan.Settings{Settings: controller.Settings{ServiceCIDR: []netip.Prefix{netip.MustParsePrefix("10.96.0.0/16")}}},
		Publish: func(findings map[objects.Key]objects.Finding) {
			e.published++
			e.Publish(findings)
		},
	}
	if e.Mode == judge.Central {
		cfg.NB, cfg.SB = e.open, e.open
	}
	e.evaluator = evaluator.New(cfg)
}

func (e *evaluation) open(s ovsdb.Subscription) ovsdb.Conn {
	e.opened++
	return &liveDatabase{read: func() *ovsdb.Snapshot {
		north, south := e.Databases()
		if s.Database == nb.Name {
			return north
		}
		return south
	}}
}

func (e *evaluation) gather(_ context.Context, q observe.Query) (observe.Report, error) {
	e.asked = append(e.asked, strings.Join(q.Namespaces, ""))
	report := e.report
	report.Records = slices.DeleteFunc(slices.Clone(report.Records), func(r observe.Record) bool { return !q.Takes(r) })
	return report, nil
}

// step comes so late that all is due.
func (e *evaluation) step() {
	e.now = e.now.Add(time.Hour)
	e.evaluator.Step(e.t.Context(), e.now)
}

// endOf takes a Pod, or an address.
func endOf(c *judge.Cluster, path string) observe.End {
	if ip, err := netip.ParseAddr(path); err == nil {
		return observe.End{Address: ip}
	}
	pod := c.Get(objects.KindPod.At(path)).(*objects.Pod)
	return observe.End{
		Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, Labels: pod.Labels, Address: netip.MustParseAddr(c.Address(path)),
	}
}

func recordOf(c *judge.Cluster, from, to string, port uint16) observe.Record {
	r := observe.Record{Verdict: observe.Allowed, Protocol: "tcp", Count: 1, From: endOf(c, from), To: endOf(c, to)}
	r.To.Port = port
	return r
}

func (e *evaluation) see(from, to string, port uint16) {
	e.report.Records = append(e.report.Records, recordOf(e.Cluster, from, to, port))
}

func (e *evaluation) expectDrops(key objects.Key, want ...string) {
	e.t.Helper()
	trial := objects.TrialOf(e.Get(key))
	if trial == nil {
		e.t.Fatalf("%v has not been tried: %s", key, e.Ready(key))
	}
	var got []string
	for _, s := range trial.WouldDrop {
		got = append(got, fmt.Sprintf("%s>%s:%d", s.From, s.To, s.Port))
	}
	if !slices.Equal(got, want) {
		e.t.Errorf("%v would drop %q, not %q: %+v", key, got, want, trial)
	}
}

func assertionOf(name, spec string) string {
	return fmt.Sprintf("{apiVersion: kiln.internal/v1, kind: Assertion, metadata: {name: %s}, spec: {%s}}", name, spec)
}

const (
	shopsDB   = "{namespace: shop, podSelector: {matchLabels: {app: db}}}"
	shopsWeb  = "{namespace: shop, podSelector: {matchLabels: {app: web}}}"
	onlyShop  = "expect: Blocked, exceptFrom: [{namespace: shop}], to: [" + shopsDB + "]"
	webToDB   = "expect: Allowed, from: [" + shopsWeb + "], to: [" + shopsDB + "]"
	guardOfDB = `{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: db, namespace: shop}, spec: {
		podSelector: {matchLabels: {app: db}}, ingress: [{from: [{podSelector: {matchLabels: {app: web}}}], ports: [{port: 5432}]}]}}`
)

func openShop(c *judge.Cluster) {
	c.Pod("shop/web", "a", "")
	c.Pod("shop/db", "b", "")
	c.Pod("other/secret", "a", "")
}

func TestAnAssertionFollowsTheNetwork(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		openShop(c)
		e := newEvaluation(t, c)
		e.step()
		if e.opened+e.published+len(e.asked) > 0 {
			t.Errorf("with nothing to evaluate, it has done something: %+v", e)
		}
		blocked := func(from string) string { return "expect: Blocked, to: [" + shopsDB + "], from: [" + from + "]" }
		cases := []struct{ spec, open, guarded string }{
			{spec: onlyShop, open: "Broken: it is broken by other/secret → shop/db", guarded: "Ready"},
			{spec: webToDB + ", ports: [{port: 5432}]", open: "Ready", guarded: "Ready"},
			{spec: webToDB + ", ports: [{port: 5432, endPort: 5433}]", open: "Ready", guarded: "shop/db:5433 tcp: dropped"},
			{spec: webToDB + ", ports: [{protocol: ICMP}]", open: "Ready", guarded: "Broken"},
			{spec: blocked(shopsWeb) + ", ports: [{protocol: UDP}]", open: "Broken", guarded: "Ready"},
			{spec: blocked("{outside: true}"), open: "Broken", guarded: "Ready"},
			{spec: blocked("{networks: [" + c.Address("other/secret") + "/32]}"), open: "other/secret", guarded: "Ready"},
			{spec: blocked("{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: other}}}"), open: "Broken", guarded: "Ready"},
			{spec: blocked("{logicalPort: secret.other}"), open: "other/secret", guarded: "Ready"},
			{spec: blocked("{nodeSelector: {}}"), open: "Broken", guarded: "node/b → shop/db"},
			{spec: blocked("{namespace: other}, {namespace: othre}"), open: "Broken", guarded: "SelectsNothing: spec.from[1]"},
			{spec: blocked(shopsDB), open: "SelectsNothing", guarded: "SelectsNothing"},
			{spec: webToDB + ", ports: [{port: 0}]", open: "Invalid: spec.ports[0].port: 0 is no port", guarded: "Invalid"},
			{spec: webToDB + ", ports: [{port: 80, endPort: 0}]", open: "Invalid: spec.ports[0].endPort", guarded: "Invalid"},
			{spec: blocked("{}"), open: "Invalid: spec.from[0]", guarded: "Invalid"},
		}
		for i, each := range cases {
			c.Apply(assertionOf(fmt.Sprint("a", i), each.spec))
		}
		first := objects.KindAssertion.Named("a0")
		expectReady(t, c, first, "Pending")
		e.step()
		for i, each := range cases {
			expectReady(t, c, objects.KindAssertion.Named(fmt.Sprint("a", i)), each.open)
		}
		example := c.Get(first).(*objects.Assertion).Status.Result.Example
		c.Expect(judge.Packet{From: example.From, To: example.To, Port: example.Port}, true)
		c.Restart()
		if !strings.Contains(c.Problems(), `Assertion "a0"`) {
			t.Errorf("a broken assertion is no fault: %s", c.Problems())
		}

		c.Apply(guardOfDB)
		e.step()
		for i, each := range cases {
			expectReady(t, c, objects.KindAssertion.Named(fmt.Sprint("a", i)), each.guarded)
		}
		published := e.published
		e.step()
		if e.published != published || strings.Contains(c.Problems(), `Assertion "a0"`) {
			t.Errorf("its own findings have kept it busy, or a fault has stayed: %s", c.Problems())
		}
		c.Delete(objects.KindNetworkPolicy.At("shop/db"))
		e.step()
		expectReady(t, c, first, "Broken")
	})
}

func TestAnAssertionSelectsTheRowsOfOtherPrograms(t *testing.T) {
	c := judge.New(t, judge.Central)
	e := newEvaluation(t, c)
	ports, groups, acls := nb.LogicalSwitchPortTable, nb.PortGroupTable, nb.ACLTable
	one, two, group, acl := ovsdb.NewUUID(), ovsdb.NewUUID(), ovsdb.NewUUID(), ovsdb.NewUUID()
	c.Northbound(
		ovsdb.Insert("Logical_Switch_Port", one, ports.Name.Is("one"), ports.Addresses.Is("02:00:00:00:00:01 192.0.2.1")),
		ovsdb.Insert("Logical_Switch_Port", two, ports.Name.Is("two"), ports.Addresses.Is("02:00:00:00:00:02 192.0.2.2")),
		ovsdb.Insert("Logical_Switch", ovsdb.NewUUID(), nb.LogicalSwitchTable.Name.Is("net"), nb.LogicalSwitchTable.Ports.Is(one, two)),
		ovsdb.Insert("Port_Group", group, groups.Name.Is("servers"), groups.Ports.Is(two)))
	c.Apply(assertionOf("rows", "expect: Blocked, from: [{logicalSwitch: net}], to: [{portGroup: servers}]"))
	e.step()
	expectReady(t, c, objects.KindAssertion.Named("rows"), "broken by one → two")
	c.Northbound(
		ovsdb.Insert("ACL", acl, acls.Direction.Is("to-lport"), acls.Priority.Is(1),
			acls.Match.Is("outport == @servers"), acls.Action.Is("drop")),
		ovsdb.Update("Port_Group", group, groups.ACLs.Is(acl)))
	e.step()
	expectReady(t, c, objects.KindAssertion.Named("rows"), "Ready")
}

func staged(manifest string) string {
	return strings.Replace(manifest, "metadata: {", "metadata: {annotations: {kiln/mode: staged}, ", 1)
}

func TestAStagedPolicyListsWhatItWouldHaveDropped(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		openShop(c)
		c.Pod("shop/job", "a", "")
		e := newEvaluation(t, c)
		e.see("shop/web", "shop/db", 5432)
		e.see("shop/web", "shop/db", 22)
		e.see("other/secret", "shop/db", 5432)
		e.see("shop/job", "shop/db", 5432)
		e.see("shop/db", "shop/web", 80)
		e.see("shop/web", "203.0.113.9", 443)
		e.see("shop/web", "192.0.2.9", 443)
		c.Delete(objects.KindPod.At("shop/job"))
		policy, firewall := objects.KindNetworkPolicy.At("shop/db"), objects.KindEgressFirewall.At("shop/default")
		admin := stageable{key: objects.KindAdminPolicy.Named("other"), spec: `{subject: {namespaces: {}},
			ingress: [{action: Deny, from: [{namespaces: {matchLabels: {kubernetes.io/metadata.name: other}}}]}]}`}
		c.Apply(staged(guardOfDB), admin.manifest("staged"),
			stageable{key: firewall, spec: "{egress: [{type: Deny, to: {cidrSelector: 203.0.113.0/24}}]}"}.manifest("staged"))
		e.step()
		e.step()
		stranger := c.Address("other/secret") + " in other>shop/db:5432"
		e.expectDrops(policy, "shop/web>shop/db:22", stranger, "shop/job>shop/db:5432")
		e.expectDrops(firewall, "shop/web>203.0.113.9:443")
		e.expectDrops(admin.key, "other/secret>shop/db:5432")
		expectReady(t, c, policy, "NOT ENFORCED", "would have dropped 3")
		trial := objects.TrialOf(c.Get(policy))
		if text := objects.TextOf(trial); strings.Contains(text, "secret") || len(trial.WouldClose) == 0 {
			t.Errorf("the trial names another tenant's Pod, or says nothing of what else would close: %s", text)
		}
		c.Allows("other/secret", "shop/db")

		// The list outlasts the controller and the hosts' records, and is bounded.
		c.Restart()
		e.start()
		e.report = observe.Report{Silent: []observe.Silence{{Host: "b"}}}
		e.step()
		e.step()
		e.expectDrops(policy, "shop/web>shop/db:22", stranger, "shop/job>shop/db:5432")
		for port := range uint16(100) {
			e.see("shop/web", "shop/db", 1000+port)
		}
		e.step()
		e.step()
		expectReady(t, c, policy, "more than 32")
		if trial := objects.TrialOf(c.Get(policy)); !slices.Contains(trial.Caveats, "some hosts have not answered") {
			t.Errorf("the caveats are %q", trial.Caveats)
		}

		c.Apply(staged(strings.Replace(guardOfDB, ", ports: [{port: 5432}]", "", 1)))
		e.step()
		e.step()
		e.expectDrops(policy)
	})
}

func TestOneTenantsStagedPoliciesStarveNoOthers(t *testing.T) {
	c := judge.New(t, judge.Central)
	openShop(c)
	e := newEvaluation(t, c)
	e.see("shop/web", "shop/db", 22)
	var many []string
	for i := range 50 {
		policy := stageable{key: objects.KindNetworkPolicy.At(fmt.Sprint("other/p", i)), spec: "{podSelector: {}}"}
		many = append(many, policy.manifest("staged"))
	}
	c.Apply(append(many, staged(guardOfDB))...)
	e.step()
	e.step()
	e.expectDrops(objects.KindNetworkPolicy.At("shop/db"), "shop/web>shop/db:22")
	if objects.TrialOf(c.Get(objects.KindNetworkPolicy.At("other/p0"))) == nil {
		t.Errorf("the turns were %q, and the busy tenant has had none", e.asked)
	}
}

func TestAPlanFailsOnTheAssertionsThatItBreaks(t *testing.T) {
	propose := func(documents ...string) manifest.Proposal {
		return manifest.From("test.yaml", strings.NewReader(strings.Join(documents, "\n---\n"))).Propose("")
	}
	networks := plan.Networks{
		Pod: []netip.Prefix{netip.MustParsePrefix("10.16.0.0/16")}, Join: []netip.Prefix{netip.MustParsePrefix("100.64.0.0/16")},
	}
	guard := strings.ReplaceAll(guardOfDB, "\t", " ")
	first := propose(guard, assertionOf("only-shop", onlyShop), assertionOf("web", webToDB+", ports: [{port: 5432}]"))
	for name, each := range map[string]struct {
		change plan.Change
		fails  string
	}{
		"a further port": {change: plan.Change{Proposal: propose(strings.Replace(guard, "5432}", "5432}, {port: 1}", 1))}},
		"another port":   {change: plan.Change{Proposal: propose(strings.Replace(guard, "5432", "5433", 1))}, fails: "web"},
		"no policy":      {change: plan.Change{Proposal: propose(guard), IsDeletion: true}, fails: "only-shop"},
		"no ends":        {change: plan.Change{Proposal: propose(assertionOf("x", "expect: Blocked, to: [{portGroup: x}]"))}, fails: "x"},
	} {
		model, _, err := plan.Offline(t.Context(), networks, first, each.change.Proposal)
		if err != nil {
			t.Fatal(err)
		}
		p, err := model.Plan(t.Context(), each.change)
		failing := ""
		for _, a := range p.Assertions {
			if a.Fails() {
				failing += a.Name
			}
		}
		if err != nil || failing != each.fails || p.Fails() != (each.fails != "") || len(p.Refused) > 0 {
			t.Errorf("%s: got %v, %v and %v", name, p.Assertions, p.Refused, err)
		}
	}
}
