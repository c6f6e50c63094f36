package northd

import (
	"net/netip"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

// declareMirrors copies the rows. The chassis of a port makes the copies of its packets.
func (n *northd) declareMirrors() {
	n.claimColumns("Logical_Switch_Port", "mirror_rules")
	n.claimColumns("Mirror", "name filter sink type index")
	table := sb.MirrorTable
	copies := rows.Own(n.toSB, table.Table, func(m sb.Mirror) (string, bool) { return m.Name(), true })
	n.mirrors = derive.Map(rows.Read(n.nb, nb.MirrorTable.Table), "mirror",
		func(r *derive.Run, _ ovsdb.UUID, m nb.Mirror) (ovsdb.UUID, bool) {
			if m.Type() == nb.MirrorTypeLport {
				r.Problem("the type lport is not implemented, so it copies nothing")
				return ovsdb.UUID{}, false
			}
			if _, err := netip.ParseAddr(m.Sink()); err != nil && m.Type() != nb.MirrorTypeLocal {
				r.Problem("it copies nothing: its sink %q is not an IP address", m.Sink())
				return ovsdb.UUID{}, false
			}
			copies.Want(r, m.Name(), table.Name.Is(m.Name()), table.Filter.Is(m.Filter()), table.Sink.Is(m.Sink()),
				table.Type.Is(m.Type()), table.Index.Is(m.Index()), table.ExternalIDs.Holds(m.ExternalIDs()))
			return copies.Ref(r, m.Name()), true
		})
}

func (n *northd) mirrorsOf(r *derive.Run, p switchPort, row nb.LogicalSwitchPort) (list []ovsdb.UUID) {
	if row.MirrorRules().Len() == 0 {
		return nil
	}
	if parent, _ := row.ParentName(); parent != "" || p.kind != vifPort && p.kind != localPort {
		r.Problem("its mirrors copy nothing: they are for a port with an interface of its own")
		return nil
	}
	for id := range row.MirrorRules().All() {
		if mirror, works := n.mirrors.Get(r, id); works {
			list = append(list, mirror)
		}
	}
	return list
}
