package northd

import (
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

// holderOf returns the chassis that has a port, or zero, and the port's row.
func (n *northd) holderOf(r *derive.Run, port string) (ovsdb.UUID, sb.PortBinding) {
	_, row, _ := n.present.First(r, port)
	chassis, _ := row.Chassis()
	return chassis, row
}

func (n *northd) hostOf(r *derive.Run, port string) string {
	id, _ := n.holderOf(r, port)
	chassis := n.chassis.OrZero(r, id)
	return chassis.Name()
}

// reportPorts tells the Northbound which ports are up, and where gateways are.
func (n *northd) reportPorts() {
	// An older chassis never sets up, so there being bound is all that can be known.
	setsUp := derive.Map(n.chassis, "chassis sets up", func(_ *derive.Run, _ ovsdb.UUID, c sb.Chassis) (bool, bool) {
		return ovsdb.IsTrue(c.OtherConfig().Get("port-up-notif")), true
	})
	status := rows.OwnColumns(n.toNB, nb.LogicalSwitchPortTable.Table)
	links := derive.NewCollector[ovsdb.UUID, link](n.engine, "link between switches")
	n.upPorts = derive.Map(n.switchPorts, "port up", func(r *derive.Run, id ovsdb.UUID, p switchPort) (struct{}, bool) {
		far, isLinked := n.farEndOf(r, p)
		if isLinked {
			links.Emit(r, id, link{Left: p.onSwitch, Right: far.onSwitch})
		} else if p.kind == switchLink {
			r.Problem("it leads nowhere: its peer must be a port of the type switch on another switch, whose peer it is")
		}
		up := p.kind == routerLink || isLinked
		if on, row := n.holderOf(r, p.name); !up && !on.IsZero() {
			confirms := setsUp.OrZero(r, on)
			confirmed, _ := row.Up()
			up = confirmed || !confirms
		}
		status.Want(r, id, nb.LogicalSwitchPortTable.Up.Is(up))
		return struct{}{}, up
	})
	n.switchLinks = derive.Unique(links)
	const hostingKey = "hosting-chassis"
	table := nb.LogicalRouterPortTable
	hosts := rows.OwnKeys(n.toNB, table.Table, table.Status, func(_ *ovsdb.Snapshot, _ nb.LogicalRouterPort, key string) bool {
		return key == hostingKey
	})
	derive.Each(n.routerPorts, "hosting chassis", func(r *derive.Run, id ovsdb.UUID, p routerPort) {
		if host := n.hostOf(r, instanceOf(p.name)); p.isGateway && host != "" {
			hosts.Set(r, id, hostingKey, host)
		}
	})
}
