package node

import (
	"errors"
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

func mergeFlow(_ of.FlowKey, parts []flowPart) (flowPart, error) {
	first := parts[0]
	if !first.conjunction {
		if slices.ContainsFunc(parts, func(p flowPart) bool { return !p.conjunction && p.actions != first.actions }) {
			return first, errFlowConflict
		}
		return first, nil
	}
	var all strings.Builder
	for _, part := range parts {
		all.WriteString(part.actions)
	}
	first.actions = all.String()
	return first, nil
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
	flow, _ := n.flows.Peek(key)
	return n.sb.Find(flow.origin)
}

// do starts a list of actions.
func do() of.Actions { return nil }

func onDatapath(key uint32) of.Match { return of.Match{}.With(lflow.DatapathField, of.Number(key)) }
