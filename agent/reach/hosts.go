package reach

import (
	"net/netip"
	"slices"

	"kiln/agent/node/reserved"
	"kiln/agent/objects"
	"kiln/agent/objects/admit"
	"kiln/agent/objects/balance"
	"kiln/agent/reach/bdd"
	"kiln/datapath/bfd"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
)

// hosts is what the Nodes do with a packet in their own stacks.
type hosts struct {
	// addresses are by Node, without those on join.
	addresses map[string][]netip.Addr
	// Hosts route inward into the logical network. Of that, hidden would not answer a client by them.
	inward, hidden, clusterIPs []netip.Prefix
	// untranslated leaves by hosts with its own addresses.
	untranslated []netip.Prefix
	fronts       []balance.Front
	// kept has, by Node, the ports and addresses that no front takes from it.
	kept map[string][]admit.Entry
}

func newHosts(all objects.Snapshot) *hosts {
	if all == nil {
		return nil
	}
	h := &hosts{addresses: map[string][]netip.Addr{}, kept: map[string][]admit.Entry{}}
	view := objects.View{Objects: all}
	for _, n := range objects.ListOf[*objects.Node](view, objects.KindNode) {
		h.addresses[n.Name] = n.AllAddresses()
		h.kept[n.Name] = admit.ParseEntries(n.Annotations[objects.AnnotationReserved])
	}
	for _, s := range objects.ListOf[*objects.Subnet](view, objects.KindSubnet) {
		switch l, isInForce := s.InForce(); {
		case !isInForce || l.Vpc != objects.DefaultVpc:
		case l.Vlan == "" || l.LeadsOutByHosts():
			h.inward = append(h.inward, l.Networks()...)
			if !s.Spec.NATOutgoing && l.Vlan == "" {
				h.untranslated = append(h.untranslated, l.Networks()...)
			}
		case l.IsRouted():
			h.hidden = append(h.hidden, l.Networks()...)
		}
	}
	fronts, clusterIPs := balance.Fronts(all)
	h.fronts = fronts
	for _, ip := range clusterIPs {
		h.clusterIPs = append(h.clusterIPs, single(ip))
	}
	h.inward = append(h.inward, h.clusterIPs...)
	return h
}

// services takes nil for a network without hosts.
func (h *hosts) services() []netip.Prefix {
	if h == nil {
		return nil
	}
	return h.clusterIPs
}

// haveSameHosts takes two states of one store.
func haveSameHosts(a, b objects.Snapshot) bool {
	if a == nil || b == nil {
		return a == nil && b == nil
	}
	kinds := []objects.Kind{
		objects.KindSubnet, objects.KindNode, objects.KindPod, objects.KindService, objects.KindEndpointSlice, objects.KindIP,
	}
	for c := range b.Changes(a, kinds...) {
		if slices.Contains(kinds, c.Key.Kind) {
			return false
		}
	}
	return true
}

// whence says how a packet has come to a host.
type whence int

const (
	fromInside whence = iota
	fromHost
	fromOutside
)

func (w *walk) hostPorts() []*port {
	if w.hostPortList != nil {
		return w.hostPortList
	}
	w.hostPortList = slices.DeleteFunc(slices.Clone(w.sorted), func(p *port) bool {
		return p.kind != hostPort || len(p.stations) == 0 || !slices.ContainsFunc(p.stations[0].IPs, func(ip netip.Prefix) bool {
			return w.has(ip.Addr())
		})
	})
	return w.hostPortList
}

// startByHosts lets clients from outside come by any host.
func (w *walk) startByHosts(blank state) {
	all := w.hostPorts()
	if len(all) == 0 {
		return
	}
	s := w.fromOutside(blank, "hosts")
	choices := w.choiceAt("hosts")
	ports := make([]alternative, len(all))
	for i, p := range all {
		ports[i] = alternative{w.way(&choices, i, len(all)), number(p.number)}
	}
	outport := choose(ports)
	s.put(lflow.OutportField, outport)
	s.put(chassisField, w.ofPorts(outport, func(p *port) uint64 { return p.chassis }))
	w.passHost(0, s, fromOutside)
}

// passHost takes packets whose outport is a host's.
func (w *walk) passHost(hop int, s state, from whence) {
	if s.packets == bdd.Empty {
		return
	}
	balanced := w.balanceOnHost(&s, hop, from)
	w.enterFromHost(hop, w.take(&balanced, w.in(balanced.get(w.dstField), w.hosts.inward...)))
	w.hide(hop, w.take(&balanced, w.in(balanced.get(w.dstField), w.hosts.hidden...)))
	w.leaveHost(balanced)

	dst := s.get(w.dstField)
	switch from {
	case fromInside:
		unknown := w.take(&s, w.in(dst, w.hosts.clusterIPs...))
		w.drop(&unknown, bdd.All, loss{words: "rejected by the host, as no Service has the port"})
		w.leaveHost(s)
	case fromHost:
		w.enterFromHost(hop, w.take(&s, w.in(dst, slices.Concat(w.hosts.inward, w.hosts.hidden)...)))
	case fromOutside:
		s.put(premiseField, w.premise("a route of the physical network to a Node"))
		w.enterFromHost(hop, w.take(&s, w.in(dst, w.hosts.inward...)))
	}
}

// hostAddresses returns the word that is the port of the Node with an address, or else the outside.
func (w *walk) hostAddresses(dst *word) (target *word, packets set) {
	var table macs
	packets = bdd.Empty
	for _, p := range w.sorted {
		if p.kind != hostPort {
			continue
		}
		own := bdd.Empty
		for _, ip := range p.Addresses {
			own = w.Or(own, w.in(dst, single(ip)))
		}
		table = append(table, alternative{w.Minus(own, packets), number(p.number)})
		packets = w.Or(packets, own)
	}
	return w.or(table, number(outsideTarget)), packets
}

func (w *walk) toPort(s *state, protocol of.Protocol, port uint16) set {
	return w.And(w.is(s.get(of.IPProto), uint64(protocol)), w.is(s.get(of.TCPDst), uint64(port)))
}

// guardedPorts are those of UDP at which hosts take nothing from workloads.
var guardedPorts = []uint16{reserved.GenevePort, reserved.VXLANPort, bfd.Port}

// takenFromHosts returns the ports at which a Node's addresses do not lead to the Node.
func (w *walk) takenFromHosts() set {
	if w.hosts == nil {
		return bdd.Empty
	}
	var ranges []PortRange
	for _, port := range guardedPorts {
		ranges = append(ranges, PortRange{uint8(of.UDP), port, port})
	}
	for _, f := range w.hosts.fronts {
		if f.At.Addr().IsUnspecified() {
			ranges = append(ranges, PortRange{uint8(of.ProtocolNamed(f.Protocol.Lower())), f.At.Port(), f.At.Port()})
		}
	}
	return w.dialling(ranges...)
}

func (w *walk) toHosts() set {
	var sets []set
	for _, p := range w.hostPorts() {
		sets = append(sets, w.toTarget(p.number))
	}
	return w.Union(sets...)
}

// leaveHost ends at a Node, or outside.
func (w *walk) leaveHost(s state) {
	if s.packets == bdd.Empty {
		return
	}
	target, toHosts := w.hostAddresses(s.get(w.dstField))
	guarded := bdd.Empty
	for _, port := range guardedPorts {
		guarded = w.Or(guarded, w.toPort(&s, of.UDP, port))
	}
	stopped := w.take(&s, w.And(toHosts, guarded))
	w.drop(&stopped, bdd.All, loss{words: "dropped by the host, which guards that port"})
	w.arrive(w.take(&s, toHosts), target)
	w.goOut(s, w.hosts.untranslated)
}

// hide gives clients the host's address, with a port that no policy trusts.
func (w *walk) hide(hop int, s state) {
	if s.packets == bdd.Empty {
		return
	}
	own := w.hostPorts()[0].Addresses
	w.translateEnd(&s, lflow.SNATZone, netip.AddrPortFrom(own[slices.IndexFunc(own, w.has)], balance.FirstHidingPort), zero)
	s.put(lflow.OutportField, number(w.hostPorts()[0].number))
	w.enterFromHost(hop, s)
}

func (w *walk) enterFromHost(hop int, s state) {
	all := w.hostPorts()
	if s.packets == bdd.Empty || len(all) == 0 {
		return
	}
	// All are on the switch join.
	first := all[0]
	g := gatewayFor(w.gatewaysOn(first.datapath), first.Addresses[slices.IndexFunc(first.Addresses, w.has)])
	inport := s.get(lflow.OutportField)
	s.put(of.EthDst, w.firstHop(first.datapath, g, s.get(w.dstField)))
	s.put(of.EthSrc, w.ofPorts(inport, func(p *port) uint64 {
		if p.kind != hostPort || len(p.stations) == 0 {
			return 0
		}
		return p.stations[0].MAC.Uint64()
	}))
	s.clear(of.PacketMark)
	w.enter(hop, s, inport)
}
