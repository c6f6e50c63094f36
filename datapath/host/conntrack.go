package host

import (
	"errors"
	"net/netip"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"
)

// A UDPFlow is one that the host's own stack tracks. Reached differs from Dialled if the destination is translated.
type UDPFlow struct {
	Dialled, Reached netip.AddrPort
	Mark             uint32
}

type udpFilter func(UDPFlow) bool

// MatchConntrackFlow implements netlink.CustomConntrackFilter. The other zones are Open vSwitch's.
func (f udpFilter) MatchConntrackFlow(flow *netlink.ConntrackFlow) bool {
	dialled, _ := netipx.FromStdAddr(flow.Forward.DstIP, int(flow.Forward.DstPort), "")
	reached, _ := netipx.FromStdAddr(flow.Reverse.SrcIP, int(flow.Reverse.SrcPort), "")
	return flow.Forward.Protocol == unix.IPPROTO_UDP && flow.Zone == 0 && f(UDPFlow{Dialled: dialled, Reached: reached, Mark: flow.Mark})
}

// ForgetUDP ends the flows that are stale.
func ForgetUDP(isStale func(UDPFlow) bool) (failures error) {
	for _, family := range []netlink.InetFamily{unix.AF_INET, unix.AF_INET6} {
		_, err := netlink.ConntrackDeleteFilters(netlink.ConntrackTable, family, udpFilter(isStale))
		failures = errors.Join(failures, err)
	}
	return failures
}
