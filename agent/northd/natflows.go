package northd

import (
	"net/netip"

	"kiln/agent/derive"
	"kiln/agent/northd/pipeline"
	"kiln/datapath/lflow"
	"kiln/ovsdb"
)

var (
	unSNAT = lflow.Translate{Zone: lflow.SNATZone}
	unDNAT = lflow.Translate{Zone: lflow.DNATZone}
	// notAReply keeps SNAT from the answers to connections that came from outside.
	notAReply = lflow.Or(lflow.Not(lflow.CTTracked), lflow.Not(lflow.CTReply))
	// asAddressed is a packet whose destination the router has not translated.
	asAddressed = lflow.Or(lflow.Not(lflow.CTTracked), lflow.Not(lflow.CTDNATed))
)

const (
	// matchedNAT is added to the priority of a rule that has a match.
	matchedNAT = 2000
	// A forced source wins over the rules without one.
	forcedSNAT = 900
)

func (n *northd) declareNAT() {
	translating := derive.NewSet[ovsdb.UUID](n.engine, "router with NAT")
	derive.Each(n.nats, "NAT flows", func(r *derive.Run, m link, t nat) {
		router := n.routers.OrZero(r, m.Left)
		f := n.flowsOn(r, m.Left, m.Right)
		translating.Add(r, m.Left)
		if t.outward && !t.stateless {
			f.add(pipeline.RouterInUnSNAT, 100, t.arriving(), unSNAT)
		}
		if t.inward {
			t.addDNAT(f, len(router.dnatSources) > 0)
		}
		if t.outward {
			t.addSNAT(f)
		}
		if t.gateway.isGateway {
			t.addDistribution(f)
		}
	})
	gateways := derive.Map(union(n.engine, "translating router", derive.Distinct(translating), n.balancingRouters),
		"translating gateway router",
		func(r *derive.Run, id ovsdb.UUID, _ struct{}) (struct{}, bool) {
			router := n.routers.OrZero(r, id)
			return struct{}{}, router.chassis != ""
		})
	// Every connection is recorded, so that its replies are known as such.
	n.onSome(gateways, "gateway router's connections", func(f flowSet) {
		f.add(pipeline.RouterOutUnDNAT, 50, lflow.IsIP, lflow.Set(lflow.FlagsLoopback, true), unDNAT)
		f.add(pipeline.RouterOutPostUnDNAT, 50, lflow.And(lflow.IsIP, lflow.CTNew), lflow.CTCommit(), lflow.Next)
	})
	n.onEvery(routerKind, "no NAT", func(f flowSet) {
		f.add(pipeline.RouterOutUnDNAT, 1<<16-1, lflow.Or(lflow.IsND, lflow.IsNDRS, lflow.IsNDRA),
			pipeline.JumpTo(pipeline.RouterOutDelivery))
	})
	n.declareForcedSources()
	n.eachRouterPort("way to the gateway", func(f flowSet, p routerPort) {
		if p.isGateway {
			p.redirect(f, 50, lflow.Outport.Is(p.name))
		}
	})
}

// bridged is the redirect-type by which packets reach the gateway over the physical network.
const bridged = "bridged"

// redirect sends packets to the port's gateway. It takes the priority above too.
func (p routerPort) redirect(f flowSet, priority int, match lflow.Match) {
	actions := lflow.Actions{lflow.Set(lflow.Outport, instanceOf(p.name)), lflow.Next}
	f.add(pipeline.RouterInGatewayRedirect, priority, match, actions...)
	// The gateway routes such a packet once more, so only that needs to know the next hop.
	if p.redirectType == bridged {
		f.add(pipeline.RouterInGatewayRedirect, priority+1, lflow.And(match, lflow.Not(p.here())),
			then(lflow.Actions{lflow.Set(lflow.EthDst, p.MAC)}, actions...)...)
	}
}

// onPort narrows a match to the gateway port, if there is one, and to its gateway.
// A floating address is only ever seen on its own chassis.
func (t nat) onPort(port lflow.PortField, match lflow.Match) lflow.Match {
	if !t.gateway.isGateway {
		return match
	}
	return lflow.And(match, port.Is(t.gateway.name), t.here())
}

func (t nat) arriving() lflow.Match { return t.onPort(lflow.Inport, t.family().Dst().Is(t.external)) }
func (t nat) leaving() lflow.Match  { return t.onPort(lflow.Outport, t.family().Src().In(t.logical)) }

// narrow applies the rule's own conditions, in which other is the far end's
// address. It adds the flow that exempts, at the priority above.
func (t nat) narrow(f flowSet, at pipeline.Stage, priority int, match lflow.Match, other lflow.IPField) (int, lflow.Match) {
	if own, err := lflow.ParseMatch(t.match); err == nil {
		priority = matchedNAT + t.priority
		match = lflow.And(match, own)
	}
	if listed, ok := other.InSet(t.others); ok && t.exempts {
		f.add(at, priority+1, lflow.And(match, listed), lflow.Next)
	} else if ok {
		match = lflow.And(match, listed)
	}
	return priority, match
}

func (t nat) addDNAT(f flowSet, forcesSource bool) {
	var actions lflow.Actions
	if !t.gateway.isGateway {
		actions = append(actions, lflow.Set(lflow.FlagsLoopback, true))
	}
	if forcesSource {
		actions = append(actions, lflow.Set(lflow.FlagsForceSNATForDNAT, true))
	}
	if t.stateless {
		actions = append(actions, lflow.Set(t.family().Dst(), t.logical.Addr()), lflow.Next)
	} else {
		actions = append(actions, lflow.Translate{Zone: lflow.DNATZone, Address: t.logical.Addr(), Ports: t.ports})
	}
	priority, match := t.narrow(f, pipeline.RouterInDNAT, 100, t.arriving(), t.family().Src())
	f.backing(t.backup).add(pipeline.RouterInDNAT, priority, match, actions...)
	if !t.gateway.isGateway {
		return
	}
	var back lflow.Actions
	if t.floats {
		back = lflow.Actions{lflow.Set(lflow.EthSrc, t.floatingMAC)}
	}
	if t.stateless {
		f.add(pipeline.RouterOutUnDNAT, 100, t.leaving(), then(back, lflow.Next)...)
	} else {
		f.add(pipeline.RouterOutUnDNAT, 100, t.leaving(), then(back, unDNAT)...)
	}
}

// addSNAT lets the rule for the smaller network win.
func (t nat) addSNAT(f flowSet) {
	rank := 1 + 4*t.logical.Bits()
	if t.inward {
		rank += 2
	}
	priority, match := t.narrow(f, pipeline.RouterOutSNAT, rank, t.leaving(), t.family().Dst())
	if t.stateless {
		f.add(pipeline.RouterOutSNAT, priority, match, lflow.Set(t.family().Src(), t.external), lflow.Next)
		return
	}
	translate := lflow.Translate{Zone: lflow.SNATZone, Address: t.external, Ports: t.ports}
	f.backing(t.backup).add(pipeline.RouterOutSNAT, priority, lflow.And(match, notAReply), translate)
	if t.inward || !t.gateway.isGateway {
		return
	}
	// A connection from outside to the network's own addresses is recorded, and keeps them. A translated one needs
	// no such record, and must do without: the userspace datapath allows a packet only a few passes through conntrack.
	f.add(pipeline.RouterOutPostUnDNAT, 70, lflow.And(match, notAReply), lflow.CTNext(lflow.SNATZone))
	direct := t.onPort(lflow.Inport, t.family().Dst().In(t.logical))
	f.add(pipeline.RouterOutSNAT, 1, lflow.And(direct, asAddressed), unSNAT)
	f.add(pipeline.RouterOutPostSNAT, 50, lflow.And(direct, lflow.CTNew, lflow.Not(lflow.CTDNATed)), lflow.CTCommitTo(lflow.SNATZone))
}

// addDistribution brings packets to the chassis that translates them. One that
// the router's own networks send to the external address goes out and in again.
func (t nat) addDistribution(f flowSet) {
	family := t.family()
	in := lflow.Inport.Is(t.gateway.name)
	out := lflow.Outport.Is(t.gateway.name)
	toExternal := lflow.And(out, family.Dst().Is(t.external))
	f.origin = ovsdb.UUID{} // rules may share an external address
	f.add(pipeline.RouterInARPResolve, 150, lflow.And(in, toExternal), lflow.Drop)
	// Two passes through conntrack that look for answers are spared: it is none if a load balancer's pass
	// has just found it new, and never one to a connection from outside.
	f.add(pipeline.RouterOutUnDNAT, 110, lflow.And(toExternal, lflow.CTNew), lflow.Next)
	f.add(pipeline.RouterOutPostUnDNAT, 80, toExternal, lflow.Next)
	addNeighbor(f, 110, t.gateway.name, t.external, t.mac())
	f.add(pipeline.RouterOutEgressLoop, 100, lflow.And(toExternal, t.here()), lflow.Clone(
		lflow.CTClear, lflow.Move(lflow.Inport, lflow.Outport), lflow.Set(lflow.Outport, ""), lflow.Swap(lflow.EthDst, lflow.EthSrc),
		lflow.Set(lflow.Flags, 1),
		lflow.Set(pipeline.OwnPacket, true), pipeline.JumpTo(pipeline.RouterInAdmission)))
	if !t.inward { // it may be the port's own, and still come back from another chassis
		f.add(pipeline.RouterInIPInput, 120, lflow.And(in, family.Src().Is(t.external)), lflow.Next)
	}
	if t.floats {
		speak := lflow.Actions{lflow.Set(lflow.EthSrc, t.floatingMAC)}
		if family == lflow.IPv4 {
			speak = append(speak, lflow.Set(pipeline.ARPSource, t.external))
		}
		priority := 100
		match := lflow.And(t.leaving(), pipeline.ViaGateway.Is(false))
		if listed, ok := family.Dst().InSet(t.others); ok && t.exempts {
			t.gateway.redirect(f, priority+1, lflow.And(match, listed))
		} else if ok {
			match = lflow.And(match, listed)
		}
		f.add(pipeline.RouterInGatewayRedirect, priority, match, then(speak, lflow.Next)...)
	}
}

// declareForcedSources makes the answers to a translated packet come back by the same gateway router.
func (n *northd) declareForcedSources() {
	n.claimOptions("Logical_Router", "dnat_force_snat_ip lb_force_snat_ip")
	force := func(f flowSet, source netip.Addr, arriving, leaving lflow.Match) {
		family := lflow.FamilyOf(source)
		f.add(pipeline.RouterInUnSNAT, 110, lflow.And(arriving, family.Dst().Is(source)), unSNAT)
		f.add(pipeline.RouterOutSNAT, forcedSNAT, lflow.And(leaving, family.IsIP()), lflow.Translate{Zone: lflow.SNATZone, Address: source})
	}
	derive.Each(n.routers, "forced sources", func(r *derive.Run, id ovsdb.UUID, router routerOptions) {
		for flag, sources := range map[lflow.Flag][]netip.Addr{
			lflow.FlagsForceSNATForDNAT: router.dnatSources, lflow.FlagsForceSNATForLB: router.balancedSources,
		} {
			for _, source := range sources {
				force(n.flowsOn(r, id, id), source, lflow.True, flag)
			}
		}
	})
	n.eachRouterPort("forced source", func(f flowSet, p routerPort) {
		router := n.routers.OrZero(f.run, p.router)
		for _, family := range families {
			if source := p.address(family); router.balancesFromPort && source.IsValid() && source != p.MAC.LinkLocal() {
				force(f, source, lflow.Inport.Is(p.name), lflow.And(lflow.FlagsForceSNATForLB, lflow.Outport.Is(p.name)))
			}
		}
	})
}

// declareCommitAll also records the connections that no rule translates, so that none is given their ports and no rule takes their answers.
func (n *northd) declareCommitAll() {
	n.claimOptions("Logical_Router", "ct-commit-all")
	derive.Each(n.routers, "all connections", func(r *derive.Run, id ovsdb.UUID, router routerOptions) {
		if !router.commitsAll {
			return
		}
		f := n.flowsOn(r, id, id)
		if router.chassis != "" {
			keepsSource := lflow.Or(lflow.Not(lflow.CTTracked), lflow.And(lflow.Not(lflow.CTReply), lflow.Not(lflow.CTSNATed)))
			f.add(pipeline.RouterOutPostSNAT, 10, lflow.And(lflow.IsIP, keepsSource), lflow.CTCommitTo(lflow.SNATZone))
		}
		for _, p := range n.gatewayPorts.All(r, id) {
			arriving := lflow.And(lflow.IsIP, lflow.Inport.Is(p.name), p.here())
			f.add(pipeline.RouterInDefrag, 10, lflow.And(arriving, notAReply), lflow.CTNext(lflow.DNATZone))
			f.add(pipeline.RouterInECMPStateful, 5, lflow.And(arriving, lflow.CTNew, lflow.Not(lflow.CTDNATed)), lflow.CTCommit(),
				lflow.Next)
		}
	})
}
