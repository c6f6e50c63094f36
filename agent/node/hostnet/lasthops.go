package hostnet

import (
	"net/netip"
	"slices"

	"go4.org/netipx"

	"kiln/agent/derive"
	"kiln/agent/ipam"
	"kiln/agent/objects"
	"kiln/agent/objects/feed"
	"kiln/datapath/nft"
)

// lastHopsToo, in AnnotationKeepsClients, tells a Node from one of an earlier release, whose zone's northd keeps no last hops.
const lastHopsToo = "last-hops"

func describeReturns(keepsClients bool) string {
	if !keepsClients {
		return ""
	}
	return "true," + lastHopsToo
}

func (n *rules) declareLastHops(nodes *derive.Table[string, *objects.Node]) {
	n.withLastHops = derive.Where(nodes, "Node that keeps last hops", func(other *objects.Node) bool {
		return slices.Contains(other.List(objects.AnnotationKeepsClients), lastHopsToo)
	})
	n.links = derive.Map(nodes, "own networks", func(_ *derive.Run, name string, own *objects.Node) ([]netip.Prefix, bool) {
		if name != n.node {
			return nil, false
		}
		return own.Networks(), true
	})
}

// splitByLastHop sets apart the addresses in a Subnet that has enableExternalLBAddress.
func (f frontend) splitByLastHop(all []netip.AddrPort) (usual, onUnderlay []netip.AddrPort) {
	for _, at := range all {
		if s, _ := f.subnetOf(f.run, at.Addr()); s.keepsLastHops {
			onUnderlay = append(onUnderlay, at)
		} else {
			usual = append(usual, at)
		}
	}
	return usual, onUnderlay
}

// variant keeps the chains of those addresses apart from the others'.
func (f frontend) variant(purpose string) string {
	if f.isLastHop {
		return purpose + "_direct"
	}
	return purpose
}

// hidingItself still hides a client that is the backend, which would drop a packet from its own address.
func (f frontend) hidingItself(b feed.Backend, translate nft.Rule) nft.Rule {
	itself := append(nft.Rule{nft.From(single(b.Address.Addr()))}, masqueradeLater...)
	return nft.Rule{nft.Goto(f.chain("direct_"+nameOfBackend(b), itself, translate))}
}

// isLastHopOf reports whether a backend's switch leads its answers back here: it is a Pod, and no router is in between.
func (f frontend) isLastHopOf(b feed.Backend) bool {
	ip := b.Address.Addr()
	s, _ := f.subnetOf(f.run, ip)
	if !s.keepsLastHops || !f.withLastHops.Has(f.run, b.Node) || !ipam.IsWithin(ip, f.links.OrZero(f.run, f.node)) {
		return false
	}
	use, _ := f.networks.Find(f.run, objects.DefaultVpc, ip)
	isOtherMachine := slices.ContainsFunc(s.excluded, func(each netipx.IPRange) bool { return each.Contains(ip) })
	return !use.IsHost && !isOtherMachine
}
