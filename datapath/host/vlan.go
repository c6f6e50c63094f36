package host

import (
	"errors"
	"fmt"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// A Vlan is an 802.1Q device.
type Vlan struct {
	Link
	ID int
	// Alias is a note that the kernel keeps with it.
	Alias  string
	parent int
}

// Vlans returns all of the host's.
func Vlans() (vlans []Vlan) {
	links, _ := netlink.LinkList()
	for _, link := range links {
		vlan, isVlan := link.(*netlink.Vlan)
		if isVlan && vlan.VlanProtocol == netlink.VLAN_PROTOCOL_8021Q {
			vlans = append(vlans, Vlan{Link: linkOf(link), ID: vlan.VlanId, Alias: vlan.Alias, parent: vlan.ParentIndex})
		}
	}
	return vlans
}

// VlansOn returns those of one interface.
func VlansOn(name string) []Vlan {
	parent, exists := LinkNamed(name)
	return slices.DeleteFunc(Vlans(), func(v Vlan) bool { return !exists || v.parent != parent.Index })
}

// AddVlan makes a device on an interface. Without a MAC or an MTU, it gets that of the interface.
func AddVlan(parentName string, v Vlan) error {
	parent, exists := LinkNamed(parentName)
	if !exists {
		return fmt.Errorf("there is no interface %s for the VLAN device %s", parentName, v.Name)
	}
	device := &netlink.Vlan{LinkAttrs: netlink.NewLinkAttrs(), VlanId: v.ID}
	device.Name = v.Name
	device.ParentIndex = parent.Index
	device.MTU = min(v.MTU, parent.MTU)
	if !v.MAC.IsZero() && v.MAC != parent.MAC {
		device.HardwareAddr = v.MAC[:]
	}
	err := netlink.LinkAdd(device)
	if errors.Is(err, unix.EOPNOTSUPP) {
		err = errors.New("this host's kernel lacks the module 8021q")
	}
	if err == nil {
		// The kernel takes no alias with a new link, and raises none above one that is down.
		err = errors.Join(netlink.LinkSetAlias(device, v.Alias), setUp(parentName), setUp(v.Name))
	}
	if err != nil {
		return fmt.Errorf("make the VLAN device %s: %w", v.Name, err)
	}
	return nil
}

func setUp(name string) error {
	link, err := netlink.LinkByName(name)
	if err != nil {
		return err
	}
	return netlink.LinkSetUp(link)
}

// StackedOn returns the name of a device that depends on an interface, or nothing.
func StackedOn(lower Link) string {
	links, _ := netlink.LinkList()
	for _, link := range links {
		// A veth names its peer in the same way.
		if link.Attrs().ParentIndex == lower.Index && link.Attrs().NetNsID < 0 && link.Type() != "veth" {
			return link.Attrs().Name
		}
	}
	return ""
}
