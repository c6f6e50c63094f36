package wireguard

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"
)

const (
	// routingTable is the last of those that are kiln's, and routeProtocol marks all that kiln makes.
	routingTable, routeProtocol = 107<<16 + 0xffff, 107
	// rulePriority comes before the rules of VRFs, VPNs and kiln's own next hops.
	rulePriority = 10
	// The route by the device goes with the device. The one behind it keeps packets from the main table then.
	deviceMetric, barrierMetric = 1, 2
)

var families = []int{netlink.FAMILY_V4, netlink.FAMILY_V6}

func familyOf(is6 bool) int {
	if is6 {
		return netlink.FAMILY_V6
	}
	return netlink.FAMILY_V4
}

func defaultRoute(family, metric int) *netlink.Route {
	everywhere := netip.PrefixFrom(netip.IPv4Unspecified(), 0)
	if family == netlink.FAMILY_V6 {
		everywhere = netip.PrefixFrom(netip.IPv6Unspecified(), 0)
	}
	return &netlink.Route{Dst: netipx.PrefixIPNet(everywhere), Table: routingTable, Protocol: routeProtocol, Priority: metric}
}

func ownRoutes(family int) ([]netlink.Route, error) {
	return netlink.RouteListFiltered(family, &netlink.Route{Table: routingTable}, netlink.RT_FILTER_TABLE)
}

// fillTable writes only what is missing, as each write empties the kernel's caches of routes. The link is 0 if there is no device.
func fillTable(family, link int) error {
	barrier := defaultRoute(family, barrierMetric)
	barrier.Type = unix.RTN_UNREACHABLE
	wanted := []*netlink.Route{barrier}
	if link != 0 {
		byDevice := defaultRoute(family, deviceMetric)
		byDevice.LinkIndex = link
		wanted = append(wanted, byDevice)
	}
	present, _ := ownRoutes(family) // what a failed list lacks is written again
	for _, route := range wanted {
		if slices.ContainsFunc(present, func(r netlink.Route) bool { return r.Priority == route.Priority }) {
			continue
		}
		err := netlink.RouteReplace(route)
		if err != nil {
			return fmt.Errorf("add a route to the table %d: %w", routingTable, err)
		}
	}
	return nil
}

// steer leads what the host itself sends to some UDP ports to the table, and nothing else.
func steer(family int, ports []uint16) (failures error) {
	rules, _ := netlink.RuleList(family) // a host without IPv6 has none
	missing := slices.Clone(ports)
	for _, rule := range rules {
		switch {
		case rule.Table != routingTable:
		case rule.Dport != nil && slices.Contains(ports, rule.Dport.Start):
			missing = slices.DeleteFunc(missing, func(port uint16) bool { return port == rule.Dport.Start })
		default:
			failures = errors.Join(failures, netlink.RuleDel(&rule))
		}
	}
	for _, port := range missing {
		rule := netlink.NewRule()
		rule.Family = family
		rule.Priority = rulePriority
		rule.IifName = "lo"
		rule.IPProto = unix.IPPROTO_UDP
		rule.Dport = netlink.NewRulePortRange(port, port)
		rule.Table = routingTable
		rule.Protocol = routeProtocol
		failures = errors.Join(failures, netlink.RuleAdd(rule))
	}
	if failures != nil {
		return fmt.Errorf("the routing rules of the table %d: %w", routingTable, failures)
	}
	return nil
}

func removeSteering() (failures error) {
	for _, family := range families {
		failures = errors.Join(failures, steer(family, nil))
		routes, _ := ownRoutes(family) // a host without IPv6 has none
		for _, route := range routes {
			route.Flags = 0
			failures = errors.Join(failures, netlink.RouteDel(&route))
		}
	}
	return failures
}
