package logical

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/insomniacslk/dhcp/dhcpv4"
	"github.com/miekg/dns"

	"kiln/datapath/ether"
	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

// nthIP returns one of 65,536 addresses that begin with a prefix such as 10.0.
func nthIP(prefix string, n int) string { return fmt.Sprintf("%s.%d.%d", prefix, n>>8&255, n&255) }

// It runs alone: beside other labs, Open vSwitch may pass on too little of the flood to reach the limit.
func TestAFloodOfQuestionsMeetsALimitAndSparesOthers(t *testing.T) {
	const rate = 500
	s := fixture.AllKiln.Build(t)
	rogue, neighbor, _ := farm(s)
	s.NB(`--id=@o create DHCP_Options cidr=10.0.0.0/24 'options={%s}' -- set Logical_Switch_Port client dhcpv4_options=@o -- set `+
		`Logical_Switch_Port near dhcpv4_options=@o`, leases)
	s.NB(`--id=@d create DNS 'records={"web.example"="10.0.0.3"}' -- set Logical_Switch blue dns_records=@d`)
	s.Sync()
	discovery, query := fixture.Must(dhcpv4.NewDiscovery(rogue.MAC[:])).ToBytes(),
		fixture.Must(new(dns.Msg).SetQuestion("web.example.", dns.TypeA).Pack())
	askDNS := func(wire *lab.Wire, from string) {
		wire.SendIP(lab.MACOf("r-blue"), from, "8.8.8.8", layers.IPProtocolUDP, &layers.UDP{SrcPort: 9, DstPort: 53},
			gopacket.Payload(query))
	}
	wire, before, start := rogue.Wire(), rogue.Received(), time.Now()
	finish := s.Lab.Flood(func(int) {
		for range 3 {
			wire.SendIP(ether.Broadcast, "0.0.0.0", "255.255.255.255", layers.IPProtocolUDP, &layers.UDP{SrcPort: 68, DstPort: 67},
				gopacket.Payload(discovery))
			askDNS(wire, "10.0.0.1")
		}
	})
	fixture.AwaitMetric(s.Lab, s.HV1, `kiln_node_dropped_packets_total [1-9]\d{3,}`)

	fixture.ExpectText(t, fixture.AskDHCPv4(neighbor, dhcpv4.MessageTypeDiscover), "your IP: 10.0.0.2")
	own := neighbor.Wire()
	own.Sees(func() { askDNS(own, "10.0.0.2") }, "SrcIP=8.8.8.8 ", "SrcPort=53")
	s.HV1.Plug("blue", "late", "10.0.0.4/24", "fd00::4/64").Reaches(neighbor)

	finish()
	const services, others = 2, 50
	if answers := rogue.Received() - before; answers < rate || float64(answers) > services*rate*(1+time.Since(start).Seconds())+others {
		t.Errorf("the flood got %d answers in %v", answers, time.Since(start))
	}
}

func TestAFloodOfARPFillsNoTableAndSparesOthers(t *testing.T) {
	t.Parallel()
	const mostLearned = 4096
	s := fixture.AllKiln.Build(t)
	s.NB("ls-add blue -- ls-add green")
	s.Route("r", "blue", "10.0.0.1/16")
	s.Route("r", "green", "10.1.0.1/24")
	rogue, client := s.HV1.Plug("blue", "rogue", "10.0.0.2/16"), s.HV1.Plug("green", "client", "10.1.0.2/24").Via("10.1.0.1")
	// The router must learn these, as the Northbound does not have their addresses.
	plugUnknown := func(name, address string) *lab.Workload {
		w := s.HV1.Plug("blue", name, address).Via("10.0.0.1")
		s.NB("--wait=hv lsp-set-addresses %s unknown", name)
		return w
	}
	early := plugUnknown("early", "10.0.0.3/16")
	client.Reaches(early)
	learned := func() string {
		return s.SB("--bare --no-headings --format=csv --columns=ip,_uuid list MAC_Binding") + "\n"
	}
	row, wire := s.SB("--bare --columns=_uuid find MAC_Binding ip=10.0.0.3"), rogue.Wire()
	finish := s.Lab.Flood(func(i int) { wire.SendARP(layers.ARPRequest, nthIP("10.0", 256+i%60000), nthIP("10.0", 256+i%60000)) })
	client.Reaches(plugUnknown("late", "10.0.0.4/16"))

	// It takes this long to learn more than fits.
	for seen := map[string]bool{}; len(seen) < mostLearned+100; {
		goal := min(len(seen)+200, mostLearned+100)
		s.Lab.Await(func() error {
			for line := range strings.Lines(learned()) {
				seen[line] = true
			}
			if len(seen) < goal {
				return fmt.Errorf("the router has learned only %d addresses", len(seen))
			}
			return nil
		})
	}
	finish()
	s.Lab.Await(func() error {
		if count := strings.Count(learned(), "\n"); count > mostLearned {
			return fmt.Errorf("there are %d MAC bindings", count)
		}
		return nil
	})
	fixture.ExpectText(t, learned(), "10.0.0.3,"+row)
	client.Reaches(early)
}

func TestASubnetHoldsItsPodsToTheirAddresses(t *testing.T) {
	fixture.InBothModes(t, func(t *testing.T, l *lab.Lab) {
		subnet := func(value string) string {
			return `{apiVersion: kubeovn.io/v1, kind: Subnet, metadata: {name: ovn-default, annotations: ` +
				`{ovn.kubernetes.io/port_security: "` + value + `"}}, spec: {cidrBlock: 10.16.0.0/16}}`
		}
		h := l.Cluster(subnet("true"), "a")[0]
		rogue, victim := h.Pod("ns/rogue", "", `"ovn.kubernetes.io/port_security": "false"`), h.Pod("ns/victim", "", "")
		rogue.Reaches(victim)
		const stolen = "10.16.9.9"
		rogue.IP("addr add "+stolen+"/32 dev eth0", fmt.Sprintf("neigh replace %v lladdr %v dev eth0", victim.IPs()[0], victim.MAC))
		if rogue.Delivers(stolen, victim, victim.IPs()[0].String()) {
			t.Error("a packet from another address arrives")
		}
		h.Publish(subnet("false"))
		l.Await(func() error {
			if !rogue.Delivers(stolen, victim, victim.IPs()[0].String()) {
				return fmt.Errorf("%s is still held to its address", rogue.Name)
			}
			return nil
		})
	})
}

func TestAPolicyOrAMatchThatExplodesCostsOnlyItself(t *testing.T) {
	fixture.InBothModes(t, func(t *testing.T, l *lab.Lab) {
		h := l.Cluster("", "a")[0]
		client, web, rogue := h.Pod("good/client", "client", ""), h.Pod("good/web", "web", ""), h.Pod("bad/rogue", "", "")
		client.Reaches(rogue)
		// Each hole cuts its network into some 100 pieces.
		holes := fixture.ListOf(3000, ", ", func(i int) string {
			return fmt.Sprintf(`{ipBlock: {cidr: "%x::/16", except: ["%[1]x::1/128"]}}`, 0x2000+i)
		})
		bomb := fixture.Object("NetworkPolicy", "bad/bomb", "podSelector: {}, ingress: [{}, {from: ["+holes+"]}]")
		match := fixture.ListOf(24, " && ", func(i int) string {
			return fmt.Sprintf("((ip4.src != 10.0.0.%d && ip4.dst != 10.0.0.%[1]d) || (tcp.src != %[1]d && tcp.dst != %[1]d))", i)
		})
		bomb += fixture.Object("Subnet", "ovn-default",
			`cidrBlock: 10.16.0.0/16, acls: [{direction: to-lport, priority: 5, action: allow, match: "`+match+`"}]`)
		h.Publish(bomb)
		h.AwaitOutput("get networkpolicy bomb -n bad", "OverBudget")
		h.AwaitOutput("status", "the match needs more than 200000 OpenFlow flows")

		// A problem is reported before its round's flows are installed, and a new Pod waits for those.
		late := h.Pod("good/late", "", "")
		late.Reaches(web)
		client.CannotReach(rogue)
		h.Publish(bomb + fixture.Object("NetworkPolicy", "good/web",
			"podSelector: {matchLabels: {app: web}}, ingress: [{from: [{podSelector: {matchLabels: {app: client}}}]}]"))
		web.Serve(80)
		late.Hears(fixture.At(web.IPs()[0], 80), "silence")
		client.Reaches(web)
		h.Publish(fixture.Object("NetworkPolicy", "bad/bomb", "podSelector: {}, ingress: [{}]"))
		client.Reaches(rogue)
	})
}
