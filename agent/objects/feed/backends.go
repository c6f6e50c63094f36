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
	Address netip.AddrPort
	Node    string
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
				isReady, drains := holds(e.Conditions.Ready), e.Conditions.Terminating && holds(e.Conditions.Serving)
				if len(e.Addresses) == 0 || port.Port == 0 || !isReady && !drains {
					continue
				}
				if addr, err := netip.ParseAddr(e.Addresses[0]); err == nil && addr.Zone() == "" && addr.IsGlobalUnicast() {
					list = append(list, Backend{netip.AddrPortFrom(addr.Unmap(), port.Port), e.NodeName, !isReady})
				}
			}
			lists.Emit(r, ServicePort{objects.Key{Kind: objects.KindService, Namespace: key.Namespace, Name: slice.Labels[objects.ServiceLabel]}, port.Name}, list)
		}
	})
	return derive.Merge(lists, func(_ ServicePort, parts [][]Backend) ([]Backend, error) { return slices.Concat(parts...), nil })
}

func holds(condition *bool) bool { return condition == nil || *condition }

// Serving returns, in order, the addresses that get new connections to a VIP: of
// one Node, unless that is empty.
func Serving(backends []Backend, vip netip.Addr, node string) (addresses []netip.AddrPort) {
	for _, terminating := range []bool{false, true} {
		for _, b := range backends {
			if b.Terminating == terminating && b.Address.Addr().Is4() == vip.Is4() && (node == "" || b.Node == node) {
				addresses = append(addresses, b.Address)
			}
		}
		if len(addresses) > 0 {
			break
		}
	}
	slices.SortFunc(addresses, netip.AddrPort.Compare)
	return slices.Compact(addresses)
}
