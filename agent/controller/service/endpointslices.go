package service

import (
	"cmp"
	"slices"

	"kiln/agent/controller/endpoint"
	"kiln/agent/controller/match"
	"kiln/agent/controller/owned"
	"kiln/agent/controller/podset"
	"kiln/agent/controller/status"
	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
)

// selectors is the Pods that Services ask for.
type selectors struct {
	byService *derive.Table[objects.Key, match.Query]

	hasRuntime  bool
	services    *derive.Table[objects.Key, *objects.Service]
	podRequests *podset.Requests
}

// newSelectors asks for the Pods of each Service whose selector is the controller's to follow.
func newSelectors(hasRuntime bool, services *derive.Table[objects.Key, *objects.Service], podRequests *podset.Requests) *selectors {
	ss := &selectors{hasRuntime: hasRuntime, services: services, podRequests: podRequests}
	ss.byService = derive.Map(ss.services, "Service's selector",
		func(r *derive.Run, key objects.Key, s *objects.Service) (match.Query, bool) {
			// With Kubernetes, only a plan has a Service from a manifest, and nobody makes the slices of that.
			if ss.hasRuntime && s.Origin != objects.OriginManifest || len(s.Spec.Selector) == 0 {
				return match.Query{}, false
			}
			return ss.podRequests.AskInNamespace(r, key.Namespace, objects.Selector{MatchLabels: s.Spec.Selector}), true
		})
	return ss
}

// Where Kubernetes does not, the controller makes the EndpointSlices.
const managerLabel, manager = "endpointslice.kubernetes.io/managed-by", "kiln"

// declareEndpoints makes a slice for each IP family, and each set of numbers that the Pods give the ports.
// It returns those and the slices of others, so that a backend need not go through the store first.
func (bf *backendFinder) declareEndpoints(queries *derive.Table[objects.Key, match.Query], homes *derive.Table[objects.Key, serviceVpc],
) *derive.Table[objects.Key, *objects.EndpointSlice] {
	wanted := derive.NewCollector[objects.Key, *objects.EndpointSlice](bf.engine, "EndpointSlice")
	derive.Each(queries, "EndpointSlices", func(r *derive.Run, key objects.Key, q match.Query) {
		s := bf.services.Must(r, key)
		h := homes.OrZero(r, key)
		made := map[string]*objects.EndpointSlice{}
		for _, pod := range bf.podMatches.Of(r, q) {
			m, hasPort := bf.ports.FirstMemberOf(r, pod)
			if !hasPort || m.Vpc != h.vpc || m.IsFurther {
				continue
			}
			for _, ip := range m.IPs {
				content := objects.Endpoints{AddressType: lflow.Pick(lflow.FamilyOf(ip), "IPv4", "IPv6"), Ports: portsOn(s, m)}
				name := owned.NameFor(key.Name+"-", objects.TextOf(content))
				if made[name] == nil {
					made[name] = &objects.EndpointSlice{
						Spec: content, Meta: objects.Meta{
							Name: name, Namespace: key.Namespace, Labels: map[string]string{
								objects.ServiceLabel: key.Name, managerLabel: manager,
							},
						},
					}
				}
				endpoint := objects.Endpoint{Addresses: []string{ip.String()}, NodeName: m.Node}
				if s.Spec.TrafficDistribution != "" {
					node := bf.hostLabels.OrZero(r, m.Node)
					endpoint.Zone = node.Labels[objects.ZoneLabel]
				}
				made[name].Spec.Endpoints = append(made[name].Spec.Endpoints, endpoint)
			}
		}
		for _, slice := range made {
			wanted.Emit(r, slice.Key(), slice)
		}
	})
	own := derive.Unique(wanted)
	inForce := derive.NewCollector[objects.Key, *objects.EndpointSlice](bf.engine, "EndpointSlice in force")
	status.Maintain(bf.statuses, own, bf.endpointSlices, isOwnSlice, func(s *objects.EndpointSlice) string {
		return objects.TextOf(s.Spec)
	})
	derive.Each(own, "own EndpointSlice", inForce.Emit)
	derive.Each(bf.endpointSlices, "EndpointSlice of another", func(r *derive.Run, key objects.Key, s *objects.EndpointSlice) {
		if !isOwnSlice(s) && !own.Has(r, key) {
			inForce.Emit(r, key, s)
		}
	})
	return derive.Unique(inForce)
}

func isOwnSlice(s *objects.EndpointSlice) bool {
	return s.Labels[managerLabel] == manager && s.Origin == objects.OriginAPI
}

func portsOn(s *objects.Service, pod endpoint.Member) (ports []objects.EndpointPort) {
	for _, p := range s.Spec.Ports {
		number := cmp.Or(p.TargetPort.Number, p.Port)
		if name := p.TargetPort.Name; name != "" {
			at := slices.IndexFunc(pod.Named, func(n objects.NamedPort) bool {
				return n.Name == name && n.Protocol.OrTCP() == p.Protocol.OrTCP()
			})
			if at < 0 {
				continue
			}
			number = pod.Named[at].Number
		}
		ports = append(ports, objects.EndpointPort{Name: p.Name, Protocol: p.Protocol.OrTCP(), Port: number})
	}
	return ports
}
