package objects

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
)

const (
	// AnnotationMirror is on the copy that a kubelet makes of a static Pod, and has the UID under which the kubelet runs that.
	AnnotationMirror = "kubernetes.io/config.mirror"
	// AnnotationStaticPods is what a host writes on its Node: a list of StaticPod.
	AnnotationStaticPods = "kiln/static-pods"
)

// A StaticPod is one that a kubelet runs from a file, as its host remembers it. It runs on while its mirror in the API server is gone.
type StaticPod struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// UID and Created are those of the mirror that it was attached with.
	UID         UID               `json:"uid"`
	Created     time.Time         `json:"created"`
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations"`
	Ports       []NamedPort       `json:"ports,omitempty"`
	Status      Report            `json:"status,omitzero"`
}

// Key returns that of its mirror.
func (s StaticPod) Key() Key { return PodKey(s.Namespace, s.Name) }

// AsStatic returns what to remember of a mirror, once the controller has written its addresses on that.
func (p *Pod) AsStatic() (StaticPod, bool) {
	_, hasPort := p.Port()
	if p.Annotations[AnnotationMirror] == "" || p.Annotations[AnnotationRouted] == "" || !hasPort {
		return StaticPod{}, false
	}
	return StaticPod{
		Namespace: p.Namespace, Name: p.Name, UID: p.UID, Created: p.Created.UTC(),
		Labels: p.Labels, Annotations: networkAnnotations(p.Annotations), Ports: p.Spec.Ports, Status: p.Status,
	}, true
}

// networkAnnotations returns those of a Pod that kiln reads.
func networkAnnotations(all map[string]string) map[string]string {
	named := []string{
		AnnotationMirror, AnnotationHostPorts, AnnotationAttachments, AnnotationDefaultNetwork, AnnotationNetworkStatus,
		AnnotationIngressBandwidth, AnnotationEgressBandwidth,
	}
	kept := maps.Clone(all)
	maps.DeleteFunc(kept, func(key, _ string) bool {
		return !strings.Contains(key, providerSuffix) && !slices.Contains(named, key)
	})
	return kept
}

// ParseStaticPods reads a Node's annotation. It leaves out what that Node's kubelet cannot run, as that ends each name with the Node's.
func ParseStaticPods(node, text string) (list []StaticPod) {
	var all []StaticPod
	if json.Unmarshal([]byte(text), &all) != nil {
		return nil
	}
	for _, pod := range all {
		pod.Annotations = networkAnnotations(pod.Annotations)
		isNamed := checkDNSName(pod.Namespace) == nil && checkDNSName(pod.Name) == nil && strings.HasSuffix(pod.Name, "-"+node)
		if isNamed && pod.UID != "" && pod.Annotations[AnnotationMirror] != "" {
			list = append(list, pod)
		}
	}
	return list
}

// allocationNames are the last parts of the annotations in which the controller records a port, under any provider.
var allocationNames = []string{"allocated", "logical_switch", "ip_address", "mac_address", "cidr", "gateway"}

// IsAllocation reports whether an annotation is a part of a port's record.
func IsAllocation(key string) bool {
	_, name, _ := strings.Cut(key, providerSuffix)
	return slices.Contains(allocationNames, name)
}
