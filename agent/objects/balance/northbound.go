package balance

import (
	"encoding/binary"
	"net/netip"

	"kiln/datapath/ether"
)

// The settings by which the controller asks kiln's northd for what OVN lacks.
const (
	// ResidentOption makes a load balancer apply only on the chassis of a port, ahead of any other.
	// ResidentsOption is the same for a list of ports, and comes second.
	ResidentOption  = "kiln-resident-port"
	ResidentsOption = "kiln-resident-ports"
	// AtHostsOption makes its ports those of every address in the switch's HostsKey. A VIP's own address is then the source of hairpins.
	AtHostsOption = "kiln-at-hosts"
	// SharedOption says that a VIP is a host's address too. That host may be a backend's client, so hairpins come from HairpinSource.
	SharedOption = "kiln-shared-vips"
	// DrainingOption lists backends that get no new connections, and keep those that they have.
	DrainingOption = "kiln-draining"

	// HostsKey names a switch's pair of address sets, without _ip4 and _ip6.
	HostsKey = "kiln-hosts"
	// ReturnKey is the MAC of the router to which a switch sends the answers for a client that came by a host.
	ReturnKey = "kiln-return-mac"
	// EntryOption is the Entrance of a host's port.
	EntryOption = "kiln-entrance"
	// ReturnsOption is in the options of SB_Global while those two are in force.
	ReturnsOption = "kiln-returns"
	// LastHopKey has a switch answer a connection from its physical network at the MAC that it came from.
	LastHopKey = "kiln-last-hop"
)

// HairpinSource returns an address that no client has, in the IP family of a VIP.
func HairpinSource(vip netip.Addr) netip.Addr {
	if vip.Is4() {
		return netip.MustParseAddr("169.254.107.1")
	}
	return netip.MustParseAddr("fd6b:696c:6e00::1")
}

// An Entrance is the number of a host by which clients come in. It lets their answers find that host, so no source is hidden.
//
// Within a chassis it travels in the packet's mark, and across a tunnel in the source MAC. The server's connection keeps it.
type Entrance uint32

// The layout of a mark, from its high bits: MarkTag, one bit that is set in answers, and the Entrance.
// A carrier's MAC has CarrierPrefix in place of the tag.
const (
	EntranceBits  = 23
	MarkTag       = 0x6b
	CarrierPrefix = 0x0e6b6c
)

// EntranceOf takes a host's address on join.
func EntranceOf(hop netip.Addr) Entrance {
	wide := hop.As16()
	return Entrance(binary.BigEndian.Uint32(wide[12:]) & (1<<EntranceBits - 1))
}

// Inward returns the mark of what comes by the host.
func (e Entrance) Inward() uint64 { return MarkTag<<(EntranceBits+1) | uint64(e) }

// Outward returns the mark of the answers.
func (e Entrance) Outward() uint64 { return e.Inward() | 1<<EntranceBits }

// IsCarrier reports whether a MAC would be taken for an Entrance. No port may have one.
func IsCarrier(mac ether.MAC) bool { return mac.Uint64()>>(EntranceBits+1) == CarrierPrefix }

// FirstHidingPort starts the ports behind which a host hides clients from a Pod on a physical network,
// which would not answer by that host otherwise. No policy trusts them as the host's. Linux gives its own sockets lower ones.
const FirstHidingPort = 61440
