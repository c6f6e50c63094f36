package server

import (
	"fmt"
	"maps"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"kiln/ovsdb"
	"kiln/ovsdb/jsonrpc"
)

// A conditionChange is one table's part of monitor_cond_change. The protocol has only where, which
// repeats all clauses. kiln also takes add and remove, which cost as much as they change.
type conditionChange struct {
	added, removed clauses
	// isWhole means that the condition takes all rows, before or after, and so becomes next.
	isWhole bool
	next    *condition
}

func (t *tableMonitor) parseChange(request jsontext.Value) (conditionChange, error) {
	members := maps.Collect(jsonrpc.Members(request))
	add, remove, where := members["add"], members["remove"], members["where"]
	switch {
	case len(members) == 2 && add != nil && remove != nil && t.where != nil:
		return t.where.parseEdit(add, remove)
	case request.Kind() != '{' || len(members) > 1 || len(members) == 1 && where == nil:
		return conditionChange{}, fmt.Errorf("table %s: only where can be changed", t.table.Name)
	}
	next, err := parseCondition(t.table, where)
	if next == nil || t.where == nil {
		return conditionChange{isWhole: next != t.where, next: next}, err
	}
	return conditionChange{added: next.all.without(t.where.all), removed: t.where.all.without(next.all)}, nil
}

func (c *condition) parseEdit(add, remove jsontext.Value) (conditionChange, error) {
	added, err := parseClauses(c.table, add)
	if err != nil {
		return conditionChange{}, err
	}
	removed, err := parseClauses(c.table, remove)
	absent := removed.without(c.all)
	return conditionChange{added: added.without(c.all), removed: removed.without(added).without(absent)}, err
}

// growth is by how much the change raises the cost of a condition.
func (c conditionChange) growth(of *condition) int {
	if c.isWhole {
		return c.next.cost() - of.cost()
	}
	return c.added.cost() - c.removed.cost()
}

// differing returns clauses of which a row meets one if it comes or goes.
func (c conditionChange) differing() []ovsdb.Condition {
	if c.isWhole {
		return []ovsdb.Condition{{Function: ovsdb.Always}}
	}
	return slices.AppendSeq(slices.Collect(maps.Values(c.added)), maps.Values(c.removed))
}

// changeCondition returns the rows that come and go.
func (t *tableMonitor) changeCondition(change conditionChange, data *ovsdb.Snapshot, x *indexes) [][]byte {
	differing := change.differing()
	if len(differing) == 0 {
		return nil
	}
	rows := x.candidates(data, t.table.Name, differing)
	was := make([]bool, len(rows))
	for i, row := range rows {
		was[i] = t.where.selects(row)
	}
	if change.isWhole {
		t.where = change.next
	} else {
		t.where.edit(change.added, change.removed)
	}
	t.sign()
	var text tableText
	for i, row := range rows {
		if t.where.selects(row) != was[i] {
			text.add(t.appendChange(text.last, ovsdb.RowChange{Old: row, New: row}, was[i], !was[i], inserted))
		}
	}
	return text.close()
}
