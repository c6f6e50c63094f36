package reach

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"kiln/agent/objects"
	"kiln/agent/reach/bdd"
	"kiln/datapath/ether"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
)

// An entry is where packets come from: some ports of a switch that share no address, or the outside.
type entry struct {
	// senders are in order of address. The outside has none.
	senders []sender
}

// A sender is one port with one of its networks, most often a single address.
type sender struct {
	*port
	network netip.Prefix
	mac     ether.MAC
}

// ephemeralPort is the source port of a Node. Those above stand for the clients that it hides.
const ephemeralPort = 49152

// start puts all senders' packets on their way.
func (w *walk) start() {
	if !slices.ContainsFunc(w.sorted, func(p *port) bool {
		return p.isEnd() && (len(p.Addresses) == 0 || slices.ContainsFunc(p.Addresses, w.has))
	}) {
		return
	}
	blank := w.blank()
	w.findOutside()
	for n, d := range w.datapaths {
		senders := w.sendersOn(d)
		if len(senders) > 0 {
			w.startOnSwitch(blank, uint64(n), senders)
		}
	}
	if w.senders == bdd.Empty {
		return
	}
	for _, p := range w.sorted {
		if p.kind == localnetPort {
			w.startFromPhysical(blank, p)
		}
	}
	w.startByHosts(blank)
}

// blank has all unicast packets. The fields that it leaves out are those of a plain first packet.
func (w *walk) blank() state {
	const ttl, syn = 64, 2
	s := state{packets: w.unicast(w.family, w.dst), base: new(fields)}
	port := variable(portVariable)
	s.put(of.EthType, number(uint64(w.ethType)))
	s.put(of.IPTTL, number(ttl))
	s.put(of.TCPFlags, number(syn))
	s.put(w.dstField, w.dst.word())
	s.put(w.srcField, w.src.word())
	s.put(of.IPProto, variable(protocolVariable))
	s.put(of.TCPSrc, variable(sourcePortVariable))
	s.put(of.TCPDst, port)
	s.put(w.icmpType, port.masked(of.Number(0xff00), -8))
	s.put(w.icmpCode, port.masked(of.Number(0xff), 0))
	return w.merge([]state{s})
}

func (w *walk) sendersOn(d *datapath) (list []sender) {
	for _, p := range d.ports {
		parent, hasParent := p.row.VirtualParent()
		switch p.kind {
		case virtualPort:
			actual := w.port(w.ports.numbers[parent])
			ip, err := ether.ParseIP(p.row.Options().Get("virtual-ip"))
			if hasParent && actual != nil && len(actual.stations) > 0 && err == nil {
				list = append(list, sender{actual, single(ip.Addr()), actual.stations[0].MAC})
			}
		case workloadPort, hostPort:
			list = append(list, w.sendersOf(p)...)
		}
	}
	list = slices.DeleteFunc(list, func(s sender) bool { return !w.has(s.network.Addr()) })
	slices.SortStableFunc(list, func(a, b sender) int { return a.network.Compare(b.network) })
	return slices.CompactFunc(list, func(a, b sender) bool { return a.port == b.port && a.network == b.network })
}

// sendersOf has a port's addresses, and those that its security allows. With none at all, it may send from any.
func (w *walk) sendersOf(p *port) (list []sender) {
	mac := ether.FromUint64(unknownMAC.constant.Lo)
	for _, station := range p.stations {
		mac = station.MAC
		for _, ip := range station.IPs {
			list = append(list, sender{p, single(ip.Addr()), mac})
		}
	}
	for _, station := range p.security {
		mac = station.MAC
		for _, network := range securedNetworks(station) {
			list = append(list, sender{p, network, mac})
		}
	}
	if len(list) == 0 {
		list = append(list, sender{p, netip.PrefixFrom(w.address(of.Value{}), 0), mac})
	}
	return list
}

func (s sender) isInsecure() bool {
	allows := func(station ether.Station) bool {
		return station.MAC == s.mac && (len(station.IPs) == 0 || slices.ContainsFunc(securedNetworks(station), s.network.Overlaps))
	}
	return len(s.security) > 0 && !slices.ContainsFunc(s.security, allows)
}

// origin returns the packets of an entry. Its name gives it the same number in all analyses.
func (w *walk) origin(name string) (*entry, set) {
	n := w.entries.of(name)
	if w.origins[n] == nil {
		w.origins[n] = &entry{}
	}
	return w.origins[n], w.Is(entryVariable, of.Number(n))
}

func (w *walk) startOnSwitch(blank state, n uint64, senders []sender) {
	byGateway := map[gateway][]state{}
	var gateways []gateway
	rivals := map[netip.Prefix]int{}
	routers := w.gatewaysOn(n)
	id := w.datapaths[n].id.String()
	for _, from := range senders {
		name := id
		if !from.network.IsSingleIP() {
			name = fmt.Sprint(from.Port, " ", from.network)
		} else if rivals[from.network]++; rivals[from.network] > 1 {
			name = fmt.Sprint(id, " ", rivals[from.network])
		}
		e, packets := w.origin(name)
		e.senders = append(e.senders, from)
		s := blank.only(w.And(w.within(w.src, from.network), packets))
		s.put(lflow.InportField, number(from.number))
		s.put(chassisField, number(from.chassis))
		s.put(of.EthSrc, number(from.mac.Uint64()))
		if from.isInsecure() {
			s.put(insecureField, number(1))
		}
		g := gatewayFor(routers, from.network.Addr())
		g.isForHost = from.kind == hostPort
		if byGateway[g] == nil {
			gateways = append(gateways, g)
		}
		byGateway[g] = append(byGateway[g], s)
	}
	for _, g := range gateways {
		s := w.merge(byGateway[g])
		w.senders = w.Or(w.senders, s.packets)
		s.packets = w.And(s.packets, blank.packets)
		if g.isForHost {
			s.put(of.TCPSrc, number(ephemeralPort))
			s.put(lflow.OutportField, s.get(lflow.InportField))
			w.passHost(0, s, fromHost)
			continue
		}
		hop := w.firstHop(n, g, s.get(w.dstField))
		if w.hasZoneRoutes() && g.link != nil && !w.datapaths[n].isPhysical {
			hop = w.either(w.toOtherChassis(n, &s), number(g.mac.Uint64()), hop)
		}
		s.put(of.EthDst, hop)
		w.enter(0, s, s.get(lflow.InportField))
	}
}

// hasZoneRoutes reports whether it can matter that zones route within a Subnet.
func (w *walk) hasZoneRoutes() bool {
	return w.network.IsZoned && slices.ContainsFunc(w.network.Objects.List(objects.KindVpc), func(object objects.Object) bool {
		vpc := object.(*objects.Vpc)
		return hasRoutes(&vpc.Spec) || hasRoutes(vpc.Status.InForce)
	})
}

func hasRoutes(spec *objects.VpcSpec) bool {
	return spec != nil && len(spec.StaticRoutes)+len(spec.PolicyRoutes) > 0
}

func (w *walk) toOtherChassis(n uint64, s *state) set {
	var all []netip.Prefix
	on := map[uint64][]netip.Prefix{}
	for _, r := range w.respondersOn(n) {
		if r.chassis != 0 {
			all = append(all, single(r.IP))
			on[r.chassis] = append(on[r.chassis], single(r.IP))
		}
	}
	near := w.expand(s.get(chassisField), func(chassis uint64) set { return w.within(w.dst, on[chassis]...) })
	return w.Minus(w.within(w.dst, all...), near)
}

// A gateway is a router's port on a switch, with one of its networks.
type gateway struct {
	link      *port
	network   netip.Prefix
	mac       ether.MAC
	isForHost bool
}

// gatewaysOn puts the distributed ones first.
func (w *walk) gatewaysOn(n uint64) (list []gateway) {
	for _, link := range w.datapaths[n].ports {
		router := w.port(link.peer)
		if router == nil {
			continue
		}
		for _, station := range router.stations {
			for _, network := range station.IPs {
				list = append(list, gateway{link: link, network: network.Masked(), mac: station.MAC})
			}
		}
	}
	slices.SortStableFunc(list, func(a, b gateway) int { return cmp.Compare(a.link.kind, b.link.kind) })
	return list
}

func gatewayFor(all []gateway, ip netip.Addr) gateway {
	for _, g := range all {
		if g.network.Contains(ip) || ip.IsUnspecified() && g.network.Addr().Is4() == ip.Is4() {
			return g
		}
	}
	return gateway{}
}

// firstHop returns the MAC to which a workload would send: that of the address's owner on its switch, or else its gateway's.
func (w *walk) firstHop(n uint64, g gateway, dst *word) *word {
	otherwise := unknownMAC
	if g.link != nil {
		near := slices.DeleteFunc(slices.Clone(w.vips), func(vip netip.Prefix) bool { return !g.network.Overlaps(vip) })
		onLink := w.Minus(w.in(dst, g.network), w.in(dst, append(near, g.link.proxied...)...))
		otherwise = w.either(onLink, unknownMAC, number(g.mac.Uint64()))
	}
	return w.or(w.answering(n, dst), otherwise)
}

// findOutside leaves out the addresses of the network's own ports, and the networks that only it has.
func (w *walk) findOutside() {
	inside := slices.Concat(w.vips, w.network.ServiceCIDR)
	for _, p := range w.sorted {
		for _, ip := range p.Addresses {
			inside = append(inside, single(ip))
		}
	}
	for n, d := range w.datapaths {
		for _, g := range w.gatewaysOn(uint64(n)) {
			if !d.isPhysical {
				inside = append(inside, g.network)
				w.private = append(w.private, g.network)
			}
		}
		if d.isPhysical {
			for _, r := range w.respondersOn(uint64(n)) {
				inside = append(inside, single(r.IP))
			}
		}
	}
	if w.hosts != nil {
		inside = append(inside, w.hosts.inward...)
	}
	w.inside = slices.DeleteFunc(inside, func(network netip.Prefix) bool { return !w.has(network.Addr()) })
}

// outside returns the other addresses, as destinations or as sources.
func (w *walk) outside(v address) set {
	packets, isKnown := w.outsides[v]
	if !isKnown {
		packets = w.Minus(w.unicast(w.family, v), w.within(v, w.inside...))
		w.outsides[v] = packets
	}
	return packets
}

func (w *walk) fromOutside(blank state, name string) state {
	_, packets := w.origin("\x00" + name)
	packets = w.And(packets, w.outside(w.src))
	w.senders = w.Or(w.senders, packets)
	s := blank.only(w.And(packets, blank.packets))
	s.put(of.EthSrc, unknownMAC)
	return s
}

// startFromPhysical sends to all that answers on a physical network, and for other addresses to each of its routers.
func (w *walk) startFromPhysical(blank state, localnet *port) {
	s := w.fromOutside(blank, localnet.Port)
	dst := s.get(w.dstField)
	routed := w.premise("the routes of the physical network")
	var ways []state
	add := func(packets set, mac ether.MAC, chassis uint64, isRouted bool) {
		way := s.only(packets)
		way.put(of.EthDst, number(mac.Uint64()))
		way.put(chassisField, number(cmp.Or(chassis, localnet.chassis)))
		if isRouted {
			way.put(premiseField, routed)
		}
		ways = append(ways, way)
	}
	var answered []netip.Prefix
	var routers []responder
	isRouter := map[netip.Addr]bool{}
	for _, g := range w.gatewaysOn(localnet.datapath) {
		own := w.port(g.link.peer).Addresses
		if at := slices.IndexFunc(own, w.has); at >= 0 {
			isRouter[own[at]] = true
		}
	}
	for _, r := range w.respondersOn(localnet.datapath) {
		if w.has(r.IP) {
			add(w.in(dst, single(r.IP)), r.MAC, r.chassis, r.IsRouted)
			answered = append(answered, single(r.IP))
		}
		if w.has(r.IP) && isRouter[r.IP] {
			routers = append(routers, r)
		}
	}
	choices := w.choiceAt(localnet.Port)
	rest := w.Minus(w.within(w.dst, w.inside...), w.in(dst, answered...))
	for i, r := range routers {
		add(w.And(rest, w.way(&choices, i, len(routers))), r.MAC, r.chassis, true)
	}
	if len(ways) > 0 {
		merged := w.merge(ways)
		w.enter(0, merged.only(w.And(merged.packets, s.packets)), number(localnet.number))
	}
}
