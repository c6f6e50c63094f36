package migrate

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"kiln/agent/controller/owned"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

// ownedTables are those from which the controller deletes the rows that it owns and does not want.
var ownedTables = []string{
	"Logical_Router", "Logical_Switch", "Logical_Router_Port", "Logical_Switch_Port", "Port_Group", "Address_Set", "ACL", "QoS",
	"Load_Balancer", "Load_Balancer_Health_Check", "Logical_Router_Policy", "Logical_Router_Static_Route", "NAT", "Gateway_Chassis",
	"DHCP_Options", "Meter", "Meter_Band", "BFD",
}

var sharedBalancer = regexp.MustCompile(`^(cluster-(tcp|udp|sctp)(-session)?-loadbalancer|vpc-.+-(tcp|udp|sctp)(-sess)?-load)$`)

func isMarked(row *ovsdb.Row) bool {
	isShared := row.Table().Name == "Load_Balancer" && sharedBalancer.MatchString(rows.NameOf(row))
	return isShared || owned.ExternalIDs.Of(row).Get(objects.VendorKey) == objects.KubeOVNVendor
}

func describe(row *ovsdb.Row) string {
	return fmt.Sprintf("%s %q", row.Table().Name, cmp.Or(rows.NameOf(row), row.UUID().String()))
}

// adopt returns the Northbound with Kube-OVN's rows marked as the controller's. That alone changes no flow.
func (p *Plan) adopt(north *ovsdb.Snapshot) *ovsdb.Snapshot {
	taken := map[ovsdb.UUID]bool{}
	for _, table := range ownedTables {
		for row := range north.Rows(table) {
			if isMarked(row) {
				p.take(north, row, taken)
			}
		}
	}
	edit := north.Edit()
	for _, table := range ownedTables {
		for row := range north.Rows(table) {
			if !taken[row.UUID()] {
				p.leave(row)
				continue
			}
			ids := owned.ExternalIDs.Of(row).With(objects.OwnerKey, owned.PathOf(owned.KubeOVN))
			edit.Put(row.With(owned.ExternalIDs.Holds(ids)))
		}
	}
	for global := range nb.NBGlobalTable.All(north) {
		edit.Put(global.With(nb.NBGlobalTable.Options.Is(p.keptOptions(global.Options().Clone()))))
	}
	return edit.Done()
}

// take also takes a row's parts, which Kube-OVN does not always mark.
func (p *Plan) take(north *ovsdb.Snapshot, row *ovsdb.Row, taken map[ovsdb.UUID]bool) {
	if taken[row.UUID()] {
		return
	}
	taken[row.UUID()] = true
	if row.Table().Name == "Logical_Switch_Port" {
		p.checkHandwork(nb.LogicalSwitchPort{Row: row})
	}
	for _, column := range row.Table().Columns {
		to := column.Key.Refers
		if to == nil || to.Root || !slices.Contains(ownedTables, to.Name) {
			continue
		}
		for id := range row.Value(column).Keys() {
			part := north.Row(to.Name, ovsdb.As[ovsdb.UUID](id))
			if isMarked(part) || p.takesUnmarked(part) {
				p.take(north, part, taken)
			}
		}
	}
}

// checkHandwork names what no object holds, and would be lost with the database.
func (p *Plan) checkHandwork(port nb.LogicalSwitchPort) {
	if isEnabled, isSet := port.Enabled(); isSet && !isEnabled {
		p.stop(describe(port.Row), "it is disabled, and no object would keep it so: enable it, and close its Pod by a policy")
	}
	if port.Get("mirror_rules").Len() > 0 {
		p.differ(describe(port.Row), "its mirror stays, but no object holds that")
	}
}

func (p *Plan) takesUnmarked(row *ovsdb.Row) bool {
	action := ovsdb.Column[string]("action").Of(row)
	hasParent := owned.ExternalIDs.Of(row).Get("parent") != ""
	switch table := row.Table().Name; {
	case table == "Logical_Switch_Port":
		return nb.LogicalSwitchPortTable.Type.Of(row) != ""
	case table == "Meter_Band", table == "Logical_Router_Port", hasParent:
	case action == "drop" || action == "reject":
		p.stop(describe(row), "it forbids traffic, and Kube-OVN has not marked it as its own: put it into an object")
	default:
		p.differ(describe(row), "Kube-OVN has not marked it as its own, and it goes unless an object asks for it")
	}
	return true
}

func (p *Plan) leave(row *ovsdb.Row) {
	table := row.Table()
	switch {
	case table.Name == "Port_Group" && row.Get("acls").Len() > 0:
		p.stop(describe(row), "it has ACLs and no vendor=kube-ovn, so nothing would keep its members current: delete it, or mark it")
	case table.Name == "Logical_Switch_Port":
		p.differ(describe(row), "it is not Kube-OVN's, and stays: kiln may give its address to a Pod, unless excludeIps has that")
	case table.Root:
		p.differ(describe(row), "it is not Kube-OVN's, and stays as it is")
	}
}

// keptOptions drops those that tune a patched northd.
func (p *Plan) keptOptions(options map[string]string) map[string]string {
	ofNorthd := []string{"mac_prefix", "svc_monitor_mac", "max_tunid", "northd_internal_version", "default_acl_drop"}
	for _, key := range slices.Sorted(maps.Keys(options)) {
		if !slices.Contains(ofNorthd, key) {
			p.differ("NB_Global", "the option %s=%s is dropped", key, options[key])
			delete(options, key)
		}
	}
	return options
}

// forKiln converts a database to kiln's schema. Its listeners and its keys stay behind, as kiln has its own.
func forKiln(data *ovsdb.Snapshot, schema *ovsdb.Schema, global string) (*ovsdb.Snapshot, error) {
	// As read from a file, it has no counts of references, which a transaction needs.
	data, err := ovsdb.Convert(data, data.Schema())
	if err != nil {
		return nil, err
	}
	var ops []ovsdb.Op
	for row := range data.Rows(global) {
		ops = append(ops, ovsdb.Update(global, row.UUID(), ovsdb.Field{Column: "connections"}, ovsdb.Field{Column: "ssl"}))
	}
	db := &ovsdb.Memory{Data: data}
	err = db.Transact(context.Background(), ops...)
	if err == nil {
		err = ovsdb.Loses(db.Data, schema)
	}
	if err != nil {
		return nil, err
	}
	return ovsdb.Convert(db.Data, schema)
}

// gatewayMACs returns the patches by which the Subnets keep theirs.
func gatewayMACs(north *ovsdb.Snapshot, view objects.View) (patches []objects.Patch) {
	macs := map[string]string{}
	for port := range nb.LogicalRouterPortTable.All(north) {
		macs[port.Name()] = port.MAC()
	}
	for _, subnet := range objects.ListOf[*objects.Subnet](view, objects.KindSubnet) {
		mac := macs[cmp.Or(subnet.Spec.Vpc, objects.DefaultVpc)+"-"+subnet.Name]
		if mac != "" {
			notes := map[string]string{objects.AnnotationGatewayMAC: mac}
			patches = append(patches, objects.Patch{Key: subnet.Key(), UID: subnet.UID, Annotations: notes})
		}
	}
	return patches
}
