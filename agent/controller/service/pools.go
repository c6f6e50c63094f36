package service

import (
	"cmp"
	"net/netip"
	"slices"

	"go4.org/netipx"

	"kiln/agent/controller/hosts"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/ipam"
	"kiln/agent/objects"
	"kiln/agent/objects/admit"
	"kiln/agent/objects/feed"
)

// A balancerPool is one that has a valid spec.
type balancerPool struct {
	status.Seniority
	objects.BalancerPoolSpec
	isTerminating bool
	// ranges are its addresses, without those of Subnets and of earlier pools. overlap names the first of these.
	ranges  []netipx.IPRange
	overlap status.Refusal
}

// A poolList has the oldest pool first, and those that are deleted last. No two have an address in common.
type poolList []balancerPool

// A takenRange is addresses that a pool must leave to their owner.
type takenRange struct {
	owner string
	set   *netipx.IPSet
}

func (p balancerPool) has(ip netip.Addr) bool {
	return slices.ContainsFunc(p.ranges, func(r netipx.IPRange) bool { return r.Contains(ip) })
}

func (p balancerPool) hasFamily(is4 bool) bool {
	return slices.ContainsFunc(p.ranges, func(r netipx.IPRange) bool { return r.From().Is4() == is4 })
}

func (l poolList) find(is func(balancerPool) bool) (balancerPool, bool) {
	at := slices.IndexFunc(l, is)
	if at < 0 {
		return balancerPool{}, false
	}
	return l[at], true
}

func (l poolList) named(name string) (balancerPool, bool) {
	return l.find(func(p balancerPool) bool { return p.Key.Name == name })
}

func (l poolList) containing(ip netip.Addr) (balancerPool, bool) {
	return l.find(func(p balancerPool) bool { return p.has(ip) })
}

// Pools is the LoadBalancerPools, and the leases that the store records.
type Pools struct {
	kind status.Kind[objects.BalancerPoolSpec, objects.BalancerPoolResult]
	list *derive.Table[rows.Only, poolList]
	// recorded is the leases as the store has them, and Lessees the Service of each of their addresses.
	recorded *derive.Table[objects.Key, []admit.Lease]
	Lessees  *derive.Table[netip.Addr, objects.Key]
	// members holds the Nodes that each pool selects.
	members    *derive.Table[string, []string]
	byProvider *derive.Index[string, string, *objects.Layout]

	engine      *derive.Engine
	feed        *feed.Feed
	hasRuntime  bool
	serviceCIDR []netip.Prefix
	ipObjects   *derive.Table[objects.Key, *objects.IP]
	layouts     *derive.Table[string, *objects.Layout]
	hostsByName *derive.Table[string, hosts.Host]
	watchlist   *hosts.Watchlist
}

func newPools(engine *derive.Engine, feed *feed.Feed, hasRuntime bool, serviceCIDR []netip.Prefix,
	ipObjects *derive.Table[objects.Key, *objects.IP], layouts *derive.Table[string, *objects.Layout],
	hostsByName *derive.Table[string, hosts.Host], watchlist *hosts.Watchlist,
) *Pools {
	b := &Pools{
		engine: engine, feed: feed, hasRuntime: hasRuntime, serviceCIDR: serviceCIDR, ipObjects: ipObjects, layouts: layouts,
		hostsByName: hostsByName, watchlist: watchlist,
	}
	b.kind = status.Read[objects.BalancerPoolSpec, objects.BalancerPoolResult](b.feed, objects.KindBalancerPool)
	b.byProvider = derive.NewIndex(layouts, func(_ string, l *objects.Layout) (string, bool) { return l.Provider, l.Provider != "" })
	b.declareList()
	b.recorded = admit.Leases(b.engine, b.ipObjects)
	lessees := derive.NewCollector[netip.Addr, objects.Key](b.engine, "lessee")
	derive.Each(b.recorded, "lessee", func(r *derive.Run, key objects.Key, leases []admit.Lease) {
		for _, l := range leases {
			lessees.Emit(r, l.IP, key)
		}
	})
	// For a moment, an address that passes to another Service may be in two records.
	b.Lessees = derive.Merge(lessees, func(_ netip.Addr, keys []objects.Key) (objects.Key, error) { return keys[0], nil })
	b.declareMembers()
	return b
}

func (b *Pools) all(r *derive.Run) poolList {
	list := b.list.OrZero(r, rows.Only{})
	return list
}

func (b *Pools) declareList() {
	written := derive.Map(b.kind.Specs, "LoadBalancerPool",
		func(r *derive.Run, key objects.Key, a status.Accepted[objects.BalancerPoolSpec]) (balancerPool, bool) {
			o := b.kind.Objects.Must(r, key)
			return balancerPool{Seniority: a.Seniority, BalancerPoolSpec: a.Spec, isTerminating: o.Terminating()}, true
		})
	everyPool := derive.NewIndex(written, func(objects.Key, balancerPool) (rows.Only, bool) { return rows.Only{}, true })
	subnets := derive.NewIndex(b.layouts, func(_ string, l *objects.Layout) (rows.Only, bool) {
		return rows.Only{}, l.Vpc == objects.DefaultVpc
	})
	b.list = derive.Map(rows.Once(b.engine), "LoadBalancerPools", func(r *derive.Run, _ rows.Only, _ struct{}) (list poolList, _ bool) {
		for _, p := range everyPool.All(r, rows.Only{}) {
			list = append(list, p)
		}
		if len(list) == 0 {
			return nil, false
		}
		slices.SortFunc(list, func(x, y balancerPool) int {
			return cmp.Or(derive.Rank(x.isTerminating)-derive.Rank(y.isTerminating), x.CompareAge(y.Seniority))
		})
		var others []takenRange
		for _, name := range subnets.Keys(r, rows.Only{}) {
			l := b.layouts.Must(r, name)
			others = append(others, takenRange{owner: "the Subnet " + name, set: admit.KeptBy(l)})
		}
		// In Kubernetes that setting need not be the API server's. Single cluster addresses are skipped there.
		if !b.hasRuntime {
			others = append(others, takenRange{owner: "service-cidr", set: ipam.SetOfNetworks(b.serviceCIDR)})
		}
		for i, p := range list {
			own := p.Set()
			list[i].ranges, list[i].overlap = withoutTaken(own, others)
			others = append(others, takenRange{owner: "the LoadBalancerPool " + p.Key.Name, set: own})
		}
		return list, true
	})
}

func withoutTaken(own *netipx.IPSet, others []takenRange) (ranges []netipx.IPRange, overlap status.Refusal) {
	var builder netipx.IPSetBuilder
	builder.AddSet(own)
	for _, other := range others {
		if own.Overlaps(other.set) {
			builder.RemoveSet(other.set)
			overlap = cmp.Or(overlap, status.Refuse(objects.ReasonOverlap, "it overlaps %s, and gives out none of those addresses",
				other.owner))
		}
	}
	rest, _ := builder.IPSet()
	return rest.Ranges(), overlap
}

// declareMembers has the Nodes watched that could hold an address.
func (b *Pools) declareMembers() {
	members := derive.NewCollector[string, string](b.engine, "pool's Node")
	derive.Each(b.hostsByName, "pool's Node", func(r *derive.Run, name string, h hosts.Host) {
		if _, isExcluded := h.Labels[objects.ExcludeLabel]; isExcluded {
			return
		}
		for _, p := range b.all(r) {
			if p.NodeSelector.Matches(h.Labels) {
				members.Emit(r, p.Key.Name, name)
				b.watchlist.Watch(r, hosts.Target{Node: name, NeedsAgent: true})
			}
		}
	})
	b.members = derive.Merge(members, func(_ string, names []string) ([]string, error) { return names, nil })
}
