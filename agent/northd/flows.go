package northd

import (
	"encoding/hex"
	"slices"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/northd/pipeline"
	"kiln/agent/observe"
	"kiln/datapath/lflow"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

// A datapathSet holds switches or routers, by their Northbound rows.
type datapathSet = derive.Table[ovsdb.UUID, struct{}]

type flowTables struct {
	flows        *rows.ByID
	groups       *rows.ByID
	groupMembers *rows.Members[ovsdb.UUID]
	kinds        map[datapathKind]*datapathSet
	classes      map[*datapathSet]*derive.Table[ovsdb.UUID, struct{}]
	// backups finds the last good version of a Northbound row, by its UUID.
	backups *derive.Index[string, rows.NoteKey, string]
	// goneDrops finds the ACLs that have left the Northbound, and whose flows are still there.
	goneDrops *derive.Index[aclLevel, rows.NoteKey, aclLevel]
	meterTables
}

// A flowSet adds flows to one datapath, or to a group of them.
type flowSet struct {
	run    *derive.Run
	northd *northd
	// Either is set: a switch or a router, or a Logical_DP_Group.
	datapath, group ovsdb.UUID
	// origin is the Northbound row that the flows are for.
	origin ovsdb.UUID
	// port lets a chassis skip the flows unless that port is its own.
	port string
	// needsSender lets it skip them on a switch where it has only routers' ports.
	needsSender bool
	// isForStock lets kiln's node skip them.
	isForStock bool
	// backups are the rows from which the flows can be made again.
	backups []backup
	// rule is what a host calls the origin in its records.
	rule observe.Rule

	// meter is the one of the datapath's Copp for these flows.
	meter string
	// overrides means that a group has the flows, and only those with a meter need a copy.
	overrides bool
}

func (n *northd) declareFlowTables() {
	n.flows = rows.OwnByID(n.toSB, sb.LogicalFlowTable.Table)
	n.flows.OwnAllColumns(sb.Schema())
	n.groups = rows.OwnByID(n.toSB, sb.LogicalDPGroupTable.Table)
	n.groupMembers = rows.OwnMembers(n.toSB, sb.LogicalDPGroupTable.Table, sb.LogicalDPGroupTable.Datapaths, everyMember[sb.LogicalDPGroup])
	n.kinds, n.classes = map[datapathKind]*datapathSet{}, map[*datapathSet]*derive.Table[ovsdb.UUID, struct{}]{}
	for _, kind := range []datapathKind{switchKind, routerKind} {
		n.kinds[kind] = derive.Where(n.bound, string(kind), func(d boundDatapath) bool { return d.kind == kind })
	}
	n.declareMeters()
}

func everyMember[R any](*ovsdb.Snapshot, R, ovsdb.UUID) bool { return true }

func union(e *derive.Engine, name string, sets ...*datapathSet) *datapathSet {
	all := derive.NewSet[ovsdb.UUID](e, name)
	for _, set := range sets {
		derive.Each(set, name, func(r *derive.Run, id ovsdb.UUID, _ struct{}) { all.Add(r, id) })
	}
	return derive.Distinct(all)
}

// join makes a datapath a member of a Logical_DP_Group, if it has a binding.
func (n *northd) join(r *derive.Run, group, datapath ovsdb.UUID) bool {
	d, ok := n.bound.Get(r, datapath)
	if ok {
		n.groups.Want(r, group)
		n.groupMembers.Add(r, group, d.binding)
	}
	return ok
}

// onSome declares flows that a set of datapaths share, and must declare at least
// one. The set's group is called after the first such declaration.
func (n *northd) onSome(members *datapathSet, name string, add func(flowSet)) {
	if n.classes[members] == nil {
		group := ovsdb.DeriveUUID([]byte(name))
		inUse := derive.NewSet[ovsdb.UUID](n.engine, name)
		derive.Each(members, name+" group", func(r *derive.Run, id ovsdb.UUID, _ struct{}) {
			if n.join(r, group, id) {
				inUse.Add(r, group)
			}
		})
		n.classes[members] = derive.Distinct(inUse)
	}
	derive.Each(n.classes[members], name, func(r *derive.Run, group ovsdb.UUID, _ struct{}) { add(n.flowsOnGroup(r, group, ovsdb.UUID{})) })
	derive.Each(n.copps, name+" with meters", func(r *derive.Run, id ovsdb.UUID, _ map[string]string) {
		if f := n.flowsOn(r, id, id); members.Has(r, id) {
			f.overrides = true
			add(f)
		}
	})
}

// onEvery declares flows that all datapaths of a kind share.
func (n *northd) onEvery(kind datapathKind, name string, add func(flowSet)) {
	n.onSome(n.kinds[kind], string(kind)+" "+name, add)
}

func (n *northd) flowsOnGroup(r *derive.Run, group, origin ovsdb.UUID) flowSet {
	return flowSet{run: r, northd: n, group: group, origin: origin}
}

// flowsOn returns the set for a datapath. If that has no binding, it adds nothing.
func (n *northd) flowsOn(r *derive.Run, datapath, origin ovsdb.UUID) flowSet {
	return flowSet{run: r, northd: n, datapath: datapath, origin: origin}
}

// eachSwitchPort and eachRouterPort declare the flows of each port.
func (n *northd) eachSwitchPort(name string, add func(flowSet, switchPort)) {
	derive.Each(n.switchPorts, name, func(r *derive.Run, id ovsdb.UUID, p switchPort) { add(n.flowsOn(r, p.onSwitch, id), p) })
}

func (n *northd) eachRouterPort(name string, add func(flowSet, routerPort)) {
	derive.Each(n.routerPorts, name, func(r *derive.Run, id ovsdb.UUID, p routerPort) { add(n.flowsOn(r, p.router, id), p) })
}

// onlyAt returns the set for flows that matter only where the port is.
func (s flowSet) onlyAt(port string) flowSet {
	s.port = port
	return s
}

// forSenders returns the set for flows that no packet from a router meets.
func (s flowSet) forSenders() flowSet {
	s.needsSender = true
	return s
}

// forStock returns the set for flows that only ovn-controller needs.
func (s flowSet) forStock() flowSet {
	s.isForStock = true
	return s
}

// backing returns the set for flows that carry a row's last good version.
func (s flowSet) backing(b backup) flowSet {
	if b.columns != "" {
		s.backups = append(slices.Clip(s.backups), b)
	}
	return s
}

// decidingFor returns the set for flows that give a row's verdict.
func (s flowSet) decidingFor(rule observe.Rule) flowSet {
	s.rule = rule
	return s
}

// ruleOf returns the zero Rule for a row that decides nothing.
func ruleOf(row *ovsdb.Row) observe.Rule {
	rule, decides := observe.RuleOf(row)
	if !decides {
		return observe.Rule{}
	}
	return rule
}

// limited returns the set for flows that send the agent packets of a protocol
// that Copp knows. The priority above a shared one's must be free.
func (s flowSet) limited(protocol string) flowSet {
	if !s.datapath.IsZero() {
		meters := s.northd.copps.OrZero(s.run, s.datapath)
		s.meter = meters[protocol]
	}
	return s
}

func (s flowSet) limitedICMP(f lflow.Family) flowSet {
	return s.limited(lflow.Pick(f, "icmp4-error", "icmp6-error"))
}

var senderTags = sb.LogicalFlowTable.Tags.Is(map[string]string{lflow.SenderTag: "true"})

// add makes a flow. Its UUID is a hash of its content, so only its backups ever change.
func (s flowSet) add(at pipeline.Stage, priority int, match lflow.Match, actions ...lflow.Action) {
	if !s.datapath.IsZero() {
		d := s.northd.bound.OrZero(s.run, s.datapath)
		s.datapath = d.binding
	}
	if s.datapath.IsZero() && s.group.IsZero() || s.overrides && s.meter == "" {
		return
	} else if s.overrides {
		priority++
	}
	table, matchText, actionText := sb.LogicalFlowTable, match.String(), lflow.Actions(actions).String()
	ids := append(make([]ovsdb.Pair, 0, 4), textPair("stage-name", at.Name))
	tags := ovsdb.Field{Column: string(table.Tags)}
	if !s.origin.IsZero() {
		ids = append(ids, textPair("stage-hint", hex.EncodeToString(s.origin[:4])))
	}
	if s.rule.Object != "" {
		ids = append(ids, textPair(observe.ObjectKey, s.rule.Object), textPair(observe.WordsKey, s.rule.Words))
	}
	for _, b := range slices.Backward(s.backups) {
		ids = append(ids, textPair(backupPrefix+b.row.String(), b.columns))
	}
	if s.port != "" {
		tags.Value = ovsdb.MapOf(textPair(lflow.PortTag, s.port))
	} else if s.needsSender {
		tags = senderTags
	} else if s.isForStock {
		tags.Value = ovsdb.MapOf(textPair(lflow.StockTag, "true"))
	}
	content := append(append(append(make([]byte, 0, 1024), s.datapath[:]...), s.group[:]...), s.origin[:4]...)
	content = append(content, byte(at.Table), byte(priority>>8), byte(priority))
	for _, text := range []string{at.Name, s.port, s.meter, matchText, actionText} {
		content = append(append(content, text...), 0)
	}
	s.northd.flows.Want(s.run, ovsdb.DeriveUUID(content),
		table.LogicalDatapath.IsOrUnset(s.datapath), table.LogicalDPGroup.IsOrUnset(s.group), table.ControllerMeter.IsOrUnset(s.meter),
		table.Pipeline.Is(at.Pipeline.String()), table.TableID.Is(at.Table), table.Priority.Is(int64(priority)),
		table.Match.Is(matchText), table.Actions.Is(actionText), tags,
		ovsdb.Field{Column: string(table.ExternalIDs), Value: ovsdb.MapOf(ids...)})
}

func textPair(key, value string) ovsdb.Pair {
	return ovsdb.Pair{Key: ovsdb.AtomOf(key), Value: ovsdb.AtomOf(value)}
}

// then returns a list with more actions, and leaves the first as it is.
func then(first []lflow.Action, more ...lflow.Action) []lflow.Action {
	return slices.Concat(first, more)
}

// sendBack ends a reply to the port that asked.
func sendBack(actions ...lflow.Action) []lflow.Action {
	return then(actions, lflow.Move(lflow.Outport, lflow.Inport), lflow.Set(lflow.FlagsLoopback, true), lflow.Output)
}

func outputTo(port string) []lflow.Action {
	return lflow.Actions{lflow.Set(lflow.Outport, port), lflow.Output}
}
