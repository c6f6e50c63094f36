package traffic

import (
	"fmt"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

// loadBalancer has both IP families, and may ask for certain addresses.
func loadBalancer(name string, n int, addresses, spec string) string {
	return fmt.Sprintf(`---
{apiVersion: v1, kind: Service, metadata: {name: %s, namespace: ns, annotations: {kiln/load-balancer-ips: %q}},
 spec: {type: LoadBalancer, clusterIPs: [10.96.0.%d, "fd00:96::%[3]d"], ports: [{port: 80}], %s}}
`, name, addresses, n, spec)
}

// balancerCluster has three hosts that speak BGP with a router on their own network.
func balancerCluster(l *lab.Lab, manifest string) (hosts []*lab.Host, router *lab.Workload) {
	const settings = "bgp-as: 65001\nbgp-neighbors: [198.51.100.100=65000, '2001:db8:1::100=65000']\n"
	hosts = l.ClusterWith(map[string]string{"a": settings, "b": settings, "c": settings}, manifest, "a", "b", "c")
	router = fixture.NeighborOf(l, "router", 100)
	router.StartFRR("bgpd", `router bgp 65000
 no bgp ebgp-requires-policy
 neighbor hosts peer-group
 neighbor hosts remote-as 65001
 bgp listen range 198.51.100.0/24 peer-group hosts
 bgp listen range 2001:db8:1::/64 peer-group hosts
 address-family ipv6 unicast
  neighbor hosts activate`)
	return hosts, router
}

// awaitAnswers returns how long after a moment each address has first given an answer with some text.
func awaitAnswers(l *lab.Lab, from *lab.Workload, since time.Time, text string, addresses ...string) map[string]time.Duration {
	const patience, pause = 30 * time.Second, 20 * time.Millisecond
	answers := func(address string) bool {
		conn, err := net.DialTimeout("tcp", net.JoinHostPort(address, "80"), pause)
		if err != nil {
			time.Sleep(pause / 2)
			return false
		}
		defer conn.Close()
		return strings.Contains(lab.Hear(conn), text)
	}
	var mu sync.Mutex
	var askers sync.WaitGroup
	delays := map[string]time.Duration{}
	for _, address := range addresses {
		askers.Go(func() {
			_ = from.Do(func() error {
				for time.Since(since) < patience {
					if answers(address) {
						mu.Lock()
						defer mu.Unlock()
						delays[address] = time.Since(since).Round(10 * time.Millisecond)
						break
					}
				}
				return nil
			})
		})
	}
	askers.Wait()
	if len(delays) < len(addresses) {
		l.Check(fmt.Errorf("of %v, only these answer %q: %v", addresses, text, delays))
	}
	return delays
}

func TestLoadBalancerAddresses(t *testing.T) { fixture.InBothModes(t, checkLoadBalancerAddresses) }

func checkLoadBalancerAddresses(t *testing.T, l *lab.Lab) {
	const local = "selector: {app: web}, externalTrafficPolicy: Local"
	base := fixture.DualStack("natOutgoing: true") +
		fixture.Object("LoadBalancerPool", "lan", `addresses: [198.51.100.50-198.51.100.59, "2001:db8:1::50/124"]`) +
		fixture.Object("LoadBalancerPool", "routed", `addresses: [203.0.113.0/24, "2001:db8:9::/64"], announce: BGP, autoAssign: false`)
	hosts, router := balancerCluster(l, base+
		loadBalancer("any", 1, "", "selector: {app: heir}")+
		loadBalancer("local", 2, "198.51.100.55,2001:db8:1::55", local)+
		loadBalancer("routed", 3, "203.0.113.1,2001:db8:9::1", "selector: {app: heir}")+
		loadBalancer("routed-local", 4, "203.0.113.5,2001:db8:9::5", local))
	victim, heir, third := hosts[0], hosts[1], hosts[2]
	if !l.HasZones {
		leader, others := lab.Leader(hosts...)
		victim, heir, third = leader, others[0], others[1]
	}
	hasRoute := func(to string, via *lab.Host, notVia ...*lab.Host) {
		t.Helper()
		routes := func() string { return router.IP("route show " + to) }
		fixture.AwaitText(l, routes, "via "+via.Address+" ")
		for _, h := range notVia {
			fixture.AwaitText(l, routes, "!via "+h.Address+" ")
		}
	}
	isHeld := func(ip string, by *lab.Host) {
		t.Helper()
		l.Await(func() error {
			macs := fixture.Answering(router, ip)
			if len(macs) != 1 || !strings.Contains(by.IP("link show mgmt"), strings.ReplaceAll(macs[0], " ", ":")) {
				return fmt.Errorf("%q answer for %s, and not only %s", macs, ip, by.Name)
			}
			return nil
		})
	}
	anywhere := []string{"198.51.100.50", "2001:db8:1::50", "203.0.113.1", "2001:db8:9::1"}
	nearBackends := []string{"198.51.100.55", "2001:db8:1::55", "203.0.113.5", "2001:db8:9::5"}
	hear := func(backend string, addresses []string) {
		t.Helper()
		for i, address := range addresses {
			router.Hears("tcp "+net.JoinHostPort(address, "80"), backend+" sees "+router.IPs()[i%2].String())
		}
	}

	heir.Pod("ns/heir", "heir", "").Serve(80)
	third.AwaitOutput("get services", " 198.51.100.50,2001:db8:1::50 ")
	hear("heir", anywhere)
	hasRoute("203.0.113.1", victim)
	hasRoute("203.0.113.1", third)
	fixture.ExpectText(t, router.Ask("tcp 198.51.100.50:81"), "silence")

	t.Log("with Local, only a host with a backend draws the address")
	if macs := fixture.Answering(router, "198.51.100.55"); len(macs) > 0 {
		t.Errorf("%q answer for a Service without backends", macs)
	}
	victim.Pod("ns/first", "web", "").Serve(80)
	isHeld("198.51.100.55", victim)
	hasRoute("203.0.113.5", victim, heir, third)
	hear("first", nearBackends)

	t.Log("draining moves it")
	heir.Pod("ns/second", "web", "").Serve(80)
	victim.Kiln("chassis drain " + victim.Name)
	isHeld("198.51.100.55", heir)
	hear("second", nearBackends)
	victim.Kiln("chassis undrain " + victim.Name)
	for _, h := range []*lab.Host{heir, third} {
		h.Kiln("chassis drain " + h.Name)
	}
	isHeld("198.51.100.50", victim)
	hasRoute("203.0.113.1", victim, heir, third)
	hear("first", nearBackends)
	hear("heir", anywhere)

	t.Log("the holder loses its power, and with it goes the Raft leader or the manager")
	if l.HasZones {
		l.Manager.Kill()
	}
	cut := time.Now()
	victim.Unplug()
	delays := awaitAnswers(l, router, cut, " sees ", append(anywhere, nearBackends...)...)
	t.Log("the addresses answer again after", delays)
	hear("second", nearBackends)
	hear("heir", anywhere)
	isHeld("198.51.100.55", heir)

	if l.HasZones {
		l.StartManager()
	}
	fixture.AwaitText(l, func() (holders string) {
		for row := range strings.Lines(third.Kiln("get ips")) {
			if strings.HasPrefix(row, "balancer-") {
				holders += "," + strings.Fields(row)[1] + ","
			}
		}
		return holders
	}, ","+heir.Name+",", "!,"+victim.Name+",")
	hear("second", nearBackends)
	if l.HasZones { // the dead host of a central cluster would still declare the Services
		fixture.Publish(hosts, base)
		fixture.AwaitText(l, func() string { return router.IP("route show 203.0.113.5") }, "!via "+heir.Address+" ")
		fixture.AwaitText(l, func() string { return fmt.Sprint(fixture.Answering(router, "198.51.100.55")) }, "[]")
	}
}

func TestHundredsOfAddressesShareTheirSockets(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	base := fixture.DualStack("") + fixture.Object("LoadBalancerPool", "lan",
		`addresses: [198.51.100.101-198.51.100.250, "2001:db8:1::1000/116"]`)
	hosts := l.Cluster(base, "solo")
	h, outside := hosts[0], fixture.NeighborOf(l, "outside", 100)
	h.Pod("ns/web", "web", "").Serve(80)
	countFiles := func() int { return len(fixture.Must(os.ReadDir(fmt.Sprintf("/proc/%d/fd", h.Agent.PID())))) }
	before := countFiles()
	const count = 150
	var addresses []string
	for i := range count {
		base += loadBalancer(fmt.Sprint("s", i), 1+i, "", "selector: {app: web}")
		addresses = append(addresses, fmt.Sprint("198.51.100.", 101+i), fmt.Sprintf("2001:db8:1::%x", 0x1000+i))
	}
	h.Publish(base)
	h.AwaitOutput("get loadbalancerpools", " 150,150 ")
	for _, address := range addresses {
		fixture.AwaitText(l, func() string { return outside.Ask("tcp " + net.JoinHostPort(address, "80")) }, "web sees ")
	}
	if after := countFiles(); after > before+10 {
		t.Errorf("for %d addresses, kiln goes from %d to %d open files", len(addresses), before, after)
	}
}

func TestLoadBalancerAddressesInKubernetes(t *testing.T) {
	lab.NeedKubernetes(t)
	t.Parallel()
	l := lab.New(t)
	k := l.Kubernetes()
	network := k.Network(false)
	outside := l.Management().Outsider("outside", "198.51.100.100/24")
	service := func(name, spec string) string {
		return fixture.Object("Service", "default/"+name,
			"type: LoadBalancer, selector: {app: web}, ports: [{port: 80, targetPort: http}], "+spec)
	}
	writeStatus := func(name, ingress string) {
		const format = `patch service %s --subresource status --type merge -p '{"status": {"loadBalancer": {"ingress": [%s]}}}'`
		k.Kubectl(fmt.Sprintf(format, name, ingress))
	}
	statusOf := func(name string) func() string {
		return func() string { return k.Kubectl("get service " + name + " -o jsonpath={.status}") }
	}
	isServed := func(ip string) {
		t.Helper()
		fixture.AwaitText(l, func() string {
			out, _ := l.Try("", []string{"http_proxy="}, "nsenter", "--net="+outside.Path(), "timeout", "2", "busybox", "wget", "-qO-", ip)
			return out
		}, "served by web")
	}
	k.Apply(service("web", "") + service("classy", "loadBalancerClass: example.com/other") + service("theirs", "") + service("named", ""))
	writeStatus("theirs", `{"ip": "198.51.100.50"}`)
	writeStatus("named", `{"hostname": "lb.example"}`)
	k.Apply(fixture.Pod("web", "two", ""))
	k.Await("get pod web", "1/1")
	fixture.AwaitText(l, statusOf("web"), "!ingress")

	k.Apply(fixture.Object("LoadBalancerPool", "lan", "addresses: [198.51.100.50-198.51.100.59]"))
	k.Await("get service web", " 198.51.100.51 ")
	isServed("198.51.100.51")
	k.Await("get lbpool lan -o jsonpath={.status.v4Used},{.status.v4Free},{.status.skipped}", `1,8,["198.51.100.50 is an address of the`)

	t.Log("cordoning moves it, and a replaced Service keeps it")
	const holder = `get ips -o 'jsonpath={.items[?(@.spec.podType=="LoadBalancer")].spec.nodeName}'`
	for _, move := range [][2]string{{"one", "two"}, {"two", "one"}} {
		k.Kubectl("cordon " + move[0])
		k.Await(holder, move[1])
		isServed("198.51.100.51")
		k.Kubectl("uncordon " + move[0])
	}
	_, err := k.TryKubectl(service("web", "externalTrafficPolicy: Local"), "replace -f -")
	l.Check(err)
	k.Await(holder, "two")
	network.StopCentral()
	k.Kubectl(`annotate --overwrite service classy kiln/ingress-writer=kiln ` +
		`'kiln/status={"loadBalancer": {"ingress": [{"ip": "198.51.100.51"}]}}'`)
	isServed("198.51.100.51")
	network.StartCentral()
	k.Await("get service classy -o jsonpath={.metadata.annotations}", "Ready")
	fixture.ExpectText(t, statusOf("web")(), `"ip":"198.51.100.51"`)

	t.Log("a request moves it, and another type gives it back")
	k.Kubectl("annotate service web metallb.io/loadBalancerIPs=198.51.100.57")
	k.Await("get service web", " 198.51.100.57 ")
	isServed("198.51.100.57")
	k.Kubectl("delete lbpool lan --wait=false")
	k.Await("get lbpool lan", "Terminating")
	isServed("198.51.100.57")
	k.Kubectl(`patch service web --type merge -p '{"spec": {"type": "NodePort"}}'`)
	fixture.AwaitText(l, statusOf("web"), "!198.51.100")
	fixture.AwaitText(l, func() string { return k.Kubectl("get lbpool,ips") }, "!lan", "!balancer-")
	fixture.AwaitText(l, statusOf("theirs"), `"ip":"198.51.100.50"`, "!kiln")
	fixture.AwaitText(l, statusOf("named"), "lb.example", "!kiln")
	fixture.AwaitText(l, statusOf("classy"), "!ingress", "!kiln")
}
