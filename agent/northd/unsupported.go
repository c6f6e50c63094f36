package northd

import (
	"slices"
	"strconv"
	"strings"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/ovsdb"
)

// implemented lists, by table, the columns and the keys of map columns that kiln
// acts on or that ask for nothing. Any other that is set is reported. Tables
// that matter only through a column of these are not listed.
var implemented = map[string]string{
	"NB_Global": `name nb_cfg nb_cfg_timestamp sb_cfg sb_cfg_timestamp hv_cfg hv_cfg_timestamp connections ssl
		options:mac_prefix options:max_tunid options:northd_internal_version options:svc_monitor_mac options:northd_probe_interval
		options:use_logical_dp_groups options:default_acl_drop options:northd-backoff-interval-ms options:name`,
	"Logical_Switch": `name ports acls other_config:requested-tnl-key other_config:subnet other_config:exclude_ips other_config:ipv6_prefix`,
	"Logical_Switch_Port": `name type addresses port_security up enabled
		options:router-port options:requested-tnl-key options:requested-chassis options:iface-id-ver options:disable_arp_nd_rsp`,
	"Logical_Router":              `name ports static_routes enabled options:requested-tnl-key`,
	"Logical_Router_Port":         `name mac networks peer enabled status options:requested-tnl-key`,
	"Logical_Router_Static_Route": `ip_prefix nexthop policy output_port route_table`,
	"Port_Group":                  `name ports acls`,
	"ACL":                         `name priority direction match action tier severity options:apply-after-lb`,
	"Static_MAC_Binding":          ``,
	"BFD":                         ``,
	"Chassis_Template_Var":        ``,
}

// onByDefault are the options that ask for something by being false.
var onByDefault = []string{"always_learn_from_arp_request", "broadcast-arps-to-all-routers", "ignore_lsp_down", "use_ct_inv_match"}

func (n *northd) declareUnsupported() {
	for name, list := range implemented {
		known := append(strings.Fields(list), "external_ids")
		table := ovsdb.Table[*ovsdb.Row]{Name: name, View: func(row *ovsdb.Row) *ovsdb.Row { return row }}
		derive.Each(rows.Read(n.nb, table), "unsupported settings", func(r *derive.Run, _ ovsdb.UUID, row *ovsdb.Row) {
			if settings := unsupportedIn(row, known); len(settings) > 0 {
				r.Problem("not implemented, and without effect: %s", strings.Join(settings, ", "))
			}
		})
	}
}

func unsupportedIn(row *ovsdb.Row, known []string) (settings []string) {
	for _, column := range row.Table().Columns {
		switch value := row.Value(column); {
		case slices.Contains(known, column.Name) || value.Equal(column.Default()):
		case column.Name == "options" || column.Name == "other_config":
			for key, text := range (ovsdb.Map[string, string]{Datum: value}).All() {
				isDefault := text == "" || text == strconv.FormatBool(slices.Contains(onByDefault, key))
				if name := column.Name + ":" + key; !isDefault && !slices.Contains(known, name) {
					settings = append(settings, name)
				}
			}
		default:
			settings = append(settings, column.Name)
		}
	}
	return settings
}
