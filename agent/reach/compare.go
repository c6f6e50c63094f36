package reach

import (
	"cmp"
	"slices"

	"kiln/agent/reach/bdd"
	of "kiln/datapath/openflow"
)

// Compare returns the connections that only the later of two analyses of one Space delivers, and those that only the earlier does.
func Compare(before, after *Analysis) (opened, closed []Group, err error) {
	defer catch(&err)
	after.beginAnswer()
	var opening, closing grouping
	for i, old := range before.walks {
		after.walks[i].compare(old, after.differing(before, i), &opening, &closing)
	}
	return opening.groups(), closing.groups(), nil
}

func (w *walk) compare(old *walk, differing set, opening, closing *grouping) {
	// An address that joins or leaves the network is no client outside that opens or closes.
	outside := w.And(old.outside(w.src), w.outside(w.src))
	moved := w.Minus(w.Or(old.outsiders(), w.outsiders()), outside)
	w.listedOutsides[w.src] = w.listed(outside, w.src)
	old.listedOutsides[w.src] = w.listedOutsides[w.src]
	doubtful := w.And(w.Minus(w.connections(), moved), differing)
	was, is := old.resolve(doubtful, nil), w.resolve(doubtful, nil)
	// Nobody could use a Service's address or node port before it was one, nor can afterwards.
	unused := w.And(w.toOutside(), w.within(w.dst, slices.Concat(w.network.ServiceCIDR, w.hosts.services(), old.hosts.services())...))
	unused = w.Or(unused, w.And(w.toHosts(), w.Or(old.takenFromHosts(), w.takenFromHosts())))
	gained := w.Minus(w.Minus(is.all, was.all), w.Or(unused, w.retarget(was.all, outsideTarget, untranslatedTarget)))
	translated := w.And(gained, w.retarget(was.all, untranslatedTarget, outsideTarget))
	is.attribute(translated, func(d delivery, packets set) {
		opening.add(w, reason{words: "its source is translated now"}, d, packets)
	})
	gained = w.Minus(gained, translated)
	old.blame(gained, "", func(dropped reason, packets set) {
		is.attribute(packets, func(d delivery, packets set) {
			r := w.allowing(d)
			if dropped.words != "" && d.allower == 0 {
				r = dropped
				r.words = "no longer " + dropped.words
			}
			opening.add(w, r, d, packets)
		})
	})
	lost := w.Minus(w.Minus(was.all, is.all), w.Or(unused, w.retarget(is.all, outsideTarget, untranslatedTarget)))
	gone := w.And(lost, w.Or(w.Minus(bdd.All, w.senders), old.targetsMissingIn(w)))
	closeFor := func(r reason, packets set) {
		was.attribute(packets, func(d delivery, packets set) { closing.add(old, r, d, packets) })
	}
	closeFor(reason{words: "an end is gone"}, gone)
	untranslated := w.And(lost, w.retarget(is.all, untranslatedTarget, outsideTarget))
	closeFor(reason{words: "its source is no longer translated, so answers need a route back"}, untranslated)
	w.blame(w.Minus(lost, w.Or(gone, untranslated)), "it no longer leads there", closeFor)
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

// outsiders returns the packets of the entries that have no ports.
func (w *walk) outsiders() set {
	var sets []set
	for n, e := range w.origins {
		if len(e.senders) == 0 {
			sets = append(sets, w.Is(entryVariable, of.Number(n)))
		}
	}
	return w.Union(sets...)
}

// differing returns the packets of a family that need a closer look. After a change of ACLs,
// those are the ones that one analysis delivers and the other does not, by some way.
func (a *Analysis) differing(before *Analysis, family int) set {
	if a != before && (a.base == nil || a.base != cmp.Or(before.base, before)) {
		return bdd.All
	}
	focus := a.Or(before.walks[family].focus, a.walks[family].focus)
	var arriving [2]set
	for i, each := range []*Analysis{before, a} {
		for _, arrival := range each.walks[family].arrivals {
			arriving[i] = a.Or(arriving[i], a.And(arrival.packets, focus))
		}
	}
	return a.Forget(a.Or(a.Minus(arriving[0], arriving[1]), a.Minus(arriving[1], arriving[0])), choiceVariables)
}
