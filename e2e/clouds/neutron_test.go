package clouds

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/gopacket/gopacket/layers"
	"github.com/insomniacslk/dhcp/dhcpv4"

	"kiln/datapath/ether"
	"kiln/e2e/fixture"
	"kiln/e2e/guide"
	"kiln/e2e/lab"
)

// A cloud has two gateways and two compute hosts, a router between a tenant's network and a flat one, and two machines.
type cloud struct {
	*neutron
	t               *testing.T
	compute, spare  *lab.Host
	public, private network
	router, open    string
	outside         *lab.Workload
	web, client     machine
}

func TestNeutron(t *testing.T) {
	onEach(t, func(t *testing.T, s fixture.Site, tree string) {
		c := newCloud(t, s, tree)
		for _, step := range []func(){
			c.securityGroups, c.floatingAddresses, c.vlansAndQoS, c.trunks, c.loadBalancers, c.liveMigration, c.distributedAddresses,
			c.failover, c.agents,
		} {
			step()
		}
		if s.Makers.DB == lab.Stock {
			c.moveToKilnAndBack()
		}
	})
}

func newCloud(t *testing.T, s fixture.Site, tree string) *cloud {
	c := &cloud{t: t, compute: s.Chassis("hv3", s.Makers.HV1), spare: s.Chassis("hv4", s.Makers.HV1)}
	hosts := []*lab.Host{s.HV1, s.HV2, c.compute, c.spare}
	c.outside = s.Lab.Physical("physnet", hosts...).Outsider("outside", "172.16.0.1/24")
	c.outside.Serve(80)
	g := guide.Open(s.Lab, "neutron.md")
	startKiln(g, s, hosts...)
	for i, h := range hosts {
		onHost := g.With("hv1", h.Name, "aa:00", fmt.Sprint("aa:0", i))
		onHost.Follow("3. Describe each host to Neutron")
		if h == s.HV1 || h == s.HV2 {
			onHost.Follow("4. Mark the gateways")
		}
		logACLs(s, h)
	}
	c.neutron = startNeutron(s, tree, g.Text("5. Configure Neutron", "ini"))
	c.public = c.network("172.16.0", ", 'router:external': true, 'provider:network_type': 'flat', 'provider:physical_network': 'physnet'",
		", 'enable_dhcp': false, 'allocation_pools': [{'start': '172.16.0.10', 'end': '172.16.0.99'}]")
	c.private = c.network("10.0.0", "", "")
	c.router = c.create("routers", "router", "'external_gateway_info': {'network_id': '%s', 'external_fixed_ips': [{'ip_address': "+
		"'172.16.0.10'}]}",
		c.public.id).ID
	c.call(http.MethodPut, "routers/"+c.router+"/add_router_interface", "{'subnet_id': '%s'}", c.private.subnet)
	c.open = c.group("'remote_ip_prefix': '0.0.0.0/0'")
	c.web, c.client = c.boot("web", c.compute, c.private, c.open), c.boot("client", s.HV1, c.private, c.open)
	c.client.Reaches(c.web.Workload)
	fixture.ExpectText(t, fixture.AskDHCPv4(c.web.Workload, dhcpv4.MessageTypeDiscover), c.web.ip())
	c.web.Hears("tcp 172.16.0.1:80", "outside sees 172.16.0.10")
	if s.Makers.DB == lab.Kiln {
		g.With("10.0.0.5", c.web.ip()).Follow("6. Check it")
	}
	return c
}

// group makes a security group that lets in what some rules say.
func (c *cloud) group(rules ...string) string {
	id := c.create("security-groups", "security_group", "'name': 'group'").ID
	for _, rule := range rules {
		c.create("security-group-rules", "security_group_rule", "'security_group_id': '%s', 'direction': 'ingress', "+rule, id)
	}
	return id
}

func (c *cloud) securityGroups() {
	c.t.Log("security groups, with a remote group and logs")
	friends := c.group()
	guard := c.group("'protocol': 'tcp', 'port_range_min': 80, 'port_range_max': 80, 'remote_group_id': '" + friends + "'")
	db := c.boot("db", c.site.HV2, c.private, guard)
	c.client.Hears(db.service(), "silence")
	c.updatePort(c.client.port, "'security_groups': ['%s', '%s']", c.open, friends)
	c.client.Hears(db.service(), "db sees "+c.client.ip())
	c.web.Hears(db.service(), "silence")
	expectExplained(c.site, c.web.Workload, db.Workload, "", "by the security groups")
	for _, group := range []string{guard, friends, c.open} {
		c.create("log/logs", "log", "'resource_type': 'security_group', 'resource_id': '%s', 'event': 'ALL'", group)
	}
	logged := func() string {
		c.client.Ask(db.service())
		c.web.Ask(db.service())
		text, _ := os.ReadFile(c.site.HV2.Path("ovn-controller.log"))
		return string(text)
	}
	fixture.AwaitText(c.site.Lab, logged, "verdict=allow", "verdict=drop", "tcp_flags=syn|ack", "nw_src="+db.ip())
}

func (c *cloud) float(address, fields string) string {
	return c.create("floatingips", "floatingip", "'floating_network_id': '%s', 'floating_ip_address': '%s'"+fields, c.public.id, address).ID
}

func (c *cloud) floatingAddresses() {
	c.t.Log("a central floating address, and a port forwarding")
	c.outside.Hears("tcp 172.16.0.20:80", "silence")
	id := c.float("172.16.0.20", ", 'port_id': '"+c.web.port+"'")
	c.outside.Hears("tcp 172.16.0.20:80", "web sees 172.16.0.1")
	c.web.Hears("tcp 172.16.0.1:80", "outside sees 172.16.0.20")
	c.client.Hears("tcp 172.16.0.20:80", "web sees 172.16.0.10")
	c.call(http.MethodDelete, "floatingips/"+id, "")
	c.create("floatingips/"+c.float("172.16.0.21", "")+"/port_forwardings", "port_forwarding",
		"'protocol': 'tcp', 'external_port': 81, 'internal_port': 80, 'internal_port_id': '%s', 'internal_ip_address': '%s'",
		c.web.port, c.web.ip())
	c.outside.Hears("tcp 172.16.0.21:81", "web sees 172.16.0.1")
	c.outside.Hears("tcp 172.16.0.20:80", "silence")
}

func (c *cloud) vlansAndQoS() {
	c.t.Log("a VLAN, with a mark, a limit and a guarantee")
	vlan := c.network("10.100.0", ", 'provider:network_type': 'vlan', 'provider:physical_network': 'physnet', "+
		"'provider:segmentation_id': 100", "")
	guest := c.boot("guest", c.compute, vlan, c.open)
	metal := c.site.HV1.AddPort("br-ex", c.site.Lab.Workload("metal", "10.100.0.200/24"), "tag=100")
	elsewhere := c.site.HV1.AddPort("br-ex", c.site.Lab.Workload("elsewhere", "10.100.0.201/24"), "tag=101")
	guest.Reaches(metal)
	guest.CannotReach(elsewhere)
	policy := c.create("qos/policies", "policy", "'name': 'slow'").ID
	c.create("qos/policies/"+policy+"/dscp_marking_rules", "dscp_marking_rule", "'dscp_mark': 16")
	c.create("qos/policies/"+policy+"/bandwidth_limit_rules", "bandwidth_limit_rule", "'max_kbps': 3000")
	c.updatePort(guest.port, "'qos_policy_id': '%s'", policy)
	metal.Wire().Sees(func() { guest.Pings("10.100.0.200") }, "TOS=64 ")
	policy = c.create("qos/policies", "policy", "'name': 'sure'").ID
	c.create("qos/policies/"+policy+"/bandwidth_limit_rules", "bandwidth_limit_rule", "'max_kbps': 3000")
	c.create("qos/policies/"+policy+"/minimum_bandwidth_rules", "minimum_bandwidth_rule", "'min_kbps': 1000")
	guest = c.boot("sure", c.compute, vlan, c.open, ", 'qos_policy_id': '"+policy+"'")
	fixture.AwaitText(c.site.Lab, func() string { return c.compute.Stock("ovs-appctl qos/show eth1") }, "min-rate: 1000000",
		"max-rate: 3000000")
	guest.Reaches(metal)
}

func (c *cloud) trunks() {
	c.t.Log("a trunk")
	inner := c.network("10.42.0", "", "")
	peer, child := c.boot("peer", c.site.HV2, inner, c.open), c.port(inner, c.open, "")
	trunk := c.create("trunks", "trunk", "'port_id': '%s'", c.client.port).ID
	mac, wire, arrivals := fixture.Must(ether.ParseMAC(child.MAC)), c.client.Wire(), peer.Wire()
	send := func() {
		wire.Send(&layers.Ethernet{SrcMAC: mac[:], DstMAC: peer.MAC[:], EthernetType: layers.EthernetTypeDot1Q},
			&layers.Dot1Q{VLANIdentifier: 42, Type: layers.EthernetTypeIPv4},
			&layers.IPv4{
				Version: 4, TTL: 64, Protocol: layers.IPProtocolICMPv4, SrcIP: net.ParseIP(child.FixedIPs[0].Address),
				DstIP: net.ParseIP(peer.ip()),
			}, &layers.ICMPv4{TypeCode: layers.CreateICMPv4TypeCode(layers.ICMPv4TypeEchoRequest, 0), Id: 7})
	}
	send()
	if count := arrivals.Count("EchoRequest"); count > 0 {
		c.t.Errorf("%d tagged frames pass without a subport", count)
	}
	c.call(http.MethodPut, "trunks/"+trunk+"/add_subports",
		"{'sub_ports': [{'port_id': '%s', 'segmentation_type': 'vlan', 'segmentation_id': 42}]}",
		child.ID)
	wire.Sees(send, "VLANIdentifier=42 ", "EchoReply")
}

func (c *cloud) loadBalancers() {
	c.t.Log("a load balancer of Octavia's provider")
	vip := c.port(c.private, c.open, ", 'name': 'ovn-lb-vip-balancer'").FixedIPs[0].Address
	second := c.boot("second", c.site.HV2, c.private, c.open)
	c.write("/tmp/octavia.py", string(fixture.Must(os.ReadFile("testdata/octavia.py"))))
	c.Run("python3 /tmp/octavia.py %s %s %s %s %s %s", c.site.Address, c.private.id, c.private.subnet, vip, c.web.ip(), second.ip())
	c.client.Hears("tcp "+vip+":81", "web sees "+c.client.ip(), "second sees "+c.client.ip())
	c.site.Eventually(c.site.SB, "--bare --columns=status list Service_Monitor", "online\n\nonline")
	second.IP("link set eth0 down")
	c.site.Eventually(c.site.SB, "--bare --columns=status list Service_Monitor", "offline")
	c.client.Hears("tcp "+vip+":81", "web sees "+c.client.ip())
}

func (c *cloud) liveMigration() {
	c.t.Log("a live migration")
	before := c.boot("mover", c.site.HV2, c.private, c.open)
	after := machine{c.site.Lab.Workload("moved", before.Addresses[0].String()), before.port}
	after.MAC = before.MAC
	c.updatePort(before.port, "'binding:profile': {'migrating_to': 'hv3'}")
	after.plug(c.compute, c.private)
	c.site.SB("wait-until Port_Binding %s additional_chassis!=[]", before.port)
	c.site.Sync()
	c.client.Hears(before.service(), "mover sees "+c.client.ip())
	before.IP("link set eth0 down")
	after.Wire().SendARP(3, "0.0.0.0", "0.0.0.0")
	c.client.Hears(before.service(), "moved sees "+c.client.ip())
	c.updatePort(before.port, "'binding:profile': {}, 'binding:host_id': 'hv3'")
	c.site.HV2.Stock("ovs-vsctl del-port mover")
	c.site.SB("wait-until Port_Binding %s additional_chassis=[] chassis=%s", before.port, c.site.SB("get Chassis hv3 _uuid"))
	c.client.Hears(before.service(), "moved sees "+c.client.ip())
}

func (c *cloud) distributedAddresses() {
	c.t.Log("a distributed floating address")
	c.serve("[ovn]\nenable_distributed_floating_ip = true\n")
	direct := c.boot("direct", c.compute, c.private, c.open)
	c.float("172.16.0.22", ", 'port_id': '"+direct.port+"'")
	unblock := c.compute.BlockUDP(6081)
	c.outside.Hears("tcp 172.16.0.22:80", "direct sees 172.16.0.1")
	c.web.Hears("tcp 172.16.0.1:80", "silence")
	unblock()
	c.web.Hears("tcp 172.16.0.1:80", "outside sees 172.16.0.10")
}

func (c *cloud) failover() {
	c.t.Log("each gateway fails in turn")
	for _, h := range []*lab.Host{c.site.HV1, c.site.HV2} {
		h.SetUnderlay(false)
		h.IP("link set eth1 down")
		c.web.Hears("tcp 172.16.0.1:80", "outside sees 172.16.0.10")
		h.IP("link set eth1 up")
		h.SetUnderlay(true)
		fixture.AwaitText(c.site.Lab, func() string { return h.Stock("ovs-appctl bfd/show") }, "!State: down", "!State: init")
	}
	c.client.Hears("tcp 172.16.0.1:80", "outside sees 172.16.0.10")
}

func (c *cloud) agents() {
	c.t.Log("agents, alive and dead")
	alive := func(host string) func() string {
		return func() string { return strings.ReplaceAll(c.get("agents?host="+host), " ", "") }
	}
	fixture.AwaitText(c.site.Lab, alive("hv3"), `"alive":true`, "OVNControlleragent")
	c.compute.Agent.Kill()
	fixture.AwaitText(c.site.Lab, alive("hv3"), `"alive":false`)
	fixture.AwaitText(c.site.Lab, alive("hv1"), `"alive":true`, "OVNControllerGatewayagent")
	c.compute.StartAgent(c.site.Makers.HV1)
	fixture.AwaitText(c.site.Lab, alive("hv3"), `"alive":true`)
}

func (c *cloud) moveToKilnAndBack() {
	s, machines := c.site, 0
	endPings := c.web.KeepPinging(c.outside.IPs()[0])
	endTalk := c.web.KeepTalking("tcp 172.16.0.1:80", "outside sees 172.16.0.10")
	fixture.MoveToKilnAndBack(s, []*lab.Host{c.compute, c.spare, s.HV1, s.HV2}, func(step string) {
		c.t.Log(step)
		s.Lab.Await(func() error { _, err := c.try(http.MethodGet, "agents", ""); return err })
		machines++
		// When a link comes, userspace Open vSwitch reloads its routes, and meanwhile drops what it should tunnel.
		// So machines boot on a host that the pings do not cross.
		c.boot(fmt.Sprint("new", machines), c.spare, c.private, c.open).Reaches(c.client.Workload)
	}, func() { endPings() })
	endTalk()
}
