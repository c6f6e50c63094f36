package logical

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"

	"kiln/agent/objects"
	"kiln/agent/objects/embedded"
	"kiln/datapath/ether"
	"kiln/e2e/eventually"
	"kiln/e2e/fixture"
	"kiln/e2e/lab"
	"kiln/ovsdb/client"
)

// sendDatagrams opens connections to port 80, from a run of ports.
func sendDatagrams(from *lab.Workload, via ether.MAC, to string, firstPort, count layers.UDPPort) {
	wire := from.Wire()
	for port := range count {
		wire.SendIP(via, from.IPs()[0].String(), to, layers.IPProtocolUDP, &layers.UDP{SrcPort: firstPort + port, DstPort: 80})
	}
}

func TestOnePortCannotFillConntrack(t *testing.T) {
	t.Parallel()
	if lab.Datapath() != "netdev" {
		t.Skip("the kernel's table is the whole machine's, so a scenario may not shrink it")
	}
	s := fixture.AllKiln.Build(t)
	rogue, neighbor, _ := farm(s)
	s.NB("ls-add outer -- set Logical_Router r options:chassis=hv1 -- acl-add blue from-lport 1 ip allow-related")
	s.Route("r", "outer", "172.16.0.1/24")
	s.NB("lr-nat-add r snat 172.16.0.1 10.0.0.0/24")
	outside := s.HV1.Plug("outer", "outside", "172.16.0.100/24")
	outside.Serve(80)
	limitOf := func(user string) func(string, ...any) string {
		zone := strings.Trim(s.HV1.Stock("ovs-vsctl get bridge br-int external_ids:ct-zone-%s", user), `"`)
		return func(string, ...any) string { return s.HV1.Stock("ovs-appctl dpctl/ct-get-limits zone=%s", zone) }
	}
	s.Eventually(limitOf("client"), "by default", "limit=600000,")
	s.HV1.Stock("ovs-appctl dpctl/ct-set-maxconns 2000")
	s.Eventually(limitOf("client"), "in a small table", "limit=400,")
	first := layers.UDPPort(1000)
	eventually.True(t, "the port is at its limit", func() bool {
		sendDatagrams(rogue, lab.MACOf("r-blue"), "172.16.0.100", first, 100)
		first += 100
		return first > 5000 && strings.Contains(limitOf("client")(""), "count=400")
	})
	s.HV1.AwaitOutput("status", `"client": it is at its limit of 400`)
	rogue.Hears("tcp 172.16.0.100:80", "silence")
	neighbor.Hears("tcp 172.16.0.100:80", "outside sees 172.16.0.1")

	t.Log("ct-zone-limit")
	s.NB("set Logical_Switch blue other_config:ct-zone-limit=77 -- set Logical_Switch_Port client options:ct-zone-limit=900")
	s.NB("set Logical_Router r options:ct-zone-limit=0")
	s.Eventually(limitOf("near"), "by its switch", "limit=77,")
	s.Eventually(limitOf("client"), "by itself", "limit=900,")
	s.Eventually(limitOf("r_snat"), "by its router", "limit=2147483647,")
	rogue.Hears("tcp 172.16.0.100:80", "outside sees 172.16.0.1")

	t.Log("a table that is full, though no zone is")
	s.HV1.Stock("ovs-appctl dpctl/ct-set-maxconns 200")
	sendDatagrams(rogue, lab.MACOf("r-blue"), "172.16.0.100", first, 200)
	s.HV1.AwaitOutput("status", "its table of 200 connections is full")

	t.Log("after a restart, and with a limit in the database, as ovn-controller leaves them")
	// from 3.3 on
	if strings.Contains(s.HV1.Stock("ovsdb-client list-columns unix:%s Open_vSwitch CT_Zone", s.HV1.Path("db.sock")), "\nlimit ") {
		s.HV1.Stock("ovs-vsctl --id=@z create CT_Zone limit=5 -- --id=@d create Datapath ct_zones:60000=@z -- set open . " +
			"datapaths:netdev=@d")
	}
	s.HV1.StartVSwitchd()
	s.Eventually(limitOf("near"), "by its switch", "limit=77,")
	s.ExpectNoProblems()
}

func TestATenantsPodsTogetherCannotFillConntrack(t *testing.T) {
	t.Parallel()
	if lab.Datapath() != "netdev" {
		t.Skip("the kernel's table is the whole machine's, so a scenario may not shrink it")
	}
	l := lab.New(t)
	h := l.Cluster(fixture.Object("Service", "good/web", "clusterIP: 10.96.0.80, selector: {app: web}, ports: [{port: 80}]"), "solo")[0]
	web, client := h.Pod("good/web", "web", ""), h.Pod("good/client", "", "")
	web.Serve(80)
	h.Stock("ovs-appctl dpctl/ct-set-maxconns 2000")
	var rogues []*lab.Workload
	for i := range 6 {
		rogues = append(rogues, h.Pod(fmt.Sprint("evil/p", i), "", ""))
	}
	fixture.AwaitText(l, func() string { return h.Stock("ovs-appctl dpctl/ct-get-limits") }, "limit=99,")
	port := uint16(1000)
	fixture.AwaitText(l, func() string {
		for _, rogue := range rogues {
			for range 100 {
				port++
				conn, err := rogue.Dial("udp", netip.AddrPortFrom(netip.MustParseAddr("100.64.0.2"), port))
				l.Check(err)
				_, err = conn.Write([]byte("x"))
				l.Check(errors.Join(err, conn.Close()))
			}
		}
		out, _ := h.TryKiln("status")
		return fmt.Sprint(out, " enough: ", port > 4000)
	}, "the ports of the namespace evil have used up their share", "enough: true", "!ovn0", "!node-solo", "!is full")
	for _, rogue := range rogues {
		h.Detach(rogue)
	}
	h.Pod("evil/heir", "", "")
	zone := strings.Trim(h.Stock("ovs-vsctl get bridge br-int external_ids:ct-zone-heir.evil"), `"`)
	fixture.AwaitText(l, func() string { return h.Stock("ovs-appctl dpctl/ct-get-limits zone=%s", zone) }, "limit=100,")
	client.Hears("tcp 10.96.0.80:80", web.Name+" sees "+client.IPs()[0].String())
	client.Pings("100.64.0.2")
	h.Itself().Pings(web.IPs()[0].String())
}

func TestTheBridgeIsKeptSecure(t *testing.T) {
	t.Parallel()
	s := fixture.AllKiln.Build(t)
	a, b := pair(s)
	a.Reaches(b)
	for _, change := range []string{"set-fail-mode br-int standalone", "del-fail-mode br-int"} {
		s.HV1.Stock("ovs-vsctl %s", change)
		s.Eventually(s.HV1.Stock, "ovs-vsctl get-fail-mode br-int", "secure")
		a.Reaches(b)
	}
}

func TestACLsSeePastTwoVLANTags(t *testing.T) {
	t.Parallel()
	s := fixture.AllKiln.Build(t)
	a, b := pair(s)
	s.NB("--wait=hv set Logical_Switch blue other_config:vlan-passthru=true -- acl-add blue from-lport 10 'tcp.dst == 22' drop")
	out, in := a.Wire(), b.Wire()
	send := func(port layers.TCPPort) {
		ip := &layers.IPv4{Version: 4, TTL: 64, Protocol: layers.IPProtocolTCP, SrcIP: net.IP{10, 0, 0, 1}, DstIP: net.IP{10, 0, 0, 2}}
		tcp := &layers.TCP{SrcPort: 9, DstPort: port, SYN: true}
		s.Lab.Check(tcp.SetNetworkLayerForChecksum(ip))
		out.Send(&layers.Ethernet{SrcMAC: a.MAC[:], DstMAC: b.MAC[:], EthernetType: layers.EthernetTypeDot1Q},
			&layers.Dot1Q{VLANIdentifier: 5, Type: layers.EthernetTypeDot1Q},
			&layers.Dot1Q{VLANIdentifier: 6, Type: layers.EthernetTypeIPv4},
			ip, tcp)
	}
	in.Sees(func() { send(23) }, "DstPort=23")
	send(22)
	if in.Count("DstPort=22") > 0 {
		t.Error("the frame was delivered")
	}
}

func TestAGuestsBFDCrossesATunnelThatHasItsOwn(t *testing.T) {
	t.Parallel()
	s := fixture.AllKiln.Build(t)
	a, b := pair(s)
	s.Route("r", "blue", "10.0.0.254/24")
	s.NB("lrp-set-gateway-chassis r-blue hv1 20 -- lrp-set-gateway-chassis r-blue hv2 10")
	s.Eventually(s.HV2.Stock, "ovs-vsctl get interface ovn-hv1-0 bfd_status", "state=up")
	out := a.Wire()
	b.Wire().Sees(func() {
		out.SendIP(b.MAC, "10.0.0.1", "10.0.0.2", layers.IPProtocolUDP, &layers.UDP{SrcPort: 49152, DstPort: 3784},
			gopacket.Payload(make([]byte, 24)))
	}, "DstPort=3784")
}

func TestAStoppedOpenVSwitchIsNamed(t *testing.T) {
	t.Parallel()
	for daemon, cause := range map[string]string{
		"ovs-vswitchd": "ovs-vswitchd does not answer: its process is stopped",
		"ovsdb-server": "Open vSwitch's ovsdb-server does not answer",
	} {
		t.Run(daemon, func(t *testing.T) {
			t.Parallel()
			l := lab.New(t)
			h := l.Cluster("", "solo")[0]
			a := h.Attach("a", objects.DefaultSubnet)
			pid := fixture.Must(strconv.Atoi(strings.TrimSpace(string(fixture.Must(os.ReadFile(h.Path(daemon + ".pid")))))))
			l.Check(syscall.Kill(pid, syscall.SIGSTOP))
			_, err := h.TryAttach(l.Workload("early"), objects.DefaultSubnet)
			fixture.ExpectText(t, fmt.Sprint(err), cause)
			status, _ := h.Status()
			fixture.ExpectText(t, status.Obstacle(), cause)
			l.Check(syscall.Kill(pid, syscall.SIGCONT))
			h.AwaitReady()
			h.Attach("b", objects.DefaultSubnet).Reaches(a)
		})
	}
}

func TestAZoneIsReadyOnlyWithAllItsFlows(t *testing.T) {
	t.Parallel()
	const nodes = 200
	l := lab.New(t)
	l.HasZones = true
	h := l.Cluster("", "solo")[0]
	h.Agent.Stop()
	addFarNodes(t, l, nodes)
	l.Check(os.RemoveAll(h.Path("data")))
	h.Stock("ovs-vsctl del-br br-int")
	h.StartKiln()
	var first int
	eventually.True(t, "the node is ready", func() bool {
		status, err := h.Status()
		if err == nil && status.Chassis != nil {
			first = status.Chassis.Flows
		}
		return err == nil && status.Roles[len(status.Roles)-1].Ready
	})
	h.Stock("ovn-nbctl --timeout=60 --wait=hv sync")
	if status, _ := h.Status(); status.Chassis.Flows != first || status.Chassis.Tunnels != nodes {
		t.Errorf("it was ready with %d flows, and then has %+v", first, status.Chassis)
	}
}

// addFarNodes returns once the manager has made each a zone.
func addFarNodes(t *testing.T, l *lab.Lab, count int) {
	store := embedded.Open(fixture.Must(client.Opener(slog.New(slog.DiscardHandler), nil, "unix:"+l.Store.Path("ovnsb_db.sock"))))
	defer store.Close()
	eventually.True(t, "the store answers", func() bool { return store.View().Current })
	var patches []objects.Patch
	for i := range count {
		name, ip := fmt.Sprint("h", i), nthIP("198.18", i+1)
		notes := map[string]string{objects.AnnotationChassis: name, objects.AnnotationEncapIP: ip, objects.AnnotationAddresses: ip}
		node := &objects.Node{Meta: objects.Meta{Name: name, Annotations: notes}}
		patches = append(patches, objects.Patch{Key: node.Key(), Put: node})
	}
	l.Check(store.Patch(t.Context(), patches...))
	eventually.True(t, "all have blocks", func() bool {
		return !slices.ContainsFunc(objects.ListOf[*objects.Node](store.View(), objects.KindNode), func(n *objects.Node) bool {
			return len(n.Status.Zone.Blocks[objects.DefaultSubnet]) == 0
		})
	})
}
