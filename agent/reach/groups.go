package reach

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"kiln/agent/reach/bdd"
)

// A piece is the packets of one IP family that have all of some destinations, ports and senders.
type piece struct {
	walk *walk
	// to has the targets with the dialled addresses, and ports the protocols too. Addresses are in plain order.
	to, ports, sourcePorts, from set
}

// A grouping gathers the packets that differ only in their destinations.
type grouping struct {
	order   []draftKey
	drafts  map[draftKey]*draft
	sources map[sourceKey]*side
}

type draftKey struct {
	walk                     *walk
	ports, sourcePorts, from set
	words, depends           string
	isVia                    bool
}

type draft struct {
	reason
	to      []set
	via     map[string]bool
	depends []string
}

type sourceKey struct {
	walk *walk
	from set
}

var (
	destinationVariables = bdd.Variable{Width: int(protocolVariable.First)}
	serviceVariables     = bdd.Variable{First: protocolVariable.First, Width: protocolVariable.Width + portVariable.Width}
	transportVariables   = bdd.Variable{First: protocolVariable.First, Width: serviceVariables.Width + sourcePortVariable.Width}
)

func (g *grouping) add(w *walk, r reason, d delivery, packets set) {
	if packets == bdd.Empty {
		return
	}
	depends := slices.Concat(dependencies(r.row), dependencies(w.causes[d.via].row))
	if d.premise != 0 {
		depends = append(depends, w.causes[d.premise].origin.Object)
	}
	rests, destinations := w.Parts(packets, destinationVariables)
	for _, rest := range rests {
		for _, key := range w.draftsOf(rest) {
			key.words, key.depends, key.isVia = r.words, strings.Join(depends, "\n"), d.via != 0
			found := g.draft(key, r, depends)
			found.to = append(found.to, destinations[rest])
			if d.via != 0 {
				found.via[w.causes[d.via].origin.Object] = true
			}
		}
	}
}

// A product is some senders with some protocols and ports.
type product struct{ from, transports set }

// draftsOf divides packets whose destination does not matter.
func (w *walk) draftsOf(packets set) (keys []draftKey) {
	if known, isKnown := w.drafts[packets]; isKnown {
		return known
	}
	var products []product
	senders, transports := w.Parts(packets, transportVariables)
	for _, from := range senders {
		products = append(products, product{from, transports[from]})
	}
	for _, p := range w.bySender(products) {
		sourcePorts, ports := w.Parts(p.transports, serviceVariables)
		for _, some := range sourcePorts {
			keys = append(keys, draftKey{walk: w, ports: ports[some], sourcePorts: some, from: p.from})
		}
	}
	w.drafts[packets] = keys
	return keys
}

// bySender puts each sender into only one product, which reads better, unless that takes more of them.
func (w *walk) bySender(products []product) (apart []product) {
	for _, p := range products {
		for i, earlier := range apart {
			both := w.And(earlier.from, p.from)
			if both == bdd.Empty {
				continue
			}
			apart[i] = product{both, w.Or(earlier.transports, p.transports)}
			if both != earlier.from {
				apart = append(apart, product{w.Minus(earlier.from, both), earlier.transports})
			}
			p.from = w.Minus(p.from, both)
		}
		if p.from != bdd.Empty {
			apart = append(apart, p)
		}
		if len(apart) > len(products)+1 {
			return products
		}
	}
	return apart
}

func (g *grouping) draft(key draftKey, r reason, depends []string) *draft {
	if g.drafts == nil {
		g.drafts = map[draftKey]*draft{}
		g.sources = map[sourceKey]*side{}
	}
	if g.drafts[key] == nil {
		g.drafts[key] = &draft{reason: r, via: map[string]bool{}, depends: depends}
		g.order = append(g.order, key)
	}
	return g.drafts[key]
}

// groups joins what reads the same.
func (g *grouping) groups() (list []Group) {
	at := map[string]int{}
	for key, group := range g.all {
		// Within an IP family, a Service's ports at its several addresses share a line.
		same := group.identity(slices.Concat(group.Families, group.Ports))
		if key.isVia && !group.Except {
			same = group.identity(group.Families)
		}
		if i, isKnown := at[same]; isKnown {
			list[i].join(group)
			continue
		}
		at[same] = len(list)
		list = append(list, group)
	}
	list = joinFamilies(list)
	slices.SortStableFunc(list, func(a, b Group) int {
		return cmp.Or(cmp.Compare(a.Why, b.Why), cmp.Compare(a.To.Text, b.To.Text), slices.Compare(a.Via, b.Via),
			slices.Compare(a.Depends, b.Depends), cmp.Compare(a.From.Text, b.From.Text), slices.Compare(a.Ports, b.Ports))
	})
	return list
}

// joinFamilies joins what reads the same in both.
func joinFamilies(groups []Group) (list []Group) {
	at := map[string]int{}
	for _, g := range groups {
		if len(g.Via) > 0 && !g.Except {
			slices.SortFunc(g.Ports, func(a, b string) int { return cmp.Or(cmp.Compare(len(a), len(b)), cmp.Compare(a, b)) })
		}
		if i, isKnown := at[g.identity(g.Ports)]; isKnown {
			list[i].join(g)
			continue
		}
		at[g.identity(g.Ports)] = len(list)
		list = append(list, g)
	}
	return list
}

func (g *Group) identity(ports []string) string {
	return fmt.Sprintf("%q %q %q %t %q %q %q %q",
		g.From.identity(), g.To.identity(), ports, g.Except, g.SourcePorts, g.Via, g.Why, g.Depends)
}

func (g *Group) join(other Group) {
	g.pieces = append(g.pieces, other.pieces...)
	g.Ports = union(g.Ports, other.Ports)
	g.Families = union(g.Families, other.Families)
	g.From.Networks = union(g.From.Networks, other.From.Networks)
	g.To.Networks = union(g.To.Networks, other.To.Networks)
}

func union(a, b []string) []string {
	return append(slices.Clip(a), slices.DeleteFunc(slices.Clone(b), func(text string) bool { return slices.Contains(a, text) })...)
}

func (e Ends) identity() []string {
	if e.whole {
		return slices.Concat([]string{e.Text}, e.Namespaces, e.Names)
	}
	return slices.Concat([]string{e.Text}, e.Namespaces, e.Names, e.Networks)
}

// all gives the connections to ends' own addresses another group than those to addresses that only lead there.
func (g *grouping) all(yield func(draftKey, Group) bool) {
	for _, key := range g.order {
		w := key.walk
		parts := []set{w.listed(w.Union(g.drafts[key].to...), w.dst)}
		if !key.isVia {
			foreign := piece{walk: w, to: parts[0]}.foreign()
			parts = []set{w.Minus(parts[0], foreign), foreign}
		}
		for _, to := range parts {
			if to == bdd.Empty {
				continue
			}
			group, ok := g.group(key, to)
			if ok && !yield(key, group) {
				return
			}
		}
	}
}

// group returns false if there are only connections of an end to itself, or from outside to outside.
func (g *grouping) group(key draftKey, destinations set) (Group, bool) {
	w, d := key.walk, g.drafts[key]
	from := g.sources[sourceKey{w, key.from}]
	if from == nil {
		from = w.sources(w.listed(key.from, w.src))
		g.sources[sourceKey{w, key.from}] = from
	}
	p := piece{walk: w, to: destinations, ports: key.ports, sourcePorts: key.sourcePorts, from: from.all}
	to := p.targets()
	example, exists := p.example(from, to)
	if !exists {
		return Group{}, false
	}
	from, to = from.without(to), to.without(from)
	group := Group{
		From: w.nameSide(from), To: w.nameSide(to), Families: []string{w.name}, Via: slices.Sorted(maps.Keys(d.via)),
		By: d.origin, Why: d.words, Depends: d.depends, Example: example, pieces: []piece{p},
	}
	if len(group.Via) == 0 {
		group.Via = to.foreign
	}
	group.Ports, group.Except = w.namePorts(p.ports)
	isOther := func(m member) bool { return m.kind != hostPort }
	if to.outside == bdd.Empty && !slices.ContainsFunc(to.members, isOther) {
		group.isForHosts = w.Minus(w.allPorts(w.family), w.Or(p.ports, w.takenFromHosts())) == bdd.Empty
	}
	group.To.Text += w.whichAddresses(to)
	if p.sourcePorts != w.allSourcePorts() {
		for span := range w.Spans(p.sourcePorts, sourcePortVariable) {
			group.SourcePorts = append(group.SourcePorts, nameRange(span.First.Lo, span.Last.Lo))
		}
	}
	return group, true
}
