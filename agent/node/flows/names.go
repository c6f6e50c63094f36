package flows

import (
	"fmt"
	"strings"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/datapath/lflow"
	"kiln/ovsdb"
)

// names is the lflow.Host of one run, on one datapath.
type names struct {
	*Rules
	parse          *parsers
	run            *derive.Run
	flow, datapath ovsdb.UUID
	datapathKey    uint32
	pipeline       lflow.Pipeline
	// keptSets, unless nil, holds the only address sets that there are.
	keptSets map[string][]string
}

func (e *names) compile(flow LogicalFlow, source FlowSource) (compiledFlow, error) {
	place := flow.place()
	if place.Table >= place.Pipeline.Tables() {
		return compiledFlow{}, fmt.Errorf("the %v pipeline has no table %d", place.Pipeline, place.Table)
	}
	var hasMatch, hasActions bool
	template := source.Match
	source.Match, hasMatch = e.expand(e.run, source.Match)
	source.Actions, hasActions = e.expand(e.run, source.Actions)
	if !hasActions || !hasMatch && lflow.EffectOf(source.Actions) == lflow.Permits {
		return compiledFlow{}, nil
	}
	if name := lflow.FirstVariable(source.Match); hasMatch && name != "" {
		return compiledFlow{}, fmt.Errorf("the value of a variable names the variable %s", name)
	}
	match, err := e.parse.matches.get(source.Match)
	if err != nil {
		return compiledFlow{}, err
	}
	parsed, err := e.parse.actions.get(source.Actions)
	if err != nil {
		return compiledFlow{}, err
	}
	if lflow.IsElsewhere(e, match) {
		return compiledFlow{}, nil
	}
	meter, _ := flow.ControllerMeter()
	place.Meter = e.NamedMeter(meter)
	// Where the match does not ask for a new connection, a commit may fail for other reasons than a limit.
	if place.Pipeline == lflow.Ingress && !flow.isRouter && strings.HasPrefix(source.Actions, "ct_commit") {
		place.ConfirmsCommit = strings.HasPrefix(source.Match, "ct.new") && e.Userspace.Has(e.run, rows.Only{})
	}
	actions, prerequisite, err := parsed.Compile(place, e)
	if err != nil {
		return compiledFlow{}, err
	}
	e.keptSets = source.AddressSets
	defer func() { e.keptSets = nil }()
	products, skipped, err := lflow.CompileOn(e, onDatapath(e.datapathKey), lflow.And(match, prerequisite), lflow.EffectOf(source.Actions))
	if skipped != nil {
		e.run.Problem(onlyTheRest, skipped)
	}
	if err == nil && (!hasMatch || skipped != nil && source.Match != template && flow.restricts() && e.lacksASet(match)) {
		err = errNoValue
	}
	return compiledFlow{table: place.Pipeline.Table(place.Table), priority: source.Priority, products: products, actions: actions}, err
}

func (e *names) PortKey(name string) (uint32, bool) {
	return e.keys.Get(e.run, derive.Pair[ovsdb.UUID, string]{Left: e.datapath, Right: name})
}

func (e *names) AddressSet(name string) ([]string, bool) {
	if e.keptSets != nil {
		addresses, ok := e.keptSets[name]
		return addresses, ok
	}
	return e.addressSets.list(e.run, name)
}

// PortGroup finds the datapath's own part of the group.
func (e *names) PortGroup(name string) ([]string, bool) {
	return e.portGroups.list(e.run, partName(e.datapathKey, name))
}

func (e *names) LocalPorts(group string) []string {
	ports, _ := e.localPorts.list(e.run, partName(e.datapathKey, group))
	return ports
}

func (e *names) IsLarge(set lflow.SetPart) bool {
	if e.keptSets != nil && !set.IsPortGroup {
		return false
	}
	return e.tableOf(set).large.Has(e.run, rowOf(set, e.datapathKey).Name)
}

func (e *names) IsElsewhere(port string) bool { return e.elsewhere.Count(e.run, port) > 0 }

func (e *names) Pipeline() lflow.Pipeline { return e.pipeline }

func (e *names) IsResident(name string) bool { return e.isResident(e.run, name) }
