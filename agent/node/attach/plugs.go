package attach

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"kiln/agent/health"
	"kiln/agent/objects"
	"kiln/agent/wait"
	"kiln/cni"
	"kiln/datapath/host"
)

// stopPatience is how long a kubelet usually takes to stop a Pod that was deleted by force.
const stopPatience = 40 * time.Second

// keepPlugged looks after the interfaces of running workloads.
func (s *Service) keepPlugged(ctx context.Context, store objects.Store) {
	broken := newLasting(s.Health, time.Second)
	orphaned := newLasting(s.Health, stopPatience)
	defer broken.replace(nil)
	defer orphaned.replace(nil)
	for pause := time.Duration(0); wait.Pause(ctx, pause); {
		troubles := s.mendPlugs()
		broken.replace(troubles)
		orphaned.replace(s.findOrphans(store.View()))
		pause = collectInterval
		if len(troubles) > 0 {
			pause = time.Second
		}
	}
}

// mendPlugs returns what it cannot mend.
func (s *Service) mendPlugs() map[objects.Key]error {
	owners := map[cni.Attachment]objects.Key{}
	_, pods := s.localPods()
	for a, pod := range pods {
		owners[a] = pod.Key()
	}
	for _, i := range s.OVS.Interfaces(podKey) {
		owners[attachmentIn(i.ExternalIDs)] = objects.KindPod.At(i.ExternalIDs[podKey])
	}
	troubles := map[objects.Key]error{}
	for a, key := range owners {
		err := s.mendPlug(a, key)
		if err != nil {
			troubles[key] = err
		}
	}
	return troubles
}

func (s *Service) mendPlug(a cni.Attachment, pod objects.Key) error {
	name := vethOf(a)
	isAlive, _ := host.IsPlugged(name)
	if !isAlive || s.isBusy(a) {
		return nil
	}
	found, err := host.MendPlug(name)
	plugged, hasPort := s.OVS.Interface(name)
	switch {
	case err != nil:
		return fmt.Errorf("its veth %s cannot be mended: %w", name, err)
	case !found.IsUp:
		s.Log.Warn("a workload's veth was down, and is set up again", "pod", pod.Path(), "interface", name)
	case !found.HasCarrier:
		return fmt.Errorf("its interface %s is down inside the container, so %s has no carrier: restart the workload", a.Interface, name)
	case !hasPort && s.OVS.Err() == nil:
		return fmt.Errorf("its veth %s has no port in Open vSwitch: restart the workload", name)
	case plugged.Error != "":
		return fmt.Errorf("the bridge cannot take its veth %s: %s", name, plugged.Error)
	case hasPort && plugged.ExternalIDs[portNameKey] == "":
		return fmt.Errorf("its veth %s has lost external_ids:%s in Open vSwitch: restart the workload", name, portNameKey)
	}
	return nil
}

var errOrphan = errors.New("its container still runs here, but the store has no such Pod: restart the workload")

// findOrphans returns the workloads whose Pods are lost, and which the host has no record to make again.
func (s *Service) findOrphans(view objects.View) map[objects.Key]error {
	orphans := map[objects.Key]error{}
	for _, i := range s.OVS.Interfaces(podKey) {
		key := objects.KindPod.At(i.ExternalIDs[podKey])
		pod := view.Pod(key.Namespace, key.Name)
		isLost := pod == nil || pod.Version() != i.ExternalIDs[versionKey]
		if view.Current && isLost && i.ExternalIDs[recordKey] == "" {
			orphans[key] = errOrphan
		}
	}
	return orphans
}

// lasting reports as faults the troubles that do not pass by themselves.
type lasting struct {
	standing *health.Standing
	patience time.Duration
	since    map[objects.Key]time.Time
}

func newLasting(role *health.Role, patience time.Duration) *lasting {
	return &lasting{standing: role.NewStanding(), patience: patience, since: map[objects.Key]time.Time{}}
}

func (l *lasting) replace(troubles map[objects.Key]error) {
	maps.DeleteFunc(l.since, func(key objects.Key, _ time.Time) bool { return troubles[key] == nil })
	var faults []health.Problem
	for key, err := range troubles {
		if l.since[key].IsZero() {
			l.since[key] = time.Now()
		}
		if time.Since(l.since[key]) >= l.patience {
			faults = append(faults, health.Problem{Subject: key.String(), Message: err.Error()})
		}
	}
	l.standing.Replace(faults...)
}
