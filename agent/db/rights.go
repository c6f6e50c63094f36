package db

import (
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"kiln/agent/objects"
	"kiln/agent/objects/embedded"
	"kiln/agent/objects/embedded/kilndb"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

// chassisRole is the RBAC_Role whose permissions northd writes.
const chassisRole = "ovn-controller"

// mayChassisWrite is the store's policy for a client that is only a chassis.
func mayChassisWrite(chassis string, data *ovsdb.Snapshot, change ovsdb.RowChange) error {
	row, allowed := change.New, false
	if row == nil {
		row = change.Old
	}
	switch data.Schema().Name {
	case sb.Name:
		allowed = southboundAllows(chassis, data, row.Table().Name, change)
	case kilndb.Name:
		allowed = row.Table().Name == kilndb.ObjectTable.Table.Name && objectsAllow(chassis, data, change)
	}
	if !allowed {
		return fmt.Errorf("the rules for the chassis %q do not allow this change to %s row %v", chassis, row.Table().Name, row.UUID())
	}
	return nil
}

// southboundAllows follows the RBAC tables, as ovn-architecture(7) describes them.
func southboundAllows(chassis string, data *ovsdb.Snapshot, table string, change ovsdb.RowChange) bool {
	var permission sb.RBACPermission
	for role := range sb.RBACRoleTable.All(data) {
		if role.Name() == chassisRole {
			permission.Row = data.Row(sb.RBACPermissionTable.Name, role.Permissions().Get(table))
		}
	}
	owns := func(row *ovsdb.Row) bool {
		return slices.ContainsFunc(permission.Authorization().Slice(), func(place string) bool {
			column, key, inMap := strings.Cut(place, ":")
			owner, _ := row.Get(column).Lookup(ovsdb.AtomOf(key))
			if !inMap {
				owner = row.Get(column).First()
			}
			return place == "" || owner == ovsdb.AtomOf(chassis)
		})
	}
	switch {
	case change.Old == nil:
		return permission.InsertDelete() && owns(change.New)
	case change.New == nil:
		return permission.InsertDelete() && owns(change.Old)
	}
	return owns(change.Old) && changesOnly(change, permission.Update().Slice()...)
}

// changesOnly takes columns, and keys of maps as column:key.
func changesOnly(change ovsdb.RowChange, allowed ...string) bool {
	for _, c := range change.Old.Table().Columns {
		if slices.Contains(allowed, c.Name) {
			continue
		}
		removed, added := ovsdb.Difference(change.Old.Value(c), change.New.Value(c))
		for _, key := range slices.AppendSeq(slices.Collect(removed.Keys()), added.Keys()) {
			if !c.IsMap() || !slices.Contains(allowed, c.Name+":"+ovsdb.As[string](key)) {
				return false
			}
		}
	}
	return true
}

// objectsAllow leaves a chassis its own Node and Pods, but not the results that
// the controller writes on them: with those it could claim another's address.
// A zone writes those of its Pods itself, and other zones believe only addresses of its blocks.
func objectsAllow(chassis string, data *ovsdb.Snapshot, change ovsdb.RowChange) bool {
	owns := func(row *ovsdb.Row) bool {
		var spec objects.PodSpec
		switch object := (kilndb.Object{Row: row}); objects.Kind(object.Kind()) {
		case objects.KindNode:
			return object.Name() == chassis && object.Namespace() == ""
		case objects.KindPod:
			return json.Unmarshal([]byte(object.Spec()), &spec) == nil && spec.NodeName == chassis
		}
		return false
	}
	switch {
	case change.Old == nil:
		object := kilndb.Object{Row: change.New}
		for key := range object.Annotations().All() {
			if strings.HasSuffix(key, "/allocated") || key == objects.AnnotationHybridSubnet {
				return false
			}
		}
		return owns(change.New) && embedded.IsWellPlaced(object) && object.Status() == ""
	case change.New == nil:
		return owns(change.Old)
	}
	if owns(change.Old) && (kilndb.Object{Row: change.Old}).Kind() == string(objects.KindPod) && embedded.IsZone(data, chassis) {
		return changesOnly(change, "labels", "deleted", "annotations", "status")
	}
	return owns(change.Old) && changesOnly(change, "labels", "deleted", "annotations:"+objects.AnnotationChassis,
		"annotations:"+objects.AnnotationAddresses, "annotations:"+objects.AnnotationSilent, "annotations:"+objects.AnnotationDrained,
		"annotations:"+objects.AnnotationNetworks, "annotations:"+objects.AnnotationProviders, "annotations:"+objects.AnnotationNames,
		"annotations:"+objects.AnnotationEncapIP, "annotations:"+objects.AnnotationWantedBlocks, "annotations:"+objects.AnnotationAudit,
		"annotations:"+objects.AnnotationReport)
}
