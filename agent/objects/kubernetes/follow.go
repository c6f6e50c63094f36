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

var errExpired = errors.New("the watch is too old to resume")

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
			version, err = s.watchUntilEnded(ctx, kind, version)
		}
		switch {
		case err == nil:
			delay = firstDelay
		case errors.Is(err, errExpired):
			version = ""
		case errors.Is(err, errNotInstalled):
			s.setFault(kind, err)
			delay = lastDelay * 2 / 3
		default:
			// The server's own refusal may be of the version, which would then be refused for ever. So would a garbled event come again.
			if errors.As(err, new(kindError)) && !apierrors.IsTooManyRequests(err) {
				version = ""
			}
			s.setFault(kind, err)
			delay = min(2*delay, lastDelay)
		}
		// All hosts lose the server at the same moment, and must not return at one.
		wait.Pause(ctx, delay/2+rand.N(delay))
	}
}

// ofKind marks the errors that come of an answer, and so not of the way to the server.
func ofKind(err error) error {
	isGarbled := errors.As(err, new(*jsontext.SyntacticError)) || errors.As(err, new(*json.SemanticError))
	if errors.As(err, new(apierrors.APIStatus)) || isGarbled && !errors.Is(err, io.ErrUnexpectedEOF) {
		return kindError{err}
	}
	return err
}

// list makes the mirror equal to the server. It returns no version for a kind whose definition has gone after its last object.
func (s *Store) list(ctx context.Context, kind objects.Kind) (version string, err error) {
	var items []item
	s.mu.Lock()
	before := s.followed[kind]
	s.mu.Unlock()
	served := ""
	for _, served = range kind.Resource().Versions {
		items, version, err = s.fetch(ctx, kind, served)
		if !apierrors.IsNotFound(err) {
			break
		}
	}
	if apierrors.IsNotFound(err) {
		return "", s.notServed(kind)
	} else if err != nil {
		return "", err
	}
	at, _ := strconv.ParseUint(version, 10, 64)
	s.takeList(kind, items, at, before)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.served[kind] = served
	// A first list stays loading until its watch has begun.
	state := s.standings[kind]
	s.standings[kind] = standing{isKnown: true, fault: state.fault}
	if !state.isKnown && !errors.Is(state.fault, errLoading) {
		s.standings[kind] = standing{isKnown: true}
		s.Wake()
	}
	return version, nil
}

// notServed takes no object for deleted. The server deletes them one by one before their
// definition, so any that are left mean that it is only the answer which is missing.
func (s *Store) notServed(kind objects.Kind) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	state := s.standings[kind]
	if state.isKnown && kind.Resource().IsOptional() && (s.served[kind] == "" || len(s.mirror.Keys(kind)) == 0) {
		s.served[kind] = ""
		return nil
	}
	return kindError{errNotInstalled}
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
	// A list without a version is newer than all.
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
		request := s.request(http.MethodGet, objects.Key{Kind: kind}, served).Param("limit", "2000").Param("continue", next)
		result := request.Timeout(listTimeout).Do(ctx)
		err := result.Error()
		if errors.Is(err, context.DeadlineExceeded) {
			return nil, "", kindError{err}
		} else if err != nil {
			return nil, "", ofKind(err)
		}
		text, _ := result.Raw()
		err = json.Unmarshal(text, &page, framing)
		if err == nil && page.Metadata.Version == "" {
			err = errors.New("it has no resourceVersion")
		}
		if err != nil {
			return nil, "", kindError{fmt.Errorf("the server's answer is no list: %w", err)}
		}
		for _, text := range page.Items {
			if object := readWire(text); s.isNamed(kind, object) {
				items = append(items, object.item(kind, s.Zone))
			}
		}
		if next = page.Metadata.Continue; next == "" {
			return items, page.Metadata.Version, nil
		}
	}
}

func (s *Store) watchUntilEnded(ctx context.Context, kind objects.Kind, version string) (string, error) {
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	s.mu.Lock()
	s.endWatch[kind] = end
	isKnown := s.standings[kind].isKnown
	s.mu.Unlock()
	if !isKnown {
		return "", errExpired
	}
	version, err := s.watch(ctx, kind, version)
	return version, cmp.Or(context.Cause(ctx), err)
}

// watch returns the version from which to go on.
func (s *Store) watch(ctx context.Context, kind objects.Kind, version string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, watchTime+listTimeout)
	defer cancel()
	stream, err := s.request(http.MethodGet, objects.Key{Kind: kind}, "").Param("watch", "true").Param("allowWatchBookmarks", "true").
		Param("resourceVersion", version).Param("timeoutSeconds", fmt.Sprint(watchTime.Seconds())).Stream(ctx)
	if apierrors.IsNotFound(err) || apierrors.IsResourceExpired(err) {
		return version, errExpired
	} else if err != nil {
		return version, ofKind(err)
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
			return version, ofKind(err)
		}
		object := readWire(event.Object)
		switch event.Type {
		case "ERROR":
			return version, errExpired
		case "ADDED", "MODIFIED", "DELETED":
			// A list shows what an event without a name was about.
			if !s.isNamed(kind, object) {
				return version, errExpired
			}
			s.takeEvent(object.item(kind, s.Zone), event.Type == "DELETED")
		}
		version = cmp.Or(object.Metadata.Version, version)
	}
}

func (s *Store) isNamed(kind objects.Kind, object wire) bool {
	if object.Metadata.Name == "" {
		s.Log.Warn("the API server has sent an object without a name", "kind", kind, "cause", objects.Summarize(object.flaws))
	}
	return object.Metadata.Name != ""
}
