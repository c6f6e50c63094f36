package controller

import (
	"cmp"
	"fmt"
	"math/big"
	"net/netip"
	"slices"
	"strings"

	"go4.org/netipx"

	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
)

// A block has a 1,024th of its Subnet, but no fewer than 16 addresses and no more than 256.
const shareBits, leastBlockBits, mostBlockBits = 10, 4, 8

// Ids are tunnel keys of ports. Transit keys start where those of OVN-Kubernetes do.
var (
	zoneIDs         = derive.Range[int64]{First: 2, Last: 1<<15 - 1}
	transitKeys     = derive.Range[int64]{First: 16711683, Last: 16711683 + 1<<15}
	transitNetworks = []netip.Prefix{netip.MustParsePrefix("100.88.0.0/16"), netip.MustParsePrefix("fd97::/64")}
)

// A zone is a Node as other zones need to know it.
type zone struct {
	objects.Zone
	chassis string
	encapIP netip.Addr
}

type blockTables struct {
	// zones holds what is in force. grantedZones and transitKeys are the manager's decisions.
	zones        *derive.Table[string, zone]
	grantedZones *derive.Table[string, objects.Zone]
	transitKeys  *derive.Table[vpcTable, derive.Grant[int64]]
	// taken holds the blocks of each Subnet: a zone's own, or for the manager all.
	taken *derive.Table[string, []netip.Prefix]
}

func blockBits(network netip.Prefix) int {
	hostBits := network.Addr().BitLen() - network.Bits()
	return network.Addr().BitLen() - min(hostBits, max(leastBlockBits, min(hostBits-shareBits, mostBlockBits)))
}

func plus(network netip.Prefix, n int64) netip.Prefix {
	sum := new(big.Int).Add(new(big.Int).SetBytes(network.Addr().AsSlice()), big.NewInt(n))
	ip, _ := netip.AddrFromSlice(sum.FillBytes(network.Addr().AsSlice()))
	return netip.PrefixFrom(ip, network.Bits())
}

func (c *controller) readZones() {
	c.zones = derive.Map(c.nodes, "zone", func(_ *derive.Run, _ string, n *objects.Node) (zone, bool) {
		ip, _ := netip.ParseAddr(n.Annotations[objects.AnnotationEncapIP])
		return zone{n.Status.Zone, n.Annotations[objects.AnnotationChassis], ip}, !c.isCentral() && n.Status.Zone.ID != 0
	})
}

// mayHave reports whether the zone could have given a port its addresses.
func (z zone) mayHave(subnet string, ips []netip.Addr) bool {
	return !slices.ContainsFunc(ips, func(ip netip.Addr) bool { return !isWithin(ip, z.Blocks[subnet]) })
}

func (c *controller) declareBlocks() {
	taken := derive.NewCollector[string, netip.Prefix](c.engine, "block")
	if c.IsManager {
		c.declareGrants(taken)
	}
	derive.Each(c.zones, "own blocks", func(r *derive.Run, name string, z zone) {
		for subnet, blocks := range z.Blocks {
			for _, b := range blocks {
				if name == c.Zone {
					taken.Emit(r, subnet, b)
				}
			}
		}
	})
	c.taken = derive.Merge(taken, func(_ string, blocks []netip.Prefix) ([]netip.Prefix, error) { return blocks, nil })
}

// A bidder is what a Node has of the Subnets, and how many blocks it asks for.
type bidder struct {
	identity
	held   map[string][]netip.Prefix
	wanted map[string]int
	former objects.Blocks
}

// declareGrants is the manager's part: ids, keys and blocks.
func (c *controller) declareGrants(taken *derive.Collector[string, netip.Prefix]) {
	numbers := func(r derive.Range[int64]) *derive.Table[all, derive.Range[int64]] {
		return derive.Map(c.once, "numbers", func(*derive.Run, all, struct{}) (derive.Range[int64], bool) { return r, true })
	}
	keyClaims := derive.NewCollector[vpcTable, derive.Claim[all, int64]](c.engine, "transit key claim")
	derive.Each(c.vpcs, "transit key claim", func(r *derive.Run, name string, v *objects.Vpc) {
		keyClaims.Emit(r, vpcTable{vpc: name}, derive.Claim[all, int64]{Held: v.Status.TransitKey})
		for _, table := range tablesOf(v) {
			keyClaims.Emit(r, vpcTable{name, table}, derive.Claim[all, int64]{Held: v.Status.TableKeys[table]})
		}
	})
	c.transitKeys = derive.Allocate(derive.Unique(keyClaims), numbers(transitKeys), "transit key")
	ids := derive.Allocate(derive.Map(c.nodes, "zone id claim", func(r *derive.Run, name string, n *objects.Node) (derive.Claim[all, int64], bool) {
		return derive.Claim[all, int64]{Held: n.Status.Zone.ID}, !c.isHybrid.Has(r, name)
	}), numbers(zoneIDs), "zone id")
	bidders := derive.NewIndex(derive.Map(c.nodes, "bidder", func(r *derive.Run, name string, n *objects.Node) (bidder, bool) {
		former := objects.ParseBlocks(n.Annotations[objects.AnnotationFormerBlocks])
		return bidder{identity{n.Key(), n.Created}, n.Status.Zone.Blocks, n.WantedBlocks(), former}, !c.isHybrid.Has(r, name)
	}), func(string, bidder) (all, bool) { return all{}, true })

	type share = derive.Pair[string, netip.Prefix]
	shares := derive.NewCollector[string, share](c.engine, "Node's block")
	derive.Each(c.layouts, "blocks", func(r *derive.Run, subnet string, l *objects.Layout) {
		if subnet == objects.JoinSubnet {
			return
		}
		var list []bidder
		for _, b := range bidders.All(r, all{}) {
			list = append(list, b)
		}
		slices.SortFunc(list, func(a, b bidder) int { return a.compare(b.identity) })
		for _, b := range l.Blocks {
			divide(subnet, b, l.Excluded, list, func(node string, part netip.Prefix) {
				shares.Emit(r, node, share{Left: subnet, Right: part})
				taken.Emit(r, subnet, part)
			})
		}
	})
	// Pods may still run in a Subnet that cannot be read.
	derive.Each(c.subnets, "blocks of a lost Subnet", func(r *derive.Run, subnet string, s *objects.Subnet) {
		if len(s.Flaws) == 0 || c.layouts.Has(r, subnet) {
			return
		}
		for node, b := range bidders.All(r, all{}) {
			for _, part := range b.held[subnet] {
				shares.Emit(r, node, share{Left: subnet, Right: part})
			}
		}
	})
	blocks := derive.Merge(shares, func(_ string, list []share) (map[string][]netip.Prefix, error) {
		bySubnet := map[string][]netip.Prefix{}
		for _, s := range list {
			bySubnet[s.Left] = append(bySubnet[s.Left], s.Right)
		}
		return bySubnet, nil
	})
	c.grantedZones = derive.Map(ids, "granted zone", func(r *derive.Run, node string, id derive.Grant[int64]) (z objects.Zone, _ bool) {
		if id.Refusal != derive.Granted {
			r.ProblemWith(objects.KindNode.Named(node).String(), "there is no zone id left")
			return z, false
		}
		z.ID, z.Transit = id.ID, []netip.Prefix{plus(transitNetworks[0], id.ID), plus(transitNetworks[1], id.ID)}
		z.Blocks, _ = blocks.Get(r, node)
		return z, true
	})
}

// divide leaves each Node what it has, and adds one block for each that asks. While half of
// the network is free, each gets its first unasked, so that it needs no manager for its first Pods.
func divide(subnet string, network objects.Block, excluded []netipx.IPRange, bidders []bidder, give func(node string, part netip.Prefix)) {
	bits, counts, given := blockBits(network.CIDR), map[string]int{}, map[netip.Prefix]bool{}
	// Blocks from before the Subnet's size changed may have another length.
	var uneven []netip.Prefix
	var builder netipx.IPSetBuilder
	builder.AddRange(network.Hosts())
	builder.Remove(network.Gateway)
	for _, r := range excluded {
		builder.RemoveRange(r)
	}
	for _, b := range bidders {
		for _, part := range b.held[subnet] {
			if part.Overlaps(network.CIDR) && part.Bits() < network.CIDR.Bits() {
				part = network.CIDR // the Subnet has shrunk to less than the block
			}
			if network.CIDR.Overlaps(part) && !given[part] {
				give(b.key.Name, part)
				given[part], counts[b.key.Name] = true, counts[b.key.Name]+1
				if builder.RemovePrefix(part); part.Bits() != bits {
					uneven = append(uneven, part)
				}
			}
		}
	}
	// After a restore, a Node gets back the blocks in which its Pods run, unless another has them.
	for _, b := range bidders {
		for _, part := range b.former[subnet] {
			if network.CIDR.Overlaps(part) && part.Bits() == bits && !given[part] && !slices.ContainsFunc(uneven, part.Overlaps) {
				give(b.key.Name, part)
				given[part], counts[b.key.Name] = true, counts[b.key.Name]+1
			}
		}
	}
	set, _ := builder.IPSet()
	free := set.Ranges()
	next := func() (netip.Prefix, bool) {
		for len(free) > 0 {
			part := netip.PrefixFrom(free[0].From(), bits).Masked()
			if free[0] = netipx.IPRangeFrom(netipx.PrefixLastIP(part).Next(), free[0].To()); !free[0].IsValid() {
				free = free[1:]
			}
			if !given[part] && !slices.ContainsFunc(uneven, part.Overlaps) {
				return part, true
			}
		}
		return netip.Prefix{}, false
	}
	half := 1 << min(bits-network.CIDR.Bits(), 30) / 2
	for _, b := range bidders {
		if have := counts[b.key.Name]; have < b.wanted[subnet] || have == 0 && len(given) < half {
			if part, ok := next(); ok {
				give(b.key.Name, part)
				given[part] = true
			}
		}
	}
}

func rangesOf(networks []netip.Prefix) (ranges []netipx.IPRange) {
	for _, network := range networks {
		ranges = append(ranges, netipx.RangeOfPrefix(network))
	}
	return ranges
}

// askForBlocks has a zone ask before its last block is full, so that no Pod need wait.
func (c *controller) askForBlocks() {
	waiting := derive.NewIndex(c.assignments, func(_ objects.Key, a assignment) (string, bool) {
		return a.port.Subnet, a.reason == objects.ReasonSubnetFull
	})
	wishes := derive.NewCollector[all, string](c.engine, "wanted blocks")
	derive.Each(c.layouts, "wanted blocks", func(r *derive.Run, subnet string, l *objects.Layout) {
		own, _ := c.taken.Get(r, subnet)
		count := 0
		for _, b := range l.Blocks {
			used, free := c.count(r, subnet, b.Gateway.Is4(), "")
			size := objects.Count(int(1) << (b.Gateway.BitLen() - blockBits(b.CIDR)))
			if subnet != objects.JoinSubnet && used != nil && (*used > 0 && *free < size/4 || *free == 0 && waiting.Count(r, subnet) > 0) {
				count = max(count, 1+len(slices.DeleteFunc(slices.Clone(own), func(p netip.Prefix) bool { return lflow.FamilyOf(p.Addr()) != lflow.FamilyOf(b.Gateway) })))
			}
		}
		if count > 0 {
			wishes.Emit(r, all{}, fmt.Sprint(subnet, "=", count))
		}
	})
	wanted := derive.Merge(wishes, func(_ all, list []string) (string, error) { return strings.Join(list, ","), nil })
	derive.Each(c.once, "own Node's wishes", func(r *derive.Run, _ all, _ struct{}) {
		text, _ := wanted.Get(r, all{})
		if n, ok := c.nodes.Get(r, c.Zone); ok && n.Annotations[objects.AnnotationWantedBlocks] != text {
			c.wantedPatches.Emit(r, n.Key(), objects.Patch{Key: n.Key(), UID: n.UID, Annotations: map[string]string{objects.AnnotationWantedBlocks: text}})
		}
	})
}

// checkBlocks refuses a fixed address that is another zone's to give.
func (c *controller) checkBlocks(r *derive.Run, p placement) refusal {
	for _, ip := range p.IPs {
		if own, _ := c.taken.Get(r, p.Subnet); c.isZone() && !isWithin(ip, own) {
			return refuse(objects.ReasonInvalidRequest, "%v is outside the blocks that the Node %s has of the Subnet %s: %s", ip, c.Zone, p.Subnet, cmp.Or(objects.JoinNetworks(own), "none yet"))
		}
	}
	return refusal{}
}
