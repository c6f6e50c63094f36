package cobaltcore

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const (
	componentLabel = "app.kubernetes.io/component"
	// setLabel is on the operator's DaemonSets and on their Pods. It has a hash of the DaemonSet's name, which may be too long itself.
	setLabel = "kiln/chassis-set"
	// contentKey has a hash of a DaemonSet's spec, and podKey one of a Pod's without the list of Nodes.
	contentKey, podKey = "kiln/content", "kiln/pod-template"
	// centralKey names, on a chassis's Pod, the OVNCentral whose certificate that has.
	centralKey = "kiln/central"
	// secretVolume is what the chart's template mounts.
	secretVolume = "client"
	ovsSet       = "kiln-ovs-for-chassis"
)

// A PodSpec is a template of the chart's, of which the operator knows only what it adds to.
type PodSpec struct {
	Volumes  []jsontext.Value          `json:"volumes,omitempty"`
	Affinity jsontext.Value            `json:"affinity,omitzero"`
	Other    map[string]jsontext.Value `json:",embed"`
}

type daemonSet struct {
	APIVersion string   `json:"apiVersion"`
	Kind       string   `json:"kind"`
	Metadata   metadata `json:"metadata"`
	Spec       struct {
		Selector struct {
			MatchLabels map[string]string `json:"matchLabels"`
		} `json:"selector"`
		Strategy struct {
			Type string `json:"type"`
		} `json:"updateStrategy"`
		Template struct {
			Metadata metadata `json:"metadata"`
			Spec     PodSpec  `json:"spec"`
		} `json:"template"`
	} `json:"spec"`
	Status struct {
		ObservedGeneration int64 `json:"observedGeneration"`
	} `json:"status,omitzero"`
	// nodes is set on those that the operator wants.
	nodes []string
}

func textOf[T any](value T) jsontext.Value {
	text, _ := json.Marshal(value, json.Deterministic(true)) // the types of this package always encode
	return text
}

func hashOf[T any](value T) string { return fmt.Sprintf("%.10x", sha256.Sum256(textOf(value))) }

// newDaemonSet names its Nodes, so that a Pod stays for as long as its Node drains. A change of that list must
// restart no Pod, so Kubernetes is to replace none by itself.
func newDaemonSet(name, component, central string, spec PodSpec, nodes []string) daemonSet {
	labels := map[string]string{"app.kubernetes.io/name": "kiln", componentLabel: component, setLabel: hashOf(name)}
	notes := map[string]string{podKey: hashOf(spec)}
	if central != "" {
		notes[centralKey] = central
	}
	var terms []jsontext.Value
	for _, node := range nodes {
		const term = `{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [%s]}]}`
		terms = append(terms, fmt.Appendf(nil, term, textOf(node)))
	}
	spec.Affinity = fmt.Appendf(nil, `{"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": %s}}}`,
		textOf(terms))
	d := daemonSet{APIVersion: "apps/v1", Kind: "DaemonSet", Metadata: metadata{Name: name, Labels: labels}, nodes: nodes}
	d.Spec.Selector.MatchLabels = labels
	d.Spec.Strategy.Type = "OnDelete"
	d.Spec.Template.Metadata = metadata{Labels: labels, Annotations: notes}
	d.Spec.Template.Spec = spec
	d.Metadata.Annotations = map[string]string{contentKey: hashOf(d.Spec)}
	return d
}

// daemonSetsFor has one for each central, so that a Node gets no certificate but that of its own. The template ovs may be nil.
func daemonSetsFor(p plan, chassis PodSpec, ovs *PodSpec) map[string]daemonSet {
	all := slices.Sorted(maps.Keys(p))
	nodesOf := map[string][]string{}
	for _, node := range all {
		nodesOf[p[node].Central.Name] = append(nodesOf[p[node].Central.Name], node)
	}
	sets := map[string]daemonSet{}
	for central, nodes := range nodesOf {
		spec := chassis
		secret := textOf(p[nodes[0]].Central.Secret)
		volume := fmt.Appendf(nil, `{"name": %q, "secret": {"secretName": %s, "defaultMode": 256}}`, secretVolume, secret)
		spec.Volumes = append(slices.Clone(spec.Volumes), volume)
		name := "kiln-chassis-" + central
		sets[name] = newDaemonSet(name, "chassis", central, spec, nodes)
	}
	if ovs != nil && len(all) > 0 {
		sets[ovsSet] = newDaemonSet(ovsSet, "ovs", "", *ovs, all)
	}
	return sets
}

// podsToReplace returns the outdated Pods of a DaemonSet that do not serve anyway, or else one that does while all do.
// Open vSwitch is left to the administrator, as its restart interrupts the Node's traffic.
func (w world) podsToReplace(wanted daemonSet) (names []string) {
	present := w.daemonSets[wanted.Metadata.Name]
	isObserved := present.Status.ObservedGeneration == present.Metadata.Generation
	isWritten := present.Metadata.Annotations[contentKey] == wanted.Metadata.Annotations[contentKey]
	if wanted.Metadata.Name == ovsSet || !isObserved || !isWritten {
		return nil
	}
	byNode := map[string]podObject{}
	for _, pod := range w.pods {
		if pod.Metadata.Labels[setLabel] == wanted.Metadata.Labels[setLabel] && pod.Metadata.Deleted.IsZero() {
			byNode[pod.Spec.NodeName] = pod
		}
	}
	allServe, next := true, ""
	for _, node := range wanted.nodes {
		// A dead Node would hold up all others.
		if !w.nodes[node].Status.isReady() {
			continue
		}
		pod, exists := byNode[node]
		isOutdated := exists && pod.Metadata.Annotations[podKey] != wanted.Spec.Template.Metadata.Annotations[podKey]
		allServe = allServe && pod.isReady()
		if isOutdated && !pod.isReady() {
			names = append(names, pod.Metadata.Name)
		} else if isOutdated && next == "" {
			next = pod.Metadata.Name
		}
	}
	if allServe && next != "" {
		return []string{next}
	}
	return names
}

// runningNodes returns those on which the Pod with the role node is ready.
func (w world) runningNodes() map[string]bool {
	running := map[string]bool{}
	for _, pod := range w.pods {
		if pod.isReady() {
			running[pod.Spec.NodeName] = true
		}
	}
	return running
}
