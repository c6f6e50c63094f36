package judge

import "kiln/ovsdb/nb"

// Port returns a switch's port in central mode, or a view of no row.
func (c *Cluster) Port(name string) nb.LogicalSwitchPort {
	for port := range nb.LogicalSwitchPortTable.All(c.sites[0].north.Data) {
		if port.Name() == name {
			return port
		}
	}
	return nb.LogicalSwitchPort{}
}
