package controller

import (
	"cmp"
	"net/netip"
	"slices"

	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
)

// An egressAddress is one address of an EgressIP, and where it was last.
type egressAddress struct {
	identity
	objects.Tenure
	// isRouted means that BGP announces it, so it need not be in a Node's network.
	isRouted bool
}

type egressIPs struct {
	*controller
	custom[objects.EgressIPSpec, objects.EgressIPResult]
	selected   selection
	addresses  *derive.Table[netip.Addr, egressAddress]
	wanted     *derive.Index[all, netip.Addr, egressAddress]
	assignable *derive.Index[all, string, host]
	// lessees holds the Service of each address that a pool has given out.
	lessees *derive.Table[netip.Addr, objects.Key]
}

// openEgressIPs leaves an address with the object that has it, or else gives it to the oldest.
func (c *controller) openEgressIPs(lessees *derive.Table[netip.Addr, objects.Key]) *egressIPs {
	e := &egressIPs{controller: c, custom: readCustom[objects.EgressIPSpec, objects.EgressIPResult](c.feed, objects.KindEgressIP)}
	e.lessees = lessees
	bids := derive.NewCollector[netip.Addr, egressAddress](c.engine, "egress address")
	e.selected = selectPods(c, e.specs, func(s objects.EgressIPSpec) []objects.PodSet { return []objects.PodSet{s.Pods()} })
	derive.Each(e.specs, "egress address", func(r *derive.Run, key objects.Key, a accepted[objects.EgressIPSpec]) {
		o, _ := e.objects.Get(r, key)
		for _, ip := range a.spec.Addresses() {
			bid := egressAddress{a.identity, objects.Tenure{IP: ip}, o.Announcement() != objects.NotAnnounced}
			if at := slices.IndexFunc(o.Status.Result.Items, func(t objects.Tenure) bool { return t.IP == ip }); at >= 0 {
				bid.Tenure = o.Status.Result.Items[at]
			}
			bids.Emit(r, ip, bid)
		}
	})
	e.addresses = derive.Merge(bids, func(_ netip.Addr, list []egressAddress) (egressAddress, error) {
		return slices.MinFunc(list, func(a, b egressAddress) int {
			return cmp.Or(rank(a.Node == "")-rank(b.Node == ""), a.compare(b.identity))
		}), nil
	})
	e.wanted = derive.NewIndex(e.addresses, func(netip.Addr, egressAddress) (all, bool) { return all{}, true })
	e.assignable = derive.NewIndex(c.hosts, func(_ string, h host) (all, bool) { _, ok := h.labels[objects.EgressLabel]; return all{}, ok })
	derive.Each(c.hosts, "egress Node", func(r *derive.Run, name string, h host) {
		if _, ok := h.labels[objects.EgressLabel]; ok && e.wanted.Count(r, all{}) > 0 {
			c.targets.Emit(r, all{}, target{name, true})
		}
	})
	return e
}

// nodesFor returns the Nodes that could hold an address, or why none can.
func (e *egressIPs) nodesFor(r *derive.Run, a egressAddress) (nodes []string, _ refusal) {
	if owner, _, isTaken := e.hostsByAddress.First(r, a.IP); isTaken {
		return nil, refuse(objects.ReasonAddressInUse, "%v is the address of the Node %s", a.IP, owner.Right)
	}
	if lessee, isLeased := e.lessees.Get(r, a.IP); isLeased {
		return nil, refuse(objects.ReasonAddressInUse, "%v is an address of the %v", a.IP, lessee)
	}
	for _, name := range e.assignable.Keys(r, all{}) {
		h, _ := e.hosts.Get(r, name)
		if len(inFamily(h.hops, lflow.FamilyOf(a.IP))) > 0 && (a.isRouted || slices.ContainsFunc(h.networks, func(p netip.Prefix) bool { return p.Contains(a.IP) })) {
			nodes = append(nodes, name)
		}
	}
	return nodes, refuse(objects.ReasonNoGateway, "no Node is left for %v: it needs one with the label %s, a network that contains it, an address of its IP family on %s, and no other address of this object",
		a.IP, objects.EgressLabel, objects.JoinSubnet)
}

// assign moves an address only from a Node that is more in doubt than another, and then to the least loaded.
func (e *egressIPs) assign(r *derive.Run, tenures *derive.Collector[objects.Key, objects.Tenure]) {
	if e.isZone() {
		for _, a := range e.wanted.All(r, all{}) {
			if a.Node != "" {
				tenures.Emit(r, a.key, a.Tenure)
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
	var homeless []egressAddress
	give := func(a egressAddress) {
		load[a.Node], taken[seat{a.key, a.Node, a.IP.Is4()}] = load[a.Node]+1, true
		tenures.Emit(r, a.key, a.Tenure)
	}
	free := func(a egressAddress) []string {
		nodes, _ := e.nodesFor(r, a)
		return e.soundest(r, nodes, true)
	}
	for _, ip := range e.wanted.Keys(r, all{}) {
		if a, _ := e.addresses.Get(r, ip); slices.Contains(free(a), a.Node) && !taken[seat{a.key, a.Node, ip.Is4()}] {
			give(a)
		} else {
			homeless = append(homeless, a)
		}
	}
	for _, a := range homeless {
		if nodes := slices.DeleteFunc(free(a), func(node string) bool { return taken[seat{a.key, node, a.IP.Is4()}] }); len(nodes) > 0 {
			a.Node, a.Term = slices.MinFunc(nodes, func(x, y string) int { return load[x] - load[y] }), max(a.Term+1, a.created.UnixMilli())
			give(a)
		}
	}
}

// claimPods returns what is left to declare once each Pod has its exit.
func (e *egressIPs) claimPods() (finish func()) {
	assigned := derive.NewCollector[objects.Key, objects.Tenure](e.engine, "tenure")
	derive.Each(e.once, "tenures", func(r *derive.Run, _ all, _ struct{}) { e.assign(r, assigned) })
	tenures := derive.Merge(assigned, func(_ objects.Key, list []objects.Tenure) ([]objects.Tenure, error) { return list, nil })
	served := derive.NewSet[derive.Pair[objects.Key, lflow.Family]](e.engine, "EgressIP's family")
	here := derive.Map(tenures, "EgressIP's family", func(r *derive.Run, key objects.Key, list []objects.Tenure) (struct{}, bool) {
		for _, t := range list {
			served.Add(r, derive.Pair[objects.Key, lflow.Family]{Left: key, Right: lflow.FamilyOf(t.IP)})
		}
		return struct{}{}, slices.ContainsFunc(list, func(t objects.Tenure) bool { return e.covers(t.Node) })
	})
	families := derive.Distinct(served)
	eachMatch(e.selected, e.podMatches, "EgressIP's Pod", func(r *derive.Run, s selector, pod objects.Key) {
		a, _ := e.specs.Get(r, s.owner)
		e.claim(r, pod, objects.DefaultVpc, exit{identity: a.identity, priority: viaEgressIP}, here.Has(r, s.owner), func(f lflow.Family) bool {
			return families.Has(r, derive.Pair[objects.Key, lflow.Family]{Left: s.owner, Right: f})
		})
	})
	return func() {
		e.custom.declareStatus(e.controller, func(r *derive.Run, p *report[objects.EgressIPSpec, objects.EgressIPResult]) {
			if p.Result.Items, _ = tenures.Get(r, p.key); p.InForce != nil {
				p.state = e.explain(r, p.key, p.InForce.Addresses(), p.Result.Items)
				e.addWays(r, p.key, p.Result.Items)
			}
		})
	}
}

func (e *egressIPs) explain(r *derive.Run, key objects.Key, wanted []netip.Addr, tenures []objects.Tenure) refusal {
	for _, ip := range wanted {
		if a, _ := e.addresses.Get(r, ip); a.key != key {
			return refuse(objects.ReasonConflict, "%v has the address %v", a.key, ip)
		} else if !slices.ContainsFunc(tenures, func(t objects.Tenure) bool { return t.IP == ip }) {
			_, why := e.nodesFor(r, a)
			return why
		}
	}
	return refusal{}
}

func (e *egressIPs) addWays(r *derive.Run, key objects.Key, tenures []objects.Tenure) {
	for _, g := range e.crowds.Keys(r, key) {
		var hops, ips []netip.Addr
		for _, t := range tenures {
			if h, _ := e.hosts.Get(r, t.Node); lflow.FamilyOf(t.IP) == g.family {
				hops, ips = append(hops, inFamily(h.hops, g.family)...), append(ips, t.IP)
			}
		}
		e.addWay(r, way{objects.DefaultVpc, key, viaEgressIP, "the address " + objects.JoinAddrs(ips)}, g.match(), hops...)
	}
}
