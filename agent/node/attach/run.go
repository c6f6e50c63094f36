package attach

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	"kiln/agent/objects"
	"kiln/agent/wait"
	"kiln/datapath/host"
)

// Installed is the condition, with Kubernetes, that the plugin and its configuration are in place.
const Installed = "CNIInstalled"

// hostPort exists once the host has had a Node.
const hostPort = "ovn0"

// Run registers the Node, keeps the attachments and the plugin's files sound, and collects dead attachments, until ctx ends.
func (s *Service) Run(ctx context.Context, store objects.Store) {
	s.useStore(store)
	defer s.useStore(nil)
	s.hasLent.Store(true)
	var workers sync.WaitGroup
	defer workers.Wait()
	workers.Go(func() { s.keepRegistered(ctx, store) })
	workers.Go(func() { s.keepPlugged(ctx, store) })
	workers.Go(func() { s.keepLinks(ctx, store) })
	if store.HasRuntime() {
		workers.Go(func() { s.keepInstalled(ctx, store) })
		workers.Go(func() { s.keepStaticPodsListed(ctx, store) })
	}
	for collectAt := (time.Time{}); ; {
		if time.Now().After(collectAt) {
			for a := range s.attachments() {
				s.collectIfDead(ctx, a)
			}
			s.collectLoans()
			collectAt = time.Now().Add(collectInterval)
		}
		pause := collectInterval
		if err := s.register(ctx, store); err != nil {
			pause = 5 * readinessPoll
		}
		if !wait.Pause(ctx, pause) {
			return
		}
	}
}

func (s *Service) useStore(store objects.Store) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.store, s.seen, s.pods = store, nil, map[objects.Key]*objects.Pod{}
}

func (s *Service) isServing() bool {
	_, _, err := s.readiness()
	return err == nil && s.Health.Report().Holds(Installed)
}

func (s *Service) register(ctx context.Context, store objects.Store) error {
	ctx, cancel := context.WithTimeout(ctx, startPatience)
	defer cancel()
	h, _ := s.Host()
	view := store.View()
	notes := map[string]string{objects.AnnotationChassis: h.Chassis, objects.AnnotationEncapIP: h.TunnelIP.String()}
	// A machine's routes are out of reach, so its lease must tell it what fits.
	mtus := s.mtus(h)
	mtus[objects.Overlay] = h.UnfragmentedMTU()
	notes[objects.AnnotationMTUs] = mtus.String()
	var labels map[string]string
	if !store.HasRuntime() {
		labels = maps.Collect(maps.All(s.Labels()))
		notes[objects.AnnotationAddresses] = objects.JoinAddrs(host.DefaultSources())
	}
	switch node := view.Node(s.Node); {
	case !view.Current || h.Chassis == "" || node == nil && store.HasRuntime():
		return errors.New("too early")
	case node == nil:
		if _, hasRun := s.OVS.Interface(hostPort); hasRun {
			s.noteLoss()
		}
		// It asks at once, or the manager would give it blocks that other hosts are about to ask for.
		if blocks := s.recordedBlocks(); blocks != "" {
			notes[objects.AnnotationFormerBlocks] = blocks
		}
		_, err := store.Create(ctx, &objects.Node{Meta: objects.Meta{Name: s.Node, Labels: labels, Annotations: notes}})
		return err
	default:
		notes[objects.AnnotationServes] = ""
		if node.Annotations[objects.AnnotationNetworkUnavailable] != "" && s.isServing() {
			notes[objects.AnnotationServes] = "true"
		}
		maps.DeleteFunc(notes, func(key, value string) bool { return node.Annotations[key] == value })
		if len(notes) > 0 || labels != nil && !maps.Equal(node.Labels, labels) {
			return store.Patch(ctx, objects.Patch{Key: node.Key(), UID: node.UID, Labels: labels, Annotations: notes})
		}
	}
	return nil
}
