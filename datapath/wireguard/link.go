package wireguard

import (
	"errors"
	"fmt"
	"net/netip"
	"os"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"
)

// linkMTU lets any tunnel packet in. One that is too large for the wire once it is encrypted
// leaves in fragments, so a workload whose MTU is from before loses nothing.
const linkMTU = 65000

// linkAddress is never used. The loose reverse path filter drops all that arrives on a link without an address.
var linkAddress = netip.MustParsePrefix("169.254.107.107/32")

// repairLink returns the device's index, or 0 if there is none.
func repairLink() (index int, _ error) {
	link, err := netlink.LinkByName(Link)
	if _, isMissing := errors.AsType[netlink.LinkNotFoundError](err); isMissing {
		link, err = addLink()
	}
	if err != nil {
		return 0, err
	}
	attrs := link.Attrs()
	if attrs.MTU != linkMTU {
		err = netlink.LinkSetMTU(link, linkMTU)
	}
	err = errors.Join(err, acceptAnySource(link))
	if attrs.RawFlags&unix.IFF_UP == 0 {
		err = errors.Join(err, netlink.LinkSetUp(link))
	}
	if err != nil {
		return attrs.Index, fmt.Errorf("set up %s, with the UDP port %d: %w", Link, Port, err)
	}
	return attrs.Index, nil
}

func addLink() (netlink.Link, error) {
	device := &netlink.Wireguard{LinkAttrs: netlink.NewLinkAttrs()}
	device.Name = Link
	err := netlink.LinkAdd(device)
	if errors.Is(err, unix.EOPNOTSUPP) {
		return nil, ErrNoModule
	}
	if err != nil {
		return nil, fmt.Errorf("make the device %s: %w", Link, err)
	}
	return netlink.LinkByName(Link)
}

// acceptAnySource overrides a strict rp_filter, by which the peers' addresses belong to another link.
// WireGuard itself checks each source against the sender's key.
func acceptAnySource(link netlink.Link) error {
	const loose = "2"
	err := os.WriteFile("/proc/sys/net/ipv4/conf/"+Link+"/rp_filter", []byte(loose), 0)
	if err != nil {
		return err
	}
	err = netlink.AddrAdd(link, &netlink.Addr{IPNet: netipx.PrefixIPNet(linkAddress), Scope: unix.RT_SCOPE_HOST})
	if errors.Is(err, unix.EEXIST) {
		return nil
	}
	return err
}
