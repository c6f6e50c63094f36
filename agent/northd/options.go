package northd

import (
	"crypto/sha256"
	"net/netip"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/datapath/ether"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

// optionTables hold what several features need of rows that change often.
type optionTables struct {
	globalRow *derive.Table[rows.Only, nb.NBGlobal]
	southRow  *derive.Table[rows.Only, sb.SBGlobal]
	globals   *derive.Table[rows.Only, globalOptions]

	switchRows *derive.Table[ovsdb.UUID, nb.LogicalSwitch]
	routerRows *derive.Table[ovsdb.UUID, nb.LogicalRouter]
	switches   *derive.Table[ovsdb.UUID, switchOptions]
	routers    *derive.Table[ovsdb.UUID, routerOptions]
}

type globalOptions struct {
	// macPrefix has three bytes.
	macPrefix, monitorMAC                                     ether.MAC
	dropsByDefault, dropsInvalid, followsVXLAN, answersIfDown bool
	tellsIfEmpty                                              bool
}

const defaultDropKey = "default_acl_drop"

type switchOptions struct {
	passesTags, snoops, floodsUnregistered, sparesRouters bool
	// spansVXLAN marks a transit switch between sites that use VXLAN.
	spansVXLAN bool
}

type routerOptions struct {
	// chassis is that of a gateway router.
	chassis string
	// The sources that packets get after DNAT and after a load balancer, in each family.
	dnatSources, balancedSources                  []netip.Addr
	balancesFromPort                              bool
	asksRouters, learnsOnlyIfAsked, relaysStreams bool
	commitsAll                                    bool
	exchange                                      exchange
}

func (n *northd) declareOptions() {
	n.claimOptions("NB_Global", "default_acl_drop use_ct_inv_match ignore_lsp_down vxlan_mode mac_prefix svc_monitor_mac")
	n.globalRow = rows.ReadOnly(n.nb, nb.NBGlobalTable.Table)
	n.southRow = rows.ReadOnly(n.sb, sb.SBGlobalTable.Table)
	n.globals = derive.Map(n.once, "global options", n.parseGlobalOptions)
	n.switchRows = rows.Read(n.nb, nb.LogicalSwitchTable.Table)
	n.routerRows = rows.Read(n.nb, nb.LogicalRouterTable.Table)
	n.switches = derive.Map(n.switchRows, "switch options", func(_ *derive.Run, _ ovsdb.UUID, row nb.LogicalSwitch) (switchOptions, bool) {
		get := row.OtherConfig().Get
		return switchOptions{
			passesTags: ovsdb.IsTrue(get("vlan-passthru")), snoops: ovsdb.IsTrue(get("mcast_snoop")),
			floodsUnregistered: ovsdb.IsTrue(get("mcast_flood_unregistered")),
			sparesRouters:      ovsdb.IsFalse(get("broadcast-arps-to-all-routers")), spansVXLAN: ovsdb.IsTrue(get("ic-vxlan_mode")),
		}, true
	})
	n.routers = derive.Map(n.routerRows, "router options", parseRouterOptions)
}

func (n *northd) global(r *derive.Run) globalOptions {
	options := n.globals.OrZero(r, rows.Only{})
	return options
}

func (n *northd) parseGlobalOptions(r *derive.Run, key rows.Only, _ struct{}) (globalOptions, bool) {
	row, exists := n.globalRow.Get(r, key)
	get := row.Options().Get
	o := globalOptions{
		dropsByDefault: ovsdb.IsTrue(get(defaultDropKey)), dropsInvalid: !ovsdb.IsFalse(get("use_ct_inv_match")),
		followsVXLAN: !ovsdb.IsFalse(get("vxlan_mode")), answersIfDown: !ovsdb.IsFalse(get("ignore_lsp_down")),
		tellsIfEmpty: ovsdb.IsTrue(get("controller_event")),
	}
	err := checkBoolean(row.Options(), defaultDropKey)
	if err != nil {
		south := n.southRow.OrZero(r, key)
		o.dropsByDefault = !ovsdb.IsFalse(south.Options().Get(defaultDropKey))
		r.ProblemWith(n.globalRow.Subject(key), "%v, so it counts as %t: its last good value, or else true", err, o.dropsByDefault)
	}
	// What is not given follows from the row's UUID, so a standby arrives at the same.
	var id ovsdb.UUID
	if exists {
		id = row.UUID()
	}
	seed := sha256.Sum256(id[:])
	if o.macPrefix, err = ether.ParseMAC(get("mac_prefix") + ":0:0:0"); err != nil || o.macPrefix.IsMulticast() {
		o.macPrefix = ether.MAC{seed[0]&^1 | 2, seed[1], seed[2]}
	}
	if o.monitorMAC, err = ether.ParseMAC(get("svc_monitor_mac")); err != nil || o.monitorMAC.IsMulticast() {
		o.monitorMAC = ether.MAC{seed[3]&^1 | 2, seed[4], seed[5], seed[6], seed[7], seed[8]}
	}
	return o, true
}

func parseRouterOptions(r *derive.Run, _ ovsdb.UUID, row nb.LogicalRouter) (routerOptions, bool) {
	get := row.Options().Get
	o := routerOptions{
		chassis: get("chassis"), asksRouters: ovsdb.IsTrue(get("dynamic_neigh_routers")),
		learnsOnlyIfAsked: ovsdb.IsFalse(get("always_learn_from_arp_request")), relaysStreams: ovsdb.IsTrue(get("mcast_relay")),
		commitsAll: ovsdb.IsTrue(get("ct-commit-all")),
	}
	if ovsdb.IsTrue(get("dynamic-routing")) {
		o.exchange = exchange{isOn: true, vrf: get(vrfNameOption)}.with(r, row.Options())
	}
	if o.chassis == "" {
		if get("dnat_force_snat_ip")+get("lb_force_snat_ip") != "" {
			r.Problem("options:dnat_force_snat_ip and lb_force_snat_ip are without effect unless options:chassis is set")
		}
		return o, true
	}
	o.dnatSources = parseAddresses(r, "options:dnat_force_snat_ip", get("dnat_force_snat_ip"))
	o.balancesFromPort = get("lb_force_snat_ip") == "router_ip"
	if !o.balancesFromPort {
		o.balancedSources = parseAddresses(r, "options:lb_force_snat_ip", get("lb_force_snat_ip"))
	}
	return o, true
}

// parseAddresses reads a list with at most one address of each family.
func parseAddresses(r *derive.Run, setting, list string) (addresses []netip.Addr) {
	for _, text := range ether.SplitList(list) {
		if ip, err := ether.ParseIP(text); err != nil {
			r.Problem("%s: %v", setting, err)
		} else if len(addresses) == 0 || len(addresses) == 1 && addresses[0].Is4() != ip.Addr().Is4() {
			addresses = append(addresses, ip.Addr())
		} else {
			r.Problem("%s: %s is a second address of its IP family, and is left out", setting, text)
		}
	}
	return addresses
}
