package logical

import (
	"errors"
	"net/netip"
	"syscall"
	"testing"

	"kiln/e2e/fixture"
)

func TestStatefulACLs(t *testing.T) {
	fixture.InEveryMix(t, func(t *testing.T, s fixture.Site) {
		s.NB("ls-add blue -- ls-add green")
		s.Route("r", "blue", "10.1.0.254/24", "fd01::fe/64")
		s.Route("r", "green", "10.2.0.254/24", "fd02::fe/64")
		client := s.HV1.Plug("blue", "client", "10.1.0.1/24", "fd01::1/64").Via("10.1.0.254", "fd01::fe")
		stranger := s.HV2.Plug("green", "stranger", "10.2.0.2/24", "fd02::2/64").Via("10.2.0.254", "fd02::fe")
		server := s.HV2.Plug("green", "server", "10.2.0.1/24", "fd02::1/64").Via("10.2.0.254", "fd02::fe")
		stranger.Reaches(server)

		s.NB("pg-add servers server -- pg-add clients client")
		s.NB("acl-add servers to-lport 100 'outport == @servers && ip' drop -- acl-add servers from-lport 100 'inport == @servers " +
			"&& ip' drop")
		s.NB("acl-add servers to-lport 200 'outport == @servers && (ip4.src == $clients_ip4 || ip6.src == $clients_ip6)' allow-related")
		s.Sync()
		client.Reaches(server)
		stranger.CannotReach(server)
		server.CannotReach(client)
		s.NB("pg-set-ports clients client stranger")
		stranger.Reaches(server)

		t.Log("a new drop cuts an open connection in both directions, until it is lifted")
		forth, back := client.Converse(server, "10.2.0.1")
		expect := func(want bool) {
			t.Helper()
			s.Sync()
			if there, home := forth(), back(); there != want || home != want {
				t.Errorf("datagrams pass forth: %t, and back: %t", there, home)
			}
		}
		expect(true)
		s.NB("acl-add servers to-lport 300 udp drop")
		expect(false)
		s.NB("acl-del servers to-lport 300 udp")
		expect(true)

		t.Log("reject answers, on either side")
		listening := netip.AddrPortFrom(server.IPs()[0], server.Listen())
		for _, acl := range []string{"green to-lport 400 'outport == @servers && tcp'", "blue from-lport 400 tcp"} {
			if conn, err := client.Dial("tcp", listening); err != nil {
				t.Errorf("without %s: %v", acl, err)
			} else {
				conn.Close()
			}
			s.NB("acl-add %s reject", acl)
			s.Sync()
			if _, err := client.Dial("tcp", listening); !errors.Is(err, syscall.ECONNREFUSED) {
				t.Errorf("with %s: %v", acl, err)
			}
			s.NB("acl-del %s", acl)
			s.Sync()
		}
	})
}

func TestACLTiersPhasesAndDefault(t *testing.T) {
	fixture.InEveryMix(t, func(t *testing.T, s fixture.Site) {
		a, b := pair(s)
		a.IP("neigh add 10.0.0.2 lladdr " + b.MAC.String() + " dev eth0")
		for _, step := range []struct {
			change string
			passes bool
		}{
			{"--tier=2 acl-add blue to-lport 900 udp drop", false},
			{"--tier=1 acl-add blue to-lport 10 udp allow", true},
			{"--tier=1 acl-add blue to-lport 20 udp pass", false},
			{"acl-add blue to-lport 1 udp allow-stateless", true},
			{"--apply-after-lb acl-add blue from-lport 5 udp drop", false},
			{"--apply-after-lb acl-add blue from-lport 6 udp allow", true},
			{"set NB_Global . options:default_acl_drop=true", false},
			{"acl-add blue from-lport 7 udp allow", true},
			{"acl-del blue", true},
		} {
			s.NB("%s", step.change)
			s.Sync()
			if a.Delivers("10.0.0.1", b, "10.0.0.2") != step.passes {
				t.Errorf("after %s, a datagram passes: %t", step.change, !step.passes)
			}
		}
	})
}
