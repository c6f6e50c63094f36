package db

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"kiln/datapath/ether"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

// A southboundCheck keeps a chassis from what belongs to another, which RBAC cannot say.
type southboundCheck struct {
	chassis       string
	before, after *ovsdb.Snapshot
}

// objection returns why a change is refused, or nothing.
func (c southboundCheck) objection(change ovsdb.RowChange) string {
	switch cmp.Or(change.New, change.Old).Table().Name {
	case sb.PortBindingTable.Name:
		return c.portObjection(change)
	case sb.EncapTable.Name:
		return c.encapObjection(sb.Encap{Row: change.Old}, sb.Encap{Row: change.New})
	case sb.ChassisTable.Table.Name:
		return cmp.Or(c.hostnameObjection(change), c.adopts(change, "encaps", c.isOwnEncap))
	case sb.ControllerEventTable.Name:
		if id, isSet := (sb.ControllerEvent{Row: change.Old}).Chassis(); isSet && !c.isSelf(id) {
			return "it is the event of another chassis"
		}
		return c.adopts(change, "chassis", c.isSelf)
	case sb.ChassisPrivateTable.Table.Name, sb.IGMPGroupTable.Name:
		return c.adopts(change, "chassis", c.isSelf)
	}
	return ""
}

// row also finds one that the transaction deletes.
func (c southboundCheck) row(table string, id ovsdb.UUID) *ovsdb.Row {
	return cmp.Or(c.after.Row(table, id), c.before.Row(table, id))
}

func (c southboundCheck) chassisRow(id ovsdb.UUID) sb.Chassis {
	return sb.Chassis{Row: c.row(sb.ChassisTable.Table.Name, id)}
}

func (c southboundCheck) isSelf(id ovsdb.UUID) bool { return c.chassisRow(id).Name() == c.chassis }

func (c southboundCheck) isOwnEncap(id ovsdb.UUID) bool {
	return sb.Encap{Row: c.row(sb.EncapTable.Name, id)}.ChassisName() == c.chassis
}

func (c southboundCheck) named(name string) sb.Chassis {
	return sb.Chassis{Row: c.after.Find(sb.ChassisTable.Table.Name, sb.ChassisTable.Name.Equals(name))}
}

func areAll(references ovsdb.Datum, holds func(ovsdb.UUID) bool) bool {
	for id := range references.Keys() {
		if !holds(ovsdb.As[ovsdb.UUID](id)) {
			return false
		}
	}
	return true
}

// adopts objects to a new reference to the row of another chassis.
func (c southboundCheck) adopts(change ovsdb.RowChange, column string, isOwn func(ovsdb.UUID) bool) string {
	_, added := ovsdb.Difference(change.Old.Get(column), change.New.Get(column))
	if !areAll(added, isOwn) {
		return "its " + column + " would be that of another chassis"
	}
	return ""
}

// encapObjection goes beyond the table's index, which tells addresses apart by their type and their spelling.
func (c southboundCheck) encapObjection(before, after sb.Encap) string {
	if after.Row == nil || before.Row != nil && before.IP() == after.IP() {
		return ""
	}
	if _, err := netip.ParseAddr(after.IP()); err != nil {
		return fmt.Sprintf("%q is not an IP address", after.IP())
	}
	for other := range sb.EncapTable.All(c.after) {
		if other.ChassisName() != c.chassis && isSameIP(other.IP(), after.IP()) {
			return fmt.Sprintf("the tunnel address %s is that of the chassis %q", after.IP(), other.ChassisName())
		}
	}
	return ""
}

// hostnameObjection guards the ports that are requested by host name, as Neutron's
// are. A chassis chooses its own, and two may share one that no port goes by.
func (c southboundCheck) hostnameObjection(change ovsdb.RowChange) string {
	hostname := sb.Chassis{Row: change.New}.Hostname()
	if hostname == "" || hostname == c.chassis || hostname == (sb.Chassis{Row: change.Old}).Hostname() {
		return ""
	}
	rival := ""
	for other := range sb.ChassisTable.All(c.before) {
		if other.Hostname() == hostname && other.Name() != c.chassis {
			rival = other.Name()
		}
	}
	if rival == "" || c.named(hostname).Row != nil {
		return ""
	}
	for port := range sb.PortBindingTable.All(c.before) {
		if !isControllers(port) && slices.Contains(ether.SplitList(port.Options().Get(requestedOption)), hostname) {
			return fmt.Sprintf("the chassis %q has the host name %q too, and ports are requested by it", rival, hostname)
		}
	}
	return ""
}
