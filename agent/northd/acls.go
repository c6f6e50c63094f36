package northd

import (
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/datapath/lflow"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

// A phase is one round of ACLs: the first stage finds a verdict, the second acts on it.
type phase struct{ judge, act stage }

// A side is the ACL stages of one pipeline.
type side struct {
	track  stage
	phases []phase
	commit stage
	// past is the stage after them all, and back where a rejection enters.
	past, back stage
	port       lflow.PortField
}

var (
	ingressACLs = side{switchTrackIn, []phase{{switchJudgeIn, switchActIn}, {switchJudgeLate, switchActLate}}, switchCommitIn, switchRespond, switchCheckTarget, lflow.Inport}
	egressACLs  = side{switchTrackOut, []phase{{switchJudgeOut, switchActOut}}, switchCommitOut, switchCheckTarget, switchForward, lflow.Outport}
	sides       = []side{ingressACLs, egressACLs}
)

// The verdicts. Without one, the next tier decides.
const (
	undecided uint64 = iota
	allowed
	dropped
	rejected
)

var (
	verdict = lflow.Reg(8).Bits(16, 17)
	tier    = lflow.Reg(8).Bits(30, 31)

	verdicts = map[string]uint64{
		nb.ACLActionAllow: allowed, nb.ACLActionAllowRelated: allowed, nb.ACLActionAllowStateless: allowed,
		nb.ACLActionDrop: dropped, nb.ACLActionReject: rejected, nb.ACLActionPass: undecided,
	}
	// discovery is what IPv6 cannot work without.
	discovery = lflow.Or(lflow.IsND, lflow.IsNDRS, lflow.IsNDRA, lflow.IsMLDv1, lflow.IsMLDv2)
	// A blocked connection is one that was allowed once, and has been refused since.
	isOpen = lflow.And(lflow.CTEstablished, lflow.CTBlocked.Is(false))
)

const (
	// aclPriority is added to an ACL's own, and fixedPriority is above them all.
	aclPriority   = 1000
	fixedPriority = 65532
)

type acl struct {
	match    lflow.Match
	action   string
	side     side
	phase    phase
	priority int
	tier     uint64
}

func (a acl) Equal(other acl) bool {
	return a.action == other.action && a.phase == other.phase && a.priority == other.priority && a.tier == other.tier && a.match.String() == other.match.String()
}

// parseACL parses the user's match, so that it cannot reach into the flow around it.
func parseACL(r *derive.Run, _ ovsdb.UUID, row nb.ACL) (acl, bool) {
	match, err := lflow.ParseMatch(row.Match())
	if err != nil {
		r.Problem("it is NOT ENFORCED: match %.200q: %v", row.Match(), err)
		return acl{}, false
	}
	a := acl{match, row.Action(), ingressACLs, ingressACLs.phases[0], aclPriority + int(row.Priority()), uint64(row.Tier())}
	if row.Direction() == nb.ACLDirectionToLport {
		a.side, a.phase = egressACLs, egressACLs.phases[0]
	} else if row.Options().Get("apply-after-lb") == "true" {
		a.phase = ingressACLs.phases[1]
	}
	return a, true
}

func jumpTo(s stage) lflow.Action { return lflow.NextTable(s.pipeline, int(s.table)) }

func (n *northd) declareACLs() {
	acls := derive.Map(rows.Read(n.nb, nb.ACLTable.Table), "ACL", parseACL)
	guarded, stateful := derive.NewSet[ovsdb.UUID](n.engine, "switch with ACLs"), derive.NewSet[ovsdb.UUID](n.engine, "stateful switch")
	derive.Each(n.applyACLs(), "ACL flows", func(r *derive.Run, applied link, _ struct{}) {
		a, ok := acls.Get(r, applied.Right)
		if !ok || !n.bound.Has(r, applied.Left) {
			return
		}
		f := n.flowsOn(r, applied.Left, applied.Right)
		f.add(a.phase.judge, a.priority, lflow.And(tier.Is(a.tier), a.match), lflow.Set(verdict, verdicts[a.action]), lflow.Next)
		for lower := range a.tier {
			n.flowsOn(r, applied.Left, applied.Left).add(a.phase.act, 500, tier.Is(lower), lflow.Set(tier, lower+1), jumpTo(a.phase.judge))
		}
		switch guarded.Add(r, applied.Left); a.action {
		case nb.ACLActionAllowRelated:
			stateful.Add(r, applied.Left)
		case nb.ACLActionAllowStateless:
			f.add(a.side.track, a.priority, a.match, lflow.CTClear, lflow.Next)
		}
	})
	n.declareVerdicts(derive.Distinct(guarded))
	n.declareTracking(derive.Distinct(stateful))
}

// applyACLs pairs each switch with its own ACLs and with those of its ports' groups.
func (n *northd) applyACLs() *derive.Table[link, struct{}] {
	spans := n.declareSets()
	applied := derive.NewSet[link](n.engine, "ACL on a switch")
	derive.Each(rows.ReadMembers(n.nb, nb.LogicalSwitchTable.Table, nb.LogicalSwitchTable.ACLs), "switch ACL", func(r *derive.Run, own link, _ struct{}) { applied.Add(r, own) })
	ofGroups := rows.ReadMembers(n.nb, nb.PortGroupTable.Table, nb.PortGroupTable.ACLs)
	derive.Each(derive.Join(derive.ByLeft(spans), derive.ByLeft(ofGroups), "group ACL"), "group ACL", func(r *derive.Run, pair derive.Pair[link, link], _ ovsdb.UUID) {
		applied.Add(r, link{Left: pair.Left.Right, Right: pair.Right.Right})
	})
	return derive.Distinct(applied)
}

func (n *northd) declareVerdicts(guarded *derive.Table[ovsdb.UUID, struct{}]) {
	// A switch without ACLs skips their stages: a flood has only so many steps.
	n.onEvery(switchKind, "no ACLs", func(f flowSet) {
		for _, s := range sides {
			f.add(s.track, 0, lflow.True, jumpTo(s.past))
		}
	})
	global := rows.ReadOnly(n.nb, nb.NBGlobalTable.Table)
	dropsByDefault := derive.Map(global, "default verdict", func(_ *derive.Run, _ rows.Only, g nb.NBGlobal) (struct{}, bool) {
		return struct{}{}, g.Options().Get("default_acl_drop") == "true"
	})
	derive.Each(guarded, "verdicts", func(r *derive.Run, id ovsdb.UUID, _ struct{}) {
		f, proceed := n.flowsOn(r, id, id), lflow.Actions{lflow.Set(verdict, undecided), lflow.Set(tier, 0), lflow.Next}
		fallback := proceed
		if dropsByDefault.Has(r, rows.Only{}) {
			fallback = nil
		}
		for _, s := range sides {
			f.add(s.track, 1, lflow.True, lflow.Next)
			f.add(s.commit, 0, lflow.True, lflow.Next)
			for _, p := range s.phases {
				f.add(p.judge, fixedPriority+1, discovery, lflow.Set(verdict, allowed), lflow.Next)
				f.add(p.judge, 0, lflow.True, lflow.Next)
				f.add(p.act, 1000, verdict.Is(allowed), proceed...)
				f.add(p.act, 1001, verdict.Is(rejected), s.reject())
				f.add(p.act, 1000, verdict.In(dropped, rejected), lflow.Drop)
				f.add(p.act, 0, lflow.True, fallback...)
			}
		}
	})
}

// reject answers past the ACLs, which must not judge their own answer.
func (s side) reject() lflow.Action {
	return lflow.Reject(lflow.Swap(lflow.Outport, lflow.Inport), jumpTo(s.back))
}

// declareTracking sends a switch's packets through conntrack, in each port's own
// zone. Replies then pass unjudged, but every packet in a connection's own
// direction is judged again: so a new drop cuts a connection that is open.
func (n *northd) declareTracking(stateful *derive.Table[ovsdb.UUID, struct{}]) {
	derive.Each(stateful, "connection tracking", func(r *derive.Run, id ovsdb.UUID, _ struct{}) {
		f, block := n.flowsOn(r, id, id), lflow.CTCommit(lflow.Set(lflow.CTBlocked, true))
		for _, s := range sides {
			f.add(s.track, 110, lflow.Or(lflow.EthMcast, discovery), lflow.CTClear, lflow.Next)
			f.add(s.track, 100, lflow.IsIP, lflow.CTNext(lflow.DNATZone))
			for _, p := range s.phases {
				f.add(p.judge, fixedPriority, lflow.Or(lflow.CTInvalid, lflow.And(lflow.CTEstablished, lflow.CTReply, lflow.CTBlocked)), lflow.Set(verdict, dropped), lflow.Next)
				answers := lflow.Or(lflow.And(lflow.CTEstablished, lflow.CTReply), lflow.And(lflow.CTRelated, lflow.Not(lflow.CTNew)))
				f.add(p.judge, fixedPriority-1, lflow.And(answers, lflow.CTBlocked.Is(false)), lflow.Set(verdict, allowed), lflow.Next)
				f.add(p.act, 1010, lflow.And(verdict.Is(dropped), isOpen), block)
				f.add(p.act, 1010, lflow.And(verdict.Is(rejected), isOpen), block, s.reject())
			}
			f.add(s.commit, 100, lflow.Or(lflow.CTNew, lflow.And(lflow.CTEstablished, lflow.CTBlocked)), lflow.CTCommit(lflow.Set(lflow.CTBlocked, false)), lflow.Next)
		}
	})
	// A router's port is on every chassis, so no one of them sees both directions.
	n.eachSwitchPort("untracked router port", func(f flowSet, p switchPort) {
		if p.toRouter && stateful.Has(f.run, p.onSwitch) {
			for _, s := range sides {
				f.add(s.track, 110, s.port.Is(p.name), lflow.CTClear, lflow.Next)
			}
		}
	})
}
