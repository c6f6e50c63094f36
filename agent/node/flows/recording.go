package flows

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/node/recorder"
	"kiln/agent/observe"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
)

// recordingTables are what `kiln observe` needs of the bridge, and what the recorder is told.
type recordingTables struct {
	// Recording is the host's own setting, and must be given before the first round. Without it nothing is recorded.
	Recording observe.Scope

	deciding        *derive.Collector[recorder.RuleID, recorder.Rule]
	recordingMeters *derive.Collector[of.MeterID, of.Meter]
	// Deciding holds the rules that have flows here.
	Deciding          *derive.Table[recorder.RuleID, recorder.Rule]
	RecordingMeters   *derive.Table[of.MeterID, of.Meter]
	RecordingScope    *derive.Table[rows.Only, observe.Scope]
	WatchedNamespaces *derive.Table[string, struct{}]
}

func (n *Rules) isRecording() bool { return n.Recording != "" && n.Recording != observe.Off }

// hookOf returns what recording adds to a logical flow, and has its rule counted.
func (n *Rules) hookOf(r *derive.Run, f LogicalFlow) recorder.Hook {
	if !n.isRecording() {
		return recorder.Hook{}
	}
	event, action := f.event()
	if event == 0 {
		return recorder.Hook{}
	}
	hook := recorder.Hook{Event: event, IsEgress: f.place().Pipeline == lflow.Egress}
	id, err := strconv.ParseUint(f.Hint(), 16, 32)
	if action != "" && err == nil {
		ids := f.ExternalIDs()
		rule := observe.UnnamedRule(f.Hint())
		rule.Object = cmp.Or(ids.Get(observe.ObjectKey), rule.Object)
		rule.Words = ids.Get(observe.WordsKey)
		hook.Rule = recorder.RuleID(id)
		n.deciding.Emit(r, hook.Rule, recorder.Rule{Rule: rule, Action: action})
	}
	return hook
}

// event goes by the names of the stages, which ovn-northd has too. Only the flow of a rule has an action.
func (f LogicalFlow) event() (_ recorder.Event, action string) {
	stage := f.ExternalIDs().Get("stage-name")
	has := func(text string) bool { return strings.Contains(f.Actions(), text) }
	switch {
	case f.tieRank() != noACL:
		return f.eventOfACL()
	case stage == "ls_in_stateful" && has("ct_commit"):
		return recorder.Sent, ""
	case stage == "ls_out_stateful" && has("ct_commit"):
		return recorder.Received, ""
	case strings.HasSuffix(stage, "_in_reject"), (stage == "ls_in_lb" || stage == "lr_in_dnat") && has("reject "):
		return recorder.UnbackedRejected, ""
	case (stage == "ls_in_lb" || stage == "lr_in_dnat") && (f.restricts() || has("trigger_event")):
		return recorder.Unbacked, ""
	case strings.HasSuffix(stage, "_action") && f.Match() == "1" && (f.restricts() || has("/* drop */")):
		return recorder.DroppedByDefault, ""
	case !f.restricts():
	case strings.HasSuffix(stage, "_apply_port_sec"):
		return recorder.Insecure, ""
	case stage == "ls_in_check_port_sec":
		return recorder.BadFrame, ""
	case stage == "lr_in_ip_routing" && f.Priority() == 0:
		return recorder.Unrouted, ""
	case (stage == "lr_in_ip_routing" || stage == "lr_in_policy") && f.Hint() != "":
		return recorder.DroppedByRule, observe.Drop
	case stage == "ls_in_l2_unknown", stage == "ls_in_l2_lkup" && f.Priority() == 50:
		return recorder.Unswitched, ""
	}
	return 0, ""
}

func (f LogicalFlow) eventOfACL() (_ recorder.Event, action string) {
	// Both northds add the first to an ACL's priority, and have flows of their own from the second on.
	const firstPriority, fixedPriority = 1000, 34000
	has := func(text string) bool { return strings.Contains(f.Actions(), text) }
	isRule := f.Hint() != "" && f.Priority() >= firstPriority && f.Priority() < fixedPriority
	isNamed := f.ExternalIDs().Get(observe.ObjectKey) != ""
	isStock := f.ExternalIDs().Get("source") != ""
	switch {
	case !isRule && f.restricts():
		return recorder.Unconnected, ""
	case !isRule:
	case has("reg8[16..17] = 3;") || has("reg8[18] = 1;"):
		return recorder.RejectedByRule, observe.Reject
	case f.restricts():
		return recorder.DroppedByRule, observe.Drop
	case !isNamed && !isStock: // it only has connections tracked
	case isNamed && has("reg8[16..17] = 1;"):
		return recorder.PermittedLast, observe.Allow
	case has("reg8[16] = 1;"):
		return recorder.Permitted, observe.Allow
	default:
		return recorder.Permitted, observe.Pass
	}
	return 0, ""
}

func (n *Rules) openRecording() {
	n.deciding = derive.NewCollector[recorder.RuleID, recorder.Rule](n.Engine, "deciding rule")
	n.recordingMeters = derive.NewCollector[of.MeterID, of.Meter](n.Engine, "meter for records")
}

func (n *Rules) declareRecording() {
	n.Deciding = derive.Merge(n.deciding, func(_ recorder.RuleID, same []recorder.Rule) (recorder.Rule, error) { return same[0], nil })
	watched := n.declareWatched()
	derive.Each(n.RecordingScope, "flows for records", func(r *derive.Run, _ rows.Only, scope observe.Scope) {
		p := n.programOf(r, ovsdb.UUID{})
		p.AddFixed()
		if scope == observe.All {
			p.AddWatched(netip.PrefixFrom(netip.IPv4Unspecified(), 0))
			p.AddWatched(netip.PrefixFrom(netip.IPv6Unspecified(), 0))
		}
	})
	derive.Each(watched, "watched address", func(r *derive.Run, member derive.Pair[string, string], _ struct{}) {
		network, err := observe.ParseNetwork(member.Right)
		if err != nil {
			r.Notice("its allowed connections are not recorded: %v", err)
			return
		}
		n.programOf(r, ovsdb.UUID{}).AddWatched(network)
	})
	n.declareOrigins()
	n.RecordingMeters = derive.Unique(n.recordingMeters)
}

// programOf takes the recorder's flows and meters for a Southbound row.
func (n *Rules) programOf(r *derive.Run, row ovsdb.UUID) recorder.Program {
	return recorder.Program{
		Flow: func(table of.Table, priority uint16, match of.Match, actions of.Actions) {
			n.flowsOf(r, row).add(table, priority, match, actions)
		},
		Meter:        func(id of.MeterID, m of.Meter) { n.recordingMeters.Emit(r, id, m) },
		IsAnyWatched: func() bool { return n.RecordingScope.OrZero(r, rows.Only{}) != observe.OnlyDrops },
	}
}

func (n *Rules) recordUnknownPorts(clusterAddresses *derive.Table[netip.Addr, struct{}]) {
	derive.Each(clusterAddresses, "cluster address's flow for records", func(r *derive.Run, address netip.Addr, _ struct{}) {
		n.programOf(r, ovsdb.UUID{}).AddClusterAddress(address)
	})
}

// declareWatched returns the members of the sets whose allowed connections are recorded.
func (n *Rules) declareWatched() *derive.Table[derive.Pair[string, string], struct{}] {
	names := []string{observe.WatchedSet + "_ip4", observe.WatchedSet + "_ip6"}
	namespaces := derive.NewSet[string](n.Engine, "watched namespace")
	sets := derive.Map(n.addressSets.members, "watched set", func(r *derive.Run, name string, members ovsdb.Datum) (ovsdb.Datum, bool) {
		namespace, isMark := observe.NamespaceOfMark(name)
		if isMark && n.isRecording() {
			namespaces.Add(r, namespace)
		}
		return members, n.isRecording() && slices.Contains(names, name)
	})
	n.WatchedNamespaces = derive.Distinct(namespaces)
	watched := rows.MembersOf[string](n.Engine, sets, "watched address")
	once := rows.Once(n.Engine)
	n.RecordingScope = derive.Map(once, "scope of records", func(r *derive.Run, _ rows.Only, _ struct{}) (observe.Scope, bool) {
		switch {
		case n.Recording == observe.All || watched.Has(r, derive.Pair[string, string]{Left: names[0], Right: "0.0.0.0/0"}):
			return observe.All, true
		case sets.Has(r, names[0]) || sets.Has(r, names[1]):
			return observe.Some, true
		}
		return observe.OnlyDrops, n.isRecording()
	})
	return watched
}
