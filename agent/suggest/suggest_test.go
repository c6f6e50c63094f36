package suggest

import (
	_ "embed"
	"net/netip"
	"strings"
	"testing"
	"time"

	"kiln/agent/assertion"
	"kiln/agent/objects"
	"kiln/agent/observe"
)

func TestAShopGetsShortPoliciesAndTheirCaveats(t *testing.T) {
	in := Input{Namespace: "shop", Pods: map[objects.Key]map[string]string{}}
	pod := func(path, app string) observe.End {
		key := objects.KindPod.At(path)
		in.Pods[key] = map[string]string{"app": app, "team": "a", "pod-template-hash": key.Name, "app.kubernetes.io/version": key.Name}
		return observe.End{Kind: "Pod", Namespace: key.Namespace, Name: key.Name, Labels: in.Pods[key]}
	}
	see := func(from, to observe.End, protocol string, port uint16) *observe.Record {
		to.Port = port
		in.Records = append(in.Records, observe.Record{Verdict: observe.Allowed, From: from, To: to, Protocol: protocol})
		return &in.Records[len(in.Records)-1]
	}
	web, db, dns := pod("shop/web-1", "web"), pod("shop/db-0", "db"), pod("kube-system/dns", "dns")
	pod("shop/web-2", "web")
	pod("shop/idle", "on")
	pod("shop/spare", "x\n---")
	node := observe.End{Kind: "Node", Name: "a", Address: netip.MustParseAddr("100.64.0.2")}
	see(web, db, "tcp", 5432).Service = observe.End{Kind: "Service", Port: 80}
	see(web, dns, "udp", 53)
	see(web, db, "icmp", 0)
	see(node, web, "tcp", 8080)
	see(node, db, "tcp", 9000).Rule.Words = assertion.OwnHostRule
	see(db, web, "tcp", 1).Verdict = observe.Dropped
	for _, ip := range []string{"203.0.113.8", "203.0.113.9"} {
		for port := range uint16(3) {
			see(db, observe.End{Address: netip.MustParseAddr(ip)}, "tcp", 443+port)
		}
	}
	var got strings.Builder
	if err := Suggest(in).WriteYAML(&got); err != nil || got.String() != shop {
		t.Errorf("got %v, and:\n%s", err, &got)
	}
}

//go:embed testdata/shop.yaml
var shop string

func TestCoverageSaysHowLongAndWhatIsMissing(t *testing.T) {
	now := time.Now()
	hosts := []observe.Host{
		{Name: "a", Scope: observe.All, AllowedSince: now.Add(-time.Hour)},
		{Name: "b", Scope: observe.Some, Namespaces: map[string]time.Time{"shop": now.Add(-time.Minute)}},
	}
	for want, report := range map[string]observe.Report{
		"for 1m0s":              {Hosts: hosts},
		"None was missed":       {Hosts: hosts},
		"missed or forgotten 7": {Hosts: hosts, Missed: observe.Losses{Allowed: 3, EvictedAllowed: 2, Drops: 100}, Omitted: 2},
		"start of kiln on e": {
			Hosts:   append(hosts[:2:2], observe.Host{Name: "e", Scope: observe.All, Since: now, AllowedSince: now}),
			Records: []observe.Record{{First: now.Add(-time.Second)}},
		},
		"did not answer: c":   {Hosts: hosts, Silent: []observe.Silence{{Host: "c"}}},
		"being recorded on d": {Hosts: append(hosts[:2:2], observe.Host{Name: "d", Scope: observe.OnlyDrops})},
	} {
		c := CoverageOf(report, "shop", 0, now)
		got := strings.Join(c.Notes("shop"), "\n")
		if !strings.Contains(got, want) || c.IsComplete == strings.Contains(got, "INCOMPLETE") {
			t.Errorf("wanted %q in %q, for %+v", want, got, c)
		}
	}
}
