package flows

import (
	"fmt"
	"slices"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

// A LogicalFlow is one that applies on this host.
type LogicalFlow struct {
	sb.LogicalFlow
	// scope is the flow's datapath or its group of them.
	scope    ovsdb.UUID
	isRouter bool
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

// A conjunction waits for an id before it can become flows.
type conjunction struct {
	table    of.Table
	priority uint16
	product  lflow.Product
	actions  of.Actions
}

type conjunctionKey struct {
	flow, datapath ovsdb.UUID
	position       int
}

// Spelling implements rows.Speller.
func (k conjunctionKey) Spelling() string {
	return fmt.Sprintf("{%d %d %d}", k.flow[:], k.datapath[:], k.position)
}

func (n *Rules) declareLogicalFlows() {
	n.declareScopes()
	claims, parse := n.openResources(), newParsers()
	n.LogicalFlows = n.selectFlows(claims, parse)
	flows := n.LogicalFlows
	n.numberResources(claims)
	names := names{
		Rules: n, parse: parse,
		addressSets: rows.ReadNamed(n.South, sb.AddressSetTable.Table, sb.AddressSet.Name),
		portGroups:  rows.ReadNamed(n.South, sb.PortGroupTable.Table, sb.PortGroup.Name),
	}
	conjunctions := derive.NewCollector[conjunctionKey, conjunction](n.Engine, "conjunction")
	byScope := derive.NewIndex(flows, func(_ ovsdb.UUID, f LogicalFlow) (ovsdb.UUID, bool) { return f.scope, true })
	placed := derive.Join(byScope, n.scopeMembers, "flow on a datapath")
	placed.Describe(func(key derive.Pair[ovsdb.UUID, coverage]) string { return flows.Subject(key.Left) })
	failing := derive.NewCollector[ovsdb.UUID, standIn](n.Engine, "failing flow")
	unguarded := derive.NewSet[GuardedPort](n.Engine, "unguarded port")
	derive.Each(placed, "compile", func(r *derive.Run, key derive.Pair[ovsdb.UUID, coverage], _ ovsdb.UUID) {
		id, place := key.Left, key.Right
		flow := flows.OrZero(r, id)
		env := names
		env.run, env.flow, env.datapath = r, id, place.Right
		c, used := env.compileOrFallBack(flow)
		for i, p := range c.products {
			if len(p.Clauses) == 0 {
				n.flowsOf(r, key.Left).add(c.table, c.priority, p.Base, c.actions)
			} else {
				conjunctions.Emit(r, conjunctionKey{key.Left, env.datapath, i},
					conjunction{table: c.table, priority: c.priority, product: p, actions: c.actions})
			}
		}
		if used == itself {
			return
		}
		failing.Emit(r, key.Left, used)
		if flow.restricts() {
			for _, port := range env.guardedBy(flow) {
				unguarded.Add(r, GuardedPort{Datapath: env.datapath, Key: port})
			}
		}
	})
	n.Failing = derive.Merge(failing, func(_ ovsdb.UUID, used []standIn) (standIn, error) { return slices.Min(used), nil })
	n.Unguarded = derive.Distinct(unguarded)
	n.declareConjunctions(derive.Unique(conjunctions))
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
	n.scopeMembers = derive.ByLeft(scopes)
}

func (n *Rules) selectFlows(claims resourceClaims, parse *parsers) *derive.Table[ovsdb.UUID, LogicalFlow] {
	elsewhere := derive.Map(n.Ports, "port elsewhere", func(r *derive.Run, id ovsdb.UUID, p port) (string, bool) {
		return p.Name, p.kind == vifPort && !n.Plugged.Has(r, id)
	})
	isElsewhere := derive.NewIndex(elsewhere, func(_ ovsdb.UUID, name string) (string, bool) { return name, true })

	return derive.Map(rows.Read(n.South, sb.LogicalFlowTable.Table), "logical flow",
		func(r *derive.Run, id ovsdb.UUID, row sb.LogicalFlow) (f LogicalFlow, ok bool) {
			f.LogicalFlow = row
			f.scope, ok = row.LogicalDatapath()
			if !ok {
				f.scope, _ = row.LogicalDPGroup()
			}
			f.isRouter, ok = n.scopes.Get(r, f.scope)
			if !ok {
				return f, false
			}
			if port, isTagged := row.Tags().Lookup("in_out_port"); isTagged && isElsewhere.Count(r, port) > 0 {
				return f, false
			}
			own := claims
			own.run, own.flow = r, id
			meter, _ := row.ControllerMeter()
			own.NamedMeter(meter)
			for _, text := range n.actionsInUse(r, f) {
				// Compiling reports what is wrong.
				actions, _ := parse.actions.get(text)
				actions.Claim(f.place(), own)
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

func (n *Rules) declareConjunctions(conjunctions *derive.Table[conjunctionKey, conjunction]) {
	ids := numberByHash(n.Engine, conjunctions, 1<<32-1, "conjunction id")
	derive.Each(conjunctions, "conjunction flows", func(r *derive.Run, key conjunctionKey, c conjunction) {
		grant := ids.OrZero(r, key)
		n.flowsOf(r, key.flow).add(c.table, c.priority, c.product.Base.With(of.ConjunctionID, of.Number(grant.ID)), c.actions)
		for i, clause := range c.product.Clauses {
			part := FlowPart{true, string(do().Conjunction(grant.ID, i, len(c.product.Clauses))), key.flow}
			for _, alternative := range clause {
				match, _ := c.product.Base.And(alternative)
				n.Wanted.Emit(r, of.FlowKey{Table: c.table, Priority: c.priority, Match: match.Key()}, part)
			}
		}
	})
}
