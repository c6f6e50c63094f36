// Package metric declares each of kiln's metrics once, for the roles that export them and for the manual.
package metric

import "github.com/prometheus/client_golang/prometheus"

// A Type is one of Prometheus's.
type Type string

// The types.
const (
	Gauge     Type = "gauge"
	Counter   Type = "counter"
	Histogram Type = "histogram"
)

// A Metric is a family of series. No label may name a port, a Pod or a flow, as their number has no bound.
type Metric struct {
	Name   string
	Type   Type
	Help   string
	Labels []string
}

var all []Metric

// All returns the metrics in the order of their declaration.
func All() []Metric { return all }

func declare(t Type, name, help string, labels ...string) Metric {
	m := Metric{Name: name, Type: t, Help: help, Labels: labels}
	all = append(all, m)
	return m
}

// opts gives the first labels fixed values.
func (m Metric) opts(values []string) prometheus.Opts {
	fixed := prometheus.Labels{}
	for i, value := range values {
		fixed[m.Labels[i]] = value
	}
	return prometheus.Opts{Name: m.Name, Help: m.Help, ConstLabels: fixed}
}

// GaugeOpts takes a value for each label, or none for a vector.
func (m Metric) GaugeOpts(values ...string) prometheus.GaugeOpts {
	return prometheus.GaugeOpts(m.opts(values))
}

// CounterOpts is GaugeOpts for a counter.
func (m Metric) CounterOpts(values ...string) prometheus.CounterOpts {
	return prometheus.CounterOpts(m.opts(values))
}

// HistogramOpts is GaugeOpts for a histogram of durations, from a millisecond to a minute.
func (m Metric) HistogramOpts(values ...string) prometheus.HistogramOpts {
	return prometheus.HistogramOpts{
		Name: m.Name, Help: m.Help, ConstLabels: m.opts(values).ConstLabels, Buckets: prometheus.ExponentialBuckets(0.001, 3, 11),
	}
}

// Sample returns one reading of a gauge or a counter. It fails for a label's value that is not UTF-8.
func (m Metric) Sample(value float64, values ...string) (prometheus.Metric, error) {
	valueType := prometheus.GaugeValue
	if m.Type == Counter {
		valueType = prometheus.CounterValue
	}
	return prometheus.NewConstMetric(prometheus.NewDesc(m.Name, m.Help, m.Labels, nil), valueType, value, values...)
}
