package northd

import (
	"cmp"
	"slices"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/northd/pipeline"
	"kiln/agent/observe"
	"kiln/datapath/lflow"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

// A phase is one round of ACLs: the first stage finds a verdict, the second acts on it.
type phase struct{ eval, action pipeline.Stage }

// A side is the ACL stages of one pipeline.
type side struct {
	track, qos pipeline.Stage
	phases     []phase
	commit     pipeline.Stage
	// past is the stage after them all, and back where a rejection enters.
	past, back pipeline.Stage
	port       lflow.PortField
}

var (
	ingressACLs = side{
		track: pipeline.SwitchInPreACL, qos: pipeline.SwitchInQoS, phases: []phase{
			{pipeline.SwitchInACLEval, pipeline.SwitchInACLAction}, {pipeline.SwitchInACLAfterLBEval, pipeline.SwitchInACLAfterLBAction},
		}, commit: pipeline.SwitchInStateful, past: pipeline.SwitchInARPResponse, back: pipeline.SwitchOutCheckPortSec, port: lflow.Inport,
	}
	egressACLs = side{
		track: pipeline.SwitchOutPreACL, qos: pipeline.SwitchOutQoS, phases: []phase{
			{pipeline.SwitchOutACLEval, pipeline.SwitchOutACLAction},
		}, commit: pipeline.SwitchOutStateful, past: pipeline.SwitchOutCheckPortSec, back: pipeline.SwitchInL2Lookup, port: lflow.Outport,
	}
	sides  = []side{ingressACLs, egressACLs}
	phases = slices.Concat(ingressACLs.phases, egressACLs.phases)
)

// The verdicts. Without one, the next tier decides.
const (
	undecided uint64 = iota
	allowed
	dropped
	rejected
)

var (
	verdicts = map[string]uint64{
		nb.ACLActionAllow: allowed, nb.ACLActionAllowRelated: allowed, nb.ACLActionAllowStateless: allowed,
		nb.ACLActionDrop: dropped, nb.ACLActionReject: rejected, nb.ACLActionPass: undecided,
	}
	// discovery is what IPv6 cannot work without.
	discovery = lflow.Or(lflow.IsND, lflow.IsNDRS, lflow.IsNDRA, lflow.IsMLDv1, lflow.IsMLDv2)
)

const (
	// aclPriority is added to an ACL's own, and fixedPriority is above them all.
	aclPriority   = 1000
	fixedPriority = 65532
	// servicePriority lets through what kiln itself sends to a port.
	servicePriority = 34000
)

type acl struct {
	match    lflow.Match
	action   string
	side     side
	phase    phase
	priority int
	tier     uint64
	// log has no severity if the ACL does not log.
	log lflow.Log
	// label, unless zero, goes into the connections that the ACL allows. By that it logsAnswers.
	label       uint64
	logsAnswers bool
	backup      backup
	rule        observe.Rule
	// forOwnGroup is set if the ACL restricts, and it is not known for which ports.
	// In a port group it takes the place of match, for that group's ports.
	forOwnGroup lflow.Match
}

func (a acl) Equal(other acl) bool {
	return a.action == other.action && a.phase == other.phase && a.priority == other.priority && a.tier == other.tier &&
		a.log == other.log && a.label == other.label && a.logsAnswers == other.logsAnswers && a.rule == other.rule &&
		a.backup == other.backup && textOf(a.match) == textOf(other.match) && textOf(a.forOwnGroup) == textOf(other.forOwnGroup)
}

func textOf(m lflow.Match) string {
	if m == nil {
		return ""
	}
	return m.String()
}

// aclVersions are what is in force for one row.
type aclVersions []acl

func (v aclVersions) Equal(other aclVersions) bool { return slices.EqualFunc(v, other, acl.Equal) }

const afterBalancing = "apply-after-lb"

var aclRows = rowKind[nb.ACL]{
	view:       nb.ACLTable.View,
	needsMatch: true,
	check:      func(row nb.ACL) error { return checkBoolean(row.Options(), afterBalancing) },
	restricts:  func(row nb.ACL) bool { return verdicts[row.Action()] >= dropped },
}

func (n *northd) parseACL(r *derive.Run, _ ovsdb.UUID, row nb.ACL) (list aclVersions, _ bool) {
	for _, v := range inForce(n, r, aclRows, row.Row) {
		a := n.aclOf(r, v)
		a.rule = ruleOf(row.Row)
		list = append(list, a)
		if a.phase == ingressACLs.phases[0] && aclRows.check(v.row) != nil {
			a.phase = ingressACLs.phases[1]
			list = append(list, a)
		}
	}
	return list, true
}

func (n *northd) aclOf(r *derive.Run, v version[nb.ACL]) acl {
	row := v.row
	a := acl{
		match: v.match, action: row.Action(), side: ingressACLs, phase: ingressACLs.phases[0],
		priority: aclPriority + int(row.Priority()), tier: uint64(row.Tier()), log: n.logOf(r, row.UUID(), row), backup: v.backup,
	}
	if verdicts[a.action] == allowed && n.needsInspection(r, row) {
		r.Problem("it drops what it would allow, since network functions are not implemented and its group does not fail open")
		a.action = nb.ACLActionDrop
		a.log.Verdict = nb.ACLActionDrop
	}
	a.takeLabel(r, row)
	if row.Direction() == nb.ACLDirectionToLport {
		a.side, a.phase = egressACLs, egressACLs.phases[0]
		if limits := n.keyLimits.OrZero(r, rows.Only{}); limits.isVXLAN && lflow.Reads(v.match, lflow.Inport) {
			a.match = withoutInport(r, v)
		}
	} else if ovsdb.IsTrue(row.Options().Get(afterBalancing)) {
		a.phase = ingressACLs.phases[1]
	}
	if aclRows.restricts(row) && (v.closes || v.backup == backup{}) {
		a.forOwnGroup = withoutSubject(v, a.side.port)
	}
	return a
}

// needsInspection reports whether an ACL's packets must not pass without a network function.
func (n *northd) needsInspection(r *derive.Run, row nb.ACL) bool {
	id, hasGroup := row.NetworkFunctionGroup()
	if !hasGroup {
		return false
	}
	fallback, _ := n.functionGroups.OrZero(r, id).Fallback()
	return fallback != nb.NetworkFunctionGroupFallbackFailOpen
}

// withoutInport closes a to-lport ACL that restricts for what comes over VXLAN, which does not carry the inport.
func withoutInport(r *derive.Run, v version[nb.ACL]) lflow.Match {
	if !aclRows.restricts(v.row) {
		r.Problem("it is NOT ENFORCED on packets that come over VXLAN, which does not carry the inport that it matches")
		return v.match
	}
	r.Problem("it applies to packets from any port that come over VXLAN, which does not carry the inport that it matches")
	rest := salvage(v.match.String(), func(term lflow.Match) bool { return !lflow.Reads(term, lflow.Inport) })
	return lflow.Or(v.match, lflow.And(lflow.Inport.Is(noPort), rest))
}

// withoutSubject returns the rest of a faulty ACL's match, if the fault hides which ports it is for.
func withoutSubject(v version[nb.ACL], port lflow.PortField) lflow.Match {
	isMissingGroup := func(set lflow.SetName) bool { return set.IsPortGroup && slices.Contains(v.missing, set) }
	lacksSubject := func(term lflow.Match) bool {
		return lflow.Reads(term, port) && slices.ContainsFunc(lflow.Sets(term), isMissingGroup)
	}
	if !v.closes && !slices.ContainsFunc(v.missing, isMissingGroup) {
		return nil
	}
	isHidden := v.closes
	rest := salvage(v.row.Match(), func(term lflow.Match) bool {
		isHidden = isHidden || lacksSubject(term)
		return !lacksSubject(term)
	})
	if !isHidden || lflow.Reads(rest, port) {
		return nil
	}
	return lflow.WithoutSets(rest, v.missing, lflow.Restricts)
}

// addTo makes the ACL's flows in a scope, which is a switch or a port group.
func (a acl) addTo(f flowSet, scope ovsdb.UUID) {
	match := a.match
	if a.forOwnGroup != nil {
		group, isGroup := f.northd.groupNames.Get(f.run, scope)
		if isGroup && lflow.IsName(group) {
			match = lflow.And(a.side.port.InGroup(group), a.forOwnGroup)
		}
	}
	actions := lflow.Actions{&a.log, lflow.Set(pipeline.Verdict, verdicts[a.action]), lflow.Next}
	if a.log.Severity == "" {
		actions = actions[1:]
	}
	actions = append(a.addLabel(f), actions...)
	f.backing(a.backup).decidingFor(a.rule).add(a.phase.eval, a.priority, lflow.And(pipeline.Tier.Is(a.tier), match), actions...)
	if a.action == nb.ACLActionAllowStateless {
		f.add(a.side.track, a.priority, match, lflow.CTClear, lflow.Next)
	}
}

func (n *northd) logOf(r *derive.Run, id ovsdb.UUID, row nb.ACL) (l lflow.Log) {
	if !row.Log() {
		return l
	}
	severity, _ := row.Severity()
	l = lflow.Log{Severity: cmp.Or(severity, nb.ACLSeverityInfo), Verdict: row.Action()}
	l.Name, _ = row.Name()
	if verdicts[row.Action()] == allowed {
		l.Verdict = nb.ACLActionAllow
	}
	if name, _ := row.Meter(); name != "" {
		l.Meter = n.meterFor(r, name, id)
	}
	return l
}

func (n *northd) declareACLs() {
	n.claimColumns("Logical_Switch", "acls")
	n.claimColumns("Port_Group", "acls")
	n.claimColumns("ACL", "name priority direction match action tier log severity meter label")
	n.claimOptions("ACL", "apply-after-lb log-related")
	n.functionGroups = rows.Read(n.nb, nb.NetworkFunctionGroupTable.Table)
	acls := derive.Map(rows.Read(n.nb, nb.ACLTable.Table), "ACL", n.parseACL)
	guarded := derive.NewSet[ovsdb.UUID](n.engine, "switch with ACLs")
	stateful := derive.NewSet[ovsdb.UUID](n.engine, "stateful switch")
	labelling := derive.NewSet[ovsdb.UUID](n.engine, "switch with labels")
	judgingFirst := derive.NewSet[ovsdb.UUID](n.engine, "switch with ACLs before its load balancers")
	scopes, applied := n.applyACLs()
	type scopeDemand struct {
		scope  ovsdb.UUID
		demand demand
	}
	demands := derive.NewSet[scopeDemand](n.engine, "demand of ACLs")
	derive.Each(applied, "ACL flows", func(r *derive.Run, m link, _ struct{}) {
		f := n.flowsOnGroup(r, m.Left, m.Right)
		if n.bound.Has(r, m.Left) {
			f = n.flowsOn(r, m.Left, m.Right)
		}
		versions := acls.OrZero(r, m.Right)
		require := func(d demand) { demands.Add(r, scopeDemand{scope: m.Left, demand: d}) }
		for _, a := range versions {
			a.addTo(f, m.Left)
			require(demand{isStateful: a.action == nb.ACLActionAllowRelated})
			if a.phase == ingressACLs.phases[0] {
				require(demand{precedesBalancers: true})
			}
			if a.label != 0 {
				require(demand{hasLabels: true})
			}
			for lower := range a.tier {
				require(demand{passes: uint8(1 + slices.Index(phases, a.phase)), tier: uint8(lower)})
			}
		}
	})
	demandsOf := derive.NewIndex(derive.Distinct(demands), func(d scopeDemand, _ struct{}) (ovsdb.UUID, bool) { return d.scope, true })
	derive.EachPair(derive.ByLeft(scopes), demandsOf, "switch with ACLs", func(r *derive.Run, member link, asked scopeDemand) {
		onSwitch, d := member.Right, asked.demand
		guarded.Add(r, onSwitch)
		if d.isStateful {
			stateful.Add(r, onSwitch)
		} else if d.hasLabels {
			labelling.Add(r, onSwitch)
		} else if d.precedesBalancers {
			if n.balancingSwitches.Has(r, onSwitch) {
				judgingFirst.Add(r, onSwitch)
			}
		} else if d.passes > 0 {
			p, lower := phases[d.passes-1], uint64(d.tier)
			n.flowsOn(r, onSwitch, onSwitch).add(p.action, 500, pipeline.Tier.Is(lower), lflow.Set(pipeline.Tier, lower+1),
				pipeline.JumpTo(p.eval))
		}
	})
	withACLs := derive.Distinct(guarded)
	withState := derive.Distinct(stateful)
	n.declareVerdicts(withACLs)
	n.declareDialled(derive.Distinct(judgingFirst))
	n.declareLabels(derive.Distinct(labelling))
	tracked := union(n.engine, "tracked switch", withState, n.balancingSwitches)
	n.declareTracking(tracked, withState, withACLs)

	// Other switches skip these stages: a flood has only so many steps.
	n.onEvery(switchKind, "no policy", func(f flowSet) {
		for _, s := range sides {
			f.add(s.track, 0, lflow.True, pipeline.JumpTo(s.past))
		}
	})
	n.onSome(union(n.engine, "switch with a policy", withACLs, tracked, n.declareQoS()), "policy", func(f flowSet) {
		for _, s := range sides {
			f.add(s.track, 1, lflow.True, lflow.Next)
		}
	})
}

// A demand is what an ACL needs of its switches: conntrack, labels, the VIP, or a way past a tier.
type demand struct {
	isStateful, hasLabels, precedesBalancers bool
	// passes counts the phases of all sides from 1.
	passes, tier uint8
}

// applyACLs pairs each scope with its switches, and with its ACLs. A scope is a switch,
// or a port group, whose flows are written once for a Logical_DP_Group of the same UUID.
func (n *northd) applyACLs() (scopes, acls *derive.Table[link, struct{}]) {
	members := derive.NewSet[link](n.engine, "switch of a scope")
	applied := derive.NewSet[link](n.engine, "applied ACL")
	spanning := derive.NewSet[ovsdb.UUID](n.engine, "group on a switch")
	derive.Each(rows.ReadMembers(n.nb, nb.LogicalSwitchTable.Table, nb.LogicalSwitchTable.ACLs), "switch ACL",
		func(r *derive.Run, own link, _ struct{}) {
			if n.bound.Has(r, own.Left) {
				members.Add(r, link{Left: own.Left, Right: own.Left})
				applied.Add(r, own)
			}
		})
	ofGroups := rows.ReadMembers(n.nb, nb.PortGroupTable.Table, nb.PortGroupTable.ACLs)
	judging := derive.NewSet[ovsdb.UUID](n.engine, "group with ACLs")
	derive.Each(ofGroups, "group with ACLs", func(r *derive.Run, m link, _ struct{}) { judging.Add(r, m.Left) })
	hasACLs := derive.Distinct(judging)
	derive.Each(n.declarePortGroups(), "group on a switch", func(r *derive.Run, span link, _ struct{}) {
		if hasACLs.Has(r, span.Left) && n.join(r, span.Left, span.Right) {
			members.Add(r, span)
			spanning.Add(r, span.Left)
		}
	})
	inUse := derive.Distinct(spanning)
	derive.Each(ofGroups, "group ACL", func(r *derive.Run, m link, _ struct{}) {
		if inUse.Has(r, m.Left) {
			applied.Add(r, m)
		}
	})
	return derive.Distinct(members), derive.Distinct(applied)
}

func (n *northd) declareVerdicts(guarded *datapathSet) {
	n.onSome(guarded, "verdicts", func(f flowSet) {
		options := n.global(f.run)
		proceed := lflow.Actions{lflow.Set(pipeline.Verdict, undecided), lflow.Set(pipeline.Tier, 0), lflow.Next}
		fallback := proceed
		allow := lflow.Actions{lflow.Set(pipeline.Verdict, allowed), lflow.Next}
		if options.dropsByDefault {
			fallback = nil
		}
		for _, s := range sides {
			for _, p := range s.phases {
				f.add(p.eval, fixedPriority+1, discovery, allow...)
				f.add(p.eval, servicePriority, s.monitored(options), allow...)
				f.add(p.action, 1000, pipeline.Verdict.Is(allowed), proceed...)
				f.limited("reject").add(p.action, 1001, pipeline.Verdict.Is(rejected), s.reject())
				f.add(p.action, 1000, pipeline.Verdict.In(dropped, rejected), lflow.Drop)
				f.add(p.action, 1, lflow.True, fallback...)
			}
		}
		f.add(pipeline.SwitchOutACLEval, servicePriority, lflow.And(lflow.FlagsFromAgent, lflow.UDPSrc.Is(dnsPort)), allow...)
	})
}

// monitored matches a health check on its way to a port, or the answer.
func (s side) monitored(options globalOptions) lflow.Match {
	if s.port == lflow.Inport {
		return lflow.EthDst.Is(options.monitorMAC)
	}
	return lflow.EthSrc.Is(options.monitorMAC)
}

// reject answers past the ACLs, which must not judge their own answer.
func (s side) reject() lflow.Action {
	return lflow.Reject(lflow.Swap(lflow.Outport, lflow.Inport), pipeline.JumpTo(s.back))
}
