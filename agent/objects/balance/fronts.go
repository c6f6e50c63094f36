package balance

import (
	"net/netip"
	"slices"
	"time"

	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
	"kiln/agent/objects/admit"
	"kiln/agent/objects/feed"
)

// A Front is an address and port at which hosts choose a backend.
type Front struct {
	Owner    objects.Key
	Protocol objects.Protocol
	// At has the unspecified address for a node port.
	At netip.AddrPort
	// With IsGuarded, only Sources may use it.
	IsGuarded bool
	Sources   []netip.Prefix
	// Backends are all that any host may choose.
	Backends []netip.AddrPort
	// NodeOf is set if a host leads others' connections only to its own backends.
	NodeOf map[netip.AddrPort]string
}

// Fronts returns those of all hosts, and the cluster addresses.
func Fronts(all objects.Snapshot) (fronts []Front, clusterIPs []netip.Addr) {
	e := derive.New(rows.Quiet{})
	f := feed.New(e)
	backends := feed.Backends(f, feed.Read[*objects.EndpointSlice](f, objects.KindEndpointSlice))
	served := admit.OnHost(e, f)
	ports := derive.Map(served.Requests, "Service's ports", func(r *derive.Run, key objects.Key, q admit.Request) ([]Port, bool) {
		verdict := served.Verdicts.OrZero(r, key)
		// Only the cluster address tells Pods from strays, and from those that have failed their probes.
		grant := served.Grants.OrZero(r, key)
		isLocal := q.Service.Spec.InternalTrafficPolicy == "Local" || q.Service.Spec.ExternalTrafficPolicy == "Local"
		return Describe(q.Service, q.ClusterIPs, verdict, func(port string) []feed.Backend {
			if grant.HasStrays || len(grant.Probed) > 0 && !isLocal {
				return nil
			}
			return backends.OrZero(r, feed.ServicePort{Service: key, Name: port})
		}), true
	})
	hostPorts := HostPorts(e, Publishers(f, ""), feed.ReadNamed[*objects.Node](f, objects.KindNode), served.Verdicts)
	f.Pull(all)
	e.Settle(time.Now())
	for _, list := range ports.All() {
		for _, p := range list {
			fronts = append(fronts, p.fronts()...)
			clusterIPs = append(clusterIPs, p.Cluster.Addr())
		}
	}
	for entry, p := range hostPorts.All() {
		fronts = append(fronts, Front{Owner: p.Pod, Protocol: entry.Protocol, At: entry.At, Backends: []netip.AddrPort{p.To}})
	}
	slices.SortStableFunc(fronts, func(a, b Front) int { return b.At.Compare(a.At) })
	return fronts, clusterIPs
}

func (p Port) fronts() (list []Front) {
	f := Front{Owner: p.Service, Protocol: p.Protocol, Backends: Addresses(best(p.Backends))}
	if p.IsLocalOutside {
		f.NodeOf = map[netip.AddrPort]string{}
		for _, b := range p.Backends {
			for _, own := range Addresses(p.On(b.Node)) {
				f.Backends = append(f.Backends, own)
				f.NodeOf[own] = b.Node
			}
		}
		slices.SortFunc(f.Backends, netip.AddrPort.Compare)
		f.Backends = slices.Compact(f.Backends)
	}
	if len(f.Backends) == 0 {
		f.Backends = []netip.AddrPort{p.Cluster}
		f.NodeOf = nil
	}
	if p.NodePort != 0 {
		f.At = netip.AddrPortFrom(netip.PrefixFrom(p.Cluster.Addr(), 0).Masked().Addr(), p.NodePort)
		list = append(list, f)
	}
	for _, f.At = range p.Open {
		list = append(list, f)
	}
	f.IsGuarded, f.Sources = true, p.Sources
	for _, f.At = range p.Guarded {
		list = append(list, f)
	}
	return list
}
