package controller

import (
	"cmp"
	"net/netip"
	"slices"

	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/agent/objects/feed"
)

// strays are the backends of a Service that are not its tenant's to lead to.
type strays struct {
	ips map[netip.Addr]bool
	refusal
}

// podFinder holds, for each IP family, the Pods by their addresses, in whichever Vpc.
type podFinder struct {
	near map[bool]*derive.Index[netip.Addr, objects.Key, member]
	far  map[bool]*derive.Index[netip.Addr, objects.Key, farPod]
}

func (c *controller) newPodFinder() podFinder {
	f := podFinder{
		near: map[bool]*derive.Index[netip.Addr, objects.Key, member]{},
		far:  map[bool]*derive.Index[netip.Addr, objects.Key, farPod]{},
	}
	for _, is4 := range []bool{true, false} {
		f.near[is4] = derive.NewIndex(c.members, func(key objects.Key, m member) (netip.Addr, bool) {
			ip := ofFamily(m.ips, is4)
			return ip, ip.IsValid() && key.Kind != objects.KindNode
		})
		f.far[is4] = derive.NewIndex(c.farPods, func(_ objects.Key, far farPod) (netip.Addr, bool) {
			ip := cmp.Or(ofFamily(far.running, is4), ofFamily(far.ports[0].ips, is4))
			return ip, ip.IsValid()
		})
	}
	return f
}

func (f podFinder) at(r *derive.Run, ip netip.Addr) []objects.Key {
	return append(f.near[ip.Is4()].Keys(r, ip), f.far[ip.Is4()].Keys(r, ip)...)
}

// declareStrays has an entry for each Service that has any.
func (c *controller) declareStrays(services *derive.Table[objects.Key, service], backends *derive.Table[feed.ServicePort, []feed.Backend],
	pods podFinder,
) *derive.Table[objects.Key, strays] {
	return derive.Map(services, "stray backends", func(r *derive.Run, key objects.Key, v service) (found strays, _ bool) {
		if v.reason != "" || c.trusted.Has(r, key.Namespace) {
			return found, false
		}
		s, _ := c.services.Get(r, key)
		found.ips = map[netip.Addr]bool{}
		for _, port := range s.Spec.Ports {
			list, _ := backends.Get(r, feed.ServicePort{Service: key, Name: port.Name})
			for _, b := range list {
				ip := b.Address.Addr()
				if _, isChecked := found.ips[ip]; !isChecked {
					refused := c.checkBackend(r, pods, key.Namespace, v.vpc, ip)
					found.ips[ip], found.refusal = refused.reason != "", cmp.Or(found.refusal, refused)
				}
			}
		}
		return found, found.reason != ""
	})
}

// checkBackend lets the default Vpc reach to the hosts and beyond, as the API server's own Service needs.
func (c *controller) checkBackend(r *derive.Run, pods podFinder, namespace, vpc string, ip netip.Addr) refusal {
	for _, pod := range pods.at(r, ip) {
		isInVpc := func(m member) bool { return m.vpc == vpc }
		if pod.Namespace != namespace && slices.ContainsFunc(c.membersOf(r, pod), isInVpc) {
			return refuse(objects.ReasonNotAllowed, "its backend %v is left out, as it is a Pod of another namespace", ip)
		}
	}
	if homes := c.vpcsWith(r, pods, namespace, ip); len(homes) > 0 && !slices.Contains(homes, vpc) {
		return refuse(objects.ReasonNotAllowed, "its backend %v is left out, as it is in the Vpc %s, and the Service in %s", ip, homes[0], vpc)
	}
	if vpc == objects.DefaultVpc {
		return refusal{}
	}
	if _, isInside := c.networks.Find(r, vpc, ip); !isInside {
		return refuse(objects.ReasonNotAllowed, "its backend %v is left out, as it is in no Subnet of the Vpc %s", ip, vpc)
	}
	return refusal{}
}

// Each pair of a port and an endpoint costs every host a flow. A slice of up to freePairs is not counted.
const freePairs, pairBudget = 100, 50_000

// withinBudget leaves out the largest EndpointSlices of a namespace that has more pairs than its budget.
func (c *controller) withinBudget(all *derive.Table[objects.Key, *objects.EndpointSlice],
) *derive.Table[objects.Key, *objects.EndpointSlice] {
	type cost = derive.Pair[int, string]
	pairsOf := func(s *objects.EndpointSlice) int { return len(s.Spec.Ports) * len(s.Spec.Endpoints) }
	costs := derive.NewCollector[string, cost](c.engine, "cost of an EndpointSlice")
	derive.Each(all, "cost of an EndpointSlice", func(r *derive.Run, key objects.Key, s *objects.EndpointSlice) {
		if pairsOf(s) > freePairs && !c.trusted.Has(r, key.Namespace) {
			costs.Emit(r, key.Namespace, cost{Left: pairsOf(s), Right: key.Name})
		}
	})
	excess := derive.Merge(costs, func(_ string, list []cost) (names []string, _ error) {
		slices.SortFunc(list, func(a, b cost) int { return cmp.Or(cmp.Compare(a.Left, b.Left), cmp.Compare(a.Right, b.Right)) })
		total := 0
		for _, slice := range list {
			if total += slice.Left; total > pairBudget {
				names = append(names, slice.Right)
			}
		}
		return names, nil
	})
	fits := func(r *derive.Run, key objects.Key, s *objects.EndpointSlice) (*objects.EndpointSlice, bool) {
		if pairsOf(s) <= freePairs {
			return s, true
		}
		names, _ := excess.Get(r, key.Namespace)
		isOver := slices.Contains(names, key.Name)
		if isOver {
			r.Problem("it is left out, as its namespace has more than the limit of %d pairs of a port and an endpoint", pairBudget)
		}
		return s, !isOver
	}
	within := derive.Map(all, "budget for endpoints", fits)
	within.Describe(objects.Key.String)
	return within
}
