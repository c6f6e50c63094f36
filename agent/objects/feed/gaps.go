package feed

import (
	"maps"
	"slices"

	"kiln/agent/derive"
	"kiln/agent/objects"
)

func (f *Feed) declareGaps() {
	f.Gaps = derive.NewInput[objects.Kind, objects.Gap](f.engine, "kind that is not followed")
	f.Gaps.Describe(func(kind objects.Kind) string { return "the kind " + string(kind) })
	derive.Each(f.Gaps.Table, "kind that is not followed", func(r *derive.Run, _ objects.Kind, gap objects.Gap) {
		switch gap.Extent {
		case objects.Stale:
			r.Problem("it cannot be followed, so its objects stay as they were last known: %s", gap.Cause)
		case objects.Unknown:
			r.Problem("it cannot be listed, so what its objects made stays as it is: %s", gap.Cause)
		case objects.Absent: // most clusters lack some
		}
	})
}

func (f *Feed) pullGaps(all objects.Snapshot) {
	if gaps := all.Gaps(); !maps.Equal(gaps, f.gaps) {
		f.gaps = gaps
		f.Gaps.Replace(gaps)
	}
}

// PullWhole is Pull for a reader that cannot keep what it made before its start. It takes
// in nothing but the gaps, and returns false, until it has known every kind that it reads.
func (f *Feed) PullWhole(all objects.Snapshot) bool {
	gaps := all.Gaps()
	isUnknown := func(kind objects.Kind) bool { return gaps[kind].Extent == objects.Unknown }
	kinds := slices.Collect(maps.Keys(f.followers))
	if f.seen == nil && slices.ContainsFunc(kinds, isUnknown) {
		f.pullGaps(all)
		return false
	}
	f.pull(all, kinds...)
	return true
}
