package reach

import (
	"net/netip"

	"kiln/agent/reach/bdd"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
)

// A logic is the lflow.Logic of one state.
type logic struct {
	*walk
	*state
}

// A membership is one field's being in a named set.
type membership struct {
	value *word
	name  string
	width int
}

type members struct {
	packets set
	isSure  bool
}

func (logic) Truth(holds bool) set {
	if holds {
		return bdd.All
	}
	return bdd.Empty
}

func (l logic) Or(sets ...set) set { return l.Union(sets...) }

func (l logic) Not(packets set) set { return l.Minus(bdd.All, packets) }

func (l logic) Is(field of.Subfield, value, mask of.Value) set {
	if _, count := narrowOf(field.Field); count > 0 {
		return l.where(l.read(field), value, mask)
	}
	return l.where(l.get(field.Field), value.Shl(field.Offset), mask.Shl(field.Offset))
}

func (l logic) IsPort(field of.Subfield, name string) set {
	if name == "none" {
		return l.is(l.get(field.Field), 0)
	}
	return l.is(l.get(field.Field), l.ports.of(name))
}

func (l logic) InPortGroup(field of.Subfield, name string) set {
	key := membership{value: l.get(field.Field), name: name}
	known, isKnown := l.memberships[key]
	if !isKnown {
		var sets []set
		for _, port := range l.portGroups[name] {
			sets = append(sets, l.is(key.value, port))
		}
		known.packets = l.Union(sets...)
		l.memberships[key] = known
	}
	return known.packets
}

func (l logic) InAddressSet(field of.Subfield, name string) (_ set, isSure bool) {
	key := membership{value: l.read(field), name: name, width: field.Width}
	known, isKnown := l.memberships[key]
	if isKnown {
		return known.packets, known.isSure
	}
	row, exists := l.addressSets[name]
	known.isSure = exists
	var sets []set
	for text := range row.Addresses().All() {
		value, mask, fits, ok := lflow.Member(text, field)
		known.isSure = known.isSure && ok
		if fits {
			sets = append(sets, l.where(key.value, value, mask))
		}
	}
	known.packets = l.Union(sets...)
	l.memberships[key] = known
	return known.packets, known.isSure
}

func (l logic) IsResident(name string) set {
	p := l.port(l.ports.of(name))
	if p == nil {
		return bdd.Empty
	}
	return l.is(l.get(chassisField), p.chassis)
}

// in returns the packets for which a word is an address in one of some networks.
func (w *walk) in(value *word, networks ...netip.Prefix) set {
	sets := make([]set, 0, len(networks))
	for _, network := range networks {
		if w.has(network.Addr()) {
			sets = append(sets, w.where(value, of.Address(network.Addr()), of.PrefixMask(network.Bits(), w.bits)))
		}
	}
	return w.Union(sets...)
}

// matching does as a chassis that has no earlier version of the flow to keep.
func (l logic) matching(at lflow.Place, f *flow) (set, *program) {
	m := l.programs.match(f.match)
	packets, isValid := bdd.Empty, m != nil
	if isValid {
		packets, isValid = lflow.Evaluate(m, f.effect(), l)
	}
	if isValid && packets == bdd.Empty {
		return packets, nil
	}
	p := l.programs.program(at, f.actions)
	if isValid && p.isValid {
		needed, _ := lflow.Evaluate(p.needs, lflow.Permits, l)
		return l.And(packets, needed), p
	}
	if f.effect() == lflow.Permits {
		return bdd.Empty, nil
	}
	isSound := func(m lflow.Match) bool {
		_, ok := lflow.Evaluate(m, lflow.Restricts, l)
		return ok
	}
	packets, _ = lflow.Evaluate(lflow.Salvage(f.match, isSound), lflow.Restricts, l)
	return packets, l.programs.program(at, "drop;")
}
