package logical

import (
	"fmt"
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
