package kubernetes

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"kiln/agent/objects"
)

// A server answers as an API server does, or as it should not.
type server struct {
	mu sync.Mutex
	// These are by a kind's plural.
	items    map[string][]string
	refusals map[string]int
	events   map[string]chan string
}

func (s *server) eventsOf(plural string) chan string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.events[plural] == nil {
		s.events[plural] = make(chan string, 8)
	}
	return s.events[plural]
}

// refuse also ends the watch. It takes 0 to serve the kind again.
func (s *server) refuse(plural string, code int) {
	s.mu.Lock()
	s.refusals[plural] = code
	s.mu.Unlock()
	s.eventsOf(plural) <- ""
}

func (s *server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	plural := path.Base(r.URL.Path)
	s.mu.Lock()
	code, items := s.refusals[plural], s.items[plural]
	s.mu.Unlock()
	if code != 0 {
		http.Error(w, http.StatusText(code), code)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	if r.URL.Query().Get("watch") == "" {
		fmt.Fprintf(w, `{"metadata": {"resourceVersion": "100"}, "items": [%s]}`, strings.Join(items, ","))
		return
	}
	for event := " "; event != ""; {
		fmt.Fprintln(w, event)
		w.(http.Flusher).Flush()
		select {
		case event = <-s.eventsOf(plural):
		case <-r.Context().Done():
			return
		}
	}
}

func (s *server) open(t *testing.T) *Store {
	s.events = map[string]chan string{}
	listener := httptest.NewServer(s)
	t.Cleanup(listener.Close)
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	text := "{clusters: [{name: c, cluster: {server: '" + listener.URL + "'}}],\n" +
		" contexts: [{name: c, context: {cluster: c}}], current-context: c}"
	if err := os.WriteFile(kubeconfig, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	store, err := Open(Config{Log: slog.New(slog.DiscardHandler), Kubeconfig: kubeconfig})
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { store.Run(ctx) })
	t.Cleanup(func() { stop(); running.Wait() })
	return store
}

func await(t *testing.T, store *Store, holds func(objects.View) bool) objects.View {
	t.Helper()
	wake := make(chan struct{}, 1)
	defer store.Notify(wake)()
	for giveUp := time.After(time.Minute); ; {
		view := store.View()
		if holds(view) {
			return view
		}
		select {
		case <-wake:
		case <-giveUp:
			t.Fatalf("the view stays %+v", view)
		}
	}
}

func isCurrent(view objects.View) bool { return view.Current }

func hasGap(kind objects.Kind, extent objects.Extent) func(objects.View) bool {
	return func(view objects.View) bool { return view.Current && view.Objects.Gaps()[kind].Extent == extent }
}

func named(name, rest string) string {
	return fmt.Sprintf(`{"metadata": {"name": %q, "uid": "u", "resourceVersion": "100"}, %s}`, name, rest)
}

func TestAnObjectThatDoesNotDecodeCostsNoOther(t *testing.T) {
	t.Parallel()
	s := &server{items: map[string][]string{
		"endpointslices": {
			named("bad", `"ports": [{"port": 80800}]`), "7", named("good", `"ports": [{"port": 80, "newer": 1}], "newer": 1`),
		},
		"subnets": {named("typo", `"spec": {"privat": true}, "privat": true`), named("good", `"kind": "Subnet", "spec": {}`)},
		"pods":    {named("good", `"spec": {"newer": 1, "nodeName": "n"}, "newer": 1`)},
	}}
	store := s.open(t)
	await(t, store, isCurrent)
	s.eventsOf("endpointslices") <- `{"type": "ADDED", "object": ` + named("worse", `"endpoints": {"a": "`+"\xff"+`"}`) + "}"
	s.eventsOf("endpointslices") <- `{"type": "ADDED", "object": ` + named("later", `"ports": []`) + "}"
	view := await(t, store, func(v objects.View) bool { return v.Objects.Get(objects.KindEndpointSlice.Named("later")) != nil })
	for key, want := range map[objects.Key]string{
		objects.KindEndpointSlice.Named("bad"):   "ports[0].port: expected a number from 0 to 65535, not 80800",
		objects.KindEndpointSlice.Named("worse"): "endpoints: expected a list",
		objects.KindEndpointSlice.Named("good"):  "",
		objects.KindSubnet.Named("typo"):         "spec.privat: there is no such field; privat: there is no such field",
		objects.KindSubnet.Named("good"):         "",
		objects.KindPod.Named("good"):            "",
	} {
		if got := objects.Summarize(view.Objects.Get(key).Metadata().Flaws); got != want {
			t.Errorf("%v has the flaws %q, want %q", key, got, want)
		}
	}
}

func TestAKindThatCannotBeListedCostsNoOther(t *testing.T) {
	t.Parallel()
	s := &server{
		items: map[string][]string{"networkpolicies": {named("p", `"spec": {}`)}, "egressips": {named("e", `"spec": {}`)}},
		refusals: map[string]int{
			"networkpolicies": http.StatusForbidden, "vlans": http.StatusNotFound, "pods": http.StatusInternalServerError,
		},
	}
	store := s.open(t)
	view := await(t, store, func(v objects.View) bool {
		return strings.HasPrefix(v.Reason, "pods: ") && !strings.Contains(v.Reason, "loading")
	})
	if view.Objects != nil {
		t.Error("there is a snapshot without the Pods")
	}
	s.refuse("pods", 0)
	await(t, store, hasGap(objects.KindNetworkPolicy, objects.Unknown))
	await(t, store, hasGap(objects.KindVlan, objects.Absent))
	if err := store.Sync(t.Context()); err != nil {
		t.Error(err)
	}
	s.refuse("networkpolicies", 0)
	await(t, store, hasGap(objects.KindNetworkPolicy, 0))

	s.refuse("networkpolicies", http.StatusForbidden)
	s.refuse("egressips", http.StatusNotFound)
	await(t, store, hasGap(objects.KindNetworkPolicy, objects.Stale))
	view = await(t, store, hasGap(objects.KindEgressIP, objects.Stale))
	if len(view.Objects.List(objects.KindNetworkPolicy))+len(view.Objects.List(objects.KindEgressIP)) != 2 {
		t.Error("the objects that were last known are gone")
	}

	t.Log("a controller that takes over may be behind the last one")
	if err := store.Sync(t.Context()); err != nil || !hasGap(objects.KindNetworkPolicy, objects.Unknown)(store.View()) {
		t.Errorf("got %v and %+v", err, store.View().Objects.Gaps())
	}
}

func TestADefinitionMayGoAfterItsObjects(t *testing.T) {
	t.Parallel()
	s := &server{items: map[string][]string{"egressips": {named("e", `"spec": {}`)}}, refusals: map[string]int{}}
	store := s.open(t)
	await(t, store, isCurrent)
	s.eventsOf("egressips") <- `{"type": "DELETED", "object": ` + named("e", `"spec": {}`) + "}"
	await(t, store, func(v objects.View) bool { return len(v.Objects.List(objects.KindEgressIP)) == 0 })
	s.refuse("egressips", http.StatusNotFound)
	if err := store.Sync(t.Context()); err != nil || len(store.View().Objects.Gaps()) > 0 {
		t.Errorf("got %v and %+v", err, store.View().Objects.Gaps())
	}
}
