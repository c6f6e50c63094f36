package controller

import (
	"cmp"
	"net/netip"
	"slices"

	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/agent/objects/admit"
)

// A home is the Vpc that a Service serves, or why it has none.
type home struct {
	vpc string
	refusal
}

// declareHomes gives a Service the Vpc that it names, or else that of its backends, or else that of its namespace.
func (c *controller) declareHomes(selectors *derive.Table[objects.Key, query], grants *derive.Table[objects.Key, admit.Grant], pods podFinder,
) *derive.Table[objects.Key, home] {
	found := derive.NewCollector[objects.Key, string](c.engine, "backend's Vpc")
	derive.Each(selectors, "selected Pods' Vpc", func(r *derive.Run, key objects.Key, q query) {
		for _, match := range c.podMatches.Keys(r, q) {
			for _, m := range first(c.membersOf(r, match.Right)) {
				if !m.isFurther {
					found.Emit(r, key, m.vpc)
				}
			}
		}
	})
	derive.Each(c.slices, "listed Pods' Vpc", func(r *derive.Run, key objects.Key, slice *objects.EndpointSlice) {
		if isOwnSlice(slice) {
			return
		}
		service := objects.Key{Kind: objects.KindService, Namespace: key.Namespace, Name: slice.Labels[objects.ServiceLabel]}
		for _, endpoint := range slice.Spec.Endpoints {
			for _, vpc := range c.vpcsOfEndpoint(r, pods, key.Namespace, endpoint) {
				found.Emit(r, service, vpc)
			}
		}
	})
	vpcs := derive.Merge(found, func(_ objects.Key, list []string) ([]string, error) { return slices.Compact(list), nil })
	return derive.Map(c.services, "Service's Vpc", func(r *derive.Run, key objects.Key, s *objects.Service) (home, bool) {
		named := s.Annotations[objects.AnnotationServiceVpc]
		usual, refused := c.vpcOf(r, s.Namespace, named)
		if named != "" {
			return home{usual, refused}, true
		}
		// With no Pod left it stays where it was, as a slice may still list addresses that are others' elsewhere.
		grant, _ := grants.Get(r, key)
		last := grant.VpcOf(s)
		candidates, _ := vpcs.Get(r, key)
		vpc := last
		if len(candidates) > 0 && !slices.Contains(candidates, last) {
			vpc = candidates[max(0, slices.Index(candidates, usual))]
		}
		if chosen, why := c.vpcOf(r, s.Namespace, cmp.Or(vpc, usual)); why.reason == "" && vpc != "" {
			return home{vpc: chosen}, true
		}
		return home{usual, refused}, true
	})
}

// vpcsOfEndpoint goes by the Pod that it names, as a namespace may have one address in several Vpcs.
func (c *controller) vpcsOfEndpoint(r *derive.Run, pods podFinder, namespace string, endpoint objects.Endpoint) (vpcs []string) {
	if len(endpoint.Addresses) == 0 {
		return nil
	}
	ip, _ := netip.ParseAddr(endpoint.Addresses[0])
	if endpoint.TargetRef.Kind != objects.KindPod {
		return c.vpcsWith(r, pods, namespace, ip)
	}
	for _, m := range c.membersOf(r, objects.PodKey(namespace, endpoint.TargetRef.Name)) {
		if slices.Contains(m.ips, ip) {
			vpcs = append(vpcs, m.vpc)
		}
	}
	return vpcs
}

// vpcsWith returns those in which a namespace has a Pod with an address.
func (c *controller) vpcsWith(r *derive.Run, pods podFinder, namespace string, ip netip.Addr) (vpcs []string) {
	for _, pod := range pods.at(r, ip) {
		for _, m := range c.membersOf(r, pod) {
			if pod.Namespace == namespace && slices.Contains(m.ips, ip) {
				vpcs = append(vpcs, m.vpc)
			}
		}
	}
	return vpcs
}

// vpcOf returns the Vpc that is asked for, if any, or else that of a namespace. It must be one that its Pods could be in.
func (c *controller) vpcOf(r *derive.Run, namespace, vpc string) (string, refusal) {
	subnet := c.subnetsOf(r, namespace)[0]
	own, hasOwn := c.layouts.Get(r, subnet)
	switch {
	case hasOwn && (vpc == "" || vpc == own.Vpc):
		return own.Vpc, refusal{}
	case vpc == "" && c.bound.Has(r, namespace):
		return "", refuse(objects.ReasonSubnetInvalid, "its namespace has no Subnet that is in force, and so no Vpc")
	case vpc == "":
		return objects.DefaultVpc, refusal{}
	case !c.isVpc.Has(r, vpc):
		return "", refuse(objects.ReasonVpcNotFound, "there is no Vpc %s", vpc)
	}
	isOpen := func(subnet string) bool {
		return subnet != objects.JoinSubnet && c.checkAccess(r, namespace, subnet).reason == ""
	}
	if !c.trusted.Has(r, namespace) && !slices.ContainsFunc(c.subnetsIn.Keys(r, vpc), isOpen) {
		return "", refuse(objects.ReasonNotAllowed, "no Subnet of the Vpc %s takes the Pods of its namespace", vpc)
	}
	return vpc, refusal{}
}
