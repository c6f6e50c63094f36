package ovsdb

import (
	"iter"
	"slices"
)

// Snapshot is a database at one moment. A nil Snapshot reads as an empty one.
type Snapshot struct {
	schema *Schema
	tables []*tableData
}

type tableData struct {
	rows tree[UUID, *Row]
	// The rest serves transactions, and an Editor does not keep it up.
	strong  tree[UUID, int]
	weak    tree[weakReference, int]
	indexes []tree[indexKey, UUID]
	owner   *owner
	// isEdited means that an Editor has changed the rows, so the indexes cannot be trusted.
	isEdited bool
}

// NewSnapshot returns an empty database.
func NewSnapshot(schema *Schema) *Snapshot {
	s := &Snapshot{schema: schema}
	for _, t := range schema.Tables {
		s.tables = append(s.tables, &tableData{indexes: make([]tree[indexKey, UUID], len(t.Indexes))})
	}
	return s
}

// Schema returns the database's schema.
func (s *Snapshot) Schema() *Schema { return s.schema }

func (s *Snapshot) rows(table string) tree[UUID, *Row] {
	if s != nil {
		if t := s.schema.byName[table]; t != nil {
			return s.tables[t.position].rows
		}
	}
	return tree[UUID, *Row]{}
}

// Row returns a row, or nil.
func (s *Snapshot) Row(table string, id UUID) *Row {
	row, _ := s.rows(table).get(id)
	return row
}

// Len returns the number of rows in a table.
func (s *Snapshot) Len(table string) int { return s.rows(table).size }

// Rows yields a table's rows in order of UUID.
func (s *Snapshot) Rows(table string) iter.Seq[*Row] {
	return func(yield func(*Row) bool) {
		s.rows(table).root.walk(nil, func(_ UUID, row *Row) bool { return yield(row) })
	}
}

// RowChange is a row that came (Old is nil), went (New is nil) or changed.
type RowChange struct{ Old, New *Row }

// UUID returns the UUID of the row.
func (c RowChange) UUID() UUID {
	if c.New != nil {
		return c.New.id
	}
	return c.Old.id
}

// Changes yields the rows of a table that differ between two snapshots. If one
// descends from the other, the cost is that of the difference.
func Changes(from, to *Snapshot, table string) iter.Seq[RowChange] {
	return func(yield func(RowChange) bool) {
		diff(from.rows(table), to.rows(table), func(_ UUID, was, is **Row) bool {
			var c RowChange
			if was != nil {
				c.Old = *was
			}
			if is != nil {
				c.New = *is
			}
			return yield(c)
		})
	}
}

// allChanges is Changes for all tables of two snapshots with one schema.
func allChanges(from, to *Snapshot) (changes []RowChange) {
	for i, t := range to.schema.Tables {
		if from.tables[i] != to.tables[i] {
			changes = slices.Grow(changes, max(0, to.tables[i].rows.size-from.tables[i].rows.size))
			changes = slices.AppendSeq(changes, Changes(from, to, t.Name))
		}
	}
	return changes
}

// Editor makes a snapshot from another, row by row and without checks. That
// suits a replica, but the result is no base for [Execute].
type Editor struct {
	data  *Snapshot
	owner *owner
}

// Edit returns an editor that starts from s.
func (s *Snapshot) Edit() *Editor {
	return &Editor{data: &Snapshot{schema: s.schema, tables: slices.Clone(s.tables)}, owner: new(owner)}
}

func (e *Editor) table(t *TableSchema) *tableData {
	data := e.data.tables[t.position]
	if data.owner != e.owner {
		data = new(*data)
		data.owner = e.owner
		data.indexes = slices.Clone(data.indexes)
		e.data.tables[t.position] = data
	}
	return data
}

// Row returns a row as edited so far, or nil.
func (e *Editor) Row(t *TableSchema, id UUID) *Row { return e.data.row(t, id) }

func (s *Snapshot) row(t *TableSchema, id UUID) *Row {
	row, _ := s.tables[t.position].rows.get(id)
	return row
}

// Put inserts or replaces a row.
func (e *Editor) Put(row *Row) { e.table(row.table).rows.put(e.owner, row.id, row) }

// Delete removes a row, if it is there.
func (e *Editor) Delete(t *TableSchema, id UUID) { e.table(t).rows.remove(e.owner, id) }

// Done returns the result. The editor must not be used afterwards.
func (e *Editor) Done() *Snapshot {
	for _, table := range e.data.tables {
		if table.owner == e.owner {
			table.isEdited = true
		}
	}
	return e.data
}

// TableVersion stands for a table's rows at one moment. Equal ones have the same rows.
type TableVersion struct {
	root   *node[UUID, *Row]
	exists bool
}

// VersionOf returns that of a table of the snapshot's schema. Changes to others leave it as it is.
func (s *Snapshot) VersionOf(t *TableSchema) TableVersion {
	if s == nil {
		return TableVersion{}
	}
	return TableVersion{s.tables[t.position].rows.root, true}
}

// SameRows reports, at no cost, that Changes would yield nothing. It may be
// false although the rows are equal.
func SameRows(a, b *Snapshot, table string) bool { return a.rows(table).root == b.rows(table).root }
