package host

import (
	"errors"
	"os"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// LimitRoutes makes the container behind a veth send packets of at most mtu bytes, or with 0 ends that.
// Its interface keeps its MTU, and so still takes the packets of those who know no limit.
// It leaves alone a route whose MTU is neither unset nor former, as someone else has chosen that.
func LimitRoutes(veth string, namespace *os.File, former, mtu int) error {
	outer, err := netlink.LinkByName(veth)
	if err != nil {
		return err
	}
	return InNamespace(namespace, func() error {
		inner, err := netlink.LinkByIndex(outer.Attrs().ParentIndex)
		if err != nil {
			return err
		}
		if mtu >= inner.Attrs().MTU {
			mtu = 0
		}
		routes, err := netlink.RouteList(inner, netlink.FAMILY_ALL)
		for _, route := range routes {
			// An advertised route would no longer expire.
			if route.MTU == mtu || route.MTU != 0 && route.MTU != former || route.Protocol == unix.RTPROT_RA {
				continue
			}
			route.MTU = mtu
			route.Flags &= unix.RTNH_F_ONLINK
			err = errors.Join(err, netlink.RouteReplace(&route))
		}
		return err
	})
}
