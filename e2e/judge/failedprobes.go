package judge

import (
	"slices"
	"strings"

	"kiln/ovsdb"
	"kiln/ovsdb/sb"
)

// FailProbes marks a Pod's probes as failed, as its host would. It is for central mode.
func (c *Cluster) FailProbes(pod string) {
	c.t.Helper()
	t, south := sb.ServiceMonitorTable, c.sites[0].south
	ips := strings.Split(c.Addresses(pod), ",")
	var ops []ovsdb.Op
	for monitor := range t.All(south.Data) {
		if slices.Contains(ips, monitor.IP()) {
			ops = append(ops, ovsdb.Update(t.Name, monitor.UUID(), t.Status.Is(sb.ServiceMonitorStatusOffline)))
		}
	}
	if len(ops) == 0 {
		c.t.Fatalf("%s is not probed", pod)
	}
	c.check(south.Transact(c.t.Context(), ops...))
	c.Settle()
}
