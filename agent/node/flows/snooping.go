package flows

import (
	"net/netip"
	"time"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/node/packetin"
	"kiln/datapath/ether"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

// routersAddress stands in IGMP_Group for the ports behind which a querier is.
const routersAddress = "mrouters"

func (n *Rules) declareSnooping() {
	table := sb.IGMPGroupTable
	enabled := derive.Map(rows.Read(n.South, sb.IPMulticastTable.Table), "snooping switch",
		func(r *derive.Run, _ ovsdb.UUID, row sb.IPMulticast) (sb.IPMulticast, bool) {
			on, _ := row.Enabled()
			return row, on && n.datapaths.Has(r, row.Datapath())
		})
	groups := rows.Read(n.South, table.Table)
	listeners := n.declareReportPorts(groups)
	settings := derive.NewCollector[uint32, packetin.Snooping](n.Engine, "snooping")
	queriers := derive.NewCollector[uint32, packetin.Querier](n.Engine, "querier")
	derive.Each(enabled, "snooping", func(r *derive.Run, _ ovsdb.UUID, row sb.IPMulticast) {
		n.needs.Add(r, needOf(table.Name, table.Datapath, row.Datapath()))
		seconds := func(n int64, _ bool) time.Duration { return time.Duration(min(max(n, 1), 3600)) * time.Second }
		d := n.datapaths.OrZero(r, row.Datapath())
		size, _ := row.TableSize()
		ports := listeners.OrZero(r, row.Datapath())
		settings.Emit(r, d.key, packetin.Snooping{
			Idle: seconds(row.IdleTimeout()), MostGroups: int(size), ReportPorts: ports, Flushes: row.SeqNo(),
		})
		q := packetin.Querier{Interval: seconds(row.QueryInterval()), Patience: seconds(row.QueryMaxResp())}
		q.MAC, _ = ether.ParseMAC(row.EthSrc())
		q.IPv4, _ = netip.ParseAddr(row.IP4Src())
		q.IPv6, _ = netip.ParseAddr(row.IP6Src())
		if asks, _ := row.Querier(); asks && !q.MAC.IsZero() {
			queriers.Emit(r, d.key, q)
		}
	})
	n.Snooping = derive.Unique(settings)
	n.Queriers = derive.Unique(queriers)
	n.reportMembers(groups)
}

// declareReportPorts returns, for each switch, the ports that get the reports of others.
func (n *Rules) declareReportPorts(groups *derive.Table[ovsdb.UUID, sb.IGMPGroup]) *derive.Table[ovsdb.UUID, []uint32] {
	keys := derive.NewCollector[ovsdb.UUID, uint32](n.Engine, "port for reports")
	// One copy on a physical network is for all the ports behind that.
	add := func(r *derive.Run, id ovsdb.UUID) {
		p := n.Ports.OrZero(r, id)
		if _, uplink, hasUplink := n.uplinks.First(r, p.datapath); hasUplink && p.kind != patchPort && !n.Plugged.Has(r, id) &&
			!n.hosted.Has(r, id) {
			p.key = uplink.key
		}
		keys.Emit(r, p.datapath, p.key)
	}
	derive.Each(n.BindingRows, "port for reports", func(r *derive.Run, id ovsdb.UUID, row sb.PortBinding) {
		if ovsdb.IsTrue(row.Options().Get("mcast_flood_reports")) {
			add(r, id)
		}
	})
	derive.Each(groups, "multicast router", func(r *derive.Run, _ ovsdb.UUID, g sb.IGMPGroup) {
		if g.Address() != routersAddress {
			return
		}
		for id := range g.Ports().All() {
			add(r, id)
		}
	})
	return derive.Merge(keys, func(_ ovsdb.UUID, list []uint32) ([]uint32, error) { return list, nil })
}

// reportMembers keeps this chassis's rows. Those from before a restart stay for
// as long as their members may take to report again.
func (n *Rules) reportMembers(groups *derive.Table[ovsdb.UUID, sb.IGMPGroup]) {
	type groupKey = derive.Pair[ovsdb.UUID, string]
	table, started := sb.IGMPGroupTable, time.Now()
	own := rows.Own(n.Status, table.Table, func(g sb.IGMPGroup) (groupKey, bool) {
		datapath, _ := g.Datapath()
		return groupKey{Left: datapath, Right: g.Address()}, g.ChassisName() == n.Name
	})
	ports := rows.OwnMembers(n.Status, table.Table, table.Ports, func(_ *ovsdb.Snapshot, g sb.IGMPGroup, _ ovsdb.UUID) bool {
		return g.ChassisName() == n.Name
	})
	protocols := derive.NewCollector[groupKey, string](n.Engine, "protocol of a group")
	join := func(r *derive.Run, m packetin.Membership, protocol string) {
		if b, ok := n.Bindings.Get(r, m.Port); ok && n.Snooping.Has(r, m.Datapath) {
			key := groupKey{Left: b.Datapath, Right: routersAddress}
			if m.Group.IsValid() {
				key.Right = m.Group.String()
			}
			if !m.Group.IsValid() {
				protocol = ""
			}
			protocols.Emit(r, key, protocol)
			ports.Add(r, own.Ref(r, key), b.Row)
		}
	}
	n.Members = derive.NewInput[packetin.Membership, string](n.Engine, "multicast member")
	derive.Each(n.Members.Table, "multicast member", func(r *derive.Run, m packetin.Membership, protocol string) {
		if protocol != "" {
			join(r, m, protocol)
		}
	})
	derive.Each(n.Self, "own groups", func(r *derive.Run, _ rows.Only, _ ovsdb.UUID) {
		n.needs.Add(r, needOf(table.Name, table.ChassisName, n.Name))
	})
	derive.Each(rows.ReadMembers(n.South, table.Table, table.Ports), "earlier member", func(r *derive.Run, member coverage, _ struct{}) {
		g := groups.OrZero(r, member.Left)
		p := n.Ports.OrZero(r, member.Right)
		var m packetin.Membership
		m.Port, _ = n.placeOf(r, p)
		m.Group, _ = netip.ParseAddr(g.Address())
		if settings := n.Snooping.OrZero(r, m.Datapath); g.ChassisName() == n.Name && !n.Members.Has(r, m) &&
			!r.Passed(started.Add(settings.Idle)) {
			join(r, m, g.Protocol())
		}
	})
	oldest := derive.Merge(protocols, func(_ groupKey, list []string) (string, error) { return list[0], nil })
	derive.Each(oldest, "own group", func(r *derive.Run, key groupKey, protocol string) {
		own.Want(r, key, table.Address.Is(key.Right), table.Datapath.Is(key.Left), table.Chassis.Is(n.selfID(r)),
			table.ChassisName.Is(n.Name), table.Protocol.Is(protocol))
	})
}
