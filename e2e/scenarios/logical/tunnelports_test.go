package logical

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"

	"kiln/datapath/ether"
	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

// frameTo returns a datagram for a workload, from an address and with a port by which to tell it from others.
func frameTo(l *lab.Lab, mac ether.MAC, src, dst netip.Addr, port uint16) []byte {
	eth := &layers.Ethernet{SrcMAC: net.HardwareAddr{2, 0, 0, 0, 0, 9}, DstMAC: mac[:], EthernetType: layers.EthernetTypeIPv4}
	var ip gopacket.SerializableLayer = &layers.IPv4{
		Version: 4, TTL: 64, Protocol: layers.IPProtocolUDP, SrcIP: src.AsSlice(), DstIP: dst.AsSlice(),
	}
	if dst.Is6() {
		eth.EthernetType = layers.EthernetTypeIPv6
		ip = &layers.IPv6{Version: 6, HopLimit: 64, NextHeader: layers.IPProtocolUDP, SrcIP: src.AsSlice(), DstIP: dst.AsSlice()}
	}
	udp, buffer := &layers.UDP{SrcPort: 9, DstPort: layers.UDPPort(port)}, gopacket.NewSerializeBuffer()
	l.Check(udp.SetNetworkLayerForChecksum(ip.(gopacket.NetworkLayer)))
	l.Check(gopacket.SerializeLayers(buffer, gopacket.SerializeOptions{FixLengths: true, ComputeChecksums: true}, eth, ip, udp))
	return buffer.Bytes()
}

// geneveTo returns what a chassis would send to deliver a datagram to a Pod of ns on the default Subnet.
func geneveTo(l *lab.Lab, h *lab.Host, w *lab.Workload, port uint16) []byte {
	ask := func(question string) string {
		return h.Stock("ovn-sbctl --db=unix:%s --no-leader-only --bare %s", h.Path("ovnsb_db.sock"), question)
	}
	datapath, binding := ask("--columns=datapath find Port_Binding logical_port="+w.Name+".ns"),
		"find Port_Binding logical_port="+w.Name+".ns"
	datapathKey, _ := strconv.Atoi(ask("--columns=tunnel_key list Datapath_Binding " + datapath))
	portKey, _ := strconv.Atoi(ask("--columns=tunnel_key " + binding))
	header := binary.BigEndian.AppendUint32([]byte{0x02, 0x40, 0x65, 0x58}, uint32(datapathKey)<<8)
	header = binary.BigEndian.AppendUint16(append(header, 0x01, 0x02, 0x80, 0x01, 0x7f, 0xff), uint16(portKey))
	return append(header, frameTo(l, w.MAC, netip.MustParseAddr("10.16.9.9"), w.IPs()[0], port)...)
}

func sendUDP(l *lab.Lab, from *lab.Workload, to string, payload []byte) {
	conn, err := from.Open("udp " + to)
	l.Check(err)
	_, err = conn.Write(payload)
	l.Check(err)
}

func leadingTo(name, spec, address string, port int) string {
	const slice = `---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: %s, namespace: ns, labels: {kubernetes.io/service-name: %[1]s}},
  addressType: IPv4, ports: [{port: %d, protocol: UDP}], endpoints: [{addresses: [%s]}]}
`
	return fixture.Object("Service", "ns/"+name, spec) + fmt.Sprintf(slice, name, port, address)
}

func TestWorkloadsCannotUseTheTunnelPorts(t *testing.T) {
	fixture.InBothModes(t, checkWorkloadsCannotUseTheTunnelPorts)
}

func checkWorkloadsCannotUseTheTunnelPorts(t *testing.T, l *lab.Lab) {
	const mac = "02:00:00:00:04:97"
	hosts := l.Cluster(fixture.DualStack("natOutgoing: true")+
		leadingTo("tunnel", "type: NodePort, clusterIP: 10.96.0.1, ports: [{port: 53, protocol: UDP, nodePort: 30001}]", "192.0.2.2", 6081)+
		leadingTo("outside", "clusterIP: 10.96.0.2, ports: [{port: 53, protocol: UDP}]", "198.51.100.100", 6081)+`---
apiVersion: v1
kind: Node
metadata:
  name: windows
  annotations:
    k8s.ovn.org/hybrid-overlay-node-subnet: "10.132.0.0/24,fd32::/64"
    k8s.ovn.org/hybrid-overlay-distributed-router-gateway-mac: "`+mac+`"
status: {addresses: [{type: InternalIP, address: 198.51.100.101}]}
`, "a", "b")
	a, b, outside, windows := hosts[0], hosts[1], fixture.NeighborOf(l, "outside", 100), fixture.NeighborOf(l, "windows", 101)
	pod, victim := a.Pod("ns/pod", "", ""), b.Pod("ns/victim", "", "")
	pod.Reaches(victim)
	wire := victim.Wire()
	const forged, honest = 7001, 7002

	t.Log("the port is a Pod's to use on other machines, and a chassis's on a chassis")
	outside.Serve(6081)
	pod.Hears("udp 198.51.100.100:6081", "outside sees 198.51.100.1")
	pod.Hears("udp [2001:db8:1::100]:6081", "outside sees 2001:db8:1::1")
	packet, twin := geneveTo(l, b, victim, forged), geneveTo(l, b, victim, honest)
	wire.Sees(func() { sendUDP(l, a.Itself(), b.TunnelIP+":6081", twin) }, fmt.Sprint("DstPort=", honest))

	t.Log("by masquerade, by a Service, and past Open vSwitch")
	var veth ether.MAC
	for line := range strings.Lines(a.IP("link show type veth")) {
		if fields := strings.Fields(line); fields[0] == "link/ether" && strings.Contains(line, pod.Namespace.Name) {
			veth, _ = ether.ParseMAC(fields[1])
		}
	}
	if veth.IsZero() {
		t.Fatal("the Pod's veth is not found")
	}
	past, beyond := pod.Wire(), outside.Wire()
	for range 3 {
		for _, to := range []string{b.TunnelIP + ":6081", "10.96.0.1:53", a.Address + ":30001"} {
			sendUDP(l, pod, to, packet)
		}
		sendUDP(l, outside, a.Address+":30001", packet)
		past.SendIP(veth, pod.IPs()[0].String(), "198.51.100.100", layers.IPProtocolUDP, &layers.UDP{SrcPort: 9, DstPort: forged})
	}
	if count := beyond.Count(fmt.Sprint("DstPort=", forged)); count > 0 {
		t.Errorf("the host routed %d frames that Open vSwitch had not passed", count)
	}

	t.Log("the hybrid overlay takes only its Nodes' packets, with their Pods' sources")
	fixture.AwaitText(l, func() string { return b.IP("route", "link") }, "10.132.0.0/24")
	link := strings.Fields(b.IP("link show kiln-hybrid"))
	gateway, err := ether.ParseMAC(link[slices.Index(link, "link/ether")+1])
	l.Check(err)
	vxlan := func(from *lab.Workload, source string, port uint16) {
		src := netip.MustParseAddr(source)
		dst := victim.IPs()[0]
		if src.Is6() {
			dst = victim.IPs()[1]
		}
		sendUDP(l, from, b.Address+":4789", append([]byte{8, 0, 0, 0, 0, 0x10, 0x01, 0}, frameTo(l, gateway, src, dst, port)...))
	}
	if count := wire.Count(fmt.Sprint("DstPort=", forged)); count > 0 {
		t.Errorf("%d packets came out of the tunnel", count)
	}
	for own, other := range map[string]string{"10.132.0.9": "10.16.9.9", "fd32::9": "fd00:16::99"} {
		wire.Sees(func() { vxlan(windows, own, honest) }, fmt.Sprint("DstPort=", honest), "SrcIP="+own)
		vxlan(windows, other, forged)
		vxlan(outside, own, forged)
		vxlan(pod, own, forged)
		if count := wire.Count(fmt.Sprint("DstPort=", forged)); count > 0 {
			t.Errorf("%d packets came out of the hybrid overlay", count)
		}
	}

	t.Log("probes and BFD are for hosts")
	join := strings.Split(strings.Fields(strings.SplitN(b.IP("address show ovn0"), "inet ", 2)[1])[0], "/")[0]
	for _, port := range []int{9107, 3784, 9200} {
		b.Itself().Serve(port)
	}
	fixture.AwaitText(l, func() string { return a.Itself().Ask("udp " + join + ":9107") }, "b sees 100.64.")
	pod.Hears("udp "+join+":9200", "b sees "+pod.IPs()[0].String())
	pod.Hears("udp "+join+":9107", "silence")
	outside.Hears("udp "+b.Address+":3784", "b sees 198.51.100.100")
	pod.Hears("udp "+b.Address+":3784", "silence")
}

// A port without port security stands for any workload that has come by a chassis's address.
func TestAPhysicalNetworkIsNoWayIntoATunnel(t *testing.T) {
	t.Parallel()
	s := fixture.AllKiln.Build(t)
	router := s.Provider(s.HV1).Outsider("router", "172.16.0.100/24")
	w := s.HV1.Plug("ext", "w", "172.16.0.2/24")
	w.Reaches(router)
	out, in := w.Wire(), router.Wire()
	send := func(src, dst string, port layers.UDPPort) {
		out.SendIP(router.MAC, src, dst, layers.IPProtocolUDP, &layers.UDP{SrcPort: 9, DstPort: port})
	}
	in.Sees(func() { send("172.16.0.2", s.HV2.TunnelIP, 6081) }, "DstPort=6081")
	in.Sees(func() { send(s.HV1.TunnelIP, "172.16.0.100", 6081) }, "DstIP=172.16.0.100")
	in.Sees(func() { send(s.HV1.TunnelIP, s.HV2.TunnelIP, 6082) }, "DstPort=6082")
	in.Count()
	send(s.HV1.TunnelIP, s.HV2.TunnelIP, 6081)
	send(s.HV2.TunnelIP, s.HV1.TunnelIP, 6081)
	out.Send(&layers.Ethernet{SrcMAC: w.MAC[:], DstMAC: router.MAC[:], EthernetType: layers.EthernetTypeIPv4}, &layers.IPv4{
		Version: 4, TTL: 64, Protocol: layers.IPProtocolUDP, Flags: layers.IPv4MoreFragments,
		SrcIP: net.ParseIP(s.HV1.TunnelIP), DstIP: net.ParseIP(s.HV2.TunnelIP),
	}, gopacket.Payload(append([]byte{0, 9, 6081 >> 8, 6081 & 0xff, 1, 0, 0, 0}, make([]byte, 64)...)))
	if frames := in.All("SrcIP=192.0.2."); len(frames) > 0 {
		t.Errorf("these left:\n%v", frames)
	}
}
