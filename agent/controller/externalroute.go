package controller

import (
	"cmp"
	"slices"

	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
)

type externalRoutes struct {
	*controller
	custom[objects.ExternalRouteSpec, objects.ExternalRouteResult]
	senders, routers selection
}

func (c *controller) openExternalRoutes() *externalRoutes {
	e := &externalRoutes{controller: c, custom: readCustom[objects.ExternalRouteSpec, objects.ExternalRouteResult](c.feed, objects.KindExternalRoute)}
	e.senders = selectPods(c, e.specs, func(s objects.ExternalRouteSpec) []objects.PodSet { return []objects.PodSet{s.Pods()} })
	e.routers = selectPods(c, e.specs, func(s objects.ExternalRouteSpec) (sets []objects.PodSet) {
		for _, hop := range s.NextHops.Dynamic {
			sets = append(sets, hop.Pods())
		}
		return sets
	})
	return e
}

// declareConflicts refuses a policy that shares a namespace with an older one.
func (e *externalRoutes) declareConflicts() *derive.Table[objects.Key, refusal] {
	namespaces, askers := e.newMatcher(), derive.NewSet[derive.Pair[query, objects.Key]](e.engine, "routed namespaces")
	derive.Each(e.specs, "routed namespaces", func(r *derive.Run, key objects.Key, a accepted[objects.ExternalRouteSpec]) {
		askers.Add(r, derive.Pair[query, objects.Key]{Left: namespaces.ask(r, "", a.spec.Pods().Namespaces), Right: key})
	})
	bids, losses := derive.NewCollector[string, identity](e.engine, "routed namespace"), derive.NewCollector[objects.Key, refusal](e.engine, "lost namespace")
	eachMatch(askers, resolve(namespaces, e.namespaces), "routed namespace", func(r *derive.Run, key objects.Key, namespace string) {
		a, _ := e.specs.Get(r, key)
		bids.Emit(r, namespace, a.identity)
	})
	derive.Each(derive.Merge(bids, func(_ string, list []identity) ([]identity, error) {
		return slices.SortedFunc(slices.Values(list), identity.compare), nil
	}),
		"lost namespace", func(r *derive.Run, namespace string, list []identity) {
			for _, loser := range list[1:] {
				losses.Emit(r, loser.key, refuse(objects.ReasonConflict, "the policy %s has the namespace %s already", list[0].key.Name, namespace))
			}
		})
	return derive.Merge(losses, func(_ objects.Key, list []refusal) (refusal, error) { return list[0], nil })
}

func (e *externalRoutes) declareHops() *derive.Table[objects.Key, []objects.NextHop] {
	hops := derive.NewCollector[objects.Key, objects.NextHop](e.engine, "next hop")
	derive.Each(e.specs, "static next hop", func(r *derive.Run, key objects.Key, a accepted[objects.ExternalRouteSpec]) {
		list := a.spec.StaticHops()
		if e.isZone() {
			list = e.last(r, key).NextHops
		}
		for _, hop := range list {
			hops.Emit(r, key, hop)
		}
	})
	eachMatch(e.routers, e.podMatches, "dynamic next hop", func(r *derive.Run, s selector, key objects.Key) {
		if e.isZone() {
			return
		}
		a, _ := e.specs.Get(r, s.owner)
		object, _ := e.present.Get(r, key)
		dynamic, pod := a.spec.NextHops.Dynamic[s.index], object.(*objects.Pod)
		ips := pod.AddressesOn(dynamic.Attachment)
		if node, ok := e.nodes.Get(r, pod.Spec.NodeName); ok && dynamic.Attachment == "" {
			ips = node.Addresses()
		}
		for _, ip := range ips {
			if !pod.Terminating() {
				hops.Emit(r, s.owner, objects.NextHop{IP: ip, BFD: dynamic.BFD})
			}
		}
	})
	return derive.Merge(hops, func(_ objects.Key, list []objects.NextHop) ([]objects.NextHop, error) {
		list = slices.SortedFunc(slices.Values(list), func(a, b objects.NextHop) int { return cmp.Or(a.IP.Compare(b.IP), rank(b.BFD)-rank(a.BFD)) })
		return slices.CompactFunc(list, func(a, b objects.NextHop) bool { return a.IP == b.IP }), nil
	})
}

// claimPods leads each Pod to its own host, which chooses among the next hops.
// It returns what is left to declare once each Pod has its exit.
func (e *externalRoutes) claimPods() (finish func()) {
	conflicts, hops := e.declareConflicts(), e.declareHops()
	eachMatch(e.senders, e.podMatches, "routed Pod", func(r *derive.Run, s selector, pod objects.Key) {
		a, _ := e.specs.Get(r, s.owner)
		list, _ := hops.Get(r, s.owner)
		if m, _ := e.members.Get(r, pod); !conflicts.Has(r, s.owner) && m.node != "" {
			e.claim(r, pod, objects.DefaultVpc, exit{identity: a.identity, priority: viaExternalRoute, node: m.node}, false, func(f lflow.Family) bool {
				return slices.ContainsFunc(list, func(hop objects.NextHop) bool { return lflow.FamilyOf(hop.IP) == f })
			})
		}
	})
	return func() {
		e.custom.declareStatus(e.controller, func(r *derive.Run, p *report[objects.ExternalRouteSpec, objects.ExternalRouteResult]) {
			if p.state, _ = conflicts.Get(r, p.key); p.state.reason == "" {
				p.Result.NextHops, _ = hops.Get(r, p.key)
			}
			if len(p.Result.NextHops) == 0 {
				p.state = cmp.Or(p.state, refuse(objects.ReasonNoGateway, "its selectors find no next hop"))
			}
			p.Result.Outcome = p.outcome("Success", "Fail")
		})
		derive.Each(e.crowded, "way to next hops", func(r *derive.Run, g crowd, _ struct{}) {
			if g.owner.Kind == objects.KindExternalRoute {
				h, _ := e.hosts.Get(r, g.node)
				e.addWay(r, way{objects.DefaultVpc, g.owner, viaExternalRoute, "its next hops, from " + g.node}, g.match(), inFamily(h.hops, g.family)...)
			}
		})
	}
}
