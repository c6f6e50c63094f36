package host

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"go4.org/netipx"

	"kiln/datapath/ether"
)

// SteeringMask is the bits of a packet's mark that choose a next hop. Neither kube-proxy nor portmap uses them.
const SteeringMask uint32 = 0xffe00000

// The rules have the priority routeProtocol. Their tables are numbered from firstTable, by the mark.
const firstTable, steeringShift = 107 << 16, 21

// SteeringMark returns the nth mark, of all that there are.
func SteeringMark(n uint32) uint32 { return (n%(SteeringMask>>steeringShift) + 1) << steeringShift }

// Neighbor returns the MAC of a next hop, or the zero one while the kernel asks for it.
// The error says that the hop is on none of the host's networks.
func Neighbor(ip netip.Addr) (ether.MAC, error) {
	routes, err := netlink.RouteGet(ip.AsSlice())
	if err != nil || len(routes) == 0 || routes[0].Gw != nil {
		return ether.MAC{}, fmt.Errorf("the next hop %v is on none of this host's networks", ip)
	}
	return NeighborOn(routes[0].LinkIndex, ip), nil
}

// NeighborOn is Neighbor on one link.
func NeighborOn(link int, ip netip.Addr) (mac ether.MAC) {
	entries, _ := netlink.NeighList(link, nl.GetIPFamily(ip.AsSlice()))
	for _, n := range entries {
		if n.IP.Equal(ip.AsSlice()) && n.State&(netlink.NUD_INCOMPLETE|netlink.NUD_FAILED) == 0 {
			copy(mac[:], n.HardwareAddr)
			if n.State&netlink.NUD_STALE == 0 {
				return mac
			}
		}
	}
	_ = netlink.NeighSet(&netlink.Neigh{LinkIndex: link, IP: ip.AsSlice(), Flags: netlink.NTF_USE}) // the next call tries again
	return mac
}

// Steer sends the packets of each mark to its next hop, and removes the rules and routes of other marks.
func Steer(hops map[uint32]netip.Addr) (failures error) {
	for _, family := range []int{netlink.FAMILY_V4, netlink.FAMILY_V6} {
		rules, _ := netlink.RuleList(family)
		rules = slices.DeleteFunc(rules, func(r netlink.Rule) bool {
			return r.Priority != routeProtocol || r.Mask == nil || *r.Mask != SteeringMask
		})
		for _, rule := range rules {
			if hop, ok := hops[rule.Mark]; !ok || nl.GetIPFamily(hop.AsSlice()) != family {
				routes, _ := netlink.RouteListFiltered(family, &netlink.Route{Table: rule.Table}, netlink.RT_FILTER_TABLE)
				for _, route := range routes {
					failures = errors.Join(failures, netlink.RouteDel(&route))
				}
				failures = errors.Join(failures, netlink.RuleDel(&rule))
			}
		}
		for mark, hop := range hops {
			if nl.GetIPFamily(hop.AsSlice()) != family {
				continue
			}
			rule := netlink.NewRule()
			rule.Family = family
			rule.Priority = routeProtocol
			rule.Mark = mark
			rule.Mask = new(SteeringMask)
			rule.Table = firstTable + int(mark>>steeringShift)
			err := netlink.RouteReplace(&netlink.Route{
				Dst: netipx.PrefixIPNet(netip.PrefixFrom(hop, 0).Masked()), Gw: hop.AsSlice(), Table: rule.Table, Protocol: routeProtocol,
			})
			if err == nil && !slices.ContainsFunc(rules, func(r netlink.Rule) bool { return r.Mark == mark }) {
				err = netlink.RuleAdd(rule)
			}
			if err != nil {
				failures = errors.Join(failures, fmt.Errorf("the route by %v: %w", hop, err))
			}
		}
	}
	return failures
}
