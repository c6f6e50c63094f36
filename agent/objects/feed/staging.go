package feed

import (
	"errors"
	"strings"

	"kiln/agent/derive"
	"kiln/agent/objects"
)

// A History knows which policies have been in force, even where their objects do not show it.
type History interface {
	// Note records a policy that is in force.
	Note(r *derive.Run, policy objects.Object)
	// Recall reports whether one has been. The object has only the spec that it had then, and is nil if that is not known.
	Recall(r *derive.Run, policy objects.Object) (former objects.Object, wasInForce bool)
}

var errFormerSpecUnknown = errors.New("hosts that know its former spec keep that, and here it is not known")

// KeepInForce undoes an edit that stages a policy which is in force, and takes a table that has been through LastValid.
// Afterwards a policy has the annotation only if it is staged.
//
// The stores refuse such an edit. This is for an API server that lacks kiln's admission policy, and for a store that is built
// anew from a file which still has the edit. The spec is put back too, as whoever changed it along with the annotation did not
// mean it to count.
func KeepInForce[T objects.Revertible](f *Feed, policies *derive.Table[objects.Key, T]) *derive.Table[objects.Key, T] {
	kept := derive.Fold(policies, "policy that stays in force", func(r *derive.Run, _ objects.Key, o T, last *T) T {
		if !asksForStaging(o) {
			return o
		}
		isSame := last != nil && (*last).Metadata().UID == o.Metadata().UID
		if isSame && !asksForStaging(*last) {
			return revert(o, *last)
		}
		former, wasInForce := f.History.Recall(r, o)
		if !wasInForce && !objects.WasEnforced(o) {
			return o
		}
		if former == nil {
			former = o.Recorded()
		}
		return revert(o, withValidSpec(o, former))
	})
	derive.Each(kept, "policy's record", func(r *derive.Run, _ objects.Key, o T) {
		if !asksForStaging(o) {
			f.History.Note(r, o)
		}
	})
	return kept
}

func asksForStaging(o objects.Object) bool {
	return o.Key().Kind.AsksForStaging(o.Metadata().Annotations)
}

// withValidSpec returns a policy with a former spec. With nil for that, it is as one that has never been valid, and so closes.
func withValidSpec[T objects.Revertible](o T, former objects.Object) T {
	if former == nil {
		closed := o.WithSpecOf(o).(T)
		closed.Metadata().Flaws = append(doubtsOf(o), o.Metadata().Flaws...)
		closed.Metadata().Rejection = &objects.Rejection{}
		return closed
	}
	valid := o.WithSpecOf(former).(T)
	valid.Metadata().Rejection = nil
	valid.Metadata().Flaws = nil
	return valid
}

// doubtsOf marks each list of rules as lost, since one that only allows now may have denied before.
func doubtsOf(o objects.Object) []objects.FieldError {
	flaws := []objects.FieldError{{Field: "metadata.annotations", Err: errFormerSpecUnknown}}
	policy, isPolicy := o.(objects.PolicyObject)
	if !isPolicy {
		return flaws
	}
	rules := policy.Policy().Rules
	for _, direction := range []objects.Direction{objects.Ingress, objects.Egress} {
		if len(rules[direction]) > 0 {
			flaws = append(flaws, objects.FieldError{Field: "spec." + strings.ToLower(string(direction)), Err: errFormerSpecUnknown})
		}
	}
	return flaws
}

// revert returns a policy without the annotation, and with the spec of the version that is kept.
func revert[T objects.Revertible](o, kept T) T {
	rejection := &objects.Rejection{Cause: objects.ErrWouldLift.Error(), IsReverted: kept.Metadata().HasValidSpec()}
	flaws := kept.Metadata().Flaws
	if len(flaws) > 0 && errors.Is(flaws[0].Err, errFormerSpecUnknown) {
		rejection.Cause += "; " + errFormerSpecUnknown.Error()
	}
	result := objects.Unstaged(o.WithSpecOf(kept).(T))
	result.Metadata().Flaws = flaws
	result.Metadata().Rejection = rejection
	return result
}
