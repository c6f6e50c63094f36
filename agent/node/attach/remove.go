package attach

import (
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"github.com/containernetworking/cni/pkg/types"

	"kiln/agent/objects"
	"kiln/cni"
	"kiln/datapath/host"
	"kiln/ovsdb/vswitch"
)

const (
	// deletePatience is how long DEL waits for the store before it leaves the rest to the collector.
	deletePatience  = 2 * time.Second
	collectInterval = 3 * time.Second
)

// remove takes the veth first, so that an address is never free while in use.
func (s *Service) remove(ctx context.Context, a cni.Attachment, namespace *os.File) error {
	if err := host.Unplug(vethOf(a), namespace); err != nil {
		return err
	}
	if err := s.OVS.Apply(ctx, vswitch.RemovePort(vethOf(a))); err != nil && !errors.Is(err, vswitch.ErrNotConnected) {
		return failure(types.ErrTryAgainLater, "cannot remove the port from Open vSwitch: %v", err)
	}
	if err := s.forget(ctx, a); err != nil {
		return failure(types.ErrTryAgainLater, "cannot reach Open vSwitch: %v", err)
	}
	store, pods := s.localPods()
	if pod := pods[a]; pod != nil && isAddressesOnly(pod) {
		// No veth shows that it is dead, so nothing would collect it later.
		if err := store.Delete(ctx, pod.Key(), pod.UID); err != nil && !errors.Is(err, objects.ErrNotFound) {
			return failure(types.ErrTryAgainLater, "cannot release the addresses: %v", err)
		}
	} else if pod != nil && store.View().Current {
		ctx, cancel := context.WithTimeout(ctx, deletePatience)
		defer cancel()
		if err := store.Delete(ctx, pod.Key(), pod.UID); err == nil {
			s.Log.Info("detached a workload", "pod", pod.Key().Path())
		} else if !errors.Is(err, objects.ErrNotFound) {
			s.Log.Info("a Pod will be deleted later", "pod", pod.Key().Path(), "cause", err)
		}
	}
	return nil
}

// localPods returns this host's Pods, at a cost that follows the store's changes.
func (s *Service) localPods() (objects.Store, map[cni.Attachment]*objects.Pod) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.store == nil {
		return nil, nil
	}
	if now := s.store.View().Objects; now != nil {
		for change := range now.Changes(s.seen, objects.KindPod) {
			delete(s.pods, change.Key)
			if pod, ok := change.Object.(*objects.Pod); ok && pod.Spec.NodeName == s.Node &&
				pod.Annotations[objects.AnnotationContainerID] != "" {
				s.pods[change.Key] = pod
			}
		}
		s.seen = now
	}
	pods := map[cni.Attachment]*objects.Pod{}
	for _, pod := range s.pods {
		pods[attachmentIn(pod.Annotations)] = pod
	}
	return s.store, pods
}

// attachments returns all that have a port or a Pod, each with its network.
func (s *Service) attachments() map[cni.Attachment]string {
	all := map[cni.Attachment]string{}
	for _, i := range s.OVS.Interfaces(objects.AnnotationContainerID) {
		all[attachmentIn(i.ExternalIDs)] = i.ExternalIDs[objects.AnnotationNetwork]
	}
	for a, r := range s.records() {
		all[a] = r.Annotations[objects.AnnotationNetwork]
	}
	_, pods := s.localPods()
	for a, pod := range pods {
		all[a] = pod.Annotations[objects.AnnotationNetwork]
	}
	return all
}

// collectInvalid serves GC.
func (s *Service) collectInvalid(ctx context.Context, request cni.Request) (failures error) {
	for i, a := range request.Valid {
		request.Valid[i] = s.known(a)
	}
	for a, network := range s.attachments() {
		if network != request.Network || slices.Contains(request.Valid, a) {
			continue
		}
		// One that is being added is newer than the runtime's list.
		if release := s.tryAcquire(a); release != nil {
			failures = errors.Join(failures, s.remove(ctx, a, nil))
			release()
		}
	}
	return failures
}

// collectIfDead removes an attachment whose veth is gone, and reports whether it did.
func (s *Service) collectIfDead(ctx context.Context, a cni.Attachment) bool {
	release := s.tryAcquire(a)
	if release == nil {
		return false
	}
	defer release()
	if alive, err := host.IsPlugged(vethOf(a)); alive || err != nil {
		return false
	}
	_, pods := s.localPods()
	r, _ := s.record(a)
	hasNoVeth := r.Annotations[objects.AnnotationAddressesOnly] != "" || pods[a] != nil && isAddressesOnly(pods[a])
	return !hasNoVeth && s.remove(ctx, a, nil) == nil
}

func isAddressesOnly(pod *objects.Pod) bool {
	return pod.Annotations[objects.AnnotationAddressesOnly] != ""
}

// collectLoans gives their names back to functions that the kernel has returned after their DEL.
func (s *Service) collectLoans() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.busy) > 0 || !s.hasLent.Load() {
		return
	}
	loans := host.Loans()
	s.hasLent.Store(len(loans) > 0)
	for _, name := range loans {
		if isPlugged, _ := host.IsPlugged(name); !isPlugged {
			_ = host.Unplug(name, nil) // the next round tries again
		}
	}
}
