package hostnet

import (
	"fmt"
	"net/netip"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/node/reserved"
	"kiln/agent/objects"
	"kiln/datapath/host"
	"kiln/datapath/nft"
)

// The tunnel to the Nodes outside OVN has the numbers that those expect.
const (
	hybridLink            = "kiln-hybrid"
	hybridVNI, hybridPort = 4097, reserved.VXLANPort
)

// Places in a VXLAN packet, from the start of its UDP header.
const (
	vniAt       = 12
	innerTypeAt = 28
	innerIPv4At = 42
	innerIPv6At = 38
	innerARPAt  = 44
)

// hybridMap finds the chain that checks what a hybrid Node sends.
var hybridMap = nft.Set{Name: "vxlan_peers", By: nft.Source, IsMap: true}

func (n *rules) declareHybrids(nodes *derive.Table[string, *objects.Node]) {
	sources := derive.NewCollector[netip.Addr, netip.Prefix](n.engine, "hybrid Node's sources")
	n.peers = derive.Map(nodes, "hybrid Node", func(r *derive.Run, _ string, other *objects.Node) (host.Peer, bool) {
		if len(other.Status.HybridNetworks) == 0 || other.CheckHybrid() != nil {
			return host.Peer{}, false
		}
		if n.mustEncrypt.Has(r, rows.Only{}) {
			n.closeHybrid(r, other)
			return host.Peer{}, false
		}
		if n.reserved.TakesTunnelsAt(r, hybridPort) {
			r.ProblemWith(other.Key().String(), "this host has no tunnel to it, as ovn-encap-type=vxlan needs the UDP port %d", hybridPort)
			return host.Peer{}, false
		}
		peer := host.Peer{
			Endpoint: other.Addresses()[0], MAC: other.MAC(objects.AnnotationHybridMAC), Routes: map[netip.Prefix]netip.Addr{},
		}
		for _, network := range other.Status.HybridNetworks {
			for _, part := range n.freeParts(r, other.Key(), network) {
				// The first address of each network stands for its Node as a gateway.
				peer.Routes[part] = network.Addr().Next()
				for _, ip := range other.Addresses() {
					sources.Emit(r, ip, part)
				}
			}
		}
		return peer, true
	})
	n.everyPeer = derive.NewIndex(n.peers, func(string, host.Peer) (rows.Only, bool) { return rows.Only{}, true })
	allowed := derive.Merge(sources, func(_ netip.Addr, networks []netip.Prefix) ([]netip.Prefix, error) { return networks, nil })
	derive.Each(allowed, "hybrid Node's packets", func(r *derive.Run, ip netip.Addr, networks []netip.Prefix) {
		name := fmt.Sprintf("vxlan_%x", ip.AsSlice())
		n.addChain(r, name, nft.Hook{}, innerSourceRules(networks)...)
		n.wantedItems.Emit(r, hybridMap.Address(ip), nft.Content{Verdict: nft.Goto(name)})
	})
}

func (n *rules) closeHybrid(r *derive.Run, other *objects.Node) {
	r.ProblemWith(other.Key().String(), "this host has no tunnel to it, as tunnels are to be encrypted and a hybrid Node's cannot be")
	for _, network := range other.Status.HybridNetworks {
		for _, part := range n.freeParts(r, other.Key(), network) {
			n.closedNetworks.Emit(r, rows.Only{}, part)
		}
	}
}

// innerSourceRules look into the packet, as nothing says who sent it once it has left the tunnel.
func innerSourceRules(networks []netip.Prefix) (chain []nft.Rule) {
	isIPv4 := nft.Carries(innerTypeAt, 0x08, 0x00)
	isIPv6 := nft.Carries(innerTypeAt, 0x86, 0xdd)
	isARP := nft.Carries(innerTypeAt, 0x08, 0x06)
	for _, network := range networks {
		if network.Addr().Is6() {
			chain = append(chain, nft.Rule{isIPv6, nft.CarriesAddress(innerIPv6At, network), nft.Accept})
			continue
		}
		chain = append(chain,
			nft.Rule{isIPv4, nft.CarriesAddress(innerIPv4At, network), nft.Accept},
			nft.Rule{isARP, nft.CarriesAddress(innerARPAt, network), nft.Accept})
	}
	return append(chain, nft.Rule{nft.Drop})
}

// hybridRules leave alone the VXLAN devices of others, which have other VNIs.
func (n *rules) hybridRules(r *derive.Run) []nft.Rule {
	if n.everyPeer.Count(r, rows.Only{}) == 0 {
		return nil
	}
	n.addChain(r, "vxlan", nft.Hook{}, append(lookUp(hybridMap), nft.Rule{nft.Drop})...)
	isOurs := nft.Carries(vniAt, hybridVNI>>16, hybridVNI>>8, hybridVNI&0xff)
	var chain []nft.Rule
	// The device's socket hears broadcasts too.
	for _, toHere := range []nft.Step{nft.ToLocal, nft.ToBroadcast, nft.ToMulticast, nft.ToAnycast} {
		chain = append(chain, nft.Rule{isUDP, nft.ToPort(hybridPort), isOurs, toHere, nft.Goto("vxlan")})
	}
	return chain
}

// repairTunnel gives the device the host's own MAC and addresses on join, which the controller publishes.
func (n *network) repairTunnel(own self) error {
	tunnel := host.VXLAN{Port: host.Port{Name: hybridLink, MAC: own.MAC}, VNI: hybridVNI, UDPPort: hybridPort}
	_, tunnel.MTU = n.Bridge()
	for _, a := range own.Addresses {
		tunnel.Addresses = append(tunnel.Addresses, single(a.IP.Addr()))
	}
	for _, peer := range n.peers.All() {
		tunnel.Peers = append(tunnel.Peers, peer)
	}
	return tunnel.Repair()
}
