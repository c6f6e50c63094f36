package flows

import (
	"cmp"
	"strings"

	"kiln/agent/derive"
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

// Compare spares the engine a slow comparison, as a table may have thousands.
func (n Need) Compare(other Need) int {
	return cmp.Or(strings.Compare(n.column, other.column), n.value.Compare(other.value), strings.Compare(n.key, other.key),
		derive.Rank(n.among)-derive.Rank(other.among), derive.Rank(n.anyValue)-derive.Rank(other.anyValue))
}

// needs takes the rows that rules ask for.
type needs struct {
	byTable *derive.Collector[string, Need]
}

func (s needs) Add(r *derive.Run, need Need) { s.byTable.Emit(r, need.table, need) }

// narrowed are the tables of which the node follows only what it needs.
var narrowed = []string{
	"Chassis_Private", "Port_Binding", "Logical_Flow", "Logical_DP_Group", "Multicast_Group", "MAC_Binding", "FDB", "DNS", "IGMP_Group",
	"Service_Monitor", "Chassis_Template_Var", "Advertised_Route", "Learned_Route",
}

// declareNeeds keeps each table's conditions, so that a change to one table's leaves the others' as they are.
func (n *Rules) declareNeeds() {
	n.Conditions = derive.Merge(n.needs.byTable, func(_ string, needs []Need) ([]ovsdb.Condition, error) {
		conditions := make([]ovsdb.Condition, len(needs))
		for i, need := range needs {
			conditions[i] = need.condition()
		}
		return conditions, nil
	})
}

// Where returns the conditions under which the node follows the Southbound, between rounds.
func (n *Rules) Where() ovsdb.Where {
	if s, _ := n.Settings.Peek(rows.Only{}); s.MonitorAll {
		return nil
	}
	where := ovsdb.Where{}
	for _, table := range narrowed {
		where[table], _ = n.Conditions.Peek(table)
	}
	return where
}
