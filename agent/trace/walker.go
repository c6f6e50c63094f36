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

// A walker is one branch of the packet at one flow.
type walker struct {
	place
	result *Result
	budget *int

	protocol of.Protocol
	// host is the Node in whose own stack the packet is, if any.
	host string

	at    lflow.Place
	steps *trail
	flow  sb.LogicalFlow
	// refuser is the last ACL that refused the packet, and allower the last that let it pass.
	refuser, allower Origin
	// balancer is the last load balancer that took it, and wayOut what chose its way out of the cluster.
	balancer, wayOut Origin
	isInsecure       bool
}

// A trail is the last step of a branch, which shares the earlier ones with others.
type trail struct {
	Step
	before *trail
}

func (t *trail) all() (steps []Step) {
	for ; t != nil; t = t.before {
		steps = append(steps, t.Step)
	}
	slices.Reverse(steps)
	return steps
}

// branch returns a copy to go on with, as the flow that it is at may have more actions.
func (w *walker) branch() *walker { return new(*w) }

func (w *walker) note(step Step) {
	step.Hop, step.Chassis = "host", w.chassis
	if w.host == "" {
		step.Hop = w.describe(w.on)
	}
	w.steps = &trail{step, w.steps}
}

func (w *walker) say(format string, args ...any) { w.note(Step{Event: fmt.Sprintf(format, args...)}) }

func (w *walker) hint() string { return w.flow.ExternalIDs().Get("stage-hint") }

func (w *walker) end(verdict Verdict, by Origin, summary string) *Path {
	w.result.Paths = append(w.result.Paths, Path{Steps: w.steps.all(), Verdict: verdict, By: by, Summary: summary})
	return &w.result.Paths[len(w.result.Paths)-1]
}

// refuse ends the path at the present flow.
func (w *walker) refuse(p lflow.Packet, verdict Verdict) {
	stage := w.flow.ExternalIDs().Get("stage-name")
	by := w.refuser
	to := p.Endpoint(lflow.DNATZone).Addr()
	if !strings.Contains(stage, "acl") {
		by = w.origins.Of(w.hint())
	}
	why := "at the stage " + stage
	switch {
	case w.isInsecure:
		why, by = "by the port security of a port", Origin{}
	case w.balancer.Object != "" && (by == w.balancer || strings.HasSuffix(stage, "_reject")):
		why = fmt.Sprintf("by %v, which has no backend", w.balancer)
		by = w.balancer
	case by.Object != "":
		why = "by " + by.String()
	case strings.Contains(stage, "acl"):
		why = "by an ACL, or by default_acl_drop"
	case strings.Contains(stage, "routing"):
		why = fmt.Sprintf("by the %s, which has no route to %v", w.describe(w.on), to)
	case strings.Contains(stage, "l2_"):
		why = fmt.Sprintf("by the %s, on which no port has the address of %v or of its next hop", w.describe(w.on), to)
	}
	w.end(verdict, by, string(verdict)+" "+why)
}

func (w *walker) enter(p lflow.Packet, by sb.PortBinding) {
	w = w.branch()
	w.on, w.refuser = by.Datapath(), Origin{}
	clearRegisters(p)
	for _, f := range []of.Field{lflow.FlagsField, lflow.OutportField, of.CTState, of.CTMark, of.CTLabel} {
		delete(p, f)
	}
	p[lflow.InportField] = of.Number(by.TunnelKey())
	w.say("in by %s", by.LogicalPort())
	w.Next(p, lflow.Ingress, 0)
}

func clearRegisters(p lflow.Packet) {
	for n := range 10 {
		delete(p, of.Reg(n))
	}
}

// Next implements lflow.World.
func (w *walker) Next(p lflow.Packet, pipeline lflow.Pipeline, number int) {
	w = w.branch()
	*w.budget--
	if *w.budget < 0 {
		w.end(Dropped, Origin{}, "dropped by Open vSwitch, as it goes round in a loop")
		return
	}
	w.at = lflow.Place{Pipeline: pipeline, Table: number}
	for _, flow := range w.flowsIn(w.on, pipeline, number) {
		compiled := w.compile(flow)
		if p.IsIn(compiled.products) {
			w.run(p, flow, compiled.actions)
			return
		}
	}
	w.refuse(p, Dropped)
}

func (w *walker) run(p lflow.Packet, flow sb.LogicalFlow, actions lflow.Actions) {
	w.flow = flow
	stage := flow.ExternalIDs().Get("stage-name")
	w.note(Step{Flow: fmt.Sprintf("%d (%s), priority %d: %s => %s", flow.TableID(), stage, flow.Priority(), flow.Match(), flow.Actions())})
	if origin, action := w.origins.Of(w.hint()), w.origins.ACL(w.hint()); w.origins.Decides(w.hint()) {
		switch {
		case action == nb.ACLActionDrop || action == nb.ACLActionReject:
			w.refuser = origin
		case action == nb.ACLActionPass:
			w.say("passed on by %v", origin)
		case action != "":
			w.allower = origin
			w.say("allowed by %v", origin)
		case origin.Rule != "":
			w.say("routed by %v", origin)
			if strings.HasPrefix(origin.Rule, objects.LeadsOut) {
				w.wayOut = origin
			}
		case w.origins[w.hint()].Table().Name == nb.LoadBalancerTable.Table.Name:
			w.balancer = origin
		}
	}
	before := len(w.result.Paths)
	actions.Simulate(p, w.at, w)
	if len(w.result.Paths) == before {
		w.refuse(p, Dropped)
	}
}

// Choose implements lflow.World.
func (w *walker) Choose(ways int, try func(int)) {
	steps := w.steps
	for way := range min(ways, mostWays) {
		w.steps = steps
		try(way)
	}
	w.result.Omitted += max(0, ways-mostWays)
}

// Translate implements lflow.World.
func (w *walker) Translate(p lflow.Packet, end lflow.Zone, to netip.AddrPort) {
	by := ""
	if origin := w.origins.Of(w.hint()); origin.Object != "" {
		by = " by " + origin.Object
	}
	p.SetEndpoint(end, to)
	w.say("%s changed to %s%s", [...]string{"destination", "source"}[end], ether.FormatEndpoint(to), by)
}

// Answer implements lflow.World.
func (w *walker) Answer(p lflow.Packet, action string) {
	if action == "arp" || action == "nd_ns" {
		w.refuse(p, Dropped)
	} else {
		w.refuse(p, Rejected)
	}
}

// Neighbor implements lflow.World. It takes for granted that one which is not known yet would answer.
func (w *walker) Neighbor(port uint32, ip netip.Addr) of.Value {
	name := w.names[slot{w.on, port}]
	mac := unknownMAC
	for _, table := range []string{sb.MACBindingTable.Name, sb.StaticMACBindingTable.Name} {
		for row := range w.south.Rows(table) {
			binding := sb.MACBinding{Row: row}
			if known, _ := netip.ParseAddr(binding.IP()); binding.LogicalPort() == name && known == ip {
				mac, _ = ether.ParseMAC(binding.MAC())
			}
		}
	}
	if mac == unknownMAC {
		// The router would ask, and the owner's switch would answer.
		link := w.ports[w.ports[name].Options().Get("peer")]
		if r, isAnswered := w.responderFor(link.Datapath(), ip); isAnswered {
			return of.Number(r.mac.Uint64())
		}
		w.say("the next hop %v is not resolved yet", ip)
	}
	return of.Number(mac.Uint64())
}

// IsSecure implements lflow.World.
func (w *walker) IsSecure(p lflow.Packet, port uint32, end lflow.Zone) bool {
	allowed := w.ports[w.names[slot{w.on, port}]].PortSecurity().Slice()
	ip := p.Endpoint(end).Addr()
	mac := ether.FromUint64(p[[...]of.Field{of.EthDst, of.EthSrc}[end]].Lo)
	w.isInsecure = len(allowed) > 0 && !mac.IsMulticast() && !slices.ContainsFunc(allowed, func(text string) bool {
		s, _ := ether.ParseStation(text)
		return s.MAC == mac && (len(s.IPs) == 0 || slices.ContainsFunc(s.IPs, func(own netip.Prefix) bool {
			return own.Addr() == ip || own == own.Masked() && own.Contains(ip)
		}))
	})
	return !w.isInsecure
}

// Output implements lflow.World.
func (w *walker) Output(p lflow.Packet) {
	at := slot{w.on, uint32(p[lflow.OutportField].Lo)}
	if group, isGroup := w.groups[at]; isGroup {
		for id := range group.Ports().All() {
			w.leave(maps.Clone(p), sb.PortBinding{Row: w.south.Row(sb.PortBindingTable.Name, id)})
		}
	} else if port, ok := w.ports[w.names[at]]; ok && w.at.Pipeline == lflow.Ingress {
		w.leave(p, port)
	} else if ok {
		w.deliver(p, port)
	}
}

// leave takes the packet to the chassis of a port, and through the egress pipeline.
func (w *walker) leave(p lflow.Packet, port sb.PortBinding) {
	w = w.branch()
	switch port.Type() {
	case "patch", "localnet", "localport":
		w.egress(p, port, w.chassis)
		return
	}
	receivers := w.receiversOf(port)
	if len(receivers) == 0 {
		w.endUnbound(port)
	}
	for _, chassis := range receivers {
		w.egress(maps.Clone(p), port, chassis)
	}
}

func (w *walker) egress(p lflow.Packet, port sb.PortBinding, chassis string) {
	w = w.branch()
	if chassis != w.chassis {
		w.say("by tunnel to %s", chassis)
		w.chassis = chassis
		delete(p, lflow.FlagsField)
		delete(p, of.CTState)
		delete(p, of.PacketMark)
	}
	if distributed, ok := w.ports[port.Options().Get("distributed-port")]; ok {
		port = distributed
	}
	p[lflow.OutportField] = of.Number(port.TunnelKey())
	if p[lflow.OutportField] != p[lflow.InportField] || !p.Get(lflow.LoopbackBit).IsZero() {
		clearRegisters(p)
		w.Next(p, lflow.Egress, 0)
	}
}

func (w *walker) deliver(p lflow.Packet, port sb.PortBinding) {
	w = w.branch()
	w.say("out by %s", port.LogicalPort())
	if peer, ok := w.ports[port.Options().Get("peer")]; ok {
		w.enter(p, peer)
		return
	}
	if port.Type() == "localnet" && w.crossPhysical(p, port) {
		return
	}
	const echoReply6 = 129
	from := p.Endpoint(lflow.SNATZone)
	to := p.Endpoint(lflow.DNATZone)
	if p[of.IPProto].Lo == 1 && p[of.ICMPv4Type].IsZero() || p[of.ICMPv6Type].Lo == echoReply6 {
		path := w.end(Answered, w.allower, fmt.Sprintf("answered by the router that has %v", from.Addr()))
		path.Port, path.From, path.To = port.LogicalPort(), from, to
		return
	}
	if node := nodeOf(port); node != "" && w.hosts() != nil {
		w.receive(node, byOwnPort, from, to)
		return
	}
	target := cmp.Or(w.ownerOf(port.LogicalPort()), "port "+port.LogicalPort()) + " on " + w.chassis
	switch port.Type() {
	case "localnet":
		target = fmt.Sprintf("the physical network %s on %s", port.Options().Get("network_name"), w.chassis)
	case "remote":
		target = fmt.Sprintf("the zone of %s, whose own rules are not traced", w.chassis)
	}
	path := w.arrive(target)
	path.Port, path.From, path.To = port.LogicalPort(), from, to
	if port.Type() == "remote" {
		path.crossing = maps.Clone(p)
	}
}

func (w *walker) arrive(target string) *Path {
	summary := "delivered to " + target
	if w.allower.Object != "" {
		summary += ", allowed by " + w.allower.String()
	}
	if w.wayOut.Object != "" {
		summary += "; the way out was chosen by " + w.wayOut.String()
	}
	path := w.end(Delivered, w.allower, summary)
	path.WayOut = w.wayOut
	return path
}
