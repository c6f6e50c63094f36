package logical

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

// The rows are as Neutron writes them.
func TestObserveNamesACloudsRows(t *testing.T) {
	t.Parallel()
	for name, tiers := range map[string]fixture.Tiers{
		"all kiln": fixture.AllKiln, "stock central": {DB: lab.Stock, Northd: lab.Stock, HV1: lab.Kiln, HV2: lab.Kiln},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			checkObserveNamesACloudsRows(t, tiers.Build(t))
		})
	}
}

func checkObserveNamesACloudsRows(_ *testing.T, s fixture.Site) {
	const group = "pg_11111111_2222_3333_4444_555555555555"
	s.NB("ls-add blue")
	s.Route("r", "blue", "10.0.0.254/24")
	a := s.HV1.Plug("blue", "a", "10.0.0.1/24").Via("10.0.0.254")
	b := s.HV2.Plug("blue", "b", "10.0.0.2/24")
	b.Serve(80)
	s.NB(`set Logical_Switch_Port a 'external_ids:"neutron:port_name"=laptop' 'external_ids:"neutron:project_id"=tenant' -- ` +
		`set Logical_Switch_Port b 'external_ids:"neutron:port_name"=server'`)
	s.NB("pg-add neutron_pg_drop b -- pg-add %s b", group)
	s.NB("acl-add neutron_pg_drop to-lport 1001 'outport == @neutron_pg_drop && ip' drop")
	s.NB(`--id=@acl create ACL direction=to-lport priority=1002 action=allow-related 'match="outport == @%s && tcp.dst == 80"' `+
		`'external_ids:"neutron:security_group_rule_id"=r1' -- add Port_Group %[1]s acls @acl`, group)
	s.NB("lr-route-add r 203.0.113.0/24 discard")
	s.NB(`create Address_Set name=kiln_observed_ip4 'addresses="10.0.0.0/24"'`)
	s.Sync()
	a.Hears("tcp 10.0.0.2:80", "b sees 10.0.0.1")
	for _, to := range []string{"10.0.0.2:81", "198.51.100.1:80", "203.0.113.1:80"} {
		a.Hears("tcp "+to, "silence")
	}
	databases := fmt.Sprintf("--nb unix:%s --sb unix:%s", s.Path("ovnnb_db.sock"), s.Path("ovnsb_db.sock"))
	fixture.AwaitText(s.Lab, func() string { return s.HV1.Kiln("observe " + databases) },
		"tenant/laptop → server:81 tcp  dropped by the security groups (no ingress rule allows it)  [on hv2",
		"tenant/laptop → 198.51.100.1:80 tcp  dropped by the router r, which has no route to 198.51.100.1  [on hv1",
		"(route 203.0.113.0/24 via discard)", "tenant/laptop → server:80 tcp  allowed", "!1:80 tcp  allowed")
	s.Lab.Await(func() error {
		counts := fixture.Observed(s.Lab, s.HV1, databases+" --rules --rule 'rule r1'").Rules
		if len(counts) != 1 || counts[0].Object != "security group 11111111-2222-3333-4444-555555555555" || counts[0].Packets == 0 {
			return fmt.Errorf("got %+v", counts)
		}
		return nil
	})
	s.ExpectNoProblems()
}

// The forger has no port security, and its packets are dropped only behind a router: on its own host, and on another.
func TestObserveKeepsAForgersFloodApart(t *testing.T) {
	t.Parallel()
	s := fixture.AllKiln.Build(t)
	l, hv3 := s.Lab, s.Chassis("hv3", lab.Kiln)
	for h, types := range map[*lab.Host]string{s.HV1: "geneve,vxlan", s.HV2: "geneve,vxlan", hv3: "vxlan"} {
		h.Stock("ovs-vsctl set open . external_ids:ovn-encap-type=%s", types)
	}
	s.NB("ls-add blue -- ls-add servers -- ls-add red")
	s.Route("r", "blue", "10.0.0.254/24")
	s.Route("r", "servers", "10.0.1.254/24")
	plug := func(h *lab.Host, name, address string) *lab.Workload {
		return h.Plug("blue", name, address).Via("10.0.0.254")
	}
	forger, neighbour, far := plug(s.HV1, "forger", "10.0.0.1/24"), plug(s.HV1, "neighbour", "10.0.0.2/24"), plug(hv3, "far", "10.0.0.3/24")
	server := s.HV2.Plug("servers", "server", "10.0.1.1/24").Via("10.0.1.254")
	tenant, tenantsServer := s.HV1.Plug("red", "tenant", "10.0.2.1/24"), s.HV2.Plug("red", "tenants", "10.0.2.2/24")
	s.NB("acl-add servers to-lport 1000 'outport == \"server\" && udp' drop -- acl-add red to-lport 1000 udp drop")
	s.Sync()
	far.Reaches(server)
	neighbour.Reaches(server)
	tenant.Reaches(tenantsServer)

	nowhere, flood := netip.MustParseAddr("203.0.113.1"), fixture.NewForger(t, l, forger)
	victims := map[string]struct {
		*fixture.Scanner
		to netip.Addr
	}{
		"neighbour": {fixture.NewScanner(t, l, neighbour), nowhere},
		"far":       {fixture.NewScanner(t, l, far), server.IPs()[0]},
		"tenant":    {fixture.NewScanner(t, l, tenant), tenantsServer.IPs()[0]},
	}
	databases := fmt.Sprintf("--sb unix:%s ", s.Path("ovnsb_db.sock"))
	l.Await(func() error {
		// The victims send when the meters are empty. The ping waits for the queues, and shows that verdicts stay.
		const rounds, lastRounds, burst = 150, 20, 30
		for round := range rounds {
			flood.Send(nowhere, burst)
			flood.Send(server.IPs()[0], burst)
			for _, v := range victims {
				if round >= rounds-lastRounds {
					v.Send(v.to, 1)
				}
			}
			forger.Pings("10.0.1.1")
		}
		report := fixture.Observed(l, s.HV1, databases+"--limit 1")
		if fixture.MissedBy(report, "hv1").Drops == 0 || fixture.MissedBy(report, "hv2").Drops == 0 {
			return fmt.Errorf("the flood was too slow: %+v", report.Hosts)
		}
		return nil
	})
	for name, v := range victims {
		l.Await(func() error {
			records := fixture.Observed(l, s.HV1, databases+"--protocol udp --from "+name).Records
			if len(records) != v.Sent() {
				return fmt.Errorf("%d of the %d drops of %s are recorded", len(records), v.Sent(), name)
			}
			return nil
		})
	}
	for _, h := range []*lab.Host{s.HV1, s.HV2} {
		strays := straysOn(h)
		if len(strays) > 0 {
			t.Errorf("%s has found no origin for packets: %s", h.Name, strays)
		}
	}
	s.ExpectNoProblems()
}

// straysOn returns the flows that have reported packets without an origin.
func straysOn(h *lab.Host) (flows []string) {
	for line := range strings.Lines(h.Stock("ovs-ofctl dump-flows br-int table=123")) {
		if strings.Contains(line, "priority=10,") && !strings.Contains(line, "n_packets=0,") {
			flows = append(flows, line)
		}
	}
	return flows
}
