package logical

import (
	"errors"
	"net/netip"
	"syscall"
	"testing"

	"kiln/e2e/fixture"

	"kiln/e2e/eventually"
)

func TestRouting(t *testing.T) {
	fixture.InEveryMix(t, func(t *testing.T, s fixture.Site) {
		s.NB("ls-add blue -- ls-add green")
		s.Route("r", "blue", "10.1.0.254/24", "fd01::fe/64")
		s.Route("r", "green", "10.2.0.254/24", "fd02::fe/64")
		a := s.HV1.Plug("blue", "a", "10.1.0.1/24", "fd01::1/64").Via("10.1.0.254", "fd01::fe")
		near := s.HV1.Plug("green", "near", "10.2.0.1/24", "fd02::1/64").Via("10.2.0.254", "fd02::fe")
		far := s.HV2.Plug("green", "far", "10.2.0.2/24", "fd02::2/64").Via("10.2.0.254", "fd02::fe")
		a.Reaches(near)
		a.Reaches(far)

		t.Log("the router answers for itself")
		a.Pings("10.1.0.254", "10.2.0.254", "fd01::fe", "fd02::fe")
		a.Gets("time exceeded from 10.1.0.254", "10.2.0.2", 1)
		a.Gets("time exceeded from fd01::fe", "fd02::2", 1)
		a.Gets("echo reply from 10.2.0.2", "10.2.0.2", 2)
		for _, to := range []string{"10.1.0.254:80", "[fd01::fe]:80"} {
			if _, err := a.Dial("tcp", netip.MustParseAddrPort(to)); !errors.Is(err, syscall.ECONNREFUSED) {
				t.Errorf("a connection to %s got %v", to, err)
			}
		}

		t.Log("static routes, of which the longest wins, by a next hop that must be learned")
		gateway := s.Lab.Workload("gateway", "10.2.0.9/24", "fd02::9/64")
		s.NB("lsp-add green gateway -- lsp-set-addresses gateway %v", gateway.MAC)
		s.HV2.Bind(gateway)
		gateway.Via("10.2.0.254", "fd02::fe").IP("addr add 172.16.0.1/32 dev lo", "addr add fd99::1/128 dev lo")
		far.IP("addr add 172.16.5.1/32 dev lo")
		a.CannotPing("172.16.0.1", "fd99::1")
		s.NB("lr-route-add r 172.16.0.0/16 10.2.0.9 -- lr-route-add r fd99::/32 fd02::9 -- lr-route-add r 172.16.5.0/24 10.2.0.2")
		s.Sync()
		for _, to := range []string{"172.16.0.1", "fd99::1", "172.16.5.1"} {
			// One packet is enough: it waits while the next hop is resolved.
			if got, err := a.Ping(netip.MustParseAddr(to), 64, eventually.Patience); got != "echo reply from "+to {
				t.Errorf("the first ping to %s got %q, %v", to, got, err)
			}
		}
		fixture.ExpectText(t, s.SB("list MAC_Binding"), "10.2.0.9", "fd02::9", gateway.MAC.String())
		s.NB("lr-route-del r 172.16.0.0/16")
		s.Sync()
		a.CannotPing("172.16.0.1")
		a.Pings("172.16.5.1")

		t.Log("a second router, over a link of their own")
		s.NB("ls-add red")
		s.Route("r2", "red", "10.3.0.254/24")
		beyond := s.HV2.Plug("red", "beyond", "10.3.0.1/24").Via("10.3.0.254")
		a.CannotReach(beyond)
		s.NB("lrp-add r left 02:00:00:00:01:01 100.0.0.1/30 peer=right -- lrp-add r2 right 02:00:00:00:01:02 100.0.0.2/30 peer=left")
		s.NB("lr-route-add r 10.3.0.0/24 100.0.0.2 -- lr-route-add r2 0.0.0.0/0 100.0.0.1")
		a.Reaches(beyond)

		t.Log("everything can be deleted")
		s.NB("--wait=hv lr-del r -- lr-del r2 -- ls-del blue -- ls-del green -- ls-del red")
		if left := s.SB("list Datapath_Binding") + s.SB("list MAC_Binding"); left != "" {
			t.Errorf("left in the Southbound:\n%s", left)
		}
	})
}
