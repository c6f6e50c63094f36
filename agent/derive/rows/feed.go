package rows

import (
	"fmt"
	"slices"

	"kiln/agent/derive"
	"kiln/ovsdb"
)

// Feed keeps input tables equal to one database.
type Feed struct {
	engine    *derive.Engine
	data      *ovsdb.Snapshot
	tables    []string
	followers map[string][]func(ovsdb.RowChange)
	sinks     []*Sink
}

// NewFeed returns a feed of an empty database.
func NewFeed(engine *derive.Engine) *Feed {
	return &Feed{engine: engine, followers: map[string][]func(ovsdb.RowChange){}}
}

// Tables returns the names of the tables that the feed and its sink follow.
func (f *Feed) Tables() []string { return slices.Clone(f.tables) }

// Len returns the number of a table's rows.
func (f *Feed) Len(table string) int { return f.data.Len(table) }

// Pull takes in what differs between data and the last snapshot. A nil
// snapshot changes nothing.
func (f *Feed) Pull(data *ovsdb.Snapshot) {
	for _, s := range f.sinks {
		s.trim()
	}
	if data == nil || data == f.data {
		return
	}
	before := f.data
	f.data = data
	for _, table := range f.tables {
		followers := f.followers[table]
		for change := range ovsdb.Changes(before, data, table) {
			for _, follow := range followers {
				follow(change)
			}
		}
	}
}

func (f *Feed) follow(table string, follower func(ovsdb.RowChange)) {
	if f.followers[table] == nil {
		f.tables = append(f.tables, table)
	}
	f.followers[table] = append(f.followers[table], follower)
}

// Read returns a table's rows by UUID. A row's entry changes whenever any of
// its columns does, so map it to the part that other rules need.
func Read[R any](f *Feed, table ovsdb.Table[R]) *derive.Table[ovsdb.UUID, R] {
	in := derive.NewInput[ovsdb.UUID, R](f.engine, table.Name)
	in.CompareBy(neverEqual)
	in.Describe(func(id ovsdb.UUID) string { return f.describe(table.Name, id) })
	f.follow(table.Name, func(c ovsdb.RowChange) {
		if c.New == nil {
			in.Delete(c.Old.UUID())
		} else {
			in.Set(c.New.UUID(), table.View(c.New))
		}
	})
	return in.Table
}

// ReadNamed is Read by a column that the schema keeps unique.
func ReadNamed[R any](f *Feed, table ovsdb.Table[R], nameOf func(R) string) *derive.Table[string, R] {
	in := derive.NewInput[string, R](f.engine, table.Name)
	in.CompareBy(neverEqual)
	f.follow(table.Name, func(c ovsdb.RowChange) {
		if c.Old != nil {
			in.Withdraw(nameOf(table.View(c.Old)))
		}
		if c.New != nil {
			in.Set(nameOf(table.View(c.New)), table.View(c.New))
		}
	})
	return in.Table
}

// Only is the key of a table that has at most one row.
type Only struct{}

// Once returns a table with one key, for rules that are about no row in particular.
func Once(e *derive.Engine) *derive.Table[Only, struct{}] {
	in := derive.NewInput[Only, struct{}](e, "the configuration")
	in.Describe(func(Only) string { return "the configuration" })
	in.Set(Only{}, struct{}{})
	return in.Table
}

// ReadOnly returns the row of a table that has at most one.
func ReadOnly[R any](f *Feed, table ovsdb.Table[R]) *derive.Table[Only, R] {
	in := derive.NewInput[Only, R](f.engine, table.Name)
	in.CompareBy(neverEqual)
	in.Describe(func(Only) string { return table.Name })
	f.follow(table.Name, func(ovsdb.RowChange) {
		// A row that replaces another may come before or after its end.
		in.Delete(Only{})
		for row := range f.data.Rows(table.Name) {
			in.Set(Only{}, table.View(row))
		}
	})
	return in.Table
}

// ReadMembers returns a set column as a relation, with an entry for each row
// and each member of its set. A change costs as much as the set's difference.
func ReadMembers[R any, T ovsdb.Scalar](f *Feed, table ovsdb.Table[R], column ovsdb.SetColumn[T],
) *derive.Table[derive.Pair[ovsdb.UUID, T], struct{}] {
	type member = derive.Pair[ovsdb.UUID, T]
	in := derive.NewInput[member, struct{}](f.engine, table.Name+"."+string(column))
	in.Describe(func(m member) string { return f.describe(table.Name, m.Left) })
	f.follow(table.Name, func(c ovsdb.RowChange) {
		removed, added := difference(c, string(column))
		for atom := range removed.Keys() {
			in.Delete(member{Left: c.UUID(), Right: ovsdb.As[T](atom)})
		}
		for atom := range added.Keys() {
			in.Set(member{Left: c.UUID(), Right: ovsdb.As[T](atom)}, struct{}{})
		}
	})
	return in.Table
}

// MembersOf is ReadMembers for the sets of any table.
func MembersOf[T ovsdb.Scalar, K comparable](e *derive.Engine, sets *derive.Table[K, ovsdb.Datum], name string,
) *derive.Table[derive.Pair[K, T], struct{}] {
	in := derive.NewInput[derive.Pair[K, T], struct{}](e, name)
	sets.Watch(func(c derive.Change[K, ovsdb.Datum]) {
		removed, added := ovsdb.Difference(c.Old, c.New)
		for atom := range removed.Keys() {
			in.Delete(derive.Pair[K, T]{Left: c.Key, Right: ovsdb.As[T](atom)})
		}
		for atom := range added.Keys() {
			in.Set(derive.Pair[K, T]{Left: c.Key, Right: ovsdb.As[T](atom)}, struct{}{})
		}
	})
	return in.Table
}

// ReadEntries is ReadMembers for a map column.
func ReadEntries[R any, K, V ovsdb.Scalar](f *Feed, table ovsdb.Table[R], column ovsdb.MapColumn[K, V],
) *derive.Table[derive.Pair[ovsdb.UUID, K], V] {
	type entry = derive.Pair[ovsdb.UUID, K]
	in := derive.NewInput[entry, V](f.engine, table.Name+"."+string(column))
	in.Describe(func(e entry) string { return f.describe(table.Name, e.Left) })
	f.follow(table.Name, func(c ovsdb.RowChange) {
		removed, added := difference(c, string(column))
		for atom := range removed.Keys() {
			in.Delete(entry{Left: c.UUID(), Right: ovsdb.As[K](atom)})
		}
		for key, value := range (ovsdb.Map[K, V]{Datum: added}).All() {
			in.Set(entry{Left: c.UUID(), Right: key}, value)
		}
	})
	return in.Table
}

// Find names the row with a UUID, whichever table has it, or returns nothing.
func (f *Feed) Find(id ovsdb.UUID) string {
	for _, table := range f.tables {
		if f.data.Row(table, id) != nil {
			return f.describe(table, id)
		}
	}
	return ""
}

// A feed is told only of rows that changed, so it need not compare them.
func neverEqual[R any](R, R) bool { return false }

func difference(c ovsdb.RowChange, column string) (removed, added ovsdb.Datum) {
	return ovsdb.Difference(c.Old.Get(column), c.New.Get(column))
}

// describe names a row as an operator would look it up.
func (f *Feed) describe(table string, id ovsdb.UUID) string {
	row := f.data.Row(table, id)
	for _, column := range []string{"name", "logical_port"} {
		for atom := range row.Get(column).Keys() {
			if name := ovsdb.As[string](atom); name != "" {
				return fmt.Sprintf("%s %q", table, name)
			}
		}
	}
	if hint := ovsdb.MapColumn[string, string]("external_ids").Of(row).Get("stage-hint"); hint != "" {
		return fmt.Sprintf("%s %v (for the Northbound row %s)", table, id, hint)
	}
	return table + " " + id.String()
}
