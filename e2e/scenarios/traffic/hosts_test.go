package traffic

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/net/icmp"
	"golang.org/x/net/ipv6"

	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

func TestAHostKeepsTheRouteThatItsRouterAdvertises(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	h, router := l.Cluster("", "a")[0], l.Host("router")
	router.IP("addr add fe80::99/64 dev mgmt nodad")
	advertise := func(lifetime byte) string {
		l.Check(router.Do(func() error {
			conn, err := icmp.ListenPacket("ip6:ipv6-icmp", "::")
			if err != nil {
				return err
			}
			defer conn.Close()
			way := &ipv6.ControlMessage{
				HopLimit: 255, Src: net.ParseIP("fe80::99"), IfIndex: fixture.Must(net.InterfaceByName("mgmt")).Index,
			}
			message := []byte{byte(ipv6.ICMPTypeRouterAdvertisement), 6: lifetime, 15: 0}
			_, err = conn.IPv6PacketConn().WriteTo(message, way, &net.IPAddr{IP: net.IPv6linklocalallnodes})
			return err
		}))
		return h.IP("route show table all proto ra")
	}
	fixture.AwaitText(l, func() string { return advertise(9) }, "default via fe80::99")
	h.Publish(fixture.DualStack(""))
	fixture.AwaitText(l, func() string { return h.Shell("cat /proc/sys/net/ipv6/conf/all/forwarding") }, "1")
	fixture.ExpectText(t, h.IP("route show table all proto ra"), "default via fe80::99")
	fixture.AwaitText(l, func() string { return advertise(0) }, "!default")
	fixture.AwaitText(l, func() string { return advertise(9) }, "default via fe80::99")
	fixture.ExpectText(t, h.Shell("cat /proc/sys/net/ipv6/conf/ovn0/accept_ra"), "1")
}

// checked returns what a load balancer gets for a URL.
func checked(from *lab.Workload, url string) func() string {
	dial := func(_ context.Context, network, address string) (net.Conn, error) {
		return from.Dial(network, netip.MustParseAddrPort(address))
	}
	client := http.Client{Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}
	return func() string {
		response, err := client.Get("http://" + url)
		if err != nil {
			return err.Error()
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		return fmt.Sprint(response.Status, response.Header, string(body))
	}
}

func TestLoadBalancersCheckHostsThatRunDocker(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	checkedAt := func(name string, port int) string {
		return fixture.Object("Service", "ns/"+name, fmt.Sprintf(`type: LoadBalancer, selector: {app: web}, externalTrafficPolicy: Local,
  healthCheckNodePort: %d, ports: [{port: 80, nodePort: %d}]`, port, port+1000))
	}
	hosts := l.ClusterWith(map[string]string{"b": "lb-health-addr: :10300\n"}, checkedAt("web", 30100), "a", "b")
	a, b, balancer := hosts[0], hosts[1], fixture.OutsideOf(l)
	for _, h := range hosts {
		h.IP("link add docker0 up type bridge", "addr add 172.17.0.1/16 dev docker0",
			"link add veth0 up master docker0 type veth peer name veth1", "link set veth1 up")
		h.Shell(dockerRules)
	}
	a.Pod("ns/web", "web", "").Serve(80)
	fixture.AwaitText(l, checked(balancer, a.Address+":10256/healthz"), "200 OK", `"nodeEligible":true`, "nosniff")
	fixture.AwaitText(l, checked(balancer, "[2001:db8:1::1]:10256/livez"), "200 OK")
	fixture.AwaitText(l, checked(balancer, b.Address+":10300/healthz"), "200 OK")
	fixture.AwaitText(l, checked(balancer, b.Address+":10256/healthz"), "refused")
	fixture.AwaitText(l, checked(balancer, a.Address+":30100/"), "200 OK", "Endpoint-Weight:[1]", `"serviceProxyHealthy":true`,
		`"name":"web"`)
	fixture.AwaitText(l, checked(balancer, b.Address+":30100/"), "503", `"localEndpoints":0`)
	balancer.Hears("tcp 198.51.100.1:31100", "web sees 198.51.100.3")
	fixture.AwaitText(l, func() string { return a.Kiln("get node b -o json") + b.Kiln("get node a -o json") }, "172.17.0.1/16")
	fixture.AwaitHealth(l, a)

	t.Log("kube-proxy has the port first")
	a.Agent.Stop()
	stop := a.Itself().Serve(10256)
	a.StartKiln()
	fixture.AwaitText(l, checked(balancer, a.Address+":30100/"), "200 OK")
	fixture.AwaitHealth(l, a)
	stop()
	fixture.AwaitText(l, checked(balancer, a.Address+":10256/healthz"), "200 OK")

	t.Log("ports that are not for Services")
	thief := fixture.Object("Service", "ns/thief", "type: NodePort, ports: [{port: 80, nodePort: 10256}]")
	fixture.Publish(hosts, checkedAt("web", 30100)+checkedAt("low", 443)+thief)
	fixture.AwaitText(l, func() string { out, _ := a.TryKiln("get service low -o json"); return out },
		"the node port 443/TCP is for the hosts' own programs")
	a.AwaitOutput("status", "the port 10256 for load balancers' health checks")
	fixture.AwaitText(l, checked(balancer, a.Address+":443/"), "refused")
	fixture.AwaitText(l, checked(balancer, a.Address+":10256/healthz"), "200 OK")

	t.Log("a host that cannot forward")
	a.VSwitchd.Kill()
	fixture.AwaitText(l, checked(balancer, a.Address+":10256/livez"), "503")
	fixture.AwaitText(l, checked(balancer, a.Address+":30100/"), "503", `"serviceProxyHealthy":false`)
	a.VSwitchd = nil
	a.StartVSwitchd()
	fixture.AwaitText(l, checked(balancer, a.Address+":10256/livez"), "200 OK")
}

func TestANodeThatIsLeavingFailsItsHealthCheck(t *testing.T) {
	lab.NeedKubernetes(t)
	t.Parallel()
	l := lab.New(t)
	k := l.Kubernetes()
	k.Apply(l.Run(lab.Binary(), "manifests"))
	k.Apply("{apiVersion: v1, kind: Node, metadata: {name: one, finalizers: [example.org/held]}}")
	one := l.Host("one").WithOVS()
	one.StartKiln("--role=all", "--kubeconfig", k.Kubeconfig("central", "/O=kiln-controller/O=kiln-node/CN=one"),
		"--encap-ip", one.TunnelIP, "--cni-bin-dir", one.Path("cni-bin"), "--cni-conf-dir", one.Path("cni-conf"))
	healthz, livez := checked(one.Itself(), one.Address+":10256/healthz"), checked(one.Itself(), one.Address+":10256/livez")
	fixture.AwaitText(l, healthz, "200 OK")
	k.Kubectl("taint node one ToBeDeletedByClusterAutoscaler=1:NoSchedule")
	fixture.AwaitText(l, healthz, "503", `"nodeEligible":false`)
	fixture.AwaitText(l, livez, "200 OK")
	k.Kubectl("taint node one ToBeDeletedByClusterAutoscaler-")
	fixture.AwaitText(l, healthz, "200 OK")
	k.Kubectl("delete node one --wait=false")
	fixture.AwaitText(l, healthz, "503")
}

func TestNetworkManagersLeaveKilnsInterfacesAlone(t *testing.T) {
	s := newServingHost(t)
	system := systemOf(t, s.Host)
	s.IP("link add decoy up type veth peer name decoy1", "link set decoy1 up")
	own := append([]string{"ovn0", "br-int"}, strings.Fields(system.Run("ls /sys/class/net | grep ^kiln"))...)
	system.Run(fmt.Sprintf("cp -r %s/. /usr/lib", fixture.Must(filepath.Abs("../../../config/packaging/dropins"))))
	output := func(script string) func() string {
		return func() string { out, _ := system.Try(script); return out }
	}

	t.Log("udev")
	const linkFile = "udevadm test-builtin net_setup_link /sys/class/net/%s 2>&1 | grep ID_NET_LINK_FILE"
	fixture.ExpectText(t, system.Run(fmt.Sprintf(linkFile, "decoy")), "99-default.link")
	for _, link := range own {
		fixture.ExpectText(t, system.Run(fmt.Sprintf(linkFile, link)), "05-kiln.link")
	}

	t.Log("systemd-networkd, with a file that takes all but the lab's own links")
	s.IP("rule add priority 107 fwmark 0x200000/0xffe00000 table 7012353")
	system.Run(`mkdir -p /run/systemd/netif /etc/systemd/network; chown systemd-network /run/systemd/netif
printf '[Match]\nName=!lo mgmt eth0 br-phy\n[Network]\nLinkLocalAddressing=no\n' >/etc/systemd/network/50-all.network`)
	s.Agent.Stop() // or it would put back what they take
	networkd := system.Start("networkd", "/usr/lib/systemd/systemd-networkd")
	const state = "grep ADMIN_STATE /run/systemd/netif/links/$(cat /sys/class/net/%s/ifindex)"
	fixture.AwaitText(s.lab, output(fmt.Sprintf(state, "decoy")), "=configur")
	for _, link := range own {
		fixture.AwaitText(s.lab, output(fmt.Sprintf(state, link)), "unmanaged")
	}
	fixture.ExpectText(t, s.IP("rule"), "lookup 7012353")
	s.Itself().Hears("tcp 10.96.0.1:80", "web sees 100.64.0.2")
	networkd.Kill()

	t.Log("NetworkManager")
	system.Run(`printf '[main]\nno-auto-default=*\ndns=none\nauth-polkit=root-only\n' >/etc/NetworkManager/NetworkManager.conf`)
	system.Start("NetworkManager", "NetworkManager --debug")
	fixture.AwaitText(s.lab, output("nmcli -g GENERAL.STATE device show mgmt"), "connected")
	for _, link := range own {
		fixture.AwaitText(s.lab, output("nmcli -g GENERAL.STATE device show "+link), "unmanaged")
	}
	s.Itself().Hears("tcp 10.96.0.1:80", "web sees 100.64.0.2")
}
