package objects

import (
	"cmp"
	"errors"
	"net/netip"
	"slices"
	"strings"
)

const KindPod Kind = "Pod"

var _ = define(Descriptor[*Pod]{
	Kind: KindPod, Versions: v1, Plural: "pods", Namespaced: true,
	IsEssential: true, IsReadByNodes: true, Verbs: []string{"patch"},
	New: func() *Pod { return new(Pod) },
	Columns: []Column[*Pod]{
		{"NAMESPACE", func(o *Pod) string { return o.Namespace }},
		{"NAME", func(o *Pod) string { return o.Name }},
		{"NODE", func(o *Pod) string { return o.Spec.NodeName }},
		{"SUBNET", func(o *Pod) string { return o.Annotations[AnnotationSubnet] }},
		{"ADDRESS", func(o *Pod) string { return o.Annotations[AnnotationIPAddress] }},
		{"MAC", func(o *Pod) string { return o.Annotations[AnnotationMACAddress] }},
		{"STATUS", (*Pod).statusCell},
	},
})

// Pod is a workload and its first interface. Its creator may ask for a Subnet,
// addresses and a MAC by annotation. The controller answers with a Port or,
// for as long as it cannot, with a Refusal.
type Pod struct {
	Meta   `json:"metadata"`
	Spec   PodSpec `json:"spec"`
	Status Report  `json:"status,omitzero"`

	// Provider is set on what stands for a further interface. It is not stored.
	Provider string `json:"-"`
	// StandsFor is the kind of the object that this is a view of, if it is no Pod. That may name its port by InterfaceID.
	StandsFor   Kind   `json:"-"`
	InterfaceID string `json:"-"`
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
	return Key{cmp.Or(p.StandsFor, KindPod), p.Namespace, p.Name}
}

// PortName returns the name of the Pod's logical port, which is its interface's iface-id.
func (p *Pod) PortName() string { return cmp.Or(p.InterfaceID, p.IPName()) }

// IPName returns the name of the Pod's IP object. All launchers of a virtual machine share that, and their port.
func (p *Pod) IPName() string {
	name := cmp.Or(p.Annotations[AnnotationMachine], p.Name) + "." + p.Namespace
	if p.Provider != "" {
		return name + "." + p.Provider
	}
	return name
}

// Version tells the interface from earlier ones of its port, which must not bind. The two launchers of a migration have the same.
func (p *Pod) Version() string { return cmp.Or(p.Annotations[AnnotationInstance], string(p.UID)) }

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

// portAnnotations are those that the controller applies to a port, whoever plugs it in.
var portAnnotations = slices.Concat([]string{
	AnnotationBGP, AnnotationPortSecurity, AnnotationIPPool, AnnotationIPFamily, AnnotationSecurityGroups, AnnotationVip,
	AnnotationHeldVips, AnnotationPortVips, AnnotationFloating, AnnotationSource, AnnotationNorthGateway, AnnotationBridges,
	AnnotationDHCPv4, AnnotationDHCPv6,
}, bandwidthAnnotations)

// Unsupported implements Object.
func (p *Pod) Unsupported() []Unsupported {
	implemented := slices.Concat([]string{
		AnnotationAllocated, AnnotationRouted, AnnotationSubnet, AnnotationVpc, AnnotationIPAddress, AnnotationMACAddress, AnnotationCIDR,
		AnnotationGateway, AnnotationRoutes, AnnotationDefaultRoute, AnnotationMachinesPort, annotationPrefix + "pod_nic_type",
		AnnotationActivation,
	}, portAnnotations, linkAnnotations)
	return unsupportedAnnotations(p.Annotations, p.withProviders(implemented)...)
}

func (p *Pod) statusCell() string {
	ip, isForeign := p.ForeignAddress()
	if isForeign && len(p.Status.Conditions) == 0 {
		return string(ReasonLeftToAnother) + ": it runs on another plugin's network, at " + ip.String()
	}
	return summary(p.Status.Conditions, p.hasPort() || p.Spec.HostNetwork)
}

func (m *Meta) hasPort() bool {
	_, has := m.Port()
	return has
}

// Report returns the conditions.
func (p *Pod) Report() Report { return Report{Conditions: p.Status.Conditions} }
