package reserved

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"reflect"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/miekg/dns"

	"kiln/agent/objects"
	"kiln/agent/wait"
	"kiln/datapath/host"
)

const (
	surveyInterval = 2 * time.Second
	lookupInterval = 30 * time.Second
	lookupPatience = 5 * time.Second
)

// resolverFiles has that of systemd-resolved too, which names the servers behind its stub.
var resolverFiles = []string{"/etc/resolv.conf", "/run/systemd/resolve/resolv.conf"}

// A Remote is a server that the host reaches over TCP, at HOST:PORT. Role is like "the API server".
type Remote struct{ Address, Role string }

// Monitor follows what the host needs.
type Monitor struct {
	// Remotes and Listeners may give other results at any time.
	Remotes   func() []Remote
	Listeners func() map[Port]string
	// Links are the host's interfaces in the logical network.
	Links []string

	objects.Notifier
	current atomic.Pointer[Host]
	tunnels atomic.Pointer[[]netip.AddrPort]
	// resolved keeps a name's last addresses while it cannot be resolved.
	resolved atomic.Pointer[map[string][]netip.Addr]
}

// Host returns nil before the first survey, and afterwards the same pointer until something differs.
func (m *Monitor) Host() *Host { return m.current.Load() }

// Address is Tables.Address for what is no rule.
func (m *Monitor) Address(ip netip.Addr, view objects.View) (use string) {
	for _, n := range objects.ListOf[*objects.Node](view, objects.KindNode) {
		if slices.Contains(addressesOf(n), ip) {
			return fmt.Sprintf("the Node %s at %v", n.Name, ip)
		}
	}
	return cmp.Or(m.Host(), &Host{}).Addresses[ip]
}

// SetTunnels takes the endpoints of all chassis, which must not be changed afterwards.
func (m *Monitor) SetTunnels(endpoints []netip.AddrPort) {
	m.tunnels.Store(&endpoints)
	m.Wake()
}

// Tunnel returns the ends of one of the host's tunnels, which is the same for as long as the chassis are.
func (m *Monitor) Tunnel() (local netip.AddrPort, peer netip.Addr, exists bool) {
	h, endpoints := m.Host(), m.tunnels.Load()
	if h == nil || endpoints == nil {
		return local, peer, false
	}
	sorted := slices.SortedFunc(slices.Values(*endpoints), netip.AddrPort.Compare)
	isOwn := func(at netip.AddrPort) bool { return slices.Contains(h.Own, at.Addr()) }
	for _, local := range sorted {
		if !isOwn(local) {
			continue
		}
		for _, other := range sorted {
			if !isOwn(other) && other.Port() == local.Port() && other.Addr().Is4() == local.Addr().Is4() {
				return local, other.Addr(), true
			}
		}
	}
	return local, peer, false
}

// Run follows the host until ctx ends.
func (m *Monitor) Run(ctx context.Context) {
	m.resolved.Store(&map[string][]netip.Addr{})
	var resolver sync.WaitGroup
	defer resolver.Wait()
	wake := make(chan struct{}, 1)
	resolver.Go(func() { m.resolve(ctx, wake) })
	for due := time.Now(); wait.For(ctx, wake, due); due = time.Now().Add(surveyInterval) {
		found, err := m.survey()
		if err == nil && !reflect.DeepEqual(found, m.current.Load()) {
			m.current.Store(found)
			m.Wake()
		}
	}
}

// resolve runs beside the surveys, as the DNS server may be what the host is cut off from.
func (m *Monitor) resolve(ctx context.Context, wake chan<- struct{}) {
	for pause := time.Duration(0); wait.Pause(ctx, pause); {
		pause = lookupInterval
		found := map[string][]netip.Addr{}
		for _, remote := range m.Remotes() {
			name, _, _ := net.SplitHostPort(remote.Address)
			_, err := netip.ParseAddr(name)
			if err == nil {
				continue
			}
			looking, cancel := context.WithTimeout(ctx, lookupPatience)
			found[name], err = net.DefaultResolver.LookupNetIP(looking, "ip", name)
			cancel()
			if err != nil {
				found[name], pause = (*m.resolved.Load())[name], surveyInterval
			}
		}
		m.resolved.Store(&found)
		select {
		case wake <- struct{}{}:
		default:
		}
	}
}

func (m *Monitor) survey() (*Host, error) {
	outside, err := host.ReadOutside(m.Links...)
	if err != nil {
		return nil, err
	}
	h := &Host{Gateways: map[netip.Addr]string{}, Remotes: map[Endpoint]string{}, Listeners: m.Listeners()}
	for _, n := range outside.Networks {
		h.Own = append(h.Own, n.Address.Addr())
		if !n.Address.IsSingleIP() {
			network := n.Address.Masked()
			h.Networks = append(h.Networks, Range{Prefix: network, Use: fmt.Sprintf("the network %v on %s", network, n.Name)})
		}
	}
	for _, ip := range outside.Gateways {
		h.Gateways[ip] = fmt.Sprint("the default gateway ", ip)
	}
	h.Addresses = maps.Clone(h.Gateways)
	remotes := m.Remotes()
	slices.SortFunc(remotes, func(a, b Remote) int { return cmp.Or(cmp.Compare(a.Address, b.Address), cmp.Compare(a.Role, b.Role)) })
	for _, remote := range remotes {
		m.addRemote(h, remote)
	}
	return h, nil
}

func (m *Monitor) addRemote(h *Host, remote Remote) {
	name, digits, _ := net.SplitHostPort(remote.Address)
	number, err := strconv.ParseUint(digits, 10, 16)
	if err != nil {
		return
	}
	ip, err := netip.ParseAddr(name)
	ips := []netip.Addr{ip}
	if err != nil {
		ips = (*m.resolved.Load())[name]
		h.addNameServers()
	}
	for _, ip := range ips {
		h.add(ip, remote.Role, Port{Protocol: TCP, Number: uint16(number)})
	}
}

func (h *Host) add(ip netip.Addr, role string, port Port) {
	ip = ip.Unmap().WithZone("")
	h.Remotes[Endpoint{Address: ip, Port: port}] = fmt.Sprint(role, " at ", netip.AddrPortFrom(ip, port.Number))
	if h.Addresses[ip] == "" {
		h.Addresses[ip] = fmt.Sprint(role, " at ", ip)
	}
}

func (h *Host) addNameServers() {
	const port = 53
	for _, file := range resolverFiles {
		settings, err := dns.ClientConfigFromFile(file)
		if err != nil {
			continue
		}
		for _, text := range settings.Servers {
			ip, err := netip.ParseAddr(text)
			if err == nil && !ip.IsLoopback() {
				h.add(ip, "the DNS server", Port{Protocol: UDP, Number: port})
			}
		}
	}
}
