package embedded_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"kiln/agent/objects"
	"kiln/agent/objects/embedded"
	"kiln/agent/objects/manifest"
)

// A host publishes a directory as a controller does.
type host struct {
	events    *manifest.Events
	t         *testing.T
	store     *embedded.Store
	name, dir string
	last      *manifest.Directory
	// told has the removals and the faults of the last change.
	told string
}

func newHost(t *testing.T, store *embedded.Store, name string) *host {
	h := &host{t: t, store: store, name: name, dir: t.TempDir(), events: manifest.NewEvents()}
	t.Cleanup(h.events.Close)
	return h
}

const gone = "<gone>"

// change takes names and contents in turn.
func (h *host) change(files ...string) {
	h.t.Helper()
	// A controller has watched the directory before the change.
	manifest.Read(h.dir).HoldUnfinished(nil, h.events)
	for pair := range slices.Chunk(files, 2) {
		path := filepath.Join(h.dir, pair[0])
		err := os.MkdirAll(filepath.Dir(path), 0o700)
		if err == nil && pair[1] == gone {
			err = os.Remove(path)
		} else if err == nil {
			err = os.WriteFile(path, []byte(pair[1]), 0o600)
		}
		if err != nil {
			h.t.Fatal(err)
		}
	}
	now := manifest.Read(h.dir)
	now.HoldUnfinished(h.last, h.events)
	told := map[string]bool{}
	source := &objects.Source{Host: h.name, Tell: func(s objects.Settlement) {
		for key, file := range s.Removed {
			told["removed "+key.Name+" of "+file] = true
		}
		for place, count := range s.Kept {
			told[now.Kept(place, count).String()] = true
		}
	}}
	for _, fault := range now.Parse(source) {
		told[fault.String()] = true
	}
	if err := h.store.Declare(h.t.Context(), source); err != nil {
		h.t.Fatal(err)
	}
	h.last, h.told = now, strings.Join(slices.Sorted(maps.Keys(told)), "\n")
}

func (h *host) restart() { h.last = nil }

// expect checks the policies, each as its name and its port, with "!" if it is invalid and "?" if an edit is refused.
func (h *host) expect(want, wantTold string) {
	h.t.Helper()
	var got []string
	for _, p := range objects.ListOf[*objects.NetworkPolicy](h.store.View(), objects.KindNetworkPolicy) {
		text := fmt.Sprint(p.Name, p.Spec.Ingress[0].Ports[0].Port.Number)
		if len(objects.Check(p)) > 0 {
			text += "!"
		}
		if p.RefusedEdit != "" {
			text += "?"
		}
		got = append(got, text+p.Disagreement)
	}
	if strings.Join(got, " ") != want || !strings.Contains(h.told, wantTold) || wantTold == "" && h.told != "" {
		h.t.Errorf("got %v and %q, want %s and %q", got, h.told, want, wantTold)
	}
}

func policy(name string, port any) string {
	return fmt.Sprintf(`---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: %s}
spec:
  podSelector: {}
  ingress:
  - ports:
    - port: %v
`, name, port)
}

func TestABrokenOrBlankFileTakesItsObjectsAlongWhenItIsRenamed(t *testing.T) {
	h := newHost(t, open(t), "h")
	const broken = "x: [\n"
	h.change("team/a.yaml", policy("a", 80), "b.yaml", policy("b", 81), "c.yaml", policy("c", 82))
	h.change("team/a.yaml", broken, "b.yaml", "")
	h.change("team/a.yaml", gone, "other/a.yaml", broken, "b.yaml", gone, "d.yaml", "")
	h.expect("a80? b81 c82", "d.yaml: it is empty")
	h.restart()
	h.change("other/a.yaml", gone, "e.yaml", broken)
	h.expect("a80? b81 c82", "e.yaml:")
	h.change("c.yaml", gone)
	h.expect("a80? b81", "removed c of c.yaml")
	h.change("d.yaml", gone, "e.yaml", policy("e", 83))
	h.expect("e83", "removed a of e.yaml")
}

func TestAnInvalidManifestKeepsWhatWasValidOrIsPublishedWithItsFlaws(t *testing.T) {
	h := newHost(t, open(t), "h")
	h.change("a.yaml", policy("a", 80)+policy("b", 80800))
	h.expect("a80 b0!",
		"a.yaml:18: NetworkPolicy \"default/b\": spec.ingress[0].ports[0].port: expected a name, or a number from 0 to 65535")
	h.change("a.yaml", policy("a", 80800)+policy("b", 81))
	h.expect("a80? b81", "a.yaml:9")
	h.restart()
	h.change("a.yaml", policy("b", 82), "moved.yaml", policy("a", 80800))
	h.expect("a80? b82", "moved.yaml:9")

	t.Log("a syntax error costs one document, and deletes nothing")
	h.change("a.yaml", policy("b", `"83`)+policy("c", 1), "moved.yaml", policy("a", 84))
	h.expect("a84 b82? c1", "a.yaml:")
	t.Log("a typo in a name is an edit, and closes nothing")
	h.change("a.yaml", policy("B", 83)+policy("c", 1))
	h.expect("a84 b82? c1", "metadata.name")
	h.change("a.yaml", policy("b, namepsace: x", 83)+policy("c", 1)+policy("d, namepsace: x", 2))
	h.expect("a84 b82? c1 d2!", "metadata.namepsace: there is no such field")
	h.change("a.yaml", policy("b", 83))
	h.expect("a84 b83", "removed c of a.yaml\nremoved d of a.yaml")
}

func TestAnInvalidManifestReplacesNoValidObjectOfAnotherSource(t *testing.T) {
	store := open(t)
	one, two := newHost(t, store, "one"), newHost(t, store, "two")
	one.change("a.yaml", policy("a", 80800))
	two.change("a.yaml", policy("a", 80))
	two.expect("a80?", "")
	two.change("a.yaml", gone)
	two.expect("a80?", "removed a")
	one.change("a.yaml", policy("a", 81))
	one.expect("a81", "")

	var applied objects.Source
	manifest.Of("", []byte(policy("b", 1))).Parse(&applied)
	if err := store.Apply(t.Context(), applied.Manifests[0].Object); err != nil {
		t.Fatal(err)
	}
	one.change("b.yaml", policy("b", 80800))
	one.expect("a81 b1?", "b.yaml:9")
	one.change("b.yaml", gone)
	one.expect("a81 b1", "removed b")
}

func TestOnlyADeliberateActDeletesObjects(t *testing.T) {
	h := newHost(t, open(t), "h")
	whole := policy("a", 8080) + policy("b", 2)
	h.change("a.yaml", whole, "sub/c.yaml", policy("c", 3), "blank.yaml", "")
	h.expect("a8080 b2 c3", "")
	for _, blank := range []string{"", " \n\t\r\n", "\ufeff", "---\n"} {
		h.change("a.yaml", blank)
		h.expect("a8080 b2 c3",
			"a.yaml: it is empty, so what it declared before stays in force (objects: 2). To delete those, delete the file")
		h.restart()
	}
	h.change("a.yaml", whole)
	h.change("a.yaml", whole[:strings.Index(whole, "8080")+2])
	h.change()
	h.expect("a8080? b2? c3", "cut short")
	h.restart()
	h.change("a.yaml", whole[:strings.Index(whole, "ports")+3])
	h.expect("a8080? b2? c3", "a.yaml:8")
	h.change("a.yaml", "", "new.yaml", policy("a", 1))
	h.expect("a1 b2 c3", "(objects: 1)")
	h.change("a.yaml", "# b is no longer needed\n")
	h.expect("a1 c3", "removed b of a.yaml")

	t.Log("all files go at once, or while kiln is down")
	h.change("a.yaml", gone, "new.yaml", gone, "sub/c.yaml", gone)
	h.expect("a1 c3", "it has no manifests")
	h.restart()
	h.change("blank.yaml", gone)
	h.expect("a1 c3", "echo '# none' > "+h.dir+"/none.yaml")
	h.change("none.yaml", "# none\n")
	h.expect("c3", "sub: it has no manifests")
	h.change("sub", gone, "none.yaml", policy("d", 4))
	h.expect("d4", "removed c of sub/c.yaml")

	t.Log("the last file is seen to go")
	h.change("none.yaml", gone)
	h.expect("", "removed d of none.yaml")
}

func TestAnInvalidNamespaceKeepsTheLabelsThatCanBeReadAndAnInvalidPoolIsKnown(t *testing.T) {
	h := newHost(t, open(t), "h")
	h.change("a.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: b, labels: {tier: secret, pci: [1]}}}",
		"b.yaml", "{apiVersion: kubeovn.io/v1, kind: IPPool, metadata: {name: b}, spec: {subnet: s, ips: [10.1.0.9], namespaces: "+
			"[b], foo: 1}}")
	h.expect("", "pci")
	stored := h.store.View().Objects
	if namespace := stored.Get(objects.KindNamespace.Named("b")); namespace == nil || namespace.Metadata().Labels["tier"] != "secret" {
		t.Errorf("the Namespace is %v", namespace)
	}
	if stored.Get(objects.KindIPPool.Named("b")) == nil {
		t.Error("the IPPool is left out")
	}
}
