package feed

import (
	"fmt"
	"net/netip"
	"slices"

	"kiln/agent/derive"
	"kiln/agent/objects"
)

// A ServicePort is a Service and the name of one of its ports.
type ServicePort struct {
	Service objects.Key
	Name    string
}

// A Backend is one place that serves a ServicePort.
type Backend struct {
	Address    netip.AddrPort
	Node, Zone string
	// ForNodes and ForZones are those whose clients it is meant for.
	ForNodes, ForZones []objects.Named
	// Terminating means that it serves only while no other is ready.
	Terminating bool
}

// Backends returns those of each port that can serve, from the EndpointSlices.
func Backends(f *Feed, slicesOf *derive.Table[objects.Key, *objects.EndpointSlice]) *derive.Table[ServicePort, []Backend] {
	lists := derive.NewCollector[ServicePort, []Backend](f.engine, "backends")
	derive.Each(slicesOf, "backends", func(r *derive.Run, key objects.Key, slice *objects.EndpointSlice) {
		for i, port := range slice.Spec.Ports {
			if len(slice.Flaws) > 0 && slice.Lacks(fmt.Sprintf("ports[%d]", i)) {
				continue
			}
			var list []Backend
			for j, e := range slice.Spec.Endpoints {
				if len(slice.Flaws) > 0 && slice.Lacks(fmt.Sprintf("endpoints[%d]", j)) {
					continue
				}
				isReady := holds(e.Conditions.Ready)
				drains := e.Conditions.Terminating && holds(e.Conditions.Serving)
				if len(e.Addresses) == 0 || port.Port == 0 || !isReady && !drains {
					continue
				}
				if addr, err := netip.ParseAddr(e.Addresses[0]); err == nil && addr.Zone() == "" && addr.IsGlobalUnicast() {
					list = append(list, Backend{
						Address: netip.AddrPortFrom(addr.Unmap(), port.Port), Node: e.NodeName, Zone: e.Zone,
						ForNodes: e.Hints.ForNodes, ForZones: e.Hints.ForZones, Terminating: !isReady,
					})
				}
			}
			lists.Emit(r, ServicePort{
				objects.Key{Kind: objects.KindService, Namespace: key.Namespace, Name: slice.Labels[objects.ServiceLabel]}, port.Name,
			}, list)
		}
	})
	return derive.Merge(lists, func(_ ServicePort, parts [][]Backend) ([]Backend, error) { return slices.Concat(parts...), nil })
}

func holds(condition *bool) bool { return condition == nil || *condition }
