package node

import (
	"fmt"

	"kiln/agent/derive"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

// names is the lflow.Env of one run, on one datapath.
type names struct {
	*rules
	parse          *parsers
	addressSets    *derive.Table[string, sb.AddressSet]
	portGroups     *derive.Table[string, sb.PortGroup]
	run            *derive.Run
	flow, datapath ovsdb.UUID
}

func (e names) compile(flow logicalFlow, place lflow.Place) ([]lflow.Product, of.Actions, error) {
	d, _ := e.datapaths.Get(e.run, e.datapath)
	match, err := e.parse.matches.get(flow.Match())
	if err != nil {
		return nil, nil, err
	}
	meter, _ := flow.ControllerMeter()
	parsed, _ := e.parse.actions.get(flow.Actions())
	place.Meter = e.NamedMeter(meter)
	actions, prerequisite, err := parsed.Compile(place, e)
	if err != nil {
		return nil, nil, err
	}
	products, skipped, err := lflow.Compile(onDatapath(d.key), lflow.And(match, prerequisite), lflow.EffectOf(flow.Actions()), e)
	if skipped != nil {
		e.run.Problem("only the rest of its match is in force: %v", skipped)
	}
	return products, actions, err
}

func (e names) PortKey(name string) (uint32, bool) {
	return e.keys.Get(e.run, derive.Pair[ovsdb.UUID, string]{Left: e.datapath, Right: name})
}

func (e names) AddressSet(name string) ([]string, bool) {
	set, ok := e.addressSets.Get(e.run, name)
	return set.Addresses().Slice(), ok
}

// PortGroup finds the datapath's own part of the group.
func (e names) PortGroup(name string) ([]string, bool) {
	d, _ := e.datapaths.Get(e.run, e.datapath)
	group, ok := e.portGroups.Get(e.run, fmt.Sprintf("%d_%s", d.key, name))
	return group.Ports().Slice(), ok
}

func (e names) IsResident(name string) bool { return e.isResident(e.run, name) }
