package northd

import (
	"fmt"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/datapath/lflow"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

// A link pairs two Northbound rows.
type link = derive.Pair[ovsdb.UUID, ovsdb.UUID]

// declareSets copies address sets, and gives each port group its two address sets
// and its part on each switch. It returns each group with the switches that have
// its ports.
func (n *northd) declareSets() *derive.Table[link, struct{}] {
	as, pg := sb.AddressSetTable, sb.PortGroupTable
	sets := rows.Own(n.toSB, as.Table, func(s sb.AddressSet) (string, bool) { return s.Name(), true })
	addresses := rows.OwnMembers(n.toSB, as.Table, as.Addresses, everyName[sb.AddressSet])
	parts := rows.Own(n.toSB, pg.Table, func(g sb.PortGroup) (string, bool) { return g.Name(), true })
	ports := rows.OwnMembers(n.toSB, pg.Table, pg.Ports, everyName[sb.PortGroup])

	groupNames := derive.Map(rows.Read(n.nb, nb.PortGroupTable.Table), "port group", func(r *derive.Run, _ ovsdb.UUID, g nb.PortGroup) (string, bool) {
		for _, family := range families {
			sets.Want(r, setOf(g.Name(), family), as.Name.Is(setOf(g.Name(), family)))
		}
		return g.Name(), true
	})
	setNames := derive.Map(rows.Read(n.nb, nb.AddressSetTable.Table), "address set", func(r *derive.Run, _ ovsdb.UUID, s nb.AddressSet) (string, bool) {
		sets.Want(r, s.Name(), as.Name.Is(s.Name()))
		return s.Name(), true
	})
	derive.Each(rows.ReadMembers(n.nb, nb.AddressSetTable.Table, nb.AddressSetTable.Addresses), "address", func(r *derive.Run, m derive.Pair[ovsdb.UUID, string], _ struct{}) {
		name, _ := setNames.Get(r, m.Left)
		addresses.Add(r, sets.Ref(r, name), m.Right)
	})

	derive.Each(n.globalRow, "monitor's address set", func(r *derive.Run, _ rows.Only, _ nb.NBGlobal) {
		const name = "svc_monitor_mac"
		sets.Want(r, name, as.Name.Is(name))
		addresses.Add(r, sets.Ref(r, name), n.global(r).monitorMAC.String())
	})

	spans := derive.NewSet[link](n.engine, "switch of a port group")
	derive.Each(rows.ReadMembers(n.nb, nb.PortGroupTable.Table, nb.PortGroupTable.Ports), "port group member", func(r *derive.Run, m link, _ struct{}) {
		group, _ := groupNames.Get(r, m.Left)
		p, ok := n.switchPorts.Get(r, m.Right)
		if !ok {
			return
		}
		spans.Add(r, link{Left: m.Left, Right: p.onSwitch})
		datapath, _ := n.bound.Get(r, p.onSwitch)
		part := fmt.Sprintf("%d_%s", datapath.key, group)
		parts.Want(r, part, pg.Name.Is(part))
		ports.Add(r, parts.Ref(r, part), p.name)
		for _, station := range p.stations {
			for _, ip := range station.IPs {
				addresses.Add(r, sets.Ref(r, setOf(group, lflow.FamilyOf(ip.Addr()))), ip.Addr().String())
			}
		}
	})
	return derive.Distinct(spans)
}

func setOf(group string, family lflow.Family) string {
	return group + lflow.Pick(family, "_ip4", "_ip6")
}

func everyName[R any](*ovsdb.Snapshot, R, string) bool { return true }
