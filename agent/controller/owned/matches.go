package owned

import (
	"net/netip"

	"kiln/agent/objects"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
)

var families = []lflow.Family{lflow.IPv4, lflow.IPv6}

// InNetworks matches an address in any of the networks, at the end that field picks.
func InNetworks(field func(lflow.Family) lflow.IPField, networks ...netip.Prefix) lflow.Match {
	byFamily, matches := map[lflow.Family][]netip.Prefix{}, []lflow.Match(nil)
	for _, network := range networks {
		byFamily[lflow.FamilyOf(network.Addr())] = append(byFamily[lflow.FamilyOf(network.Addr())], network)
	}
	for _, family := range families {
		if list := byFamily[family]; len(list) > 0 {
			matches = append(matches, field(family).In(list...))
		}
	}
	return lflow.Or(matches...)
}

// InSets matches an address in a pair of address sets, such as those that northd makes of a group.
func InSets(field func(lflow.Family) lflow.IPField, name string) lflow.Match {
	v4, _ := field(lflow.IPv4).InSet(name + "_ip4")
	v6, _ := field(lflow.IPv6).InSet(name + "_ip6")
	return lflow.Or(v4, v6)
}

func SetFor(name string, ip netip.Addr) string {
	return name + lflow.Pick(lflow.FamilyOf(ip), "_ip4", "_ip6")
}

func ToPorts(protocol objects.Protocol, first, last uint16) lflow.Match {
	is, _, port := lflow.Transport(of.ProtocolNamed(protocol.Lower()))
	return inRange(is, port, first, last)
}

func FromPorts(protocol objects.Protocol, first, last uint16) lflow.Match {
	is, port, _ := lflow.Transport(of.ProtocolNamed(protocol.Lower()))
	return inRange(is, port, first, last)
}

func inRange(is lflow.Match, port lflow.NumberField, first, last uint16) lflow.Match {
	switch {
	case first == last:
		return port.Is(uint64(first))
	case first <= 1 && last == 1<<16-1:
		return is
	}
	return port.Between(uint64(first), uint64(last))
}

func Texts[T interface{ String() string }](values []T) (texts []string) {
	for _, value := range values {
		texts = append(texts, value.String())
	}
	return texts
}
