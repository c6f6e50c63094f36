package northd

import (
	"slices"

	"kiln/agent/derive"
	"kiln/agent/northd/pipeline"
	"kiln/datapath/lflow"
	"kiln/ovsdb"
)

// addMeasured adds a flow that first, if the port has an MTU, notes whether the packet is larger.
func (n *northd) addMeasured(f flowSet, p routerPort, at pipeline.Stage, match lflow.Match, actions lflow.Actions) {
	const ethernetHeader, vlanHeader = 14, 4
	if p.mtu == 0 {
		f.add(at, 50, match, actions...)
		return
	}
	if p.mtuBypass != "" {
		bypass, err := lflow.ParseMatch(p.mtuBypass)
		if err != nil {
			f.run.Problem("options:gateway_mtu_bypass %.200q exempts no packet: %v", p.mtuBypass, err)
		} else {
			f.add(at, 55, lflow.And(match, bypass), actions...)
		}
	}
	size := p.mtu + ethernetHeader
	_, l, _ := n.linksByPeer.First(f.run, p.name)
	for _, uplink := range n.localnets.All(f.run, l.onSwitch) {
		if uplink.tag != 0 {
			size = p.mtu + ethernetHeader + vlanHeader
		}
	}
	f.add(at, 50, match, slices.Insert(slices.Clone(actions), 0, lflow.CheckLarger(pipeline.TooBig, uint16(size)))...)
}

// declareMTU tells the sender of a packet that is too large for a port, in either direction.
func (n *northd) declareMTU() {
	n.claimOptions("Logical_Router_Port", "gateway_mtu gateway_mtu_bypass")
	isTooBig := lflow.And(pipeline.TooBig, pipeline.OwnPacket.Is(false))
	limited := derive.NewIndex(n.routerPorts, func(_ ovsdb.UUID, p routerPort) (ovsdb.UUID, bool) { return p.router, p.mtu > 0 })
	derive.Each(derive.Join(n.portsOfRouter, limited, "port and MTU"), "too big", func(r *derive.Run, pair link, router ovsdb.UUID) {
		in := n.routerPorts.OrZero(r, pair.Left)
		out := n.routerPorts.OrZero(r, pair.Right)
		f := n.flowsOn(r, router, pair.Right)
		at := pipeline.RouterInLargerPackets
		crossing := lflow.And(lflow.Inport.Is(in.name), lflow.Outport.Is(out.name))
		if pair.Left == pair.Right {
			n.addMeasured(f, out, pipeline.RouterInCheckPacketLen, lflow.Outport.Is(out.name), lflow.Actions{lflow.Next})
			at = pipeline.RouterInIPInput
			crossing = lflow.Inport.Is(in.name)
		}
		for _, family := range families {
			source := in.address(family)
			if !source.IsValid() {
				continue
			}
			// The message enters the router like the packet, and is routed back.
			message := packetTooBig.set(family, lflow.Set(pipeline.OwnPacket, true), lflow.Set(pipeline.TooBig, false),
				lflow.Set(lflow.EthDst, in.MAC),
				lflow.Move(family.Dst(), family.Src()), lflow.Set(family.Src(), source), lflow.Set(pipeline.PolicyChain, 0),
				pipeline.JumpTo(pipeline.RouterInAdmission))
			match := lflow.And(crossing, family.IsIP(), isTooBig)
			f.limitedICMP(family).add(at, 150, match, family.TooBig(out.mtu, message...))
			if at == pipeline.RouterInLargerPackets {
				// What it quotes of an answer to SNAT must be translated back.
				f.limitedICMP(family).add(at, 160, lflow.And(match, lflow.CTReply, lflow.CTDNATed),
					family.TooBig(out.mtu, then(lflow.Actions{lflow.Set(lflow.FlagsICMPSNAT, true)}, message...)...))
				f.add(pipeline.RouterOutPostSNAT, 100, lflow.And(family.IsICMP(), lflow.FlagsICMPSNAT), lflow.CTCommitNAT(lflow.SNATZone))
			}
		}
	})
	// A floating address's chassis does not have the port's MAC, so it answers as that address.
	derive.Each(n.nats, "too big for a floating address", func(r *derive.Run, m link, t nat) {
		if family := t.family(); t.floats && t.gateway.mtu > 0 {
			n.flowsOn(r, m.Left, m.Right).limitedICMP(family).add(pipeline.RouterInIPInput, 160, lflow.And(t.arriving(), isTooBig),
				family.TooBig(t.gateway.mtu,
					packetTooBig.set(family, sendBack(lflow.Swap(lflow.EthDst, lflow.EthSrc), lflow.Swap(family.Dst(), family.Src()),
						lflow.DecTTL)...)...))
		}
	})
}

// declareTunnelMTU turns back the errors that a chassis's own kernel makes of packets too large for a tunnel. They come as if
// from the far end, with the ports of the packet. One that has really come from there is delivered apart from this, and goes no further.
func (n *northd) declareTunnelMTU() {
	isReturned := lflow.And(lflow.FlagsTunnelRx, lflow.Or(packetTooBig.is(lflow.IPv4), packetTooBig.is(lflow.IPv6)))
	n.onEvery(switchKind, "too big for a tunnel", func(f flowSet) {
		f.forStock().add(pipeline.SwitchInCheckPortSec, 120, lflow.And(isReturned, lflow.Not(lflow.EthMcast)),
			lflow.Set(lflow.FlagsLocalOnly, true), lflow.Swap(lflow.Outport, lflow.Inport), lflow.Output)
		f.forStock().add(pipeline.SwitchInCheckPortSec, 110, lflow.FlagsTunnelRx, lflow.Drop)
	})
	n.onEvery(routerKind, "too big for a tunnel",
		func(f flowSet) { f.forStock().add(pipeline.RouterInAdmission, 110, isReturned, lflow.Drop) })
	n.eachRouterPort("too big for the tunnel to the gateway", func(f flowSet, p routerPort) {
		if p.isGateway {
			f.add(pipeline.RouterInAdmission, 120, lflow.And(isReturned, lflow.Outport.Is(instanceOf(p.name)), lflow.Not(p.here())),
				lflow.Set(lflow.Inport, p.name), lflow.Set(lflow.Outport, ""), lflow.Set(pipeline.InportMAC, p.MAC), lflow.Next)
		}
	})
}
