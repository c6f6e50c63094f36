package rows

import (
	"cmp"
	"iter"
	"regexp"
	"slices"

	"kiln/ovsdb"
)

// verb is what a write does. A transaction runs them in this order.
type verb uint8

const (
	deleteRow verb = iota
	insertRow
	updateRow
	changeElement
)

// A write is one change to one row.
type write struct {
	item   *item
	verb   verb
	table  string
	row    ovsdb.UUID
	fields fields

	// Of changeElement: the member or key, whether it goes, and whether it
	// comes. A map's key does both when its value changes.
	column      string
	element     ovsdb.Pair
	isMap       bool
	remove, add bool
}

// fields is the content of a row, or of some of its columns.
type fields []ovsdb.Field

func (f fields) Equal(other fields) bool {
	return slices.EqualFunc(f, other, func(a, b ovsdb.Field) bool { return a.Column == b.Column && a.Value.Equal(b.Value) })
}

func (f fields) Compare(other fields) int {
	return slices.CompareFunc(f, other, func(a, b ovsdb.Field) int {
		return cmp.Or(cmp.Compare(a.Column, b.Column), a.Value.Compare(b.Value))
	})
}

// transaction is a list of operations, and the writes behind each.
type transaction struct {
	ops     []ovsdb.Op
	origins [][]write
}

// assemble puts all changes to one set or map into one operation, since stock
// ovsdb-server copies the whole column for each.
func assemble(guards []ovsdb.Op, writes []write) transaction {
	type place struct {
		table, column string
		row           ovsdb.UUID
	}
	slices.SortStableFunc(writes, func(a, b write) int { return cmp.Compare(a.verb, b.verb) })
	txn := transaction{ops: slices.Clone(guards), origins: make([][]write, len(guards))}
	places := map[place]int{}
	for i, w := range writes {
		if w.verb == changeElement {
			at, seen := places[place{w.table, w.column, w.row}]
			if seen {
				txn.origins[at] = append(txn.origins[at], w)
				continue
			}
			places[place{w.table, w.column, w.row}] = len(txn.origins)
		}
		txn.origins = append(txn.origins, writes[i:i+1:i+1])
	}
	for _, origin := range txn.origins[len(guards):] {
		txn.ops = append(txn.ops, operation(origin))
	}
	return txn
}

func operation(writes []write) ovsdb.Op {
	w := writes[0]
	switch w.verb {
	case deleteRow:
		return ovsdb.Delete(w.table, w.row)
	case insertRow:
		return ovsdb.Insert(w.table, w.row, w.fields...)
	case updateRow:
		return ovsdb.Update(w.table, w.row, w.fields...)
	}
	var remove, members []ovsdb.Atom
	var pairs []ovsdb.Pair
	for _, w := range writes {
		if w.remove {
			remove = append(remove, w.element.Key)
		}
		if w.add && w.isMap {
			pairs = append(pairs, w.element)
		} else if w.add {
			members = append(members, w.element.Key)
		}
	}
	if w.isMap {
		return ovsdb.Mutate(w.table, w.row, w.column, ovsdb.SetOf(remove...), ovsdb.MapOf(pairs...))
	}
	return ovsdb.Mutate(w.table, w.row, w.column, ovsdb.SetOf(remove...), ovsdb.SetOf(members...))
}

var uuidPattern = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)

// suspects returns the keys that may have caused a refusal. An error at commit
// names no operation, but its details mostly name the rows.
func (t transaction) suspects(refusal *ovsdb.TxnError) []*item {
	if refusal.Op >= 0 && refusal.Op < len(t.origins) {
		return itemsOf(t.origins[refusal.Op:refusal.Op+1], func(write) bool { return true })
	}
	named := map[ovsdb.UUID]bool{}
	for _, text := range uuidPattern.FindAllString(refusal.Details, -1) {
		if id, err := ovsdb.ParseUUID(text); err == nil {
			named[id] = true
		}
	}
	for _, suspect := range []func(write) bool{
		func(w write) bool { return w.verb != changeElement && named[w.row] },
		func(w write) bool { return w.verb == changeElement && named[ovsdb.As[ovsdb.UUID](w.element.Key)] },
	} {
		if items := itemsOf(t.origins, suspect); len(items) > 0 {
			return items
		}
	}
	return itemsOf(t.origins, func(write) bool { return true })
}

func itemsOf(origins [][]write, keep func(write) bool) (items []*item) {
	seen := map[*item]bool{}
	for _, writes := range origins {
		for _, w := range writes {
			if keep(w) && !seen[w.item] {
				seen[w.item] = true
				items = append(items, w.item)
			}
		}
	}
	return items
}

// rowID names a row. A UUID alone is unique only within its table.
type rowID struct {
	table string
	id    ovsdb.UUID
}

// feasible drops the writes that could not last: those to, or with a reference
// to, a row that will not exist, and the insertion of a row that would be
// collected at once. They stay in their backlogs until that changes.
func feasible(data *ovsdb.Snapshot, writes []write) []write {
	for {
		inserted, referred := map[rowID]bool{}, map[rowID]bool{}
		for i := range writes {
			w := &writes[i]
			if w.verb == insertRow {
				inserted[rowID{w.table, w.row}] = true
			}
			for to := range w.references(data.Schema()) {
				referred[to] = true
			}
		}
		missing := func(to rowID) bool { return !inserted[to] && data.Row(to.table, to.id) == nil }
		count := len(writes)
		writes = slices.DeleteFunc(writes, func(w write) bool {
			for to := range w.references(data.Schema()) {
				if missing(to) {
					return true
				}
			}
			if w.verb == insertRow {
				return isCollected(data.Schema(), w.table) && !referred[rowID{w.table, w.row}]
			}
			return missing(rowID{w.table, w.row})
		})
		if len(writes) == count {
			return writes
		}
	}
}

// references yields the rows that the write makes its row refer to.
func (w *write) references(schema *ovsdb.Schema) iter.Seq[rowID] {
	return func(yield func(rowID) bool) {
		refer := func(table string, to ovsdb.Atom) bool {
			return table == "" || yield(rowID{table, ovsdb.As[ovsdb.UUID](to)})
		}
		if w.add {
			keys, values := referenceTables(schema, w.table, w.column)
			_ = refer(keys, w.element.Key) && refer(values, w.element.Value)
			return
		}
		for _, field := range w.fields {
			keys, values := referenceTables(schema, w.table, field.Column)
			if keys == "" && values == "" {
				continue
			}
			for key, value := range field.Value.Pairs() {
				if !refer(keys, key) || !refer(values, value) {
					return
				}
			}
		}
	}
}

// referenceTables returns the tables that a column's keys and values refer to.
func referenceTables(schema *ovsdb.Schema, table, column string) (keys, values string) {
	t := schema.Table(table)
	if t == nil || t.Column(column) == nil {
		return "", ""
	}
	if to := t.Column(column).Key.Refers; to != nil {
		keys = to.Name
	}
	if to := t.Column(column).Value.Refers; to != nil {
		values = to.Name
	}
	return keys, values
}

func isCollected(schema *ovsdb.Schema, table string) bool {
	t := schema.Table(table)
	return t != nil && !t.Root
}
