package logical

import (
	"flag"
	"fmt"
	"net/netip"
	"testing"

	"kiln/e2e/fixture"
	"kiln/e2e/lab"
	"kiln/e2e/stock"
)

func TestRoutesAreAnnouncedAndLearned(t *testing.T) {
	fixture.InEveryMix(t, func(t *testing.T, s fixture.Site) {
		a, _, outside := fixture.Edge(s)
		outside.IP("addr add 10.99.0.1/32 dev lo", "addr add fd99::1/128 dev lo", "route add 10.0.0.0/24 via 172.16.0.1",
			"route add fd00::/64 via fd16::1")
		s.NB("set Logical_Router r options:chassis=hv1 options:requested-tnl-key=77 options:dynamic-routing=true " +
			"options:dynamic-routing-redistribute=connected,static -- lr-route-add r 10.50.0.0/16 10.0.0.1")
		table := func(h *lab.Host) func() string {
			return func() string { return h.Shell("ip route show table all proto 84") }
		}
		fixture.AwaitText(s.Lab, table(s.HV1), "blackhole 10.0.0.0/24 table 77 metric 1000", "blackhole fd00::/64",
			"blackhole 10.50.0.0/16")
		fixture.AwaitText(s.Lab, table(s.HV2), "!blackhole")
		s.NB("set Logical_Router_Port r-blue options:dynamic-routing-redistribute=connected-as-host")
		fixture.AwaitText(s.Lab, table(s.HV1), "10.0.0.1 table 77 metric 100 ", "10.0.0.2 table 77 metric 1000", "!10.0.0.0/24", "!10.50.")

		t.Log("what a routing daemon writes into the table is used, and a static route wins over that")
		if s.Makers.HV1 == lab.Stock { // it learns each route for every port, whatever its next hop
			s.NB("set Logical_Router_Port r-blue options:dynamic-routing-no-learning=true")
			outside.Pings("fd16::1") // and it asks the wrong group for such a next hop
		}
		a.CannotPing("10.99.0.1")
		s.HV1.IP("link set br-ex up", "route add 10.99.0.0/16 via 172.16.0.100 dev br-ex onlink table 77 proto bgp",
			"route add fd99::/64 via fd16::100 dev br-ex onlink table 77 proto bgp")
		s.Eventually(s.SB, "list Learned_Route", "10.99.0.0/16")
		a.Pings("10.99.0.1", "fd99::1")
		s.NB("lr-route-add r 10.99.0.0/16 discard")
		s.Sync()
		a.CannotPing("10.99.0.1")
		s.NB("lr-route-del r 10.99.0.0/16")
		if s.Makers.HV1 == lab.Kiln {
			rows, finish := s.SB("list Learned_Route"), a.KeepPinging(netip.MustParseAddr("10.99.0.1"))
			s.HV1.Agent.Stop()
			s.HV1.StartKiln()
			s.Sync()
			finish()
			fixture.ExpectText(t, lab.Sorted(s.SB("list Learned_Route")), lab.Sorted(rows))
		}
		s.HV1.IP("route del 10.99.0.0/16 table 77")
		s.Eventually(s.SB, "list Learned_Route", "!10.99.")
		s.Sync()
		a.CannotPing("10.99.0.1")

		t.Log("the routes move with the gateway")
		s.NB("remove Logical_Router r options chassis -- lrp-set-gateway-chassis r-ext hv2")
		fixture.AwaitText(s.Lab, table(s.HV2), "blackhole 172.16.0.0/24")
		if !s.Makers.HV1.IsOldest() { // it leaves its routes behind
			fixture.AwaitText(s.Lab, table(s.HV1), "!blackhole")
		}
		s.Eventually(s.SB, "--bare --columns=ip_prefix find Learned_Route logical_port="+s.SB("get Port_Binding r-ext _uuid"), "!fd99")
		s.NB("remove Logical_Router r options dynamic-routing")
		fixture.AwaitText(s.Lab, table(s.HV2), "!blackhole")
	})
}

// routingDaemon gives the router's port r-ext to a workload on hv1, for BGP.
func routingDaemon(s fixture.Site) *lab.Workload {
	daemon := s.Lab.Workload("daemon", "172.16.0.1/24")
	daemon.MAC = lab.MACOf("r-ext")
	s.NB("lsp-add ext daemon -- lsp-set-addresses daemon unknown -- set Logical_Router r options:chassis=hv1 -- " +
		"set Logical_Router_Port r-ext options:routing-protocol-redirect=daemon options:routing-protocols=BGP,BFD")
	return daemon
}

func TestARoutingDaemonSpeaksForARoutersPort(t *testing.T) {
	fixture.InEveryMix(t, func(_ *testing.T, s fixture.Site) {
		_, _, outside := fixture.Edge(s)
		daemon := routingDaemon(s)
		s.HV1.Bind(daemon)
		for _, port := range []int{179, 3784, 80} {
			daemon.Serve(port)
		}
		outside.Serve(179)
		outside.Hears("tcp 172.16.0.1:179", "daemon sees 172.16.0.100")
		outside.Hears("udp 172.16.0.1:3784", "daemon sees 172.16.0.100")
		daemon.Hears("tcp 172.16.0.100:179", "outside sees 172.16.0.1")
		outside.Hears("udp 172.16.0.1:80", "silence")
		outside.Pings("172.16.0.1")
	})
}

var hasVRFs = flag.Bool("vrfs", false, "the kernel has VRFs, as that of `make test-vm` does")

func TestFRRExchangesARoutersRoutesInItsVRF(t *testing.T) {
	if !*hasVRFs {
		t.Skip("it runs with -vrfs")
	}
	s := fixture.AllKiln.Build(t)
	a, _, outside := fixture.Edge(s)
	outside.IP("addr add 10.99.0.1/32 dev lo")
	daemon := routingDaemon(s)
	s.NB("set Logical_Router r options:dynamic-routing=true options:dynamic-routing-vrf-id=77 -- set Logical_Router_Port r-blue " +
		"options:dynamic-routing-redistribute=connected -- set Logical_Router_Port r-ext options:dynamic-routing-maintain-vrf=true")
	links := func() string { return s.HV1.IP("link show") }
	fixture.AwaitText(s.Lab, links, "ovnvrf77")
	s.HV1.Stock("ovs-vsctl add-port br-int daemon -- set interface daemon type=internal external_ids:iface-id=daemon 'mac=\"%v\"'",
		daemon.MAC)
	s.HV1.IP("link set daemon master ovnvrf77 up", "addr add 172.16.0.1/24 dev daemon")
	const bgp = `router bgp %d %s
 bgp router-id %s
 no bgp ebgp-requires-policy
 neighbor %s remote-as external
 neighbor %[4]s timers connect 2
 address-family ipv4 unicast
  redistribute %s`
	s.HV1.Itself().StartFRR("bgpd", fmt.Sprintf(bgp, 65001, "vrf ovnvrf77", "172.16.0.1", "172.16.0.100", "kernel"))
	outside.StartFRR("bgpd", fmt.Sprintf(bgp, 65002, "", "172.16.0.100", "172.16.0.1", "connected"))
	routes := func() string { return outside.IP("route show") }
	fixture.AwaitText(s.Lab, routes, "10.0.0.0/24")
	a.Pings("10.99.0.1")
	s.NB("remove Logical_Router_Port r-blue options dynamic-routing-redistribute")
	fixture.AwaitText(s.Lab, routes, "!10.0.0.0/24")
	s.NB("remove Logical_Router r options dynamic-routing")
	fixture.AwaitText(s.Lab, links, "!ovnvrf77")
	s.ExpectNoProblems()
}

func TestStocksInterconnectJoinsAKilnSiteToAStockOne(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	sites := []*lab.Central{l.Central(lab.Kiln, lab.Kiln), l.Central(lab.Stock, lab.Stock)}
	shared := l.Host("shared")
	for _, db := range []string{"nb", "sb"} {
		file := shared.Path(db + ".db")
		shared.Stock("ovsdb-tool create %s %s", file, stock.Path("share", "ovn", "ovn-ic-"+db+".ovsschema"))
		shared.StartStock(db, "ovsdb-server", file, "--remote=punix:"+shared.Path("ovn_ic_"+db+"_db.sock"))
	}
	l.Await(func() error { _, err := shared.TryStock("ovn-ic-nbctl --may-exist ts-add transit"); return err })
	var ends []*lab.Workload
	for i, site := range sites {
		h, router := site.Chassis(fmt.Sprint("hv", i), []lab.Maker{lab.Kiln, lab.Stock}[i]), fmt.Sprint("r", i)
		h.Stock("ovs-vsctl set open . external_ids:ovn-is-interconn=true")
		site.NB("set NB_Global . name=site%d options:ic-route-adv=true options:ic-route-learn=true -- ls-add own", i)
		site.StartStock("ovn-ic", "ovn-ic", "--ic-nb-db=unix:"+shared.Path("ovn_ic_nb_db.sock"),
			"--ic-sb-db=unix:"+shared.Path("ovn_ic_sb_db.sock"))
		site.NB("wait-until Logical_Switch transit")
		site.Route(router, "own", fmt.Sprintf("10.%d.0.254/24", i))
		site.Route(router, "transit", fmt.Sprintf("100.88.0.%d/24", i+1))
		site.NB("lrp-set-gateway-chassis %s-transit %s", router, h.Name)
		ends = append(ends, h.Plug("own", fmt.Sprint("w", i), fmt.Sprintf("10.%d.0.1/24", i)).Via(fmt.Sprintf("10.%d.0.254", i)))
	}
	ends[0].Reaches(ends[1])
	ends[1].Reaches(ends[0])
	sites[0].NB("set NB_Global . options:ic-route-learn=false")
	fixture.AwaitText(l, func() string { return sites[0].NB("lr-route-list r0") }, "!10.1.0.0/24")
	sites[0].Sync()
	ends[0].CannotPing("10.1.0.1")
	fixture.Site{Lab: l}.ExpectNoProblems()
}
