package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kiln/agent/objects"
)

const (
	firstDelay, lastDelay = 200 * time.Millisecond, 5 * time.Second
	// watchTime is how long the server is asked to keep a watch. One that outlasts it has been cut off.
	watchTime   = 5 * time.Minute
	listTimeout = time.Minute
)

var (
	errExpired      = errors.New("the watch is too old to resume")
	errNotInstalled = errors.New("their definition is not installed: run `kiln manifests | kubectl apply -f -`")
)

func (s *Store) follow(ctx context.Context, kind objects.Kind) {
	for version, delay := "", firstDelay; ctx.Err() == nil; {
		var err error
		if version == "" {
			version, err = s.list(ctx, kind)
		}
		if err == nil && version == "" {
			s.setFault(kind, nil)
			pause(ctx, lastDelay)
			continue
		}
		if err == nil {
			version, err = s.watch(ctx, kind, version)
		}
		switch {
		case err == nil:
			delay = firstDelay
		case errors.Is(err, errExpired) || apierrors.IsNotFound(err) || apierrors.IsResourceExpired(err):
			version = ""
		default:
			s.setFault(kind, err)
			delay = min(2*delay, lastDelay)
		}
		pause(ctx, delay)
	}
}

// list makes the mirror equal to the server. It returns no version for an optional kind that the cluster does not have.
func (s *Store) list(ctx context.Context, kind objects.Kind) (version string, err error) {
	var items []item
	resource, served := kind.Resource(), ""
	for _, served = range resource.Versions {
		if items, version, err = s.fetch(ctx, kind, served); !apierrors.IsNotFound(err) {
			break
		}
	}
	if apierrors.IsNotFound(err) && !resource.IsOptional() {
		return "", errNotInstalled
	} else if err != nil && !apierrors.IsNotFound(err) {
		return "", err
	}
	listed := map[objects.Key]bool{}
	for _, it := range items {
		listed[it.Key()] = true
	}
	s.mu.Lock()
	gone := slices.DeleteFunc(s.mirror.Keys(kind), func(key objects.Key) bool { return listed[key] })
	s.mu.Unlock()
	// Without a number, ParseUint returns zero, but then all are gone.
	at, _ := strconv.ParseUint(version, 10, 64)
	s.take(items, gone, cmp.Or(at, 1<<64-1))
	s.mu.Lock()
	defer s.mu.Unlock()
	s.served[kind] = served
	return version, nil
}

func (s *Store) fetch(ctx context.Context, kind objects.Kind, served string) (items []item, version string, err error) {
	for next := ""; ; {
		var page struct {
			Metadata struct {
				Version  string `json:"resourceVersion"`
				Continue string `json:"continue"`
			} `json:"metadata"`
			Items []wire `json:"items"`
		}
		text, err := s.request(http.MethodGet, objects.Key{Kind: kind}, served).Param("limit", "2000").Param("continue", next).Timeout(listTimeout).DoRaw(ctx)
		if err == nil {
			err = json.Unmarshal(text, &page)
		}
		if err != nil {
			return nil, "", err
		}
		for _, w := range page.Items {
			items = append(items, w.item(kind, s.Zone))
		}
		if next = page.Metadata.Continue; next == "" {
			return items, page.Metadata.Version, nil
		}
	}
}

// watch returns the version from which to go on.
func (s *Store) watch(ctx context.Context, kind objects.Kind, version string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, watchTime+listTimeout)
	defer cancel()
	stream, err := s.request(http.MethodGet, objects.Key{Kind: kind}, "").Param("watch", "true").Param("allowWatchBookmarks", "true").
		Param("resourceVersion", version).Param("timeoutSeconds", fmt.Sprint(watchTime.Seconds())).Stream(ctx)
	if err != nil {
		return version, err
	}
	defer stream.Close()
	s.traffic.watches.Inc()
	defer s.traffic.watches.Dec()
	s.setFault(kind, nil)
	for decoder := jsontext.NewDecoder(stream); ; {
		var event struct {
			Type   string `json:"type"`
			Object wire   `json:"object"`
		}
		if err := json.UnmarshalDecode(decoder, &event); errors.Is(err, io.EOF) {
			return version, nil
		} else if err != nil {
			return version, err
		}
		switch event.Type {
		case "ERROR":
			return version, errExpired
		case "ADDED", "MODIFIED":
			s.take([]item{event.Object.item(kind, s.Zone)}, nil, 0)
		case "DELETED":
			it := event.Object.item(kind, s.Zone)
			s.take(nil, []objects.Key{it.Key()}, it.version)
		}
		version = event.Object.Metadata.Version
	}
}
