package reach

import (
	"cmp"
	"net/netip"
	"slices"

	"kiln/agent/reach/bdd"
	of "kiln/datapath/openflow"
)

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

// isOwn reports whether a port has each of the addresses.
func (d destination) isOwn(w *walk, target *port) bool {
	last := w.address(d.last)
	for ip := w.address(d.first); slices.Contains(target.Addresses, ip); ip = ip.Next() {
		if ip == last {
			return true
		}
	}
	return false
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

// foreign returns the targets with those addresses that are not their own.
func (p piece) foreign() set {
	w := p.walk
	var sets []set
	for _, d := range p.destinations() {
		target := w.port(d.target)
		if target == nil || d.isOwn(w, target) {
			continue
		}
		dialled := w.Between(w.dst.plain, d.first, d.last)
		for _, ip := range target.Addresses {
			if w.has(ip) {
				dialled = w.Minus(dialled, w.Is(w.dst.plain, of.Address(ip)))
			}
		}
		sets = append(sets, w.And(dialled, w.toTarget(d.target)))
	}
	return w.Union(sets...)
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
		if !d.isOwn(w, target) {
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
	usual := w.And(p.sourcePorts, w.Is(sourcePortVariable, of.Number(ephemeralPort)))
	sourcePort := w.first(cmp.Or(usual, p.sourcePorts), sourcePortVariable)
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
