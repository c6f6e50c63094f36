package evaluator

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"kiln/agent/objects"
)

const (
	// A namespace's records are fetched after the shortest pause at first, and then less and less often while they have no news.
	shortestPause, longestPause = 2 * time.Second, 30 * time.Second
	// pausePerHost lies between any two turns, as each is a write for every host.
	pausePerHost = 100 * time.Millisecond
	// trialsInTurn is how many policies a namespace may have tried before the others have had their turn.
	trialsInTurn = 4
)

// A schedule gives the namespaces with staged policies a turn each. The cluster-wide policies share one.
type schedule struct {
	turns     map[string]*turn
	notBefore time.Time
	// served counts turns and trials, and so orders them.
	served uint64
}

// A turn is the state of one namespace.
type turn struct {
	namespace string
	policies  map[objects.Key]*attempt
	served    uint64
	// It is due at a time, or at once for a new spec. Either waits for notBefore, by which it pays for what it has cost.
	due, notBefore time.Time
	pause          time.Duration
}

// An attempt is the last trial of a policy.
type attempt struct {
	uid        objects.UID
	generation int64
	served     uint64
	basis      basis
}

// A basis is all that a trial depends on.
type basis struct {
	version  uint64
	evidence uint64
}

func newSchedule() schedule { return schedule{turns: map[string]*turn{}} }

// next returns the namespace that has waited the longest of those that are due, or nil.
func (s *schedule) next(staged map[objects.Key]objects.Object, now time.Time) *turn {
	s.follow(staged)
	var due []*turn
	for _, t := range s.turns {
		if !now.Before(t.due) && !now.Before(t.notBefore) {
			due = append(due, t)
		}
	}
	if len(due) == 0 || now.Before(s.notBefore) {
		return nil
	}
	t := slices.MinFunc(due, func(a, b *turn) int {
		return cmp.Or(cmp.Compare(a.served, b.served), cmp.Compare(a.namespace, b.namespace))
	})
	s.served++
	t.served = s.served
	return t
}

func (s *schedule) follow(staged map[objects.Key]objects.Object) {
	for key, object := range staged {
		t := s.turns[key.Namespace]
		if t == nil {
			// It joins the end of the line, or a tenant could get ahead by deleting its policies.
			t = &turn{namespace: key.Namespace, policies: map[objects.Key]*attempt{}, served: s.served}
			s.turns[key.Namespace] = t
		}
		meta, last := object.Metadata(), t.policies[key]
		if last == nil || last.uid != meta.UID || last.generation != meta.Generation {
			t.policies[key] = &attempt{uid: meta.UID, generation: meta.Generation}
			t.due, t.pause = time.Time{}, 0
		}
	}
	for namespace, t := range s.turns {
		maps.DeleteFunc(t.policies, func(key objects.Key, _ *attempt) bool { return staged[key] == nil })
		if len(t.policies) == 0 {
			delete(s.turns, namespace)
		}
	}
}

// stale returns the policies whose last trial had another basis, those that have waited the longest first.
func (t *turn) stale(now basis) (keys []objects.Key) {
	for key, a := range t.policies {
		if a.basis != now {
			keys = append(keys, key)
		}
	}
	slices.SortFunc(keys, func(a, b objects.Key) int {
		return cmp.Or(cmp.Compare(t.policies[a].served, t.policies[b].served), a.Compare(b))
	})
	return keys
}

// finish sets the next turn of a namespace, which has taken some time to compute.
func (s *schedule) finish(t *turn, now time.Time, cost time.Duration, hosts int, hasNews bool) {
	t.pause = min(max(2*t.pause, shortestPause), longestPause)
	if hasNews {
		t.pause = shortestPause
	}
	t.due = now.Add(t.pause)
	t.notBefore = now.Add(2 * restFactor * cost)
	s.notBefore = now.Add(time.Duration(hosts) * pausePerHost)
}
