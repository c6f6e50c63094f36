package agent

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

func (a *agent) metrics() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), statusCollector{a})
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

// statusCollector exports what `kiln status` shows.
type statusCollector struct{ agent *agent }

// Describe says nothing, as which metrics there are depends on the roles.
func (statusCollector) Describe(chan<- *prometheus.Desc) {}

func (c statusCollector) Collect(out chan<- prometheus.Metric) {
	gauge := func(name, help string, value float64, labels prometheus.Labels) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("kiln_"+name, help, nil, labels), prometheus.GaugeValue, value)
	}
	truth := map[bool]float64{true: 1}
	status := c.agent.status()
	for _, role := range status.Roles {
		labels := prometheus.Labels{"role": role.Role}
		gauge("role_ready", "Whether all conditions of the role hold.", truth[role.Ready], labels)
		gauge("role_problems", "Rows, objects and files that the role cannot take as they are.", float64(len(role.Problems)), labels)
		if role.Active != nil {
			gauge("role_active", "Whether this instance of the role is the one that writes.", truth[*role.Active], labels)
		}
	}
	if r := status.Raft; r != nil {
		gauge("raft_leader", "Whether this member leads the cluster.", truth[r.State == "leader"], nil)
		gauge("raft_term", "The Raft term.", float64(r.Term), nil)
	}
	if chassis := status.Chassis; chassis != nil {
		gauge("node_ports", "Logical ports that are bound here.", float64(chassis.Ports), nil)
		gauge("node_flows", "OpenFlow flows in the bridge.", float64(chassis.Flows), nil)
		dropped := prometheus.NewDesc("kiln_node_dropped_packets_total", "Packets for the agent that were malformed or beyond a limit.", nil, nil)
		out <- prometheus.MustNewConstMetric(dropped, prometheus.CounterValue, float64(chassis.DroppedPackets))
	}
}
