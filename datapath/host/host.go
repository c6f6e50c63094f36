// Package host asks and changes the kernel's own networking, over netlink.
package host

import (
	"net/netip"
	"os"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"go4.org/netipx"
	"golang.org/x/sys/unix"

	"kiln/datapath/ether"
)

// HasKernelDatapath reports whether the kernel has, or can load, Open vSwitch.
func HasKernelDatapath() bool {
	// Asking by name makes the kernel load the module, which listing would not.
	request := nl.NewNetlinkRequest(nl.GENL_ID_CTRL, 0)
	request.AddData(&nl.Genlmsg{Command: nl.GENL_CTRL_CMD_GETFAMILY, Version: nl.GENL_CTRL_VERSION})
	request.AddData(nl.NewRtAttr(nl.GENL_CTRL_ATTR_FAMILY_NAME, nl.ZeroTerminated("ovs_datapath")))
	_, err := request.Execute(unix.NETLINK_GENERIC, 0)
	return err == nil
}

// DefaultSources returns the address from which the default route sends, for each IP family that has one.
func DefaultSources() (sources []netip.Addr) {
	for _, family := range []int{netlink.FAMILY_V4, netlink.FAMILY_V6} {
		routes, _ := netlink.RouteList(nil, family)
		for _, route := range routes {
			if !isDefault(route) {
				continue
			}
			if source, ok := sourceOf(route, family); ok {
				sources = append(sources, source)
				break
			}
		}
	}
	return sources
}

// DefaultSource returns the first of those.
func DefaultSource() (netip.Addr, bool) {
	if sources := DefaultSources(); len(sources) > 0 {
		return sources[0], true
	}
	return netip.Addr{}, false
}

func isDefault(route netlink.Route) bool { return route.Dst == nil || route.Dst.IP.IsUnspecified() }

func sourceOf(route netlink.Route, family int) (netip.Addr, bool) {
	if source, ok := netipx.FromStdIP(route.Src); ok {
		return source, true
	}
	if len(route.MultiPath) > 0 {
		route.LinkIndex = route.MultiPath[0].LinkIndex
	}
	addresses, _ := netlink.AddrList(nil, family)
	for _, a := range addresses {
		if a.LinkIndex == route.LinkIndex && a.IP.IsGlobalUnicast() {
			return netipx.FromStdIP(a.IP)
		}
	}
	return netip.Addr{}, false
}

// Link is a network interface.
type Link struct {
	Name       string
	Index, MTU int
	MAC        ether.MAC
}

func linkOf(link netlink.Link) Link {
	l := Link{Name: link.Attrs().Name, Index: link.Attrs().Index, MTU: link.Attrs().MTU}
	copy(l.MAC[:], link.Attrs().HardwareAddr)
	return l
}

// LinkNamed returns the interface of a name.
func LinkNamed(name string) (Link, bool) {
	link, err := netlink.LinkByName(name)
	if err != nil {
		return Link{}, false
	}
	return linkOf(link), true
}

// LinkName returns that of an interface, or nothing if it is gone.
func LinkName(index int) string {
	link, err := netlink.LinkByIndex(index)
	if err != nil {
		return ""
	}
	return link.Attrs().Name
}

func readSysctl(path string) string { return readLine("/proc/sys/net", path) }

func setSysctl(path, value string) error {
	if readSysctl(path) == value {
		return nil
	}
	return os.WriteFile("/proc/sys/net/"+path, []byte(value), 0)
}

// LinkWith returns the interface that has an address.
func LinkWith(addr netip.Addr) (Link, bool) {
	addresses, _ := netlink.AddrList(nil, netlink.FAMILY_ALL)
	for _, a := range addresses {
		if have, _ := netipx.FromStdIP(a.IP); have != addr {
			continue
		}
		if link, err := netlink.LinkByIndex(a.LinkIndex); err == nil {
			return linkOf(link), true
		}
	}
	return Link{}, false
}

// MTUs returns those of all interfaces, by name.
func MTUs() map[string]int {
	links, _ := netlink.LinkList()
	mtus := map[string]int{}
	for _, link := range links {
		mtus[link.Attrs().Name] = link.Attrs().MTU
	}
	return mtus
}
