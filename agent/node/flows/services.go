package flows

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
	Bindings       *derive.Table[packetin.Port, packetin.Binding]
	Records        *derive.Table[packetin.Name, packetin.Record]
	Snooping       *derive.Table[uint32, packetin.Snooping]
	Queriers       *derive.Table[uint32, packetin.Querier]
	Announcements  *derive.Table[packetin.Announcement, struct{}]
	Advertisements *derive.Table[packetin.Port, packetin.Advertisement]
	HealthChecks   *derive.Table[ovsdb.UUID, packetin.HealthCheck]
	BfdSessions    *derive.Table[ovsdb.UUID, packetin.BFDSession]

	Members                 *derive.Input[packetin.Membership, string]
	HealthStatus, BfdStatus *derive.Input[ovsdb.UUID, string]
}

func (n *Rules) declareServices() {
	n.declareServiceBindings()
	n.declareRecords()
	n.declareAnnouncements()
	n.declareAdvertisements()
	n.declareSnooping()
	n.declareHealthChecks()
	n.declareBFD()
}

// placeOf returns a port's keys, if its datapath is local.
func (n *Rules) placeOf(r *derive.Run, p port) (packetin.Port, bool) {
	d, ok := n.datapaths.Get(r, p.datapath)
	return packetin.Port{Datapath: d.key, Key: p.key}, ok
}

func (n *Rules) declareServiceBindings() {
	bindings := derive.NewCollector[packetin.Port, packetin.Binding](n.Engine, "port for services")
	derive.Each(n.Ports, "port for services", func(r *derive.Run, id ovsdb.UUID, p port) {
		plug, isPlugged := n.Plugged.Get(r, id)
		place, isLocal := n.placeOf(r, p)
		if !isLocal || p.kind == vifPort && !isPlugged {
			return
		}
		b := packetin.Binding{Row: id, Datapath: p.datapath, Name: p.Name, Chassis: n.selfID(r), IsLocalnet: p.kind == localnetPort}
		if p.kind == redirectPort {
			_, distributed, _ := n.portsByName.First(r, p.peer)
			b.StandsFor = distributed.key
		}
		if plug.dormant {
			row := n.BindingRows.OrZero(r, id)
			b.Activated = strings.Join(append(ether.SplitList(row.Options().Get(packetin.ActivatedOption)), n.Name), ",")
		}
		if plug.awaitsRARP {
			b.Awaiting = plug.device
		}
		bindings.Emit(r, place, b)
	})
	n.Bindings = derive.Unique(bindings)
}

func (n *Rules) declareRecords() {
	type entry = derive.Pair[ovsdb.UUID, string]
	table := sb.DNSTable
	owned := derive.Map(rows.Read(n.South, table.Table), "DNS owner", func(_ *derive.Run, _ ovsdb.UUID, row sb.DNS) (struct{}, bool) {
		return struct{}{}, ovsdb.IsTrue(row.Options().Get("ovn-owned"))
	})
	local := derive.Map(rows.ReadMembers(n.South, table.Table, table.Datapaths), "DNS on a switch",
		func(r *derive.Run, m coverage, _ struct{}) (datapath, bool) {
			return n.datapaths.Get(r, m.Right)
		})
	entries := rows.ReadEntries(n.South, table.Table, table.Records)
	records := derive.NewCollector[packetin.Name, packetin.Record](n.Engine, "DNS record")
	derive.EachPair(derive.ByLeft(entries), derive.ByLeft(local), "DNS record", func(r *derive.Run, key entry, onSwitch coverage) {
		row, name := key.Left, key.Right
		value := entries.OrZero(r, key)
		d := local.OrZero(r, onSwitch)
		records.Emit(r, packetin.Name{Datapath: d.key, Name: strings.TrimSuffix(strings.ToLower(name), ".")},
			packetin.Record{Value: value, Owned: owned.Has(r, row)})
	})
	n.Records = derive.Merge(records, func(_ packetin.Name, list []packetin.Record) (packetin.Record, error) { return list[0], nil })
}
