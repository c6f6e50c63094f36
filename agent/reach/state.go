package reach

import (
	"slices"

	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
)

// Fields that no logical flow has hold what a walk knows of a packet.
var (
	chassisField = of.TunnelOption(0)
	// These have the number of a cause: the last rule that let the packet pass, the last that refused
	// it, the first that changed its destination, and what outside kiln has brought it this far.
	allowerField = of.TunnelOption(1)
	refuserField = of.TunnelOption(2)
	viaField     = of.TunnelOption(3)
	premiseField = of.TunnelOption(4)
	// insecureField is set if a sender's own port forbids its address.
	insecureField = of.TunnelOption(5)
)

// fields has room for all up to those. A nil word is zero.
type fields [96]*word

// A state is some packets at one place, with their fields: those of base, after the writes.
type state struct {
	packets set
	base    *fields
	writes  []write
}

type write struct {
	field of.Field
	value *word
}

// canonical gives the ports of all protocols one field, as a packet has only one protocol.
func canonical(f of.Field) of.Field {
	switch f {
	case of.UDPSrc, of.SCTPSrc:
		return of.TCPSrc
	case of.UDPDst, of.SCTPDst:
		return of.TCPDst
	}
	return f
}

func (s *state) get(f of.Field) *word {
	f = canonical(f)
	for _, w := range slices.Backward(s.writes) {
		if w.field == f {
			return w.value
		}
	}
	if s.base[f] == nil {
		return zero
	}
	return s.base[f]
}

func (s *state) put(f of.Field, value *word) { s.writes = append(s.writes, write{canonical(f), value}) }

// only returns a copy for other packets.
func (s *state) only(packets set) state {
	return state{packets: packets, base: s.base, writes: slices.Clip(s.writes)}
}

// narrowOf returns the registers of 32 bits that a wide one overlays, the most significant first.
func narrowOf(f of.Field) (first of.Field, count int) {
	switch {
	case f >= of.XXReg(0) && f < of.TunnelOption(0):
		return of.Reg(4 * int(f-of.XXReg(0))), 4
	case f >= of.XReg(0) && f < of.XXReg(0):
		return of.Reg(2 * int(f-of.XReg(0))), 2
	}
	return f, 0
}

func (s *state) read(from of.Subfield) *word {
	first, count := narrowOf(from.Field)
	whole := zero
	for i := range count {
		whole = whole.or(s.get(first+of.Field(i)).masked(of.Ones(32), 32*(count-1-i)))
	}
	if count == 0 {
		whole = s.get(first)
	}
	return whole.masked(of.Ones(from.Width).Shl(from.Offset), -from.Offset)
}

// store changes the bits under a mask.
func (s *state) store(to of.Subfield, value *word, mask of.Value) {
	first, count := narrowOf(to.Field)
	value = value.masked(mask, to.Offset)
	mask = mask.Shl(to.Offset)
	if count == 0 {
		s.put(first, s.get(first).masked(mask.Not(), 0).or(value))
	}
	for i := range count {
		low := 32 * (count - 1 - i)
		if kept := mask.Shr(low).And(of.Ones(32)); !kept.IsZero() {
			s.store((first + of.Field(i)).All(), value.masked(of.Ones(32).Shl(low), -low), kept)
		}
	}
}

func (s *state) clear(list ...of.Field) {
	for _, f := range list {
		s.put(f, zero)
	}
}

// startPipeline does what a chassis does before either. Each has a conntrack zone of its own.
func (s *state) startPipeline(f *family) {
	for n := range 10 {
		s.clear(of.Reg(n))
	}
	s.put(lflow.DialledAddress.Field, s.get(f.dstField))
	s.put(lflow.DialledPort.Field, s.get(of.TCPDst))
}

// merge makes one state of several that have no packet in common. It is why a table runs once, however many ways lead to it.
func (s *Space) merge(states []state) state {
	first := &states[0]
	var mayDiffer [len(fields{})]bool
	sets := make([]set, len(states))
	for i, st := range states {
		sets[i] = st.packets
		for _, w := range st.writes {
			mayDiffer[w.field] = true
		}
		for f := 0; st.base != first.base && f < len(mayDiffer); f++ {
			mayDiffer[f] = mayDiffer[f] || st.base[f] != first.base[f]
		}
	}
	merged := *first.base
	for f := range merged {
		if mayDiffer[f] {
			merged[f] = mergeField(states, of.Field(f))
		}
	}
	return state{packets: s.Union(sets...), base: &merged}
}

func mergeField(states []state, f of.Field) *word {
	first := states[0].get(f)
	if !slices.ContainsFunc(states, func(st state) bool { return !st.get(f).equals(first) }) {
		return first
	}
	alternatives := make([]alternative, len(states))
	for i := range states {
		alternatives[i] = alternative{when: states[i].packets, value: states[i].get(f)}
	}
	return choose(alternatives)
}
