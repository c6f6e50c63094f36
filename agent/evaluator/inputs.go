package evaluator

import (
	"maps"
	"slices"

	"kiln/agent/objects"
	"kiln/agent/reach"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

// inputs is the network as it was last seen, and the objects that ask for findings.
type inputs struct {
	network reach.Network
	// version counts the changes that can matter. The evaluator's own doings are not among them, or it would never rest.
	version      uint64
	assertions   map[objects.Key]*objects.Assertion
	staged       map[objects.Key]objects.Object
	north, south ovsdb.Conn
}

func newInputs() inputs {
	return inputs{version: 1, assertions: map[objects.Key]*objects.Assertion{}, staged: map[objects.Key]objects.Object{}}
}

var askingKinds = append([]objects.Kind{objects.KindAssertion}, objects.StageableKinds...)

func (in *inputs) pullObjects(all objects.Snapshot) {
	last := in.network.Objects
	in.network.Objects = all
	wasIdle := len(in.assertions)+len(in.staged) == 0
	for change := range all.Changes(last, askingKinds...) {
		delete(in.assertions, change.Key)
		delete(in.staged, change.Key)
		if a, isAssertion := change.Object.(*objects.Assertion); isAssertion {
			in.assertions[change.Key] = a
		} else if change.Object != nil && objects.IsStaged(change.Object) && len(objects.Check(change.Object)) == 0 {
			in.staged[change.Key] = change.Object
		}
	}
	if wasIdle {
		in.version++
		return
	}
	for change := range all.Changes(last) {
		if matters(last.Get(change.Key), change.Object) {
			in.version++
			return
		}
	}
}

// messages are the annotations of a Node that carry questions and answers, such as those for its records.
var messages = []string{objects.AnnotationAuditRequest, objects.AnnotationAudit, objects.AnnotationReport, objects.AnnotationRollCall}

func matters(before, after objects.Object) bool {
	if before == nil || after == nil {
		return true
	}
	old, now := before.Metadata(), after.Metadata()
	notes := func(m *objects.Meta) map[string]string {
		kept := maps.Clone(m.Annotations)
		maps.DeleteFunc(kept, func(key, _ string) bool { return slices.Contains(messages, key) })
		return kept
	}
	isSameSpec := old.UID == now.UID && old.Generation == now.Generation
	if !isSameSpec || !maps.Equal(old.Labels, now.Labels) || !maps.Equal(notes(old), notes(now)) {
		return true
	}
	if node, isNode := after.(*objects.Node); isNode {
		return objects.TextOf(node.Status) != objects.TextOf(before.(*objects.Node).Status)
	}
	return !slices.Contains(askingKinds, after.Key().Kind)
}

// The tables that decide what becomes of a packet. What else the Northbound says shows in these, once it counts.
var decidingTables = []string{
	"Datapath_Binding", "Logical_DP_Group", "Port_Binding", "Multicast_Group", "Logical_Flow", "Address_Set", "Port_Group",
	"Load_Balancer", "Static_MAC_Binding", "HA_Chassis", "HA_Chassis_Group", "Chassis_Template_Var",
}

// pullDatabases reports whether they are in reach, or not needed.
func (in *inputs) pullDatabases(openNorth, openSouth ovsdb.Opener) bool {
	if openNorth == nil || openSouth == nil {
		return true
	}
	if !in.hasDatabases() {
		in.north = openNorth(ovsdb.Subscription{Database: nb.Name})
		in.south = openSouth(ovsdb.Subscription{Database: sb.Name})
	}
	north, south := in.north.View(), in.south.View()
	if !north.Current || !south.Current {
		return false
	}
	differs := func(table string) bool {
		for range ovsdb.Changes(in.network.South, south.Data, table) {
			return true
		}
		return false
	}
	if slices.ContainsFunc(decidingTables, differs) {
		in.version++
	}
	in.network.North, in.network.South = north.Data, south.Data
	return true
}

func (in *inputs) hasDatabases() bool { return in.south != nil }

func (in *inputs) disconnect() {
	if in.hasDatabases() {
		in.north.Close()
		in.south.Close()
	}
	in.north, in.south = nil, nil
	in.network.North, in.network.South = nil, nil
}
