package hostnet

import (
	"crypto/sha256"
	"fmt"
	"net/netip"
	"slices"

	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/datapath/ether"
	"kiln/datapath/host"
	"kiln/datapath/nft"
)

// These lead the networks of Subnets with an externalEgressGateway to their chains, in either direction.
var (
	subnetOutMap = nft.Set{Name: "subnets_out", By: nft.Source, IsMap: true, OfNetworks: true}
	subnetInMap  = nft.Set{Name: "subnets_in", By: nft.Destination, IsMap: true, OfNetworks: true}
)

// A subnetGateway is the externalEgressGateway of a Subnet.
type subnetGateway struct {
	objects.Steering
	owner objects.Key
	// isCentralized means that only some hosts send to it, and isActive that this is one.
	isCentralized, isActive bool
}

// gatewayOf leaves the faults of the spec to the controller.
func (n *rules) gatewayOf(s *objects.Subnet, l objects.Layout) subnetGateway {
	spec := s.Accepted()
	steering, _ := spec.Steering(l)
	if len(steering.NextHops) == 0 && !steering.HasLostHop || !objects.CanSteer(s.Name, l) {
		return subnetGateway{}
	}
	return subnetGateway{
		Steering: steering, owner: s.Key(), isCentralized: spec.IsCentralized(),
		isActive: slices.Contains(ether.SplitList(s.Status.ActivateGateway), n.node),
	}
}

func (g subnetGateway) hopFor(like netip.Addr) (host.Hop, bool) {
	for _, ip := range g.NextHops {
		if ip.Is4() == like.Is4() {
			return host.Hop{IP: ip, Priority: g.Priority, Table: g.Table}, true
		}
	}
	return host.Hop{}, false
}

// declareSubnetGateways steers on every host, so that no packet takes the host's own way
// while a Pod starts or a gateway moves. Only the hosts that need the next hop report its faults.
func (n *rules) declareSubnetGateways(hops *derive.Collector[host.Hop, hopUse]) {
	podsIn := derive.NewIndex(n.ownPods, func(_ objects.Key, port objects.Port) (string, bool) { return port.Subnet, true })
	derive.Each(n.subnetAt, "Subnet's external gateway", func(r *derive.Run, network netip.Prefix, s subnet) {
		hop, exists := s.gateway.hopFor(network.Addr())
		if !exists && !s.gateway.HasLostHop || n.isCovered(r, network) {
			return
		}
		if exists {
			hops.Emit(r, hop, hopUse{})
		}
		var usable []neighbor
		found, isSurveyed := n.neighbors.Get(r, hop)
		if isSurveyed && found.state != dead {
			usable = append(usable, found)
		}
		if found.fault != "" && (s.gateway.isActive || !s.gateway.isCentralized && podsIn.Count(r, s.gateway.owner.Name) > 0) {
			r.ProblemWith(s.gateway.owner.String(), "its externalEgressGateway: %s", found.fault)
		}
		sum := sha256.Sum256([]byte(network.String()))
		outChain, inChain := fmt.Sprintf("gateway_out_%x", sum[:10]), fmt.Sprintf("gateway_in_%x", sum[:10])
		out, in := steeringRules(usable)
		n.addChain(r, outChain, nft.Hook{}, out...)
		n.addChain(r, inChain, nft.Hook{}, in...)
		n.wantedItems.Emit(r, subnetOutMap.Network(network), nft.Content{Verdict: nft.Goto(outChain)})
		n.wantedItems.Emit(r, subnetInMap.Network(network), nft.Content{Verdict: nft.Goto(inChain)})
		n.addSteeringHook(r)
	})
	// An EgressIP goes before the Subnet's gateway, and its packets follow the holder's own routes.
	derive.Each(n.senders, "EgressIP's Pod behind a gateway", func(r *derive.Run, ip netip.Addr, sent sender) {
		if sent.owner.Kind != objects.KindEgressIP {
			return
		}
		s, _ := n.subnetOf(r, ip)
		if len(s.gateway.NextHops) > 0 || s.gateway.HasLostHop {
			n.wantedItems.Emit(r, outwardMap.Address(ip), nft.Content{Verdict: nft.Accept})
		}
	})
}
