package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"kiln/agent/objects"
)

type members = map[string]any

// send takes the object that comes back into the mirror.
func (s *Store) send(ctx context.Context, key objects.Key, r *rest.Request, contentType types.PatchType, body any) (w wire, err error) {
	result := r.SetHeader("Content-Type", string(contentType)).Body([]byte(marshal(body))).Do(ctx)
	if result.Error() != nil {
		return w, result.Error()
	}
	text, _ := result.Raw()
	w = readWire(text)
	if w.Metadata.Name == "" {
		return w, fmt.Errorf("the server's answer about %v is no object", key)
	}
	s.takeAnswer(w.item(key.Kind, s.Zone), contentType == plainJSON)
	return w, nil
}

const plainJSON types.PatchType = "application/json"

// Create implements objects.Store.
func (s *Store) Create(ctx context.Context, object objects.Object) (objects.UID, error) {
	key := object.Key()
	w, err := s.send(ctx, key, s.request(http.MethodPost, objects.Key{Kind: key.Kind, Namespace: key.Namespace}, ""), plainJSON, object)
	if apierrors.IsAlreadyExists(err) {
		err = fmt.Errorf("%v %w", key, objects.ErrExists)
	}
	return w.Metadata.UID, err
}

// Delete implements objects.Store, for an object that is not held.
func (s *Store) Delete(ctx context.Context, key objects.Key, uid objects.UID) error {
	options := members{"apiVersion": "v1", "kind": "DeleteOptions"}
	if uid != "" {
		options["preconditions"] = members{"uid": uid}
	}
	s.mu.Lock()
	version := s.versions[key]
	s.mu.Unlock()
	err := s.request(http.MethodDelete, key, "").SetHeader("Content-Type", string(plainJSON)).Body([]byte(marshal(options))).Do(ctx).Error()
	if err == nil || apierrors.IsNotFound(err) {
		s.mu.Lock()
		s.change(nil, []objects.Key{key}, version)
		s.mu.Unlock()
	}
	if apierrors.IsNotFound(err) || apierrors.IsConflict(err) {
		return fmt.Errorf("%v %w", key, objects.ErrNotFound)
	}
	return err
}

// Declare implements objects.Store. It makes the built-in objects that are missing.
func (s *Store) Declare(ctx context.Context, source *objects.Source) error {
	view := s.View()
	if !view.Current {
		return errors.New(view.Reason)
	}
	for _, object := range source.BuiltIn {
		if view.Objects.Get(object.Key()) != nil {
			continue
		}
		if _, err := s.Create(ctx, object); err != nil && !errors.Is(err, objects.ErrExists) {
			return err
		}
	}
	return nil
}

// Patch implements objects.Store. Its error is always objects.Refusals.
func (s *Store) Patch(ctx context.Context, patches ...objects.Patch) error {
	var mu sync.Mutex
	refusals := objects.Refusals{}
	if inParallel(len(patches), func(i int) error {
		err := s.apply(ctx, patches[i])
		mu.Lock()
		if err != nil {
			refusals[patches[i].Key] = err
		}
		mu.Unlock()
		return err
	}) != nil {
		return refusals
	}
	return nil
}

func (s *Store) patch(ctx context.Context, p objects.Patch) (err error) {
	switch {
	case p.Remove:
		return cmp.Or(s.hold(ctx, p, false), s.Delete(ctx, p.Key, p.UID))
	case p.Put != nil && p.UID == "":
		_, err = s.Create(ctx, p.Put)
		return err
	case p.Put != nil:
		whole := narrow[members]([]byte(marshal(p.Put)))
		return s.replace(ctx, p, "", members{"/spec": whole["spec"], "/metadata/labels": p.Put.Metadata().Labels})
	}
	notes, isCustom := members{}, p.Key.Kind.Resource().IsCustom()
	for key, value := range p.Annotations {
		notes[key] = value
		if value == "" {
			notes[key] = nil
		}
	}
	if p.Status != nil && !isCustom {
		notes[statusAnnotation] = marshal(p.Status)
		if notes[statusAnnotation] == "{}" {
			notes[statusAnnotation] = nil
		}
	}
	if len(notes) > 0 {
		// The server refuses to change a UID, which makes that a condition.
		_, err = s.send(ctx, p.Key, s.request(http.MethodPatch, p.Key, ""), types.MergePatchType,
			members{"metadata": members{"uid": p.UID, "annotations": notes}})
	}
	if p.Status != nil && err == nil && isCustom {
		err = s.replace(ctx, p, "status", members{"/status": fullStatus(p.Status)})
	} else if p.Status != nil && err == nil {
		s.announce(ctx, p)
	}
	if p.Ingress != nil && err == nil {
		err = s.writeIngress(ctx, p)
	}
	if p.Hold != nil && err == nil {
		err = s.hold(ctx, p, *p.Hold)
	}
	return err
}

func (s *Store) replace(ctx context.Context, p objects.Patch, subresource string, values members) error {
	steps := []members{{"op": "test", "path": "/metadata/uid", "value": p.UID}}
	for path, value := range values {
		steps = append(steps, members{"op": "add", "path": path, "value": value})
	}
	_, err := s.send(ctx, p.Key, s.request(http.MethodPatch, p.Key, "", subresource), types.JSONPatchType, steps)
	return err
}

func conditionsOf(status objects.Status) objects.Conditions {
	return narrow[objects.Report]([]byte(marshal(status))).Conditions
}

// fullStatus is the inverse of plainStatus.
func fullStatus(status objects.Status) members {
	full := narrow[members]([]byte(marshal(status)))
	conditions := []members{}
	for _, c := range conditionsOf(status) {
		conditions = append(conditions, members{
			"type": c.Type, "status": c.Status, "reason": cmp.Or(string(c.Reason), c.Type), "message": c.Message,
			"lastTransitionTime": time.Now().UTC().Truncate(time.Second),
		})
	}
	full["conditions"] = conditions
	return full
}

// hold reads the object first, as a patch can only replace the whole list of finalizers.
func (s *Store) hold(ctx context.Context, p objects.Patch, held bool) error {
	text, err := s.request(http.MethodGet, p.Key, "").DoRaw(ctx)
	meta := readWire(text).Metadata
	if err != nil || slices.ContainsFunc(meta.Finalizers, isOurFinalizer) == held {
		return err
	}
	names := slices.DeleteFunc(meta.Finalizers, isOurFinalizer)
	if held {
		names = append(names, finalizers[0])
	}
	_, err = s.send(ctx, p.Key, s.request(http.MethodPatch, p.Key, ""), types.MergePatchType,
		members{"metadata": members{"uid": p.UID, "resourceVersion": meta.Version, "finalizers": names}})
	return err
}

// announce makes an Event of each condition that fails. The annotation is the record, so one may be lost.
func (s *Store) announce(ctx context.Context, p objects.Patch) {
	for _, c := range conditionsOf(p.Status) {
		if c.Status != objects.False || c.IsMeant() {
			continue
		}
		now := time.Now().UTC().Truncate(time.Second)
		err := s.client.Post().AbsPath("/api/v1/namespaces", cmp.Or(p.Key.Namespace, objects.DefaultNamespace), "events").
			SetHeader("Content-Type", string(plainJSON)).Body([]byte(marshal(members{
			"apiVersion": "v1", "kind": "Event", "metadata": members{"generateName": "kiln-"}, "source": members{"component": "kiln"},
			"involvedObject": members{
				"apiVersion": p.Key.Kind.APIVersions()[0], "kind": p.Key.Kind, "namespace": p.Key.Namespace, "name": p.Key.Name,
				"uid": p.UID,
			},
			"type": "Warning", "reason": c.Reason, "message": c.Message, "count": 1, "firstTimestamp": now, "lastTimestamp": now,
		}))).Do(ctx).Error()
		if err != nil {
			s.Log.Info("an Event was not recorded", "object", p.Key, "cause", err)
		}
	}
}
