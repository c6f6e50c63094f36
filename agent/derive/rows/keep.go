package rows

import "kiln/ovsdb"

// A Keeper tells a sink which rows to leave in place although no rule wants them. It is asked
// only about what the sink found in the database, and no rule has wanted since.
type Keeper interface {
	// IsInDoubt reports whether the rules lack an input, and so may want less than they should.
	IsInDoubt() bool
	// Keeps is asked while they do, or while a rule has panicked. It is false for a row that is known to be left over.
	Keeps(row *ovsdb.Row) bool
}

// Keep sets the sink's keeper. Without one, all such rows stay for as long as a rule has panicked.
func (s *Sink) Keep(k Keeper) { s.keeper = k }

func (s *Sink) keeps(at *site, w write) bool {
	isRemoval := w.verb == deleteRow || w.verb == changeElement && !w.add
	isInDoubt := s.feed.engine.HasPanicked() || s.keeper != nil && s.keeper.IsInDoubt()
	if !isRemoval || !isInDoubt {
		return false
	}
	return s.keeper == nil || s.keeper.Keeps(s.removedBy(at, w))
}

// removedBy returns the row that a removal is about: for a reference, the one that it leads to.
func (s *Sink) removedBy(at *site, w write) *ovsdb.Row {
	data := s.feed.data
	if w.verb == changeElement {
		w.site = at
		target := data.Schema().Table(at.table).Column(at.column).Key.Refers
		if target != nil {
			return data.Row(target.Name, ovsdb.As[ovsdb.UUID](w.element().Key))
		}
	}
	return data.Row(at.table, w.row)
}
