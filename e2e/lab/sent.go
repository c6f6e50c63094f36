package lab

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// ErrNotSent marks a probe that never left its workload, and so proves nothing about the network.
var ErrNotSent = errors.New("not sent")

func notSent(cause error) error {
	if cause == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", ErrNotSent, cause)
}

// checkWayOut returns why a packet to an address cannot leave the workload. The kernel
// reports only some of the causes to the sender: it drops in silence on a link without carrier.
func (w *Workload) checkWayOut(to netip.Addr) error {
	return notSent(w.Do(func() error {
		routes, err := netlink.RouteGetWithOptions(to.AsSlice(), &netlink.RouteGetOptions{Oif: to.Zone()})
		if err != nil {
			return fmt.Errorf("%s has no route to %v: %w", w.Name, to, err)
		}
		if to.IsGlobalUnicast() && !routes[0].Src.IsGlobalUnicast() {
			return fmt.Errorf("%s has no address from which to send to %v", w.Name, to)
		}
		return w.checkLink(routes[0].LinkIndex)
	}))
}

// checkLink runs in the workload's namespace.
func (w *Workload) checkLink(index int) error {
	link, err := netlink.LinkByIndex(index)
	if err != nil {
		return err
	}
	if link.Attrs().RawFlags&unix.IFF_LOWER_UP == 0 {
		return fmt.Errorf("the link %s of %s is down", link.Attrs().Name, w.Name)
	}
	return nil
}
