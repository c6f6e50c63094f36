package flows

import (
	"fmt"
	"strings"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/datapath/lflow"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

// names is the lflow.Env of one run, on one datapath.
type names struct {
	*Rules
	parse          *parsers
	addressSets    *derive.Table[string, sb.AddressSet]
	portGroups     *derive.Table[string, sb.PortGroup]
	run            *derive.Run
	flow, datapath ovsdb.UUID
	// keptSets, unless nil, holds the only address sets that there are.
	keptSets map[string][]string
}

func (e names) compile(flow LogicalFlow, source FlowSource) (compiledFlow, error) {
	place := flow.place()
	if place.Table >= place.Pipeline.Tables() {
		return compiledFlow{}, fmt.Errorf("the %v pipeline has no table %d", place.Pipeline, place.Table)
	}
	match, err := e.parse.matches.get(source.Match)
	if err != nil {
		return compiledFlow{}, err
	}
	parsed, err := e.parse.actions.get(source.Actions)
	if err != nil {
		return compiledFlow{}, err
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
	d := e.datapaths.OrZero(e.run, e.datapath)
	e.keptSets = source.AddressSets
	products, skipped, err := lflow.Compile(onDatapath(d.key), lflow.And(match, prerequisite), lflow.EffectOf(source.Actions), e)
	if skipped != nil {
		e.run.Problem("only the rest of its match is in force: %v", skipped)
	}
	return compiledFlow{table: place.Pipeline.Table(place.Table), priority: source.Priority, products: products, actions: actions}, err
}

func (e names) PortKey(name string) (uint32, bool) {
	return e.keys.Get(e.run, derive.Pair[ovsdb.UUID, string]{Left: e.datapath, Right: name})
}

func (e names) AddressSet(name string) ([]string, bool) {
	if e.keptSets != nil {
		addresses, ok := e.keptSets[name]
		return addresses, ok
	}
	set, ok := e.addressSets.Get(e.run, name)
	return set.Addresses().Slice(), ok
}

// PortGroup finds the datapath's own part of the group.
func (e names) PortGroup(name string) ([]string, bool) {
	d := e.datapaths.OrZero(e.run, e.datapath)
	group, ok := e.portGroups.Get(e.run, fmt.Sprintf("%d_%s", d.key, name))
	return group.Ports().Slice(), ok
}

func (e names) IsResident(name string) bool { return e.isResident(e.run, name) }
