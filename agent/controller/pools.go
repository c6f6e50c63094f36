package controller

import (
	"cmp"
	"math/big"
	"net/netip"
	"slices"
	"time"

	"go4.org/netipx"

	"kiln/agent/derive"
	"kiln/agent/ipam"
	"kiln/agent/objects"
)

// A pool is one IP family of an IPPool or, without a name, of what those leave of a Subnet.
type pool struct {
	subnet, name string
	is4          bool
}

// A reservation is what an IPPool asks for, or why it has nothing.
type reservation struct {
	name, subnet string
	ranges       []netipx.IPRange
	namespaces   []string
	created      time.Time
	spec         objects.IPPoolSpec
	// edit is why the spec is an earlier one.
	edit refusal
	refusal
}

type poolTables struct {
	reservations *derive.Table[string, reservation]
	// reserved finds those of a Subnet that are in force.
	reserved *derive.Index[string, string, reservation]
	spaces   *derive.Table[pool, ipam.Space]
	uses     *derive.Index[use, derive.Pair[use, objects.Key], struct{}]
	hasRoom  *derive.Table[pool, bool]
	holders  *derive.Table[derive.Pair[string, netip.Addr], struct{}]
}

type use struct {
	pool
	// open means that the address is not an excluded one.
	open bool
}

// A poolProposal is what an IPPool has, if anything, and what it asks for.
type poolProposal struct {
	current *reservation
	wanted  reservation
}

func (c *controller) reservationOf(r *derive.Run, p *objects.IPPool) reservation {
	ranges, _ := p.Spec.Ranges()
	v := reservation{name: p.Name, subnet: p.Spec.Subnet, ranges: ranges, namespaces: p.Spec.Namespaces, created: p.Created, spec: p.Spec}
	layout, exists := c.layouts.Get(r, v.subnet)
	switch {
	case !c.isCentral():
		v.refusal = refuse(objects.ReasonNotInZones, "with zones, a Pod's address comes from the blocks of its Node")
	case !p.HasValidSpec():
		v.refusal = rejectionOf(p, "")
	case !exists:
		v.refusal = refuse(objects.ReasonSubnetNotFound, "no Subnet %s is in force", v.subnet)
	default:
		for _, each := range ranges {
			if b, _ := layout.Block(each.From()); !b.CIDR.Contains(each.From()) || !b.CIDR.Contains(each.To()) {
				v.refusal = refuse(objects.ReasonInvalid, "%v is not within the Subnet %s", each, v.subnet)
				break
			}
		}
	}
	return v
}

func (v reservation) overlaps(other *reservation) bool {
	return other != nil && other.reason == "" && other.subnet == v.subnet &&
		slices.ContainsFunc(v.ranges, func(mine netipx.IPRange) bool { return slices.ContainsFunc(other.ranges, mine.Overlaps) })
}

// declareReservations leaves addresses with the IPPool that has them, or else gives them to the oldest.
func (c *controller) declareReservations() {
	members := derive.NewSet[derive.Pair[string, string]](c.engine, "IPPool of a Subnet")
	proposals := derive.Map(c.ipPools, "reservation", func(r *derive.Run, name string, pool *objects.IPPool) (poolProposal, bool) {
		p := poolProposal{wanted: c.reservationOf(r, pool)}
		members.Add(r, derive.Pair[string, string]{Left: p.wanted.subnet, Right: name})
		if recorded, ok := pool.Recorded().(*objects.IPPool); ok {
			p.current = new(c.reservationOf(r, recorded))
			members.Add(r, derive.Pair[string, string]{Left: p.current.subnet, Right: name})
		}
		return p, true
	})
	siblings := derive.ByLeft(derive.Distinct(members))
	c.reservations = derive.Map(proposals, "reservation in force", func(r *derive.Run, name string, p poolProposal) (reservation, bool) {
		v := p.wanted
		for _, sibling := range siblings.Keys(r, v.subnet) {
			other, _ := proposals.Get(r, sibling.Right)
			isFirst := cmp.Or(other.wanted.created.Compare(v.created), cmp.Compare(sibling.Right, name)) < 0
			if sibling.Right != name && (v.overlaps(other.current) || isFirst && v.overlaps(&other.wanted)) {
				v.refusal = cmp.Or(v.refusal, refuse(objects.ReasonOverlap, "it overlaps the IPPool %s", sibling.Right))
			}
		}
		if v.reason == "" || p.current == nil || p.current.reason != "" {
			return v, true
		}
		kept := *p.current
		if textOf(kept.spec) != textOf(v.spec) {
			kept.edit = v.refusal
		}
		return kept, true
	})
	c.reserved = derive.NewIndex(c.reservations, func(_ string, v reservation) (string, bool) { return v.subnet, v.reason == "" })
}

func (c *controller) declarePools() {
	c.declareReservations()
	spaces, hosts := derive.NewCollector[pool, ipam.Space](c.engine, "pool"), c.findHostsOnUnderlays()
	derive.Each(c.segments, "pools", func(r *derive.Run, subnet string, blocks []objects.Block) {
		layout, _ := c.layouts.Get(r, subnet)
		for _, b := range blocks {
			is4, never := b.Gateway.Is4(), layout.Excluded
			for _, host := range hosts.Keys(r, subnet) {
				never = append(slices.Clip(never), netipx.IPRangeFrom(host.Right, host.Right))
			}
			// A next hop may forward, so nobody becomes one by chance.
			for hop := range c.hopsIn.All(r, layout.Vpc) {
				if b.CIDR.Contains(hop.ip) {
					never = append(slices.Clip(never), netipx.IPRangeFrom(hop.ip, hop.ip))
				}
			}
			// To a Pod with an earlier mask, these are no neighbour's.
			former, _ := c.formerNetworks.Get(r, subnet)
			for _, ip := range nonHostsOf(former) {
				never = append(slices.Clip(never), netipx.IPRangeFrom(ip, ip))
			}
			if b.Behind.IsValid() {
				never = append(slices.Clone(never), netipx.IPRangeFrom(b.Behind, b.Behind))
			}
			excluded := never
			for name, v := range c.reserved.All(r, subnet) {
				if excluded = slices.Concat(excluded, v.ranges); v.hasFamily(is4) {
					spaces.Emit(r, pool{subnet, name, is4}, ipam.NewSpace(b.Hosts(), b.Gateway, never).Within(v.ranges))
				}
			}
			space := ipam.NewSpace(b.Hosts(), b.Gateway, excluded)
			if c.isZone() {
				own, _ := c.taken.Get(r, subnet)
				space = space.Within(rangesOf(own))
			}
			spaces.Emit(r, pool{subnet, "", is4}, space)
		}
	})
	c.spaces = derive.Unique(spaces)

	used, held := derive.NewSet[derive.Pair[use, objects.Key]](c.engine, "used address"), derive.NewSet[derive.Pair[string, netip.Addr]](c.engine, "held address")
	derive.Each(c.holdings, "used address", func(r *derive.Run, key objects.Key, h holding) {
		for _, ip := range h.ips {
			p := c.poolOf(r, h.subnet, ip)
			space, _ := c.spaces.Get(r, p)
			used.Add(r, derive.Pair[use, objects.Key]{Left: use{p, space.IsOpen(ip)}, Right: key})
			held.Add(r, derive.Pair[string, netip.Addr]{Left: h.subnet, Right: ip})
		}
	})
	c.uses, c.holders = derive.ByLeft(derive.Distinct(used)), derive.Distinct(held)
	c.hasRoom = derive.Map(c.spaces, "room", func(r *derive.Run, p pool, space ipam.Space) (bool, bool) {
		return space.Size().Cmp(big.NewInt(int64(c.uses.Count(r, use{p, true})))) > 0, true
	})
}

// findHostsOnUnderlays returns the Nodes' addresses in each Subnet that is on a physical network.
func (c *controller) findHostsOnUnderlays() *derive.Index[string, derive.Pair[string, netip.Addr], struct{}] {
	underlays := derive.NewIndex(c.layouts, func(_ string, l *objects.Layout) (all, bool) {
		return all{}, l.Vlan != "" || !objects.IsOwnProvider(l.Provider)
	})
	hosts := derive.NewSet[derive.Pair[string, netip.Addr]](c.engine, "host on an underlay")
	derive.Each(c.nodes, "host on an underlay", func(r *derive.Run, _ string, n *objects.Node) {
		for subnet, l := range underlays.All(r, all{}) {
			for _, ip := range n.AllAddresses() {
				if isWithin(ip, l.Networks()) {
					hosts.Add(r, derive.Pair[string, netip.Addr]{Left: subnet, Right: ip})
				}
			}
		}
	})
	return derive.ByLeft(derive.Distinct(hosts))
}

func (v reservation) hasFamily(is4 bool) bool {
	return slices.ContainsFunc(v.ranges, func(r netipx.IPRange) bool { return r.From().Is4() == is4 })
}

// poolOf returns the one pool that can give an address, so that no two give it.
func (c *controller) poolOf(r *derive.Run, subnet string, ip netip.Addr) pool {
	for name, v := range c.reserved.All(r, subnet) {
		if slices.ContainsFunc(v.ranges, func(r netipx.IPRange) bool { return r.Contains(ip) }) {
			return pool{subnet, name, ip.Is4()}
		}
	}
	return pool{subnet, "", ip.Is4()}
}

// drawnFrom returns the pool for a client that asks for no address in particular.
// In a family that its IPPool lacks, that is the Subnet's own.
func (c *controller) drawnFrom(r *derive.Run, from source, is4 bool) pool {
	if p := (pool{from.subnet, from.pool, is4}); from.pool != "" && c.spaces.Has(r, p) {
		return p
	}
	return pool{from.subnet, "", is4}
}

// count sums up one family of the named pools of a Subnet. It returns nil if they lack that.
func (c *controller) count(r *derive.Run, subnet string, is4 bool, names ...string) (using, available *objects.Count) {
	used, free := new(big.Int), new(big.Int)
	for _, name := range names {
		p := pool{subnet, name, is4}
		if space, ok := c.spaces.Get(r, p); ok {
			open := int64(c.uses.Count(r, use{p, true}))
			used.Add(used, big.NewInt(open+int64(c.uses.Count(r, use{p, false}))))
			free.Add(free, space.Size()).Sub(free, big.NewInt(open))
			using, available = objects.CountOf(used), objects.CountOf(free)
		}
	}
	return using, available
}

func (c *controller) declarePoolStatus() {
	derive.Each(c.ipPools, "IPPool status", func(r *derive.Run, name string, p *objects.IPPool) {
		v, _ := c.reservations.Get(r, name)
		state := cmp.Or(rejectionOf(p, ""), v.edit, v.refusal)
		status := objects.IPPoolStatus{Conditions: c.conditionsOf(r, p, state.condition(objects.ConditionReady))}
		if v.reason == "" {
			status.InForce = &v.spec
		}
		status.V4UsingIPs, status.V4AvailableIPs = c.count(r, v.subnet, true, name)
		status.V6UsingIPs, status.V6AvailableIPs = c.count(r, v.subnet, false, name)
		c.patch(r, p, p.Status, objects.Patch{Status: status, Hold: new(false)})
	})
}
