package recorder

import (
	"github.com/prometheus/client_golang/prometheus"

	"kiln/agent/metric"
	"kiln/agent/observe"
)

// registerMetrics has no label that a tenant or a packet chooses.
func (r *Recorder) registerMetrics() {
	r.packets = prometheus.NewCounterVec(metric.ObserveRecorded.CounterOpts(), metric.ObserveRecorded.Labels)
	r.packets.WithLabelValues(string(observe.Dropped), string(observe.ByRule))
	r.Health.Metrics.MustRegister(r.packets)
	count := func(m metric.Metric, verdict observe.Verdict, read func(observe.Losses) uint64) {
		options := m.CounterOpts(string(verdict))
		r.Health.Metrics.MustRegister(prometheus.NewCounterFunc(options, func() float64 {
			r.mu.Lock()
			defer r.mu.Unlock()
			return float64(read(r.losses()))
		}))
	}
	count(metric.ObserveMissed, observe.Dropped, func(l observe.Losses) uint64 { return l.Drops })
	count(metric.ObserveMissed, observe.Allowed, func(l observe.Losses) uint64 { return l.Allowed })
	count(metric.ObserveEvicted, observe.Dropped, func(l observe.Losses) uint64 { return l.EvictedDrops })
	count(metric.ObserveEvicted, observe.Allowed, func(l observe.Losses) uint64 { return l.EvictedAllowed })
	if r.file != nil {
		options := metric.ObserveUnwritten.CounterOpts()
		r.Health.Metrics.MustRegister(prometheus.NewCounterFunc(options, func() float64 { return float64(r.file.unwritten.Load()) }))
	}
}
