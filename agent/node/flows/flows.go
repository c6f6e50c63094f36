package flows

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

// A FlowPart is the actions that one rule wants at a flow's place.
type FlowPart struct {
	// conjunction parts add up. Any other stands alone, and wins over them: it
	// takes all their packets, at a priority at which the winner is undefined.
	conjunction bool
	Actions     string
	// Origin is the Southbound row that the flow is for, if it is for one.
	Origin ovsdb.UUID
}

var errFlowConflict = errors.New("two flows have the same match and different actions, and one is left out; is an address given twice?")

func (n *Rules) declareFlowTable() {
	n.ChangedFlows, n.spills = map[of.FlowKey]struct{}{}, map[of.FlowKey]int{}
	subject := func(key of.FlowKey) string {
		return fmt.Sprintf("OpenFlow table %d, priority %d", key.Table, key.Priority)
	}
	derive.Drain(n.Wanted, subject, func(key of.FlowKey, parts []FlowPart) error {
		n.ChangedFlows[key] = struct{}{}
		if slices.ContainsFunc(parts, func(p FlowPart) bool { return !p.conjunction && p.Actions != parts[0].Actions }) {
			return errFlowConflict
		}
		return nil
	})
}

// FlowAt returns what the rules want at a key, between rounds.
func (n *Rules) FlowAt(key of.FlowKey) (flow FlowPart, ok bool) {
	parts := n.Wanted.Peek(nil, key)
	if len(parts) == 0 {
		return flow, false
	}
	flow = parts[0]
	if flow.conjunction {
		var all strings.Builder
		for _, part := range parts {
			all.WriteString(part.Actions)
		}
		flow.Actions = all.String()
	}
	return flow, true
}

// PassFlows gives put each flow that may have changed since the last call.
func (n *Rules) PassFlows(put func(key of.FlowKey, flow FlowPart, exists bool)) {
	for key := range n.ChangedFlows {
		flow, exists := n.FlowAt(key)
		if flow.conjunction && len(flow.Actions) > spillSize || n.spills[key] > 0 {
			flow = n.spill(key, flow, put)
		}
		put(key, flow, exists)
	}
	if len(n.ChangedFlows) > 0 {
		n.ChangedFlows = map[of.FlowKey]struct{}{}
	}
}

// spillSize is a whole number of conjunction actions, which fits well into an OpenFlow message.
const spillSize = 32 << 10

// spill moves the conjunctions that a flow has no room for into further flows, and returns what is left.
// Those take the same packets: each differs in testing some bits above a zone's number, which are always zero.
func (n *Rules) spill(key of.FlowKey, flow FlowPart, put func(of.FlowKey, FlowPart, bool)) FlowPart {
	count := 0
	if flow.conjunction {
		count = (len(flow.Actions) - 1) / spillSize
	}
	for i := max(count, n.spills[key]); i > 0; i-- {
		further, part := key, flow
		further.Match += of.Match{}.WithMasked(lflow.SNATZoneField, of.Value{}, of.Number(i<<16)).Key()
		if i <= count {
			flow.Actions, part.Actions = flow.Actions[:i*spillSize], flow.Actions[i*spillSize:]
		}
		put(further, part, i <= count)
	}
	n.spills[key] = count
	if count == 0 {
		delete(n.spills, key)
	}
	return flow
}

// A flowSet adds the flows of one Southbound row.
type flowSet struct {
	run    *derive.Run
	wanted *derive.Collector[of.FlowKey, FlowPart]
	origin ovsdb.UUID
}

func (n *Rules) flowsOf(r *derive.Run, origin ovsdb.UUID) flowSet {
	return flowSet{r, n.Wanted, origin}
}

func (f flowSet) add(table of.Table, priority uint16, match of.Match, actions of.Actions) of.FlowKey {
	key := of.FlowKey{Table: table, Priority: priority, Match: match.Key()}
	f.wanted.Emit(f.run, key, FlowPart{Actions: string(actions), Origin: f.origin})
	return key
}

// OriginOf names the row behind a flow, between rounds.
func (n *Rules) OriginOf(key of.FlowKey) string {
	flow, _ := n.FlowAt(key)
	return n.South.Find(flow.Origin)
}

// do starts a list of actions.
func do() of.Actions { return nil }

func onDatapath(key uint32) of.Match { return of.Match{}.With(lflow.DatapathField, of.Number(key)) }
