package pods

import (
	"testing"

	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

func TestADeniedNameIsNeverOpen(t *testing.T) { fixture.InBothModes(t, checkADeniedNameIsNeverOpen) }

func checkADeniedNameIsNeverOpen(t *testing.T, l *lab.Lab) {
	base := fixture.DualStack("natOutgoing: true")
	firewall := func(namespace, name string) string {
		return fixture.Object("EgressFirewall", namespace+"/default",
			`egress: [{type: Deny, to: {dnsName: "`+name+`"}, ports: [{protocol: TCP, port: 80}]}]`)
	}
	hosts := l.ClusterWith(map[string]string{"solo": "dns-servers: 198.51.100.100"}, base+firewall("ns", "bad.test"), "solo")
	h, good := hosts[0], fixture.NeighborOf(l, "good", 100)
	fixture.NeighborOf(l, "bad", 101)
	const bad, bad6 = "tcp 198.51.100.101:80", "tcp [2001:db8:1::101]:80"
	pod := h.Pod("ns/pod", "", "")
	status := func() string { out, _ := h.TryKiln("status"); return out }

	t.Log("until the name is resolved, the rule denies every address on its ports")
	pod.Hears("udp 198.51.100.101:80", "bad sees 198.51.100.1")
	pod.Hears("udp [2001:db8:1::101]:80", "bad sees 2001:db8:1::1")
	for _, service := range []string{bad, bad6} {
		fixture.ExpectText(t, pod.Ask(service), "silence")
	}
	fixture.AwaitText(l, status, `EgressFirewall "ns/default"`, "denies all addresses until bad.test is resolved")
	good.ServeDNS()("bad.test. 1 A 198.51.100.101", "bad.test. 1 AAAA 2001:db8:1::101")
	pod.Hears(fixture.Far, "good sees 198.51.100.1")
	pod.Hears(fixture.Far6, "good sees 2001:db8:1::1")
	fixture.ExpectText(t, pod.Ask(bad6), "silence")
	fixture.AwaitText(l, status, "!bad.test")

	t.Log("a controller that starts without its resolver keeps the addresses")
	l.Run("ip", "netns", "exec", good.Namespace.Name, "nft",
		"add table inet t; add chain inet t in { type filter hook input priority 0; }; add rule inet t in udp dport 53 reject")
	h.Agent.Stop()
	h.StartKiln()
	fixture.AwaitText(l, status, "only its last addresses are denied")
	pod.Hears(fixture.Far, "good sees 198.51.100.1")
	fixture.ExpectText(t, pod.Ask(bad), "silence")

	t.Log("a wildcard cannot be denied")
	fixture.Publish(hosts, base+firewall("ns", "*.bad.test"))
	fixture.AwaitText(l, func() string {
		if l.HasZones {
			return l.Manager.Log()
		}
		return status()
	}, "cannot be denied")
	fixture.ExpectText(t, pod.Ask(bad), "silence")
}
