package controller

import (
	"cmp"
	"maps"
	"slices"

	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/datapath/lflow"
)

// The controller makes two kinds of object: IPs, and where Kubernetes does not, EndpointSlices.
const managerLabel, manager = "endpointslice.kubernetes.io/managed-by", "kiln"

func (c *controller) declareIPs() {
	wanted := c.wantedIPs
	holdings := c.holdings
	if c.IsManager {
		// For a gateway's port, the IP is the record.
		holdings = derive.Map(c.assignments, "assigned", func(_ *derive.Run, _ objects.Key, a assignment) (holding, bool) {
			return holding{subnet: a.port.Subnet, mac: a.port.MAC, ips: a.ips(), written: true}, a.reason == ""
		})
	}
	derive.Each(holdings, "IP", func(r *derive.Run, key objects.Key, h holding) {
		object, _ := c.clients.Get(r, key)
		spec := objects.IPSpec{PodName: key.Name, Namespace: key.Namespace, Subnet: h.subnet, NodeName: key.Name, IPAddress: objects.JoinAddrs(h.ips), MACAddress: h.mac.String()}
		spec.V4IPAddress, spec.V6IPAddress = objects.JoinAddrs(inFamily(h.ips, lflow.IPv4)), objects.JoinAddrs(inFamily(h.ips, lflow.IPv6))
		if pod, ok := object.(*objects.Pod); ok {
			if spec.NodeName = pod.Spec.NodeName; pod.Annotations[objects.AnnotationStatefulSet] != "" {
				spec.PodType = string(objects.KindStatefulSet)
			}
		}
		if pod, ok := object.(*objects.Pod); ok {
			spec.PodName, spec.BGP = pod.Name, c.announcementOf(r, &pod.Meta, h.subnet)
			spec.Record = c.recordOf(r, pod)
		}
		for family, into := range map[lflow.Family]*string{lflow.IPv4: &spec.V4WayOut, lflow.IPv6: &spec.V6WayOut} {
			if e, ok := c.exits.Get(r, sender{key, family}); ok {
				*into = pathOf(e.key)
			}
		}
		labels := map[string]string{"ovn.kubernetes.io/subnet": h.subnet, "ovn.kubernetes.io/node-name": spec.NodeName}
		if spec.V4WayOut+spec.V6WayOut+spec.BGP != "" || spec.Record != nil {
			labels[objects.EdgeLabel] = "true"
		}
		const longestLabel = 63
		maps.DeleteFunc(labels, func(_, value string) bool { return len(value) > longestLabel })
		if ip := (&objects.IP{Meta: objects.Meta{Name: object.PortName(), Labels: labels}, Spec: spec}); h.isCertain() {
			wanted.Emit(r, ip.Key(), ip)
		}
	})
	keepMade(c, derive.Unique(wanted), c.ips, func(*objects.IP) bool { return true }, func(ip *objects.IP) string { return textOf(ip.Spec) + textOf(ip.Labels) })
}

// recordOf returns what a gateway's port needs in order to have its addresses again.
func (c *controller) recordOf(r *derive.Run, pod *objects.Pod) map[string]string {
	if pod.Router == "" {
		return nil
	}
	a, _ := c.assignments.Get(r, pod.Key())
	if a.reason != "" {
		return nil
	}
	record := a.port.Annotations()
	record[uidKey] = string(pod.UID)
	return record
}

// keepMade makes the objects that are wanted, and removes the others that are the controller's.
func keepMade[T objects.Object](c *controller, wanted, present *derive.Table[objects.Key, T], isOurs func(T) bool, content func(T) string) {
	if c.isZone() {
		return
	}
	derive.Each(wanted, "wanted object", func(r *derive.Run, key objects.Key, want T) {
		if have, exists := present.Get(r, key); !exists {
			c.wantedPatches.Emit(r, key, objects.Patch{Key: key, Put: want})
		} else if content(have) != content(want) && isOurs(have) {
			c.wantedPatches.Emit(r, key, objects.Patch{Key: key, UID: have.Metadata().UID, Put: want})
		}
	})
	derive.Each(present, "unwanted object", func(r *derive.Run, key objects.Key, have T) {
		if isOurs(have) && !wanted.Has(r, key) {
			c.wantedPatches.Emit(r, key, objects.Patch{Key: key, UID: have.Metadata().UID, Remove: true})
		}
	})
}

// askForEndpoints returns the query of each Service whose selector is the controller's to follow.
func (c *controller) askForEndpoints() *derive.Table[objects.Key, query] {
	return derive.Map(c.services, "Service's selector", func(r *derive.Run, key objects.Key, s *objects.Service) (query, bool) {
		if c.hasRuntime || len(s.Spec.Selector) == 0 {
			return query{}, false
		}
		return c.podMatcher.ask(r, key.Namespace, objects.Selector{MatchLabels: s.Spec.Selector}), true
	})
}

// declareEndpoints makes a slice for each IP family, and each set of numbers that the Pods give the ports.
// It returns those and the slices of others, so that a backend need not go through the store first.
func (c *controller) declareEndpoints(queries *derive.Table[objects.Key, query], homes *derive.Table[objects.Key, home],
) *derive.Table[objects.Key, *objects.EndpointSlice] {
	wanted := derive.NewCollector[objects.Key, *objects.EndpointSlice](c.engine, "EndpointSlice")
	derive.Each(queries, "EndpointSlices", func(r *derive.Run, key objects.Key, q query) {
		s, _ := c.services.Get(r, key)
		h, _ := homes.Get(r, key)
		made := map[string]*objects.EndpointSlice{}
		for _, match := range c.podMatches.Keys(r, q) {
			m := append(c.membersOf(r, match.Right), member{})[0]
			for _, ip := range m.ips {
				content := objects.Endpoints{AddressType: lflow.Pick(lflow.FamilyOf(ip), "IPv4", "IPv6"), Ports: portsOn(s, m)}
				name := nameFor(key.Name+"-", textOf(content))
				if m.vpc != h.vpc || m.isFurther {
					continue
				} else if made[name] == nil {
					made[name] = &objects.EndpointSlice{Spec: content, Meta: objects.Meta{Name: name, Namespace: key.Namespace, Labels: map[string]string{objects.ServiceLabel: key.Name, managerLabel: manager}}}
				}
				endpoint := objects.Endpoint{Addresses: []string{ip.String()}, NodeName: m.node}
				if s.Spec.TrafficDistribution != "" {
					node, _ := c.hostLabels.Get(r, m.node)
					endpoint.Zone = node.labels[objects.ZoneLabel]
				}
				made[name].Spec.Endpoints = append(made[name].Spec.Endpoints, endpoint)
			}
		}
		for _, slice := range made {
			wanted.Emit(r, slice.Key(), slice)
		}
	})
	own, inForce := derive.Unique(wanted), derive.NewCollector[objects.Key, *objects.EndpointSlice](c.engine, "EndpointSlice in force")
	keepMade(c, own, c.slices, isOwnSlice, func(s *objects.EndpointSlice) string { return textOf(s.Spec) })
	derive.Each(own, "own EndpointSlice", inForce.Emit)
	derive.Each(c.slices, "EndpointSlice of another", func(r *derive.Run, key objects.Key, s *objects.EndpointSlice) {
		if !isOwnSlice(s) && !own.Has(r, key) {
			inForce.Emit(r, key, s)
		}
	})
	return derive.Unique(inForce)
}

func isOwnSlice(s *objects.EndpointSlice) bool {
	return s.Labels[managerLabel] == manager && s.Origin == objects.OriginAPI
}

func portsOn(s *objects.Service, pod member) (ports []objects.EndpointPort) {
	for _, p := range s.Spec.Ports {
		number := cmp.Or(p.TargetPort.Number, p.Port)
		if name := p.TargetPort.Name; name != "" {
			at := slices.IndexFunc(pod.named, func(n objects.NamedPort) bool { return n.Name == name && n.Protocol.OrTCP() == p.Protocol.OrTCP() })
			if at < 0 {
				continue
			}
			number = pod.named[at].Number
		}
		ports = append(ports, objects.EndpointPort{Name: p.Name, Protocol: p.Protocol.OrTCP(), Port: number})
	}
	return ports
}
