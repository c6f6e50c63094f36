package rows

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"kiln/agent/derive"
	"kiln/ovsdb"
)

// Owned is the rows of one table that the sink owns, each known by a key that
// can be read from the row.
type Owned[K comparable] struct {
	wanted[K, ovsdb.Packed]
	// rows holds the rows that have each key. All but the first are deleted.
	rows map[K][]ovsdb.UUID
	// ids has the first of those, unless that is the one which the key gives.
	ids *derive.Input[K, ovsdb.UUID]
	// strays holds rows with a derived UUID that their key no longer gives.
	strays *derive.Input[ovsdb.UUID, struct{}]
	// unusual has its key once some row has had another UUID than the first that its key gives.
	unusual *derive.Input[Only, struct{}]
	random  bool
	initial ovsdb.Packed
}

// Own declares that the sink owns the rows of table for which keyOf returns
// true. It deletes those that no rule wants.
func Own[K comparable, R any](s *Sink, table ovsdb.Table[R], keyOf func(row R) (key K, mine bool)) *Owned[K] {
	o := &Owned[K]{
		unusual: derive.NewInput[Only, struct{}](s.feed.engine, table.Name+" with other UUIDs"),
		rows:    map[K][]ovsdb.UUID{},
		ids:     derive.NewInput[K, ovsdb.UUID](s.feed.engine, table.Name+" by key"),
		strays:  derive.NewInput[ovsdb.UUID, struct{}](s.feed.engine, table.Name+" strays"),
	}
	o.declare(s, table.Name, "", o.describe, o.planRow)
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
	if !o.sink.discards {
		o.collector.Emit(r, key, o.layout.Pack(columns))
	}
}

// Ref returns the UUID that the row with key has, or will get. It is derived
// from the key, so the row and the references to it go in one transaction.
func (o *Owned[K]) Ref(r *derive.Run, key K) ovsdb.UUID {
	if !o.unusual.Has(r, Only{}) {
		return o.derivedID(key, 0)
	}
	if id, ok := o.ids.Get(r, key); ok {
		return id
	}
	return o.freeID(key, func(id ovsdb.UUID) bool { return o.strays.Has(r, id) })
}

// Initially gives each new row columns that then belong to someone else.
func (o *Owned[K]) Initially(columns ...ovsdb.Field) { o.initial = o.layout.Pack(columns) }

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
	case c.New == nil || after.mine && id == o.derivedID(after.key, 0):
		o.strays.Delete(id)
	case id.IsDerived():
		o.strays.Set(id, struct{}{})
		fallthrough
	case after.mine:
		o.unusual.Set(Only{}, struct{}{})
	}
}

func (o *Owned[K]) setRows(key K, ids []ovsdb.UUID) {
	o.mark(key)
	if len(ids) == 0 {
		delete(o.rows, key)
		o.ids.Delete(key)
		return
	}
	o.rows[key] = ids
	if ids[0] != o.derivedID(key, 0) {
		o.ids.Set(key, ids[0])
	} else {
		o.ids.Delete(key)
	}
}

func (o *Owned[K]) planRow(writes []write, key K, columns ovsdb.Packed, isWanted bool) []write {
	surplus := o.rows[key]
	if isWanted && len(surplus) > 0 {
		writes = o.put(writes, surplus[0], columns)
		surplus = surplus[1:]
	} else if isWanted {
		writes = o.put(writes, o.newID(key), columns+o.initial)
	}
	for _, id := range surplus {
		writes = o.remove(writes, id)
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
	text := strconv.AppendInt(append(make([]byte, 0, 128), o.table...), int64(attempt), 10)
	switch key := any(key).(type) {
	case string:
		return ovsdb.DeriveUUID(append(append(text, ' '), key...))
	case derive.Pair[ovsdb.UUID, string]:
		return ovsdb.DeriveUUID(append(append(text, key.Left[:]...), key.Right...))
	}
	return ovsdb.DeriveUUID(fmt.Appendf(nil, "%s %d %s", o.table, attempt, spell(key)))
}

// A Speller is a key with parts. Its spelling gives stored rows their UUIDs, so it must never change.
type Speller interface{ Spelling() string }

func spell[K comparable](key K) string {
	switch key := any(key).(type) {
	case Speller:
		return key.Spelling()
	case Only:
		return "rows.Only{}"
	case ovsdb.UUID:
		parts := make([]string, len(key))
		for i, b := range key {
			parts[i] = fmt.Sprintf("%#x", b)
		}
		return "ovsdb.UUID{" + strings.Join(parts, ", ") + "}"
	}
	panic(fmt.Sprintf("rows: a key of the type %T needs the method Spelling", key))
}

func (o *Owned[K]) describe(key K) string {
	if name, ok := any(key).(string); ok {
		return fmt.Sprintf("%s %q", o.table, name)
	}
	return fmt.Sprintf("%s %v", o.table, key)
}
