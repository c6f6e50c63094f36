package ipam

import (
	"math/big"
	"net/netip"
	"slices"

	"go4.org/netipx"

	"kiln/agent/objects"
	"kiln/datapath/lflow"
)

func CidrsOf(blocks []objects.Block) (cidrs []netip.Prefix) {
	for _, b := range blocks {
		cidrs = append(cidrs, b.CIDR)
	}
	return cidrs
}

func OfFamily(ips []netip.Addr, is4 bool) netip.Addr {
	if at := slices.IndexFunc(ips, func(ip netip.Addr) bool { return ip.Is4() == is4 }); at >= 0 {
		return ips[at]
	}
	return netip.Addr{}
}

func SetOfNetworks(networks []netip.Prefix) *netipx.IPSet {
	var builder netipx.IPSetBuilder
	for _, network := range networks {
		builder.AddPrefix(network)
	}
	set, _ := builder.IPSet()
	return set
}

func Plus(network netip.Prefix, n int64) netip.Prefix {
	sum := new(big.Int).Add(new(big.Int).SetBytes(network.Addr().AsSlice()), big.NewInt(n))
	ip, _ := netip.AddrFromSlice(sum.FillBytes(network.Addr().AsSlice()))
	return netip.PrefixFrom(ip, network.Bits())
}

func RangesOf(networks []netip.Prefix) (ranges []netipx.IPRange) {
	for _, network := range networks {
		ranges = append(ranges, netipx.RangeOfPrefix(network))
	}
	return ranges
}

func AnyWithin(ips []netip.Addr, networks []netip.Prefix) bool {
	return slices.ContainsFunc(ips, func(ip netip.Addr) bool { return IsWithin(ip, networks) })
}

func BlockOf(blocks []objects.Block, f lflow.Family) objects.Block {
	if at := slices.IndexFunc(blocks, func(b objects.Block) bool { return lflow.FamilyOf(b.Gateway) == f }); at >= 0 {
		return blocks[at]
	}
	return objects.Block{}
}

func InFamily(ips []netip.Addr, family lflow.Family) []netip.Addr {
	return slices.DeleteFunc(slices.Clone(ips), func(ip netip.Addr) bool { return lflow.FamilyOf(ip) != family })
}

func Without(networks, holes []netip.Prefix) []netip.Prefix {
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

func HostPrefixes(ips []netip.Addr) []netip.Prefix {
	networks := make([]netip.Prefix, len(ips))
	for i, ip := range ips {
		networks[i] = netip.PrefixFrom(ip, ip.BitLen())
	}
	return networks
}

func AnyOverlap(a, b []netip.Prefix) bool {
	return slices.ContainsFunc(a, func(network netip.Prefix) bool { return slices.ContainsFunc(b, network.Overlaps) })
}

func IsWithin(ip netip.Addr, networks []netip.Prefix) bool {
	return slices.ContainsFunc(networks, func(p netip.Prefix) bool { return p.Contains(ip) })
}
