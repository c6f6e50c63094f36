package feed

import (
	"kiln/agent/derive"
	"kiln/agent/objects"
)

// KeepInForce undoes an edit that stages a policy which is in force, and takes a table that has been through LastValid.
// Afterwards a policy has the annotation only if it is staged.
//
// The stores refuse such an edit, so that all zones see the same. This is for an API server that lacks kiln's admission policy.
// The spec is put back too, as whoever changed it along with the annotation did not mean it to count.
func KeepInForce[T objects.Revertible](policies *derive.Table[objects.Key, T]) *derive.Table[objects.Key, T] {
	return derive.Fold(policies, "policy that stays in force", func(_ *derive.Run, key objects.Key, o T, last *T) T {
		if !key.Kind.AsksForStaging(o.Metadata().Annotations) {
			return o
		}
		wasHere := last != nil && (*last).Metadata().UID == o.Metadata().UID && !key.Kind.AsksForStaging((*last).Metadata().Annotations)
		if !wasHere && !objects.WasEnforced(o) {
			return o
		}
		var kept objects.Object = o
		if wasHere {
			kept = *last
		} else if recorded := o.Recorded(); recorded != nil {
			kept = recorded.(T)
			kept.Metadata().Rejection = nil
			kept.Metadata().Flaws = nil
		}
		result := objects.Unstaged(o.WithSpecOf(kept).(T))
		result.Metadata().Flaws = kept.Metadata().Flaws
		result.Metadata().Rejection = &objects.Rejection{Cause: objects.ErrWouldLift.Error(), IsReverted: kept.Metadata().HasValidSpec()}
		return result
	})
}
