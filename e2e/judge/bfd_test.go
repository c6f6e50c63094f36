package judge_test

import (
	"fmt"
	"testing"

	"kiln/agent/objects"
	"kiln/e2e/judge"
)

func TestEqualRoutesDropADeadNextHop(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		c.Apply(vpc("red", "namespaces: [red]"), subnet("red-net", "vpc: red, default: true, cidrBlock: '10.1.0.0/16,fd01::/64'"))
		c.Pod("red/client", "a", "")
		c.Pod("red/one", "a", "")
		c.Pod("red/two", "a", "")
		c.Pod("red/exit", "a", "")
		hops := map[string][]string{}
		for _, name := range []string{"one", "two", "exit"} {
			port, _ := c.Get(objects.KindPod.At("red/" + name)).Metadata().Port()
			hops[name] = []string{port.IPs()[0].String(), port.IPs()[1].String()}
		}
		apply := func(spec, ofRoute string) string {
			routes := fmt.Sprintf("{cidr: 0.0.0.0/0, nextHopIP: %s}", hops["exit"][0])
			for _, name := range []string{"one", "two"} {
				routes += fmt.Sprintf(", {cidr: 192.0.2.0/24, nextHopIP: %s, %s}, {cidr: '2001:db8:9::/64', nextHopIP: '%s', %[2]s}",
					hops[name][0], ofRoute, hops[name][1])
			}
			c.Apply(vpc("red", "namespaces: [red], staticRoutes: ["+routes+"], "+spec))
			return c.Ready(objects.KindVpc.Named("red"))
		}
		expectHops := func(want ...string) {
			t.Helper()
			expectLed(t, c, "red/client", "192.0.2.1", want...)
			expectLed(t, c, "red/client", "2001:db8:9::1", want...)
		}
		answer := func(name string, isUp bool) string {
			c.AnswerBFD(hops[name][0], isUp)
			c.AnswerBFD(hops[name][1], isUp)
			return c.Ready(objects.KindVpc.Named("red"))
		}
		const port = "bfdPort: {enabled: true, ip: '10.255.255.255/32,fd99::1'}"
		expect(t, apply(port, ""), "Ready")
		if c.Mode == judge.Zones {
			expect(t, apply("enableBfd: true, "+port, ""), "NotPossibleInZones", "staticRoutes[1] is used without BFD")
			expectHops("one.red", "two.red")
			return
		}
		for spec, cause := range map[string]string{
			"":                                       "needs a bfdPort",
			"bfdPort: {enabled: true, ip: 10.1.9.9}": "outside the Vpc's networks",
			"bfdPort: {enabled: true, ip: nonsense}": "spec.bfdPort.ip",
			"bfdPort: {enabeld: true}":               "spec.bfdPort.enabeld",
			"bfdPort: {enabled: true, ip: 10.9.9.9, nodeSelector: {matchLabels: {a: b}}}": "finds no Node",
		} {
			expect(t, apply("enableBfd: true, "+spec, ""), "", cause)
			expectHops("one.red", "two.red")
		}

		t.Log("while none answers, all are used, and nothing takes the default route")
		expect(t, apply("enableBfd: true, "+port, ""), "NextHopDown", hops["one"][0])
		expectHops("one.red", "two.red")
		expect(t, answer("one", true), "NextHopDown", hops["two"][0])
		expectHops("one.red")
		expect(t, answer("two", true), "Ready")
		expectHops("one.red", "two.red")
		c.Restart()
		answer("one", false)
		expectHops("two.red")
		expect(t, apply(port, "bfdId: any"), "NextHopDown")
		expectHops("two.red")
		expectLed(t, c, "red/client", "203.0.113.1", "exit.red")

		expect(t, apply(port, "ecmpMode: ecmp_symmetric_reply"), "Ready")
		expectHops("one.red", "two.red")
		if c.Rows("BFD") != 0 || c.Rows("Logical_Router") != 2 {
			t.Errorf("%d sessions and %d routers are left", c.Rows("BFD"), c.Rows("Logical_Router"))
		}
	})
}
