package lflow

import (
	"slices"

	of "kiln/datapath/openflow"
)

func (p Product) sum() (alternatives int) {
	for _, clause := range p.Clauses {
		alternatives += len(clause)
	}
	return alternatives
}

// size returns the number of matches in the cross product, or more than MostFlows.
func (p Product) size() int {
	size := 1
	for _, clause := range p.Clauses {
		size = min(size*len(clause), MostFlows+1)
	}
	return size
}

// within returns the product narrowed to m. It needs simplifying.
func (p Product) within(m of.Match) Product {
	p.Clauses = append(slices.Clip(p.Clauses), []of.Match{m})
	return p
}

// simplify drops what the base decides, and moves a clause's last alternative
// into the base. It returns no product if no packet can match.
func (c *compiler) simplify(p Product) []Product {
	for settled := false; !settled; {
		settled = true
		if !c.spend(p.sum()) {
			return nil
		}
		var clauses [][]of.Match
		for _, clause := range p.Clauses {
			if slices.ContainsFunc(clause, p.Base.Implies) {
				continue
			}
			clause = compatible(clause, p.Base)
			switch len(clause) {
			case 0:
				return nil
			case 1:
				p.Base, _ = p.Base.And(clause[0])
				settled = len(p.Clauses) == 1
			default:
				clauses = append(clauses, clause)
			}
		}
		p.Clauses = clauses
	}
	return []Product{p}
}

func compatible(clause []of.Match, base of.Match) []of.Match {
	if !slices.ContainsFunc(clause, base.Excludes) {
		return clause
	}
	return slices.DeleteFunc(slices.Clone(clause), base.Excludes)
}

// both returns the products of the packets that are in a and in b.
func (c *compiler) both(a, b []Product) (result []Product) {
	a = c.gather(a)
	b = c.gather(b)
	if !c.spend(100 * len(a) * len(b)) {
		return nil
	}
	for _, p := range a {
		for _, q := range b {
			base, ok := p.Base.And(q.Base)
			if ok && len(p.Clauses)+len(q.Clauses)+len(p.Sets)+len(q.Sets) == 0 {
				result = append(result, Product{Base: base})
			} else if ok {
				joint := Product{Base: base, Clauses: slices.Concat(p.Clauses, q.Clauses), Sets: slices.Concat(p.Sets, q.Sets)}
				result = append(result, c.simplify(joint)...)
			}
		}
	}
	return result
}

// gather turns the products that cost nothing to multiply out into one clause.
func (c *compiler) gather(products []Product) (gathered []Product) {
	if len(products) < 2 {
		return products
	}
	var clause []of.Match
	for _, p := range products {
		if len(p.Sets) == 0 && p.isCheap() {
			clause = append(clause, c.multiply(p)...)
		} else {
			gathered = append(gathered, p)
		}
	}
	if c.hasNamed {
		gathered = uniteSets(gathered)
	}
	return append(gathered, c.simplify(Product{Clauses: [][]of.Match{clause}})...)
}

// isCheap reports whether multiplying out takes few more flows than a conjunction would.
func (p Product) isCheap() bool {
	const mostExtra = 10_000
	return len(p.Clauses) < 2 || p.size() <= p.sum()+min(p.sum(), mostExtra)
}

// needsConjunction reports whether one takes fewer flows than multiplying out. A product with sets
// may take a few more, as its sets' flows then stay as they are when it comes and goes.
func (p Product) needsConjunction() bool {
	const few = 8
	return len(p.Clauses) > 1 && p.size() > p.sum()+1 && (len(p.Sets) == 0 || p.size() > few)
}

func (c *compiler) multiply(p Product) []of.Match {
	matches := []of.Match{p.Base}
	for _, clause := range p.Clauses {
		matches = c.cross(matches, clause)
	}
	return matches
}

func (c *compiler) cross(a, b []of.Match) (matches []of.Match) {
	if !c.spend(len(a) * len(b)) {
		return nil
	}
	for _, x := range a {
		for _, y := range b {
			if m, ok := x.And(y); ok {
				matches = append(matches, m)
			}
		}
		if len(matches) > c.flows {
			c.err = errExplodes
			return nil
		}
	}
	return matches
}

// finish makes a product fit for OpenFlow.
func (c *compiler) finish(unsimplified Product) (products []Product) {
	for _, p := range c.simplify(unsimplified) {
		if !p.needsConjunction() {
			products = append(products, c.flatten(p)...)
		} else if parts := splitByProtocol(p); parts != nil {
			for i := 0; i < len(parts) && c.spend(100); i++ {
				products = append(products, c.finish(parts[i])...)
			}
		} else if i, j, ok := overlapping(p); ok {
			joined := c.cross(p.Clauses[i], p.Clauses[j])
			p.Clauses = slices.Delete(slices.Clone(p.Clauses), j, j+1)
			p.Clauses[i] = joined
			products = append(products, c.finish(p)...)
		} else {
			products = append(products, p)
		}
	}
	return products
}

func (c *compiler) flatten(p Product) (products []Product) {
	matches := c.multiply(p)
	if len(p.Sets) > 0 && len(matches) > 0 {
		return []Product{{Base: p.Base, Clauses: [][]of.Match{matches}, Sets: p.Sets}}
	}
	for _, m := range matches {
		products = append(products, Product{Base: m})
	}
	return products
}

// isProtocol reports whether other fields and actions depend on a field.
func isProtocol(f of.Field) bool {
	return f == of.EthType || f == of.IPProto || f == of.ICMPv6Type || f == of.ICMPv6Code
}

func protocolOf(m of.Match) of.Match {
	return slices.DeleteFunc(slices.Clone(m), func(t of.Term) bool { return !isProtocol(t.Field) })
}

// splitByProtocol divides a clause whose alternatives are of different
// protocols, since every flow of a conjunction must name its prerequisites. It
// returns nil if the base names them all.
func splitByProtocol(p Product) (parts []Product) {
	for i, clause := range p.Clauses {
		if !slices.ContainsFunc(clause, func(m of.Match) bool { return !p.Base.Implies(protocolOf(m)) }) {
			continue
		}
		positions := map[string]int{}
		for _, m := range clause {
			base, _ := p.Base.And(protocolOf(m))
			at, seen := positions[base.Key()]
			if !seen {
				at, positions[base.Key()] = len(parts), len(parts)
				parts = append(parts, Product{Base: base, Clauses: slices.Clone(p.Clauses), Sets: p.Sets})
				parts[at].Clauses[i] = nil
			}
			parts[at].Clauses[i] = append(parts[at].Clauses[i], m)
		}
		return parts
	}
	return nil
}

// overlapping finds two clauses that are better joined: those that share a flow,
// which Open vSwitch does not allow, and the two ends of a range.
func overlapping(p Product) (i, j int, ok bool) {
	const mostClauses, smallProduct = 64, 512
	if len(p.Clauses)+min(len(p.Sets), mostSetTests) > mostClauses {
		return 0, 1, true
	}
	owners := map[string]int{}
	for j, clause := range p.Clauses {
		for i, earlier := range p.Clauses[:j] {
			if len(clause)*len(earlier) <= smallProduct && onOneField(slices.Concat(earlier, clause)) {
				return i, j, true
			}
		}
		for _, alternative := range clause {
			m, _ := p.Base.And(alternative)
			if i, taken := owners[m.Key()]; taken && i != j {
				return i, j, true
			}
			owners[m.Key()] = j
		}
	}
	return 0, 0, false
}

func onOneField(matches []of.Match) bool {
	return !slices.ContainsFunc(matches, func(m of.Match) bool { return len(m) != 1 || m[0].Field != matches[0][0].Field })
}
