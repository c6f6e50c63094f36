package zone

import (
	"net/netip"
	"slices"

	"go4.org/netipx"

	"kiln/agent/controller/owned"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/ipam"
	"kiln/agent/objects"
)

// A block has a 1,024th of its Subnet, but no fewer than 16 addresses and no more than 256.
const shareBits, leastBlockBits, MostBlockBits = 10, 4, 8

// Ids are tunnel keys of ports. Transit keys start where those of OVN-Kubernetes do.
var (
	zoneIDs     = derive.Range[int64]{First: 2, Last: 1<<15 - 1}
	TransitKeys = derive.Range[int64]{First: 16711683, Last: 16711683 + 1<<15}
)

func BlockBits(network netip.Prefix) int {
	hostBits := network.Addr().BitLen() - network.Bits()
	return network.Addr().BitLen() - min(hostBits, max(leastBlockBits, min(hostBits-shareBits, MostBlockBits)))
}

// A blockRequest is what a Node has of the Subnets, and how many blocks it asks for.
type blockRequest struct {
	status.Seniority
	held   map[string][]netip.Prefix
	wanted map[string]int
	former objects.Blocks
}

// declareGrants is the manager's part: ids, keys and blocks.
func (bl *Blocks) declareGrants(taken *derive.Collector[string, netip.Prefix]) {
	numbers := func(r derive.Range[int64]) *derive.Table[rows.Only, derive.Range[int64]] {
		return derive.Map(rows.Once(bl.engine), "numbers", func(*derive.Run, rows.Only, struct{}) (derive.Range[int64], bool) {
			return r, true
		})
	}
	keyClaims := derive.NewCollector[owned.RouteTable, derive.Claim[rows.Only, int64]](bl.engine, "transit key claim")
	derive.Each(bl.vpcs, "transit key claim", func(r *derive.Run, name string, v *objects.Vpc) {
		keyClaims.Emit(r, owned.RouteTable{Vpc: name}, derive.Claim[rows.Only, int64]{Held: v.Status.TransitKey})
		for _, table := range v.RouteTables() {
			keyClaims.Emit(r, owned.RouteTable{Vpc: name, Table: table}, derive.Claim[rows.Only, int64]{Held: v.Status.TableKeys[table]})
		}
	})
	bl.keys = derive.Allocate(derive.Unique(keyClaims), numbers(TransitKeys), "transit key")
	ids := derive.Allocate(derive.Map(bl.nodes, "zone id claim",
		func(r *derive.Run, name string, n *objects.Node) (derive.Claim[rows.Only, int64], bool) {
			return derive.Claim[rows.Only, int64]{Held: n.Status.Zone.ID}, !bl.isHybrid.Has(r, name)
		}), numbers(zoneIDs), "zone id")
	bidders := derive.NewIndex(derive.Map(bl.nodes, "bidder", func(r *derive.Run, name string, n *objects.Node) (blockRequest, bool) {
		former := objects.ParseBlocks(n.Annotations[objects.AnnotationFormerBlocks])
		return blockRequest{
			Seniority: status.Seniority{Key: n.Key(), Created: n.Created}, held: n.Status.Zone.Blocks, wanted: n.WantedBlocks(),
			former: former,
		}, !bl.isHybrid.Has(r, name)
	}), func(string, blockRequest) (rows.Only, bool) { return rows.Only{}, true })

	type share = derive.Pair[string, netip.Prefix]
	shares := derive.NewCollector[string, share](bl.engine, "Node's block")
	derive.Each(bl.layouts, "blocks", func(r *derive.Run, subnet string, l *objects.Layout) {
		if subnet == objects.JoinSubnet {
			return
		}
		var list []blockRequest
		for _, b := range bidders.All(r, rows.Only{}) {
			list = append(list, b)
		}
		slices.SortFunc(list, func(a, b blockRequest) int { return a.CompareAge(b.Seniority) })
		for _, b := range l.Blocks {
			divide(subnet, b, l.Excluded, list, func(node string, part netip.Prefix) {
				shares.Emit(r, node, share{Left: subnet, Right: part})
				taken.Emit(r, subnet, part)
			})
		}
	})
	// Pods may still run in a Subnet that cannot be read.
	derive.Each(bl.subnetObjects, "blocks of a lost Subnet", func(r *derive.Run, subnet string, s *objects.Subnet) {
		if len(s.Flaws) == 0 || bl.layouts.Has(r, subnet) {
			return
		}
		for node, b := range bidders.All(r, rows.Only{}) {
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
	bl.grantedZones = derive.Map(ids, "granted zone", func(r *derive.Run, node string, id derive.Grant[int64]) (z objects.Zone, _ bool) {
		if id.Refusal != derive.Granted {
			r.ProblemWith(objects.KindNode.Named(node).String(), "there is no zone id left")
			return z, false
		}
		z.ID = id.ID
		z.Transit = []netip.Prefix{ipam.Plus(bl.site.Transit[0], id.ID), ipam.Plus(bl.site.Transit[1], id.ID)}
		z.Blocks = blocks.OrZero(r, node)
		return z, true
	})
}

// divide leaves each Node what it has, and adds one block for each that asks. While half of
// the network is free, each gets its first unasked, so that it needs no manager for its first Pods.
func divide(subnet string, network objects.Block, excluded []netipx.IPRange, bidders []blockRequest,
	give func(node string, part netip.Prefix),
) {
	bits := BlockBits(network.CIDR)
	counts := map[string]int{}
	given := map[netip.Prefix]bool{}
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
				give(b.Key.Name, part)
				given[part], counts[b.Key.Name] = true, counts[b.Key.Name]+1
				builder.RemovePrefix(part)
				if part.Bits() != bits {
					uneven = append(uneven, part)
				}
			}
		}
	}
	// After a restore, a Node gets back the blocks in which its Pods run, unless another has them.
	for _, b := range bidders {
		for _, part := range b.former[subnet] {
			if network.CIDR.Overlaps(part) && part.Bits() == bits && !given[part] && !slices.ContainsFunc(uneven, part.Overlaps) {
				give(b.Key.Name, part)
				given[part], counts[b.Key.Name] = true, counts[b.Key.Name]+1
			}
		}
	}
	set, _ := builder.IPSet()
	free := set.Ranges()
	next := func() (netip.Prefix, bool) {
		for len(free) > 0 {
			part := netip.PrefixFrom(free[0].From(), bits).Masked()
			free[0] = netipx.IPRangeFrom(netipx.PrefixLastIP(part).Next(), free[0].To())
			if !free[0].IsValid() {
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
		if have := counts[b.Key.Name]; have < b.wanted[subnet] || have == 0 && len(given) < half {
			if part, ok := next(); ok {
				give(b.Key.Name, part)
				given[part] = true
			}
		}
	}
}
