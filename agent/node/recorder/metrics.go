package recorder

import (
	"github.com/prometheus/client_golang/prometheus"

	"kiln/agent/observe"
)

// registerMetrics has no label that a tenant or a packet chooses.
func (r *Recorder) registerMetrics() {
	r.packets = prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "kiln_observe_recorded_total", Help: "The dropped packets and allowed connections that were recorded.",
	}, []string{"verdict", "cause"})
	r.packets.WithLabelValues(string(observe.Dropped), string(observe.ByRule))
	r.Health.Metrics.MustRegister(r.packets)
	count := func(name, help string, verdict observe.Verdict, read func(observe.Losses) uint64) {
		options := prometheus.CounterOpts{Name: name, Help: help, ConstLabels: prometheus.Labels{"verdict": string(verdict)}}
		r.Health.Metrics.MustRegister(prometheus.NewCounterFunc(options, func() float64 {
			r.mu.Lock()
			defer r.mu.Unlock()
			return float64(read(r.losses()))
		}))
	}
	const missed, missedHelp = "kiln_observe_missed_total", "The packets that came too fast to be recorded."
	const evicted, evictedHelp = "kiln_observe_evicted_total", "The records that made room for newer ones."
	count(missed, missedHelp, observe.Dropped, func(l observe.Losses) uint64 { return l.Drops })
	count(missed, missedHelp, observe.Allowed, func(l observe.Losses) uint64 { return l.Allowed })
	count(evicted, evictedHelp, observe.Dropped, func(l observe.Losses) uint64 { return l.EvictedDrops })
	count(evicted, evictedHelp, observe.Allowed, func(l observe.Losses) uint64 { return l.EvictedAllowed })
	if r.file != nil {
		options := prometheus.CounterOpts{Name: "kiln_observe_unwritten_total", Help: "The lines that observe-file did not get."}
		r.Health.Metrics.MustRegister(prometheus.NewCounterFunc(options, func() float64 { return float64(r.file.unwritten.Load()) }))
	}
}
