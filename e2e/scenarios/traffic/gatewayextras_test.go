package traffic

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

// expectRate takes kbit/s and a burst in kbit, or zero for no limit.
func expectRate(l *lab.Lab, from, to *lab.Workload, address string, rate, burst float64) {
	const count, kilobits = 400, 8
	l.Await(func() error {
		arrived, took := from.Burst(to, netip.MustParseAddr(address), count)
		most := (burst + rate*took.Seconds()) / kilobits
		least := most / 3
		if rate == 0 {
			least, most = count*0.95, count
		} else if most > count*0.8 {
			return fmt.Errorf("the sender took %v, which is too slow to tell", took)
		}
		if float64(arrived) < least || float64(arrived) > most {
			return fmt.Errorf("%d datagrams from %s got to %s in %v, and not %.0f to %.0f", arrived, from.Name, to.Name, took, least, most)
		}
		return nil
	})
}

func TestLimitsAndAnnouncementsOfGateways(t *testing.T) {
	s := newPublicSite(t, "")
	router := fixture.NeighborOf(s.lab, "router", 100)
	router.IP("addr add 172.20.0.9/24 dev eth0")
	router.StartFRR("bgpd", `router bgp 65000
 no bgp ebgp-requires-policy
 neighbor hosts peer-group
 neighbor hosts remote-as 65001
 neighbor hosts password sesame
 neighbor hosts passive
 neighbor 198.51.100.1 peer-group hosts
 neighbor 198.51.100.2 peer-group hosts
 neighbor 198.51.100.3 peer-group hosts`)
	limit := func(name, binding, rules string) string {
		return fixture.Object("QoSPolicy", name, "bindingType: "+binding+", bandwidthLimitRules: ["+rules+"]")
	}
	address := func(number int, more string) string {
		return fixture.Object("IptablesEIP", fmt.Sprint("a", number),
			fmt.Sprintf("natGwDp: red, externalSubnet: external, v4ip: 172.20.0.%d, %s", number, more))
	}
	nat := fixture.Object("VpcNatGateway", "red", `vpc: red, subnet: red-net, externalSubnets: [external], internalSubnets: [red-net],
  selector: ["ovn.kubernetes.io/external-gw: true"], qosPolicy: whole,
  bgpSpeaker: {enabled: true, asn: 65001, remoteAsn: 65000, neighbors: [198.51.100.100], password: sesame}`) +
		limit("whole", "NATGW", `{name: far, direction: egress, rateMax: "0.2", burstMax: "0.02", matchValue: dst 203.0.113.1/32}`) +
		limit("in", "EIP", `{name: in, direction: ingress, rateMax: "0.4", burstMax: "0.01"}`) +
		strings.Replace(address(50, "qosPolicy: in"), "}, spec:", ", annotations: {ovn.kubernetes.io/bgp: 'true'}}, spec:", 1) +
		address(51, "") + fixture.Object("IptablesFIPRule", "web", "eip: a50, internalIp: 10.1.0.5") +
		fixture.Object("IptablesFIPRule", "db", "eip: a51, internalIp: 10.1.0.6")
	s.publish(nat, fixture.Object("BgpConf", "tor", "localASN: 65001, peerASN: 65000, neighbours: [198.51.100.100], password: sesame"),
		fixture.Object("VpcEgressGateway", "blue/out", `vpc: blue, externalSubnet: external, externalIPs: [172.20.0.60], bgpConf: tor,
  bandwidth: {egress: 1}, policies: [{snat: true, ipBlocks: [10.1.0.0/25]}, {ipBlocks: [10.1.0.128/25]}]`))
	s.outside.Hears("tcp 172.20.0.51:80", "db sees 172.20.0.1")
	expectRate(s.lab, s.outside, s.web, "172.20.0.50", 400, 80)
	expectRate(s.lab, s.outside, s.db, "172.20.0.51", 0, 0)
	expectRate(s.lab, s.web, s.outside, "203.0.113.1", 200, 160)
	expectRate(s.lab, s.web, s.outside, "172.20.0.1", 0, 0)
	expectRate(s.lab, s.theirs, s.outside, "203.0.113.1", 1000, 800)

	routes := func() string { return s.lab.Run("ip", "-n", router.Namespace.Name, "route", "show", "proto", "bgp") }
	fixture.AwaitText(s.lab, routes, "172.20.0.50 ", "10.1.0.128/25 ", "via 172.20.0.60", "!172.20.0.51", "!10.1.0.0/25", "!via 198.51")
	fixture.AwaitHealth(s.lab, s.hosts[0])
	s.publish(nat)
	fixture.AwaitText(s.lab, routes, "!10.1.0.128/25", "172.20.0.50 ")
}
