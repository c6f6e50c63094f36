package speaker

import (
	"cmp"
	"net/netip"
	"slices"

	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/agent/objects/feed"
)

// declareRoutes returns what this host announces.
func declareRoutes(e *derive.Engine, f *feed.Feed, node string) *derive.Table[netip.Prefix, struct{}] {
	routes := derive.NewSet[netip.Prefix](e, "route")
	add := func(r *derive.Run, ips ...netip.Addr) {
		for _, ip := range ips {
			routes.Add(r, netip.PrefixFrom(ip, ip.BitLen()))
		}
	}
	// subnets has the annotation of each that the hosts lead to.
	subnets := derive.Map(feed.ReadNamed[*objects.Subnet](f, objects.KindSubnet), "Subnet's route", func(r *derive.Run, _ string, s *objects.Subnet) (string, bool) {
		layout, ok := s.InForce()
		if ok = ok && layout.Vpc == objects.DefaultVpc && layout.LeadsOutByHosts(); ok && s.Announcement() == objects.ByAll {
			for _, network := range layout.Networks() {
				routes.Add(r, network)
			}
		}
		return s.Annotations[objects.AnnotationBGP], ok
	})
	derive.Each(feed.Read[*objects.Pod](f, objects.KindPod), "own Pod's route", func(r *derive.Run, _ objects.Key, p *objects.Pod) {
		if port, ok := p.Port(); ok && p.Spec.NodeName == node {
			usual, isReachable := subnets.Get(r, port.Subnet)
			for _, a := range port.Addresses {
				if isReachable && objects.ParseAnnouncement(cmp.Or(p.Annotations[objects.AnnotationBGP], usual)) == objects.ByItsHost {
					add(r, a.IP.Addr())
				}
			}
		}
	})
	derive.Each(feed.Read[*objects.IP](f, objects.KindIP), "any Pod's route", func(r *derive.Run, _ objects.Key, ip *objects.IP) {
		if objects.ParseAnnouncement(ip.Spec.BGP) == objects.ByAll && subnets.Has(r, ip.Spec.Subnet) {
			add(r, ip.Addresses()...)
		}
	})
	backends := feed.Backends(f, feed.Read[*objects.EndpointSlice](f, objects.KindEndpointSlice))
	derive.Each(feed.Read[*objects.Service](f, objects.KindService), "Service's routes", func(r *derive.Run, key objects.Key, s *objects.Service) {
		if s.Announcement() == objects.NotAnnounced || !s.IsServedByHosts() {
			return
		}
		hasBackend := slices.ContainsFunc(s.Spec.Ports, func(port objects.ServicePort) bool {
			list, _ := backends.Get(r, feed.ServicePort{Service: key, Name: port.Name})
			return slices.ContainsFunc(list, func(b feed.Backend) bool { return b.Node == node })
		})
		serves := func(policy string) bool { return hasBackend || s.Announcement() == objects.ByAll && policy != "Local" }
		if serves(s.Spec.InternalTrafficPolicy) {
			add(r, s.IPs()...)
		}
		if given, balanced := s.ExternalIPs(); serves(s.Spec.ExternalTrafficPolicy) {
			add(r, slices.Concat(given, balanced)...)
		}
	})
	derive.Each(feed.Read[*objects.EgressIP](f, objects.KindEgressIP), "EgressIP's routes", func(r *derive.Run, _ objects.Key, o *objects.EgressIP) {
		for _, t := range o.Status.Result.Items {
			if t.Node == node && o.Announcement() != objects.NotAnnounced {
				add(r, t.IP)
			}
		}
	})
	return derive.Distinct(routes)
}
