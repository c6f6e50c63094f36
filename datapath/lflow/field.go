package lflow

import (
	"fmt"
	"net/netip"
	"strconv"

	"kiln/datapath/ether"
	"kiln/datapath/openflow"
)

// field is a symbol, or a range of its bits.
type field struct {
	symbol        *symbol
	offset, width int
}

func (f field) operand() field { return f }

func (f field) whole() bool { return f.width == f.symbol.width }

// bits returns bits low to high of f. A range outside f is a mistake in the
// program, since the parser checks those that come from text.
func (f field) bits(low, high int) field {
	if low < 0 || low > high || high >= f.width {
		panic(fmt.Sprintf("lflow: %s has no bits %d to %d", f, low, high))
	}
	return field{f.symbol, f.offset + low, high - low + 1}
}

func (f field) String() string { return string(f.appendTo(nil)) }

func (f field) appendTo(b []byte) []byte {
	b = append(b, f.symbol.name...)
	if f.whole() {
		return b
	}
	b = strconv.AppendInt(append(b, '['), int64(f.offset), 10)
	if f.width > 1 {
		b = strconv.AppendInt(append(b, ".."...), int64(f.offset+f.width-1), 10)
	}
	return append(b, ']')
}

// Field is a field that holds values of type T.
type Field[T any] interface {
	operand() field
	constant(T) constant
}

// compare relates f to the values. The language has no empty set.
func compare[T any](f field, r relation, convert func(T) constant, values ...T) Match {
	if len(values) == 0 {
		return literal(r == notEqual)
	}
	c := &comparison{field: f, relation: r, values: make([]constant, len(values))}
	for i, value := range values {
		c.values[i] = convert(value)
	}
	return c
}

// NumberField is a field that holds a plain number.
type NumberField struct{ field }

func (f NumberField) constant(n uint64) constant {
	c := numberConstant(n)
	if f.symbol.hex {
		c.form = formHex
	}
	return c
}

// Is matches if the field equals n.
func (f NumberField) Is(n uint64) Match { return f.In(n) }

// In matches if the field equals any of the numbers.
func (f NumberField) In(numbers ...uint64) Match {
	return compare(f.field, equal, f.constant, numbers...)
}

// Between matches if the field is from low to high, both included.
func (f NumberField) Between(low, high uint64) Match {
	return And(compare(f.field, greaterOrEqual, f.constant, low), compare(f.field, lessOrEqual, f.constant, high))
}

// Bit returns one bit of the field, counted from the least significant.
func (f NumberField) Bit(n int) Flag { return Flag{f.bits(n, n)} }

// Bits returns the bits from low to high, both included.
func (f NumberField) Bits(low, high int) NumberField { return NumberField{f.bits(low, high)} }

// AsIP views a register of 32 or 128 bits as an IP address.
func (f NumberField) AsIP() IPField { return IPField(f) }

// AsMAC views the low 48 bits of a register as an Ethernet address.
func (f NumberField) AsMAC() MACField { return MACField{f.bits(0, 47)} }

// Flag is a field of one bit. As a Match, it is true when the bit is set.
type Flag struct{ field }

func (Flag) constant(set bool) constant {
	if set {
		return numberConstant(1)
	}
	return numberConstant(0)
}

// Is matches if the bit has the given value.
func (f Flag) Is(set bool) Match { return compare(f.field, equal, f.constant, set) }

// MACField is a field that holds an Ethernet address.
type MACField struct{ field }

func (MACField) constant(mac ether.MAC) constant { return macConstant(mac) }

// Is matches if the field equals mac.
func (f MACField) Is(mac ether.MAC) Match { return f.In(mac) }

// In matches if the field equals any of the addresses.
func (f MACField) In(macs ...ether.MAC) Match { return compare(f.field, equal, macConstant, macs...) }

// Bit returns one bit of the address. Bit 40 marks a multicast address.
func (f MACField) Bit(n int) Flag { return Flag{f.bits(n, n)} }

// Bits returns a part of the address, from low to high.
func (f MACField) Bits(low, high int) NumberField { return NumberField{f.bits(low, high)} }

// IPField is a field that holds an IPv4 or an IPv6 address. The addresses given
// to its methods must be of the field's family.
type IPField struct{ field }

func (IPField) constant(addr netip.Addr) constant { return addrConstant(addr) }

// Is matches if the field equals any of the addresses.
func (f IPField) Is(addrs ...netip.Addr) Match {
	return compare(f.field, equal, addrConstant, addrs...)
}

// In matches if the field is in any of the prefixes, whose host bits are ignored.
func (f IPField) In(prefixes ...netip.Prefix) Match {
	return compare(f.field, equal, prefixConstant, prefixes...)
}

// PortField is a field that names a logical port or a multicast group.
type PortField struct{ field }

func (PortField) constant(name string) constant { return stringConstant(name) }

// Is matches if the field names the port.
func (f PortField) Is(name string) Match { return f.In(name) }

// In matches if the field names any of the ports.
func (f PortField) In(names ...string) Match {
	return compare(f.field, equal, stringConstant, names...)
}

// InGroup matches if the field names a port of the group, whose name must be an identifier.
func (f PortField) InGroup(name string) Match {
	return compare(f.field, equal, func(name string) constant { return constant{form: formPortGroup, text: name} }, name)
}

// admits checks that the field can hold a constant.
func (f field) admits(c constant) error {
	switch {
	case c.form == formVariable:
	case c.isString() != (f.width == 0):
		return fmt.Errorf("%v cannot hold %.60v: one is a string and the other is not", f, c)
	case c.bitLen() > f.width:
		return fmt.Errorf("%v does not fit into the %d bits of %v", c, f.width, f)
	case c.masked && f.symbol.nominal && c.mask != openflow.Ones(f.width):
		return fmt.Errorf("%v takes no mask", f)
	}
	return nil
}

// place returns where the field is in OpenFlow.
func (f field) place() openflow.Subfield {
	place := f.symbol.place
	if f.width > 0 {
		place.Offset, place.Width = place.Offset+f.offset, f.width
	}
	return place
}
