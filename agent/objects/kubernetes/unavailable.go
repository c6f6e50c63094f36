package kubernetes

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"kiln/agent/objects"
)

// networkUnavailable is the condition with which a cloud's controller, or an earlier plugin, keeps Pods off a Node.
const networkUnavailable = "NetworkUnavailable"

func (w wire) isNetworkUnavailable() bool {
	type condition struct {
		Type   string                  `json:"type"`
		Status objects.ConditionStatus `json:"status"`
	}
	status := narrow[struct {
		Conditions []condition `json:"conditions"`
	}](w.Status)
	return slices.Contains(status.Conditions, condition{networkUnavailable, objects.True})
}

// apply is patch, for objects that the store shows otherwise than the API server has them.
func (s *Store) apply(ctx context.Context, p objects.Patch) error {
	p, err := s.forMirror(p)
	if err != nil {
		return err
	}
	_, clears := p.Annotations[objects.AnnotationNetworkUnavailable]
	if !clears {
		return s.patch(ctx, p)
	}
	p.Annotations = maps.Clone(p.Annotations)
	delete(p.Annotations, objects.AnnotationNetworkUnavailable)
	err = s.patch(ctx, p)
	if err != nil {
		return err
	}
	now := time.Now().UTC().Truncate(time.Second)
	cleared := members{
		"type": networkUnavailable, "status": objects.False, "reason": "KilnIsUp", "message": "kiln serves this Node",
		"lastTransitionTime": now, "lastHeartbeatTime": now,
	}
	// This kind of patch leaves the other conditions alone.
	_, err = s.send(ctx, p.Key, s.request(http.MethodPatch, p.Key, "", "status"), types.StrategicMergePatchType,
		members{"metadata": members{"uid": p.UID}, "status": members{"conditions": []members{cleared}}})
	return err
}
