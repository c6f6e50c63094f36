package reach

import (
	"net/netip"

	"kiln/agent/reach/bdd"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
)

// An execution is the actions of one branch.
type execution struct {
	*run
	branch    *branch
	emissions []emission
	// end counts if there are none.
	end ending
}

func (e *execution) execute(steps []lflow.Step, s state) {
	var stack []*word
	for _, step := range steps {
		all := of.Ones(step.To.Width)
		switch step.Kind {
		case lflow.StepLoad:
			s.store(step.To, constant(step.Value), step.Mask)
		case lflow.StepLoadPort:
			s.put(step.To.Field, e.portNamed(step.Port))
		case lflow.StepMove, lflow.StepExchange:
			if e.turnsBack(step) {
				e.end = answered
				return
			}
			old := s.read(step.To)
			s.store(step.To, s.read(step.From), all)
			if step.Kind == lflow.StepExchange {
				s.store(step.From, old, all)
			}
		case lflow.StepPush:
			stack = append(stack, s.read(step.From))
		case lflow.StepPop:
			if len(stack) > 0 {
				s.store(step.To, stack[len(stack)-1], all)
				stack = stack[:len(stack)-1]
			}
		case lflow.StepTranslate:
			e.translateEnd(&s, step.Zone, step.Endpoint, e.branch.cause())
		case lflow.StepNeighbor:
			s.put(of.EthDst, e.neighbors(s.get(step.From.Field), s.read(step.To)))
		case lflow.StepCheckIn:
			s.store(step.To, e.flag(e.insecure(&s, lflow.SNATZone)), all)
		case lflow.StepCheckOut:
			s.store(step.To, e.flag(e.insecure(&s, lflow.DNATZone)), all)
		case lflow.StepFork:
			for _, way := range step.Ways {
				e.execute(way, s.only(s.packets))
			}
		case lflow.StepGo:
			e.emit(place{e.at.hop, step.Place.Pipeline, step.Place.Table}, &s)
		case lflow.StepOutput:
			e.emit(place{e.at.hop, e.at.pipeline, output}, &s)
		case lflow.StepReject:
			e.end = rejected
		}
	}
}

func (e *execution) emit(to place, s *state) {
	e.emissions = append(e.emissions, emission{to: to, state: s.only(s.packets)})
}

func (e *execution) portNamed(name string) *word {
	if name == "none" {
		return zero
	}
	return number(e.ports.of(name))
}

// turnsBack reports whether a step makes the packet into its own answer.
func (e *execution) turnsBack(step lflow.Step) bool {
	from, to := step.From.Field, step.To.Field
	return from == e.srcField && to == e.dstField || step.Kind == lflow.StepExchange && from == e.dstField && to == e.srcField
}

// flag returns the word that is 1 for some packets.
func (e *execution) flag(packets set) *word {
	if !e.Meet(packets, e.packets) {
		return zero
	}
	return e.either(packets, number(1), zero)
}

func (w *walk) either(packets set, then, otherwise *word) *word {
	switch packets {
	case bdd.All:
		return then
	case bdd.Empty:
		return otherwise
	}
	return choose([]alternative{{packets, then}, {w.Minus(bdd.All, packets), otherwise}})
}

func (w *walk) translateEnd(s *state, end lflow.Zone, to netip.AddrPort, cause *word) {
	address, port := w.endField(end)
	s.put(address, constant(of.Address(to.Addr())))
	if to.Port() != 0 {
		s.put(port, number(uint64(to.Port())))
	}
	if end == lflow.DNATZone {
		via := s.get(viaField)
		s.put(viaField, w.either(w.whereZero(via), cause, via))
	}
}

// whereZero returns the packets for which a word is zero.
func (w *walk) whereZero(value *word) set {
	packets, isKnown := w.zeros[value]
	if !isKnown {
		packets = w.is(translate(value, func(n uint64) uint64 { return min(n, 1) }), 0)
		w.zeros[value] = packets
	}
	return packets
}
