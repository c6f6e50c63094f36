package chassis

import (
	"slices"
	"strings"

	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

func isGatewayPort(p sb.PortBinding) bool {
	return slices.Contains([]string{"chassisredirect", "l3gateway", "external"}, p.Type())
}

// Candidates returns the chassis that exist, of those that a port's HA group names.
func Candidates(data *ovsdb.Snapshot, p sb.PortBinding) (list []sb.Chassis) {
	id, _ := p.HAChassisGroup()
	for id := range (sb.HAChassisGroup{Row: data.Row(sb.HAChassisGroupTable.Table.Name, id)}).HAChassis().All() {
		if member, ok := (sb.HAChassis{Row: data.Row(sb.HAChassisTable.Name, id)}).Chassis(); ok {
			list = append(list, sb.Chassis{Row: data.Row(sb.ChassisTable.Table.Name, member)})
		}
	}
	return list
}

// HasHeirs reports whether a chassis is in an HA group with another that is not drained.
func HasHeirs(data *ovsdb.Snapshot, c sb.Chassis) bool {
	for group := range sb.HAChassisGroupTable.All(data) {
		isMember, hasHeir := false, false
		for id := range group.HAChassis().All() {
			member, exists := sb.HAChassis{Row: data.Row(sb.HAChassisTable.Name, id)}.Chassis()
			isMember = isMember || member == c.UUID()
			if exists && member != c.UUID() {
				hasHeir = hasHeir || DrainOf(sb.Chassis{Row: data.Row(sb.ChassisTable.Table.Name, member)}) == NotDrained
			}
		}
		if isMember && hasHeir {
			return true
		}
	}
	return false
}

// Load is the ports that are on a chassis, by name.
type Load struct {
	// Movable gateway ports have another chassis that is not drained, and Stranded ones have none.
	Movable, Stranded []string
	Workloads         []string
}

// LoadOf returns what a chassis holds.
func LoadOf(data *ovsdb.Snapshot, c sb.Chassis) (l Load) {
	isHeir := func(other sb.Chassis) bool { return other.UUID() != c.UUID() && DrainOf(other) == NotDrained }
	for p := range sb.PortBindingTable.All(data) {
		name := strings.TrimPrefix(p.LogicalPort(), "cr-")
		switch holder, _ := p.Chassis(); {
		case holder != c.UUID():
		case !isGatewayPort(p):
			l.Workloads = append(l.Workloads, p.LogicalPort())
		case slices.ContainsFunc(Candidates(data, p), isHeir):
			l.Movable = append(l.Movable, name)
		default:
			l.Stranded = append(l.Stranded, name)
		}
	}
	return l
}
