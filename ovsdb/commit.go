package ovsdb

import (
	"cmp"
	"strings"
)

// weakReference is kept in the table of its target, in order of target.
type weakReference struct {
	target, holder UUID
	holderTable    int
}

func (w weakReference) Compare(other weakReference) int {
	return cmp.Or(w.target.Compare(other.target), w.holder.Compare(other.holder), w.holderTable-other.holderTable)
}

// indexKey is the encoded values of an index's columns.
type indexKey string

func (k indexKey) Compare(other indexKey) int { return strings.Compare(string(k), string(other)) }

func keyOf(row *Row, index []*ColumnSchema) indexKey {
	var b []byte
	for _, c := range index {
		b = appendDatum(b, row.Value(c))
	}
	return indexKey(b)
}

type rowName struct {
	table *TableSchema
	id    UUID
}

// A commit brings an edited database to the state that its schema demands.
type commit struct {
	*Editor
	base *Snapshot
	// suspects are the rows that came or went, or whose references changed.
	suspects []rowName
}

// finish applies the rules of RFC 7047 in the order in which ovsdb-server does.
// It returns the base itself if nothing changed.
func (c *commit) finish() (*Snapshot, error) {
	for _, change := range allChanges(c.base, c.data) {
		c.count(change)
	}
	if err := c.checkStrongReferences(); err != nil {
		return nil, err
	}
	for len(c.suspects) > 0 {
		if err := c.dropWeakReferences(c.collectGarbage()); err != nil {
			return nil, err
		}
	}
	changes := c.stamp(allChanges(c.base, c.data))
	if len(changes) == 0 {
		return c.base, nil
	}
	for i, t := range c.data.schema.Tables {
		if size := c.data.tables[i].rows.size; size > t.MaxRows {
			return nil, refuse(ConstraintViolation, "table %s would have %d rows, and takes at most %d", t.Name, size, t.MaxRows)
		}
	}
	return c.data, c.reindex(changes)
}

// count records the references that a change makes and breaks.
func (c *commit) count(change RowChange) {
	row := cmp.Or(change.New, change.Old)
	if change.New == nil || change.Old == nil && !row.table.Root {
		c.suspects = append(c.suspects, rowName{row.table, row.id})
	}
	for _, column := range row.table.referring {
		var before, after Datum
		if change.Old != nil {
			before = change.Old.Value(column)
		}
		if change.New != nil {
			after = change.New.Value(column)
		}
		removed, added := Difference(before, after)
		for key, value := range removed.walk {
			c.refer(row, &column.Key, key, -1)
			c.refer(row, &column.Value, value, -1)
		}
		for key, value := range added.walk {
			c.refer(row, &column.Key, key, +1)
			c.refer(row, &column.Value, value, +1)
		}
	}
}

func (c *commit) refer(holder *Row, base *BaseType, to Atom, delta int) {
	if base.Refers == nil || base.Refers == holder.table && to.bits == holder.id {
		return
	}
	if target := c.table(base.Refers); base.Weak {
		adjust(&target.weak, c.owner, weakReference{to.bits, holder.id, holder.table.position}, delta)
	} else {
		adjust(&target.strong, c.owner, to.bits, delta)
	}
	// A new reference to a row that is there and stays there puts nothing in doubt.
	if delta < 0 || base.Weak || c.Row(base.Refers, to.bits) == nil {
		c.suspects = append(c.suspects, rowName{base.Refers, to.bits})
	}
}

func adjust[K ordered[K]](counts *tree[K, int], o *owner, key K, delta int) {
	if n, _ := counts.get(key); n+delta == 0 {
		counts.remove(o, key)
	} else {
		counts.put(o, key, n+delta)
	}
}

func (c *commit) isHeld(row rowName) bool {
	_, held := c.data.tables[row.table.position].strong.get(row.id)
	return held
}

func (c *commit) checkStrongReferences() error {
	for _, s := range c.suspects {
		switch {
		case c.Row(s.table, s.id) != nil || !c.isHeld(s):
		case c.base.row(s.table, s.id) != nil:
			return refuse(IntegrityViolation, "cannot delete %s row %v, as other rows refer to it", s.table.Name, s.id)
		default:
			return refuse(IntegrityViolation, "a row refers to %s row %v, which does not exist", s.table.Name, s.id)
		}
	}
	return nil
}

// collectGarbage uses up the suspects, and returns those that have no row.
func (c *commit) collectGarbage() (missing []rowName) {
	for len(c.suspects) > 0 {
		s := c.suspects[0]
		c.suspects = c.suspects[1:]
		if row := c.Row(s.table, s.id); row == nil {
			missing = append(missing, s)
		} else if !s.table.Root && !c.isHeld(s) {
			c.Delete(s.table, s.id)
			c.count(RowChange{Old: row})
		}
	}
	return missing
}

func (c *commit) dropWeakReferences(missing []rowName) error {
	lost, seen := map[rowName][]rowName{}, map[rowName]bool{}
	for _, gone := range missing {
		if seen[gone] {
			continue
		}
		seen[gone] = true
		for ref := range c.data.tables[gone.table.position].weak.from(weakReference{target: gone.id}) {
			if ref.target != gone.id {
				break
			}
			holder := rowName{c.data.schema.Tables[ref.holderTable], ref.holder}
			lost[holder] = append(lost[holder], gone)
		}
	}
	for holder, targets := range lost {
		before := c.Row(holder.table, holder.id)
		values := before.Values(nil)
		for _, column := range holder.table.referring {
			value := withoutWeak(column, before.Value(column), targets)
			if value.Len() < column.Min {
				return refuse(ConstraintViolation, "column %s of %s row %v would be left empty, as it refers to a row that does not exist",
					column.Name, holder.table.Name, holder.id)
			}
			values[column.position] = value
		}
		after := before.withValues(values)
		c.Put(after)
		c.count(RowChange{Old: before, New: after})
	}
	return nil
}

func withoutWeak(column *ColumnSchema, d Datum, targets []rowName) Datum {
	var keys, values []Atom
	for _, t := range targets {
		if column.Key.Weak && column.Key.Refers == t.table {
			keys = append(keys, AtomOf(t.id))
		}
		if column.Value.Weak && column.Value.Refers == t.table {
			values = append(values, AtomOf(t.id))
		}
	}
	if gone := SetOf(values...); gone.Len() > 0 {
		d = d.filter(func(_, value Atom) bool { return !gone.Has(value) })
	}
	return d.edit(SetOf(keys...), Datum{})
}

// stamp gives changed rows a new version, and puts back those that only seem changed.
func (c *commit) stamp(changes []RowChange) []RowChange {
	real := changes[:0]
	for _, change := range changes {
		if change.Old != nil && change.New != nil && change.Old.SameValues(change.New) {
			c.Put(change.Old)
			continue
		}
		if change.New != nil {
			change.New.version = newVersion() // the row is not shared yet
		}
		real = append(real, change)
	}
	return real
}

// reindex removes all old keys before it adds any, as rows may swap them.
func (c *commit) reindex(changes []RowChange) error {
	type addition struct {
		row   *Row
		index int
		key   indexKey
	}
	var additions []addition
	for _, change := range changes {
		t := cmp.Or(change.New, change.Old).table
		for i, index := range t.Indexes {
			if change.Old != nil && change.New != nil && sameIn(index, change.Old, change.New) {
				continue
			}
			if change.Old != nil {
				c.table(t).indexes[i].remove(c.owner, keyOf(change.Old, index))
			}
			if change.New != nil {
				additions = append(additions, addition{change.New, i, keyOf(change.New, index)})
			}
		}
	}
	for _, a := range additions {
		t := a.row.table
		if other, taken := c.table(t).indexes[a.index].get(a.key); taken {
			var values []string
			for _, column := range t.Indexes[a.index] {
				values = append(values, column.Name+"="+a.row.Value(column).String())
			}
			// Kube-OVN and Neutron look for the words "identical values".
			return refuse(ConstraintViolation, "%s rows %v and %v would have identical values for a unique index: %s", t.Name, other,
				a.row.id, strings.Join(values, ", "))
		}
		c.table(t).indexes[a.index].put(c.owner, a.key, a.row.id)
	}
	return nil
}

func sameIn(columns []*ColumnSchema, a, b *Row) bool {
	for _, c := range columns {
		if !a.Value(c).Equal(b.Value(c)) {
			return false
		}
	}
	return true
}
