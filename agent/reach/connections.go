package reach

import (
	"cmp"
	"net/netip"
	"slices"

	"kiln/agent/reach/bdd"
	of "kiln/datapath/openflow"
)

// Has reports whether a connection is one of the group's. Its ends need their addresses, and their names or ports.
// If only the Service is known that it has dialled, give that as via, and leave out Dialled: then no port is compared.
func (g *Group) Has(c Connection, via string) bool {
	if via != "" && !slices.Contains(g.Via, via) {
		return false
	}
	return slices.ContainsFunc(g.pieces, func(p piece) bool { return p.has(c) })
}

func (e End) is(other End) bool {
	if e.Port != "" && other.Port != "" {
		return e.Port == other.Port
	}
	return e.Namespace == other.Namespace && e.Name == other.Name
}

func (p piece) has(c Connection) bool {
	w := p.walk
	if !w.has(c.Source.Addr()) || c.Dialled.IsValid() && !w.has(c.Dialled.Addr()) || !p.isFrom(c.From, c.Source.Addr()) {
		return false
	}
	ports := w.At(p.ports, protocolVariable, of.Number(c.Protocol))
	if !c.Dialled.IsValid() {
		return ports != bdd.Empty && slices.ContainsFunc(p.destinations(), func(d destination) bool { return w.isTarget(d.target, c.To) })
	}
	port := c.Dialled.Port()
	if isICMP(c.Protocol) {
		port <<= 8
	}
	if w.At(ports, portVariable, of.Number(port)) == bdd.Empty {
		return false
	}
	if c.Source.Port() != 0 && w.At(p.sourcePorts, sourcePortVariable, of.Number(c.Source.Port())) == bdd.Empty {
		return false
	}
	for targets := range w.Spans(w.And(p.to, w.Is(w.dst.plain, of.Address(c.Dialled.Addr()))), targetVariable) {
		for n := targets.First.Lo; n <= targets.Last.Lo; n++ {
			if w.isTarget(n, c.To) {
				return true
			}
		}
	}
	return false
}

func (w *walk) isTarget(n uint64, e End) bool {
	if p := w.port(n); p != nil {
		return p.is(e)
	}
	return e.Kind == KindOutside
}

func (p piece) isFrom(e End, ip netip.Addr) bool {
	w := p.walk
	for span := range w.Spans(w.At(p.from, w.src.plain, of.Address(ip)), entryVariable) {
		for n := span.First.Lo; n <= span.Last.Lo; n++ {
			senders := w.origins[n].senders
			if len(senders) == 0 && e.Kind == KindOutside {
				return true
			}
			if found := between(senders, ip, ip); len(found) > 0 && found[0].is(e) {
				return true
			}
		}
	}
	return false
}

// Targets returns the ends that get one connection, whose To does not count. It is false if nothing sends from that address.
func (a *Analysis) Targets(c Connection) (list []End, hasSender bool) {
	w := a.walks[0]
	if !w.has(c.Source.Addr()) {
		w = a.walks[1]
	}
	sender := bdd.Empty
	for n, e := range w.origins {
		found := between(e.senders, c.Source.Addr(), c.Source.Addr())
		if len(e.senders) == 0 && c.From.Kind == KindOutside || len(found) > 0 && found[0].is(c.From) {
			sender = w.Or(sender, w.Is(entryVariable, of.Number(n)))
		}
	}
	sender = w.And(w.And(sender, w.within(w.src, single(c.Source.Addr()))), w.senders)
	packet := w.And(w.dialling(PortRange{c.Protocol, c.Dialled.Port(), c.Dialled.Port()}), sender)
	packet = w.And(packet, w.Is(sourcePortVariable, of.Number(cmp.Or(c.Source.Port(), ephemeralPort))))
	packet = w.And(packet, w.within(w.dst, single(c.Dialled.Addr())))
	for span := range w.Spans(w.Forget(w.resolve(packet, nil).all, dstLow), targetVariable) {
		for n := span.First.Lo; n <= span.Last.Lo; n++ {
			end := End{Kind: KindOutside}
			if p := w.port(n); p != nil {
				end = p.End
			}
			list = append(list, end)
		}
	}
	return list, sender != bdd.Empty
}
