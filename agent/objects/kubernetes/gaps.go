package kubernetes

import (
	"cmp"
	"errors"
	"fmt"

	"kiln/agent/objects"
)

var (
	errLoading      = errors.New("they are loading")
	errNotInstalled = errors.New("their definition is not installed: run `kiln manifests | kubectl apply -f -`")
)

// A kindError is a failure that may be of one kind alone. Any other means that the server is out of reach.
type kindError struct{ error }

func (e kindError) Unwrap() error { return e.error }

// A standing is how well one kind is followed.
type standing struct {
	// isKnown means that the kind has been listed, and no Sync has failed to do so since.
	isKnown bool
	fault   error
}

// assess returns the gaps, and why the store as a whole is not current, if it is not. s.mu is held.
func (s *Store) assess() (gaps map[objects.Kind]objects.Gap, isLoaded bool, obstacle error) {
	var first error
	isLoaded, isAnswered := true, false
	for _, kind := range s.kinds {
		state := s.standings[kind]
		if state.fault == nil {
			isAnswered = isAnswered || !kind.Resource().IsOptional()
			continue
		}
		gap := state.gap(kind)
		_, gap.WasListed = s.served[kind]
		if gaps == nil {
			gaps = map[objects.Kind]objects.Gap{}
		}
		gaps[kind] = gap
		if gap.Extent == objects.Absent {
			continue
		}
		named := fmt.Errorf("%s: %w", kind.Resource().Plural, state.fault)
		isOwn := errors.As(state.fault, new(kindError))
		isMissed := !state.isKnown && (!isOwn || kind.IsEssential())
		isLoaded = isLoaded && !isMissed
		first = cmp.Or(first, named)
		if isMissed || !isOwn {
			obstacle = cmp.Or(obstacle, named)
		}
	}
	if !isAnswered {
		obstacle = cmp.Or(obstacle, first)
	}
	return gaps, isLoaded, obstacle
}

func (s standing) gap(kind objects.Kind) objects.Gap {
	gap := objects.Gap{Extent: objects.Unknown, Cause: s.fault.Error()}
	switch {
	case s.isKnown:
		gap.Extent = objects.Stale
	case kind.Resource().IsOptional() && errors.Is(s.fault, errNotInstalled):
		gap.Extent = objects.Absent
	}
	return gap
}

// setFault takes nil once a kind is followed again.
func (s *Store) setFault(kind objects.Kind, err error) {
	s.mu.Lock()
	before := s.standings[kind]
	s.standings[kind] = standing{isKnown: before.isKnown, fault: err}
	s.mu.Unlock()
	if fmt.Sprint(before.fault) != fmt.Sprint(err) {
		s.Wake()
	}
}
