package trace

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"

	"kiln/datapath/lflow"
)

// Verdict is how a path ends.
type Verdict string

// The verdicts.
const (
	// Delivered is to a port, or to a physical network. Answered is by a router itself.
	Delivered Verdict = "delivered"
	Answered  Verdict = "answered"
	Dropped   Verdict = "dropped"
	Rejected  Verdict = "rejected"
)

// Step is one thing that happens to the packet.
type Step struct {
	// Hop is a switch or a router, with the chassis on which it is run.
	Hop     string `json:"hop"`
	Chassis string `json:"chassis,omitempty"`
	// Either is set: an event in words, or the logical flow that took the packet.
	Event string `json:"event,omitempty"`
	Flow  string `json:"flow,omitempty"`
}

// Path is one way that the connection may take.
type Path struct {
	Steps   []Step  `json:"steps"`
	Verdict Verdict `json:"verdict"`
	// By is what decided it, if that was an object. Summary says all that in one line.
	By      Origin `json:"by,omitzero"`
	Summary string `json:"summary"`
	// WayOut is what led the packet out of the cluster.
	WayOut Origin `json:"wayOut,omitzero"`
	// Port gets the packet, which then has these ends.
	Port string         `json:"port,omitempty"`
	From netip.AddrPort `json:"from,omitzero"`
	To   netip.AddrPort `json:"to,omitzero"`
	// crossing is the packet, if it has left for another zone. isEntering means that it comes from that zone's host.
	crossing   lflow.Packet
	isEntering bool
}

// Result has a path for each backend or next hop.
type Result struct {
	Packet string `json:"packet"`
	// Source is invalid if a host chooses it. To is what the packet dials.
	Source netip.Addr     `json:"-"`
	To     netip.AddrPort `json:"-"`
	Paths  []Path         `json:"paths"`
	// Omitted counts further ways that were not followed.
	Omitted int `json:"omitted,omitempty"`
	// Untraced names what another plugin may do to the packet.
	Untraced []string `json:"untraced,omitempty"`
}

const (
	mostWays = 16
	// mostSteps is the number of resubmits after which Open vSwitch gives up.
	mostSteps = 4096
)

// Trace follows a connection.
func (n *Network) Trace(q Query) (Result, error) {
	result, err := n.trace(q)
	if err != nil && n.Left.Services {
		return result, fmt.Errorf("%w (the cluster leaves %v to others, which are not traced)", err, n.Left)
	}
	if n.Left.Services {
		result.Untraced = append(result.Untraced, "Services are left to another proxy, which may change the destination")
	}
	if n.Left.Policies {
		result.Untraced = append(result.Untraced, "policies on the default network are left to another plugin, which may drop it")
	}
	return result, err
}

func (n *Network) trace(q Query) (Result, error) {
	from, sources, sourceErr := n.source(q.From)
	targets, err := n.destination(q)
	if err != nil {
		return Result{}, cmp.Or(err, sourceErr)
	}
	if result, isFromPhysical := n.traceFromPhysical(q, targets); isFromPhysical {
		return result, nil
	}
	if result, isFromHost, err := n.traceFromHost(q, from, targets); isFromHost {
		return result, err
	}
	if sourceErr != nil {
		return Result{}, sourceErr
	}
	src, dst, err := chooseAddresses(q, sources, targets)
	if err != nil {
		return Result{}, err
	}
	from = n.actualPort(from)
	hop := n.firstHop(from, src, dst)
	src = cmp.Or(q.Source, src)
	p := firstPacket(q.Protocol, stationOf(from).MAC, hop, netip.AddrPortFrom(src, sourcePort), netip.AddrPortFrom(dst, q.Port))
	result := newResult(q, src.String(), p.Endpoint(lflow.DNATZone))
	result.Source = src
	w := walker{place: place{n, from.Datapath(), n.senderOf(from)}, result: result, budget: new(mostSteps), protocol: q.Protocol}
	if w.chassis == "" {
		w.endUnbound(from)
	} else {
		w.enter(p, from)
	}
	return *result, nil
}

// Zone returns the chassis of the zone for which the packet has left, or nothing.
func (p Path) Zone() string {
	if p.crossing == nil {
		return ""
	}
	return p.Steps[len(p.Steps)-1].Chassis
}

// Resume goes on with a path that has left another zone for this one. A transit switch has the same keys in both.
func (n *Network) Resume(from Path) (Result, error) {
	port, ok := n.ports[from.Port]
	if !ok {
		return Result{}, fmt.Errorf("the zone of %s has no port %s", from.Zone(), from.Port)
	}
	result := &Result{}
	w := walker{place: place{n, port.Datapath(), from.Zone()}, result: result, budget: new(mostSteps), protocol: protocolOf(from.crossing)}
	if from.isEntering {
		w.enterFromHost(port, from.From, from.To)
	} else {
		w.leave(maps.Clone(from.crossing), port)
	}
	return *result, nil
}
