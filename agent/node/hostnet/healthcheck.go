package hostnet

import (
	"errors"
	"fmt"
	json "github.com/go-json-experiment/json/v1"
	"net"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"kiln/agent/derive"
	"kiln/agent/health"
	"kiln/agent/objects"
	"kiln/ovsdb/quota"
)

// A healthCheck tells an outside load balancer whether this host has backends of a Service.
type healthCheck struct {
	service  objects.Key
	backends int
}

// healthChecks answers load balancers in kube-proxy's words: for the host, and for each healthCheckNodePort.
type healthChecks struct {
	// address is that of the host's own check, if it has one.
	address string
	// isForwarding reports whether Open vSwitch is there for the host, and ownNode returns nil once that is deleted.
	isForwarding func() bool
	ownNode      func() *objects.Node
	// isLeft means that the Services, and so the host's own check, are another proxy's.
	isLeft func() bool

	mu      sync.Mutex
	answers map[uint16]healthCheck
	// updated is when the host last had all its rules and routes, and isInSync whether it still has.
	updated  time.Time
	isInSync bool

	own *http.Server
	// servers has nil for a port that is not open yet.
	servers map[uint16]*http.Server
	workers sync.WaitGroup
}

func newHealthChecks(cfg Config, store objects.Store) *healthChecks {
	return &healthChecks{
		address: cfg.HealthAddr, isForwarding: cfg.IsForwarding, ownNode: func() *objects.Node { return store.View().Node(cfg.Node) },
		answers: map[uint16]healthCheck{}, servers: map[uint16]*http.Server{},
		isLeft: func() bool { left, _ := store.View().Left(); return left.Services },
	}
}

func (h *healthChecks) put(c derive.Change[uint16, healthCheck]) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.answers[c.Key] = c.New
	if !c.Had {
		h.servers[c.Key] = nil
	} else if !c.Has {
		if server := h.servers[c.Key]; server != nil {
			server.Close()
		}
		delete(h.answers, c.Key)
		delete(h.servers, c.Key)
	}
}

func (h *healthChecks) setInSync(isInSync bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.isInSync = isInSync
	if isInSync {
		h.updated = time.Now()
	}
}

// listen opens the ports that are not open yet. A kube-proxy that has some gives the same answers there.
func (h *healthChecks) listen(hasKubeProxy bool) (faults []health.Problem) {
	open := func(subject, address string, handler http.HandlerFunc) *http.Server {
		server, err := h.serve(address, handler)
		isTaken := errors.Is(err, syscall.EADDRINUSE)
		// No other program uses that port.
		hasKubeProxy = hasKubeProxy || isTaken && strings.HasSuffix(address, ":10256")
		if err != nil && (!hasKubeProxy || !isTaken) {
			faults = append(faults, health.Problem{Subject: subject, Message: "this host cannot answer health checks: " + err.Error()})
		}
		return server
	}
	isLeft := h.isLeft()
	if isLeft && h.own != nil {
		h.own.Close()
		h.own = nil
	}
	if h.own == nil && h.address != "" && !isLeft {
		h.own = open("load balancers' health checks", h.address, h.answerForHost)
	}
	for port, server := range h.servers {
		if server == nil {
			handler := func(w http.ResponseWriter, _ *http.Request) { h.answerForService(w, port) }
			h.servers[port] = open(h.answers[port].service.String(), fmt.Sprint(":", port), handler)
		}
	}
	return faults
}

func (h *healthChecks) serve(address string, handler http.Handler) (*http.Server, error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	server := &http.Server{ReadTimeout: 5 * time.Second, MaxHeaderBytes: 16 << 10, Handler: handler}
	h.workers.Go(func() { _ = server.Serve(quota.Public().Listener(listener)) })
	return server, nil
}

// state does not depend on the control plane, whose loss would take every host out of its balancer at once.
func (h *healthChecks) state() (canServe bool, updated time.Time) {
	isForwarding := h.isForwarding()
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.isInSync && isForwarding, h.updated
}

func (h *healthChecks) answerForHost(w http.ResponseWriter, r *http.Request) {
	canServe, updated := h.state()
	body := map[string]any{"lastUpdated": updated, "currentTime": time.Now(), "healthy": canServe}
	switch r.URL.Path {
	case "/livez":
		answer(w, canServe, body)
	case "/healthz":
		own := h.ownNode()
		isEligible := own != nil && own.Deleted.IsZero() && own.Annotations[objects.AnnotationLeaving] == ""
		body["nodeEligible"], body["healthy"] = isEligible, canServe && isEligible
		answer(w, canServe && isEligible, body)
	default:
		http.NotFound(w, r)
	}
}

func (h *healthChecks) answerForService(w http.ResponseWriter, port uint16) {
	canServe, _ := h.state()
	h.mu.Lock()
	check := h.answers[port]
	h.mu.Unlock()
	w.Header().Set("X-Load-Balancing-Endpoint-Weight", strconv.Itoa(check.backends))
	answer(w, canServe && check.backends > 0, map[string]any{
		"service":        map[string]string{"namespace": check.service.Namespace, "name": check.service.Name},
		"localEndpoints": check.backends, "serviceProxyHealthy": canServe,
	})
}

func answer(w http.ResponseWriter, isHealthy bool, body map[string]any) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if !isHealthy {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	_ = json.NewEncoder(w).Encode(body) // the balancer may have hung up
}

func (h *healthChecks) close() {
	if h.own != nil {
		h.own.Close()
	}
	for _, server := range h.servers {
		if server != nil {
			server.Close()
		}
	}
	h.workers.Wait()
}
