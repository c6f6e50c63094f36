package controller

import (
	"net/netip"
	"slices"

	"go4.org/netipx"

	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
)

// An ipBlock is a rule's networks. A host speaks to Pods from its address on join, so that goes with the Node's own addresses.
type ipBlock struct{ networks, excepted []netip.Prefix }

func blockName(rule objects.Rule) string {
	return nameFor("kiln_hosts_in_", textOf([][]netip.Prefix{rule.Networks, rule.Excepted}))
}

// A correction says how a block differs from its networks for the hosts' sake.
type correction struct {
	// hasSet means that the address sets of its name have further hosts, and lacksJoin that the network of join does not count.
	hasSet, lacksJoin bool
}

type hostAddresses struct{ hops, own []netip.Addr }

// declareHostAddresses finds those by which policies know each host. One that several have, as Docker's bridge does, is none of them.
func (c *controller) declareHostAddresses() {
	c.hostAddresses = derive.Map(c.hosts, "host's addresses", func(r *derive.Run, _ string, h host) (hostAddresses, bool) {
		own := slices.Concat(h.addresses, h.external)
		for _, network := range h.networks {
			if !network.IsSingleIP() && c.hostsByAddress.Count(r, network.Addr()) == 1 && !slices.Contains(own, network.Addr()) {
				own = append(own, network.Addr())
			}
		}
		return hostAddresses{hops: h.hops, own: own}, true
	})
}

func (c *controller) declareHostBlocks() {
	addresses := c.hostAddresses
	every := derive.NewIndex(addresses, func(string, hostAddresses) (all, bool) { return all{}, true })
	// Most blocks are far from all hosts, and need not read them.
	regions := derive.NewCollector[all, netip.Prefix](c.engine, "hosts' region")
	derive.Each(addresses, "hosts' region", func(r *derive.Run, _ string, h hostAddresses) {
		for _, ip := range slices.Concat(h.hops, h.own) {
			regions.Emit(r, all{}, netip.PrefixFrom(ip, ip.BitLen()/2).Masked())
		}
	})
	near := derive.Merge(regions, func(_ all, list []netip.Prefix) ([]netip.Prefix, error) { return slices.Compact(list), nil })
	blocks := derive.Merge(c.askedBlocks, func(_ string, same []ipBlock) (ipBlock, error) { return same[0], nil })
	c.corrections = derive.Map(blocks, "hosts in a block", func(r *derive.Run, name string, b ipBlock) (fix correction, _ bool) {
		regions, _ := near.Get(r, all{})
		if !slices.ContainsFunc(b.networks, func(network netip.Prefix) bool { return slices.ContainsFunc(regions, network.Overlaps) }) {
			return fix, false
		}
		var inside []netip.Addr
		for _, h := range every.All(r, all{}) {
			for _, hop := range h.hops {
				isIn, seemsIn := b.has(append(inFamily(h.own, lflow.FamilyOf(hop)), hop)), isWithin(hop, b.networks)
				fix.hasSet, fix.lacksJoin = fix.hasSet || isIn != seemsIn, fix.lacksJoin || seemsIn && !isIn
				if isIn {
					inside = append(inside, hop)
				}
			}
		}
		if fix.hasSet {
			c.addNetworks(r, name, defaultVpc)
			for _, hop := range inside {
				c.addAddresses(r, setFor(name, hop), defaultVpc, hop.String())
			}
		}
		return fix, fix.hasSet
	})
}

// has reports whether a block takes one of a host's addresses, and excepts none.
func (b ipBlock) has(ips []netip.Addr) bool {
	isTaken := func(ip netip.Addr) bool { return isWithin(ip, b.networks) }
	isExcepted := func(ip netip.Addr) bool { return isWithin(ip, b.excepted) && !isTaken(ip) }
	return slices.ContainsFunc(ips, isTaken) && !slices.ContainsFunc(ips, isExcepted)
}

func (w ruleWriter) inBlock(field func(lflow.Family) lflow.IPField, rule objects.Rule) lflow.Match {
	name, networks := blockName(rule), rule.Networks
	fix, _ := w.corrections.Get(w.run, name)
	if !fix.hasSet || w.subject.vpc != objects.DefaultVpc {
		return inNetworks(field, networks...)
	}
	if fix.lacksJoin {
		join, _ := w.segments.Get(w.run, objects.JoinSubnet)
		networks = without(networks, cidrsOf(join))
	}
	return lflow.Or(inNetworks(field, networks...), inSets(field, name))
}

func without(networks, holes []netip.Prefix) []netip.Prefix {
	var builder netipx.IPSetBuilder
	for _, network := range networks {
		builder.AddPrefix(network)
	}
	for _, hole := range holes {
		builder.RemovePrefix(hole)
	}
	set, _ := builder.IPSet()
	return set.Prefixes()
}
