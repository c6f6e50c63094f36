package egress

import (
	"cmp"
	"slices"

	"kiln/agent/controller/endpoint"
	"kiln/agent/controller/hosts"
	"kiln/agent/controller/match"
	"kiln/agent/controller/podset"
	"kiln/agent/controller/routing"
	"kiln/agent/controller/site"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/ipam"
	"kiln/agent/objects"
	"kiln/agent/objects/feed"
	"kiln/datapath/lflow"
)

// routeRequests is the AdminPolicyBasedExternalRoutes, and their selectors.
type routeRequests struct {
	kind    status.Kind[objects.ExternalRouteSpec, objects.ExternalRouteResult]
	senders podset.Selection
	routers podset.Selection

	feed        *feed.Feed
	podRequests *podset.Requests
}

func newRouteRequests(feed *feed.Feed, podRequests *podset.Requests) *routeRequests {
	e := &routeRequests{feed: feed, podRequests: podRequests}
	e.kind = status.Read[objects.ExternalRouteSpec, objects.ExternalRouteResult](e.feed, objects.KindExternalRoute)
	e.senders = podset.SelectPods(e.podRequests, e.kind.Specs, func(s objects.ExternalRouteSpec) []objects.PodSet {
		return []objects.PodSet{s.Pods()}
	})
	e.routers = podset.SelectPods(e.podRequests, e.kind.Specs, func(s objects.ExternalRouteSpec) (sets []objects.PodSet) {
		for _, hop := range s.NextHops.Dynamic {
			sets = append(sets, hop.Pods())
		}
		return sets
	})
	return e
}

// routeHops is the next hops of the external routes.
type routeHops struct {
	conflicts *derive.Table[objects.Key, status.Refusal]
	byRoute   *derive.Table[objects.Key, []objects.NextHop]

	engine           *derive.Engine
	site             site.Site
	nodes            *derive.Table[string, *objects.Node]
	presentEndpoints *derive.Table[objects.Key, *endpoint.Endpoint]
	namespaceLabels  *derive.Table[string, match.Labelled]
	members          *derive.Table[objects.Key, endpoint.Member]
	externalRoutes   *routeRequests
	podMatches       match.Answers[objects.Key]
	claims           *podClaims
}

// newRouteHops leads each Pod to its own host, which chooses among the next hops.
func newRouteHops(engine *derive.Engine, site site.Site, nodes *derive.Table[string, *objects.Node],
	presentEndpoints *derive.Table[objects.Key, *endpoint.Endpoint], namespaceLabels *derive.Table[string, match.Labelled],
	members *derive.Table[objects.Key, endpoint.Member], externalRoutes *routeRequests, podMatches match.Answers[objects.Key],
	claims *podClaims,
) *routeHops {
	e := &routeHops{
		engine: engine, site: site, nodes: nodes, presentEndpoints: presentEndpoints, namespaceLabels: namespaceLabels, members: members,
		externalRoutes: externalRoutes, podMatches: podMatches, claims: claims,
	}
	e.conflicts = e.declareConflicts()
	e.byRoute = e.declareHops()
	match.EachMatch(e.externalRoutes.senders, e.podMatches, "routed Pod", func(r *derive.Run, s podset.Selector, pod objects.Key) {
		a := e.externalRoutes.kind.Specs.OrZero(r, s.Owner)
		list := e.byRoute.OrZero(r, s.Owner)
		if m := e.members.OrZero(r, pod); !e.conflicts.Has(r, s.Owner) && m.Node != "" {
			e.claims.claim(r, pod, objects.DefaultVpc, Claim{Seniority: a.Seniority, priority: routing.ViaExternalRoute, node: m.Node},
				false, func(f lflow.Family) bool {
					return slices.ContainsFunc(list, func(hop objects.NextHop) bool { return lflow.FamilyOf(hop.IP) == f })
				})
		}
	})
	return e
}

// declareConflicts refuses a policy that shares a namespace with an older one.
func (e *routeHops) declareConflicts() *derive.Table[objects.Key, status.Refusal] {
	namespaces := match.NewMatcher(e.engine)
	askers := derive.NewSet[match.Question[objects.Key]](e.engine, "routed namespaces")
	derive.Each(e.externalRoutes.kind.Specs, "routed namespaces",
		func(r *derive.Run, key objects.Key, a status.Accepted[objects.ExternalRouteSpec]) {
			askers.Add(r, match.Question[objects.Key]{Query: namespaces.Ask(r, "", a.Spec.Pods().Namespaces), Asker: key})
		})
	bids := derive.NewCollector[string, status.Seniority](e.engine, "routed namespace")
	losses := derive.NewCollector[objects.Key, status.Refusal](e.engine, "lost namespace")
	match.EachMatch(derive.Distinct(askers), match.Resolve(namespaces, e.namespaceLabels), "routed namespace",
		func(r *derive.Run, key objects.Key, namespace string) {
			a := e.externalRoutes.kind.Specs.OrZero(r, key)
			bids.Emit(r, namespace, a.Seniority)
		})
	derive.Each(derive.Merge(bids, func(_ string, list []status.Seniority) ([]status.Seniority, error) {
		return slices.SortedFunc(slices.Values(list), status.Seniority.CompareAge), nil
	}),
		"lost namespace", func(r *derive.Run, namespace string, list []status.Seniority) {
			for _, loser := range list[1:] {
				losses.Emit(r, loser.Key, status.Refuse(objects.ReasonConflict, "the policy %s has the namespace %s already",
					list[0].Key.Name, namespace))
			}
		})
	return derive.Merge(losses, func(_ objects.Key, list []status.Refusal) (status.Refusal, error) { return list[0], nil })
}

func (e *routeHops) declareHops() *derive.Table[objects.Key, []objects.NextHop] {
	hops := derive.NewCollector[objects.Key, objects.NextHop](e.engine, "next hop")
	derive.Each(e.externalRoutes.kind.Specs, "static next hop",
		func(r *derive.Run, key objects.Key, a status.Accepted[objects.ExternalRouteSpec]) {
			list := a.Spec.StaticHops()
			if !e.site.Decides {
				list = e.externalRoutes.kind.LastResult(r, key).NextHops
			}
			for _, hop := range list {
				hops.Emit(r, key, hop)
			}
		})
	match.EachMatch(e.externalRoutes.routers, e.podMatches, "dynamic next hop", func(r *derive.Run, s podset.Selector, key objects.Key) {
		if !e.site.Decides {
			return
		}
		a := e.externalRoutes.kind.Specs.OrZero(r, s.Owner)
		dynamic := a.Spec.NextHops.Dynamic[s.Index]
		pod := e.presentEndpoints.Must(r, key).Object.(*objects.Pod)
		ips := pod.AddressesOn(dynamic.Attachment)
		if node, ok := e.nodes.Get(r, pod.Spec.NodeName); ok && dynamic.Attachment == "" {
			ips = node.Addresses()
		}
		for _, ip := range ips {
			if !pod.Terminating() {
				hops.Emit(r, s.Owner, objects.NextHop{IP: ip, BFD: dynamic.BFD})
			}
		}
	})
	return derive.Merge(hops, func(_ objects.Key, list []objects.NextHop) ([]objects.NextHop, error) {
		list = slices.SortedFunc(slices.Values(list), func(a, b objects.NextHop) int {
			return cmp.Or(a.IP.Compare(b.IP), derive.Rank(b.BFD)-derive.Rank(a.BFD))
		})
		return slices.CompactFunc(list, func(a, b objects.NextHop) bool { return a.IP == b.IP }), nil
	})
}

// routeWays leads the Pods of external routes to their hosts.
type routeWays struct {
	hostsByName    *derive.Table[string, hosts.Host]
	routes         *routing.Routes
	statuses       *status.Writer
	externalRoutes *routeRequests
	routeHops      *routeHops
	exits          *Exits
}

func declareRouteWays(hostsByName *derive.Table[string, hosts.Host], routes *routing.Routes, statuses *status.Writer,
	externalRoutes *routeRequests, routeHops *routeHops, exits *Exits,
) {
	e := &routeWays{
		hostsByName: hostsByName, routes: routes, statuses: statuses, externalRoutes: externalRoutes, routeHops: routeHops, exits: exits,
	}
	e.externalRoutes.kind.DeclareStatus(e.statuses,
		func(r *derive.Run, p *status.Report[objects.ExternalRouteSpec, objects.ExternalRouteResult]) {
			p.State = e.routeHops.conflicts.OrZero(r, p.Key)
			if !p.State.IsRefused() {
				p.Result.NextHops = e.routeHops.byRoute.OrZero(r, p.Key)
			}
			if len(p.Result.NextHops) == 0 {
				p.State = cmp.Or(p.State, status.Refuse(objects.ReasonNoGateway, "its selectors find no next hop"))
			}
			p.Result.Outcome = p.Outcome("Success", "Fail")
		})
	derive.Each(e.exits.senderGroups, "way to next hops", func(r *derive.Run, g senderGroup, _ struct{}) {
		if g.owner.Kind == objects.KindExternalRoute {
			h := e.hostsByName.OrZero(r, g.node)
			e.routes.AddWay(r, routing.Way{
				Vpc: objects.DefaultVpc, Owner: g.owner, Priority: routing.ViaExternalRoute, Words: "its next hops, from " + g.node,
			}, g.match(), ipam.InFamily(h.Hops, g.family)...)
		}
	})
}
