package flows

import (
	"slices"
	"time"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/node/packetin"
	"kiln/agent/objects"
	"kiln/datapath/ether"
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
	"kiln/ovsdb/vswitch"
)

// The external_ids of an interface.
const (
	PortNameKey    = "iface-id"
	InstalledKey   = "ovn-installed"
	InstalledAtKey = "ovn-installed-ts"
)

// A plug is the interface by which a logical port is on this host.
type plug struct {
	device string
	ofport of.Port
	// tag tells a nested port from its parent, whose interface it shares.
	tag uint16
	// additional means that the port is migrating here. It is dormant until it announces itself.
	additional, dormant bool
	// awaitsRARP means that the interface itself asks to be dormant.
	awaitsRARP bool
	// endpoint is the place, among the host's, of the one that its tunnelled packets use.
	endpoint uint16
}

type bindingTables struct {
	// Plugged holds the ports that are here by an interface, and hosted the others that are here.
	Plugged *derive.Table[ovsdb.UUID, plug]
	hosted  *derive.Table[ovsdb.UUID, struct{}]
	// holders has the other chassis on which a port is.
	holders *derive.Table[ovsdb.UUID, []ovsdb.UUID]
	// yielded holds the ports that another chassis took while they were plugged
	// in here. The later plug wins, so two hosts never fight over a port.
	yielded *derive.Input[ovsdb.UUID, plug]
	// reclaimAt holds the hosted ports that another chassis took, with the time until which it may keep them.
	reclaimAt *derive.Input[ovsdb.UUID, time.Time]

	// Misreported holds the interfaces whose ovn-installed must become the value.
	Misreported *derive.Table[string, bool]
	// Orphans are the interfaces that were bound, and whose port is gone.
	Orphans *derive.Table[string, struct{}]
}

// reclaimPause paces two gateways that reach the Southbound and not each other. Each claim is work for a cloud's controller.
const reclaimPause = time.Second

func (n *Rules) declareBindings() {
	n.reclaimAt = derive.NewInput[ovsdb.UUID, time.Time](n.Engine, "port to reclaim")
	n.yielded = derive.NewInput[ovsdb.UUID, plug](n.Engine, "yielded port")
	n.BindingRows.Watch(n.noteTakeover)
	byPortName := derive.NewIndex(n.Interfaces.Table, func(_ string, i vswitch.Interface) (string, bool) {
		return i.ExternalIDs[PortNameKey], i.ExternalIDs[PortNameKey] != "" && i.OFPort != 0
	})
	attached := derive.Map(n.BindingRows, "attached port", func(r *derive.Run, _ ovsdb.UUID, row sb.PortBinding) (plug, bool) {
		return n.choosePlug(r, row, byPortName)
	})
	n.Plugged = derive.Map(n.BindingRows, "plugged port", func(r *derive.Run, id ovsdb.UUID, row sb.PortBinding) (plug, bool) {
		name, _ := row.ParentPort()
		if name == "" {
			return attached.Get(r, id)
		}
		parent, _, _ := n.portsByName.First(r, name)
		p, ok := attached.Get(r, parent)
		tag, _ := row.Tag()
		p.tag = uint16(tag)
		return p, ok && tag != 0 && PortKind(row.Type()) == vifPort
	})
	n.declareHosted()
	n.declareClaims()
}

// hasVersion also holds for an interface of Kube-OVN's until this host has given it one, so that its Pod is not cut off meanwhile.
func hasVersion(i vswitch.Interface, version string) bool {
	own, isMarked := i.ExternalIDs["iface-id-ver"]
	isInherited := i.ExternalIDs[objects.VendorKey] == objects.KubeOVNVendor || i.Name == "ovn0"
	return own == version || !isMarked && isInherited
}

func (n *Rules) choosePlug(r *derive.Run, row sb.PortBinding, candidates *derive.Index[string, string, vswitch.Interface],
) (p plug, ok bool) {
	version, isVersioned := row.Options().Lookup("iface-id-ver")
	for name, i := range candidates.All(r, row.LogicalPort()) {
		// Of two, the later is the one that replaces the other.
		if (!isVersioned || hasVersion(i, version)) && of.Port(i.OFPort) > p.ofport {
			p = plug{device: name, ofport: of.Port(i.OFPort), endpoint: n.endpointOf(r, i)}
			p.awaitsRARP = i.ExternalIDs[objects.AwaitsRARPKey] != ""
		}
	}
	parent, _ := row.ParentPort()
	switch kind := PortKind(row.Type()); {
	case p.ofport == 0 || kind == localPort:
		return p, p.ofport != 0
	case kind != vifPort || parent != "":
		r.Problem("the interface %s names it, but a port of its kind has no interface", p.device)
		return p, false
	}
	holder, isHeld := row.Chassis()
	if requested := ether.SplitList(row.Options().Get("requested-chassis")); len(requested) > 0 {
		s := n.Settings.OrZero(r, rows.Only{})
		rank := slices.IndexFunc(requested, func(name string) bool { return name == s.Name || name == s.Hostname })
		p.additional = rank > 0
		p.dormant = p.additional && len(activatorsOf(row, p)) > 0 &&
			!slices.Contains(ether.SplitList(row.Options().Get(packetin.ActivatedOption)), n.Name)
		return p, rank >= 0
	}
	if isHeld && holder != n.selfID(r) {
		if lost := n.yielded.OrZero(r, row.UUID()); lost == p {
			r.Notice("it has moved to another chassis, but the interface %s here still names it", p.device)
			return p, false
		}
		return p, !n.Stale.Has(r, rows.Only{})
	}
	return p, true
}

func (n *Rules) declareClaims() {
	table := sb.PortBindingTable
	claims := rows.OwnColumns(n.Status, table.Table)
	additions := rows.OwnMembers(n.Status, table.Table, table.AdditionalChassis,
		func(data *ovsdb.Snapshot, _ sb.PortBinding, member ovsdb.UUID) bool {
			return sb.ChassisTable.View(data.Row(sb.ChassisTable.Table.Name, member)).Name() == n.Name
		})
	derive.Each(n.Self, "own ports", func(r *derive.Run, _ rows.Only, self ovsdb.UUID) {
		n.needs.Add(r, needOf(table.Name, table.Chassis, self))
		n.needs.Add(r, Need{table: table.Name, column: string(table.ParentPort), anyValue: true})
		n.needs.Add(r, needOf(table.Name, table.AdditionalChassis, self).amongOthers(""))
	})
	n.holders = derive.Map(n.BindingRows, "claim", func(r *derive.Run, id ovsdb.UUID, row sb.PortBinding) ([]ovsdb.UUID, bool) {
		p, isPlugged := n.Plugged.Get(r, id)
		holder, _ := row.Chassis()
		self := n.selfID(r)
		kind := PortKind(row.Type())
		if p.additional && isPlugged {
			additions.Add(r, id, self)
		}
		switch {
		case isPlugged && kind == vifPort && !p.additional || n.hosted.Has(r, id):
			holder = self
			if at, wasTaken := n.reclaimAt.Get(r, id); !wasTaken || r.Passed(at) {
				claims.Want(r, id, table.Chassis.Is(self), table.Encap.IsOrUnset(n.encapOf(r, p)))
			}
		case holder == self && kind == virtualPort:
			claims.Want(r, id, table.Chassis.Unset(), table.VirtualParent.Unset(), table.Up.Is(false))
		case holder == self:
			claims.Want(r, id, table.Chassis.Unset(), table.Encap.Unset(), table.Up.Is(false))
		}
		others := slices.DeleteFunc(append(row.AdditionalChassis().Slice(), holder), func(c ovsdb.UUID) bool {
			return c == self || c.IsZero()
		})
		return others, len(others) > 0
	})
}

// noteTakeover is the node's one piece of history. It runs before the round's
// rules, so plugged is still as it was, and yielded is taken in after it.
func (n *Rules) noteTakeover(c derive.Change[ovsdb.UUID, sb.PortBinding]) {
	self, _ := n.Self.Peek(rows.Only{})
	before, _ := c.Old.Chassis()
	after, isHeld := c.New.Chassis()
	if p, wasPlugged := n.Plugged.Peek(c.Key); wasPlugged && before == self && isHeld && after != self {
		n.yielded.Set(c.Key, p)
	} else if _, ok := n.yielded.Peek(c.Key); ok && (!isHeld || after == self) {
		n.yielded.Delete(c.Key)
	}
	if _, wasHosted := n.hosted.Peek(c.Key); wasHosted && before == self && isHeld && after != self {
		n.reclaimAt.Set(c.Key, time.Now().Add(reclaimPause))
	} else if _, ok := n.reclaimAt.Peek(c.Key); ok && (!isHeld || after == self) {
		n.reclaimAt.Delete(c.Key)
	}
}

// declarePortsUp goes with the claims, in the same transaction.
func (n *Rules) declarePortsUp() {
	table := sb.PortBindingTable
	up := rows.OwnColumns(n.Status, table.Table)
	derive.Each(n.Plugged, "plugged port up", func(r *derive.Run, id ovsdb.UUID, plug plug) {
		p := n.Ports.OrZero(r, id)
		if p.kind != vifPort || plug.additional {
			return
		}
		isUp := true
		if n.isHeld(r, id, p) {
			i := n.Interfaces.OrZero(r, plug.device)
			row := n.BindingRows.OrZero(r, id)
			wasUp, _ := row.Up()
			isUp = wasUp && i.ExternalIDs[InstalledKey] == "true"
		}
		up.Want(r, id, table.Up.Is(isUp))
	})
	derive.Each(n.hosted, "hosted port up", func(r *derive.Run, id ovsdb.UUID, _ struct{}) { up.Want(r, id, table.Up.Is(true)) })
}

func (n *Rules) declareInterfaceStatus() {
	table := sb.PortBindingTable
	n.declarePortsUp()
	n.Misreported = derive.Map(n.Interfaces.Table, "ovn-installed", func(r *derive.Run, name string, i vswitch.Interface) (bool, bool) {
		installed := false
		if portName := i.ExternalIDs[PortNameKey]; portName != "" {
			n.needs.Add(r, needOf(table.Name, table.LogicalPort, portName))
			if id, port, ok := n.portsByName.First(r, portName); ok {
				p, isPlugged := n.Plugged.Get(r, id)
				row := n.BindingRows.OrZero(r, id)
				holder, _ := row.Chassis()
				self := n.selfID(r)
				installed = isPlugged && p.device == name && (holder == self || row.AdditionalChassis().Has(self) || port.kind == localPort)
				if installed && i.ExternalIDs[InstalledKey] != "true" && n.isHeld(r, id, port) {
					r.ProblemWith(n.BindingRows.Subject(id), "it is not marked as installed, as a flow that would guard it is not in force")
					installed = false
				}
			}
		}
		return installed, installed != (i.ExternalIDs[InstalledKey] == "true")
	})
	n.Orphans = derive.Map(n.Interfaces.Table, "orphan", func(r *derive.Run, _ string, i vswitch.Interface) (struct{}, bool) {
		return struct{}{}, i.ExternalIDs[InstalledKey] == "true" && i.OFPort != 0 && n.portsByName.Count(r, i.ExternalIDs[PortNameKey]) == 0
	})
}

// OFPortOf returns the OpenFlow port by which a logical one is plugged in, between rounds.
func (n *Rules) OFPortOf(name string) (_ of.Port, isPlugged bool) {
	id, _ := n.portsByName.PeekAny(name)
	p, isPlugged := n.Plugged.Peek(id)
	return p.ofport, isPlugged
}

// activatorsOf returns the packets by which a dormant port says that it has arrived.
func activatorsOf(row sb.PortBinding, p plug) (packets []of.Match) {
	const reverseARP = 0x8035
	strategies := ether.SplitList(row.Options().Get("activation-strategy"))
	if slices.Contains(strategies, "rarp") || p.awaitsRARP {
		packets = append(packets, of.Match{}.With(of.EthType, of.Number(reverseARP)))
	}
	for _, station := range stationsOf(row) {
		for _, network := range station.IPs {
			switch ip := of.Address(network.Addr()); {
			case network.Addr().Is4() && slices.Contains(strategies, "garp"):
				packets = append(packets, isARP.With(of.ARPSPA, ip).With(of.ARPTPA, ip))
			case network.Addr().Is6() && slices.Contains(strategies, "na"):
				packets = append(packets, isICMPv6(advertisement).With(of.NDTarget, ip))
			}
		}
	}
	return packets
}
