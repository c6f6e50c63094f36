package flows

import (
	"fmt"
	"slices"

	"kiln/agent/derive"
	"kiln/agent/node/recorder"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
)

// A conjunction waits for an id before it can become flows.
type conjunction struct {
	// at is its place, without a set.
	at      site
	product lflow.Product
	actions of.Actions
	tie     tieRank
	hook    recorder.Hook
	// idKey is its own key, unless it shares its id.
	idKey conjunctionKey
}

type conjunctionKey struct {
	flow, datapath ovsdb.UUID
	position       int
}

// Spelling implements rows.Speller.
func (k conjunctionKey) Spelling() string {
	return fmt.Sprintf("{%d %d %d}", k.flow[:], k.datapath[:], k.position)
}

// isShared reports whether the conjunction is its sets and one more clause. All those with the same sets and actions are then
// one, whose last clause has the alternatives of each. So a further ACL over a set leaves the flows of its members as they are.
func (c conjunction) isShared() bool { return len(c.product.Clauses) == 1 }

func (c conjunction) sharedKey() conjunctionKey {
	text := fmt.Appendf(nil, "%d %d %x", c.at.table, c.at.priority, []byte(c.actions))
	for _, test := range c.product.Sets {
		text = fmt.Appendf(text, " %s %v", test.Field.Name(), test.Sets)
	}
	return conjunctionKey{flow: ovsdb.DeriveUUID(text), datapath: c.at.datapath, position: -1}
}

// conjunctionClaims takes the products of logical flows.
type conjunctionClaims struct {
	*Rules
	conjunctions *derive.Collector[conjunctionKey, conjunction]
	ids          derive.Set[conjunctionKey]
	sites        siteClaims
}

func (n *Rules) openConjunctions() conjunctionClaims {
	return conjunctionClaims{
		Rules: n, conjunctions: derive.NewCollector[conjunctionKey, conjunction](n.Engine, "conjunction"),
		ids: derive.NewSet[conjunctionKey](n.Engine, "conjunction id"), sites: n.openSites(),
	}
}

// add makes the flows of a logical flow on a datapath, or has them made.
func (claims conjunctionClaims) add(r *derive.Run, flow ovsdb.UUID, at site, compiled compiledFlow) {
	at.table, at.priority = compiled.table, compiled.priority
	for i, p := range compiled.products {
		switch {
		case len(p.Clauses) > 0:
			key := conjunctionKey{flow: flow, datapath: at.datapath, position: i}
			c := conjunction{at: at, product: p, actions: compiled.actions, tie: compiled.tie, hook: compiled.hook, idKey: key}
			if c.isShared() {
				c.idKey = c.sharedKey()
			}
			claims.ids.Add(r, c.idKey)
			claims.conjunctions.Emit(r, key, c)
		case len(p.Sets) > 0:
			part := FlowPart{tie: compiled.tie, Actions: string(compiled.actions), Origin: flow, hook: compiled.hook}
			claims.sites.add(r, at, p.Sets[0], part)
		default:
			claims.flowsOf(r, flow).ranked(compiled.tie).hooked(compiled.hook).add(at.table, at.priority, p.Base, compiled.actions)
		}
	}
}

func (n *Rules) declareConjunctions(claims conjunctionClaims) {
	ids := numberByHash(n.Engine, derive.Distinct(claims.ids), 1<<32-1, "conjunction id")
	derive.Each(derive.Unique(claims.conjunctions), "conjunction flows", func(r *derive.Run, key conjunctionKey, c conjunction) {
		id := ids.OrZero(r, c.idKey).ID
		p := c.product
		part := func(clause int) FlowPart {
			return FlowPart{conjunction: true, Actions: string(do().Conjunction(id, clause, len(p.Sets)+len(p.Clauses))), Origin: key.flow}
		}
		var concluded of.Match
		conclude := func(m of.Match) {
			// Most alternatives have the same prerequisites.
			if concluded != nil && slices.Equal(m, concluded) {
				return
			}
			concluded = m
			f := n.flowsOf(r, key.flow).ranked(c.tie).hooked(c.hook)
			f.add(c.at.table, c.at.priority, m.With(of.ConjunctionID, of.Number(id)), c.actions)
		}
		for i, test := range p.Sets {
			claims.sites.add(r, c.at, test, part(i))
		}
		for i, clause := range p.Clauses {
			own := part(len(p.Sets) + i)
			for _, alternative := range clause {
				match, _ := p.Base.And(alternative)
				n.Wanted.Emit(r, of.FlowKey{Table: c.at.table, Priority: c.at.priority, Match: match.Key()}, own)
				if c.isShared() && c.hook.Rule != 0 {
					// Only its alternatives tell one rule from the others that share the id.
					conclude(match)
				} else if c.isShared() {
					conclude(lflow.Prerequisites(match))
				}
			}
		}
		if !c.isShared() {
			conclude(p.Base)
		}
	})
	n.declareMemberFlows(claims.sites)
}
