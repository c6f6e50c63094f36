package lflow

import (
	"encoding/hex"
	"net/netip"
	"strconv"

	"kiln/datapath/ether"
	"kiln/datapath/openflow"
)

// form is the way in which a constant is written.
type form uint8

const (
	formDecimal form = iota
	formHex
	formIPv4
	formIPv6
	formMAC
	formString
	formAddressSet // $name
	formPortGroup  // @name
	formVariable   // ^name
)

// constant is a literal, or in a match the name of a set of them.
type constant struct {
	form   form
	masked bool
	// expands marks a string that was written with a ^, in which a chassis looks for variables.
	expands bool
	// isBraced marks a variable that was written in a set, and so may stand for a list.
	isBraced bool
	value    openflow.Value
	mask     openflow.Value // only if masked
	text     string         // the string, or the set's name
}

func (c constant) isString() bool { return c.form == formString || c.form == formPortGroup }

// bitLen returns the width of the narrowest field that can hold c.
func (c constant) bitLen() int { return c.value.Or(c.mask).BitLen() }

func numberConstant(n uint64) constant { return constant{value: openflow.Value{Lo: n}} }

func stringConstant(s string) constant { return constant{form: formString, text: s} }

func macConstant(mac ether.MAC) constant {
	return constant{form: formMAC, value: openflow.Value{Lo: mac.Uint64()}}
}

func addrConstant(addr netip.Addr) constant {
	if addr.Is4() {
		return constant{form: formIPv4, value: openflow.Address(addr)}
	}
	return constant{form: formIPv6, value: openflow.Address(addr)}
}

// prefixConstant clears the host bits, which the language refuses.
func prefixConstant(prefix netip.Prefix) constant {
	c := addrConstant(prefix.Masked().Addr())
	if prefix.IsValid() && !prefix.IsSingleIP() {
		c.masked = true
		c.mask = openflow.PrefixMask(prefix.Bits(), prefix.Addr().BitLen())
	}
	return c
}

func (c constant) String() string { return string(c.appendTo(nil)) }

func (c constant) appendTo(b []byte) []byte {
	switch c.form {
	case formString:
		return appendString(b, c.text, c.expands)
	case formVariable:
		return append(append(b, '^'), c.text...)
	case formAddressSet:
		return append(append(b, '$'), c.text...)
	case formPortGroup:
		return append(append(b, '@'), c.text...)
	}
	b = appendInteger(b, c.value, c.form)
	if !c.masked {
		return b
	}
	b = append(b, '/')
	length := c.mask.OnesCount()
	if c.form == formIPv4 && c.mask == openflow.PrefixMask(length, 32) || c.form == formIPv6 && c.mask == openflow.PrefixMask(length, 128) {
		return strconv.AppendInt(b, int64(length), 10)
	}
	return appendInteger(b, c.mask, c.form)
}

func appendInteger(b []byte, n openflow.Value, f form) []byte {
	wide := n.Bytes()
	switch f {
	case formIPv4:
		return netip.AddrFrom4([4]byte(wide[12:])).AppendTo(b)
	case formIPv6:
		return netip.AddrFrom16(wide).AppendTo(b)
	case formMAC:
		for i := 10; i < 15; i++ {
			b = append(hex.AppendEncode(b, wide[i:i+1]), ':')
		}
		return hex.AppendEncode(b, wide[15:])
	case formHex:
		b = append(b, "0x"...)
		if n.Hi == 0 {
			return strconv.AppendUint(b, n.Lo, 16)
		}
		return hex.AppendEncode(strconv.AppendUint(b, n.Hi, 16), wide[8:])
	default:
		return strconv.AppendUint(b, n.Lo, 10)
	}
}

// appendQuoted writes s as a JSON string, so that nothing in it is syntax.
func appendQuoted(b []byte, s string) []byte { return appendString(b, s, false) }

func appendString(b []byte, s string, expands bool) []byte {
	b = append(b, '"')
	for i := range len(s) {
		switch c := s[i]; {
		case c == '"' || c == '\\':
			b = append(b, '\\', c)
		case c < ' ' || c == '^' && !expands:
			b = hex.AppendEncode(append(b, `\u00`...), []byte{c})
		default:
			b = append(b, c)
		}
	}
	return append(b, '"')
}
