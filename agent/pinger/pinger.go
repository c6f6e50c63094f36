package pinger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/miekg/dns"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"kiln/agent/node/probe"
	"kiln/config"
	"kiln/datapath/host"
	"kiln/ovsdb/quota"
)

// Config is what a pinger learns from its Pod.
type Config struct {
	// Hosts are its Node's addresses. A plan from any other is refused, as it would have the pinger probe for a stranger.
	Hosts []netip.Addr
	// APIServer is the address of the Service kubernetes.
	APIServer netip.AddrPort
	// ResolvConf is the file that names the cluster's DNS. If it is empty, that is not probed.
	ResolvConf string
}

type pinger struct {
	Config
	prober *probe.Prober
	plan   atomic.Pointer[Plan]
	// own are the targets that need no plan.
	own     []Target
	canPing bool
	skipped []string
}

// Run probes, and serves the listener, until ctx ends.
func Run(ctx context.Context, cfg Config, listener net.Listener) error {
	const patience, mostConnections = 10 * time.Second, 32
	p := &pinger{Config: cfg}
	p.plan.Store(new(Plan))
	p.findOwnTargets(ctx)
	metrics := prometheus.NewRegistry()
	p.prober = probe.New(probe.Config{
		Peers:    func(context.Context) ([]probe.Peer, error) { return nil, nil },
		Targets:  func() []config.ProbeTarget { return nil },
		MTU:      func() int { return 0 },
		More:     p.targets,
		Interval: func() time.Duration { return p.plan.Load().interval() },
	}, metrics)
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(metrics, promhttp.HandlerOpts{}))
	mux.HandleFunc("POST "+planRoute, p.serveGuide)
	mux.HandleFunc("POST "+roundRoute, p.serveGuide)
	server := &http.Server{Handler: mux, ReadTimeout: patience, WriteTimeout: patience, IdleTimeout: time.Minute, MaxHeaderBytes: 16 << 10}
	ctx, cancel := context.WithCancel(ctx)
	var probing sync.WaitGroup
	defer probing.Wait()
	defer cancel()
	probing.Go(func() {
		p.prober.Run(ctx)
		server.Close()
	})
	err := server.Serve(quota.NewPool(mostConnections).Listener(listener))
	if errors.Is(err, http.ErrServerClosed) {
		return nil
	}
	return err
}

func (p *pinger) findOwnTargets(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_, err := host.Ping(ctx, netip.MustParseAddr("127.0.0.1"))
	p.canPing = err == nil
	if err != nil {
		p.skipped = append(p.skipped, "Pods and Nodes, as net.ipv4.ping_group_range does not let it ping: "+err.Error())
	}
	if p.APIServer.IsValid() {
		key := probe.Key{Path: ToAPIServer, Target: p.APIServer.String()}
		p.own = append(p.own, Target{Key: key, To: config.ProbeTarget{Kind: config.ProbeTCP, At: p.APIServer}})
	} else {
		p.skipped = append(p.skipped, "the API server, as KUBERNETES_SERVICE_HOST is no address")
	}
	if p.ResolvConf == "" {
		return
	}
	to, err := clusterDNS(p.ResolvConf)
	if err != nil {
		p.skipped = append(p.skipped, "the cluster's DNS, as "+err.Error())
		return
	}
	p.own = append(p.own, Target{Key: probe.Key{Path: ToDNS, Target: to.At.Addr().String()}, To: to})
}

// clusterDNS finds the cluster's domain in the search list that the kubelet has written.
func clusterDNS(resolvConf string) (config.ProbeTarget, error) {
	const dnsPort = 53
	settings, err := dns.ClientConfigFromFile(resolvConf)
	if err != nil {
		return config.ProbeTarget{}, err
	}
	at := slices.IndexFunc(settings.Search, func(domain string) bool { return strings.HasPrefix(domain, "svc.") })
	if at < 0 || len(settings.Servers) == 0 {
		return config.ProbeTarget{}, errors.New("the kubelet has no clusterDNS or no clusterDomain")
	}
	server, err := netip.ParseAddr(settings.Servers[0])
	name := "kubernetes.default." + settings.Search[at]
	return config.ProbeTarget{Kind: config.ProbeDNS, At: netip.AddrPortFrom(server, dnsPort), Name: name}, err
}

func (p *pinger) targets() map[probe.Key]config.ProbeTarget {
	all := map[probe.Key]config.ProbeTarget{}
	for _, t := range slices.Concat(p.plan.Load().Targets, p.own) {
		if p.canPing || t.To.Kind != config.ProbeICMP {
			all[t.Key] = t.To
		}
	}
	return all
}

func (p *pinger) serveGuide(w http.ResponseWriter, r *http.Request) {
	from, _ := netip.ParseAddrPort(r.RemoteAddr)
	if !slices.Contains(p.Hosts, from.Addr().Unmap()) {
		http.Error(w, fmt.Sprintf("%v is no address of this Pod's Node", from.Addr()), http.StatusForbidden)
		return
	}
	var plan Plan
	err := json.UnmarshalRead(http.MaxBytesReader(w, r.Body, largestMessage), &plan)
	if err == nil && len(plan.Targets) > mostTargets {
		err = fmt.Errorf("a plan has at most %d targets", mostTargets)
	}
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	p.plan.Store(&plan)
	report := Report{Skipped: p.skipped}
	if r.URL.Path == roundRoute {
		report.Lost = p.round(r.Context())
	}
	_ = json.MarshalWrite(w, report)
}

func (p *pinger) round(ctx context.Context) (lost []Loss) {
	const tries = 2
	targets := p.targets()
	outcome := p.prober.Round(ctx, tries)
	for key, to := range targets {
		if outcome.Lost(key.Path, key.Target) {
			lost = append(lost, Loss{Target: Target{Key: key, To: to}})
		}
	}
	slices.SortFunc(lost, func(a, b Loss) int {
		return cmp.Or(cmp.Compare(a.Key.Path, b.Key.Path), cmp.Compare(a.Key.Target, b.Key.Target))
	})
	return lost
}
