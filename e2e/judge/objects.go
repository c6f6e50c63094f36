package judge

import (
	"cmp"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"go.yaml.in/yaml/v3"

	"kiln/agent/objects"
	"kiln/agent/objects/embedded/kilndb"
	"kiln/ovsdb"
)

// A Draft is an object as its author wrote it, which need not be valid.
type Draft struct {
	Key                 objects.Key
	Labels, Annotations map[string]string
	// Spec is JSON, or what is left of that.
	Spec string
}

// Parse reads one YAML document. It needs no apiVersion, and an EndpointSlice has a spec like any other kind.
func Parse(manifest string) (Draft, error) {
	var document struct {
		Kind     objects.Kind
		Metadata struct {
			Name, Namespace     string
			Labels, Annotations map[string]string
		}
		Spec map[string]any
	}
	if err := yaml.Unmarshal([]byte(manifest), &document); err != nil {
		return Draft{}, fmt.Errorf("%w in %s", err, manifest)
	}
	spec, err := json.Marshal(document.Spec, json.Deterministic(true))
	meta := document.Metadata
	key := objects.Key{Kind: document.Kind, Namespace: meta.Namespace, Name: meta.Name}
	return Draft{Key: key, Labels: meta.Labels, Annotations: meta.Annotations, Spec: string(spec)}, err
}

// Apply makes or replaces objects, in order.
func (c *Cluster) Apply(manifests ...string) {
	c.t.Helper()
	for _, manifest := range manifests {
		draft, err := Parse(manifest)
		c.check(err)
		c.Store(draft)
	}
	c.Settle()
}

func rowOf(key objects.Key) ovsdb.UUID {
	return ovsdb.DeriveUUID(fmt.Appendf(nil, "%s/%s/%s", key.Kind, key.Namespace, key.Name))
}

// Store writes an object with no check, as an API server lets through what its schema does. No round follows.
// The annotations that the object has already stay, unless the draft has others for their keys.
func (c *Cluster) Store(d Draft) {
	c.t.Helper()
	t, annotations := kilndb.ObjectTable, map[string]string{}
	old := c.store.View().Objects.Get(d.Key)
	if old != nil {
		maps.Copy(annotations, old.Metadata().Annotations)
	}
	maps.Copy(annotations, d.Annotations)
	fields := []ovsdb.Field{t.Labels.Is(d.Labels), t.Annotations.Is(annotations), t.Spec.Is(d.Spec)}
	if old != nil {
		c.write(ovsdb.Update("Object", rowOf(d.Key), append(fields, t.Generation.Is(old.Metadata().Generation+1))...))
		return
	}
	c.lastCreated = max(c.lastCreated+1, time.Now().UnixMilli())
	c.write(ovsdb.Insert("Object", rowOf(d.Key), append(fields,
		t.Kind.Is(string(d.Key.Kind)), t.Namespace.Is(d.Key.Namespace), t.Name.Is(d.Key.Name), t.UID.Is(ovsdb.NewUUID().String()),
		t.Origin.Is(string(objects.OriginAPI)), t.Generation.Is(1), t.Created.Is(c.lastCreated))...))
}

// StoreStatus is Store for a status.
func (c *Cluster) StoreStatus(key objects.Key, status string) {
	c.t.Helper()
	c.write(ovsdb.Update("Object", rowOf(key), kilndb.ObjectTable.Status.Is(status)))
}

func (c *Cluster) write(op ovsdb.Op) {
	c.t.Helper()
	c.check(c.raw.Transact(c.t.Context(), op))
	c.check(c.store.Sync(c.t.Context()))
}

// Delete removes an object, if it exists.
func (c *Cluster) Delete(key objects.Key) {
	c.t.Helper()
	if c.Get(key) != nil {
		c.check(c.store.Delete(c.t.Context(), key, ""))
	}
	c.Settle()
}

// Get returns an object, or nil.
func (c *Cluster) Get(key objects.Key) objects.Object { return c.store.View().Objects.Get(key) }

// Objects returns the store, for readers such as a host's rules.
func (c *Cluster) Objects() objects.Store { return c.store }

// Pod makes one that is given as namespace/name, and has its name as the label app. Annotations are YAML members.
// It returns the Pod's addresses, or the reason why it has none.
func (c *Cluster) Pod(path, host, annotations string) string {
	c.t.Helper()
	key := objects.KindPod.At(path)
	c.Apply(fmt.Sprintf("{kind: Pod, metadata: {name: %s, namespace: %s, labels: {app: %[1]s}, annotations: {%[3]s}}, spec: "+
		"{nodeName: %s}}",
		key.Name, key.Namespace, annotations, host))
	return c.Addresses(path)
}

// Addresses returns those of a Pod, with commas between them, or the reason why it has none.
func (c *Cluster) Addresses(path string) string {
	pod := c.Get(objects.KindPod.At(path)).(*objects.Pod)
	if port, ok := pod.Port(); ok {
		return objects.JoinAddrs(port.IPs())
	}
	refusal, _ := pod.Status.Refusal()
	return string(refusal.Reason)
}

// Address returns the first of those.
func (c *Cluster) Address(path string) string {
	first, _, _ := strings.Cut(c.Addresses(path), ",")
	return first
}

// Ready returns "Ready", or the reason and the message of an object's condition of that name.
func (c *Cluster) Ready(key objects.Key) string {
	ready := objects.ConditionsOf(c.Get(key)).Get(objects.ConditionReady)
	if ready.Status == objects.True {
		return objects.ConditionReady
	}
	return cmp.Or(string(ready.Reason), "Pending") + ": " + ready.Message
}
