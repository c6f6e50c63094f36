package lflow

import "net/netip"

// Family selects between the IPv4 and IPv6 variants of fields and actions, so
// that one function can build the flows of both.
type Family uint8

// The two families.
const (
	IPv4 Family = 4
	IPv6 Family = 6
)

// FamilyOf returns the family of addr.
func FamilyOf(addr netip.Addr) Family {
	if addr.Is4() {
		return IPv4
	}
	return IPv6
}

// Pick returns v4 or v6, according to f.
func Pick[T any](f Family, v4, v6 T) T {
	if f == IPv4 {
		return v4
	}
	return v6
}

// IsIP returns ip4 or ip6.
func (f Family) IsIP() Match { return Pick(f, IsIP4, IsIP6) }

// IsICMP returns icmp4 or icmp6.
func (f Family) IsICMP() Match { return Pick(f, IsICMP4, IsICMP6) }

// Src returns ip4.src or ip6.src.
func (f Family) Src() IPField { return Pick(f, IP4Src, IP6Src) }

// Dst returns ip4.dst or ip6.dst.
func (f Family) Dst() IPField { return Pick(f, IP4Dst, IP6Dst) }

// ICMPType returns icmp4.type or icmp6.type.
func (f Family) ICMPType() NumberField { return Pick(f, ICMP4Type, ICMP6Type) }

// ICMPCode returns icmp4.code or icmp6.code.
func (f Family) ICMPCode() NumberField { return Pick(f, ICMP4Code, ICMP6Code) }

// ICMP returns the action ICMP4 or ICMP6.
func (f Family) ICMP(nested ...Action) Action { return Pick(f, ICMP4, ICMP6)(nested...) }

// GetNeighbor returns the action GetARP or GetND.
func (f Family) GetNeighbor(port PortField, addr IPField) Action {
	return Pick(f, GetARP, GetND)(port, addr)
}

// TooBig returns the action ICMP4Error or ICMP6Error, with the path's MTU.
func (f Family) TooBig(mtu int, nested ...Action) Action {
	return Pick(f, ICMP4Error, ICMP6Error)(append(Actions{pathMTU{Pick(f, "icmp4.frag_mtu", "icmp6.frag_mtu"), mtu}}, nested...)...)
}
