package northd

import (
	"slices"
	"strconv"
	"time"

	"kiln/agent/chassis"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects/balance"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

// probeOption is set by an operator in the Southbound itself, for ovn-sbctl.
const probeOption = "sbctl_probe_interval"

func only[R any](R) (rows.Only, bool) { return rows.Only{}, true }

// declareGlobals passes nb_cfg down, and reports how far it has come: sb_cfg
// once the Southbound has it, and hv_cfg once every chassis has.
func (n *northd) declareGlobals() {
	n.claimColumns("NB_Global", "name nb_cfg nb_cfg_timestamp sb_cfg sb_cfg_timestamp hv_cfg hv_cfg_timestamp")
	n.claimOptions("NB_Global",
		"max_tunid northd_internal_version name bfd-min-rx bfd-decay-min-rx bfd-min-tx bfd-mult kiln-roll-call kiln-restoring")
	north, south := n.globalRow, n.southRow
	northRow := rows.Own(n.toNB, nb.NBGlobalTable.Table, only)
	southRow := rows.Own(n.toSB, sb.SBGlobalTable.Table, only)
	// A node takes a new UUID as the sign of a database that was made anew.
	northRow.UseRandomIDs()
	southRow.UseRandomIDs()
	n.toSB.WriteLast(sb.SBGlobalTable.Name)

	published := rows.OwnKeys(n.toNB, nb.NBGlobalTable.Table,
		nb.NBGlobalTable.Options, func(*ovsdb.Snapshot, nb.NBGlobal, string) bool { return false })
	hasOwnGateways := n.declareOwnGateways()
	derive.Each(n.once, "SB_Global", func(r *derive.Run, key rows.Only, _ struct{}) {
		global, exists := north.Get(r, key)
		limits := n.keyLimits.OrZero(r, key)
		options := global.Options().Clone()
		if o := n.global(r); exists {
			for key, value := range map[string]string{
				"max_tunid": strconv.FormatInt(limits.datapaths.Last, 10), "mac_prefix": o.macPrefix.String()[:8],
				"svc_monitor_mac": o.monitorMAC.String(),
			} {
				options[key] = value
				published.Set(r, global.UUID(), key, value)
			}
		}
		if options[defaultDropKey] != "" {
			options[defaultDropKey] = strconv.FormatBool(n.global(r).dropsByDefault)
		}
		present := south.OrZero(r, key)
		if interval, ok := present.Options().Lookup(probeOption); ok {
			options[probeOption] = interval
		}
		if n.hasEntrances.Has(r, key) {
			options[balance.ReturnsOption] = "true"
		}
		if hasOwnGateways.Has(r, key) {
			hastenFailover(options)
		}
		options[chassis.NorthdKey] = "true"
		// These tell ovn-controller which conventions the flows follow.
		options["arp_ns_explicit_output"], options["register_consolidation"] = "true", "true"
		table := sb.SBGlobalTable
		southRow.Want(r, key, table.NBCfg.Is(global.NBCfg()), table.Options.Is(options), table.IPsec.Is(global.IPsec()))
	})

	type progress struct{ wanted, written, reported int64 }
	counters := derive.Map(n.once, "nb_cfg", func(r *derive.Run, key rows.Only, _ struct{}) (progress, bool) {
		from := north.OrZero(r, key)
		to := south.OrZero(r, key)
		return progress{from.NBCfg(), to.NBCfg(), from.SBCfg()}, true
	})
	slowest, arrivals := n.declareChassisProgress()
	derive.Each(counters, "NB_Global", func(r *derive.Run, key rows.Only, p progress) {
		table, now := nb.NBGlobalTable, time.Now().UnixMilli()
		installed, anyChassis := slowest.Get(r, key)
		if !anyChassis || installed > p.written {
			installed = p.written
		}
		arrival := arrivals.OrZero(r, installed)
		columns := []ovsdb.Field{table.SBCfg.Is(p.written), table.HVCfg.Is(installed), table.HVCfgTimestamp.Is(arrival)}
		if p.written != p.wanted {
			columns = append(columns, table.NBCfgTimestamp.Is(now))
		}
		if p.reported != p.written {
			columns = append(columns, table.SBCfgTimestamp.Is(now))
		}
		northRow.Want(r, key, columns...)
	})
}

// declareChassisProgress returns the least nb_cfg of any chassis, and when the
// last chassis reached each.
func (n *northd) declareChassisProgress() (slowest *derive.Table[rows.Only, int64], arrivals *derive.Table[int64, int64]) {
	reached := derive.NewCollector[rows.Only, int64](n.engine, "nb_cfg of a chassis")
	times := derive.NewCollector[int64, int64](n.engine, "time of nb_cfg")
	derive.Each(rows.Read(n.sb, sb.ChassisPrivateTable.Table), "chassis progress",
		func(r *derive.Run, _ ovsdb.UUID, private sb.ChassisPrivate) {
			id, _ := private.Chassis()
			// A remote chassis reports to its own zone, and a deleted one never again.
			if chassis, ok := n.chassis.Get(r, id); ok && !ovsdb.IsTrue(chassis.OtherConfig().Get("is-remote")) {
				reached.Emit(r, rows.Only{}, private.NBCfg())
				times.Emit(r, private.NBCfg(), private.NBCfgTimestamp())
			}
		})
	return derive.Merge(reached, func(_ rows.Only, values []int64) (int64, error) { return slices.Min(values), nil }),
		derive.Merge(times, func(_ int64, values []int64) (int64, error) { return slices.Max(values), nil })
}
