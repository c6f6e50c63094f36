package embedded

import (
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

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
		return slices.Concat(markRestored(live, backup), keepDecisions(live, backup))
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
		key := objects.Kind(row.Kind()).At(row.Name())
		d := declaration{row.Host(), row.File(), contentIn(row.Row)}
		inserts = append(inserts, ovsdb.Insert(t.Table.Name, ovsdb.NewUUID(), d.columns(key)...))
		all[key] = append(all[key], d)
		isTouched[key] = true
	}
	for key := range isTouched {
		old := backup.Row("Object", rowID(key))
		now := live.Row("Object", rowID(key))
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
	return slices.Concat(ops, inserts, keepDecisions(live, backup))
}

// restoredRevision is that of the Sources until the first host declares.
const restoredRevision = -1

func isRestored(data *ovsdb.Snapshot) bool {
	for row := range kilndb.SourcesTable.All(data) {
		return row.Revision() == restoredRevision
	}
	return false
}

// markRestored makes hosts that run wait for today's manifests.
func markRestored(live, backup *ovsdb.Snapshot) (ops []ovsdb.Op) {
	t := kilndb.SourcesTable
	if live.Len("Object") == 0 {
		return nil
	}
	for row := range t.All(backup) {
		ops = append(ops, ovsdb.Update(t.Name, row.UUID(), t.Revision.Is(restoredRevision)))
	}
	return ops
}

// keepDecisions leaves today's last valid specs and next hops' owners, and the blocks in which Nodes have Pods.
func keepDecisions(live, backup *ovsdb.Snapshot) (ops []ovsdb.Op) {
	for row := range objectTable.All(live) {
		old := kilndb.Object{Row: backup.Row("Object", row.UUID())}
		now, status := map[string]jsontext.Value{}, map[string]jsontext.Value{}
		if old.Row == nil || row.Kind() == string(objects.KindPod) || json.Unmarshal([]byte(row.Status()), &now) != nil {
			continue
		}
		_ = json.Unmarshal([]byte(old.Status()), &status) // the controller writes anew what cannot be read
		for member, value := range now {
			if member == "inForce" || member == "nextHops" || row.Kind() == string(objects.KindNode) {
				status[member] = value
			}
		}
		text, _ := json.Marshal(status, json.Deterministic(true))
		ops = append(ops, ovsdb.Update("Object", row.UUID(), objectTable.Status.Is(string(text))))
	}
	return ops
}

func columnsOf(data *ovsdb.Snapshot, object *ovsdb.Row) (fields []ovsdb.Field) {
	for _, column := range data.Schema().Table("Object").Columns {
		fields = append(fields, ovsdb.Field{Column: column.Name, Value: object.Get(column.Name)})
	}
	return fields
}

// KeepEncryption returns what gives a backup today's TunnelEncryption, so that a restore does not put the tunnels in clear.
func KeepEncryption(live, backup *ovsdb.Snapshot) (ops []ovsdb.Op) {
	id := rowID(objects.Encryption)
	now, old := live.Row("Object", id), backup.Row("Object", id)
	switch {
	case now != nil && old == nil:
		return []ovsdb.Op{ovsdb.Insert("Object", id, columnsOf(live, now)...)}
	case now != nil:
		changeable := slices.DeleteFunc(columnsOf(live, now), func(f ovsdb.Field) bool { return !now.Table().Column(f.Column).Mutable })
		return []ovsdb.Op{ovsdb.Update("Object", id, changeable...)}
	case objects.IsEncrypted(ViewOf(live)):
		return []ovsdb.Op{ovsdb.Delete("Object", id)}
	}
	return nil
}
