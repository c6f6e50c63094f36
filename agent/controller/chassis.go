package controller

import (
	"cmp"

	"kiln/agent/derive"
	"kiln/agent/objects"
)

func (c *controller) declareChassisNames() {
	c.chassisNames = derive.Map(c.nodes, "Node's chassis", func(_ *derive.Run, _ string, n *objects.Node) (string, bool) {
		return n.Annotations[objects.AnnotationChassis], true
	})
}

// chassisOf returns the only chassis that may bind a client's port, or nothing for a Pod without a Node.
// Until a host has said otherwise, its chassis is taken to have the name of its Node.
func (c *controller) chassisOf(r *derive.Run, object client) string {
	node := object.Key().Name
	if pod, ok := object.(*objects.Pod); ok {
		node = pod.Spec.NodeName
	}
	name, _ := c.chassisNames.Get(r, node)
	// Kubernetes lets each host annotate any Node, and so name itself on another's.
	if c.chassisNames.Has(r, name) {
		return node
	}
	return cmp.Or(name, node)
}
