package objects

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// AnnotationDefaultNetwork makes Multus use an attachment for a Pod's first interface.
const AnnotationDefaultNetwork = "v1.multus-cni.io/default-network"

// DefaultNetwork returns the attachment of the first interface, or nil.
func (p *Pod) DefaultNetwork() (*Attachment, error) {
	// Multus looks there, and not beside the Pod.
	const usualNamespace = "kube-system"
	list, err := p.parseAttachments(AnnotationDefaultNetwork, usualNamespace)
	if len(list) > 1 {
		return nil, fmt.Errorf("%s has %d networks, and takes one", AnnotationDefaultNetwork, len(list))
	}
	if len(list) == 0 {
		return nil, err
	}
	return &list[0], nil
}

// DefaultsTo reports whether a provider is that of the Pod's default network.
func (p *Pod) DefaultsTo(provider string) bool {
	a, _ := p.DefaultNetwork()
	return a != nil && a.Network() == strings.TrimSuffix(provider, ".ovn")
}

// OnDefaultNetwork returns the Pod with the annotations of its default network's provider in the usual place. It asks for
// the Subnet that those name, or else for the one that serves the provider. With neither, it reports false.
func (p *Pod) OnDefaultNetwork(provider, serving string) (*Pod, bool) {
	a, _ := p.DefaultNetwork()
	subnet := cmp.Or(p.Annotations[provider+providerSuffix+"logical_switch"], serving)
	if a == nil || subnet == "" {
		return p, false
	}
	asked := map[string]string{AnnotationIPAddress: a.addresses(), AnnotationMACAddress: a.MAC}
	// If a further interface is on the same network, the annotations are that one's.
	further, _ := p.Attachments()
	if !slices.ContainsFunc(further, func(other Attachment) bool { return other.Network() == a.Network() }) {
		TakeProvider(asked, p.Annotations, provider)
	}
	asked[AnnotationSubnet] = subnet
	isAllocated := p.Annotations[AnnotationAllocated] != ""
	maps.DeleteFunc(asked, func(key, value string) bool {
		return value == "" || key == AnnotationAllocated || isAllocated && IsAllocation(key)
	})
	view := *p
	view.Annotations = maps.Clone(p.Annotations)
	maps.Copy(view.Annotations, asked)
	return &view, true
}
