package hostnet

import (
	"net/netip"
	"slices"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/node/reserved"
	"kiln/agent/objects"
	"kiln/agent/objects/feed"
	"kiln/datapath/claim"
	"kiln/datapath/host"
	"kiln/datapath/nft"
)

// self is this host's place in the network.
type self struct {
	objects.Port
	portName string
	uid      objects.UID
	// networks are those of the Port's addresses, which themselves may stand alone.
	networks []netip.Prefix
}

// A subnet is one of the default Vpc.
type subnet struct {
	networks []netip.Prefix
	objects.WayOut
	isRouted, leadsOutByHosts, isOverlay bool
}

type rules struct {
	node     string
	engine   *derive.Engine
	feed     *feed.Feed
	reserved *reserved.Tables
	self     *derive.Table[rows.Only, self]
	// subnets holds all, in order of their networks.
	subnets *derive.Table[rows.Only, []subnet]
	// subnetAt has them by network, and lengths the lengths of those.
	subnetAt *derive.Table[netip.Prefix, subnet]
	lengths  *derive.Table[rows.Only, []int]
	inVpc    *derive.Table[string, struct{}]
	// hiding holds the Nodes whose northd does not lead answers back to the host by which a client came.
	hiding    *derive.Table[string, struct{}]
	senders   *derive.Table[netip.Addr, sender]
	neighbors *derive.Input[netip.Addr, neighbor]

	wantedItems        *derive.Collector[nft.Item, nft.Content]
	wantedRoutes       *derive.Collector[netip.Prefix, netip.Addr]
	wantedTranslations *derive.Collector[translationKey, translation]

	items        *derive.Table[nft.Item, nft.Content]
	routes       *derive.Table[netip.Prefix, netip.Addr]
	translations *derive.Table[translationKey, translation]
	healthChecks *derive.Table[uint16, healthCheck]
	// backed has the ports of cluster addresses at which this host finds a backend.
	backed *derive.Table[translationKey, struct{}]
	// held has the addresses that the host answers for, and hops whether each uses BFD.
	held      *derive.Table[netip.Addr, claim.Claim]
	hops      *derive.Table[netip.Addr, bool]
	peers     *derive.Table[string, host.Peer]
	everyPeer *derive.Index[rows.Only, string, host.Peer]
	// uplinks has the host's interface on each ProviderNetwork.
	uplinks *derive.Table[string, string]
}

func newRules(node string, reporter derive.Reporter) *rules {
	e := derive.New(reporter)
	n := &rules{
		node: node, engine: e, feed: feed.New(e),
		wantedItems:  derive.NewCollector[nft.Item, nft.Content](e, "nftables"),
		wantedRoutes: derive.NewCollector[netip.Prefix, netip.Addr](e, "route"),
	}
	nodes := feed.ReadNamed[*objects.Node](n.feed, objects.KindNode)
	n.reserved = reserved.Declare(e, nodes)
	n.declareJoin(nodes)
	derive.Each(nodes, "Node's addresses", func(r *derive.Run, _ string, other *objects.Node) {
		for _, ip := range other.Addresses() {
			n.wantedItems.Emit(r, nodeSet.Address(ip), nft.Content{})
		}
	})
	n.uplinks = derive.Map(feed.ReadNamed[*objects.ProviderNetwork](n.feed, objects.KindProviderNetwork), "uplink",
		func(r *derive.Run, _ string, p *objects.ProviderNetwork) (string, bool) {
			own, exists := nodes.Get(r, node)
			if !exists || p.Status.InForce == nil {
				return "", false
			}
			name := p.Status.InForce.InterfaceOn(node, own.Labels)
			return name, name != ""
		})
	n.declareFrame()
	n.declarePins()
	n.declareHybrids(nodes)
	n.declareGuard()
	n.declareSubnets()
	n.declareExits()
	n.declareNextHops()
	n.declareSources(nodes)
	n.declareServices(nodes)
	n.items = derive.Unique(n.wantedItems)
	n.routes = derive.Unique(n.wantedRoutes)
	return n
}

// route leads an object's destination into the logical network, if the host is there in
// its IP family, and as far as the host does not need it. It reports whether any of it is free.
func (n *rules) route(r *derive.Run, owner objects.Key, to netip.Prefix) bool {
	own := n.self.OrZero(r, rows.Only{})
	parts := n.freeParts(r, owner, to)
	for _, a := range own.Addresses {
		if a.Gateway.Is4() != to.Addr().Is4() || a.IP.Masked() == to {
			continue
		}
		for _, part := range parts {
			n.wantedRoutes.Emit(r, part, a.Gateway)
		}
	}
	return len(parts) > 0
}

func (n *rules) declareSubnets() {
	all := derive.NewCollector[rows.Only, subnet](n.engine, "Subnet")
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
				isOverlay: l.LeadsOutByHosts() && l.Vlan == "",
			}
			all.Emit(r, rows.Only{}, described)
			for _, network := range described.networks {
				byNetwork.Emit(r, network.Masked(), described)
				lengths.Emit(r, rows.Only{}, network.Bits())
			}
			return struct{}{}, true
		})
	n.subnets = derive.Merge(all, func(_ rows.Only, list []subnet) ([]subnet, error) { return list, nil })
	n.subnetAt = derive.Merge(byNetwork, func(_ netip.Prefix, alike []subnet) (subnet, error) { return alike[0], nil })
	n.lengths = derive.Merge(lengths, func(_ rows.Only, list []int) ([]int, error) { return list, nil })
	derive.Each(rows.Once(n.engine), "way out", func(r *derive.Run, _ rows.Only, _ struct{}) {
		chain := append(lookUp(nodeSet, nft.Return), lookUp(exitMap)...)
		subnets := n.subnets.OrZero(r, rows.Only{})
		for _, s := range subnets {
			for _, network := range s.networks {
				chain = append(chain, s.egressRules(network, n.node)...)
			}
		}
		n.addChain(r, "egress", nft.Hook{}, chain...)
	})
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
	if !s.NATOutgoing {
		return nil
	}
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
