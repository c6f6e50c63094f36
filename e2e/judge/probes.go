package judge

import (
	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

// probe does the hosts' part in health checks: every backend answers. It reports whether there was any to do.
func (c *Cluster) probe(s *site) bool {
	c.t.Helper()
	var ops []ovsdb.Op
	for monitor := range sb.ServiceMonitorTable.All(s.south.Data) {
		if _, isKnown := monitor.Status(); !isKnown {
			online := sb.ServiceMonitorTable.Status.Is(sb.ServiceMonitorStatusOnline)
			ops = append(ops, ovsdb.Update("Service_Monitor", monitor.UUID(), online))
		}
	}
	if len(ops) > 0 {
		c.check(s.south.Transact(c.t.Context(), ops...))
	}
	return len(ops) > 0
}
