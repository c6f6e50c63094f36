// Package balance describes each way to a Service or a hostPort once. The controller makes
// the Northbound's load balancers of that, and each host its own translations.
package balance

import (
	"net/netip"
	"slices"

	"kiln/agent/objects"
	"kiln/agent/objects/admit"
	"kiln/agent/objects/feed"
)

// A Port is one of a Service, in one IP family.
type Port struct {
	Service  objects.Key
	Name     string
	Protocol objects.Protocol
	Cluster  netip.AddrPort
	// NodePort is zero if it has none.
	NodePort uint16
	// Open and Guarded are its other addresses. Only Sources may use the latter.
	Open, Guarded []netip.AddrPort
	Sources       []netip.Prefix
	// Affinity is in seconds, or zero.
	Affinity int
	// These mean that only a Node's own backends serve its cluster address, and clients from outside.
	IsLocalInside, IsLocalOutside bool
	// Backends are in order of address.
	Backends []feed.Backend
}

// Describe returns the ports of a Service, with the addresses that a verdict has left it.
func Describe(s *objects.Service, clusterIPs []netip.Addr, v admit.Verdict, backendsOf func(port string) []feed.Backend) (ports []Port) {
	given, balanced := s.ExternalIPs()
	ranges := s.SourceRanges()
	sources := map[bool][]netip.Prefix{}
	for _, network := range ranges {
		sources[network.Addr().Is4()] = append(sources[network.Addr().Is4()], network)
	}
	others := slices.Compact(slices.SortedFunc(slices.Values(slices.Concat(given, balanced)), netip.Addr.Compare))
	for _, spec := range s.Spec.Ports {
		backends := distribute(backendsOf(spec.Name), s.Spec.TrafficDistribution)
		for _, ip := range clusterIPs {
			p := Port{
				Service: s.Key(), Name: spec.Name, Protocol: spec.Protocol.OrTCP(), Cluster: netip.AddrPortFrom(ip, spec.Port),
				Affinity:      s.AffinitySeconds(),
				IsLocalInside: s.Spec.InternalTrafficPolicy == "Local", IsLocalOutside: s.Spec.ExternalTrafficPolicy == "Local",
			}
			p.Backends = slices.DeleteFunc(slices.Clone(backends), func(b feed.Backend) bool { return b.Address.Addr().Is4() != ip.Is4() })
			p.Sources = sources[ip.Is4()]
			if spec.NodePort != 0 && v.Has(admit.NodePort(spec)) {
				p.NodePort = spec.NodePort
			}
			for _, other := range others {
				entry := admit.External(other, spec)
				switch {
				case other.Is4() != ip.Is4() || !v.Has(entry):
				case len(ranges) > 0 && slices.Contains(balanced, other):
					p.Guarded = append(p.Guarded, entry.At)
				default:
					p.Open = append(p.Open, entry.At)
				}
			}
			ports = append(ports, p)
		}
	}
	return ports
}

// distribute gives backends without hints those that Kubernetes would, and puts all in order.
func distribute(backends []feed.Backend, distribution string) []feed.Backend {
	backends = slices.Clone(backends)
	for i, b := range backends {
		isKnown := slices.Contains([]string{"PreferClose", "PreferSameZone", "PreferSameNode"}, distribution)
		if !isKnown || len(b.ForNodes)+len(b.ForZones) > 0 {
			continue
		}
		if b.Zone != "" {
			backends[i].ForZones = []objects.Named{{Name: b.Zone}}
		}
		if b.Node != "" && distribution == "PreferSameNode" {
			backends[i].ForNodes = []objects.Named{{Name: b.Node}}
		}
	}
	slices.SortStableFunc(backends, func(a, b feed.Backend) int { return a.Address.Compare(b.Address) })
	return backends
}

// HasOuterAddresses reports whether it has any but its cluster address.
func (p Port) HasOuterAddresses() bool { return p.NodePort != 0 || len(p.Open)+len(p.Guarded) > 0 }

// A Site is where a client is, or enters the cluster. Either part may be empty.
type Site struct{ Node, Zone string }

// Inside returns the backends for new connections to the cluster address.
func (p Port) Inside(at Site) []feed.Backend {
	if p.IsLocalInside {
		return p.On(at.Node)
	}
	return p.Near(at)
}

// Near returns those for the other addresses, unless the client is outside and IsLocalOutside.
func (p Port) Near(at Site) []feed.Backend {
	all := best(p.Backends)
	if len(all) == 0 || all[0].Terminating {
		return all
	}
	if meant := meantFor(all, at.Node, func(b feed.Backend) []objects.Named { return b.ForNodes }); len(meant) > 0 {
		return meant
	}
	if meant := meantFor(all, at.Zone, func(b feed.Backend) []objects.Named { return b.ForZones }); len(meant) > 0 {
		return meant
	}
	return all
}

// On returns those of one Node.
func (p Port) On(node string) []feed.Backend {
	return best(where(p.Backends, func(b feed.Backend) bool { return b.Node == node && node != "" }))
}

// Sites returns each Node and each zone whose clients may have other backends than the rest.
func (p Port) Sites() (nodes, zones []string) {
	for _, b := range p.Backends {
		if p.IsLocalInside && b.Node != "" {
			nodes = append(nodes, b.Node)
		}
		for _, node := range b.ForNodes {
			nodes = append(nodes, node.Name)
		}
		for _, zone := range b.ForZones {
			zones = append(zones, zone.Name)
		}
	}
	slices.Sort(nodes)
	slices.Sort(zones)
	return slices.Compact(nodes), slices.Compact(zones)
}

// meantFor follows hints only if every backend has some.
func meantFor(all []feed.Backend, name string, hintsOf func(feed.Backend) []objects.Named) []feed.Backend {
	if name == "" || slices.ContainsFunc(all, func(b feed.Backend) bool { return len(hintsOf(b)) == 0 }) {
		return nil
	}
	return where(all, func(b feed.Backend) bool { return slices.Contains(hintsOf(b), objects.Named{Name: name}) })
}

// best returns those that are ready, or else those that terminate.
func best(backends []feed.Backend) []feed.Backend {
	ready := where(backends, func(b feed.Backend) bool { return !b.Terminating })
	if len(ready) == 0 {
		ready = slices.Clone(backends)
	}
	return slices.CompactFunc(ready, func(a, b feed.Backend) bool { return a.Address == b.Address })
}

func where(backends []feed.Backend, keep func(feed.Backend) bool) (kept []feed.Backend) {
	for _, b := range backends {
		if keep(b) {
			kept = append(kept, b)
		}
	}
	return kept
}

// Addresses returns those of some backends.
func Addresses(backends []feed.Backend) (addresses []netip.AddrPort) {
	for _, b := range backends {
		addresses = append(addresses, b.Address)
	}
	return addresses
}
