package attach

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"kiln/agent/objects"
	"kiln/agent/wait"
	"kiln/cni"
	"kiln/datapath/host"
)

// restorePause is how long a host that has found the store behind takes no new
// workload, so that the other hosts can ask for their workloads' addresses first.
const restorePause = 3 * time.Second

var errRestoring = errors.New("the store has lost objects, and the hosts are registering their Pods again")

func (s *Service) noteLoss() { s.lostAt.Store(new(time.Now())) }

// keepRegistered looks at once when the store changes, as each moment may give a lost address away.
func (s *Service) keepRegistered(ctx context.Context, store objects.Store) {
	wake := make(chan struct{}, 1)
	faults := newLasting(s.Health, collectInterval)
	defer store.Notify(wake)()
	defer faults.replace(nil)
	defer s.hasRestored.Store(false)
	for due := time.Now(); wait.For(ctx, wake, due); {
		faults.replace(s.restore(ctx, store))
		due = time.Now().Add(time.Second)
		if !s.hasRestored.Load() {
			due = time.Now().Add(5 * readinessPoll)
		}
		// A busy store must not make the host do nothing else.
		wait.Pause(ctx, 2*readinessPoll)
	}
}

// restore registers again the running Pods that the store has lost, as it does when an
// older backup is restored. It returns why each of those does not have its addresses yet.
func (s *Service) restore(ctx context.Context, store objects.Store) map[objects.Key]error {
	if store.HasRuntime() || !store.View().Current || s.OVS.Err() != nil {
		s.hasRestored.Store(false)
		return nil
	}
	defer s.hasRestored.Store(true)
	ctx, cancel := context.WithTimeout(ctx, startPatience)
	defer cancel()
	troubles, records := map[objects.Key]error{}, s.records()
	_ = s.restoreBlocks(ctx, store, records) // the next round tries again, and a Pod that waits for it is reported
	maps.DeleteFunc(s.askedAs, func(a cni.Attachment, _ objects.UID) bool { return records[a].Name == "" })
	for a, r := range records {
		pod := store.View().Pod(r.Namespace, r.Name)
		if pod != nil && pod.UID == r.UID && r.isHeldBy(pod) &&
			maps.Equal(pod.Labels, r.Labels) && maps.Equal(pod.Annotations, r.Annotations) {
			continue
		}
		err := s.restorePod(ctx, store, a)
		if err != nil {
			ips := r.Annotations[objects.AnnotationIPAddress]
			troubles[r.key()] = fmt.Errorf("it runs here, but the store has lost its address %s: %w", ips, err)
		}
	}
	_, pods := s.localPods()
	for a, pod := range pods {
		if _, isRecorded := records[a]; !isRecorded {
			s.adopt(ctx, a, pod)
		}
	}
	return troubles
}

// adopt records a workload that was attached without a record.
func (s *Service) adopt(ctx context.Context, a cni.Attachment, pod *objects.Pod) {
	release := s.tryAcquire(a)
	if release == nil {
		return
	}
	defer release()
	_, pods := s.localPods()
	plugged, _ := s.OVS.Interface(vethOf(a))
	_, hasPort := pod.Port()
	if pods[a] != nil && hasPort && (isAddressesOnly(pod) || plugged.ExternalIDs[versionKey] == string(pod.UID)) {
		_ = s.remember(ctx, recordOf(pod), pod.UID) // the next round tries again
	}
}

func (s *Service) restorePod(ctx context.Context, store objects.Store, a cni.Attachment) error {
	release := s.tryAcquire(a)
	if release == nil {
		return nil
	}
	defer release()
	// A request may have ended since the records were read.
	r, exists := s.record(a)
	isAlive, _ := host.IsPlugged(vethOf(a))
	if !exists || !isAlive && r.Annotations[objects.AnnotationAddressesOnly] == "" {
		return nil
	}
	pod := store.View().Pod(r.Namespace, r.Name)
	isOurs := pod != nil && (pod.UID == r.UID ||
		pod.Spec.NodeName == s.Node && attachmentIn(pod.Annotations) == a && maps.Equal(pod.Labels, r.Labels))
	switch {
	case isOurs && r.isHeldBy(pod):
		return s.remember(ctx, recordOf(pod), r.UID)
	case isOurs && r.isAskedForBy(pod):
		return whyUnassigned(pod)
	case isOurs && pod.UID == s.askedAs[a]:
		return fmt.Errorf("it was given %s instead; restart the workload", pod.Annotations[objects.AnnotationIPAddress])
	}
	uid, err := s.create(ctx, store, r.request(s.Node, store.View()))
	if err != nil {
		return err
	}
	s.askedAs[a] = uid
	s.noteLoss()
	s.Log.Warn("registered a running Pod again, as the store had lost it", "pod", r.key().Path())
	return errUnanswered
}

var errUnanswered = errors.New("no controller has answered yet")

func whyUnassigned(pod *objects.Pod) error {
	refusal, isRefused := pod.Status.Refusal()
	if !isRefused {
		return errUnanswered
	}
	return fmt.Errorf("%s; restart the workload to give it another address", refusal.Message)
}
