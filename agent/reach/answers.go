package reach

import (
	"cmp"
	"net/netip"
	"slices"

	"kiln/agent/reach/bdd"
	of "kiln/datapath/openflow"
)

// Ends returns all that have a port, in order of the ports' names.
func (a *Analysis) Ends() (list []End) {
	for _, p := range a.sorted {
		if p.isEnd() {
			list = append(list, p.End)
		}
	}
	return list
}

func (p *port) isEnd() bool {
	return p.kind == workloadPort && p.row.Type() != "virtual" || p.kind == hostPort || p.kind == localPort || p.kind == remotePort
}

// Allowed returns the connections of a question that get to their ends, at whichever address.
func (a *Analysis) Allowed(q Question) (_ []Group, err error) {
	defer catch(&err)
	var all grouping
	for _, w := range a.walks {
		targets := []set{w.And(w.within(w.dst, q.To.Outside...), w.toTarget(outsideTarget))}
		for _, p := range w.selected(q.To) {
			targets = append(targets, w.toTarget(p.number))
		}
		packets := w.And(w.And(w.delivered, w.asked(q)), w.Union(targets...))
		w.attribute(packets, func(d delivery, packets set) {
			all.add(w, w.allowing(d), d, packets)
		})
	}
	return all.groups(), nil
}

// Blocked returns the connections of a question that do not get to their ends, if those are dialled at their own addresses.
func (a *Analysis) Blocked(q Question) (_ []Group, err error) {
	defer catch(&err)
	var all grouping
	for _, w := range a.walks {
		targets := []set{w.And(w.And(w.within(w.dst, q.To.Outside...), w.outside(w.dst)), w.toTarget(outsideTarget))}
		for _, p := range w.selected(q.To) {
			for _, ip := range p.Addresses {
				targets = append(targets, w.And(w.within(w.dst, single(ip)), w.toTarget(p.number)))
			}
		}
		packets := w.Minus(w.And(w.Union(targets...), w.asked(q)), w.delivered)
		w.blame(packets, "it leads elsewhere", func(r reason, packets set) { all.add(w, r, delivery{}, packets) })
	}
	return all.groups(), nil
}

// Compare returns the connections that only the later of two analyses of one Space delivers, and those that only the earlier does.
func Compare(before, after *Analysis) (opened, closed []Group, err error) {
	defer catch(&err)
	var opening, closing grouping
	for i, old := range before.walks {
		w := after.walks[i]
		gained := w.And(w.Minus(w.delivered, old.delivered), w.connections())
		old.blame(gained, "", func(was reason, packets set) {
			w.attribute(packets, func(d delivery, packets set) {
				r := w.allowing(d)
				if was.words != "" && d.allower == 0 {
					r = was
					r.words = "no longer " + was.words
				}
				opening.add(w, r, d, packets)
			})
		})
		lost := w.And(w.Minus(old.delivered, w.delivered), w.connections())
		gone := w.And(lost, w.Or(w.Minus(bdd.All, w.senders), old.targetsMissingIn(w)))
		closeFor := func(r reason, packets set) {
			old.attribute(packets, func(d delivery, packets set) { closing.add(old, r, d, packets) })
		}
		closeFor(reason{words: "an end is gone"}, gone)
		w.blame(w.Minus(lost, gone), "it leads elsewhere now", closeFor)
	}
	return opening.groups(), closing.groups(), nil
}

func (w *walk) targetsMissingIn(other *walk) set {
	var sets []set
	for _, p := range w.sorted {
		if other.port(p.number) == nil {
			sets = append(sets, w.toTarget(p.number))
		}
	}
	return w.Union(sets...)
}

func (w *walk) toTarget(n uint64) set { return w.Is(targetVariable, of.Number(n)) }

func (w *walk) connections() set { return w.And(w.allPorts(w.family), w.allSourcePorts()) }

func (w *walk) selected(s Selection) []*port {
	return slices.DeleteFunc(slices.Clone(w.sorted), func(p *port) bool { return s.Has == nil || !p.isEnd() || !s.Has(p.End) })
}

// asked returns the packets of a question's senders and ports.
func (w *walk) asked(q Question) set {
	var sets []set
	for n, e := range w.origins {
		networks := q.From.Outside
		if len(e.senders) > 0 {
			networks = nil
		}
		for _, s := range e.senders {
			if q.From.Has != nil && q.From.Has(s.End) {
				networks = append(networks, s.network)
			}
		}
		sets = append(sets, w.And(w.Is(entryVariable, of.Number(n)), w.within(w.src, networks...)))
	}
	packets := w.And(w.And(w.Union(sets...), w.senders), w.connections())
	if len(q.Ports) > 0 {
		packets = w.And(packets, w.dialling(q.Ports...))
	}
	return packets
}

// A delivery is the causes that have had a part in one.
type delivery struct{ allower, via, premise uint64 }

// attribute divides delivered packets. One with several ways to its target counts for the first.
func (w *walk) attribute(packets set, yield func(delivery, set)) {
	if packets == bdd.Empty {
		return
	}
	var order []delivery
	parts := map[delivery][]set{}
	for _, a := range w.arrivals {
		w.splitSome(a.get(premiseField), w.And(packets, a.packets), func(premise uint64, some set) {
			w.split(a.get(viaField), some, func(via uint64, some set) {
				w.split(a.get(allowerField), some, func(allower uint64, some set) {
					d := delivery{allower: allower, via: via, premise: premise}
					if parts[d] == nil {
						order = append(order, d)
					}
					parts[d] = append(parts[d], some)
				})
			})
		})
	}
	for _, d := range order {
		some := w.And(w.Forget(w.Union(parts[d]...), choiceVariables), packets)
		packets = w.Minus(packets, some)
		yield(d, some)
	}
}

func (w *walk) splitSome(value *word, packets set, yield func(uint64, set)) {
	if packets != bdd.Empty {
		w.split(value, packets, yield)
	}
}

// A reason is why some connections are as they are.
type reason struct {
	cause
	words string
}

func (w *walk) allowing(d delivery) reason {
	if d.allower == 0 {
		return reason{words: "no rule restricts it"}
	}
	return reason{cause: w.causes[d.allower], words: "allowed by " + w.causes[d.allower].origin.String()}
}

// blame divides packets by where they are lost. Those that are not get the other words.
func (w *walk) blame(packets set, otherwise string, yield func(reason, set)) {
	for i := range w.losses {
		l := &w.losses[i]
		if !w.Meet(packets, l.among) {
			continue
		}
		var order []verdict
		parts := map[verdict][]set{}
		if lost := w.And(w.And(packets, l.among), l.packets); lost != bdd.Empty {
			w.explain(l, lost, func(v verdict, some set) {
				if parts[v] == nil {
					order = append(order, v)
				}
				parts[v] = append(parts[v], some)
			})
		}
		for _, v := range order {
			some := w.And(w.Forget(w.Union(parts[v]...), choiceVariables), packets)
			packets = w.Minus(packets, some)
			yield(reason{cause: w.causes[v.cause], words: v.words}, some)
		}
	}
	yield(reason{words: otherwise}, packets)
}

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
	for span := range w.Spans(w.At(p.to, w.dst, of.Address(c.Dialled.Addr())), targetVariable) {
		for n := span.First.Lo; n <= span.Last.Lo; n++ {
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
	for span := range w.Spans(p.from, entryVariable) {
		if w.At(span.Rest, w.src, of.Address(ip)) == bdd.Empty {
			continue
		}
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
	for span := range w.Spans(w.And(w.At(w.delivered, w.dst, of.Address(c.Dialled.Addr())), packet), targetVariable) {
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
