package lflow

import (
	"maps"
	"net/netip"

	of "kiln/datapath/openflow"
)

// Packet is the fields of an imagined packet, the first of its connection. Those that it lacks are zero.
type Packet map[of.Field]of.Value

// Get returns a field.
func (p Packet) Get(s of.Subfield) (value of.Value) {
	// A wide register is kept as the narrow ones that a match has for it.
	for _, t := range of.Match(nil).With(s.Field, of.Value{}) {
		value = value.Shl(32).Or(p[t.Field])
	}
	return value.Shr(s.Offset).And(of.Ones(s.Width))
}

// Set changes a field.
func (p Packet) Set(s of.Subfield, value of.Value) { p.setMasked(s, value, of.Ones(s.Width)) }

func (p Packet) setMasked(s of.Subfield, value, mask of.Value) {
	for _, t := range of.Match(nil).WithMasked(s.Field, value.Shl(s.Offset), mask.Shl(s.Offset)) {
		p[t.Field] = p[t.Field].And(t.Mask.Not()).Or(t.Value)
	}
}

func (p Packet) family() Family {
	const ipv6 = 0x86dd
	if p[of.EthType].Lo == ipv6 {
		return IPv6
	}
	return IPv4
}

func addressOf(value of.Value, width int) netip.Addr {
	wide := value.Bytes()
	addr, _ := netip.AddrFromSlice(wide[16-width/8:])
	return addr
}

func (p Packet) endpointFields(z Zone) (address of.Subfield, port of.Field, hasPort bool) {
	protocol := of.Protocol(p[of.IPProto].Lo)
	src, dst := protocol.Ports()
	if z == SNATZone {
		return p.family().Src().place(), src, protocol.String() != ""
	}
	return p.family().Dst().place(), dst, protocol.String() != ""
}

// Endpoint returns the source for SNATZone, and the destination for DNATZone.
func (p Packet) Endpoint(z Zone) netip.AddrPort {
	address, port, hasPort := p.endpointFields(z)
	if !hasPort {
		return netip.AddrPortFrom(addressOf(p.Get(address), address.Width), 0)
	}
	return netip.AddrPortFrom(addressOf(p.Get(address), address.Width), uint16(p[port].Lo))
}

// SetEndpoint is the reverse of Endpoint. A port of zero leaves that as it is.
func (p Packet) SetEndpoint(z Zone, to netip.AddrPort) {
	address, port, hasPort := p.endpointFields(z)
	p.Set(address, of.Address(to.Addr()))
	if hasPort && to.Port() != 0 {
		p[port] = of.Number(to.Port())
	}
}

func (p Packet) meets(m of.Match) bool {
	for _, t := range m {
		if p[t.Field].And(t.Mask) != t.Value {
			return false
		}
	}
	return true
}

// IsIn reports whether a chassis's flows for some products would take the packet.
func (p Packet) IsIn(products []Product) bool {
	for _, product := range products {
		holds := p.meets(product.Base)
		for _, clause := range product.Clauses {
			some := false
			for _, alternative := range clause {
				some = some || p.meets(alternative)
			}
			holds = holds && some
		}
		if holds {
			return true
		}
	}
	return false
}

// A World is the network around a simulated flow. Each packet that it is given is its own to change.
type World interface {
	PortKey(name string) (uint32, bool)
	// Next runs a table, and Output does what the action of that name does.
	Next(p Packet, pipeline Pipeline, table int)
	Output(p Packet)
	// Choose calls try for some of a number of ways that a connection may take.
	Choose(ways int, try func(way int))
	// Translate changes one end of the packet.
	Translate(p Packet, end Zone, to netip.AddrPort)
	// Answer means that the agent would get the packet, for an action such as reject or arp.
	Answer(p Packet, action string)
	// Neighbor returns the MAC of an address behind a port. IsSecure checks a port's security.
	Neighbor(port uint32, ip netip.Addr) of.Value
	IsSecure(p Packet, port uint32, end Zone) bool
}

// Simulate does to the packet what the actions of a flow at a place would.
func (list Actions) Simulate(p Packet, at Place, w World) {
	next := func(p Packet) { w.Next(p, at.Pipeline, at.Table+1) }
	var stack []of.Value
	for _, action := range list {
		switch a := action.(type) {
		case keyword:
			if !a.simulate(p, w, next) {
				return
			}
		case jump:
			if !a.hasPipeline {
				a.pipeline = at.Pipeline
			}
			if !a.hasTable {
				a.table = at.Table + 1
			}
			w.Next(maps.Clone(p), a.pipeline, a.table)
		case *load:
			a.simulate(p, w)
		case *move:
			from := p.Get(a.src.place())
			to := p.Get(a.dst.place())
			p.Set(a.dst.place(), from)
			if a.exchange {
				p.Set(a.src.place(), to)
			}
		case *block:
			if a.name == "clone" {
				a.nested.Simulate(maps.Clone(p), at, w)
			} else if a.name != "ct_commit" {
				w.Answer(maps.Clone(p), a.name)
			}
		case *call:
			switch {
			case a.name == "push":
				stack = append(stack, p.Get(a.args[0].place()))
			case a.name == "pop" && len(stack) > 0:
				p.Set(a.args[0].place(), stack[len(stack)-1])
				stack = stack[:len(stack)-1]
			default:
				a.simulate(p, w)
			}
		case *question:
			p.Set(a.answered.place(), of.Value{})
		case lengthCheck:
			p.Set(a.result.place(), of.Value{})
		case track:
			next(tracked(p))
		case Translate:
			q := tracked(p)
			if a.Address.IsValid() {
				w.Translate(q, a.Zone, netip.AddrPortFrom(a.Address, 0))
				q.Set(symbols["ct."+a.Zone.String()].place, one)
			}
			next(q)
		case *Balance:
			a.simulate(p, w, next)
		case *selection:
			w.Choose(len(a.values), func(way int) {
				q := maps.Clone(p)
				q.Set(a.result.place(), of.Number(a.values[way]))
				next(q)
			})
		}
	}
}

var one = of.Number(1)

// tracked returns a copy as it comes out of conntrack.
func tracked(p Packet) Packet {
	q := maps.Clone(p)
	forget(q)
	q.Set(symbols["ct.trk"].place, one)
	q.Set(CTNew.place(), one)
	return q
}

func forget(p Packet) {
	delete(p, of.CTState)
	delete(p, of.CTMark)
	delete(p, of.CTLabel)
}

func (k keyword) simulate(p Packet, w World, next func(Packet)) (goesOn bool) {
	switch k {
	case Next:
		next(maps.Clone(p))
	case Output:
		w.Output(maps.Clone(p))
	case DecTTL:
		p[of.IPTTL] = of.Number(max(p[of.IPTTL].Lo, 1) - 1)
		return !p[of.IPTTL].IsZero()
	case CTClear:
		forget(p)
	case SNATToVIP:
		w.Translate(p, SNATZone, netip.AddrPortFrom(addressOf(p[originalField(p)], p.family().Dst().width), 0))
	}
	return true
}

// originalField holds the destination from before a load balancer.
func originalField(p Packet) of.Field { return Pick(p.family(), of.CTIPv4Dst, of.CTIPv6Dst) }

func (l *load) simulate(p Packet, w World) {
	switch to := l.dst.place(); {
	case l.value.isString():
		key, _ := w.PortKey(l.value.text)
		p.Set(to, of.Number(key))
	case l.value.masked:
		p.setMasked(to, l.value.value, l.value.mask)
	default:
		p.Set(to, l.value.value)
	}
}

// simulate finds nothing in the tables that are learned from earlier packets.
func (c *call) simulate(p Packet, w World) {
	var result of.Value
	_, isBalanced := p[originalField(p)]
	switch port := func(f of.Field) uint32 { return uint32(p[f].Lo) }; {
	case c.name == "get_arp" || c.name == "get_nd":
		p[of.EthDst] = w.Neighbor(uint32(p.Get(c.args[0].place()).Lo), addressOf(p.Get(c.args[1].place()), c.args[1].width))
	case c.name == "check_in_port_sec" && !w.IsSecure(p, port(InportField), SNATZone),
		c.name == "check_out_port_sec" && !w.IsSecure(p, port(OutportField), DNATZone),
		c.name == "chk_lb_hairpin" && isBalanced && p.Endpoint(SNATZone).Addr() == p.Endpoint(DNATZone).Addr():
		result = one
	case (c.name == "ct_nw_dst" || c.name == "ct_ip6_dst") && isBalanced:
		result = p[originalField(p)]
	case c.name == "ct_nw_dst" || c.name == "ct_ip6_dst":
		result = of.Address(p.Endpoint(DNATZone).Addr())
	case c.name == "ct_tp_dst" && isBalanced:
		result = p[of.CTDstPort]
	case c.name == "ct_tp_dst":
		result = of.Number(p.Endpoint(DNATZone).Port())
	case c.name == "ct_proto":
		result = p[of.IPProto]
	case c.name == "ct_state_save":
		result = p[of.CTState]
	}
	if c.result.symbol != nil {
		p.Set(c.result.place(), result)
	}
}

func (l *Balance) simulate(p Packet, w World, next func(Packet)) {
	if len(l.Backends) == 0 {
		next(tracked(p))
		return
	}
	w.Choose(len(l.Backends), func(way int) {
		q := tracked(p)
		q[originalField(p)] = of.Address(p.Endpoint(DNATZone).Addr())
		q[of.CTDstPort] = of.Number(p.Endpoint(DNATZone).Port())
		w.Translate(q, DNATZone, l.Backends[way])
		q.Set(symbols["ct.dnat"].place, one)
		q.Set(CTBalanced.place(), one)
		if l.Source != "" {
			q.Set(symbols["ct_mark."+string(l.Source)].place, one)
		}
		next(q)
	})
}

// Prerequisite returns what a packet must be for the actions to apply to it.
func (list Actions) Prerequisite() Match {
	_, needed, _ := list.Compile(Place{}, portless{unnumbered{}})
	return needed
}

// unnumbered is the Resources of actions that go into no switch.
type unnumbered struct{}

func (unnumbered) Group(of.Group) of.GroupID     { return 0 }
func (unnumbered) RateMeter(of.Meter) of.MeterID { return 0 }
func (unnumbered) NamedMeter(string) of.MeterID  { return 0 }
