package node

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"kiln/agent/derive/derivetest"
	"kiln/agent/derive/rows"
	"kiln/agent/node/flows"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
	"kiln/ovsdb/vswitch"
)

func settingsWith(key, value string) flows.Settings {
	return readSettings(Config{}, vswitch.Host{
		ExternalIDs: map[string]string{"system-id": "here", "ovn-encap-ip": "192.0.2.1", key: value},
	})
}

func TestASettingWithoutEffectIsReported(t *testing.T) {
	for setting, want := range map[string]string{
		"ovn-monitor-all=True": "", "ovn-match-northd-version=false": "", "ct-zone-range=1-65535": "",
		"ovn-monitor-all=1":       `ovn-monitor-all "1" is without effect: expected true or false`,
		"ct-zone-range=20-10":     `ct-zone-range "20-10" is without effect: expected a range like 1000-20000`,
		"garp-max-timeout-sec=10": "garp-max-timeout-sec is not implemented, and without effect",
	} {
		key, value, _ := strings.Cut(setting, "=")
		if got := strings.Join(settingsWith(key, value).Faults, "\n"); got != want {
			t.Errorf("%s gives %q, not %q", setting, got, want)
		}
	}
}

func TestConntrackZonesFollowTheirRange(t *testing.T) {
	db, n := derivetest.NewDatabase(sb.Schema()), startRules(derivetest.Problems{})
	datapath, port := sb.DatapathBindingTable, sb.PortBindingTable
	if err := db.Transact(t.Context(),
		ovsdb.Insert(datapath.Name, id("d"), datapath.TunnelKey.Is(1),
			datapath.ExternalIDs.Is(map[string]string{"name": "d", "snat-ct-zone": "7"})),
		ovsdb.Insert(port.Name, id("p"), port.LogicalPort.Is("p"), port.Datapath.Is(id("d")), port.TunnelKey.Is(1))); err != nil {
		t.Fatal(err)
	}
	n.Interfaces.Set("tap", vswitch.Interface{Name: "tap", OFPort: 1, ExternalIDs: map[string]string{flows.PortNameKey: "p"}})
	for _, step := range []struct{ zoneRange, want string }{
		{"", "[1 2 7]"}, {"2-3", "[2 3 7]"}, {"100-200", "[7 100 101]"}, {"", "[7 100 101]"},
	} {
		n.Settings.Set(rows.Only{}, settingsWith("ct-zone-range", step.zoneRange))
		settle(n, db.Data)
		var zones []uint16
		for user, zone := range maps.Collect(n.Zones.All()) {
			zones = append(zones, zone.ID)
			n.BridgeIDs.Set(flows.ZonePrefix+user, fmt.Sprint(zone.ID))
		}
		slices.Sort(zones)
		if fmt.Sprint(zones) != step.want {
			t.Errorf("with the range %q the zones are %v, not %s", step.zoneRange, zones, step.want)
		}
	}
}
