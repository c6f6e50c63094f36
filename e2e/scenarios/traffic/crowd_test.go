package traffic

import (
	"fmt"
	"strings"
	"testing"

	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

func externalNetwork() string {
	return fixture.Object("Vlan", "flat", "provider: ext") + fixture.Object("Subnet", "external",
		`cidrBlock: "172.20.0.0/22,fd20::/64", vlan: flat, excludeIps: [172.20.0.50..172.20.0.69, "fd20::50..fd20::69"]`)
}

func publicAddress(name, kind string, number int) string {
	return fixture.Object("OvnEip", name, fmt.Sprintf(`type: %s, v4Ip: 172.20.0.%d, v6Ip: "fd20::%[2]d"`, kind, number))
}

func tenantNetwork(name string) string {
	return fixture.Object("Subnet", name+"-net", `default: true, natOutgoing: true, cidrBlock: "10.1.0.0/24,fd01::/64", vpc: `+name)
}

func expectNoDrops(t *testing.T, h *lab.Host, counter string) {
	t.Helper()
	if count := strings.TrimSpace(h.Stock("ovs-appctl coverage/read-counter %s", counter)); count != "0" {
		t.Errorf("%s on %s is %s", counter, h.Name, count)
	}
}

// A flood through all of them would take more than the 4,096 resubmits that Open vSwitch allows.
func TestNeighborsAreFoundAmong200VpcsOnOneExternalSubnet(t *testing.T) {
	t.Parallel()
	const vpcs = 200
	l := lab.New(t)
	manifest := externalNetwork() + fixture.ListOf(vpcs, "", func(i int) string {
		return fixture.Object("Vpc", fmt.Sprint("t", i), fmt.Sprintf("enableExternal: true, namespaces: [t%d]", i))
	})
	tenants := []string{"t1", "t100", "t199", "t200"}
	for i, name := range tenants {
		manifest += tenantNetwork(name) + publicAddress(name, "nat", 50+i) + publicAddress(name+"-external", "lrp", 60+i) +
			fixture.Object("OvnFip", name, fmt.Sprintf("ovnEip: %s, ipName: web%d.%[1]s", name, i))
	}
	// Its ACLs lengthen the way through the switch to every router.
	manifest += fixture.Object("VpcNatGateway", "idle", "vpc: t1, subnet: t1-net, externalSubnets: [external]")
	hosts := l.Cluster("", "a", "b")
	outside := l.Physical("ext", hosts...).Outsider("outside", "172.20.0.1/22", "fd20::1/64", "203.0.113.1/32", "2001:db8:9::1/128")
	outside.Serve(80)
	fixture.Publish(hosts, manifest)
	hosts[0].AwaitOutput("get vpc t200", "Ready")
	var pods []*lab.Workload
	for i, name := range tenants {
		pods = append(pods, hosts[i%2].Pod(fmt.Sprint(name, "/web", i), "", ""))
		pods[i].Serve(80)
	}
	dialOut := func() {
		for i, pod := range pods {
			pod.Hears(farAway, fmt.Sprint("outside sees 172.20.0.5", i))
			pod.Hears(farAway6, fmt.Sprint("outside sees fd20::5", i))
		}
	}
	dialOut()
	outside.IP("neigh flush all")
	for i, pod := range pods {
		outside.Hears(fmt.Sprintf("tcp 172.20.0.5%d:80", i), pod.Name+" sees 172.20.0.1")
		outside.Hears(fmt.Sprintf("tcp [fd20::5%d]:80", i), pod.Name+" sees fd20::1")
		outside.Pings(fmt.Sprint("172.20.0.6", i), fmt.Sprint("fd20::6", i))
		next := (i + 1) % len(pods)
		pod.Hears(fmt.Sprintf("tcp 172.20.0.5%d:80", next), fmt.Sprintf("web%d sees 172.20.0.5%d", next, i))
		pod.Hears(fmt.Sprintf("tcp [fd20::5%d]:80", next), fmt.Sprintf("web%d sees fd20::5%d", next, i))
		pod.Pings(fmt.Sprint("172.20.0.6", next), fmt.Sprint("fd20::6", next))
	}

	t.Log("the physical router announces a new MAC, which all routers hear")
	outside.Sysctl("ipv4/conf/eth0/arp_notify", "1")
	outside.Sysctl("ipv6/conf/eth0/ndisc_notify", "1")
	outside.IP("link set eth0 address 02:00:00:00:99:99")
	dialOut()

	for _, h := range hosts {
		expectNoDrops(t, h, "drop_action_too_many_resubmit")
	}
	learners := hosts[0].Stock("ovn-sbctl --no-leader-only --bare --columns=logical_port list MAC_Binding")
	t.Logf("there are %d MAC bindings", len(strings.Fields(learners)))
	for _, name := range tenants {
		fixture.ExpectText(t, learners, name+"-on-external")
		learners = strings.ReplaceAll(learners, name+"-on-external", "")
	}
	if idle := strings.Fields(learners); len(idle) > 0 {
		t.Errorf("routers without traffic have %d MAC bindings, such as on %s", len(idle), idle[0])
	}
}

// The userspace datapath allows one packet only a few passes through conntrack. Here all are on one host.
func TestAPodReachesAFloatingAddressOfItsOwnVpcOnItsOwnNode(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	const rule = "{ipVersion: ipv%d, priority: 1, policy: allow, protocol: tcp, portRangeMin: 80, portRangeMax: 80, " +
		`remoteType: address, remoteAddress: "%s"}`
	rules := "[" + fmt.Sprintf(rule, 4, "0.0.0.0/0") + ", " + fmt.Sprintf(rule, 6, "::/0") + "]"
	forward := func(name, address string) string {
		return fixture.Object("OvnDnatRule", name, `ipName: db.red, externalPort: "8080", internalPort: "80", ovnEip: `+address)
	}
	manifest := externalNetwork() + fixture.Object("Vpc", "red", "enableExternal: true, namespaces: [red]") + tenantNetwork("red") +
		fixture.Object("SecurityGroup", "web", "ingressRules: "+rules+", egressRules: "+rules) +
		publicAddress("web", "nat", 50) + publicAddress("twin", "nat", 51) + publicAddress("red-external", "lrp", 60) +
		fixture.Object("OvnFip", "web", "ovnEip: web, ipName: web.red") + fixture.Object("OvnFip", "twin", "ovnEip: twin, ipName: twin.red")
	host := l.Cluster(manifest, "a")[0]
	outside := l.Physical("ext", host).Outsider("outside", "172.20.0.1/22")
	const inGroup = `"ovn.kubernetes.io/security_groups": "web"`
	web, twin, db := host.Pod("red/web", "", inGroup), host.Pod("red/twin", "", inGroup), host.Pod("red/db", "", "")
	web.Serve(80)
	web.Serve(81)
	db.Serve(80)
	expect := func() {
		db.Hears("tcp 172.20.0.50:80", "web sees 172.20.0.60")
		db.Hears("tcp [fd20::50]:80", "web sees fd20::60")
		twin.Hears("tcp 172.20.0.50:80", "web sees 172.20.0.51")
		web.Hears("tcp 172.20.0.50:80", "web sees 172.20.0.50")
	}
	expect()

	t.Log("forwarded ports on both addresses add passes")
	host.Publish(manifest + forward("shared", "red-external") + forward("floating", "web"))
	outside.Hears("tcp 172.20.0.50:8080", "db sees 172.20.0.1")
	outside.Hears("tcp 172.20.0.60:8080", "db sees 172.20.0.1")
	expect()
	db.Hears("tcp 172.20.0.50:81", "silence")

	// A repeated SYN takes fewer passes, and would hide the loss of the first.
	expectNoDrops(t, host, "datapath_drop_recirc_error")

	t.Log("a connection to the Pod's own address is still answered from that")
	outside.IP("route add 10.1.0.0/24 via 172.20.0.60")
	outside.Hears(fixture.At(db.IPs()[0], 80), "db sees 172.20.0.1")
}
