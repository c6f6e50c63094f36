package controller

import (
	"cmp"
	"slices"

	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/agent/objects/admit"
	"kiln/agent/objects/balance"
	"kiln/agent/objects/feed"
)

// declareServices gives each its Vpc, its addresses and its backends, and writes its load balancers and its status.
func (c *controller) declareServices(selectors *derive.Table[objects.Key, query]) {
	c.wantedIPs = derive.NewCollector[objects.Key, *objects.IP](c.engine, "IP")
	grants, pods := admit.Grants(c.engine, c.ips), c.newPodFinder()
	homes := c.declareHomes(selectors, grants, pods)
	backends := feed.Backends(c.feed, c.withinBudget(c.declareEndpoints(selectors, homes)))
	admitted := c.admitServices(grants, homes)
	strays := c.declareStrays(admitted, backends, pods)
	entries := c.declareEntries(admitted, grants, strays)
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
		state = cmp.Or(state, stray.refusal, checkWaysIn(s, v.vpc))
		balancers.add(r, key, v.vpc, balance.Describe(s, v.ips, verdict, func(port string) []feed.Backend {
			list, _ := backends.Get(r, feed.ServicePort{Service: key, Name: port})
			return slices.DeleteFunc(slices.Clone(list), func(b feed.Backend) bool { return stray.ips[b.Address.Addr()] })
		}))
		status := objects.ServiceStatus{Conditions: c.conditionsOf(r, s, state.condition(objects.ConditionReady)), Vpc: v.vpc}
		if !c.hasRuntime {
			status.ClusterIPs = v.ips
		}
		if !c.hasRuntime && s.HasValidSpec() {
			status.InForce = &s.Spec
		}
		c.patch(r, s, s.Status, objects.Patch{Status: status})
	})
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
