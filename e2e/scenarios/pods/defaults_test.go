package pods

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gopacket/gopacket/layers"

	"kiln/e2e/fixture"
	"kiln/e2e/judge"
	"kiln/e2e/lab"
)

func TestRealPacketsGetTheJudgesVerdicts(t *testing.T) {
	fixture.InBothModes(t, checkRealPacketsGetTheJudgesVerdicts)
}

func checkRealPacketsGetTheJudgesVerdicts(t *testing.T, l *lab.Lab) {
	const fromOpen = "from: [{namespaces: {matchLabels: {kubernetes.io/metadata.name: open}}}]"
	manifest := fixture.DualStack("") +
		fixture.Object("Subnet", "shut", `cidrBlock: "10.1.0.0/24,fd01::/64", namespaces: [shut], private: true`) +
		fixture.Object("NetworkPolicy", "ns/web",
			"podSelector: {matchLabels: {app: web}}, ingress: [{from: [{podSelector: {matchLabels: {app: friend}}}]}]") +
		fixture.Object("AdminNetworkPolicy", "typo",
			"subject: {namespaces: {matchLabels: {kubernetes.io/metadata.name: typo}}}, ingress: [{action: Deny, prots: [], "+fromOpen+"}]")
	mode := judge.Central
	if l.HasZones {
		mode = judge.Zones
	}
	c, hosts := judge.New(t, mode), l.Cluster(manifest, "a", "b")
	c.Apply(strings.Split(manifest, "---\n")[1:]...)
	pods := map[string]*lab.Workload{}
	for path, at := range map[string]int{"ns/friend": 0, "ns/rogue": 0, "ns/web": 1, "shut/db": 1, "typo/db": 0} {
		_, app, _ := strings.Cut(path, "/")
		pods[path] = hosts[at].Pod(path, app, "")
		pods[path].Serve(80)
		c.Pod(path, hosts[at].Name, "")
	}
	friend, rogue, web := pods["ns/friend"], pods["ns/rogue"], pods["ns/web"]
	// What may pass comes first, so that no silence is only that of flows that are not there yet.
	for _, passes := range []bool{true, false} {
		count := 0
		for i, pair := range [][2]string{
			{"ns/friend", "ns/web"}, {"ns/rogue", "ns/web"}, {"ns/web", "ns/rogue"}, {"ns/friend", "shut/db"},
			{"shut/db", "ns/friend"}, {"ns/web", "typo/db"}, {"typo/db", "ns/friend"}, {"ns/rogue", "ns/friend"},
		} {
			family := i % 2
			if c.Passes(judge.Packet{From: pair[0], To: pair[1], Port: 80, IPv6: family == 1}) != passes {
				continue
			}
			count++
			answer := "silence"
			if passes {
				answer = fmt.Sprint(pods[pair[1]].Name, " sees ", pods[pair[0]].IPs()[family])
			}
			pods[pair[0]].Hears(fixture.At(pods[pair[1]].IPs()[family], 80), answer)
		}
		if count != 4 {
			t.Errorf("the judge says of %d packets, and not of four, that they pass: %v", count, passes)
		}
	}

	t.Log("a Pod cannot send from another's address, nor claim it, nor pose as a router")
	neighbor := hosts[0].Pod("ns/neighbor", "", "")
	rogue.Reaches(neighbor)
	seen, out := neighbor.Wire(), rogue.Wire()
	stolen, own, unknown := friend.IPs()[0].String(), rogue.IPs()[0].String(), "10.16.0.15"
	out.SendARP(layers.ARPReply, stolen, stolen)
	out.SendARP(layers.ARPRequest, stolen, unknown)
	for family, ip := range neighbor.IPs() {
		out.SendIP(neighbor.MAC, friend.IPs()[family].String(), ip.String(), layers.IPProtocolUDP, &layers.UDP{SrcPort: 9, DstPort: 7777})
	}
	out.SendIP(neighbor.MAC, rogue.IPs()[1].String(), neighbor.IPs()[1].String(), layers.IPProtocolICMPv6,
		&layers.ICMPv6{TypeCode: layers.CreateICMPv6TypeCode(layers.ICMPv6TypeNeighborAdvertisement, 0)},
		&layers.ICMPv6NeighborAdvertisement{TargetAddress: friend.IPs()[1].AsSlice()})
	out.SendIP(neighbor.MAC, rogue.MAC.LinkLocal().String(), "ff02::1", layers.IPProtocolICMPv6,
		&layers.ICMPv6{TypeCode: layers.CreateICMPv6TypeCode(layers.ICMPv6TypeRouterAdvertisement, 0)},
		&layers.ICMPv6RouterAdvertisement{RouterLifetime: 600})
	for _, frame := range seen.All() {
		arp, _ := frame.Layer(layers.LayerTypeARP).(*layers.ARP)
		claim, _ := frame.Layer(layers.LayerTypeICMPv6NeighborAdvertisement).(*layers.ICMPv6NeighborAdvertisement)
		isForged := frame.Layer(layers.LayerTypeUDP) != nil || claim != nil && claim.TargetAddress.Equal(friend.IPs()[1].AsSlice()) ||
			arp != nil && string(arp.SourceProtAddress) == string(friend.IPs()[0].AsSlice()) &&
				string(arp.SourceHwAddress) == string(rogue.MAC[:])
		if isForged || frame.Layer(layers.LayerTypeICMPv6RouterAdvertisement) != nil {
			t.Errorf("this arrives: %v", frame)
		}
	}
	seen.Sees(func() { out.SendARP(layers.ARPReply, own, own) }, "ARP")
	seen.Sees(func() {
		out.SendIP(neighbor.MAC, own, neighbor.IPs()[0].String(), layers.IPProtocolUDP, &layers.UDP{SrcPort: 9, DstPort: 7777})
	}, "7777")
	seen.Sees(func() {
		out.SendIP(neighbor.MAC, rogue.MAC.LinkLocal().String(), "ff02::1", layers.IPProtocolUDP, &layers.UDP{SrcPort: 9, DstPort: 7778})
	}, "7778")
	rogue.IP("addr add " + stolen + "/32 dev eth0")
	if rogue.Delivers(stolen, web, web.IPs()[0].String()) {
		t.Error("a packet from the address of friend passes the policy")
	}
	friend.Reaches(web)
}
