package manifest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"kiln/agent/objects"
	"kiln/config/textfile"
)

// A Proposal is manifests as one would give them to kubectl. It may have Pods, Nodes, and kinds that are not kiln's.
type Proposal struct {
	objects.Source
	// Templates has a Pod for each Deployment or the like, under that one's name.
	Templates []Template
	Faults    []Fault
	// LeftOut names the objects that have nothing to do with the network.
	LeftOut []string
}

// A Template declares a Pod. Its Selector, if it has one, finds those that were made from an earlier version.
type Template struct {
	objects.Declaration
	Selector *objects.Selector
}

// IsEmpty reports whether the files have nothing at all.
func (p Proposal) IsEmpty() bool {
	return len(p.Manifests)+len(p.Invalid)+len(p.Templates)+len(p.Faults)+len(p.LeftOut) == 0
}

// Joined returns all files as one stream of documents, without Secrets and other kinds that are not kiln's.
func (d *Directory) Joined() ([]byte, error) {
	if d.err != "" {
		return nil, errors.New(d.err)
	}
	for name, cause := range d.failures {
		return nil, fmt.Errorf("%s: %s", name, cause)
	}
	var files [][]byte
	for _, name := range slices.Sorted(maps.Keys(d.files)) {
		kept, err := keepOurs(textfile.Plain(d.files[name]))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		files = append(files, kept...)
	}
	return bytes.Join(files, []byte("---\n")), nil
}

func keepOurs(content []byte) (kept [][]byte, _ error) {
	var nodes []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(content)); ; {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		nodes = append(nodes, document.Content[0])
	}
	for ; len(nodes) > 0; nodes = nodes[1:] {
		kind, _ := child(nodes[0], "kind")
		version, _ := child(nodes[0], "apiVersion")
		if items, _ := child(nodes[0], "items"); isList(kind.Value) {
			nodes = append(nodes, items.Content...)
		} else if nodes[0].Tag != "!!null" && !isForeign(version.Value, objects.Kind(kind.Value)) {
			text, err := yaml.Marshal(nodes[0])
			if err != nil {
				return nil, err
			}
			kept = append(kept, text)
		}
	}
	return kept, nil
}

// isForeign is false for what may be a misspelt kind of kiln's.
func isForeign(apiVersion string, kind objects.Kind) bool {
	group, _, _ := strings.Cut(apiVersion, "/")
	isMeant := func(own objects.Kind) bool { return strings.EqualFold(string(own), string(kind)) }
	if kind == "" || slices.Contains(makersOfPods, kind) || slices.ContainsFunc(objects.Kinds(), isMeant) {
		return false
	}
	return kind == "Secret" || group != "" && (!slices.Contains(networkGroups, group) || slices.Contains(besideNetworkPolicy, kind))
}

// Propose is Parse for a plan. The namespace is for objects that name none.
func (d *Directory) Propose(namespace string) (p Proposal) {
	d.proposedIn = cmp.Or(namespace, objects.DefaultNamespace)
	p.Faults = d.Parse(&p.Source)
	for _, parsed := range d.parsed {
		p.Templates = append(p.Templates, parsed.templates...)
		p.LeftOut = append(p.LeftOut, parsed.leftOut...)
	}
	slices.SortFunc(p.Templates, func(a, b Template) int { return a.Object.Key().Compare(b.Object.Key()) })
	slices.Sort(p.LeftOut)
	return p
}

// A template is what the network needs of a Pod, or of the object that makes some.
type template struct {
	Metadata struct {
		Labels      map[string]string `json:"labels"`
		Annotations map[string]string `json:"annotations"`
	} `json:"metadata"`
	Spec podSpec `json:"spec"`
}

type podSpec struct {
	objects.PodSpec `json:",embed"`
	Containers      []struct {
		Ports []objects.NamedPort `json:"ports"`
	} `json:"containers"`
	Template    *template `json:"template"`
	JobTemplate *template `json:"jobTemplate"`
}

var (
	makersOfPods = []objects.Kind{"Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController", "Job", "CronJob"}
	// Kubernetes has these in the group of NetworkPolicy.
	besideNetworkPolicy = []objects.Kind{"Ingress", "IngressClass", "IPAddress", "ServiceCIDR"}
	networkGroups       = []string{"networking.k8s.io", "policy.networking.k8s.io", "kubeovn.io", "k8s.ovn.org", objects.KilnGroup}
)

// propose reports whether it has dealt with a document, which no host could declare.
func (p *parser) propose(node *yaml.Node, d document) bool {
	declaration := objects.Declaration{File: p.file, Line: p.linesBefore + node.Line}
	switch {
	case d.Kind == objects.KindPod:
		declaration.Object = p.podOf(node, d)
		p.valid = append(p.valid, declaration)
	case slices.Contains(makersOfPods, d.Kind):
		declaration.Object = p.podOf(node, d)
		var spec struct {
			Selector *objects.Selector `json:"selector"`
		}
		objects.Salvage("spec", d.Spec, &spec, objects.Lenient)
		// A ReplicationController has another form, which reads as an empty one.
		if spec.Selector != nil && len(spec.Selector.MatchLabels)+len(spec.Selector.MatchExpressions) == 0 {
			spec.Selector = nil
		}
		p.templates = append(p.templates, Template{Declaration: declaration, Selector: spec.Selector})
	case d.Kind == objects.KindNode:
		p.parseObject(node, d)
	case !isForeign(d.APIVersion, d.Kind):
		return false
	default:
		p.leftOut = append(p.leftOut, fmt.Sprintf("%.100s %.253s", d.Kind, d.Metadata.Name))
	}
	return true
}

func (p *parser) podOf(node *yaml.Node, d document) *objects.Pod {
	var t template
	t.Metadata.Labels, t.Metadata.Annotations = d.Metadata.Labels, d.Metadata.Annotations
	var flaws []objects.FieldError
	if d.Spec != nil {
		flaws = objects.Salvage("spec", d.Spec, &t.Spec, objects.Lenient)
	}
	for t.Spec.Template != nil || t.Spec.JobTemplate != nil {
		t = *cmp.Or(t.Spec.Template, t.Spec.JobTemplate)
	}
	meta := objects.Meta{Name: d.Metadata.Name, Namespace: cmp.Or(d.Metadata.Namespace, objects.DefaultNamespace)}
	meta.Labels, meta.Annotations = t.Metadata.Labels, t.Metadata.Annotations
	pod := &objects.Pod{Meta: meta, Spec: t.Spec.PodSpec}
	for _, c := range t.Spec.Containers {
		pod.Spec.Ports = append(pod.Spec.Ports, slices.DeleteFunc(c.Ports, func(port objects.NamedPort) bool { return port.Name == "" })...)
	}
	for _, flaw := range slices.Concat(d.flaws, flaws) {
		p.fault(lineOf(node, flaw.Field), fmt.Sprintf("%s %s: %v", d.Kind, pod.Key().Path(), flaw))
	}
	return pod
}
