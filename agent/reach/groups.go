package reach

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"kiln/agent/reach/bdd"
	of "kiln/datapath/openflow"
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
	for _, key := range g.order {
		group, ok := g.group(key)
		if !ok {
			continue
		}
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
	return fmt.Sprintf("%q %q %q %t %q %q %q %q", g.From.identity(), g.To.identity(), ports, g.Except, g.SourcePorts, g.Via, g.Why, g.Depends)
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

// group returns false if there are only connections of an end to itself, or from outside to outside.
func (g *grouping) group(key draftKey) (Group, bool) {
	w, d := key.walk, g.drafts[key]
	from := g.sources[sourceKey{w, key.from}]
	if from == nil {
		from = w.sources(w.listed(key.from, w.src))
		g.sources[sourceKey{w, key.from}] = from
	}
	p := piece{walk: w, to: w.listed(w.Union(d.to...), w.dst), ports: key.ports, sourcePorts: key.sourcePorts, from: from.all}
	to := p.targets()
	example, exists := p.example(from, to)
	if !exists {
		return Group{}, false
	}
	from, to = from.without(to), to.without(from)
	group := Group{
		From: w.nameSide(from), To: w.nameSide(to), Families: []string{w.family.name}, Via: slices.Sorted(maps.Keys(d.via)),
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

// A side is the ends of a piece, each with one address.
type side struct {
	members []member
	// all is the senders. outside has values of the address, in plain order.
	all, outside set
	address      address
	// foreign describes the addresses that are dialled, and are not their targets' own.
	foreign []string
	named   *Ends
}

// without leaves out the one end of the other side, if that has only one, as no end connects to itself.
func (s *side) without(other *side) *side {
	isOther := func(m member) bool { return m.port == other.members[0].port }
	isAnother := func(m member) bool { return !isOther(m) }
	if other.outside != bdd.Empty || slices.ContainsFunc(other.members, isAnother) || !slices.ContainsFunc(s.members, isOther) {
		return s
	}
	// All but one of many reads worse than all.
	const few = 16
	if len(s.members) > few {
		return s
	}
	rest := *s
	rest.members = slices.DeleteFunc(slices.Clone(s.members), isOther)
	rest.named = nil
	return &rest
}

type member struct {
	*port
	ip netip.Addr
}

// between returns the senders whose networks meet a range.
func between(senders []sender, first, last netip.Addr) []sender {
	if len(senders) == 1 && !senders[0].network.IsSingleIP() {
		return senders
	}
	byAddress := func(s sender, ip netip.Addr) int { return s.network.Addr().Compare(ip) }
	start, _ := slices.BinarySearchFunc(senders, first, byAddress)
	end, isFound := slices.BinarySearchFunc(senders, last, byAddress)
	if isFound {
		end++
	}
	return senders[start:end]
}

func (w *walk) sources(from set) *side {
	s := &side{all: from, address: w.src}
	var outside []set
	for span := range w.Spans(from, w.src.plain) {
		first, last := w.address(span.First), w.address(span.Last)
		for entries := range w.Spans(span.Rest, entryVariable) {
			for n := entries.First.Lo; n <= entries.Last.Lo; n++ {
				senders := w.origins[n].senders
				if len(senders) == 0 {
					outside = append(outside, w.Between(w.src.plain, span.First, span.Last))
				}
				for _, found := range between(senders, first, last) {
					m := member{found.port, found.network.Addr()}
					if !found.network.IsSingleIP() {
						m.ip = first
					}
					s.members = append(s.members, m)
				}
			}
		}
	}
	s.outside = w.Union(outside...)
	return s
}

// A destination is some addresses that lead to one target.
type destination struct {
	first, last of.Value
	target      uint64
}

func (p piece) destinations() (list []destination) {
	for targets := range p.walk.Spans(p.to, targetVariable) {
		for addresses := range p.walk.Spans(targets.Rest, p.walk.dst.plain) {
			for n := targets.First.Lo; n <= targets.Last.Lo; n++ {
				list = append(list, destination{first: addresses.First, last: addresses.Last, target: n})
			}
		}
	}
	return list
}

func (p piece) targets() *side {
	w := p.walk
	s := &side{address: w.dst}
	var outside, foreign []set
	for _, d := range p.destinations() {
		target, ip := w.port(d.target), w.address(d.first)
		if target == nil {
			outside = append(outside, w.Between(w.dst.plain, d.first, d.last))
			continue
		}
		s.members = append(s.members, member{target, ip})
		if d.first != d.last || !slices.Contains(target.Addresses, ip) {
			foreign = append(foreign, w.Between(w.dst.plain, d.first, d.last))
		}
	}
	s.outside = w.Union(outside...)
	if len(foreign) > 0 {
		text, _, _ := w.nameNetworks(w.Union(foreign...), w.dst)
		s.foreign = []string{"the addresses " + text}
	}
	return s
}

// candidates returns two different ends, if there are so many.
func (w *walk) candidates(s *side) (list []Connection) {
	for _, m := range s.members {
		if len(list) == 0 || len(list) == 1 && !isSame(list[0].To, m.End) {
			list = append(list, Connection{To: m.End, Dialled: netip.AddrPortFrom(m.ip, 0)})
		}
	}
	if s.outside == bdd.Empty {
		return list
	}
	// An address of the documentation is the least likely to mislead.
	outside := cmp.Or(w.And(s.outside, w.listed(w.within(s.address, exampleNetworks...), s.address)),
		w.And(s.outside, w.listedOutside(s.address)), s.outside)
	for span := range w.Spans(outside, s.address.plain) {
		ip := w.address(span.First)
		if span.First != span.Last {
			ip = ip.Next()
		}
		return append(list, Connection{To: End{Kind: KindOutside}, Dialled: netip.AddrPortFrom(ip, 0)})
	}
	return list
}

var exampleNetworks = []netip.Prefix{netip.MustParsePrefix("203.0.113.0/24"), netip.MustParsePrefix("2001:db8:ffff::/48")}

func isSame(a, b End) bool { return a.Port == b.Port }

func (p piece) example(from, to *side) (c Connection, exists bool) {
	w := p.walk
	ports := cmp.Or(w.And(p.ports, w.dialling(PortRange{uint8(of.TCP), 80, 80})), w.And(p.ports, w.dialling(wholeOf(of.TCP))),
		w.And(p.ports, w.dialling(wholeOf(of.UDP))), p.ports)
	service := w.first(ports, serviceVariables).Lo
	sourcePort := w.first(cmp.Or(w.And(p.sourcePorts, w.Is(sourcePortVariable, of.Number(ephemeralPort))), p.sourcePorts), sourcePortVariable)
	c.Protocol = uint8(service >> portVariable.Width)
	port := uint16(service)
	if isICMP(c.Protocol) {
		port >>= 8
	}
	for _, source := range w.candidates(from) {
		for _, target := range w.candidates(to) {
			if !isSame(source.To, target.To) {
				c.From, c.Source = source.To, netip.AddrPortFrom(source.Dialled.Addr(), uint16(sourcePort.Lo))
				c.To, c.Dialled = target.To, netip.AddrPortFrom(target.Dialled.Addr(), port)
				return c, true
			}
		}
	}
	return c, false
}

func wholeOf(protocol of.Protocol) PortRange {
	return PortRange{Protocol: uint8(protocol), First: 1, Last: 65535}
}

func (w *walk) first(packets set, v bdd.Variable) of.Value {
	for span := range w.Spans(packets, v) {
		return span.First
	}
	return of.Value{}
}
