package feed

import (
	"reflect"

	"kiln/agent/derive"
	"kiln/agent/objects"
)

// LastValid gives each invalid object a Rejection, and its last valid spec if it has had one.
func LastValid[K comparable, T objects.Revertible](latest *derive.Table[K, T]) *derive.Table[K, T] {
	return LastValidBy(latest, nil)
}

// LastValidBy also refuses an edit in which checkEdit, unless it is nil, finds faults.
func LastValidBy[K comparable, T objects.Revertible](latest *derive.Table[K, T],
	checkEdit func(r *derive.Run, from, to T) []objects.FieldError,
) *derive.Table[K, T] {
	return derive.Fold(latest, "last valid spec", func(r *derive.Run, _ K, o T, last *T) T {
		faults := objects.Check(o)
		if len(faults) == 0 && checkEdit == nil {
			return o
		}
		valid := o.Recorded()
		if last != nil && isAhead(*last, o) {
			valid = *last
		}
		if len(faults) == 0 && valid != nil {
			faults = checkEdit(r, valid.(T), o)
		}
		if len(faults) == 0 {
			return o
		}
		rejection := &objects.Rejection{Cause: objects.Summarize(faults), IsReverted: valid != nil}
		if valid == nil {
			valid = o
		}
		result := o.WithSpecOf(valid)
		result.Metadata().Rejection = rejection
		if rejection.IsReverted {
			result.Metadata().Flaws = nil
		}
		return result.(T)
	})
}

// isAhead reports whether the version that was last in force here is no older than what the status records.
// The status lags behind a quick second edit, and behind a zone whose manager is down.
func isAhead(last, now objects.Revertible) bool {
	if last.Metadata().UID != now.Metadata().UID || !last.Metadata().HasValidSpec() {
		return false
	}
	before, after := last.Recorded(), now.Recorded()
	if after == nil {
		return true
	}
	return before != nil && reflect.DeepEqual(now.WithSpecOf(before), now.WithSpecOf(after))
}
