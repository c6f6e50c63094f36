package egress

import (
	"cmp"
	"net/netip"
	"slices"

	"kiln/agent/controller/beside"
	"kiln/agent/controller/hosts"
	"kiln/agent/controller/match"
	"kiln/agent/controller/podset"
	"kiln/agent/controller/routing"
	"kiln/agent/controller/site"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/ipam"
	"kiln/agent/objects"
	"kiln/agent/objects/feed"
	"kiln/datapath/lflow"
)

// An Address is one address of an EgressIP, and where it was last.
type Address struct {
	status.Seniority
	objects.Tenure
	// isRouted means that BGP announces it, so it need not be in a Node's network.
	isRouted bool
}

// IPRequests is the EgressIPs, and whose each address is.
type IPRequests struct {
	kind       status.Kind[objects.EgressIPSpec, objects.EgressIPResult]
	selected   podset.Selection
	Addresses  *derive.Table[netip.Addr, Address]
	wanted     *derive.Index[rows.Only, netip.Addr, Address]
	assignable *derive.Index[rows.Only, string, hosts.Host]

	engine      *derive.Engine
	feed        *feed.Feed
	nodeHosts   *hosts.Hosts
	podRequests *podset.Requests
	watchlist   *hosts.Watchlist
	lessees     *derive.Table[netip.Addr, objects.Key]
}

// newIPRequests leaves an address with the object that has it, or else gives it to the oldest.
func newIPRequests(engine *derive.Engine, feed *feed.Feed, nodeHosts *hosts.Hosts, podRequests *podset.Requests, watchlist *hosts.Watchlist,
	lessees *derive.Table[netip.Addr, objects.Key],
) *IPRequests {
	e := &IPRequests{engine: engine, feed: feed, nodeHosts: nodeHosts, podRequests: podRequests, watchlist: watchlist, lessees: lessees}
	e.kind = status.Read[objects.EgressIPSpec, objects.EgressIPResult](e.feed, objects.KindEgressIP)
	bids := derive.NewCollector[netip.Addr, Address](e.engine, "egress address")
	e.selected = podset.SelectPods(e.podRequests, e.kind.Specs, func(s objects.EgressIPSpec) []objects.PodSet {
		return []objects.PodSet{s.Pods()}
	})
	derive.Each(e.kind.Specs, "egress address", func(r *derive.Run, key objects.Key, a status.Accepted[objects.EgressIPSpec]) {
		o := e.kind.Objects.Must(r, key)
		for _, ip := range a.Spec.Addresses() {
			bid := Address{Seniority: a.Seniority, Tenure: objects.Tenure{IP: ip}, isRouted: o.Announcement() != objects.NotAnnounced}
			if at := slices.IndexFunc(o.Status.Result.Items, func(t objects.Tenure) bool { return t.IP == ip }); at >= 0 {
				bid.Tenure = o.Status.Result.Items[at]
			}
			bids.Emit(r, ip, bid)
		}
	})
	e.Addresses = derive.Merge(bids, func(_ netip.Addr, list []Address) (Address, error) {
		return slices.MinFunc(list, func(a, b Address) int {
			return cmp.Or(derive.Rank(a.Node == "")-derive.Rank(b.Node == ""), a.CompareAge(b.Seniority))
		}), nil
	})
	e.wanted = derive.NewIndex(e.Addresses, func(netip.Addr, Address) (rows.Only, bool) { return rows.Only{}, true })
	e.assignable = derive.NewIndex(e.nodeHosts.ByName, func(_ string, h hosts.Host) (rows.Only, bool) {
		_, ok := h.Labels[objects.EgressLabel]
		return rows.Only{}, ok
	})
	derive.Each(e.nodeHosts.ByName, "egress Node", func(r *derive.Run, name string, h hosts.Host) {
		if _, ok := h.Labels[objects.EgressLabel]; ok && e.wanted.Count(r, rows.Only{}) > 0 {
			e.watchlist.Watch(r, hosts.Target{Node: name, NeedsAgent: true})
		}
	})
	return e
}

// nodesFor returns the Nodes that could hold an address, or why none can.
func (e *IPRequests) nodesFor(r *derive.Run, a Address) (nodes []string, _ status.Refusal) {
	if owner, _, isTaken := e.nodeHosts.ByAddress.First(r, a.IP); isTaken {
		return nil, status.Refuse(objects.ReasonAddressInUse, "%v is the address of the Node %s", a.IP, owner.Right)
	}
	if lessee, isLeased := e.lessees.Get(r, a.IP); isLeased {
		return nil, status.Refuse(objects.ReasonAddressInUse, "%v is an address of the %v", a.IP, lessee)
	}
	for _, name := range e.assignable.Keys(r, rows.Only{}) {
		h := e.nodeHosts.ByName.OrZero(r, name)
		if len(ipam.InFamily(h.Hops, lflow.FamilyOf(a.IP))) > 0 &&
			(a.isRouted || slices.ContainsFunc(h.Networks, func(p netip.Prefix) bool { return p.Contains(a.IP) })) {
			nodes = append(nodes, name)
		}
	}
	return nodes, status.Refuse(objects.ReasonNoGateway, "no Node is left for %v: it needs one with the label %s, "+
		"a network that contains it, an address of its IP family on %s, and no other address of this object",
		a.IP, objects.EgressLabel, objects.JoinSubnet)
}

// ipPlacement is the Node of each egress address.
type ipPlacement struct {
	// tenures holds the Node of each address, by EgressIP.
	tenures *derive.Table[objects.Key, []objects.Tenure]

	engine     *derive.Engine
	site       site.Site
	egressIPs  *IPRequests
	podMatches match.Answers[objects.Key]
	liveness   *hosts.Liveness
	claims     *podClaims
}

func newIPPlacement(engine *derive.Engine, site site.Site, egressIPs *IPRequests, podMatches match.Answers[objects.Key],
	liveness *hosts.Liveness, claims *podClaims,
) *ipPlacement {
	e := &ipPlacement{engine: engine, site: site, egressIPs: egressIPs, podMatches: podMatches, liveness: liveness, claims: claims}
	assigned := derive.NewCollector[objects.Key, objects.Tenure](e.engine, "tenure")
	derive.Each(rows.Once(e.engine), "tenures", func(r *derive.Run, _ rows.Only, _ struct{}) { e.assign(r, assigned) })
	e.tenures = derive.Merge(assigned, func(_ objects.Key, list []objects.Tenure) ([]objects.Tenure, error) { return list, nil })
	type servedFamily struct {
		owner  objects.Key
		family lflow.Family
	}
	served := derive.NewSet[servedFamily](e.engine, "EgressIP's family")
	here := derive.Map(e.tenures, "EgressIP's family", func(r *derive.Run, key objects.Key, list []objects.Tenure) (struct{}, bool) {
		for _, t := range list {
			served.Add(r, servedFamily{owner: key, family: lflow.FamilyOf(t.IP)})
		}
		return struct{}{}, slices.ContainsFunc(list, func(t objects.Tenure) bool { return e.site.Covers(t.Node) })
	})
	families := derive.Distinct(served)
	match.EachMatch(e.egressIPs.selected, e.podMatches, "EgressIP's Pod", func(r *derive.Run, s podset.Selector, pod objects.Key) {
		a := e.egressIPs.kind.Specs.OrZero(r, s.Owner)
		e.claims.claim(r, pod, objects.DefaultVpc, Claim{Seniority: a.Seniority, priority: routing.ViaEgressIP}, here.Has(r, s.Owner),
			func(f lflow.Family) bool {
				return families.Has(r, servedFamily{owner: s.Owner, family: f})
			})
	})
	return e
}

// assign moves an address only from a Node that is more in doubt than another, and then to the least loaded.
func (e *ipPlacement) assign(r *derive.Run, tenures *derive.Collector[objects.Key, objects.Tenure]) {
	if !e.site.Decides {
		for _, a := range e.egressIPs.wanted.All(r, rows.Only{}) {
			if a.Node != "" {
				tenures.Emit(r, a.Key, a.Tenure)
			}
		}
		return
	}
	type seat struct {
		owner objects.Key
		node  string
		is4   bool
	}
	load, taken := map[string]int{}, map[seat]bool{}
	var homeless []Address
	give := func(a Address) {
		load[a.Node], taken[seat{owner: a.Key, node: a.Node, is4: a.IP.Is4()}] = load[a.Node]+1, true
		tenures.Emit(r, a.Key, a.Tenure)
	}
	free := func(a Address) []string {
		nodes, _ := e.egressIPs.nodesFor(r, a)
		return e.liveness.Healthiest(r, nodes, true)
	}
	for _, ip := range e.egressIPs.wanted.Keys(r, rows.Only{}) {
		if a := e.egressIPs.Addresses.OrZero(r, ip); slices.Contains(free(a), a.Node) &&
			!taken[seat{owner: a.Key, node: a.Node, is4: ip.Is4()}] {
			give(a)
		} else {
			homeless = append(homeless, a)
		}
	}
	for _, a := range homeless {
		if nodes := slices.DeleteFunc(free(a), func(node string) bool {
			return taken[seat{owner: a.Key, node: node, is4: a.IP.Is4()}]
		}); len(nodes) > 0 {
			a.Node = slices.MinFunc(nodes, func(x, y string) int { return load[x] - load[y] })
			a.Term = max(a.Term+1, a.Created.UnixMilli())
			give(a)
		}
	}
}

// ipWays leads the Pods of EgressIPs out.
type ipWays struct {
	hostsByName *derive.Table[string, hosts.Host]
	routes      *routing.Routes
	statuses    *status.Writer
	egressIPs   *IPRequests
	ipPlacement *ipPlacement
	exits       *Exits
}

func declareIPWays(hostsByName *derive.Table[string, hosts.Host], routes *routing.Routes, statuses *status.Writer, egressIPs *IPRequests,
	ipPlacement *ipPlacement, exits *Exits, shares *beside.Shares,
) {
	e := &ipWays{hostsByName: hostsByName, routes: routes, statuses: statuses, egressIPs: egressIPs, ipPlacement: ipPlacement, exits: exits}
	e.egressIPs.kind.DeclareStatus(e.statuses, func(r *derive.Run, p *status.Report[objects.EgressIPSpec, objects.EgressIPResult]) {
		p.Result.Items = e.ipPlacement.tenures.OrZero(r, p.Key)
		if p.InForce != nil {
			p.State = e.explain(r, p.Key, p.InForce.Addresses(), p.Result.Items)
			p.State = cmp.Or(p.State, shares.CheckDefaultNetwork(r, "gives its addresses only to"))
			e.addWays(r, p.Key, p.Result.Items)
		}
	})
}

func (e *ipWays) explain(r *derive.Run, key objects.Key, wanted []netip.Addr, tenures []objects.Tenure) status.Refusal {
	for _, ip := range wanted {
		if a := e.egressIPs.Addresses.OrZero(r, ip); a.Key != key {
			return status.Refuse(objects.ReasonConflict, "%v has the address %v", a.Key, ip)
		} else if !slices.ContainsFunc(tenures, func(t objects.Tenure) bool { return t.IP == ip }) {
			_, why := e.egressIPs.nodesFor(r, a)
			return why
		}
	}
	return status.Refusal{}
}

func (e *ipWays) addWays(r *derive.Run, key objects.Key, tenures []objects.Tenure) {
	for _, g := range e.exits.groupsOf.Keys(r, key) {
		var hops, ips []netip.Addr
		for _, t := range tenures {
			if h := e.hostsByName.OrZero(r, t.Node); lflow.FamilyOf(t.IP) == g.family {
				hops = append(hops, ipam.InFamily(h.Hops, g.family)...)
				ips = append(ips, t.IP)
			}
		}
		e.routes.AddWay(r, routing.Way{
			Vpc: objects.DefaultVpc, Owner: key, Priority: routing.ViaEgressIP, Words: "the address " + objects.JoinAddrs(ips),
		}, g.match(), hops...)
	}
}
