package flows

import (
	"slices"
	"unique"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/datapath/lflow"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

// A LogicalFlow is one that applies on this host.
type LogicalFlow struct {
	sb.LogicalFlow
	// scope is the flow's datapath or its group of them.
	scope    ovsdb.UUID
	isRouter bool
	// group is the port group that the flow is for, if it is for only one.
	group unique.Handle[string]
}

// Equal spares a deep comparison, as a row never changes.
func (f LogicalFlow) Equal(other LogicalFlow) bool { return f == other }

func (f LogicalFlow) place() lflow.Place {
	place := lflow.Place{Table: int(f.TableID()), Router: f.isRouter}
	if f.Pipeline() == sb.LogicalFlowPipelineEgress {
		place.Pipeline = lflow.Egress
	}
	return place
}

// coverage pairs a scope with a local datapath that is in it.
type coverage = derive.Pair[ovsdb.UUID, ovsdb.UUID]

// An audience is the local datapaths of a scope, or only those on which a port here can send. With a
// group, it is those of any scope on which that has a port here.
type audience struct {
	scope       ovsdb.UUID
	needsSender bool
	group       unique.Handle[string]
}

var noGroup unique.Handle[string]

func (f LogicalFlow) audience() audience {
	if f.group != noGroup {
		return audience{group: f.group}
	}
	return audience{scope: f.scope, needsSender: f.Tags().Get(lflow.SenderTag) != ""}
}

// A listener is a datapath of an audience.
type listener = derive.Pair[ovsdb.UUID, audience]

func (n *Rules) declareLogicalFlows() {
	n.declareScopes()
	n.declareSets()
	claims, parse := n.openResources(), newParsers()
	n.LogicalFlows = n.selectFlows(claims, parse)
	flows := n.LogicalFlows
	n.claimRates(claims)
	n.numberResources(claims)
	conjunctions := n.openConjunctions()
	byScope := derive.NewIndex(flows, func(_ ovsdb.UUID, f LogicalFlow) (audience, bool) { return f.audience(), true })
	placed := derive.Join(byScope, n.declareAudiences(), "flow on a datapath")
	placed.Describe(func(key derive.Pair[ovsdb.UUID, listener]) string { return flows.Subject(key.Left) })
	failing := derive.NewCollector[ovsdb.UUID, standIn](n.Engine, "failing flow")
	unguarded := derive.NewSet[GuardedPort](n.Engine, "unguarded port")
	derive.Each(placed, "compile", func(r *derive.Run, key derive.Pair[ovsdb.UUID, listener], _ audience) {
		id, on := key.Left, key.Right.Left
		flow := flows.OrZero(r, id)
		if flow.group != noGroup && !n.coverage.Has(r, coverage{Left: flow.scope, Right: on}) {
			return
		}
		at := site{datapath: on, datapathKey: n.datapaths.OrZero(r, on).key}
		env := &names{
			Rules: n, parse: parse, run: r, flow: id, datapath: at.datapath, datapathKey: at.datapathKey, pipeline: flow.place().Pipeline,
		}
		compiled, used := env.compileOrFallBack(flow)
		compiled.tie = flow.tieRank()
		if len(compiled.products) > 0 {
			compiled.hook = n.hookOf(r, flow)
		}
		conjunctions.add(r, id, at, compiled)
		if used == itself {
			return
		}
		failing.Emit(r, key.Left, used)
		if flow.restricts() && used != withoutValues {
			for _, port := range env.guardedBy(flow) {
				unguarded.Add(r, GuardedPort{Datapath: env.datapath, Key: port})
			}
		}
	})
	n.Failing = derive.Merge(failing, func(_ ovsdb.UUID, used []standIn) (standIn, error) { return slices.Min(used), nil })
	n.Unguarded = derive.Distinct(unguarded)
	n.declareConjunctions(conjunctions)
}

// declareAudiences finds the datapaths on which each kind of flow must be.
func (n *Rules) declareAudiences() *derive.Index[audience, listener, struct{}] {
	senders := derive.NewSet[ovsdb.UUID](n.Engine, "switch with a sender")
	derive.Each(n.Plugged, "switch with a sender", func(r *derive.Run, id ovsdb.UUID, _ plug) {
		senders.Add(r, n.Ports.OrZero(r, id).datapath)
	})
	derive.Each(n.localnets, "switch with a sender", func(r *derive.Run, _ ovsdb.UUID, l localnet) { senders.Add(r, l.datapath) })
	withSenders := derive.Distinct(senders)
	listeners := derive.NewSet[listener](n.Engine, "audience")
	derive.Each(n.coverage, "audience", func(r *derive.Run, c coverage, _ struct{}) {
		listeners.Add(r, listener{Left: c.Right, Right: audience{scope: c.Left}})
		if withSenders.Has(r, c.Right) {
			listeners.Add(r, listener{Left: c.Right, Right: audience{scope: c.Left, needsSender: true}})
		}
	})
	derive.Each(n.localGroups, "audience", func(r *derive.Run, part derive.Pair[ovsdb.UUID, string], _ struct{}) {
		listeners.Add(r, listener{Left: part.Left, Right: audience{group: unique.Make(part.Right)}})
	})
	return derive.ByRight(derive.Distinct(listeners))
}

func (n *Rules) declareScopes() {
	covered := derive.NewSet[coverage](n.Engine, "scope")
	derive.Each(n.datapaths, "own scope", func(r *derive.Run, id ovsdb.UUID, _ datapath) {
		covered.Add(r, coverage{Left: id, Right: id})
		n.needs.Add(r, needOf(sb.LogicalDPGroupTable.Table.Name, sb.LogicalDPGroupTable.Datapaths, id).amongOthers(""))
	})
	members := rows.ReadMembers(n.South, sb.LogicalDPGroupTable.Table, sb.LogicalDPGroupTable.Datapaths)
	derive.Each(members, "group scope", func(r *derive.Run, member coverage, _ struct{}) {
		if n.datapaths.Has(r, member.Right) {
			covered.Add(r, member)
		}
	})
	// Asking for each group by itself would cost every new policy a round trip.
	derive.Each(rows.Once(n.Engine), "shared flows", func(r *derive.Run, _ rows.Only, _ struct{}) {
		n.needs.Add(r, Need{table: sb.LogicalFlowTable.Name, column: string(sb.LogicalFlowTable.LogicalDPGroup), anyValue: true})
	})
	scopes := derive.Distinct(covered)
	kinds := derive.NewCollector[ovsdb.UUID, bool](n.Engine, "scope in use")
	derive.Each(scopes, "scope in use", func(r *derive.Run, c coverage, _ struct{}) {
		d := n.datapaths.OrZero(r, c.Right)
		kinds.Emit(r, c.Left, d.isRouter)
	})
	n.scopes = derive.Unique(kinds)
	n.coverage = scopes
	n.scopeMembers = derive.ByLeft(scopes)
}

func (n *Rules) selectFlows(claims resourceClaims, parse *parsers) *derive.Table[ovsdb.UUID, LogicalFlow] {
	return derive.Map(rows.Read(n.South, sb.LogicalFlowTable.Table), "logical flow",
		func(r *derive.Run, id ovsdb.UUID, row sb.LogicalFlow) (f LogicalFlow, ok bool) {
			f.LogicalFlow = row
			f.scope, ok = row.LogicalDatapath()
			if !ok {
				f.scope, _ = row.LogicalDPGroup()
			}
			f.isRouter, ok = n.scopes.Get(r, f.scope)
			if !ok || row.Tags().Get(lflow.StockTag) != "" {
				return f, false
			}
			if port, isTagged := row.Tags().Lookup(lflow.PortTag); isTagged && n.elsewhere.Count(r, port) > 0 {
				return f, false
			}
			if lflow.MayDemand(row.Match()) {
				// Compiling reports what is wrong.
				match, _ := parse.matches.get(row.Match())
				demands := lflow.DemandsOf(match, f.place().Pipeline)
				if slices.ContainsFunc(demands.Residents, func(port string) bool { return !n.isResident(r, port) }) {
					return f, false
				}
				if demands.Group != "" {
					f.group = unique.Make(demands.Group)
				}
			}
			own := claims
			own.run, own.flow = r, id
			meter, _ := row.ControllerMeter()
			own.NamedMeter(meter)
			for _, text := range n.actionsInUse(r, f) {
				if lflow.MayClaim(text) {
					text, _ = n.expand(r, text)
					actions, _ := parse.actions.get(text)
					actions.Claim(f.place(), own)
				}
			}
			return f, true
		})
}

// actionsInUse returns those whose groups and meters a flow needs.
func (n *Rules) actionsInUse(r *derive.Run, f LogicalFlow) []string {
	kept, isKept := n.Kept.Get(r, f.UUID())
	if !isKept {
		return []string{f.Actions()}
	}
	if n.Refused.Has(r, f.UUID()) {
		return []string{kept.Actions}
	}
	return []string{f.Actions(), kept.Actions}
}
