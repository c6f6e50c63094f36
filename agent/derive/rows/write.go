package rows

import (
	"cmp"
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

// A site is where one target writes: a table, or one set or map in it.
type site struct {
	table, column string
	layout        ovsdb.Layout
	outcomes      outcomes
}

// A write is one change to one row.
type write struct {
	item
	verb verb
	// Of changeElement: whether it goes, and whether it comes. A map's key does
	// both when its value changes.
	remove, add bool
	// isInherited means that no sound round of the rules has changed the key.
	isInherited bool
	row         ovsdb.UUID
	// content is the columns, or the site's one with just the element.
	content ovsdb.Packed
}

// usualFields is room enough to unpack most writes without allocating.
const usualFields = 24

func (w *write) element() (element ovsdb.Pair) {
	for key, value := range w.site.layout.Unpack(make([]ovsdb.Field, 0, 1), w.content)[0].Value.Pairs() {
		element = ovsdb.Pair{Key: key, Value: value}
	}
	return element
}

// transaction is a list of operations, and the writes behind them.
type transaction struct {
	ops    []ovsdb.Op
	writes []write
	// opOf has the operation of each write.
	opOf []int
}

// assemble puts all changes to one set or map into one operation, since stock
// ovsdb-server copies the whole column for each.
func assemble(guards []ovsdb.Op, writes []write) transaction {
	type place struct {
		site *site
		row  ovsdb.UUID
	}
	places, whole := map[place][]int{}, make([]int, 0, len(writes))
	for i, w := range writes {
		if w.verb == changeElement {
			places[place{w.site, w.row}] = append(places[place{w.site, w.row}], i)
		} else {
			whole = append(whole, i)
		}
	}
	// In the order of UUID, the database lays new rows out as it will later read them.
	slices.SortFunc(whole, func(i, j int) int {
		return cmp.Or(cmp.Compare(writes[i].verb, writes[j].verb), writes[i].row.Compare(writes[j].row))
	})
	txn := transaction{append(make([]ovsdb.Op, 0, len(guards)+len(whole)+len(places)), guards...), writes, make([]int, len(writes))}
	for _, i := range whole {
		txn.opOf[i] = len(txn.ops)
		txn.ops = append(txn.ops, writes[i].operation())
	}
	for at, list := range places {
		var remove []ovsdb.Atom
		var add []ovsdb.Pair
		for _, i := range list {
			element := writes[i].element()
			txn.opOf[i] = len(txn.ops)
			if writes[i].remove {
				remove = append(remove, element.Key)
			}
			if writes[i].add {
				add = append(add, element)
			}
		}
		txn.ops = append(txn.ops, ovsdb.Mutate(at.site.table, at.row, at.site.column, ovsdb.SetOf(remove...), ovsdb.MapOf(add...)))
	}
	return txn
}

func (w *write) operation() ovsdb.Op {
	switch w.verb {
	case deleteRow:
		return ovsdb.Delete(w.site.table, w.row)
	case insertRow:
		return ovsdb.InsertPacked(w.site.table, w.row, w.site.layout, w.content)
	}
	return ovsdb.Update(w.site.table, w.row, w.site.layout.Unpack(nil, w.content)...)
}

var uuidPattern = regexp.MustCompile(`[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}`)

// suspects returns the items that may have caused a refusal. An error at commit
// names no operation, but its details mostly name the rows.
func (t transaction) suspects(refusal *ovsdb.TxnError) []item {
	named := map[ovsdb.UUID]bool{}
	for _, text := range uuidPattern.FindAllString(refusal.Details, -1) {
		if id, err := ovsdb.ParseUUID(text); err == nil {
			named[id] = true
		}
	}
	for _, isSuspect := range []func(int, write) bool{
		func(i int, _ write) bool { return t.opOf[i] == refusal.Op },
		func(_ int, w write) bool { return w.verb != changeElement && named[w.row] },
		func(_ int, w write) bool {
			return w.verb == changeElement && named[ovsdb.As[ovsdb.UUID](w.element().Key)]
		},
	} {
		if items := t.items(isSuspect); len(items) > 0 {
			return items
		}
	}
	return t.items(func(int, write) bool { return true })
}

// items relies on an item's writes being next to each other.
func (t transaction) items(keep func(int, write) bool) (items []item) {
	for i, w := range t.writes {
		if keep(i, w) && (len(items) == 0 || items[len(items)-1] != w.item) {
			items = append(items, w.item)
		}
	}
	return items
}
