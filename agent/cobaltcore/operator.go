package cobaltcore

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"kiln/agent/objects/kubernetes"
	"kiln/agent/wait"
	"kiln/ovsdb"
)

// An Operator serves the OVNChassis of one namespace. Only one may run.
type Operator struct {
	Log    *slog.Logger
	Client *kubernetes.Client
	// Namespace has the OVNChassis, and PodNamespace the Pods with the role node.
	Namespace, PodNamespace string
	// ChassisPod is nil if the central is kiln's own, whose node Pods follow the assignments. OVSPod is nil if hosts have their own.
	ChassisPod, OVSPod *PodSpec

	wake        chan struct{}
	classes     collection[chassisObject]
	centrals    collection[centralObject]
	nodes       collection[nodeObject]
	assignments collection[assignment]
	pods        collection[podObject]
	daemonSets  collection[daemonSet]
}

// A collection is the last that is known of some objects, by namespace and name.
type collection[T any] struct {
	mu    sync.Mutex
	items map[string]T
	err   error
}

func (c *collection[T]) follow(ctx context.Context, client *kubernetes.Client, path string, only url.Values, wake chan<- struct{}) {
	kubernetes.Follow(ctx, client, path, only, func(items map[string]T, err error) {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.items, c.err = maps.Clone(items), nil
		if err != nil {
			c.err = fmt.Errorf("%s: %w", path, err)
		}
		ovsdb.Wake(wake)
	})
}

var errLoading = errors.New("the objects are loading")

// all fails unless the collection is followed now, as what is missing from it would be taken for deleted.
func (c *collection[T]) all() (map[string]T, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.items == nil && c.err == nil {
		return nil, errLoading
	}
	return c.items, c.err
}

// in returns those of a namespace by name, and adds its failure to failures.
func (c *collection[T]) in(namespace string, failures *error) map[string]T {
	all, err := c.all()
	*failures = errors.Join(*failures, err)
	found := map[string]T{}
	for key, item := range all {
		if name, isInside := strings.CutPrefix(key, namespace+"/"); isInside {
			found[name] = item
		}
	}
	return found
}

func (o *Operator) hasOwnCentral() bool { return o.ChassisPod == nil }

func (o *Operator) daemonSetsPath() string {
	return "/apis/apps/v1/namespaces/" + o.PodNamespace + "/daemonsets"
}
func (o *Operator) podsPath() string { return "/api/v1/namespaces/" + o.PodNamespace + "/pods" }

func classPath(meta metadata) string {
	return cobaltCoreAPI + "/namespaces/" + meta.Namespace + "/ovnchassis/" + meta.Name
}

// Run tells report how each round has ended, until ctx ends.
func (o *Operator) Run(ctx context.Context, report func(error)) {
	// Nodes and Pods change often, and few of those changes matter.
	const leastPause, retryPause = 200 * time.Millisecond, 2 * time.Second
	o.wake = make(chan struct{}, 1)
	var followers sync.WaitGroup
	defer followers.Wait()
	ownPods := url.Values{"labelSelector": {"app.kubernetes.io/name=kiln," + componentLabel + " in (node,chassis)"}}
	followers.Go(func() { o.classes.follow(ctx, o.Client, cobaltCoreAPI+"/ovnchassis", nil, o.wake) })
	followers.Go(func() { o.nodes.follow(ctx, o.Client, "/api/v1/nodes", nil, o.wake) })
	followers.Go(func() { o.assignments.follow(ctx, o.Client, assignmentsPath, nil, o.wake) })
	followers.Go(func() { o.pods.follow(ctx, o.Client, o.podsPath(), ownPods, o.wake) })
	if !o.hasOwnCentral() {
		followers.Go(func() {
			o.centrals.follow(ctx, o.Client, cobaltCoreAPI+"/namespaces/"+o.Namespace+"/ovncentrals", nil, o.wake)
		})
		followers.Go(func() {
			o.daemonSets.follow(ctx, o.Client, o.daemonSetsPath(), url.Values{"labelSelector": {setLabel}}, o.wake)
		})
	}
	var retry time.Time
	for wait.For(ctx, o.wake, retry) && wait.Pause(ctx, leastPause) {
		err := o.round(ctx)
		if !errors.Is(err, errLoading) {
			report(err)
		}
		retry = time.Time{}
		if err != nil {
			retry = time.Now().Add(retryPause)
		}
	}
}

func (o *Operator) read() (w world, failures error) {
	w = world{hasOwnCentral: o.hasOwnCentral(), classes: map[string]*class{}}
	for name, object := range o.classes.in(o.Namespace, &failures) {
		w.classes[name] = readClass(object, w.hasOwnCentral)
	}
	w.nodes = o.nodes.in("", &failures)
	w.assignments = o.assignments.in("", &failures)
	w.pods = o.pods.in(o.PodNamespace, &failures)
	if !w.hasOwnCentral {
		w.centrals = o.centrals.in(o.Namespace, &failures)
		w.daemonSets = o.daemonSets.in(o.PodNamespace, &failures)
	}
	return w, failures
}

// round goes on after a write that fails, so that one object holds up no other.
func (o *Operator) round(ctx context.Context) error {
	w, err := o.read()
	if err != nil {
		return err
	}
	p := w.plan()
	err = o.writeAssignments(ctx, w, p)
	if !w.hasOwnCentral {
		err = errors.Join(err, o.writeDaemonSets(ctx, w, daemonSetsFor(p, *o.ChassisPod, o.OVSPod)))
	}
	running := w.runningNodes()
	for _, c := range w.classes {
		err = errors.Join(err, o.writeClass(ctx, c, w.statusOf(c, p, running, time.Now())))
	}
	return errors.Join(err, o.refuseOtherNamespaces(ctx))
}

// unlessOvertaken drops the failure of a write that rested on an old version. The watch brings the new one, and with it a round.
func unlessOvertaken(err error) error {
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

// remove deletes an object only if it is still as it was seen.
func (o *Operator) remove(ctx context.Context, collection string, meta metadata) error {
	const format = `{"apiVersion": "v1", "kind": "DeleteOptions", "preconditions": {"resourceVersion": %s}}`
	options := fmt.Appendf(nil, format, textOf(meta.Version))
	request := o.Client.REST.Delete().AbsPath(collection, meta.Name).SetHeader("Content-Type", "application/json").Body(options)
	err := request.Timeout(writePatience).Do(ctx).Error()
	if apierrors.IsNotFound(err) {
		return nil
	}
	return unlessOvertaken(err)
}

func (o *Operator) writeAssignments(ctx context.Context, w world, p plan) (failures error) {
	for name, wanted := range p {
		present, exists := w.assignments[name]
		if exists && present.Spec.equal(wanted) {
			continue
		}
		o.Log.Info("assigning a Node", "node", name, "ovnchassis", wanted.Class, "gateway", wanted.Gateway, "leaving", wanted.Leaving)
		a := assignment{APIVersion: "kiln.internal/v1", Kind: "ChassisAssignment", Metadata: present.Metadata, Spec: wanted}
		a.Metadata.Name = name
		if exists {
			failures = errors.Join(failures, unlessOvertaken(o.Client.Update(ctx, assignmentsPath+"/"+name, a, nil)))
		} else {
			failures = errors.Join(failures, unlessOvertaken(o.Client.Create(ctx, assignmentsPath, a, nil)))
		}
	}
	for name, present := range w.assignments {
		if _, isWanted := p[name]; !isWanted {
			o.Log.Info("a Node has left, or is deleted", "node", name, "ovnchassis", present.Spec.Class)
			failures = errors.Join(failures, o.remove(ctx, assignmentsPath, present.Metadata))
		}
	}
	return failures
}

func (o *Operator) writeDaemonSets(ctx context.Context, w world, sets map[string]daemonSet) (failures error) {
	for name, wanted := range sets {
		present, exists := w.daemonSets[name]
		var err error
		switch {
		case !exists:
			err = o.Client.Create(ctx, o.daemonSetsPath(), wanted, nil)
		case present.Metadata.Annotations[contentKey] != wanted.Metadata.Annotations[contentKey]:
			wanted.Metadata.Version = present.Metadata.Version
			err = o.Client.Update(ctx, o.daemonSetsPath()+"/"+name, wanted, nil)
		}
		failures = errors.Join(failures, unlessOvertaken(err))
		for _, pod := range w.podsToReplace(wanted) {
			o.Log.Info("replacing a Pod, as its template has changed", "pod", pod)
			failures = errors.Join(failures, o.remove(ctx, o.podsPath(), w.pods[pod].Metadata))
		}
	}
	for name, present := range w.daemonSets {
		if _, isWanted := sets[name]; !isWanted {
			failures = errors.Join(failures, o.remove(ctx, o.daemonSetsPath(), present.Metadata))
		}
	}
	return failures
}

// writeClass holds an OVNChassis from its first round until it is deleted and has no Node.
func (o *Operator) writeClass(ctx context.Context, c *class, status chassisStatus) error {
	others := slices.DeleteFunc(slices.Clone(c.Metadata.Finalizers), func(name string) bool { return name == finalizer })
	switch {
	case !c.isDeleted() && !c.isHeld():
		return o.writeFinalizers(ctx, c.Metadata, append(others, finalizer))
	case c.isDeleted() && c.isHeld() && status.Desired == 0:
		return o.writeFinalizers(ctx, c.Metadata, others)
	case status.equal(c.storedStatus()):
		return nil
	}
	return writeStatus(ctx, o.Client, classPath(c.Metadata), c.Metadata.Version, status)
}

func (o *Operator) writeFinalizers(ctx context.Context, meta metadata, names []string) error {
	patch := fmt.Appendf(nil, `{"metadata": {"resourceVersion": %s, "finalizers": %s}}`, textOf(meta.Version), textOf(names))
	return unlessOvertaken(o.Client.Patch(ctx, classPath(meta), jsontext.Value(patch), nil))
}

// writeStatus needs a status whose zero values are written too, as it merges.
func writeStatus[S any](ctx context.Context, client *kubernetes.Client, path, version string, status S) error {
	patch := fmt.Appendf(nil, `{"metadata": {"resourceVersion": %s}, "status": %s}`, textOf(version), textOf(status))
	return unlessOvertaken(client.Patch(ctx, path+"/status", jsontext.Value(patch), nil))
}

// refuseOtherNamespaces answers an OVNChassis that nobody else has. Whoever could make one anywhere would otherwise command the Nodes.
func (o *Operator) refuseOtherNamespaces(ctx context.Context) error {
	all, failures := o.classes.all()
	for _, object := range all {
		meta := object.Metadata
		if meta.Namespace == o.Namespace || len(object.storedStatus().Conditions) > 0 {
			continue
		}
		ready := refuse("NamespaceNotServed", "kiln serves only the namespace %s", o.Namespace).condition("Ready")
		status := chassisStatus{ObservedGeneration: meta.Generation}
		status.Conditions = dated([]condition{ready}, nil, meta.Generation, time.Now())
		failures = errors.Join(failures, writeStatus(ctx, o.Client, classPath(meta), meta.Version, status))
	}
	return failures
}
