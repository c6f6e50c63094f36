// Package restored keeps a backup's policies from coming into force where today's can be computed again.
//
// A restore marks the options of NB_Global or SB_Global, and hosts hold their flows while SB_Global has the mark.
// The controller takes it from the Northbound once that follows today's objects. Any northd, stock's too,
// copies those options to the Southbound along with the flows.
package restored

import (
	"kiln/agent/objects"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

// Option is the mark. Its value differs for each restore.
const Option = "kiln-restoring"

// Mark returns what marks a backup that is to replace a live database. That is nothing if no host
// could hold its flows, or if no role will compute the database again.
func Mark(live, backup, south *ovsdb.Snapshot) (ops []ovsdb.Op) {
	var table string
	switch name := live.Schema().Name; {
	case south.Len(sb.ChassisTable.Table.Name) == 0:
		return nil
	case name == nb.Name && (hasController(live, nb.LogicalRouterTable.Table.Name) ||
		hasController(backup, nb.LogicalRouterTable.Table.Name)):
		table = nb.NBGlobalTable.Table.Name
	case name == sb.Name && (live.Len(sb.LogicalFlowTable.Name) > 0 || hasController(backup, sb.PortBindingTable.Name)):
		table = sb.SBGlobalTable.Name
	default:
		return nil
	}
	key := ovsdb.AtomOf(Option)
	mark := ovsdb.MapOf(ovsdb.Pair{Key: key, Value: ovsdb.AtomOf(ovsdb.NewUUID().String())})
	for row := range backup.Rows(table) {
		return []ovsdb.Op{ovsdb.Mutate(table, row.UUID(), "options", ovsdb.SetOf(key), mark)}
	}
	return []ovsdb.Op{ovsdb.Insert(table, ovsdb.NewUUID(), ovsdb.Field{Column: "options", Value: mark})}
}

func hasController(data *ovsdb.Snapshot, table string) bool {
	for row := range data.Rows(table) {
		if ovsdb.MapColumn[string, string]("external_ids").Of(row).Get(objects.OwnerKey) != "" {
			return true
		}
	}
	return false
}

// Unmark returns what takes the mark from the Northbound, unless a later restore has come.
func Unmark(global nb.NBGlobal) (ops []ovsdb.Op) {
	t := nb.NBGlobalTable
	mark, isMarked := global.Options().Lookup(Option)
	if !isMarked {
		return nil
	}
	remove := ovsdb.Mutate(t.Table.Name, global.UUID(), string(t.Options), ovsdb.SetOf(ovsdb.AtomOf(Option)), ovsdb.Datum{})
	return []ovsdb.Op{remove.If(t.Options.Includes(Option, mark))}
}

// Guard returns what keeps northd from taking away the mark of a restore that it has not seen.
func Guard(global sb.SBGlobal) (ops []ovsdb.Op) {
	mark, isMarked := global.Options().Lookup(Option)
	if !isMarked {
		return nil
	}
	return []ovsdb.Op{ovsdb.Expect(sb.SBGlobalTable.Name, sb.SBGlobalTable.Options.Includes(Option, mark))}
}
