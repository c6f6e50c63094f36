package rows

import (
	"cmp"
	"encoding/binary"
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
	frozen        *ovsdb.Layout
}

// frozenLayout returns a copy for operations, which may outlast the round.
func (s *site) frozenLayout() *ovsdb.Layout {
	if s.frozen == nil || len(s.frozen.Columns()) != len(s.layout.Columns()) {
		s.frozen = new(s.layout)
	}
	return s.frozen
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
	// content is the columns, or the element.
	content ovsdb.Packed
}

// usualFields is room enough to unpack most writes without allocating.
const usualFields = 24

func (w *write) element() ovsdb.Pair { return w.content.Element() }

// transaction is a list of operations, and the writes behind them.
type transaction struct {
	ops    []ovsdb.Op
	writes []write
	// opOf has the operation of each write.
	opOf []int32
}

// assemble puts all changes to one set or map into one operation, since stock
// ovsdb-server copies the whole column for each.
func assemble(guards []ovsdb.Op, writes []write) transaction {
	type place struct {
		site *backlog
		row  ovsdb.UUID
	}
	type rowWrite struct {
		order uint32
		at    int32
	}
	places, whole := map[place][]int32{}, make([]rowWrite, 0, len(writes))
	for i := range writes {
		w := &writes[i]
		if w.verb == changeElement {
			places[place{w.site, w.row}] = append(places[place{w.site, w.row}], int32(i))
		} else {
			// In the order of UUID, the database lays new rows out as it will later read them.
			whole = append(whole, rowWrite{order: uint32(w.verb)<<30 | binary.BigEndian.Uint32(w.row[:])>>2, at: int32(i)})
		}
	}
	slices.SortFunc(whole, func(a, b rowWrite) int { return cmp.Compare(a.order, b.order) })
	txn := transaction{append(make([]ovsdb.Op, 0, len(guards)+len(whole)+len(places)), guards...), writes, make([]int32, len(writes))}
	for _, w := range whole {
		txn.opOf[w.at] = int32(len(txn.ops))
		txn.ops = append(txn.ops, writes[w.at].operation())
	}
	var remove []ovsdb.Atom
	var add []ovsdb.Pair
	for at, list := range places {
		remove, add = remove[:0], add[:0]
		for _, i := range list {
			element := writes[i].element()
			txn.opOf[i] = int32(len(txn.ops))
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
		return ovsdb.InsertPacked(w.site.table, w.row, w.site.frozenLayout(), w.content)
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
		func(i int, _ write) bool { return int(t.opOf[i]) == refusal.Op },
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
