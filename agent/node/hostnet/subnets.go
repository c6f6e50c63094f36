package hostnet

import (
	"net/netip"
	"slices"
	"strings"

	"go4.org/netipx"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
	"kiln/agent/objects/feed"
	"kiln/datapath/nft"
)

// A subnet is one of the default Vpc.
type subnet struct {
	networks []netip.Prefix
	objects.WayOut
	gateway                              subnetGateway
	isRouted, leadsOutByHosts, isOverlay bool
	keepsLastHops                        bool
	// excluded has the addresses of other machines, if it keeps last hops.
	excluded []netipx.IPRange
}

func (n *rules) declareSubnets() {
	byNetwork := derive.NewCollector[netip.Prefix, subnet](n.engine, "network of a Subnet")
	lengths := derive.NewCollector[rows.Only, int](n.engine, "length of a Subnet's network")
	n.inVpc = derive.Map(feed.ReadNamed[*objects.Subnet](n.feed, objects.KindSubnet), "Subnet",
		func(r *derive.Run, _ string, s *objects.Subnet) (struct{}, bool) {
			l, ok := s.InForce()
			if !ok || l.Vpc != objects.DefaultVpc {
				return struct{}{}, false
			}
			for _, network := range l.Networks() {
				// The host reaches another router's network as it reaches that router.
				if l.LeadsOutByHosts() {
					n.route(r, s.Key(), network)
				}
			}
			described := subnet{
				networks: l.Networks(), WayOut: s.Accepted().WayOut, isRouted: l.IsRouted(), leadsOutByHosts: l.LeadsOutByHosts(),
				isOverlay: l.LeadsOutByHosts() && l.Vlan == "", gateway: n.gatewayOf(s, l),
			}
			if s.Accepted().KeepsLastHops(l) {
				described.keepsLastHops, described.excluded = true, l.Excluded
			}
			for _, network := range described.networks {
				byNetwork.Emit(r, network.Masked(), described)
				lengths.Emit(r, rows.Only{}, network.Bits())
			}
			return struct{}{}, true
		})
	n.subnetAt = derive.Merge(byNetwork, func(_ netip.Prefix, alike []subnet) (subnet, error) { return alike[0], nil })
	n.lengths = derive.Merge(lengths, func(_ rows.Only, list []int) ([]int, error) { return list, nil })
	derive.Each(rows.Once(n.engine), "way out", func(r *derive.Run, _ rows.Only, _ struct{}) {
		n.addChain(r, "egress", nft.Hook{}, slices.Concat(lookUp(nodeSet, nft.Return), lookUp(exitMap), lookUp(translatedMap))...)
	})
	derive.Each(n.subnetAt, "network of a Subnet", n.addNetwork)
}

// isCovered reports whether a network lies within another Subnet's. While one takes
// over from another, a host may see both. The kernel would refuse the whole table for that.
func (n *rules) isCovered(r *derive.Run, network netip.Prefix) bool {
	for _, length := range n.lengths.OrZero(r, rows.Only{}) {
		if length < network.Bits() && n.subnetAt.Has(r, netip.PrefixFrom(network.Addr(), length).Masked()) {
			return true
		}
	}
	return false
}

func (n *rules) addNetwork(r *derive.Run, network netip.Prefix, s subnet) {
	if n.isCovered(r, network) {
		return
	}
	if s.isOverlay {
		n.wantedItems.Emit(r, overlaySet.Network(network), nft.Content{})
	} else if !s.leadsOutByHosts {
		n.wantedItems.Emit(r, underlaySet.Network(network), nft.Content{})
	}
	if s.NATOutgoing {
		chain := "subnet_" + strings.ReplaceAll(network.String(), ":", "-")
		n.addChain(r, chain, nft.Hook{}, s.egressRules(network, n.node)...)
		n.wantedItems.Emit(r, translatedMap.Network(network), nft.Content{Verdict: nft.Goto(chain)})
	}
}

// orAnywhere returns those of some networks that are of the family of like, or all of that if none is given.
func orAnywhere(like netip.Addr, networks []netip.Prefix) []netip.Prefix {
	if len(networks) == 0 {
		networks = objects.Everywhere
	}
	return slices.DeleteFunc(slices.Clone(networks), func(p netip.Prefix) bool { return p.Addr().Is4() != like.Is4() })
}

// egressRules tests the rules for nat first, as Kube-OVN does: those win where both kinds match.
func (s subnet) egressRules(network netip.Prefix, node string) (chain []nft.Rule) {
	translate := nft.Masquerade
	for _, g := range s.Gateways() {
		if g.Node == node && s.IsCentralized() && g.Source.IsValid() && g.Source.Is4() == network.Addr().Is4() {
			translate = nft.SNAT(g.Source, true)
		}
	}
	for i, action := range []string{"nat", "forward"} {
		for _, rule := range s.NATRules {
			sources, destinations, err := rule.Networks()
			if err != nil || rule.Action != action {
				continue
			}
			for _, from := range orAnywhere(network.Addr(), sources) {
				for _, to := range orAnywhere(network.Addr(), destinations) {
					chain = append(chain, nft.Rule{nft.From(network), nft.From(from), nft.To(to), []nft.Step{translate, nft.Return}[i]})
				}
			}
		}
	}
	return append(chain, nft.Rule{nft.From(network), translate})
}

// subnetOf returns the Subnet that has an address.
func (n *rules) subnetOf(r *derive.Run, ip netip.Addr) (subnet, bool) {
	for _, length := range n.lengths.OrZero(r, rows.Only{}) {
		network, err := ip.Prefix(length)
		if err != nil {
			break // the lengths that follow are for IPv6
		}
		if s, exists := n.subnetAt.Get(r, network); exists {
			return s, true
		}
	}
	return subnet{}, false
}
