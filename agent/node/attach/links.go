package attach

import (
	"context"
	"errors"
	"time"

	"kiln/agent/objects"
	"kiln/agent/wait"
	"kiln/ovsdb/vswitch"
)

// linkInterval also bounds how often a tenant's edits make ovs-vswitchd look over its configuration.
const linkInterval = time.Second

// A podLink is a running workload's interface, and its Pod with the annotations of that interface.
type podLink struct {
	vswitch.Interface
	pod *objects.Pod
}

func (l podLink) owner() objects.Key { return objects.PodKey(l.pod.Namespace, l.pod.Name) }

// troubles holds what is not in force, by the object that asks for it.
type troubles map[objects.Key]error

func (t troubles) add(key objects.Key, err error) {
	if err != nil && t[key] == nil {
		t[key] = err
	}
}

// keepLinks applies to the host's tunnels and to the workloads' interfaces what their objects ask for now.
func (s *Service) keepLinks(ctx context.Context, store objects.Store) {
	faults := newLasting(s.Health, linkInterval)
	defer faults.replace(nil)
	var impairer impairer
	var limiter limiter
	for pause := time.Duration(0); wait.Pause(ctx, pause); pause = linkInterval {
		view := store.View()
		h, _ := s.Host()
		if view.Objects == nil || h.Bridge == "" || s.OVS.Err() != nil {
			continue
		}
		found := troubles{}
		links := s.podLinks(view)
		impairer.apply(links, found)
		limiter.apply(h, links, found)
		edits := s.planEndpoints(view, h, found)
		edits = append(edits, s.planInheritance(view, h)...)
		edits = append(edits, s.planNodeNetworks(view, links, found)...)
		edits = append(edits, s.planMirror(h, links, found)...)
		writing, cancel := context.WithTimeout(ctx, startPatience)
		err := s.OVS.Apply(writing, edits...)
		cancel()
		if !errors.Is(err, context.Canceled) {
			found.add(objects.KindNode.Named(s.Node), err)
		}
		faults.replace(found)
	}
}

// podLinks leaves out an interface whose Pod the store has lost, so that it stays as it is.
func (s *Service) podLinks(view objects.View) (links []podLink) {
	for _, i := range s.OVS.Interfaces(podKey) {
		key := objects.KindPod.At(i.ExternalIDs[podKey])
		pod := view.Pod(key.Namespace, key.Name)
		if pod != nil && string(pod.UID) == i.ExternalIDs[versionKey] {
			links = append(links, podLink{Interface: i, pod: pod.AtPort(i.ExternalIDs[portNameKey])})
		}
	}
	return links
}

// keyIs sets a key, or with an empty value removes it.
func keyIs(key, value string) vswitch.Keys {
	if value == "" {
		return vswitch.Keys{Remove: []string{key}}
	}
	return vswitch.Keys{Set: map[string]string{key: value}}
}
