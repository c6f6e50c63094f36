package kubernetes

import (
	"fmt"
	"testing"

	"kiln/agent/objects"
)

func TestAHostsListTakesNoOtherPodsPlace(t *testing.T) {
	t.Parallel()
	var listed []objects.StaticPod
	for _, name := range []string{"own-n", "running-n", "waiting-n", "elsewhere-m"} {
		notes := map[string]string{objects.AnnotationMirror: "hash"}
		listed = append(listed, objects.StaticPod{Namespace: "ns", Name: name, UID: "listed", Annotations: notes})
	}
	stored := func(name, notes string) string {
		const format = `{"metadata": {"namespace": "ns", "name": %q, "uid": "stored", "annotations": {%s}}, "spec": {"nodeName": "m"}}`
		return fmt.Sprintf(format, name, notes)
	}
	node := fmt.Sprintf(`{"metadata": {"name": "n", "resourceVersion": "100", "annotations": {"kiln/static-pods": %q}}}`, marshal(listed))
	s := &server{items: map[string][]string{
		"nodes": {node},
		"pods": {
			stored("running-n", `"ovn.kubernetes.io/allocated": "true"`), stored("waiting-n", `"kubernetes.io/config.mirror": "hash"`),
		},
	}}
	store := s.open(t)
	expect := func(view objects.View, want string) {
		t.Helper()
		got := ""
		for _, pod := range objects.ListOf[*objects.Pod](view, objects.KindPod) {
			got += fmt.Sprintf("%s:%s:%s ", pod.Name, pod.UID, pod.Spec.NodeName)
		}
		if got != want {
			t.Errorf("the Pods are %q, want %q", got, want)
		}
	}
	expect(await(t, store, isCurrent), "own-n:listed:n running-n:stored:m waiting-n:listed:n ")
	s.eventsOf("nodes") <- `{"type": "DELETED", "object": ` + node + "}"
	expect(await(t, store, func(view objects.View) bool { return view.Node("n") == nil }), "running-n:stored:m waiting-n:stored:m ")
}
