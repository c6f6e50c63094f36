package host

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"

	"kiln/datapath/ether"
)

// Port is the host's own interface in the logical network.
type Port struct {
	Name      string
	MAC       ether.MAC
	Addresses []netip.Prefix
	// Routes has the gateway of each destination, which is a neighbour whatever its address.
	Routes map[netip.Prefix]netip.Addr
	// HasSideTable keeps new routes to single addresses out of the main table. At each change of that,
	// Open vSwitch reloads its routes, and its userspace datapath meanwhile drops what it should tunnel.
	HasSideTable bool
}

// Repair makes the interface, which must exist, as the Port says, and the host a router.
func (p Port) Repair() error {
	link, err := netlink.LinkByName(p.Name)
	if err != nil {
		return fmt.Errorf("%s: %w", p.Name, err)
	}
	if !slices.Equal(link.Attrs().HardwareAddr, p.MAC[:]) {
		err = errors.Join(netlink.LinkSetDown(link), netlink.LinkSetHardwareAddr(link, p.MAC[:]))
	}
	for _, address := range p.Addresses {
		// Packets leave by the way that they came, and come from Subnets with gateways elsewhere.
		settings := []string{"ipv4/ip_forward=1", "ipv4/conf/%s/send_redirects=0", "ipv4/conf/%s/rp_filter=2"}
		if address.Addr().Is6() {
			settings = []string{"ipv6/conf/%s/disable_ipv6=0", "ipv6/conf/%s/accept_dad=0"}
			err = errors.Join(err, forwardIPv6(p.Name))
		}
		for _, setting := range settings {
			path, value, _ := strings.Cut(strings.ReplaceAll(setting, "%s", p.Name), "=")
			err = errors.Join(err, setSysctl(path, value))
		}
	}
	if link.Attrs().RawFlags&unix.IFF_UP == 0 || !slices.Equal(link.Attrs().HardwareAddr, p.MAC[:]) {
		err = errors.Join(err, netlink.LinkSetUp(link))
	}
	return errors.Join(err, p.repairAddresses(link), p.repairRoutes(link))
}

func (p Port) repairAddresses(link netlink.Link) error {
	present, err := netlink.AddrList(link, netlink.FAMILY_ALL)
	missing := slices.Clone(p.Addresses)
	for _, a := range present {
		have, _ := netipx.FromStdIPNet(a.IPNet)
		if at := slices.Index(missing, have); at >= 0 {
			missing = slices.Delete(missing, at, at+1)
		} else if !have.Addr().IsLinkLocalUnicast() {
			err = errors.Join(err, netlink.AddrDel(link, &a))
		}
	}
	for _, address := range missing {
		err = errors.Join(err, netlink.AddrAdd(link, &netlink.Addr{IPNet: netipx.PrefixIPNet(address), Flags: unix.IFA_F_NODAD}))
	}
	// The kernel adds an address's route only once, and every gateway depends on it.
	routes, listErr := netlink.RouteList(link, netlink.FAMILY_ALL)
	for _, address := range p.Addresses {
		network := netipx.PrefixIPNet(address.Masked())
		if listErr == nil && !address.IsSingleIP() && !slices.ContainsFunc(routes, func(r netlink.Route) bool {
			return r.Dst.String() == network.String()
		}) {
			err = errors.Join(err,
				netlink.RouteAdd(&netlink.Route{
					LinkIndex: link.Attrs().Index, Dst: network, Scope: netlink.SCOPE_LINK, Protocol: unix.RTPROT_KERNEL,
				}))
		}
	}
	return errors.Join(err, listErr)
}

// HasUplink reports whether some default route is on a link that is up.
func HasUplink() bool {
	routes, _ := netlink.RouteList(nil, netlink.FAMILY_ALL)
	return slices.ContainsFunc(routes, func(r netlink.Route) bool {
		return isDefault(r) && r.Flags&(unix.RTNH_F_LINKDOWN|unix.RTNH_F_DEAD) == 0
	})
}
