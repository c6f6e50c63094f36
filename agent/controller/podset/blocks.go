package podset

import (
	"net/netip"
	"slices"

	"kiln/agent/controller/hosts"
	"kiln/agent/controller/owned"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/ipam"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
)

// An ipBlock is a rule's networks. A host speaks to Pods from its address on join, so that goes with the Node's own addresses.
type ipBlock struct{ networks, excepted []netip.Prefix }

func blockName(rule objects.Rule) string {
	return owned.NameFor("kiln_hosts_in_", objects.TextOf([][]netip.Prefix{rule.Networks, rule.Excepted}))
}

// A correction says how a block differs from its networks for the hosts' sake.
type correction struct {
	// hasSet means that the address sets of its name have further hosts, and lacksJoin that the network of join does not count.
	hasSet, lacksJoin bool
}

// has reports whether a block takes one of a host's addresses, and excepts none.
func (b ipBlock) has(ips []netip.Addr) bool {
	isTaken := func(ip netip.Addr) bool { return ipam.IsWithin(ip, b.networks) }
	isExcepted := func(ip netip.Addr) bool { return ipam.IsWithin(ip, b.excepted) && !isTaken(ip) }
	return slices.ContainsFunc(ips, isTaken) && !slices.ContainsFunc(ips, isExcepted)
}

func (ss *Sets) declareHostBlocks() {
	addresses := ss.nodeHosts.Addresses
	every := derive.NewIndex(addresses, func(string, hosts.Addresses) (rows.Only, bool) { return rows.Only{}, true })
	// Most blocks are far from all hosts, and need not read them.
	regions := derive.NewCollector[rows.Only, netip.Prefix](ss.engine, "hosts' region")
	derive.Each(addresses, "hosts' region", func(r *derive.Run, _ string, h hosts.Addresses) {
		for _, ip := range slices.Concat(h.Hops, h.Own) {
			regions.Emit(r, rows.Only{}, netip.PrefixFrom(ip, ip.BitLen()/2).Masked())
		}
	})
	near := derive.Merge(regions, func(_ rows.Only, list []netip.Prefix) ([]netip.Prefix, error) { return slices.Compact(list), nil })
	blocks := derive.Merge(ss.podRequests.askedBlocks, func(_ string, same []ipBlock) (ipBlock, error) { return same[0], nil })
	ss.corrections = derive.Map(blocks, "hosts in a block", func(r *derive.Run, name string, b ipBlock) (fix correction, _ bool) {
		regions := near.OrZero(r, rows.Only{})
		if !slices.ContainsFunc(b.networks, func(network netip.Prefix) bool { return slices.ContainsFunc(regions, network.Overlaps) }) {
			return fix, false
		}
		var inside []netip.Addr
		for _, h := range every.All(r, rows.Only{}) {
			for _, hop := range h.Hops {
				isIn := b.has(append(ipam.InFamily(h.Own, lflow.FamilyOf(hop)), hop))
				seemsIn := ipam.IsWithin(hop, b.networks)
				fix.hasSet, fix.lacksJoin = fix.hasSet || isIn != seemsIn, fix.lacksJoin || seemsIn && !isIn
				if isIn {
					inside = append(inside, hop)
				}
			}
		}
		if fix.hasSet {
			ss.groups.AddNetworks(r, name, owned.DefaultVpc)
			for _, hop := range inside {
				ss.groups.AddAddresses(r, owned.SetFor(name, hop), owned.DefaultVpc, hop.String())
			}
		}
		return fix, fix.hasSet
	})
}

// InBlock matches the networks of a rule whose subject is in a Vpc.
func (ss *Sets) InBlock(r *derive.Run, vpc string, field func(lflow.Family) lflow.IPField, rule objects.Rule) lflow.Match {
	name := blockName(rule)
	networks := rule.Networks
	fix := ss.corrections.OrZero(r, name)
	if !fix.hasSet || vpc != objects.DefaultVpc {
		return owned.InNetworks(field, networks...)
	}
	if fix.lacksJoin {
		join := ss.subnetBlocks.OrZero(r, objects.JoinSubnet)
		networks = ipam.Without(networks, ipam.CidrsOf(join))
	}
	return lflow.Or(owned.InNetworks(field, networks...), owned.InSets(field, name))
}
