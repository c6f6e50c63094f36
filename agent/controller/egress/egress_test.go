package egress

import (
	"fmt"
	"maps"
	"net/netip"
	"testing"
	"time"

	"kiln/agent/controller/address"
	"kiln/agent/controller/endpoint"
	"kiln/agent/controller/hosts"
	"kiln/agent/controller/owned"
	"kiln/agent/controller/routing"
	"kiln/agent/controller/site"
	"kiln/agent/controller/status"
	"kiln/agent/controller/underlay"
	"kiln/agent/derive"
	"kiln/agent/derive/derivetest"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
	"kiln/agent/objects/feed"
	"kiln/datapath/lflow"
)

// Stored rows carry these, so they may never change.
func TestSetsOfSendersAndReplicasKeepTheirNames(t *testing.T) {
	gateway := objects.KindEgressGateway.At("shop/out")
	first := replicasOf(gatewaySpec{Seniority: status.Seniority{Key: gateway}})[0]
	for want, got := range map[string]string{
		"kiln_exit_f8bda3845e0a818cbdfb3401": senderGroup{owner: objects.KindEgressIP.Named("old"), node: "hv1", family: lflow.IPv4}.set(),
		"kiln_exit_938f9cfb1af18fc0a0fadf21": senderGroup{owner: gateway, family: lflow.IPv6}.set(),
		"shop/out/egress0-egress0-in":        first.inner.RouterPortOn(first.router),
		"shop/out/egress0-egress0-out":       first.outer.RouterPortOn(first.router),
	} {
		if got != want {
			t.Errorf("got %s, not %s", got, want)
		}
	}
}

func TestTheHighestAndThenTheOldestClaimWinsAPod(t *testing.T) {
	problems := derivetest.Problems{}
	e := derive.New(problems)
	sink := rows.NewSink(rows.NewFeed(e), problems)
	north := owned.New(sink)
	members := derive.NewInput[objects.Key, endpoint.Member](e, "member")
	wishes := derive.NewInput[string, Claim](e, "wish")
	pod := objects.PodKey("shop", "web")
	ips := []netip.Addr{netip.MustParseAddr("10.1.0.2"), netip.MustParseAddr("fd00::2")}
	members.Set(pod, endpoint.Member{Vpc: "red", IsRouted: true, IPs: ips})
	claims := newPodClaims(e, site.Central(), &address.Ports{Members: members.Table})
	derive.Each(wishes.Table, "claim", func(r *derive.Run, _ string, c Claim) {
		claims.claim(r, pod, "red", c, true, func(family lflow.Family) bool { return family == lflow.IPv4 })
	})
	exits := newExits(e, north.Groups, claims)
	sink.Seal()

	for _, step := range []struct {
		name, winner      string
		priority, created int64
	}{
		{name: "gateway", priority: routing.ViaSelector, created: 1, winner: "gateway"},
		{name: "middle", priority: routing.ViaEgressIP, created: 3, winner: "middle"},
		{name: "later", priority: routing.ViaEgressIP, created: 4, winner: "middle"},
		{name: "older", priority: routing.ViaEgressIP, created: 2, winner: "older"},
	} {
		age := status.Seniority{Key: objects.KindEgressIP.Named(step.name), Created: time.Unix(step.created, 0)}
		wishes.Set(step.name, Claim{Seniority: age, priority: step.priority})
		e.Settle(time.Now())
		won, _ := exits.BySender.Peek(Sender{Pod: pod, Family: lflow.IPv4})
		if won.Key.Name != step.winner || won.ip != ips[0] || exits.BySender.Len() != 1 {
			t.Errorf("%+v: got %v", step, maps.Collect(exits.BySender.All()))
		}
	}

	members.Set(pod, endpoint.Member{Vpc: "green", IsRouted: true, IPs: ips})
	e.Settle(time.Now())
	if exits.BySender.Len() > 0 || len(problems) > 0 {
		t.Errorf("a Pod of another Vpc is claimed: %v", problems)
	}
}

// Stored rows carry this order as the priorities of a gateway's chassis, so the hash behind it may never change.
func TestAGatewayGetsNodesOnItsNetworkInAFixedOrder(t *testing.T) {
	problems := derivetest.Problems{}
	e := derive.New(problems)
	f := feed.New(e)
	sink := rows.NewSink(rows.NewFeed(e), problems)
	north := owned.New(sink)
	layouts := derive.NewInput[string, *objects.Layout](e, "layout")
	layouts.Set("outer", &objects.Layout{Provider: "wan.default"})
	byName := derive.NewInput[string, hosts.Host](e, "host")
	for name, fault := range map[string]string{"a": "", "b": "", "c": "", "d": "", "cut-off": "it has no such link"} {
		byName.Set(name, hosts.Host{Chassis: name, Providers: map[string]string{"wan": fault}})
	}
	all := derive.NewIndex(byName.Table, func(string, hosts.Host) (rows.Only, bool) { return rows.Only{}, true })
	u := newUplinks(underlay.NewVlans(e, f), layouts.Table, &hosts.Hosts{ByName: byName.Table, All: all})
	chosen := derive.Map(layouts.Table, "Nodes", func(r *derive.Run, subnet string, _ *objects.Layout) ([]string, bool) {
		_, nodes, _ := u.Find(r, subnet, "shop/out", 5, func(string, hosts.Host) bool { return true })
		return nodes, true
	})
	underlay.Declare(f, site.ZoneOf("a"), north.Switches, u.vlans, layouts.Table, u.nodeHosts, nil)
	sink.Seal()
	e.Settle(time.Now())
	got, _ := chosen.Peek("outer")
	if fmt.Sprint(got) != "[c a b d]" || len(problems) > 0 {
		t.Errorf("got %v, with %v", got, problems)
	}
}
