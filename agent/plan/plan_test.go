package plan

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"kiln/agent/objects"
	"kiln/agent/objects/embedded"
	"kiln/agent/objects/manifest"
	"kiln/agent/reach"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

func text(p Plan) string {
	var lines []string
	for _, g := range p.Opens {
		lines = append(lines, fmt.Sprintf("+ %v: %s %v", g, g.Why, g.Depends))
	}
	for _, g := range p.Closes {
		lines = append(lines, fmt.Sprintf("- %v: %s %v", g, g.Why, g.Depends))
	}
	for _, r := range p.Refused {
		lines = append(lines, "refused "+r.Object+": "+r.Message)
	}
	return strings.Join(append(lines, p.Notes...), "\n")
}

// expect takes a text that begins with ! for one that must be missing.
func expect(t *testing.T, m *Model, change Change, wanted ...string) {
	t.Helper()
	p, err := m.Plan(t.Context(), change)
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range wanted {
		if unwanted, isNegated := strings.CutPrefix(want, "!"); strings.Contains(text(p), unwanted) == isNegated {
			t.Errorf("expected %q in:\n%s", want, text(p))
		}
	}
}

func deployment(name string) string {
	return fmt.Sprintf("{apiVersion: apps/v1, kind: Deployment, metadata: {name: %s, namespace: shop}, spec: {template: "+
		"{metadata: {labels: {app: %[1]s}}, spec: {containers: [{name: main, ports: [{name: main, containerPort: 5432}]}]}}}}", name)
}

func service(spec string) string {
	return "{apiVersion: v1, kind: Service, metadata: {name: db, namespace: shop}, spec: {" + spec + "}}"
}

const onlyWeb = "{podSelector: {matchLabels: {app: db}}, " +
	"ingress: [{from: [{podSelector: {matchLabels: {app: web}}}], ports: [{port: main}]}]}"

func offline(t *testing.T, documents ...string) *Model {
	t.Helper()
	m, _, err := Offline(t.Context(), networks, proposal(documents...))
	if err != nil {
		t.Fatal(err)
	}
	return m
}

func TestAPlanBetweenDirectories(t *testing.T) {
	shop := []string{deployment("web"), deployment("db"), deployment("cache"), service("selector: {app: db}, ports: [{port: 5432}]")}
	with := func(more ...string) Change { return Change{Proposal: proposal(append(more, shop...)...), Prunes: true} }
	m := offline(t, shop...)
	expect(t, m, with("{apiVersion: v1, kind: ServiceAccount, metadata: {name: robot}}"), "!→", "!refused", "ServiceAccount robot")
	expect(t, m, with(policy("shop/db", onlyWeb)),
		"- shop/cache → shop/db  all ports: dropped by NetworkPolicy shop/db (no ingress rule allows it)",
		"- shop/web → shop/db  all but tcp/5432", "- shop/cache → shop/db  tcp/5432, by Service shop/db",
		"!shop/web → shop/db  tcp/5432", "!+ ")
	expect(t, m, with(policy("shop/db", "{podSelecter: {}}")), "refused test.yaml:1", "podSelecter", "!→")
	expect(t, m, with(strings.Replace(policy("shop/db", onlyWeb), "NetworkPolicy", "NetworkPolcy", 1)), "refused", "NetworkPolcy", "!→")
	expect(t, m, with(), "+ shop/cache → shop/db  all ports: no longer dropped by NetworkPolicy shop/db", "!- ")
	expect(t, m, with("{apiVersion: kubeovn.io/v1, kind: Subnet, metadata: {name: clash}, spec: {cidrBlock: 10.16.1.0/24}}"),
		`refused Subnet "clash"`)
	expect(t, m, Change{Proposal: proposal(deployment("db")), IsDeletion: true}, "shop/db", "an end is gone", "!+ ")
}

func TestStandInsShowAPolicyThatHasNoPods(t *testing.T) {
	next := proposal(policy("shop/db", strings.Replace(onlyWeb, "port: main", "port: 5432", 1)))
	m, notes, err := Offline(t.Context(), networks, proposal(), next)
	if err != nil || !strings.Contains(fmt.Sprint(notes), "stand in") {
		t.Fatal(err, notes)
	}
	expect(t, m, Change{Proposal: next, Prunes: true}, "shop/app-web → shop/app-db  all but tcp/5432",
		"shop/other → shop/app-db  all ports")
}

func TestAPlanSaysWhatDependsOnDNS(t *testing.T) {
	firewall := `{apiVersion: k8s.ovn.org/v1, kind: EgressFirewall, metadata: {name: default, namespace: shop}, spec: {egress: [
		{type: Allow, to: {dnsName: example.com}}, {type: Allow, to: {cidrSelector: 192.0.2.0/24}},
			{type: Deny, to: {cidrSelector: 0.0.0.0/0}}]}}`
	expect(t, offline(t, deployment("web")), Change{Proposal: proposal(firewall)},
		"shop/web → outside but 192.0.2.0/24", "EgressFirewall shop/default (egress[0]) depends on DNS answers")
}

// inKubernetes returns the model of a cluster whose Service has its address and its slices from others.
func inKubernetes(t *testing.T) *Model {
	network, err := offline(t, deployment("web"), deployment("db"), deployment("cache"),
		service("clusterIP: 10.96.0.9, selector: {app: db}, ports: [{port: 5432}]")).Settle(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	mirror := embedded.NewMirror()
	for c := range network.Objects.Changes(nil) {
		var parts struct {
			Spec   jsontext.Value `json:"spec"`
			Status jsontext.Value `json:"status"`
		}
		whole, _ := c.Object.MarshalJSON()
		if err := json.Unmarshal(whole, &parts); err != nil {
			t.Fatal(err)
		}
		meta := *c.Object.Metadata()
		if c.Key.Kind == objects.KindEndpointSlice {
			meta.Labels = map[string]string{objects.ServiceLabel: "db"}
		}
		mirror.Change(nil, embedded.Copy{Kind: c.Key.Kind, Meta: meta, Spec: string(parts.Spec), Status: string(parts.Status)})
	}
	var image bytes.Buffer
	settings := Settings{HasRuntime: true}
	settings.ServiceCIDR = networks.Service
	err = Cluster{Settings: settings, Network: reach.Network{Objects: mirror.Snapshot()}}.Write(&image)
	c, readErr := ReadCluster(&image)
	if err != nil || readErr != nil {
		t.Fatal(err, readErr)
	}
	return NewModel(c.Settings, c.Network)
}

func TestAServiceIsPlannedAsKubernetesWouldMakeIt(t *testing.T) {
	expect(t, inKubernetes(t), Change{Proposal: proposal(service("selector: {app: db}, ports: [{port: 5432}]"), deployment("db"))}, "!→")
	expect(t, inKubernetes(t), Change{Proposal: proposal(service("selector: {app: cache}, ports: [{port: 5432}]"))},
		"→ shop/cache  tcp/5432, by Service shop/db", "→ shop/db  tcp/5432, by Service shop/db: it no longer leads there", "!refused")
	other := strings.Replace(service("type: NodePort, selector: {app: web}, ports: [{port: 80}]"), "name: db", "name: new", 1)
	expect(t, inKubernetes(t), Change{Proposal: proposal(other)}, "→ shop/web  tcp/80, by Service shop/new", "tcp/32767", "!refused")
	expect(t, inKubernetes(t), Change{Proposal: proposal("{apiVersion: v1, kind: Namespace, metadata: {name: shop}}"), IsDeletion: true},
		"- shop/*", "an end is gone")
}

func transaction(t *testing.T, ops string) Change {
	var parts []jsontext.Value
	if err := json.Unmarshal([]byte(ops), &parts); err != nil {
		t.Fatal(err)
	}
	return Change{Transaction: ovsdb.DecodeOps(nb.Schema(), parts)}
}

func TestRowsArePlannedByNeutronsNames(t *testing.T) {
	const group = "pg_0a1b2c3d_0000_4000_8000_000000000001"
	port := func(n int, name string) string {
		return fmt.Sprintf(`{"op": "insert", "table": "Logical_Switch_Port", "uuid-name": "p%d", "row": {"name": "id%[1]d",
			"addresses": "02:00:00:00:00:0%[1]d 10.0.0.%[1]d",
			"external_ids": ["map", [["neutron:port_name", %q], ["neutron:project_id", "shop"]]]}},`, n, name)
	}
	acl := func(row string) string {
		return `[{"op": "insert", "table": "ACL", "uuid-name": "a", "row": {"direction": "to-lport", ` + row + `}},
			{"op": "mutate", "table": "Port_Group", "where": [], "mutations": [["acls", "insert", ["named-uuid", "a"]]]}]`
	}
	m := NewModel(Settings{}, reach.Network{})
	expect(t, m, transaction(t, "["+port(1, "web")+port(2, "db")+`
		{"op": "insert", "table": "Logical_Switch", "row": {"name": "net", "ports": ["set", [["named-uuid", "p1"], ["named-uuid", "p2"]]]}},
		{"op": "insert", "table": "Port_Group", "row": {"name": "`+group+`", "ports": ["named-uuid", "p2"]}}]`),
		"+ shop/* → shop/*  all ports")
	expect(t, m, transaction(t, acl(`"priority": 1001, "action": "drop", "match": "outport == @`+group+` && ip"`)),
		"→ shop/db  all ports: dropped by the security groups (no ingress rule allows it)")
	expect(t, m, transaction(t, acl(`"priority": 1002, "action": "allow-related",
		"external_ids": ["map", [["neutron:security_group_rule_id", "r1"]]],
		"match": "outport == @`+group+` && ip4.src == 10.0.0.1 && tcp.dst >= 5000 && tcp.dst <= 5432 && tcp.src < 1024"`)),
		"+ shop/web → shop/db  tcp/5000-5432 from ports 1-1023: allowed by security group 0a1b2c3d-0000-4000-8000-000000000001 (rule r1)")
	expect(t, m, transaction(t, acl(`"priority": 1003, "action": "allow", "match": "outport == @`+group+` && ip.dscp == 8"`)),
		"!→", "depends on the sender's ip.dscp")
	expect(t, m, transaction(t, acl(`"priority": 1004, "action": "drop", "match": "outport == @`+group+` && tcp.dst == many"`)),
		"refused", "- shop/web → shop/db  tcp/5000-5432")
	_, err := m.Plan(t.Context(), transaction(t, `[{"op": "insert", "table": "ACL", "row": {"priority": -1}}]`))
	if err == nil || !strings.Contains(err.Error(), "would refuse") {
		t.Errorf("expected a refusal, got %v", err)
	}
}

func TestAnAssertionSeesThroughAServicesPort(t *testing.T) {
	blocked := func(ports string) string {
		return "{apiVersion: kiln.internal/v1, kind: Assertion, metadata: {name: closed}, spec: {expect: Blocked, " +
			"ports: [" + ports + "], from: [{outside: true}], to: [{namespace: shop}]}}"
	}
	fromOutside := policy("shop/db", "{podSelector: {}, ingress: [{ports: [{port: 5432}]}]}")
	cases := map[string]bool{"{port: 5430, endPort: 5433}": true, "{port: 80}": true, "{port: 5433, endPort: 65535}": false}
	for ports, breaks := range cases {
		m := offline(t, deployment("db"), fromOutside, service("selector: {app: db}, ports: [{port: 80, targetPort: 5432}]"))
		p, err := m.Plan(t.Context(), Change{Proposal: proposal(blocked(ports))})
		if err != nil || p.Fails() != breaks {
			t.Fatalf("with %s: %v, %v", ports, p.Assertions, err)
		}
		network, _ := m.Settle(t.Context())
		a, _ := reach.NewSpace().Analyze(t.Context(), network)
		q, _ := a.Ask("outside", "service/shop/db")
		q.Ports = []reach.PortRange{{Protocol: 6, First: 5430, Last: 5433}}
		if groups, _ := a.Allowed(q); len(groups) != 1 || groups[0].Ports[0] != "tcp/80" {
			t.Errorf("expected the Service's port 80, got %v", groups)
		}
	}
}

func TestAChangeOfNATCounts(t *testing.T) {
	subnet := func(translates bool) Change {
		return Change{Proposal: proposal(fmt.Sprintf("{apiVersion: kubeovn.io/v1, kind: Subnet, metadata: {name: ovn-default}, "+
			"spec: {cidrBlock: 10.16.0.0/16, natOutgoing: %v}}", translates))}
	}
	m := offline(t, deployment("web"))
	expect(t, m, subnet(false), "- shop/web → outside  all ports: its source is no longer translated", "!+ ")
	expect(t, m, subnet(true), "+ shop/web → outside  all ports: its source is translated now", "!- ")
}

func TestAServiceThatComesOrGoesTakesNothingFromOthers(t *testing.T) {
	m := offline(t, deployment("web"), deployment("db"))
	change := Change{Proposal: proposal(service("type: NodePort, selector: {app: db}, ports: [{port: 5432, nodePort: 30432}]"))}
	expect(t, m, change, "+ shop/web → shop/db  tcp/5432, tcp/30432, by Service shop/db", "!- ")
	change.IsDeletion = true
	expect(t, m, change, "- shop/web", "!+ ")
	kustomization := "{apiVersion: kustomize.config.k8s.io/v1beta1, kind: Kustomization}"
	expect(t, m, Change{Proposal: proposal(policy("default/db", onlyWeb), kustomization)},
		`NetworkPolicy "default/db" selects no Pod`, "!refused")
}

func TestWhatIsBlockedBehindAService(t *testing.T) {
	m := offline(t, deployment("web"), deployment("db"), deployment("cache"), policy("shop/db", onlyWeb),
		service("clusterIP: 10.96.0.9, selector: {app: db}, ports: [{port: 80, targetPort: 5432}]"))
	blocked := func(name string) Change {
		return Change{Proposal: proposal("{apiVersion: kiln.internal/v1, kind: Assertion, metadata: {name: closed}, " +
			"spec: {expect: Blocked, from: [{podSelector: {matchLabels: {app: " + name + "}}}], to: [{networks: [10.96.0.9/32]}]}}")}
	}
	for name, want := range map[string]string{"web": "[]", "cache": "[shop/cache → shop/db  tcp/80, by Service shop/db]"} {
		p, err := m.Plan(t.Context(), blocked(name))
		if err != nil || p.Fails() != (name == "web") {
			t.Errorf("from %s: %v, %v", name, p.Assertions, err)
		}
		network, _ := m.Settle(t.Context())
		a, _ := reach.NewSpace().Analyze(t.Context(), network)
		q, _ := a.Ask("shop/"+name, "service/shop/db")
		if groups, _ := a.BlockedBehind(q); fmt.Sprint(groups) != want {
			t.Errorf("from %s: expected %s, got %v", name, want, groups)
		}
	}
}

// between plans the step from some manifests to others.
func between(t *testing.T, before, after []string, wanted ...string) {
	t.Helper()
	next := proposal(after...)
	m, _, err := Offline(t.Context(), networks, proposal(before...), next)
	if err != nil {
		t.Fatal(err)
	}
	expect(t, m, Change{Proposal: next, Prunes: true}, wanted...)
}

func TestAPeerThatNoFileHasGetsAStandIn(t *testing.T) {
	shut := policy("shop/db", "{podSelector: {}}")
	open := policy("shop/db", "{podSelector: {}, ingress: [{from: [{namespaceSelector: {matchLabels: {env: prod}}}]}]}")
	between(t, []string{shut}, []string{open}, "+ env-prod/other → shop/other  all ports")
	between(t, []string{shut, deployment("db")}, []string{open, deployment("db")}, "+ env-prod/other → shop/db  all ports")
}

func TestAFloatingAddressOpensWithoutACluster(t *testing.T) {
	object := func(kind, name, spec string) string {
		return fmt.Sprintf("{apiVersion: kubeovn.io/v1, kind: %s, metadata: {name: %s}, spec: {%s}}", kind, name, spec)
	}
	cloud := []string{
		"{apiVersion: v1, kind: Node, metadata: {name: first}}", deployment("db"),
		object("ProviderNetwork", "ext", "defaultInterface: eth1"), object("Vlan", "flat", "provider: ext"),
		object("Subnet", "external", "cidrBlock: 172.20.0.0/24, vlan: flat"),
		object("Vpc", "red", "enableExternal: true, namespaces: [shop]"),
		object("Subnet", "inner", "default: true, cidrBlock: 10.1.0.0/24, vpc: red"), object("OvnEip", "fixed", "v4Ip: 172.20.0.50"),
	}
	between(t, cloud, append(cloud, object("OvnFip", "db", "ovnEip: fixed, ipName: db.shop")),
		"→ shop/db  all ports, by OvnFip db", "!refused")
}

func TestAnEditedTemplateEditsItsPods(t *testing.T) {
	m := inKubernetes(t)
	expect(t, m, Change{Proposal: proposal(policy("shop/db", onlyWeb))}, "- shop/cache")
	edit := func(labels string) Change {
		return Change{Proposal: manifest.Of("web.yaml", []byte("{apiVersion: apps/v1, kind: Deployment, metadata: {name: front}, spec: "+
			"{selector: {matchExpressions: [{key: app, operator: In, values: [web, www]}]}, "+
			"template: {metadata: {labels: "+labels+"}}}}\n")).Propose("shop")}
	}
	expect(t, m, edit("{app: web}"), "!→")
	expect(t, m, edit("{app: www}"), "- shop/web → shop/db  tcp/5432", "!+ ")
}

func TestSecretsStayOnTheLaptop(t *testing.T) {
	secret := "{apiVersion: v1, kind: Secret, metadata: {name: key}, stringData: {key: hush}}"
	files := secret + "\n---\n{apiVersion: v1, kind: List, items: [" + secret + ", " + deployment("web") + "]}\n---\n" +
		policy("shop/db", onlyWeb)
	joined, err := manifest.Of("all.yaml", []byte(files)).Joined()
	p := manifest.Of("-", joined).Propose("")
	if err != nil || bytes.Contains(joined, []byte("hush")) || len(p.Manifests) != 1 || len(p.Templates) != 1 {
		t.Errorf("got %s, %v", joined, err)
	}
}

func TestAPlanRefusesToPruneWhatAnEmptyFileKeeps(t *testing.T) {
	pods := []string{deployment("web"), deployment("db")}
	for _, blank := range [][]string{nil, {"policy.yaml"}} {
		next := proposal(pods...)
		next.Blank = blank
		want := "refused policy.yaml: it is empty"
		if blank == nil {
			want = "!refused"
		}
		expect(t, offline(t, append(pods[:2:2], policy("shop/db", onlyWeb))...), Change{Proposal: next, Prunes: true}, want)
	}
}

func TestAPlanNamesAnAssertionThatItDeletes(t *testing.T) {
	const promise = "{apiVersion: kiln.internal/v1, kind: Assertion, metadata: {name: open}, " +
		"spec: {expect: Allowed, from: [{namespace: shop}], to: [{namespace: shop}]}}"
	all := []string{deployment("web"), deployment("db"), promise}
	between(t, all, all[:2], `Assertion "open" would be deleted`)
	between(t, all, all, "!would be deleted")
}
