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
	// to has the dialled addresses with their targets, and ports the protocols too.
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
		senders, transports := w.Parts(rest, transportVariables)
		for _, from := range senders {
			sourcePorts, ports := w.Parts(transports[from], serviceVariables)
			for _, some := range sourcePorts {
				key := draftKey{
					walk: w, ports: ports[some], sourcePorts: some, from: from,
					words: r.words, depends: strings.Join(depends, "\n"), isVia: d.via != 0,
				}
				found := g.draft(key, r, depends)
				found.to = append(found.to, destinations[rest])
				if d.via != 0 {
					found.via[w.causes[d.via].origin.Object] = true
				}
			}
		}
	}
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

// groups joins what reads the same in both IP families, or for several ways in.
func (g *grouping) groups() (list []Group) {
	at := map[string]int{}
	for _, key := range g.order {
		group, ok := g.group(key)
		if !ok {
			continue
		}
		same := fmt.Sprintf("%q %q %q %t %q %q %q %q",
			group.From.identity(), group.To.identity(), group.Ports, group.Except, group.SourcePorts, group.Via, group.Why, group.Depends)
		i, isKnown := at[same]
		if !isKnown {
			at[same] = len(list)
			list = append(list, group)
			continue
		}
		list[i].pieces = append(list[i].pieces, group.pieces...)
		list[i].Families = slices.Compact(append(list[i].Families, group.Families...))
		list[i].From.Networks = union(list[i].From.Networks, group.From.Networks)
		list[i].To.Networks = union(list[i].To.Networks, group.To.Networks)
	}
	slices.SortStableFunc(list, func(a, b Group) int {
		return cmp.Or(cmp.Compare(a.Why, b.Why), cmp.Compare(a.To.Text, b.To.Text), slices.Compare(a.Via, b.Via),
			slices.Compare(a.Depends, b.Depends), cmp.Compare(a.From.Text, b.From.Text), slices.Compare(a.Ports, b.Ports))
	})
	return list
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
	p := piece{walk: w, to: w.Union(d.to...), ports: key.ports, sourcePorts: key.sourcePorts, from: key.from}
	from := g.sources[sourceKey{w, p.from}]
	if from == nil {
		from = p.sources()
		g.sources[sourceKey{w, p.from}] = from
	}
	to := p.targets()
	example, exists := p.example(from, to)
	if !exists {
		return Group{}, false
	}
	group := Group{
		From: w.nameSide(from), To: w.nameSide(to), Families: []string{w.family.name}, Via: slices.Sorted(maps.Keys(d.via)),
		By: d.origin, Why: d.words, Depends: d.depends, Example: example, pieces: []piece{p},
	}
	if len(group.Via) == 0 {
		group.Via = to.foreign
	}
	group.Ports, group.Except = w.namePorts(p.ports)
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
	// outside has values of variable.
	outside  set
	variable bdd.Variable
	// foreign describes the addresses that are dialled, and are not their targets' own.
	foreign []string
	named   *Ends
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

func (p piece) sources() *side {
	w := p.walk
	s := &side{variable: w.src}
	for entries := range w.Spans(p.from, entryVariable) {
		for n := entries.First.Lo; n <= entries.Last.Lo; n++ {
			senders := w.origins[n].senders
			if len(senders) == 0 {
				s.outside = w.Or(s.outside, entries.Rest)
				continue
			}
			for span := range w.Spans(entries.Rest, w.src) {
				first := w.address(span.First)
				for _, found := range between(senders, first, w.address(span.Last)) {
					ip := found.network.Addr()
					if !found.network.IsSingleIP() {
						ip = first
					}
					s.members = append(s.members, member{found.port, ip})
				}
			}
		}
	}
	return s
}

// A destination is some addresses that lead to one target.
type destination struct {
	first, last of.Value
	target      uint64
}

func (p piece) destinations() (list []destination) {
	for addresses := range p.walk.Spans(p.to, p.walk.dst) {
		for targets := range p.walk.Spans(addresses.Rest, targetVariable) {
			for n := targets.First.Lo; n <= targets.Last.Lo; n++ {
				list = append(list, destination{first: addresses.First, last: addresses.Last, target: n})
			}
		}
	}
	return list
}

func (p piece) targets() *side {
	w := p.walk
	s := &side{variable: w.dst}
	var outside, foreign []set
	for _, d := range p.destinations() {
		target, ip := w.port(d.target), w.address(d.first)
		if target == nil {
			outside = append(outside, w.Between(w.dst, d.first, d.last))
			continue
		}
		s.members = append(s.members, member{target, ip})
		if d.first != d.last || !slices.Contains(target.Addresses, ip) {
			foreign = append(foreign, w.Between(w.dst, d.first, d.last))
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
	outside := cmp.Or(w.And(s.outside, w.within(s.variable, exampleNetworks...)), w.And(s.outside, w.outside(s.variable)), s.outside)
	for span := range w.Spans(outside, s.variable) {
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
