package host

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"
)

func globalAddresses(link netlink.Link) ([]netlink.Addr, error) {
	all, err := netlink.AddrList(link, netlink.FAMILY_ALL)
	return slices.DeleteFunc(all, func(a netlink.Addr) bool { return a.IP.IsLinkLocalUnicast() && a.IP.To4() == nil }), err
}

// LastingAddresses returns those of an interface that others can reach, and that it has not got only for a while.
// One without a network around it comes last, as it may be one that moves between hosts.
func LastingAddresses(name string) []netip.Addr {
	link, err := netlink.LinkByName(name)
	if err != nil {
		return nil
	}
	all, _ := globalAddresses(link)
	var ips, single []netip.Addr
	for _, a := range all {
		address, _ := netipx.FromStdIPNet(a.IPNet)
		switch ip := address.Addr(); {
		case !ip.IsGlobalUnicast(), ip.Is6() && a.Flags&(unix.IFA_F_TEMPORARY|unix.IFA_F_DEPRECATED) != 0:
		case address.IsSingleIP():
			single = append(single, ip)
		default:
			ips = append(ips, ip)
		}
	}
	return append(ips, single...)
}

// MoveAddresses moves the addresses and routes of one interface to another. Each is on the
// second before it leaves the first, so a move that is cut short loses none, and can be repeated.
func MoveAddresses(from, to string) error {
	source, sourceErr := netlink.LinkByName(from)
	target, targetErr := netlink.LinkByName(to)
	if err := errors.Join(sourceErr, targetErr); err != nil {
		return fmt.Errorf("%s or %s: %w", from, to, err)
	}
	var err error
	for _, link := range []netlink.Link{source, target} {
		if link.Attrs().RawFlags&unix.IFF_UP == 0 {
			err = errors.Join(err, netlink.LinkSetUp(link))
		}
	}
	if err != nil {
		return err
	}
	held, err := holdingsOf(source)
	if err != nil {
		return err
	}
	err = held.giveTo(target)
	if err != nil {
		return err
	}
	// Secondary addresses come last in the list, and would go with their primary.
	for _, a := range slices.Backward(held.addresses) {
		if failure := netlink.AddrDel(source, &a); !errors.Is(failure, unix.EADDRNOTAVAIL) {
			err = errors.Join(err, failure)
		}
	}
	return err
}

// holdings are an interface's addresses and, if it has any, all of the host's routes.
type holdings struct {
	index     int
	addresses []netlink.Addr
	routes    []netlink.Route
}

func holdingsOf(link netlink.Link) (h holdings, err error) {
	h.index = link.Attrs().Index
	h.addresses, err = globalAddresses(link)
	if err != nil || len(h.addresses) == 0 {
		return h, err
	}
	h.routes, err = netlink.RouteListFiltered(netlink.FAMILY_ALL, &netlink.Route{}, netlink.RT_FILTER_TABLE)
	// A route by a gateway may need one on the link.
	slices.SortStableFunc(h.routes, func(a, b netlink.Route) int { return len(a.Gw) + len(a.MultiPath) - len(b.Gw) - len(b.MultiPath) })
	return h, err
}

func (h holdings) giveTo(target netlink.Link) error {
	for _, a := range h.addresses {
		if a.Broadcast == nil {
			a.Broadcast = net.IPv4zero // or the library would make one up
		}
		a.Label, a.LinkIndex, a.Flags = "", 0, a.Flags&(unix.IFA_F_NOPREFIXROUTE|unix.IFA_F_MANAGETEMPADDR)|unix.IFA_F_NODAD
		if err := netlink.AddrReplace(target, &a); err != nil {
			return fmt.Errorf("give %s the address %v: %w", target.Attrs().Name, a.IPNet, err)
		}
	}
	for _, route := range h.routes {
		if err := moveRoute(route, h.index, target.Attrs().Index, h.addresses); err != nil {
			return fmt.Errorf("move the route to %v: %w", route.Dst, err)
		}
	}
	return nil
}

func moveRoute(route netlink.Route, from, to int, addresses []netlink.Addr) error {
	isMoved := false
	move := func(index, flags *int) {
		*flags &= unix.RTNH_F_ONLINK
		if *index == from {
			*index, isMoved = to, true
		}
	}
	move(&route.LinkIndex, &route.Flags)
	for _, hop := range route.MultiPath {
		move(&hop.LinkIndex, &hop.Flags)
	}
	// The kernel makes an address's own routes itself.
	comesWithAddress := route.Protocol == unix.RTPROT_KERNEL && (route.Table == unix.RT_TABLE_LOCAL || route.Dst.IP.IsLinkLocalUnicast() ||
		slices.ContainsFunc(addresses, func(a netlink.Addr) bool {
			return route.Dst.Contains(a.IP) && a.Flags&unix.IFA_F_NOPREFIXROUTE == 0
		}))
	if !isMoved || comesWithAddress {
		return nil
	}
	return netlink.RouteReplace(&route)
}

// CheckUplink returns why the host would lose a network if an interface went into a bridge.
func CheckUplink(name string) error {
	link, err := netlink.LinkByName(name)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	if link.Attrs().MasterIndex != 0 {
		return fmt.Errorf("%s is a member of a bond or a bridge: name that instead", name)
	}
	if link.Attrs().EncapType != "ether" {
		return fmt.Errorf("%s is no Ethernet interface", name)
	}
	addresses, err := netlink.AddrList(link, netlink.FAMILY_V4)
	for _, a := range addresses {
		if a.Flags&unix.IFA_F_PERMANENT == 0 {
			return fmt.Errorf("%s has %v on a lease, which could not be renewed on a bridge: give it a static address", name, a.IP)
		}
	}
	return err
}

// Gateways returns the next hops of the routes on an interface.
func Gateways(name string) (gateways []netip.Addr) {
	link, err := netlink.LinkByName(name)
	if err != nil {
		return nil
	}
	routes, _ := netlink.RouteList(link, netlink.FAMILY_ALL)
	for _, route := range routes {
		if ip, ok := netipx.FromStdIP(route.Gw); ok && !slices.Contains(gateways, ip) {
			gateways = append(gateways, ip)
		}
	}
	return gateways
}

// SetDeaf keeps the kernel from what arrives on an interface without addresses, or ends that.
// On Open vSwitch's userspace datapath, the kernel hears a bridge's frames on its ports too.
func SetDeaf(name string, isDeaf bool) error {
	link, err := netlink.LinkByName(name)
	if err != nil || link.Attrs().RawFlags&unix.IFF_NOARP != 0 == isDeaf {
		return err
	}
	filter := readSysctl("ipv4/conf/default/rp_filter")
	noIPv6 := readSysctl("ipv6/conf/default/disable_ipv6")
	setARP := netlink.LinkSetARPOn
	if isDeaf {
		filter, noIPv6, setARP = "1", "1", netlink.LinkSetARPOff
	}
	_ = setSysctl("ipv6/conf/"+name+"/disable_ipv6", noIPv6) // a host without IPv6 has no such file
	return errors.Join(setSysctl("ipv4/conf/"+name+"/rp_filter", filter), setARP(link))
}

// IsPromiscuous reports whether a program has set that flag on an interface.
func IsPromiscuous(name string) bool {
	link, err := netlink.LinkByName(name)
	return err == nil && link.Attrs().RawFlags&unix.IFF_PROMISC != 0
}

// A Network is an address of the host, on a link that is up.
type Network struct {
	Link
	Address netip.Prefix
}

// Networks returns all that others could reach.
func Networks() (networks []Network) {
	addresses, _ := globalAddresses(nil)
	for _, a := range addresses {
		link, err := netlink.LinkByIndex(a.LinkIndex)
		if address, _ := netipx.FromStdIPNet(a.IPNet); err == nil && link.Attrs().RawFlags&unix.IFF_LOWER_UP != 0 && address.Addr().
			IsGlobalUnicast() {
			networks = append(networks, Network{linkOf(link), address})
		}
	}
	return networks
}
