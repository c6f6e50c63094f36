package judge_test

import (
	"fmt"
	"strings"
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
		for _, ip := range []string{
			c.Address("good/web"), "fd00:16::9", "100.64.0.2", "198.51.100.1", "10.96.0.80", "203.0.113.80", "127.0.0.1",
		} {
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

		for _, spec := range []string{"externalIPs: [8.8.8.8]", "externalIPs: ['2606:4700::1111']", "clusterIP: 8.8.8.8"} {
			c.Apply(service("bad/public", spec))
			expect(t, c.Ready(objects.KindService.At("bad/public")), "", "an address of the Internet")
			expect(t, entriesOnAHost(c, "bad/public"), "[]")
			c.Delete(objects.KindService.At("bad/public"))
		}

		ssh := objects.KindService.At("bad/ssh")
		c.Apply(object(ssh.Kind, ssh.Path(),
			"type: NodePort, ports: [{name: a, port: 22, nodePort: 22}, {name: b, port: 23, nodePort: 30022}]"))
		expect(t, c.Ready(ssh), "AddressInUse", "node port 22/TCP")
		expect(t, entriesOnAHost(c, "bad/ssh"), "[the node port 30022/TCP]")

		t.Log("an operator may let it have a host's")
		c.Apply(annotated(objects.KindNamespace, "bad", "kiln/trusted: 'true'", ""),
			service("bad/grab", "externalIPs: [198.51.100.1, 8.8.8.8]"))
		expect(t, c.Ready(key), "Ready")
		expect(t, entriesOnAHost(c, "bad/grab"), "[8.8.8.8:80/TCP 198.51.100.1:80/TCP]")
		expect(t, entriesOnAHost(c, "bad/ssh"), "[the node port 22/TCP the node port 30022/TCP]")
	})
}

func TestAServiceStaysInItsVpc(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		c.Apply(vpc("red", "namespaces: [red], staticRoutes: [{cidr: 0.0.0.0/0, nextHopIP: 10.1.0.2}]"),
			subnet("inner", "vpc: red, default: true, cidrBlock: 10.1.0.0/24"))
		c.Pod("red/router", "a", prefix+"ip_address: 10.1.0.2")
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

func TestASliceLeadsToNoPodOfAnotherNamespace(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		c.Pod("good/web", "b", "")
		c.Pod("bad/own", "b", "")
		c.Pod("bad/client", "a", "")
		key := objects.KindService.At("bad/relay")
		c.Apply(service("bad/relay", "clusterIP: 10.96.0.9"))
		for _, backend := range []string{"good/web", "bad/own"} {
			c.Apply(`{kind: EndpointSlice, metadata: {name: relay, namespace: bad, labels: {kubernetes.io/service-name: relay}},
				spec: {addressType: IPv4, ports: [{port: 80}], endpoints: [{addresses: [` + c.Address(backend) + `]}]}}`)
			isOwn := backend == "bad/own"
			c.Expect(judge.Packet{From: "bad/client", To: "10.96.0.9", Port: 80}, isOwn)
			if got := c.Ready(key); (got == "Ready") != isOwn {
				t.Errorf("with %s it says %s", backend, got)
			}
		}
	})
}

func TestAServiceOrAPodPastItsLimitIsRefused(t *testing.T) {
	t.Parallel()
	c := judge.New(t, judge.Central)
	list := func(count int, format string) string {
		items := make([]string, count)
		for i := range items {
			items[i] = fmt.Sprintf(format, i+1)
		}
		return strings.Join(items, ",")
	}
	for i, want := range []string{"Ready", "Invalid"} {
		ports := 100 + i
		spec := "externalIPs: [" + list(100, "203.0.113.%d") + "], ports: [" + list(ports, "{name: p%d, port: %[1]d}") + "]"
		c.Apply(object(objects.KindService, "ns/big", spec))
		expect(t, c.Ready(objects.KindService.At("ns/big")), want)
	}
	c.Pod("ns/greedy", "a", "k8s.v1.cni.cncf.io/networks: '"+list(33, "n%d")+"'")
	expect(t, c.Problems(), "", "limit of 32 networks", "limit of 10000")
}

func TestANamespaceHasABudgetForEndpoints(t *testing.T) {
	t.Parallel()
	c := judge.New(t, judge.Central)
	c.Pod("ns/client", "a", "")
	c.Pod("ns/web", "a", "")
	slice := func(name string, ports, endpoints int) string {
		portList, endpointList := "{port: 80}", "{addresses: ["+c.Address("ns/web")+"]}"
		for i := 1; i < ports; i++ {
			portList += fmt.Sprintf(", {name: p%d, port: %[1]d}", i)
		}
		endpointList += strings.Repeat(", "+endpointList, endpoints-1)
		return fmt.Sprintf(`{kind: EndpointSlice, metadata: {name: %s, namespace: ns, labels: {kubernetes.io/service-name: %[1]s}},
			spec: {addressType: IPv4, ports: [%s], endpoints: [%s]}}`, name, portList, endpointList)
	}
	c.Apply(service("ns/large", "clusterIP: 10.96.0.8"), slice("large", 100, 500))
	c.Allows("ns/client", "10.96.0.8")
	c.Apply(service("ns/small", "clusterIP: 10.96.0.9"), slice("small", 2, 100))
	c.Allows("ns/client", "10.96.0.9")
	c.Blocks("ns/client", "10.96.0.8")
	if problems := c.Problems(); !strings.Contains(problems, `"ns/large"`) || !strings.Contains(problems, "limit of 50000") {
		t.Errorf("the problems are %q", problems)
	}
	c.Apply(annotated(objects.KindNamespace, "ns", "kiln/trusted: 'true'", ""))
	c.Allows("ns/client", "10.96.0.8")
}

func TestAServiceThatKubernetesWouldRefuseIsInvalid(t *testing.T) {
	t.Parallel()
	c := judge.New(t, judge.Central)
	key := objects.KindService.At("ns/web")
	for spec, cause := range map[string]string{
		"ports: [{port: 80, nodePort: 30080}]":                                                     "needs the type NodePort",
		"type: LoadBalancer":                                                                       "spec.ports: is required",
		"type: LoadBalancer, clusterIP: None, ports: [{port: 80}]":                                 "cannot be None",
		"ports: [{name: a, port: 80}, {name: b, port: 80, protocol: TCP}]":                         "80/TCP is there twice",
		"type: NodePort, ports: [{name: a, port: 1, nodePort: 30001}, {port: 2, nodePort: 30001}]": "30001/TCP is there twice",
		"loadBalancerSourceRanges: [" + strings.Repeat("10.0.0.0/8,", 2001) + "]":                  "more than 2000",
	} {
		c.Apply(object(key.Kind, key.Path(), spec))
		expect(t, c.Ready(key), "Invalid", cause)
		c.Delete(key)
	}
	c.Apply(object(key.Kind, key.Path(), "ports: [{name: a, port: 80}, {name: b, port: 80, protocol: UDP}]"))
	expect(t, c.Ready(key), "Ready")
}

func TestAServiceTakesNoAddressOfTheHostsNetwork(t *testing.T) {
	judge.InBothModes(t, func(t *testing.T, c *judge.Cluster) {
		key := objects.KindService.At("bad/grab")
		c.Apply(object(objects.KindEgressIP, "out", "egressIPs: [198.51.100.70], namespaceSelector: {matchLabels: {team: good}}"))
		for spec, cause := range map[string]string{
			"clusterIP: 198.51.100.100":     "in the hosts' network",
			"externalIPs: [198.51.100.255]": "broadcast address",
			"externalIPs: [198.51.100.70]":  "EgressIP",
		} {
			c.Apply(service(key.Path(), spec))
			expect(t, c.Ready(key), "AddressInUse", cause)
			expect(t, entriesOnAHost(c, key.Path()), "[]")
			c.Delete(key)
		}
		c.Apply(service(key.Path(), "externalIPs: [198.51.100.71]"))
		expect(t, c.Ready(key), "Ready")
	})
}
