package reach

import (
	"cmp"
	"slices"
	"strings"

	"kiln/agent/reach/bdd"
	of "kiln/datapath/openflow"
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

// Compare returns the connections that only the later of two analyses of one Space delivers, and those that only the earlier does.
func Compare(before, after *Analysis) (opened, closed []Group, err error) {
	defer catch(&err)
	after.beginAnswer()
	var opening, closing grouping
	isOnlyACLs := before.hosts == after.hosts && differOnlyInACLs(before.network.South, after.network.South)
	for i, old := range before.walks {
		after.walks[i].compare(old, isOnlyACLs, &opening, &closing)
	}
	return opening.groups(), closing.groups(), nil
}

func (w *walk) compare(old *walk, isOnlyACLs bool, opening, closing *grouping) {
	// An address that joins or leaves the network is no client outside that opens or closes.
	outside := w.And(old.outside(w.src), w.outside(w.src))
	moved := w.Minus(w.Or(old.outsiders(), w.outsiders()), outside)
	w.listedOutsides[w.src] = w.listed(outside, w.src)
	old.listedOutsides[w.src] = w.listedOutsides[w.src]
	doubtful := w.Minus(w.connections(), moved)
	if isOnlyACLs {
		doubtful = w.And(doubtful, old.differingFrom(w))
	}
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

// differingFrom returns the packets that one walk delivers and the other does not, by some way.
func (w *walk) differingFrom(other *walk) set {
	var arriving [2]set
	for i, each := range []*walk{w, other} {
		for _, a := range each.arrivals {
			arriving[i] = w.Or(arriving[i], a.packets)
		}
	}
	return w.Forget(w.Or(w.Minus(arriving[0], arriving[1]), w.Minus(arriving[1], arriving[0])), choiceVariables)
}

// differOnlyInACLs reports whether each way that delivers a packet in both leads to the same port.
// Then only the packets that one of them drops need a closer look.
func differOnlyInACLs(before, after *ovsdb.Snapshot) bool {
	var names []string
	for _, table := range after.Schema().Tables {
		for c := range ovsdb.Changes(before, after, table.Name) {
			row := cmp.Or(c.New, c.Old)
			switch table.Name {
			case sb.AddressSetTable.Table.Name:
				names = append(names, "$"+sb.AddressSet{Row: row}.Name())
			case sb.PortGroupTable.Table.Name:
				_, name, _ := strings.Cut(sb.PortGroup{Row: row}.Name(), "_")
				names = append(names, "@"+name)
			case sb.LogicalFlowTable.Name:
				if !isForACLs(sb.LogicalFlow{Row: row}) {
					return false
				}
			case sb.LogicalDPGroupTable.Name:
				if c.Old != nil && c.New != nil {
					return false
				}
			default:
				return false
			}
		}
	}
	for f := range sb.LogicalFlowTable.All(after) {
		match := f.Match()
		isChanged := func(name string) bool { return strings.Contains(match, name) }
		if strings.ContainsAny(match, "$@") && !isForACLs(f) && slices.ContainsFunc(names, isChanged) {
			return false
		}
	}
	return true
}

func isForACLs(f sb.LogicalFlow) bool {
	stage := f.ExternalIDs().Get("stage-name")
	return strings.Contains(stage, "_acl_") && !strings.Contains(stage, "pre_acl")
}
