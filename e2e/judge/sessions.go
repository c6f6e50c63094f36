package judge

import (
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

// AnswerBFD does the hosts' part for the sessions with a next hop, in central mode.
func (c *Cluster) AnswerBFD(hop string, isUp bool) {
	c.t.Helper()
	south, state := c.sites[0].south, sb.BFDStatusDown
	if isUp {
		state = sb.BFDStatusUp
	}
	var ops []ovsdb.Op
	for row := range sb.BFDTable.All(south.Data) {
		if row.DstIP() == hop {
			ops = append(ops, ovsdb.Update(sb.BFDTable.Name, row.UUID(), sb.BFDTable.Status.Is(state)))
		}
	}
	if len(ops) == 0 {
		c.t.Fatalf("there is no session with %s; the problems are:\n%s", hop, c.Problems())
	}
	c.check(south.Transact(c.t.Context(), ops...))
	c.Settle()
}
