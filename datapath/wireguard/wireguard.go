// Package wireguard carries the host's tunnels inside the kernel's WireGuard.
//
// The tunnels keep their endpoints. A routing rule leads what the host sends to a tunnel port into one device,
// which has a peer for each chassis, and an nftables table drops what would take another way. Each of the two keeps
// packets off the wire without the other, and both outlast the process.
package wireguard

import (
	"errors"
	"fmt"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"kiln/datapath/host"
	"kiln/datapath/nft"
)

// Port is the UDP port of every host's device. It is neither a node port nor an ephemeral one.
const Port = 6082

// The names of the device and of the nftables table.
const (
	Link  = "kiln-wg"
	Table = "kiln-encryption"
)

// ErrNoModule means that the kernel neither has WireGuard nor can load it.
var ErrNoModule = errors.New("this host's kernel lacks WireGuard: install the package that has the module wireguard, " +
	"or boot Linux 5.10 or later")

// Available returns nil if the kernel can make a device. To answer, the kernel loads the module, and nothing is made.
func Available() error {
	_, err := netlink.GenlFamilyGet("wireguard")
	if errors.Is(err, unix.ENOENT) {
		return ErrNoModule
	}
	if err != nil {
		return fmt.Errorf("ask the kernel for WireGuard: %w", err)
	}
	return nil
}

// Remove takes away the table, the routing rules, the routes and the device, as far as they are there.
// Tunnels that remain go in clear afterwards.
func Remove() error {
	return errors.Join(nft.RemoveTable(Table), removeSteering(), host.RemoveLink(Link))
}

// Fit returns the size of the largest packet that leaves by a link in one piece once it is encrypted.
func Fit(linkMTU int, isOverIPv6 bool) int {
	// The headers of IPv4, UDP and WireGuard, which pads the packet to whole blocks.
	const overhead, moreOverIPv6, block = 60, 20, 16
	room := linkMTU - overhead
	if isOverIPv6 {
		room -= moreOverIPv6
	}
	return room - room%block
}
