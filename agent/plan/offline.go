package plan

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"kiln/agent/controller"
	"kiln/agent/objects"
	"kiln/agent/objects/embedded"
	"kiln/agent/objects/manifest"
	"kiln/agent/reach"
)

// Networks are the settings of those names.
type Networks struct{ Pod, Join, Service []netip.Prefix }

// Offline returns the model of a cluster that has only some manifests, with notes on what it has made up.
// The stand-ins for Pods are also for those that a later proposal speaks of.
func Offline(ctx context.Context, networks Networks, first manifest.Proposal, later ...manifest.Proposal) (*Model, []string, error) {
	settings := Settings{Settings: controller.Settings{ServiceCIDR: networks.Service}}
	m := NewModel(settings, reach.Network{Objects: embedded.NewSketch(nil).View().Objects})
	var all []objects.Object
	for _, p := range append(later, first) {
		m.hasTemplates = m.hasTemplates || len(p.Templates) > 0
		for _, d := range slices.Concat(p.Manifests, p.Invalid) {
			all = append(all, d.Object)
		}
		for _, t := range p.Templates {
			all = append(all, t.Object)
		}
	}
	first = m.withNodePorts(first)
	standIns := standInsFor(all)
	m.builtIn = slices.Concat(controller.BuiltIn(networks.Pod, networks.Join), standIns, nodesFor(slices.Concat(all, standIns)))
	var notes, names []string
	for _, object := range standIns {
		if object.Key().Kind == objects.KindPod {
			names = append(names, object.Key().Path())
		}
	}
	if len(names) > 0 {
		notes = append(notes, "these stand in for Pods that the manifests speak of and lack: "+reach.Shorten(names))
	}
	err := m.Objects.Override(ctx, &objects.Source{BuiltIn: m.builtIn})
	if err == nil {
		err = m.applyObjects(ctx, Change{Proposal: first}, new(Plan))
	}
	for _, f := range first.Faults {
		notes = append(notes, fmt.Sprint("not in force from the start: ", f))
	}
	return m, notes, err
}

const anyNode = "any"

// nodesFor returns those that the manifests have or that Pods name, or else one. Each has every physical network.
func nodesFor(all []objects.Object) (nodes []objects.Object) {
	labels := map[string]map[string]string{}
	providers := map[string]string{}
	for _, object := range all {
		switch o := object.(type) {
		case *objects.Node:
			if o.Annotations[objects.AnnotationHybridMAC] == "" {
				labels[o.Name] = o.Labels
			}
		case *objects.Pod:
			if _, isKnown := labels[o.Spec.NodeName]; !isKnown && o.Spec.NodeName != "" {
				labels[o.Spec.NodeName] = nil
			}
		case *objects.Vlan:
			providers[cmp.Or(o.Spec.Provider, o.Spec.OldProvider)] = ""
		}
	}
	if len(labels) == 0 {
		labels[anyNode] = nil
	}
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		notes := map[string]string{
			objects.AnnotationChassis: name, objects.AnnotationProviders: objects.TextOf(providers), objects.AnnotationKeepsClients: "true",
		}
		nodes = append(nodes, &objects.Node{Meta: objects.Meta{Name: name, Labels: labels[name], Annotations: notes}})
	}
	return nodes
}
