package speaker

import (
	"cmp"
	"net/netip"
	"slices"

	"kiln/agent/derive"
	"kiln/agent/node/reserved"
	"kiln/agent/objects"
	"kiln/agent/objects/admit"
	"kiln/agent/objects/feed"
)

// A subnet is one that the hosts lead to.
type subnet struct {
	networks     []netip.Prefix
	announcement objects.Announcement
}

func (s subnet) has(ip netip.Addr) bool {
	return slices.ContainsFunc(s.networks, func(network netip.Prefix) bool { return network.Contains(ip) })
}

// A wishedRoute is one that an object asks for.
type wishedRoute struct {
	owner   objects.Key
	network netip.Prefix
	// term is that of a lease, or zero.
	term uint32
}

type routeSet struct{ derive.Set[wishedRoute] }

func (s routeSet) add(r *derive.Run, owner objects.Key, ips ...netip.Addr) {
	for _, ip := range ips {
		s.Add(r, wishedRoute{owner: owner, network: netip.PrefixFrom(ip, ip.BitLen())})
	}
}

// declareRoutes returns what this host announces, each with its term.
func declareRoutes(e *derive.Engine, f *feed.Feed, needs *reserved.Tables, silent *derive.Table[string, struct{}], node string,
) *derive.Table[netip.Prefix, uint32] {
	routes := routeSet{derive.NewSet[wishedRoute](e, "wished route")}
	routes.declarePods(f, node)
	routes.declareServices(e, f, node)
	routes.declareLeases(e, f, silent, node)
	derive.Each(feed.Read[*objects.EgressIP](f, objects.KindEgressIP), "EgressIP's routes",
		func(r *derive.Run, key objects.Key, o *objects.EgressIP) {
			for _, t := range o.Status.Result.Items {
				if t.Node == node && o.Announcement() != objects.NotAnnounced {
					routes.add(r, key, t.IP)
				}
			}
		})
	return withoutReserved(e, derive.Distinct(routes.Set), needs)
}

// withoutReserved keeps the routers from sending here what is meant for a server or for another host.
func withoutReserved(
	e *derive.Engine, wished *derive.Table[wishedRoute, struct{}], needs *reserved.Tables,
) *derive.Table[netip.Prefix, uint32] {
	free := derive.NewCollector[netip.Prefix, uint32](e, "route")
	derive.Each(wished, "free route", func(r *derive.Run, w wishedRoute, _ struct{}) {
		parts, use := needs.Route(r, w.network)
		// An egress or external address may well lie in one of the host's networks.
		if w.network.IsSingleIP() && needs.Address(r, w.network.Addr()) == "" {
			parts = []netip.Prefix{w.network}
			use = ""
		}
		if use != "" {
			r.ProblemWith(w.owner.String(), "this host does not announce all of %v, as it needs %s", w.network, use)
		}
		for _, part := range parts {
			free.Emit(r, part, w.term)
		}
	})
	return derive.Merge(free, func(_ netip.Prefix, terms []uint32) (uint32, error) { return slices.Max(terms), nil })
}

func (s routeSet) declarePods(f *feed.Feed, node string) {
	subnets := derive.Map(feed.ReadNamed[*objects.Subnet](f, objects.KindSubnet), "Subnet's route",
		func(r *derive.Run, _ string, o *objects.Subnet) (subnet, bool) {
			layout, ok := o.InForce()
			if !ok || layout.Vpc != objects.DefaultVpc || !layout.LeadsOutByHosts() {
				return subnet{}, false
			}
			if o.Announcement() == objects.ByAll {
				for _, network := range layout.Networks() {
					s.Add(r, wishedRoute{owner: o.Key(), network: network})
				}
			}
			return subnet{layout.Networks(), o.Announcement()}, true
		})
	derive.Each(feed.Read[*objects.Pod](f, objects.KindPod), "own Pod's route", func(r *derive.Run, key objects.Key, p *objects.Pod) {
		port, hasPort := p.Port()
		if !hasPort || p.Spec.NodeName != node {
			return
		}
		own := subnets.OrZero(r, port.Subnet)
		wish := objects.ParseAnnouncement(cmp.Or(p.Annotations[objects.AnnotationBGP], string(own.announcement)))
		for _, ip := range port.IPs() {
			if own.announcement != objects.NotAnnounced && wish == objects.ByItsHost && own.has(ip) {
				s.add(r, key, ip)
			}
		}
	})
	// An IP has a Pod's annotation only if the controller has let that count.
	derive.Each(feed.Read[*objects.IP](f, objects.KindIP), "any Pod's route", func(r *derive.Run, key objects.Key, ip *objects.IP) {
		wish := objects.ParseAnnouncement(ip.Spec.BGP)
		isOurs := wish == objects.ByAll || wish == objects.ByItsHost && ip.Spec.NodeName == node
		if isOurs && subnets.Has(r, ip.Spec.Subnet) {
			s.add(r, key, ip.Addresses()...)
		}
	})
}

func (s routeSet) declareServices(e *derive.Engine, f *feed.Feed, node string) {
	backends := feed.Backends(f, feed.Read[*objects.EndpointSlice](f, objects.KindEndpointSlice))
	served := admit.OnHost(e, f)
	derive.Each(served.Grants, "Service's routes", func(r *derive.Run, key objects.Key, grant admit.Grant) {
		q, isServed := served.Requests.Get(r, key)
		if !isServed || grant.BGP == objects.NotAnnounced {
			return
		}
		spec := q.Service.Spec
		hasBackend := slices.ContainsFunc(spec.Ports, func(port objects.ServicePort) bool {
			list := backends.OrZero(r, feed.ServicePort{Service: key, Name: port.Name})
			return slices.ContainsFunc(list, func(b feed.Backend) bool { return b.Node == node })
		})
		serves := func(policy string) bool { return hasBackend || grant.BGP == objects.ByAll && policy != "Local" }
		if serves(spec.InternalTrafficPolicy) {
			s.add(r, key, q.ClusterIPs...)
		}
		if !serves(spec.ExternalTrafficPolicy) {
			return
		}
		// A tenant chooses externalIPs freely, and could have the routers send it any address's traffic.
		_, balanced := q.Service.ExternalIPs()
		leased := q.Service.PoolIPs()
		verdict := served.Verdicts.OrZero(r, key)
		for _, entry := range verdict.Entries {
			if ip := entry.At.Addr(); ip.IsValid() && !slices.Contains(leased, ip) && (q.IsTrusted || slices.Contains(balanced, ip)) {
				s.add(r, key, ip)
			}
		}
	})
}

// declareLeases does not wait for the controller to outbid a dead holder, as that may have died with it.
func (s routeSet) declareLeases(e *derive.Engine, f *feed.Feed, silent *derive.Table[string, struct{}], node string) {
	all := admit.Leases(e, feed.Read[*objects.IP](f, objects.KindIP))
	derive.Each(all, "leases' routes", func(r *derive.Run, key objects.Key, leases []admit.Lease) {
		for _, l := range leases {
			isHolder := slices.Contains(l.Holders, node)
			if !l.IsRouted || !isHolder && l.Standby != node {
				continue
			}
			route := wishedRoute{owner: key, network: netip.PrefixFrom(l.IP, l.IP.BitLen()), term: l.Term}
			alive := slices.DeleteFunc(slices.Clone(l.Holders), func(holder string) bool { return silent.Has(r, holder) })
			if len(alive) < len(l.Holders) {
				route.term++
			}
			if isHolder || len(alive) == 0 {
				s.Add(r, route)
			}
		}
	})
}
