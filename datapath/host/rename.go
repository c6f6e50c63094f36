package host

import (
	"errors"
	"fmt"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// IsSwitchDevice reports whether an interface is of a type that Open vSwitch makes for a bridge.
func IsSwitchDevice(name string) bool {
	link, err := netlink.LinkByName(name)
	return err == nil && (link.Type() == "openvswitch" || link.Type() == "tuntap")
}

// RenameLink leaves an interface its addresses and routes.
func RenameLink(from, to string) error {
	link, err := netlink.LinkByName(from)
	if err == nil {
		err = netlink.LinkSetName(link, to)
	}
	// Before Linux 6.2, one that is up keeps its name.
	if errors.Is(err, unix.EBUSY) {
		err = renameWhileDown(link, to)
	}
	if err != nil {
		return fmt.Errorf("rename %s to %s: %w", from, to, err)
	}
	return nil
}

// renameWhileDown puts back the routes and the IPv6 addresses that the kernel drops meanwhile.
func renameWhileDown(link netlink.Link, name string) error {
	upper := StackedOn(linkOf(link))
	if upper != "" {
		return fmt.Errorf("this kernel would have to take it down, and %s with it", upper)
	}
	held, err := holdingsOf(link)
	if err != nil {
		return err
	}
	err = netlink.LinkSetDown(link)
	if err != nil {
		return err
	}
	err = netlink.LinkSetName(link, name)
	if err == nil {
		link.Attrs().Name = name
	}
	return errors.Join(err, netlink.LinkSetUp(link), held.giveTo(link))
}
