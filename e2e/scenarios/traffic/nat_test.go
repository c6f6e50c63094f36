package traffic

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"kiln/agent/topology"
	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

// A publicSite has the Vpcs red and blue, which have the same addresses, and a machine on their physical network.
type publicSite struct {
	*testing.T
	lab                   *lab.Lab
	hosts                 []*lab.Host
	base                  string
	outside               *lab.Workload
	web, db, more, theirs *lab.Workload
}

const farAway, farAway6 = "tcp 203.0.113.1:80", "tcp [2001:db8:9::1]:80"

func newPublicSite(t *testing.T, vpcSpec string) *publicSite {
	t.Parallel()
	s := &publicSite{T: t, lab: lab.New(t)}
	s.base = fixture.Object("Vlan", "flat", "provider: ext") + fixture.Object("Subnet", "red-more", "vpc: red, cidrBlock: 10.2.0.0/24") +
		fixture.Object("Subnet", "external",
			`cidrBlock: "172.20.0.0/24,fd20::/64", vlan: flat, excludeIps: [172.20.0.50..172.20.0.60, "fd20::50..fd20::60"]`)
	for _, name := range []string{"red", "blue"} {
		s.base += fixture.Object("Vpc", name, "namespaces: ["+name+"], "+vpcSpec) +
			fixture.Object("Subnet", name+"-net", `default: true, cidrBlock: "10.1.0.0/24,fd01::/64", vpc: `+name)
	}
	const marked = "node-labels: [ovn.kubernetes.io/external-gw=true]"
	s.hosts = s.lab.ClusterWith(map[string]string{"b": marked, "c": marked}, s.base, "a", "b", "c")
	s.outside = s.lab.Physical("ext", s.hosts...).Outsider("outside", "172.20.0.1/24", "fd20::1/64", "203.0.113.1/32", "2001:db8:9::1/128")
	at := func(number int) string {
		return fmt.Sprintf(`"ovn.kubernetes.io/ip_address": "10.1.0.%d,fd01::%[1]d"`, number)
	}
	a := s.hosts[0]
	s.web, s.db, s.theirs = a.Pod("red/web", "", at(5)), a.Pod("red/db", "", at(6)), a.Pod("blue/theirs", "", at(5))
	s.more = a.Pod("red/more", "", `"ovn.kubernetes.io/logical_switch": "red-more", "ovn.kubernetes.io/ip_address": "10.2.0.5"`)
	for _, w := range []*lab.Workload{s.outside, s.web, s.db, s.more, s.theirs} {
		w.Serve(80)
	}
	return s
}

func (s *publicSite) publish(objects ...string) {
	fixture.Publish(s.hosts, s.base+strings.Join(objects, ""))
}

// expectRules is for a floating address .50 of web, and .60 of theirs; and .51, with which the others leave, and whose port 8080 is db's.
func (s *publicSite) expectRules() {
	s.outside.Hears("tcp 172.20.0.50:80", "web sees 172.20.0.1")
	s.outside.Hears("tcp [fd20::50]:80", "web sees fd20::1")
	s.outside.Hears("tcp 172.20.0.60:80", "theirs sees 172.20.0.1")
	s.web.Hears(farAway, "outside sees 172.20.0.50")
	s.web.Hears(farAway6, "outside sees fd20::50")
	s.theirs.Hears(farAway, "outside sees 172.20.0.60")
	s.db.Hears(farAway, "outside sees 172.20.0.51")
	s.db.Hears(farAway6, "outside sees fd20::51")
	s.outside.Hears("tcp 172.20.0.51:8080", "db sees 172.20.0.1")
	s.outside.Hears("tcp [fd20::51]:8080", "db sees fd20::1")
	s.outside.Hears("tcp 172.20.0.51:80", "silence")

	s.Log("from inside, and from the other Vpc")
	s.web.Hears("tcp 172.20.0.51:8080", "db sees 10.1.0.5")
	s.db.Hears("tcp 172.20.0.50:80", "web sees 172.20.0.51")
	s.theirs.Hears("tcp 172.20.0.50:80", "web sees 172.20.0.60")
	s.theirs.Hears("tcp 172.20.0.51:8080", "db sees 172.20.0.60")
	fixture.AwaitHealth(s.lab, s.hosts[0])
	fixture.ExpectText(s, s.hosts[0].Kiln("trace 203.0.113.1 172.20.0.50 tcp 80"), "in by localnet.external", "delivered to Pod red/web")
}

// gatewayOf returns the host that has a router's port on the physical network.
func (s *publicSite) gatewayOf(router string) *lab.Host {
	var network topology.Topology
	s.lab.Check(json.Unmarshal([]byte(s.hosts[0].Kiln("topology -o json")), &network))
	for _, r := range network.Routers {
		for _, link := range r.Links {
			at := slices.IndexFunc(s.hosts, func(h *lab.Host) bool { return h.Name == link.Active })
			if r.Name == router && at >= 0 {
				return s.hosts[at]
			}
		}
	}
	s.Fatalf("no host is the gateway of %s", router)
	return nil
}

// failOver kills a gateway's Node, and logs how long no new connection works. It does not judge that time, as the machine may be busy.
func (s *publicSite) failOver(gateway *lab.Host, service, answer string) {
	fixture.AwaitText(s.lab, func() string { return gateway.Stock("ovs-appctl bfd/show") },
		"Remote Detect Multiplier: 6", "Remote Minimum RX Interval: 200ms", "!State: down", "!State: init")
	s.outside.Hears(service, answer)
	began := time.Now()
	gateway.VSwitchd.Kill()
	gateway.Agent.Kill()

	// One client would wait a second for each SYN that is lost.
	const pause, mostClients = 25 * time.Millisecond, 400
	var clients sync.WaitGroup
	var outage atomic.Int64
	for i := 0; i < mostClients && outage.Load() == 0; i++ {
		clients.Go(func() {
			if _, err := s.outside.Open(service); err == nil {
				outage.CompareAndSwap(0, int64(time.Since(began)))
			}
		})
		time.Sleep(pause)
	}
	clients.Wait()
	s.outside.Hears(service, answer)
	s.Logf("new connections work after %v", time.Duration(outage.Load()))
}

func TestPublicAddresses(t *testing.T) {
	s := newPublicSite(t, "enableExternal: true")
	address := func(number int) string {
		return fixture.Object("OvnEip", fmt.Sprint("a", number), fmt.Sprintf(`v4Ip: 172.20.0.%d, v6Ip: "fd20::%[1]d"`, number))
	}
	rules := address(50) + address(51) + address(60) + fixture.Object("OvnSnatRule", "red", "ovnEip: a51, vpcSubnet: red-net") +
		fixture.Object("OvnFip", "theirs", "ovnEip: a60, vpc: blue, v4Ip: 10.1.0.5") +
		fixture.Object("OvnDnatRule", "db", `ovnEip: a51, ipName: db.red, externalPort: "8080", internalPort: "80"`)
	s.publish(rules, fixture.Object("OvnFip", "web", "ovnEip: a50, ipName: web.red"))
	s.expectRules()

	s.publish(rules)
	s.outside.Hears("tcp 172.20.0.50:80", "silence")
	s.web.Hears(farAway, "outside sees 172.20.0.51")

	t.Log("a distributed address needs no gateway")
	s.publish(rules, fixture.Object("OvnFip", "web", "ovnEip: a50, ipName: web.red, type: distributed"))
	s.outside.Hears("tcp 172.20.0.50:80", "web sees 172.20.0.1")
	s.web.Hears(farAway, "outside sees 172.20.0.50")
	first := s.gatewayOf("blue")
	s.failOver(first, "tcp 172.20.0.60:80", "theirs sees 172.20.0.1")
	for _, gateway := range s.hosts[1:] {
		if gateway != first {
			gateway.VSwitchd.Kill()
		}
	}
	s.outside.Hears("tcp 172.20.0.60:80", "silence")
	s.outside.Hears("tcp 172.20.0.50:80", "web sees 172.20.0.1")
}

func TestNATGateways(t *testing.T) {
	s := newPublicSite(t, `staticRoutes: [{cidr: 0.0.0.0/0, nextHopIP: 10.1.0.254}, {cidr: "::/0", nextHopIP: "fd01::fe"}]`)
	var rules string
	for _, name := range []string{"red", "blue"} {
		rules += fixture.Object("VpcNatGateway", name, fmt.Sprintf(`vpc: %s, subnet: %[1]s-net, lanIp: "10.1.0.254,fd01::fe",
  externalSubnets: [external], selector: ["ovn.kubernetes.io/external-gw: true"]`, name))
	}
	for number, gateway := range map[int]string{50: "red", 51: "red", 60: "blue"} {
		rules += fixture.Object("IptablesEIP", fmt.Sprint("a", number),
			fmt.Sprintf(`natGwDp: %s, externalSubnet: external, v4ip: 172.20.0.%d, v6ip: "fd20::%[2]d"`, gateway, number))
	}
	forward := func(name, inner, port, more string) string {
		return fixture.Object("IptablesDnatRule", name,
			fmt.Sprintf(`eip: a51, internalIp: %q, externalPort: %q, internalPort: "80", %s`, inner, port, more))
	}
	s.publish(rules, fixture.Object("IptablesFIPRule", "web", `eip: a50, internalIp: "10.1.0.5,fd01::5"`),
		fixture.Object("IptablesFIPRule", "theirs", "eip: a60, internalIp: 10.1.0.5"),
		fixture.Object("IptablesSnatRule", "red", `eip: a51, internalCIDR: "10.1.0.0/24,fd01::/64"`),
		forward("db", "10.1.0.6,fd01::6", "8080", ""),
		forward("one", "10.1.0.6", "9090", "type: share"), forward("two", "10.2.0.5", "9090", "type: share"))
	s.expectRules()
	s.outside.Hears("tcp 172.20.0.51:9090", "db sees 172.20.0.1", "more sees 172.20.0.1")

	t.Log("nothing passes untranslated, even with a route")
	s.outside.IP("route add 10.0.0.0/8 via 172.20.0.51")
	s.outside.Hears("tcp 10.1.0.6:80", "silence")
	if s.more.Delivers("", s.outside, "172.20.0.1") || !s.db.Delivers("", s.outside, "172.20.0.1") {
		t.Error("a sender without a rule gets out, or one with a rule does not")
	}

	t.Log("the gateway's Node dies")
	s.failOver(s.gatewayOf("vpc-nat-gw/red"), "tcp 172.20.0.50:80", "web sees 172.20.0.1")
	s.db.Hears(farAway, "outside sees 172.20.0.51")
	s.outside.Hears("tcp [fd20::51]:8080", "db sees fd20::1")
}
