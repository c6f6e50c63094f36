package feed

import "kiln/agent/objects"

// A Flaw is what is lost of an object that has no status in which to say so, or to record its last valid spec.
type Flaw struct {
	Cause string
	// kept is the UID of the whole version that stays in the inputs, if one was seen.
	kept objects.UID
}

// IsKept reports whether the inputs have an earlier version in the object's place. Otherwise they have its salvaged parts.
func (f Flaw) IsKept() bool { return f.kept != "" }

// holdsBack records a change's flaws, and reports whether the version before it must stay.
func (f *Feed) holdsBack(change objects.Change) bool {
	key := change.Key
	before, wasFlawed := f.flaws[key]
	if change.Object == nil || len(change.Object.Metadata().Flaws) == 0 || recordsSpec(key.Kind) {
		if wasFlawed {
			delete(f.flaws, key)
			f.Flawed.Delete(key)
		}
		return false
	}
	meta := change.Object.Metadata()
	if !wasFlawed && f.seen != nil {
		if last := f.seen.Get(key); last != nil {
			before.kept = last.Metadata().UID
		}
	}
	flaw := Flaw{Cause: objects.Summarize(meta.Flaws)}
	if before.kept == meta.UID {
		flaw.kept = meta.UID
	}
	f.flaws[key] = flaw
	f.Flawed.Set(key, flaw)
	return flaw.IsKept()
}

func recordsSpec(kind objects.Kind) bool {
	return kind.Strictness() == objects.Strict || kind == objects.KindService
}
