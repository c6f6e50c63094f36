package service

import (
	"fmt"
	"math/big"
	"net/netip"
	"slices"

	"go4.org/netipx"

	"kiln/agent/controller/egress"
	"kiln/agent/controller/hosts"
	"kiln/agent/controller/site"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/ipam"
	"kiln/agent/objects"
	"kiln/agent/objects/admit"
	"kiln/agent/objects/feed"
)

// A poolFamily is the addresses of one IP family in a pool.
type poolFamily struct {
	pool string
	is4  bool
}

// leasing gives Services addresses from the pools, and those their Nodes.
type leasing struct {
	// skipped holds why some addresses of the pools are not given out.
	skipped    *derive.Table[netip.Addr, string]
	poolSpaces *derive.Table[poolFamily, ipam.Space]
	// occupied holds the addresses that are skipped or recorded.
	occupied *derive.Index[poolFamily, netip.Addr, poolFamily]
	hasRoom  *derive.Table[poolFamily, struct{}]

	engine          *derive.Engine
	feed            *feed.Feed
	site            site.Site
	hasRuntime      bool
	nodes           *derive.Table[string, *objects.Node]
	services        *derive.Table[objects.Key, *objects.Service]
	kindsInDoubt    *derive.Input[objects.Kind, bool]
	networks        admit.Networks
	hostsByName     *derive.Table[string, hosts.Host]
	statuses        *status.Writer
	balancerPools   *Pools
	egressAddresses *derive.Table[netip.Addr, egress.Address]
	liveness        *hosts.Liveness
}

func newLeasing(engine *derive.Engine, feed *feed.Feed, site site.Site, hasRuntime bool, nodes *derive.Table[string, *objects.Node],
	services *derive.Table[objects.Key, *objects.Service], kindsInDoubt *derive.Input[objects.Kind, bool], networks admit.Networks,
	hostsByName *derive.Table[string, hosts.Host], statuses *status.Writer, balancerPools *Pools,
	egressAddresses *derive.Table[netip.Addr, egress.Address], liveness *hosts.Liveness,
) *leasing {
	return &leasing{
		engine: engine, feed: feed, site: site, hasRuntime: hasRuntime, nodes: nodes, services: services, kindsInDoubt: kindsInDoubt,
		networks: networks, hostsByName: hostsByName, statuses: statuses, balancerPools: balancerPools, egressAddresses: egressAddresses,
		liveness: liveness,
	}
}

// declareSkipped finds the single addresses in the pools that something else has.
func (b *leasing) declareSkipped(admitted *derive.Table[objects.Key, service], grants *derive.Table[objects.Key, admit.Grant],
) {
	causes := derive.NewCollector[netip.Addr, string](b.engine, "skipped address")
	skip := func(r *derive.Run, ip netip.Addr, format string, args ...any) {
		if _, isInPool := b.balancerPools.all(r).containing(ip); isInPool {
			causes.Emit(r, ip, fmt.Sprintf(format, args...))
		}
	}
	derive.Each(b.nodes, "Node's addresses in pools", func(r *derive.Run, name string, n *objects.Node) {
		if len(b.balancerPools.all(r)) == 0 {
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
	derive.Each(b.egressAddresses, "egress address in a pool", func(r *derive.Run, ip netip.Addr, a egress.Address) {
		if !b.balancerPools.Lessees.Has(r, ip) {
			skip(r, ip, "an address of the %v", a.Key)
		}
	})
	derive.Each(admitted, "Service's addresses in pools", func(r *derive.Run, key objects.Key, v service) {
		s := b.services.Must(r, key)
		ips := slices.Clone(v.ips)
		if b.hasRuntime && s.HasOtherBalancer() {
			_, balanced := s.ExternalIPs()
			ips = append(ips, balanced...)
		}
		grant := grants.OrZero(r, key)
		for _, entry := range grant.Held {
			ips = append(ips, entry.At.Addr())
		}
		for _, ip := range slices.Compact(ips) {
			if !b.balancerPools.Lessees.Has(r, ip) {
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
func (b *leasing) declareRoom() {
	spaces := derive.NewCollector[poolFamily, ipam.Space](b.engine, "pool's space")
	derive.Each(b.balancerPools.list, "pool's space", func(r *derive.Run, _ rows.Only, list poolList) {
		for _, p := range list {
			for _, family := range objects.Everywhere {
				// It takes any, as a Service keeps an address that its pool has given up.
				space := ipam.NewSpace(netipx.RangeOfPrefix(family), family.Addr(), nil).Within(p.ranges).TakingAny()
				spaces.Emit(r, poolFamily{p.Key.Name, family.Addr().Is4()}, space)
			}
		}
	})
	b.poolSpaces = derive.Unique(spaces)
	occupied := derive.NewCollector[netip.Addr, poolFamily](b.engine, "occupied address")
	occupy := func(r *derive.Run, ip netip.Addr) {
		if p, ok := b.balancerPools.all(r).containing(ip); ok {
			occupied.Emit(r, ip, poolFamily{p.Key.Name, ip.Is4()})
		}
	}
	derive.Each(b.skipped, "skipped address", func(r *derive.Run, ip netip.Addr, _ string) { occupy(r, ip) })
	derive.Each(b.balancerPools.Lessees, "leased address", func(r *derive.Run, ip netip.Addr, _ objects.Key) { occupy(r, ip) })
	b.occupied = derive.NewIndex(derive.Unique(occupied), func(_ netip.Addr, f poolFamily) (poolFamily, bool) { return f, true })
	b.hasRoom = derive.Map(b.poolSpaces, "pool with room", func(r *derive.Run, f poolFamily, _ ipam.Space) (struct{}, bool) {
		return struct{}{}, b.countFree(r, f).Sign() > 0
	})
}

func (b *leasing) countFree(r *derive.Run, f poolFamily) *big.Int {
	space := b.poolSpaces.OrZero(r, f)
	return new(big.Int).Sub(space.Size(), big.NewInt(int64(b.occupied.Count(r, f))))
}

// declarePoolReports holds a deleted pool until no Service has an address from it.
func (b *leasing) declarePoolReports(held *derive.Table[objects.Key, serviceLeases]) {
	type usage struct {
		poolFamily
		isOutside bool
	}
	usages := derive.NewCollector[netip.Addr, usage](b.engine, "address in use")
	derive.Each(held, "address in use", func(r *derive.Run, _ objects.Key, t serviceLeases) {
		for _, l := range t.leases {
			p, _ := b.balancerPools.all(r).named(l.Pool)
			usages.Emit(r, l.IP, usage{poolFamily{l.Pool, l.IP.Is4()}, !p.has(l.IP)})
		}
	})
	byAddress := derive.Merge(usages, func(_ netip.Addr, list []usage) (usage, error) { return list[0], nil })
	used := derive.NewIndex(byAddress, func(_ netip.Addr, u usage) (poolFamily, bool) { return u.poolFamily, true })
	outside := derive.NewIndex(byAddress, func(_ netip.Addr, u usage) (string, bool) { return u.pool, u.isOutside })
	poolOf := derive.Map(b.skipped, "skipped address's pool", func(r *derive.Run, ip netip.Addr, _ string) (string, bool) {
		p, ok := b.balancerPools.all(r).containing(ip)
		return p.Key.Name, ok
	})
	skippedIn := derive.NewIndex(poolOf, func(_ netip.Addr, pool string) (string, bool) { return pool, true })

	b.balancerPools.kind.DeclareStatus(b.statuses,
		func(r *derive.Run, report *status.Report[objects.BalancerPoolSpec, objects.BalancerPoolResult]) {
			name, result := report.Key.Name, &report.Result
			p, _ := b.balancerPools.all(r).named(name)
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
				cause := b.skipped.OrZero(r, ip)
				result.Skipped = append(result.Skipped, fmt.Sprint(ip, " is ", cause))
			}
			if n := outside.Count(r, name); n > 0 && b.site.Decides {
				r.Notice("Services keep %d addresses that it no longer has, such as %v", n, outside.Keys(r, name)[0])
			}
			isInUse := used.Count(r, poolFamily{name, true})+used.Count(r, poolFamily{name, false}) > 0
			isInUse = isInUse || b.isUnsure(r) || b.kindsInDoubt.Has(r, objects.KindService)
			report.State, report.InUse = p.overlap, &isInUse
		})
}
