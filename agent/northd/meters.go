package northd

import (
	"fmt"
	"slices"
	"strings"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

type meterTables struct {
	meterRows *derive.Index[string, ovsdb.UUID, nb.Meter]
	// copyMeter makes a Southbound meter of a name like a Northbound one.
	copyMeter func(r *derive.Run, name string, like nb.Meter)
	// copps holds, for each datapath that has any, the meter of each protocol.
	copps *derive.Table[ovsdb.UUID, map[string]string]
}

var coppProtocols = strings.Fields(`arp arp-resolve dhcpv4-opts dhcpv6-opts dns icmp4-error icmp6-error igmp nd-na nd-ns nd-ns-resolve
	nd-ra-opts tcp-reset bfd reject svc-monitor`)

func (n *northd) declareMeters() {
	n.claimColumns("Logical_Switch", "copp")
	n.claimColumns("Logical_Router", "copp")
	n.claimColumns("Copp", "name meters")
	n.claimColumns("Meter", "name unit bands fair")
	n.claimColumns("Meter_Band", "action rate burst_size")
	meterRows := rows.Read(n.nb, nb.MeterTable.Table)
	bandRows := rows.Read(n.nb, nb.MeterBandTable.Table)
	n.meterRows = derive.NewIndex(meterRows, func(_ ovsdb.UUID, m nb.Meter) (string, bool) { return m.Name(), true })
	meters := rows.Own(n.toSB, sb.MeterTable.Table, func(m sb.Meter) (string, bool) { return m.Name(), true })
	bands := rows.OwnByID(n.toSB, sb.MeterBandTable.Table)
	n.copyMeter = func(r *derive.Run, name string, like nb.Meter) {
		var ids []ovsdb.UUID
		for source := range like.Bands().All() {
			band := bandRows.OrZero(r, source)
			id := ovsdb.DeriveUUID(fmt.Appendf(nil, "%q %v", name, source))
			table := sb.MeterBandTable
			bands.Want(r, id, table.Action.Is(band.Action()), table.Rate.Is(band.Rate()), table.BurstSize.Is(band.BurstSize()))
			ids = append(ids, id)
		}
		meters.Want(r, name, sb.MeterTable.Name.Is(name), sb.MeterTable.Unit.Is(like.Unit()), sb.MeterTable.Bands.Is(ids...))
	}
	derive.Each(meterRows, "meter", func(r *derive.Run, _ ovsdb.UUID, m nb.Meter) { n.copyMeter(r, m.Name(), m) })

	policies := derive.Map(rows.Read(n.nb, nb.CoppTable.Table), "Copp",
		func(r *derive.Run, _ ovsdb.UUID, row nb.Copp) (map[string]string, bool) {
			valid := map[string]string{}
			for protocol, meter := range row.Meters().All() {
				if !slices.Contains(coppProtocols, protocol) {
					r.Problem("not implemented, and without effect: meters:%s", protocol)
				} else if n.meterFor(r, meter, ovsdb.UUID{}) != "" {
					valid[protocol] = meter
				}
			}
			return valid, true
		})
	n.copps = derive.Map(n.bound, "datapath's Copp", func(r *derive.Run, id ovsdb.UUID, d boundDatapath) (map[string]string, bool) {
		onSwitch := n.switchRows.OrZero(r, id)
		policy, _ := onSwitch.Copp()
		if router := n.routerRows.OrZero(r, id); d.kind == routerKind {
			policy, _ = router.Copp()
		}
		return policies.Get(r, policy)
	})
}

// meterFor returns the Southbound's name for a meter, of which an ACL gets its own copy if it is fair.
func (n *northd) meterFor(r *derive.Run, name string, acl ovsdb.UUID) string {
	_, meter, ok := n.meterRows.First(r, name)
	if !ok {
		r.Problem("there is no meter %q, so nothing is limited", name)
		return ""
	}
	if isFair, _ := meter.Fair(); isFair && !acl.IsZero() {
		name += "__" + acl.String()
		n.copyMeter(r, name, meter)
	}
	return name
}
