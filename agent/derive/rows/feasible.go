package rows

import (
	"slices"

	"kiln/ovsdb"
)

// rowID names a row. A UUID alone is unique only within its table.
type rowID struct {
	table *ovsdb.TableSchema
	id    ovsdb.UUID
}

// feasible drops the writes that could not last: those to, or with a reference
// to, a row that will not exist, and the insertion of a row that would be
// collected at once. They stay in their backlogs until that changes.
func feasible(data *ovsdb.Snapshot, writes []write) []write {
	for schema := data.Schema(); ; {
		exists, referred, isShort := map[rowID]bool{}, map[rowID]bool{}, false
		for i := range writes {
			writes[i].needs(schema, func(row rowID, isReference bool) {
				exists[row] = false
				if isReference && !row.table.Root {
					referred[row] = true
				}
			})
		}
		for _, w := range writes {
			row := rowID{schema.Table(w.site.table), w.row}
			if _, isNeeded := exists[row]; isNeeded && w.verb == insertRow {
				exists[row] = true
			}
		}
		for row, isInserted := range exists {
			exists[row] = isInserted || row.table != nil && data.Row(row.table.Name, row.id) != nil
			isShort = isShort || !exists[row]
		}
		count := len(writes)
		writes = slices.DeleteFunc(writes, func(w write) (drop bool) {
			if table := schema.Table(w.site.table); w.verb == insertRow && table != nil && !table.Root && !referred[rowID{table, w.row}] {
				return true
			}
			if isShort {
				w.needs(schema, func(row rowID, _ bool) { drop = drop || !exists[row] })
			}
			return drop
		})
		if len(writes) == count {
			return writes
		}
	}
}

// needs visits the rows that must exist: the one that changes, and those that it comes to refer to.
func (w *write) needs(schema *ovsdb.Schema, visit func(row rowID, isReference bool)) {
	table := schema.Table(w.site.table)
	if w.verb != insertRow {
		visit(rowID{table, w.row}, false)
	}
	if table == nil || !table.HasReferences() || w.verb == changeElement && !w.add {
		return
	}
	visitPair := func(column *ovsdb.ColumnSchema, key, value ovsdb.Atom) {
		if column.Key.Refers != nil {
			visit(rowID{column.Key.Refers, ovsdb.As[ovsdb.UUID](key)}, true)
		}
		if column.Value.Refers != nil {
			visit(rowID{column.Value.Refers, ovsdb.As[ovsdb.UUID](value)}, true)
		}
	}
	if w.verb == changeElement {
		if column, element := table.Column(w.site.column), w.element(); column != nil {
			visitPair(column, element.Key, element.Value)
		}
		return
	}
	for _, field := range w.site.layout.Unpack(make([]ovsdb.Field, 0, usualFields), w.content) {
		if !field.Value.HasUUIDs() || table.Column(field.Column) == nil {
			continue
		}
		column := table.Column(field.Column)
		for key, value := range field.Value.Pairs() {
			visitPair(column, key, value)
		}
	}
}
