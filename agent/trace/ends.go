package trace

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"kiln/datapath/ether"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

// Query is the connection to trace.
type Query struct {
	// From and To are a Pod or a machine as namespace/name, node/NAME, a logical port or an address.
	// To may be a Service or a load balancer.
	From, To string
	// Protocol is zero for a ping.
	Protocol of.Protocol
	Port     uint16
	// IPv6 prefers that family where both ends have both.
	IPv6 bool
	// Source, if valid, is the address to send from instead of From's own.
	Source netip.Addr
	// Via is the Node that a client from outside meets, if its destination does not say that.
	Via string
}

func stationOf(p sb.PortBinding) (s ether.Station) {
	for text := range p.MAC().All() {
		if more, _ := ether.ParseStation(text); s.MAC.IsZero() || s.MAC == more.MAC {
			s.MAC = more.MAC
			s.IPs = append(s.IPs, more.IPs...)
		}
	}
	return s
}

func addressesOf(p sb.PortBinding) (ips []netip.Addr) {
	if ip, err := ether.ParseIP(p.Options().Get("virtual-ip")); err == nil && p.Type() == "virtual" {
		return []netip.Addr{ip.Addr()}
	}
	for _, ip := range stationOf(p).IPs {
		ips = append(ips, ip.Addr())
	}
	return ips
}

// portsWith returns the names of the workloads' ports that have an address, in order.
func (n *Network) portsWith(ip netip.Addr) (names []string) {
	for name, p := range n.ports {
		if (p.Type() == "" || p.Type() == "virtual") && slices.Contains(addressesOf(p), ip) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func (n *Network) source(text string) (sb.PortBinding, []netip.Addr, error) {
	ip, err := netip.ParseAddr(text)
	if err != nil {
		p, ok := n.findPort(text)
		if !ok {
			return p, nil, fmt.Errorf("there is no Pod, Node or logical port %q", text)
		}
		return p, addressesOf(p), nil
	}
	owners := n.portsWith(ip)
	if len(owners) != 1 {
		return sb.PortBinding{}, nil, fmt.Errorf("expected one port with the address %v, and found %d %v: name the port instead", ip,
			len(owners), owners)
	}
	return n.ports[owners[0]], []netip.Addr{ip}, nil
}

func (n *Network) destination(q Query) ([]netip.Addr, error) {
	if ip, err := netip.ParseAddr(q.To); err == nil {
		return []netip.Addr{ip.Unmap().WithZone("")}, nil
	}
	if p, ok := n.findPort(q.To); ok {
		return addressesOf(p), nil
	}
	ips := map[netip.Addr]bool{}
	if n.north != nil {
		for balancer := range nb.LoadBalancerTable.All(n.north) {
			if isMeantBy(balancer, q.To) {
				for _, ip := range vipsOf(balancer) {
					ips[ip] = true
				}
			}
		}
	}
	if len(ips) == 0 && n.Pod != nil {
		for _, ip := range n.Pod(withNamespace(strings.TrimPrefix(q.To, "pod/"))) {
			ips[ip] = true
		}
	}
	if len(ips) == 0 {
		return nil, fmt.Errorf("there is no Pod, Node, Service or logical port %q", q.To)
	}
	return slices.SortedFunc(maps.Keys(ips), netip.Addr.Compare), nil
}

// chooseAddresses returns a pair of one IP family.
func chooseAddresses(q Query, from, to []netip.Addr) (src, dst netip.Addr, err error) {
	for _, is6 := range []bool{q.IPv6, !q.IPv6} {
		inFamily := func(ip netip.Addr) bool { return ip.Is6() == is6 }
		if i, j := slices.IndexFunc(from, inFamily), slices.IndexFunc(to, inFamily); i >= 0 && j >= 0 {
			return from[i], to[j], nil
		}
	}
	return src, dst, fmt.Errorf("%s has the addresses %v and %s has %v, which share no IP family", q.From, from, q.To, to)
}

// firstHop returns the MAC to which a workload would send: that of the address's owner on its
// switch, or else of the router that is on its own network. Of several, that is a distributed one.
func (n *Network) firstHop(from sb.PortBinding, src, dst netip.Addr) ether.MAC {
	if r, isAnswered := n.responderFor(from.Datapath(), dst); isAnswered {
		return r.mac
	}
	gateway, onLink, isDistributed := unknownMAC, false, false
	for _, p := range n.portsOn[from.Datapath()] {
		router := stationOf(n.ports[p.Options().Get("peer")])
		for _, network := range router.IPs {
			if network.Contains(src) && (gateway == unknownMAC || p.Type() == "patch" && !isDistributed) {
				isDistributed = p.Type() == "patch"
				gateway = router.MAC
				onLink = network.Contains(dst) && !n.isProxied(p.LogicalPort(), dst)
			}
		}
	}
	if onLink && !n.isBalanced(dst) {
		return unknownMAC
	}
	return gateway
}

// isProxied reports whether the router behind a switch's port answers for an address.
func (n *Network) isProxied(port string, ip netip.Addr) bool {
	row := n.switchPort(port)
	return slices.ContainsFunc(ether.SplitList(row.Options().Get("arp_proxy")), func(text string) bool {
		network, _ := ether.ParseIP(text)
		return network.Contains(ip)
	})
}

func (n *Network) isBalanced(ip netip.Addr) bool {
	if n.north == nil {
		return false
	}
	for balancer := range nb.LoadBalancerTable.All(n.north) {
		if slices.Contains(vipsOf(balancer), ip) {
			return true
		}
	}
	return false
}

// unknownMAC stands for that of a neighbour which the databases do not know.
var unknownMAC = ether.MAC{0x02, 0xff, 0xff, 0xff, 0xff, 0xfe}

const sourcePort = 49152

func newResult(q Query, from string, to netip.AddrPort) *Result {
	return &Result{To: to, Packet: fmt.Sprintf("%s from %s to %s", cmp.Or(q.Protocol.String(), "ping"), from, ether.FormatEndpoint(to))}
}

func firstPacket(protocol of.Protocol, from, to ether.MAC, src, dst netip.AddrPort) lflow.Packet {
	const ttl, syn = 64, 2
	family := lflow.FamilyOf(src.Addr())
	p := lflow.Packet{
		of.EthSrc: of.Number(from.Uint64()), of.EthDst: of.Number(to.Uint64()), of.EthType: of.Number(lflow.Pick(family, 0x800, 0x86dd)),
		of.IPProto: of.Number(protocol), of.IPTTL: of.Number(ttl),
	}
	switch protocol {
	case 0:
		p[of.IPProto] = of.Number(lflow.Pick(family, 1, 58))
		p[lflow.Pick(family, of.ICMPv4Type, of.ICMPv6Type)] = of.Number(lflow.Pick(family, 8, 128))
	case of.TCP:
		p[of.TCPFlags] = of.Number(syn)
	}
	p.SetEndpoint(lflow.SNATZone, src)
	p.SetEndpoint(lflow.DNATZone, dst)
	return p
}
