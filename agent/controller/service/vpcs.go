package service

import (
	"cmp"
	"net/netip"
	"slices"

	"kiln/agent/controller/match"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/agent/objects/admit"
)

// A serviceVpc is the Vpc that a Service serves, or why it has none.
type serviceVpc struct {
	vpc string
	status.Refusal
}

// declareVpcs gives a Service the Vpc that it names, or else that of its backends, or else that of its namespace.
func (bf *backendFinder) declareVpcs(selectors *derive.Table[objects.Key, match.Query], grants *derive.Table[objects.Key, admit.Grant],
	pods podFinder,
) *derive.Table[objects.Key, serviceVpc] {
	found := derive.NewCollector[objects.Key, string](bf.engine, "backend's Vpc")
	derive.Each(selectors, "selected Pods' Vpc", func(r *derive.Run, key objects.Key, q match.Query) {
		for _, pod := range bf.podMatches.Of(r, q) {
			if m, hasPort := bf.ports.FirstMemberOf(r, pod); hasPort && !m.IsFurther {
				found.Emit(r, key, m.Vpc)
			}
		}
	})
	derive.Each(bf.endpointSlices, "listed Pods' Vpc", func(r *derive.Run, key objects.Key, slice *objects.EndpointSlice) {
		if isOwnSlice(slice) {
			return
		}
		service := objects.Key{Kind: objects.KindService, Namespace: key.Namespace, Name: slice.Labels[objects.ServiceLabel]}
		for _, endpoint := range slice.Spec.Endpoints {
			for _, vpc := range bf.vpcsOfEndpoint(r, pods, key.Namespace, endpoint) {
				found.Emit(r, service, vpc)
			}
		}
	})
	vpcs := derive.Merge(found, func(_ objects.Key, list []string) ([]string, error) { return slices.Compact(list), nil })
	return derive.Map(bf.services, "Service's Vpc", func(r *derive.Run, key objects.Key, s *objects.Service) (serviceVpc, bool) {
		named := s.Annotations[objects.AnnotationServiceVpc]
		usual, refused := bf.vpcOf(r, s.Namespace, named)
		if named != "" {
			return serviceVpc{usual, refused}, true
		}
		// With no Pod left it stays where it was, as a slice may still list addresses that are others' elsewhere.
		grant := grants.OrZero(r, key)
		last := grant.VpcOf(s)
		candidates := vpcs.OrZero(r, key)
		vpc := last
		if len(candidates) > 0 && !slices.Contains(candidates, last) {
			vpc = candidates[max(0, slices.Index(candidates, usual))]
		}
		if chosen, why := bf.vpcOf(r, s.Namespace, cmp.Or(vpc, usual)); !why.IsRefused() && vpc != "" {
			return serviceVpc{vpc: chosen}, true
		}
		return serviceVpc{usual, refused}, true
	})
}

// vpcsOfEndpoint goes by the Pod that it names, as a namespace may have one address in several Vpcs.
func (bf *backendFinder) vpcsOfEndpoint(r *derive.Run, pods podFinder, namespace string, endpoint objects.Endpoint) (vpcs []string) {
	if len(endpoint.Addresses) == 0 {
		return nil
	}
	ip, _ := netip.ParseAddr(endpoint.Addresses[0])
	if endpoint.TargetRef.Kind != objects.KindPod {
		return bf.vpcsWith(r, pods, namespace, ip)
	}
	for _, m := range bf.ports.MembersOf(r, objects.PodKey(namespace, endpoint.TargetRef.Name)) {
		if slices.Contains(m.IPs, ip) {
			vpcs = append(vpcs, m.Vpc)
		}
	}
	return vpcs
}

// vpcsWith returns those in which a namespace has a Pod with an address.
func (bf *backendFinder) vpcsWith(r *derive.Run, pods podFinder, namespace string, ip netip.Addr) (vpcs []string) {
	for _, pod := range pods.at(r, ip) {
		for _, m := range bf.ports.MembersOf(r, pod) {
			if pod.Namespace == namespace && slices.Contains(m.IPs, ip) {
				vpcs = append(vpcs, m.Vpc)
			}
		}
	}
	return vpcs
}

// vpcOf returns the Vpc that is asked for, if any, or else that of a namespace. It must be one that its Pods could be in.
func (bf *backendFinder) vpcOf(r *derive.Run, namespace, vpc string) (string, status.Refusal) {
	subnet := bf.tenancy.SubnetsOf(r, namespace)[0]
	own, hasOwn := bf.subnets.Layouts.Get(r, subnet)
	switch {
	case hasOwn && (vpc == "" || vpc == own.Vpc):
		return own.Vpc, status.Refusal{}
	case vpc == "" && bf.tenancy.Bound.Has(r, namespace):
		return "", status.Refuse(objects.ReasonSubnetInvalid, "its namespace has no Subnet that is in force, and so no Vpc")
	case vpc == "":
		return objects.DefaultVpc, status.Refusal{}
	case !bf.tenancy.IsVpc.Has(r, vpc):
		return "", status.Refuse(objects.ReasonVpcNotFound, "there is no Vpc %s", vpc)
	}
	isOpen := func(subnet string) bool {
		return subnet != objects.JoinSubnet && !bf.tenancy.CheckAccess(r, namespace, subnet).IsRefused()
	}
	if !bf.trusted.Has(r, namespace) && !slices.ContainsFunc(bf.subnets.InVpc.Keys(r, vpc), isOpen) {
		return "", status.Refuse(objects.ReasonNotAllowed, "no Subnet of the Vpc %s takes the Pods of its namespace", vpc)
	}
	return vpc, status.Refusal{}
}
