package host

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"go4.org/netipx"

	"kiln/datapath/ether"
)

// SteeringMask is the bits of a packet's mark that choose a next hop. Neither kube-proxy nor portmap uses them.
const SteeringMask uint32 = 0xffe00000

// Unless a Hop says otherwise, its rule has the priority routeProtocol, and its table is numbered from firstTable by its mark.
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

// A Hop is a router, and the priority of the rule and the number of the table that lead to it. Either may be zero.
type Hop struct {
	IP              netip.Addr
	Priority, Table int
}

// Compare orders hops by their address first.
func (h Hop) Compare(other Hop) int {
	return cmp.Or(h.IP.Compare(other.IP), cmp.Compare(h.Table, other.Table), cmp.Compare(h.Priority, other.Priority))
}

// Steer sends the packets of each mark to its next hop, and removes the rules and routes of other marks.
// A hop whose table has another use gets one of kiln's, and is returned with the cause.
func Steer(hops map[uint32]Hop) (displaced map[Hop]error, failures error) {
	displaced = map[Hop]error{}
	for _, family := range []int{netlink.FAMILY_V4, netlink.FAMILY_V6} {
		rules, _ := netlink.RuleList(family) // a host without IPv6 has none
		s := steering{family: family, rules: rules, hops: maps.Clone(hops)}
		maps.DeleteFunc(s.hops, func(_ uint32, hop Hop) bool { return nl.GetIPFamily(hop.IP.AsSlice()) != family })
		placed := map[uint32]Hop{}
		for _, mark := range slices.Sorted(maps.Keys(s.hops)) {
			hop := s.hops[mark]
			isRouted, err := s.checkTable(hop)
			if err != nil {
				displaced[hop] = err
				hop.Table = 0
			}
			hop.Priority = cmp.Or(hop.Priority, routeProtocol)
			hop.Table = cmp.Or(hop.Table, firstTable+int(mark>>steeringShift))
			placed[mark] = hop
			err = s.add(mark, hop, isRouted)
			if err != nil {
				failures = errors.Join(failures, fmt.Errorf("the route by %v: %w", hop.IP, err))
			}
		}
		// The old goes after the new, so that no marked packet falls through to the main table.
		failures = errors.Join(failures, s.removeOthers(placed))
	}
	return displaced, failures
}

// steering is the rules of one IP family as they were found, and the hops that are wanted.
type steering struct {
	family int
	rules  []netlink.Rule
	hops   map[uint32]Hop
}

func isSteeringRule(r netlink.Rule) bool {
	return r.Mask != nil && *r.Mask == SteeringMask && (r.Priority == routeProtocol || r.Protocol == routeProtocol)
}

func leadsTo(r netlink.Rule, mark uint32, hop Hop) bool {
	return isSteeringRule(r) && r.Mark == mark && r.Priority == hop.Priority && r.Table == hop.Table
}

func (s steering) routesIn(table int) ([]netlink.Route, error) {
	return netlink.RouteListFiltered(s.family, &netlink.Route{Table: table}, netlink.RT_FILTER_TABLE)
}

// checkTable keeps a default route out of a table that others use. If they lead to the same hop, the table serves as it is.
func (s steering) checkTable(hop Hop) (isRouted bool, _ error) {
	if hop.Table == 0 {
		return false, nil
	}
	routes, err := s.routesIn(hop.Table)
	if err != nil {
		return false, fmt.Errorf("the routing table %d cannot be read: %w", hop.Table, err)
	}
	isTaken := slices.ContainsFunc(s.rules, func(r netlink.Rule) bool { return r.Table == hop.Table && !isSteeringRule(r) })
	for _, route := range routes {
		via, _ := netipx.FromStdIP(route.Gw)
		isOwn := route.Protocol == routeProtocol && isDefault(route)
		switch {
		case !isOwn && isDefault(route) && via == hop.IP:
			return true, nil
		case !isOwn:
			isTaken = true
		case via != hop.IP && s.wants(hop.Table, via):
			return false, fmt.Errorf("the routing table %d leads to %v already", hop.Table, via)
		}
	}
	if isTaken || isTableOfVRF(hop.Table) {
		return false, fmt.Errorf("the routing table %d has another use", hop.Table)
	}
	return false, nil
}

func (s steering) wants(table int, via netip.Addr) bool {
	for _, hop := range s.hops {
		if hop.Table == table && hop.IP == via {
			return true
		}
	}
	return false
}

func isTableOfVRF(table int) bool {
	links, _ := netlink.LinkList()
	return slices.ContainsFunc(links, func(link netlink.Link) bool {
		vrf, isVRF := link.(*netlink.Vrf)
		return isVRF && int(vrf.Table) == table
	})
}

func (s steering) add(mark uint32, hop Hop, isRouted bool) error {
	if !isRouted {
		everywhere := netipx.PrefixIPNet(netip.PrefixFrom(hop.IP, 0).Masked())
		err := netlink.RouteReplace(&netlink.Route{Dst: everywhere, Gw: hop.IP.AsSlice(), Table: hop.Table, Protocol: routeProtocol})
		if err != nil {
			return err
		}
	}
	if slices.ContainsFunc(s.rules, func(r netlink.Rule) bool { return leadsTo(r, mark, hop) }) {
		return nil
	}
	rule := netlink.NewRule()
	rule.Family = s.family
	rule.Priority = hop.Priority
	rule.Mark = mark
	rule.Mask = new(SteeringMask)
	rule.Table = hop.Table
	rule.Protocol = routeProtocol
	return netlink.RuleAdd(rule)
}

func (s steering) removeOthers(placed map[uint32]Hop) (failures error) {
	inUse := map[int]bool{}
	for _, hop := range placed {
		inUse[hop.Table] = true
	}
	for _, rule := range s.rules {
		if !isSteeringRule(rule) || leadsTo(rule, rule.Mark, placed[rule.Mark]) {
			continue
		}
		routes, _ := s.routesIn(rule.Table)
		for _, route := range routes {
			if !inUse[rule.Table] && route.Protocol == routeProtocol && isDefault(route) {
				failures = errors.Join(failures, netlink.RouteDel(&route))
			}
		}
		failures = errors.Join(failures, netlink.RuleDel(&rule))
	}
	return failures
}
