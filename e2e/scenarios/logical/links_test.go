package logical

import (
	"fmt"
	"testing"

	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

func TestSwitchesJoinEachOtherAndAPhysicalNetwork(t *testing.T) {
	fixture.InEveryMix(t, func(t *testing.T, s fixture.Site) {
		s.NB("ls-add left -- ls-add spine -- ls-add right")
		a, b := s.HV1.Plug("left", "a", "10.0.0.1/24", "fd00::1/64"), s.HV2.Plug("right", "b", "10.0.0.2/24", "fd00::2/64")
		s.NB(`acl-add right to-lport 10 'outport == "b" && udp' allow-related`)
		a.CannotPing("10.0.0.2")
		for _, ends := range [][2]string{{"left", "spine"}, {"spine", "left"}, {"right", "spine"}, {"spine", "right"}} {
			s.NB("lsp-add %s %[1]s-%s -- set Logical_Switch_Port %[1]s-%[2]s type=switch peer=%[2]s-%[1]s", ends[0], ends[1])
		}
		a.Reaches(b)
		s.Eventually(s.SB, "--bare --columns=mac list FDB", a.MAC.String())

		t.Log("one chassis bridges to the physical network, for all")
		outside := s.Lab.Physical("ext", s.HV1, s.HV2).Outsider("outside", "10.0.0.100/24", "fd00::100/64")
		s.NB("lsp-add left out -- set Logical_Switch_Port out type=l2gateway addresses=unknown options:network_name=ext " +
			"options:l2gateway-chassis=hv2")
		a.Reaches(outside)
		outside.Reaches(b)
		fixture.AwaitText(s.Lab, func() string { return s.HV1.Stock("ovs-vsctl list-ports br-ex") }, "!patch")
		s.NB("set Logical_Switch_Port out options:l2gateway-chassis=hv1")
		fixture.AwaitText(s.Lab, func() string { return s.HV2.Stock("ovs-vsctl list-ports br-ex") }, "!patch")
		a.Reaches(outside)
		if !s.Makers.Northd.IsOldest() {
			b.Reaches(outside)
		}
		s.NB("lsp-set-enabled spine-right disabled")
		s.Sync()
		a.CannotPing("10.0.0.2")
		a.Pings("10.0.0.100")
	})
}

func TestMirrors(t *testing.T) {
	fixture.InEveryMix(t, func(t *testing.T, s fixture.Site) {
		a, b := pair(s)
		near := s.HV1.AddPort("br-int", s.Lab.Workload("near"), "-- set interface %[1]s external_ids:mirror-id=tap")
		s.HV2.Stock("ovs-vsctl add-br br-far -- set bridge br-far datapath_type=%s -- add-port br-far in -- "+
			"set interface in type=gre options:remote_ip=%s options:key=7", lab.Datapath(), s.HV1.TunnelIP)
		far := s.HV2.AddPort("br-far", s.Lab.Workload("far"), "")
		s.HV2.Stock("ovs-ofctl add-flow br-far in_port=in,actions=output:far")
		expect := func(want string) {
			t.Helper()
			s.Lab.Await(func() error {
				wires := []*lab.Wire{near.Wire(), far.Wire()}
				a.Pings("10.0.0.2")
				var got string
				for _, wire := range wires {
					frames := fmt.Sprint(wire.All("ICMPv4"))
					got += fmt.Sprint(fixture.Lacks(frames, "EchoRequest") == nil, fixture.Lacks(frames, "EchoReply") == nil, "; ")
				}
				return fixture.Lacks(got, want)
			})
		}
		expect("false false; false false")
		s.NB("mirror-add here local from-lport tap -- mirror-add there gre 7 both %s -- lsp-attach-mirror a here -- lsp-attach-mirror "+
			"a there",
			s.HV2.TunnelIP)
		expect("true false; true true")
		s.NB("set Mirror %s filter=to-lport -- lsp-detach-mirror a there", s.NB("--bare --columns=_uuid find Mirror name=here"))
		expect("false true; false false")

		t.Log("an interface that is made anew is still mirrored")
		s.HV1.Stock("ovs-vsctl del-port a")
		s.HV1.Stock("ovs-vsctl add-port br-int a -- set interface a external_ids:iface-id=a")
		a.Reaches(b)
		expect("false true; false false")
		s.NB("mirror-del")
		fixture.AwaitText(s.Lab, func() string { return s.HV1.Stock("ovs-vsctl list Mirror -- list-ports br-int") }, "!ovn-there",
			"!select")
	})
}

func TestSeveralTunnelEndpoints(t *testing.T) {
	fixture.InEveryMix(t, func(t *testing.T, s fixture.Site) {
		hosts, second := []*lab.Host{s.HV1, s.HV2}, []string{"192.0.2.101", "192.0.2.102"}
		for i, h := range hosts {
			h.IP("addr add " + second[i] + "/24 dev br-phy")
			hosts[1-i].Introduce(h, second[i])
			h.Stock("ovs-vsctl set open . external_ids:ovn-encap-ip=%s,%s external_ids:ovn-encap-ip-default=%[2]s", second[i], h.TunnelIP)
		}
		a, b := pair(s)
		// only lets nothing else through the underlay.
		only := func(near, far string) {
			s.HV2.Stock("ovs-ofctl del-flows br-phy udp,tp_dst=6081")
			s.HV2.Stock("ovs-ofctl add-flow br-phy priority=10,udp,tp_dst=6081,actions=drop")
			for _, ends := range [][2]string{{near, far}, {far, near}} {
				s.HV2.Stock("ovs-ofctl add-flow br-phy priority=20,udp,tp_dst=6081,nw_src=%s,nw_dst=%s,actions=normal", ends[0], ends[1])
			}
			s.Sync()
		}
		a.Reaches(b)
		s.HV1.Stock("ovs-vsctl set interface a external_ids:encap-ip=%s", second[0])
		s.HV2.Stock("ovs-vsctl set interface b external_ids:encap-ip=%s", s.HV2.TunnelIP)
		only(second[0], s.HV2.TunnelIP)
		a.Reaches(b)
		s.HV2.Stock("ovs-vsctl set interface b external_ids:encap-ip=%s", second[1])
		s.SB("wait-until Port_Binding b encap=%s", s.SB("--bare --columns=_uuid find Encap ip=%s", second[1]))
		s.Sync()
		a.CannotPing("10.0.0.2")
		only(second[0], second[1])
		a.Reaches(b)

		t.Log("a connection's first packet keeps its endpoint too")
		s.NB("acl-add blue from-lport 1 ip allow-related")
		s.Sync()
		a.Reaches(b)

		t.Log("back to one each")
		for _, h := range hosts {
			h.Stock("ovs-vsctl set open . external_ids:ovn-encap-ip=%s -- --if-exists remove interface a external_ids encap-ip "+
				"-- --if-exists remove interface b external_ids encap-ip", h.TunnelIP)
		}
		only(s.HV1.TunnelIP, s.HV2.TunnelIP)
		a.Reaches(b)
		fixture.AwaitText(s.Lab, func() string { return s.HV1.Stock("ovs-vsctl show") }, "!192.0.2.10")
	})
}

func TestARouterWithPortsInTwoZones(t *testing.T) {
	fixture.InEveryMix(t, func(_ *testing.T, s fixture.Site) {
		other := s.Lab.Central(s.Makers.DB, s.Makers.Northd)
		zones, hosts := []*lab.Central{s.Central, other}, []*lab.Host{s.HV1, other.Chassis("hv3", s.Makers.HV2)}
		var ends []*lab.Workload
		for i, zone := range zones {
			far, here, there := hosts[1-i], fmt.Sprint("s", i), fmt.Sprint("r-s", 1-i)
			hosts[i].Stock("ovs-vsctl set open . external_ids:ovn-is-interconn=true")
			zone.SB("chassis-add %s geneve %s -- set Chassis %[1]s other_config:is-remote=true", far.Name, far.TunnelIP)
			zone.NB("ls-add %s -- lr-add r -- set Logical_Router r options:requested-tnl-key=16711684", here)
			zone.Route("r", here, fmt.Sprintf("10.%d.0.254/24", i), fmt.Sprintf("fd0%d::fe/64", i))
			zone.NB("set Logical_Router_Port r-%s options:requested-tnl-key=%d", here, 10+i)
			zone.NB("lrp-add r %s %v 10.%d.0.254/24 fd0%[3]d::fe/64 -- set Logical_Router_Port %[1]s options:requested-tnl-key=%[4]d "+
				"options:requested-chassis=%s", there, lab.MACOf(there), 1-i, 11-i, far.Name)
			w := hosts[i].Plug(here, fmt.Sprint("w", i), fmt.Sprintf("10.%d.0.1/24", i), fmt.Sprintf("fd0%d::1/64", i))
			ends = append(ends, w.Via(fmt.Sprintf("10.%d.0.254", i), fmt.Sprintf("fd0%d::fe", i)))
		}
		ends[0].Reaches(ends[1])
		other.NB("lrp-del r-s0")
		other.Sync()
		ends[0].CannotPing("10.1.0.1")
	})
}

func TestARouterCommitsAllConnections(t *testing.T) {
	fixture.InEveryMix(t, func(t *testing.T, s fixture.Site) {
		a, _, outside := fixture.Edge(s)
		outside.IP("route add 10.0.0.0/24 via 172.16.0.1")
		s.NB("lrp-set-gateway-chassis r-ext hv1 -- lr-nat-add r dnat_and_snat 172.16.0.11 10.0.0.1")
		outside.Hears("tcp 172.16.0.11:80", "a sees 172.16.0.100")
		s.NB("set Logical_Router r options:ct-commit-all=true")
		outside.Hears("tcp 10.0.0.1:80", "a sees 172.16.0.100")
		outside.Hears("tcp 172.16.0.11:80", "a sees 172.16.0.100")
		a.Hears("tcp 172.16.0.100:80", "outside sees 172.16.0.11")

		t.Log("a gateway router's are in its zone for sources")
		s.NB("lrp-del-gateway-chassis r-ext hv1 -- set Logical_Router r options:chassis=hv1 options:snat-ct-zone=777")
		fixture.AwaitText(s.Lab, func() string {
			outside.Ask("udp 10.0.0.2:80")
			return s.HV1.Stock("ovs-appctl dpctl/dump-conntrack zone=777")
		}, "udp,orig=(src=172.16.0.100,dst=10.0.0.2,")
		outside.Hears("tcp 10.0.0.2:80", "b sees 172.16.0.100")
		a.Hears("tcp 172.16.0.100:80", "outside sees 172.16.0.11")
	})
}

func TestMoreMirrorsThanOpenVSwitchRunsAreReported(t *testing.T) {
	t.Parallel()
	s := fixture.AllKiln.Build(t)
	pair(s)
	for i := range 33 {
		s.NB("mirror-add m%d gre %[1]d both 192.0.2.200 -- lsp-attach-mirror a m%[1]d", i)
	}
	s.HV1.AwaitOutput("status", "1 of its mirrors copy nothing")
	s.NB("lsp-detach-mirror a m32")
	fixture.AwaitText(s.Lab, func() string { return s.HV1.Stock("ovs-vsctl list Mirror") }, "!m32")
	s.ExpectNoProblems()
}
