package reserved

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
)

// Tables answers for rules what is reserved. Each method returns the use, or nothing for what is free.
type Tables struct {
	// Hosts has the addresses of all Nodes and chassis, and TunnelPorts the ports at which those take tunnels.
	Hosts       *derive.Table[netip.Addr, string]
	TunnelPorts *derive.Table[uint16, struct{}]
	// Local has its key once the host has been surveyed.
	Local *derive.Input[rows.Only, Host]

	tunnels *derive.Input[netip.AddrPort, struct{}]
	ports   *derive.Table[rows.Only, map[Port]string]
	// hostList is Hosts in order of address, in which to search for those of a network.
	hostList *derive.Table[rows.Only, []Range]

	pulledHost    *Host
	pulledTunnels *[]netip.AddrPort
}

// Declare adds to what the host finds by itself the other hosts, which need to reach it.
func Declare(e *derive.Engine, nodes *derive.Table[string, *objects.Node]) *Tables {
	t := &Tables{
		Local:   derive.NewInput[rows.Only, Host](e, "the host's own needs"),
		tunnels: derive.NewInput[netip.AddrPort, struct{}](e, "tunnel endpoint"),
	}
	hosts := derive.NewCollector[netip.Addr, string](e, "host")
	ports := derive.NewSet[uint16](e, "tunnel port")
	derive.Each(nodes, "Node's addresses", func(r *derive.Run, name string, n *objects.Node) {
		for _, ip := range addressesOf(n) {
			hosts.Emit(r, ip, fmt.Sprintf("the Node %s at %v", name, ip))
		}
	})
	derive.Each(t.tunnels.Table, "tunnel endpoint", func(r *derive.Run, at netip.AddrPort, _ struct{}) {
		hosts.Emit(r, at.Addr(), fmt.Sprint("the tunnel endpoint ", at.Addr()))
		ports.Add(r, at.Port())
	})
	t.Hosts = derive.Merge(hosts, func(_ netip.Addr, uses []string) (string, error) { return uses[0], nil })
	t.TunnelPorts = derive.Distinct(ports)
	t.ports = derive.Map(t.Local.Table, "reserved ports", func(_ *derive.Run, _ rows.Only, h Host) (map[Port]string, bool) {
		return h.Ports(), true
	})
	all := derive.NewCollector[rows.Only, Range](e, "hosts")
	derive.Each(t.Hosts, "listed host", func(r *derive.Run, ip netip.Addr, use string) {
		all.Emit(r, rows.Only{}, Range{Prefix: single(ip), Use: use})
	})
	t.hostList = derive.Merge(all, func(_ rows.Only, list []Range) ([]Range, error) {
		slices.SortFunc(list, func(a, b Range) int { return a.Prefix.Addr().Compare(b.Prefix.Addr()) })
		return list, nil
	})
	return t
}

func addressesOf(n *objects.Node) []netip.Addr {
	ips := n.Addresses()
	for _, network := range n.Networks() {
		// One that stands alone may be a Service's, which some other program has put there.
		if !network.IsSingleIP() {
			ips = append(ips, network.Addr())
		}
	}
	encap, err := netip.ParseAddr(n.Annotations[objects.AnnotationEncapIP])
	if err == nil {
		ips = append(ips, encap.WithZone(""))
	}
	return ips
}

// Pull takes the monitor's news, and reports whether that has surveyed the host yet.
func (t *Tables) Pull(m *Monitor) bool {
	tunnels := m.tunnels.Load()
	if tunnels != t.pulledTunnels {
		entries := map[netip.AddrPort]struct{}{}
		for _, at := range *tunnels {
			entries[at] = struct{}{}
		}
		t.tunnels.Replace(entries)
	}
	h := m.Host()
	if h != t.pulledHost {
		t.Local.Set(rows.Only{}, *h)
	}
	t.pulledHost, t.pulledTunnels = h, tunnels
	return h != nil
}

// Address is for what would stand in for an address: it may lie in the host's networks, but be nobody's that the host needs.
func (t *Tables) Address(r *derive.Run, ip netip.Addr) (use string) {
	h := t.Local.OrZero(r, rows.Only{})
	use = t.Hosts.OrZero(r, ip)
	return cmp.Or(h.Addresses[ip], use)
}

// OwnAddress is for one that the host would take itself. What others say of their addresses
// does not count, or one host's wrong setting would cut another off.
func (t *Tables) OwnAddress(r *derive.Run, ip netip.Addr) (use string) {
	h := t.Local.OrZero(r, rows.Only{})
	_, use = Subtract(single(ip), h.Networks)
	if use == "" && slices.Contains(h.Own, ip) {
		use = fmt.Sprint("the local address ", ip)
	}
	return cmp.Or(h.Addresses[ip], use)
}

// Route is for what would lead a network elsewhere. It also returns the parts that are free.
func (t *Tables) Route(r *derive.Run, network netip.Prefix) (parts []netip.Prefix, use string) {
	h := t.Local.OrZero(r, rows.Only{})
	if network.IsSingleIP() {
		// Services are many, and must not depend on the list of all hosts.
		_, use = Subtract(network, h.Networks)
		use = cmp.Or(t.Address(r, network.Addr()), use)
		if use != "" {
			return nil, use
		}
		return []netip.Prefix{network}, ""
	}
	ranges := h.Ranges()
	slices.SortFunc(ranges[len(h.Networks):], func(a, b Range) int { return a.Prefix.Compare(b.Prefix) })
	hosts := t.hostList.OrZero(r, rows.Only{})
	at, _ := slices.BinarySearchFunc(hosts, network.Masked().Addr(), func(a Range, ip netip.Addr) int {
		return a.Prefix.Addr().Compare(ip)
	})
	for ; at < len(hosts) && network.Overlaps(hosts[at].Prefix); at++ {
		ranges = append(ranges, hosts[at])
	}
	return Subtract(network, ranges)
}

// Port is for what would take a port on all of the host's addresses.
func (t *Tables) Port(r *derive.Run, port Port) (use string) {
	if port.Protocol == UDP && t.TunnelPorts.Has(r, port.Number) {
		return fmt.Sprint("the tunnel port ", port.Number)
	}
	ports := t.ports.OrZero(r, rows.Only{})
	return ports[port]
}

// Endpoint is for what would take one port of one address.
func (t *Tables) Endpoint(r *derive.Run, at Endpoint) (use string) {
	h := t.Local.OrZero(r, rows.Only{})
	isHost := slices.Contains(h.Own, at.Address) || t.Hosts.Has(r, at.Address)
	switch {
	case !at.Address.IsGlobalUnicast():
		return fmt.Sprint("the local address ", at.Address)
	case h.Remotes[at] != "":
		return h.Remotes[at]
	case !isHost:
		return h.Gateways[at.Address]
	case at.Protocol == UDP && t.TunnelPorts.Has(r, at.Number):
		return t.Port(r, at.Port)
	}
	return h.Listeners[at.Port]
}

// TakesTunnelsAt reports whether this host's own tunnels use a UDP port.
func (t *Tables) TakesTunnelsAt(r *derive.Run, port uint16) bool {
	h := t.Local.OrZero(r, rows.Only{})
	return slices.ContainsFunc(h.Own, func(ip netip.Addr) bool { return t.tunnels.Has(r, netip.AddrPortFrom(ip, port)) })
}
