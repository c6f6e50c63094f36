package judge_test

import (
	"fmt"
	"testing"
	"time"

	"kiln/agent/derive"
	"kiln/agent/derive/derivetest"
	"kiln/agent/objects"
	"kiln/agent/objects/admit"
	"kiln/agent/objects/feed"
	"kiln/e2e/judge"
)

func service(path, spec string) string {
	return object(objects.KindService, path, "ports: [{port: 80}], "+spec)
}

// entriesOnAHost returns the ways in to a Service that a host would install.
func entriesOnAHost(c *judge.Cluster, path string) string {
	e := derive.New(derivetest.Problems{})
	f := feed.New(e)
	served := admit.OnHost(e, f)
	f.Pull(c.Objects().View().Objects)
	e.Settle(time.Now())
	verdict, _ := served.Verdicts.Peek(objects.KindService.At(path))
	return fmt.Sprint(verdict.Entries)
}

func TestAServiceTakesNoAddressOfAnother(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		key := objects.KindService.At("bad/grab")
		c.Apply(service("bad/grab", "selector: {app: thief}"))
		c.Apply(service("good/web", "selector: {app: web}, clusterIP: 10.96.0.80, externalIPs: [203.0.113.80]"))
		c.Pod("bad/thief", "a", "")
		c.Pod("good/client", "a", "")
		c.Pod("good/web", "b", "")
		for _, ip := range []string{c.Address("good/web"), "fd00:16::9", "100.64.0.2", "198.51.100.1", "10.96.0.80", "203.0.113.80", "127.0.0.1"} {
			c.Apply(service("bad/grab", "selector: {app: thief}, externalIPs: ['"+ip+"', 203.0.113.7]"))
			c.Restart()
			expect(t, c.Ready(key), "AddressInUse", ip)
			expect(t, entriesOnAHost(c, "bad/grab"), "[203.0.113.7:80/TCP]")
			expect(t, entriesOnAHost(c, "good/web"), "[203.0.113.80:80/TCP]")

			c.Apply(service("bad/cluster", "selector: {app: thief}, clusterIP: '"+ip+"'"))
			expect(t, c.Ready(objects.KindService.At("bad/cluster")), "AddressInUse")
			c.Allows("good/client", "good/web")
			c.Delete(objects.KindService.At("bad/cluster"))
		}

		t.Log("an operator may let it have a host's")
		c.Apply(annotated(objects.KindNamespace, "bad", "kiln/trusted: 'true'", ""), service("bad/grab", "externalIPs: [198.51.100.1]"))
		expect(t, c.Ready(key), "Ready")
		expect(t, entriesOnAHost(c, "bad/grab"), "[198.51.100.1:80/TCP]")
	})
}

func TestAServiceStaysInItsVpc(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		c.Apply(vpc("red", "namespaces: [red], staticRoutes: [{cidr: 0.0.0.0/0, nextHopIP: 10.1.0.2}]"), subnet("inner", "vpc: red, default: true, cidrBlock: 10.1.0.0/24"))
		c.Pod("red/router", "a", "")
		c.Pod("red/client", "a", "")
		slice := func(backend string) string {
			return `{kind: EndpointSlice, metadata: {name: out, namespace: red, labels: {kubernetes.io/service-name: out}},
				spec: {addressType: IPv4, ports: [{port: 80}], endpoints: [{addresses: [` + backend + `]}]}}`
		}
		c.Apply(service("red/out", "clusterIP: 10.96.0.9"), slice(c.Address("red/router")))
		c.Allows("red/client", "10.96.0.9")
		c.Apply(slice("10.16.0.2"))
		c.Blocks("red/client", "10.96.0.9")
		expect(t, c.Ready(objects.KindService.At("red/out")), "NotAllowed", "10.16.0.2")

		for path, want := range map[string][2]string{
			"red/in": {"red", "Ready"}, "red/away": {"ovn-cluster", "NotAllowed"}, "other/in": {"red", "NotAllowed"},
		} {
			c.Apply(annotated(objects.KindService, path, prefix+"vpc: "+want[0], "ports: [{port: 80}]"))
			expect(t, c.Ready(objects.KindService.At(path)), want[1])
		}
	})
}
