package offer

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"

	"kiln/datapath/ether"
)

// Advertisement is a router's settings, in the text of ipv6_ra_configs.
type Advertisement struct {
	MAC                   ether.MAC
	Prefixes              []netip.Prefix
	Mode, Preference, MTU string
	// Resolver is one address. Domains and Routes are lists.
	Resolver, Domains, Routes string
}

var preferences = map[string]byte{"": 0, "MEDIUM": 0, "HIGH": 0x08, "LOW": 0x18}

const (
	forever                                              = 0xffffffff
	linkOption, prefixOption, mtuOption                  = 1, 3, 5
	routeOption, resolverOption, domainsOption           = 24, 25, 31
	managed, otherSettings, onLink, autonomous, hopLimit = 0x80, 0x40, 0x80, 0x40, 255
)

// Body returns the message of RFC 4861 from after its checksum.
func (a Advertisement) Body() ([]byte, error) {
	mode, knownMode := map[string]byte{"slaac": 0, "dhcpv6_stateful": managed, "dhcpv6_stateless": otherSettings}[a.Mode]
	preference, knownPreference := preferences[a.Preference]
	if !knownMode {
		return nil, fmt.Errorf("the address mode %q is none of slaac, dhcpv6_stateful and dhcpv6_stateless", a.Mode)
	} else if !knownPreference {
		return nil, fmt.Errorf("the preference %q is none of HIGH, MEDIUM and LOW", a.Preference)
	}
	b := appendOption([]byte{hopLimit, mode | preference, 0xff, 0xff, 11: 0}, linkOption, a.MAC[:])
	const leastMTU = 1280
	if mtu, err := strconv.ParseUint(a.MTU, 10, 32); err != nil && a.MTU != "" {
		return nil, fmt.Errorf("the MTU %q is not a number", a.MTU)
	} else if mtu >= leastMTU {
		b = appendOption(b, mtuOption, withNumbers(0, 0, uint32(mtu)))
	}
	flags := byte(onLink | autonomous)
	if mode == managed {
		flags = onLink
	}
	for _, p := range a.Prefixes {
		b = appendOption(b, prefixOption, append(withNumbers(byte(p.Bits()), flags, forever, forever, 0), p.Masked().Addr().AsSlice()...))
	}
	b, err := a.appendRoutes(b)
	if err != nil {
		return nil, err
	}
	return a.appendNameService(b)
}

func (a Advertisement) appendRoutes(b []byte) ([]byte, error) {
	for _, route := range ether.SplitList(a.Routes) {
		rank, text, _ := strings.Cut(route, "-")
		preference, known := preferences[rank]
		p, err := netip.ParsePrefix(text)
		if err != nil || !known || !p.Addr().Is6() {
			return nil, fmt.Errorf("the route %q is not like HIGH-fd00::/48", route)
		}
		b = appendOption(b, routeOption, append(withNumbers(byte(p.Bits()), preference, forever), p.Masked().Addr().AsSlice()...))
	}
	return b, nil
}

func (a Advertisement) appendNameService(b []byte) ([]byte, error) {
	if a.Resolver != "" {
		resolver, _ := netip.ParseAddr(a.Resolver)
		if !resolver.Is6() || resolver.Zone() != "" {
			return nil, fmt.Errorf("the resolver %q is not an IPv6 address", a.Resolver)
		}
		b = appendOption(b, resolverOption, append(withNumbers(0, 0, forever), resolver.AsSlice()...))
	}
	if a.Domains != "" {
		list, err := AppendDomains(withNumbers(0, 0, forever), a.Domains)
		if err != nil {
			return nil, err
		}
		b = appendOption(b, domainsOption, list)
	}
	const room = 1280 - 44
	if len(b) > room {
		return nil, errors.New("the advertisement does not fit into a packet")
	}
	return b, nil
}

func withNumbers(first, second byte, numbers ...uint32) []byte {
	b := []byte{first, second}
	for _, n := range numbers {
		b = binary.BigEndian.AppendUint32(b, n)
	}
	return b
}

func appendOption(b []byte, kind byte, value []byte) []byte {
	units := (2 + len(value) + 7) / 8
	return append(append(append(b, kind, byte(units)), value...), make([]byte, 8*units-2-len(value))...)
}
