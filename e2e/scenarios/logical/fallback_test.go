package logical

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"kiln/e2e/eventually"
	"kiln/e2e/fixture"
	"kiln/e2e/lab"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

func isMarkedInstalled(h *lab.Host, port string) bool {
	return strings.Contains(h.Stock("ovs-vsctl get interface %s external_ids", port), "ovn-installed")
}

func TestDropsOverVeryLargeSets(t *testing.T) {
	t.Parallel()
	s := fixture.AllKiln.Build(t)
	s.NB("ls-add blue")
	listed, other := s.HV1.Plug("blue", "listed", "10.0.0.1/24"), s.HV1.Plug("blue", "other", "10.0.0.2/24")
	server := s.HV1.Plug("blue", "server", "10.0.0.3/24")
	server.Serve(22)
	server.Serve(24)
	addresses := []string{"10.0.0.1"}
	for ip := netip.MustParseAddr("11.0.0.0"); len(addresses) < 201_000; ip = ip.Next().Next() {
		addresses = append(addresses, ip.String())
	}
	table := nb.AddressSetTable
	s.WriteNorth(t, ovsdb.Insert(table.Table.Name, ovsdb.NewUUID(), table.Name.Is("many"), table.Addresses.Is(addresses...)))
	s.NB(`acl-add blue to-lport 10 'outport == "server" && ip4.src == $many && udp.dst == {22, 23}' drop`)
	s.Sync()
	listed.Hears("udp 10.0.0.3:22", "silence")
	listed.Hears("udp 10.0.0.3:24", "server sees 10.0.0.1")
	other.Hears("udp 10.0.0.3:22", "server sees 10.0.0.2")
	s.ExpectNoProblems()
	if strings.Contains(s.HV1.Agent.Log(), "does not answer") {
		t.Error("a busy Open vSwitch was taken for dead")
	}
}

// Stock northd passes a faulty match on, so the node is on its own.
func TestTheNodeKeepsAFlowsLastGoodVersionOrCloses(t *testing.T) {
	t.Parallel()
	s := fixture.Tiers{DB: lab.Kiln, Northd: lab.Stock, HV1: lab.Kiln, HV2: lab.Kiln}.Build(t)
	a, b := pair(s)
	b.Serve(22)
	b.Serve(80)
	s.NB("lsp-add blue late -- lsp-set-addresses late unknown -- pg-add servers b late")
	s.NB("acl-add servers to-lport 10 'outport == @servers && udp.dst == 22' drop")
	s.Sync()
	acl := s.NB("--bare --columns=_uuid list ACL")
	s.HV2.Agent.Stop()
	s.NB(`--wait=sb set ACL %s 'match="outport == @servers && udp.dst == {22, 80"'`, acl)
	for restarts := range 2 {
		if restarts > 0 {
			s.HV2.Agent.Stop()
		}
		s.HV2.StartKiln()
		s.Sync()
		s.HV2.AwaitOutput("status", "(for the Northbound row "+acl[:8]+"): its last good flows stay")
		a.Hears("udp 10.0.0.2:22", "silence")
		a.Hears("udp 10.0.0.2:80", "b sees 10.0.0.1")
	}

	t.Log("only a port that it would guard is held up")
	s.HV2.Connect(s.Lab.Workload("late", "10.0.0.4/24"))
	c := s.HV2.Plug("blue", "c", "10.0.0.3/24")
	c.Serve(80)
	s.HV2.AwaitOutput("status", `"late": it is not marked as installed`)
	if isMarkedInstalled(s.HV2, "late") || !isMarkedInstalled(s.HV2, "b") || s.NB("get Logical_Switch_Port late up") != "false" {
		t.Error("the wrong ports are marked")
	}

	t.Log("a new one closes")
	s.NB("acl-del servers")
	s.NB("wait-until Logical_Switch_Port late up=true")
	s.NB("--wait=hv acl-add servers to-lport 10 'outport == @servers && udp.dst == {22' drop")
	a.Hears("udp 10.0.0.2:80", "silence")
	a.Hears("tcp 10.0.0.2:80", "b sees 10.0.0.1")
	a.Hears("udp 10.0.0.3:80", "c sees 10.0.0.1")
}

func TestAFlowThatIsChangedInPlaceIsPutRight(t *testing.T) {
	t.Parallel()
	s := fixture.AllKiln.Build(t)
	a, b := pair(s)
	flows := s.HV2.Flows()
	s.HV2.Stock("ovs-ofctl mod-flows br-int table=65,actions=drop")
	eventually.True(t, "the flows are as they were", func() bool { return s.HV2.Flows() == flows })
	a.Reaches(b)
}

func TestIPsecClosesTheTunnels(t *testing.T) {
	if lab.Datapath() == "system" {
		t.Skip("it needs a host that cannot encrypt")
	}
	t.Parallel()
	s := fixture.AllKiln.Build(t)
	a, b := pair(s)
	c := s.HV1.Plug("blue", "c", "10.0.0.3/24")
	s.NB("--wait=hv set NB_Global . ipsec=true")
	s.HV1.AwaitOutput("status", "this host cannot encrypt")
	a.CannotReach(b)
	a.Reaches(c)
	s.NB("--wait=hv set NB_Global . ipsec=false")
	a.Reaches(b)
}

func TestALoadBalancerPastOneGroupsSize(t *testing.T) {
	t.Parallel()
	const backends = 4001
	s := fixture.AllKiln.Build(t)
	user, near, _ := farm(s)
	s.NB("lr-route-add r 10.7.0.0/16 10.0.0.2")
	s.NB("--wait=hv lb-add wide 10.96.0.1:80 %s udp -- ls-lb-add blue wide", fixture.ListOf(backends, ",", func(i int) string {
		return nthIP("10.7", i) + ":80"
	}))
	s.HV1.Agent.Stop()
	s.HV1.StartKiln()
	s.HV1.AwaitReady()
	s.ExpectNoProblems()
	wire, found := near.Wire(), map[byte]bool{}
	sendDatagrams(user, lab.MACOf("r-blue"), "10.96.0.1", 1000, 100)
	for _, p := range wire.All("DstIP=10.7.") {
		found[p.NetworkLayer().NetworkFlow().Dst().Raw()[2]] = true
	}
	if len(found) < backends/256-2 {
		t.Errorf("the connections go only to %v", found)
	}
	fixture.ExpectText(t, s.HV1.Stock("ovs-ofctl -O OpenFlow15 dump-group-stats br-int"), fmt.Sprint("bucket", backends/2, ":"))
}
