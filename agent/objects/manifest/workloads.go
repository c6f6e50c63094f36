package manifest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"kiln/agent/objects"
	"kiln/config"
)

// A Proposal is manifests as one would give them to kubectl. It may have Pods, Nodes, and kinds that are not kiln's.
type Proposal struct {
	objects.Source
	// Templates has a Pod for each Deployment or the like, under that one's name.
	Templates []objects.Declaration
	Faults    []Fault
	// LeftOut names the objects that have nothing to do with the network.
	LeftOut []string
}

// IsEmpty reports whether the files have nothing at all.
func (p Proposal) IsEmpty() bool {
	return len(p.Manifests)+len(p.Invalid)+len(p.Templates)+len(p.Faults)+len(p.LeftOut) == 0
}

// Joined returns all files as one stream of documents.
func (d *Directory) Joined() ([]byte, error) {
	if d.err != "" {
		return nil, errors.New(d.err)
	}
	for name, cause := range d.failures {
		return nil, fmt.Errorf("%s: %s", name, cause)
	}
	var files [][]byte
	for _, name := range slices.Sorted(maps.Keys(d.files)) {
		files = append(files, config.PlainText(d.files[name]))
	}
	return bytes.Join(files, []byte("\n---\n")), nil
}

// Propose is Parse for a plan.
func (d *Directory) Propose() (p Proposal) {
	d.isProposal = true
	p.Faults = d.Parse(&p.Source)
	for _, parsed := range d.parsed {
		p.Templates = append(p.Templates, parsed.templates...)
		p.LeftOut = append(p.LeftOut, parsed.leftOut...)
	}
	slices.SortFunc(p.Templates, func(a, b objects.Declaration) int { return a.Object.Key().Compare(b.Object.Key()) })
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
	group, _, _ := strings.Cut(d.APIVersion, "/")
	declaration := objects.Declaration{File: p.file, Line: p.linesBefore + node.Line}
	switch {
	case d.Kind == objects.KindPod:
		declaration.Object = p.podOf(node, d)
		p.valid = append(p.valid, declaration)
	case slices.Contains(makersOfPods, d.Kind):
		declaration.Object = p.podOf(node, d)
		p.templates = append(p.templates, declaration)
	case d.Kind == objects.KindNode:
		p.parseObject(node, d)
	case d.Kind.New() != nil || group == "" || slices.Contains(networkGroups, group) && !slices.Contains(besideNetworkPolicy, d.Kind):
		return false
	case slices.ContainsFunc(objects.Kinds(), func(k objects.Kind) bool { return strings.EqualFold(string(k), string(d.Kind)) }):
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
