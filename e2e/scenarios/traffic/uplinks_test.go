package traffic

import (
	"fmt"
	"strings"
	"testing"

	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

func underlaySubnet(name string, n int, more string) string {
	return fixture.Object("Subnet", name, fmt.Sprintf(`cidrBlock: "172.20.%d.0/24,fd20:%[1]d::/64", excludeIps: `+
		`[172.20.%[1]d.1..172.20.%[1]d.9, "fd20:%[1]d::1..fd20:%[1]d::9"], namespaces: [%s], %s`, n, name, more))
}

func TestAProviderNetworkExchangesNames(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	hosts := l.Cluster("", "solo")
	h := hosts[0]
	router := l.Cable("ext", h).Outsider("router", "172.20.1.1/24", "fd20:1::1/64", "203.0.113.1/32")
	configure := func() {
		h.IP("addr add 172.20.1.2/24 dev eth1", "addr add fd20:1::2/64 dev eth1 nodad", "route add 203.0.113.0/24 via 172.20.1.1")
	}
	configure()
	fixture.Publish(hosts, fixture.Object("ProviderNetwork", "ext", "defaultInterface: eth1, exchangeLinkName: true")+
		fixture.Object("Vlan", "flat", "provider: ext")+underlaySubnet("plain", 1, "vlan: flat"))
	h.AwaitOutput("get providernetwork ext -o yaml", "ready: true")
	links := func() string { return h.IP("link show type veth", "route") }
	fixture.ExpectText(t, links(), "br-ext@", "via 172.20.1.1 dev eth1")
	fixture.ExpectText(t, h.Stock("ovs-vsctl list-ports eth1"), "br-ext")
	h.Itself().Pings("203.0.113.1", "fd20:1::1")
	pod := h.Pod("plain/pod", "", "")
	router.Reaches(pod)

	// The devices of the kernel's datapath cannot be deleted in this way.
	if lab.Datapath() == "netdev" {
		t.Log("after a boot, the interface has its own name again")
		h.Agent.Kill()
		h.VSwitchd.Kill()
		h.VSwitchd = nil
		h.IP("link delete eth1", "link set br-ext down", "link set br-ext name eth1", "link set eth1 arp on up")
		h.Sysctl("ipv6/conf/eth1/disable_ipv6", "0")
		configure()
		h.StartVSwitchd()
		h.StartKiln()
		fixture.AwaitText(l, links, "br-ext@", "via 172.20.1.1 dev eth1")
		router.Reaches(pod)
		h.Itself().Pings("203.0.113.1", "fd20:1::1")
	}

	h.Detach(pod)
	fixture.Publish(hosts, "")
	fixture.AwaitText(l, links, "eth1@", "!br-ext", "via 172.20.1.1 dev eth1")
	h.Itself().Pings("203.0.113.1", "fd20:1::1")
}

func TestAProviderNetworkMakesAndMovesVlanDevices(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	hosts := l.Cluster("", "a", "b")
	a, b := hosts[0], hosts[1]
	l.Cable("ext", hosts...)
	publish := func(spec, more string) {
		fixture.Publish(hosts, fixture.Object("ProviderNetwork", "ext", spec)+fixture.Object("Vlan", "v7", "provider: ext, id: 7")+
			underlaySubnet("tagged", 1, "vlan: v7")+more)
	}
	t.Log("a name that is no VLAN device leaves the network in force")
	publish("defaultInterface: eth1, vlanInterfaces: [mgmt, eth1.99]", "")
	a.AwaitOutput("get providernetwork ext", "mgmt is no VLAN device on eth1")
	a.AwaitOutput("get providernetwork ext -o yaml", "ready: true")
	pod := b.Pod("tagged/pod", "", "")
	pod.Reaches(a.Pod("tagged/peer", "", ""))

	made := fixture.Object("ProviderNetwork", "made", "defaultInterface: eth1.8, autoCreateVlanSubinterfaces: true")
	if !kernelCan(l, "ip", "link", "add", "link", "near", "name", "near.7", "type", "vlan", "id", "7") {
		publish("defaultInterface: eth1", made)
		a.AwaitOutput("get providernetwork made", "lacks the module 8021q")
		return
	}
	a.IP("link add link eth1 name eth1.7 up type vlan id 7", "addr add 172.20.1.2/24 dev eth1.7", "addr add fd20:1::2/64 dev eth1.7 nodad",
		"route add 203.0.113.0/24 dev eth1.7")
	state := func() string { return a.IP("link", "route") }
	publish("defaultInterface: eth1, preserveVlanInterfaces: true", made+fixture.Object("Vlan", "flat", "provider: made")+
		underlaySubnet("inner", 2, "vlan: flat"))
	fixture.AwaitText(l, state, "203.0.113.0/24 dev br-ext.7", "!eth1.7")
	pod.Pings("172.20.1.2", "fd20:1::2")
	a.AwaitOutput("get providernetwork made -o yaml", "ready: true")
	a.Pod("inner/near", "", "").Reaches(b.Pod("inner/far", "", ""))

	publish("defaultInterface: eth1", "")
	fixture.AwaitText(l, state, "203.0.113.0/24 dev eth1.7", "!br-ext.7", "!eth1.8")
	pod.Pings("172.20.1.2", "fd20:1::2")
}

func TestUnderlaysAndTheirPhysicalGateway(t *testing.T) { fixture.InBothModes(t, checkPhysicalGateway) }

func checkPhysicalGateway(t *testing.T, l *lab.Lab) {
	manifest := func(features string) string {
		return fixture.DualStack("") + fixture.Object("ProviderNetwork", "ext", "defaultInterface: eth1") +
			fixture.Object("Vlan", "flat", "provider: ext") +
			underlaySubnet("red", 1, "vlan: flat, u2oInterconnection: true, u2oFeatures: {"+features+"}") +
			underlaySubnet("blue", 2, "vlan: flat, u2oInterconnection: true") +
			underlaySubnet("checked", 3, "vlan: flat, disableGatewayCheck: false")
	}
	hosts := l.Cluster(manifest(""), "solo")
	h := hosts[0]
	router := l.Cable("ext", h).Outsider("router", "172.20.1.1/24", "fd20:1::1/64", "172.20.2.1/24", "fd20:2::1/64", "172.20.3.1/24")
	forward := func(value string) {
		router.Sysctl("ipv4/ip_forward", value)
		router.Sysctl("ipv6/conf/all/forwarding", value)
	}
	forward("0")
	h.AwaitOutput("get providernetwork ext -o yaml", "ready: true")
	red, blue, overlay := h.Pod("red/red", "", ""), h.Pod("blue/blue", "", ""), h.Pod("ns/overlay", "", "")
	red.Reaches(blue)

	fixture.Publish(hosts, manifest("overlayOnlyRouting: true"))
	blue.Serve(80)
	for _, ip := range blue.IPs() {
		red.Hears(fixture.At(ip, 80), "silence")
	}
	red.Reaches(overlay)
	forward("1")
	red.Reaches(blue)

	t.Log("ADD waits for the gateway of each IP family")
	early := lab.Call{
		Command: "ADD", Container: "early", Netns: l.Workload("early").Path(), Args: "K8S_POD_NAMESPACE=checked;K8S_POD_NAME=early",
	}
	if _, err := h.CNI(early); err == nil || !strings.Contains(err.Error(), "fd20:3::1 of the Subnet checked does not answer") {
		t.Errorf("without a gateway, ADD answers: %v", err)
	}
	router.IP("addr add fd20:3::1/64 dev eth0 nodad")
	h.Pod("checked/late", "", "").Pings("172.20.3.1", "fd20:3::1")
}
