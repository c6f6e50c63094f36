package main

import "kiln/agent/metric"

func writeMetrics(p *page) {
	p.block("# Metrics")
	p.block("A process exports the metrics of its roles, beside Go's `go_*` and `process_*`. A gauge that says \"whether\" is 1 or 0.\n" +
		"[Monitoring](../monitoring.md) says how to scrape them, and has the alerts.")
	p.table("metric", "type", "labels", "meaning")
	for _, m := range metric.All() {
		p.row(code(m.Name), string(m.Type), code(m.Labels...), m.Help)
	}
}
