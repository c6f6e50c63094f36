package attach

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"kiln/agent/objects"
	"kiln/agent/wait"
	"kiln/ovsdb/vswitch"
)

const (
	// staticKey holds an objects.StaticPod on each of its interfaces, so that it lasts as long as the workload.
	staticKey = "kiln/static-pod"
	// Whoever may edit a mirror must not fill the Node's annotations, of which Kubernetes takes 256 KiB.
	mostPerStaticPod, mostForStaticPods = 8 << 10, 128 << 10
)

// staticRecordOf returns nothing for a Pod that is not static.
func staticRecordOf(pod *objects.Pod) (string, error) {
	record, isStatic := pod.AsStatic()
	if !isStatic {
		return "", nil
	}
	text, err := json.Marshal(record, json.Deterministic(true))
	if err != nil {
		return "", err
	}
	if len(text) > mostPerStaticPod {
		return "", fmt.Errorf("its labels and annotations have more than the limit of %d bytes", mostPerStaticPod)
	}
	return string(text), nil
}

// keepStaticPodsListed tells the cluster which static Pods run here, as their mirrors may go at any time.
func (s *Service) keepStaticPodsListed(ctx context.Context, store objects.Store) {
	faults := newLasting(s.Health, collectInterval)
	defer faults.replace(nil)
	for wait.For(ctx, s.plugged, time.Now().Add(time.Second)) {
		faults.replace(s.listStaticPods(ctx, store))
	}
}

func (s *Service) listStaticPods(ctx context.Context, store objects.Store) map[objects.Key]error {
	view := store.View()
	own := view.Node(s.Node)
	if !view.Current || own == nil || s.OVS.Err() != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, startPatience)
	defer cancel()
	records, troubles := map[objects.Key]string{}, map[objects.Key]error{}
	for _, i := range s.OVS.Interfaces(podKey) {
		key := objects.KindPod.At(i.ExternalIDs[podKey])
		text, err := s.refreshStaticPod(ctx, i, view.Pod(key.Namespace, key.Name))
		// Its interfaces agree, except for a moment. The choice must not depend on their order.
		if text != "" {
			records[key] = max(records[key], text)
		}
		if err != nil {
			troubles[key] = err
		}
	}
	// The interfaces that were read may be those of a connection that has ended since.
	if s.OVS.Err() != nil {
		return nil
	}
	var entries []string
	size := 0
	for _, key := range slices.SortedFunc(maps.Keys(records), objects.Key.Compare) {
		size += len(records[key])
		if size > mostForStaticPods {
			troubles[key] = errors.New("the Node has no room to list it")
			continue
		}
		entries = append(entries, records[key])
	}
	list := ""
	if len(entries) > 0 {
		list = "[" + strings.Join(entries, ",") + "]"
	}
	for key, err := range troubles {
		troubles[key] = fmt.Errorf("this static Pod may lose its network if its mirror is deleted: %w", err)
	}
	if list != own.Annotations[objects.AnnotationStaticPods] {
		notes := map[string]string{objects.AnnotationStaticPods: list}
		err := store.Patch(ctx, objects.Patch{Key: own.Key(), UID: own.UID, Annotations: notes})
		if err != nil {
			troubles[own.Key()] = fmt.Errorf("its static Pods cannot be listed: %w", err)
		}
	}
	return troubles
}

// refreshStaticPod makes an interface's record follow its Pod, which may be nil. It returns the record that holds, also with an error.
func (s *Service) refreshStaticPod(ctx context.Context, i vswitch.Interface, pod *objects.Pod) (string, error) {
	recorded := i.ExternalIDs[staticKey]
	if pod == nil || string(pod.UID) != i.ExternalIDs[versionKey] {
		return recorded, nil
	}
	text, err := staticRecordOf(pod)
	if text == "" || text == recorded {
		return recorded, err
	}
	return text, s.OVS.Apply(ctx, vswitch.SetInterfaceIDs(i.Name, vswitch.Keys{Set: map[string]string{staticKey: text}}))
}
