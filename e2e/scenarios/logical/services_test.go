package logical

import (
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/insomniacslk/dhcp/dhcpv6"
	"github.com/miekg/dns"

	"kiln/datapath/ether"
	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

const leases = `server_id="10.0.0.254",server_mac="02:00:00:00:00:fe",lease_time="3600"`

func TestDHCP(t *testing.T) {
	fixture.InEveryMix(t, func(t *testing.T, s fixture.Site) {
		s.NB("ls-add blue -- acl-add blue to-lport 10 ip drop -- acl-add blue from-lport 10 ip allow-related")
		a := s.HV1.Plug("blue", "a", "10.0.0.1/24", "fd00::1/64")
		s.NB(`--id=@four create DHCP_Options cidr=10.0.0.0/24 'options={%s,router="10.0.0.254",dns_server="{8.8.8.8, `+
			`9.9.9.9}",mtu="1400",domain_name="\"example.org\"",`+
			`classless_static_route="{169.254.169.254/32,10.0.0.9, `+
			`0.0.0.0/0,10.0.0.254}",domain_search_list="\"a.example,b.example\"",next_server="10.0.0.8",`+
			`bootfile_name="\"script\"",bootfile_name_alt="\"loader\""}' -- --id=@six create DHCP_Options 'cidr="fd00::/64"' `+
			`'options={server_id="02:00:00:00:00:fe",dns_server="{fd00::53}",domain_search="\"example.org\""}' -- `+
			`set Logical_Switch_Port a dhcpv4_options=@four dhcpv6_options=@six 'options:hostname="\"alpha\""' `+
			`'port_security="%s"'`, leases, a.Station())
		s.Sync()
		fixture.ExpectText(t, fixture.AskDHCPv4(a, dhcpv4.MessageTypeDiscover), "OFFER", "your IP: 10.0.0.1", "server IP: 10.0.0.8",
			"Subnet Mask: ffffff00", "Router: 10.0.0.254",
			"8.8.8.8, 9.9.9.9", "Host Name: alpha", "Domain Name: example.org", "1h0m0s", "169.254.169.254/32 via 10.0.0.9",
			"[a.example b.example]", "Bootfile Name: loader")
		wants := func(ip string) dhcpv4.Modifier {
			return dhcpv4.WithOption(dhcpv4.OptRequestedIPAddress(net.ParseIP(ip)))
		}
		fixture.ExpectText(t, fixture.AskDHCPv4(a, dhcpv4.MessageTypeRequest, wants("10.0.0.1"),
			dhcpv4.WithGeneric(dhcpv4.OptionEtherboot, []byte{1})),
			"ACK", "Bootfile Name: script")
		fixture.ExpectText(t, fixture.AskDHCPv4(a, dhcpv4.MessageTypeRequest, wants("10.0.0.2")), "NAK")

		wire, servers := a.Wire(), netip.MustParseAddr("ff02::1:2")
		askDHCPv6 := func(request *dhcpv6.Message) *dhcpv6.Message {
			return fixture.Must(dhcpv6.MessageFromBytes(wire.Sees(func() {
				wire.SendIP(ether.ForIPv6Group(servers), a.MAC.LinkLocal().String(), servers.String(), layers.IPProtocolUDP,
					&layers.UDP{SrcPort: 546, DstPort: 547}, gopacket.Payload(request.ToBytes()))
			}, "DstPort=546", fmt.Sprintf("TransactionID=[%d, %d, %d]", request.TransactionID[0], request.TransactionID[1],
				request.TransactionID[2])).TransportLayer().LayerPayload()))
		}
		advertised := askDHCPv6(fixture.Must(dhcpv6.NewSolicit(a.MAC[:])))
		fixture.ExpectText(t, askDHCPv6(fixture.Must(dhcpv6.NewRequestFromAdvertise(advertised))).Summary(), "REPLY", "IP=fd00::1 ",
			"[fd00::53]",
			"example.org")
	})
}

func TestAnExternalPortIsServedByItsGroup(t *testing.T) {
	fixture.InEveryMix(t, func(t *testing.T, s fixture.Site) {
		metal := s.Provider(s.HV1, s.HV2).Outsider("metal", "10.0.0.5/24").Via("10.0.0.254")
		s.NB("ls-add blue")
		s.Route("r", "ext", "10.0.0.254/24")
		s.Route("r", "blue", "10.1.0.254/24")
		a := s.HV1.Plug("blue", "a", "10.1.0.1/24").Via("10.1.0.254")
		s.NB("ha-chassis-group-add g -- ha-chassis-group-add-chassis g hv1 10 -- lsp-add ext metal -- lsp-set-addresses metal '%s'",
			metal.Station())
		s.NB(`--id=@o create DHCP_Options cidr=10.0.0.0/24 'options={%s}' -- set Logical_Switch_Port metal type=external `+
			`dhcpv4_options=@o ha_chassis_group=%s`, leases, s.NB("get HA_Chassis_Group g _uuid"))
		s.NB("wait-until Logical_Switch_Port metal up=true")
		s.Sync()
		wire := metal.Wire()
		wire.SendARP(layers.ARPRequest, "10.0.0.5", "10.0.0.254")
		if answers := wire.Count("Operation=2 ", "SourceProtAddress=[10, 0, 0, 254]"); answers != 1 {
			t.Errorf("%d chassis answer for the router", answers)
		}
		fixture.ExpectText(t, fixture.AskDHCPv4(metal, dhcpv4.MessageTypeDiscover), "your IP: 10.0.0.5")
		metal.Pings(a.IPs()[0].String())
	})
}

func TestRouterAdvertisements(t *testing.T) {
	fixture.InEveryMix(t, func(t *testing.T, s fixture.Site) {
		a, b := pair(s)
		s.Route("r", "blue", "fd00::fe/64")
		s.NB(`set Logical_Router_Port r-blue ` +
			`'ipv6_ra_configs={address_mode=slaac,mtu="1380",router_preference=HIGH,rdnss="fd00::53",` +
			`dnssl="example.org",route_info="LOW-fd77::/48"}'`)
		s.Sync()
		a.Sysctl("ipv6/conf/eth0/accept_ra_rt_info_max_plen", "64")
		wire, routers := a.Wire(), netip.IPv6LinkLocalAllRouters()
		wire.Sees(func() {
			wire.SendIP(ether.ForIPv6Group(routers), a.MAC.LinkLocal().String(), routers.String(), layers.IPProtocolICMPv6,
				&layers.ICMPv6{TypeCode: layers.CreateICMPv6TypeCode(layers.ICMPv6TypeRouterSolicitation, 0)},
				&layers.ICMPv6RouterSolicitation{})
		}, "ICMPv6RouterAdvertisement")
		show := func(w *lab.Workload) func(string, ...any) string {
			return func(_ string, command ...any) string {
				return s.Lab.Run("ip", strings.Fields(fmt.Sprint("-6 -n ", w.Namespace.Name, " ", command[0]))...)
			}
		}
		s.Eventually(show(a), "addr show", "fd00"+a.MAC.LinkLocal().String()[4:])
		fixture.ExpectText(t, show(a)("", "route show default"), lab.MACOf("r-blue").LinkLocal().String(), "mtu 1380", "pref high")

		t.Log("unasked")
		s.NB("set Logical_Router_Port r-blue ipv6_ra_configs:send_periodic=true ipv6_ra_configs:max_interval=4 " +
			"ipv6_ra_configs:address_mode=dhcpv6_stateful")
		b.Wire().Sees(nil, "ICMPv6RouterAdvertisement", "DstIP=ff02::1 ", "Flags=136 ")
	})
}

func TestDNS(t *testing.T) {
	fixture.InEveryMix(t, func(t *testing.T, s fixture.Site) {
		client, _, far := farm(s)
		s.NB(`--id=@d create DNS 'records={"web.example"="10.0.0.3 fd00::3","3.0.0.10.in-addr.arpa"="web.example"}' -- ` +
			`--id=@o create DNS 'records={"own.example"="10.0.0.4","Big.Example"="10.0.0.5"}' options:ovn-owned=True -- set ` +
			`Logical_Switch blue dns_records=@d,@o`)
		s.Sync()
		client.Pings("fd00::3") // only the agent can resolve it, so it takes packets by now
		wire := far.Wire()
		ask := func(server, name string, kind uint16) string {
			conn, err := client.Open("udp " + server)
			s.Lab.Check(err)
			reply, _, err := new(dns.Client).ExchangeWithConn(new(dns.Msg).SetQuestion(name, kind), &dns.Conn{Conn: conn})
			return fmt.Sprint(reply, err)
		}
		fixture.ExpectText(t, ask("10.0.0.3:53", "Web.Example.", dns.TypeA), "A\t10.0.0.3")
		fixture.ExpectText(t, ask("[fd00::3]:53", "web.example.", dns.TypeAAAA), "AAAA\tfd00::3")
		fixture.ExpectText(t, ask("8.8.8.8:53", "3.0.0.10.in-addr.arpa.", dns.TypePTR), "PTR\tweb.example.")
		fixture.ExpectText(t, ask("10.0.0.3:53", "own.example.", dns.TypeAAAA), "REFUSED")
		if s.Makers.HV1 == lab.Kiln {
			fixture.ExpectText(t, ask("10.0.0.3:53", "big.example.", dns.TypeA), "A\t10.0.0.5")
		}
		// Another name goes on to the server, where nothing listens.
		fixture.ExpectText(t, ask("10.0.0.3:53", "other.example.", dns.TypeA), "refused")
		if queries := wire.Count("DstPort=53"); queries != 1 {
			t.Errorf("the server got %d queries", queries)
		}
	})
}

func TestQoSCoppAndLogs(t *testing.T) {
	fixture.InEveryMix(t, func(t *testing.T, s fixture.Site) {
		a, b := pair(s)
		s.Route("r", "blue", "10.0.0.254/24")
		from, to := a.Wire(), b.Wire()
		const burst = 200
		flood := func(mac ether.MAC, dst string, port layers.UDPPort) {
			s.Sync()
			for range burst {
				from.SendIP(mac, "10.0.0.1", dst, layers.IPProtocolUDP, &layers.UDP{SrcPort: 9, DstPort: port},
					gopacket.Payload(make([]byte, 100)))
			}
		}
		expectLimit := func(what string, limited, free int) {
			t.Helper()
			if limited == 0 || limited > burst/4 || free <= burst/4 {
				t.Errorf("%s: %d pass with the limit, and %d without", what, limited, free)
			}
		}
		s.NB("qos-add blue from-lport 10 'udp.dst == 1000' dscp=12 -- qos-add blue to-lport 10 'udp.dst == 1001' rate=10 burst=10")
		flood(b.MAC, "10.0.0.2", 1000)
		marked := to.Count("TOS=48 ", "DstPort=1000")
		flood(b.MAC, "10.0.0.2", 1001)
		expectLimit("packets", to.Count("TOS=0 ", "DstPort=1001"), marked)

		a.Hears("udp 10.0.0.254:9", "refused")
		flood(lab.MACOf("r-blue"), "10.0.0.254", 1002)
		free := from.Count("SrcIP=10.0.0.254 ", "DestinationUnreachable")
		s.NB("meter-add slow drop 5 pktps 5 -- copp-add policy icmp4-error slow -- lr-copp-add policy r")
		flood(lab.MACOf("r-blue"), "10.0.0.254", 1002)
		expectLimit("ICMP errors", from.Count("SrcIP=10.0.0.254 ", "DestinationUnreachable"), free)

		if s.Makers.HV1 == lab.Stock {
			s.HV1.Stock("ovn-appctl -t %s vlog/set acl_log:console:info", s.HV1.ControlSocket("ovn-controller"))
		}
		s.NB("--log --name=every acl-add blue from-lport 10 'udp.dst == 1003' allow -- --log --name=some --meter=slow --severity=alert " +
			"acl-add blue from-lport 10 'udp.dst == 1004' drop")
		flood(b.MAC, "10.0.0.2", 1004)
		flood(b.MAC, "10.0.0.2", 1003)
		if to.Count("DstPort=1004") > 0 {
			t.Error("the packets that are logged as dropped arrive")
		}
		log := s.HV1.Agent.Log()
		fixture.ExpectText(t, log, "verdict=drop", "severity=alert", "verdict=allow", "10.0.0.2", "1003")
		expectLimit("log lines", strings.Count(log, "some"), strings.Count(log, "every"))
	})
}

func TestMulticastSnoopingAndRelay(t *testing.T) {
	fixture.InEveryMix(t, func(t *testing.T, s fixture.Site) {
		sender, bystander, near := farm(s)
		s.NB("ls-add green")
		s.Route("r", "green", "10.1.0.254/24", "fd01::fe/64")
		beyond := s.HV2.Plug("green", "beyond", "10.1.0.1/24", "fd01::1/64")
		queries := near.Wire()
		for _, name := range []string{"blue", "green"} {
			s.NB(`set Logical_Switch %s `+
				`'other_config={mcast_snoop="true",mcast_querier="true",mcast_query_interval="2",`+
				`mcast_eth_src="02:00:00:00:00:99",mcast_ip4_src="10.0.0.99",mcast_ip6_src="fe80::99"}'`, name)
		}
		queries.Sees(nil, "SrcIP=10.0.0.99 ", "Protocol=IGMP")
		queries.Sees(nil, "SrcIP=fe80::99 ", "MLDv2MulticastListenerQuery")
		out := sender.Wire()
		for group, source := range map[string]string{"239.1.1.1": "10.0.0.1", "ff0e::1:1": "fd00::1"} {
			mac := ether.MAC{1, 0, 0x5e, 1, 1, 1}
			if strings.Contains(group, ":") {
				mac = ether.ForIPv6Group(netip.MustParseAddr(group))
			}
			expect := func(want string) {
				t.Helper()
				s.Sync()
				wires := []*lab.Wire{bystander.Wire(), near.Wire(), beyond.Wire()}
				out.SendIP(mac, source, group, layers.IPProtocolUDP, &layers.UDP{SrcPort: 9, DstPort: 5000})
				if got := fmt.Sprint(wires[0].Count("DstPort=5000"), wires[1].Count("DstPort=5000"),
					wires[2].Count("DstPort=5000")); got != want {
					t.Errorf("%s reaches a bystander, a member, and one behind the router %s times, not %s", group, got, want)
				}
			}
			var members []*net.UDPConn
			for _, w := range []*lab.Workload{near, beyond} {
				s.Lab.Check(w.Do(func() error {
					conn, err := net.ListenMulticastUDP("udp", fixture.Must(net.InterfaceByName("eth0")),
						&net.UDPAddr{IP: net.ParseIP(group), Port: 5000})
					members = append(members, conn)
					return err
				}))
			}
			groups := fmt.Sprintf(`--bare --columns=address find IGMP_Group 'address="%s"' ports!=[]`, group)
			s.Eventually(s.SB, groups, group+"\n\n"+group)
			s.NB("set Logical_Router r options:mcast_relay=false")
			expect("0 1 0")
			s.NB("set Logical_Router r options:mcast_relay=true")
			expect("0 1 1")
			members[0].Close()
			members[1].Close()
			s.Eventually(s.SB, groups, "!"+group)
			expect("0 0 0")
		}
	})
}
