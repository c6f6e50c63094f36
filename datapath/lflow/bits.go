package lflow

import (
	"encoding/binary"
	"math/bits"
	"net/netip"
)

// uint128 holds the value or mask of any field, aligned at bit 0.
type uint128 struct{ hi, lo uint64 }

// ones returns a number whose n lowest bits are set.
func ones(n int) uint128 { return uint128{}.not().shr(128 - n) }

func fromAddr(addr netip.Addr) uint128 {
	if addr.Is4() {
		b := addr.As4()
		return uint128{lo: uint64(binary.BigEndian.Uint32(b[:]))}
	}
	b := addr.As16()
	return uint128{binary.BigEndian.Uint64(b[:8]), binary.BigEndian.Uint64(b[8:])}
}

func (a uint128) bytes() (b [16]byte) {
	binary.BigEndian.PutUint64(b[:8], a.hi)
	binary.BigEndian.PutUint64(b[8:], a.lo)
	return b
}

func (a uint128) isZero() bool             { return a == uint128{} }
func (a uint128) not() uint128             { return uint128{^a.hi, ^a.lo} }
func (a uint128) and(b uint128) uint128    { return uint128{a.hi & b.hi, a.lo & b.lo} }
func (a uint128) andNot(b uint128) uint128 { return uint128{a.hi &^ b.hi, a.lo &^ b.lo} }
func (a uint128) or(b uint128) uint128     { return uint128{a.hi | b.hi, a.lo | b.lo} }
func (a uint128) xor(b uint128) uint128    { return uint128{a.hi ^ b.hi, a.lo ^ b.lo} }

func (a uint128) shl(n int) uint128 {
	if n >= 64 {
		return uint128{hi: a.lo << (n - 64)}
	}
	return uint128{a.hi<<n | a.lo>>(64-n), a.lo << n}
}

func (a uint128) shr(n int) uint128 {
	if n >= 64 {
		return uint128{lo: a.hi >> (n - 64)}
	}
	return uint128{a.hi >> n, a.lo>>n | a.hi<<(64-n)}
}

// bitLen returns the number of bits that a needs.
func (a uint128) bitLen() int {
	if a.hi != 0 {
		return 64 + bits.Len64(a.hi)
	}
	return bits.Len64(a.lo)
}

func (a uint128) onesCount() int { return bits.OnesCount64(a.hi) + bits.OnesCount64(a.lo) }

// prefixMask returns the mask of a prefix of the given length in width bits.
func prefixMask(length, width int) uint128 { return ones(length).shl(width - length) }
