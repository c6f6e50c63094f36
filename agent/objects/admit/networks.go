package admit

import (
	"net/netip"
	"slices"

	"go4.org/netipx"

	"kiln/agent/derive"
	"kiln/agent/objects"
)

// Networks finds what an address belongs to. A lookup depends only on the networks that could contain it.
type Networks struct {
	inVpcs, onLinks networkIndex
}

type networkIndex struct {
	uses *derive.Table[vpcNetwork, Use]
	// lengths holds those of each Vpc's networks, the longest first.
	lengths *derive.Table[vpcFamily, []int]
}

type vpcNetwork struct {
	vpc     string
	network netip.Prefix
}

type vpcFamily struct {
	vpc string
	is4 bool
}

// A Use is a Subnet's network, a Node's address, or the network of a Node's Pods outside OVN.
type Use struct {
	Owner objects.Key
	// IsHost means that it is the Node's own address.
	IsHost bool
	// spare is the addresses of a physical network that are left to others.
	spare []netipx.IPRange
	// network is that of a Node's link.
	network netip.Prefix
}

// NewNetworks follows the Subnets that are in force, and the Nodes.
func NewNetworks(e *derive.Engine, layouts *derive.Table[string, *objects.Layout], nodes *derive.Table[string, *objects.Node]) Networks {
	inVpcs := newNetworkList(e)
	onLinks := newNetworkList(e)
	add := inVpcs.add
	derive.Each(layouts, "Subnet's networks", func(r *derive.Run, name string, l *objects.Layout) {
		use := Use{Owner: objects.KindSubnet.Named(name), spare: spareOf(l)}
		for _, b := range l.Blocks {
			add(r, l.Vpc, b.CIDR, use)
			if use.spare != nil {
				add(r, l.Vpc, single(b.Gateway), Use{Owner: use.Owner})
				add(r, l.Vpc, single(b.Outer()), Use{Owner: use.Owner})
			}
		}
	})
	derive.Each(nodes, "Node's networks", func(r *derive.Run, _ string, n *objects.Node) {
		for _, ip := range n.AllAddresses() {
			add(r, objects.DefaultVpc, single(ip), Use{Owner: n.Key(), IsHost: true})
		}
		for _, network := range n.Networks() {
			if !network.IsSingleIP() {
				onLinks.add(r, objects.DefaultVpc, network.Masked(), Use{Owner: n.Key(), network: network.Masked()})
			}
		}
		for _, network := range n.Status.HybridNetworks {
			add(r, objects.DefaultVpc, network, Use{Owner: n.Key()})
		}
	})
	return Networks{inVpcs: inVpcs.index(), onLinks: onLinks.index()}
}

type networkList struct {
	uses    *derive.Collector[vpcNetwork, Use]
	lengths *derive.Collector[vpcFamily, int]
}

func newNetworkList(e *derive.Engine) networkList {
	return networkList{
		uses:    derive.NewCollector[vpcNetwork, Use](e, "network in use"),
		lengths: derive.NewCollector[vpcFamily, int](e, "length of a network"),
	}
}

func (l networkList) add(r *derive.Run, vpc string, network netip.Prefix, use Use) {
	l.uses.Emit(r, vpcNetwork{vpc, network}, use)
	l.lengths.Emit(r, vpcFamily{vpc, network.Addr().Is4()}, network.Bits())
}

func (l networkList) index() networkIndex {
	return networkIndex{
		uses: derive.Merge(l.uses, func(_ vpcNetwork, all []Use) (Use, error) { return all[0], nil }),
		lengths: derive.Merge(l.lengths, func(_ vpcFamily, all []int) ([]int, error) {
			slices.Reverse(all)
			return all, nil
		}),
	}
}

func spareOf(l *objects.Layout) []netipx.IPRange {
	if l.Vlan == "" && objects.IsOwnProvider(l.Provider) {
		return nil
	}
	return l.Excluded
}

// KeptBy returns the addresses that a Subnet leaves to no Service.
func KeptBy(l *objects.Layout) *netipx.IPSet {
	var builder netipx.IPSetBuilder
	for _, b := range l.Blocks {
		builder.AddPrefix(b.CIDR)
	}
	for _, spare := range spareOf(l) {
		builder.RemoveRange(spare)
	}
	for _, b := range l.Blocks {
		builder.Add(b.Gateway)
		builder.Add(b.Outer())
	}
	set, _ := builder.IPSet()
	return set
}

func single(ip netip.Addr) netip.Prefix { return netip.PrefixFrom(ip, ip.BitLen()) }

// Find returns the narrowest use that contains an address.
func (n Networks) Find(r *derive.Run, vpc string, ip netip.Addr) (Use, bool) {
	return n.inVpcs.find(r, vpc, ip)
}

// LinkOf returns the network that has an address, among those to which the hosts of a Vpc are connected.
func (n Networks) LinkOf(r *derive.Run, vpc string, ip netip.Addr) (netip.Prefix, bool) {
	use, isOnLink := n.onLinks.find(r, vpc, ip)
	return use.network, isOnLink
}

func (n networkIndex) find(r *derive.Run, vpc string, ip netip.Addr) (Use, bool) {
	lengths := n.lengths.OrZero(r, vpcFamily{vpc, ip.Is4()})
	for _, bits := range lengths {
		if use, ok := n.uses.Get(r, vpcNetwork{vpc, netip.PrefixFrom(ip, bits).Masked()}); ok {
			return use, true
		}
	}
	return Use{}, false
}

// Check returns why a Service may not have an address, or nothing.
func (n Networks) Check(r *derive.Run, vpc string, ip netip.Addr, isTrusted bool) string {
	if !ip.IsGlobalUnicast() {
		return ip.String() + " is not a routable address"
	}
	if link, isOnLink := n.LinkOf(r, vpc, ip); isOnLink && ip.Is4() && link.Bits() < 31 && ip == netipx.PrefixLastIP(link) {
		return ip.String() + " is the broadcast address of " + link.String()
	}
	use, isUsed := n.Find(r, vpc, ip)
	switch {
	case !isUsed, use.IsHost && isTrusted:
		return ""
	case use.IsHost:
		return ip.String() + " is an address of the " + use.Owner.String() + ", which needs " + objects.AnnotationTrusted +
			" on its Namespace"
	case slices.ContainsFunc(use.spare, func(spare netipx.IPRange) bool { return spare.Contains(ip) }):
		return ""
	}
	return ip.String() + " belongs to the " + use.Owner.String()
}

// reserved holds the networks, beside the private ones, that the Internet does not route.
var reserved = []netip.Prefix{
	netip.MustParsePrefix("100.64.0.0/10"), netip.MustParsePrefix("192.0.2.0/24"), netip.MustParsePrefix("198.18.0.0/15"),
	netip.MustParsePrefix("198.51.100.0/24"), netip.MustParsePrefix("203.0.113.0/24"), netip.MustParsePrefix("240.0.0.0/4"),
	netip.MustParsePrefix("2001:2::/48"), netip.MustParsePrefix("2001:db8::/32"), netip.MustParsePrefix("3fff::/20"),
}

// CheckChoice is Check for an address that a tenant has chosen. One of the Internet would draw what others send there.
func (n Networks) CheckChoice(r *derive.Run, vpc string, ip netip.Addr, isTrusted bool) string {
	if cause := n.Check(r, vpc, ip, isTrusted); cause != "" || isTrusted || ip.IsPrivate() {
		return cause
	}
	if slices.ContainsFunc(reserved, func(network netip.Prefix) bool { return network.Contains(ip) }) {
		return ""
	}
	return ip.String() + " is an address of the Internet, which needs " + objects.AnnotationTrusted + " on its Namespace"
}
