package e2e_test

import (
	"testing"

	"kiln/e2e/lab"
)

func TestADeniedNameIsNeverOpen(t *testing.T) { inBothModes(t, checkADeniedNameIsNeverOpen) }

func checkADeniedNameIsNeverOpen(t *testing.T, l *lab.Lab) {
	base := dualStack("natOutgoing: true")
	firewall := func(namespace, name string) string {
		return object("EgressFirewall", namespace+"/default",
			`egress: [{type: Deny, to: {dnsName: "`+name+`"}, ports: [{protocol: TCP, port: 80}]}]`)
	}
	hosts := l.ClusterWith(map[string]string{"solo": "dns-servers: 198.51.100.100"}, base+firewall("ns", "bad.test"), "solo")
	h, good := hosts[0], neighborOf(l, "good", 100)
	neighborOf(l, "bad", 101)
	const bad, bad6 = "tcp 198.51.100.101:80", "tcp [2001:db8:1::101]:80"
	pod := h.Pod("ns/pod", "", "")
	status := func() string { out, _ := h.TryKiln("status"); return out }

	t.Log("until the name is resolved, the rule denies every address on its ports")
	pod.Hears("udp 198.51.100.101:80", "bad sees 198.51.100.1")
	pod.Hears("udp [2001:db8:1::101]:80", "bad sees 2001:db8:1::1")
	for _, service := range []string{bad, bad6} {
		expectText(t, pod.Ask(service), "silence")
	}
	awaitText(l, status, `EgressFirewall "ns/default"`, "denies all addresses until bad.test is resolved")
	good.ServeDNS()("bad.test. 1 A 198.51.100.101", "bad.test. 1 AAAA 2001:db8:1::101")
	pod.Hears(far, "good sees 198.51.100.1")
	pod.Hears(far6, "good sees 2001:db8:1::1")
	expectText(t, pod.Ask(bad6), "silence")
	awaitText(l, status, "!bad.test")

	t.Log("a controller that starts without its resolver keeps the addresses")
	l.Run("ip", "netns", "exec", good.Namespace.Name, "nft",
		"add table inet t; add chain inet t in { type filter hook input priority 0; }; add rule inet t in udp dport 53 reject")
	h.Agent.Stop()
	h.StartKiln()
	awaitText(l, status, "only its last addresses are denied")
	pod.Hears(far, "good sees 198.51.100.1")
	expectText(t, pod.Ask(bad), "silence")

	t.Log("a wildcard cannot be denied")
	publish(hosts, base+firewall("ns", "*.bad.test"))
	awaitText(l, func() string {
		if l.HasZones {
			return l.Manager.Log()
		}
		return status()
	}, "cannot be denied")
	expectText(t, pod.Ask(bad), "silence")
}
