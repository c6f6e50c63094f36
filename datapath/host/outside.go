package host

import (
	"errors"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"
)

// Outside is the host's place in the physical network.
type Outside struct {
	// Networks are on links that are set up, with or without a carrier.
	Networks []Network
	// Gateways are those of the default routes.
	Gateways []netip.Addr
}

// ReadOutside leaves out some links.
func ReadOutside(ignored ...string) (outside Outside, _ error) {
	addresses, err := globalAddresses(nil)
	if err != nil {
		return outside, err
	}
	links := map[int]netlink.Link{}
	for _, a := range addresses {
		if links[a.LinkIndex] == nil {
			links[a.LinkIndex], err = netlink.LinkByIndex(a.LinkIndex)
		}
		if err != nil {
			return outside, err
		}
		link := links[a.LinkIndex]
		address, _ := netipx.FromStdIPNet(a.IPNet)
		if link.Attrs().RawFlags&unix.IFF_UP != 0 && address.Addr().IsGlobalUnicast() && !slices.Contains(ignored, link.Attrs().Name) {
			outside.Networks = append(outside.Networks, Network{Link: linkOf(link), Address: address})
		}
	}
	routes, err := netlink.RouteList(nil, netlink.FAMILY_ALL)
	for _, route := range routes {
		if !isDefault(route) || route.Protocol == routeProtocol {
			continue
		}
		for _, hop := range append(route.MultiPath, &netlink.NexthopInfo{Gw: route.Gw}) {
			ip, ok := netipx.FromStdIP(hop.Gw)
			if ok {
				outside.Gateways = append(outside.Gateways, ip)
			}
		}
	}
	return outside, err
}

// Narrow cuts kiln's routes on a link down to the parts that free returns of each. An address whose network is not all free goes.
func Narrow(name string, free func(netip.Prefix) []netip.Prefix) error {
	exists, err := HasLink(name)
	if !exists {
		return err
	}
	link, err := netlink.LinkByName(name)
	if err != nil {
		return err
	}
	routes, err := ownRoutes(link)
	for _, route := range routes {
		to, _ := netipx.FromStdIPNet(route.Dst)
		parts := free(to)
		if slices.Contains(parts, to) {
			continue
		}
		for _, part := range parts {
			narrower := route
			narrower.Dst = netipx.PrefixIPNet(part)
			narrower.Flags = route.Flags & unix.RTNH_F_ONLINK
			_ = netlink.RouteAdd(&narrower) // it only spares the Pods until the objects are known
		}
		route.Flags = 0
		err = errors.Join(err, netlink.RouteDel(&route))
	}
	addresses, listErr := globalAddresses(link)
	for _, a := range addresses {
		address, _ := netipx.FromStdIPNet(a.IPNet)
		if !slices.Contains(free(address.Masked()), address.Masked()) {
			err = errors.Join(err, netlink.AddrDel(link, &a))
		}
	}
	return errors.Join(err, listErr)
}
