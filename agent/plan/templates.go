package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"kiln/agent/objects"
	"kiln/agent/objects/manifest"
	"kiln/agent/reach"
)

// podsOf returns those that a template's selector finds, or without one those with all of its labels.
func (m *Model) podsOf(t manifest.Template) []*objects.Pod {
	meta := t.Object.Metadata()
	if m.pods == nil {
		m.pods = map[string][]*objects.Pod{}
		for _, pod := range objects.ListOf[*objects.Pod](m.view(), objects.KindPod) {
			m.pods[pod.Namespace] = append(m.pods[pod.Namespace], pod)
		}
	}
	return slices.DeleteFunc(slices.Clone(m.pods[meta.Namespace]), func(pod *objects.Pod) bool {
		if t.Selector != nil {
			return !t.Selector.Matches(pod.Labels)
		}
		return len(meta.Labels) == 0 || !objects.Selector{MatchLabels: meta.Labels}.Matches(pod.Labels)
	})
}

// fromTemplates edits the Pods of each, as if they were rolled out in place. One stands in for a template that has none.
func (m *Model) fromTemplates(change Change, p *Plan) (list []objects.Declaration) {
	var standIns []string
	for _, t := range change.Templates {
		wanted := t.Object.(*objects.Pod)
		running := m.podsOf(t)
		switch {
		case wanted.Spec.HostNetwork:
		case m.builtIn != nil || len(running) == 0:
			list = append(list, t.Declaration)
			standIns = append(standIns, wanted.Key().Path())
		case t.Selector != nil:
			var edited []objects.Declaration
			for _, pod := range running {
				if next, differs := rolledOut(pod, wanted); differs {
					edited = append(edited, objects.Declaration{Object: next, File: t.File, Line: t.Line})
				}
			}
			m.noteLostLabels(edited[:min(len(edited), 1)], p)
			list = append(list, edited...)
		}
	}
	if len(standIns) > 0 {
		p.Notes = append(p.Notes, "one Pod stands for all of each template: "+reach.Shorten(standIns))
	}
	return list
}

func rolledOut(pod, template *objects.Pod) (_ *objects.Pod, differs bool) {
	next := *pod
	next.Labels = maps.Collect(maps.All(template.Labels))
	for key, value := range pod.Labels {
		if isKubernetesOwn(key) {
			next.Labels[key] = value
		}
	}
	next.Annotations = maps.Collect(maps.All(pod.Annotations))
	maps.Copy(next.Annotations, template.Annotations)
	next.Spec.Ports = template.Spec.Ports
	isSamePort := func(a, b objects.NamedPort) bool { return a.Name == b.Name && a.Number == b.Number }
	isSame := maps.Equal(next.Labels, pod.Labels) && maps.Equal(next.Annotations, pod.Annotations) &&
		slices.EqualFunc(next.Spec.Ports, pod.Spec.Ports, isSamePort)
	return &next, !isSame
}

// isKubernetesOwn reports whether Kubernetes adds a label by itself.
func isKubernetesOwn(key string) bool {
	domain, _, _ := strings.Cut(key, "/")
	bare := []string{"pod-template-hash", "controller-revision-hash", "pod-template-generation", "job-name", "controller-uid"}
	return slices.Contains(bare, key) || strings.HasSuffix(domain, "kubernetes.io") && domain != "app.kubernetes.io"
}

// noteLostLabels is for Kubernetes, where nothing tells who has set a label.
func (m *Model) noteLostLabels(list []objects.Declaration, p *Plan) {
	selectable := []objects.Kind{objects.KindPod, objects.KindNamespace, objects.KindNode}
	for _, d := range list {
		old := m.view().Objects.Get(d.Object.Key())
		if old == nil || !m.settings.HasRuntime || !slices.Contains(selectable, old.Key().Kind) {
			continue
		}
		lost := slices.DeleteFunc(slices.Sorted(maps.Keys(old.Metadata().Labels)), func(key string) bool {
			_, isKept := d.Object.Metadata().Labels[key]
			return isKept || key == objects.NameLabel
		})
		if len(lost) > 0 {
			const format = "%v is planned without its labels %s. If another has set those, they would stay"
			p.Notes = append(p.Notes, fmt.Sprintf(format, old.Key(), reach.Shorten(lost)))
		}
	}
}
