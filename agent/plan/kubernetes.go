package plan

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"kiln/agent/objects"
	"kiln/agent/objects/manifest"
)

// doAsKubernetes fills in what the API server would for Services. One whose backends may change
// loses its slices and becomes a manifest's, for which the controller follows the selector itself.
func (m *Model) doAsKubernetes(ctx context.Context, source *objects.Source, p *Plan) error {
	all := objects.ListOf[*objects.Service](m.view(), objects.KindService)
	isRenewed := map[objects.Key]bool{}
	var pods []*objects.Pod
	for _, d := range source.Manifests {
		switch object := d.Object.(type) {
		case *objects.Service:
			old, _ := m.view().Objects.Get(object.Key()).(*objects.Service)
			if old == nil && object.IsVirtual() {
				p.Notes = append(p.Notes,
					fmt.Sprintf("%v is new, so any address or node port that it does not name is made up", object.Key()))
			}
			m.giveAddress(object, old, all)
			all = append(all, object)
			isRenewed[object.Key()] = len(object.Spec.Selector) > 0
		case *objects.Pod:
			pods = append(pods, object)
			if old := m.view().Pod(object.Namespace, object.Name); old != nil {
				pods = append(pods, old)
			}
		}
	}
	for _, s := range all {
		selects := func(pod *objects.Pod) bool {
			return pod.Namespace == s.Namespace && objects.Selector{MatchLabels: s.Spec.Selector}.Matches(pod.Labels)
		}
		if _, isProposed := isRenewed[s.Key()]; !isProposed && len(s.Spec.Selector) > 0 && slices.ContainsFunc(pods, selects) {
			isRenewed[s.Key()] = true
			source.Manifests = append(source.Manifests, objects.Declaration{Object: s, File: "the cluster"})
		}
	}
	var stale []objects.Key
	for _, slice := range m.view().Objects.List(objects.KindEndpointSlice) {
		if isRenewed[serviceOf(slice)] {
			stale = append(stale, slice.Key())
		}
	}
	return m.Objects.Remove(ctx, stale...)
}

// giveAddress keeps a Service's, or takes a free one.
func (m *Model) giveAddress(s, old *objects.Service, all []*objects.Service) {
	if old != nil && s.Spec.ClusterIP == "" && len(s.Spec.ClusterIPs) == 0 {
		s.Spec.ClusterIP, s.Spec.ClusterIPs = old.Spec.ClusterIP, old.Spec.ClusterIPs
	}
	if !s.IsVirtual() || len(s.GivenIPs()) > 0 || len(m.settings.ServiceCIDR) == 0 {
		return
	}
	isTaken := map[netip.Addr]bool{}
	for _, other := range all {
		for _, ip := range other.GivenIPs() {
			isTaken[ip] = true
		}
	}
	ip := m.settings.ServiceCIDR[0].Masked().Addr().Next()
	for isTaken[ip] {
		ip = ip.Next()
	}
	s.Spec.ClusterIP = ip.String()
}

// withNodePorts chooses those that the API server would. Without one, a Service must name its own.
func (m *Model) withNodePorts(p manifest.Proposal) manifest.Proposal {
	if !m.settings.HasRuntime && !m.hasTemplates {
		return p
	}
	isTaken := map[uint16]bool{}
	for _, s := range objects.ListOf[*objects.Service](m.view(), objects.KindService) {
		for _, port := range s.Spec.Ports {
			isTaken[port.NodePort] = true
		}
	}
	for _, d := range slices.Concat(p.Manifests, p.Invalid) {
		if s, isService := d.Object.(*objects.Service); isService {
			m.giveNodePorts(s, isTaken)
		}
	}
	p.Faults = slices.Clone(p.Faults)
	p.Invalid = slices.DeleteFunc(slices.Clone(p.Invalid), func(d objects.Declaration) bool {
		key := d.Object.Key()
		if key.Kind != objects.KindService || len(objects.Check(d.Object)) > 0 {
			return false
		}
		p.Manifests = append(slices.Clip(p.Manifests), objects.Declaration{Object: d.Object, File: d.File, Line: d.Line})
		p.Faults = slices.DeleteFunc(p.Faults, func(f manifest.Fault) bool { return strings.HasPrefix(f.Message, key.String()+": ") })
		return true
	})
	return p
}

func (m *Model) giveNodePorts(s *objects.Service, isTaken map[uint16]bool) {
	const last = 32767
	old, exists := m.view().Objects.Get(s.Key()).(*objects.Service)
	for i := range s.Spec.Ports {
		port := &s.Spec.Ports[i]
		if port.NodePort != 0 || s.Spec.Type != "NodePort" && s.Spec.Type != "LoadBalancer" {
			continue
		}
		isSame := func(was objects.ServicePort) bool { return was.Name == port.Name && was.NodePort != 0 }
		if exists && slices.ContainsFunc(old.Spec.Ports, isSame) {
			port.NodePort = old.Spec.Ports[slices.IndexFunc(old.Spec.Ports, isSame)].NodePort
			continue
		}
		for port.NodePort = last; isTaken[port.NodePort] && port.NodePort > 1; {
			port.NodePort--
		}
		isTaken[port.NodePort] = true
	}
}
