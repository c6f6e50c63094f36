package northd

import (
	"slices"
	"strings"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

// claims holds, by table, the settings that some rule implements: a column, or one key of it as column:key.
type claims map[string][]string

// claimColumns says that the rules of its caller implement some columns, or keys of one, with blanks between.
func (n *northd) claimColumns(table, columns string) {
	n.claims[table] = append(n.claims[table], strings.Fields(columns)...)
}

// claimOptions is claimColumns for keys of options and other_config.
func (n *northd) claimOptions(table, options string) {
	for option := range strings.FieldsSeq(options) {
		n.claims[table] = append(n.claims[table], "options:"+option, "other_config:"+option)
	}
}

// claimForOthers takes the settings that are not northd's to act on.
func (n *northd) claimForOthers() {
	// Those of the database's server.
	n.claimColumns("NB_Global", "connections ssl")
	n.claimColumns("Connection", "target max_backoff inactivity_probe other_config is_connected status")
	n.claimColumns("SSL", "private_key certificate ca_cert bootstrap_ca_cert ssl_protocols ssl_ciphers ssl_ciphersuites")
	// Those that tune ovn-northd itself.
	n.claimOptions("NB_Global", "northd_probe_interval nbctl_probe_interval northd_trim_timeout use_logical_dp_groups")
	n.claimOptions("NB_Global", "use_parallel_build northd-backoff-interval-ms ignore_chassis_features")
	n.claimOptions("NB_Global", "mac_binding_removal_limit fdb_removal_limit")
	// ovn-northd fills this in by itself, and only network functions read it.
	n.claimOptions("NB_Global", "svc_monitor_mac_dst")
	// Those that ovn-ic reads.
	n.claimOptions("NB_Global", "ic_probe_interval ic-route-adv ic-route-learn ic-route-adv-default ic-route-learn-default")
	n.claimOptions("NB_Global", "ic-route-adv-lb ic-route-learn-lb ic-route-denylist ic-route-blacklist")
	const filters = "ic-route-filter-adv ic-route-filter-learn ic-route-deny-adv ic-route-deny-learn"
	n.claimOptions("Logical_Router", filters)
	n.claimOptions("Logical_Router_Port", filters+" ic-route-tag ic-route-filter-tag")
	// The chassis read these, from the Southbound's copy.
	n.claimColumns("NB_Global", "ipsec")
	n.claimOptions("NB_Global", "enable_chassis_nb_cfg_update kiln-encryption kiln-key-generation")
}

// unclaimed returns the columns of a table that no rule implements whole.
func (c claims) unclaimed(table *ovsdb.TableSchema) (columns []string) {
	for _, column := range table.Columns {
		if column.Name != "external_ids" && !slices.Contains(c[table.Name], column.Name) {
			columns = append(columns, column.Name)
		}
	}
	return columns
}

// harmless are the settings that only observe packets or pace ovn-northd, so that no packet fares otherwise without them.
var harmless = strings.Fields(`sample_new sample_est collectors metadata options:debug_drop_domain_id options:debug_drop_collector_set`)

// declareUnsupported reports each setting that no rule has claimed, so it comes after them all.
func (n *northd) declareUnsupported() {
	n.claimForOthers()
	for _, schema := range nb.Schema().Tables {
		if len(n.claims.unclaimed(schema)) == 0 {
			continue
		}
		known := append(n.claims[schema.Name], "external_ids")
		table := ovsdb.Table[*ovsdb.Row]{Name: schema.Name, View: func(row *ovsdb.Row) *ovsdb.Row { return row }}
		derive.Each(rows.Read(n.nb, table), "unsupported settings", func(r *derive.Run, _ ovsdb.UUID, row *ovsdb.Row) {
			settings := unsupportedIn(r, row, known)
			report := r.Notice
			if slices.ContainsFunc(settings, func(name string) bool { return !slices.Contains(harmless, name) }) {
				report = r.Problem
			}
			if len(settings) > 0 {
				report("not implemented, and without effect: %s", strings.Join(settings, ", "))
			}
		})
	}
}

// keyedColumns are those whose keys are claimed one by one.
var keyedColumns = []string{"options", "other_config", "ipv6_ra_configs"}

// unsupportedIn also checks the form of the options that are known.
func unsupportedIn(r *derive.Run, row *ovsdb.Row, known []string) (settings []string) {
	for _, column := range row.Table().Columns {
		switch value := row.Value(column); {
		case slices.Contains(known, column.Name) || value.Equal(column.Default()):
		case slices.Contains(keyedColumns, column.Name):
			for key, text := range (ovsdb.Map[string, string]{Datum: value}).All() {
				isDefault := text == "" || ovsdb.IsFalse(text)
				if name := column.Name + ":" + key; slices.Contains(known, name) {
					checkForm(r, column.Name, key, text)
				} else if !isDefault {
					settings = append(settings, name)
				}
			}
		default:
			settings = append(settings, column.Name)
		}
	}
	return settings
}
