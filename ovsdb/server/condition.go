package server

import (
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"kiln/ovsdb"
)

// A condition is the where of a monitor: a row must meet any one clause. A nil
// condition selects every row.
type condition struct {
	// equal holds the clauses that compare with one atom, of which a node sends
	// one for each datapath that it has.
	equal       map[*ovsdb.ColumnSchema]map[ovsdb.Atom]bool
	others      []ovsdb.Condition
	otherValues int
	clauses     []ovsdb.Condition
	text        []byte
}

func parseCondition(t *ovsdb.TableSchema, text jsontext.Value) (*condition, error) {
	if text == nil {
		return nil, nil
	}
	clauses, err := ovsdb.DecodeWhere(t, text)
	if err != nil || len(clauses) == 0 {
		return nil, err
	}
	c := &condition{equal: map[*ovsdb.ColumnSchema]map[ovsdb.Atom]bool{}, clauses: clauses, text: ovsdb.AppendWhere(nil, t, clauses)}
	for _, clause := range clauses {
		switch column := t.Column(clause.Column); {
		case clause.Function == ovsdb.Always:
			return nil, nil
		case clause.Function == ovsdb.Equal && clause.Value.Len() == 1 && !column.IsMap():
			if c.equal[column] == nil {
				c.equal[column] = map[ovsdb.Atom]bool{}
			}
			c.equal[column][clause.Value.First()] = true
		default:
			c.others = append(c.others, clause)
			c.otherValues += max(1, clause.Value.Len())
		}
	}
	return c, nil
}

// cost is about the memory that the condition holds.
func (c *condition) cost() int {
	if c == nil {
		return 0
	}
	const perClause = 128
	size := len(c.text)
	for _, clause := range c.clauses {
		size += perClause + clause.Value.Size()
	}
	return size
}

// isCostly reports whether to try so many rows would hold up the monitors of other clients.
func (c *condition) isCostly(rows int) bool {
	const mostComparisons = 1 << 16
	return c != nil && rows*c.otherValues > mostComparisons
}

// selects is false for a nil row.
func (c *condition) selects(row *ovsdb.Row) bool {
	if c == nil || row == nil {
		return row != nil
	}
	for column, atoms := range c.equal {
		if value := row.Value(column); value.Len() == 1 && atoms[value.First()] {
			return true
		}
	}
	return slices.ContainsFunc(c.others, func(clause ovsdb.Condition) bool { return clause.Matches(row) })
}

// differing returns clauses of which a row meets one if just one of two conditions selects it.
func differing(a, b *condition) (clauses []ovsdb.Condition) {
	if a == nil || b == nil {
		return []ovsdb.Condition{{Function: ovsdb.Always}}
	}
	sides := map[ovsdb.Condition]int{}
	for side, c := range []*condition{a, b} {
		for _, clause := range c.clauses {
			sides[clause] |= 1 << side
		}
	}
	for clause, in := range sides {
		if in != 3 {
			clauses = append(clauses, clause)
		}
	}
	return clauses
}
