package northd

import (
	"cmp"
	"strings"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

// A binding is what a port wants its Port_Binding to hold.
type binding struct {
	datapath     ovsdb.UUID
	requestedKey int64
	kind         string
	addresses    []string
	security     []string
	options, ids map[string]string
}

type boundPort struct {
	binding ovsdb.UUID
	// datapath is the Northbound row of the port's switch or router.
	datapath ovsdb.UUID
	key      int64
}

const patchType = "patch"

func (n *northd) declareBindings() {
	wanted := derive.NewCollector[string, binding](n.engine, "port")
	derive.Each(n.switchPorts, "switch port binding", func(r *derive.Run, id ovsdb.UUID, p switchPort) {
		row, _ := n.switchPortRows.Get(r, id)
		b := binding{
			datapath: p.onSwitch, requestedKey: requestedKey(r, row.Options()), addresses: row.Addresses().Slice(),
			security: row.PortSecurity().Slice(), options: row.Options().Clone(), ids: row.ExternalIDs().Clone(),
		}
		if alias := b.ids["neutron:port_name"]; alias != "" {
			b.ids["name"] = alias
		}
		if p.toRouter {
			b.kind, b.options = patchType, peerOption(row.Options().Get("router-port"))
		}
		wanted.Emit(r, p.name, b)
	})
	derive.Each(n.routerPorts, "router port binding", func(r *derive.Run, id ovsdb.UUID, p routerPort) {
		row, _ := n.routerPortRows.Get(r, id)
		_, link, _ := n.linksByPeer.First(r, p.name)
		if n.linksByPeer.Count(r, p.name) > 1 {
			r.Problem("several switch ports lead to it, and only %q works", link.name)
		}
		wanted.Emit(r, p.name, binding{
			datapath: p.router, requestedKey: requestedKey(r, row.Options()), kind: patchType,
			addresses: []string{strings.Join(append([]string{row.MAC()}, row.Networks().Slice()...), " ")},
			options:   peerOption(cmp.Or(link.name, p.peer)), ids: row.ExternalIDs().Clone(),
		})
	})
	present := derive.NewIndex(rows.Read(n.sb, sb.PortBindingTable.Table), func(_ ovsdb.UUID, b sb.PortBinding) (string, bool) { return b.LogicalPort(), true })
	n.chassis = rows.Read(n.sb, sb.ChassisTable.Table)
	n.bindPorts(derive.Unique(wanted), present)
	n.reportPortsUp(present)
}

func peerOption(name string) map[string]string {
	if name == "" {
		return nil
	}
	return map[string]string{"peer": name}
}

type (
	presentBindings = derive.Index[string, ovsdb.UUID, sb.PortBinding]
	chassisRows     = derive.Table[ovsdb.UUID, sb.Chassis]
)

func (n *northd) bindPorts(wanted *derive.Table[string, binding], present *presentBindings) {
	claims := derive.Map(wanted, "port key claim", func(r *derive.Run, name string, b binding) (derive.Claim[ovsdb.UUID, int64], bool) {
		claim := derive.Claim[ovsdb.UUID, int64]{Pool: b.datapath, Want: b.requestedKey, Need: derive.Preferably}
		datapath, _ := n.bound.Get(r, b.datapath)
		if _, row, ok := present.First(r, name); ok && row.Datapath() == datapath.binding {
			claim.Held = row.TunnelKey()
		}
		return claim, true
	})
	spaces := derive.Map(n.datapaths, "port keys", func(r *derive.Run, _ ovsdb.UUID, _ datapath) (derive.Range[int64], bool) {
		limits, ok := n.keyLimits.Get(r, rows.Only{})
		return limits.ports, ok
	})
	keys := derive.Allocate(claims, spaces, "port key")

	table := sb.PortBindingTable
	bindings := rows.Own(n.toSB, table.Table, func(b sb.PortBinding) (string, bool) { return b.LogicalPort(), true })
	bindings.Initially(table.Up.Is(false))
	requested := requestedChassis(n.chassis)
	n.boundPorts = derive.Map(wanted, "port binding", func(r *derive.Run, name string, b binding) (boundPort, bool) {
		grant, _ := keys.Get(r, name)
		if !isGranted(r, grant, b.requestedKey) {
			return boundPort{}, false
		}
		datapath, _ := n.bound.Get(r, b.datapath)
		main, additional := requested(r, b.options["requested-chassis"])
		bindings.Want(r, name,
			table.LogicalPort.Is(name), table.Datapath.Is(datapath.binding), table.TunnelKey.Is(grant.ID), table.Type.Is(b.kind),
			table.MAC.Is(b.addresses...), table.PortSecurity.Is(b.security...), table.Options.Is(b.options), table.ExternalIDs.Is(b.ids),
			table.RequestedChassis.IsOrUnset(main), table.RequestedAdditionalChassis.Is(additional...))
		return boundPort{bindings.Ref(r, name), b.datapath, grant.ID}, true
	})
}

// requestedChassis returns a function that resolves a list of chassis, each
// given by its name or its host's.
func requestedChassis(chassis *chassisRows) func(*derive.Run, string) (ovsdb.UUID, []ovsdb.UUID) {
	byName := derive.NewIndex(chassis, func(_ ovsdb.UUID, c sb.Chassis) (string, bool) { return c.Name(), true })
	byHost := derive.NewIndex(chassis, func(_ ovsdb.UUID, c sb.Chassis) (string, bool) { return c.Hostname(), true })
	return func(r *derive.Run, list string) (main ovsdb.UUID, additional []ovsdb.UUID) {
		for i, name := range strings.FieldsFunc(list, func(c rune) bool { return c == ',' }) {
			switch found := append(byName.Keys(r, name), byHost.Keys(r, name)...); {
			case len(found) == 0:
			case i == 0:
				main = found[0]
			default:
				additional = append(additional, found[0])
			}
		}
		return main, additional
	}
}

func (n *northd) reportPortsUp(present *presentBindings) {
	// An older chassis never sets up, so there being bound is all that can be known.
	setsUp := derive.Map(n.chassis, "chassis sets up", func(_ *derive.Run, _ ovsdb.UUID, c sb.Chassis) (bool, bool) {
		return c.OtherConfig().Get("port-up-notif") == "true", true
	})
	status := rows.OwnColumns(n.toNB, nb.LogicalSwitchPortTable.Table)
	derive.Each(n.switchPorts, "port up", func(r *derive.Run, id ovsdb.UUID, p switchPort) {
		up := p.toRouter
		if _, row, ok := present.First(r, p.name); ok && !up {
			if on, isBound := row.Chassis(); isBound {
				confirms, _ := setsUp.Get(r, on)
				confirmed, _ := row.Up()
				up = confirmed || !confirms
			}
		}
		status.Want(r, id, nb.LogicalSwitchPortTable.Up.Is(up))
	})
}
