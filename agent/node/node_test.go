package node

import (
	"time"

	"kiln/agent/derive/derivetest"
	"kiln/agent/derive/rows"
	"kiln/agent/node/flows"
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
)

func id(name string) ovsdb.UUID { return ovsdb.DeriveUUID([]byte(name)) }

// A bench is the rules, and the flows that they have passed on.
type bench struct {
	*flows.Rules
	installed map[of.FlowKey]struct{}
}

func startRules(problems derivetest.Problems) *bench {
	b := &bench{Rules: flows.New(flows.Identity{Name: "here"}, problems), installed: map[of.FlowKey]struct{}{}}
	b.Settings.Set(rows.Only{}, settingsWith("ovn-encap-type", "geneve"))
	return b
}

func settle(b *bench, data *ovsdb.Snapshot) {
	b.South.Pull(data)
	b.Engine.Settle(time.Now())
	b.PassFlows(func(key of.FlowKey, _ flows.FlowPart, exists bool) {
		b.installed[key] = struct{}{}
		if !exists {
			delete(b.installed, key)
		}
	})
}
