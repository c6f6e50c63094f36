package lab

import (
	"crypto/sha256"
	"fmt"
	"net/netip"
	"strings"

	"github.com/vishvananda/netlink"

	"kiln/datapath/ether"
	"kiln/datapath/host"
)

// Workload is a namespace with one interface, eth0.
type Workload struct {
	*Namespace
	Name      string
	MAC       ether.MAC
	Addresses []netip.Prefix
}

// MACOf returns the MAC of the workload or the router's port of a name.
func MACOf(name string) ether.MAC {
	sum := sha256.Sum256([]byte(name))
	return ether.MAC{0x0a, sum[0], sum[1], sum[2], sum[3], sum[4]}
}

// Workload makes a workload that is connected to nothing yet.
func (l *Lab) Workload(name string, addresses ...string) *Workload {
	l.t.Helper()
	l.workloads++
	w := &Workload{Namespace: l.Namespace(fmt.Sprintf("%s.%d", name, l.workloads)), Name: name, MAC: MACOf(name)}
	for _, text := range addresses {
		w.Addresses = append(w.Addresses, netip.MustParsePrefix(text))
	}
	return w
}

// Station returns the workload's addresses as the Northbound writes them.
func (w *Workload) Station() string {
	list := []string{w.MAC.String()}
	for _, ip := range w.IPs() {
		list = append(list, ip.String())
	}
	return strings.Join(list, " ")
}

// IPs returns the workload's addresses.
func (w *Workload) IPs() (ips []netip.Addr) {
	for _, a := range w.Addresses {
		ips = append(ips, a.Addr())
	}
	return ips
}

// connect does not use kiln's own code for a veth, apart from the checksums.
func (w *Workload) connect(h *Namespace) {
	w.lab.t.Helper()
	h.IP(fmt.Sprintf("link add name %s arp off type veth peer name eth0 address %v mtu 1400 netns %s", w.Name, w.MAC, w.Namespace.Name))
	h.Sysctl("ipv6/conf/"+w.Name+"/disable_ipv6", "1")
	h.IP("link set dev " + w.Name + " up")
	w.Sysctl("ipv6/conf/eth0/accept_dad", "0")
	w.lab.Check(w.Do(func() error { return host.DisableChecksumOffload("eth0") }))
	commands := []string{"link set eth0 up"}
	for _, a := range w.Addresses {
		commands = append(commands, fmt.Sprintf("addr add %v dev eth0", a))
	}
	w.IP(commands...)
}

// Via gives the workload default routes.
func (w *Workload) Via(gateways ...string) *Workload {
	w.lab.t.Helper()
	for _, gateway := range gateways {
		w.IP("route add default via " + gateway)
	}
	return w
}

// Itself returns the host as a sender and receiver of traffic.
func (h *Host) Itself() *Workload { return &Workload{Namespace: h.Namespace, Name: h.Name} }

// Received counts the packets that have come to the workload's interface.
func (w *Workload) Received() (packets uint64) {
	w.lab.t.Helper()
	w.lab.Check(w.Do(func() error {
		link, err := netlink.LinkByName("eth0")
		if err == nil {
			packets = link.Attrs().Statistics.RxPackets
		}
		return err
	}))
	return packets
}

// Wire gives a workload a veth to the host, and puts that on no bridge.
func (h *Host) Wire(w *Workload) { w.connect(h.Namespace) }
