package nft

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

// A Packet is the first of an imagined connection.
type Packet struct {
	Protocol uint8
	From, To netip.AddrPort
	// In and Out name links, and may be empty.
	In, Out      string
	Fate         Fate
	IsRedirected bool

	mark, connectionMark uint32
	isTranslated         bool
}

// Fate is what a table has decided.
type Fate int

// The fates.
const (
	Passes Fate = iota
	Dropped
	Rejected
)

// A Host is what lies around a table.
type Host interface {
	IsLocal(netip.Addr) bool
	// Route returns the link to an address, and the host's own address there.
	Route(netip.Addr) (link string, source netip.Addr)
}

// A Simulator runs a table's rules without the kernel. No packet has come before.
type Simulator struct {
	Items map[Item]Content
	Host  Host
}

// Run returns each way in which a packet may come out of the chains at a place.
func (s Simulator) Run(at Place, p Packet) []Packet {
	chains := slices.DeleteFunc(slices.Collect(maps.Keys(s.Items)), func(item Item) bool { return s.Items[item].Hook.At != at })
	slices.SortFunc(chains, func(a, b Item) int { return cmp.Compare(s.Items[a].Hook.Priority, s.Items[b].Hook.Priority) })
	p.isTranslated = false
	packets := []Packet{p}
	for _, chain := range chains {
		var next []Packet
		for _, p := range packets {
			if p.Fate != Passes || p.isTranslated && s.Items[chain].Hook.Translates {
				next = append(next, p)
				continue
			}
			keep := func(p Packet) { next = append(next, p) }
			s.run(s.Items[chain].Rules, p, keep, keep)
		}
		packets = next
	}
	return packets
}

// run calls back if the packet comes to the end of the rules, and done if a rule decides.
func (s Simulator) run(rules []Rule, p Packet, back, done func(Packet)) {
	for i, rule := range rules {
		rest := func(p Packet) { s.run(rules[i+1:], p, back, done) }
		if s.runRule(rule, &p, rest, back, done) {
			return
		}
	}
	back(p)
}

// runRule reports whether it has passed the packet on itself.
func (s Simulator) runRule(rule Rule, p *Packet, rest, back, done func(Packet)) bool {
	for i, step := range rule {
		if step.kind == lookup && step.set.IsMap {
			content, isFound := s.find(step.set, *p)
			if !isFound || step.set.Is6 != p.To.Addr().Is6() {
				return false
			}
			step = content.Verdict
		}
		switch {
		case step.kind == verdict:
			s.decide(step, *p, rest, back, done)
			return true
		case step.kind == random && step.n > 1:
			lucky := *p
			if !s.runRule(rule[i+1:], &lucky, rest, back, done) {
				rest(lucky)
			}
			return false
		case s.act(step, p):
			done(*p)
			return true
		case s.holds(step, *p) == step.isNegated:
			return false
		}
	}
	return false
}

func (s Simulator) decide(step Step, p Packet, rest, back, done func(Packet)) {
	switch expr.VerdictKind(int32(step.n)) {
	case expr.VerdictJump:
		s.run(s.Items[Item{Chain: step.name}].Rules, p, rest, done)
	case expr.VerdictGoto:
		s.run(s.Items[Item{Chain: step.name}].Rules, p, back, done)
	case expr.VerdictReturn:
		back(p)
	case expr.VerdictDrop:
		p.Fate = Dropped
		done(p)
	default:
		done(p)
	}
}

// act reports whether the step has ended the chain.
func (s Simulator) act(step Step, p *Packet) bool {
	switch step.kind {
	case setMark:
		mark := p.markOf(step)
		*mark = *mark&^step.n | step.m
		return false
	case reject:
		p.Fate = Rejected
	case masquerade:
		_, source := s.Host.Route(p.To.Addr())
		p.From = netip.AddrPortFrom(source, cmp.Or(uint16(step.m), p.From.Port()))
	case translate:
		if expr.NATType(step.n) == expr.NATTypeSourceNAT {
			p.From = netip.AddrPortFrom(step.network.Addr(), p.From.Port())
		} else {
			p.To = netip.AddrPortFrom(step.network.Addr(), uint16(step.m))
			p.IsRedirected = true
		}
	case keepPort, keepAddress:
		if !s.holds(step, *p) {
			return false
		}
	default:
		return false
	}
	p.isTranslated = true
	return true
}

func (p *Packet) markOf(step Step) *uint32 {
	if step.ofConnection {
		return &p.connectionMark
	}
	return &p.mark
}

func (s Simulator) holds(step Step, p Packet) bool {
	end := func(isSource bool) netip.Addr {
		if isSource {
			return p.From.Addr()
		}
		return p.To.Addr()
	}
	switch step.kind {
	case address:
		// In the other IP family, not even the negation passes.
		if step.network.Addr().Is4() != p.To.Addr().Is4() {
			return step.isNegated
		}
		return step.network.Contains(end(step.n == 1))
	case lookup:
		_, isFound := s.find(step.set, p)
		return isFound && step.set.Is6 == p.To.Addr().Is6()
	case link:
		return step.name == p.In && expr.MetaKey(step.n) == expr.MetaKeyIIFNAME ||
			step.name == p.Out && expr.MetaKey(step.n) == expr.MetaKeyOIFNAME
	case routeLink:
		name, _ := s.Host.Route(p.To.Addr())
		return name == step.name
	case routeType:
		return step.n == unix.RTN_LOCAL && s.Host.IsLocal(end(step.m == 1))
	case protocol:
		return uint32(p.Protocol) == step.n
	case carries:
		return step.n == 2 && step.name == ToPort(p.To.Port()).name
	case hasMark:
		return *p.markOf(step)&step.n == step.m
	case isRedirected:
		return p.IsRedirected
	case keepPort, keepAddress:
		return step.network.Addr().Is4() == p.To.Addr().Is4()
	case isNew, random, setMark, remember, logCopy, atMost, count:
		return true
	}
	return false
}

func (s Simulator) find(set Set, p Packet) (content Content, isFound bool) {
	element := set.elementFor(p)
	if !set.OfNetworks {
		content, isFound = s.Items[element]
		return content, isFound
	}
	ip, _ := netip.AddrFromSlice([]byte(element.key))
	for length := 0; length <= ip.BitLen() && !isFound; length++ {
		content, isFound = s.Items[set.Network(netip.PrefixFrom(ip, length))]
	}
	return content, isFound
}

func (s Set) elementFor(p Packet) Item {
	switch s.By {
	case Source:
		return s.Address(p.From.Addr())
	case Destination:
		return s.Address(p.To.Addr())
	case Ends:
		return s.Ends(p.From.Addr(), p.To.Addr())
	}
	return s.Endpoint(p.Protocol, p.To)
}
