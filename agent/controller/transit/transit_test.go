package transit

import (
	"fmt"
	"maps"
	"net/netip"
	"testing"
	"time"

	"kiln/agent/controller/endpoint"
	"kiln/agent/controller/owned"
	"kiln/agent/controller/site"
	"kiln/agent/controller/zone"
	"kiln/agent/derive"
	"kiln/agent/derive/derivetest"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
)

// Stored rows carry these, and other zones and clusters work them out for themselves, so they may never change.
func TestTransitSwitchesKeepTheirNamesAndMACs(t *testing.T) {
	for want, got := range map[string]string{
		"transit_switch":          transitNameOf(owned.RouteTable{Vpc: objects.DefaultVpc}),
		"transit_switch_red":      transitNameOf(owned.RouteTable{Vpc: "red"}),
		"transit_switch_red/fast": transitNameOf(owned.RouteTable{Vpc: "red", Table: "fast"}),
		"02:b1:90:6f:57:ad":       Switch{Key: zone.TransitKeys.First}.MAC(Port{Key: 2}).String(),
		"8a:f8:77:c7:b0:7f":       Switch{Key: FirstLinkKey + 3}.MAC(Port{Key: 2}).String(),
	} {
		if got != want {
			t.Errorf("got %s, not %s", got, want)
		}
	}
}

func TestOnlyAWholeOverlaySubnetIsRoutedInHalves(t *testing.T) {
	for far, want := range map[farPlace]string{
		{}:                                "[10.1.0.0/28]",
		{isWhole: true}:                   "[10.1.0.0/29 10.1.0.8/29]",
		{isWhole: true, isPhysical: true}: "[10.1.0.0/28]",
	} {
		got := fmt.Sprint(far.routesTo(netip.MustParsePrefix("10.1.0.0/28")))
		if got != want {
			t.Errorf("%+v: got %s, not %s", far, got, want)
		}
	}
}

func TestANextHopInAnotherZoneIsReachedByThatZonesAddress(t *testing.T) {
	e := derive.New(derivetest.Problems{})
	zones := derive.NewInput[string, zone.Zone](e, "zone")
	layouts := derive.NewInput[string, *objects.Layout](e, "layout")
	layouts.Set("blue", &objects.Layout{Vpc: "red", Blocks: []objects.Block{{CIDR: netip.MustParsePrefix("10.1.0.0/16")}}})
	for i, node := range []string{"own", "far"} {
		block := netip.MustParsePrefix(fmt.Sprintf("10.1.%d.0/26", i))
		zones.Set(node, zone.Zone{Zone: objects.Zone{ID: int64(i + 2), Blocks: map[string][]netip.Prefix{"blue": {block}}}})
	}
	ps := &Paths{
		engine: e, site: site.ZoneOf("own"), zones: zones.Table, layouts: layouts.Table,
		nodes:            derive.NewInput[string, *objects.Node](e, "Node").Table,
		presentEndpoints: derive.NewInput[objects.Key, *endpoint.Endpoint](e, "endpoint").Table,
	}
	ps.findFarPlaces()
	near := netip.MustParseAddr("10.1.0.5")
	far := netip.MustParseAddr("10.1.1.5")
	found := derive.Map(rows.Once(e), "ways", func(r *derive.Run, _ rows.Only, _ struct{}) (map[string]string, bool) {
		return map[string]string{
			"near":           ps.Toward(r, "red", near).String(),
			"far":            ps.Toward(r, "red", far).String(),
			"in another Vpc": ps.Toward(r, "green", far).String(),
			"nearest":        fmt.Sprint(ps.Nearest(r, "red", []netip.Addr{far, near})),
		}, true
	})
	e.Settle(time.Now())
	got, _ := found.Peek(rows.Only{})
	want := map[string]string{"near": "10.1.0.5", "far": "100.88.0.3", "in another Vpc": "10.1.1.5", "nearest": "[10.1.0.5]"}
	if !maps.Equal(got, want) {
		t.Errorf("got %q, not %q", got, want)
	}
}
