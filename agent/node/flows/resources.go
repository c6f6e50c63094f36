package flows

import (
	"cmp"
	"fmt"
	"hash/fnv"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

// resourceTables are the groups and meters that flows use.
type resourceTables struct {
	groupIDs *derive.Table[of.Group, derive.Grant[uint32]]
	meterIDs *derive.Table[meterKey, derive.Grant[uint32]]
	Groups   *derive.Table[of.GroupID, of.Group]
	Meters   *derive.Table[of.MeterID, of.Meter]
}

// A meter is a Meter row's, or a logical flow's or a port's own.
type meterKey struct {
	name string
	flow ovsdb.UUID
}

// Spelling implements rows.Speller.
func (k meterKey) Spelling() string { return fmt.Sprintf("{%s %d}", k.name, k.flow[:]) }

// resourceClaims is the lflow.Resources that notes what one flow asks for.
type resourceClaims struct {
	groups derive.Set[of.Group]
	meters *derive.Collector[meterKey, of.Meter]
	named  *derive.Index[string, ovsdb.UUID, namedMeter]
	run    *derive.Run
	flow   ovsdb.UUID
}

type namedMeter struct {
	name  string
	meter of.Meter
}

func (c resourceClaims) Group(g of.Group) of.GroupID {
	c.groups.Add(c.run, g)
	for _, part := range g.Parts() {
		c.groups.Add(c.run, part)
	}
	return 0
}

func (c resourceClaims) RateMeter(m of.Meter) of.MeterID {
	c.meters.Emit(c.run, meterKey{flow: c.flow}, m)
	return 0
}

func (c resourceClaims) NamedMeter(name string) of.MeterID {
	if name == "" {
		return 0
	}
	if _, m, ok := c.named.First(c.run, name); ok {
		c.meters.Emit(c.run, meterKey{name: name}, m.meter)
	}
	return 0
}

func (n *Rules) openResources() resourceClaims {
	bandRows := rows.Read(n.South, sb.MeterBandTable.Table)
	named := derive.Map(rows.Read(n.South, sb.MeterTable.Table), "meter",
		func(r *derive.Run, _ ovsdb.UUID, row sb.Meter) (namedMeter, bool) {
			var bands []of.Band
			for id := range row.Bands().All() {
				band := bandRows.OrZero(r, id)
				bands = append(bands, of.Band{Rate: uint32(band.Rate()), Burst: uint32(band.BurstSize())})
			}
			return namedMeter{row.Name(), of.Limit(row.Unit() == sb.MeterUnitPktps, bands...)}, true
		})
	claims := resourceClaims{
		groups: derive.NewSet[of.Group](n.Engine, "group"), meters: derive.NewCollector[meterKey, of.Meter](n.Engine, "meter"),
		named: derive.NewIndex(named, func(_ ovsdb.UUID, m namedMeter) (string, bool) { return m.name, true }),
	}
	derive.Each(rows.Once(n.Engine), "flood group", func(r *derive.Run, _ rows.Only, _ struct{}) {
		claims.groups.Add(r, floodGroup)
		claims.groups.Add(r, forkGroup)
	})
	return claims
}

func (n *Rules) numberResources(claims resourceClaims) {
	const lastGroup, lastMeter = 0xffffff00, 0xffff
	meters := derive.Unique(claims.meters)
	n.groupIDs = numberByHash(n.Engine, derive.Distinct(claims.groups), lastGroup, "group id")
	n.meterIDs = numberByHash(n.Engine, meters, lastMeter, "meter id")
	groupsByID := derive.NewCollector[of.GroupID, of.Group](n.Engine, "group")
	metersByID := derive.NewCollector[of.MeterID, of.Meter](n.Engine, "meter")
	derive.Each(n.groupIDs, "group", func(r *derive.Run, g of.Group, grant derive.Grant[uint32]) {
		var parts []of.GroupID
		for _, part := range g.Parts() {
			parts = append(parts, n.groupID(r, part))
		}
		if len(parts) > 0 {
			g = g.Among(parts)
		}
		groupsByID.Emit(r, of.GroupID(grant.ID), g)
	})
	derive.Each(meters, "meter", func(r *derive.Run, key meterKey, m of.Meter) {
		if id := n.meterID(r, key); id != 0 {
			metersByID.Emit(r, id, m)
		} else {
			r.Problem("there are more than %d meters", lastMeter)
		}
	})
	n.Groups = derive.Unique(groupsByID)
	n.Meters = derive.Unique(metersByID)
}

type spelledKey interface {
	comparable
	rows.Speller
}

// numberByHash prefers an id that follows from the key, so that a restart arrives at the same flows.
func numberByHash[K spelledKey, V any](e *derive.Engine, table *derive.Table[K, V], last uint32, name string,
) *derive.Table[K, derive.Grant[uint32]] {
	claims := derive.Map(table, name+" claim", func(_ *derive.Run, key K, _ V) (derive.Claim[rows.Only, uint32], bool) {
		hash := fnv.New32a()
		hash.Write([]byte(key.Spelling()))
		return derive.Claim[rows.Only, uint32]{Want: hash.Sum32()%last + 1, Need: derive.Preferably}, true
	})
	space := derive.Map(rows.Once(e), name+"s", func(*derive.Run, rows.Only, struct{}) (derive.Range[uint32], bool) {
		return derive.Range[uint32]{First: 1, Last: last}, true
	})
	return derive.Allocate(claims, space, name)
}

func (n *Rules) groupID(r *derive.Run, g of.Group) of.GroupID {
	grant := n.groupIDs.OrZero(r, g)
	return of.GroupID(grant.ID)
}

func (n *Rules) meterID(r *derive.Run, key meterKey) of.MeterID {
	grant := n.meterIDs.OrZero(r, key)
	return of.MeterID(grant.ID)
}

func (e *names) Group(g of.Group) of.GroupID { return e.groupID(e.run, g) }

func (e *names) RateMeter(of.Meter) of.MeterID { return e.meterID(e.run, meterKey{flow: e.flow}) }

func (e *names) NamedMeter(name string) of.MeterID {
	if name == "" {
		return 0
	}
	return e.meterID(e.run, meterKey{name: name})
}

// MeterNames returns the number of each meter, between rounds. One without a name goes by its row.
func (n *Rules) MeterNames() map[string]uint32 {
	ids := map[string]uint32{}
	for key, grant := range n.meterIDs.All() {
		ids[cmp.Or(key.name, "__"+key.flow.String())] = grant.ID
	}
	return ids
}
