// Package reserved knows the addresses and ports that the host needs in order to hear of
// objects and to tunnel. No object may take them: a host that it had cut off could never
// hear of its deletion.
//
// The host finds them by itself, from its settings and its kernel, so they are known
// even while no store is in reach.
package reserved

import (
	"net/netip"
	"slices"

	"go4.org/netipx"
)

// The IP protocols.
const TCP, UDP = 6, 17

// The ports of the tunnels, unless an Encap has another.
const GenevePort, VXLANPort = 6081, 4789

// A Port is one of a protocol.
type Port struct {
	Protocol uint8
	Number   uint16
}

// An Endpoint is a port at one address.
type Endpoint struct {
	Address netip.Addr
	Port
}

// A Range is some reserved addresses. Use says what for, as in "the default gateway 192.0.2.1".
type Range struct {
	Prefix netip.Prefix
	Use    string
}

// Host is what the host needs at one moment. Its maps say what each entry is for.
type Host struct {
	// Networks are those to which it is connected.
	Networks []Range
	// Addresses are those of others that it must reach, and Gateways and Remotes the routers and servers among those.
	Addresses, Gateways map[netip.Addr]string
	Remotes             map[Endpoint]string
	// Own are its addresses.
	Own []netip.Addr
	// Listeners are kiln's own ports.
	Listeners map[Port]string
}

// Ports returns those that nothing may take on all of the host's addresses. A remote's
// port is among them, as its address may be that of a balancer which leads back here.
func (h Host) Ports() map[Port]string {
	ports := map[Port]string{}
	for remote, use := range h.Remotes {
		if other, isTaken := ports[remote.Port]; !isTaken || use < other {
			ports[remote.Port] = use
		}
	}
	for port, use := range h.Listeners {
		ports[port] = use
	}
	return ports
}

// Ranges returns the Networks and the Addresses.
func (h Host) Ranges() []Range {
	ranges := slices.Clone(h.Networks)
	for ip, use := range h.Addresses {
		ranges = append(ranges, Range{Prefix: single(ip), Use: use})
	}
	return ranges
}

func single(ip netip.Addr) netip.Prefix { return netip.PrefixFrom(ip, ip.BitLen()) }

// Subtract returns the parts of a network that lie in none of the ranges, and the use of the first that it meets, if any.
func Subtract(network netip.Prefix, ranges []Range) (parts []netip.Prefix, use string) {
	var rest netipx.IPSetBuilder
	rest.AddPrefix(network)
	for _, r := range ranges {
		if !r.Prefix.Overlaps(network) {
			continue
		}
		rest.RemovePrefix(r.Prefix)
		if use == "" {
			use = r.Use
		}
	}
	if use == "" {
		return []netip.Prefix{network}, ""
	}
	set, _ := rest.IPSet() // it fails only for a prefix that is not valid, which overlaps nothing
	return set.Prefixes(), use
}
