package hostnet

import (
	"net/netip"

	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/datapath/host"
)

// The tunnel to the Nodes outside OVN has the numbers that those expect.
const (
	hybridLink            = "kiln-hybrid"
	hybridVNI, hybridPort = 4097, 4789
)

func (n *rules) declareHybrids(nodes *derive.Table[string, *objects.Node]) {
	n.peers = derive.Map(nodes, "hybrid Node", func(_ *derive.Run, _ string, other *objects.Node) (host.Peer, bool) {
		if len(other.Status.HybridNetworks) == 0 || other.CheckHybrid() != nil {
			return host.Peer{}, false
		}
		return host.Peer{Endpoint: other.Addresses()[0], MAC: other.MAC(objects.AnnotationHybridMAC), Networks: other.Status.HybridNetworks}, true
	})
}

// repairTunnel gives the device the host's own MAC and addresses on join, which the controller publishes.
func (n *network) repairTunnel(own self) error {
	if n.peers.Len() == 0 {
		return host.RemoveLink(hybridLink)
	}
	tunnel := host.VXLAN{Port: host.Port{Name: hybridLink, MAC: own.MAC}, VNI: hybridVNI, UDPPort: hybridPort}
	_, tunnel.MTU = n.Bridge()
	for _, a := range own.Addresses {
		tunnel.Addresses = append(tunnel.Addresses, netip.PrefixFrom(a.IP.Addr(), a.IP.Addr().BitLen()))
	}
	for _, peer := range n.peers.All() {
		tunnel.Peers = append(tunnel.Peers, peer)
	}
	return tunnel.Repair()
}
