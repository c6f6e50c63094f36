package node

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
	"kiln/ovsdb/vswitch"
)

// rules is the node's program on the engine, and the tables that its features share.
type rules struct {
	identity
	engine *derive.Engine
	sb     *rows.Feed
	// registration can be written at any time, status only once the flows are in.
	registration, status *rows.Sink

	settings   *derive.Input[rows.Only, settings]
	interfaces *derive.Input[string, vswitch.Interface] // of the bridge
	bridgeIDs  *derive.Input[string, string]
	// tunnelField holds the Geneve option that carries the logical ports.
	tunnelField *derive.Input[rows.Only, of.Field]

	chassisTables
	bindingTables
	tunnelTables
	zoneTables
	neighborTables

	needs  derive.Set[need]
	needed *derive.Table[need, struct{}]
	wanted *derive.Collector[of.FlowKey, flowPart]
	flows  *derive.Table[of.FlowKey, string]
}

func newRules(id identity, reporter derive.Reporter) *rules {
	e := derive.New(reporter)
	n := &rules{
		identity: id, engine: e, sb: rows.NewFeed(e),
		settings:    derive.NewInput[rows.Only, settings](e, "settings"),
		interfaces:  derive.NewInput[string, vswitch.Interface](e, "interface"),
		bridgeIDs:   derive.NewInput[string, string](e, "bridge key"),
		tunnelField: derive.NewInput[rows.Only, of.Field](e, "Geneve option"),
		needs:       derive.NewSet[need](e, "needed rows"),
		wanted:      derive.NewCollector[of.FlowKey, flowPart](e, "flow"),
	}
	n.settings.Describe(func(rows.Only) string { return "the external_ids of Open vSwitch" })
	n.registration, n.status = rows.NewSink(n.sb, reporter), rows.NewSink(n.sb, reporter)

	n.declareChassis()
	n.declareTunnels()
	n.declareBindings()
	n.declareDatapaths()
	n.declareZones()

	n.declarePhysicalFlows()
	n.declareMulticast()
	n.declarePortSecurity()
	n.declareNeighbors()
	n.declareLogicalFlows()

	n.needed = derive.Distinct(n.needs)
	n.flows = derive.Merge(n.wanted, mergeFlow)
	n.flows.Describe(func(key of.FlowKey) string {
		return fmt.Sprintf("OpenFlow table %d, priority %d", key.Table, key.Priority)
	})
	n.registration.Seal()
	n.status.Seal()
	return n
}

// A flowPart is the actions that one rule wants at a flow's place.
type flowPart struct {
	// conjunction parts add up. Any other stands alone, and wins over them: it
	// takes all their packets, at a priority at which the winner is undefined.
	conjunction bool
	actions     string
}

var errFlowConflict = errors.New("two flows have the same match and different actions, and one is left out; is an address given twice?")

func mergeFlow(_ of.FlowKey, parts []flowPart) (string, error) {
	if !parts[0].conjunction {
		if len(parts) > 1 && !parts[1].conjunction {
			return parts[0].actions, errFlowConflict
		}
		return parts[0].actions, nil
	}
	var all strings.Builder
	for _, part := range parts {
		all.WriteString(part.actions)
	}
	return all.String(), nil
}

func (n *rules) addFlow(r *derive.Run, table of.Table, priority uint16, match of.Match, actions of.Actions) {
	n.wanted.Emit(r, of.FlowKey{Table: table, Priority: priority, Match: match.Key()}, flowPart{actions: string(actions)})
}

// do starts a list of actions.
func do() of.Actions { return nil }

func onDatapath(key uint32) of.Match { return of.Match{}.With(lflow.DatapathField, of.Number(key)) }

// A need is the rows of a Southbound table that have one value in a column.
type need struct {
	table, column string
	value         ovsdb.Atom
}

func needOf[T ovsdb.Scalar](table string, column ovsdb.Column[T], value T) need {
	return need{table, string(column), ovsdb.AtomOf(value)}
}

// narrowed are the tables of which the node follows only what it needs.
var narrowed = []string{"Chassis_Private", "Port_Binding", "Logical_Flow", "Multicast_Group", "MAC_Binding", "FDB"}

func (n *rules) where() ovsdb.Where {
	if s, _ := n.settings.Peek(rows.Only{}); s.monitorAll {
		return nil
	}
	where := ovsdb.Where{}
	for _, table := range narrowed {
		where[table] = nil
	}
	for need := range n.needed.All() {
		where[need.table] = append(where[need.table], ovsdb.Condition{Column: need.column, Function: ovsdb.Equal, Value: ovsdb.SetOf(need.value)})
	}
	for _, conditions := range where {
		slices.SortFunc(conditions, func(a, b ovsdb.Condition) int {
			return cmp.Or(strings.Compare(a.Column, b.Column), a.Value.Compare(b.Value))
		})
	}
	return where
}
