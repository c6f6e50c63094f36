package plan

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"kiln/agent/objects"
	"kiln/agent/reach"
)

func (m *Model) applyObjects(ctx context.Context, change Change, p *Plan) error {
	m.pods = nil
	if len(change.LeftOut) > 0 {
		p.Notes = append(p.Notes, "left out, as they are not kiln's: "+reach.Shorten(change.LeftOut))
	}
	if change.IsDeletion {
		return m.remove(ctx, m.deletions(change, p))
	}
	change.BuiltIn = m.builtIn
	source := change.Source
	source.Manifests = slices.Concat(source.Manifests, m.fromTemplates(change, p))
	if change.Prunes {
		keys := m.pruned(change)
		refuseBlank(change, keys, p)
		err := m.remove(ctx, keys)
		if err != nil {
			return err
		}
	}
	m.schedule(source.Manifests)
	m.noteLostLabels(change.Manifests, p)
	if m.settings.HasRuntime {
		if err := m.doAsKubernetes(ctx, &source, p); err != nil {
			return err
		}
	}
	return m.Objects.Override(ctx, &source)
}

// remove also does what follows in a cluster: a Namespace takes its objects along, and a Service its slices.
func (m *Model) remove(ctx context.Context, keys []objects.Key) error {
	if !m.settings.HasRuntime || len(keys) == 0 {
		return m.Objects.Remove(ctx, keys...)
	}
	isRemoved := map[objects.Key]bool{}
	for _, key := range keys {
		isRemoved[key] = true
	}
	for c := range m.view().Objects.Changes(nil) {
		if isRemoved[objects.KindNamespace.Named(c.Key.Namespace)] || c.Object != nil && isRemoved[serviceOf(c.Object)] {
			keys = append(keys, c.Key)
		}
	}
	return m.Objects.Remove(ctx, keys...)
}

// serviceOf returns that of an EndpointSlice.
func serviceOf(object objects.Object) objects.Key {
	if object.Key().Kind != objects.KindEndpointSlice {
		return objects.Key{}
	}
	return objects.Key{Kind: objects.KindService, Namespace: object.Key().Namespace, Name: object.Metadata().Labels[objects.ServiceLabel]}
}

func (m *Model) deletions(change Change, p *Plan) (keys []objects.Key) {
	for _, d := range slices.Concat(change.Manifests, change.Invalid) {
		if m.view().Objects.Get(d.Object.Key()) == nil {
			p.Notes = append(p.Notes, fmt.Sprintf("%v does not exist", d.Object.Key()))
		}
		keys = append(keys, d.Object.Key())
	}
	for _, d := range change.Templates {
		for _, pod := range m.podsOf(d) {
			keys = append(keys, pod.Key())
		}
	}
	return keys
}

// pruned keeps all while a file is broken, as a host would keep that file's objects.
func (m *Model) pruned(change Change) (keys []objects.Key) {
	if len(change.BrokenFiles) > 0 || change.Unreadable {
		return nil
	}
	isKept := map[objects.Key]bool{}
	for _, d := range slices.Concat(change.Manifests, change.Invalid) {
		isKept[d.Object.Key()] = true
	}
	for _, t := range change.Templates {
		isKept[t.Object.Key()] = true
	}
	for _, object := range change.BuiltIn {
		isKept[object.Key()] = true
	}
	for c := range m.view().Objects.Changes(nil) {
		if c.Object != nil && c.Object.Metadata().Origin == objects.OriginManifest && !isKept[c.Key] {
			keys = append(keys, c.Key)
		}
	}
	return keys
}

// refuseBlank is for what a host would keep. A plan cannot tell which objects those are, as it does not know their former files.
func refuseBlank(change Change, pruned []objects.Key, p *Plan) {
	const message = "it is empty, so the hosts would keep its objects, which this plan deletes: remove the file, or write a comment into it"
	for _, place := range change.Blank {
		if len(pruned) > 0 && filepath.Ext(place) != "" && place != "." {
			p.Refused = append(p.Refused, Refusal{Object: place, Message: message})
		}
	}
}

// schedule gives each Pod a Node: the one that it is on, or else the first.
func (m *Model) schedule(list []objects.Declaration) {
	var nodes []*objects.Node
	for _, d := range list {
		pod, isPod := d.Object.(*objects.Pod)
		if !isPod || pod.Spec.NodeName != "" {
			continue
		}
		if nodes == nil {
			nodes = objects.ListOf[*objects.Node](m.view(), objects.KindNode)
		}
		if old := m.view().Pod(pod.Namespace, pod.Name); old != nil {
			pod.Spec.NodeName = old.Spec.NodeName
		} else if len(nodes) > 0 {
			pod.Spec.NodeName = nodes[0].Name
		}
	}
}
