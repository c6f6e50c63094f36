package db

import (
	"fmt"
	"slices"

	"kiln/agent/objects"
	"kiln/datapath/ether"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

// The options of a Port_Binding that matter here. A chassis writes only the last two.
const (
	requestedOption = "requested-chassis"
	activatedOption = "additional-chassis-activated"
	delegatedOption = "ipv6_ra_pd_list"
	longestOption   = 1024
)

func (c southboundCheck) portObjection(change ovsdb.RowChange) string {
	if change.Old == nil || change.New == nil {
		return "" // only if an operator has granted that
	}
	before := sb.PortBinding{Row: change.Old}
	after := sb.PortBinding{Row: change.New}
	for _, why := range []string{
		c.adopts(change, "chassis", c.isSelf), c.adopts(change, "additional_chassis", c.isSelf),
		c.adopts(change, "encap", c.isOwnEncap), c.adopts(change, "additional_encap", c.isOwnEncap),
		optionsObjection(before, after), c.parentObjection(before, after),
	} {
		if why != "" {
			return why
		}
	}
	if !c.mayBind(before) && !c.isRelease(change) {
		return fmt.Sprintf("the port %q is meant for another chassis", before.LogicalPort())
	}
	return ""
}

func optionsObjection(before, after sb.PortBinding) string {
	removed, added := ovsdb.Difference(before.Options().Datum, after.Options().Datum)
	for _, atom := range slices.AppendSeq(slices.Collect(removed.Keys()), added.Keys()) {
		key := ovsdb.As[string](atom)
		isAllowed := key == activatedOption && before.Options().Get(requestedOption) != "" || key == delegatedOption && before.Type() != ""
		if !isAllowed || len(after.Options().Get(key)) > longestOption {
			return fmt.Sprintf("the option %q is not a chassis's to write, or is over the limit of %d bytes", key, longestOption)
		}
	}
	return ""
}

func (c southboundCheck) port(name string) sb.PortBinding {
	return sb.PortBinding{Row: c.after.Find(sb.PortBindingTable.Name, sb.PortBindingTable.LogicalPort.Equals(name))}
}

// parentObjection lets a virtual port follow only a port that the chassis may have.
func (c southboundCheck) parentObjection(before, after sb.PortBinding) string {
	was, _ := before.VirtualParent()
	name, _ := after.VirtualParent()
	if name == "" || name == was {
		return ""
	}
	if !slices.Contains(virtualParents(before), name) || !c.mayHave(name) {
		return fmt.Sprintf("%q cannot be its virtual parent on this chassis", name)
	}
	return ""
}

func virtualParents(port sb.PortBinding) []string {
	if port.Type() != "virtual" {
		return nil
	}
	return ether.SplitList(port.Options().Get("virtual-parents"))
}

func (c southboundCheck) mayHave(name string) bool {
	port := c.port(name)
	return port.Row != nil && c.standingOn(port) != excluded
}

// standing is what a port says of a chassis.
type standing uint8

const (
	// open means that it names no chassis.
	open standing = iota
	named
	excluded
)

func (c southboundCheck) standingOn(port sb.PortBinding) standing {
	options := port.Options()
	requested := ether.SplitList(options.Get(requestedOption))
	names := ether.SplitList(options.Get("l3gateway-chassis") + "," + options.Get("l2gateway-chassis"))
	groupID, hasGroup := port.HAChassisGroup()
	hasGroup = hasGroup && (port.Type() == "chassisredirect" || port.Type() == "external")
	switch {
	case len(requested)+len(names) == 0 && !hasGroup && port.Type() != "remote":
		return open
	case slices.Contains(names, c.chassis) || slices.Contains(requested, c.chassis):
		return named
	case c.isRequestedByHostname(port, requested) || hasGroup && c.isInGroup(groupID):
		return named
	}
	return excluded
}

// isControllers reports whether kiln's controller made the port, which goes by the names of chassis alone.
func isControllers(port sb.PortBinding) bool { return port.ExternalIDs().Get(objects.OwnerKey) != "" }

// isRequestedByHostname yields to a chassis that has that name, or that has the same host name and holds the port.
func (c southboundCheck) isRequestedByHostname(port sb.PortBinding, requested []string) bool {
	hostname := c.named(c.chassis).Hostname()
	if !slices.Contains(requested, hostname) || isControllers(port) || c.named(hostname).Row != nil {
		return false
	}
	holder, _ := port.Chassis()
	return c.isSelf(holder) || c.chassisRow(holder).Hostname() != hostname
}

func (c southboundCheck) isInGroup(id ovsdb.UUID) bool {
	group := sb.HAChassisGroup{Row: c.row(sb.HAChassisGroupTable.Table.Name, id)}
	for member := range group.HAChassis().All() {
		chassis, _ := sb.HAChassis{Row: c.row(sb.HAChassisTable.Name, member)}.Chassis()
		if c.isSelf(chassis) {
			return true
		}
	}
	return false
}

// mayBind lets a nested port and a virtual one go where their parents are.
func (c southboundCheck) mayBind(before sb.PortBinding) bool {
	own := c.standingOn(before)
	if name, _ := before.ParentPort(); name != "" {
		parent := c.standingOn(c.port(name))
		return own == named || parent == named || own == open && parent == open
	}
	if parents := virtualParents(before); len(parents) > 0 {
		return slices.ContainsFunc(parents, c.mayHave)
	}
	return own != excluded
}

// isRelease reports whether a chassis only takes itself off a port, as one does that the port has left.
func (c southboundCheck) isRelease(change ovsdb.RowChange) bool {
	before := sb.PortBinding{Row: change.Old}
	after := sb.PortBinding{Row: change.New}
	holder, isHeld := before.Chassis()
	holdsPort := func(ovsdb.UUID) bool { return !isHeld || c.isSelf(holder) }
	for column, isOwn := range map[string]func(ovsdb.UUID) bool{
		"chassis": c.isSelf, "additional_chassis": c.isSelf, "encap": holdsPort, "additional_encap": c.isOwnEncap,
	} {
		removed, added := ovsdb.Difference(change.Old.Get(column), change.New.Get(column))
		if added.Len() > 0 || !areAll(removed, isOwn) {
			return false
		}
	}
	allowed := []string{"chassis", "additional_chassis", "encap", "additional_encap"}
	isUp, _ := after.Up()
	parent, _ := after.VirtualParent()
	// ovn-controller marks a port as down in a later transaction than its release.
	if (!isHeld || c.isSelf(holder)) && !isUp {
		allowed = append(allowed, "up")
	}
	if c.isSelf(holder) && parent == "" {
		allowed = append(allowed, "virtual_parent")
	}
	return changesOnly(change, allowed...)
}
