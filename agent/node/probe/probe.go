// Package probe measures loss and latency from a node: to some of the others,
// through their tunnels and beside them, and to configured targets.
package probe

import (
	"context"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/miekg/dns"
	"github.com/prometheus/client_golang/prometheus"

	"kiln/agent/metric"
	"kiln/agent/wait"
	"kiln/config"
	"kiln/datapath/host"
)

const (
	// Sample is how many other nodes one node probes.
	Sample   = 8
	interval = 5 * time.Second
	patience = time.Second
)

// Peer is another chassis.
type Peer struct {
	Name            string
	Endpoint        netip.Addr
	Tunnel, UDPPort string
	// Echo sends a payload of some size through the tunnel. It is nil if the peer would not send it back.
	Echo func(ctx context.Context, size int) bool
}

// Path is the way that a probe takes. That of a configured target is its kind.
type Path string

// The paths to a peer.
const (
	Underlay Path = "underlay"
	Overlay  Path = "overlay"
	// FullSize is the overlay, with the largest packet that a workload may send.
	FullSize Path = "overlay-full"
)

// Key names a probe.
type Key struct {
	Path   Path
	Target string
}

// Config is what a Prober needs.
type Config struct {
	Peers   func(context.Context) ([]Peer, error)
	Targets func() []config.ProbeTarget
	MTU     func() int
	// More and Interval may be nil. The first gives further targets, under keys of the caller's choice.
	More     func() map[Key]config.ProbeTarget
	Interval func() time.Duration
}

// Prober sends the probes.
type Prober struct {
	Config
	sent, lost *prometheus.CounterVec
	latency    *prometheus.GaugeVec
}

// New returns a prober whose metrics are registered.
func New(cfg Config, metrics prometheus.Registerer) *Prober {
	p := &Prober{
		Config:  cfg,
		sent:    prometheus.NewCounterVec(metric.ProbeSent.CounterOpts(), metric.ProbeSent.Labels),
		lost:    prometheus.NewCounterVec(metric.ProbeLost.CounterOpts(), metric.ProbeLost.Labels),
		latency: prometheus.NewGaugeVec(metric.ProbeLatency.GaugeOpts(), metric.ProbeLatency.Labels),
	}
	metrics.MustRegister(p.sent, p.lost, p.latency)
	return p
}

// Outcome is that of one round.
type Outcome struct {
	Peers []Peer
	MTU   int
	// Times has a round trip for each probe, which is zero if there was no answer.
	Times map[Key]time.Duration
}

// Lost reports whether a probe was sent and had no answer.
func (o Outcome) Lost(path Path, target string) bool {
	took, wasSent := o.Times[Key{path, target}]
	return wasSent && took == 0
}

// Round sends all probes at once, each up to some times until it is answered.
func (p *Prober) Round(ctx context.Context, tries int) Outcome {
	o := Outcome{MTU: p.MTU(), Times: map[Key]time.Duration{}}
	o.Peers, _ = p.Peers(ctx) // a node that has not started has no tunnels to probe
	var mu sync.Mutex
	var probes sync.WaitGroup
	send := func(key Key, try func(context.Context) bool) {
		probes.Go(func() {
			var took time.Duration
			for i := 0; i < tries && took == 0; i++ {
				trying, cancel := context.WithTimeout(ctx, patience)
				if start := time.Now(); try(trying) {
					took = max(1, time.Since(start))
				}
				cancel()
			}
			mu.Lock()
			defer mu.Unlock()
			o.Times[key] = took
		})
	}
	for _, peer := range o.Peers {
		send(Key{Underlay, peer.Name}, func(ctx context.Context) bool { return pings(ctx, peer.Endpoint) })
		if peer.Echo != nil {
			send(Key{Overlay, peer.Name}, func(ctx context.Context) bool { return peer.Echo(ctx, 0) })
			send(Key{FullSize, peer.Name}, func(ctx context.Context) bool { return peer.Echo(ctx, o.MTU) })
		}
	}
	for _, target := range p.Targets() {
		send(Key{Path(target.Kind), target.Text}, func(ctx context.Context) bool { return reaches(ctx, target) })
	}
	if p.More != nil {
		for key, target := range p.More() {
			send(key, func(ctx context.Context) bool { return reaches(ctx, target) })
		}
	}
	probes.Wait()
	return o
}

func pings(ctx context.Context, to netip.Addr) bool {
	heard, _ := host.Ping(ctx, to)
	return heard
}

func reaches(ctx context.Context, t config.ProbeTarget) bool {
	switch t.Kind {
	case config.ProbeTCP:
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", t.At.String())
		return err == nil && conn.Close() == nil
	case config.ProbeDNS:
		answer, err := dns.ExchangeContext(ctx, new(dns.Msg).SetQuestion(dns.Fqdn(t.Name), dns.TypeA), t.At.String())
		return err == nil && answer.Rcode == dns.RcodeSuccess
	}
	return pings(ctx, t.At.Addr())
}

func (p *Prober) pause() time.Duration {
	if p.Interval == nil {
		return interval
	}
	return max(interval, p.Interval())
}

// Run keeps the metrics up to date until ctx ends. Those of a probe go with it, which bounds their labels.
func (p *Prober) Run(ctx context.Context) {
	for last := (Outcome{}); wait.Pause(ctx, p.pause()); {
		now := p.Round(ctx, 1)
		for key := range last.Times {
			if _, goesOn := now.Times[key]; !goesOn {
				for _, vector := range []*prometheus.MetricVec{p.sent.MetricVec, p.lost.MetricVec, p.latency.MetricVec} {
					vector.DeleteLabelValues(string(key.Path), key.Target)
				}
			}
		}
		for key, took := range now.Times {
			p.sent.WithLabelValues(string(key.Path), key.Target).Inc()
			if lost := p.lost.WithLabelValues(string(key.Path), key.Target); took == 0 {
				lost.Inc()
			} else {
				p.latency.WithLabelValues(string(key.Path), key.Target).Set(took.Seconds())
			}
		}
		last = now
	}
}
