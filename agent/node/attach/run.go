package attach

import (
	"context"
	"errors"
	"maps"
	"time"

	"kiln/agent/objects"
	"kiln/agent/wait"
)

// Run registers the Node and collects dead attachments, until ctx ends.
func (s *Service) Run(ctx context.Context, store objects.Store) {
	s.useStore(store)
	defer s.useStore(nil)
	for collectAt := (time.Time{}); ; {
		if time.Now().After(collectAt) {
			for a := range s.attachments() {
				s.collectIfDead(ctx, a)
			}
			collectAt = time.Now().Add(collectInterval)
		}
		pause := collectInterval
		if err := s.register(ctx, store); err != nil {
			pause = 5 * readinessPoll
		}
		if !wait.For(ctx, nil, time.Now().Add(pause)) {
			return
		}
	}
}

func (s *Service) useStore(store objects.Store) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.store, s.seen, s.pods = store, nil, map[objects.Key]*objects.Pod{}
}

func (s *Service) register(ctx context.Context, store objects.Store) error {
	ctx, cancel := context.WithTimeout(ctx, startPatience)
	defer cancel()
	h, _ := s.Host()
	view, notes := store.View(), map[string]string{objects.AnnotationChassis: h.Chassis}
	switch node := view.Node(s.Node); {
	case !view.Current || h.Chassis == "":
		return errors.New("too early")
	case node == nil:
		_, err := store.Create(ctx, &objects.Node{Meta: objects.Meta{Name: s.Node, Labels: s.Labels, Annotations: notes}})
		return err
	case !maps.Equal(node.Labels, s.Labels) || node.Annotations[objects.AnnotationChassis] != h.Chassis:
		return store.Patch(ctx, objects.Patch{Key: node.Key(), UID: node.UID, Labels: maps.Collect(maps.All(s.Labels)), Annotations: notes})
	}
	return nil
}
