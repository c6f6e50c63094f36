package flows

import (
	"cmp"
	"slices"
	"strings"

	"kiln/agent/derive/rows"
	"kiln/ovsdb"
)

// A Need is the rows of a Southbound table that have one value in a column, or
// among others if the column is a set or, with a key, a map.
type Need struct {
	table, column string
	value         ovsdb.Atom
	among         bool
	key           string
	// anyValue takes all rows in which an optional column is set.
	anyValue bool
}

func needOf[T ovsdb.Scalar, C ~string](table string, column C, value T) Need {
	return Need{table: table, column: string(column), value: ovsdb.AtomOf(value)}
}

func (n Need) amongOthers(key string) Need {
	n.among, n.key = true, key
	return n
}

func (n Need) condition() ovsdb.Condition {
	if n.anyValue {
		return ovsdb.Condition{Column: n.column, Function: ovsdb.NotEqual}
	}
	c := ovsdb.Condition{Column: n.column, Function: ovsdb.Equal, Value: ovsdb.SetOf(n.value)}
	if n.among {
		c.Function = ovsdb.Includes
	}
	if n.key != "" {
		c.Value = ovsdb.MapOf(ovsdb.Pair{Key: ovsdb.AtomOf(n.key), Value: n.value})
	}
	return c
}

// narrowed are the tables of which the node follows only what it needs.
var narrowed = []string{
	"Chassis_Private", "Port_Binding", "Logical_Flow", "Logical_DP_Group", "Multicast_Group", "MAC_Binding", "FDB", "DNS", "IGMP_Group",
	"Service_Monitor",
}

func (n *Rules) Where() ovsdb.Where {
	if s, _ := n.Settings.Peek(rows.Only{}); s.MonitorAll {
		return nil
	}
	where := ovsdb.Where{}
	for _, table := range narrowed {
		where[table] = nil
	}
	for need := range n.Needed.All() {
		where[need.table] = append(where[need.table], need.condition())
	}
	for _, conditions := range where {
		slices.SortFunc(conditions, func(a, b ovsdb.Condition) int {
			return cmp.Or(strings.Compare(a.Column, b.Column), a.Value.Compare(b.Value))
		})
	}
	return where
}
