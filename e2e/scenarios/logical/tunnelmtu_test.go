package logical

import (
	"fmt"
	"net"
	"strconv"
	"testing"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"

	"kiln/datapath/ether"
	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

// A crossing is a datagram from a, as it would enter the tunnel to hv2.
type crossing struct {
	datapath, inport, outport string
	srcMAC, dstMAC            ether.MAC
	to                        string
}

func TestASenderHearsThatItsPacketIsTooLargeForTheTunnel(t *testing.T) {
	fixture.InEveryMix(t, func(t *testing.T, s fixture.Site) {
		a, b, outside := fixture.Edge(s)
		s.NB("ls-add green -- lrp-set-gateway-chassis r-ext hv2")
		s.Route("r", "green", "10.1.0.254/24")
		c := s.HV2.Plug("green", "c", "10.1.0.1/24").Via("10.1.0.254")
		outside.IP("route add 10.0.0.0/24 via 172.16.0.1")
		a.Pings("10.0.0.2", "10.1.0.1", "172.16.0.100")
		s.HV1.IP("route add " + s.HV2.TunnelIP + " dev br-phy mtu 1200")
		wire := a.Wire()
		for _, x := range []crossing{
			{"blue", "a", "b", a.MAC, b.MAC, "10.0.0.2"},
			{"green", "green-r", "c", lab.MACOf("r-green"), c.MAC, "10.1.0.1"},
			{"r", "r-blue", "cr-r-ext", lab.MACOf("r-ext"), lab.MACOf("r-ext"), "172.16.0.100"},
		} {
			wire.Sees(func() { x.send(s, a) }, "DestinationUnreachable(FragmentationNeeded)", "SrcIP="+x.to+" ")
		}

		t.Log("such an error from another workload arrives once, and only there")
		arrivals, returns := a.Wire(), b.Wire()
		tooBig := &layers.ICMPv4{TypeCode: layers.CreateICMPv4TypeCode(3, 4), Seq: 1300}
		returns.SendIP(a.MAC, "10.0.0.2", "10.0.0.1", layers.IPProtocolICMPv4, tooBig, gopacket.Payload(make([]byte, 28)))
		if here, back := arrivals.Count("Seq=1300"), returns.Count("Seq=1300"); here != 1 || back != 0 {
			t.Errorf("it arrives %d times, and returns %d times", here, back)
		}
	})
}

// send stands in for the kernel on the userspace datapath, which makes no such errors.
func (x crossing) send(s fixture.Site, from *lab.Workload) {
	if lab.Datapath() == "system" {
		conn := fixture.Must(from.Open("udp " + x.to + ":9"))
		_, _ = conn.Write(make([]byte, 1300)) // it fails once the error has come
		return
	}
	frame := gopacket.NewSerializeBuffer()
	s.Lab.Check(gopacket.SerializeLayers(frame, gopacket.SerializeOptions{FixLengths: true, ComputeChecksums: true},
		&layers.Ethernet{SrcMAC: x.dstMAC[:], DstMAC: x.srcMAC[:], EthernetType: layers.EthernetTypeIPv4},
		&layers.IPv4{Version: 4, TTL: 64, Protocol: layers.IPProtocolICMPv4, SrcIP: net.ParseIP(x.to), DstIP: net.ParseIP("10.0.0.1")},
		&layers.ICMPv4{TypeCode: layers.CreateICMPv4TypeCode(3, 4), Seq: 1142}, gopacket.Payload(make([]byte, 28))))
	key := func(table, name string) int {
		return fixture.Must(strconv.Atoi(s.SB("get %s %s tunnel_key", table, name)))
	}
	header := fmt.Sprintf("set_field:%d->tun_id,set_field:%d->tun_metadata0", key("Datapath_Binding", x.datapath),
		key("Port_Binding", x.inport)<<16|key("Port_Binding", x.outport))
	s.HV1.Stock("ovs-ofctl -O OpenFlow15 packet-out br-int 'in_port=ovn-hv2-0 packet=%x actions=%s,resubmit(,0)'", frame.Bytes(), header)
}
