package host

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"go4.org/netipx"
	"golang.org/x/sys/unix"
)

// ovnProtocol marks the routes that a chassis offers to a routing daemon.
const ovnProtocol = 84

// An Offer is such a route. Without a next hop, it is a blackhole.
type Offer struct {
	Table  uint32
	To     netip.Prefix
	Via    netip.Addr
	Metric int
}

// A Heard route is one next hop of a route that a routing daemon has made.
type Heard struct {
	Table uint32
	To    netip.Prefix
	Via   netip.Addr
	Link  string
}

// IsOwnTable reports whether a routing table is the kernel's, or one of those by which the host itself routes.
func IsOwnTable(table uint32) bool {
	return table == unix.RT_TABLE_UNSPEC || table >= unix.RT_TABLE_COMPAT && table <= unix.RT_TABLE_LOCAL || table>>16 == firstTable>>16
}

func nextHop(gateway net.IP, via netlink.Destination) netip.Addr {
	if other, ok := via.(*netlink.Via); ok {
		gateway = other.Addr
	}
	ip, _ := netipx.FromStdIP(gateway)
	return ip
}

// ReadRoutes returns the offers of all tables, and what has been heard in those that isWanted accepts.
func ReadRoutes(isWanted func(Heard) bool) (offers []Offer, heard []Heard, err error) {
	names := map[int]string{}
	nameOf := func(index int) string {
		if _, isKnown := names[index]; !isKnown {
			link, err := netlink.LinkByIndex(index)
			if err == nil {
				names[index] = link.Attrs().Name
			}
		}
		return names[index]
	}
	all := &netlink.Route{Table: unix.RT_TABLE_UNSPEC}
	err = netlink.RouteListFilteredIter(netlink.FAMILY_ALL, all, netlink.RT_FILTER_TABLE, func(route netlink.Route) bool {
		if route.Dst == nil || route.Protocol <= unix.RTPROT_STATIC || route.Protocol == unix.RTPROT_RA {
			return true
		}
		to, _ := netipx.FromStdIPNet(route.Dst)
		table := uint32(route.Table)
		if route.Protocol == ovnProtocol {
			offers = append(offers, Offer{Table: table, To: to, Via: nextHop(route.Gw, route.Via), Metric: route.Priority})
			return true
		}
		for _, hop := range append(route.MultiPath, &netlink.NexthopInfo{LinkIndex: route.LinkIndex, Gw: route.Gw, Via: route.Via}) {
			h := Heard{Table: table, To: to, Via: nextHop(hop.Gw, hop.Via)}
			if h.Via.IsValid() && to.IsValid() && !to.Addr().IsLinkLocalUnicast() && isWanted(h) {
				h.Link = nameOf(hop.LinkIndex)
				heard = append(heard, h)
			}
		}
		return true
	})
	return offers, heard, err
}

func (o Offer) route() *netlink.Route {
	route := &netlink.Route{Table: int(o.Table), Dst: netipx.PrefixIPNet(o.To), Priority: o.Metric, Protocol: ovnProtocol}
	switch {
	case !o.Via.IsValid():
		route.Type = unix.RTN_BLACKHOLE
	case o.Via.Is4() == o.To.Addr().Is4():
		route.Gw = o.Via.AsSlice()
	default:
		route.Via = &netlink.Via{AddrFamily: nl.GetIPFamily(o.Via.AsSlice()), Addr: o.Via.AsSlice()}
	}
	return route
}

// Make adds the route, and Withdraw removes it.
func (o Offer) Make() error {
	if err := netlink.RouteAdd(o.route()); err != nil {
		return fmt.Errorf("the route to %v: %w", o.To, err)
	}
	return nil
}

func (o Offer) Withdraw() error {
	if err := netlink.RouteDel(o.route()); err != nil && !errors.Is(err, unix.ESRCH) {
		return fmt.Errorf("the route to %v: %w", o.To, err)
	}
	return nil
}

// WatchRoutes calls changed for each table that anyone but a chassis adds to, or that anyone removes from, until ctx ends or it
// falls behind.
func WatchRoutes(ctx context.Context, changed func(table uint32)) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	updates := make(chan netlink.RouteUpdate, 64)
	err := netlink.RouteSubscribe(updates, ctx.Done())
	if err != nil {
		return err
	}
	for update := range updates {
		if update.Protocol != ovnProtocol || update.Type == unix.RTM_DELROUTE {
			changed(uint32(update.Table))
		}
	}
	return nil
}

// vrfAlias marks the VRFs that kiln keeps.
const vrfAlias = "kiln"

// KeepVRFs makes the VRF of each table, and removes the others that it has made. It returns what fails for each table.
func KeepVRFs(wanted map[uint32]string) (failures map[uint32]error, err error) {
	links, err := netlink.LinkList()
	if err != nil {
		return nil, err
	}
	failures = map[uint32]error{}
	present := map[uint32]netlink.Link{}
	for _, link := range links {
		vrf, isVRF := link.(*netlink.Vrf)
		switch {
		case isVRF && wanted[vrf.Table] == vrf.Name:
			present[vrf.Table] = link
		case isVRF && vrf.Alias == vrfAlias:
			failures[vrf.Table] = netlink.LinkDel(link)
		}
	}
	for table, name := range wanted {
		link, exists := present[table]
		var err error
		if !exists {
			link = &netlink.Vrf{LinkAttrs: netlink.LinkAttrs{Name: name}, Table: table}
			err = netlink.LinkAdd(link)
		}
		if err == nil && (link.Attrs().Alias != vrfAlias || link.Attrs().Flags&net.FlagUp == 0) {
			err = errors.Join(netlink.LinkSetAlias(link, vrfAlias), netlink.LinkSetUp(link))
		}
		if err != nil {
			failures[table] = fmt.Errorf("the VRF %s cannot be made: %w", name, err)
		}
	}
	return failures, nil
}
