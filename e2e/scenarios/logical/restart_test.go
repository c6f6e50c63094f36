package logical

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

// busyEdge is a gateway on hv1 with NAT and an ACL that keeps a from b. One function ends
// a ping through NAT and expects no loss. The other ends a stream, and expects no break and no leak.
func busyEdge(t *testing.T, s fixture.Site) (endPing func() int, finish func()) {
	a, b, outside := fixture.Edge(s)
	s.NB("lrp-set-gateway-chassis r-ext hv1 -- lr-nat-add r snat 172.16.0.1 10.0.0.0/24")
	s.NB("acl-add blue to-lport 10 'ip4.src == 10.0.0.1 && udp.dst == 99' drop -- acl-add blue to-lport 1 ip allow-related")
	s.Sync()
	b.Hears("tcp 172.16.0.100:80", "outside sees 172.16.0.1")
	ping := b.KeepPinging(outside.IPs()[0].Unmap())
	stream := b.KeepTalking("tcp 172.16.0.100:80", "outside sees 172.16.0.1")
	forbidden, allowed := a.KeepSending(b, "10.0.0.2:99"), a.KeepSending(b, "10.0.0.2:98")
	return ping, func() {
		stream()
		if leaked, passed := forbidden(), allowed(); leaked > 0 || passed == 0 {
			t.Errorf("%d forbidden packets and %d allowed ones came through", leaked, passed)
		}
	}
}

func TestRestartsUnderNATLoseNothingWithOrWithoutDatabases(t *testing.T) {
	t.Parallel()
	s := fixture.AllKiln.Build(t)
	endPing, finish := busyEdge(t, s)
	before := fixture.State(s.HV1) + fixture.State(s.HV2)
	restartNodes := func(until string) {
		for _, h := range []*lab.Host{s.HV1, s.HV2} {
			for _, end := range []func(*lab.Process){func(p *lab.Process) { p.Stop() }, (*lab.Process).Kill} {
				end(h.Agent)
				h.StartKiln()
				h.AwaitOutput("status", until)
			}
		}
		if diff := cmp.Diff(before, fixture.State(s.HV1)+fixture.State(s.HV2)); diff != "" {
			t.Errorf("after restarts until %q:\n%s", until, diff)
		}
	}
	restartNodes("is ready")
	s.Agent.Kill()
	restartNodes("the flows are held")
	s.StartKiln()
	s.AwaitReady()
	s.NB("--wait=hv sync")
	restartNodes("is ready")
	endPing()
	finish()
}

func TestTheLastViewRestoresForwardingButNoGateway(t *testing.T) {
	t.Parallel()
	s := fixture.AllKiln.Build(t)
	a, b, outside := fixture.Edge(s)
	s.NB("lrp-set-gateway-chassis r-ext hv1 -- lr-nat-add r dnat_and_snat 172.16.0.11 10.0.0.1 a 02:00:00:00:00:11")
	s.NB("acl-add blue to-lport 10 'tcp.dst == 80' drop -- acl-add blue to-lport 20 'ip4.src == 172.16.0.100' allow")
	s.Sync()
	outside.Hears("tcp 172.16.0.11:80", "a sees 172.16.0.100")
	outside.Pings("172.16.0.1")

	s.HV1.Agent.Stop()
	s.Agent.Kill()
	s.HV1.StartVSwitchd()
	s.HV1.StartKiln()
	s.HV1.AwaitOutput("status", "restored from the last view")
	b.Hears("udp 10.0.0.1:80", "a sees 10.0.0.2")
	b.Hears("tcp 10.0.0.1:80", "silence")
	a.Pings("10.0.0.254")
	outside.CannotPing("172.16.0.1", "172.16.0.11")

	s.StartKiln()
	s.HV1.AwaitReady()
	outside.Hears("tcp 172.16.0.11:80", "a sees 172.16.0.100")
	outside.Pings("172.16.0.1")
}

func TestARefusedFlowCostsOnlyItself(t *testing.T) {
	t.Parallel()
	s := fixture.AllKiln.Build(t)
	a, b := pair(s)
	s.NB("--wait=hv acl-add blue to-lport 10 'udp.dst == 1' drop")
	table := 0
	for line := range strings.Lines(s.HV2.Flows()) {
		if _, rest, found := strings.Cut(line, "table="); found && strings.Contains(line, "tp_dst=1 ") {
			_, _ = fmt.Sscan(strings.Replace(rest, ",", " ", 1), &table)
		}
	}
	limit := strings.Count(s.HV2.Flows(), fmt.Sprintf("table=%d,", table))
	s.HV2.Stock("ovs-vsctl -- --id=@t create Flow_Table flow_limit=%d overflow_policy=refuse -- set Bridge br-int flow_tables:%d=@t", limit,
		table)
	b.Serve(2000)
	b.Serve(3000)
	s.NB(`acl-add blue to-lport 10 'outport == "b" && udp.dst == 2000' drop`)
	s.NB("--wait=sb sync")
	for line := range strings.Lines(s.SB("--format=csv --data=bare --columns=_uuid,match list Logical_Flow")) {
		if id, match, _ := strings.Cut(line, ","); strings.Contains(match, "udp.dst == 2000") {
			s.HV2.AwaitOutput("status", "Logical_Flow "+id)
			limit = 0
		}
	}
	if limit != 0 {
		t.Error("the ACL has no logical flow")
	}
	c := s.HV2.Plug("blue", "c", "10.0.0.3/24")
	a.Hears("udp 10.0.0.2:2000", "silence")
	a.Hears("udp 10.0.0.2:3000", "b sees 10.0.0.1")
	a.Reaches(b)
	a.Reaches(c)

	t.Log("it goes in once there is room")
	s.HV2.Stock("ovs-vsctl clear Bridge br-int flow_tables")
	s.ExpectNoProblems()
	a.Hears("udp 10.0.0.2:2000", "silence")
}

func TestMigrationFromStockAndBack(t *testing.T) {
	t.Parallel()
	s := fixture.Tiers{DB: lab.Stock, Northd: lab.Stock, HV1: lab.Stock, HV2: lab.Stock}.Build(t)
	endPing, finish := busyEdge(t, s)
	keys := func() string {
		return lab.Sorted(s.SB("--format=csv --columns=_uuid,tunnel_key list Datapath_Binding") +
			s.SB("--format=csv --columns=_uuid,tunnel_key,chassis list Port_Binding"))
	}
	before := keys()
	fixture.MoveToKilnAndBack(s, []*lab.Host{s.HV1, s.HV2}, func(step string) {
		if diff := cmp.Diff(before, keys()); diff != "" {
			t.Fatalf("with %s, keys or claims changed:\n%s", step, diff)
		}
	}, func() { endPing() })
	finish()
}
