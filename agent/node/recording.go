package node

import (
	"kiln/agent/derive/rows"
	"kiln/agent/node/recorder"
	"kiln/agent/observe"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
)

// foreignTables are those that the bridge fills by itself, or the recorder.
func foreignTables(r *recorder.Recorder) []of.Table {
	tables := []of.Table{lflow.TableHairpinReply, lflow.TableAffinity}
	if r.IsOn() {
		tables = append(tables, lflow.TableRuleCounts, lflow.TableRepeats)
	}
	return tables
}

func (n *node) followRecording() {
	if !n.Recorder.IsOn() {
		return
	}
	n.Recording = n.Recorder.Scope
	n.toBridge = append(n.toBridge,
		follow(n.RecordingMeters, func(id of.MeterID, m of.Meter, _ bool) { n.bridge.tables.SetMeter(id, m) }),
		follow(n.Deciding, n.Recorder.PutRule))
	n.toServices = append(n.toServices,
		follow(n.RecordingScope, func(_ rows.Only, scope observe.Scope, _ bool) { n.Recorder.SetScope(scope) }),
		follow(n.WatchedNamespaces, n.Recorder.PutNamespace))
}
