package kubernetes

import (
	"io"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"

	"kiln/agent/metric"
)

// traffic counts what the store costs the API server.
type traffic struct {
	http.RoundTripper
	watches  prometheus.Gauge
	received prometheus.Counter
}

func newTraffic(registry prometheus.Registerer) traffic {
	t := traffic{
		watches:  prometheus.NewGauge(metric.KubernetesWatches.GaugeOpts()),
		received: prometheus.NewCounter(metric.KubernetesReceived.CounterOpts()),
	}
	if registry != nil {
		registry.MustRegister(t.watches, t.received)
	}
	return t
}

func (t traffic) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.RoundTripper.RoundTrip(request)
	if err == nil {
		response.Body = countedBody{response.Body, t.received}
	}
	return response, err
}

type countedBody struct {
	io.ReadCloser
	count prometheus.Counter
}

func (b countedBody) Read(into []byte) (int, error) {
	n, err := b.ReadCloser.Read(into)
	b.count.Add(float64(n))
	return n, err
}
