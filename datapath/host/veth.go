package host

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"runtime"
	"slices"
	"unsafe"

	"github.com/vishvananda/netlink"
	"github.com/vishvananda/netlink/nl"
	"github.com/vishvananda/netns"
	"go4.org/netipx"
	"golang.org/x/sys/unix"

	"kiln/datapath/ether"
)

// Veth is a pair of interfaces: one on the host, and one in a container.
type Veth struct {
	HostName, Name string
	MAC            ether.MAC
	MTU            int
	Addresses      []netip.Prefix
	// Gateways get the default routes, unless the container has such routes.
	Gateways       []netip.Addr
	NoDefaultRoute bool
	// Routes has the gateway of each further destination, or the zero address for one on the link.
	Routes map[netip.Prefix]netip.Addr
	// HearsRouters leaves IPv6 router advertisements on. Those can give the container addresses that no policy knows.
	HearsRouters bool
	// OwnChecksums makes the container finish its packets' checksums, which Open
	// vSwitch's userspace datapath would pass on unfinished.
	OwnChecksums bool
}

// InNamespace runs work on a thread in a network namespace. Sockets that it
// opens stay there, but goroutines that it starts do not.
func InNamespace(namespace *os.File, work func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		home, err := netns.Get()
		if err != nil {
			result <- err
			return
		}
		defer home.Close()
		if err := netns.Set(netns.NsHandle(namespace.Fd())); err != nil {
			result <- fmt.Errorf("enter the network namespace: %w", err)
			return
		}
		err = work()
		// A thread that cannot go home stays locked, and so ends with the goroutine.
		if netns.Set(home) == nil {
			runtime.UnlockOSThread()
		}
		result <- err
	}()
	return <-result
}

// HasLink reports whether the current namespace has an interface.
func HasLink(name string) (bool, error) {
	_, err := netlink.LinkByName(name)
	if _, missing := errors.AsType[netlink.LinkNotFoundError](err); missing {
		return false, nil
	}
	return err == nil, err
}

// RemoveLink removes an interface, if it is there, and with a veth its other end.
func RemoveLink(name string) error {
	link, err := netlink.LinkByName(name)
	if err == nil {
		err = netlink.LinkDel(link)
	}
	if exists, _ := HasLink(name); err != nil && exists {
		return fmt.Errorf("remove %s: %w", name, err)
	}
	return nil
}

// Create makes the pair. After an error, the caller removes HostName.
func (v Veth) Create(namespace *os.File) error {
	pair := netlink.NewVeth(netlink.NewLinkAttrs())
	pair.Name = v.HostName
	pair.MTU = v.MTU
	pair.PeerName = v.Name
	pair.PeerHardwareAddr = v.MAC[:]
	pair.PeerNamespace = netlink.NsFd(namespace.Fd())
	if err := netlink.LinkAdd(pair); err != nil {
		return fmt.Errorf("make the veth pair: %w", err)
	}
	if err := v.raise(pair); err != nil {
		return err
	}
	return InNamespace(namespace, v.configure)
}

func (v Veth) raise(outer netlink.Link) error {
	// On the userspace datapath the host sees the container's frames too, and
	// must not answer them. A host without IPv6 has no such file.
	_ = setSysctl("ipv6/conf/"+v.HostName+"/disable_ipv6", "1")
	if err := errors.Join(ignoreFrames(v.HostName), netlink.LinkSetARPOff(outer), netlink.LinkSetUp(outer)); err != nil {
		return fmt.Errorf("set %s up: %w", v.HostName, err)
	}
	return nil
}

// ignoreFrames keeps the kernel from taking or routing the IPv4 packets that arrive on an
// interface without addresses. Those would pass no flow, and so no policy.
func ignoreFrames(name string) error { return setSysctl("ipv4/conf/"+name+"/rp_filter", "1") }

// A Plug is the host's end of a workload's interface.
type Plug struct {
	// IsUp is how this end is set, and HasCarrier whether the other is up too.
	IsUp, HasCarrier bool
}

// MendPlug sets the host's end as it was made, and returns how it found it.
func MendPlug(name string) (Plug, error) {
	link, err := netlink.LinkByName(name)
	if err != nil {
		return Plug{}, err
	}
	flags := link.Attrs().RawFlags
	found := Plug{IsUp: flags&unix.IFF_UP != 0, HasCarrier: flags&unix.IFF_LOWER_UP != 0}
	if !found.IsUp {
		return found, Veth{HostName: name}.raise(link)
	}
	return found, ignoreFrames(name)
}

func (v Veth) configure() error {
	link, err := netlink.LinkByName(v.Name)
	if err != nil {
		return err
	}
	if v.OwnChecksums {
		if err := DisableChecksumOffload(v.Name); err != nil {
			return err
		}
	}
	if !v.HearsRouters {
		// A host without IPv6 has no such file.
		err := os.WriteFile("/proc/sys/net/ipv6/conf/"+v.Name+"/accept_ra", []byte("0"), 0)
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			return fmt.Errorf("turn router advertisements off on %s: %w", v.Name, err)
		}
	}
	if slices.ContainsFunc(v.Gateways, netip.Addr.Is6) {
		// A runtime may turn IPv6 off. Where these fail, adding the address says why.
		_ = os.WriteFile("/proc/sys/net/ipv6/conf/"+v.Name+"/disable_ipv6", []byte("0"), 0)
		_ = os.WriteFile("/proc/sys/net/ipv6/conf/"+v.Name+"/accept_dad", []byte("0"), 0)
	}
	if err := netlink.LinkSetUp(link); err != nil {
		return fmt.Errorf("set %s up: %w", v.Name, err)
	}
	for _, address := range v.Addresses {
		if err := netlink.AddrAdd(link, &netlink.Addr{IPNet: netipx.PrefixIPNet(address), Flags: unix.IFA_F_NODAD}); err != nil {
			return fmt.Errorf("add the address %v: %w", address, err)
		}
	}
	for _, isOnLink := range []bool{true, false} {
		for to, via := range v.Routes {
			route := &netlink.Route{LinkIndex: link.Attrs().Index, Dst: netipx.PrefixIPNet(to), Gw: via.AsSlice()}
			if via.IsValid() == isOnLink {
				continue
			} else if isOnLink {
				route.Scope = netlink.SCOPE_LINK
			}
			if err := netlink.RouteReplace(route); err != nil {
				return fmt.Errorf("add the route to %v: %w", to, err)
			}
		}
	}
	for _, gateway := range v.Gateways {
		if v.NoDefaultRoute {
			break
		}
		if err := netlink.RouteAdd(&netlink.Route{LinkIndex: link.Attrs().Index, Gw: gateway.AsSlice()}); err != nil &&
			!errors.Is(err, unix.EEXIST) {
			return fmt.Errorf("add the default route by %v: %w", gateway, err)
		}
	}
	return nil
}

// Announce has the container tell its neighbours its MAC. They may still have that of an address's last owner.
func (v Veth) Announce(namespace *os.File) error {
	return InNamespace(namespace, func() error {
		link, err := netlink.LinkByName(v.Name)
		if err != nil {
			return err
		}
		// The kernel announces when the MAC is set, even to the same. A host without IPv6 has no such file.
		_ = setSysctl("ipv6/conf/"+v.Name+"/ndisc_notify", "1")
		err = setSysctl("ipv4/conf/"+v.Name+"/arp_notify", "1")
		return errors.Join(err, netlink.LinkSetHardwareAddr(link, v.MAC[:]))
	})
}

// Check returns how the container's end differs from v.
func (v Veth) Check(namespace *os.File) error {
	return InNamespace(namespace, func() error {
		link, err := netlink.LinkByName(v.Name)
		if err != nil {
			return fmt.Errorf("the container's %s: %w", v.Name, err)
		}
		if attrs := link.Attrs(); attrs.RawFlags&unix.IFF_LOWER_UP == 0 || !slices.Equal(attrs.HardwareAddr, v.MAC[:]) {
			return fmt.Errorf("the container's %s is down, or its MAC is not %v", v.Name, v.MAC)
		}
		present, err := netlink.AddrList(link, netlink.FAMILY_ALL)
		for i, address := range v.Addresses {
			if !slices.ContainsFunc(present, func(a netlink.Addr) bool { return a.IPNet.String() == address.String() }) {
				return errors.Join(fmt.Errorf("the container's %s lacks the address %v", v.Name, address), err)
			}
			if !v.NoDefaultRoute && !hasDefaultRoute(v.Gateways[i]) {
				return fmt.Errorf("the container lacks the default route by %v", v.Gateways[i])
			}
		}
		return nil
	})
}

// WithKeptMasks gives each address the mask that it has in the container, if that is the mask of one of the networks.
func (v Veth) WithKeptMasks(namespace *os.File, networks []netip.Prefix) (Veth, error) {
	if len(networks) == 0 {
		return v, nil
	}
	v.Addresses = slices.Clone(v.Addresses)
	err := InNamespace(namespace, func() error {
		present, err := netlink.AddrList(nil, netlink.FAMILY_ALL)
		for _, a := range present {
			have, _ := netipx.FromStdIPNet(a.IPNet)
			at := slices.IndexFunc(v.Addresses, func(address netip.Prefix) bool { return address.Addr() == have.Addr() })
			if at >= 0 && slices.Contains(networks, have.Masked()) {
				v.Addresses[at] = have
			}
		}
		return err
	})
	return v, err
}

func hasDefaultRoute(gateway netip.Addr) bool {
	routes, _ := netlink.RouteList(nil, nl.GetIPFamily(gateway.AsSlice()))
	return slices.ContainsFunc(routes, isDefault)
}

// DisableChecksumOffload is `ethtool -K name tx off`.
func DisableChecksumOffload(name string) error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	request := struct {
		name [unix.IFNAMSIZ]byte
		data *[2]uint32
		_    [16]byte
	}{data: &[2]uint32{unix.ETHTOOL_STXCSUM, 0}}
	copy(request.name[:], name)
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(socket), unix.SIOCETHTOOL, uintptr(unsafe.Pointer(&request))); errno != 0 {
		return fmt.Errorf("turn checksum offload off on %s: %w", name, errno)
	}
	return nil
}
