package logical

import (
	"strings"
	"testing"

	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

func TestEachChassisFillsInItsTemplates(t *testing.T) {
	fixture.InEveryMix(t, func(t *testing.T, s fixture.Site) {
		a, b, outside := fixture.Edge(s)
		variables := func(chassis, values string) {
			if s.NB("--bare --columns=_uuid find Chassis_Template_Var chassis=%s", chassis) == "" {
				s.NB("create Chassis_Template_Var chassis=%s", chassis)
			}
			s.NB("set Chassis_Template_Var %s %s", s.NB("--bare --columns=_uuid find Chassis_Template_Var chassis=%s", chassis), values)
			s.Sync()
		}
		variables("hv1", `'variables={vip="10.96.0.1",port="81",backends="10.0.0.2:80",`+
			`vip6="fd96::1",backend6="[fd00::2]",shut="10.0.0.9"}'`)
		variables("hv2", `'variables={vip="10.96.0.2",port="82",backends="10.0.0.1:80",`+
			`vip6="fd96::2",backend6="[fd00::1]",shut="10.0.0.9"}'`)
		s.NB("--template lb-add four ^vip:^port ^backends tcp ipv4 -- ls-lb-add blue four")
		s.NB("--template lb-add six ^vip6:81 ^backend6:80 udp ipv6 -- ls-lb-add blue six")
		a.Hears("tcp 10.96.0.1:81", "b sees 10.0.0.1")
		a.Hears("udp [fd96::1]:81", "b sees fd00::1")
		b.Hears("tcp 10.96.0.2:82", "a sees 10.0.0.2")
		b.Hears("tcp 10.96.0.1:81", "silence")

		t.Log("a value changes, to a list with the client itself")
		variables("hv1", `'variables:backends="10.0.0.1:80,10.0.0.2:80"'`)
		a.Hears("tcp 10.96.0.1:81", "a sees 10.96.0.1", "b sees 10.0.0.1")

		if !s.Makers.Northd.IsOldest() {
			t.Log("on a gateway router, as for a node port")
			variables("hv2", "variables:vip=172.16.0.1")
			s.NB("set Logical_Router r options:chassis=hv2 -- lr-lb-add r four")
			outside.Hears("tcp 172.16.0.1:82", "a sees 172.16.0.100")
		}

		t.Log("in an ACL")
		s.NB("acl-add blue to-lport 10 'ip4.src == ^shut && icmp4' drop")
		s.Sync()
		a.Pings("10.0.0.2")
		variables("hv2", "variables:shut=10.0.0.1")
		a.CannotPing("10.0.0.2")
	})
}

func TestAVariableWithoutAValueOpensNothing(t *testing.T) {
	t.Parallel()
	s := fixture.AllKiln.Build(t)
	a, b := pair(s)
	s.NB(`acl-add blue to-lport 10 'outport == "b" && ip4.src != ^friend' drop`)
	s.Sync()
	a.CannotPing("10.0.0.2")
	s.HV2.AwaitOutput("status", "the template variable friend")
	s.NB("create Chassis_Template_Var chassis=hv2 variables:friend=10.0.0.1 -- " +
		"create Chassis_Template_Var chassis=hv1 variables:friend=10.0.0.7")
	a.Reaches(b)

	t.Log("a port's name stays text")
	s.NB("lsp-add blue ^friend -- lsp-set-addresses ^friend '%v 10.0.0.3'", lab.MACOf("c"))
	c := s.HV2.AddPort("br-int", s.Lab.Workload("c", "10.0.0.3/24"), "-- set interface %[1]s external_ids:iface-id=^friend")
	b.Pings("10.0.0.1")
	a.Reaches(c)
	s.ExpectNoProblems()
}

func TestAVIPWithoutBackendsRaisesAnEvent(t *testing.T) {
	fixture.InEveryMix(t, func(t *testing.T, s fixture.Site) {
		a, _, _ := fixture.Edge(s)
		s.NB("--event lb-add idle 10.96.0.1:80 '' tcp -- ls-lb-add blue idle -- lb-add quiet 10.96.0.2:80 10.0.0.2:80 -- " +
			`set Load_Balancer quiet 'vips={"10.96.0.2:80"=""}' -- ls-lb-add blue quiet`)
		s.Sync()
		events := func() string {
			a.Ask("tcp 10.96.0.2:80")
			a.Ask("tcp 10.96.0.1:80")
			return s.SB("list Controller_Event")
		}
		row := s.NB("--bare --columns=_uuid find Load_Balancer name=idle")
		fixture.AwaitText(s.Lab, events, `{load_balancer="`+row+`", protocol=tcp, vip="10.96.0.1:80"}`)
		all := s.SB("list Controller_Event")
		fixture.ExpectText(t, all, "empty_lb_backends", s.SB("get Chassis hv1 _uuid"))
		if strings.Contains(all, "10.96.0.2") {
			t.Errorf("a load balancer without the option has an event:\n%s", all)
		}
		s.NB(`set Load_Balancer idle 'vips={"10.96.0.1:80"="10.0.0.2:80"}'`)
		a.Hears("tcp 10.96.0.1:80", "b sees 10.0.0.1")
	})
}

func TestAnACLThatAllowsAVIPAllowsAllOfItsConnections(t *testing.T) {
	fixture.InEveryMix(t, func(t *testing.T, s fixture.Site) {
		if s.Makers.Northd == lab.Stock { // its ACLs see the backend from the second packet on
			return
		}
		a, _, _ := fixture.Edge(s)
		s.NB("lb-add web 10.96.0.1:81 10.0.0.2:80 -- lb-add web [fd96::1]:81 [fd00::2]:80 -- ls-lb-add blue web")
		s.NB(`acl-add blue from-lport 20 'inport == "a" && (ip4.dst == 10.96.0.1 || ip6.dst == fd96::1) && tcp.dst == 81' allow-related`)
		s.NB(`acl-add blue from-lport 10 'inport == "a" && ip' drop`)
		a.Hears("tcp 10.96.0.1:81", "b sees 10.0.0.1")
		a.Hears("tcp [fd96::1]:81", "b sees fd00::1")
		a.Hears("tcp 10.0.0.2:80", "silence")
		open := fixture.Must(a.Open("tcp 10.96.0.1:81"))
		fixture.ExpectText(t, lab.Hear(open), "b sees")
		s.NB("acl-add blue from-lport 30 'ip4.dst == 10.96.0.1' drop")
		s.Sync()
		fixture.ExpectText(t, lab.Hear(open), "silence")
	})
}

func TestADropOutlastsEveryBadValueOfItsVariable(t *testing.T) {
	t.Parallel()
	s := fixture.AllKiln.Build(t)
	a, b := pair(s)
	b.Serve(80)
	row := s.NB(`create Chassis_Template_Var chassis=hv2 'variables={list="10.0.0.7,10.0.0.1"}'`)
	s.NB(`acl-add blue to-lport 10 'outport == "b" && udp && ip4.src == {^list}' drop`)
	expectDropped := func() {
		t.Helper()
		s.Sync()
		a.Hears("udp 10.0.0.2:80", "silence")
		a.Hears("tcp 10.0.0.2:80", "b sees 10.0.0.1")
	}
	expectDropped()
	for _, value := range []string{"10.0.0.1x", "", "fd00::1", "^list", "$none"} {
		s.NB(`set Chassis_Template_Var %s 'variables:list="%s"'`, row, value)
		expectDropped()
		s.HV2.AwaitOutput("status", "its last good flows stay")
		s.NB(`set Chassis_Template_Var %s variables:list=10.0.0.1`, row)
		s.Sync()
	}
	s.NB("remove Chassis_Template_Var %s variables list", row)
	expectDropped()
	s.NB(`set Chassis_Template_Var %s variables:list=10.0.0.7 variables:bad=junk`, row)
	a.Reaches(b)

	t.Log("with nothing to keep, it closes")
	s.NB(`acl-add blue to-lport 11 'outport == "b" && udp && ip4.src == ^bad' drop`)
	expectDropped()

	t.Log("a set's member may have blanks around it")
	s.NB(`acl-del blue -- create Address_Set name=shut 'addresses=" 10.0.0.1 "' -- ` +
		`acl-add blue to-lport 12 'outport == "b" && udp && ip4.src == $shut' drop`)
	expectDropped()
}
