package routing

import (
	"net/netip"
	"strings"
	"testing"

	"kiln/agent/objects"
)

// Stored rows carry it, so it may never change.
func TestTheSetsOfTheOutsideKeepTheirName(t *testing.T) {
	got := OutsideSets("red")
	if got != "kiln_outside_4bc9274d87588867a8c071a6" {
		t.Errorf("got %s", got)
	}
}

func TestARouteThatCannotWorkIsNamedAndLeadsNowhere(t *testing.T) {
	neighbors := neighborhoods{
		{router: netip.MustParsePrefix("10.1.0.1/24"), subnet: "blue"},
		{router: netip.MustParsePrefix("169.254.0.1/29"), peering: "green", peers: []netip.Prefix{netip.MustParsePrefix("169.254.0.2/29")}},
	}
	// A route to the router's own address drops.
	for _, c := range []struct{ to, via, table, leadsTo, cause string }{
		{to: "10.9.0.0/16", via: "10.1.0.5", leadsTo: "10.1.0.5"},
		{to: "10.9.0.0/16", via: "169.254.0.2", leadsTo: "169.254.0.2"},
		{to: "10.9.0.0/16", via: "169.254.0.3", leadsTo: "10.1.0.1", cause: "is not the localConnectIP of the Vpc green"},
		{to: "10.9.0.0/16", via: "10.2.0.5", leadsTo: "10.1.0.1", cause: "is on no Subnet or peering"},
		{to: "10.9.0.0/16", via: "10.1.0.255", leadsTo: "10.1.0.1", cause: "broadcast address of the Subnet blue"},
		{to: "10.9.0.0/16", via: "10.1.0.1", leadsTo: "10.1.0.1", cause: "the Vpc's router itself"},
		{to: "0.0.0.0/0", via: "10.2.0.5", cause: "is on no Subnet or peering"},
		{to: "10.1.0.0/24", via: "10.1.0.5", cause: "is the network of the Subnet blue"},
		{to: "10.9.0.0/16", via: "10.1.0.5", table: "fast", leadsTo: "10.1.0.5", cause: `has the routeTable "fast"`},
	} {
		v := &objects.Vpc{Spec: objects.VpcSpec{StaticRoutes: []objects.StaticRoute{{CIDR: c.to, NextHopIP: c.via, RouteTable: c.table}}}}
		g := Routing{equalHops: map[destination][]netip.Addr{}, tables: []RouteTable{{}}}
		fault := g.takeRoutes(v, neighbors)
		var hops []netip.Addr
		for _, route := range g.Routes {
			hops = append(hops, route.Via)
		}
		if objects.JoinAddrs(hops) != c.leadsTo || fault.IsRefused() != (c.cause != "") || !strings.Contains(fault.Message, c.cause) {
			t.Errorf("%+v: got %v and %q", c, hops, fault.Message)
		}
	}
}
