package pods

import (
	"strings"
	"testing"

	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

func withAnnotations(object, annotations string) string {
	return strings.Replace(object, "metadata: {", "metadata: {annotations: {"+annotations+"}, ", 1)
}

func TestPolicyAnnotations(t *testing.T) { fixture.InBothModes(t, checkPolicyAnnotations) }

func checkPolicyAnnotations(t *testing.T, l *lab.Lab) {
	base := fixture.DualStack("") + fixture.Object("Service", "ns/web", "clusterIP: 10.96.0.1, selector: {app: web}, ports: [{port: 80}]")
	const friends = "{podSelector: {matchLabels: {app: friend}}}"
	policy := func(annotations, more string) string {
		return withAnnotations(fixture.Object("NetworkPolicy", "ns/web",
			"podSelector: {matchLabels: {app: web}}, ingress: [{from: ["+friends+"], ports: [{port: 80}]}], "+more), annotations)
	}
	const logged = `ovn.kubernetes.io/enable_log: "true", ovn.kubernetes.io/acl_log_meter_rate: "1", `
	hosts := l.Cluster(base+policy(logged+"ovn.kubernetes.io/network_policy_enforcement: lax", ""), "a")
	h := hosts[0]
	web, friend, stranger := h.Pod("ns/web", "web", ""), h.Pod("ns/friend", "friend", ""), h.Pod("ns/stranger", "", "")
	web.Serve(80)
	four, six := fixture.At(web.IPs()[0], 80), fixture.At(web.IPs()[1], 80)
	friend.Hears(four, sighting(web, friend))
	stranger.Pings(web.IPs()[0].String(), web.IPs()[1].String())
	stranger.Hears(six, "silence")

	const burst = 100
	send := func(to string) {
		conn := fixture.Must(stranger.Open("udp " + to))
		for range burst {
			_, _ = conn.Write([]byte("x")) // some must arrive in the log, not all
		}
	}
	send(web.IPs()[0].String() + ":1001")
	stranger.Hears(four, "silence")
	l.Await(func() error {
		send(web.IPs()[0].String() + ":1002")
		return fixture.Lacks(h.Agent.Log(), "dst_port=1002")
	})
	if lines := strings.Count(h.Agent.Log(), "dst_port=1001"); lines > burst/10 {
		t.Errorf("at one line a second, a burst of %d has %d", burst, lines)
	}

	t.Log("a Namespace's logs, and a policy without state")
	base += `---
{apiVersion: v1, kind: Namespace, metadata: {name: ns, annotations: {k8s.ovn.org/acl-logging: '{"allow": "notice", "deny": "alert"}'}}}
` + fixture.Object("EgressFirewall", "ns/default", "egress: [{type: Deny, to: {cidrSelector: 203.0.113.0/24}}]")
	const stateless = `k8s.ovn.org/acl-stateless: "true"`
	fixture.Publish(hosts, base+policy(logged+stateless, "policyTypes: [Ingress, Egress]"))
	friend.Hears(four, "silence")
	fixture.Publish(hosts, base+policy(logged+stateless, "egress: [{to: ["+friends+"]}]"))
	friend.Hears(four, sighting(web, friend))
	friend.Hears(six, "web sees "+friend.IPs()[1].String())
	friend.Hears("tcp 10.96.0.1:80", sighting(web, friend))
	stranger.CannotPing(web.IPs()[0].String())
	send(web.IPs()[0].String() + ":1003")
	send("203.0.113.1:1004")
	fixture.AwaitText(l, h.Agent.Log, "name=ns/web verdict=allow severity=notice", "name=ns/web verdict=drop severity=alert",
		"name=firewall/ns/egress[0] verdict=drop severity=alert")
	if lines := strings.Count(h.Agent.Log(), "dst_port=1003"); lines <= burst/10 {
		t.Errorf("a policy's rate leaves %d of its Namespace's %d lines", lines, burst)
	}

	t.Log("with state, the answers need no rule")
	fixture.Publish(hosts, base+policy("", "policyTypes: [Ingress, Egress]"))
	friend.Serve(80)
	web.Hears(fixture.At(friend.IPs()[0], 80), "silence")
	friend.Hears(four, sighting(web, friend))
}
