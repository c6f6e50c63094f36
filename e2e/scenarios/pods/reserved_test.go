package pods

import (
	"fmt"
	"strings"
	"testing"

	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

// The store's host is behind a router and is no Node, so the controller cannot know that the zone needs it.
func TestNoObjectCutsAHostOff(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	store, h := l.Host("store"), l.Host("h").WithOVS()
	router := l.Management().Outsider("router", "198.51.100.254/24")
	store.IP("addr add 203.0.113.9/32 dev lo")
	h.IP("route add 203.0.0.0/8 via "+store.Address, "route add default via 198.51.100.254")
	base := fixture.DualStack("natOutgoing: true")
	store.Write(lab.ManifestFile, base)
	store.StartKiln("--role=db,northd,controller", "--insecure", "--sb-listen=ptcp:6642", "--manifests", store.Path("manifests"))
	h.StartKiln("--role=node", "--sb=tcp:203.0.113.9:6642", "--encap-ip", h.TunnelIP, "--ovs-run-dir", h.Dir,
		"--http-addr=:9090", "--node-labels=k8s.ovn.org/egress-assignable=")
	h.AwaitReady()
	web := h.Pod("ns/web", "web", "")
	web.Serve(80)
	service := func(name, spec, port string) string {
		return fixture.Object("Service", "ns/"+name, fmt.Sprintf("%s, selector: {app: web}, ports: [{targetPort: 80, %s}]", spec, port))
	}
	harmless := base + service("fine", "type: NodePort, externalIPs: [203.0.113.9]", "port: 80, nodePort: 30080")
	store.Write(lab.ManifestFile, harmless+
		fixture.Object("Subnet", "over", "cidrBlock: 203.0.113.0/24")+
		service("remote", "externalIPs: [203.0.113.9]", "port: 6642")+
		service("gateway", "externalIPs: [198.51.100.254]", "port: 53")+
		service("metrics", "type: NodePort", "port: 80, nodePort: 9090")+
		service("tunnel", "type: NodePort", "port: 80, protocol: UDP, nodePort: 6081")+
		fixture.Object("EgressIP", "router", "egressIPs: [198.51.100.254], "+fixture.Selecting("other")))
	status := func() string { out, _ := h.TryKiln("status"); return out }
	fixture.AwaitText(l, status, `Subnet "over"`, `Service "ns/metrics"`, `Service "ns/tunnel"`, `EgressIP "router"`,
		"the database at 203.0.113.9")
	hears := func(from *lab.Workload, service string) func() string {
		return func() string { return from.Ask(service) }
	}
	fixture.AwaitText(l, hears(router, "tcp "+h.Address+":30080"), "web sees")
	if macs := fixture.Answering(l.Management().Outsider("asker", "198.51.100.77/24"), "198.51.100.254"); len(macs) != 1 {
		t.Errorf("%q answer for the gateway", macs)
	}
	ruleset := func(command string) string { return l.Run("ip", "netns", "exec", h.Namespace.Name, "nft", command) }
	for _, taken := range []string{"tcp . 6642 :", "tcp . 53 :", "tcp . 9090 :", "udp . 6081 :"} {
		if strings.Contains(ruleset("list ruleset"), taken) {
			t.Errorf("the host translates %s", taken)
		}
	}
	h.Itself().Reaches(h.Attach("inside", "over"))

	t.Log("another program's translation, as for a hostPort")
	ruleset("add table ip other; add chain ip other in { type nat hook prerouting priority -100; }; " +
		"add rule ip other in tcp dport { 9090, 9091 } dnat to " + web.IPs()[0].String() + ":80")
	router.Hears("tcp "+h.Address+":9091", "web sees 198.51.100.254")
	router.Hears("tcp "+h.Address+":9090", "silence") // the HTTP server waits for the rest of a request

	t.Log("what an earlier kiln has left")
	h.Agent.Stop()
	h.IP("route flush proto 107", "route add 203.0.113.0/24 via 100.64.0.1 proto 107", "address add 198.51.100.99/25 dev ovn0")
	ruleset("add chain inet kiln stale; add rule inet kiln stale drop; add element inet kiln services_ip { 203.0.113.9 . tcp . 6642 : " +
		"goto stale }")
	h.Itself().Hears("tcp 203.0.113.9:6642", "silence")
	store.Write(lab.ManifestFile, harmless+fixture.Object("Subnet", "over", "cidrBlock: 203.0.113.0/24"))
	h.StartKiln()
	h.AwaitReady()
	fixture.AwaitText(l, status, `Subnet "over"`, "!Service", "!EgressIP")
}

func TestAJoinSubnetOverAHostsNetworkLeavesThatAlone(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	h := l.Cluster(fixture.DualStack("natOutgoing: true"), "solo")[0]
	pod := h.Pod("ns/pod", "", "")
	neighbor := l.Cable("lan", h).Outsider("neighbor", "100.64.9.2/24", "fd00:64::9:2/112")
	h.IP("address add 100.64.9.1/24 dev eth1", "address add fd00:64::9:1/112 dev eth1 nodad")
	h.AwaitOutput("status", "the network 100.64.9.0/24 on eth1")
	fixture.AwaitText(l, func() string { return h.IP("address show ovn0") }, "100.64.0.2/32", "/128")
	h.Itself().Reaches(neighbor)
	h.Itself().Reaches(pod)
	h.IP("address flush dev eth1")
	fixture.AwaitText(l, func() string { return h.Kiln("status") + h.IP("address show ovn0") }, "100.64.0.2/16", "!eth1")
	h.Itself().Reaches(pod)
}

func TestAProviderNetworkTakesNoInterfaceThatItWouldBreak(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	h := l.Cluster("", "solo")[0]
	l.Cable("lan", h)
	h.IP("address add 172.20.0.5/24 dev eth1 valid_lft 600 preferred_lft 600", "link add switch type bridge",
		"link add member master switch type veth peer name spare")
	provider := func(name, nic string) string {
		return fixture.Object("ProviderNetwork", name, "defaultInterface: "+nic)
	}
	h.Publish(provider("leased", "eth1") + provider("member", "member") + provider("loop", "lo") + provider("phy",
		"mgmt") + provider("good", "spare") +
		fixture.Object("Vlan", "flat", "provider: good") + fixture.Object("Subnet", "flat",
		"vlan: flat, cidrBlock: 198.51.100.0/24, gateway: 198.51.100.254"))
	status := func() string { out, _ := h.TryKiln("status"); return out }
	fixture.AwaitText(l, status, `ProviderNetwork "leased"`, "on a lease", "member of a bond or a bridge", "no Ethernet interface",
		"a bridge br-phy of its own")
	fixture.AwaitText(l, func() string {
		return strings.Join(strings.Fields(h.Stock("ovs-vsctl list-br")), " ") + "."
	}, "br-good br-int br-phy.")

	t.Log("nor does a Pod on it get a host's address")
	h.AwaitOutput("get subnet flat", "Ready")
	w := l.Workload("w")
	_, err := h.CNI(lab.Call{Command: "ADD", Container: "w", Netns: w.Path(), Args: "IP=" + h.Address, Config: `"subnet": "flat",`})
	if err == nil {
		t.Error("a Pod has its host's address")
	}
	_, err = h.CNI(lab.Call{Command: "ADD", Container: "w", Netns: w.Path(), Args: "IP=198.51.100.50", Config: `"subnet": "flat",`})
	l.Check(err)
}
