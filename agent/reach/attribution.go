package reach

import (
	"kiln/agent/reach/bdd"
)

// A resolution is some delivered packets, with their targets.
type resolution struct {
	*walk
	// byArrival still tests the choices, and all does not.
	byArrival []set
	all       set
}

// resolve finds the targets of some packets, which is costly for many. It narrows each arrival to what is wanted, unless that is nil.
func (w *walk) resolve(packets set, wanted func(arrival) set) resolution {
	r := resolution{walk: w}
	for _, a := range w.arrivals {
		some := w.And(packets, a.packets)
		if wanted != nil && some != bdd.Empty {
			some = w.And(some, wanted(a))
		}
		var sets []set
		w.splitSome(a.target, some, func(n uint64, some set) { sets = append(sets, w.And(some, w.toTarget(n))) })
		some = w.Union(sets...)
		r.byArrival = append(r.byArrival, some)
		r.all = w.Or(r.all, w.Forget(some, choiceVariables))
	}
	return r
}

func oneIf(holds bool) uint64 {
	if holds {
		return 1
	}
	return 0
}

// A delivery is the causes that have had a part in one.
type delivery struct{ allower, via, premise uint64 }

// attribute divides some of its packets. One with several ways to its target counts for the first.
func (w resolution) attribute(packets set, yield func(delivery, set)) {
	if packets == bdd.Empty {
		return
	}
	var all division[delivery]
	for i, a := range w.arrivals {
		w.splitSome(a.get(premiseField), w.And(packets, w.byArrival[i]), func(premise uint64, some set) {
			w.split(a.get(viaField), some, func(via uint64, some set) {
				w.split(a.get(allowerField), some, func(allower uint64, some set) {
					all.add(delivery{allower: allower, via: via, premise: premise}, some)
				})
			})
		})
	}
	for _, d := range all.order {
		some := w.And(w.Forget(w.Union(all.parts[d]...), choiceVariables), packets)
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
	var blamed division[verdict]
	for i := range w.losses {
		l := &w.losses[i]
		if !w.Meet(packets, l.among) {
			continue
		}
		var here division[verdict]
		if lost := w.And(w.And(packets, l.among), l.packets); lost != bdd.Empty {
			w.explain(l, lost, here.add)
		}
		for _, v := range here.order {
			some := w.And(w.Forget(w.Union(here.parts[v]...), choiceVariables), packets)
			packets = w.Minus(packets, some)
			blamed.add(v, some)
		}
	}
	for _, v := range blamed.order {
		yield(reason{cause: w.causes[v.cause], words: v.words}, w.Union(blamed.parts[v]...))
	}
	yield(reason{words: otherwise}, packets)
}

// A division has sets by their keys, and the keys in order of appearance.
type division[K comparable] struct {
	order []K
	parts map[K][]set
}

func (d *division[K]) add(key K, packets set) {
	if d.parts == nil {
		d.parts = map[K][]set{}
	}
	if d.parts[key] == nil {
		d.order = append(d.order, key)
	}
	d.parts[key] = append(d.parts[key], packets)
}
