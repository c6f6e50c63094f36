package reach

import (
	"math/bits"
	"net/netip"
	"slices"

	"kiln/agent/reach/bdd"
	of "kiln/datapath/openflow"
)

// Network returns the one that was analyzed.
func (a *Analysis) Network() Network { return a.network }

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
	return p.kind == workloadPort || p.kind == hostPort || p.kind == localPort || p.kind == remotePort
}

// Allowed returns the connections of a question that get to their ends, at whichever address.
func (a *Analysis) Allowed(q Question) (_ []Group, err error) {
	defer catch(&err)
	a.beginAnswer()
	var all grouping
	for _, w := range a.walks {
		isWanted := map[uint64]bool{outsideTarget: len(q.To.Outside) > 0, untranslatedTarget: len(q.To.Outside) > 0}
		for _, p := range w.selected(q.To) {
			isWanted[p.number] = q.To.At == nil || len(p.Addresses) == 0 || len(w.addressesOf(p, q.To)) > 0
		}
		found := w.resolve(w.asked(Question{From: q.From, Dialled: q.Dialled}), func(a arrival) set {
			packets := w.is(translate(a.target, func(n uint64) uint64 { return oneIf(isWanted[n]) }), 1)
			if len(q.Ports) == 0 {
				return packets
			}
			return w.And(packets, w.Or(w.dialling(q.Ports...), w.arrivingAt(a, q.Ports)))
		})
		packets := w.Minus(found.all, w.Minus(w.toOutside(), w.within(w.dst, q.To.Outside...)))
		found.attribute(packets, func(d delivery, packets set) {
			if q.Via == "" || q.Via == w.causes[d.via].origin.Object {
				all.add(w, w.allowing(d), d, packets)
			}
		})
	}
	return all.groups(), nil
}

// Blocked returns the connections of a question that do not get to their ends, if those are dialled at their own addresses.
func (a *Analysis) Blocked(q Question) (_ []Group, err error) {
	defer catch(&err)
	a.beginAnswer()
	var all grouping
	for _, w := range a.walks {
		targets := []set{w.And(w.And(w.within(w.dst, q.To.Outside...), w.outside(w.dst)), w.toTarget(outsideTarget))}
		for _, p := range w.selected(q.To) {
			for _, ip := range w.addressesOf(p, q.To) {
				targets = append(targets, w.And(w.within(w.dst, single(ip)), w.toTarget(p.number)))
			}
		}
		wanted := w.And(w.Union(targets...), w.asked(q))
		delivered := w.resolve(w.Forget(wanted, targetVariable), nil).all
		packets := w.Minus(wanted, w.Or(delivered, w.retarget(delivered, untranslatedTarget, outsideTarget)))
		// No rule could open those.
		packets = w.Minus(packets, w.And(w.toHosts(), w.takenFromHosts()))
		w.blame(packets, "it leads elsewhere", func(r reason, packets set) { all.add(w, r, delivery{}, packets) })
	}
	return all.groups(), nil
}

// BlockedBehind returns the connections of a question that a load balancer or NAT leads to one of its ends, and that do not get there.
func (a *Analysis) BlockedBehind(q Question) (_ []Group, err error) {
	defer catch(&err)
	a.beginAnswer()
	type fate struct {
		verdict
		via uint64
	}
	var all grouping
	for _, w := range a.walks {
		var found division[fate]
		asked, ends := w.asked(q), w.selected(q.To)
		for i := range w.losses {
			l := &w.losses[i]
			lost := w.Minus(w.And(w.And(asked, l.among), l.packets), w.whereZero(l.get(viaField)))
			if lost == bdd.Empty {
				continue
			}
			var targets []set
			for _, p := range ends {
				for _, ip := range w.addressesOf(p, q.To) {
					targets = append(targets, w.And(w.in(l.get(w.dstField), single(ip)), w.toTarget(p.number)))
				}
			}
			w.splitSome(l.get(viaField), w.And(lost, w.Union(targets...)), func(via uint64, some set) {
				if q.Via != "" && q.Via != w.causes[via].origin.Object {
					return
				}
				w.explain(l, some, func(v verdict, some set) { found.add(fate{verdict: v, via: via}, some) })
			})
		}
		for _, f := range found.order {
			packets := w.Forget(w.Union(found.parts[f]...), choiceVariables)
			all.add(w, reason{cause: w.causes[f.cause], words: f.words}, delivery{via: f.via}, packets)
		}
	}
	return all.groups(), nil
}

func (w *walk) addressesOf(p *port, s Selection) []netip.Addr {
	return slices.DeleteFunc(slices.Clone(p.Addresses), func(ip netip.Addr) bool { return !w.has(ip) || s.At != nil && !s.At(p.End, ip) })
}

// retarget returns the packets for one target, as if they were for another.
func (w *walk) retarget(packets set, from, to uint64) set {
	return w.And(w.Forget(w.And(packets, w.toTarget(from)), targetVariable), w.toTarget(to))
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
			if w.isSelected(s, q.From) {
				networks = append(networks, s.network)
			}
		}
		sets = append(sets, w.And(w.within(w.src, networks...), w.Is(entryVariable, of.Number(n))))
	}
	packets := w.And(w.And(w.Union(sets...), w.senders), w.connections())
	if len(q.Ports) > 0 {
		packets = w.And(packets, w.dialling(q.Ports...))
	}
	if len(q.Dialled) > 0 {
		packets = w.And(packets, w.within(w.dst, q.Dialled...))
	}
	return packets
}

// isSelected lets a Node's address on join stand for its others.
func (w *walk) isSelected(s sender, from Selection) bool {
	switch {
	case from.Has == nil || !from.Has(s.End):
		return false
	case from.At == nil:
		return true
	case s.kind == hostPort:
		return len(w.addressesOf(s.port, from)) > 0
	}
	return from.At(s.End, s.network.Addr())
}

// arrivingAt returns the packets that have one of some ports after all translations.
func (w *walk) arrivingAt(a arrival, ports []PortRange) set {
	var sets []set
	for _, r := range ports {
		// A range is blocks whose sizes are powers of two.
		for first := uint(r.First); hasPorts(r.Protocol) && first <= uint(r.Last); {
			size := uint(1) << min(bits.TrailingZeros(first), bits.Len(uint(r.Last)-first+1)-1)
			block := w.where(a.get(of.TCPDst), of.Number(uint64(first)), of.Number(uint64(size-1)).Not())
			sets = append(sets, w.And(block, w.is(a.get(of.IPProto), uint64(r.Protocol))))
			first += size
		}
	}
	return w.Union(sets...)
}
