package node

import (
	"fmt"
	"hash/fnv"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

// A logicalFlow is parsed once, however many datapaths share it.
type logicalFlow struct {
	// scope is the flow's datapath or its group of them.
	scope    ovsdb.UUID
	place    lflow.Place
	priority uint16
	match    lflow.Match
	actions  lflow.Actions
}

// Equal spares a deep comparison: a flow is parsed again only if it changed.
func (logicalFlow) Equal(logicalFlow) bool { return false }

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

func (n *rules) declareLogicalFlows() {
	scopes := n.declareScopes()
	flows := n.parseFlows(scopes)
	names := names{
		rules:       n,
		addressSets: derive.NewIndex(rows.Read(n.sb, sb.AddressSetTable.Table), func(_ ovsdb.UUID, s sb.AddressSet) (string, bool) { return s.Name(), true }),
		portGroups:  derive.NewIndex(rows.Read(n.sb, sb.PortGroupTable.Table), func(_ ovsdb.UUID, g sb.PortGroup) (string, bool) { return g.Name(), true }),
	}
	conjunctions := derive.NewCollector[conjunctionKey, conjunction](n.engine, "conjunction")
	byScope := derive.NewIndex(flows, func(_ ovsdb.UUID, f logicalFlow) (ovsdb.UUID, bool) { return f.scope, true })
	derive.Each(derive.Join(byScope, derive.ByLeft(scopes), "flow on a datapath"), "compile", func(r *derive.Run, key derive.Pair[ovsdb.UUID, coverage], _ ovsdb.UUID) {
		flow, _ := flows.Get(r, key.Left)
		env := names
		env.run, env.datapath = r, key.Right.Right
		products, actions, err := env.compile(flow)
		if err != nil {
			r.Problem("it is left out: %v", err)
		}
		table := flow.place.Pipeline.Table(flow.place.Table)
		for i, p := range products {
			if len(p.Clauses) == 0 {
				n.addFlow(r, table, flow.priority, p.Base, actions)
			} else {
				conjunctions.Emit(r, conjunctionKey{key.Left, env.datapath, i}, conjunction{table, flow.priority, p, actions})
			}
		}
	})
	n.declareConjunctions(derive.Unique(conjunctions))
}

func (n *rules) declareScopes() *derive.Table[coverage, struct{}] {
	covered := derive.NewSet[coverage](n.engine, "scope")
	derive.Each(n.datapaths, "own scope", func(r *derive.Run, id ovsdb.UUID, _ datapath) { covered.Add(r, coverage{Left: id, Right: id}) })
	members := rows.ReadMembers(n.sb, sb.LogicalDPGroupTable.Table, sb.LogicalDPGroupTable.Datapaths)
	derive.Each(members, "group scope", func(r *derive.Run, member coverage, _ struct{}) {
		if n.datapaths.Has(r, member.Right) {
			covered.Add(r, member)
			n.needs.Add(r, needOf(sb.LogicalFlowTable.Name, ovsdb.Column[ovsdb.UUID](sb.LogicalFlowTable.LogicalDPGroup), member.Left))
		}
	})
	return derive.Distinct(covered)
}

func (n *rules) parseFlows(scopes *derive.Table[coverage, struct{}]) *derive.Table[ovsdb.UUID, logicalFlow] {
	relevant := derive.NewSet[ovsdb.UUID](n.engine, "scope in use")
	derive.Each(scopes, "scope in use", func(r *derive.Run, c coverage, _ struct{}) { relevant.Add(r, c.Left) })
	inUse := derive.Distinct(relevant)
	elsewhere := derive.Map(n.ports, "port elsewhere", func(r *derive.Run, id ovsdb.UUID, p port) (string, bool) {
		return p.name, p.kind == vifPort && !n.plugged.Has(r, id)
	})
	isElsewhere := derive.NewIndex(elsewhere, func(_ ovsdb.UUID, name string) (string, bool) { return name, true })

	return derive.Map(rows.Read(n.sb, sb.LogicalFlowTable.Table), "parse", func(r *derive.Run, _ ovsdb.UUID, row sb.LogicalFlow) (f logicalFlow, ok bool) {
		if f.scope, ok = row.LogicalDatapath(); !ok {
			f.scope, _ = row.LogicalDPGroup()
		}
		if !inUse.Has(r, f.scope) {
			return f, false
		}
		if port, isTagged := row.Tags().Lookup("in_out_port"); isTagged && isElsewhere.Count(r, port) > 0 {
			return f, false
		}
		if err := f.parse(row); err != nil {
			r.Problem("it is left out: %v", err)
			return f, false
		}
		return f, true
	})
}

func (f *logicalFlow) parse(row sb.LogicalFlow) (err error) {
	if f.place.Table, f.priority = int(row.TableID()), uint16(row.Priority()); row.Pipeline() == sb.LogicalFlowPipelineEgress {
		f.place.Pipeline = lflow.Egress
	}
	if f.place.Table >= f.place.Pipeline.Tables() {
		return fmt.Errorf("the %v pipeline has no table %d", f.place.Pipeline, f.place.Table)
	}
	if f.match, err = lflow.ParseMatch(row.Match()); err != nil {
		return fmt.Errorf("match %.200q: %w", row.Match(), err)
	}
	if f.actions, err = lflow.ParseActions(row.Actions()); err != nil {
		return fmt.Errorf("actions %.200q: %w", row.Actions(), err)
	}
	return nil
}

// declareConjunctions prefers an id that follows from the flow, so that a
// restart arrives at the same flows.
func (n *rules) declareConjunctions(conjunctions *derive.Table[conjunctionKey, conjunction]) {
	claims := derive.Map(conjunctions, "conjunction claim", func(_ *derive.Run, key conjunctionKey, _ conjunction) (derive.Claim[rows.Only, uint32], bool) {
		hash := fnv.New32a()
		fmt.Fprint(hash, key)
		return derive.Claim[rows.Only, uint32]{Want: hash.Sum32(), Need: derive.Preferably}, true
	})
	space := derive.Map(rows.Once(n.engine), "conjunction ids", func(*derive.Run, rows.Only, struct{}) (derive.Range[uint32], bool) {
		return derive.Range[uint32]{First: 1, Last: 1<<32 - 1}, true
	})
	ids := derive.Allocate(claims, space, "conjunction id")
	derive.Each(conjunctions, "conjunction flows", func(r *derive.Run, key conjunctionKey, c conjunction) {
		grant, _ := ids.Get(r, key)
		n.addFlow(r, c.table, c.priority, c.product.Base.With(of.ConjunctionID, of.Number(grant.ID)), c.actions)
		for i, clause := range c.product.Clauses {
			part := flowPart{true, string(do().Conjunction(grant.ID, i, len(c.product.Clauses)))}
			for _, alternative := range clause {
				match, _ := c.product.Base.And(alternative)
				n.wanted.Emit(r, of.FlowKey{Table: c.table, Priority: c.priority, Match: match.Key()}, part)
			}
		}
	})
}

// names is the lflow.Env of one run, on one datapath.
type names struct {
	*rules
	addressSets *derive.Index[string, ovsdb.UUID, sb.AddressSet]
	portGroups  *derive.Index[string, ovsdb.UUID, sb.PortGroup]
	run         *derive.Run
	datapath    ovsdb.UUID
}

func (e names) compile(flow logicalFlow) ([]lflow.Product, of.Actions, error) {
	d, _ := e.datapaths.Get(e.run, e.datapath)
	flow.place.Router = d.isRouter
	actions, prerequisite, err := flow.actions.Compile(flow.place, e)
	if err != nil {
		return nil, nil, err
	}
	products, skipped, err := lflow.Compile(onDatapath(d.key), lflow.And(flow.match, prerequisite), e)
	if skipped != nil {
		e.run.Problem("a member is left out: %v", skipped)
	}
	return products, actions, err
}

func (e names) PortKey(name string) (uint32, bool) {
	return e.keys.Get(e.run, derive.Pair[ovsdb.UUID, string]{Left: e.datapath, Right: name})
}

func (e names) AddressSet(name string) ([]string, bool) {
	_, set, ok := e.addressSets.First(e.run, name)
	return set.Addresses().Slice(), ok
}

// PortGroup finds the datapath's own part of the group.
func (e names) PortGroup(name string) ([]string, bool) {
	d, _ := e.datapaths.Get(e.run, e.datapath)
	_, group, ok := e.portGroups.First(e.run, fmt.Sprintf("%d_%s", d.key, name))
	return group.Ports().Slice(), ok
}

func (e names) IsResident(name string) bool {
	id, _, ok := e.portsByName.First(e.run, name)
	return ok && e.plugged.Has(e.run, id)
}
