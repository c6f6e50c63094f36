package speaker

import (
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"

	"kiln/agent/objects"
)

// Sessions tells others in which IP families the speaker has a neighbour. It is safe for concurrent use.
type Sessions struct{ families atomic.Pointer[string] }

// NewSessions counts on all neighbours until they have had their time to connect, so that a restart moves no address.
func NewSessions(neighbors map[netip.Addr]uint32) *Sessions {
	s := new(Sessions)
	s.note(neighbors, nil)
	return s
}

// Families returns the value of objects.AnnotationSpeaks.
func (s *Sessions) Families() string { return *s.families.Load() }

func (s *Sessions) note(neighbors map[netip.Addr]uint32, down []string) {
	var names []string
	for ip := range neighbors {
		if !slices.Contains(down, ip.String()) {
			names = append(names, objects.FamilyName(ip.Is4()))
		}
	}
	slices.Sort(names)
	s.families.Store(new(strings.Join(slices.Compact(names), ",")))
}
