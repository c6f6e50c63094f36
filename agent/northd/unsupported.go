package northd

import (
	"slices"
	"strings"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/ovsdb"
)

// implemented lists, by table, the columns and the options that kiln
// acts on or that ask for nothing. Any other that is set is reported. Tables
// that are implemented whole, or matter only through a column of these, are not listed.
var implemented = map[string]struct{ columns, options string }{
	"NB_Global": {
		`name nb_cfg nb_cfg_timestamp sb_cfg sb_cfg_timestamp hv_cfg hv_cfg_timestamp connections ssl`,
		`mac_prefix max_tunid northd_internal_version svc_monitor_mac northd_probe_interval nbctl_probe_interval northd_trim_timeout name
		use_logical_dp_groups use_parallel_build northd-backoff-interval-ms ignore_chassis_features default_acl_drop use_ct_inv_match
		ignore_lsp_down vxlan_mode bfd-min-rx bfd-decay-min-rx bfd-min-tx bfd-mult kiln-roll-call kiln-restoring`,
	},
	"Logical_Switch": {
		`name ports acls qos_rules load_balancer load_balancer_group dns_records copp`,
		`requested-tnl-key subnet exclude_ips ipv6_prefix mac_only fdb_age_threshold vlan-passthru broadcast-arps-to-all-routers interconn-ts
		mcast_snoop mcast_querier mcast_flood_unregistered mcast_table_size mcast_idle_timeout mcast_query_interval mcast_query_max_response
		mcast_eth_src mcast_ip4_src mcast_ip6_src ct-zone-limit kiln-hosts kiln-return-mac`,
	},
	"Logical_Switch_Port": {
		`name type addresses dynamic_addresses port_security up enabled parent_name tag_request tag dhcpv4_options dhcpv6_options ha_chassis_group`,
		`router-port nat-addresses exclude-lb-vips-from-garp arp_proxy network_name ethtype localnet_learn_fdb requested-tnl-key requested-chassis
		activation-strategy iface-id-ver hostname disable_garp_rarp disable_arp_nd_rsp virtual-ip virtual-parents mcast_flood mcast_flood_reports
		ct-zone-limit kiln-ra-guard kiln-entrance`,
	},
	"Logical_Router": {
		`name ports static_routes policies enabled nat load_balancer load_balancer_group copp`,
		`chassis dnat_force_snat_ip lb_force_snat_ip mcast_relay dynamic_neigh_routers always_learn_from_arp_request requested-tnl-key snat-ct-zone
		mac_binding_age_threshold ct-zone-limit`,
	},
	"Logical_Router_Port": {
		`name mac networks peer enabled status gateway_chassis ha_chassis_group
		ipv6_ra_configs:address_mode ipv6_ra_configs:router_preference ipv6_ra_configs:route_info ipv6_ra_configs:mtu ipv6_ra_configs:rdnss ipv6_ra_configs:dnssl
		ipv6_ra_configs:send_periodic ipv6_ra_configs:max_interval ipv6_ra_configs:min_interval`,
		`requested-tnl-key reside-on-redirect-chassis mcast_flood route_table gateway_mtu gateway_mtu_bypass`,
	},
	"Logical_Router_Static_Route": {
		`ip_prefix nexthop policy output_port route_table bfd selection_fields`,
		`ecmp_symmetric_reply origin kiln-last-resort`,
	},
	"Logical_Router_Policy": {`priority chain match action jump_chain nexthop nexthops bfd_sessions`, `pkt_mark`},
	"NAT": {
		`type external_ip external_mac external_port_range logical_ip logical_port allowed_ext_ips exempted_ext_ips gateway_port priority match`,
		`stateless`,
	},
	"Load_Balancer": {
		`name vips protocol health_check ip_port_mappings selection_fields`,
		`reject hairpin_snat_ip skip_snat neighbor_responder affinity_timeout ct_flush
		kiln-resident-port kiln-resident-ports kiln-at-hosts kiln-draining kiln-shared-vips`,
	},
	"Load_Balancer_Health_Check": {`vip`, `interval timeout success_count failure_count`},
	"ACL":                        {`name priority direction match action tier log severity meter`, `apply-after-lb`},
	"DNS":                        {`records`, `ovn-owned`},
	"BFD":                        {`logical_port dst_ip min_tx min_rx detect_mult status`, ``},
	"Gateway_Chassis":            {`name chassis_name priority`, ``},
	"Chassis_Template_Var":       {},
	"DHCP_Relay":                 {},
	"Mirror":                     {},
	"Sample_Collector":           {},
	"Sampling_App":               {},
}

// harmless are the settings that only observe packets or pace ovn-northd, so that no packet fares otherwise without them.
var harmless = strings.Fields(`label sample_new sample_est options:log-related options:debug_drop_domain_id options:debug_drop_collector_set
	options:mac_binding_removal_limit options:fdb_removal_limit options:ic_probe_interval`)

func (n *northd) declareUnsupported() {
	for name, list := range implemented {
		known := append(strings.Fields(list.columns), "external_ids")
		for option := range strings.FieldsSeq(list.options) {
			known = append(known, "options:"+option, "other_config:"+option)
		}
		table := ovsdb.Table[*ovsdb.Row]{Name: name, View: func(row *ovsdb.Row) *ovsdb.Row { return row }}
		derive.Each(rows.Read(n.nb, table), "unsupported settings", func(r *derive.Run, _ ovsdb.UUID, row *ovsdb.Row) {
			settings := unsupportedIn(r, row, known)
			if at := slices.Index(settings, "ipsec"); at >= 0 {
				r.Problem("ipsec is not implemented, so kiln's nodes make no tunnels")
				settings = slices.Delete(settings, at, at+1)
			}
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

// unsupportedIn also checks the form of the options that are known.
func unsupportedIn(r *derive.Run, row *ovsdb.Row, known []string) (settings []string) {
	for _, column := range row.Table().Columns {
		switch value := row.Value(column); {
		case slices.Contains(known, column.Name) || value.Equal(column.Default()):
		case column.Name == "options" || column.Name == "other_config" || column.Name == "ipv6_ra_configs":
			for key, text := range (ovsdb.Map[string, string]{Datum: value}).All() {
				isDefault := text == "" || ovsdb.IsFalse(text) || key == "redirect-type" && text == "overlay"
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
