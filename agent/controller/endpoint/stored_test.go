package endpoint

import (
	"net/netip"
	"reflect"
	"testing"

	"kiln/agent/controller/zone"
)

func TestAZoneBelievesTheAddressesThatAPodRunsWith(t *testing.T) {
	ips := func(text string) []netip.Addr { return []netip.Addr{netip.MustParseAddr(text)} }
	var z zone.Zone
	z.Blocks = map[string][]netip.Prefix{"one": {netip.MustParsePrefix("10.1.0.0/26")}, "two": {netip.MustParsePrefix("10.2.0.0/26")}}
	port := func(subnet, ip string) farPort {
		return farPort{Subnet: subnet, IPs: ips(ip), SecurityGroups: []string{"web"}}
	}
	own := port("one", "10.1.0.2")
	for _, annotated := range []farPort{
		own, port("one", "10.1.0.3"), port("two", "10.2.0.3"), port("two", "10.1.0.2"), {SecurityGroups: own.SecurityGroups},
	} {
		if got := ActualPort(z, annotated, own.IPs); !reflect.DeepEqual(got, own) {
			t.Errorf("%v counts as %v", annotated, got)
		}
	}
	// It has not started, or its first interface is another plugin's.
	for _, running := range [][]netip.Addr{nil, ips("192.0.2.1")} {
		if got := ActualPort(z, own, running); !reflect.DeepEqual(got, own) {
			t.Errorf("with %v it counts as %v", running, got)
		}
	}
}
