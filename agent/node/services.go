package node

import (
	"strings"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/node/packetin"
	"kiln/datapath/ether"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

// serviceTables are what the packet services are told, and what they find.
type serviceTables struct {
	bindings       *derive.Table[packetin.Port, packetin.Binding]
	records        *derive.Table[packetin.Name, packetin.Record]
	snooping       *derive.Table[uint32, packetin.Snooping]
	queriers       *derive.Table[uint32, packetin.Querier]
	announcements  *derive.Table[packetin.Announcement, struct{}]
	advertisements *derive.Table[packetin.Port, packetin.Advertisement]
	healthChecks   *derive.Table[ovsdb.UUID, packetin.HealthCheck]
	bfdSessions    *derive.Table[ovsdb.UUID, packetin.BFDSession]

	members                 *derive.Input[packetin.Membership, bool]
	healthStatus, bfdStatus *derive.Input[ovsdb.UUID, string]
}

func (n *rules) declareServices() {
	n.declareServiceBindings()
	n.declareRecords()
	n.declareAnnouncements()
	n.declareAdvertisements()
	n.declareSnooping()
	n.declareHealthChecks()
	n.declareBFD()
}

// placeOf returns a port's keys, if its datapath is local.
func (n *rules) placeOf(r *derive.Run, p port) (packetin.Port, bool) {
	d, ok := n.datapaths.Get(r, p.datapath)
	return packetin.Port{Datapath: d.key, Key: p.key}, ok
}

func (n *rules) declareServiceBindings() {
	bindings := derive.NewCollector[packetin.Port, packetin.Binding](n.engine, "port for services")
	derive.Each(n.ports, "port for services", func(r *derive.Run, id ovsdb.UUID, p port) {
		plug, isPlugged := n.plugged.Get(r, id)
		place, isLocal := n.placeOf(r, p)
		if !isLocal || p.kind == vifPort && !isPlugged {
			return
		}
		b := packetin.Binding{Row: id, Datapath: p.datapath, Name: p.name, Chassis: n.selfID(r)}
		if p.kind == redirectPort {
			_, distributed, _ := n.portsByName.First(r, p.peer)
			b.StandsFor = distributed.key
		}
		if plug.dormant {
			row, _ := n.bindingRows.Get(r, id)
			b.Activated = strings.Join(append(ether.SplitList(row.Options().Get(packetin.ActivatedOption)), n.name), ",")
		}
		bindings.Emit(r, place, b)
	})
	n.bindings = derive.Unique(bindings)
}

func (n *rules) declareRecords() {
	type entry = derive.Pair[ovsdb.UUID, string]
	table := sb.DNSTable
	owned := derive.Map(rows.Read(n.sb, table.Table), "DNS owner", func(_ *derive.Run, _ ovsdb.UUID, row sb.DNS) (struct{}, bool) {
		return struct{}{}, ovsdb.IsTrue(row.Options().Get("ovn-owned"))
	})
	local := derive.Map(rows.ReadMembers(n.sb, table.Table, table.Datapaths), "DNS on a switch", func(r *derive.Run, m coverage, _ struct{}) (datapath, bool) {
		return n.datapaths.Get(r, m.Right)
	})
	entries, records := rows.ReadEntries(n.sb, table.Table, table.Records), derive.NewCollector[packetin.Name, packetin.Record](n.engine, "DNS record")
	derive.Each(derive.Join(derive.ByLeft(entries), derive.ByLeft(local), "DNS record"), "DNS record", func(r *derive.Run, pair derive.Pair[entry, coverage], row ovsdb.UUID) {
		value, _ := entries.Get(r, pair.Left)
		d, _ := local.Get(r, pair.Right)
		records.Emit(r, packetin.Name{Datapath: d.key, Name: strings.TrimSuffix(strings.ToLower(pair.Left.Right), ".")}, packetin.Record{Value: value, Owned: owned.Has(r, row)})
	})
	n.records = derive.Merge(records, func(_ packetin.Name, list []packetin.Record) (packetin.Record, error) { return list[0], nil })
}
