package northd

import (
	"net/netip"
	"slices"

	"go4.org/netipx"

	"kiln/agent/derive"
	"kiln/agent/northd/pipeline"
	"kiln/datapath/ether"
	"kiln/datapath/lflow"
	"kiln/ovsdb"
)

// icmpMessage is a type and a code, for IPv4 and for IPv6.
type icmpMessage [2][2]uint64

var (
	echoRequest     = icmpMessage{{8, 0}, {128, 0}}
	echoReply       = icmpMessage{{0, 0}, {129, 0}}
	timeExceeded    = icmpMessage{{11, 0}, {3, 0}}
	portUnreachable = icmpMessage{{3, 3}, {1, 4}}
	packetTooBig    = icmpMessage{{3, 4}, {2, 0}}
	unknownProtocol = icmpMessage{{3, 2}, {1, 3}}
)

func (m icmpMessage) is(f lflow.Family) lflow.Match {
	numbers := lflow.Pick(f, m[0], m[1])
	return lflow.And(f.ICMPType().Is(numbers[0]), f.ICMPCode().Is(numbers[1]))
}

func (m icmpMessage) set(f lflow.Family, then ...lflow.Action) []lflow.Action {
	numbers := lflow.Pick(f, m[0], m[1])
	return append(lflow.Actions{lflow.Set(f.ICMPType(), numbers[0]), lflow.Set(f.ICMPCode(), numbers[1]), lflow.Set(lflow.IPTTL, 255)},
		then...)
}

var (
	thisNetwork = netip.MustParsePrefix("0.0.0.0/8")
	loopback    = netip.MustParsePrefix("127.0.0.0/8")
	broadcast   = netip.MustParsePrefix("255.255.255.255/32")
	expiring    = lflow.IPTTL.In(0, 1)
	notLater    = lflow.Not(lflow.IPLaterFrag)
)

// declareRouterInput decides what a router takes in, and answers what is
// addressed to the router itself.
func (n *northd) declareRouterInput() {
	n.onEvery(routerKind, "router input", func(f flowSet) {
		f.add(pipeline.RouterInAdmission, 100, lflow.Or(lflow.VLANPresent, lflow.EthSrc.Bit(40)), lflow.Drop)
		f.add(pipeline.RouterInAdmission, 0, lflow.True, lflow.Drop)
		f.add(pipeline.RouterInIPInput, 100, lflow.Or(lflow.IP4SrcMcast, lflow.IP4Src.In(thisNetwork, loopback, broadcast),
			lflow.IP4Dst.In(thisNetwork, loopback)), lflow.Drop)
		f.add(pipeline.RouterInIPInput, 85, lflow.Or(lflow.IsARP, lflow.IsND, lflow.IsNDRS, lflow.IsNDRA), lflow.Drop)
		f.add(pipeline.RouterInIPInput, 81, isStream, lflow.Drop)
		f.add(pipeline.RouterInIPInput, 50, lflow.EthBcast, lflow.Drop)
		f.add(pipeline.RouterInIPInput, 30, expiring, lflow.Drop)
		f.add(pipeline.RouterOutDelivery, 0, lflow.True, lflow.Output)
	})
	tables := derive.NewCollector[ovsdb.UUID, string](n.engine, "route table")
	derive.Each(n.routerPorts, "route table", func(r *derive.Run, _ ovsdb.UUID, p routerPort) {
		if p.routeTable != "" {
			tables.Emit(r, p.router, p.routeTable)
		}
	})
	n.routeTables = derive.Merge(tables, func(_ ovsdb.UUID, names []string) ([]string, error) { return names, nil })
	n.eachRouterPort("router port input", func(f flowSet, p routerPort) {
		macs := []ether.MAC{p.MAC}
		if _, l, _ := n.linksByPeer.First(f.run, p.name); len(l.proxy.IPs) > 0 && l.proxy.MAC != p.MAC {
			macs = append(macs, l.proxy.MAC)
		}
		n.admit(f, p, lflow.Or(lflow.EthMcast, lflow.And(lflow.EthDst.In(macs...), p.here())))
		if !p.enabled {
			f.add(pipeline.RouterOutDelivery, 100, lflow.Outport.Is(p.name), lflow.Drop)
		}
		seen := map[lflow.Family]bool{}
		for _, network := range p.IPs {
			n.addOwnAddress(f, p, network)
			if family := lflow.FamilyOf(network.Addr()); !network.Addr().IsLinkLocalUnicast() || family == lflow.IPv4 {
				addTimeExceeded(f, p, network, !seen[family])
				seen[family] = true
			}
		}
	})
}

// admit takes in packets by a port, and notes what later stages need of that.
func (n *northd) admit(f flowSet, p routerPort, match lflow.Match) {
	if !p.enabled {
		return
	}
	match = lflow.And(lflow.Inport.Is(p.name), match)
	actions := lflow.Actions{lflow.Set(pipeline.InportMAC, p.MAC), lflow.Next}
	if p.routeTable != "" {
		names := n.routeTables.OrZero(f.run, p.router)
		actions = slices.Insert(actions, 0, lflow.Set(pipeline.RouteTable, numberIn(names, p.routeTable)))
	}
	n.addMeasured(f, p, pipeline.RouterInAdmission, match, actions)
}

// numberIn numbers the names from 1, and the empty one 0.
func numberIn(names []string, name string) uint64 { return uint64(slices.Index(names, name) + 1) }

func (n *northd) addOwnAddress(f flowSet, p routerPort, network netip.Prefix) {
	ip := network.Addr()
	family := lflow.FamilyOf(network.Addr())
	asked := lflow.And(lflow.Inport.Is(p.name), asksFor(ip))
	if family == lflow.IPv4 {
		spoofed := []netip.Addr{ip}
		if network.Bits() < 31 {
			spoofed = append(spoofed, netipx.PrefixLastIP(network))
		}
		f.add(pipeline.RouterInIPInput, 100, lflow.And(lflow.IP4Src.Is(spoofed...), pipeline.OwnPacket.Is(false)), lflow.Drop)
		asked = lflow.And(asked, lflow.ARPSPA.In(network))
	}
	f.answer(pipeline.RouterInIPInput, 90, lflow.And(asked, n.facesNetwork(f.run, p)), family, from(p.MAC), true)

	// A reply is routed like any packet, perhaps out of the port that it came by.
	toRouter := family.Dst().Is(ip)
	turn := []lflow.Action{lflow.Swap(family.Dst(), family.Src()), lflow.Set(lflow.FlagsLoopback, true), lflow.Next}
	f.add(pipeline.RouterInIPInput, 90, lflow.And(toRouter, echoRequest.is(family)), echoReply.set(family, turn...)...)
	// A gateway's address may be NAT's or a VIP as well, so it refuses only what is left after those.
	if p.chassis != "" || n.gatewaysOf.Has(f.run, p.router) {
		f.add(pipeline.RouterInIPInput, 60, lflow.And(toRouter, expiring), lflow.Drop)
		f.add(pipeline.RouterInECMPStateful, 200, toRouter, lflow.Drop)
		f.add(pipeline.RouterInARPResolve, 2, toRouter, lflow.Drop)
		return
	}
	f.limited("tcp-reset").add(pipeline.RouterInIPInput, 80, lflow.And(toRouter, notLater, lflow.IsTCP), lflow.TCPReset(turn...))
	f.limited("tcp-reset").add(pipeline.RouterInIPInput, 80, lflow.And(toRouter, notLater, lflow.IsSCTP), lflow.SCTPAbort(turn...))
	f.limitedICMP(family).add(pipeline.RouterInIPInput, 80, lflow.And(toRouter, notLater, lflow.IsUDP),
		family.ICMP(portUnreachable.set(family, turn...)...))
	f.add(pipeline.RouterInIPInput, 75, lflow.And(toRouter, family.IsICMP()), lflow.Drop)
	f.limitedICMP(family).add(pipeline.RouterInIPInput, 70, lflow.And(toRouter, notLater),
		family.ICMP(unknownProtocol.set(family, turn...)...))
	f.add(pipeline.RouterInIPInput, 60, toRouter, lflow.Drop)
}

// addTimeExceeded answers from the address on the sender's network, and
// otherwise from the port's first of that family.
func addTimeExceeded(f flowSet, p routerPort, network netip.Prefix, isFirst bool) {
	family := lflow.FamilyOf(network.Addr())
	priority := 32
	sender := family.Src().In(network)
	if isFirst {
		priority, sender = 31, family.IsIP()
	}
	// A gateway port answers for the destination, so as not to show what is behind it.
	turn := lflow.Actions{lflow.Move(family.Dst(), family.Src()), lflow.Set(family.Src(), network.Addr())}
	if p.isGateway {
		turn = lflow.Actions{lflow.Swap(family.Dst(), family.Src())}
	}
	f.limitedICMP(family).add(pipeline.RouterInIPInput, priority, lflow.And(lflow.Inport.Is(p.name), sender, expiring, notLater),
		family.ICMP(timeExceeded.set(family, sendBack(then(turn, lflow.Swap(lflow.EthDst, lflow.EthSrc), lflow.DecTTL)...)...)...))
}
