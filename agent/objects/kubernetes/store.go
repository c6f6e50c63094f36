// Package kubernetes is the objects.Store that lives in a Kubernetes API server.
//
// It keeps of each object only what kiln reads. A kind that Kubernetes itself
// defines has no place for kiln's status, which is then an annotation.
package kubernetes

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/rest"

	"kiln/agent/objects"
	"kiln/agent/objects/embedded"
)

// nodeKinds returns all that a host without the controller role reads.
func nodeKinds() []objects.Kind {
	return slices.DeleteFunc(objects.Kinds(), func(kind objects.Kind) bool { return !kind.Resource().IsReadByNodes })
}

// Config is what a Store needs.
type Config struct {
	Log        *slog.Logger
	Kubeconfig string
	// OnlyNode, if set, narrows the store to the kinds that nodes read, to the Pods of that Node, and to the IPs with EdgeLabel.
	OnlyNode string
	// Zone, if set, names a Node that needs all kinds, but little of other Nodes' Pods.
	Zone string
	// Contender, if set, names this host in the contest for the manager's lease.
	Contender string
	// Metrics may be nil.
	Metrics prometheus.Registerer
}

// Store implements objects.Store.
type Store struct {
	Config
	objects.Notifier
	client  *rest.RESTClient
	kinds   []objects.Kind
	traffic traffic
	// credentials is Run's alone, apart from its RoundTrip and routes.
	credentials *credentials

	mu          sync.Mutex
	mirror      *embedded.Mirror
	static      staticPods
	leasedUntil time.Time
	// versions keeps an older copy from replacing a newer one, as those come by two ways.
	versions map[objects.Key]uint64
	// followed has the version up to which each kind's mirror is whole.
	followed map[objects.Kind]uint64
	// served has the API version in which each kind was last listed.
	served    map[objects.Kind]string
	standings map[objects.Kind]standing
	// hasLoaded stays true, so that the objects are kept while the server is out of reach.
	hasLoaded bool
	gaps      map[objects.Kind]objects.Gap
	// endWatch makes the follower of a kind list it again.
	endWatch map[objects.Kind]context.CancelCauseFunc
}

// Open reads the kubeconfig. The caller must then call Run.
func Open(cfg Config) (*Store, error) {
	access := &credentials{path: cfg.Kubeconfig}
	_, err := access.load()
	if err != nil {
		return nil, fmt.Errorf("kubeconfig: %w", err)
	}
	counts := newTraffic(cfg.Metrics)
	counts.RoundTripper = access
	client, err := restClient(access.inUse.Config, counts)
	if err != nil {
		return nil, err
	}
	s := &Store{
		Config: cfg, client: client, traffic: counts, kinds: objects.Kinds(), mirror: embedded.NewMirror(),
		credentials: access, static: staticPods{lists: map[string]string{}, pods: map[objects.Key]*staticPod{}},
		versions: map[objects.Key]uint64{}, followed: map[objects.Kind]uint64{}, served: map[objects.Kind]string{},
		standings: map[objects.Kind]standing{}, endWatch: map[objects.Kind]context.CancelCauseFunc{},
	}
	if cfg.OnlyNode != "" {
		s.kinds = nodeKinds()
	}
	for _, kind := range s.kinds {
		s.standings[kind] = standing{fault: errLoading}
	}
	return s, nil
}

// Run follows the server until ctx ends.
func (s *Store) Run(ctx context.Context) {
	var followers sync.WaitGroup
	for _, kind := range s.kinds {
		followers.Go(func() { s.follow(ctx, kind) })
	}
	followers.Go(func() { s.credentials.follow(ctx, s.Log) })
	if s.Contender != "" {
		followers.Go(func() { s.contend(ctx) })
	}
	followers.Wait()
}

// View implements objects.Store.
func (s *Store) View() (view objects.View) {
	s.mu.Lock()
	defer s.mu.Unlock()
	gaps, isLoaded, obstacle := s.assess()
	// While the server is out of reach, that says nothing of any one kind.
	if obstacle == nil || !s.hasLoaded {
		s.gaps = gaps
	}
	s.hasLoaded = s.hasLoaded || isLoaded
	view.Locked = time.Now().Before(s.leasedUntil)
	view.Current = obstacle == nil
	if obstacle != nil {
		view.Reason = obstacle.Error()
	}
	if s.hasLoaded {
		view.Objects = s.mirror.SnapshotWith(s.gaps)
	}
	return view
}

// HasRuntime implements objects.Store.
func (*Store) HasRuntime() bool { return true }

// Sync implements objects.Store, by listing again.
func (s *Store) Sync(ctx context.Context) error {
	return inParallel(len(s.kinds), func(i int) error { return s.sync(ctx, s.kinds[i]) })
}

func (s *Store) sync(ctx context.Context, kind objects.Kind) error {
	s.mu.Lock()
	err := s.standings[kind].fault
	s.mu.Unlock()
	// A kind that fails already, perhaps by never answering, is not waited for.
	if kind.IsEssential() || !errors.As(err, new(kindError)) || errors.Is(err, errNotInstalled) {
		var l listing
		l, err = s.list(ctx, kind)
		if err == nil {
			s.takeListing(kind, l)
		}
	}
	if errors.Is(err, errNoDefinition) {
		return nil
	}
	if kind.IsEssential() || !errors.As(err, new(kindError)) {
		return err
	}
	s.mu.Lock()
	s.standings[kind] = standing{isKnown: s.standings[kind].isKnown && errors.Is(err, errNotInstalled), fault: err}
	if end := s.endWatch[kind]; end != nil {
		end(errExpired)
	}
	s.mu.Unlock()
	s.Wake()
	return nil
}

const concurrentWrites = 32

func inParallel(count int, work func(i int) error) error {
	var workers sync.WaitGroup
	failures, slots := make([]error, count), make(chan struct{}, concurrentWrites)
	for i := range count {
		slots <- struct{}{}
		workers.Go(func() { failures[i] = work(i); <-slots })
	}
	workers.Wait()
	return errors.Join(failures...)
}

// request starts one for an object, or with an empty name for its collection.
func (s *Store) request(verb string, key objects.Key, version string, more ...string) *rest.Request {
	resource := key.Kind.Resource()
	if version == "" {
		s.mu.Lock()
		version = cmp.Or(s.served[key.Kind], resource.Versions[0])
		s.mu.Unlock()
	}
	path := []string{"/apis", resource.Group, version}
	if resource.Group == "" {
		path = []string{"/api", resource.Versions[0]}
	}
	if namespace := cmp.Or(key.Namespace, resource.Only.Namespace); namespace != "" {
		path = append(path, "namespaces", namespace)
	}
	r := s.client.Verb(verb).AbsPath(slices.Concat(path, []string{resource.Plural, key.Name}, more)...)
	if key.Kind == objects.KindPod && key.Name == "" && s.OnlyNode != "" {
		r.Param("fieldSelector", "spec.nodeName="+s.OnlyNode)
	} else if key.Kind == objects.KindPod && key.Name == "" && s.Zone != "" {
		r.Param("fieldSelector", "spec.nodeName!=,status.phase!=Succeeded,status.phase!=Failed")
	} else if key.Kind == objects.KindIP && key.Name == "" && s.OnlyNode+s.Zone != "" {
		r.Param("labelSelector", objects.EdgeLabel)
	} else if resource.Only.Name != "" && key.Name == "" {
		r.Param("fieldSelector", "metadata.name="+resource.Only.Name)
	}
	return r
}

// takeAnswer takes the object with which the server answered a request, unless the watch may have told of its end already.
// Nothing would remove it again.
func (s *Store) takeAnswer(it item, isNew bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, isKnown := s.versions[it.Key()]
	if isKnown || isNew && it.version > s.followed[it.Key().Kind] {
		s.change([]item{it}, nil, 0)
	}
}

// change puts items into the mirror, and removes keys that were gone at a version. s.mu is held.
func (s *Store) change(items []item, gone []objects.Key, at uint64) {
	var put []embedded.Copy
	gone = slices.DeleteFunc(gone, func(key objects.Key) bool { return s.versions[key] > at })
	for _, it := range items {
		switch key := it.Key(); {
		case it.version < s.versions[key]:
		case it.isIrrelevant:
			gone = append(gone, key)
		default:
			put = append(put, it.Copy)
			s.versions[key] = it.version
		}
	}
	for _, key := range gone {
		delete(s.versions, key)
	}
	shown := s.withStaticPods(delta{gone, put})
	if s.mirror.Change(shown.gone, shown.put...) {
		s.Wake()
	}
}
