package openflow

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"slices"
)

// Term is a test of the bits of one field that Mask has set.
type Term struct {
	Field       Field
	Value, Mask Value
}

// Match is a conjunction of terms, at most one for each field and in order of
// field. It is never changed in place. The empty Match takes every packet.
type Match []Term

// With returns the match with a test of a whole field added.
func (m Match) With(f Field, value Value) Match { return m.WithMasked(f, value, Ones(f.Bits())) }

// WithBit returns the match with a test of one bit added.
func (m Match) WithBit(bit Subfield, set bool) Match {
	mask := Ones(1).Shl(bit.Offset)
	if set {
		return m.WithMasked(bit.Field, mask, mask)
	}
	return m.WithMasked(bit.Field, Value{}, mask)
}

// WithPrefix returns the match with a test of an address added.
func (m Match) WithPrefix(f Field, prefix netip.Prefix) Match {
	return m.WithMasked(f, Address(prefix.Addr()), PrefixMask(prefix.Bits(), f.Bits()))
}

// WithMasked returns the match with a test added. It panics if the match
// contradicts it already; where that may be, use And.
func (m Match) WithMasked(f Field, value, mask Value) Match {
	both, ok := m.And(termsOf(f, value.And(mask), mask))
	if !ok {
		panic("openflow: a match contradicts itself")
	}
	return both
}

// termsOf writes wide registers as the narrow ones, so that one match has one form.
func termsOf(f Field, value, mask Value) (m Match) {
	switch {
	case mask.IsZero():
		return nil
	case f < firstXReg || f >= firstOption:
		return Match{{f, value, mask}}
	}
	first := Reg(4 * int(f-firstXXReg))
	count := 4
	if f < firstXXReg {
		first = Reg(2 * int(f-firstXReg))
		count = 2
	}
	for i := range count {
		shift := 32 * (count - 1 - i)
		m = append(m, termsOf(first+Field(i), value.Shr(shift).And(Ones(32)), mask.Shr(shift).And(Ones(32)))...)
	}
	return m
}

// And returns the match of the packets that both take, or false if there are none.
func (m Match) And(other Match) (Match, bool) {
	switch {
	case len(m) == 0:
		return slices.Clip(other), true
	case len(other) == 0:
		return slices.Clip(m), true
	case m.Excludes(other):
		return nil, false
	}
	both := make(Match, 0, len(m)+len(other))
	for len(m) > 0 && len(other) > 0 {
		switch a, b := m[0], other[0]; {
		case a.Field < b.Field:
			both = append(both, a)
			m = m[1:]
		case a.Field > b.Field:
			both = append(both, b)
			other = other[1:]
		default:
			both = append(both, Term{a.Field, a.Value.Or(b.Value), a.Mask.Or(b.Mask)})
			m = m[1:]
			other = other[1:]
		}
	}
	return slices.Clip(append(append(both, m...), other...)), true
}

// Excludes reports whether no packet matches both.
func (m Match) Excludes(other Match) bool {
	for _, t := range other {
		if u := m.Term(t.Field); t.Value.And(u.Mask) != u.Value.And(t.Mask) {
			return true
		}
	}
	return false
}

// Implies reports whether other takes every packet that m takes.
func (m Match) Implies(other Match) bool {
	for _, t := range other {
		if u := m.Term(t.Field); u.Mask.And(t.Mask) != t.Mask || u.Value.And(t.Mask) != t.Value {
			return false
		}
	}
	return true
}

// Term returns the test of a field, whose mask is zero if there is none.
func (m Match) Term(f Field) Term {
	for _, t := range m {
		if t.Field == f {
			return t
		}
	}
	return Term{Field: f}
}

// Key returns the wire form of the terms, which equal matches share.
func (m Match) Key() string {
	b := make([]byte, 0, 128)
	for _, t := range m {
		b = t.appendTo(b)
	}
	return string(b)
}

func (t Term) appendTo(b []byte) []byte {
	masked := t.Mask != Ones(t.Field.Bits())
	value, mask := t.Value.Bytes(), t.Mask.Bytes()
	b = append(t.Field.appendHeader(b, masked), value[16-t.Field.size():]...)
	if masked {
		b = append(b, mask[16-t.Field.size():]...)
	}
	return b
}

func appendMatch(b []byte, key string) []byte {
	const extensibleMatch = 1
	start := len(b)
	return pad(append(append16(b, extensibleMatch, 4+len(key)), key...), start)
}

var errMalformed = errors.New("the switch sent a malformed message")

// parseTerms reads the values of the fields that this package knows. A mask
// only hides bits that are zero, as when one half of a wide register is set.
func parseTerms(b []byte) (m Match, err error) {
	for len(b) > 0 {
		if len(b) < 4 || len(b) < 4+int(b[3]) {
			return nil, errMalformed
		}
		class := binary.BigEndian.Uint16(b)
		number := b[2] >> 1
		payload := b[4 : 4+int(b[3])]
		for f := range firstOption {
			if spec := f.spec(); spec.class == class && spec.number == number && len(payload) == f.size()<<(b[2]&1) {
				if both, ok := m.And(Match(nil).With(f, valueOf(payload[:f.size()]))); ok {
					m = both
				}
			}
		}
		b = b[4+len(payload):]
	}
	return m, nil
}

func append16(b []byte, numbers ...int) []byte {
	for _, n := range numbers {
		b = binary.BigEndian.AppendUint16(b, uint16(n))
	}
	return b
}

func append32(b []byte, numbers ...uint32) []byte {
	for _, n := range numbers {
		b = binary.BigEndian.AppendUint32(b, n)
	}
	return b
}

// pad makes what begins at start a multiple of eight bytes long.
func pad(b []byte, start int) []byte { return append(b, make([]byte, -(len(b)-start)&7)...) }

// setLength fills in the length, which is the second of two 16-bit numbers in
// messages, actions, instructions and properties alike.
func setLength(b []byte, start int) []byte {
	binary.BigEndian.PutUint16(b[start+2:], uint16(len(b)-start))
	return b
}
