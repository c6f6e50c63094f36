package admission

import (
	"kiln/agent/chassis"
	"kiln/agent/objects/embedded"
	"kiln/agent/objects/embedded/kilndb"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

// WithoutRemoved returns what takes the hosts that have been removed out of a backup, so that no tunnel leads to them again.
func WithoutRemoved(kiln, backup *ovsdb.Snapshot) (ops []ovsdb.Op) {
	var names []string
	for row := range removals.All(kiln) {
		if row.Successor() == "" {
			names = append(names, row.Name())
		}
	}
	switch backup.Schema().Name {
	case kilndb.Name:
		return embedded.NodeDeletion(embedded.ViewOf(backup), names...)
	case sb.Name:
		for _, name := range names {
			ops = append(ops, chassis.Removal(name)...)
		}
	}
	return ops
}

// Restoration returns what gives a backup today's hosts and authorities, so that a restore never undoes a
// removal. A cluster that has no authority takes the backup's. A token is never brought back.
func Restoration(live, backup *ovsdb.Snapshot) (ops []ovsdb.Op) {
	today := book{live}
	replaced := []string{tokenTable}
	if today.hasAuthority() {
		replaced = append(replaced, admissionTable, authorityTable, centralTable, holderTable)
	}
	for _, table := range replaced {
		for row := range backup.Rows(table) {
			if live.Row(table, row.UUID()) == nil {
				ops = append(ops, ovsdb.Delete(table, row.UUID()))
			}
		}
	}
	if !today.hasAuthority() && backup.Len(admissionTable) == 0 {
		replaced = append(replaced, admissionTable)
	}
	for row := range backup.Rows(removalTable) {
		if today.admission().Row != nil && live.Row(removalTable, row.UUID()) == nil {
			ops = append(ops, ovsdb.Delete(removalTable, row.UUID()))
		}
	}
	for _, table := range append(replaced, removalTable) {
		for row := range live.Rows(table) {
			ops = append(ops, copyInto(backup, row))
		}
	}
	return ops
}

func copyInto(data *ovsdb.Snapshot, row *ovsdb.Row) ovsdb.Op {
	table := row.Table()
	exists := data.Row(table.Name, row.UUID()) != nil
	var fields []ovsdb.Field
	for _, column := range table.Columns {
		if column.Mutable || !exists {
			fields = append(fields, ovsdb.Field{Column: column.Name, Value: row.Value(column)})
		}
	}
	if exists {
		return ovsdb.Update(table.Name, row.UUID(), fields...)
	}
	return ovsdb.Insert(table.Name, row.UUID(), fields...)
}
