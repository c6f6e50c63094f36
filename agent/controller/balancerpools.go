package controller

import (
	"cmp"
	"fmt"
	"math/big"
	"net/netip"
	"slices"

	"go4.org/netipx"

	"kiln/agent/derive"
	"kiln/agent/ipam"
	"kiln/agent/objects"
	"kiln/agent/objects/admit"
)

// A balancerPool is one that has a valid spec.
type balancerPool struct {
	identity
	objects.BalancerPoolSpec
	isTerminating bool
	// ranges are its addresses, without those of Subnets and of earlier pools. overlap names the first of these.
	ranges  []netipx.IPRange
	overlap refusal
}

func (p balancerPool) has(ip netip.Addr) bool {
	return slices.ContainsFunc(p.ranges, func(r netipx.IPRange) bool { return r.Contains(ip) })
}

func (p balancerPool) hasFamily(is4 bool) bool {
	return slices.ContainsFunc(p.ranges, func(r netipx.IPRange) bool { return r.From().Is4() == is4 })
}

// A poolList has the oldest pool first, and those that are deleted last. No two have an address in common.
type poolList []balancerPool

func (l poolList) find(is func(balancerPool) bool) (balancerPool, bool) {
	at := slices.IndexFunc(l, is)
	if at < 0 {
		return balancerPool{}, false
	}
	return l[at], true
}

func (l poolList) named(name string) (balancerPool, bool) {
	return l.find(func(p balancerPool) bool { return p.key.Name == name })
}

func (l poolList) containing(ip netip.Addr) (balancerPool, bool) {
	return l.find(func(p balancerPool) bool { return p.has(ip) })
}

// A poolFamily is the addresses of one IP family in a pool.
type poolFamily struct {
	pool string
	is4  bool
}

// balancerPools gives Services of the type LoadBalancer their addresses, and those their Nodes.
type balancerPools struct {
	*controller
	custom[objects.BalancerPoolSpec, objects.BalancerPoolResult]
	list *derive.Table[all, poolList]
	// recorded is the leases as the store has them, and lessees the Service of each of their addresses.
	recorded *derive.Table[objects.Key, []admit.Lease]
	lessees  *derive.Table[netip.Addr, objects.Key]
	// members holds the Nodes that each pool selects.
	members *derive.Table[string, []string]

	// skipped holds why some addresses of the pools are not given out.
	skipped    *derive.Table[netip.Addr, string]
	poolSpaces *derive.Table[poolFamily, ipam.Space]
	// occupied holds the addresses that are skipped or recorded.
	occupied *derive.Index[poolFamily, netip.Addr, poolFamily]
	hasRoom  *derive.Table[poolFamily, struct{}]
}

// openBalancerPools comes before declareLiveness, as it names Nodes to be watched.
func (c *controller) openBalancerPools() *balancerPools {
	b := &balancerPools{controller: c}
	b.custom = readCustom[objects.BalancerPoolSpec, objects.BalancerPoolResult](c.feed, objects.KindBalancerPool)
	b.declareList()
	b.recorded = admit.Leases(c.engine, c.ips)
	lessees := derive.NewCollector[netip.Addr, objects.Key](c.engine, "lessee")
	derive.Each(b.recorded, "lessee", func(r *derive.Run, key objects.Key, leases []admit.Lease) {
		for _, l := range leases {
			lessees.Emit(r, l.IP, key)
		}
	})
	// For a moment, an address that passes to another Service may be in two records.
	b.lessees = derive.Merge(lessees, func(_ netip.Addr, keys []objects.Key) (objects.Key, error) { return keys[0], nil })
	b.declareMembers()
	return b
}

func (b *balancerPools) pools(r *derive.Run) poolList {
	list, _ := b.list.Get(r, all{})
	return list
}

func (b *balancerPools) declareList() {
	written := derive.Map(b.specs, "LoadBalancerPool",
		func(r *derive.Run, key objects.Key, a accepted[objects.BalancerPoolSpec]) (balancerPool, bool) {
			o, _ := b.objects.Get(r, key)
			return balancerPool{identity: a.identity, BalancerPoolSpec: a.spec, isTerminating: o.Terminating()}, true
		})
	everyPool := derive.NewIndex(written, func(objects.Key, balancerPool) (all, bool) { return all{}, true })
	subnets := derive.NewIndex(b.layouts, func(_ string, l *objects.Layout) (all, bool) { return all{}, l.Vpc == objects.DefaultVpc })
	b.list = derive.Map(b.once, "LoadBalancerPools", func(r *derive.Run, _ all, _ struct{}) (list poolList, _ bool) {
		for _, p := range everyPool.All(r, all{}) {
			list = append(list, p)
		}
		if len(list) == 0 {
			return nil, false
		}
		slices.SortFunc(list, func(x, y balancerPool) int {
			return cmp.Or(rank(x.isTerminating)-rank(y.isTerminating), x.compare(y.identity))
		})
		var others []territory
		for _, name := range subnets.Keys(r, all{}) {
			l, _ := b.layouts.Get(r, name)
			others = append(others, territory{owner: "the Subnet " + name, set: admit.KeptBy(l)})
		}
		// In Kubernetes that setting need not be the API server's. Single cluster addresses are skipped there.
		if !b.hasRuntime {
			others = append(others, territory{owner: "service-cidr", set: setOfNetworks(b.ServiceCIDR)})
		}
		for i, p := range list {
			own := p.Set()
			list[i].ranges, list[i].overlap = withoutTerritories(own, others)
			others = append(others, territory{owner: "the LoadBalancerPool " + p.key.Name, set: own})
		}
		return list, true
	})
}

// A territory is addresses that a pool must leave to their owner.
type territory struct {
	owner string
	set   *netipx.IPSet
}

func setOfNetworks(networks []netip.Prefix) *netipx.IPSet {
	var builder netipx.IPSetBuilder
	for _, network := range networks {
		builder.AddPrefix(network)
	}
	set, _ := builder.IPSet()
	return set
}

func withoutTerritories(own *netipx.IPSet, others []territory) (ranges []netipx.IPRange, overlap refusal) {
	var builder netipx.IPSetBuilder
	builder.AddSet(own)
	for _, other := range others {
		if own.Overlaps(other.set) {
			builder.RemoveSet(other.set)
			overlap = cmp.Or(overlap, refuse(objects.ReasonOverlap, "it overlaps %s, and gives out none of those addresses", other.owner))
		}
	}
	rest, _ := builder.IPSet()
	return rest.Ranges(), overlap
}

// declareSkipped finds the single addresses in the pools that something else has.
func (b *balancerPools) declareSkipped(admitted *derive.Table[objects.Key, service], grants *derive.Table[objects.Key, admit.Grant],
	egress *egressIPs,
) {
	causes := derive.NewCollector[netip.Addr, string](b.engine, "skipped address")
	skip := func(r *derive.Run, ip netip.Addr, format string, args ...any) {
		if _, isInPool := b.pools(r).containing(ip); isInPool {
			causes.Emit(r, ip, fmt.Sprintf(format, args...))
		}
	}
	derive.Each(b.nodes, "Node's addresses in pools", func(r *derive.Run, name string, n *objects.Node) {
		if len(b.pools(r)) == 0 {
			return
		}
		encapIP, _ := netip.ParseAddr(n.Annotations[objects.AnnotationEncapIP])
		for _, ip := range append(n.AllAddresses(), encapIP) {
			skip(r, ip, "an address of the Node %s", name)
		}
		for _, network := range n.Networks() {
			if !network.IsSingleIP() {
				skip(r, network.Addr(), "an address of the Node %s", name)
			}
			for _, ip := range edgesOf(network) {
				skip(r, ip, "no host's address in the network %v", network.Masked())
			}
		}
		for _, entry := range admit.ParseEntries(n.Annotations[objects.AnnotationReserved]) {
			skip(r, entry.At.Addr(), "a gateway or a server that the Node %s needs", name)
		}
	})
	derive.Each(egress.addresses, "egress address in a pool", func(r *derive.Run, ip netip.Addr, a egressAddress) {
		if !b.lessees.Has(r, ip) {
			skip(r, ip, "an address of the %v", a.key)
		}
	})
	derive.Each(admitted, "Service's addresses in pools", func(r *derive.Run, key objects.Key, v service) {
		s, _ := b.services.Get(r, key)
		ips := slices.Clone(v.ips)
		if b.hasRuntime && s.HasOtherBalancer() {
			_, balanced := s.ExternalIPs()
			ips = append(ips, balanced...)
		}
		grant, _ := grants.Get(r, key)
		for _, entry := range grant.Held {
			ips = append(ips, entry.At.Addr())
		}
		for _, ip := range slices.Compact(ips) {
			if !b.lessees.Has(r, ip) {
				skip(r, ip, "an address of the %v", key)
			}
		}
	})
	b.skipped = derive.Merge(causes, func(_ netip.Addr, list []string) (string, error) { return list[0], nil })
}

// edgesOf returns the addresses of a network that stand for all of it, or for its routers.
func edgesOf(network netip.Prefix) []netip.Addr {
	switch {
	case network.Bits() >= network.Addr().BitLen()-1:
		return nil
	case network.Addr().Is4():
		return []netip.Addr{network.Masked().Addr(), netipx.PrefixLastIP(network)}
	}
	return []netip.Addr{network.Masked().Addr()}
}

// declareRoom goes by the records, so a Service that finds its pool exhausted turns to the next once those are written.
func (b *balancerPools) declareRoom() {
	spaces := derive.NewCollector[poolFamily, ipam.Space](b.engine, "pool's space")
	derive.Each(b.list, "pool's space", func(r *derive.Run, _ all, list poolList) {
		for _, p := range list {
			for _, family := range objects.Everywhere {
				// It takes any, as a Service keeps an address that its pool has given up.
				space := ipam.NewSpace(netipx.RangeOfPrefix(family), family.Addr(), nil).Within(p.ranges).TakingAny()
				spaces.Emit(r, poolFamily{p.key.Name, family.Addr().Is4()}, space)
			}
		}
	})
	b.poolSpaces = derive.Unique(spaces)
	occupied := derive.NewCollector[netip.Addr, poolFamily](b.engine, "occupied address")
	occupy := func(r *derive.Run, ip netip.Addr) {
		if p, ok := b.pools(r).containing(ip); ok {
			occupied.Emit(r, ip, poolFamily{p.key.Name, ip.Is4()})
		}
	}
	derive.Each(b.skipped, "skipped address", func(r *derive.Run, ip netip.Addr, _ string) { occupy(r, ip) })
	derive.Each(b.lessees, "leased address", func(r *derive.Run, ip netip.Addr, _ objects.Key) { occupy(r, ip) })
	b.occupied = derive.NewIndex(derive.Unique(occupied), func(_ netip.Addr, f poolFamily) (poolFamily, bool) { return f, true })
	b.hasRoom = derive.Map(b.poolSpaces, "pool with room", func(r *derive.Run, f poolFamily, _ ipam.Space) (struct{}, bool) {
		return struct{}{}, b.countFree(r, f).Sign() > 0
	})
}

func (b *balancerPools) countFree(r *derive.Run, f poolFamily) *big.Int {
	space, _ := b.poolSpaces.Get(r, f)
	return new(big.Int).Sub(space.Size(), big.NewInt(int64(b.occupied.Count(r, f))))
}

// declarePoolReports holds a deleted pool until no Service has an address from it.
func (b *balancerPools) declarePoolReports(held *derive.Table[objects.Key, tenancy]) {
	type usage struct {
		poolFamily
		isOutside bool
	}
	usages := derive.NewCollector[netip.Addr, usage](b.engine, "address in use")
	derive.Each(held, "address in use", func(r *derive.Run, _ objects.Key, t tenancy) {
		for _, l := range t.leases {
			p, _ := b.pools(r).named(l.Pool)
			usages.Emit(r, l.IP, usage{poolFamily{l.Pool, l.IP.Is4()}, !p.has(l.IP)})
		}
	})
	byAddress := derive.Merge(usages, func(_ netip.Addr, list []usage) (usage, error) { return list[0], nil })
	used := derive.NewIndex(byAddress, func(_ netip.Addr, u usage) (poolFamily, bool) { return u.poolFamily, true })
	outside := derive.NewIndex(byAddress, func(_ netip.Addr, u usage) (string, bool) { return u.pool, u.isOutside })
	poolOf := derive.Map(b.skipped, "skipped address's pool", func(r *derive.Run, ip netip.Addr, _ string) (string, bool) {
		p, ok := b.pools(r).containing(ip)
		return p.key.Name, ok
	})
	skippedIn := derive.NewIndex(poolOf, func(_ netip.Addr, pool string) (string, bool) { return pool, true })

	b.custom.declareStatus(b.controller, func(r *derive.Run, report *report[objects.BalancerPoolSpec, objects.BalancerPoolResult]) {
		name, result := report.key.Name, &report.Result
		p, _ := b.pools(r).named(name)
		count := func(is4 bool) (inUse, free *objects.Count) {
			n := used.Count(r, poolFamily{name, is4})
			if n == 0 && !p.hasFamily(is4) {
				return nil, nil
			}
			return new(objects.Count(n)), objects.CountOf(b.countFree(r, poolFamily{name, is4}))
		}
		result.V4Used, result.V4Free = count(true)
		result.V6Used, result.V6Free = count(false)
		const mostListed = 16
		skipped := skippedIn.Keys(r, name)
		for _, ip := range skipped[:min(len(skipped), mostListed)] {
			cause, _ := b.skipped.Get(r, ip)
			result.Skipped = append(result.Skipped, fmt.Sprint(ip, " is ", cause))
		}
		if n := outside.Count(r, name); n > 0 && !b.isZone() {
			r.Notice("Services keep %d addresses that it no longer has, such as %v", n, outside.Keys(r, name)[0])
		}
		isInUse := used.Count(r, poolFamily{name, true})+used.Count(r, poolFamily{name, false}) > 0
		isInUse = isInUse || b.isUnsure(r) || b.doubts.Has(r, objects.KindService)
		report.state, report.inUse = p.overlap, &isInUse
	})
}
