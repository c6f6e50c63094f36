package flows

import (
	"cmp"
	"strconv"
	"strings"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
)

// ZonePrefix starts the keys under which the bridge records its conntrack
// zones. They are ovn-controller's, so connections outlive a change of agent.
const ZonePrefix = "ct-zone-"

const lastZone = 0xfffe

// A zoneRange is that from which zones are drawn. A router may ask for any.
type zoneRange = derive.Range[uint16]

type zoneTables struct {
	Zones      *derive.Table[string, derive.Grant[uint16]]
	ZoneLimits *derive.Table[uint16, ZoneLimit]
	// Misrecorded holds the bridge's keys that must get the value, or go if it is empty.
	Misrecorded *derive.Table[string, string]
}

func (n *Rules) declareZones() {
	users := derive.NewSet[string](n.Engine, "conntrack zone")
	derive.Each(n.Plugged, "port zone", func(r *derive.Run, id ovsdb.UUID, _ plug) {
		p := n.Ports.OrZero(r, id)
		users.Add(r, p.Name)
	})
	derive.Each(n.localnets, "localnet zone", func(r *derive.Run, _ ovsdb.UUID, l localnet) { users.Add(r, l.Name) })
	requested := derive.NewCollector[string, uint16](n.Engine, "requested zone")
	derive.Each(n.datapaths, "NAT zones", func(r *derive.Run, _ ovsdb.UUID, d datapath) {
		users.Add(r, d.name+"_dnat")
		if !d.usesHostZone {
			users.Add(r, d.name+"_snat")
		}
		if d.snatZone != 0 {
			requested.Emit(r, d.name+"_snat", d.snatZone)
		}
	})
	requests := derive.Unique(requested)
	inForce := derive.Map(n.Settings.Table, "zone range", func(_ *derive.Run, _ rows.Only, s Settings) (zoneRange, bool) {
		return cmp.Or(s.zoneRange, zoneRange{First: 1, Last: lastZone}), true
	})
	// Each range is a pool of its own, so that a claim leaves a zone which a new range lacks.
	pools := derive.NewCollector[zoneRange, zoneRange](n.Engine, "zones")
	derive.Each(inForce, "zones", func(r *derive.Run, _ rows.Only, zones zoneRange) { pools.Emit(r, zones, zones) })
	claims := derive.Map(derive.Distinct(users), "zone claim",
		func(r *derive.Run, user string, _ struct{}) (derive.Claim[zoneRange, uint16], bool) {
			claim := derive.Claim[zoneRange, uint16]{Need: derive.Preferably}
			claim.Pool = inForce.OrZero(r, rows.Only{})
			claim.Want = requests.OrZero(r, user)
			text := n.BridgeIDs.OrZero(r, ZonePrefix+user)
			number, _ := strconv.ParseUint(text, 10, 16)
			if held := uint16(number); held == claim.Want || claim.Pool.First <= held && held <= claim.Pool.Last {
				claim.Held = held
			}
			return claim, true
		})
	n.Zones = derive.Allocate(claims, derive.Unique(pools), "zone")

	records := derive.NewCollector[string, string](n.Engine, "zone record")
	derive.Each(n.Zones, "unrecorded zone", func(r *derive.Run, user string, grant derive.Grant[uint16]) {
		if recorded := n.BridgeIDs.OrZero(r, ZonePrefix+user); grant.Refusal != derive.Granted {
			r.Problem("%v", grant.Refusal)
		} else if zone := strconv.Itoa(int(grant.ID)); recorded != zone {
			records.Emit(r, ZonePrefix+user, zone)
		}
	})
	derive.Each(n.BridgeIDs.Table, "stale zone", func(r *derive.Run, key, _ string) {
		if user, isZone := strings.CutPrefix(key, ZonePrefix); isZone && !n.Zones.Has(r, user) {
			records.Emit(r, key, "")
		}
	})
	n.Misrecorded = derive.Unique(records)
}

// loadZones appends the actions that give a packet the zones of a port.
func (n *Rules) loadZones(r *derive.Run, actions of.Actions, p port, d datapath) of.Actions {
	own := n.Zones.OrZero(r, p.Name)
	return n.loadDatapathZones(r, actions.Load(bitsOf(lflow.PortZoneField, 0, 16), of.Number(own.ID)), d)
}

func (n *Rules) loadDatapathZones(r *derive.Run, actions of.Actions, d datapath) of.Actions {
	dnat := n.Zones.OrZero(r, d.name+"_dnat")
	snat := n.Zones.OrZero(r, d.name+"_snat")
	if d.usesHostZone {
		snat.ID = 0
	}
	return actions.Set(lflow.DNATZoneField, of.Number(dnat.ID)).Load(bitsOf(lflow.SNATZoneField, 0, 16), of.Number(snat.ID))
}
