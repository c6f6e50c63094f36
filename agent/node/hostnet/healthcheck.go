package hostnet

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"kiln/agent/derive"
	"kiln/agent/objects"
	"kiln/ovsdb/quota"
)

// A healthCheck tells an outside load balancer whether this host has backends of a Service.
type healthCheck struct {
	service  objects.Key
	backends int
}

type healthChecks struct {
	mu      sync.Mutex
	answers map[uint16]healthCheck
	// servers has nil for a port that is not open yet.
	servers map[uint16]*http.Server
	workers sync.WaitGroup
}

func newHealthChecks() *healthChecks {
	return &healthChecks{answers: map[uint16]healthCheck{}, servers: map[uint16]*http.Server{}}
}

func (h *healthChecks) put(c derive.Change[uint16, healthCheck]) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.answers[c.Key] = c.New; !c.Had {
		h.servers[c.Key] = nil
	} else if !c.Has {
		if server := h.servers[c.Key]; server != nil {
			server.Close()
		}
		delete(h.answers, c.Key)
		delete(h.servers, c.Key)
	}
}

func (h *healthChecks) listen() (failures error) {
	for port, server := range h.servers {
		if server != nil {
			continue
		}
		listener, err := net.Listen("tcp", fmt.Sprint(":", port))
		if failures = errors.Join(failures, err); err != nil {
			continue
		}
		server := &http.Server{ReadTimeout: 5 * time.Second, Handler: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { h.answer(w, port) })}
		server.MaxHeaderBytes = 16 << 10
		h.servers[port] = server
		h.workers.Go(func() { _ = server.Serve(quota.Public().Listener(listener)) })
	}
	return failures
}

func (h *healthChecks) answer(w http.ResponseWriter, port uint16) {
	h.mu.Lock()
	check := h.answers[port]
	h.mu.Unlock()
	if w.Header().Set("Content-Type", "application/json"); check.backends == 0 {
		w.WriteHeader(http.StatusServiceUnavailable)
	}
	fmt.Fprintf(w, `{"service": {"namespace": %q, "name": %q}, "localEndpoints": %d}`, check.service.Namespace, check.service.Name, check.backends)
}

func (h *healthChecks) close() {
	for _, server := range h.servers {
		if server != nil {
			server.Close()
		}
	}
	h.workers.Wait()
}
