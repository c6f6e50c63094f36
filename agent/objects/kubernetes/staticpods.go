package kubernetes

import (
	"errors"
	"maps"
	"strings"

	"kiln/agent/objects"
	"kiln/agent/objects/embedded"
)

// A kubelet runs a static Pod whatever becomes of its mirror, and makes a deleted mirror again with another UID. So each
// host lists on its Node the static Pods that it has attached, and the store shows each as one Pod for as long as it is listed.
// No tenant can write that list, and its addresses count only as requests, like those of any annotation.

var errNoMirror = errors.New("it is a static Pod, and the API server lacks its mirror")

type staticPod struct {
	objects.StaticPod
	node string
	// stored is what the API server has under the name, if anything.
	stored *embedded.Copy
}

// staticPods is guarded by the store's mutex.
type staticPods struct {
	// lists has each Node's annotation as it was last read.
	lists map[string]string
	pods  map[objects.Key]*staticPod
}

// isMirrored reports whether the API server's Pod stands for this one. No kubelet runs a Pod with that annotation.
func (p *staticPod) isMirrored() bool {
	return p.stored != nil && p.stored.Annotations[objects.AnnotationMirror] == p.Annotations[objects.AnnotationMirror] &&
		narrow[objects.PodSpec]([]byte(p.stored.Spec)).NodeName == p.node
}

// isOverruled keeps a host from taking the place of another Pod that has a port. A Pod that comes later waits for the name.
func (p *staticPod) isOverruled() bool {
	return p.stored != nil && !p.isMirrored() && p.stored.Annotations[objects.AnnotationAllocated] != ""
}

// lacking returns the addresses that a new mirror has yet to get.
func (p *staticPod) lacking() map[string]string {
	notes := map[string]string{}
	isRefused := strings.Contains(p.stored.Status, objects.ConditionAddressAssigned)
	if p.stored.Annotations[objects.AnnotationAllocated] != "" || isRefused {
		return notes
	}
	maps.Copy(notes, p.Annotations)
	maps.DeleteFunc(notes, func(key, _ string) bool { return !objects.IsAllocation(key) })
	return notes
}

func (p *staticPod) shown() embedded.Copy {
	if p.isOverruled() {
		return *p.stored
	}
	if p.isMirrored() {
		pod := *p.stored
		pod.UID = p.UID
		pod.Created = p.Created
		pod.Annotations = maps.Clone(pod.Annotations)
		maps.Copy(pod.Annotations, p.lacking())
		return pod
	}
	return embedded.Copy{
		Kind: objects.KindPod, Spec: marshal(objects.PodSpec{NodeName: p.node, Ports: p.Ports}), Status: marshal(p.Status),
		Meta: objects.Meta{
			Namespace: p.Namespace, Name: p.Name, UID: p.UID, Created: p.Created, Labels: p.Labels, Annotations: p.Annotations,
		},
	}
}

// A delta is what to remove from the store's copy, and then to put there.
type delta struct {
	gone []objects.Key
	put  []embedded.Copy
}

// withStaticPods turns a change of one kind in the API server into that of the store's copy. s.mu is held.
func (s *Store) withStaticPods(from delta) (to delta) {
	for _, key := range from.gone {
		if key.Kind == objects.KindNode {
			s.takeStaticPods(key.Name, "", &to)
		}
		if pod := s.static.pods[key]; pod != nil {
			pod.stored = nil
			to.put = append(to.put, pod.shown())
		} else {
			to.gone = append(to.gone, key)
		}
	}
	for _, object := range from.put {
		if object.Kind == objects.KindNode {
			s.takeStaticPods(object.Name, object.Annotations[objects.AnnotationStaticPods], &to)
		}
		if pod := s.static.pods[object.Key()]; pod != nil {
			pod.stored = new(object)
			object = pod.shown()
		}
		to.put = append(to.put, object)
	}
	return to
}

func (s *Store) takeStaticPods(node, text string, to *delta) {
	before := s.static.lists[node]
	if text == before || s.OnlyNode != "" && node != s.OnlyNode {
		return
	}
	s.static.lists[node] = text
	if text == "" {
		delete(s.static.lists, node)
	}
	listed := map[objects.Key]bool{}
	for _, record := range objects.ParseStaticPods(node, text) {
		key := record.Key()
		if s.static.pods[key] == nil {
			s.static.pods[key] = &staticPod{node: node, stored: s.copyOfPod(key)}
		}
		if pod := s.static.pods[key]; pod.node == node {
			pod.StaticPod, listed[key] = record, true
			to.put = append(to.put, pod.shown())
		}
	}
	for _, record := range objects.ParseStaticPods(node, before) {
		key := record.Key()
		pod := s.static.pods[key]
		if listed[key] || pod == nil || pod.node != node {
			continue
		}
		delete(s.static.pods, key)
		if pod.stored == nil {
			to.gone = append(to.gone, key)
		} else {
			to.put = append(to.put, *pod.stored)
		}
	}
}

func (s *Store) copyOfPod(key objects.Key) *embedded.Copy {
	pod, exists := s.mirror.Snapshot().Get(key).(*objects.Pod)
	if !exists {
		return nil
	}
	return &embedded.Copy{Kind: objects.KindPod, Meta: pod.Meta, Spec: marshal(pod.Spec), Status: marshal(pod.Status)}
}

// forMirror turns a patch of a static Pod into one of today's mirror. The controller sends one
// for each new mirror, as that lacks the annotation routed, and the addresses go along.
func (s *Store) forMirror(p objects.Patch) (objects.Patch, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	pod := s.static.pods[p.Key]
	if pod == nil || pod.UID != p.UID || pod.isOverruled() {
		return p, nil
	}
	if !pod.isMirrored() {
		return p, errNoMirror
	}
	notes := pod.lacking()
	maps.Copy(notes, p.Annotations)
	p.UID, p.Annotations = pod.stored.UID, notes
	return p, nil
}
