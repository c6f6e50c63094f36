package openflow

import (
	"encoding/binary"
	"math/bits"
	"net/netip"
)

// Value holds the value or mask of any field, aligned at bit 0.
type Value struct{ Hi, Lo uint64 }

// Number returns the value n.
func Number[N ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~int | ~int64](n N) Value {
	return Value{Lo: uint64(n)}
}

// Address returns the value of an IPv4 or IPv6 address.
func Address(addr netip.Addr) Value { return valueOf(addr.AsSlice()) }

func valueOf(bigEndian []byte) Value {
	var wide [16]byte
	copy(wide[16-len(bigEndian):], bigEndian)
	return Value{binary.BigEndian.Uint64(wide[:]), binary.BigEndian.Uint64(wide[8:])}
}

// Bytes returns the value with its most significant byte first.
func (v Value) Bytes() (b [16]byte) {
	binary.BigEndian.PutUint64(b[:], v.Hi)
	binary.BigEndian.PutUint64(b[8:], v.Lo)
	return b
}

// Ones returns the value whose n lowest bits are set.
func Ones(n int) Value { return Value{}.Not().Shr(128 - n) }

// PrefixMask returns the mask of a prefix of the given length in width bits.
func PrefixMask(length, width int) Value { return Ones(length).Shl(width - length) }

// IsZero reports whether no bit is set.
func (v Value) IsZero() bool { return v == Value{} }

// Not returns ^v.
func (v Value) Not() Value { return Value{^v.Hi, ^v.Lo} }

// And returns v & w.
func (v Value) And(w Value) Value { return Value{v.Hi & w.Hi, v.Lo & w.Lo} }

// Or returns v | w.
func (v Value) Or(w Value) Value { return Value{v.Hi | w.Hi, v.Lo | w.Lo} }

// Shl returns v << n.
func (v Value) Shl(n int) Value {
	if n >= 64 {
		return Value{Hi: v.Lo << (n - 64)}
	}
	return Value{v.Hi<<n | v.Lo>>(64-n), v.Lo << n}
}

// Shr returns v >> n.
func (v Value) Shr(n int) Value {
	if n >= 64 {
		return Value{Lo: v.Hi >> (n - 64)}
	}
	return Value{v.Hi >> n, v.Lo>>n | v.Hi<<(64-n)}
}

// BitLen returns the number of bits that v needs.
func (v Value) BitLen() int {
	if v.Hi != 0 {
		return 64 + bits.Len64(v.Hi)
	}
	return bits.Len64(v.Lo)
}

// OnesCount returns the number of bits that are set.
func (v Value) OnesCount() int { return bits.OnesCount64(v.Hi) + bits.OnesCount64(v.Lo) }
