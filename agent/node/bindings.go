package node

import (
	"slices"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
	"kiln/ovsdb/vswitch"
)

// The external_ids of an interface.
const (
	portNameKey    = "iface-id"
	installedKey   = "ovn-installed"
	installedAtKey = "ovn-installed-ts"
)

// portKind is a Port_Binding's type.
type portKind string

const (
	vifPort   portKind = ""
	patchPort portKind = "patch"
)

// A port is what flows need of a Port_Binding.
type port struct {
	name     string
	kind     portKind
	datapath ovsdb.UUID
	key      uint32
	peer     string
}

// A plug is the interface by which a logical port is on this host.
type plug struct {
	device string
	ofport of.Port
}

type bindingTables struct {
	bindingRows *derive.Table[ovsdb.UUID, sb.PortBinding]
	ports       *derive.Table[ovsdb.UUID, port]
	portsByName *derive.Index[string, ovsdb.UUID, port]
	// plugged holds the ports that this host claims, and holders the chassis of the others.
	plugged *derive.Table[ovsdb.UUID, plug]
	holders *derive.Table[ovsdb.UUID, ovsdb.UUID]
	// yielded holds the ports that another chassis took while they were plugged
	// in here. The later plug wins, so two hosts never fight over a port.
	yielded *derive.Input[ovsdb.UUID, plug]

	// misreported holds the interfaces whose ovn-installed must become the value.
	misreported *derive.Table[string, bool]
	// orphans are the interfaces that were bound, and whose port is gone.
	orphans *derive.Table[string, struct{}]

	// datapaths holds those that this host needs, and keys the tunnel keys of
	// their ports and multicast groups.
	datapaths *derive.Table[ovsdb.UUID, datapath]
	keys      *derive.Table[derive.Pair[ovsdb.UUID, string], uint32]
	groupRows *derive.Table[ovsdb.UUID, sb.MulticastGroup]
}

func (n *rules) declareBindings() {
	n.bindingRows = rows.Read(n.sb, sb.PortBindingTable.Table)
	n.yielded = derive.NewInput[ovsdb.UUID, plug](n.engine, "yielded port")
	n.bindingRows.Watch(n.noteTakeover)
	n.ports = derive.Map(n.bindingRows, "port", func(_ *derive.Run, _ ovsdb.UUID, row sb.PortBinding) (port, bool) {
		return port{row.LogicalPort(), portKind(row.Type()), row.Datapath(), uint32(row.TunnelKey()), row.Options().Get("peer")}, true
	})
	n.portsByName = derive.NewIndex(n.ports, func(_ ovsdb.UUID, p port) (string, bool) { return p.name, true })

	table := sb.PortBindingTable
	claims := rows.OwnColumns(n.status, table.Table)
	derive.Each(n.self, "own ports", func(r *derive.Run, _ rows.Only, self ovsdb.UUID) {
		n.needs.Add(r, needOf(table.Name, ovsdb.Column[ovsdb.UUID](table.Chassis), self))
	})
	byPortName := derive.NewIndex(n.interfaces.Table, func(_ string, i vswitch.Interface) (string, bool) {
		return i.ExternalIDs[portNameKey], i.ExternalIDs[portNameKey] != "" && i.OFPort != 0
	})
	n.plugged = derive.Map(n.bindingRows, "binding", func(r *derive.Run, id ovsdb.UUID, row sb.PortBinding) (plug, bool) {
		holder, isHeld := row.Chassis()
		if byPortName.Count(r, row.LogicalPort()) == 0 && !isHeld {
			return plug{}, false
		}
		self, _ := n.self.Get(r, rows.Only{})
		p, ok := n.choosePlug(r, row, byPortName, self)
		if ok {
			claims.Want(r, id, table.Chassis.Is(self), table.Up.Is(true))
		} else if holder == self {
			claims.Want(r, id, table.Chassis.Unset(), table.Encap.Unset(), table.Up.Is(false))
		}
		return p, ok
	})
	n.holders = derive.Map(n.bindingRows, "remote port", func(r *derive.Run, id ovsdb.UUID, row sb.PortBinding) (ovsdb.UUID, bool) {
		holder, isHeld := row.Chassis()
		return holder, isHeld && !n.plugged.Has(r, id)
	})
	n.declareInterfaceStatus()
}

func (n *rules) choosePlug(r *derive.Run, row sb.PortBinding, candidates *derive.Index[string, string, vswitch.Interface], self ovsdb.UUID) (p plug, ok bool) {
	version, isVersioned := row.Options().Lookup("iface-id-ver")
	for name, i := range candidates.All(r, row.LogicalPort()) {
		// Of two, the later is the one that replaces the other.
		if (!isVersioned || i.ExternalIDs["iface-id-ver"] == version) && of.Port(i.OFPort) > p.ofport {
			p = plug{name, of.Port(i.OFPort)}
		}
	}
	if p.ofport == 0 {
		return p, false
	}
	if _, isNested := row.ParentPort(); portKind(row.Type()) != vifPort || isNested {
		r.Problem("the interface %s names it, but only plain ports can be bound", p.device)
		return p, false
	}
	if requested := splitList(row.Options().Get("requested-chassis")); len(requested) > 0 {
		s, _ := n.settings.Get(r, rows.Only{})
		return p, slices.Contains([]string{s.name, s.hostname}, requested[0])
	}
	if holder, isHeld := row.Chassis(); isHeld && holder != self {
		if lost, _ := n.yielded.Get(r, row.UUID()); lost == p {
			r.Problem("it has moved to another chassis, but the interface %s here still names it", p.device)
			return p, false
		}
	}
	return p, true
}

// noteTakeover is the node's one piece of history. It runs before the round's
// rules, so plugged is still as it was, and yielded is taken in after it.
func (n *rules) noteTakeover(c derive.Change[ovsdb.UUID, sb.PortBinding]) {
	self, _ := n.self.Peek(rows.Only{})
	before, _ := c.Old.Chassis()
	after, isHeld := c.New.Chassis()
	if p, wasPlugged := n.plugged.Peek(c.Key); wasPlugged && before == self && isHeld && after != self {
		n.yielded.Set(c.Key, p)
	} else if _, ok := n.yielded.Peek(c.Key); ok && (!isHeld || after == self) {
		n.yielded.Delete(c.Key)
	}
}

func (n *rules) declareInterfaceStatus() {
	table := sb.PortBindingTable
	n.misreported = derive.Map(n.interfaces.Table, "ovn-installed", func(r *derive.Run, name string, i vswitch.Interface) (bool, bool) {
		installed := false
		if portName := i.ExternalIDs[portNameKey]; portName != "" {
			n.needs.Add(r, needOf(table.Name, table.LogicalPort, portName))
			if id, _, ok := n.portsByName.First(r, portName); ok {
				p, _ := n.plugged.Get(r, id)
				row, _ := n.bindingRows.Get(r, id)
				self, _ := n.self.Get(r, rows.Only{})
				holder, _ := row.Chassis()
				installed = p.device == name && holder == self
			}
		}
		return installed, installed != (i.ExternalIDs[installedKey] == "true")
	})
	n.orphans = derive.Map(n.interfaces.Table, "orphan", func(r *derive.Run, _ string, i vswitch.Interface) (struct{}, bool) {
		return struct{}{}, i.ExternalIDs[installedKey] == "true" && i.OFPort != 0 && n.portsByName.Count(r, i.ExternalIDs[portNameKey]) == 0
	})
}
