package interconnect

import (
	"maps"
	"net/netip"
	"strings"
	"testing"
	"time"

	"kiln/agent/controller/hosts"
	"kiln/agent/controller/network"
	"kiln/agent/controller/site"
	"kiln/agent/derive"
	"kiln/agent/derive/derivetest"
	"kiln/agent/objects"
	"kiln/config"
)

func TestOnlyGatewaysWithATunnelEndCount(t *testing.T) {
	e := derive.New(derivetest.Problems{})
	byName := derive.NewInput[string, hosts.Host](e, "host")
	byName.Set("a", hosts.Host{EncapIP: netip.MustParseAddr("192.0.2.1")})
	byName.Set("b", hosts.Host{})
	byName.Set("c", hosts.Host{EncapIP: netip.MustParseAddr("192.0.2.3")})
	clusters := config.Interconnect{
		Gateways: []string{"c", "b", "gone", "a"}, Peers: []config.Peer{{Name: "west", Links: []config.Link{{ID: 3, Vpc: "red"}}}},
	}
	watchlist := hosts.NewWatchlist(e)
	links := NewLinks(e, clusters, byName.Table, watchlist)
	hosts.NewLiveness(e, site.ZoneOf("a"), derive.NewInput[string, *objects.Node](e, "Node").Table, nil, watchlist)
	gateways := derive.Map(links.wanted, "gateways", func(r *derive.Run, _ int, l wantedLink) (string, bool) {
		return l.peer + " by " + strings.Join(links.linkGateways(r), " "), true
	})
	e.Settle(time.Now())
	got, _ := gateways.Peek(3)
	if got != "west by c a" || e.HasPanicked() {
		t.Errorf("got %q, with %v", got, e.Panics())
	}
}

func TestAnOfferedNetworkYieldsToASubnetAndToALowerLink(t *testing.T) {
	e := derive.New(derivetest.Problems{})
	layouts := derive.NewInput[string, *objects.Layout](e, "layout")
	layouts.Set("blue", &objects.Layout{Vpc: "red", Blocks: []objects.Block{{CIDR: netip.MustParsePrefix("10.1.0.0/16")}}})
	inVpc := derive.NewIndex(layouts.Table, func(_ string, l *objects.Layout) (string, bool) { return l.Vpc, true })
	js := &Joins{subnets: &network.Subnets{Layouts: layouts.Table, InVpc: inVpc}}
	offers := derive.NewInput[int, Link](e, "offer")
	offer := func(id int, vpc, network string) {
		remote := objects.Side{Networks: []netip.Prefix{netip.MustParsePrefix(network)}}
		offers.Set(id, Link{vpc: vpc, Interconnection: objects.Interconnection{Link: id, Remote: remote}})
	}
	siblings := derive.NewIndex(offers.Table, func(_ int, l Link) (string, bool) { return l.vpc, true })
	rivals := derive.Map(offers.Table, "rival", func(r *derive.Run, _ int, l Link) (string, bool) {
		return js.rivalOf(r, l, l.Remote.Networks[0], siblings), true
	})
	offer(1, "red", "10.2.0.0/16")
	offer(2, "red", "10.2.3.0/24")
	offer(3, "red", "10.1.3.0/24")
	offer(4, "green", "10.0.0.0/8")
	e.Settle(time.Now())
	got := maps.Collect(rivals.All())
	want := map[int]string{1: "", 2: "a network of another link", 3: "the Subnet blue", 4: ""}
	if !maps.Equal(got, want) {
		t.Errorf("got %v, not %v", got, want)
	}
}
