package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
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
	listTimeout = time.Minute
)

// framing only finds where each object ends, so that one with bad text in it costs no other.
var framing = json.JoinOptions(jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))

// ofKind marks the errors that come of an answer, and so not of the way to the server.
func ofKind(err error) error {
	isGarbled := errors.As(err, new(*jsontext.SyntacticError)) || errors.As(err, new(*json.SemanticError))
	if errors.As(err, new(apierrors.APIStatus)) || isGarbled && !errors.Is(err, io.ErrUnexpectedEOF) {
		return kindError{err}
	}
	return err
}

// A listing is all objects of a kind as of a version.
type listing struct {
	items []item
	// served is the version of the API that gave them.
	version, served string
	// before is the version up to which the kind had been followed when they were asked for.
	before uint64
}

// errNoDefinition is for a kind whose definition has gone after its last object.
var errNoDefinition = errors.New("the kind is no longer served")

// list asks for each version of the API in turn.
func (s *Store) list(ctx context.Context, kind objects.Kind) (l listing, err error) {
	s.mu.Lock()
	l.before = s.followed[kind]
	s.mu.Unlock()
	for _, l.served = range kind.Resource().Versions {
		l.items, l.version, err = s.fetch(ctx, kind, l.served)
		if !apierrors.IsNotFound(err) {
			return l, err
		}
	}
	return l, s.notServed(kind)
}

// takeListing makes the mirror equal to a listing.
func (s *Store) takeListing(kind objects.Kind, l listing) {
	at, _ := strconv.ParseUint(l.version, 10, 64) // takeList knows what to do without
	s.takeList(kind, l.items, at, l.before)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.served[kind] = l.served
	// A first list stays loading until its watch has begun.
	state := s.standings[kind]
	s.standings[kind] = standing{isKnown: true, fault: state.fault}
	if !state.isKnown && !errors.Is(state.fault, errLoading) {
		s.standings[kind] = standing{isKnown: true}
		s.Wake()
	}
}

// notServed takes no object for deleted. The server deletes them one by one before their
// definition, so any that are left mean that it is only the answer which is missing.
func (s *Store) notServed(kind objects.Kind) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	state := s.standings[kind]
	if state.isKnown && kind.Resource().IsOptional() && (s.served[kind] == "" || len(s.mirror.Keys(kind)) == 0) {
		s.served[kind] = ""
		return errNoDefinition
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
	s.followed[kind] = max(s.followed[kind], it.version)
	if isDeleted {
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
		next = page.Metadata.Continue
		if next == "" {
			return items, page.Metadata.Version, nil
		}
	}
}

func (s *Store) isNamed(kind objects.Kind, object wire) bool {
	if object.Metadata.Name == "" {
		s.Log.Warn("the API server has sent an object without a name", "kind", kind, "cause", objects.Summarize(object.flaws))
	}
	return object.Metadata.Name != ""
}
