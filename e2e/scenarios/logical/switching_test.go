package logical

import (
	"fmt"
	"strings"
	"testing"

	"kiln/e2e/fixture"
	"kiln/e2e/lab"
)

func TestSwitching(t *testing.T) {
	fixture.InEveryMix(t, func(t *testing.T, s fixture.Site) {
		s.NB("ls-add blue -- ls-add red")
		a := s.HV1.Plug("blue", "a", "10.0.0.1/24", "fd00::1/64")
		b := s.HV1.Plug("blue", "b", "10.0.0.2/24", "fd00::2/64")
		c := s.HV2.Plug("blue", "c", "10.0.0.3/24", "fd00::3/64")
		stranger := s.HV2.Plug("red", "stranger", "10.0.0.4/24", "fd00::4/64")
		a.Reaches(b)
		a.Reaches(c)
		a.CannotReach(stranger)

		t.Log("the switch answers for a port that is plugged in nowhere")
		s.NB("lsp-add blue absent -- lsp-set-addresses absent '02:00:00:00:00:09 10.0.0.9 fd00::9'")
		s.Sync()
		s.Lab.Await(func() error {
			a.CannotPing("10.0.0.9", "fd00::9")
			if neighbors := a.IP("neigh"); strings.Count(neighbors, "02:00:00:00:00:09") != 2 {
				return fmt.Errorf("a knows only:\n%s", neighbors)
			}
			return nil
		})

		t.Log("flooding finds a port with unknown addresses, which is then learned")
		hidden := s.Lab.Workload("hidden", "10.0.0.5/24", "fd00::5/64")
		s.NB("lsp-add blue hidden -- lsp-set-addresses hidden unknown")
		s.HV2.Bind(hidden)
		a.Reaches(hidden)
		s.Lab.Await(func() error { return fixture.Lacks(s.SB("list FDB"), hidden.MAC.String()) })
		c.Reaches(hidden)

		t.Log("a disabled port")
		s.NB("lsp-set-enabled c disabled")
		s.Sync()
		if a.Delivers("10.0.0.1", c, "10.0.0.3") || c.Delivers("10.0.0.3", a, "10.0.0.1") {
			t.Error("it passes packets")
		}
		s.NB("lsp-set-enabled c enabled")
		a.Reaches(c)
	})
}

func TestPortSecurity(t *testing.T) {
	fixture.InEveryMix(t, func(t *testing.T, s fixture.Site) {
		s.NB("ls-add blue")
		a := s.HV1.Plug("blue", "a", "10.0.0.1/24", "fd00::1/64")
		b := s.HV2.Plug("blue", "b", "10.0.0.2/24", "fd00::2/64")
		a.IP("addr add 10.0.0.66/24 dev eth0", "addr add fd00::66/64 dev eth0 preferred_lft 0")
		for _, ends := range [][2]string{{"10.0.0.2", "10.0.0.66"}, {"fd00::2", "fd00::66"}} {
			a.IP(fmt.Sprintf("neigh add %s lladdr %v dev eth0", ends[0], b.MAC))
			b.IP(fmt.Sprintf("neigh add %s lladdr %v dev eth0", ends[1], a.MAC))
		}
		expect := func(security string, own, spoofed4, spoofed6 bool) {
			t.Helper()
			s.NB("lsp-set-port-security a %s", security)
			s.Sync()
			for _, try := range []struct {
				from, to string
				want     bool
			}{{"10.0.0.1", "10.0.0.2", own}, {"10.0.0.66", "10.0.0.2", spoofed4}, {"fd00::66", "fd00::2", spoofed6}} {
				if out, in := a.Delivers(try.from, b, try.to), b.Delivers(try.to, a, try.from); out != try.want || in != try.want {
					t.Errorf("with %s, %s sends: %t, and receives: %t", security, try.from, out, in)
				}
			}
		}
		expect(a.MAC.String(), true, true, true)
		expect(fmt.Sprintf("'%v 10.0.0.0/24'", a.MAC), true, true, false)
		expect("02:00:00:00:00:77", false, false, false)
		expect("'"+a.Station()+"'", true, false, false)
		a.Reaches(b)

		t.Log("ARP and ND cannot claim another's address")
		b.IP("neigh flush all nud all")
		b.CannotPing("10.0.0.66", "fd00::66")
		if neighbors := b.IP("neigh"); strings.Contains(neighbors, "66 dev eth0 lladdr") {
			t.Errorf("b knows:\n%s", neighbors)
		}
		s.NB("lsp-set-port-security a")
		b.Pings("10.0.0.66", "fd00::66")
	})
}

func TestAPortMoves(t *testing.T) {
	t.Parallel()
	s := fixture.AllKiln.Build(t)
	s.NB("ls-add blue")
	client := s.HV1.Plug("blue", "client", "10.0.0.1/24")
	client.Reaches(s.HV1.Plug("blue", "vm", "10.0.0.2/24"))

	// As in a migration, the new interface comes before the old one goes.
	moved := s.Lab.Workload("vm", "10.0.0.2/24")
	s.HV2.Bind(moved)
	client.Reaches(moved)
	s.HV1.AwaitOutput("status", "moved to another chassis")
	s.HV1.Stock("ovs-vsctl del-port vm")
	s.Sync()
	client.Reaches(moved)
	s.ExpectNoProblems()

	s.HV2.Stock("ovs-vsctl del-port vm")
	s.NB("wait-until Logical_Switch_Port vm up=false")
}

func TestStockToolsReadKiln(t *testing.T) {
	t.Parallel()
	s := fixture.AllKiln.Build(t)
	s.NB("ls-add blue -- ls-add green")
	s.Route("r", "blue", "10.1.0.254/24")
	s.Route("r", "green", "10.2.0.254/24")
	a := s.HV1.Plug("blue", "a", "10.1.0.1/24")
	s.HV2.Plug("green", "b", "10.2.0.1/24")
	fixture.ExpectText(t, s.SB("show"), "Chassis hv1", "Encap geneve", `ip: "`+s.HV2.TunnelIP, "Port_Binding b")
	fixture.ExpectText(t,
		s.Stock(`ovn-trace blue 'inport == "a" && eth.src == %v && eth.dst == %s && ip4.src == 10.1.0.1 && ip4.dst == 10.2.0.1 `+
			`&& ip.ttl == 64'`,
			a.MAC, strings.Trim(s.NB("get Logical_Router_Port r-blue mac"), `"`)), "lr_in_ip_routing", `output to "b"`)

	t.Log("--wait=hv waits for a chassis that has stopped")
	s.HV2.Agent.Stop()
	if _, err := s.TryStock("ovn-nbctl --timeout=1 --wait=hv sync"); err == nil {
		t.Error("it returned")
	}
	s.HV2.StartAgent(lab.Kiln)
	s.Sync()
}
