package controller

import (
	"strings"

	"kiln/agent/objects"
	"kiln/ovsdb"
)

// A keeper leaves in the Northbound what an earlier controller made of objects that this one cannot read.
type keeper struct{ *controller }

// IsInDoubt implements rows.Keeper.
func (k keeper) IsInDoubt() bool { return k.feed.Unreadable.Len() > 0 }

// Keeps implements rows.Keeper. A row is left over only if its object is known to be gone.
func (k keeper) Keeps(row *ovsdb.Row) bool {
	kind, path, _ := strings.Cut(externalIDs.Of(row).Get(ownerKey), "/")
	owner := objects.Kind(kind).At(path)
	if owner.Kind.New() == nil {
		return true
	}
	_, isUnreadable := k.feed.Unreadable.Peek(owner)
	return isUnreadable || k.snapshot.Get(owner) != nil
}
