package objects

import (
	"fmt"
	"slices"
	"strings"
)

// Kind is the type of an object, spelt as in a manifest.
type Kind string

// The kinds that kiln implements.
const (
	KindVpc            Kind = "Vpc"
	KindSubnet         Kind = "Subnet"
	KindIPPool         Kind = "IPPool"
	KindIP             Kind = "IP"
	KindNamespace      Kind = "Namespace"
	KindNode           Kind = "Node"
	KindPod            Kind = "Pod"
	KindStatefulSet    Kind = "StatefulSet"
	KindService        Kind = "Service"
	KindEndpointSlice  Kind = "EndpointSlice"
	KindNetworkPolicy  Kind = "NetworkPolicy"
	KindAdminPolicy    Kind = "AdminNetworkPolicy"
	KindBaselinePolicy Kind = "BaselineAdminNetworkPolicy"
	KindClusterPolicy  Kind = "ClusterNetworkPolicy"

	KindProviderNetwork Kind = "ProviderNetwork"
	KindVlan            Kind = "Vlan"
	KindEgressGateway   Kind = "VpcEgressGateway"
	KindEgressIP        Kind = "EgressIP"
	KindEgressFirewall  Kind = "EgressFirewall"
	KindEgressQoS       Kind = "EgressQoS"
	KindExternalRoute   Kind = "AdminPolicyBasedExternalRoute"
	KindBalancerPool    Kind = "LoadBalancerPool"

	// KindInterface is in no store. It names a Pod's further interface, or a gateway's.
	KindInterface Kind = "Interface"
)

// The API groups whose kinds need a CustomResourceDefinition.
const (
	KubeOVNGroup       = "kubeovn.io"
	PolicyGroup        = "policy.networking.k8s.io"
	OVNKubernetesGroup = "k8s.ovn.org"
	KilnGroup          = "kiln.internal"
)

// A Resource is how Kubernetes serves a kind.
type Resource struct {
	Kind  Kind
	Group string
	// Versions have the same fields. The first is preferred.
	Versions   []string
	Plural     string
	Namespaced bool
	// Declarable means that a manifest may hold one. Hosts and the controller make the others.
	Declarable bool
	new        func() Object
}

var v1 = []string{"v1"}

var resources = []Resource{
	{KindVpc, KubeOVNGroup, v1, "vpcs", false, true, func() Object { return &Vpc{} }},
	{KindSubnet, KubeOVNGroup, v1, "subnets", false, true, func() Object { return &Subnet{} }},
	{KindIPPool, KubeOVNGroup, v1, "ippools", false, true, func() Object { return &IPPool{} }},
	{KindIP, KubeOVNGroup, v1, "ips", false, false, func() Object { return &IP{} }},
	{KindNamespace, "", v1, "namespaces", false, true, func() Object { return &Namespace{} }},
	{KindNode, "", v1, "nodes", false, false, func() Object { return &Node{} }},
	{KindPod, "", v1, "pods", true, false, func() Object { return &Pod{} }},
	{KindStatefulSet, "apps", v1, "statefulsets", true, false, func() Object { return &StatefulSet{} }},
	{KindService, "", v1, "services", true, true, func() Object { return &Service{} }},
	{KindEndpointSlice, "discovery.k8s.io", v1, "endpointslices", true, true, func() Object { return &EndpointSlice{} }},
	{KindNetworkPolicy, "networking.k8s.io", v1, "networkpolicies", true, true, func() Object { return &NetworkPolicy{} }},
	{KindAdminPolicy, PolicyGroup, []string{"v1alpha1"}, "adminnetworkpolicies", false, true, func() Object { return &ClusterPolicy{kind: KindAdminPolicy} }},
	{KindBaselinePolicy, PolicyGroup, []string{"v1alpha1"}, "baselineadminnetworkpolicies", false, true, func() Object { return &ClusterPolicy{kind: KindBaselinePolicy} }},
	{KindClusterPolicy, PolicyGroup, []string{"v1beta1", "v1alpha2"}, "clusternetworkpolicies", false, true, func() Object { return &ClusterPolicy{kind: KindClusterPolicy} }},
	{KindProviderNetwork, KubeOVNGroup, v1, "provider-networks", false, true, func() Object { return &ProviderNetwork{} }},
	{KindVlan, KubeOVNGroup, v1, "vlans", false, true, func() Object { return &Vlan{} }},
	{KindEgressGateway, KubeOVNGroup, v1, "vpc-egress-gateways", true, true, func() Object { return &EgressGateway{} }},
	{KindEgressIP, OVNKubernetesGroup, v1, "egressips", false, true, func() Object { return &EgressIP{} }},
	{KindEgressFirewall, OVNKubernetesGroup, v1, "egressfirewalls", true, true, func() Object { return &EgressFirewall{} }},
	{KindEgressQoS, OVNKubernetesGroup, v1, "egressqoses", true, true, func() Object { return &EgressQoS{} }},
	{KindExternalRoute, OVNKubernetesGroup, v1, "adminpolicybasedexternalroutes", false, true, func() Object { return &ExternalRoute{} }},
	{KindBalancerPool, KilnGroup, v1, "loadbalancerpools", false, true, func() Object { return &BalancerPool{} }},
}

// Kinds returns every kind.
func Kinds() (kinds []Kind) {
	for _, r := range resources {
		kinds = append(kinds, r.Kind)
	}
	return kinds
}

// Resource returns the zero Resource for a kind that kiln lacks.
func (k Kind) Resource() Resource {
	if at := slices.IndexFunc(resources, func(r Resource) bool { return r.Kind == k }); at >= 0 {
		return resources[at]
	}
	return Resource{}
}

// IsCustom reports whether the kind needs a CustomResourceDefinition.
func (r Resource) IsCustom() bool {
	return r.Group == KubeOVNGroup || r.Group == PolicyGroup || r.Group == OVNKubernetesGroup || r.Group == KilnGroup
}

// IsOptional reports whether a cluster may lack the kind's definition.
func (r Resource) IsOptional() bool {
	return r.IsCustom() && !slices.Contains([]Kind{KindVpc, KindSubnet, KindIPPool, KindIP}, r.Kind)
}

// ParseKind reads a kind as it is typed on a command line: in any case,
// singular or plural.
func ParseKind(text string) (Kind, error) {
	var names []string
	for _, r := range resources {
		if strings.EqualFold(text, string(r.Kind)) || strings.EqualFold(strings.ReplaceAll(text, "-", ""), strings.ReplaceAll(r.Plural, "-", "")) {
			return r.Kind, nil
		}
		names = append(names, strings.ToLower(string(r.Kind)))
	}
	return "", fmt.Errorf("unknown kind %q: expected one of %s", text, strings.Join(names, ", "))
}

// APIVersions returns each group and version that a manifest may give with the kind.
func (k Kind) APIVersions() (list []string) {
	for _, version := range k.Resource().Versions {
		list = append(list, strings.TrimPrefix(k.Resource().Group+"/"+version, "/"))
	}
	return list
}

// Namespaced reports whether objects of the kind live in a namespace.
func (k Kind) Namespaced() bool { return k.Resource().Namespaced }

// New returns an empty object of the kind, or nil for a kind that kiln lacks.
func (k Kind) New() Object {
	if r := k.Resource(); r.new != nil {
		return r.new()
	}
	return nil
}

// Named names an object of a kind that is not namespaced.
func (k Kind) Named(name string) Key { return Key{Kind: k, Name: name} }

// At is the inverse of Key.Path.
func (k Kind) At(path string) Key {
	if namespace, name, ok := strings.Cut(path, "/"); ok {
		return Key{k, namespace, name}
	}
	return k.Named(path)
}
