package service

import (
	"net/netip"
	"slices"

	"kiln/agent/controller/balancer"
	"kiln/agent/controller/network"
	"kiln/agent/controller/owned"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/agent/objects/feed"
)

// probeBudget is how many ports of backends a namespace may have probed. Each costs its host's agent a few packets a second.
const probeBudget = 256

// A probing is how a Service's backends are probed, or why they are not.
type probing struct {
	probes map[netip.Addr]owned.Probe
	// subnets are those in which it needs an address to probe from.
	subnets []string
	status.Refusal
}

// leavesOut is true for a backend that an EndpointSlice still lists, and whose Pod is gone.
func (p probing) leavesOut(b feed.Backend, protocol objects.Protocol) bool {
	_, isProbed := p.probes[b.Address.Addr()]
	return len(p.probes) > 0 && !isProbed && protocol != "SCTP"
}

// of returns the probes of one load balancer, which may be for a few of the backends.
func (p probing) of(lists [][]feed.Backend) map[netip.Addr]owned.Probe {
	if len(p.probes) == 0 {
		return nil
	}
	own := map[netip.Addr]owned.Probe{}
	for _, b := range slices.Concat(lists...) {
		own[b.Address.Addr()] = p.probes[b.Address.Addr()]
	}
	return own
}

type probeWish struct {
	backends []balancer.Backend
	cost     int
	status.Refusal
}

type probeBid struct {
	network.NameClaim
	cost int
}

// declareProbes has an entry for each Service that asks for probes.
func (sv *serving) declareProbes(admitted *derive.Table[objects.Key, service], backends *derive.Table[feed.ServicePort, []feed.Backend],
	strays *derive.Table[objects.Key, foreignBackends],
) *derive.Table[objects.Key, probing] {
	bids := derive.NewCollector[string, probeBid](sv.engine, "cost of probes")
	wishes := derive.Map(derive.Distinct(sv.askForProbes), "Service's backends to probe",
		func(r *derive.Run, key objects.Key, _ struct{}) (probeWish, bool) {
			s := sv.services.Must(r, key)
			if refused := sv.checkProbes(s); refused.IsRefused() {
				return probeWish{Refusal: refused}, true
			}
			w := sv.findProbed(r, s, admitted.Must(r, key).vpc, backends, strays.OrZero(r, key))
			if !sv.trusted.Has(r, key.Namespace) {
				isNew := len(sv.records.Annotated.OrZero(r, key).Probed) == 0
				claim := network.NameClaim{IsNew: isNew, Seniority: status.Seniority{Key: key, Created: s.Created}}
				bids.Emit(r, key.Namespace, probeBid{NameClaim: claim, cost: w.cost})
			}
			return w, true
		})
	excess := derive.Merge(bids, overBudget)
	probes := derive.Map(wishes, "Service's probes", func(r *derive.Run, key objects.Key, w probeWish) (probing, bool) {
		if w.IsRefused() {
			return probing{Refusal: w.Refusal}, true
		}
		if excess.OrZero(r, key.Namespace)[key] {
			const format = "no backend is probed, as its %d ports of backends would take its namespace over the limit of %d"
			return probing{Refusal: status.Refuse(objects.ReasonNotAllowed, format, w.cost, probeBudget)}, true
		}
		found := sv.rules.Probe(r, w.backends)
		p := probing{subnets: found.Subnets, Refusal: found.Flaw}
		if found.Obstacle != "" {
			p.Refusal = status.Refuse(objects.ReasonInvalidRequest, "%s", found.Obstacle)
		}
		// It serves unprobed until each backend has a source.
		if len(found.Probes)+found.Dead == len(w.backends) {
			p.probes = found.Probes
		}
		if len(p.probes) > 0 && sv.hostsChoose(r, sv.services.Must(r, key), p.subnets) {
			r.Notice("clients that come by a host still get failed backends, as a traffic policy is Local or a backend is on an underlay")
		}
		return p, true
	})
	probes.Describe(objects.Key.String)
	return probes
}

// hostsChoose reports whether hosts, which know of no probes, pick the backends at a Service's node ports and external addresses.
func (sv *serving) hostsChoose(r *derive.Run, s *objects.Service, subnets []string) bool {
	if s.Spec.Type != "NodePort" && s.Spec.Type != "LoadBalancer" && len(s.Spec.ExternalIPs) == 0 {
		return false
	}
	isBehindRouter := func(name string) bool {
		l, isInForce := sv.rules.Subnets.Layouts.Get(r, name)
		return isInForce && !l.LeadsOutByHosts()
	}
	isLocal := s.Spec.ExternalTrafficPolicy == "Local" || s.Spec.InternalTrafficPolicy == "Local"
	return isLocal || slices.ContainsFunc(subnets, isBehindRouter)
}

func (sv *serving) checkProbes(s *objects.Service) status.Refusal {
	const field = objects.AnnotationHealthCheck
	if wish := s.Annotations[field]; wish != "true" {
		return status.Refuse(objects.ReasonInvalidRequest, "%.40q is neither true nor false, so no backend is probed", wish).At(field)
	}
	if sv.site.IsSplit() {
		return status.Refuse(objects.ReasonNotInZones, "no backend is probed, as a zone cannot probe those of others").At(field)
	}
	return status.Refusal{}
}

// findProbed leaves out strays, so a tenant has no Pod of another probed.
func (sv *serving) findProbed(r *derive.Run, s *objects.Service, vpc string, backends *derive.Table[feed.ServicePort, []feed.Backend],
	stray foreignBackends,
) (w probeWish) {
	if vpc == "" || !s.IsVirtual() && !s.AsksForVips() {
		return w
	}
	seen := map[netip.Addr]bool{}
	for _, port := range s.Spec.Ports {
		if port.Protocol == "SCTP" {
			continue
		}
		for _, b := range backends.OrZero(r, feed.ServicePort{Service: s.Key(), Name: port.Name}) {
			ip := b.Address.Addr()
			if stray.ips[ip] {
				continue
			}
			w.cost++
			if seen[ip] {
				continue
			}
			seen[ip] = true
			if found, exists := sv.rules.BackendAt(r, vpc, ip); exists {
				w.backends = append(w.backends, found)
			}
		}
	}
	return w
}

// overBudget serves first the Services that are probed already, and then the oldest.
func overBudget(_ string, bids []probeBid) (map[objects.Key]bool, error) {
	slices.SortFunc(bids, func(a, b probeBid) int { return a.Compare(b.NameClaim) })
	over := map[objects.Key]bool{}
	total := 0
	for _, bid := range bids {
		if total+bid.cost > probeBudget {
			over[bid.Key] = true
		} else {
			total += bid.cost
		}
	}
	return over, nil
}
