package policy

import (
	"maps"
	"slices"

	"kiln/agent/controller/podset"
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

func (pa *policyACLs) costOf(r *derive.Run, p objects.Policy, s scope, direction objects.Direction, rule objects.Rule) int {
	sets := pa.matches.setsIn(s)
	subject := pa.matches.setsOf(s.subject(p)).Sizes.OrZero(r, s.subject(p).ID())
	peers, ports, matches := len(rule.Networks), 0, 1
	for _, set := range rule.Pods {
		size := sets.Sizes.OrZero(r, s.narrow(set).ID())
		peers += rowCost + size
	}
	for _, port := range rule.Ports {
		switch {
		case port.Name != "":
			// Each number that the name stands for takes an ACL, with all of the peers.
			for _, set := range destinationsOf(p, direction, rule) {
				matches += max(1, sets.Anywhere.Count(r, podset.GroupName{Set: s.narrow(set).ID(), Name: port.Name}))
				if matches > namespaceBudget {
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

// A policyCost is what a policy costs. Of that, it shares the cost of its selectors with its namespace's other policies.
type policyCost struct {
	cost      int
	policy    objects.Key
	selectors []selectorCost
}

type selectorCost struct {
	set  podset.ID
	cost int
}

// costOfSelectors is what is known before any Pod is looked for.
func costOfSelectors(_ *derive.Run, key objects.Key, p objects.Policy) policyCost {
	b := policyCost{policy: key}
	selectors := map[podset.ID]int{}
	own := objects.TextOf(objects.InNamespace(key.Namespace))
	for _, rules := range p.Rules {
		for _, rule := range rules {
			b.cost += rowCost + len(rule.Networks) + len(rule.Ports)
			for _, set := range rule.Pods {
				id := podset.Narrowed{PodSet: set, Providers: p.Options.Providers}.ID()
				selectors[id] = rowCost
				if len(set.Namespaces.Anchors()) == 0 {
					selectors[id] = everywhereCost
				} else if objects.TextOf(set.Namespaces) != own {
					selectors[id] = foreignCost
				}
			}
		}
	}
	for _, id := range slices.Sorted(maps.Keys(selectors)) {
		b.cost = b.cost + selectors[id]
		b.selectors = append(b.selectors, selectorCost{set: id, cost: selectors[id]})
	}
	return b
}

// costOfFlows counts flows.
func (pa *policyACLs) costOfFlows(r *derive.Run, key objects.Key, p objects.Policy) policyCost {
	if pa.policyRequests.unasked.Has(r, key) {
		return policyCost{cost: namespaceBudget + 1, policy: key}
	}
	b := policyCost{policy: key}
	scopes, _ := pa.matches.networks.scopesOf(r, p)
	for direction, rules := range p.Rules {
		for _, rule := range rules {
			for _, s := range scopes {
				b.cost += pa.costOf(r, p, s, direction, rule)
			}
		}
	}
	return b
}

// beyondBudget returns the NetworkPolicies that their namespaces cannot afford. The cheapest are paid first.
func beyondBudget(e *derive.Engine, policies *derive.Table[objects.Key, objects.Policy],
	billOf func(*derive.Run, objects.Key, objects.Policy) policyCost,
) *derive.Table[objects.Key, struct{}] {
	bills := derive.NewCollector[string, policyCost](e, "namespace's bill")
	refused := derive.NewSet[objects.Key](e, "policy over budget")
	derive.Each(policies, "policy's cost", func(r *derive.Run, key objects.Key, p objects.Policy) {
		if p.Tier == objects.NamespaceTier {
			bills.Emit(r, key.Namespace, billOf(r, key, p))
		}
	})
	derive.Each(derive.Merge(bills, overBudget), "policy over budget", func(r *derive.Run, _ string, keys []objects.Key) {
		for _, key := range keys {
			refused.Add(r, key)
		}
	})
	return derive.Distinct(refused)
}

func overBudget(_ string, cheapestFirst []policyCost) (policies []objects.Key, _ error) {
	left, paid := namespaceBudget, map[podset.ID]bool{}
	for _, b := range cheapestFirst {
		for _, s := range b.selectors {
			if paid[s.set] {
				b.cost -= s.cost
			}
		}
		if b.cost > left {
			policies = append(policies, b.policy)
			continue
		}
		left -= b.cost
		for _, s := range b.selectors {
			paid[s.set] = true
		}
	}
	return policies, nil
}
