package logical

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

func pair(s fixture.Site) (a, b *lab.Workload) {
	s.NB("ls-add blue")
	return s.HV1.Plug("blue", "a", "10.0.0.1/24"), s.HV2.Plug("blue", "b", "10.0.0.2/24")
}

func TestRestartsLoseNoPacketAndChangeNoFlow(t *testing.T) {
	t.Parallel()
	s := fixture.AllKiln.Build(t)
	a, b := pair(s)
	flows, logical, finish := s.HV1.Flows(), s.SB("list Logical_Flow"), a.KeepPinging(b.IPs()[0])
	for _, h := range []*lab.Host{s.HV1, s.Host} {
		if status := h.Agent.Stop(); status != 0 {
			t.Errorf("%s ended with status %d", h.Name, status)
		}
		h.StartKiln()
		h.AwaitReady()
		h.Agent.Kill()
		h.StartKiln()
		h.AwaitReady()
	}
	s.NB("--wait=hv sync")
	finish()
	if diff := cmp.Diff(flows, s.HV1.Flows()); diff != "" || len(logical) != len(s.SB("list Logical_Flow")) {
		t.Errorf("the flows changed:\n%s", diff)
	}
}

func TestKilnAndStockTakeOverFromEachOther(t *testing.T) {
	t.Parallel()
	s := fixture.Tiers{DB: lab.Kiln, Northd: lab.Kiln, HV1: lab.Stock, HV2: lab.Kiln}.Build(t)
	a, b := pair(s)
	tunnel := func() string { return s.HV1.Stock("ovs-vsctl --bare --columns=_uuid find interface type=geneve") }
	before, finish := tunnel(), a.KeepPinging(b.IPs()[0])
	s.HV1.Agent.Kill()
	s.HV1.StartAgent(lab.Kiln)
	s.NB("--wait=hv sync")
	finish()
	if strings.Count(s.HV1.Flows(), "actions=note:") != strings.Count(s.HV1.Flows(), "actions=") || tunnel() != before {
		t.Errorf("the tunnel is new, or stock's flows are left:\n%s", s.HV1.Flows())
	}
	s.HV1.Agent.Stop()
	s.HV1.StartAgent(lab.Stock)
	s.Sync()
	a.Reaches(b)
}

func TestKilnsAndStocksNorthdTakeOverFromEachOther(t *testing.T) {
	t.Parallel()
	s := fixture.Tiers{DB: lab.Stock, Northd: lab.Stock, HV1: lab.Kiln, HV2: lab.Kiln}.Build(t)
	a, b := pair(s)
	s.Route("r", "blue", "10.0.0.254/24")
	s.Sync()
	tables := []string{"Port_Binding", "Multicast_Group", "IP_Multicast", "Datapath_Binding _uuid tunnel_key"}
	if !lab.Stock.IsOldest() { // kiln writes these as 26.03 does
		tables = append(tables, "Datapath_Binding", "RBAC_Permission")
	}
	kept := func() (rows string) {
		for _, table := range tables {
			rows += s.Stock("ovsdb-client dump unix:%s OVN_Southbound %s", s.Path("ovnsb_db.sock"), table)
		}
		return rows
	}
	before, finish := kept(), a.KeepPinging(b.IPs()[0])
	s.StartKiln("--role=northd", "--nb=unix:"+s.Path(fixture.NBSocket), "--sb=unix:"+s.Path("ovnsb_db.sock"))
	s.AwaitOutput("status", "standby")
	s.StockNorthd.Stop()
	s.NB("--wait=hv sync")
	if diff := cmp.Diff(before, kept()); diff != "" || strings.Contains(s.SB("lflow-list"), "ls_in_acl_hint") {
		t.Errorf("stock's flows are left, or other rows changed (-stock +kiln):\n%s", diff)
	}
	s.ExpectNoProblems()
	s.Agent.Stop()
	s.StartStock("ovn-northd", "ovn-northd")
	s.NB("--wait=hv sync")
	finish()
	a.Pings("10.0.0.254")
}

func TestTheNodeRepairsItsBridge(t *testing.T) {
	t.Parallel()
	s := fixture.AllKiln.Build(t)
	a, b := pair(s)
	flows := s.HV1.Flows()
	s.HV1.Stock("ovs-ofctl del-flows br-int table=65")
	s.HV1.Stock("ovs-ofctl add-flow br-int priority=999,actions=drop")
	s.Lab.Await(func() error {
		if diff := cmp.Diff(flows, s.HV1.Flows()); diff != "" {
			return errors.New(diff)
		}
		return nil
	})
	s.HV1.Stock("ovs-vsctl del-port ovn-hv2-0")
	a.Reaches(b)

	t.Log("ovs-vswitchd restarts while the Southbound is down")
	s.Agent.Kill()
	s.HV1.AwaitOutput("status", "SouthboundConnected")
	s.HV1.StartVSwitchd()
	a.Reaches(b)
}

func TestFlowsOutliveASouthboundThatIsLost(t *testing.T) {
	t.Parallel()
	s := fixture.AllKiln.Build(t)
	a, b := pair(s)
	finish := a.KeepPinging(b.IPs()[0])
	s.Agent.Kill()
	s.Lab.Check(os.RemoveAll(s.Path("data")))
	s.StartKiln()
	for _, h := range []*lab.Host{s.HV1, s.HV2} {
		h.AwaitOutput("status", "the Southbound is a new one")
	}
	finish()
	s.NB("--wait=hv ls-add blue -- lsp-add blue a -- lsp-set-addresses a '%s' -- lsp-add blue b -- lsp-set-addresses b '%s'", a.Station(),
		b.Station())
	s.HV1.AwaitReady()
	a.Reaches(b)

	t.Log("a deletion in the same Southbound is obeyed")
	s.NB("lsp-del b")
	s.Sync()
	a.CannotReach(b)
}

func TestANewSouthboundThatLacksAPortIsFollowedOnceAccepted(t *testing.T) {
	t.Parallel()
	s := fixture.AllKiln.Build(t)
	a, b := pair(s)
	s.Agent.Kill()
	s.Lab.Check(os.RemoveAll(s.Path("data")))
	s.StartKiln()
	s.AwaitReady()
	s.NB("ls-add blue -- lsp-add blue a -- lsp-set-addresses a '%s'", a.Station())
	s.HV2.AwaitOutput("status", "the Southbound is a new one")
	if !strings.Contains(s.HV2.Flows(), lab.MACOf(b.Name).String()) {
		t.Error("the flows of b are not held")
	}
	s.NB("set NB_Global . nb_cfg=1")
	s.SB("wait-until Chassis_Private hv1 nb_cfg=1")
	s.NB("--wait=sb sync")
	if installed := strings.TrimSpace(s.NB("get NB_Global . hv_cfg")); installed != "0" {
		t.Errorf("hv_cfg is %s while hv2 holds its old flows", installed)
	}
	s.HV2.Kiln("chassis accept")
	s.HV2.AwaitReady()
	s.Sync()
	a.CannotReach(b)
	a.Reaches(s.HV2.Plug("blue", "c", "10.0.0.3/24"))
}

func TestAChassisHasOnlyTheDatapathsThatItNeeds(t *testing.T) {
	t.Parallel()
	s := fixture.AllKiln.Build(t)
	s.NB("ls-add blue -- ls-add green -- set Logical_Switch green other_config:requested-tnl-key=77")
	s.Route("r", "blue", "10.1.0.254/24")
	s.HV1.Plug("blue", "a", "10.1.0.1/24")
	s.HV2.Plug("green", "b", "10.2.0.1/24")
	hasGreen := func() bool { s.Sync(); return strings.Contains(s.HV1.Flows(), "metadata=0x4d") }
	before := hasGreen()
	s.Route("r", "green", "10.2.0.254/24")
	linked := hasGreen()
	s.NB("lsp-del green-r")
	if after := hasGreen(); before || !linked || after {
		t.Errorf("hv1 has the other switch's flows: before the link %t, with it %t, after it %t", before, linked, after)
	}
}

// Stock northd passes an ACL's match on as it is, so this tries compiled
// conjunctions, sets and conntrack on real packets.
func TestStocksACLsRunOnKilnsNode(t *testing.T) {
	t.Parallel()
	s := fixture.Tiers{DB: lab.Kiln, Northd: lab.Stock, HV1: lab.Kiln, HV2: lab.Kiln}.Build(t)
	a, b := pair(s)
	c := s.HV2.Plug("blue", "c", "10.0.0.3/24")
	var listed []string
	for i := range 20 {
		listed = append(listed, fmt.Sprint("10.0.0.", 100+i))
	}
	s.NB("create Address_Set name=listed addresses=10.0.0.1,%s -- pg-add servers b", strings.Join(listed, ","))
	s.NB("acl-add servers to-lport 100 'outport == @servers && ip4.src == $listed && 1024 <= udp.dst <= 65534' drop")
	s.NB("acl-add blue to-lport 100 'ip4.src == 10.0.0.9 && no.such.field' drop")
	s.Sync()
	fixture.ExpectText(t, s.HV2.Flows(), "conjunction(")
	if a.Delivers("10.0.0.1", b, "10.0.0.2") || !c.Delivers("10.0.0.3", b, "10.0.0.2") || !a.Delivers("10.0.0.1", c, "10.0.0.3") {
		t.Error("the ACL drops the wrong packets")
	}
	a.Reaches(b)
	s.HV2.AwaitOutput("status", `not "no.such.field"`)
}
