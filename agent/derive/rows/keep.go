package rows

import (
	"slices"

	"kiln/ovsdb"
)

// A Keeper tells a sink which rows to leave in place although no rule wants them. It is asked only
// about what the sink found in the database, and what went in the round in which a rule began to panic.
type Keeper interface {
	// IsInDoubt reports whether the rules lack an input, and so may want less than they should.
	IsInDoubt() bool
	// Keeps is asked while they do, or while a rule has panicked. It is false for a row that is known to be left over.
	Keeps(row *ovsdb.Row) bool
}

// Keep sets the sink's keeper. Without one, all such rows stay for as long as a rule has panicked.
func (s *Sink) Keep(k Keeper) { s.keeper = k }

// withoutKept drops the removals that are to wait. Their keys stay in the backlogs.
func (s *Sink) withoutKept(writes []write) []write {
	hasPanicked := s.feed.engine.HasPanicked()
	if !hasPanicked && (s.keeper == nil || !s.keeper.IsInDoubt()) {
		return writes
	}
	// stays has the fate of each row that no rule wants.
	stays := map[ovsdb.UUID]bool{}
	for _, w := range writes {
		if w.verb == deleteRow {
			stays[w.row] = w.isInherited && (s.keeper == nil || s.keeper.Keeps(s.feed.data.Row(w.site.table, w.row)))
		}
	}
	return slices.DeleteFunc(writes, func(w write) bool {
		if w.verb == deleteRow {
			return stays[w.row]
		}
		if w.verb != changeElement || w.add || !w.isInherited {
			return false
		}
		// A reference shares the fate of its row. Any other element could be what a rule that panicked had added.
		if s.feed.data.Schema().Table(w.site.table).Column(w.site.column).Key.Refers != nil {
			if isKept, isUnwanted := stays[ovsdb.As[ovsdb.UUID](w.element().Key)]; isUnwanted {
				return isKept
			}
		}
		return hasPanicked || stays[w.row]
	})
}
