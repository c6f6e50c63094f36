// Package ether holds the Ethernet address as a comparable value, which the
// standard library lacks.
package ether

import (
	"encoding/binary"
	"fmt"
	"net"
	"net/netip"
	"strconv"
	"strings"
)

// MAC is an Ethernet address.
type MAC [6]byte

// Broadcast is the address of every station.
var Broadcast = MAC{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}

// ParseMAC reads six colon-separated bytes. Like Open vSwitch, it takes one or
// two hexadecimal digits a byte, in either case.
func ParseMAC(text string) (MAC, error) {
	var mac MAC
	rest := text
	for i := range mac {
		digits, after, more := strings.Cut(rest, ":")
		value, err := strconv.ParseUint(digits, 16, 8)
		if err != nil || len(digits) > 2 || more == (i == len(mac)-1) {
			return MAC{}, fmt.Errorf("%q is not an Ethernet address", text)
		}
		mac[i], rest = byte(value), after
	}
	return mac, nil
}

// FromUint64 returns the address in the low 48 bits of n.
func FromUint64(n uint64) MAC {
	var wide [8]byte
	binary.BigEndian.PutUint64(wide[:], n)
	return MAC(wide[2:])
}

// Uint64 returns the address as a number.
func (m MAC) Uint64() uint64 {
	var wide [8]byte
	copy(wide[2:], m[:])
	return binary.BigEndian.Uint64(wide[:])
}

func (m MAC) String() string { return net.HardwareAddr(m[:]).String() }

// IsZero reports whether m is the all-zero address, which no station has.
func (m MAC) IsZero() bool { return m == MAC{} }

// IsMulticast reports whether m names a group of stations, broadcast included.
func (m MAC) IsMulticast() bool { return m[0]&1 != 0 }

// LinkLocal returns the IPv6 link-local address that a station derives from m
// (modified EUI-64, RFC 4291).
func (m MAC) LinkLocal() netip.Addr {
	return netip.AddrFrom16([16]byte{
		0: 0xfe, 1: 0x80,
		8: m[0] ^ 2, 9: m[1], 10: m[2], 11: 0xff, 12: 0xfe, 13: m[3], 14: m[4], 15: m[5],
	})
}

// SolicitedNode returns the multicast group in which neighbours ask for the
// owner of the IPv6 address target (RFC 4291).
func SolicitedNode(target netip.Addr) netip.Addr {
	t := target.As16()
	return netip.AddrFrom16([16]byte{0: 0xff, 1: 0x02, 11: 0x01, 12: 0xff, 13: t[13], 14: t[14], 15: t[15]})
}

// ForIPv6Group returns the address that carries the IPv6 multicast group (RFC 2464).
func ForIPv6Group(group netip.Addr) MAC {
	g := group.As16()
	return MAC{0x33, 0x33, g[12], g[13], g[14], g[15]}
}
