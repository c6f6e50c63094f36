package northd

import (
	"slices"
	"strconv"
	"strings"

	"kiln/agent/derive"
	"kiln/datapath/ether"
	"kiln/ovsdb"
)

// A form is what an option's value must be like. The option's reader takes any other for the default.
type form struct {
	expected string
	fits     func(value string) bool
	options  []string
}

func oneOf(values ...string) func(string) bool {
	return func(value string) bool { return slices.Contains(values, value) }
}

func listOf(values ...string) func(string) bool {
	return func(list string) bool {
		return !slices.ContainsFunc(ether.SplitList(list), func(value string) bool { return !slices.Contains(values, value) })
	}
}

func numberOf(bits int) func(string) bool {
	return func(value string) bool {
		_, err := strconv.ParseUint(value, 10, bits)
		return err == nil
	}
}

// forms leaves out the options whose readers report for themselves.
var forms = []form{
	{"true or false", func(value string) bool { return ovsdb.IsTrue(value) || ovsdb.IsFalse(value) }, strings.Fields(`
		use_ct_inv_match ignore_lsp_down vxlan_mode mac_only vlan-passthru broadcast-arps-to-all-routers mcast_snoop mcast_querier
		mcast_flood_unregistered exclude-lb-vips-from-garp localnet_learn_fdb disable_garp_rarp disable_arp_nd_rsp mcast_flood ` +
		`mcast_flood_reports
		mcast_relay dynamic_neigh_routers always_learn_from_arp_request reside-on-redirect-chassis send_periodic ecmp_symmetric_reply
		reject skip_snat ct_flush ovn-owned dhcpv6_stateless log-related enable_chassis_nb_cfg_update
		event controller_event template ct-commit-all ic-vxlan_mode dynamic-routing dynamic-routing-maintain-vrf
		dynamic-routing-no-learning dynamic-routing-redistribute-local-only`)},
	{"a whole number", numberOf(31), strings.Fields(`
		bfd-min-rx bfd-decay-min-rx bfd-min-tx bfd-mult mcast_table_size mcast_idle_timeout mcast_query_interval mcast_query_max_response
		max_interval min_interval interval timeout success_count failure_count`)},
	{"a number of 32 bits", numberOf(32), []string{"ct-zone-limit", "dynamic-routing-vrf-id"}},
	{"a number up to 65535", numberOf(16), []string{"snat-ct-zone"}},
	{"802.1q or 802.1ad", oneOf("802.1q", "802.1ad"), []string{"ethtype"}},
	{"a number of bits", numberOf(63), []string{"qos_min_rate", "qos_max_rate", "qos_burst"}},
	{"overlay or bridged", oneOf("overlay", bridged), []string{"redirect-type"}},
	{"a list of rarp, garp and na", listOf("rarp", "garp", "na"), []string{"activation-strategy"}},
	{"a list of BGP and BFD", listOf("BGP", "BFD"), []string{"routing-protocols"}},
	{"ipv4 or ipv6", oneOf("ipv4", "ipv6"), []string{"address-family"}},
	{"connected or static", oneOf("connected", "static"), []string{"origin"}},
}

func checkForm(r *derive.Run, column, option, value string) {
	for _, f := range forms {
		if value != "" && slices.Contains(f.options, option) && !f.fits(value) {
			r.Problem("%s:%s %.40q is without effect: expected %s", column, option, value, f.expected)
		}
	}
}
