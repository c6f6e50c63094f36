package objects

import (
	"errors"
	"net/netip"
	"strings"
)

// Pod is a workload and its first interface. Its creator may ask for a Subnet,
// addresses and a MAC by annotation. The controller answers with a Port or,
// for as long as it cannot, with a Refusal.
type Pod struct {
	Meta   `json:"metadata"`
	Spec   PodSpec `json:"spec"`
	Status Report  `json:"status,omitzero"`

	// Provider is set on what stands for a further interface. It is not stored.
	Provider string `json:"-"`
}

// PodSpec says where a Pod runs.
type PodSpec struct {
	NodeName    string `json:"nodeName,omitempty"`
	HostNetwork bool   `json:"hostNetwork,omitzero"`
	// Ports holds those of its containers that have a name.
	Ports []NamedPort `json:"ports,omitempty"`
}

// NamedPort is a port of a container.
type NamedPort struct {
	Name     string   `json:"name"`
	Protocol Protocol `json:"protocol,omitempty"`
	Number   uint16   `json:"containerPort"`
}

// Node is a host. The controller gives it a Port on the Subnet join.
type Node struct {
	Meta   `json:"metadata"`
	Status NodeStatus `json:"status,omitzero"`
}

// Namespace groups Pods. A Pod's namespace need not exist as an object.
type Namespace struct {
	Meta `json:"metadata"`
}

// Report is the status of the kinds that have nothing in it but conditions.
type Report struct {
	Conditions Conditions `json:"conditions,omitempty"`
}

func (Report) isStatus() {}

// Refusal returns why there is no address, once the controller has said so.
// The controller tries again whenever the cause changes, so a caller that
// raced with a manifest or a deletion does well to wait a moment.
func (s Report) Refusal() (Condition, bool) {
	c := s.Conditions.Get(ConditionAddressAssigned)
	return c, c.Status == False
}

// Key implements Object.
func (p *Pod) Key() Key {
	if p.Provider != "" {
		return Key{KindInterface, p.Namespace, p.Name + "/" + p.Provider}
	}
	return PodKey(p.Namespace, p.Name)
}

// PortName returns the name of the Pod's logical port, which is its interface's iface-id.
func (p *Pod) PortName() string {
	if p.Provider != "" {
		return p.Name + "." + p.Namespace + "." + p.Provider
	}
	return p.Name + "." + p.Namespace
}

// Port returns what the controller has assigned to a Pod or a Node, if it has.
func (m *Meta) Port() (Port, bool) { return parsePort(m.Annotations) }

// RunningIPs returns what Kubernetes has in the Pod's status.podIPs. Only zones are told.
func (p *Pod) RunningIPs() []netip.Addr {
	return validAddrs(splitList(p.Annotations[AnnotationAddresses]))
}

// MarshalJSON implements Object.
func (p *Pod) MarshalJSON() ([]byte, error) {
	type plain Pod
	return marshalObject(KindPod, (*plain)(p))
}

// Validate implements Object.
func (p *Pod) Validate() []FieldError {
	var errs fieldErrors
	errs.add("metadata.name", checkWord(p.Name))
	errs.add("metadata.namespace", checkWord(p.Namespace))
	if strings.Contains(p.Namespace, ".") {
		errs.add("metadata.namespace", errors.New("may not contain a dot"))
	}
	return errs
}

// Unsupported implements Object.
func (p *Pod) Unsupported() []Unsupported {
	return unsupportedAnnotations(p.Annotations, p.withProviders(append([]string{
		AnnotationAllocated, AnnotationRouted, AnnotationBGP, AnnotationSubnet, AnnotationVpc, AnnotationPortSecurity, AnnotationIPAddress, AnnotationMACAddress,
		AnnotationCIDR, AnnotationGateway, AnnotationIPPool, AnnotationIPFamily, AnnotationRoutes, AnnotationDefaultRoute, annotationPrefix + "pod_nic_type",
	}, bandwidthAnnotations...))...)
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
		AnnotationAllocated, AnnotationSubnet, AnnotationPortName, AnnotationChassis, AnnotationIPAddress, AnnotationMACAddress, AnnotationCIDR, AnnotationGateway,
		AnnotationHybridSubnet, AnnotationHybridMAC, AnnotationHybridIP,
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

// Key implements Object.
func (n *Namespace) Key() Key { return KindNamespace.Named(n.Name) }

// MarshalJSON implements Object.
func (n *Namespace) MarshalJSON() ([]byte, error) {
	type plain Namespace
	return marshalObject(KindNamespace, (*plain)(n))
}

// Validate implements Object.
func (n *Namespace) Validate() []FieldError {
	var errs fieldErrors
	errs.add("metadata.name", checkDNSName(n.Name))
	return errs
}

// Unsupported implements Object.
func (n *Namespace) Unsupported() []Unsupported {
	return unsupportedAnnotations(n.Annotations, AnnotationMulticast)
}
