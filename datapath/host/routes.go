package host

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"go4.org/netipx"
	"golang.org/x/sys/unix"
)

// routeProtocol marks the routes that are kiln's.
const routeProtocol = 107

// The side table is consulted just before the main one. It has only single
// addresses, so the longest prefix wins as if the two were one table.
const sideTable, sidePriority = firstTable, 32765

// A Port's route is right in either table, since to move it would cost what the side table saves.
var portTables = []int{sideTable, unix.RT_TABLE_MAIN}

func ownRoutes(link netlink.Link) ([]netlink.Route, error) {
	own := &netlink.Route{Protocol: routeProtocol, LinkIndex: link.Attrs().Index, Table: unix.RT_TABLE_UNSPEC}
	present, err := netlink.RouteListFiltered(netlink.FAMILY_ALL, own,
		netlink.RT_FILTER_PROTOCOL|netlink.RT_FILTER_OIF|netlink.RT_FILTER_TABLE)
	return slices.DeleteFunc(present, func(r netlink.Route) bool { return !slices.Contains(portTables, r.Table) }), err
}

func (p Port) repairRoutes(link netlink.Link) error {
	present, err := ownRoutes(link)
	if p.HasSideTable || slices.ContainsFunc(present, func(r netlink.Route) bool { return r.Table == sideTable }) {
		err = errors.Join(err, p.consultSideTable())
	}
	right := map[netip.Prefix]bool{}
	for _, route := range present {
		to, _ := netipx.FromStdIPNet(route.Dst)
		if via, _ := netipx.FromStdIP(route.Gw); p.Routes[to] == via {
			right[to] = true
		} else {
			err = errors.Join(err, netlink.RouteDel(&route))
		}
	}
	for to, via := range p.Routes {
		if !right[to] {
			err = errors.Join(err, p.SetRoute(to, via))
		}
	}
	return err
}

func (p Port) consultSideTable() error {
	for _, address := range p.Addresses {
		rule := netlink.NewRule()
		rule.Family = nl.GetIPFamily(address.Addr().AsSlice())
		rule.Priority = sidePriority
		rule.Table = sideTable
		if err := netlink.RuleAdd(rule); err != nil && !errors.Is(err, unix.EEXIST) {
			return fmt.Errorf("the rule for the routing table %d: %w", sideTable, err)
		}
	}
	return nil
}

// SetRoute adds one of the Port's routes, or without a gateway removes it. It replaces no route that leads elsewhere.
func (p Port) SetRoute(to netip.Prefix, via netip.Addr) error {
	link, err := netlink.LinkByName(p.Name)
	if err != nil {
		return err
	}
	route := netlink.Route{LinkIndex: link.Attrs().Index, Dst: netipx.PrefixIPNet(to), Gw: via.AsSlice(), Protocol: routeProtocol}
	if via.IsValid() {
		if p.HasSideTable && to.IsSingleIP() {
			route.Table = sideTable
		}
		if !slices.ContainsFunc(p.Addresses, func(a netip.Prefix) bool { return a.Contains(via) }) {
			route.Flags = unix.RTNH_F_ONLINK
		}
		err = netlink.RouteAdd(&route)
		if errors.Is(err, unix.EEXIST) && isOnlyWay(route) {
			err = netlink.RouteReplace(&route)
		}
	} else {
		err = removeRoute(route)
	}
	if err != nil {
		return fmt.Errorf("the route to %v: %w", to, err)
	}
	return nil
}

// isOnlyWay reports whether the routes that the host has to a destination all lead the same way, as those of an earlier plugin do.
func isOnlyWay(route netlink.Route) bool {
	present, err := netlink.RouteListFiltered(nl.GetIPFamily(route.Gw), &route, netlink.RT_FILTER_DST)
	return err == nil && len(present) > 0 && !slices.ContainsFunc(present, func(r netlink.Route) bool {
		return r.LinkIndex != route.LinkIndex || !r.Gw.Equal(route.Gw)
	})
}

func removeRoute(route netlink.Route) (failures error) {
	for _, route.Table = range portTables {
		if err := netlink.RouteDel(&route); !errors.Is(err, unix.ESRCH) {
			failures = errors.Join(failures, err)
		}
	}
	return failures
}
