package speaker

import (
	"slices"
	"sync/atomic"

	"kiln/ovsdb"
)

// Silence brings the speaker the Nodes that this host finds dead, also while no database or controller works.
type Silence struct {
	nodes atomic.Pointer[[]string]
	wake  chan struct{}
}

// NewSilence returns one with no Node.
func NewSilence() *Silence {
	s := &Silence{wake: make(chan struct{}, 1)}
	s.nodes.Store(new([]string))
	return s
}

// Note replaces the list. It is safe for concurrent use.
func (s *Silence) Note(nodes []string) {
	if !slices.Equal(*s.nodes.Swap(&nodes), nodes) {
		ovsdb.Wake(s.wake)
	}
}

func (s *Silence) set() map[string]struct{} {
	set := map[string]struct{}{}
	for _, node := range *s.nodes.Load() {
		set[node] = struct{}{}
	}
	return set
}
