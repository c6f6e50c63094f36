package trace

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"kiln/agent/node/hostnet"
	"kiln/agent/objects"
	"kiln/datapath/ether"
	"kiln/datapath/lflow"
	of "kiln/datapath/openflow"
	"kiln/ovsdb/sb"
)

// hosts returns nil if they are not traced.
func (n *Network) hosts() *hostnet.Model {
	if n.Hosts == nil {
		return nil
	}
	return n.Hosts()
}

// nodeOf returns the Node whose port it is, or nothing.
func nodeOf(port sb.PortBinding) string {
	name, isNode := strings.CutPrefix(port.ExternalIDs().Get(objects.OwnerKey), string(objects.KindNode)+"/")
	if !isNode || port.Type() != "" {
		return ""
	}
	return name
}

// traceFromHost starts at a Node, or outside. It returns false if the query starts elsewhere.
func (n *Network) traceFromHost(q Query, port sb.PortBinding, targets []netip.Addr) (_ Result, isFromHost bool, _ error) {
	src, addressErr := netip.ParseAddr(q.From)
	node := nodeOf(port)
	// A source that is given is put in at the port, whatever the host would have made of it.
	if q.Source.IsValid() || node == "" && (addressErr != nil || port.Row != nil) || n.hosts() == nil {
		return Result{}, false, nil
	}
	hosts := n.hosts()
	if node == "" && hosts.IsInside(src) {
		return Result{}, false, nil
	}
	sources := addressesOf(port)
	if src.IsValid() {
		sources = []netip.Addr{src}
	}
	_, dst, err := chooseAddresses(q, sources, targets)
	if err != nil {
		return Result{}, true, err
	}
	from := netip.AddrPortFrom(src, sourcePort)
	to := netip.AddrPortFrom(dst, q.Port)
	result := newResult(q, q.From, to)
	w := &walker{place: place{Network: n}, result: result, budget: new(mostSteps), protocol: q.Protocol}
	node = cmp.Or(node, hosts.NodeWith(src))
	if node != "" {
		w.passHost(node, from, to, hosts.Send(node, q.Protocol, from, to))
		return *result, true, nil
	}
	nodes := hosts.Nodes()
	node = cmp.Or(q.Via, hosts.NodeWith(dst), append(nodes, "")[0])
	if !slices.Contains(nodes, node) {
		return Result{}, true, fmt.Errorf("there is no Node %q for %v to come by", node, src)
	}
	w.receive(node, "from outside", from, to)
	return *result, true, nil
}

func (w *walker) receive(node, whence string, from, to netip.AddrPort) {
	w = w.branch()
	w.host, w.chassis = node, node
	w.say("in %s", whence)
	w.passHost(node, from, to, w.hosts().Receive(node, whence == byOwnPort, w.protocol, from, to))
}

const byOwnPort = "by ovn0"

func (w *walker) passHost(node string, from, to netip.AddrPort, ways []hostnet.Passage) {
	w.result.Omitted += max(0, len(ways)-mostWays)
	for _, way := range ways[:min(len(ways), mostWays)] {
		w := w.branch()
		w.host, w.chassis = node, node
		var owner Origin
		if way.Owner != (objects.Key{}) {
			owner.Object = string(way.Owner.Kind) + " " + way.Owner.Path()
		}
		if way.To != to {
			w.say("destination changed to %s by %v", ether.FormatEndpoint(way.To), owner)
		}
		if from.Addr().IsValid() && way.From.Addr() != from.Addr() {
			w.say("source changed to %v", way.From.Addr())
		}
		w.follow(way, owner)
	}
}

func (w *walker) follow(way hostnet.Passage, owner Origin) {
	port, isHere := w.ports[(&objects.Node{Meta: objects.Meta{Name: w.host}}).PortName()]
	next := w.hosts().NodeWith(way.To.Addr())
	*w.budget -= mostSteps / 16
	switch {
	case way.End == hostnet.Rejected:
		w.end(Rejected, owner, fmt.Sprintf("rejected by the host %s, as no Service has the port at %v", w.host, way.To.Addr()))
	case way.End == hostnet.Dropped && owner.Object != "":
		const format = "dropped by %v on the host %s, which has no backend for that client, or does not admit its source"
		w.end(Dropped, owner, fmt.Sprintf(format, owner, w.host))
	case way.End == hostnet.Dropped:
		w.end(Dropped, Origin{}, fmt.Sprintf("dropped by the host %s, which guards that port, that source or that way out", w.host))
	case way.End == hostnet.Inward && isHere:
		w.say("out by ovn0")
		w.enterFromHost(port, way.From, way.To)
	case way.End == hostnet.Inward:
		w.say("out by ovn0")
		path := w.end(Delivered, Origin{}, fmt.Sprintf("delivered to the zone of %s, whose own rules are not traced", w.host))
		path.Port = (&objects.Node{Meta: objects.Meta{Name: w.host}}).PortName()
		path.From = way.From
		path.To = way.To
		path.crossing = firstPacket(w.protocol, ether.MAC{}, ether.MAC{}, way.From, way.To)
		path.isEntering = true
	case way.End == hostnet.Outward && next != "" && *w.budget > 0:
		w.say("out to the physical network")
		w.receive(next, "from the physical network", way.From, way.To)
	default:
		target := fmt.Sprintf("Node %s on %[1]s", w.host)
		if way.End == hostnet.Outward {
			target += fmt.Sprintf(", which sends it out from %v", way.From.Addr())
		}
		path := w.arrive(target)
		path.Port = (&objects.Node{Meta: objects.Meta{Name: w.host}}).PortName()
		path.From = way.From
		path.To = way.To
	}
}

func (w *walker) enterFromHost(port sb.PortBinding, from, to netip.AddrPort) {
	own := addressesOf(port)
	at := slices.IndexFunc(own, func(ip netip.Addr) bool { return ip.Is4() == to.Addr().Is4() })
	if at < 0 || w.holder(port) == "" {
		w.end(Dropped, Origin{}, fmt.Sprintf("dropped: no chassis has the port %s in that IP family", port.LogicalPort()))
		return
	}
	w.host, w.chassis = "", w.holder(port)
	w.enter(firstPacket(w.protocol, stationOf(port).MAC, w.firstHop(port, own[at], to.Addr()), from, to), port)
}

func protocolOf(p lflow.Packet) of.Protocol {
	if protocol := of.Protocol(p[of.IPProto].Lo); protocol.String() != "" {
		return protocol
	}
	return 0
}
