package controller

import (
	"cmp"
	"net/netip"
	"slices"

	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/agent/objects/admit"
	"kiln/agent/objects/balance"
	"kiln/agent/objects/feed"
)

// declareServices gives each its Vpc, its addresses and its backends, and writes its load balancers and its status.
func (c *controller) declareServices(selectors *derive.Table[objects.Key, query], pools *balancerPools, egress *egressIPs) {
	c.wantedIPs = derive.NewCollector[objects.Key, *objects.IP](c.engine, "IP")
	grants, pods := admit.Grants(c.engine, c.ips), c.newPodFinder()
	homes := c.declareHomes(selectors, grants, pods)
	backends := feed.Backends(c.feed, c.withinBudget(c.declareEndpoints(selectors, homes)))
	admitted := c.admitServices(grants, homes, pools)
	strays := c.declareStrays(admitted, backends, pods)
	entries := c.declareEntries(admitted, grants, strays, pools, egress)
	pools.declareSkipped(admitted, grants, egress)
	tenancies := pools.declareLeases(admitted, backends, strays)
	balancers := c.newBalancers()
	balancers.declareHostPorts(entries)
	derive.Each(admitted, "load balancers", func(r *derive.Run, key objects.Key, v service) {
		if c.frozen.Has(r, key.Kind) {
			return
		}
		s, _ := c.services.Get(r, key)
		verdict, _ := entries.Get(r, key)
		stray, _ := strays.Get(r, key)
		state := cmp.Or(rejectionOf(s, ""), v.refusal)
		if verdict.Refusal != "" {
			state = cmp.Or(state, refuse(objects.ReasonAddressInUse, "%s, so it is not served there", verdict.Refusal))
		}
		leased, _ := tenancies.Get(r, key)
		state = cmp.Or(state, stray.refusal, checkWaysIn(s, v.vpc), leased.refusal)
		balancers.add(r, key, v.vpc, balance.Describe(s, v.ips, verdict, func(port string) []feed.Backend {
			list, _ := backends.Get(r, feed.ServicePort{Service: key, Name: port})
			return slices.DeleteFunc(slices.Clone(list), func(b feed.Backend) bool { return stray.ips[b.Address.Addr()] })
		}))
		status := objects.ServiceStatus{Conditions: c.conditionsOf(r, s, state.condition(objects.ConditionReady)), Vpc: v.vpc}
		ingress := pools.ingressOf(r, s, leased)
		if !c.hasRuntime {
			status.ClusterIPs, status.LoadBalancer = v.ips, objects.BalancerStatusOf(ingress)
		}
		if !c.hasRuntime && s.HasValidSpec() {
			status.InForce = &s.Spec
		}
		patch := objects.Patch{Status: status}
		if c.hasRuntime && lacksIngress(s, ingress) {
			patch.Ingress = &ingress
		}
		c.patch(r, s, s.Status, patch)
	})
}

// lacksIngress reports whether a Service's status in Kubernetes is kiln's to write, and is not as wanted.
func lacksIngress(s *objects.Service, wanted []netip.Addr) bool {
	if len(wanted) == 0 {
		return s.Annotations[objects.AnnotationIngressWriter] == objects.WrittenByKiln
	}
	return !s.HasOtherBalancer() && !slices.Equal(s.PoolIPs(), wanted)
}

// checkWaysIn refuses the addresses that only hosts could serve, as those are in no custom Vpc.
func checkWaysIn(s *objects.Service, vpc string) refusal {
	given, balanced := s.ExternalIPs()
	hasNodePort := slices.ContainsFunc(s.Spec.Ports, func(p objects.ServicePort) bool { return p.NodePort != 0 })
	if vpc == "" || vpc == objects.DefaultVpc || !hasNodePort && len(given)+len(balanced) == 0 {
		return refusal{}
	}
	const format = "only its cluster address is served: node ports and external addresses are the hosts', which have no way into the Vpc %s"
	return refuse(objects.ReasonNotAllowed, format, vpc)
}
