package traffic

import (
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/gopacket/gopacket/layers"

	"kiln/datapath/ether"
	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

func TestBGP(t *testing.T) { fixture.InBothModes(t, checkBGP) }

func checkBGP(t *testing.T, l *lab.Lab) {
	annotated := func(manifest, value string) string {
		return strings.Replace(manifest, "}, spec:", ", annotations: {ovn.kubernetes.io/bgp: '"+value+"'}}, spec:", 1)
	}
	base := fixture.DualStack("") + annotated(fixture.Object("Subnet", "near", "cidrBlock: 10.2.0.0/24, namespaces: [near]"), "local")
	base += "---\n{apiVersion: v1, kind: Namespace, metadata: {name: ns, annotations: {kiln/trusted: 'true'}}}\n"
	more := annotated(fixture.Object("Subnet", "whole", `cidrBlock: "10.1.0.0/24,fd01::/64", namespaces: [whole]`), "cluster") +
		annotated(fixture.Object("Service", "near/web", "clusterIP: 10.96.0.1, selector: {app: web}, ports: [{port: 80}]"), "true") +
		annotated(fixture.Object("EgressIP", "routed", "egressIPs: [203.0.113.50], "+fixture.Selecting("ns")), "true")
	secret := l.Dir + "/password"
	l.Run("sh", "-c", "echo sesame >$0", secret)
	speaker := "bgp-as: 65001\nbgp-neighbors: [198.51.100.100=65000, '2001:db8:1::100=65000']\nbgp-password-file: " + secret
	hosts := l.ClusterWith(map[string]string{
		"a": speaker + "\nbgp-graceful-restart: true", "b": speaker + "\nnode-labels: [k8s.ovn.org/egress-assignable=]",
	}, base+more, "a", "b")
	a, b, router := hosts[0], hosts[1], fixture.NeighborOf(l, "router", 100)
	router.StartFRR("bgpd", `router bgp 65000
 no bgp ebgp-requires-policy
 bgp graceful-restart
 neighbor hosts peer-group
 neighbor hosts remote-as 65001
 neighbor hosts password sesame
 neighbor hosts passive
 neighbor 198.51.100.1 peer-group hosts
 neighbor 198.51.100.2 peer-group hosts
 neighbor 2001:db8:1::1 peer-group hosts
 address-family ipv6 unicast
  neighbor hosts activate`)
	routes := func(to string) func() string {
		return func() string {
			return l.Run("ip", "-n", router.Namespace.Name, map[bool]string{true: "-6", false: "-4"}[strings.Contains(to, ":")], "route",
				"show", to)
		}
	}
	const viaA, viaB = "via 198.51.100.1 ", "via 198.51.100.2 "
	whole, web := a.Pod("whole/whole", "", ""), b.Pod("near/web", "web", "")
	single, quiet := a.Pod("ns/single", "", `"ovn.kubernetes.io/bgp": "cluster"`),
		b.Pod("near/quiet", "", `"ovn.kubernetes.io/bgp": "false"`)
	eager := a.Pod("tenant/eager", "", `"ovn.kubernetes.io/bgp": "cluster"`)
	last := a.Pod("ns/last", "", `"ovn.kubernetes.io/bgp": "local"`)
	web.Serve(80)
	fixture.AwaitText(l, routes(last.IPs()[0].String()), viaA, "!"+viaB)
	fixture.AwaitText(l, routes(eager.IPs()[0].String()), "!via")
	fixture.AwaitText(l, routes("10.1.0.0/24"), viaA, viaB)
	fixture.AwaitText(l, routes("fd01::/64"), "via ")
	fixture.AwaitText(l, routes(web.IPs()[0].String()), viaB, "!"+viaA)
	fixture.AwaitText(l, routes(single.IPs()[0].String()), viaA, viaB)
	fixture.AwaitText(l, routes("203.0.113.50"), viaB, "!"+viaA)
	fixture.AwaitText(l, routes(quiet.IPs()[0].String()), "!via")
	router.Reaches(whole)
	router.Hears(fixture.At(web.IPs()[0], 80), "web sees 198.51.100.100")
	router.Hears("tcp 10.96.0.1:80", "web sees 198.51.100.100")
	single.Hears(fixture.Far, "router sees 203.0.113.50")

	t.Log("a graceful speaker's routes outlast it, and another's do not")
	a.Agent.Stop()
	b.Agent.Stop()
	fixture.AwaitText(l, routes("10.1.0.0/24"), "!"+viaB)
	fixture.ExpectText(t, routes("10.1.0.0/24")(), viaA)
	router.Reaches(whole)
	a.StartKiln()
	b.StartKiln()
	fixture.AwaitText(l, routes("10.1.0.0/24"), viaA, viaB)

	a.AwaitReady()
	b.AwaitReady()
	a.Detach(whole)
	b.Detach(web)
	fixture.Publish(hosts, base)
	for _, to := range []string{"10.1.0.0/24", "fd01::/64", web.IPs()[0].String(), "10.96.0.1", "203.0.113.50"} {
		fixture.AwaitText(l, routes(to), "!via")
	}
}

func TestMulticastByNamespaceAndSubnet(t *testing.T) {
	fixture.InBothModes(t, checkMulticastByNamespaceAndSubnet)
}

func checkMulticastByNamespaceAndSubnet(t *testing.T, l *lab.Lab) {
	base := fixture.DualStack("") + fixture.Object("Subnet", "second", `cidrBlock: "10.1.0.0/24,fd01::/64"`)
	enabled := `annotations: {k8s.ovn.org/multicast-enabled: "true"}`
	hosts := l.Cluster(base+namespace("tv", enabled)+fixture.Object("NetworkPolicy", "tv/shut",
		"podSelector: {}, policyTypes: [Ingress, Egress]"),
		"a", "b")
	a, b := hosts[0], hosts[1]
	sender, bystander, stranger := a.Pod("tv/sender", "", ""), b.Pod("tv/bystander", "", ""), b.Pod("other/stranger", "", "")
	near, beyond := b.Pod("tv/near", "", ""), b.Pod("tv/beyond", "", `"ovn.kubernetes.io/logical_switch": "second"`)
	groups := []netip.Addr{netip.MustParseAddr("239.1.1.1"), netip.MustParseAddr("ff0e::1:1")}
	for _, w := range []*lab.Workload{near, beyond, stranger} {
		for _, group := range groups {
			l.Check(w.Do(func() error {
				link, _ := net.InterfaceByName("eth0")
				conn, err := net.ListenMulticastUDP("udp", link, net.UDPAddrFromAddrPort(netip.AddrPortFrom(group, 5001)))
				t.Cleanup(func() { conn.Close() })
				return err
			}))
		}
	}
	expect := func(from *lab.Workload, want string) {
		t.Helper()
		out := from.Wire()
		for i, mac := range []ether.MAC{{1, 0, 0x5e, 1, 1, 1}, ether.ForIPv6Group(groups[1])} {
			fixture.AwaitText(l, func() string {
				wires := []*lab.Wire{near.Wire(), beyond.Wire(), bystander.Wire(), stranger.Wire()}
				out.SendIP(mac, from.IPs()[i].String(), groups[i].String(), layers.IPProtocolUDP, &layers.UDP{SrcPort: 9, DstPort: 5000})
				const ours = "DstPort=5000"
				return fmt.Sprintf("%v: near %d, beyond %d, bystander %d, stranger %d", groups[i], wires[0].Count(ours),
					wires[1].Count(ours), wires[2].Count(ours), wires[3].Count(ours))
			}, want)
		}
	}
	expect(sender, "near 1, beyond 1, bystander 0, stranger 0")
	expect(a.Pod("other/intruder", "", ""), "near 0, beyond 0, bystander 0, stranger 1")

	t.Log("by Subnet")
	fixture.Publish(hosts, strings.ReplaceAll(base, `/64"`, `/64", enableMulticastSnoop: true`))
	expect(sender, "near 1, beyond 1, bystander 0, stranger 1")
	fixture.Publish(hosts, base)
	// A Subnet without snooping floods, which with zones ends at the host.
	expect(b.Pod("other/local", "", ""), "near 1, beyond 0, bystander 1, stranger 1")
	fixture.AwaitText(l, hostState(l, a), "!mcast_snoop", "!mcast_relay")
}

func TestHybridOverlay(t *testing.T) { fixture.InBothModes(t, checkHybridOverlay) }

func checkHybridOverlay(t *testing.T, l *lab.Lab) {
	base := fixture.DualStack("natOutgoing: true, gatewayType: centralized, gatewayNode: b") + fixture.Object("Service", "ns/web",
		"clusterIP: 10.96.0.1, selector: {app: web}, ports: [{port: 80}]") +
		fixture.Object("Service", "ns/far", "clusterIP: 10.96.0.2, ports: [{port: 80}]") + `---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: far, namespace: ns, labels: {kubernetes.io/service-name: far}}, ` +
		`addressType: IPv4, ports: [{port: 80}], endpoints: [{addresses: [10.132.0.9]}]}
`
	const mac = "02:00:00:00:04:97"
	hosts := l.Cluster(base+`---
apiVersion: v1
kind: Node
metadata:
  name: windows
  annotations: {k8s.ovn.org/hybrid-overlay-node-subnet: "10.132.0.0/24,fd32::/64", `+
		`k8s.ovn.org/hybrid-overlay-distributed-router-gateway-mac: "`+mac+`"}
status: {addresses: [{type: Hostname, address: windows}, {type: InternalIP, address: 198.51.100.100}]}
`, "a", "b")
	a, windows := hosts[0], fixture.NeighborOf(l, "windows", 100)
	near, web := a.Pod("ns/near", "", ""), hosts[1].Pod("ns/web", "web", "")
	web.Serve(80)
	const key = "hybrid-overlay-distributed-router-gateway-mac: "
	a.AwaitOutput("get node a -o yaml", key)
	_, gateway, _ := strings.Cut(a.Kiln("get node a -o yaml"), key)
	gateway = strings.Trim(strings.Fields(gateway)[0], `"`)
	windows.IP("link add tunnel address "+mac+" mtu 1350 up type vxlan id 4097 dstport 4789 remote "+a.Address+" nolearning",
		"addr add 10.132.0.9/24 dev tunnel", "addr add fd32::9/64 dev tunnel nodad",
		"neigh add 10.132.0.254 lladdr "+gateway+" dev tunnel", "neigh add fd32::fe lladdr "+gateway+" dev tunnel",
		"route add 10.0.0.0/8 via 10.132.0.254", "route add 100.64.0.0/16 via 10.132.0.254", "route add fd00::/16 via fd32::fe")
	windows.Reaches(near)
	windows.Hears(fixture.At(web.IPs()[0], 80), "web sees 10.132.0.9")
	fixture.AwaitText(l, func() string { return windows.Ask("tcp 10.96.0.1:80") }, "web sees 10.132.0.")
	for _, w := range []*lab.Workload{near, web} {
		w.Hears("tcp 10.132.0.9:80", "windows sees "+w.IPs()[0].String())
		w.Hears("tcp [fd32::9]:80", "windows sees "+w.IPs()[1].String())
		w.Hears("tcp 10.96.0.2:80", "windows sees "+w.IPs()[0].String())
	}
	fixture.AwaitText(l, func() string { return a.Itself().Ask("tcp 10.96.0.2:80") }, "windows sees 100.64.")

	t.Log("while tunnels are to be encrypted, nothing goes there, not even by the host's default route")
	windows.IP("route add " + near.IPs()[0].String() + " via " + a.Address)
	a.IP("route add default via 198.51.100.100")
	a.Kiln("encryption on")
	a.AwaitOutput("status", "a hybrid Node's cannot be")
	fixture.AwaitText(l, hostState(l, a), "chain unencrypted", "!kiln-hybrid:")
	near.CannotPing("10.132.0.9")
	a.Kiln("encryption off")
	fixture.AwaitText(l, hostState(l, a), "!chain unencrypted", "kiln-hybrid:")
	a.IP("route del default")
	windows.IP("route del " + near.IPs()[0].String())
	near.Pings("10.132.0.9")

	fixture.Publish(hosts, base)
	fixture.AwaitText(l, hostState(l, a), "!kiln_hybrid", "!10.132.0.0", "!kiln-hybrid:")
	near.CannotPing("10.132.0.9")
}
