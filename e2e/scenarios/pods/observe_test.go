package pods

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gopacket/gopacket/layers"

	"kiln/agent/observe"
	"kiln/e2e/fixture"
	"kiln/e2e/guide"
	"kiln/e2e/lab"
)

var observedShop = fixture.Object("NetworkPolicy", "shop/web", `podSelector: {matchLabels: {app: web}}, ingress: [
  {from: [{podSelector: {matchLabels: {app: client}}}]}, {from: [{podSelector: {matchLabels: {app: nobody}}}]}]`) +
	fixture.Object("NetworkPolicy", "shop/idle", "podSelector: {matchLabels: {app: none}}, ingress: [{}]") +
	fixture.Object("Service", "shop/front",
		"type: NodePort, clusterIP: 10.96.0.80, selector: {app: web}, ports: [{port: 8080, targetPort: 80, nodePort: 30080}]") +
	fixture.Object("Service", "shop/empty", "clusterIP: 10.96.0.81, selector: {app: none}, ports: [{port: 80}]") +
	fixture.Object("EgressFirewall", "other/default", "egress: [{type: Deny, to: {cidrSelector: 198.51.100.0/24}}]")

func TestObserveExplainsWhatHappened(t *testing.T) {
	fixture.InBothModes(t, checkObserveExplainsWhatHappened)
}

func checkObserveExplainsWhatHappened(t *testing.T, l *lab.Lab) {
	file := t.TempDir() + "/records.jsonl"
	hosts := l.ClusterWith(map[string]string{"b": "observe-file: " + file}, observedShop, "a", "b")
	a, b := hosts[0], hosts[1]
	web, client := b.Pod("shop/web", "web", ""), a.Pod("shop/client", "client", "")
	stranger, near := a.Pod("other/stranger", "odd", ""), b.Pod("other/near", "odd", "")
	web.Serve(80)
	toWeb := fixture.At(web.IPs()[0], 80)
	shows := func(flags string, texts ...string) {
		t.Helper()
		fixture.AwaitText(l, func() string { return a.Kiln("observe " + flags) }, texts...)
	}
	client.Hears("tcp 10.96.0.80:8080", "web sees "+client.IPs()[0].String())

	t.Log("each cause of a drop is there afterwards")
	stranger.Hears("tcp 10.96.0.80:8080", "silence")
	near.Hears("tcp 10.96.0.80:8080", "silence")
	stranger.Hears("tcp 10.96.0.81:80", "refused")
	stranger.Hears("tcp 10.96.0.80:7", "refused")
	stranger.Hears("tcp 198.51.100.7:443", "silence")
	stranger.Wire().SendIP(client.MAC, "10.16.77.77", client.IPs()[0].String(), layers.IPProtocolUDP, &layers.UDP{SrcPort: 9, DstPort: 9})
	const isolated = " tcp via service/shop/front:8080  dropped by NetworkPolicy shop/web (no ingress rule allows it)  [on b"
	shows("", "other/stranger → shop/web:80"+isolated, "other/near → shop/web:80"+isolated,
		"other/stranger → service/shop/empty:80 tcp  rejected by Service shop/empty (it has no backend)",
		"other/stranger → service/shop/front:7 tcp  rejected by Service shop/front (it has no such port)",
		"other/stranger → 198.51.100.7:443 tcp  dropped by EgressFirewall other/default",
		"other/stranger → shop/client:9 udp  dropped by the port security of other/stranger (it may not send from 10.16.77.77",
		"!allowed", "!shop/web:80 tcp  dropped")
	shows("--from near --service shop/front --port 80 --protocol tcp --rule SHOP/web --since 5m", "other/near", "!stranger")
	shows("--address 198.51.100.0/24 -n other --cause rule --host a", "EgressFirewall", "!shop/")
	shows("--until 1h", "!→")

	if !l.HasZones {
		guide.Open(l, "drops.md").Follow("1. Ask what was dropped", "2. Follow the packet",
			"3. Write the change, and see what it would open", "4. Apply it, and check")
		stranger.Hears("tcp 10.96.0.80:8080", "web sees "+stranger.IPs()[0].String())
		a.Kiln("delete -f " + a.Path("stranger.yaml"))
		stranger.Hears("tcp 10.96.0.80:8080", "silence")
	}

	t.Log("a rule that has allowed nothing shows, even if it has no flows")
	l.Await(func() error {
		used := map[string]bool{}
		for _, c := range fixture.Observed(l, a, "--rules --rule NetworkPolicy").Rules {
			used[c.String()] = c.Packets > 0
		}
		return fixture.Lacks(fmt.Sprint(used), "map[NetworkPolicy shop/idle (ingress[0]):false NetworkPolicy shop/web (ingress[0]):true "+
			"NetworkPolicy shop/web (ingress[1]):false NetworkPolicy shop/web (no ingress rule allows it):true]")
	})

	t.Log("an annotation has a namespace's connections recorded, each once")
	const watched = "---\n{apiVersion: v1, kind: Namespace, metadata: {name: shop, annotations: {kiln/observe: all}}}\n"
	fixture.Publish(hosts, observedShop+watched)
	l.Await(func() error {
		for _, h := range fixture.Observed(l, a, "--limit 1").Hosts {
			if _, does := h.Watches("shop"); !does {
				return fmt.Errorf("%s does not watch yet", h.Name)
			}
		}
		return nil
	})
	near.Serve(80)
	b.Itself().Serve(7000)
	l.Await(func() error {
		client.Ask(fixture.At(near.IPs()[0], 80))
		client.Ask("tcp " + b.Address + ":7000")
		stranger.Ask(fixture.At(near.IPs()[0], 80))
		return fixture.Lacks(a.Kiln("observe --allowed --from client"), "shop/client → node/b:7000 tcp  allowed")
	})
	for range 3 {
		fixture.ExpectText(t, client.Ask("tcp 10.96.0.80:8080"), "web sees")
	}
	fixture.ExpectText(t, client.Ask("tcp "+b.Address+":30080"), "web sees")
	fixture.ExpectText(t, client.Ask(toWeb), "web sees")
	fixture.ExpectText(t, client.Ask("tcp 10.96.0.80:7"), "refused")
	shows("", "shop/client → other/near:80 tcp  allowed  [on b", "!stranger → other/near", "!10.96.0.80:7",
		"shop/client → service/shop/front:7 tcp  rejected by Service shop/front (it has no such port)",
		"shop/client → shop/web:80 tcp  allowed by NetworkPolicy shop/web (ingress[0])  [on b]",
		"shop/client → shop/web:80 tcp via service/shop/front:30080  allowed by NetworkPolicy shop/web (ingress[0])  [on b]",
		"shop/client → shop/web:80 tcp via service/shop/front:8080  allowed by NetworkPolicy shop/web (ingress[0])  [on b, 3 times")

	t.Log("--follow shows a new record")
	followed := follow(t, l, a, "--from=quiet")
	quiet := a.Pod("other/quiet", "quiet", "")
	quiet.Hears(toWeb, "silence")
	fixture.AwaitText(l, followed, "other/quiet → shop/web:80 tcp  dropped")

	t.Log("names and labels outlast their Pod")
	a.Detach(quiet)
	fixture.AwaitText(l, func() string { return a.Kiln("get pods -A") }, "!quiet")
	records := fixture.Observed(l, a, "--pod other/quiet").Records
	if len(records) != 1 || records[0].From.Labels["app"] != "quiet" || records[0].From.Host != "a" ||
		records[0].To.Labels["app"] != "web" {
		t.Errorf("got %+v", records)
	}
	fixture.AwaitText(l, func() string { text, _ := os.ReadFile(file); return string(text) },
		`"from":{"kind":"Pod","namespace":"other","name":"quiet","labels":{"app":"quiet"}`)
}

// follow returns what `kiln observe --follow` has printed so far.
func follow(t *testing.T, l *lab.Lab, h *lab.Host, filter string) (read func() string) {
	out := fixture.Must(os.Create(h.Path("followed")))
	defer out.Close()
	cmd := exec.CommandContext(t.Context(), lab.Binary(), "observe", "--follow", filter, "--run-dir", h.Dir)
	cmd.Stdout = out
	l.Check(cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	return func() string { return string(fixture.Must(os.ReadFile(out.Name()))) }
}

// deciders returns the policies of which one gives a verdict, by their names in the manifest.
func deciders(policies []modelPolicy, isEgress bool, subject, peer member, port uint16) (names []string) {
	for _, tier := range []string{"Admin", "Namespace", "Baseline"} {
		var isolating, matching, actions []string
		for i, p := range policies {
			if p.tier != tier || p.isEgress != isEgress || !p.subject.has(subject) {
				continue
			}
			name := fmt.Sprint(p.kind, " p", 9-i)
			if p.kind == "NetworkPolicy" {
				name = fmt.Sprint(p.kind, " ", p.subject.namespace, "/p", 9-i)
				isolating = append(isolating, name)
			}
			for _, rule := range p.rules {
				if rule.peer.has(peer) && (rule.port == 0 || rule.port == port) {
					matching = append(matching, name)
					actions = append(actions, rule.action)
				}
			}
		}
		switch {
		case len(isolating) > 0 && len(matching) > 0:
			return matching
		case len(isolating) > 0:
			return isolating
		case len(matching) > 0 && actions[0] != "Pass":
			return matching[:1]
		}
	}
	return []string{""}
}

// checkRecords expects one record for each connection that probeAll has tried since a time, with the model's verdict and policy.
func checkRecords(l *lab.Lab, h *lab.Host, since time.Time, members []member, policies []modelPolicy) error {
	records := fixture.Observed(l, h, "-n x,y --protocol tcp --since "+since.Format(time.RFC3339Nano)).Records
	find := func(e observe.End) (member, bool) {
		at := slices.IndexFunc(members, func(m member) bool { return slices.Contains(m.IPs(), e.Address) })
		m := members[max(at, 0)]
		return m, at >= 0 && e.Path() == m.namespace+"/"+m.Name && e.Labels["app"] == m.app
	}
	seen := map[string]bool{}
	for _, r := range records {
		// A late packet of a closed connection says nothing of the policies.
		if r.Cause == observe.NoConnection {
			continue
		}
		from, isFromNamed := find(r.From)
		to, isToNamed := find(r.To)
		verdict, rules := observe.Allowed, deciders(policies, false, to, from, r.To.Port)
		if !permits(policies, true, from, to, r.To.Port) {
			verdict, rules = observe.Dropped, deciders(policies, true, from, to, r.To.Port)
		} else if !permits(policies, false, to, from, r.To.Port) {
			verdict = observe.Dropped
		}
		if !isFromNamed || !isToNamed || r.Verdict != verdict || !slices.Contains(rules, r.Rule.Object) {
			return fmt.Errorf("expected %s by one of %s, and got %+v", verdict, strings.Join(rules, ", "), r)
		}
		seen[fmt.Sprint(r.From.Address, r.To.Address, r.To.Port)] = true
	}
	const portsAndFamilies = 4
	if want := len(members) * (len(members) - 1) * portsAndFamilies; len(seen) != want {
		return fmt.Errorf("%d connections are recorded, and not %d", len(seen), want)
	}
	return nil
}
