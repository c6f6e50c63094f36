package host

import (
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"go4.org/netipx"
	"golang.org/x/sys/unix"

	"kiln/datapath/ether"
)

// VXLAN is a routed tunnel device, which learns nothing.
type VXLAN struct {
	Port
	VNI, UDPPort, MTU int
	Peers             []Peer
}

// A Peer is the far end for some networks.
type Peer struct {
	Endpoint netip.Addr
	MAC      ether.MAC
	// Routes has, for each network, an address that stands for the peer as a gateway.
	Routes map[netip.Prefix]netip.Addr
}

// Repair makes the device as it is described.
func (v VXLAN) Repair() error {
	if exists, _ := HasLink(v.Name); !exists {
		device := &netlink.Vxlan{LinkAttrs: netlink.NewLinkAttrs(), VxlanId: v.VNI, Port: v.UDPPort, UDPCSum: true}
		device.Name, device.MTU = v.Name, v.MTU
		if v.Peers[0].Endpoint.Is6() {
			device.SrcAddr = netip.IPv6Unspecified().AsSlice()
		}
		if err := netlink.LinkAdd(device); err != nil {
			return fmt.Errorf("make the VXLAN device %s: %w", v.Name, err)
		}
	}
	link, err := netlink.LinkByName(v.Name)
	if err != nil {
		return err
	}
	index, wanted := link.Attrs().Index, map[string]netlink.Neigh{}
	want := func(family, flags int, ip netip.Addr, mac ether.MAC) {
		n := netlink.Neigh{
			LinkIndex: index, Family: family, Flags: flags, State: netlink.NUD_PERMANENT, IP: ip.AsSlice(), HardwareAddr: mac[:],
		}
		wanted[fmt.Sprint(n.Family == unix.AF_BRIDGE, n.IP, n.HardwareAddr)] = n
	}
	v.Routes = map[netip.Prefix]netip.Addr{}
	for _, peer := range v.Peers {
		want(unix.AF_BRIDGE, netlink.NTF_SELF, peer.Endpoint, peer.MAC)
		for network, gateway := range peer.Routes {
			if slices.ContainsFunc(v.Addresses, func(a netip.Prefix) bool { return a.Addr().Is4() == gateway.Is4() }) {
				v.Routes[network] = gateway
				want(0, 0, gateway, peer.MAC)
			}
		}
	}
	err = v.Port.Repair()
	for _, family := range []int{unix.AF_BRIDGE, netlink.FAMILY_ALL} {
		present, _ := netlink.NeighList(index, family)
		for _, n := range present {
			key := fmt.Sprint(n.Family == unix.AF_BRIDGE, n.IP, n.HardwareAddr)
			if _, isWanted := wanted[key]; isWanted {
				delete(wanted, key)
			} else if ip, _ := netipx.FromStdIP(n.IP); n.State&netlink.NUD_PERMANENT != 0 && ip.IsValid() {
				err = errors.Join(err, netlink.NeighDel(&n))
			}
		}
	}
	for _, n := range wanted {
		err = errors.Join(err, netlink.NeighSet(&n))
	}
	return err
}
