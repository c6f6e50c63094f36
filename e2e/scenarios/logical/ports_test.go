package logical

import (
	"fmt"
	"testing"

	"github.com/gopacket/gopacket/layers"

	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

func TestLocalnetWithAVLAN(t *testing.T) {
	fixture.InEveryMix(t, func(t *testing.T, s fixture.Site) {
		untagged := s.Provider(s.HV1, s.HV2).Outsider("untagged", "10.0.0.100/24")
		tagged := s.HV2.AddPort("br-ex", s.Lab.Workload("tagged", "10.0.0.101/24", "fd00::101/64"), "tag=7")
		wire := untagged.Wire()
		a, b := s.HV1.Plug("ext", "a", "10.0.0.1/24", "fd00::1/64"), s.HV2.Plug("ext", "b", "10.0.0.2/24")
		wire.Sees(nil, "SourceProtAddress=[10, 0, 0, 1]", "DstProtAddress=[10, 0, 0, 1]")
		a.Reaches(untagged)
		a.CannotPing("10.0.0.101")

		s.NB("set Logical_Switch_Port ext-net tag_request=7 options:localnet_learn_fdb=true -- set Logical_Switch ext " +
			"other_config:fdb_age_threshold=3")
		a.Reaches(tagged)
		a.CannotPing("10.0.0.100")
		s.Eventually(s.SB, "list FDB", tagged.MAC.String())

		t.Log("the hosts reach each other by the network, not by a tunnel")
		s.HV1.SetUnderlay(false)
		a.Reaches(b)
		tagged.IP("link set eth0 down")
		s.Eventually(s.SB, "list FDB", "!"+tagged.MAC.String())
	})
}

func TestALocalPortIsOnEveryHost(t *testing.T) {
	fixture.InEveryMix(t, func(_ *testing.T, s fixture.Site) {
		a, b := pair(s)
		for i, h := range []*lab.Host{s.HV1, s.HV2} {
			w := s.Lab.Workload("meta", "10.0.0.9/24")
			s.NB("--may-exist lsp-add blue meta -- lsp-set-type meta localport -- lsp-set-addresses meta '%s'", w.Station())
			h.Connect(w)
			w.Name = fmt.Sprint("meta", i+1)
			w.Serve(80)
			w.Pings(fmt.Sprint("10.0.0.", 1+i))
			w.CannotPing(fmt.Sprint("10.0.0.", 2-i))
		}
		a.Hears("tcp 10.0.0.9:80", "meta1 sees 10.0.0.1")
		b.Hears("tcp 10.0.0.9:80", "meta2 sees 10.0.0.2")
	})
}

func TestAVirtualPortFollowsItsAddress(t *testing.T) {
	fixture.InEveryMix(t, func(_ *testing.T, s fixture.Site) {
		a, b, outside := fixture.Edge(s)
		s.NB("lrp-set-gateway-chassis r-ext hv1 -- lsp-add blue vip -- lsp-set-addresses vip '02:00:00:00:00:50 10.0.0.50' -- " +
			"set Logical_Switch_Port vip type=virtual options:virtual-ip=10.0.0.50 options:virtual-parents=a,b -- lr-nat-add r " +
			"dnat_and_snat 172.16.0.50 10.0.0.50 vip 02:00:00:00:50:50")
		s.Sync()
		for _, w := range []*lab.Workload{a, b} {
			w.IP("addr add 10.0.0.50/32 dev eth0")
			wire := w.Wire()
			// As keepalived does, it says so more than once.
			s.Eventually(func(format string, args ...any) string {
				wire.SendARP(layers.ARPRequest, "10.0.0.50", "10.0.0.50")
				return s.SB(format, args...)
			}, "--columns=virtual_parent list Port_Binding vip", ": "+w.Name)
			s.NB("wait-until Logical_Switch_Port vip up=true")
			outside.Hears("tcp 172.16.0.50:80", w.Name+" sees 172.16.0.100")
			w.IP("addr del 10.0.0.50/32 dev eth0")
		}
		s.HV2.Stock("ovs-vsctl del-port b")
		s.SB("wait-until Port_Binding vip chassis=[]")
	})
}

// addGuest binds a port to the bridge inner, which stands in for a machine with a switch of its own.
func addGuest(h *lab.Host, port string) {
	h.Stock("ovs-vsctl add-br inner -- set bridge inner datapath_type=netdev -- add-port inner up -- set interface up type=patch "+
		"options:peer=%s -- "+
		"add-port br-int %[1]s -- set interface %[1]s type=patch options:peer=up external_ids:iface-id=%[1]s", port)
}

func TestNestedPortsAndDynamicAddresses(t *testing.T) {
	fixture.InEveryMix(t, func(t *testing.T, s fixture.Site) {
		s.NB("set NB_Global . 'options:mac_prefix=\"0a:00:00\"' -- ls-add blue -- ls-add green -- lsp-add green vm -- " +
			"lsp-set-addresses vm unknown")
		s.NB("set Logical_Switch blue other_config:subnet=10.0.0.0/24 other_config:exclude_ips=10.0.0.3..10.0.0.9 " +
			"'other_config:ipv6_prefix=\"fd00::\"'")
		far := s.HV2.Plug("blue", "far", "10.0.0.2/24", "fd00::2/64")
		addGuest(s.HV1, "vm")
		var kids []*lab.Workload
		for i, name := range []string{"first", "second"} {
			s.NB("--wait=sb lsp-add blue %s vm 0 -- lsp-set-addresses %[1]s '%v dynamic'", name, lab.MACOf(name))
			ip6 := lab.MACOf(name).LinkLocal().String()
			w := s.Lab.Workload(name, fmt.Sprintf("10.0.0.%d/24", 10+i), "fd00"+ip6[4:]+"/64")
			fixture.ExpectText(t, s.NB("get Logical_Switch_Port %s tag dynamic_addresses", name), fmt.Sprintf("%d\n%q", i+1, w.Station()))
			kids = append(kids, s.HV1.AddPort("inner", w, fmt.Sprint("tag=", i+1)))
			s.NB("wait-until Logical_Switch_Port %s up=true", name)
			w.Reaches(far)
		}
		s.NB("--wait=sb lsp-add blue third -- lsp-set-addresses third dynamic")
		fixture.ExpectText(t, s.NB("get Logical_Switch_Port third dynamic_addresses"), `"0a:00:00:`, " 10.0.0.12 fd00::800:ff:fe")
		s.NB("acl-add blue to-lport 10 'inport == \"first\" && ip4' drop")
		s.Sync()
		kids[0].CannotPing("10.0.0.2")
		kids[1].Pings("10.0.0.2")
	})
}

func TestALiveMigration(t *testing.T) {
	fixture.InEveryMix(t, func(t *testing.T, s fixture.Site) {
		a, _ := pair(s)
		s.NB("lsp-add blue vm -- lsp-set-addresses vm '%v 10.0.0.9' -- set Logical_Switch_Port vm options:requested-chassis=hv1 "+
			"options:iface-id-ver=2", lab.MACOf("vm"))
		before, after := s.Lab.Workload("vm", "10.0.0.9/24"), s.Lab.Workload("vm", "10.0.0.9/24")
		for h, w := range map[*lab.Host]*lab.Workload{s.HV1: before, s.HV2: after} {
			h.AddPort("br-int", w, "-- set interface %[1]s external_ids:iface-id=vm external_ids:iface-id-ver=1")
		}
		expect := func(old, current bool) {
			t.Helper()
			s.Sync()
			if atOld, atNew := a.Delivers("10.0.0.1", before, "10.0.0.9"), a.Delivers("10.0.0.1", after, "10.0.0.9"); atOld != old ||
				atNew != current {
				t.Fatalf("a datagram arrives at the old place: %t, and at the new: %t", atOld, atNew)
			}
		}
		expect(false, false)
		s.NB("set Logical_Switch_Port vm options:iface-id-ver=1")
		s.NB("wait-until Logical_Switch_Port vm up=true")
		expect(true, false)
		s.NB("set Logical_Switch_Port vm options:requested-chassis=hv1,hv2 options:activation-strategy=rarp")
		s.SB("wait-until Port_Binding vm additional_chassis!=[]")
		expect(true, false)
		after.Wire().SendARP(3, "0.0.0.0", "0.0.0.0")
		s.SB("wait-until Port_Binding vm options:additional-chassis-activated=hv2")
		expect(true, true)
		s.NB("set Logical_Switch_Port vm options:requested-chassis=hv2")
		s.SB("wait-until Port_Binding vm additional_chassis=[] chassis=%s", s.SB("get Chassis hv2 _uuid"))
		expect(false, true)
	})
}

func TestAProxyForARP(t *testing.T) {
	fixture.InEveryMix(t, func(_ *testing.T, s fixture.Site) {
		s.NB("ls-add blue -- ls-add green")
		s.Route("r", "blue", "10.0.1.254/24", "fd00:0:0:1::fe/64")
		s.Route("r", "green", "10.0.2.254/24", "fd00:0:0:2::fe/64")
		a := s.HV1.Plug("blue", "a", "10.0.1.1/16", "fd00:0:0:1::1/48")
		b := s.HV2.Plug("green", "b", "10.0.2.1/24", "fd00:0:0:2::1/64").Via("10.0.2.254", "fd00:0:0:2::fe")
		a.CannotPing("10.0.2.1")
		s.NB(`set Logical_Switch_Port blue-r 'options:arp_proxy="02:00:00:00:77:77 10.0.2.0/24 fd00:0:0:2::1"'`)
		a.Reaches(b)
	})
}

func TestRemotePortsJoinTwoZones(t *testing.T) {
	fixture.InEveryMix(t, func(_ *testing.T, s fixture.Site) {
		other := s.Lab.Central(s.Makers.DB, s.Makers.Northd)
		zones, hosts := []*lab.Central{s.Central, other}, []*lab.Host{s.HV1, other.Chassis("hv3", s.Makers.HV2)}
		var ends []*lab.Workload
		for i, zone := range zones {
			here, there, far := fmt.Sprint("r", i), fmt.Sprint("r", 1-i), hosts[1-i]
			hosts[i].Stock("ovs-vsctl set open . external_ids:ovn-is-interconn=true")
			zone.SB("chassis-add %s geneve %s -- set Chassis %[1]s other_config:is-remote=true", far.Name, far.TunnelIP)
			zone.NB("ls-add own -- ls-add transit -- set Logical_Switch transit other_config:requested-tnl-key=16711683 " +
				"other_config:interconn-ts=transit")
			zone.Route(here, "own", fmt.Sprintf("10.%d.0.254/24", i))
			zone.Route(here, "transit", fmt.Sprintf("100.88.0.%d/24", i+1))
			zone.NB("set Logical_Switch_Port transit-%s options:requested-tnl-key=%d -- lr-route-add %[1]s 10.0.0.0/8 100.88.0.%[3]d", here,
				10+i, 2-i)
			zone.NB("lsp-add transit transit-%s -- lsp-set-addresses transit-%[1]s '%v 100.88.0.%d' -- set Logical_Switch_Port "+
				"transit-%[1]s type=remote options:requested-tnl-key=%[4]d options:requested-chassis=%s",
				there, lab.MACOf(there+"-transit"), 2-i, 11-i, far.Name)
			ends = append(ends, hosts[i].Plug("own", fmt.Sprint("w", i), fmt.Sprintf("10.%d.0.1/24", i)).Via(fmt.Sprintf("10.%d.0.254", i)))
		}
		ends[0].Reaches(ends[1])
		other.NB("lsp-set-enabled transit-r0 disabled")
		other.Sync()
		ends[0].CannotReach(ends[1])
	})
}

func TestTunnelsOfEachKind(t *testing.T) {
	fixture.InEveryMix(t, func(t *testing.T, s fixture.Site) {
		a, b := pair(s)
		// With unknown addresses, ARP must be flooded.
		s.NB("lsp-set-addresses b unknown")
		s.HV1.Introduce(s.HV2, s.HV2.TunnelIPv6())
		s.HV2.Introduce(s.HV1, s.HV1.TunnelIPv6())
		for _, tunnel := range []struct {
			kind   string
			isIPv6 bool
		}{{"geneve", true}, {"vxlan", true}, {"vxlan", false}} {
			endpoint := func(h *lab.Host) string {
				return map[bool]string{true: h.TunnelIPv6(), false: h.TunnelIP}[tunnel.isIPv6]
			}
			for _, h := range []*lab.Host{s.HV1, s.HV2} {
				h.Stock(`ovs-vsctl set open . external_ids:ovn-encap-type=%s 'external_ids:ovn-encap-ip="%s"'`, tunnel.kind, endpoint(h))
			}
			s.Eventually(s.HV1.Stock, "ovs-vsctl --columns=options find interface type="+tunnel.kind, `remote_ip="`+endpoint(s.HV2))
			s.Sync()
			a.IP("neigh flush all")
			a.Reaches(b)
		}
		fixture.ExpectText(t, s.NB("get NB_Global . options:max_tunid"), "4095")
		if s.Makers.Northd == lab.Kiln {
			s.NB(`acl-add blue to-lport 10 'inport == "a"' drop`)
			s.AwaitOutput("status", "it applies to packets from any port that come over VXLAN")
			s.Sync()
			a.CannotReach(b)
			s.NB("acl-del blue")
		}
	})
}
