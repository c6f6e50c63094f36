// Package attach is the node role's side of CNI: it makes a Pod for each
// attachment unless Kubernetes has, waits for its address, and plugs it into the bridge.
//
// The veth is the attachment's proof of life. A Pod or a port whose veth is gone
// is collected, so a DEL that cannot reach the store finishes later.
package attach

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	json "github.com/go-json-experiment/json/v1"
	"log/slog"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/containernetworking/cni/pkg/types"
	"github.com/prometheus/client_golang/prometheus"

	"kiln/agent/health"
	"kiln/agent/metric"
	"kiln/agent/objects"
	"kiln/agent/wait"
	"kiln/cni"
	"kiln/ovsdb"
	"kiln/ovsdb/vswitch"
)

// Config is what the service needs.
type Config struct {
	Log    *slog.Logger
	Health *health.Role
	OVS    *vswitch.DB
	// Installation is used only with Kubernetes.
	Installation Installation
	// Sysfs is where devices are looked up.
	Sysfs string
	// Node and Labels describe this host's Node.
	Node   string
	Labels func() map[string]string
	// Reserved returns what the host needs an address for, if it does.
	Reserved func(netip.Addr, objects.View) (use string)
	// Host returns the chassis, and why it cannot take a workload now, if so.
	Host func() (Host, error)
}

// Service serves the plugin's requests.
type Service struct {
	Config
	requests *prometheus.HistogramVec
	// hasLent means that a function may be lent.
	hasLent atomic.Bool
	// lostAt is when the store was last found to have lost an object of this host.
	lostAt atomic.Pointer[time.Time]
	// hasRestored means that the records have been compared with the store since that came in reach.
	hasRestored atomic.Bool
	// askedAs has the Pods that were registered again. It is keepRegistered's alone.
	askedAs map[cni.Attachment]objects.UID
	// plugged wakes keepStaticPodsListed.
	plugged chan struct{}

	mu   sync.Mutex
	busy map[cni.Attachment]bool
	// store is nil unless Run is running. pods holds this host's Pods as of seen.
	store objects.Store
	seen  objects.Snapshot
	pods  map[objects.Key]*objects.Pod
	// parsed holds the records by their text.
	parsed map[string]record
}

// New returns a service, which can only remove attachments until it is run.
func New(cfg Config) *Service {
	requests := prometheus.NewHistogramVec(metric.CNIRequestSeconds.HistogramOpts(), metric.CNIRequestSeconds.Labels)
	cfg.Health.Metrics.MustRegister(requests)
	return &Service{
		Config: cfg, busy: map[cni.Attachment]bool{}, askedAs: map[cni.Attachment]objects.UID{}, requests: requests,
		plugged: make(chan struct{}, 1),
	}
}

// vethOf returns the name of an attachment's interface on the host.
func vethOf(a cni.Attachment) string {
	if name, isInherited := strings.CutPrefix(a.ContainerID, inherited); isInherited {
		return name
	}
	sum := sha256.Sum256([]byte(a.ContainerID + "/" + a.Interface))
	return fmt.Sprintf("kiln%x", sum)[:15]
}

// An attachment is recorded under the same keys on its Pod and on its port.
func marksOf(network string, a cni.Attachment) map[string]string {
	return map[string]string{
		objects.AnnotationNetwork: network, objects.AnnotationContainerID: a.ContainerID, objects.AnnotationInterface: a.Interface,
	}
}

func attachmentIn(marks map[string]string) cni.Attachment {
	return cni.Attachment{ContainerID: marks[objects.AnnotationContainerID], Interface: marks[objects.AnnotationInterface]}
}

// tryAcquire returns nil if something else works on the attachment.
func (s *Service) tryAcquire(a cni.Attachment) (release func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.busy[a] {
		return nil
	}
	s.busy[a] = true
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.busy, a)
	}
}

func (s *Service) isBusy(a cni.Attachment) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.busy[a]
}

func failure(code uint, format string, args ...any) error {
	return types.NewError(code, fmt.Sprintf(format, args...), "")
}

// ServeHTTP answers a cni.Request.
func (s *Service) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	const maxRequest = 16 << 20
	var request cni.Request
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxRequest)).Decode(&request); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	start := time.Now()
	link, err := s.serve(r.Context(), request)
	if request.Command == cni.Add || request.Command == cni.Del || request.Command == cni.Check {
		result := "error"
		if err == nil {
			result = "ok"
		}
		s.requests.WithLabelValues(string(request.Command), result).Observe(time.Since(start).Seconds())
	}
	response := cni.Response{Link: link}
	if err != nil {
		s.Log.Warn("a CNI request failed", "command", request.Command, "container", request.ContainerID, "cause", err)
		if !errors.As(err, &response.Error) {
			response.Error = types.NewError(types.ErrInternal, err.Error(), "")
		}
	}
	_ = json.NewEncoder(w).Encode(response)
}

func (s *Service) serve(ctx context.Context, request cni.Request) (*cni.Link, error) {
	ctx, cancel := context.WithTimeout(ctx, requestPatience)
	defer cancel()
	switch request.Command {
	case cni.Status:
		if _, _, err := s.readiness(); err != nil {
			return nil, failure(cni.CodeNotAvailable, "kiln cannot take a workload: %v", err)
		}
		return nil, nil
	case cni.GC:
		return nil, s.collectInvalid(ctx, request)
	}
	request.Attachment = s.known(request.Attachment)
	release := s.tryAcquire(request.Attachment)
	for ; release == nil; release = s.tryAcquire(request.Attachment) {
		if !wait.Pause(ctx, readinessPoll) {
			return nil, failure(types.ErrTryAgainLater, "another request for the container is still running")
		}
	}
	defer release()
	defer ovsdb.Wake(s.plugged)
	switch namespace := cni.Namespace(ctx); {
	case request.Command == cni.Del:
		return nil, s.remove(ctx, request.Attachment, namespace)
	case namespace == nil:
		return nil, failure(types.ErrInvalidEnvironmentVariables, "the request came without a network namespace")
	case request.Command == cni.Add:
		return s.add(ctx, request, namespace)
	case request.Command == cni.Check:
		return s.check(request, namespace)
	}
	return nil, failure(types.ErrInvalidEnvironmentVariables, "there is no command %q", request.Command)
}

func (s *Service) readiness() (Host, objects.Store, error) {
	h, err := s.Host()
	s.mu.Lock()
	store := s.store
	s.mu.Unlock()
	if store == nil {
		return h, nil, errors.Join(errors.New("the node role is starting"), err)
	}
	switch view := store.View(); {
	case !view.Current:
		err = fmt.Errorf("the object store is out of reach: %s", view.Reason)
	case err == nil && view.Subnet(objects.JoinSubnet) == nil:
		err = errors.New("no controller has run yet")
	}
	return h, store, err
}

// readinessToAdd also waits until the addresses of running workloads are safe from a new one.
func (s *Service) readinessToAdd() (Host, objects.Store, error) {
	h, store, err := s.readiness()
	if err != nil || store.HasRuntime() {
		return h, store, err
	}
	at := s.lostAt.Load()
	if !s.hasRestored.Load() || at != nil && time.Since(*at) < restorePause {
		return h, store, errRestoring
	}
	return h, store, nil
}
