package controller

import (
	"maps"
	"math/bits"
	"slices"

	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
)

// Whoever has a namespace may write NetworkPolicies, and every host of their Pods pays for them
// in flows. So each namespace has a budget, against which its policies' flows are estimated.
const (
	namespaceBudget = lflow.MaxFlows
	// rowCost is for an ACL or a set of Pods as such.
	rowCost = 10
	// podsOnHost bounds the part of a policy's subject that one host is taken to have.
	podsOnHost = 128
	// rangeCost is the most masks that a range of ports can need.
	rangeCost = 30
	// The controller pays for a selector before it knows how many Pods that finds. These are for
	// one that looks in the namespaces with some label, and one that looks in all.
	foreignCost, everywhereCost = 50, 1000
)

type podQueries = derive.Table[derive.Pair[query, setID], struct{}]

// estimateSizes counts each set's Pods, in each namespace down to a power of two,
// so that few of the Pods that come and go make a difference to what reads it.
func (c *controller) estimateSizes(queries *podQueries) *derive.Table[setID, int] {
	type share = derive.Pair[query, int]
	shares := derive.NewCollector[setID, share](c.engine, "size of a set")
	derive.Each(queries, "size of a set", func(r *derive.Run, asked derive.Pair[query, setID], _ struct{}) {
		if count := c.podMatches.Count(r, asked.Left); count > 0 {
			shares.Emit(r, asked.Right, share{Left: asked.Left, Right: 1 << (bits.Len(uint(count)) - 1)})
		}
	})
	return derive.Merge(shares, func(_ setID, list []share) (size int, _ error) {
		for _, s := range list {
			size += s.Right
		}
		return size, nil
	})
}

func (c *controller) costOf(r *derive.Run, p objects.Policy, direction objects.Direction, rule objects.Rule) int {
	subject, _ := c.setSizes.Get(r, idOf(p.Subject))
	peers, ports, matches := len(rule.Networks), 0, 1
	for _, set := range rule.Pods {
		size, _ := c.setSizes.Get(r, idOf(set))
		peers += rowCost + size
	}
	for _, port := range rule.Ports {
		switch {
		case port.Name != "":
			// Each number that the name stands for takes an ACL, with all of the peers.
			for _, set := range destinationsOf(p, direction, rule) {
				if matches += max(1, c.peopled.Count(r, portName{idOf(set), port.Name})); matches > namespaceBudget {
					return namespaceBudget + 1
				}
			}
		case port.First == port.Last:
			ports++
		default:
			ports += rangeCost
		}
	}
	return matches*(rowCost+min(subject, podsOnHost)+peers) + ports
}

// A bill is what a policy costs. Of that, it shares the cost of its selectors with its namespace's other policies.
type bill struct {
	cost      int
	policy    objects.Key
	selectors []derive.Pair[setID, int]
}

// firstBill is what is known before any Pod is looked for.
func firstBill(_ *derive.Run, key objects.Key, p objects.Policy) bill {
	b, selectors, own := bill{policy: key}, map[setID]int{}, textOf(objects.InNamespace(key.Namespace))
	for _, rules := range p.Rules {
		for _, rule := range rules {
			b.cost += rowCost + len(rule.Networks) + len(rule.Ports)
			for _, set := range rule.Pods {
				if selectors[idOf(set)] = rowCost; len(set.Namespaces.Anchors()) == 0 {
					selectors[idOf(set)] = everywhereCost
				} else if textOf(set.Namespaces) != own {
					selectors[idOf(set)] = foreignCost
				}
			}
		}
	}
	for _, id := range slices.Sorted(maps.Keys(selectors)) {
		b.cost, b.selectors = b.cost+selectors[id], append(b.selectors, derive.Pair[setID, int]{Left: id, Right: selectors[id]})
	}
	return b
}

// finalBill counts flows.
func (c *controller) finalBill(r *derive.Run, key objects.Key, p objects.Policy) bill {
	if c.unasked.Has(r, key) {
		return bill{cost: namespaceBudget + 1, policy: key}
	}
	b := bill{policy: key}
	for direction, rules := range p.Rules {
		for _, rule := range rules {
			b.cost += c.costOf(r, p, direction, rule)
		}
	}
	return b
}

// beyondBudget returns the NetworkPolicies that their namespaces cannot afford. The cheapest are paid first.
func (c *controller) beyondBudget(billOf func(*derive.Run, objects.Key, objects.Policy) bill) *derive.Table[objects.Key, struct{}] {
	bills, refused := derive.NewCollector[string, bill](c.engine, "namespace's bill"), derive.NewSet[objects.Key](c.engine, "policy over budget")
	derive.Each(c.parsedPolicies, "policy's cost", func(r *derive.Run, key objects.Key, p objects.Policy) {
		if p.Tier == objects.NamespaceTier {
			bills.Emit(r, key.Namespace, billOf(r, key, p))
		}
	})
	derive.Each(derive.Merge(bills, unpaid), "policy over budget", func(r *derive.Run, _ string, keys []objects.Key) {
		for _, key := range keys {
			refused.Add(r, key)
		}
	})
	return derive.Distinct(refused)
}

func unpaid(_ string, cheapestFirst []bill) (policies []objects.Key, _ error) {
	left, paid := namespaceBudget, map[setID]bool{}
	for _, b := range cheapestFirst {
		for _, s := range b.selectors {
			if paid[s.Left] {
				b.cost -= s.Right
			}
		}
		if b.cost > left {
			policies = append(policies, b.policy)
			continue
		}
		left -= b.cost
		for _, s := range b.selectors {
			paid[s.Left] = true
		}
	}
	return policies, nil
}
