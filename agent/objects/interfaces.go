package objects

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
)

// The annotations of Multus.
const (
	AnnotationAttachments   = "k8s.v1.cni.cncf.io/networks"
	AnnotationNetworkStatus = "k8s.v1.cni.cncf.io/network-status"
)

const providerSuffix = ".kubernetes.io/"

// An Attachment is a further network that a Pod asks Multus for.
type Attachment struct {
	Name      string   `json:"name"`
	Namespace string   `json:"namespace"`
	Interface string   `json:"interface"`
	IPs       []string `json:"ips"`
	MAC       string   `json:"mac"`
	// isRepeated means that the Pod has several interfaces on the network.
	isRepeated bool
}

// Attachments returns the networks of the Pod's further interfaces.
func (p *Pod) Attachments() ([]Attachment, error) {
	return p.parseAttachments(AnnotationAttachments, p.Namespace)
}

// parseAttachments reads either form of an annotation: a list like ns/name@net1, or JSON.
func (p *Pod) parseAttachments(annotation, namespace string) (list []Attachment, _ error) {
	if text := strings.TrimSpace(p.Annotations[annotation]); strings.HasPrefix(text, "[") {
		if json.Unmarshal([]byte(text), &list) != nil {
			return nil, fmt.Errorf(`%s is not like [{"name": "blue", "interface": "net1"}]`, annotation)
		}
	} else {
		for _, item := range splitList(text) {
			path, name, _ := strings.Cut(item, "@")
			key := KindPod.At(path)
			list = append(list, Attachment{Name: key.Name, Namespace: key.Namespace, Interface: name})
		}
	}
	const mostAttachments = 32
	if len(list) > mostAttachments {
		return nil, fmt.Errorf("%s has more than the limit of %d networks", annotation, mostAttachments)
	}
	uses := map[string]int{}
	for i := range list {
		a := &list[i]
		a.Namespace = cmp.Or(a.Namespace, namespace)
		a.Interface = cmp.Or(a.Interface, fmt.Sprint("net", i+1))
		if err := cmp.Or(checkDNSName(a.Name), checkDNSName(a.Namespace), checkInterface(a.Interface)); err != nil {
			return nil, fmt.Errorf("%s: %w", annotation, err)
		}
		uses[a.Network()]++
	}
	for i := range list {
		list[i].isRepeated = uses[list[i].Network()] > 1
	}
	return list, nil
}

// Network is the provider of a Subnet that gives the attachment only addresses. With ".ovn" after it, kiln makes the interface too.
func (a Attachment) Network() string { return a.Name + "." + a.Namespace }

// addresses returns those that it asks for, as AnnotationIPAddress has them.
func (a Attachment) addresses() string {
	var ips []string
	for _, text := range a.IPs {
		ips = append(ips, strings.Split(text, "/")[0])
	}
	return strings.Join(ips, ",")
}

// IsOwnProvider reports whether kiln makes the interfaces of a Subnet with that provider.
func IsOwnProvider(provider string) bool {
	return provider == "" || provider == "ovn" || strings.HasSuffix(provider, ".ovn")
}

// Interface returns an attachment as if it were a Pod, with its provider's annotations in the usual place.
func (p *Pod) Interface(a Attachment, provider string) *Pod {
	view := &Pod{Meta: p.Meta, Spec: p.Spec, Provider: provider}
	if a.isRepeated {
		view.Provider += "." + a.Interface
	}
	own := func(name string) string { return p.Annotations[a.Network()+providerSuffix+name+"."+a.Interface] }
	view.Annotations = map[string]string{
		AnnotationIPAddress: cmp.Or(own("ip_address"), a.addresses()), AnnotationMACAddress: cmp.Or(own("mac_address"), a.MAC),
		AnnotationSubnet:      p.Annotations[provider+providerSuffix+"logical_switch"],
		AnnotationStatefulSet: p.Annotations[AnnotationStatefulSet], AnnotationDefaultRoute: "false",
		AnnotationMachine: p.Annotations[AnnotationMachine], AnnotationInstance: p.Annotations[AnnotationInstance],
	}
	TakeProvider(view.Annotations, p.Annotations, view.Provider)
	if c := p.Status.Conditions.Get(view.ConditionType(ConditionAddressAssigned)); c.Status == False {
		c.Type = ConditionAddressAssigned
		view.Status.Conditions = Conditions{c}
	}
	return view
}

// TakeProvider copies one provider's annotations, under the usual keys.
func TakeProvider(into, from map[string]string, provider string) {
	for key, value := range from {
		if name, ok := strings.CutPrefix(key, provider+providerSuffix); ok && value != "" {
			into[annotationPrefix+name] = value
		}
	}
}

// AnnotationKey returns the key under which the whole Pod has an annotation of this interface.
func (p *Pod) AnnotationKey(usual string) string {
	return p.Provider + providerSuffix + strings.TrimPrefix(usual, annotationPrefix)
}

// ConditionType returns the type under which the whole Pod has a condition of this interface.
func (p *Pod) ConditionType(usual string) string { return p.Provider + "/" + usual }

// TakesDefaultRoute reports whether the interface gets it. The first does, unless another asks for it.
func (p *Pod) TakesDefaultRoute() bool {
	if text := p.Annotations[AnnotationDefaultRoute]; text != "" {
		return text != "false"
	}
	for key, value := range p.Annotations {
		if strings.HasSuffix(key, providerSuffix+"default_route") && value == "true" {
			return false
		}
	}
	return true
}

// withProviders adds the keys under which further interfaces have the same annotations.
func (p *Pod) withProviders(keys []string) []string {
	for key := range p.Annotations {
		_, name, _ := strings.Cut(key, providerSuffix)
		if name != "" && key != annotationPrefix+name && slices.Contains(keys, annotationPrefix+name) {
			keys = append(keys, key)
		}
	}
	return keys
}
