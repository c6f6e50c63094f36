package host

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"
)

// A Function is a virtual function of a NIC in switchdev mode: the names of its interface and of its representor.
type Function struct{ Interface, Representor string }

var (
	pciAddress = regexp.MustCompile(`^[0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]$`)
	// A representor's port name is like pf0vf3, or with old drivers 3. One with a controller's number is another host's.
	portName = regexp.MustCompile(`^(?:(?:c0)?pf(\d+)vf)?(\d+)$`)
)

func readLine(path ...string) string {
	text, _ := os.ReadFile(filepath.Join(path...))
	return strings.TrimSpace(string(text))
}

func namesIn(path ...string) (names []string) {
	entries, _ := os.ReadDir(filepath.Join(path...))
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func targetOf(path ...string) string {
	target, _ := os.Readlink(filepath.Join(path...))
	return filepath.Base(target)
}

// FindFunction looks a PCI address up in a sysfs.
func FindFunction(sysfs, address string) (f Function, err error) {
	devices := filepath.Join(sysfs, "bus/pci/devices")
	links := filepath.Join(sysfs, "class/net")
	address = strings.ToLower(address)
	if !pciAddress.MatchString(address) {
		return f, fmt.Errorf("%q is not a PCI address such as 0000:3b:00.2", address)
	}
	parent := targetOf(devices, address, "physfn")
	number := ""
	for _, name := range namesIn(devices, parent) {
		if n, ok := strings.CutPrefix(name, "virtfn"); ok && targetOf(devices, parent, name) == address {
			number = n
		}
	}
	own := namesIn(devices, address, "net")
	if number == "" {
		return f, fmt.Errorf("this host has no virtual function %s", address)
	} else if len(own) != 1 {
		return f, fmt.Errorf("the function %s has no interface on the host: it is in use, or bound to a driver for user space", address)
	}
	var switches []string
	for _, uplink := range namesIn(devices, parent, "net") {
		switches = append(switches, readLine(links, uplink, "phys_switch_id"))
	}
	for _, name := range namesIn(links) {
		id := readLine(links, name, "phys_switch_id")
		port := portName.FindStringSubmatch(readLine(links, name, "phys_port_name"))
		if id != "" && slices.Contains(switches, id) && port != nil && port[2] == number &&
			(port[1] == "" || strings.HasSuffix(parent, "."+port[1])) {
			return Function{own[0], name}, nil
		}
	}
	return f, fmt.Errorf("the function %s has no representor: is %s in switchdev mode?", address, parent)
}

// While they are lent, both interfaces have their own name in their alias. The kernel keeps
// that through a restart of kiln, and when it returns the function from a namespace that has ended.
func loanOf(hostName string) string { return "lent to " + hostName + " by " }

func rename(link netlink.Link, name, alias string) error {
	if err := errors.Join(netlink.LinkSetDown(link), netlink.LinkSetAlias(link, alias), netlink.LinkSetName(link, name)); err != nil {
		return fmt.Errorf("rename %s to %s: %w", link.Attrs().Name, name, err)
	}
	return nil
}

// Borrow is Create with a function in place of the pair. After an error, the caller calls Unplug.
func (v Veth) Borrow(f Function, namespace *os.File) error {
	inner, innerErr := netlink.LinkByName(f.Interface)
	outer, outerErr := netlink.LinkByName(f.Representor)
	if err := errors.Join(innerErr, outerErr); err != nil {
		return fmt.Errorf("%s or %s: %w", f.Interface, f.Representor, err)
	}
	if strings.HasPrefix(outer.Attrs().Alias, "lent to ") {
		return fmt.Errorf("the representor %s is in use", f.Representor)
	}
	// The namespace may have an interface of the function's own name.
	passing := "vf" + v.HostName[2:]
	if err := errors.Join(
		rename(outer, v.HostName, loanOf(v.HostName)+f.Representor), netlink.LinkSetMTU(outer, v.MTU), rename(inner, passing,
			loanOf(v.HostName)+f.Interface),
		netlink.LinkSetMTU(inner, v.MTU), netlink.LinkSetHardwareAddr(inner, v.MAC[:]), v.raise(outer),
	); err != nil {
		return err
	}
	if err := netlink.LinkSetNsFd(inner, int(namespace.Fd())); err != nil {
		return fmt.Errorf("move %s into the container: %w", f.Interface, err)
	}
	return InNamespace(namespace, func() error {
		link, err := netlink.LinkByName(passing)
		if err == nil {
			err = netlink.LinkSetName(link, v.Name)
		}
		if err != nil {
			return err
		}
		return v.configure()
	})
}

// lent returns the interfaces of the current namespace that are lent to an attachment.
func lent(hostName string) []netlink.Link {
	links, _ := netlink.LinkList()
	return slices.DeleteFunc(links, func(l netlink.Link) bool { return !strings.HasPrefix(l.Attrs().Alias, loanOf(hostName)) })
}

// IsPlugged reports whether a container still has the other end of an interface.
func IsPlugged(hostName string) (bool, error) {
	if link, err := netlink.LinkByName(hostName); err == nil && strings.HasPrefix(link.Attrs().Alias, loanOf(hostName)) {
		return len(lent(hostName)) == 1, nil
	}
	return HasLink(hostName)
}

// Unplug removes a veth, or gives a function back. The namespace may be nil: the kernel returns
// the function when that ends, and until then the representor is only down.
func Unplug(hostName string, namespace *os.File) (err error) {
	outer, missing := netlink.LinkByName(hostName)
	if missing != nil || !strings.HasPrefix(outer.Attrs().Alias, loanOf(hostName)) {
		return RemoveLink(hostName)
	}
	if namespace != nil {
		err = recall(hostName, namespace)
	}
	links := lent(hostName)
	if len(links) == 1 {
		return errors.Join(err, netlink.LinkSetDown(outer))
	}
	err = errors.Join(err, netlink.LinkSetARPOn(outer))
	for _, link := range links {
		err = errors.Join(err, rename(link, strings.TrimPrefix(link.Attrs().Alias, loanOf(hostName)), ""))
	}
	return err
}

func recall(hostName string, namespace *os.File) error {
	home, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		return err
	}
	defer home.Close()
	return InNamespace(namespace, func() (err error) {
		for _, link := range lent(hostName) {
			err = errors.Join(err, rename(link, "vf"+hostName[2:], link.Attrs().Alias), netlink.LinkSetNsFd(link, int(home.Fd())))
		}
		return err
	})
}

// Loans returns the host names of the attachments to which a function is lent.
func Loans() (hostNames []string) {
	links, _ := netlink.LinkList()
	for _, link := range links {
		if attrs := link.Attrs(); strings.HasPrefix(attrs.Alias, loanOf(attrs.Name)) {
			hostNames = append(hostNames, attrs.Name)
		}
	}
	return hostNames
}
