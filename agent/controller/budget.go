package controller

import (
	"math/bits"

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

// fixedCost is the part of a policy's cost that is known before any Pod is looked for.
func fixedCost(p objects.Policy) (cost int) {
	for _, rules := range p.Rules {
		for _, rule := range rules {
			cost += rowCost*(1+len(rule.Pods)) + len(rule.Networks) + len(rule.Ports)
		}
	}
	return cost
}

func isHopeless(p objects.Policy) bool {
	return p.Tier == objects.NamespaceTier && fixedCost(p) > namespaceBudget
}

// declareBudgets returns the policies that their namespaces cannot afford: the costliest, until the rest fit.
func (c *controller) declareBudgets() *derive.Table[objects.Key, struct{}] {
	type bill = derive.Pair[int, objects.Key]
	bills, refused := derive.NewCollector[string, bill](c.engine, "namespace's bill"), derive.NewSet[objects.Key](c.engine, "policy over budget")
	derive.Each(c.parsedPolicies, "policy's cost", func(r *derive.Run, key objects.Key, p objects.Policy) {
		if p.Tier != objects.NamespaceTier {
			return
		}
		cost := 0
		for direction, rules := range p.Rules {
			for _, rule := range rules {
				cost += c.costOf(r, p, direction, rule)
			}
		}
		bills.Emit(r, key.Namespace, bill{Left: cost, Right: key})
	})
	beyond := derive.Merge(bills, func(_ string, cheapestFirst []bill) (keys []objects.Key, _ error) {
		total := 0
		for _, b := range cheapestFirst {
			if total += b.Left; total > namespaceBudget {
				keys = append(keys, b.Right)
			}
		}
		return keys, nil
	})
	derive.Each(beyond, "policy over budget", func(r *derive.Run, _ string, keys []objects.Key) {
		for _, key := range keys {
			refused.Add(r, key)
		}
	})
	return derive.Distinct(refused)
}
