package rows

import (
	"kiln/agent/derive"
	"kiln/ovsdb"
)

// ByID is rows, or columns of rows, that rules want by UUID.
type ByID struct {
	wanted[ovsdb.UUID, ovsdb.Packed]
}

// Want asks that the row hold the given columns.
func (b *ByID) Want(r *derive.Run, id ovsdb.UUID, columns ...ovsdb.Field) {
	b.collector.Emit(r, id, b.layout.PackRow(columns))
}

// OwnAllColumns declares that the columns which a rule leaves out are to have their defaults. The
// database, if it is in this process, then shares each row's memory with the engine. Call it before any Want.
func (b *ByID) OwnAllColumns(schema *ovsdb.Schema) { b.layout = ovsdb.LayoutOf(schema.Table(b.table)) }

// OwnByID declares that the sink owns every row of a table that has no natural
// key. Rules choose the UUIDs with [ovsdb.DeriveUUID].
func OwnByID[R any](s *Sink, table ovsdb.Table[R]) *ByID {
	b := &ByID{}
	declareByID(s, &b.wanted, table.Name, func(writes []write, id ovsdb.UUID, columns ovsdb.Packed, isWanted bool) []write {
		if isWanted {
			return b.put(writes, id, columns)
		}
		return b.remove(writes, id)
	})
	return b
}

// OwnColumns declares that the sink writes some columns in rows that are not
// its own. It neither inserts nor deletes them, and a column that no rule wants
// any more stays as it is.
func OwnColumns[R any](s *Sink, table ovsdb.Table[R]) *ByID {
	b := &ByID{}
	declareByID(s, &b.wanted, table.Name, func(writes []write, id ovsdb.UUID, columns ovsdb.Packed, isWanted bool) []write {
		if isWanted && s.feed.data.Row(table.Name, id) != nil {
			return b.put(writes, id, columns)
		}
		return writes
	})
	return b
}

// Pruned is rows of others that rules want gone.
type Pruned struct {
	wanted[ovsdb.UUID, struct{}]
}

// Prune declares that the sink deletes some rows that others wrote.
func Prune[R any](s *Sink, table ovsdb.Table[R]) *Pruned {
	p := &Pruned{}
	declareByID(s, &p.wanted, table.Name, func(writes []write, id ovsdb.UUID, _ struct{}, isWanted bool) []write {
		if isWanted {
			return p.remove(writes, id)
		}
		return writes
	})
	return p
}

// Delete asks that the row be deleted.
func (p *Pruned) Delete(r *derive.Run, id ovsdb.UUID) { p.collector.Emit(r, id, struct{}{}) }

func declareByID[V any](s *Sink, w *wanted[ovsdb.UUID, V], table string, plan planner[ovsdb.UUID, V]) {
	w.declare(s, table, "", func(id ovsdb.UUID) string { return s.feed.describe(table, id) }, plan)
	s.feed.follow(table, func(c ovsdb.RowChange) { w.mark(c.UUID()) })
}
