package server

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"

	"github.com/go-json-experiment/json/jsontext"

	"kiln/ovsdb"
)

// clauses holds each under its text.
type clauses map[string]ovsdb.Condition

func parseClauses(t *ovsdb.TableSchema, text jsontext.Value) (clauses, error) {
	if text == nil {
		return nil, nil
	}
	list, err := ovsdb.DecodeWhere(t, text)
	parsed := make(clauses, len(list))
	for i, clause := range list {
		parsed[string(ovsdb.AppendWhere(nil, t, list[i:i+1]))] = clause
	}
	return parsed, err
}

// cost is about the memory that a condition takes for them.
func (c clauses) cost() (size int) {
	const perClause = 192
	for text, clause := range c {
		size += perClause + len(text) + clause.Value.Size()
	}
	return size
}

// without returns those that are not among others.
func (c clauses) without(others clauses) clauses {
	rest := clauses{}
	for text, clause := range c {
		if _, isShared := others[text]; !isShared {
			rest[text] = clause
		}
	}
	return rest
}

// A condition is the where of a monitor: a row must meet any one clause. A nil
// condition selects every row.
type condition struct {
	table *ovsdb.TableSchema
	all   clauses
	// equal and includes hold the clauses that test for one atom, of which a node has some for each of its datapaths.
	equal, includes atomsByColumn
	others          clauses
	// comparisons is the most that one row takes.
	comparisons int
	size        int
	// digest is the same for the same clauses, in whatever order they came.
	digest [sha256.Size]byte
}

type atomsByColumn map[*ovsdb.ColumnSchema]map[ovsdb.Atom]bool

func (a atomsByColumn) set(column *ovsdb.ColumnSchema, atom ovsdb.Atom, isPresent bool) {
	if a[column] == nil {
		a[column] = map[ovsdb.Atom]bool{}
	}
	a[column][atom] = true
	if !isPresent {
		delete(a[column], atom)
	}
}

// digestKey keeps a client from choosing clauses whose digest is another client's.
var digestKey = rand.Text()

func parseCondition(t *ovsdb.TableSchema, text jsontext.Value) (*condition, error) {
	parsed, err := parseClauses(t, text)
	if _, takesAll := parsed["[true]"]; takesAll || len(parsed) == 0 || err != nil {
		return nil, err
	}
	c := &condition{table: t, all: clauses{}, equal: atomsByColumn{}, includes: atomsByColumn{}, others: clauses{}}
	c.edit(parsed, nil)
	return c, nil
}

// edit adds clauses that the condition lacks, and removes some that it has.
func (c *condition) edit(added, removed clauses) {
	for text, clause := range removed {
		c.set(text, clause, false)
	}
	for text, clause := range added {
		c.set(text, clause, true)
	}
	c.size += added.cost() - removed.cost()
}

func (c *condition) set(text string, clause ovsdb.Condition, isPresent bool) {
	sum := sha256.Sum256([]byte(digestKey + text))
	subtle.XORBytes(c.digest[:], c.digest[:], sum[:])
	column := c.table.Column(clause.Column)
	isAtom := clause.Value.Len() == 1 && !column.IsMap()
	comparisons := max(1, clause.Value.Len())
	switch {
	case isAtom && clause.Function == ovsdb.Equal:
		c.equal.set(column, clause.Value.First(), isPresent)
		comparisons = 0
	case isAtom && clause.Function == ovsdb.Includes:
		c.includes.set(column, clause.Value.First(), isPresent)
	default:
		c.others[text] = clause
	}
	if isPresent {
		c.all[text] = clause
		c.comparisons += comparisons
		return
	}
	delete(c.all, text)
	delete(c.others, text)
	c.comparisons -= comparisons
}

// cost is about the memory that the condition holds.
func (c *condition) cost() int {
	if c == nil {
		return 0
	}
	return c.size
}

// isCostly reports whether to try so many rows would hold up the monitors of other clients.
func (c *condition) isCostly(rows int) bool {
	const mostComparisons = 1 << 16
	return c != nil && rows*c.comparisons > mostComparisons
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
	for column, atoms := range c.includes {
		if overlaps(row.Value(column), atoms) {
			return true
		}
	}
	for _, clause := range c.others {
		if clause.Matches(row) {
			return true
		}
	}
	return false
}

// overlaps walks the smaller of the two.
func overlaps(set ovsdb.Datum, atoms map[ovsdb.Atom]bool) bool {
	if set.Len() < len(atoms) {
		for member := range set.Keys() {
			if atoms[member] {
				return true
			}
		}
		return false
	}
	for atom := range atoms {
		if set.Has(atom) {
			return true
		}
	}
	return false
}
