package flows

import (
	"net/netip"

	"kiln/agent/derive"
	"kiln/agent/objects/balance"
	"kiln/datapath/ether"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
)

// hairpins serves a backend that was balanced to itself, and would not answer its own address through the switch.
type hairpins struct {
	*Rules
	// senders holds the addresses to which port security binds this host's ports.
	// open holds the scopes where some port here may send from others too.
	senders *derive.Table[netip.Addr, struct{}]
	open    *derive.Table[ovsdb.UUID, struct{}]
	// ambiguous holds the VIPs whose balancers here differ in their source.
	ambiguous *derive.Table[netip.Addr, struct{}]
}

func (n *Rules) declareHairpins(balancers *derive.Table[ovsdb.UUID, balancer], vips *derive.Table[vipKey, string]) hairpins {
	senders := derive.NewSet[netip.Addr](n.Engine, "address of a port here")
	openSwitches := derive.NewSet[ovsdb.UUID](n.Engine, "switch with any sender")
	derive.Each(n.Plugged, "address of a port here", func(r *derive.Run, id ovsdb.UUID, _ plug) {
		row := n.BindingRows.OrZero(r, id)
		isOpen := row.PortSecurity().Len() == 0
		for text := range row.PortSecurity().All() {
			station, _ := ether.ParseStation(text) // port security reports a fault
			isOpen = isOpen || len(station.IPs) == 0
			senders.Add(r, station.MAC.LinkLocal())
			for _, ip := range station.IPs {
				isOpen = isOpen || ip == ip.Masked() && !ip.IsSingleIP()
				senders.Add(r, ip.Addr())
			}
		}
		if isOpen {
			openSwitches.Add(r, row.Datapath())
		}
	})
	derive.Each(n.localnets, "physical network", func(r *derive.Run, _ ovsdb.UUID, l localnet) { openSwitches.Add(r, l.datapath) })
	switches := derive.Distinct(openSwitches)
	open := derive.NewSet[ovsdb.UUID](n.Engine, "scope with any sender")
	derive.Each(n.coverage, "scope with any sender", func(r *derive.Run, c coverage, _ struct{}) {
		if switches.Has(r, c.Right) {
			open.Add(r, c.Left)
		}
	})

	sources := derive.NewCollector[netip.Addr, netip.Addr](n.Engine, "source of a hairpin")
	derive.Each(vips, "source of a hairpin", func(r *derive.Run, key vipKey, _ string) {
		b := balancers.OrZero(r, key.Left)
		if vip, err := n.vipOf(r, key.Right); err == nil && !b.switches.IsZero() {
			source, _ := b.hairpinSource(vip.Addr())
			sources.Emit(r, vip.Addr(), source)
		}
	})
	counts := derive.Merge(sources, func(_ netip.Addr, all []netip.Addr) (int, error) { return len(all), nil })
	ambiguous := derive.Where(counts, "VIP with several sources", func(count int) bool { return count > 1 })
	return hairpins{Rules: n, senders: derive.Distinct(senders), open: derive.Distinct(open), ambiguous: ambiguous}
}

// The priorities of hairpin flows, by where their source comes from.
const vipAsSource, sharedSource, givenSource = 90, 140, 190

func (b balancer) hairpinSource(vip netip.Addr) (source netip.Addr, priority uint16) {
	source, priority = vip, vipAsSource
	if b.isShared {
		source, priority = balance.HairpinSource(vip), sharedSource
	}
	for _, text := range ether.SplitList(b.hairpinSources) {
		if addr, err := netip.ParseAddr(text); err == nil && addr.Is4() == vip.Is4() {
			source, priority = addr, givenSource
		}
	}
	return source, priority
}

func (h hairpins) add(f flowSet, b balancer, vip, backend netip.AddrPort) {
	if b.switches.IsZero() || !h.open.Has(f.run, b.switches) && !h.senders.Has(f.run, backend.Addr()) {
		return
	}
	source, priority := b.hairpinSource(vip.Addr())
	scopes := []of.Match{nil}
	if priority == givenSource && h.ambiguous.Has(f.run, vip.Addr()) {
		scopes = nil
		for _, member := range h.scopeMembers.Keys(f.run, b.switches) {
			scopes = append(scopes, onDatapath(h.datapaths.OrZero(f.run, member.Right).key))
		}
	}
	wasForVIP, src, dst := of.IPOf(source)
	address, port := lflow.FamilyOf(source).BalancedPlaces()
	found := of.Assignment{To: lflow.HairpinBit, Value: of.Number(1)}
	reply := of.LearnedFlow{
		Table: lflow.TableHairpinReply, Match: wasForVIP.With(dst, of.Address(source)),
		Same: []of.Field{lflow.DatapathField, src, of.IPProto}, Loads: []of.Assignment{found},
	}
	wasForVIP = wasForVIP.With(address.Field, of.Address(vip.Addr()))
	if vip.Port() != 0 {
		srcPort, dstPort := b.protocol.Ports()
		priority = priority + 10
		wasForVIP = wasForVIP.With(of.IPProto, of.Number(b.protocol)).WithMasked(port.Field, of.Number(vip.Port()), of.Ones(port.Width))
		reply.Match = reply.Match.With(of.IPProto, of.Number(b.protocol))
		reply.Same = reply.Same[:2]
		reply.Mirrored = [][2]of.Field{{srcPort, dstPort}}
	}
	const balanced = 1
	toItself := b.protocol.Toward(backend).With(src, of.Address(backend.Addr())).WithBit(of.CTMark.Bit(balanced), true)
	for _, scope := range scopes {
		match, _ := scope.And(wasForVIP)
		f.add(lflow.TableHairpinSNAT, priority, match, do().CT(of.Conntrack{
			Zone: lflow.SNATZone.Subfield(), Commit: true, Nested: do().NAT(of.Translation{Mode: of.SourceNAT, Address: source}),
		}))
		match, _ = match.And(toItself)
		f.add(lflow.TableHairpin, priority, match, do().Load(found.To, found.Value).Learn(reply))
	}
}
