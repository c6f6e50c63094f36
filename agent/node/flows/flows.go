package flows

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"

	"kiln/agent/derive"
	"kiln/agent/node/recorder"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
)

// A FlowPart is the actions that one rule wants at a flow's place.
type FlowPart struct {
	// conjunction parts add up. Any other stands alone, and wins over them: it
	// takes all their packets, at a priority at which the winner is undefined.
	conjunction bool
	tie         tieRank
	Actions     string
	// Origin is the Southbound row that the flow is for, if it is for one, or the site of a set's member.
	Origin ovsdb.UUID
	// user is the cookie of the logical flow whose actions a member's flow has.
	user uint32
	// hook comes last, so that it has no part in which of two flows wins.
	hook recorder.Hook
}

func cookieOf(row ovsdb.UUID) uint32 { return binary.BigEndian.Uint32(row[:]) }

// Flow returns the part as the bridge takes it.
func (p FlowPart) Flow() of.Flow {
	return of.Flow{Actions: string(p.hook.Actions()) + p.Actions, Cookie: cmp.Or(p.user, cookieOf(p.Origin))}
}

// A tieRank orders the flows of ACLs that have the same priority and packets. Any of those may win.
type tieRank uint8

const (
	noACL tieRank = iota
	restrictingACL
	permittingACL
)

var (
	errFlowConflict = errors.New("two flows have the same match and different actions, and one is left out; is an address given twice?")
	errACLConflict  = errors.New("two ACLs of one priority allow and refuse the same packets, and those are refused")
)

func (n *Rules) declareFlowTable() {
	n.spills = map[of.FlowKey]int{}
	subject := func(key of.FlowKey) string {
		return fmt.Sprintf("OpenFlow table %d, priority %d", key.Table, key.Priority)
	}
	n.ChangedFlows = derive.NewBacklog(n.Wanted, subject, func(_ derive.Ticket, parts []FlowPart) error { return conflictOf(parts) })
}

// conflictOf passes over ACLs that differ only in their logs or labels, as for a port in two of Neutron's groups.
func conflictOf(parts []FlowPart) error {
	for _, p := range parts {
		switch {
		case p.conjunction || p.Actions == parts[0].Actions:
		case parts[0].tie == noACL:
			return errFlowConflict
		case p.tie != parts[0].tie:
			return errACLConflict
		}
	}
	return nil
}

// combine makes one of some parts, which are in order.
func combine(parts []FlowPart) FlowPart {
	flow := parts[0]
	if !flow.conjunction || len(parts) == 1 {
		return flow
	}
	var all strings.Builder
	for i, part := range parts {
		if i == 0 || part.Actions != parts[i-1].Actions {
			all.WriteString(part.Actions)
		}
	}
	flow.Actions = all.String()
	return flow
}

// OriginsAt returns the Southbound rows that want a flow, between rounds. The first is the one that wins.
func (n *Rules) OriginsAt(key of.FlowKey) (origins []ovsdb.UUID) {
	for _, part := range n.Wanted.Peek(nil, key) {
		users := n.siteUsers.Peek(part.Origin)
		if len(users) == 0 {
			origins = append(origins, part.Origin)
		}
		for _, user := range users {
			origins = append(origins, user.Right)
		}
	}
	return origins
}

// OriginAt returns the one that wins, or zero. For a member of a set, it is any of the set's users.
func (n *Rules) OriginAt(key of.FlowKey) ovsdb.UUID {
	parts := n.Wanted.Peek(nil, key)
	if len(parts) == 0 {
		return ovsdb.UUID{}
	}
	if user, isMember := n.siteUsers.PeekAny(parts[0].Origin); isMember {
		return user.Right
	}
	return parts[0].Origin
}

// PassFlows gives put each flow that may have changed since the last call.
func (n *Rules) PassFlows(put func(key of.FlowKey, flow FlowPart, exists bool)) {
	n.ChangedFlows.Sift(func(at derive.Ticket) bool {
		var flow FlowPart
		key, parts := n.ChangedFlows.At(at)
		if len(parts) > 0 {
			flow = combine(parts)
		}
		if flow.conjunction && len(flow.Actions) > spillSize || n.spills[key] > 0 {
			flow = n.spill(key, flow, put)
		}
		put(key, flow, len(parts) > 0)
		return false
	})
}

// spillSize is a whole number of conjunction actions, which fits well into an OpenFlow message.
const spillSize = 32 << 10

// spill moves the conjunctions that a flow has no room for into further flows, and returns what is left.
// Those take the same packets: each differs in testing some of the highest bits of a zone's register, which are always zero.
func (n *Rules) spill(key of.FlowKey, flow FlowPart, put func(of.FlowKey, FlowPart, bool)) FlowPart {
	count := 0
	if flow.conjunction {
		count = (len(flow.Actions) - 1) / spillSize
	}
	for i := max(count, n.spills[key]); i > 0; i-- {
		further, part := key, flow
		further.Match += of.Match{}.WithMasked(lflow.PortZoneField, of.Value{}, of.Number(i<<24)).Key()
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
	tie    tieRank
	hook   recorder.Hook
}

func (n *Rules) flowsOf(r *derive.Run, origin ovsdb.UUID) flowSet {
	return flowSet{run: r, wanted: n.Wanted, origin: origin}
}

func (f flowSet) ranked(tie tieRank) flowSet {
	f.tie = tie
	return f
}

func (f flowSet) hooked(hook recorder.Hook) flowSet {
	f.hook = hook
	return f
}

func (f flowSet) add(table of.Table, priority uint16, match of.Match, actions of.Actions) of.FlowKey {
	key := of.FlowKey{Table: table, Priority: priority, Match: match.Key()}
	f.wanted.Emit(f.run, key, FlowPart{tie: f.tie, Actions: string(actions), Origin: f.origin, hook: f.hook})
	return key
}

// OriginOf names the row behind a flow, between rounds.
func (n *Rules) OriginOf(key of.FlowKey) string { return n.South.Find(n.OriginAt(key)) }

// do starts a list of actions.
func do() of.Actions { return nil }

func onDatapath(key uint32) of.Match { return of.Match{}.With(lflow.DatapathField, of.Number(key)) }
