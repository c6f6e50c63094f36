package hybrid

import (
	"net/netip"
	"strings"
	"testing"
	"time"

	"kiln/agent/controller/network"
	"kiln/agent/controller/site"
	"kiln/agent/derive"
	"kiln/agent/derive/derivetest"
	"kiln/agent/objects"
)

func TestNodesOutsideOVNGetNetworksThatOverlapNothing(t *testing.T) {
	e := derive.New(derivetest.Problems{})
	nodes := derive.NewInput[string, *objects.Node](e, "Node")
	layouts := derive.NewInput[string, *objects.Layout](e, "layout")
	layouts.Set("blue", &objects.Layout{Vpc: objects.DefaultVpc, Blocks: []objects.Block{{CIDR: netip.MustParsePrefix("10.1.0.0/16")}}})
	inVpc := derive.NewIndex(layouts.Table, func(_ string, l *objects.Layout) (string, bool) { return l.Vpc, true })
	settings := Settings{Labels: map[string]string{"os": "windows"}, CIDR: netip.MustParsePrefix("10.9.0.0/23")}
	hn := &Networks{
		engine: e, site: site.Central(), hybridSettings: settings, nodes: nodes.Table, isHybrid: FindNodes(nodes.Table, settings),
		subnets: &network.Subnets{Layouts: layouts.Table, InVpc: inVpc},
	}
	given := hn.declareHybridNetworks()
	nodes.Set("linux", &objects.Node{Meta: objects.Meta{Name: "linux"}})
	for i, c := range []struct{ name, asks, gets, cause string }{
		{name: "a", asks: "10.9.0.0/24", gets: "10.9.0.0/24"},
		{name: "b", gets: "10.9.1.0/24"},
		{name: "c", cause: "hybrid-cidr has no network left"},
		{name: "d", asks: "10.8.0.0/24", gets: "10.8.0.0/24"},
		{name: "e", asks: "10.8.0.0/25", cause: "overlaps that of the Node d"},
		{name: "f", asks: "10.1.2.0/24", cause: "overlaps the Subnet blue"},
	} {
		nodes.Set(c.name, &objects.Node{Meta: objects.Meta{
			Name: c.name, Labels: settings.Labels, Annotations: map[string]string{objects.AnnotationHybridSubnet: c.asks},
			Created: time.Unix(int64(i), 0),
		}})
		e.Settle(time.Now())
		got, _ := given.Peek(c.name)
		if objects.JoinNetworks(got.Networks) != c.gets || got.IsRefused() != (c.cause != "") || !strings.HasSuffix(got.Message, c.cause) {
			t.Errorf("%+v: got %v and %q", c, got.Networks, got.Message)
		}
	}
	_, isHybrid := given.Peek("linux")
	if isHybrid {
		t.Error("a Node without the label counts as outside OVN")
	}
}

// Stored rows carry it, so it may never change.
func TestTheAddressSetsKeepTheirName(t *testing.T) {
	if SetName != "kiln_hybrid" {
		t.Errorf("got %s", SetName)
	}
}
