package controller

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"kiln/agent/derive"
	"kiln/agent/ipam"
	"kiln/agent/objects"
	"kiln/agent/objects/admit"
	"kiln/agent/objects/balance"
	"kiln/datapath/ether"
	"kiln/datapath/lflow"
)

// An assignment is a client's port, or why it has none.
type assignment struct {
	port objects.Port
	refusal
}

type addressTables struct {
	holdings *derive.Table[objects.Key, holding]
	// users finds the clients that have an address in a Subnet.
	users          *derive.Index[string, objects.Key, holding]
	networks       admit.Networks
	defaultSubnets *derive.Table[string, string]
	placements     *derive.Table[objects.Key, placement]
	bound          *derive.Table[string, []string]
	boundPools     *derive.Table[string, []source]
	isClosing      *derive.Table[string, bool]
	members        *derive.Table[objects.Key, member]
	// subnetsWith finds the Subnets in which a namespace has Pods.
	subnetsWith *derive.Index[string, derive.Pair[string, string], struct{}]
	assignments *derive.Table[objects.Key, assignment]
}

// macSpace is the MACs of a Subnet. None is drawn: each client names its own.
type macSpace struct{ gateway ether.MAC }

func (s macSpace) Contains(mac ether.MAC) bool    { return mac != s.gateway && !balance.IsCarrier(mac) }
func (macSpace) Next(ether.MAC) (ether.MAC, bool) { return ether.MAC{}, false }

func ofFamily(ips []netip.Addr, is4 bool) netip.Addr {
	if at := slices.IndexFunc(ips, func(ip netip.Addr) bool { return ip.Is4() == is4 }); at >= 0 {
		return ips[at]
	}
	return netip.Addr{}
}

func (c *controller) declareAddresses() {
	macSpaces := derive.Map(c.segments, "MACs", func(_ *derive.Run, name string, _ []objects.Block) (macSpace, bool) {
		return macSpace{gatewayMAC(name)}, true
	})
	macs := derive.Allocate(derive.Map(c.placements, "MAC claim", func(r *derive.Run, key objects.Key, p placement) (derive.Claim[string, ether.MAC], bool) {
		h, _ := c.holdings.Get(r, key)
		claim := derive.Claim[string, ether.MAC]{Pool: p.Subnet, Want: cmp.Or(h.mac, p.MAC, macOf(string(p.uid))), Need: derive.Exactly}
		if h.isCertain() {
			claim.Held = h.mac
		} else if !h.mac.IsZero() {
			claim.Need = derive.Again
		}
		return claim, p.reason == ""
	}), macSpaces, "MAC")
	v4 := c.allocate(true, nil)
	ips := map[bool]*addressGrants{true: v4, false: c.allocate(false, v4)}

	c.assignments = derive.Map(c.placements, "assignment", func(r *derive.Run, key objects.Key, p placement) (assignment, bool) {
		blocks := c.blocksFor(r, key, p)
		a := assignment{objects.Port{Subnet: p.Subnet}, cmp.Or(p.refusal, checkFamilies(p, blocks))}
		h, _ := c.holdings.Get(r, key)
		mac, _ := macs.Get(r, key)
		if a.port.MAC = mac.ID; mac.Refusal != derive.Granted {
			a.refusal = cmp.Or(a.refusal, refuse(objects.ReasonAddressInUse, "its MAC is in use in the Subnet %s", p.Subnet))
		}
		for _, b := range blocks {
			grant, _ := ips[b.Gateway.Is4()].Get(r, key)
			a.refusal = cmp.Or(a.refusal, explain(grant.Refusal, p, ofFamily(slices.Concat(p.IPs, h.ips), b.Gateway.Is4()), b))
			if grant.Refusal != derive.Granted && a.reason == objects.ReasonSubnetFull && c.isZone() {
				a.message = fmt.Sprintf("the Node %s has no address left in its blocks of the Subnet %s, and has asked the manager for another", c.Zone, p.Subnet)
			}
			a.port.Addresses = append(a.port.Addresses, objects.Address{IP: netip.PrefixFrom(grant.ID, b.CIDR.Bits()), Gateway: b.Gateway})
		}
		return a, true
	})
}

type addressGrants = derive.Table[objects.Key, derive.Grant[netip.Addr]]

// allocate serves one IP family, to the clients that first, if given, has not
// refused. Otherwise two clients could each take half of the last pair.
func (c *controller) allocate(is4 bool, first *addressGrants) *addressGrants {
	claims := derive.Map(c.placements, "address claim", func(r *derive.Run, key objects.Key, p placement) (derive.Claim[pool, netip.Addr], bool) {
		h, _ := c.holdings.Get(r, key)
		claim := derive.Claim[pool, netip.Addr]{Pool: c.drawnFrom(r, source{p.Subnet, p.pool}, is4), Held: ofFamily(h.ips, is4), Want: ofFamily(p.IPs, is4)}
		// Anyone can write annotations, so they take no address from a port that has it.
		if !h.isCertain() && key.Kind != objects.KindNode && claim.Held.IsValid() {
			claim.Held, claim.Want, claim.Need = netip.Addr{}, claim.Held, derive.Again
		} else if claim.Want.IsValid() {
			claim.Need = derive.Exactly
		}
		if ip := cmp.Or(claim.Held, claim.Want); ip.IsValid() {
			claim.Pool = c.poolOf(r, p.Subnet, ip)
		}
		if first != nil && !claim.Held.IsValid() {
			if grant, _ := first.Get(r, key); grant.Refusal != derive.Granted {
				return claim, false
			}
		}
		return claim, slices.ContainsFunc(c.blocksFor(r, key, p), func(b objects.Block) bool { return b.Gateway.Is4() == is4 })
	})
	spaces := c.spaces
	if c.IsManager {
		// What the manager gives to gateways, no zone may give at the same moment.
		spaces = derive.Map(c.spaces, "addresses outside blocks", func(r *derive.Run, p pool, s ipam.Space) (ipam.Space, bool) {
			blocks, _ := c.taken.Get(r, p.subnet)
			return s.Without(rangesOf(blocks)), true
		})
	}
	return derive.Allocate(claims, spaces, "address")
}

// blocksFor returns the blocks in which a client needs an address. A Pod that
// runs gets none of a family that its Subnet gains later.
func (c *controller) blocksFor(r *derive.Run, key objects.Key, p placement) []objects.Block {
	if p.reason != "" {
		return nil
	}
	blocks, _ := c.segments.Get(r, p.Subnet)
	if h, ok := c.holdings.Get(r, key); ok && key.Kind != objects.KindNode {
		return slices.DeleteFunc(slices.Clone(blocks), func(b objects.Block) bool { return !ofFamily(h.ips, b.Gateway.Is4()).IsValid() })
	}
	return slices.DeleteFunc(slices.Clone(blocks), func(b objects.Block) bool { return !p.takes(b) })
}

func checkFamilies(p placement, blocks []objects.Block) refusal {
	if len(blocks) == 0 {
		return refuse(objects.ReasonInvalidRequest, "the Subnet %s has no network of its IP family", p.Subnet)
	}
	for _, ip := range p.IPs {
		if !slices.ContainsFunc(blocks, func(b objects.Block) bool { return b.Gateway.Is4() == ip.Is4() }) {
			return refuse(objects.ReasonInvalidRequest, "the Subnet %s has no network of the IP family of %v", p.Subnet, ip)
		} else if blockOf(blocks, lflow.FamilyOf(ip)).Behind == ip {
			return refuse(objects.ReasonInvalidRequest, "%v is the gateway of the Subnet %s", ip, p.Subnet)
		}
	}
	return refusal{}
}

func explain(why derive.Refusal, p placement, asked netip.Addr, b objects.Block) refusal {
	switch why {
	case derive.Granted:
		return refusal{}
	case derive.Taken:
		return refuse(objects.ReasonAddressInUse, "%v is in use in the Subnet %s", asked, p.Subnet)
	case derive.Outside:
		return refuse(objects.ReasonInvalidRequest, "%v is outside %v, or is its gateway", asked, b.CIDR)
	}
	if p.pool != "" {
		return refuse(objects.ReasonSubnetFull, "the IPPool %s is full", p.pool)
	}
	return refuse(objects.ReasonSubnetFull, "the Subnet %s is full: no address of %v is available", p.Subnet, b.CIDR)
}
