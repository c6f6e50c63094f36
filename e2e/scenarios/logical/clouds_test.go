package logical

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"

	"kiln/datapath/ether"
	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

// As Neutron sets it up: every network is a VLAN, and no tunnel carries a packet.
func TestARouterBetweenVLANs(t *testing.T) {
	fixture.InEveryMix(t, func(t *testing.T, s fixture.Site) {
		a, b, outside := fixture.Edge(s)
		s.NB("ls-add green")
		s.Route("r", "green", "10.1.0.254/24")
		for tag, name := range []string{"blue", "green"} {
			s.NB("lsp-add %s %[1]s-net -- set Logical_Switch_Port %[1]s-net type=localnet addresses=unknown "+
				"options:network_name=ext tag=%d", name, 100+tag)
		}
		c := s.HV1.Plug("green", "c", "10.1.0.1/24").Via("10.1.0.254")
		for i, h := range []*lab.Host{s.HV1, s.HV2} {
			h.Stock("ovs-vsctl set open . external_ids:ovn-chassis-mac-mappings=ext:02:00:00:00:aa:0%d", i+1)
			s.Eventually(s.SB, "list Chassis "+h.Name, "ext:02:00:00:00:aa")
			h.BlockUDP(6081)
		}
		s.NB("lrp-set-gateway-chassis r-ext hv1 -- lr-nat-add r snat 172.16.0.1 10.0.0.0/24")
		s.Sync()

		t.Log("what a host routes leaves with its own MAC, and arrives with the router's")
		arrivals := c.Wire()
		b.Reaches(c)
		arrivals.Sees(nil, fmt.Sprintf("SrcMAC=%v ", lab.MACOf("r-green")), "SrcIP=10.0.0.2 ")
		learned := func() string { return s.HV1.Stock("ovs-appctl fdb/show br-ex") }
		fixture.AwaitText(s.Lab, learned, "101  02:00:00:00:aa:02", "!"+lab.MACOf("r-green").String())

		t.Log("the way to the gateway is a tunnel, unless it is bridged")
		a.Hears("udp 172.16.0.100:80", "outside sees 172.16.0.1")
		b.Hears("udp 172.16.0.100:80", "silence")
		s.NB("set Logical_Router_Port r-ext options:redirect-type=bridged")
		b.Hears("tcp 172.16.0.100:80", "outside sees 172.16.0.1")
		a.Hears("tcp 172.16.0.100:80", "outside sees 172.16.0.1")
		b.IP("link set eth0 mtu 1500")
		outside.IP("link set eth0 mtu 1500")
		from, far := b.Wire(), outside.Wire()
		far.Sees(func() { sendDatagram(from, "r-blue", "10.0.0.2", "172.16.0.100", 1472) }, "Length=1500 ", "SrcIP=172.16.0.1 ")

		s.NB("lr-nat-add r dnat_and_snat 172.16.0.14 10.0.0.2 b 02:00:00:00:14:14")
		s.HV1.IP("link set eth1 down")
		b.Hears("tcp 172.16.0.100:80", "outside sees 172.16.0.14")
	})
}

func sendDatagram(wire *lab.Wire, via, src, dst string, size int) {
	wire.SendIP(lab.MACOf(via), src, dst, layers.IPProtocolUDP, &layers.UDP{SrcPort: 9, DstPort: 5000},
		gopacket.Payload(make([]byte, size)))
}

func TestAPortsRatesOnAPhysicalNetwork(t *testing.T) {
	fixture.InEveryMix(t, func(t *testing.T, s fixture.Site) {
		outside := s.Provider(s.HV1).Outsider("outside", "172.16.0.100/24")
		s.HV1.Stock("ovs-vsctl set interface eth1 external_ids:ovn-egress-iface=true")
		slow, free := s.HV1.Plug("ext", "slow", "172.16.0.1/24"), s.HV1.Plug("ext", "free", "172.16.0.2/24")
		queues := func() string { return s.HV1.Stock("ovs-vsctl --columns=other_config,external_ids list Queue") }
		s.NB("set Logical_Switch_Port slow options:qos_min_rate=100000 options:qos_max_rate=200000 options:qos_burst=20000")
		fixture.AwaitText(s.Lab, queues, `burst="20000", max-rate="200000", min-rate="100000"`, "ovn_port=slow")
		fixture.AwaitText(s.Lab, func() string { return s.HV1.Stock("ovs-appctl qos/show eth1") }, "linux-htb", "min-rate: 100000")
		s.Sync()
		slow.Reaches(outside)
		// On the userspace datapath, only kiln's node limits.
		if s.Makers.HV1 == lab.Kiln {
			const burst = 100
			count := func(w *lab.Workload) int {
				from, to := w.Wire(), outside.Wire()
				for range burst {
					sendDatagram(from, "outside", w.IPs()[0].String(), "172.16.0.100", 1000)
				}
				return to.Count("DstPort=5000")
			}
			if limited, other := count(slow), count(free); limited == 0 || limited > burst/2 || other <= burst/2 {
				t.Errorf("%d pass with the limit, and %d without", limited, other)
			}
		}
		s.NB("set Logical_Switch_Port slow options:qos_max_rate=300000")
		fixture.AwaitText(s.Lab, queues, `max-rate="300000"`, `!max-rate="200000"`)
		s.NB("clear Logical_Switch_Port slow options")
		fixture.AwaitText(s.Lab, queues, "!slow")
		fixture.AwaitText(s.Lab, func() string { return s.HV1.Stock("ovs-vsctl get port eth1 qos") }, "[]")
	})
}

// As Neutron sets them up: a port is in two groups, each of which logs the same packets.
func TestLoggedGroups(t *testing.T) {
	fixture.InEveryMix(t, func(t *testing.T, s fixture.Site) {
		s.NB("ls-add blue -- set NB_Global . options:mac_binding_removal_limit=0 options:fdb_removal_limit=0")
		a := s.HV1.Plug("blue", "a", "10.0.0.1/24", "fd00::1/64")
		b := s.HV2.Plug("blue", "b", "10.0.0.2/24", "fd00::2/64")
		b.Serve(80)
		if s.Makers.HV2 == lab.Stock {
			s.HV2.Stock("ovn-appctl -t %s vlog/set acl_log:console:info", s.HV2.ControlSocket("ovn-controller"))
		}
		for label, group := range []string{"one", "two"} {
			s.NB("pg-add %s b -- --id=@acl create ACL direction=to-lport priority=1002 action=allow-related "+
				`'match="outport == @%[1]s && tcp.dst == 80"' log=true name=%[1]s severity=info label=%d options:log-related=true `+
				"-- add Port_Group %[1]s acls @acl", group, label+1)
		}
		s.NB("--log --severity=alert acl-add one to-lport 1001 'outport == @one && ip' drop")
		s.Sync()
		// Stock's agent may still be connecting for packets.
		send := func() {
			a.Hears("tcp 10.0.0.2:80", "b sees 10.0.0.1")
			a.Hears("udp [fd00::2]:80", "silence")
			a.CannotPing("10.0.0.2")
		}

		forth := fmt.Sprintf("vlan_tci=0x0000,dl_src=%v,dl_dst=%v", a.MAC, b.MAC)
		back := fmt.Sprintf("vlan_tci=0x0000,dl_src=%v,dl_dst=%v", b.MAC, a.MAC)
		const allowed, dropped = `name="(one|two)", verdict=allow, severity=info`, `name="<unnamed>", verdict=drop, severity=alert`
		const rest = "nw_tos=0,nw_ecn=0,nw_ttl=64,nw_frag=no"
		thread := "0"
		if s.Makers.HV2 == lab.Stock {
			thread = `\d+` // it depends on how many ovn-controller has started before
		}
		for _, line := range []string{
			allowed + ", direction=to-lport: " +
				"tcp," + forth + ",nw_src=10.0.0.1,nw_dst=10.0.0.2," + rest + `,tp_src=\d+,tp_dst=80,tcp_flags=syn`,
			allowed + ", direction=from-lport: " +
				"tcp," + back + ",nw_src=10.0.0.2,nw_dst=10.0.0.1," + rest + `,tp_src=80,.*tcp_flags=syn\|ack`,
			dropped + ", direction=to-lport: " +
				"udp6," + forth + ",ipv6_src=fd00::1,ipv6_dst=fd00::2,ipv6_label=0x.{5}," + rest + ",.*tp_dst=80",
			dropped + ", direction=to-lport: icmp," + forth + ",nw_src=10.0.0.1,nw_dst=10.0.0.2," + rest + ",icmp_type=8,icmp_code=0",
		} {
			pattern := regexp.MustCompile(`(?m)^\d{4}-[-0-9T:.]+Z\|\d{5}\|acl_log\(ovn_pinctrl` + thread + `\)\|INFO\|` + line + "$")
			s.Lab.Await(func() error {
				log, _ := os.ReadFile(s.HV2.Path("ovn-controller.log"))
				if !pattern.Match(log) {
					send()
					return fmt.Errorf("no line is like %s in:\n%.3000s", line, log)
				}
				return nil
			})
		}
	})
}

func TestWhatIncusAndNeutronDoToPorts(t *testing.T) {
	fixture.InEveryMix(t, func(t *testing.T, s fixture.Site) {
		a, _, outside := fixture.Edge(s)

		t.Log("a port that becomes dynamic again keeps its address")
		s.NB("set Logical_Switch blue other_config:subnet=10.0.0.0/24 -- lsp-add blue guest -- lsp-set-addresses guest " +
			"'02:00:00:00:00:09 dynamic'")
		drawn := func() string {
			return strings.Trim(s.NB("--wait=sb sync")+s.NB("get Logical_Switch_Port guest dynamic_addresses"), "\"\n")
		}
		before := drawn()
		s.NB("--wait=sb lsp-set-addresses guest '%s'", before)
		s.NB("--wait=sb lsp-set-addresses guest '02:00:00:00:00:09 dynamic'")
		fixture.ExpectText(t, drawn(), before, "10.0.0.")

		t.Log("a network without an uplink has a rule that translates nothing")
		s.NB("lr-add alone -- --stateless lr-nat-add alone dnat_and_snat 10.3.0.2 10.3.0.2")

		t.Log("a gateway announces the addresses that it is given")
		announced := outside.Wire()
		s.NB("lrp-set-gateway-chassis r-ext hv1 -- set Logical_Switch_Port ext-r 'options:nat-addresses=\"02:00:00:00:00:77 172.16.0.77\"'")
		announced.Sees(nil, "SrcMAC=02:00:00:00:00:77 ", "SourceProtAddress=[172, 16, 0, 77]")

		t.Log("looking for a duplicate binds a virtual port")
		s.NB("lsp-add blue vip -- set Logical_Switch_Port vip type=virtual 'options:virtual-ip=\"fd00::99\"' options:virtual-parents=a")
		s.Sync()
		a.Sysctl("ipv6/conf/eth0/accept_dad", "1")
		a.IP("addr add fd00::99/64 dev eth0")
		s.Eventually(s.SB, "get Port_Binding vip virtual_parent", "a")

		t.Log("under a proxy, a request that is sent to a neighbour gets the neighbour's answer")
		s.NB("set Logical_Switch_Port blue-r options:arp_proxy=10.0.0.0/16")
		s.Sync()
		wire, neighbor := a.Wire(), lab.MACOf("b")
		answer := wire.Sees(func() {
			wire.Send(&layers.Ethernet{SrcMAC: a.MAC[:], DstMAC: neighbor[:], EthernetType: layers.EthernetTypeARP}, &layers.ARP{
				AddrType: layers.LinkTypeEthernet, Protocol: layers.EthernetTypeIPv4, Operation: layers.ARPRequest,
				SourceHwAddress: a.MAC[:],
				DstHwAddress:    make([]byte, 6), SourceProtAddress: []byte{10, 0, 0, 1}, DstProtAddress: []byte{10, 0, 0, 2},
			})
		}, "Operation=2 ", "SourceProtAddress=[10, 0, 0, 2]")
		if !s.Makers.Northd.IsOldest() {
			fixture.ExpectText(t, answer.String(), fmt.Sprintf("SrcMAC=%v ", neighbor))
		}

		t.Log("a port that leaves for another zone, and one that comes from there")
		s.SB("chassis-add far geneve 192.0.2.99 -- set Chassis far other_config:is-remote=true")
		far := strings.TrimSpace(s.SB("get Chassis far _uuid"))
		s.NB("lsp-add blue moving -- set Logical_Switch_Port moving options:requested-chassis=far,hv1")
		s.Eventually(s.SB, "--if-exists get Port_Binding moving chassis", far)
		s.NB("lsp-add blue coming -- set Logical_Switch_Port coming type=remote options:requested-chassis=far")
		s.Eventually(s.SB, "--if-exists get Port_Binding coming chassis", far)
		s.NB("lsp-set-type coming '' -- clear Logical_Switch_Port coming options")
		s.Eventually(s.SB, "get Port_Binding coming chassis", "[]")
	})
}

func TestANeighborThatOnlyGetsPacketsIsAskedBeforeItAges(t *testing.T) {
	fixture.InEveryMix(t, func(t *testing.T, s fixture.Site) {
		a, _, outside := fixture.Edge(s)
		s.NB("set Logical_Router r options:chassis=hv1 options:mac_binding_age_threshold=6 -- lr-nat-add r snat 172.16.0.1 10.0.0.0/24")
		s.NB("--wait=hv lr-route-add r 10.99.0.0/16 172.16.0.100")
		a.Pings("172.16.0.100")
		// Its own questions would confirm it.
		outside.IP("neigh replace 172.16.0.1 dev eth0 nud permanent lladdr " + lab.MACOf("r-ext").String())
		row := func(column string) string {
			return s.SB("--bare --columns=%s find MAC_Binding ip=172.16.0.100", column)
		}
		id, from, questions := row("_uuid"), a.Wire(), outside.Wire()
		questions.Sees(func() { sendDatagram(from, "r-blue", "10.0.0.1", "10.99.0.1", 1) }, "DstProtAddress=[172, 16, 0, 100]",
			"Operation=1 ")
		if now := row("_uuid"); now != id || id == "" {
			t.Errorf("the row was %q, and is %q", id, now)
		}
	})
}

func TestTheBridgeChanges(t *testing.T) {
	t.Parallel()
	s := fixture.AllKiln.Build(t)
	a, b, _ := fixture.Edge(s)
	s.NB("lrp-set-gateway-chassis r-ext hv1 -- lr-nat-add r snat 172.16.0.1 10.0.0.0/24")
	a.Pings("172.16.0.100")
	s.HV1.Stock("ovs-vsctl set open . external_ids:ovn-bridge=br-new")
	s.HV1.Stock("ovs-vsctl --timeout=60 wait-until bridge br-new")
	s.HV1.Stock("ovs-vsctl del-port a -- add-port br-new a -- set interface a external_ids:iface-id=a")
	a.Reaches(b)
	b.Pings("172.16.0.100")
	ports := func() string { return s.HV1.Stock("ovs-vsctl list-ports br-int -- list-ports br-ex") }
	fixture.AwaitText(s.Lab, ports, "!ovn-", "!br-int", "br-new")
	s.ExpectNoProblems()
}

func TestAnACLThatNeedsANetworkFunctionCloses(t *testing.T) {
	if lab.Stock.IsOldest() {
		t.Skip("ovn-nbctl 25.03 does not know network functions")
	}
	t.Parallel()
	s := fixture.AllKiln.Build(t)
	a, b := pair(s)
	s.NB("acl-add blue to-lport 10 'outport == \"b\" && ip' allow-related")
	acl := s.NB("--bare --columns=_uuid list ACL")
	group := s.NB("--id=@g create Network_Function_Group name=g id=1 mode=inline -- set ACL %s network_function_group=@g", acl)
	s.Sync()
	a.CannotPing("10.0.0.2")
	s.AwaitOutput("status", "network functions are not implemented")
	s.NB("set Network_Function_Group %s fallback=fail-open", group)
	a.Reaches(b)
}

func TestWhatAPhysicalNetworkRepeatsTeachesNothing(t *testing.T) {
	fixture.InEveryMix(t, func(t *testing.T, s fixture.Site) {
		outside := s.Provider(s.HV1, s.HV2).Outsider("outside", "172.16.0.100/24")
		s.NB("set Logical_Switch_Port ext-net options:localnet_learn_fdb=true options:mcast_flood_reports=true")
		s.NB("set Logical_Switch ext other_config:mcast_snoop=true other_config:mcast_querier=false")
		guest, other := s.HV1.Plug("ext", "guest", "172.16.0.1/24"), s.HV2.Plug("ext", "other", "172.16.0.2/24")
		s.NB("lsp-set-addresses guest unknown -- set Logical_Switch_Port other options:mcast_flood_reports=true")
		s.Sync()
		guest.Reaches(other)
		outside.Reaches(guest)
		if s.Makers.HV2 == lab.Kiln { // two stock hosts race for the row
			s.Eventually(s.SB, fmt.Sprintf(`--bare --columns=port_key find FDB 'mac="%v"'`, guest.MAC),
				s.SB("get Port_Binding guest tunnel_key"))
		}

		t.Log("a report leaves once, and a flush forgets it")
		from, reports := guest.Wire(), outside.Wire()
		report := func() {
			from.SendIP(ether.MAC{1, 0, 0x5e, 1, 1, 1}, "172.16.0.1", "239.1.1.1", layers.IPProtocolIGMP,
				gopacket.Payload{0x16, 0, 0xf9, 0xfc, 239, 1, 1, 1})
		}
		reports.Sees(report, "Protocol=IGMP")
		reports.Count("Protocol=IGMP")
		report()
		if count := reports.Count("Protocol=IGMP"); count != 1 && s.Makers.HV1 == lab.Kiln {
			t.Errorf("the report leaves %d times", count)
		}
		const groups = "--bare --columns=address,protocol find IGMP_Group ports!=[]"
		s.Eventually(s.SB, groups, "239.1.1.1\nIGMPv2")
		s.SB("ip-multicast-flush ext")
		s.Eventually(s.SB, groups, "!239.1.1.1")
	})
}

func TestAMigratingPortsNewHostWatchesItsGateways(t *testing.T) {
	t.Parallel()
	s := fixture.AllKiln.Build(t)
	third := s.Chassis("hv3", lab.Kiln)
	fixture.Edge(s)
	s.NB("lrp-set-gateway-chassis r-ext hv1 2 -- lrp-set-gateway-chassis r-ext hv2 1")
	sessions := func() string {
		return third.Stock("ovs-vsctl --bare --columns=name find interface bfd_status:state=up")
	}
	s.Sync()
	fixture.AwaitText(s.Lab, sessions, "!ovn-")
	s.NB("set Logical_Switch_Port a options:requested-chassis=hv1,hv3 options:activation-strategy=garp,na")
	arrived := s.Lab.Workload("a", "10.0.0.1/24")
	third.Connect(arrived)
	fixture.AwaitText(s.Lab, sessions, "ovn-hv1-0", "ovn-hv2-0")
	s.Eventually(s.SB, "get Port_Binding a options", "!activated")
	arrived.Wire().SendARP(layers.ARPRequest, "10.0.0.1", "10.0.0.1")
	s.SB("wait-until Port_Binding a options:additional-chassis-activated=hv3")
}

func TestAGatewayPausesBeforeItTakesAPortBack(t *testing.T) {
	t.Parallel()
	s := fixture.AllKiln.Build(t)
	fixture.Edge(s)
	s.NB("lrp-set-gateway-chassis r-ext hv1")
	s.Sync()
	holder := func() string { return s.SB("--bare --columns=chassis find Port_Binding logical_port=cr-r-ext") }
	// A chassis without an agent does not give the port up by itself.
	s.SB("chassis-add rival geneve 192.0.2.77")
	own, rival := s.SB("get Chassis hv1 _uuid"), s.SB("get Chassis rival _uuid")
	fixture.AwaitText(s.Lab, holder, own)
	taken := time.Now()
	s.SB("set Port_Binding cr-r-ext chassis=%s", rival)
	fixture.AwaitText(s.Lab, holder, own)
	if pause := time.Since(taken); pause < time.Second {
		t.Errorf("it is taken back after %v", pause)
	}
}
