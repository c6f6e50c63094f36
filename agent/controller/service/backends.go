package service

import (
	"cmp"
	"net/netip"
	"slices"

	"kiln/agent/controller/address"
	"kiln/agent/controller/endpoint"
	"kiln/agent/controller/match"
	"kiln/agent/controller/network"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/ipam"
	"kiln/agent/objects"
	"kiln/agent/objects/feed"
)

// foreignBackends are the backends of a Service that are not its tenant's to lead to.
type foreignBackends struct {
	ips map[netip.Addr]bool
	status.Refusal
}

// podFinder holds, for each IP family, the Pods by their addresses, in whichever Vpc.
type podFinder struct {
	near *address.Ports
	far  map[bool]*derive.Index[netip.Addr, objects.Key, endpoint.FarPod]
}

func (f podFinder) at(r *derive.Run, ip netip.Addr) []objects.Key {
	return append(f.near.At(r, ip), f.far[ip.Is4()].Keys(r, ip)...)
}

// backendFinder finds the backends of Services, and their Vpcs.
type backendFinder struct {
	engine         *derive.Engine
	services       *derive.Table[objects.Key, *objects.Service]
	endpointSlices *derive.Table[objects.Key, *objects.EndpointSlice]
	farPods        *derive.Table[objects.Key, endpoint.FarPod]
	trusted        *derive.Table[string, struct{}]
	subnets        *network.Subnets
	tenancy        *address.Tenancy
	ports          *address.Ports
	hostLabels     *derive.Table[string, match.Labelled]
	statuses       *status.Writer
	podMatches     match.Answers[objects.Key]
}

func newBackendFinder(engine *derive.Engine, services *derive.Table[objects.Key, *objects.Service],
	endpointSlices *derive.Table[objects.Key, *objects.EndpointSlice], farPods *derive.Table[objects.Key, endpoint.FarPod],
	trusted *derive.Table[string, struct{}], subnets *network.Subnets, tenancy *address.Tenancy, ports *address.Ports,
	hostLabels *derive.Table[string, match.Labelled], statuses *status.Writer, podMatches match.Answers[objects.Key],
) *backendFinder {
	return &backendFinder{
		engine: engine, services: services, endpointSlices: endpointSlices, farPods: farPods, trusted: trusted, subnets: subnets,
		tenancy: tenancy, ports: ports, hostLabels: hostLabels, statuses: statuses, podMatches: podMatches,
	}
}

func (bf *backendFinder) newPodFinder() podFinder {
	f := podFinder{
		near: bf.ports,
		far:  map[bool]*derive.Index[netip.Addr, objects.Key, endpoint.FarPod]{},
	}
	for _, is4 := range []bool{true, false} {
		f.far[is4] = derive.NewIndex(bf.farPods, func(_ objects.Key, far endpoint.FarPod) (netip.Addr, bool) {
			ip := cmp.Or(ipam.OfFamily(far.Running, is4), ipam.OfFamily(far.Ports[0].IPs, is4))
			return ip, ip.IsValid()
		})
	}
	return f
}

// declareForeignBackends has an entry for each Service that has any.
func (bf *backendFinder) declareForeignBackends(services *derive.Table[objects.Key, service],
	backends *derive.Table[feed.ServicePort, []feed.Backend],
	pods podFinder,
) *derive.Table[objects.Key, foreignBackends] {
	return derive.Map(services, "stray backends", func(r *derive.Run, key objects.Key, v service) (found foreignBackends, _ bool) {
		if v.IsRefused() || bf.trusted.Has(r, key.Namespace) {
			return found, false
		}
		s := bf.services.Must(r, key)
		found.ips = map[netip.Addr]bool{}
		for _, port := range s.Spec.Ports {
			list := backends.OrZero(r, feed.ServicePort{Service: key, Name: port.Name})
			for _, b := range list {
				ip := b.Address.Addr()
				if _, isChecked := found.ips[ip]; !isChecked {
					refused := bf.checkBackend(r, pods, key.Namespace, v.vpc, ip)
					found.ips[ip] = refused.IsRefused()
					found.Refusal = cmp.Or(found.Refusal, refused)
				}
			}
		}
		return found, found.IsRefused()
	})
}

// checkBackend lets the default Vpc reach to the hosts and beyond, as the API server's own Service needs.
func (bf *backendFinder) checkBackend(r *derive.Run, pods podFinder, namespace, vpc string, ip netip.Addr) status.Refusal {
	for _, pod := range pods.at(r, ip) {
		isInVpc := func(m endpoint.Member) bool { return m.Vpc == vpc }
		if pod.Namespace != namespace && slices.ContainsFunc(bf.ports.MembersOf(r, pod), isInVpc) {
			return status.Refuse(objects.ReasonNotAllowed, "its backend %v is left out, as it is a Pod of another namespace", ip)
		}
	}
	if homes := bf.vpcsWith(r, pods, namespace, ip); len(homes) > 0 && !slices.Contains(homes, vpc) {
		return status.Refuse(objects.ReasonNotAllowed, "its backend %v is left out, as it is in the Vpc %s, and the Service in %s", ip,
			homes[0], vpc)
	}
	if vpc == objects.DefaultVpc {
		return status.Refusal{}
	}
	if _, isInside := bf.subnets.Networks.Find(r, vpc, ip); !isInside {
		return status.Refuse(objects.ReasonNotAllowed, "its backend %v is left out, as it is in no Subnet of the Vpc %s", ip, vpc)
	}
	return status.Refusal{}
}

// Each pair of a port and an endpoint costs every host a flow. A slice of up to freePairs is not counted.
const freePairs, pairBudget = 100, 50_000

// withinBudget leaves out the largest EndpointSlices of a namespace that has more pairs than its budget.
func (bf *backendFinder) withinBudget(all *derive.Table[objects.Key, *objects.EndpointSlice],
) *derive.Table[objects.Key, *objects.EndpointSlice] {
	type cost = derive.Pair[int, string]
	pairsOf := func(s *objects.EndpointSlice) int { return len(s.Spec.Ports) * len(s.Spec.Endpoints) }
	costs := derive.NewCollector[string, cost](bf.engine, "cost of an EndpointSlice")
	derive.Each(all, "cost of an EndpointSlice", func(r *derive.Run, key objects.Key, s *objects.EndpointSlice) {
		if pairsOf(s) > freePairs && !bf.trusted.Has(r, key.Namespace) {
			costs.Emit(r, key.Namespace, cost{Left: pairsOf(s), Right: key.Name})
		}
	})
	excess := derive.Merge(costs, func(_ string, list []cost) (names []string, _ error) {
		slices.SortFunc(list, func(a, b cost) int { return cmp.Or(cmp.Compare(a.Left, b.Left), cmp.Compare(a.Right, b.Right)) })
		total := 0
		for _, slice := range list {
			total += slice.Left
			if total > pairBudget {
				names = append(names, slice.Right)
			}
		}
		return names, nil
	})
	fits := func(r *derive.Run, key objects.Key, s *objects.EndpointSlice) (*objects.EndpointSlice, bool) {
		if pairsOf(s) <= freePairs {
			return s, true
		}
		names := excess.OrZero(r, key.Namespace)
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
