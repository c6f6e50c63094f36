package embedded

import (
	"maps"
	"slices"

	"github.com/go-json-experiment/json"

	"kiln/agent/objects"
	"kiln/agent/objects/embedded/kilndb"
	"kiln/ovsdb"
)

// KeepManifests returns what makes a backup follow the manifests that hosts declare in the live store.
// A host that declares no file there keeps those of the backup, and one that is gone keeps none.
func KeepManifests(live, backup *ovsdb.Snapshot) (ops []ovsdb.Op) {
	t := kilndb.DeclarationTable
	hasFiles := map[string]bool{}
	for row := range t.All(live) {
		hasFiles[row.Host()] = hasFiles[row.Host()] || row.File() != ""
	}
	if !slices.Contains(slices.Collect(maps.Values(hasFiles)), true) {
		return nil
	}
	all, isTouched := map[objects.Key][]declaration{}, map[objects.Key]bool{}
	var inserts []ovsdb.Op
	for row := range t.All(backup) {
		key := objects.Kind(row.Kind()).At(row.Name())
		if has, isPresent := hasFiles[row.Host()]; has || !isPresent {
			ops = append(ops, ovsdb.Delete(t.Table.Name, row.UUID()))
			isTouched[key] = true
		} else {
			all[key] = append(all[key], declaration{row.Host(), row.File(), contentIn(row.Row)})
		}
	}
	for row := range t.All(live) {
		if !hasFiles[row.Host()] {
			continue
		}
		key, d := objects.Kind(row.Kind()).At(row.Name()), declaration{row.Host(), row.File(), contentIn(row.Row)}
		inserts = append(inserts, ovsdb.Insert(t.Table.Name, ovsdb.NewUUID(), d.columns(key)...))
		all[key] = append(all[key], d)
		isTouched[key] = true
	}
	for key := range isTouched {
		old, now := backup.Row("Object", rowID(key)), live.Row("Object", rowID(key))
		switch {
		case old == nil && now != nil:
			ops = append(ops, ovsdb.Insert("Object", rowID(key), columnsOf(live, now)...))
		case now == nil && len(all[key]) == 0:
			ops = append(ops, ovsdb.Delete("Object", rowID(key)))
		default:
			// The backup's status stays, for the addresses that it records.
			ops = append(ops, reconcile(key, kilndb.Object{Row: old}, all[key])...)
		}
	}
	return slices.Concat(ops, inserts, keepNextHops(live, backup))
}

// keepNextHops leaves each next hop with the namespace that has it today.
func keepNextHops(live, backup *ovsdb.Snapshot) (ops []ovsdb.Op) {
	for row := range objectTable.All(live) {
		old := kilndb.Object{Row: backup.Row("Object", row.UUID())}
		var now, before objects.VpcStatus
		if old.Row == nil || row.Kind() != string(objects.KindVpc) || json.Unmarshal([]byte(row.Status()), &now) != nil || len(now.NextHops) == 0 {
			continue
		}
		_ = json.Unmarshal([]byte(old.Status()), &before) // the controller writes anew what cannot be read
		before.NextHops = now.NextHops
		status, _ := json.Marshal(before, json.Deterministic(true))
		ops = append(ops, ovsdb.Update("Object", row.UUID(), objectTable.Status.Is(string(status))))
	}
	return ops
}

func columnsOf(data *ovsdb.Snapshot, object *ovsdb.Row) (fields []ovsdb.Field) {
	for _, column := range data.Schema().Table("Object").Columns {
		fields = append(fields, ovsdb.Field{Column: column.Name, Value: object.Get(column.Name)})
	}
	return fields
}
