package node

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"kiln/agent/derive"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
)

// A flowPart is the actions that one rule wants at a flow's place.
type flowPart struct {
	// conjunction parts add up. Any other stands alone, and wins over them: it
	// takes all their packets, at a priority at which the winner is undefined.
	conjunction bool
	actions     string
	// origin is the Southbound row that the flow is for, if it is for one.
	origin ovsdb.UUID
}

var errFlowConflict = errors.New("two flows have the same match and different actions, and one is left out; is an address given twice?")

func (n *rules) declareFlowTable() {
	n.changedFlows, n.spills = map[of.FlowKey]struct{}{}, map[of.FlowKey]int{}
	subject := func(key of.FlowKey) string {
		return fmt.Sprintf("OpenFlow table %d, priority %d", key.Table, key.Priority)
	}
	derive.Drain(n.wanted, subject, func(key of.FlowKey, parts []flowPart) error {
		n.changedFlows[key] = struct{}{}
		if slices.ContainsFunc(parts, func(p flowPart) bool { return !p.conjunction && p.actions != parts[0].actions }) {
			return errFlowConflict
		}
		return nil
	})
}

// flowAt returns what the rules want at a key, between rounds.
func (n *rules) flowAt(key of.FlowKey) (flow flowPart, ok bool) {
	parts := n.wanted.Peek(nil, key)
	if len(parts) == 0 {
		return flow, false
	}
	if flow = parts[0]; flow.conjunction {
		var all strings.Builder
		for _, part := range parts {
			all.WriteString(part.actions)
		}
		flow.actions = all.String()
	}
	return flow, true
}

// passFlows gives put each flow that may have changed since the last call.
func (n *rules) passFlows(put func(key of.FlowKey, flow flowPart, exists bool)) {
	for key := range n.changedFlows {
		flow, exists := n.flowAt(key)
		if flow.conjunction && len(flow.actions) > spillSize || n.spills[key] > 0 {
			flow = n.spill(key, flow, put)
		}
		put(key, flow, exists)
	}
	if len(n.changedFlows) > 0 {
		n.changedFlows = map[of.FlowKey]struct{}{}
	}
}

// spillSize is a whole number of conjunction actions, which fits well into an OpenFlow message.
const spillSize = 32 << 10

// spill moves the conjunctions that a flow has no room for into further flows, and returns what is left.
// Those take the same packets: each differs in testing some bits above a zone's number, which are always zero.
func (n *rules) spill(key of.FlowKey, flow flowPart, put func(of.FlowKey, flowPart, bool)) flowPart {
	count := 0
	if flow.conjunction {
		count = (len(flow.actions) - 1) / spillSize
	}
	for i := max(count, n.spills[key]); i > 0; i-- {
		further, part := key, flow
		further.Match += of.Match{}.WithMasked(lflow.SNATZoneField, of.Value{}, of.Number(i<<16)).Key()
		if i <= count {
			flow.actions, part.actions = flow.actions[:i*spillSize], flow.actions[i*spillSize:]
		}
		put(further, part, i <= count)
	}
	if n.spills[key] = count; count == 0 {
		delete(n.spills, key)
	}
	return flow
}

// A flowSet adds the flows of one Southbound row.
type flowSet struct {
	run    *derive.Run
	wanted *derive.Collector[of.FlowKey, flowPart]
	origin ovsdb.UUID
}

func (n *rules) flowsOf(r *derive.Run, origin ovsdb.UUID) flowSet {
	return flowSet{r, n.wanted, origin}
}

func (f flowSet) add(table of.Table, priority uint16, match of.Match, actions of.Actions) of.FlowKey {
	key := of.FlowKey{Table: table, Priority: priority, Match: match.Key()}
	f.wanted.Emit(f.run, key, flowPart{actions: string(actions), origin: f.origin})
	return key
}

// originOf names the row behind a flow, between rounds.
func (n *rules) originOf(key of.FlowKey) string {
	flow, _ := n.flowAt(key)
	return n.sb.Find(flow.origin)
}

// do starts a list of actions.
func do() of.Actions { return nil }

func onDatapath(key uint32) of.Match { return of.Match{}.With(lflow.DatapathField, of.Number(key)) }
