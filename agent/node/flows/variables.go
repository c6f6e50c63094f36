package flows

import (
	"errors"
	"net/netip"
	"slices"
	"strings"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/datapath/ether"
	"kiln/datapath/lflow"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

func (n *Rules) declareVariables() {
	table := sb.ChassisTemplateVarTable
	derive.Each(rows.Once(n.Engine), "own variables", func(r *derive.Run, _ rows.Only, _ struct{}) {
		n.needs.Add(r, needOf(table.Name, table.Chassis, n.Name))
	})
	own := derive.Where(rows.Read(n.South, table.Table), "own variables",
		func(row sb.ChassisTemplateVar) bool { return row.Chassis() == n.Name })
	values := derive.NewCollector[string, string](n.Engine, "variable")
	derive.Each(rows.ReadEntries(n.South, table.Table, table.Variables), "variable",
		func(r *derive.Run, key derive.Pair[ovsdb.UUID, string], value string) {
			if own.Has(r, key.Left) {
				values.Emit(r, key.Right, value)
			}
		})
	n.variables = derive.Unique(values)
}

func (n *Rules) variablesIn(r *derive.Run) lflow.Variables {
	return func(name string) (string, bool) { return n.variables.Get(r, name) }
}

// expand fills this chassis's values into a flow's text. Hosts differ in what they have, so a variable without one is no fault.
func (n *Rules) expand(r *derive.Run, text string) (_ string, isComplete bool) {
	if !strings.Contains(text, "^") {
		return text, true
	}
	text, undefined := n.variablesIn(r).Expand(text)
	if undefined != "" {
		r.NoticeWith("the template variable "+undefined, "it has no value for this chassis, so nothing that names it allows a packet here")
	}
	return text, undefined == ""
}

// vipOf reads a key of a load balancer's vips.
func (n *Rules) vipOf(r *derive.Run, text string) (netip.AddrPort, error) {
	if strings.Contains(text, "^") {
		text = n.variablesIn(r).ExpandVIP(text)
	}
	return ether.ParseEndpoint(text)
}

// errNoValue comes with flows that can be used, for a drop that has no earlier version to keep.
var errNoValue = errors.New("a variable of it has no value for this chassis, or names a set that does not exist")

func (e *names) lacksASet(match lflow.Match) bool {
	return slices.ContainsFunc(lflow.Sets(match), func(set lflow.SetName) bool {
		_, exists := e.AddressSet(set.Name)
		return !exists && set == lflow.SetName{Name: set.Name}
	})
}

// WithValues returns a source whose variables have the values that a view of the Southbound gives this chassis.
func (n *Rules) WithValues(source FlowSource, data *ovsdb.Snapshot) FlowSource {
	for row := range sb.ChassisTemplateVarTable.All(data) {
		if row.Chassis() == n.Name {
			values := lflow.Variables(row.Variables().Lookup)
			source.Match, _ = values.Expand(source.Match)
			source.Actions, _ = values.Expand(source.Actions)
		}
	}
	return source
}
