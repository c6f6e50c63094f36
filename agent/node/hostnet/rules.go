package hostnet

import (
	"fmt"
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

// masquerade marks a packet, in a bit that neither kube-proxy nor portmap uses.
const masquerade = "meta mark set meta mark | 0x100000"

// The hooks come just before those of iptables, so that kiln's translation is the one that counts.
const frame = `
set nodes_ip { type ipv4_addr; }
set nodes_ip6 { type ipv6_addr; }
map services_ip { type ipv4_addr . inet_proto . inet_service : verdict; }
map services_ip6 { type ipv6_addr . inet_proto . inet_service : verdict; }
map ports_ip { type inet_proto . inet_service : verdict; }
map ports_ip6 { type inet_proto . inet_service : verdict; }
chain egress {}
chain services {
	ip daddr . meta l4proto . th dport vmap @services_ip
	ip6 daddr . meta l4proto . th dport vmap @services_ip6
	ip daddr != 127.0.0.0/8 fib daddr type local meta l4proto . th dport vmap @ports_ip
	ip6 daddr != ::1 fib daddr type local meta l4proto . th dport vmap @ports_ip6
}
chain prerouting { type nat hook prerouting priority -105; jump services; }
chain output { type nat hook output priority -105; jump services; }
chain postrouting {
	type nat hook postrouting priority 95
	meta mark & 0x100000 != 0 meta mark set meta mark ^ 0x100000 masquerade fully-random
	iifname "ovn0" oifname != "ovn0" jump egress
}`

// self is this host's place in the network.
type self struct {
	objects.Port
	portName string
	uid      objects.UID
}

// A subnet is one of the default Vpc.
type subnet struct {
	networks []netip.Prefix
	objects.WayOut
}

type rules struct {
	node   string
	engine *derive.Engine
	feed   *feed.Feed
	self   *derive.Table[rows.Only, self]
	// subnets holds all, in order of their networks.
	subnets *derive.Table[rows.Only, []subnet]

	wantedItems  *derive.Collector[nft.Item, string]
	wantedRoutes *derive.Collector[netip.Prefix, netip.Addr]

	items        *derive.Table[nft.Item, string]
	routes       *derive.Table[netip.Prefix, netip.Addr]
	udpFlows     *derive.Table[udpFlow, struct{}]
	healthChecks *derive.Table[uint16, healthCheck]
}

func familyOf(ip netip.Addr) string {
	if ip.Is4() {
		return "ip"
	}
	return "ip6"
}

func newRules(node string, reporter derive.Reporter) *rules {
	e := derive.New(reporter)
	n := &rules{
		node: node, engine: e, feed: feed.New(e),
		wantedItems: derive.NewCollector[nft.Item, string](e, "nftables"), wantedRoutes: derive.NewCollector[netip.Prefix, netip.Addr](e, "route"),
	}
	nodes := feed.ReadNamed[*objects.Node](n.feed, objects.KindNode)
	n.self = derive.Map(rows.Once(e), "own Node", func(r *derive.Run, _ rows.Only, _ struct{}) (self, bool) {
		own, exists := nodes.Get(r, node)
		if !exists {
			return self{}, false
		}
		port, ok := own.Port()
		return self{port, own.PortName(), own.UID}, ok
	})
	derive.Each(nodes, "Node's addresses", func(r *derive.Run, _ string, other *objects.Node) {
		for _, ip := range other.Addresses() {
			n.wantedItems.Emit(r, nft.Item{Name: "nodes_" + familyOf(ip), Key: ip.String()}, "")
		}
	})
	n.declareSubnets()
	n.declareServices()
	n.items, n.routes = derive.Unique(n.wantedItems), derive.Unique(n.wantedRoutes)
	return n
}

// route leads a destination into the logical network, if the host is there in its IP family.
func (n *rules) route(r *derive.Run, to netip.Prefix) {
	own, _ := n.self.Get(r, rows.Only{})
	for _, a := range own.Addresses {
		if a.Gateway.Is4() == to.Addr().Is4() && a.IP.Masked() != to {
			n.wantedRoutes.Emit(r, to, a.Gateway)
		}
	}
}

func (n *rules) declareSubnets() {
	all := derive.NewCollector[rows.Only, subnet](n.engine, "Subnet")
	derive.Each(feed.ReadNamed[*objects.Subnet](n.feed, objects.KindSubnet), "Subnet", func(r *derive.Run, _ string, s *objects.Subnet) {
		if s.Status.InForce == nil || s.Status.InForce.Vpc != objects.DefaultVpc {
			return
		}
		networks, _ := objects.ParseCIDRBlock(s.Status.InForce.CIDRBlock)
		for _, network := range networks {
			n.route(r, network)
		}
		all.Emit(r, rows.Only{}, subnet{networks, s.Spec.WayOut})
	})
	n.subnets = derive.Merge(all, func(_ rows.Only, list []subnet) ([]subnet, error) { return list, nil })
	derive.Each(rows.Once(n.engine), "way out", func(r *derive.Run, _ rows.Only, _ struct{}) {
		lines := []string{"ip daddr @nodes_ip return", "ip6 daddr @nodes_ip6 return"}
		subnets, _ := n.subnets.Get(r, rows.Only{})
		for _, s := range subnets {
			for _, network := range s.networks {
				lines = append(lines, s.egressRules(network, n.node)...)
			}
		}
		n.wantedItems.Emit(r, nft.Item{Name: "egress"}, strings.Join(lines, "\n"))
	})
}

// among returns a test of an address against those networks that are of the family of like.
func among(like netip.Addr, end string, networks []netip.Prefix) (test string, ok bool) {
	var builder netipx.IPSetBuilder
	for _, network := range networks {
		if network.Addr().Is4() == like.Is4() {
			builder.AddPrefix(network)
		}
	}
	var texts []string
	set, _ := builder.IPSet()
	for _, network := range set.Prefixes() {
		texts = append(texts, network.String())
	}
	if len(texts) == 0 {
		return "", len(networks) == 0
	}
	return fmt.Sprintf("%s %s { %s } ", familyOf(like), end, strings.Join(texts, ", ")), true
}

// egressRules tests the rules for nat first, as Kube-OVN does: those win where both kinds match.
func (s subnet) egressRules(network netip.Prefix, node string) (lines []string) {
	if !s.NATOutgoing {
		return nil
	}
	family, translate := familyOf(network.Addr()), "masquerade fully-random"
	for _, g := range s.Gateways() {
		if g.Node == node && s.IsCentralized() && g.Source.IsValid() && familyOf(g.Source) == family {
			translate = fmt.Sprintf("snat %s to %v fully-random", family, g.Source)
		}
	}
	inSubnet := fmt.Sprintf("%s saddr %v ", family, network)
	for _, step := range [][2]string{{"nat", translate}, {"forward", "return"}} {
		for _, rule := range s.NATRules {
			from, to, err := rule.Networks()
			source, hasSource := among(network.Addr(), "saddr", from)
			if destination, hasDestination := among(network.Addr(), "daddr", to); err == nil && rule.Action == step[0] && hasSource && hasDestination {
				lines = append(lines, inSubnet+source+destination+step[1])
			}
		}
	}
	return append(lines, inSubnet+translate)
}

// subnetOf returns the Subnet that has an address.
func subnetOf(subnets []subnet, ip netip.Addr) (subnet, bool) {
	for _, s := range subnets {
		if slices.ContainsFunc(s.networks, func(network netip.Prefix) bool { return network.Contains(ip) }) {
			return s, true
		}
	}
	return subnet{}, false
}
