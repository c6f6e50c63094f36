package host

import (
	"errors"
	"fmt"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Routing is the routing rules and the routes of all tables that bear kiln's marks.
type Routing struct {
	rules  []netlink.Rule
	routes []netlink.Route
}

// OwnRouting reads them.
func OwnRouting() (Routing, error) {
	var own Routing
	for _, family := range []int{netlink.FAMILY_V4, netlink.FAMILY_V6} {
		rules, _ := netlink.RuleList(family) // a host without IPv6 has none
		for _, rule := range rules {
			if isSteeringRule(rule) || rule.Table == sideTable && rule.Priority == sidePriority {
				own.rules = append(own.rules, rule)
			}
		}
	}
	var err error
	filter := &netlink.Route{Protocol: routeProtocol, Table: unix.RT_TABLE_UNSPEC}
	own.routes, err = netlink.RouteListFiltered(netlink.FAMILY_ALL, filter, netlink.RT_FILTER_PROTOCOL|netlink.RT_FILTER_TABLE)
	if err != nil {
		return own, fmt.Errorf("read the routes: %w", err)
	}
	return own, nil
}

// IsEmpty reports whether there are none.
func (r Routing) IsEmpty() bool { return len(r.rules)+len(r.routes) == 0 }

// Remove removes those that are still there.
func (r Routing) Remove() (failures error) {
	for _, rule := range r.rules {
		err := netlink.RuleDel(&rule)
		if err != nil && !errors.Is(err, unix.ENOENT) {
			failures = errors.Join(failures, fmt.Errorf("the rule for the table %d: %w", rule.Table, err))
		}
	}
	for _, route := range r.routes {
		route.Flags = 0 // the kernel refuses some that it reports
		err := netlink.RouteDel(&route)
		if err != nil && !errors.Is(err, unix.ESRCH) && !errors.Is(err, unix.ENODEV) {
			failures = errors.Join(failures, fmt.Errorf("the route to %v: %w", route.Dst, err))
		}
	}
	return failures
}

// OwnVRFs returns the names of those that KeepVRFs has made.
func OwnVRFs() ([]string, error) {
	return linkNames(func(link netlink.Link) bool { return link.Type() == "vrf" && link.Attrs().Alias == vrfAlias })
}

// Veths returns the names of all.
func Veths() ([]string, error) {
	return linkNames(func(link netlink.Link) bool { return link.Type() == "veth" })
}

func linkNames(isWanted func(netlink.Link) bool) (names []string, _ error) {
	links, err := netlink.LinkList()
	if err != nil {
		return nil, fmt.Errorf("read the interfaces: %w", err)
	}
	for _, link := range links {
		if isWanted(link) {
			names = append(names, link.Attrs().Name)
		}
	}
	slices.Sort(names)
	return names, nil
}
