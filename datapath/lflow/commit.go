package lflow

import of "kiln/datapath/openflow"

// The kernel drops a packet whose connection a full zone cannot take. The userspace datapath lets
// it go on, to fill the zones that its port shares with others. So there the commit leaves a mark,
// and the packet goes on only if it comes back with that.
var (
	committedBit = of.CTMark.Bit(15)
	// resumeTable is above the zone's number and the sender's tunnel endpoint. In every other table it is zero.
	resumeTable = of.Subfield{Field: PortZoneField, Offset: 24, Width: 8}
)

// confirmedCommit compiles `ct_commit; next;`, and returns false for any other actions.
func (c *actionCompiler) confirmedCommit(list Actions) bool {
	if len(list) != 2 || list[1] != Next {
		return false
	}
	commit, ok := list[0].(*block)
	if !ok || commit.name != "ct_commit" {
		return false
	}
	nested, needs := c.nest(commit.nested)
	c.need(IsIP)
	c.need(needs)
	c.out = c.out.Load(resumeTable, of.Number(c.following())).CT(of.Conntrack{
		Zone: c.zone(DNATZone), Commit: true, Continue: TableCommitted, Nested: append(keepApart, nested.Load(committedBit, one)...),
	})
	return true
}

// CommitChecks yields the flows of TableCommitted.
func CommitChecks(yield func(of.Match, of.Actions) bool) {
	for n := range Ingress.Tables() {
		table := Ingress.Table(n)
		mask := of.Ones(resumeTable.Width).Shl(resumeTable.Offset)
		match := of.Match{}.WithBit(committedBit, true).WithMasked(resumeTable.Field, of.Number(table).Shl(resumeTable.Offset), mask)
		if !yield(match, of.Actions(nil).Load(resumeTable, of.Value{}).CTClear().Resubmit(table)) {
			return
		}
	}
}
