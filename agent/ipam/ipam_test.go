package ipam_test

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"go4.org/netipx"

	"kiln/agent/ipam"
)

func ranges(text string) []netipx.IPRange { return []netipx.IPRange{netipx.MustParseIPRange(text)} }

func smallSpace() ipam.Space {
	return ipam.NewSpace(netipx.MustParseIPRange("10.0.0.1-10.0.0.6"), netip.MustParseAddr("10.0.0.1"), ranges("10.0.0.3-10.0.0.4"))
}

func TestASpaceGivesOutItsOpenAddressesInOrder(t *testing.T) {
	for want, space := range map[string]ipam.Space{
		"10.0.0.2 10.0.0.5 10.0.0.6": smallSpace(),
		"10.0.0.5 10.0.0.6":          smallSpace().Within(ranges("10.0.0.4-10.0.0.9")),
		"10.0.0.2 10.0.0.6":          smallSpace().Without(ranges("10.0.0.5-10.0.0.5")),
		"":                           smallSpace().Within(nil),
	} {
		var got []string
		for ip, ok := space.Next(netip.Addr{}); ok; ip, ok = space.Next(ip) {
			got = append(got, ip.String())
		}
		if strings.Join(got, " ") != want || space.Size().Int64() != int64(len(got)) {
			t.Errorf("it gives %v and counts %v, want %s", got, space.Size(), want)
		}
	}
}

func TestAnExcludedAddressMayBeAskedForButNotTheGateway(t *testing.T) {
	space := smallSpace()
	for _, c := range []struct {
		ip                string
		isAllowed, isOpen bool
	}{{ip: "10.0.0.1"}, {ip: "10.0.0.2", isAllowed: true, isOpen: true}, {ip: "10.0.0.3", isAllowed: true}, {ip: "10.0.0.7"}} {
		ip := netip.MustParseAddr(c.ip)
		if space.Contains(ip) != c.isAllowed || space.IsOpen(ip) != c.isOpen || !space.TakingAny().Contains(ip) {
			t.Errorf("%v is allowed: %t, and open: %t", ip, space.Contains(ip), space.IsOpen(ip))
		}
	}
}

func TestSumsGoBeyondAByteAndBeyondSixtyFourBits(t *testing.T) {
	wide := ipam.NewSpace(netipx.RangeOfPrefix(netip.MustParsePrefix("fd00::/63")), netip.MustParseAddr("fd00::1"), nil)
	if wide.Size().String() != "36893488147419103231" {
		t.Errorf("a /63 has %v addresses", wide.Size())
	}
	sum := ipam.Plus(netip.MustParsePrefix("10.0.0.255/16"), 2)
	if sum.String() != "10.0.1.1/16" {
		t.Errorf("the sum is %v", sum)
	}
	rest := ipam.Without([]netip.Prefix{netip.MustParsePrefix("10.0.0.0/24")}, []netip.Prefix{netip.MustParsePrefix("10.0.0.64/26")})
	if fmt.Sprint(rest) != "[10.0.0.0/26 10.0.0.128/25]" {
		t.Errorf("the rest is %v", rest)
	}
}
