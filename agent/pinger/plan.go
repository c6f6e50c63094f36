// Package pinger probes from a Pod on each Node, and so sees what Pods see.
//
// A pinger has no rights and never reads the API server. The node agent on its host already follows Nodes and EndpointSlices, so
// its Guide tells the pinger whom to probe, and asks it for a round when the host is diagnosed.
package pinger

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"
	"time"

	"kiln/agent/node/probe"
	"kiln/agent/objects"
	"kiln/config"
)

// Port is where a pinger takes plans, and serves its metrics.
const Port = 8080

// The paths that a pinger has beside those of probe-targets. The target of the first three is a Node's name.
const (
	ToPod, ToPodIPv6 probe.Path = "pod", "pod-ipv6"
	ToNode           probe.Path = "node"
	ToAPIServer      probe.Path = "api-service"
	ToDNS            probe.Path = "cluster-dns"
)

const (
	// roundsPerSecond is for all pingers together, as each round asks the same API server and DNS.
	roundsPerSecond = 100
	mostTargets     = 1 + 3*probe.Sample + 32
)

// A Target is one probe.
type Target struct {
	Key probe.Key          `json:"key"`
	To  config.ProbeTarget `json:"to"`
}

// A Plan is what a pinger cannot know by itself.
type Plan struct {
	Targets []Target `json:"targets"`
	// Pingers counts those of the cluster.
	Pingers int `json:"pingers"`
}

func (p Plan) interval() time.Duration {
	return time.Duration(p.Pingers) * time.Second / roundsPerSecond
}

// pingersIn returns the addresses of the pinger on each Node.
func pingersIn(view objects.View, service config.Pinger) map[string][]netip.Addr {
	pingers := map[string][]netip.Addr{}
	for _, slice := range objects.ListOf[*objects.EndpointSlice](view, objects.KindEndpointSlice) {
		if slice.Namespace != service.Namespace || slice.Labels[objects.ServiceLabel] != service.Service {
			continue
		}
		for _, endpoint := range slice.Spec.Endpoints {
			if endpoint.Conditions.Terminating || len(endpoint.Addresses) == 0 {
				continue
			}
			ip, err := netip.ParseAddr(endpoint.Addresses[0])
			hasFamily := slices.ContainsFunc(pingers[endpoint.NodeName], func(other netip.Addr) bool { return other.Is4() == ip.Is4() })
			if err == nil && !hasFamily {
				pingers[endpoint.NodeName] = append(pingers[endpoint.NodeName], ip)
			}
		}
	}
	return pingers
}

// planFor takes the Nodes whose names follow its own, so that each is probed by as many as it probes.
func planFor(self string, pingers map[string][]netip.Addr, view objects.View, more []config.ProbeTarget) Plan {
	plan := Plan{Pingers: len(pingers)}
	ping := func(path probe.Path, node string, ip netip.Addr) {
		to := config.ProbeTarget{Kind: config.ProbeICMP, At: netip.AddrPortFrom(ip, 0)}
		plan.Targets = append(plan.Targets, Target{Key: probe.Key{Path: path, Target: node}, To: to})
	}
	names := slices.Sorted(maps.Keys(pingers))
	at, _ := slices.BinarySearch(names, self)
	ring := slices.Concat(names[at:], names[:at])
	for _, name := range ring[:min(len(ring), 1+probe.Sample)] {
		ip, hasAddress := sameFamily(cmp.Or(view.Node(name), new(objects.Node)).Addresses(), pingers[self])
		if hasAddress {
			ping(ToNode, name, ip)
		}
		for _, ip := range pingers[name] {
			switch {
			case name == self:
			case ip.Is4():
				ping(ToPod, name, ip)
			default:
				ping(ToPodIPv6, name, ip)
			}
		}
	}
	for _, to := range more {
		plan.Targets = append(plan.Targets, Target{Key: probe.Key{Path: probe.Path(to.Kind), Target: to.Text}, To: to})
	}
	return plan
}

// sameFamily returns the first of some addresses that has the family of one of the others.
func sameFamily(some, others []netip.Addr) (netip.Addr, bool) {
	for _, ip := range some {
		if slices.ContainsFunc(others, func(other netip.Addr) bool { return other.Is4() == ip.Is4() }) {
			return ip, true
		}
	}
	return netip.Addr{}, false
}
