package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kiln/agent/objects"
	"kiln/agent/wait"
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

// framing only finds where each object ends, so that one with bad text in it costs no other.
var framing = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

func (s *Store) follow(ctx context.Context, kind objects.Kind) {
	for version, delay := "", firstDelay; ctx.Err() == nil; {
		var err error
		if version == "" {
			version, err = s.list(ctx, kind)
		}
		if err == nil && version == "" {
			s.setFault(kind, nil)
			wait.Pause(ctx, lastDelay)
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
			// The server's own refusal may be of the version, which would then be refused for ever.
			if errors.As(err, new(apierrors.APIStatus)) && !apierrors.IsTooManyRequests(err) {
				version = ""
			}
			s.setFault(kind, err)
			delay = min(2*delay, lastDelay)
		}
		// All hosts lose the server at the same moment, and must not return at one.
		wait.Pause(ctx, delay/2+rand.N(delay))
	}
}

// list makes the mirror equal to the server. It returns no version for an optional kind that the cluster does not have.
func (s *Store) list(ctx context.Context, kind objects.Kind) (version string, err error) {
	var items []item
	s.mu.Lock()
	before := s.followed[kind]
	s.mu.Unlock()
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
	at, _ := strconv.ParseUint(version, 10, 64)
	s.takeList(kind, items, at, before)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.served[kind] = served
	return version, nil
}

// takeList takes all objects of a kind as of a version. The kind had been followed up to before when they were asked for.
func (s *Store) takeList(kind objects.Kind, items []item, at, before uint64) {
	listed := map[objects.Key]bool{}
	for _, it := range items {
		listed[it.Key()] = true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case at < before: // the server has been restored from a backup, and counts from there
		maps.DeleteFunc(s.versions, func(key objects.Key, _ uint64) bool { return key.Kind == kind })
	case at < s.followed[kind]: // the watch has overtaken the list, which would bring back what has gone since
		return
	}
	s.followed[kind] = at
	// A kind that is not served has no version, and all of its objects are gone.
	at = cmp.Or(at, math.MaxUint64)
	s.change(items, slices.DeleteFunc(s.mirror.Keys(kind), func(key objects.Key) bool { return listed[key] }), at)
}

// takeEvent takes what a watch has sent.
func (s *Store) takeEvent(it item, isDeleted bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	kind := it.Key().Kind
	if s.followed[kind] = max(s.followed[kind], it.version); isDeleted {
		s.change(nil, []objects.Key{it.Key()}, it.version)
	} else {
		s.change([]item{it}, nil, 0)
	}
}

func (s *Store) fetch(ctx context.Context, kind objects.Kind, served string) (items []item, version string, err error) {
	for next := ""; ; {
		var page struct {
			Metadata struct {
				Version  string `json:"resourceVersion"`
				Continue string `json:"continue"`
			} `json:"metadata"`
			Items []jsontext.Value `json:"items"`
		}
		text, err := s.request(http.MethodGet, objects.Key{Kind: kind}, served).Param("limit", "2000").Param("continue", next).Timeout(listTimeout).DoRaw(ctx)
		if err == nil {
			err = json.Unmarshal(text, &page, framing)
		}
		if err != nil {
			return nil, "", err
		}
		for _, text := range page.Items {
			items = append(items, readWire(text).item(kind, s.Zone))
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
	for decoder := jsontext.NewDecoder(stream, framing); ; {
		var event struct {
			Type   string         `json:"type"`
			Object jsontext.Value `json:"object"`
		}
		if err := json.UnmarshalDecode(decoder, &event); errors.Is(err, io.EOF) {
			return version, nil
		} else if err != nil {
			return version, err
		}
		object := readWire(event.Object)
		switch event.Type {
		case "ERROR":
			return version, errExpired
		case "ADDED", "MODIFIED", "DELETED":
			s.takeEvent(object.item(kind, s.Zone), event.Type == "DELETED")
		}
		version = cmp.Or(object.Metadata.Version, version)
	}
}
