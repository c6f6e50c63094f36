package objects

import (
	"cmp"
	"net/netip"

	"github.com/go-json-experiment/json"
)

const KindNode Kind = "Node"

var _ = define(Descriptor[*Node]{
	Kind: KindNode, Versions: v1, Plural: "nodes",
	IsEssential: true, IsReadByNodes: true, Concerns: ItsOwnHosts, Verbs: []string{"patch"},
	New: func() *Node { return new(Node) },
	Columns: []Column[*Node]{
		nameColumn[*Node](),
		{"ADDRESS", func(o *Node) string {
			return cmp.Or(JoinNetworks(o.Status.HybridNetworks), o.Annotations[AnnotationIPAddress])
		}},
		{"MAC", func(o *Node) string { return o.Annotations[AnnotationMACAddress] }},
		{"CHASSIS", func(o *Node) string { return o.Annotations[AnnotationChassis] }},
		{"STATUS", func(o *Node) string {
			return summary(o.Status.Conditions, o.hasPort() || len(o.Status.HybridNetworks) > 0)
		}},
	},
})

// annotationKeptSources lists networks whose addresses a host is not to hide from Pods. It hides none, so the list need not be read.
const annotationKeptSources = "k8s.ovn.org/node-ingress-snat-exclude-subnets"

// Node is a host. The controller gives it a Port on the Subnet join.
type Node struct {
	Meta   `json:"metadata"`
	Status NodeStatus `json:"status,omitzero"`
}

// Key implements Object.
func (n *Node) Key() Key { return KindNode.Named(n.Name) }

// PortName returns the name of the Node's logical port.
func (n *Node) PortName() string { return "node-" + n.Name }

// MarshalJSON implements Object.
func (n *Node) MarshalJSON() ([]byte, error) {
	type plain Node
	return marshalObject(KindNode, (*plain)(n))
}

// Validate implements Object.
func (n *Node) Validate() []FieldError {
	var errs fieldErrors
	errs.add("metadata.name", checkWord(n.Name))
	return errs
}

// Unsupported implements Object.
func (n *Node) Unsupported() []Unsupported {
	return unsupportedAnnotations(n.Annotations, append([]string{
		AnnotationAllocated, AnnotationSubnet, AnnotationPortName, AnnotationChassis, AnnotationIPAddress, AnnotationMACAddress,
		AnnotationCIDR, AnnotationGateway,
		AnnotationHybridSubnet, AnnotationHybridMAC, AnnotationHybridIP,
		AnnotationTunnelInterface, AnnotationNodeNetworks, annotationKeptSources,
	}, bandwidthAnnotations...)...)
}

// Addresses returns those that the host has outside the cluster's networks.
func (n *Node) Addresses() []netip.Addr {
	return validAddrs(splitList(n.Annotations[AnnotationAddresses]))
}

// ExternalAddresses returns those under which the outside knows the host. It need not have them on a link.
func (n *Node) ExternalAddresses() []netip.Addr {
	return validAddrs(splitList(n.Annotations[AnnotationExternalAddresses]))
}

// ZoneLabel says where a Node stands, for a Service's trafficDistribution.
const ZoneLabel = "topology.kubernetes.io/zone"

// AllAddresses returns both kinds, and the ones on its other links.
func (n *Node) AllAddresses() []netip.Addr {
	ips := append(n.Addresses(), n.ExternalAddresses()...)
	for _, network := range n.Networks() {
		ips = append(ips, network.Addr())
	}
	return ips
}

// Silent returns the Nodes that this one finds unable to lead out.
func (n *Node) Silent() []string { return splitList(n.Annotations[AnnotationSilent]) }

// Providers returns the physical networks that the host has, and with a cause those that it cannot reach.
func (n *Node) Providers() (faults map[string]string) {
	_ = json.Unmarshal([]byte(n.Annotations[AnnotationProviders]), &faults)
	return faults
}

// Networks returns a Node's addresses on links that are up.
func (n *Node) Networks() (networks []netip.Prefix) {
	for _, text := range n.List(AnnotationNetworks) {
		if network, err := netip.ParsePrefix(text); err == nil {
			networks = append(networks, network)
		}
	}
	return networks
}

// Report returns the conditions.
func (n *Node) Report() Report { return Report{Conditions: n.Status.Conditions} }
