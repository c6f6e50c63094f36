package hostnet

import (
	"net/netip"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/node/provider"
	"kiln/agent/node/reserved"
	"kiln/agent/objects"
	"kiln/agent/objects/admit"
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

type rules struct {
	node     string
	engine   *derive.Engine
	feed     *feed.Feed
	reserved *reserved.Tables
	self     *derive.Table[rows.Only, self]
	// subnetAt has the Subnets by network, and lengths the lengths of those.
	subnetAt *derive.Table[netip.Prefix, subnet]
	lengths  *derive.Table[rows.Only, []int]
	inVpc    *derive.Table[string, struct{}]
	// hiding holds the Nodes whose northd does not lead answers back to the host by which a client came.
	hiding *derive.Table[string, struct{}]
	// links has the networks of this host, by its name.
	links     *derive.Table[string, []netip.Prefix]
	networks  admit.Networks
	senders   *derive.Table[netip.Addr, sender]
	neighbors *derive.Input[host.Hop, neighbor]
	// withLastHops holds the Nodes whose Pods can answer to a last hop.
	withLastHops *derive.Table[string, struct{}]
	// ownPods has the first interface of each Pod on this host.
	ownPods *derive.Table[objects.Key, objects.Port]
	// logsDrops is set while the kernel can copy dropped packets to the recorder.
	logsDrops *derive.Input[rows.Only, struct{}]

	wantedItems        *derive.Collector[nft.Item, nft.Content]
	wantedRoutes       *derive.Collector[netip.Prefix, netip.Addr]
	wantedTranslations *derive.Collector[translationKey, translation]

	items        *derive.Table[nft.Item, nft.Content]
	routes       *derive.Table[netip.Prefix, netip.Addr]
	translations *derive.Table[translationKey, translation]
	healthChecks *derive.Table[uint16, healthCheck]
	// backed has the ports of cluster addresses at which this host finds a backend.
	backed *derive.Table[translationKey, struct{}]
	// held has the addresses that the host answers for, and hops the routers that it steers packets to.
	held      *derive.Table[netip.Addr, claim.Claim]
	hops      *derive.Table[host.Hop, hopUse]
	peers     *derive.Table[string, host.Peer]
	everyPeer *derive.Index[rows.Only, string, host.Peer]
	encryptionTables
	// uplinks has the host's interface on each ProviderNetwork.
	uplinks *derive.Table[string, provider.Uplink]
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
		func(r *derive.Run, _ string, p *objects.ProviderNetwork) (provider.Uplink, bool) {
			own, exists := nodes.Get(r, node)
			if !exists || p.Status.InForce == nil {
				return provider.Uplink{}, false
			}
			uplink := provider.UplinkOf(*p.Status.InForce, own)
			return uplink, uplink.Interface != ""
		})
	n.declareFrame()
	n.declarePins()
	n.declareEncryption(nodes)
	n.declareHybrids(nodes)
	n.declareClosedNetworks()
	n.declareGuard()
	n.declareSubnets()
	n.declareExits()
	n.declareSources(nodes)
	n.declareNextHops()
	n.declareLastHops(nodes)
	n.declareDropLog()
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
