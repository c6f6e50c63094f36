package northd

import (
	"fmt"
	"slices"
	"strings"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/datapath/lflow"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

// A link pairs two Northbound rows.
type link = derive.Pair[ovsdb.UUID, ovsdb.UUID]

// setTables are the address sets and port groups of the Northbound, and their copies.
type setTables struct {
	setNames, groupNames *derive.Table[ovsdb.UUID, string]
	// knownSets holds the names that a match may use.
	knownSets *derive.Table[lflow.SetName, struct{}]

	sets, parts      *rows.Owned[string]
	addresses, ports *rows.Members[string]
	// presentSets are the Southbound's, and presentParts finds there a port group's part on each switch.
	presentSets  *derive.Table[string, sb.AddressSet]
	presentParts *derive.Index[string, ovsdb.UUID, sb.PortGroup]
}

// declareAddressSets copies address sets, and gives each port group its two.
func (n *northd) declareAddressSets() {
	n.claimColumns("Address_Set", "name addresses")
	as, pg := sb.AddressSetTable, sb.PortGroupTable
	n.sets = rows.Own(n.toSB, as.Table, func(s sb.AddressSet) (string, bool) { return s.Name(), true })
	n.addresses = rows.OwnMembers(n.toSB, as.Table, as.Addresses, everyName[sb.AddressSet])
	n.parts = rows.Own(n.toSB, pg.Table, func(g sb.PortGroup) (string, bool) { return g.Name(), true })
	n.ports = rows.OwnMembers(n.toSB, pg.Table, pg.Ports, everyName[sb.PortGroup])
	n.presentSets = rows.ReadNamed(n.sb, as.Table, sb.AddressSet.Name)
	n.presentParts = derive.NewIndex(rows.Read(n.sb, pg.Table), func(_ ovsdb.UUID, g sb.PortGroup) (string, bool) {
		_, group, ok := strings.Cut(g.Name(), "_")
		return group, ok
	})

	known := derive.NewSet[lflow.SetName](n.engine, "name of a set")
	want := func(r *derive.Run, name string) {
		n.sets.Want(r, name, as.Name.Is(name))
		known.Add(r, lflow.SetName{Name: name})
	}
	groupRows := rows.Read(n.nb, nb.PortGroupTable.Table)
	setRows := rows.Read(n.nb, nb.AddressSetTable.Table)
	n.groupNames = derive.Map(groupRows, "port group", func(r *derive.Run, _ ovsdb.UUID, g nb.PortGroup) (string, bool) {
		for _, family := range families {
			want(r, setOf(g.Name(), family))
		}
		known.Add(r, lflow.SetName{Name: g.Name(), IsPortGroup: true})
		return g.Name(), true
	})
	n.setNames = derive.Map(setRows, "address set", func(r *derive.Run, _ ovsdb.UUID, s nb.AddressSet) (string, bool) {
		want(r, s.Name())
		return s.Name(), true
	})
	derive.Each(n.globalRow, "monitor's address set", func(r *derive.Run, _ rows.Only, _ nb.NBGlobal) {
		const name = "svc_monitor_mac"
		want(r, name)
		n.addresses.Add(r, n.sets.Ref(r, name), n.global(r).monitorMAC.String())
	})
	n.knownSets = derive.Distinct(known)
	n.declareAddresses()
}

// declareAddresses lets no member leave a set while an edit has put a faulty one there, which may
// be a typo for it. A set that was never good has the faulty one copied, so that a chassis knows.
func (n *northd) declareAddresses() {
	damaged := derive.NewSet[string](n.engine, "damaged address set")
	members := rows.ReadMembers(n.nb, nb.AddressSetTable.Table, nb.AddressSetTable.Addresses)
	derive.Each(members, "address", func(r *derive.Run, m derive.Pair[ovsdb.UUID, string], _ struct{}) {
		name := n.setNames.OrZero(r, m.Left)
		err := lflow.CheckMember(m.Right)
		if err != nil {
			present, exists := n.presentSets.Get(r, name)
			if exists && !present.Addresses().Has(m.Right) {
				r.Problem("no member leaves it until this is put right: %v", err)
				damaged.Add(r, name)
				return
			}
			r.Problem("a member is left out: %v", err)
		}
		n.addresses.Add(r, n.sets.Ref(r, name), m.Right)
	})
	derive.Each(derive.Distinct(damaged), "damaged address set", func(r *derive.Run, name string, _ struct{}) {
		n.retainSet(r, lflow.SetName{Name: name})
	})
}

func (n *northd) missingSets(r *derive.Run, match lflow.Match) []lflow.SetName {
	return slices.DeleteFunc(lflow.Sets(match), func(set lflow.SetName) bool { return n.knownSets.Has(r, set) })
}

// retainSet keeps what the Southbound has of a set, and reports whether there is any.
func (n *northd) retainSet(r *derive.Run, set lflow.SetName) bool {
	if set.IsPortGroup {
		for _, part := range n.presentParts.All(r, set.Name) {
			n.parts.Want(r, part.Name(), sb.PortGroupTable.Name.Is(part.Name()))
			for port := range part.Ports().All() {
				n.ports.Add(r, n.parts.Ref(r, part.Name()), port)
			}
		}
		return n.presentParts.Count(r, set.Name) > 0
	}
	present, exists := n.presentSets.Get(r, set.Name)
	if !exists {
		return false
	}
	n.sets.Want(r, set.Name, sb.AddressSetTable.Name.Is(set.Name))
	for address := range present.Addresses().All() {
		n.addresses.Add(r, n.sets.Ref(r, set.Name), address)
	}
	return true
}

// declarePortGroups gives each its part on each switch, and fills its address sets.
// It returns each group with the switches that have its ports.
func (n *northd) declarePortGroups() *derive.Table[link, struct{}] {
	n.claimColumns("Port_Group", "name ports")
	spans := derive.NewSet[link](n.engine, "switch of a port group")
	derive.Each(rows.ReadMembers(n.nb, nb.PortGroupTable.Table, nb.PortGroupTable.Ports), "port group member",
		func(r *derive.Run, m link, _ struct{}) {
			group := n.groupNames.OrZero(r, m.Left)
			p, ok := n.switchPorts.Get(r, m.Right)
			if !ok {
				return
			}
			spans.Add(r, link{Left: m.Left, Right: p.onSwitch})
			datapath := n.bound.OrZero(r, p.onSwitch)
			part := fmt.Sprintf("%d_%s", datapath.key, group)
			n.parts.Want(r, part, sb.PortGroupTable.Name.Is(part))
			n.ports.Add(r, n.parts.Ref(r, part), p.name)
			for _, station := range p.stations {
				for _, ip := range station.IPs {
					n.addresses.Add(r, n.sets.Ref(r, setOf(group, lflow.FamilyOf(ip.Addr()))), ip.Addr().String())
				}
			}
		})
	return derive.Distinct(spans)
}

func setOf(group string, family lflow.Family) string {
	return group + lflow.Pick(family, "_ip4", "_ip6")
}

func everyName[R any](*ovsdb.Snapshot, R, string) bool { return true }
