package trace

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"

	"kiln/agent/objects"
	"kiln/datapath/ether"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
	"kiln/ovsdb/nb"
	"kiln/ovsdb/sb"
)

// Query is the connection to trace.
type Query struct {
	// From and To are a Pod as namespace/name, node/NAME, a logical port or an address. To may be a Service.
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

// PortNames returns the logical ports that a user may mean by a name, the likeliest first.
func PortNames(text string) []string {
	first, rest, hasSlash := strings.Cut(text, "/")
	pod := func(namespace, name string) string {
		return (&objects.Pod{Meta: objects.Meta{Namespace: namespace, Name: name}}).PortName()
	}
	switch {
	case !hasSlash:
		return []string{text, pod(objects.DefaultNamespace, text)}
	case first == "pod":
		return append([]string{pod(first, rest)}, PortNames(rest)...)
	case first == "node":
		return []string{(&objects.Node{Meta: objects.Meta{Name: rest}}).PortName(), pod(first, rest)}
	}
	return []string{pod(first, rest), text}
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
	for _, ip := range stationOf(p).IPs {
		ips = append(ips, ip.Addr())
	}
	return ips
}

func (n *Network) findPort(text string) (sb.PortBinding, bool) {
	for _, name := range PortNames(text) {
		if p, ok := n.ports[name]; ok {
			return p, true
		}
	}
	return sb.PortBinding{}, false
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
	var owners []string
	for name, p := range n.ports {
		if p.Type() == "" && slices.Contains(addressesOf(p), ip) {
			owners = append(owners, name)
		}
	}
	slices.Sort(owners)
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
	path := strings.TrimPrefix(strings.TrimPrefix(q.To, "service/"), "svc/")
	if !strings.Contains(path, "/") {
		path = objects.DefaultNamespace + "/" + path
	}
	ips := map[netip.Addr]bool{}
	if n.north != nil {
		for balancer := range nb.LoadBalancerTable.All(n.north) {
			owner := balancer.ExternalIDs().Get(objects.OwnerKey)
			isInner := !strings.Contains(balancer.Name(), "+")
			if isInner && (owner == "Service/"+path || owner == "Service/"+q.To) || balancer.Name() == q.To {
				for text := range balancer.VIPs().All() {
					vip, _ := ether.ParseEndpoint(text)
					ips[vip.Addr()] = true
				}
			}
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
	gateway, onLink, isDistributed := unknownMAC, false, false
	for _, name := range slices.Sorted(maps.Keys(n.ports)) {
		p := n.ports[name]
		if p.Datapath() != from.Datapath() {
			continue
		}
		router := stationOf(n.ports[p.Options().Get("peer")])
		for _, network := range router.IPs {
			if network.Addr() == dst {
				return router.MAC
			} else if network.Contains(src) && (gateway == unknownMAC || p.Type() == "patch" && !isDistributed) {
				isDistributed = p.Type() == "patch"
				gateway = router.MAC
				onLink = network.Contains(dst) && !n.isProxied(name, dst)
			}
		}
		if slices.Contains(addressesOf(p), dst) {
			return stationOf(p).MAC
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
		for text := range balancer.VIPs().All() {
			if vip, _ := ether.ParseEndpoint(text); vip.Addr() == ip {
				return true
			}
		}
	}
	return false
}

// unknownMAC stands for that of a neighbour which the databases do not know.
var unknownMAC = ether.MAC{0x02, 0xff, 0xff, 0xff, 0xff, 0xfe}

const sourcePort = 49152

func describePacket(q Query, from string, to netip.AddrPort) string {
	return fmt.Sprintf("%s from %s to %s", cmp.Or(q.Protocol.String(), "ping"), from, ether.FormatEndpoint(to))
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
