package flows

import (
	"maps"
	"strconv"
	"time"

	"kiln/agent/chassis"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

type chassisTables struct {
	ChassisRows *derive.Table[ovsdb.UUID, sb.Chassis]
	Global      *derive.Table[rows.Only, sb.SBGlobal]
	// Self is the UUID that this host's Chassis row has, or will get.
	Self *derive.Table[rows.Only, ovsdb.UUID]
	// Rival says why the host may not register.
	Rival *derive.Table[rows.Only, string]
}

// features are the keys without which ovn-northd falls back to older flows for
// the whole cluster.
var features = []string{
	"port-up-notif", "ct-no-masked-label", "mac-binding-timestamp", "ovn-ct-lb-related", "fdb-timestamp",
	"ls-dpg-column", "ct-commit-nat-v2", "ct-commit-to-zone", "ct-next-zone", "ct-state-save",
}

func (n *Rules) declareChassis() {
	n.ChassisRows = rows.Read(n.South, sb.ChassisTable.Table)
	n.Global = rows.ReadOnly(n.South, sb.SBGlobalTable.Table)
	ownRow := rows.Own(n.Registration, sb.ChassisTable.Table, func(c sb.Chassis) (string, bool) { return c.Name(), c.Name() == n.Name })
	encaps := rows.Own(n.Registration, sb.EncapTable.Table, func(e sb.Encap) (string, bool) {
		return e.Type() + " " + e.IP(), e.ChassisName() == n.Name
	})
	n.Self = derive.Map(n.Settings.Table, "chassis", func(r *derive.Run, _ rows.Only, s Settings) (ovsdb.UUID, bool) {
		for _, fault := range s.Faults {
			r.Problem("%s", fault)
		}
		var endpoints []ovsdb.UUID
		for _, kind := range s.EncapTypes {
			for _, ip := range s.Endpoints() {
				options := map[string]string{"csum": strconv.FormatBool(s.Checksum)}
				if ip == s.EncapIP && len(s.OtherEncapIPs) > 0 {
					options[defaultOption] = "true"
				}
				encap, key := sb.EncapTable, kind+" "+ip.String()
				encaps.Want(r, key, encap.Type.Is(kind), encap.IP.Is(ip.String()), encap.ChassisName.Is(n.Name), encap.Options.Is(options))
				endpoints = append(endpoints, encaps.Ref(r, key))
			}
		}
		config := maps.Clone(s.Announced)
		for _, feature := range features {
			config[feature] = "true"
		}
		own := n.Encryption.OrZero(r, rows.Only{})
		if own.String() != "" {
			config[chassis.EncryptionKey] = own.String()
		}
		table := sb.ChassisTable
		ownRow.Want(r, n.Name, table.Name.Is(n.Name), table.Hostname.Is(s.Hostname), table.Encaps.Is(endpoints...),
			table.OtherConfig.Is(config), table.TransportZones.Is(publishedZones(s.TransportZones, own)...))
		return ownRow.Ref(r, n.Name), true
	})
	n.declareProgress()
	n.declareRivals()
}

// declareProgress makes the row with the chassis, and fills it in after the flows:
// `--wait=hv` does not wait for a chassis that has none.
func (n *Rules) declareProgress() {
	table := sb.ChassisPrivateTable
	isMine := func(p sb.ChassisPrivate) (string, bool) { return p.Name(), p.Name() == n.Name }
	private := rows.Own(n.Registration, table.Table, isMine)
	progress := rows.OwnColumns(n.Status, table.Table)
	present := derive.NewIndex(rows.Read(n.South, table.Table), func(_ ovsdb.UUID, p sb.ChassisPrivate) (string, bool) { return isMine(p) })
	derive.Each(n.Self, "nb_cfg", func(r *derive.Run, key rows.Only, self ovsdb.UUID) {
		n.needs.Add(r, needOf(table.Table.Name, table.Name, n.Name))
		private.Want(r, n.Name, table.Name.Is(n.Name), table.Chassis.Is(self))
		global := n.Global.OrZero(r, key)
		if ovsdb.IsFalse(global.Options().Get("enable_chassis_nb_cfg_update")) {
			return
		}
		if id, row, exists := present.First(r, n.Name); exists && row.NBCfg() != global.NBCfg() {
			progress.Want(r, id, table.NBCfg.Is(global.NBCfg()), table.NBCfgTimestamp.Is(time.Now().UnixMilli()))
		}
	})
}

func (n *Rules) selfID(r *derive.Run) ovsdb.UUID {
	self := n.Self.OrZero(r, rows.Only{})
	return self
}
