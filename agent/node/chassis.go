package node

import (
	"maps"
	"strconv"
	"time"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

type chassisTables struct {
	chassisRows *derive.Table[ovsdb.UUID, sb.Chassis]
	global      *derive.Table[rows.Only, sb.SBGlobal]
	// self is the UUID that this host's Chassis row has, or will get.
	self *derive.Table[rows.Only, ovsdb.UUID]
	// rival says why the host may not register.
	rival *derive.Table[rows.Only, string]
}

// features are the keys without which ovn-northd falls back to older flows for
// the whole cluster.
var features = []string{
	"port-up-notif", "ct-no-masked-label", "mac-binding-timestamp", "ovn-ct-lb-related", "fdb-timestamp",
	"ls-dpg-column", "ct-commit-nat-v2", "ct-commit-to-zone", "ct-next-zone",
}

func (n *rules) declareChassis() {
	n.chassisRows, n.global = rows.Read(n.sb, sb.ChassisTable.Table), rows.ReadOnly(n.sb, sb.SBGlobalTable.Table)
	chassis := rows.Own(n.registration, sb.ChassisTable.Table, func(c sb.Chassis) (string, bool) { return c.Name(), c.Name() == n.name })
	encaps := rows.Own(n.registration, sb.EncapTable.Table, func(e sb.Encap) (string, bool) { return e.Type() + " " + e.IP(), e.ChassisName() == n.name })
	n.self = derive.Map(n.settings.Table, "chassis", func(r *derive.Run, _ rows.Only, s settings) (ovsdb.UUID, bool) {
		for _, fault := range s.faults {
			r.Problem("%s", fault)
		}
		var endpoints []ovsdb.UUID
		for _, kind := range s.encapTypes {
			encap, key := sb.EncapTable, kind+" "+s.encapIP.String()
			encaps.Want(r, key, encap.Type.Is(kind), encap.IP.Is(s.encapIP.String()), encap.ChassisName.Is(n.name),
				encap.Options.Is(map[string]string{"csum": strconv.FormatBool(s.checksum)}))
			endpoints = append(endpoints, encaps.Ref(r, key))
		}
		config := maps.Clone(s.announced)
		for _, feature := range features {
			config[feature] = "true"
		}
		table := sb.ChassisTable
		chassis.Want(r, n.name, table.Name.Is(n.name), table.Hostname.Is(s.hostname), table.Encaps.Is(endpoints...),
			table.OtherConfig.Is(config), table.TransportZones.Is(s.transportZones...))
		return chassis.Ref(r, n.name), true
	})
	n.declareProgress()
	n.declareRivals()
}

// declareProgress makes the row with the chassis, and fills it in after the flows:
// `--wait=hv` does not wait for a chassis that has none.
func (n *rules) declareProgress() {
	table := sb.ChassisPrivateTable
	isMine := func(p sb.ChassisPrivate) (string, bool) { return p.Name(), p.Name() == n.name }
	private, progress := rows.Own(n.registration, table.Table, isMine), rows.OwnColumns(n.status, table.Table)
	present := derive.NewIndex(rows.Read(n.sb, table.Table), func(_ ovsdb.UUID, p sb.ChassisPrivate) (string, bool) { return isMine(p) })
	derive.Each(n.self, "nb_cfg", func(r *derive.Run, key rows.Only, self ovsdb.UUID) {
		n.needs.Add(r, needOf(table.Table.Name, table.Name, n.name))
		private.Want(r, n.name, table.Name.Is(n.name), table.Chassis.Is(self))
		global, _ := n.global.Get(r, key)
		if id, row, exists := present.First(r, n.name); exists && row.NBCfg() != global.NBCfg() {
			progress.Want(r, id, table.NBCfg.Is(global.NBCfg()), table.NBCfgTimestamp.Is(time.Now().UnixMilli()))
		}
	})
}

func (n *rules) selfID(r *derive.Run) ovsdb.UUID {
	self, _ := n.self.Get(r, rows.Only{})
	return self
}
