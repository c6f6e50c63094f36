package rows

import (
	"fmt"
	"slices"

	"kiln/agent/derive"
	"kiln/ovsdb"
)

// wanted is what rules want under each key, and where the database may differ.
type wanted[K comparable, V any] struct {
	backlog[K]
	collector *derive.Collector[K, V]
	merged    *derive.Table[K, V]
}

func (w *wanted[K, V]) declare(s *Sink, name string, subject func(K) string, plan func(K) []write) {
	w.backlog = backlog[K]{reporter: s.reporter, subject: subject, plan: plan}
	w.collector = derive.NewCollector[K, V](s.feed.engine, name)
	s.targets = append(s.targets, w)
}

func (w *wanted[K, V]) seal() {
	w.merged = derive.Unique(w.collector)
	w.merged.Describe(w.subject)
	w.merged.Watch(func(c derive.Change[K, V]) { w.renew(c.Key) })
}

// Owned is the rows of one table that the sink owns, each known by a key that
// can be read from the row.
type Owned[K comparable] struct {
	wanted[K, fields]
	sink  *Sink
	table string
	// rows holds the rows that have each key. All but the first are deleted.
	rows map[K][]ovsdb.UUID
	ids  *derive.Input[K, ovsdb.UUID]
	// strays holds rows with a derived UUID that their key no longer gives.
	strays  *derive.Input[ovsdb.UUID, struct{}]
	random  bool
	initial fields
}

// Own declares that the sink owns the rows of table for which keyOf returns
// true. It deletes those that no rule wants.
func Own[K comparable, R any](s *Sink, table ovsdb.Table[R], keyOf func(row R) (key K, mine bool)) *Owned[K] {
	o := &Owned[K]{
		sink:   s,
		table:  table.Name,
		rows:   map[K][]ovsdb.UUID{},
		ids:    derive.NewInput[K, ovsdb.UUID](s.feed.engine, table.Name+" by key"),
		strays: derive.NewInput[ovsdb.UUID, struct{}](s.feed.engine, table.Name+" strays"),
	}
	o.declare(s, table.Name, o.describe, o.plan)
	s.feed.follow(table.Name, func(c ovsdb.RowChange) {
		var before, after ownership[K]
		if c.Old != nil {
			before.key, before.mine = keyOf(table.View(c.Old))
		}
		if c.New != nil {
			after.key, after.mine = keyOf(table.View(c.New))
		}
		o.follow(c, before, after)
	})
	return o
}

type ownership[K comparable] struct {
	key  K
	mine bool
}

// Want asks for a row with the given columns, from which keyOf must get key.
// Other columns are left as they are, so give the same ones every time.
func (o *Owned[K]) Want(r *derive.Run, key K, columns ...ovsdb.Field) {
	o.collector.Emit(r, key, columns)
}

// Ref returns the UUID that the row with key has, or will get. It is derived
// from the key, so the row and the references to it go in one transaction.
func (o *Owned[K]) Ref(r *derive.Run, key K) ovsdb.UUID {
	if id, ok := o.ids.Get(r, key); ok {
		return id
	}
	return o.freeID(key, func(id ovsdb.UUID) bool { return o.strays.Has(r, id) })
}

// Initially gives each new row columns that then belong to someone else.
func (o *Owned[K]) Initially(columns ...ovsdb.Field) { o.initial = columns }

// UseRandomIDs gives each new row a UUID that no earlier row had, for a table
// whose readers take a new UUID as a sign. Ref must then not be used.
func (o *Owned[K]) UseRandomIDs() { o.random = true }

func (o *Owned[K]) follow(c ovsdb.RowChange, before, after ownership[K]) {
	id := c.UUID()
	if before.mine && before == after {
		o.mark(after.key)
		return
	}
	if before.mine {
		o.setRows(before.key, slices.DeleteFunc(o.rows[before.key], func(other ovsdb.UUID) bool { return other == id }))
	}
	if after.mine {
		o.setRows(after.key, append(o.rows[after.key], id))
	}
	switch {
	case !id.IsDerived():
	case c.New == nil || after.mine && id == o.derivedID(after.key, 0):
		o.strays.Delete(id)
	default:
		o.strays.Set(id, struct{}{})
	}
}

func (o *Owned[K]) setRows(key K, ids []ovsdb.UUID) {
	o.mark(key)
	if len(ids) == 0 {
		delete(o.rows, key)
		o.ids.Delete(key)
	} else {
		o.rows[key] = ids
		o.ids.Set(key, ids[0])
	}
}

func (o *Owned[K]) plan(key K) (writes []write) {
	surplus := o.rows[key]
	if columns, ok := o.merged.Peek(key); ok && len(surplus) > 0 {
		writes, surplus = o.sink.put(o.table, surplus[0], columns), surplus[1:]
	} else if ok {
		writes = o.sink.put(o.table, o.newID(key), slices.Concat(columns, o.initial))
	}
	for _, id := range surplus {
		writes = append(writes, write{verb: deleteRow, table: o.table, row: id})
	}
	return writes
}

func (o *Owned[K]) newID(key K) ovsdb.UUID {
	if o.random {
		return ovsdb.NewUUID()
	}
	return o.freeID(key, func(id ovsdb.UUID) bool {
		_, taken := o.strays.Peek(id)
		return taken
	})
}

func (o *Owned[K]) freeID(key K, taken func(ovsdb.UUID) bool) ovsdb.UUID {
	for attempt := 0; ; attempt++ {
		if id := o.derivedID(key, attempt); !taken(id) {
			return id
		}
	}
}

func (o *Owned[K]) derivedID(key K, attempt int) ovsdb.UUID {
	return ovsdb.DeriveUUID(fmt.Appendf(nil, "%s %d %#v", o.table, attempt, key))
}

func (o *Owned[K]) describe(key K) string {
	if name, ok := any(key).(string); ok {
		return fmt.Sprintf("%s %q", o.table, name)
	}
	return fmt.Sprintf("%s %v", o.table, key)
}

// put returns the write that makes a row exist and hold the columns, if any.
func (s *Sink) put(table string, id ovsdb.UUID, columns fields) []write {
	row := s.feed.data.Row(table, id)
	w := write{verb: updateRow, table: table, row: id, fields: s.differing(table, row, columns)}
	if row == nil {
		w.verb = insertRow
	} else if len(w.fields) == 0 {
		return nil
	}
	return []write{w}
}
