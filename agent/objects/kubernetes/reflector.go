package kubernetes

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"kiln/agent/objects"
)

// errExpired has the reflector list again.
var errExpired = apierrors.NewResourceExpired("the watch cannot be resumed")

// follow keeps one kind in the mirror until ctx ends.
func (s *Store) follow(ctx context.Context, kind objects.Kind) {
	// All hosts lose the server at the same moment, and must not return at one.
	pauses := &wait.Backoff{Duration: 100 * time.Millisecond, Factor: 2, Jitter: 1, Cap: 2500 * time.Millisecond, Steps: math.MaxInt32}
	// A failure is the kind's fault, and shows in the view.
	silent := logr.Discard()
	f := &follower{store: s, kind: kind}
	source := cache.ToListWatcherWithWatchListSemantics(&cache.ListWatch{ListWithContextFunc: f.list, WatchFuncWithContext: f.watch}, f)
	options := cache.ReflectorOptions{Name: string(kind), Logger: &silent, Backoff: pauses}
	cache.NewReflectorWithOptions(source, new(change), f, options).RunWithContext(logr.NewContext(ctx, silent))
}

// A follower is a reflector's source and its store. It decodes objects itself, so that one which is faulty costs no other.
type follower struct {
	store *Store
	kind  objects.Kind
	// listed waits for Replace. It does not go through the reflector, which would copy each object.
	listed listing
}

// A change is an object as a watch has sent it.
type change struct {
	metav1.PartialObjectMetadata
	item item
}

// IsWatchListSemanticsUnSupported has the reflector list, as that tells a kind that is not served from an empty one.
func (*follower) IsWatchListSemanticsUnSupported() bool { return true }

// list takes no version from the reflector: a list from the server's cache could be older than what the mirror has.
func (f *follower) list(ctx context.Context, _ metav1.ListOptions) (runtime.Object, error) {
	l, err := f.store.list(ctx, f.kind)
	switch {
	case errors.Is(err, errNoDefinition):
		f.store.setFault(f.kind, nil)
	case err != nil:
		f.store.setFault(f.kind, err)
	default:
		f.listed = l
	}
	return &metav1.PartialObjectMetadataList{ListMeta: metav1.ListMeta{ResourceVersion: l.version}}, err
}

// Replace implements cache.ReflectorStore.
func (f *follower) Replace([]any, string) error {
	f.store.takeListing(f.kind, f.listed)
	f.listed = listing{}
	return nil
}

// Add implements cache.ReflectorStore.
func (f *follower) Add(object any) error { return f.Update(object) }

// Update implements cache.ReflectorStore.
func (f *follower) Update(object any) error {
	f.store.takeEvent(object.(*change).item, false)
	return nil
}

// Delete implements cache.ReflectorStore.
func (f *follower) Delete(object any) error {
	f.store.takeEvent(object.(*change).item, true)
	return nil
}

// Resync implements cache.ReflectorStore.
func (*follower) Resync() error { return nil }

func (f *follower) watch(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	s := f.store
	// One that outlasts what the server was asked for has been cut off.
	ctx, giveUp := context.WithTimeout(ctx, time.Duration(*options.TimeoutSeconds)*time.Second+listTimeout)
	ctx, end := context.WithCancelCause(ctx)
	stop := func() {
		end(nil)
		giveUp()
	}
	s.mu.Lock()
	s.endWatch[f.kind] = end
	isKnown := s.standings[f.kind].isKnown
	s.mu.Unlock()
	if !isKnown {
		stop()
		return nil, errExpired
	}
	body, err := s.request(http.MethodGet, objects.Key{Kind: f.kind}, "").Param("watch", "true").Param("allowWatchBookmarks", "true").
		Param("resourceVersion", options.ResourceVersion).Param("timeoutSeconds", fmt.Sprint(*options.TimeoutSeconds)).Stream(ctx)
	if err != nil {
		// The list that follows says what these mean.
		if !apierrors.IsNotFound(err) && !apierrors.IsResourceExpired(err) && !errors.Is(context.Cause(ctx), errExpired) {
			s.setFault(f.kind, ofKind(err))
		}
		stop()
		return nil, err
	}
	s.traffic.watches.Inc()
	s.setFault(f.kind, nil)
	events := &eventStream{follower: f, decoder: jsontext.NewDecoder(body, framing), cause: func() error { return context.Cause(ctx) }}
	events.close = sync.OnceFunc(func() {
		stop()
		body.Close()
		s.traffic.watches.Dec()
	})
	return watch.NewStreamWatcher(events, apierrors.NewClientErrorReporter(http.StatusGone, http.MethodGet, "Undecodable")), nil
}

// An eventStream is a watch.Decoder.
type eventStream struct {
	*follower
	decoder *jsontext.Decoder
	// cause returns why this side has ended the watch, if it has.
	cause func() error
	close func()
}

func (e *eventStream) Close() { e.close() }

// Decode returns io.EOF where the watch can be resumed. After any other error the reflector lists again.
func (e *eventStream) Decode() (watch.EventType, runtime.Object, error) {
	var event struct {
		Type   watch.EventType `json:"type"`
		Object jsontext.Value  `json:"object"`
	}
	err := json.UnmarshalDecode(e.decoder, &event)
	if err != nil {
		return "", nil, e.judge(err)
	}
	object := readWire(event.Object)
	c := new(change)
	c.ResourceVersion = object.Metadata.Version
	switch event.Type {
	case watch.Bookmark:
		return event.Type, c, nil
	case watch.Added, watch.Modified, watch.Deleted:
		if e.store.isNamed(e.kind, object) {
			c.item = object.item(e.kind, e.store.Zone)
			return event.Type, c, nil
		}
	}
	// A list shows what an error, or an event without a name, was about.
	return "", nil, errExpired
}

func (e *eventStream) judge(err error) error {
	switch cause := e.cause(); {
	case errors.Is(cause, errExpired):
		return errExpired
	case errors.Is(cause, context.Canceled), errors.Is(err, io.EOF):
		return io.EOF
	}
	fault := ofKind(err)
	e.store.setFault(e.kind, fault)
	// A garbled event would come again.
	if errors.As(fault, new(kindError)) {
		return errExpired
	}
	return io.EOF
}
