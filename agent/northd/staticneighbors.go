package northd

import (
	"net/netip"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/datapath/ether"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

func (n *northd) declareStaticBindings() {
	n.claimColumns("Static_MAC_Binding", "logical_port ip mac override_dynamic_mac")
	table := sb.StaticMACBindingTable
	bindings := rows.Own(n.toSB, table.Table, func(b sb.StaticMACBinding) (neighborKey, bool) {
		return neighborKey{port: b.LogicalPort(), ip: b.IP()}, true
	})
	derive.Each(rows.Read(n.nb, nb.StaticMACBindingTable.Table), "static MAC binding",
		func(r *derive.Run, id ovsdb.UUID, row nb.StaticMACBinding) {
			_, p, hasPort := n.routerPortsByName.First(r, row.LogicalPort())
			ip, ipErr := netip.ParseAddr(row.IP())
			mac, macErr := ether.ParseMAC(row.MAC())
			if !hasPort || ipErr != nil || macErr != nil {
				r.Problem("it is left out: it needs a router's port, an IP address and an Ethernet address")
				return
			}
			datapath := n.bound.OrZero(r, p.router)
			bindings.Want(r, neighborKey{port: p.name, ip: row.IP()}, table.LogicalPort.Is(p.name), table.IP.Is(row.IP()),
				table.MAC.Is(row.MAC()),
				table.OverrideDynamicMAC.Is(row.OverrideDynamicMAC()), table.Datapath.Is(datapath.binding))
			if row.OverrideDynamicMAC() {
				addNeighbor(n.flowsOn(r, p.router, id), 140, p.name, ip, mac)
			}
		})
}
