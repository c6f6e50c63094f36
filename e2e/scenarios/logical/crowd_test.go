package logical

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"

	"kiln/datapath/ether"
	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

// Open vSwitch drops a packet after 4,096 resubmits, which a flood to a crowd would take.
const crowd = 500

func forEachOfCrowd(command func(i int) string) string {
	var commands []string
	for i := range crowd {
		commands = append(commands, command(i))
	}
	return strings.Join(commands, " -- ")
}

func broadcasts(from, to *lab.Workload, source string) {
	wire := from.Wire()
	to.Wire().Sees(func() {
		wire.SendIP(ether.Broadcast, source, "255.255.255.255", layers.IPProtocolUDP, &layers.UDP{SrcPort: 9, DstPort: 9},
			gopacket.Payload("all"))
	}, "DstIP=255.255.255.255")
}

func TestBroadcastReachesEveryOneOf500PortsOnAHost(t *testing.T) {
	t.Parallel()
	s := fixture.AllKiln.Build(t)
	first, far := pair(s)
	s.NB("acl-add blue to-lport 1 ip allow-related -- %s", forEachOfCrowd(func(i int) string { return fmt.Sprint("lsp-add blue p", i) }))
	// Patches to another bridge are ports that cost no device.
	s.HV1.Stock("ovs-vsctl add-br crowd -- set bridge crowd datapath_type=netdev fail_mode=secure -- %s",
		forEachOfCrowd(func(i int) string {
			return fmt.Sprintf("add-port br-int p%d -- set interface p%[1]d type=patch options:peer=q%[1]d external_ids:iface-id=p%[1]d "+
				"-- add-port crowd q%[1]d -- set interface q%[1]d type=patch options:peer=p%[1]d ofport_request=%d", i, i+1)
		}))
	s.HV1.Stock("ovs-ofctl add-flows crowd %s", s.HV1.Write("flows", strings.ReplaceAll(forEachOfCrowd(func(i int) string {
		return fmt.Sprintf("in_port=%d,udp,actions=drop", i+1)
	}), " -- ", "\n")))
	last := s.HV1.Plug("blue", "last", "10.0.0.3/24")
	s.NB("lsp-set-addresses last unknown")
	s.Sync()
	broadcasts(first, last, "10.0.0.1")
	broadcasts(far, last, "10.0.0.2")
	broadcasts(last, first, "10.0.0.3")
	far.Reaches(last)
	s.Eventually(s.HV1.Stock, "ovs-ofctl dump-flows crowd", "!n_packets=0,")
	s.ExpectNoProblems()
}

func TestBroadcastReachesEveryOneOf300Chassis(t *testing.T) {
	t.Parallel()
	const chassis = 300
	s := fixture.AllKiln.Build(t)
	first, early := pair(s)
	s.NB("--wait=sb %s", fixture.ListOf(chassis, " -- ", func(i int) string { return fmt.Sprint("lsp-add blue p", i) }))
	s.SB("%s", fixture.ListOf(chassis, " -- ", func(i int) string {
		return fmt.Sprintf("chassis-add c%d geneve %s -- lsp-bind p%[1]d c%[1]d", i, nthIP("198.18", i))
	}))
	s.Eventually(s.HV1.Stock, "ovs-ofctl dump-flows br-int table=100", "reg6=0x10002")
	// Its tunnel is the newest, and so in the last part.
	late := s.Chassis("hv3", lab.Kiln).Plug("blue", "late", "10.0.0.3/24")
	broadcasts(first, early, "10.0.0.1")
	broadcasts(first, late, "10.0.0.1")
	s.ExpectNoProblems()
}

func TestARPGetsThroughAmong500RoutersOnOneNetwork(t *testing.T) {
	t.Parallel()
	s := fixture.AllKiln.Build(t)
	outside := s.Provider(s.HV1).Outsider("outside", "172.16.9.100/16")
	s.NB("%s", forEachOfCrowd(func(i int) string {
		return fmt.Sprintf("lr-add r%d -- set Logical_Router r%[1]d options:dynamic_neigh_routers=true -- lrp-add r%[1]d g%[1]d %v "+
			"172.16.%d.%d/16 -- lrp-set-gateway-chassis g%[1]d hv1 "+
			"-- lsp-add ext l%[1]d -- set Logical_Switch_Port l%[1]d type=router addresses=router "+
			"options:router-port=g%[1]d", i, lab.MACOf(fmt.Sprint("g", i)), i/250, i%250+1)
	}))
	inside := s.HV1.Plug("ext", "inside", "172.16.9.1/16")
	s.NB("lsp-set-addresses inside unknown")
	s.Sync()
	outside.Pings("172.16.0.1", "172.16.1.250", "172.16.9.1")
	inside.Pings("172.16.0.100", "172.16.9.100")
	broadcasts(outside, inside, "172.16.9.100")
	broadcasts(inside, outside, "172.16.9.1")
	s.ExpectNoProblems()
}
