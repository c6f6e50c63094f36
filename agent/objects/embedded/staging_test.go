package embedded_test

import (
	"errors"
	"strings"
	"testing"

	"kiln/agent/objects"
)

func policyFor(app, mode string) *objects.NetworkPolicy {
	return &objects.NetworkPolicy{
		Meta: objects.Meta{Name: "p", Namespace: "ns", Annotations: map[string]string{objects.AnnotationMode: mode}},
		Spec: objects.NetworkPolicySpec{PodSelector: objects.Selector{MatchLabels: map[string]string{"app": app}}},
	}
}

// Every zone reads this store, so none can see the annotation on a policy that another has enforced.
func TestNeitherARequestNorAManifestStagesAPolicyInForce(t *testing.T) {
	applied, declared := open(t), open(t)
	for _, step := range []struct {
		app, mode, wantApp string
		isStaged           bool
	}{
		{app: "a", mode: "staged", wantApp: "a", isStaged: true},
		{app: "b", mode: "staged", wantApp: "b", isStaged: true},
		{app: "b", mode: "enforced", wantApp: "b"},
		{app: "c", mode: "staged", wantApp: "b"},
		{app: "d", mode: "enforced", wantApp: "d"},
	} {
		policy := policyFor(step.app, step.mode)
		isRefused := step.app != step.wantApp
		err := applied.Apply(t.Context(), policy)
		if errors.Is(err, objects.ErrWouldLift) != isRefused || err != nil && !isRefused {
			t.Fatalf("%+v: applying it got %v", step, err)
		}
		err = declared.Declare(t.Context(), &objects.Source{Host: "a", Manifests: []objects.Declaration{{Object: policy, File: "p.yaml"}}})
		if err != nil {
			t.Fatal(err)
		}
		for _, store := range []objects.Store{applied, declared} {
			got := store.View().Objects.Get(policy.Key()).(*objects.NetworkPolicy)
			if got.Spec.PodSelector.MatchLabels["app"] != step.wantApp || objects.IsStaged(got) != step.isStaged {
				t.Errorf("%+v: the store has %+v", step, got)
			}
		}
		refusal := declared.View().Objects.Get(policy.Key()).Metadata().RefusedEdit
		if strings.HasPrefix(refusal, "p.yaml: ") != isRefused {
			t.Errorf("%+v: the refusal is %q", step, refusal)
		}
	}
}
