package address

import (
	"cmp"
	"math/big"
	"net/netip"
	"slices"
	"time"

	"go4.org/netipx"

	"kiln/agent/controller/endpoint"
	"kiln/agent/controller/network"
	"kiln/agent/controller/site"
	"kiln/agent/controller/status"
	"kiln/agent/controller/zone"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/ipam"
	"kiln/agent/objects"
)

// A pool is one IP family of an IPPool or, without a name, of what those leave of a Subnet.
type pool struct {
	subnet, name string
	is4          bool
}

// A Reservation is what an IPPool asks for, or why it has nothing.
type Reservation struct {
	name, Subnet string
	ranges       []netipx.IPRange
	namespaces   []string
	created      time.Time
	Spec         objects.IPPoolSpec
	// Edit is why the spec is an earlier one.
	Edit status.Refusal
	status.Refusal
}

// A subnetAddress is an address in a Subnet.
type subnetAddress struct {
	subnet string
	ip     netip.Addr
}

type use struct {
	pool
	// open means that the address is not an excluded one.
	open bool
}

// A poolProposal is what an IPPool has, if anything, and what it asks for.
type poolProposal struct {
	current *Reservation
	wanted  Reservation
}

func (v Reservation) overlaps(other *Reservation) bool {
	return other != nil && !other.IsRefused() && other.Subnet == v.Subnet &&
		slices.ContainsFunc(v.ranges, func(mine netipx.IPRange) bool { return slices.ContainsFunc(other.ranges, mine.Overlaps) })
}

func (v Reservation) hasFamily(is4 bool) bool {
	return slices.ContainsFunc(v.ranges, func(r netipx.IPRange) bool { return r.From().Is4() == is4 })
}

// Pools is the addresses that each Subnet and IPPool can give.
type Pools struct {
	Reservations *derive.Table[string, Reservation]
	// InSubnet finds those of a Subnet that are in force.
	InSubnet *derive.Index[string, string, Reservation]
	spaces   *derive.Table[pool, ipam.Space]
	uses     *derive.Index[use, derive.Pair[use, objects.Key], struct{}]
	hasRoom  *derive.Table[pool, bool]
	holders  *derive.Table[subnetAddress, struct{}]

	engine      *derive.Engine
	site        site.Site
	ipPools     *derive.Table[string, *objects.IPPool]
	nodes       *derive.Table[string, *objects.Node]
	allocations *derive.Table[objects.Key, endpoint.Allocation]
	subnets     *network.Subnets
	blocks      *zone.Blocks
	nextHops    *NextHops
	foreign     foreignIPs
}

func newPools(engine *derive.Engine, site site.Site, ipPools *derive.Table[string, *objects.IPPool],
	nodes *derive.Table[string, *objects.Node], allocations *derive.Table[objects.Key, endpoint.Allocation], subnets *network.Subnets,
	blocks *zone.Blocks, nextHops *NextHops, foreign foreignIPs,
) *Pools {
	ps := &Pools{
		engine: engine, site: site, ipPools: ipPools, nodes: nodes, allocations: allocations, subnets: subnets, blocks: blocks,
		nextHops: nextHops, foreign: foreign,
	}
	ps.declareReservations()
	spaces := derive.NewCollector[pool, ipam.Space](ps.engine, "pool")
	hosts := ps.findHostsOnUnderlays()
	derive.Each(ps.subnets.Blocks, "pools", func(r *derive.Run, subnet string, blocks []objects.Block) {
		layout := ps.subnets.Layouts.Must(r, subnet)
		for _, b := range blocks {
			is4, never := b.Gateway.Is4(), layout.Excluded
			for _, host := range hosts.Keys(r, subnet) {
				never = append(slices.Clip(never), netipx.IPRangeFrom(host.Right, host.Right))
			}
			// A next hop may forward, so nobody becomes one by chance.
			for hop := range ps.nextHops.hopsIn.All(r, layout.Vpc) {
				if b.CIDR.Contains(hop.ip) {
					never = append(slices.Clip(never), netipx.IPRangeFrom(hop.ip, hop.ip))
				}
			}
			never = slices.Clip(never)
			virtual, _ := ps.subnets.Specs.OrZero(r, subnet).VirtualAddresses()
			for _, ip := range virtual {
				never = append(never, netipx.IPRangeFrom(ip, ip))
			}
			for kept := range ps.foreign.bySubnet.All(r, subnet) {
				never = append(never, netipx.IPRangeFrom(kept.ip, kept.ip))
			}
			// To a Pod with an earlier mask, these are no neighbour's.
			former := ps.subnets.FormerNetworks.OrZero(r, subnet)
			for _, ip := range network.NonHostsOf(former) {
				never = append(slices.Clip(never), netipx.IPRangeFrom(ip, ip))
			}
			if b.Behind.IsValid() {
				never = append(slices.Clone(never), netipx.IPRangeFrom(b.Behind, b.Behind))
			}
			excluded := never
			for name, v := range ps.InSubnet.All(r, subnet) {
				excluded = slices.Concat(excluded, v.ranges)
				if v.hasFamily(is4) {
					spaces.Emit(r, pool{subnet: subnet, name: name, is4: is4}, ipam.NewSpace(b.Hosts(), b.Gateway, never).Within(v.ranges))
				}
			}
			space := ps.blocks.OwnShare(r, subnet, ipam.NewSpace(b.Hosts(), b.Gateway, excluded))
			spaces.Emit(r, pool{subnet: subnet, name: "", is4: is4}, space)
		}
	})
	ps.spaces = derive.Unique(spaces)

	used := derive.NewSet[derive.Pair[use, objects.Key]](ps.engine, "used address")
	held := derive.NewSet[subnetAddress](ps.engine, "held address")
	derive.Each(ps.allocations, "used address", func(r *derive.Run, key objects.Key, h endpoint.Allocation) {
		for _, ip := range h.IPs {
			p := ps.poolOf(r, h.Subnet, ip)
			space := ps.spaces.OrZero(r, p)
			used.Add(r, derive.Pair[use, objects.Key]{Left: use{p, space.IsOpen(ip)}, Right: key})
			held.Add(r, subnetAddress{subnet: h.Subnet, ip: ip})
		}
	})
	ps.uses = derive.ByLeft(derive.Distinct(used))
	ps.holders = derive.Distinct(held)
	ps.hasRoom = derive.Map(ps.spaces, "room", func(r *derive.Run, p pool, space ipam.Space) (bool, bool) {
		return space.Size().Cmp(big.NewInt(int64(ps.uses.Count(r, use{p, true})))) > 0, true
	})
	return ps
}

func (ps *Pools) reservationOf(r *derive.Run, p *objects.IPPool) Reservation {
	ranges, _ := p.Spec.Ranges()
	v := Reservation{name: p.Name, Subnet: p.Spec.Subnet, ranges: ranges, namespaces: p.Spec.Namespaces, created: p.Created, Spec: p.Spec}
	layout, exists := ps.subnets.Layouts.Get(r, v.Subnet)
	switch {
	case ps.site.IsSplit():
		v.Refusal = status.Refuse(objects.ReasonNotInZones, "with zones, a Pod's address comes from the blocks of its Node")
	case !p.HasValidSpec():
		v.Refusal = status.RejectionOf(p, "")
	case !exists:
		v.Refusal = status.Refuse(objects.ReasonSubnetNotFound, "no Subnet %s is in force", v.Subnet)
	default:
		for _, each := range ranges {
			if b, _ := layout.Block(each.From()); !b.CIDR.Contains(each.From()) || !b.CIDR.Contains(each.To()) {
				v.Refusal = status.Refuse(objects.ReasonInvalid, "%v is not within the Subnet %s", each, v.Subnet)
				break
			}
		}
	}
	return v
}

// declareReservations leaves addresses with the IPPool that has them, or else gives them to the oldest.
func (ps *Pools) declareReservations() {
	members := derive.NewSet[derive.Pair[string, string]](ps.engine, "IPPool of a Subnet")
	proposals := derive.Map(ps.ipPools, "reservation", func(r *derive.Run, name string, pool *objects.IPPool) (poolProposal, bool) {
		p := poolProposal{wanted: ps.reservationOf(r, pool)}
		members.Add(r, derive.Pair[string, string]{Left: p.wanted.Subnet, Right: name})
		if recorded, ok := pool.Recorded().(*objects.IPPool); ok {
			p.current = new(ps.reservationOf(r, recorded))
			members.Add(r, derive.Pair[string, string]{Left: p.current.Subnet, Right: name})
		}
		return p, true
	})
	siblings := derive.ByLeft(derive.Distinct(members))
	ps.Reservations = derive.Map(proposals, "reservation in force", func(r *derive.Run, name string, p poolProposal) (Reservation, bool) {
		v := p.wanted
		for _, sibling := range siblings.Keys(r, v.Subnet) {
			other := proposals.OrZero(r, sibling.Right)
			isFirst := cmp.Or(other.wanted.created.Compare(v.created), cmp.Compare(sibling.Right, name)) < 0
			if sibling.Right != name && (v.overlaps(other.current) || isFirst && v.overlaps(&other.wanted)) {
				v.Refusal = cmp.Or(v.Refusal, status.Refuse(objects.ReasonOverlap, "it overlaps the IPPool %s", sibling.Right))
			}
		}
		if !v.IsRefused() || p.current == nil || p.current.IsRefused() {
			return v, true
		}
		kept := *p.current
		if objects.TextOf(kept.Spec) != objects.TextOf(v.Spec) {
			kept.Edit = v.Refusal
		}
		return kept, true
	})
	ps.InSubnet = derive.NewIndex(ps.Reservations, func(_ string, v Reservation) (string, bool) { return v.Subnet, !v.IsRefused() })
}

// findHostsOnUnderlays returns the Nodes' addresses in each Subnet that is on a physical network.
func (ps *Pools) findHostsOnUnderlays() *derive.Index[string, derive.Pair[string, netip.Addr], struct{}] {
	underlays := derive.NewIndex(ps.subnets.Layouts, func(_ string, l *objects.Layout) (rows.Only, bool) {
		return rows.Only{}, l.Vlan != "" || !objects.IsOwnProvider(l.Provider)
	})
	hosts := derive.NewSet[derive.Pair[string, netip.Addr]](ps.engine, "host on an underlay")
	derive.Each(ps.nodes, "host on an underlay", func(r *derive.Run, _ string, n *objects.Node) {
		for subnet, l := range underlays.All(r, rows.Only{}) {
			for _, ip := range n.AllAddresses() {
				if ipam.IsWithin(ip, l.Networks()) {
					hosts.Add(r, derive.Pair[string, netip.Addr]{Left: subnet, Right: ip})
				}
			}
		}
	})
	return derive.ByLeft(derive.Distinct(hosts))
}

// poolOf returns the one pool that can give an address, so that no two give it.
func (ps *Pools) poolOf(r *derive.Run, subnet string, ip netip.Addr) pool {
	for name, v := range ps.InSubnet.All(r, subnet) {
		if slices.ContainsFunc(v.ranges, func(r netipx.IPRange) bool { return r.Contains(ip) }) {
			return pool{subnet: subnet, name: name, is4: ip.Is4()}
		}
	}
	return pool{subnet: subnet, name: "", is4: ip.Is4()}
}

// drawnFrom returns the pool for a client that asks for no address in particular.
// In a family that its IPPool lacks, that is the Subnet's own.
func (ps *Pools) drawnFrom(r *derive.Run, from source, is4 bool) pool {
	if p := (pool{subnet: from.subnet, name: from.pool, is4: is4}); from.pool != "" && ps.spaces.Has(r, p) {
		return p
	}
	return pool{subnet: from.subnet, name: "", is4: is4}
}

// Count sums up one family of the named pools of a Subnet. It returns nil if they lack that.
func (ps *Pools) Count(r *derive.Run, subnet string, is4 bool, names ...string) (using, available *objects.Count) {
	used, free := new(big.Int), new(big.Int)
	for _, name := range names {
		p := pool{subnet: subnet, name: name, is4: is4}
		if space, ok := ps.spaces.Get(r, p); ok {
			open := int64(ps.uses.Count(r, use{p, true}))
			used.Add(used, big.NewInt(open+int64(ps.uses.Count(r, use{p, false}))))
			free.Add(free, space.Size()).Sub(free, big.NewInt(open))
			using = objects.CountOf(used)
			available = objects.CountOf(free)
		}
	}
	return using, available
}
