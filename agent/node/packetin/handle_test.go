package packetin

import (
	"log/slog"
	"net/netip"
	"testing"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/insomniacslk/dhcp/dhcpv6"
	"github.com/miekg/dns"

	"kiln/datapath/ether"
	"kiln/datapath/lflow"
	"kiln/datapath/offer"
	of "kiln/datapath/openflow"
)

type recorder struct{ sent [][]byte }

func (r *recorder) Send(packet []byte, _ of.Actions) error {
	r.sent = append(r.sent, packet)
	return nil
}
func (r *recorder) Resume(of.PacketIn) error { return nil }

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// seeds holds a packet that each handler takes.
func seeds(t testing.TB) map[lflow.Service][]byte {
	mac := ether.MAC{2, 0, 0, 0, 0, 1}
	udp := func(src, dst string, content []byte) []byte {
		return frame(t, src, dst, layers.IPProtocolUDP, &layers.UDP{}, gopacket.Payload(content))
	}
	syn := frame(t, "10.0.0.1", "10.0.0.2", layers.IPProtocolTCP, &layers.TCP{SYN: true})
	extended := frame(t, "fd00::1", "fd00::2", layers.IPProtocolIPv6Destination, gopacket.Payload(make([]byte, 40)))
	solicitation := must(solicit(decode(extended), netip.MustParseAddr("fd00::2")))
	session := frame(t, "10.0.0.1", "10.0.0.2", layers.IPProtocolUDP, &layers.UDP{DstPort: 3784},
		&layers.BFD{Version: 1, DetectMultiplier: 3, MyDiscriminator: 1})
	return map[lflow.Service][]byte{
		lflow.ServiceARP: syn, lflow.ServiceNS: extended, lflow.ServicePutARP: syn, lflow.ServicePutND: solicitation,
		lflow.ServicePutFDB: syn,
		lflow.ServiceNA:     solicitation, lflow.ServiceRouterNA: solicitation, lflow.ServiceICMP: extended, lflow.ServiceReject: syn,
		lflow.ServiceTCPReset: syn, lflow.ServiceLog: syn, lflow.ServiceHealthy: must(complain(decode(udp("10.0.0.1", "10.0.0.2", nil)))),
		lflow.ServiceBindVirtual: syn, lflow.ServiceActivate: syn, lflow.ServiceBFD: session,
		lflow.ServiceSCTPAbort: frame(t, "10.0.0.1", "10.0.0.2", layers.IPProtocolSCTP, &layers.SCTP{},
			gopacket.Payload{1, 0, 0, 8, 9, 9, 9, 9}),
		lflow.ServiceDHCPv4: udp("0.0.0.0", "255.255.255.255", must(dhcpv4.NewDiscovery(mac[:])).ToBytes()),
		lflow.ServiceDHCPv6: udp("fe80::1", "ff02::1:2", must(dhcpv6.NewSolicit(mac[:])).ToBytes()),
		lflow.ServiceDNS:    udp("10.0.0.1", "10.0.0.2", must(new(dns.Msg).SetQuestion("a.", dns.TypeA).Pack())),
		lflow.ServiceRA: frame(t, "fe80::1", "ff02::2", layers.IPProtocolICMPv6, icmp6(layers.ICMPv6TypeRouterSolicitation, 0),
			gopacket.Payload{0, 0, 0, 0}),
		lflow.ServiceSnoop: frame(t, "10.0.0.1", "224.0.0.22", layers.IPProtocolIGMP,
			gopacket.Payload{0x22, 0, 0, 0, 0, 0, 0, 1, 4, 0, 0, 0, 239, 1, 1, 1}),
	}
}

func FuzzHandlers(f *testing.F) {
	options := offer.AppendOption(offer.AppendOption(nil, offer.OfferedAddress, []byte{10, 0, 0, 1}), 5, make([]byte, 16))
	for service, packet := range seeds(f) {
		for size := len(packet); size > 0; size -= 5 {
			f.Add(uint8(service), packet[:size], options)
		}
	}
	f.Fuzz(func(t *testing.T, service uint8, packet, parameters []byte) {
		s, bridge := newService(t.Context(), Config{Log: slog.New(slog.DiscardHandler)}), &recorder{}
		s.Records.Put(Name{Name: "a"}, Record{Value: "10.0.0.1 fd00::1"}, true)
		s.Snooping.Put(0, Snooping{Idle: time.Second, MostGroups: 2}, true)
		s.Bindings.Put(Port{}, Binding{Activated: "here"}, true)
		_ = s.handle(bridge, of.PacketIn{
			Packet: packet, Userdata: lflow.Request{Service: lflow.Service(service), Parameters: parameters}.Userdata(),
		})
		for _, reply := range bridge.sent {
			isARP := len(reply) > ethernetHeader && reply[12] == 8 && reply[13] == 6
			if string(reply) != string(packet) && !isARP && !decode(reply).src.IsValid() {
				t.Errorf("the answer to %x is malformed: %x", packet, reply)
			}
		}
	})
}

func TestMembershipsAreBoundedAndExpire(t *testing.T) {
	s, members := newService(t.Context(), Config{}), map[Membership]bool{}
	drain := func() int {
		s.Members.Drain(func(m Membership, protocol string) { members[m] = protocol != "" }, func(m Membership) { delete(members, m) })
		return len(members)
	}
	for i := range byte(5) {
		s.noteMember(Membership{Group: netip.AddrFrom4([4]byte{239, 0, 0, i})}, "IGMPv2", Snooping{Idle: time.Minute, MostGroups: 3})
	}
	s.expireMembers(time.Now())
	kept := drain()
	s.expireMembers(time.Now().Add(time.Hour))
	if kept != 3 || drain() != 0 || len(s.memberships) != 0 || s.Dropped() != 2 {
		t.Errorf("%d were kept, %d are left, and %d were dropped", kept, len(members), s.Dropped())
	}
}
