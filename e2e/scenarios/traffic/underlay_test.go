package traffic

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gopacket/gopacket/layers"

	"kiln/datapath/ether"
	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

func TestAProviderNetworkMovesAddressesAndRollsBack(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	hosts := l.Cluster("", "a", "b", "c")
	a, b, c := hosts[0], hosts[1], hosts[2]
	router := l.Cable("ext", hosts...).Outsider("router", "172.20.0.1/24", "fd20::1/64", "203.0.113.1/32")
	b.IP("link set eth1 down", "link set eth1 name eth7", "link set eth7 up")
	a.IP("addr add 172.20.0.2/24 dev eth1", "addr add 172.20.0.3/24 dev eth1", "addr add fd20::2/64 dev eth1 nodad",
		"route add 203.0.113.0/24 via 172.20.0.1 metric 7", "route add 2001:db8:9::/64 via fd20::1",
		"route add 10.9.0.0/16 via 172.20.0.1 table 9")
	state := func(link string) string {
		return strings.ReplaceAll(lab.Sorted(l.Run("sh", "-c",
			"ip -n $0 -o addr show dev $1 scope global | cut -d' ' -f5-8; ip -n $0 route show table all dev $1 | "+
				"sed -n /via/p", a.Namespace.Name, link)), link, "")
	}
	before := state("eth1")
	fixture.ExpectText(t, before, "172.20.0.3", "fd20::2", "table 9")
	provider := fixture.Object("ProviderNetwork", "ext",
		"defaultInterface: eth1, customInterfaces: [{interface: eth7, nodes: [b]}], excludeNodes: [c]")
	fixture.Publish(hosts, provider)
	a.AwaitOutput("get providernetwork ext -o yaml", "ready: true")
	if after := state("br-ext"); after != before || strings.TrimSpace(state("eth1")) != "" {
		t.Errorf("eth1 had:\n%s\nbr-ext has:\n%s\neth1 has:\n%s", before, after, state("eth1"))
	}
	a.Itself().Pings("203.0.113.1", "fd20::1")
	fixture.ExpectText(t, b.Stock("ovs-vsctl list-ports br-ext"), "eth7")
	if bridges := c.Stock("ovs-vsctl list-br"); strings.Contains(bridges, "br-ext") {
		t.Errorf("the excluded host has %s", bridges)
	}

	t.Log("what the host's own configuration puts back on the interface moves again")
	a.IP("addr add 172.20.1.2/24 dev eth1")
	fixture.AwaitText(l, func() string { return state("br-ext") }, "172.20.1.2")
	a.IP("addr del 172.20.1.2/24 dev br-ext")

	fixture.Publish(hosts, "")
	fixture.AwaitText(l, func() string { return a.Stock("ovs-vsctl show") + a.Stock("ovs-vsctl get open . external_ids") }, "!br-ext")
	restored := func() {
		t.Helper()
		if after := state("eth1"); after != before {
			t.Errorf("eth1 had:\n%s\nand has:\n%s", before, after)
		}
		fixture.AwaitText(l, func() string { return a.IP("link show eth1") }, "!NOARP")
		a.Itself().Pings("203.0.113.1", "fd20::1")
		router.Pings("172.20.0.3")
	}
	restored()

	t.Log("a bridge that passes nothing is undone")
	a.Stock("ovs-vsctl add-br br-ext -- set bridge br-ext datapath_type=%s fail_mode=secure", lab.Datapath())
	fixture.Publish(hosts, provider+fixture.Object("ProviderNetwork", "none", "defaultInterface: eth9"))
	a.AwaitOutput("get providernetwork none", "there is no interface eth9")
	a.AwaitOutput("get providernetwork ext", "on a: eth1 is left as it was: the gateway")
	restored()
}

func TestUnderlaySubnets(t *testing.T) { fixture.InBothModes(t, checkUnderlaySubnets) }

func checkUnderlaySubnets(t *testing.T, l *lab.Lab) {
	subnet := func(name string, n int, more string) string {
		return fixture.Object("Subnet", name, fmt.Sprintf(`cidrBlock: "172.20.%d.0/24,fd20:%[1]d::/64", excludeIps: `+
			`[172.20.%[1]d.1..172.20.%[1]d.9, "fd20:%[1]d::1..fd20:%[1]d::9"], namespaces: [%s], %s`, n, name, more))
	}
	manifest := fixture.DualStack("natOutgoing: true") + fixture.Object("ProviderNetwork", "ext",
		"defaultInterface: eth1, excludeNodes: [c]") +
		fixture.Object("Vlan", "flat", "provider: ext") + fixture.Object("Vlan", "v7", "provider: ext, id: 7") +
		subnet("plain", 1, "vlan: flat") + subnet("tagged", 2, "vlan: v7") + subnet("joined", 3,
		"vlan: flat, u2oInterconnection: true") + subnet("logical", 4, "vlan: flat, logicalGateway: true") +
		fixture.Object("Service", "joined/web", "clusterIP: 10.96.0.1, selector: {app: web}, ports: [{port: 80}]") +
		fixture.Object("Service", "plain/web",
			"clusterIP: 10.96.0.2, selector: {app: web}, ports: [{port: 80}]")
	hosts := l.Cluster(manifest, "a", "b", "c")
	a, b, c := hosts[0], hosts[1], hosts[2]
	router := l.Cable("ext", hosts...).Outsider("router", "172.20.1.1/24", "fd20:1::1/64", "172.20.3.1/24", "fd20:3::1/64", "172.20.4.2/24",
		"203.0.113.1/32")
	router.Sysctl("ipv4/ip_forward", "1")
	a.AwaitOutput("get providernetwork ext -o yaml", "ready: true")
	plain, peer := a.Pod("plain/plain", "", ""), b.Pod("plain/peer", "web", "")
	router.Reaches(plain)
	plain.Reaches(peer)
	plain.Pings("203.0.113.1")
	peer.Serve(80)
	plain.Hears("tcp 10.96.0.2:80", "peer sees "+plain.IPs()[0].String())
	astray := lab.Call{
		Command: "ADD", Container: "astray", Netns: l.Workload("astray").Path(), Args: "K8S_POD_NAMESPACE=plain;K8S_POD_NAME=astray",
	}
	if _, err := c.CNI(astray); err == nil || !strings.Contains(err.Error(), "not on the ProviderNetwork ext") {
		t.Errorf("a host without the network answers: %v", err)
	}

	t.Log("tagged")
	tagged, other := a.Pod("tagged/tagged", "", ""), b.Pod("tagged/other", "", "")
	tagged.Reaches(other)
	router.Wire().Sees(func() { tagged.CannotPing("172.20.2.1") }, "VLANIdentifier=7 ", "Operation=1")
	wire := router.Wire()
	wire.Sees(func() {
		wire.Send(&layers.Ethernet{SrcMAC: router.MAC[:], DstMAC: ether.Broadcast[:], EthernetType: layers.EthernetTypeDot1Q},
			&layers.Dot1Q{VLANIdentifier: 7, Type: layers.EthernetTypeARP}, &layers.ARP{
				AddrType: layers.LinkTypeEthernet, Protocol: layers.EthernetTypeIPv4, Operation: layers.ARPRequest,
				SourceHwAddress: router.MAC[:], DstHwAddress: make([]byte, 6),
				SourceProtAddress: []byte{172, 20, 2, 1}, DstProtAddress: tagged.IPs()[0].AsSlice(),
			})
	}, "VLANIdentifier=7 ", "Operation=2", "SrcMAC="+tagged.MAC.String())
	router.IP("addr add 172.20.2.2/24 dev eth0")
	router.CannotPing(tagged.IPs()[0].String())

	t.Log("joined to the overlay")
	overlay, web, joined, logical := b.Pod("ns/overlay", "", ""), a.Pod("joined/web", "web", ""), b.Pod("joined/joined", "", ""),
		a.Pod("logical/logical", "", "")
	web.Serve(80)
	overlay.Reaches(web)
	web.Reaches(overlay)
	joined.Reaches(overlay)
	c.Pod("ns/afar", "", "").Reaches(web)
	router.Reaches(web)
	// With zones, the physical gateway is in a block that one of the two hosts does not have.
	web.Pings("203.0.113.1")
	joined.Pings("203.0.113.1")
	overlay.Hears("tcp 10.96.0.1:80", "web sees "+overlay.IPs()[0].String())
	joined.Hears("tcp 10.96.0.1:80", "web sees "+joined.IPs()[0].String())
	logical.Reaches(overlay)
	router.Pings(logical.IPs()[0].String(), "172.20.4.1")
	plain.CannotReach(overlay)

	t.Log("a policy, and a Vlan that wants a tag which is taken")
	fixture.Publish(hosts, manifest+fixture.Object("Vlan", "again", "provider: ext, id: 7")+
		fixture.Object("NetworkPolicy", "plain/peers", "podSelector: {matchLabels: {app: web}}, ingress: [{from: [{podSelector: {}}]}]"))
	a.AwaitOutput("get vlan again", "the Vlan v7 has the id 7")
	router.Hears(fixture.At(peer.IPs()[0], 80), "silence")
	plain.Hears(fixture.At(peer.IPs()[0], 80), "peer sees "+plain.IPs()[0].String())
	tagged.Reaches(other)
}

func TestVpcsLeaveByGateways(t *testing.T) { fixture.InBothModes(t, checkVpcsLeaveByGateways) }

func checkVpcsLeaveByGateways(t *testing.T, l *lab.Lab) {
	vpc := func(name, spec, subnet string) string {
		return fixture.Object("Vpc", name, "namespaces: ["+name+"], "+spec) + fixture.Object("Subnet", name+"-net",
			`vpc: `+name+`, default: true, cidrBlock: "10.1.0.0/24,fd01::/64", `+subnet)
	}
	common := fixture.Object("Vlan", "flat", "provider: ext") + fixture.Object("Subnet", "external",
		`cidrBlock: "172.20.0.0/24,fd20::/64", vlan: flat`) +
		vpc("red", "", "") + vpc("blue", "", "") + fixture.Object("Subnet", "red-more", "vpc: red, cidrBlock: 10.2.0.0/24")
	gateway := func(name, spec string) string {
		return fixture.Object("VpcEgressGateway", name+"/out", "vpc: "+name+", externalSubnet: external, bfd: {enabled: true}, "+spec)
	}
	red := gateway("red", `replicas: 2, externalIPs: ["172.20.0.11,fd20::11", "172.20.0.12,fd20::12"], policies: [{snat: true, subnets: `+
		`[red-net]}],
  nodeSelector: [{matchFields: [{key: metadata.name, operator: In, values: [b, c]}]}]`)
	hosts := l.Cluster(common, "a", "b", "c")
	a := hosts[0]
	outside := l.Physical("ext", hosts...).Outsider("outside", "172.20.0.1/24", "fd20::1/64", "203.0.113.1/32", "2001:db8:9::1/128")
	outside.Serve(80)
	const beyond, beyond6 = "tcp 203.0.113.1:80", "tcp [2001:db8:9::1]:80"
	redPod := a.Pod("red/red", "", "")
	address := redPod.IPs()[0].String()
	same := `"ovn.kubernetes.io/ip_address": "` + address + `"`
	bluePod, more := a.Pod("blue/blue", "", same), a.Pod("red/more", "", `"ovn.kubernetes.io/logical_switch": "red-more"`)
	redPod.Hears(beyond, "silence")
	fixture.Publish(hosts, common+red+gateway("blue", "externalIPs: [172.20.0.21], selectors: [{"+fixture.Selecting("blue")+"}]"))
	redPod.Hears(beyond, "outside sees 172.20.0.11", "outside sees 172.20.0.12")
	redPod.Hears(beyond6, "outside sees fd20::11", "outside sees fd20::12")
	bluePod.Hears(beyond, "outside sees 172.20.0.21")
	more.Hears(beyond, "silence")
	redPod.Pings(more.IPs()[0].String())

	t.Log("without translation, and by enableExternal")
	outside.IP("route add 10.1.0.0/24 via 172.20.0.21")
	fixture.Publish(hosts, common+red+gateway("blue", "externalIPs: [172.20.0.21], policies: [{ipBlocks: [10.1.0.0/25]}]")+vpc("green",
		"enableExternal: true", "natOutgoing: true")+
		strings.Replace(gateway("red", "policies: [{ipBlocks: [10.1.0.50]}]"), "name: out", "name: rival", 1))
	bluePod.Hears(beyond, "outside sees "+address)
	a.AwaitOutput("get vpcegressgateways", `VpcEgressGateway "red/out" leads 10.1.0.0/24 out already`)
	greenPod := a.Pod("green/green", "", same)
	l.Await(func() error {
		if l.HasZones {
			return nil // they refuse enableExternal, which their own test shows
		}
		got := greenPod.Ask(beyond)
		if _, address, ok := strings.Cut(got, "outside sees 172."); !ok ||
			!strings.Contains(a.Kiln("get vpc green -o yaml"), "172."+address+",") {
			return fmt.Errorf("it hears %s", got)
		}
		return nil
	})

	t.Log("a replica moves with its address")
	hosts[1].Agent.Kill()
	hosts[1].VSwitchd.Kill()
	a.AwaitOutput("get vpcegressgateways", " c,c ")
	redPod.Hears(beyond, "outside sees 172.20.0.11", "outside sees 172.20.0.12")

	hosts[1].VSwitchd = nil
	hosts[1].StartVSwitchd()
	hosts[1].StartKiln()
	a.Detach(greenPod)
	fixture.Publish(hosts, common)
	redPod.Hears(beyond, "silence")
	fixture.AwaitText(l, hostState(l, a), "!egress0", "!kiln_outside", "!on-external")
}
