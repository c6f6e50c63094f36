package logical

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"

	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

// expectNAT is what both kinds of gateway do. The gateway is hv1.
func expectNAT(t *testing.T, s fixture.Site, a, b, outside *lab.Workload) {
	b.Hears("tcp 172.16.0.100:80", "silence")
	s.NB("lr-nat-add r snat 172.16.0.1 10.0.0.0/24 -- lr-nat-add r snat fd16::1 fd00::/64")
	for _, w := range []*lab.Workload{a, b} {
		w.Hears("tcp 172.16.0.100:80", "outside sees 172.16.0.1")
		w.Hears("udp [fd16::100]:80", "outside sees fd16::1")
	}
	b.Pings("172.16.0.100", "fd16::100")
	outside.Pings("172.16.0.1", "fd16::1")

	t.Log("an address for one workload, announced when it is made")
	wire, wire6 := outside.Wire(), outside.Wire()
	s.NB("lr-nat-add r dnat 172.16.0.11 10.0.0.1 -- lr-nat-add r dnat_and_snat 172.16.0.12 10.0.0.2 -- lr-nat-add r dnat_and_snat " +
		"fd16::12 fd00::2")
	if s.Makers.HV1 == lab.Kiln && s.Makers.Northd == lab.Kiln {
		wire6.Sees(nil, "ICMPv6NeighborAdvertisement", "TargetAddress=fd16::12 ")
	}
	wire.Sees(nil, "SourceProtAddress=[172, 16, 0, 12]", "DstProtAddress=[172, 16, 0, 12]")
	outside.Hears("tcp 172.16.0.11:80", "a sees 172.16.0.100")
	outside.Hears("tcp 172.16.0.12:80", "b sees 172.16.0.100")
	outside.Hears("tcp [fd16::12]:80", "b sees fd16::100")
	a.Hears("tcp 172.16.0.100:80", "outside sees 172.16.0.1")
	b.Hears("tcp 172.16.0.100:80", "outside sees 172.16.0.12")
	a.Hears("tcp 172.16.0.12:80", "b sees 172.16.0.1")

	t.Log("stateless")
	s.NB("lr-nat-del r dnat_and_snat 172.16.0.12 -- --stateless lr-nat-add r dnat_and_snat 172.16.0.13 10.0.0.2")
	outside.Hears("udp 172.16.0.13:80", "b sees 172.16.0.100")
	b.Hears("tcp 172.16.0.100:80", "outside sees 172.16.0.13")
	s.NB("lr-nat-del r dnat_and_snat 172.16.0.13")

	t.Log("allowed and exempted ranges")
	outside.IP("addr add 172.16.0.101/24 dev eth0", "route add 10.0.0.0/24 via 172.16.0.1")
	snat := s.NB("--bare --columns=_uuid find NAT logical_ip=10.0.0.0/24")
	s.NB("create Address_Set name=friends addresses=172.16.0.101")
	s.NB("--is-exempted lr-nat-update-ext-ip r snat 10.0.0.0/24 friends")
	b.Hears("tcp 172.16.0.101:80", "outside sees 10.0.0.2")
	b.Hears("tcp 172.16.0.100:80", "outside sees 172.16.0.1")
	s.NB("clear NAT %s allowed_ext_ips exempted_ext_ips", snat)
	s.NB("lr-nat-update-ext-ip r snat 10.0.0.0/24 friends")
	b.Hears("tcp 172.16.0.101:80", "outside sees 172.16.0.1")
	b.Hears("tcp 172.16.0.100:80", "outside sees 10.0.0.2")
	s.NB("clear NAT %s allowed_ext_ips exempted_ext_ips", snat)
	outside.Hears("tcp 10.0.0.2:80", "b sees 172.16.0.100")

	t.Log("a load balancer")
	s.NB("lb-add lb 172.16.0.20:8000 10.0.0.1:80,10.0.0.2:80 -- lb-add lb [fd16::20]:8000 [fd00::1]:80 -- lr-lb-add r lb")
	outside.Hears("tcp 172.16.0.20:8000", "a sees 172.16.0.100", "b sees 172.16.0.100")
	outside.Hears("tcp [fd16::20]:8000", "a sees fd16::100")
	s.NB("--reject lb-add empty 172.16.0.21:8000 '' -- lr-lb-add r empty")
	outside.Hears("tcp 172.16.0.21:8000", "refused")
}

func expectMTU(s fixture.Site, b, outside *lab.Workload) {
	s.NB("set Logical_Router_Port r-ext options:gateway_mtu=1300")
	s.Sync()
	inner, outer := b.Wire(), outside.Wire()
	send := func(wire *lab.Wire, port, src, dst string, size int) func() {
		return func() {
			wire.SendIP(lab.MACOf(port), src, dst, layers.IPProtocolUDP, &layers.UDP{SrcPort: 9, DstPort: 9},
				gopacket.Payload(make([]byte, size)))
		}
	}
	outer.Sees(send(inner, "r-blue", "10.0.0.2", "172.16.0.100", 1272), "Length=1300 ")
	inner.Sees(send(inner, "r-blue", "10.0.0.2", "172.16.0.100", 1273), "SrcIP=10.0.0.254 ", "FragmentationNeeded", "Seq=1300")
	inner.Sees(send(inner, "r-blue", "fd00::2", "fd16::100", 1300), "SrcIP=fd00::fe ", "PacketTooBig")
	outer.Sees(send(outer, "r-ext", "172.16.0.100", "10.0.0.2", 1300), "SrcIP=172.16.0.1 ", "FragmentationNeeded", "Seq=1300")
}

func TestAGatewayRouter(t *testing.T) {
	fixture.InEveryMix(t, func(t *testing.T, s fixture.Site) {
		a, b, outside := fixture.Edge(s)
		s.NB("set Logical_Router r options:chassis=hv1")
		expectNAT(t, s, a, b, outside)

		t.Log("forced sources")
		s.NB("set Logical_Router r options:lb_force_snat_ip=router_ip")
		outside.Hears("tcp 172.16.0.20:8000", "a sees 10.0.0.254", "b sees 10.0.0.254")
		outside.Hears("tcp [fd16::20]:8000", "a sees fd00::fe")
		s.NB("set Load_Balancer lb options:skip_snat=true")
		outside.Hears("tcp 172.16.0.20:8000", "a sees 172.16.0.100", "b sees 172.16.0.100")
		s.NB("set Load_Balancer lb options:skip_snat=false -- set Logical_Router r options:lb_force_snat_ip=10.9.0.1 " +
			"options:dnat_force_snat_ip=10.9.0.2")
		outside.Hears("tcp 172.16.0.20:8000", "a sees 10.9.0.1", "b sees 10.9.0.1")
		outside.Hears("tcp 172.16.0.11:80", "a sees 10.9.0.2")
		expectMTU(s, b, outside)
	})
}

func TestADistributedGatewayPort(t *testing.T) {
	fixture.InEveryMix(t, func(t *testing.T, s fixture.Site) {
		a, b, outside := fixture.Edge(s)
		s.NB("lrp-set-gateway-chassis r-ext hv1")
		expectNAT(t, s, a, b, outside)
		s.Eventually(s.NB, "get Logical_Router_Port r-ext status", "hosting-chassis=hv1")
		expectMTU(s, b, outside)

		t.Log("a floating address needs no gateway, but its answers to a VIP go there")
		s.NB("lr-nat-add r dnat_and_snat 172.16.0.14 10.0.0.2 b 02:00:00:00:14:14")
		b.Serve(81)
		outside.Hears("tcp 172.16.0.14:81", "b sees 172.16.0.100")
		outside.Hears("tcp 172.16.0.20:8000", "a sees 172.16.0.100", "b sees 172.16.0.100")
		a.Hears("tcp 172.16.0.14:81", "b sees 172.16.0.1")
		s.HV1.IP("link set eth1 down")
		b.Hears("tcp 172.16.0.100:80", "outside sees 172.16.0.14")
		a.Hears("udp 172.16.0.100:80", "silence")
		fixture.ExpectText(t, outside.IP("neigh show 172.16.0.14"), "02:00:00:00:14:14")
	})
}

func TestAGatewayPortWithoutAPhysicalNetwork(t *testing.T) {
	fixture.InEveryMix(t, func(_ *testing.T, s fixture.Site) {
		s.NB("ls-add blue -- ls-add outer")
		s.Route("r", "blue", "10.0.0.254/24")
		s.Route("r", "outer", "172.16.0.1/24")
		s.NB("lrp-set-gateway-chassis r-outer hv1 -- lr-nat-add r snat 172.16.0.1 10.0.0.0/24 -- lr-nat-add r dnat 172.16.0.2 10.0.0.1")
		a, peer := s.HV2.Plug("blue", "a", "10.0.0.1/24").Via("10.0.0.254"), s.HV2.Plug("outer", "peer", "172.16.0.100/24")
		a.Serve(80)
		peer.Serve(80)
		a.Hears("tcp 172.16.0.100:80", "peer sees 172.16.0.1")
		peer.Hears("tcp 172.16.0.2:80", "a sees 172.16.0.100")
	})
}

func TestGatewaysFailOver(t *testing.T) {
	fixture.InEveryMix(t, func(t *testing.T, s fixture.Site) {
		best := s.Chassis("best", s.Makers.HV2)
		_, b, outside := fixture.Edge(s, best)
		s.NB("set NB_Global . options:bfd-min-tx=200 options:bfd-min-rx=200 options:bfd-mult=5 -- lr-nat-add r snat 172.16.0.1 " +
			"10.0.0.0/24 -- lr-nat-add r dnat 172.16.0.2 10.0.0.2")
		expectAt := func(gateway string) {
			t.Helper()
			s.Eventually(s.NB, "get Logical_Router_Port r-ext status", "hosting-chassis="+gateway)
			b.Hears("tcp 172.16.0.100:80", "outside sees 172.16.0.1")
			outside.Hears("tcp 172.16.0.2:80", "b sees 172.16.0.100")
		}
		s.NB("lrp-set-gateway-chassis r-ext best 20 -- lrp-set-gateway-chassis r-ext hv1 10")
		expectAt("best")
		best.SetUnderlay(false)
		expectAt("hv1")
		best.SetUnderlay(true)
		expectAt("best")

		t.Log("a group, in the other order")
		s.NB("ha-chassis-group-add g -- ha-chassis-group-add-chassis g hv1 20 -- ha-chassis-group-add-chassis g best 10")
		s.NB("set Logical_Router_Port r-ext gateway_chassis=[] ha_chassis_group=%s", s.NB("get HA_Chassis_Group g _uuid"))
		expectAt("hv1")
		if s.Makers == fixture.AllKiln {
			t.Log("without a database")
			s.Sync()
			s.Agent.Kill()
			s.HV1.SetUnderlay(false)
			b.Hears("tcp 172.16.0.100:80", "outside sees 172.16.0.1")
			s.StartKiln()
		}
	})
}

func TestEqualRoutesPoliciesAndTables(t *testing.T) {
	fixture.InEveryMix(t, func(t *testing.T, s fixture.Site) {
		s.NB("ls-add blue -- ls-add wan")
		s.Route("r", "blue", "10.0.0.254/24", "fd00::fe/64")
		s.Route("r", "wan", "172.16.0.254/24", "fd16::fe/64")
		a := s.HV2.Plug("blue", "a", "10.0.0.1/24", "fd00::1/64").Via("10.0.0.254", "fd00::fe")
		a.Serve(80)
		var hops []*lab.Workload
		for i, name := range []string{"left", "right"} {
			w := s.HV1.Plug("wan", name, fmt.Sprintf("172.16.0.%d/24", i+1), fmt.Sprintf("fd16::%d/64", i+1))
			w.IP("addr add 9.9.9.9/32 dev lo", "addr add fd99::9/128 dev lo", "route add default via 172.16.0.254 src 9.9.9.9",
				"route add default via fd16::fe")
			w.Serve(80)
			hops = append(hops, w)
		}
		const service, left, right = "tcp 9.9.9.9:80", "left sees 10.0.0.1", "right sees 10.0.0.1"
		s.NB("lr-route-add r 9.0.0.0/8 172.16.0.1 -- --ecmp lr-route-add r 9.0.0.0/8 172.16.0.2 -- lr-route-add r fd99::/64 fd16::1 -- " +
			"--ecmp lr-route-add r fd99::/64 172.16.0.2")
		a.Hears(service, left, right)
		a.Hears("tcp [fd99::9]:80", "left sees fd00::1", "right sees fd00::1")
		for _, step := range [][]string{
			{"lr-route-add r 9.9.0.0/16 discard", "silence"},
			{"--policy=src-ip lr-route-add r 10.0.0.1/32 172.16.0.2", right},
			{"lr-policy-add r 10 'ip4.dst == 9.9.9.9' reroute 172.16.0.1", left},
			{"lr-policy-add r 20 'ip4.dst == 9.9.9.9' reroute 172.16.0.1,172.16.0.2", left, right},
			{"lr-policy-add r 30 'ip4.dst == 9.9.9.9' drop", "silence"},
			{"lr-policy-add r 40 'tcp.dst == 80' allow", right},
			{"--chain=c lr-policy-add r 1 tcp reroute 172.16.0.1 -- lr-policy-add r 50 'ip4.dst == 9.9.9.9' jump c", left},
			{
				"lr-policy-del r -- --chain=c lr-policy-del r -- lr-route-del r -- lr-route-add r 9.0.0.0/8 172.16.0.1 -- " +
					"--route-table=t lr-route-add r 0.0.0.0/0 172.16.0.2", left,
			},
			{"set Logical_Router_Port r-blue options:route_table=t", right},
			{
				"static-mac-binding-add r-wan 172.16.0.77 " + hops[0].MAC.String() +
					" -- --route-table=t lr-route-add r 9.9.9.9 172.16.0.77", left,
			},
		} {
			s.NB("%s", step[0])
			s.Sync()
			a.Hears(service, step[1:]...)
		}

		t.Log("a mark, seen by an ACL further on")
		s.NB("lr-route-del r -- --route-table=t lr-route-del r -- clear Logical_Router_Port r-blue options -- set Logical_Router r " +
			"options:chassis=hv1 -- lr-route-add r 9.0.0.0/8 172.16.0.1")
		s.NB("acl-add wan to-lport 10 'pkt.mark == 7' drop -- lr-policy-add r 10 'ip4.dst == 9.9.9.9 && tcp.dst == 81' allow pkt_mark=7")
		a.Hears(service, left)
		a.Hears("tcp 9.9.9.9:81", "silence")
		a.Hears("tcp 9.9.9.9:82", "refused")

		t.Log("answers go back the way that the connection came")
		s.NB("lr-route-del r -- --ecmp-symmetric-reply lr-route-add r 9.0.0.0/8 172.16.0.1 -- --ecmp-symmetric-reply lr-route-add r " +
			"9.0.0.0/8 172.16.0.2")
		s.Sync()
		for _, w := range hops {
			for range 8 {
				fixture.ExpectText(t, w.Ask("udp 10.0.0.1:80"), "a sees 9.9.9.9")
			}
		}
	})
}

func TestBFDWithdrawsARoute(t *testing.T) {
	fixture.InEveryMix(t, func(_ *testing.T, s fixture.Site) {
		s.NB("ls-add blue -- ls-add wan")
		s.Route("r", "blue", "10.0.0.254/24")
		s.Route("r", "wan", "172.16.0.254/24")
		a, hop := s.HV1.Plug("blue", "a", "10.0.0.1/24").Via("10.0.0.254"), s.Lab.Workload("hop", "172.16.0.1/24", "9.9.9.9/32")
		s.NB("set Logical_Router r options:chassis=hv1 -- lsp-add wan guest -- lsp-set-addresses guest '%v 172.16.0.1' -- "+
			"--id=@bfd create BFD logical_port=r-wan dst_ip=172.16.0.1 min_tx=250 min_rx=250 detect_mult=8 -- "+
			"--id=@route create Logical_Router_Static_Route ip_prefix=9.0.0.0/8 nexthop=172.16.0.1 bfd=@bfd -- add Logical_Router r "+
			"static_routes @route", hop.MAC)
		addGuest(s.HV2, "guest")
		s.HV2.AddPort("inner", hop, "").Via("172.16.0.254")
		s.Sync()
		a.Pings("172.16.0.1")
		a.CannotPing("9.9.9.9")

		// The peer is Open vSwitch's own BFD.
		s.HV2.Stock(`ovs-vsctl set interface up `+
			`'bfd={min_tx="250",min_rx="250",mult="8",bfd_src_ip="172.16.0.1",bfd_dst_ip="172.16.0.254",`+
			`bfd_local_src_mac="%v",bfd_local_dst_mac="%v"}'`,
			hop.MAC, lab.MACOf("r-wan"))
		for _, enabled := range []bool{true, false, true} {
			s.HV2.Stock("ovs-vsctl set interface up bfd:enable=%t", enabled)
			s.Eventually(func(format string, args ...any) string {
				a.CannotPing("172.16.0.99") // ovn-controller notices a silence only when a packet wakes it
				return s.NB(format, args...)
			}, "--bare --columns=status list BFD", map[bool]string{true: "up", false: "down"}[enabled])
			s.Sync()
			if enabled {
				s.HV2.Stock("ovs-vsctl --timeout=40 wait-until interface up bfd_status:state=up")
				a.Pings("9.9.9.9")
			} else {
				a.CannotPing("9.9.9.9")
			}
		}
	})
}

func TestLearnedNeighborsAgeUnlessInUse(t *testing.T) {
	fixture.InEveryMix(t, func(t *testing.T, s fixture.Site) {
		a, _, outside := fixture.Edge(s)
		s.NB("set Logical_Router r options:chassis=hv1 options:mac_binding_age_threshold=172.16.0.0/24:4 -- lr-nat-add r snat 172.16.0.1 " +
			"10.0.0.0/24")
		finish := a.KeepPinging(netip.MustParseAddr("172.16.0.100"))
		row := func() string { return s.SB("--bare --columns=_uuid find MAC_Binding ip=172.16.0.100") }
		inUse, wire := row(), outside.Wire()
		// The second is learned after the first has gone, so the one in use has by then outlived its limit.
		for _, idle := range []string{"172.16.0.55", "172.16.0.56"} {
			wire.SendARP(layers.ARPRequest, idle, "172.16.0.1")
			s.Eventually(s.SB, "list MAC_Binding", idle)
			s.Eventually(s.SB, "list MAC_Binding", "!"+idle)
		}
		finish()
		if inUse == "" || row() != inUse {
			t.Errorf("the row in use was %q, and is %q", inUse, row())
		}
	})
}

func TestALearnedNeighborDoesNotOutliveItsOwner(t *testing.T) {
	t.Parallel()
	s := fixture.AllKiln.Build(t)
	a, _, _ := fixture.Edge(s)
	s.NB("lrp-set-gateway-chassis r-ext hv1 -- lr-nat-add r snat 172.16.0.1 10.0.0.0/24")
	for i, name := range []string{"old", "new"} {
		s.NB("ls-add %s", name)
		s.Route(name+"r", name, "10.1.0.254/24")
		s.Route(name+"r", "ext", fmt.Sprintf("172.16.0.%d/24", 2+i))
		s.NB("lrp-set-gateway-chassis %sr-ext hv2", name)
		s.HV2.Plug(name, name, "10.1.0.1/24").Via("10.1.0.254").Serve(80)
	}
	for _, name := range []string{"old", "new"} {
		s.NB("lr-nat-add %sr dnat_and_snat 172.16.0.50 10.1.0.1", name)
		a.Hears("tcp 172.16.0.50:80", name+" sees 172.16.0.1")
		before := s.SB("list MAC_Binding")
		s.NB("--wait=sb lr-nat-del %sr", name)
		if after := s.SB("list MAC_Binding"); !strings.Contains(before, "172.16.0.50") || strings.Contains(after, "172.16.0.50") {
			t.Errorf("with the address:\n%s\nwithout it:\n%s", before, after)
		}
	}
}
