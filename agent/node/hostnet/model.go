package hostnet

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"time"

	"kiln/agent/derive/rows"
	"kiln/agent/node/reserved"
	"kiln/agent/objects"
	"kiln/agent/objects/admit"
	"kiln/datapath/host"
	"kiln/datapath/nft"
	of "kiln/datapath/openflow"
)

// Kinds are those that decide what a host does with a packet.
var Kinds = []objects.Kind{
	objects.KindSubnet, objects.KindNode, objects.KindPod, objects.KindService, objects.KindEndpointSlice,
	objects.KindIP, objects.KindEgressIP, objects.KindExternalRoute,
}

// A Model tells what any host would do with a packet. It runs the hosts' own rules on the objects.
type Model struct {
	view  objects.View
	hosts map[string]*modelHost
}

// NewModel takes objects of the Kinds.
func NewModel(all objects.Snapshot) *Model {
	return &Model{view: objects.View{Objects: all}, hosts: map[string]*modelHost{}}
}

// An End is what becomes of a packet on a host.
type End int

// The ends. Inward is by ovn0, and Outward by any other link.
const (
	Dropped End = iota
	Rejected
	Local
	Inward
	Outward
)

// A Passage is one way that a packet may take through a host.
type Passage struct {
	End      End
	From, To netip.AddrPort
	// Owner is the Service or the Pod whose address it was for, if any.
	Owner objects.Key
}

// Nodes returns the names of all.
func (m *Model) Nodes() (names []string) {
	for _, n := range objects.ListOf[*objects.Node](m.view, objects.KindNode) {
		if _, hasPort := n.Port(); hasPort {
			names = append(names, n.Name)
		}
	}
	return names
}

// NodeWith returns the one that has an address on a link, or nothing.
func (m *Model) NodeWith(ip netip.Addr) string {
	for _, name := range m.Nodes() {
		if slices.Contains(m.view.Node(name).AllAddresses(), ip) {
			return name
		}
	}
	return ""
}

// IsInside reports whether an address is in a Subnet that only the logical network has.
func (m *Model) IsInside(ip netip.Addr) bool {
	return slices.ContainsFunc(objects.ListOf[*objects.Subnet](m.view, objects.KindSubnet), func(s *objects.Subnet) bool {
		l, isInForce := s.InForce()
		b, _ := l.Block(ip)
		return isInForce && l.Vpc == objects.DefaultVpc && l.Vlan == "" && b.CIDR.Contains(ip)
	})
}

type modelHost struct {
	*rules
	own   *objects.Node
	table nft.Simulator
}

func (m *Model) host(name string) *modelHost {
	if m.hosts[name] != nil {
		return m.hosts[name]
	}
	h := &modelHost{rules: newRules(name, rows.Quiet{}), own: cmp.Or(m.view.Node(name), &objects.Node{})}
	h.reserved.Local.Set(rows.Only{}, needsOf(h.own))
	h.feed.Pull(m.view.Objects)
	h.engine.Settle(time.Now())
	// Only the host itself knows which of its next hops answer.
	for hop := range h.hops.All() {
		h.neighbors.Set(hop, neighbor{mark: host.SteeringMark(0), state: alive})
	}
	h.engine.Settle(time.Now())
	h.table = nft.Simulator{Items: maps.Collect(h.items.All()), Host: h}
	m.hosts[name] = h
	return h
}

// needsOf is the reverse of describeNeeds.
func needsOf(n *objects.Node) reserved.Host {
	const use = "what it has reserved"
	h := reserved.Host{
		Own: n.AllAddresses(), Gateways: map[netip.Addr]string{}, Remotes: map[reserved.Endpoint]string{},
		Listeners: map[reserved.Port]string{},
	}
	for _, network := range n.Networks() {
		h.Networks = append(h.Networks, reserved.Range{Prefix: network.Masked(), Use: use})
	}
	for _, entry := range admit.ParseEntries(n.Annotations[objects.AnnotationReserved]) {
		port := reserved.Port{Protocol: uint8(of.ProtocolNamed(entry.Protocol.Lower())), Number: entry.At.Port()}
		switch ip := entry.At.Addr(); {
		case !ip.IsValid():
			h.Listeners[port] = use
		case port.Number == 0:
			h.Gateways[ip] = use
		default:
			h.Remotes[reserved.Endpoint{Address: ip, Port: port}] = use
		}
	}
	return h
}

// IsLocal implements nft.Host.
func (h *modelHost) IsLocal(ip netip.Addr) bool {
	port, _ := h.own.Port()
	return slices.Contains(h.own.AllAddresses(), ip) || slices.Contains(port.IPs(), ip)
}

// Route implements nft.Host. Of the host's other routes it knows only its connected networks.
func (h *modelHost) Route(to netip.Addr) (link string, source netip.Addr) {
	if h.IsLocal(to) {
		return "lo", to
	}
	isInward := false
	for network := range h.routes.All() {
		isInward = isInward || network.Contains(to)
	}
	port, _ := h.own.Port()
	for _, a := range port.Addresses {
		if a.IP.Contains(to) || isInward && a.IP.Addr().Is4() == to.Is4() {
			return portName, a.IP.Addr()
		}
	}
	for _, network := range h.own.Networks() {
		if network.Contains(to) {
			return "", network.Addr()
		}
	}
	for _, ip := range h.own.AllAddresses() {
		if ip.Is4() == to.Is4() {
			return "", ip
		}
	}
	return "", netip.PrefixFrom(to, 0).Masked().Addr()
}

// Send follows what a host itself sends. Without a source, its routes choose that.
func (m *Model) Send(node string, protocol of.Protocol, from, to netip.AddrPort) (ways []Passage) {
	h := m.host(node)
	_, source := h.Route(to.Addr())
	p := nft.Packet{Protocol: uint8(protocol), From: netip.AddrPortFrom(cmp.Or(from.Addr(), source), from.Port()), To: to}
	for _, sent := range h.table.Run(nft.Output, p) {
		ways = append(ways, h.leave(p, sent)...)
	}
	return ways
}

// Receive follows a packet that comes from the logical network, or else from outside.
func (m *Model) Receive(node string, isFromInside bool, protocol of.Protocol, from, to netip.AddrPort) (ways []Passage) {
	h := m.host(node)
	p := nft.Packet{Protocol: uint8(protocol), From: from, To: to}
	if isFromInside {
		p.In = portName
	}
	for _, routed := range h.table.Run(nft.Prerouting, p) {
		onward := []nft.Packet{routed}
		if !h.IsLocal(routed.To.Addr()) {
			routed.Out, _ = h.Route(routed.To.Addr())
			onward = h.table.Run(nft.Forward, routed)
		}
		for _, forwarded := range onward {
			ways = append(ways, h.leave(p, forwarded)...)
		}
	}
	return ways
}

func (h *modelHost) leave(first, p nft.Packet) (ways []Passage) {
	protocol := objects.Protocol(strings.ToUpper(of.Protocol(first.Protocol).String()))
	d, _ := h.translationAt(protocol, first.To, h.IsLocal(first.To.Addr()))
	if p.Fate == nft.Passes && h.IsLocal(p.To.Addr()) {
		return []Passage{{End: Local, From: p.From, To: p.To, Owner: d.owner}}
	}
	p.Out, _ = h.Route(p.To.Addr())
	for _, last := range h.table.Run(nft.Postrouting, p) {
		way := Passage{End: Outward, From: last.From, To: last.To, Owner: d.owner}
		switch {
		case last.Fate == nft.Dropped:
			way.End = Dropped
		case last.Fate == nft.Rejected:
			way.End = Rejected
		case last.Out == portName:
			way.End = Inward
		}
		ways = append(ways, way)
	}
	return ways
}
