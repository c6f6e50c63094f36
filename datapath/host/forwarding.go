package host

import (
	"errors"
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// forwardIPv6 makes the host a router that still listens to its own routers. Otherwise the kernel would drop
// the routes that it has from their advertisements. A link with no such route and no address is not the host's way out.
func forwardIPv6(own string) error {
	const all = "ipv6/conf/all/forwarding"
	if readSysctl(all) == "1" {
		return nil
	}
	addresses, addressErr := globalAddresses(nil)
	routes, routeErr := netlink.RouteListFiltered(netlink.FAMILY_V6, &netlink.Route{Protocol: unix.RTPROT_RA}, netlink.RT_FILTER_PROTOCOL)
	err := errors.Join(addressErr, routeErr)
	links := map[int]bool{}
	for _, a := range addresses {
		links[a.LinkIndex] = true
	}
	for _, route := range routes {
		links[route.LinkIndex] = true
	}
	for index := range links {
		name := LinkName(index)
		isListening := readSysctl("ipv6/conf/"+name+"/accept_ra") == "1" && readSysctl("ipv6/conf/"+name+"/forwarding") == "0"
		if isListening && name != own {
			err = errors.Join(err, setSysctl("ipv6/conf/"+name+"/accept_ra", "2"))
		}
	}
	if err != nil {
		return err
	}
	return setSysctl(all, "1")
}

// LinkTowards returns the interface by which the host sends to an address.
func LinkTowards(ip netip.Addr) (Link, bool) {
	routes, err := netlink.RouteGet(ip.AsSlice())
	if err != nil || len(routes) == 0 {
		return Link{}, false
	}
	return LinkNamed(LinkName(routes[0].LinkIndex))
}
