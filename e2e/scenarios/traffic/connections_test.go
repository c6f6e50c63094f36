package traffic

import (
	"fmt"
	"maps"
	"net"
	"net/netip"
	"strings"
	"testing"

	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

func slice(path, endpoints string) string {
	namespace, name, _ := strings.Cut(path, "/")
	return fmt.Sprintf(`---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: %s, namespace: %s, labels: {kubernetes.io/service-name: %[1]s}},
  addressType: IPv4, ports: [{port: 8080, protocol: UDP}], endpoints: [%[3]s]}
`, name, namespace, endpoints)
}

func TestUDPSendersFollowTheirService(t *testing.T) {
	fixture.InBothModes(t, checkUDPSendersFollowTheirService)
}

func checkUDPSendersFollowTheirService(t *testing.T, l *lab.Lab) {
	base := fixture.DualStack("natOutgoing: true")
	h := l.Cluster(base, "a")[0]
	outside := fixture.OutsideOf(l)
	h.IP("route add default via 198.51.100.2")
	outside.IP("route add 203.0.113.9 via 198.51.100.1", "route add 10.96.0.9 via 198.51.100.1")
	client, one, two := h.Pod("ns/client", "", ""), h.Pod("ns/one", "", ""), h.Pod("ns/two", "", "")
	one.Serve(8080)
	two.Serve(8080)
	senders := map[net.Conn]string{}
	for w, source := range map[*lab.Workload]string{client: client.IPs()[0].String(), outside: "198.51.100.2", h.Itself(): ""} {
		for _, address := range []string{"10.96.0.9:53", "203.0.113.9:53", "198.51.100.1:30053"} {
			conn := fixture.Must(w.Open("udp " + address))
			senders[conn] = source
			fixture.Must(conn.Write([]byte("?")))
		}
	}
	allHear := func(backend string) {
		t.Helper()
		for conn, source := range senders {
			fixture.AwaitText(l, func() string {
				return fmt.Sprint(conn.LocalAddr(), conn.RemoteAddr(), lab.Hear(conn))
			}, backend+" sees "+source)
		}
	}
	serve := func(endpoints string) {
		const spec = "type: NodePort, clusterIP: 10.96.0.9, externalIPs: [203.0.113.9], ports: [{port: 53, protocol: UDP, nodePort: 30053}]"
		h.Publish(base + fixture.Object("Service", "ns/dns", spec) + slice("ns/dns", endpoints))
	}
	endpoint := func(w *lab.Workload, more string) string {
		return fmt.Sprintf("{addresses: [%v], %s}", w.IPs()[0], more)
	}

	t.Log("senders that started first")
	serve(endpoint(one, ""))
	allHear("one")

	t.Log("a backend that terminates keeps them, also across a restart")
	serve(endpoint(one, "conditions: {ready: false, terminating: true}") + "," + endpoint(two, ""))
	client.Hears("udp 10.96.0.9:53", "two sees "+client.IPs()[0].String())
	h.Agent.Stop()
	h.StartKiln()
	h.AwaitReady()
	outside.Hears("udp 198.51.100.1:30053", "two sees 198.51.100.2")
	allHear("one")
	serve(endpoint(two, ""))
	allHear("two")

	t.Log("a backend that goes while kiln is down")
	h.Agent.Stop()
	serve(endpoint(one, ""))
	if !l.HasZones {
		h.StartKiln("--config", h.Path("kiln.yaml"), "--role=db,northd,controller", "--encap-ip=", "--ovs-run-dir=")
		fixture.AwaitText(l, func() string {
			out, _ := h.TryStock("ovn-sbctl list Load_Balancer")
			return out
		}, one.IPs()[0].String(), "!"+two.IPs()[0].String())
		h.Agent.Stop()
	}
	h.StartKiln("--config", h.Path("kiln.yaml"))
	allHear("one")
}

func TestOutsideClientsSpreadAndStay(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	service := func(name string, port int, policy string) string {
		return fixture.Object("Service", "ns/"+name,
			fmt.Sprintf(`type: NodePort, selector: {app: web}, externalTrafficPolicy: %s, sessionAffinity: ClientIP,
  sessionAffinityConfig: {clientIP: {timeoutSeconds: 86400}}, ports: [{port: 80, nodePort: %d}]`, policy, port))
	}
	// Their way out is not the host by which the clients come.
	hosts := l.Cluster(fixture.DualStack("natOutgoing: true, gatewayType: centralized, gatewayNode: b")+
		service("any", 30001, "Cluster")+service("local", 30002, "Local"), "a", "b")
	a, outside := hosts[0], fixture.OutsideOf(l)
	hosts[1].IP("route add default via 198.51.100.3")
	a.Pod("ns/one", "web", "").Serve(80)
	a.Pod("ns/two", "web", "").Serve(80)
	far := hosts[1].Pod("ns/far", "web", "")
	far.Serve(80)
	outside.Hears("tcp 198.51.100.2:30002", "far sees 198.51.100.3")
	askFrom := func(n, port int) (backend string) {
		source := fmt.Sprint("198.51.100.", n)
		outside.IP("address replace "+source+"/32 dev mgmt", "route replace 198.51.100.1 dev mgmt src "+source)
		fixture.AwaitText(l, func() string { backend = outside.Ask(fmt.Sprint("tcp 198.51.100.1:", port)); return backend }, "sees "+source)
		return strings.Fields(backend)[0]
	}
	survey := func() map[[2]int]string {
		heard := map[[2]int]string{}
		for n := 100; n < 124; n++ {
			heard[[2]int{n, 30001}], heard[[2]int{n, 30002}] = askFrom(n, 30001), askFrom(n, 30002)
		}
		return heard
	}
	before, used := survey(), map[string]bool{}
	for key, backend := range before {
		used[fmt.Sprint(key[1], backend)] = true
	}
	if len(used) < 4 || used["30002far"] {
		t.Errorf("they reach %v", used)
	}

	t.Log("a new backend, another program's table and a restart move nobody")
	a.Pod("ns/three", "web", "").Serve(80)
	nft := func(command string) string { return l.Run("ip", "netns", "exec", a.Namespace.Name, "nft", command) }
	a.AwaitOutput("trace 198.51.100.3 198.51.100.1 tcp 30002", "ns/three")
	nft("add table ip other")
	a.Agent.Stop()
	nft("flush chain inet kiln impostors")
	a.StartKiln()
	fixture.AwaitText(l, func() string { return nft("list table inet kiln") }, "timeout 1d", "saddr @overlays_ip drop")
	if after := survey(); !maps.Equal(before, after) {
		t.Errorf("they reached %v, and now %v", before, after)
	}

	t.Log("a Pod's affinity lasts as long")
	client := a.Pod("ns/client", "", "")
	fixture.AwaitOneBackend(l, client, "tcp 198.51.100.2:30001")
	fixture.AwaitText(l, func() string {
		return a.Stock("ovs-ofctl dump-flows br-int table=78")
	}, fmt.Sprintf("cookie=%#x", 86400), "!idle_timeout")

	t.Log("the outside cannot pose as a Pod")
	for _, h := range hosts {
		h.Sysctl("ipv4/conf/all/rp_filter", "0")
		h.Sysctl("ipv4/conf/mgmt/rp_filter", "0")
	}
	stolen := netip.PrefixFrom(client.IPs()[0], 32)
	outside.IP(fmt.Sprintf("address add %v dev lo", stolen), "route add 10.16.0.0/16 via 198.51.100.1")
	fixture.AwaitText(l, func() string { return fmt.Sprint(outside.Delivers("198.51.100.3", far, far.IPs()[0].String())) }, "true")
	if outside.Delivers(stolen.Addr().String(), far, far.IPs()[0].String()) {
		t.Error("a packet from outside arrives with a Pod's address")
	}
}
