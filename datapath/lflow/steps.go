package lflow

import (
	"net/netip"

	of "kiln/datapath/openflow"
)

// A Step is one thing that actions do to the first packet of a connection. It says what Simulate does, for a caller with sets of packets.
type Step struct {
	Kind     StepKind
	To, From of.Subfield
	// Value and Mask are for StepLoad, Port for StepLoadPort, and Place for StepGo.
	Value, Mask of.Value
	Port        string
	Place       Place
	// Endpoint is for StepTranslate, which changes the end Zone. A port of zero leaves that as it is.
	Endpoint netip.AddrPort
	Zone     Zone
	// Ways are for StepFork.
	Ways [][]Step
}

// StepKind says which fields of a Step count.
type StepKind int

// The kinds.
const (
	StepLoad StepKind = iota
	StepLoadPort
	StepMove
	StepExchange
	StepPush
	StepPop
	StepTranslate
	// StepNeighbor sets eth.dst for the port in From and the address in To.
	StepNeighbor
	// These two set To if the port's security forbids the packet.
	StepCheckIn
	StepCheckOut
	// StepFork runs each of its ways on a copy.
	StepFork
	// These three send a copy on.
	StepGo
	StepOutput
	StepReject
)

// The destination that a connection had before a load balancer, in either IP family.
var (
	DialledAddress = of.Subfield{Field: of.CTIPv6Dst, Width: 128}
	DialledPort    = of.CTDstPort.All()
)

func loading(to of.Subfield, value of.Value) Step {
	return Step{Kind: StepLoad, To: to, Value: value, Mask: of.Ones(to.Width)}
}

func setting(name string) Step { return loading(symbols[name].place, one) }

func forking(ways ...[]Step) Step { return Step{Kind: StepFork, Ways: ways} }

func forgetting() []Step {
	return []Step{loading(of.CTState.All(), of.Value{}), loading(of.CTMark.All(), of.Value{}), loading(of.CTLabel.All(), of.Value{})}
}

func tracking(more ...Step) []Step {
	return append(append(forgetting(), setting("ct.trk"), setting("ct.new")), more...)
}

// Steps returns those of a flow at a place. No packet has come before, none is for its own sender, and none runs out of time to live.
func (list Actions) Steps(at Place) (steps []Step) {
	next := Step{Kind: StepGo, Place: Place{Pipeline: at.Pipeline, Table: at.Table + 1}}
	for _, action := range list {
		switch a := action.(type) {
		case keyword:
			steps = append(steps, a.steps(next)...)
		case jump:
			to := next
			if a.hasPipeline {
				to.Place.Pipeline = a.pipeline
			}
			if a.hasTable {
				to.Place.Table = a.table
			}
			steps = append(steps, to)
		case *load:
			steps = append(steps, a.step())
		case *move:
			kind := StepMove
			if a.exchange {
				kind = StepExchange
			}
			steps = append(steps, Step{Kind: kind, To: a.dst.place(), From: a.src.place()})
		case *block:
			steps = append(steps, a.steps(at)...)
		case *call:
			steps = append(steps, a.steps()...)
		case *question:
			steps = append(steps, loading(a.answered.place(), of.Value{}))
		case lengthCheck:
			steps = append(steps, loading(a.result.place(), of.Value{}))
		case track:
			steps = append(steps, forking(tracking(next)))
		case Translate:
			way := tracking()
			if a.Address.IsValid() {
				to := netip.AddrPortFrom(a.Address, 0)
				way = append(way, Step{Kind: StepTranslate, Zone: a.Zone, Endpoint: to}, setting("ct."+a.Zone.String()))
			}
			steps = append(steps, forking(append(way, next)))
		case *Balance:
			steps = append(steps, a.step(next))
		case *selection:
			fork := forking()
			for _, value := range a.values {
				fork.Ways = append(fork.Ways, []Step{loading(a.result.place(), of.Number(value)), next})
			}
			steps = append(steps, fork)
		}
	}
	return steps
}

func (k keyword) steps(next Step) []Step {
	switch k {
	case Next:
		return []Step{next}
	case Output:
		return []Step{{Kind: StepOutput}}
	case CTClear:
		return forgetting()
	}
	return nil
}

func (l *load) step() Step {
	step := loading(l.dst.place(), l.value.value)
	if l.value.isString() {
		step.Kind = StepLoadPort
		step.Port = l.value.text
	} else if l.value.masked {
		step.Mask = l.value.mask
	}
	return step
}

func (b *block) steps(at Place) []Step {
	switch b.name {
	case "clone":
		return []Step{forking(b.nested.Steps(at))}
	case "ct_commit", "arp", "nd_ns":
		return nil
	}
	return []Step{{Kind: StepReject}}
}

func (c *call) steps() []Step {
	copying := func(from of.Subfield) []Step {
		from.Width = c.result.width
		return []Step{{Kind: StepMove, To: c.result.place(), From: from}}
	}
	switch c.name {
	case "push":
		return []Step{{Kind: StepPush, From: c.args[0].place()}}
	case "pop":
		return []Step{{Kind: StepPop, To: c.args[0].place()}}
	case "get_arp", "get_nd":
		return []Step{{Kind: StepNeighbor, From: c.args[0].place(), To: c.args[1].place()}}
	case "check_in_port_sec":
		return []Step{{Kind: StepCheckIn, To: c.result.place()}}
	case "check_out_port_sec":
		return []Step{{Kind: StepCheckOut, To: c.result.place()}}
	case "ct_nw_dst", "ct_ip6_dst":
		return copying(DialledAddress)
	case "ct_tp_dst":
		return copying(DialledPort)
	case "ct_proto":
		return copying(of.IPProto.All())
	case "ct_state_save":
		return copying(of.CTState.All())
	}
	if c.result.symbol == nil {
		return nil
	}
	return []Step{loading(c.result.place(), of.Value{})}
}

func (l *Balance) step(next Step) Step {
	if len(l.Backends) == 0 {
		return forking(tracking(next))
	}
	each := forking()
	for _, backend := range l.Backends {
		each.Ways = append(each.Ways, []Step{{Kind: StepTranslate, Zone: DNATZone, Endpoint: backend}, next})
	}
	way := tracking(setting("ct.dnat"), loading(CTBalanced.place(), one))
	if l.Source != "" {
		way = append(way, setting("ct_mark."+string(l.Source)))
	}
	return forking(append(way, each))
}
