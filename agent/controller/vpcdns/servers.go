package vpcdns

import (
	"net/netip"
	"slices"

	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/derive/rows"
	"kiln/agent/objects"
	"kiln/agent/objects/feed"
)

const dnsPort, dnsService = 53, "kube-dns"

// servers is the addresses at which every Vpc asks, and who answers.
type servers struct {
	ips      []netip.Addr
	backends map[objects.Protocol][]netip.AddrPort
	status.Refusal
}

// isClusterDNS goes by the label too, as some distributions give the Service another name.
func isClusterDNS(s *objects.Service) bool {
	isNamed := s.Name == dnsService || s.Labels["k8s-app"] == dnsService
	hasPort := slices.ContainsFunc(s.Spec.Ports, func(p objects.ServicePort) bool { return p.Port == dnsPort })
	return s.Namespace == objects.DNSConfig.Namespace && isNamed && hasPort && s.IsVirtual()
}

func (rs *Resolvers) findServers(n Network) *derive.Table[rows.Only, servers] {
	services := derive.NewIndex(n.Services, func(_ objects.Key, s *objects.Service) (rows.Only, bool) {
		return rows.Only{}, isClusterDNS(s)
	})
	backends := feed.Backends(rs.feed, feed.Select(rs.feed, func(object objects.Object) (*objects.EndpointSlice, bool) {
		return object.(*objects.EndpointSlice), object.Key().Namespace == objects.DNSConfig.Namespace
	}, objects.KindEndpointSlice))
	return derive.Map(rows.Once(rs.engine), "DNS servers", func(r *derive.Run, all rows.Only, _ struct{}) (s servers, _ bool) {
		s.backends = map[objects.Protocol][]netip.AddrPort{}
		key, service, exists := services.First(r, all)
		for other, named := range services.All(r, all) {
			if other.Name == dnsService {
				key, service = other, named
			}
		}
		if !exists {
			s.Refusal = status.Refuse(objects.ReasonNoBackend, "there is no Service kube-system/%s with the port %d", dnsService, dnsPort)
			return s, true
		}
		s.ips = slices.Clone(service.IPs())
		for _, port := range service.Spec.Ports {
			if port.Port == dnsPort {
				s.backends[port.Protocol.OrTCP()] = serving(backends.OrZero(r, feed.ServicePort{Service: key, Name: port.Name}))
			}
		}
		if len(s.backends["UDP"]) == 0 {
			s.Refusal = status.Refuse(objects.ReasonNoBackend, "the %v has no backend for UDP", key)
		}
		if config, isConfigured := rs.configs.Get(r, objects.DNSConfig); isConfigured {
			more, err := config.DNSAddresses()
			if err != nil {
				s.Refusal = status.Refuse(objects.ReasonInvalid, "coredns-vip of the %v: %.200v", objects.DNSConfig, err)
			}
			s.ips = append(s.ips, slices.DeleteFunc(more, func(ip netip.Addr) bool { return slices.Contains(s.ips, ip) })...)
		}
		return s, true
	})
}

// serving returns those that are ready, or else those that are terminating.
func serving(all []feed.Backend) (addresses []netip.AddrPort) {
	hasReady := slices.ContainsFunc(all, func(b feed.Backend) bool { return !b.Terminating })
	for _, b := range all {
		if !hasReady || !b.Terminating {
			addresses = append(addresses, b.Address)
		}
	}
	slices.SortFunc(addresses, netip.AddrPort.Compare)
	return slices.Compact(addresses)
}
