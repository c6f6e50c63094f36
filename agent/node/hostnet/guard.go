package hostnet

import (
	"net/netip"
	"slices"

	"kiln/agent/chassis"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/node/reserved"
	"kiln/agent/objects"
	"kiln/datapath/bfd"
	"kiln/datapath/nft"
)

var (
	hostSet = nft.Set{Name: "hosts", By: nft.Destination}
	// guardedSet has the ports at which hosts trust a packet for its source address.
	guardedSet = nft.Set{Name: "guarded", By: nft.Port}
)

var isUDP = nft.Protocol(reserved.UDP)

// declareGuard keeps workloads from the ports at which hosts speak to each other. A
// packet that this host masquerades has the address that the other end of a tunnel trusts.
func (n *rules) declareGuard() {
	derive.Each(n.reserved.Hosts, "guarded host", func(r *derive.Run, ip netip.Addr, _ string) {
		n.wantedItems.Emit(r, hostSet.Address(ip), nft.Content{})
	})
	derive.Each(n.reserved.TunnelPorts, "guarded port", func(r *derive.Run, port uint16, _ struct{}) { n.guardPort(r, port) })
	derive.Each(rows.Once(n.engine), "guard", func(r *derive.Run, _ rows.Only, _ struct{}) {
		for _, port := range []uint16{reserved.GenevePort, reserved.VXLANPort, bfd.Port} {
			n.guardPort(r, port)
		}
		n.addChain(r, "to_hosts", nft.Hook{}, append(lookUp(hostSet, nft.Drop), nft.Rule{nft.ToLocal, nft.Drop})...)
		n.addChain(r, "untrusted", nft.Hook{}, lookUp(guardedSet, nft.Goto("to_hosts"))...)
		chain := []nft.Rule{
			{nft.Not(isUDP), nft.Accept},
			{nft.In(portName), nft.Jump("untrusted")},
			{nft.In(hybridLink), nft.Jump("untrusted")},
			// A Service may lead anyone's packet anywhere.
			{nft.IsRedirected, nft.Jump("untrusted")},
			// The time to live shows that the sender is a neighbour, but not on which link.
			{isUDP, nft.ToPort(bfd.Port), nft.ToLocal, nft.Not(nft.In("lo")), nft.HasNoWayBack, nft.Drop},
		}
		// A Pod's copies have passed no policy. They go before the kernel reassembles or tracks them.
		n.addChain(r, "copies", nft.Hook{At: nft.Prerouting, Priority: -450}, nft.Rule{nft.In(chassis.MirrorPort), nft.Drop})
		// The hook comes after the translation of destinations.
		n.addChain(r, "guard", nft.Hook{At: nft.Prerouting, Priority: -95}, slices.Concat(chain, n.probeRules(r), n.hybridRules(r))...)
	})
}

func (n *rules) guardPort(r *derive.Run, port uint16) {
	for _, family := range objects.Everywhere {
		n.wantedItems.Emit(r, guardedSet.Endpoint(reserved.UDP, netip.AddrPortFrom(family.Addr(), port)), nft.Content{})
	}
}

// probeRules leave the probes to the hosts: a flood of them would make this one count as dead.
func (n *rules) probeRules(r *derive.Run) (chain []nft.Rule) {
	own := n.self.OrZero(r, rows.Only{})
	for _, join := range own.networks {
		isProbe := nft.Rule{isUDP, nft.ToPort(echoPort), nft.To(join)}
		chain = append(chain,
			slices.Concat(isProbe, nft.Rule{nft.In(portName), nft.From(join), nft.Accept}),
			slices.Concat(isProbe, nft.Rule{nft.Drop}))
	}
	return chain
}
