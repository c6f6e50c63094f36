package endpoint

import "kiln/agent/observe"

// LabelsForHosts returns those that a port must carry for other hosts' records. Under Kubernetes
// in central mode a host reads only its own Pods.
func (es *Endpoints) LabelsForHosts(e *Endpoint) string {
	if !es.hasRuntime || es.site.IsSplit() || e.Role != Workload {
		return ""
	}
	return observe.FormatLabels(e.Meta.Labels)
}
