package traffic

import (
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

func TestAHostPortLeavesTheHostItsOwnWays(t *testing.T) {
	fixture.InBothModes(t, checkAHostPortLeavesTheHostItsOwnWays)
}

func checkAHostPortLeavesTheHostItsOwnWays(t *testing.T, l *lab.Lab) {
	const ports = "ports: [{name: t, port: 80, nodePort: 30080}]"
	manifest := fixture.DualStack("natOutgoing: true") + fixture.Object("Service", "ns/web", "type: NodePort, selector: {app: web}, "+ports)
	hosts := l.Cluster(manifest, "a", "b")
	a, outside := hosts[0], fixture.NeighborOf(l, "outside", 100)
	a.Itself().Serve(22)
	a.AwaitOutput("get node a -o yaml", `kiln/listens: "22"`)
	web := a.PodWithPorts("ns/web", "web", `[{"hostPort":22,"containerPort":80},{"hostPort":23,"containerPort":80}]`)
	web.Serve(80)
	outside.Hears("tcp 198.51.100.1:23", "web sees 198.51.100.100")
	outside.Hears("tcp 198.51.100.1:22", "a sees 198.51.100.100")
	web.Hears("tcp 198.51.100.1:22", "a sees "+web.IPs()[0].String())
	a.AwaitOutput("status", "its hostPort 22 is left out, as a program of its host listens there")

	t.Log("the host is still a client once the Pod has dialled itself at the host's address")
	web.Hears("tcp 198.51.100.1:23", "web sees 169.254.107.1")
	web.Hears("tcp [2001:db8:1::1]:23", "web sees fd6b:696c:6e00::1")
	a.Itself().Hears("tcp 198.51.100.2:30080", "web sees 198.51.100.1")

	t.Log("a health check that cannot be answered names its Service")
	a.Itself().Serve(8443)
	const checked = "type: LoadBalancer, externalTrafficPolicy: Local, healthCheckNodePort: 8443, ports: [{port: 80}]"
	fixture.Publish(hosts, manifest+fixture.Object("Service", "ns/checked", checked))
	a.AwaitOutput("get service ns/checked -o yaml", "address already in use")
}

func TestABackendOnAPhysicalNetworkSeesItsClient(t *testing.T) {
	fixture.InBothModes(t, checkABackendOnAPhysicalNetwork)
}

func checkABackendOnAPhysicalNetwork(t *testing.T, l *lab.Lab) {
	manifest := fixture.DualStack("natOutgoing: true") + fixture.Object("ProviderNetwork", "ext", "defaultInterface: eth1") +
		fixture.Object("Vlan", "flat", "provider: ext") +
		fixture.Object("Subnet", "logical", "cidrBlock: 172.21.0.0/24, vlan: flat, logicalGateway: true, namespaces: [ns]") +
		fixture.Object("Service", "ns/web", "type: NodePort, selector: {app: web}, ports: [{port: 80, nodePort: 30080}]")
	hosts := l.Cluster(manifest, "a", "b")
	l.Cable("ext", hosts...)
	hosts[0].AwaitOutput("get providernetwork ext -o yaml", "ready: true")
	hosts[0].Pod("ns/web", "web", "").Serve(80)
	outside := fixture.NeighborOf(l, "outside", 100)
	outside.Hears("tcp 198.51.100.1:30080", "web sees 198.51.100.100")
	outside.Hears("tcp 198.51.100.2:30080", "web sees 198.51.100.100")
}

func TestManyPortsShareTheirSourceRanges(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	var ports, ranges []string
	for i := range 300 {
		ports = append(ports, fmt.Sprintf("{name: p%d, port: %d, targetPort: 80}", i, 1000+i))
	}
	for i := range 1000 {
		ranges = append(ranges, fmt.Sprintf("10.200.%d.%d/32", i/100, 2*(i%100)))
	}
	hosts := l.Cluster(fixture.DualStack("natOutgoing: true"), "a")
	a, friend, stranger := hosts[0], fixture.NeighborOf(l, "outside", 100), fixture.NeighborOf(l, "stranger", 101)
	a.Pod("ns/web", "web", "").Serve(80)
	admitted, other := a.Pod("ns/admitted", "", ""), a.Pod("ns/other", "", "")
	ranges = append(ranges, "198.51.100.100/32", admitted.IPs()[0].String()+"/32")
	spec := fmt.Sprintf("type: LoadBalancer, selector: {app: web}, ports: [%s], loadBalancerSourceRanges: [%s]",
		strings.Join(ports, ","), strings.Join(ranges, ","))
	fixture.Publish(hosts, fixture.DualStack("natOutgoing: true")+fixture.Object("LoadBalancerPool", "lan",
		"addresses: [198.51.100.50/32]")+
		fixture.Object("Service", "ns/web", spec))
	for _, address := range []string{"tcp 198.51.100.50:1000", "tcp 198.51.100.50:1299"} {
		friend.Hears(address, "web sees 198.51.100.100")
		admitted.Hears(address, "web sees "+admitted.IPs()[0].String())
		stranger.Hears(address, "silence")
		other.Hears(address, "silence")
	}
}

// sendBulk has a workload send some bytes to each client of a TCP port.
func sendBulk(t *testing.T, l *lab.Lab, w *lab.Workload, port, size int) {
	var listener *net.TCPListener
	l.Check(w.Do(func() (err error) {
		listener, err = net.ListenTCP("tcp", &net.TCPAddr{Port: port})
		return err
	}))
	var server sync.WaitGroup
	server.Go(func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			_ = conn.SetDeadline(time.Now().Add(time.Second))
			_, _ = conn.Write(make([]byte, size)) // the client checks what arrives
			conn.Close()
		}
	})
	t.Cleanup(func() {
		listener.Close()
		server.Wait()
	})
}

func TestABackendFindsThePathMTUOfItsClient(t *testing.T) {
	t.Parallel()
	const size = 60_000
	l := lab.New(t)
	spec := "type: NodePort, ipFamilyPolicy: RequireDualStack, clusterIPs: [10.96.0.9, 'fd00:96::9'], selector: {app: web}, " +
		"ports: [{port: 80, nodePort: 30080}]"
	hosts := l.Cluster(fixture.DualStack("natOutgoing: true")+fixture.Object("Service", "ns/web", spec), "a", "b")
	router, client := fixture.NeighborOf(l, "outside", 100), l.Workload("client")
	sendBulk(t, l, hosts[0].Pod("ns/web", "web", ""), 80, size)
	router.IP("link add far type veth peer name eth0 netns "+client.Namespace.Name, "link set far up",
		"addr add 203.0.113.1/24 dev far", "addr add 2001:db8:7::1/64 dev far nodad",
		"route add 203.0.113.2/32 dev far mtu lock 1000", "route add 2001:db8:7::2/128 dev far mtu lock 1280")
	client.IP("addr add 203.0.113.2/24 dev eth0", "addr add 2001:db8:7::2/64 dev eth0 nodad", "link set eth0 up",
		"route add default via 203.0.113.1", "route add default via 2001:db8:7::1")
	router.Sysctl("ipv4/ip_forward", "1")
	router.Sysctl("ipv6/conf/all/forwarding", "1")
	for _, h := range hosts {
		h.IP("route add 203.0.113.0/24 via 198.51.100.100", "route add 2001:db8:7::/64 via 2001:db8:1::100")
	}
	addresses := []string{"198.51.100.2:30080"}
	// The userspace datapath's conntrack spoils an ICMPv6 error from a router on the way.
	if lab.Datapath() == "system" {
		addresses = append(addresses, "[2001:db8:1::2]:30080")
	}
	for _, address := range addresses {
		l.Await(func() error {
			conn, err := client.Dial("tcp", netip.MustParseAddrPort(address))
			if err != nil {
				return err
			}
			defer conn.Close()
			_ = conn.SetDeadline(time.Now().Add(3 * time.Second))
			_, err = io.ReadFull(conn, make([]byte, size))
			return err
		})
	}
}
