package judge

import "kiln/agent/objects"

// Publish gives an evaluator's findings to the controller or the manager.
func (c *Cluster) Publish(findings map[objects.Key]objects.Finding) {
	c.t.Helper()
	c.sites[0].controller.SetFindings(findings)
	c.Settle()
}
