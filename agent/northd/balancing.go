package northd

import (
	"net/netip"
	"slices"

	"kiln/agent/derive"
	"kiln/agent/northd/pipeline"
	"kiln/agent/objects/balance"
	"kiln/datapath/ether"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
	"kiln/ovsdb/nb"
)

// A balancingSite is what differs between balancing on a switch and on a router.
type balancingSite struct {
	recall, choose, remember, reject pipeline.Stage
	isNew                            lflow.Match
	// before comes before the choice of a backend.
	before []lflow.Action
	source lflow.SourceRule
}

var switchSite = balancingSite{
	recall: pipeline.SwitchInLBAffinityCheck, choose: pipeline.SwitchInLB, remember: pipeline.SwitchInLBAffinityLearn,
	reject: pipeline.SwitchInReject, isNew: lflow.CTNew,
}

func (b balancer) routerSite() balancingSite {
	at := balancingSite{
		recall: pipeline.RouterInLBAffinityCheck, choose: pipeline.RouterInDNAT, remember: pipeline.RouterInLBAffinityLearn,
		reject: pipeline.RouterInReject, isNew: lflow.And(lflow.CTNew, lflow.Not(lflow.CTRelated)),
		before: lflow.Actions{lflow.Set(lflow.FlagsForceSNATForLB, true)}, source: lflow.ForceSNAT,
	}
	if b.skipsSNAT {
		at.before = lflow.Actions{lflow.Set(lflow.FlagsSkipSNATForLB, true)}
		at.source = lflow.SkipSNAT
	}
	return at
}

// withoutBackends returns what becomes of a new connection that nobody can take.
func (b balancer) withoutBackends(at balancingSite, vip string, row ovsdb.UUID) lflow.Actions {
	switch {
	case b.rejects:
		return lflow.Actions{pipeline.JumpTo(at.reject)}
	case b.tellsIfEmpty:
		return lflow.Actions{&lflow.Event{VIP: vip, Protocol: b.protocol.String(), Balancer: row.String()}}
	}
	return lflow.Actions{lflow.Drop}
}

// rank puts a VIP with a port before one without.
func (v vip) rank() int { return min(int(v.address.Port()), 1) }

// saved returns the match, and the actions, that have an endpoint in the registers.
func (v vip) saved(endpoint netip.AddrPort) (lflow.Match, lflow.Actions) {
	address, port := v.family().BalancedAddress(), uint64(endpoint.Port())
	if port == 0 {
		return address.Is(endpoint.Addr()), lflow.Actions{lflow.Set(address, endpoint.Addr())}
	}
	return lflow.And(address.Is(endpoint.Addr()), lflow.BalancedPort.Is(port)), lflow.Actions{
		lflow.Set(address, endpoint.Addr()), lflow.Set(lflow.BalancedPort, port),
	}
}

func (v vip) addChoice(f flowSet, at balancingSite) {
	isHere := lflow.Match(lflow.True)
	priority := 110 + 10*v.rank()
	if v.onlyAt != "" {
		isHere = lflow.IsChassisResident(v.onlyAt)
		priority = priority + 2
	} else if len(v.onlyAmong) > 0 {
		var places []lflow.Match
		for _, port := range v.onlyAmong {
			places = append(places, lflow.IsChassisResident(port))
		}
		isHere = lflow.Or(places...)
		priority = priority + 1
	}
	opens := lflow.And(at.isNew, v.dialled(), isHere)
	if len(v.backends) == 0 {
		f.add(at.choose, priority, opens, v.withoutBackends(at, ether.FormatEndpoint(v.address), v.row)...)
		return
	}
	wasForVIP, save := v.saved(v.address)
	prepare := slices.Concat(at.before, save)
	if v.affinity > 0 {
		recall := lflow.Actions{lflow.CheckAffinity(pipeline.HasAffinity)}
		if dst := v.family().Dst(); v.isAtHosts {
			recall = lflow.Actions{lflow.Push(dst), lflow.Set(dst, v.address.Addr()), recall[0], lflow.Pop(dst)}
		}
		f.add(at.recall, 100, opens, then(recall, lflow.Next)...)
		for _, backend := range v.backends {
			recalled, _ := v.saved(backend)
			f.add(at.choose, priority+5, lflow.And(opens, pipeline.HasAffinity, recalled),
				then(prepare, &lflow.Balance{Backends: []netip.AddrPort{backend}, Source: at.source})...)
			f.add(at.remember, 100+v.rank(), lflow.And(pipeline.HasAffinity.Is(false), lflow.CTNew, wasForVIP, v.toward(backend)),
				&lflow.Affinity{VIP: v.address, Backend: backend, Protocol: v.protocol, Seconds: v.affinity}, lflow.Next)
		}
		prepare = append(prepare, lflow.Set(pipeline.HasAffinity, false))
	}
	choose := then(prepare, &lflow.Balance{Backends: v.backends, HashFields: v.hashFields, Source: at.source})
	f.add(at.choose, priority, opens, choose...)
	if v.protocol == of.UDP && v.address.Port() != 0 {
		to := v.family().Dst().Is(v.address.Addr())
		if v.isAtHosts {
			to = lflow.And(pipeline.ToHost, v.family().IsIP())
		}
		isFor := lflow.And(pipeline.PortIsRead, to, lflow.BalancedPort.Is(uint64(v.address.Port())))
		f.add(at.choose, priority, lflow.And(at.isNew, isFor, isHere), choose...)
	}
}

// addFragments has the first datagram of a connection try a stage again, with its port from conntrack, if it is in
// fragments. Those show no port, and the later ones of IPv6 no protocol. A VIP without a port waits for that try.
func addFragments(f flowSet, choose pipeline.Stage) {
	mayBeUDP := lflow.Or(lflow.And(lflow.IPIsFrag, lflow.IsUDP), lflow.And(lflow.IsIP6, lflow.IPLaterFrag))
	f.add(choose, 119, lflow.And(lflow.CTNew, pipeline.PortIsRead.Is(false), mayBeUDP),
		lflow.OriginalPort(lflow.BalancedPort), lflow.Set(pipeline.PortIsRead, true), pipeline.JumpTo(choose))
}

// declareSwitchBalancing translates in the zone of the client's port.
func (n *northd) declareSwitchBalancing() {
	n.claimOptions("Logical_Switch", "kiln-hosts")
	translate := &lflow.Balance{}
	derive.Each(n.vips, "VIP on switches", func(r *derive.Run, key vipKey, v vip) {
		f := n.flowsOnGroup(r, v.switches, key.Left).forSenders()
		_, save := v.saved(v.address)
		f.add(pipeline.SwitchInPreACL, 105+v.rank(), v.dialled(), then(save, translate)...)
		v.addChoice(f, switchSite)
	})
	hostSets := derive.Map(n.switchRows, "switch's hosts", func(_ *derive.Run, _ ovsdb.UUID, row nb.LogicalSwitch) (string, bool) {
		return row.OtherConfig().Lookup(balance.HostsKey)
	})
	derive.Each(hostSets, "packets for hosts", func(r *derive.Run, id ovsdb.UUID, name string) {
		for _, family := range families {
			match, isName := family.Dst().InSet(name + lflow.Pick(family, "_ip4", "_ip6"))
			if !isName || len(n.missingSets(r, match)) > 0 {
				r.Problem("other_config:%s %q names no pair of address sets", balance.HostsKey, name)
				return
			}
			n.flowsOn(r, id, id).add(pipeline.SwitchInPutFDB, 1, match, lflow.Set(pipeline.ToHost, true), lflow.Next)
		}
	})
	n.onSome(n.balancingSwitches, "balancing switch", func(f flowSet) {
		for _, s := range sides {
			f.add(s.track, 101, lflow.IsIP, translate)
		}
		// A fragment shows its ports only after conntrack.
		f.add(pipeline.SwitchInPreACL, 102, lflow.IPIsFrag, lflow.Set(pipeline.Fragmented, true), translate)
		for _, family := range families {
			f.add(pipeline.SwitchInLB, 100, lflow.And(family.IsIP(), pipeline.Fragmented, lflow.CTEstablished, lflow.Not(lflow.CTReply)),
				family.OriginalDestination(family.BalancedAddress()), lflow.OriginalPort(lflow.BalancedPort), lflow.Next)
		}
		addFragments(f, pipeline.SwitchInLB)
		f.limited("reject").add(pipeline.SwitchInReject, 0, lflow.True, ingressACLs.reject())

		f.add(pipeline.SwitchInPreHairpin, 100, lflow.And(lflow.IsIP, lflow.CTTracked), lflow.CheckHairpin(pipeline.Hairpin),
			lflow.CheckHairpinReply(pipeline.HairpinReply), lflow.Next)
		f.add(pipeline.SwitchInNATHairpin, 100, lflow.And(lflow.IsIP, pipeline.Hairpin, lflow.CTNew), lflow.SNATToVIP, lflow.Next)
		f.add(pipeline.SwitchInNATHairpin, 90, lflow.And(lflow.IsIP, lflow.Or(pipeline.Hairpin, pipeline.HairpinReply)),
			lflow.Translate{Zone: lflow.SNATZone})
		f.add(pipeline.SwitchInHairpin, 100, lflow.Or(pipeline.Hairpin, pipeline.HairpinReply),
			sendBack(lflow.Swap(lflow.EthDst, lflow.EthSrc))...)
	})
}

// declareRouterBalancing has the same flows for all routers. Each marks its
// connections for a forced source, which only a router that has one acts on.
func (n *northd) declareRouterBalancing() {
	derive.Each(n.vips, "VIP on routers", func(r *derive.Run, key vipKey, v vip) {
		f := n.flowsOnGroup(r, v.routers, key.Left)
		f.add(pipeline.RouterInDefrag, 100, lflow.And(pipeline.OnGateway, v.family().Dst().Is(v.address.Addr())),
			lflow.Translate{Zone: lflow.DNATZone})
		v.addChoice(f, v.routerSite())
		// The answers must pass the gateway, even from a backend that has a way out of its own.
		for _, backend := range v.backends {
			if !v.routers.IsZero() && n.floatingAddresses.Has(r, backend.Addr()) {
				answers := v.family().Src().Is(backend.Addr())
				if _, port, _ := lflow.Transport(v.protocol); backend.Port() != 0 {
					answers = lflow.And(answers, port.Is(uint64(backend.Port())))
				}
				f.add(pipeline.RouterInECMPStateful, 10, answers, lflow.Set(pipeline.ViaGateway, true), lflow.Next)
			}
		}
	})
	n.onSome(n.balancingRouters, "balancing router", func(f flowSet) {
		onward := lflow.And(lflow.Not(lflow.CTNew), lflow.Not(lflow.CTReply))
		for mark, flag := range map[lflow.Flag]lflow.Flag{
			lflow.CTForceSNAT: lflow.FlagsForceSNATForLB, lflow.CTSkipSNAT: lflow.FlagsSkipSNATForLB,
		} {
			f.add(pipeline.RouterInDNAT, 70, lflow.And(onward, lflow.CTEstablished, lflow.Not(lflow.CTRelated), lflow.CTBalanced, mark),
				lflow.Set(flag, true), lflow.Next)
			f.add(pipeline.RouterInDNAT, 70, lflow.And(onward, lflow.CTRelated, mark), lflow.Set(flag, true),
				lflow.CTCommitNAT(lflow.DNATZone))
		}
		addFragments(f, pipeline.RouterInDNAT)
		f.add(pipeline.RouterOutSNAT, 1000, lflow.And(lflow.IsIP, lflow.FlagsSkipSNATForLB), lflow.Next)
		f.limited("reject").add(pipeline.RouterInReject, 0, lflow.True,
			lflow.Reject(lflow.Swap(lflow.Outport, lflow.Inport), pipeline.JumpTo(pipeline.RouterOutDelivery)))
	})
	derive.Each(n.balancingRouters, "where a router balances", func(r *derive.Run, id ovsdb.UUID, _ struct{}) {
		f := n.flowsOn(r, id, id)
		mark := lflow.Actions{lflow.Set(pipeline.OnGateway, true), lflow.Next}
		if router := n.routers.OrZero(r, id); router.chassis != "" {
			f.add(pipeline.RouterInPostUnSNAT, 50, lflow.True, mark...)
		} else if !n.gatewaysOf.Has(r, id) {
			r.ProblemWith(n.routerRows.Subject(id),
				"its load balancers are without effect: it has neither options:chassis nor a gateway port")
		}
		for _, p := range n.gatewayPorts.All(r, id) {
			f.add(pipeline.RouterInPostUnSNAT, 50, p.here(), mark...)
			f.add(pipeline.RouterOutUnDNAT, 50, lflow.And(lflow.IsIP, lflow.Outport.Is(p.name), p.here()),
				lflow.Translate{Zone: lflow.DNATZone})
		}
	})
}
